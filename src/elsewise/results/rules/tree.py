"""The tree behind a rule set. It is why every input fires exactly one rule."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Bools, Ints
from elsewise.results.conditions import Column, Condition


@dataclass(frozen=True)
class Split:
    """An inner node. Each answer leads to another split, or to the position of a rule."""

    condition: Condition
    yes: "Split | int"
    no: "Split | int"


Path = tuple[Condition, ...]


def walk(node: Split | int, path: Path = ()) -> Iterator[tuple[Split | int, Path]]:
    """Every node, parents first, with the merged conditions that lead to it."""
    yield node, path
    if isinstance(node, Split):
        yield from walk(node.yes, _extended(path, node.condition))
        yield from walk(node.no, _extended(path, node.condition.opposite()))


def passing(path: Path, columns: Mapping[str | int, Column], count: int) -> Bools:
    """The rows that meet every condition."""
    passed = np.ones(count, dtype=bool)
    for condition in path:
        passed &= condition.holds(columns[condition.feature])
    return passed


def leaves_reached(node: Split | int, columns: Mapping[str | int, Column], count: int) -> Ints:
    """The leaf at which each row ends."""
    if isinstance(node, int):
        return np.full(count, node)
    passed = node.condition.holds(columns[node.condition.feature])
    return np.where(passed, leaves_reached(node.yes, columns, count), leaves_reached(node.no, columns, count))


def _extended(path: Path, condition: Condition) -> Path:
    if all(earlier.feature != condition.feature for earlier in path):
        return (*path, condition)
    return tuple(old.both(condition) if old.feature == condition.feature else old for old in path)
