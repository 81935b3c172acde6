"""The one rule learner, for images and tables alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any, Literal

import numpy as np

from elsewise import progress
from elsewise.arrays import Ints
from elsewise.errors import Argument, ElsewiseError, check_whole, listed
from elsewise.frames import to_pandas
from elsewise.results.conditions import Label, Measurement, read_columns
from elsewise.results.jsonable import as_python
from elsewise.results.rules import RuleSet
from elsewise.results.rules.evidence import SizeFidelity
from elsewise.results.rules.tree import Split, leaves_reached
from elsewise.rules.bins import Bins
from elsewise.rules.selection import select_tree
from elsewise.rules.targets import Target, read_target
from elsewise.rules.training_set import TrainingSet
from elsewise.rules.tree_refinement import leaves, nodes, predictions
from elsewise.rules.tree_search import Node, Tree

_DEEPEST = 8
# Unless more are asked for. Nobody checks more by eye.
_MOST_RULES = 32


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
    max_depth: int = 3,
    max_rules: int | None = None,
    every_class: bool = True,
    names: Mapping[str, str] | None = None,
    noun: str = "rows",
) -> RuleSet:
    """Fit rules of at most `max_depth` conditions to `outputs`: labels, or numbers if no `classes`."""
    check_size(max_depth, max_rules)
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

    columns = read_columns(to_pandas(table, "rows")[0], measurements)
    most = min(max_rules or max(_MOST_RULES, 2 * len(known or ())), 2**max_depth)
    with progress.step("Fitting rules", 1) as advance:
        bins = Bins(measurements, columns, seen)
        data = TrainingSet(columns, bins, target.criterion(), fit, max_depth, most)
        chosen, by_size = select_tree(data, validation, target.required(seen, most if every_class else 2))
        advance(1)

    tree, said = _numbered(chosen, count()), np.array(leaves(chosen))
    outcomes = target.outcomes(said)
    evidence, by_rule = target.evaluate(said, leaves_reached(tree, columns, len(outputs))[held_out], held_out)
    checked = (validation if len(validation) else fit, held_out)
    sizes = [
        SizeFidelity(size, *(target.fidelity(predictions(data, each, rows), rows) for rows in checked))
        for size, each in sorted(({len(said): chosen} | by_size).items())
    ]
    sizes = [replace(size, held_out=evidence.score) if size.rules == len(said) else size for size in sizes]
    used = {node.condition.feature for node in nodes(chosen) if isinstance(node, Node)}
    tested = tuple(measurement for measurement in measurements if measurement.feature in used)
    evidence, notes = replace(evidence, sizes=tuple(sizes)), _notes(known or (), outcomes, fit_to)
    return RuleSet(tree, outcomes, tested, known, evidence, by_rule, dict(names or {}), noun, notes)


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
