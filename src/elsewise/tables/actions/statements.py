"""Steps, targets and notes in words."""

from collections.abc import Iterator

from elsewise.arrays import Ints
from elsewise.outcome import Goal
from elsewise.results.actions import Step
from elsewise.tables.actions.trial import Move
from elsewise.tables.fitted import FittedTable


def step_of(fitted: FittedTable, move: Move) -> Step:
    feature = fitted.schema.searched[move.gene]
    value, cap = feature.value(move.value), fitted.policy.max_moves.get(str(feature.name))
    label, said = feature.style.label, feature.style.say(value, quoted=True)
    reach = (
        f"toward {said}, by {cap if isinstance(cap, str) else f'{cap:,.12g}'} at most"
        if cap
        else f"to {said}"
    )
    text = {
        "at_least": f"raise {label} {reach}",
        "at_most": f"lower {label} {reach}",
        "set": f"change {label} to {said}",
        "fill": f"where {label} is missing, fill in {said}",
    }[move.kind]
    return Step(feature.name, move.kind, value, label, text)


def wanted(goal: Goal, sides: Ints) -> str:
    """`sides` are those of the rows that lack it."""
    if goal.span:
        return "the target range"
    classes = goal.wanted or ((1 - sides[:1]).tolist() if goal.outcome.binary else ())
    return " or ".join(f'"{goal.outcome.label(at)}"' for at in classes) or "another outcome"


def notes(tested: int, *, from_reference: bool, failed: int) -> Iterator[str]:
    source = (
        "are other rows from the reference data" if from_reference else "had no part in choosing the actions"
    )
    yield "A row that is already at a value, or beyond it, keeps its own."
    yield (
        f"The {tested:,} test rows {source}."
        if tested
        else "There were no other rows to test the actions on."
    )
    if failed:
        yield f"The model fails on {failed:,} of the rows, which are left out."
    yield "With room to spare, an outcome is likely to survive a retraining."
    yield "A cost is each number's move as a share of its range, plus 1 for each other change."
