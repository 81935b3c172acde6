"""The one rule learner, for images and tables alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from elsewise import progress
from elsewise.arrays import Floats, Ints
from elsewise.errors import Argument, ElsewiseError, check_whole, listed
from elsewise.frames import to_pandas
from elsewise.results.conditions import Label, Measurement, read_columns
from elsewise.results.jsonable import as_python
from elsewise.results.rules import RuleSet
from elsewise.results.rules.evidence import SizeFidelity
from elsewise.results.rules.lines import Lines, lines_fired
from elsewise.results.rules.tree import Split, paths
from elsewise.rules.bins import Bins
from elsewise.rules.list_search import ListSearch, RuleList
from elsewise.rules.selection import RuleSearch, select_rules
from elsewise.rules.targets import Target, read_target
from elsewise.rules.training_set import TrainingSet
from elsewise.rules.tree_growth import Node, Tree
from elsewise.rules.tree_refinement import leaves
from elsewise.rules.tree_search import TreeSearch

_DEEPEST = 8
# Unless more are asked for. Nobody checks more by eye.
_MOST_RULES, _SPARE_LINES = 32, 4

Form: TypeAlias = Literal["tree", "list"]


@dataclass(frozen=True)
class Partition:
    """Row positions: to fit trees on, to choose among them on, and to report evidence on."""

    fit: Ints
    validation: Ints
    held_out: Ints


def learn_rules(
    table: Any,
    measurements: Sequence[Measurement],
    outputs: Any,
    parts: Partition,
    *,
    classes: Sequence[Any] | None,
    labels: Any = None,
    fit_to: Literal["model", "labels"] = "model",
    form: Form = "tree",
    max_depth: int = 3,
    max_rules: int | None = None,
    every_class: bool = True,
    names: Mapping[str, str] | None = None,
    noun: str = "rows",
) -> RuleSet:
    """Fit rules of at most `max_depth` conditions to `outputs`: labels, or numbers if no `classes`."""
    check_size(max_depth, max_rules)
    if form not in get_args(Form):
        raise ElsewiseError(Argument.given("form", form), ' is unknown. Choose "tree" or "list".')
    fit, validation, held_out = (np.asarray(rows, dtype=int) for rows in vars(parts).values())
    if not (len(fit) and len(held_out) and measurements):
        raise ElsewiseError(
            f"There are too few {noun} or measurements to fit rules and test them. Give more."
        )
    known = None if classes is None else tuple(as_python(label) for label in classes)
    target = read_target(outputs, labels, known, fit_to)
    fit, validation = target.usable(fit), target.usable(validation)
    seen = np.concatenate([fit, validation])
    _check_varies(target, seen, noun)

    columns = read_columns(to_pandas(table, noun)[0], measurements)
    most, concludes = _most_rules(form, max_depth, max_rules, known), _concluded(measurements, known or ())
    search: Callable[[TrainingSet], RuleSearch[Any]] = TreeSearch if form == "tree" else ListSearch
    with progress.step("Fitting rules", 1) as advance:
        bins, required = Bins(measurements, columns, seen), target.required(seen, most if every_class else 2)
        data = TrainingSet(columns, bins, target.criterion(), fit, max_depth, most, concludes)
        chosen, by_size = select_rules(search, data, validation, required)
        advance(1)

    tree, lines, said = _structure(chosen)
    fired = lines_fired(lines or paths(tree or 0), columns, len(outputs))
    evidence, by_rule = target.evaluate(said, fired[held_out], held_out)
    checked, predictions = (validation if len(validation) else fit, held_out), search(data).predictions
    sizes = [
        SizeFidelity(size, *(target.fidelity(predictions(each, rows), rows) for rows in checked))
        for size, each in sorted(({len(said): chosen} | by_size).items())
    ]
    sizes = [replace(size, held_out=evidence.score) if size.rules == len(said) else size for size in sizes]
    used = {condition.feature for line in lines or paths(tree or 0) for condition in line}
    outcomes = target.outcomes(said)
    return RuleSet(
        tree=tree,
        lines=lines,
        outcomes=outcomes,
        measurements=tuple(each for each in measurements if each.feature in used),
        classes=known,
        evidence=replace(evidence, sizes=tuple(sizes)),
        rule_evidence=by_rule,
        names=dict(names or {}),
        noun=noun,
        notes=_notes(known or (), outcomes, fit_to),
    )


def _most_rules(form: Form, max_depth: int, max_rules: int | None, classes: tuple[Label, ...] | None) -> int:
    two_each = 2 * max(len(classes or ()), 2)
    if form == "list":
        return max_rules or two_each + _SPARE_LINES
    return min(max_rules or max(_MOST_RULES, two_each), 1 << max_depth)


def _concluded(measurements: Sequence[Measurement], classes: tuple[Label, ...]) -> dict[str | int, int]:
    return {each.feature: classes.index(each.concludes) for each in measurements if each.concludes in classes}


def _structure(chosen: Tree | RuleList) -> tuple[Split | int | None, Lines, Floats]:
    """The tree or the lines of a result, and each rule's answer."""
    if not isinstance(chosen, tuple):
        return _numbered(chosen, count()), (), np.array(leaves(chosen))
    lines = tuple(tuple(term.condition for term in line.terms) for line in chosen)
    return None, lines, np.array([line.answer for line in chosen])


def check_size(max_depth: int, max_rules: int | None) -> None:
    """Refuse a size of rule set that cannot be fitted."""
    check_whole(max_depth, 1, _DEEPEST, Argument.given("max_depth", max_depth))
    if max_rules is not None and (not isinstance(max_rules, int | np.integer) or max_rules < 2):
        raise ElsewiseError(Argument.given("max_rules", max_rules), " is too few. Allow at least 2 rules.")


def _check_varies(target: Target, rows: Ints, noun: str) -> None:
    if len(values := np.unique(target.fitted[rows])) < 2:
        answer = f" {target.name(values[0])!r}" if len(values) else ""
        raise ElsewiseError(
            f"All the {noun} get the same answer{answer}, so there is nothing for rules to tell apart. "
            f"Give {noun} with different outcomes, or check the cut-off."
        )


def _numbered(tree: Tree, positions: Iterator[int]) -> Split | int:
    if not isinstance(tree, Node):
        return next(positions)
    return Split(tree.condition, _numbered(tree.yes, positions), _numbered(tree.no, positions))


def _notes(classes: tuple[Label, ...], outcomes: tuple[Label, ...], fit_to: str) -> tuple[str, ...]:
    notes = ["The rules were fitted to the true labels, not to the model."] if fit_to == "labels" else []
    if left_out := [label for label in classes if label not in outcomes]:
        notes.append(f"No rule gives {listed(left_out)}: too rare, or in need of more conditions.")
    return tuple(notes)
