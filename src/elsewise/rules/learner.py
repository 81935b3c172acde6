"""The one rule learner, for images and tables alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from math import floor, log10
from typing import Any, Literal

import numpy as np
import pandas as pd

from elsewise import progress
from elsewise.arrays import Floats, Ints
from elsewise.errors import ElsewiseError, listed
from elsewise.results.columns import read_columns
from elsewise.results.conditions import Label, Measurement
from elsewise.results.evidence import Size
from elsewise.results.rules import RuleSet
from elsewise.results.tree import Question, leaves_reached
from elsewise.rules.bins import Bins
from elsewise.rules.choosing import Wanted, choose
from elsewise.rules.goals import Classes, Numbers
from elsewise.rules.growing import Fork, Problem, Tree
from elsewise.rules.judging import UNKNOWN, explained, judge_classes, judge_numbers
from elsewise.rules.refining import answers, leaves, nodes

_DEEPEST = 8
# Unless more are asked for. Nobody checks more by eye.
_MOST_RULES = 32
# Beyond the two commonest classes, a rarer one than this is not worth one of a handful of rules.
_RAREST_CLASS = 0.005


@dataclass(frozen=True)
class Parts:
    """Row positions: to fit trees on, to choose among them on, and to report evidence on."""

    fit: Ints
    validation: Ints
    held_out: Ints


def learn_rules(
    table: Any,
    measurements: Sequence[Measurement],
    outputs: Any,
    parts: Parts,
    *,
    classes: Sequence[Any] | None,
    labels: Any = None,
    fit_to: Literal["model", "labels"] = "model",
    max_depth: int = 3,
    max_rules: int | None = None,
    every_class: bool = True,
    names: Mapping[str, str] | None = None,
    noun: str = "rows",
) -> RuleSet:
    """Fit rules of at most `max_depth` conditions to `outputs`: labels, or numbers if no `classes`."""
    check_size(max_depth, max_rules)
    fit, validation, held_out = (
        np.asarray(p, dtype=int) for p in (parts.fit, parts.validation, parts.held_out)
    )
    if not (len(fit) and len(held_out) and measurements):
        raise ElsewiseError(
            f"There are too few {noun} or measurements to fit rules and test them. Give more."
        )
    known = None if classes is None else tuple(plain(label) for label in classes)
    model = np.asarray(outputs, dtype=float) if known is None else _positions(outputs, known)
    truth = np.full(len(model), UNKNOWN) if labels is None or known is None else _positions(labels, known)
    target = _target(fit_to, model, truth)
    if known is not None:
        fit, validation = fit[target[fit] != UNKNOWN], validation[target[validation] != UNKNOWN]
    seen = np.concatenate([fit, validation])
    _check_varies(target[seen], known, noun)

    columns = read_columns(table, measurements)
    goal = Numbers.of(target) if known is None else Classes.of(target, len(known))
    most = min(max_rules or max(_MOST_RULES, 2 * len(known or ())), 2**max_depth)
    wanted = _wanted(target, seen, most if every_class else 2) if known else {}
    with progress.step("Fitting rules", 1) as advance:
        problem = Problem(columns, Bins(measurements, columns, seen), goal, fit, max_depth, most)
        choice = choose(problem, validation, wanted)
        advance(1)

    tree, said = _numbered(choice.tree, count()), np.array(leaves(choice.tree))
    fired = leaves_reached(tree, columns, len(model))[held_out]
    outcomes: tuple[Label, ...]
    if isinstance(goal, Numbers):
        outcomes = _rounded(goal, said)
        evidence, by_rule = judge_numbers(fired, np.array(outcomes), model[held_out])
    else:
        assert known is not None
        outcomes = tuple(known[int(position)] for position in said)
        evidence, by_rule = judge_classes(fired, said.astype(int), model[held_out], truth[held_out], known)
    used = {node.condition.feature for node in nodes(choice.tree) if isinstance(node, Fork)}
    tested = tuple(measurement for measurement in measurements if measurement.feature in used)
    notes = _notes(known or (), outcomes, fit_to)
    rules = RuleSet(tree, outcomes, tested, known, evidence, by_rule, dict(names or {}), noun, notes)

    sizes = [
        Size(
            size,
            _fidelity(problem, each, model, validation if len(validation) else fit),
            rules.fidelity if size == len(rules) else _fidelity(problem, each, model, held_out),
        )
        for size, each in sorted(({len(rules): choice.tree} | choice.by_size).items())
    ]
    return replace(rules, evidence=replace(evidence, sizes=tuple(sizes)))


def check_size(max_depth: int, max_rules: int | None) -> None:
    """Refuse a size of rule set that cannot be fitted."""
    if not isinstance(max_depth, int | np.integer) or not 1 <= max_depth <= _DEEPEST:
        raise ElsewiseError(f"max_depth is {max_depth!r}. Allow each rule from 1 to {_DEEPEST} conditions.")
    if max_rules is not None and (not isinstance(max_rules, int | np.integer) or max_rules < 2):
        raise ElsewiseError(f"max_rules is {max_rules!r}. Allow at least 2 rules.")


def plain(value: Any) -> Any:
    """A NumPy scalar as the Python value that JSON and SQL can hold."""
    return value.item() if isinstance(value, np.generic) else value


def _positions(values: Any, classes: tuple[Label, ...]) -> Any:
    given = pd.Index(np.asarray(values, dtype=object), dtype=object)
    positions = pd.Index(classes, dtype=object).get_indexer(given)
    if strangers := list(given[(positions == UNKNOWN) & ~given.isna()].unique()):
        raise ElsewiseError(
            f"The labels hold {listed(strangers)}, but the model's classes are {listed(classes)}."
        )
    return positions


def _target(fit_to: str, model: Any, truth: Ints) -> Any:
    if fit_to not in ("model", "labels"):
        raise ElsewiseError(f'fit_to is {fit_to!r}. Choose "model" or "labels".')
    if fit_to == "labels" and (truth == UNKNOWN).all():
        raise ElsewiseError('fit_to="labels" needs true class labels, and there are none. Give them.')
    return model if fit_to == "model" else truth


def _check_varies(target: Any, classes: tuple[Label, ...] | None, noun: str) -> None:
    if len(values := np.unique(target)) < 2:
        answer = "" if not len(values) else f" {classes[values[0]] if classes else float(values[0])!r}"
        raise ElsewiseError(
            f"All the {noun} get the same answer{answer}, so there is nothing for rules to tell apart. "
            f"Give {noun} with different outcomes, or check the cut-off."
        )


def _wanted(target: Ints, rows: Ints, most: int) -> Wanted:
    shares = np.bincount(target[rows]) / len(rows)
    commonest = np.argsort(-shares, kind="stable")[:most].tolist()
    worthy = [at for rank, at in enumerate(commonest) if rank < 2 or shares[at] >= _RAREST_CLASS]
    return {at: rows[target[rows] == at] for at in worthy}


def _numbered(tree: Tree, positions: Iterator[int]) -> Question | int:
    if not isinstance(tree, Fork):
        return next(positions)
    return Question(tree.condition, _numbered(tree.yes, positions), _numbered(tree.no, positions))


def _rounded(goal: Numbers, said: Floats) -> tuple[float, ...]:
    """Outcomes in the model's units, to about a hundredth of its spread."""
    digits = 2 - floor(log10(goal.spread * 3))
    return tuple(round(float(goal.centre + goal.spread * value), digits) for value in said)


def _fidelity(problem: Problem, tree: Tree, model: Any, rows: Ints) -> float:
    said, goal = answers(problem, tree, rows), problem.goal
    if isinstance(goal, Numbers):
        return explained(goal.centre + goal.spread * said, model[rows])
    return float(np.mean(said == model[rows]))


def _notes(classes: tuple[Label, ...], outcomes: tuple[Label, ...], fit_to: str) -> tuple[str, ...]:
    notes = ["The rules were fitted to the true labels, not to the model."] if fit_to == "labels" else []
    if left_out := [label for label in classes if label not in outcomes]:
        notes.append(f"No rule gives {listed(left_out)}: too rare, or in need of more conditions.")
    return tuple(notes)
