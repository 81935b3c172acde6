"""The best tree of each size, by dynamic programming over a short list of splits at every node.

A greedy tree takes the split that looks best now, and with many classes it wastes its depth. Here each of
the most promising splits is judged by the best trees that can be grown beneath it.
"""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.results.conditions import Column, Condition
from elsewise.rules.bins import Bins, Splits
from elsewise.rules.goals import Goal

# What the least plain condition must gain, as a share of the loss of having no rules.
_PRICE_OF_INTRICACY = 0.01


@dataclass(frozen=True)
class Fork:
    """A tree under construction. A leaf is its answer: a class's position, or a standardised number."""

    condition: Condition
    yes: "Tree"
    no: "Tree"
    intricacy: float = 0.0


Tree: TypeAlias = Fork | float
# For each number of leaves, the least cost found and the tree that has it.
Frontier: TypeAlias = dict[int, tuple[float, Tree]]


@dataclass(frozen=True)
class Problem:
    """Binned rows, the goal for each, which of them to fit, and how large the rules may be.

    Tests on one feature merge into one condition, so a path may be longer than `most_conditions`.
    """

    columns: dict[str | int, Column]
    bins: Bins
    goal: Goal
    rows: Ints
    most_conditions: int
    most_rules: int

    @cached_property
    def root_loss(self) -> float:
        return float(self.goal.loss(self.sums(self.rows)))

    @property
    def price(self) -> float:
        """With few rows a gain may well be chance, so it must be larger."""
        return max(_PRICE_OF_INTRICACY * self.root_loss, sqrt(max(self.root_loss, 0)) / 3)

    @property
    def smallest_leaf(self) -> int:
        return 1 if len(self.rows) < 100 else 3

    def surcharge(self, splits: Splits, count: int, paths: Iterable[Set[str | int]]) -> Floats:
        """The price of each split of `count` rows, on paths that test these features besides."""
        barred = np.minimum(splits.left[0], count - splits.left[0]) < self.smallest_leaf - 0.5
        for tested in paths:
            if len(tested) >= self.most_conditions:
                fresh = np.array([column.measurement.feature not in tested for column in self.bins.columns])
                barred |= fresh[self.bins.owner[splits.order]]
        return np.where(barred, np.inf, self.price * splits.intricacy)

    def sums(self, rows: Ints) -> Floats:
        return np.asarray(self.goal.stats[rows].sum(axis=0))

    def divide(self, condition: Condition, rows: Ints) -> tuple[Ints, Ints]:
        passed = condition.holds(self.columns[condition.feature][rows])
        return rows[passed], rows[~passed]


@dataclass(frozen=True)
class _Place:
    """A node: its rows, their histogram, the features tested above it, and the leaves that it may have."""

    rows: Ints
    histogram: Floats
    tested: frozenset[str | int]
    most: int

    @staticmethod
    def root(problem: Problem) -> "_Place":
        histogram = problem.bins.histogram(problem.rows, problem.goal.stats)
        return _Place(problem.rows, histogram, frozenset(), problem.most_rules)

    def sides(self, problem: Problem, condition: Condition) -> tuple["_Place", "_Place"]:
        """Only the smaller side is counted. The other is what remains."""
        yes, no = problem.divide(condition, self.rows)
        smaller = problem.bins.histogram(min(yes, no, key=len), problem.goal.stats)
        rest, tested = self.histogram - smaller, self.tested | {condition.feature}
        for_yes, for_no = (smaller, rest) if len(yes) <= len(no) else (rest, smaller)
        return _Place(yes, for_yes, tested, self.most - 1), _Place(no, for_no, tested, self.most - 1)


def grow(problem: Problem, widths: Sequence[int], first: Sequence[Fork] = ()) -> Frontier:
    """Trees that try `widths[d]` splits at depth d, with one more level below.

    With `first`, the root tries just the conditions of those forks.
    """
    return _grow(problem, _Place.root(problem), widths, first)


def regrow(problem: Problem, tree: Tree, widths: Sequence[int]) -> Frontier:
    """The best ways to cut a tree back, and to grow it afresh from any of its nodes."""

    def visit(node: Tree, place: _Place) -> Frontier:
        frontier = _grow(problem, place, widths)
        if isinstance(node, Fork) and place.most > 1:
            yes, no = place.sides(problem, node.condition)
            _merge(frontier, node, problem.price, [visit(node.yes, yes), visit(node.no, no)], place.most)
        return frontier

    return visit(tree, _Place.root(problem))


def _grow(problem: Problem, place: _Place, widths: Sequence[int], first: Sequence[Fork] = ()) -> Frontier:
    goal, bins, histogram = problem.goal, problem.bins, place.histogram
    total = histogram[:, : bins.offsets[1]].sum(axis=1)
    frontier: Frontier = {1: (float(goal.loss(total)), goal.answer(total))}
    if place.most == 1 or frontier[1][0] < 1e-9:
        return frontier
    splits = bins.splits(histogram, goal.rankings(bins.categories_of(histogram)))
    right = total[:, None] - splits.left
    surcharge = problem.surcharge(splits, len(place.rows), [place.tested])
    costs = goal.loss(splits.left) + goal.loss(right) + surcharge
    best = _most_central(costs)
    if costs[best] < frontier[1][0] - 1e-9:
        condition, left_passes = bins.condition(splits, best, histogram)
        yes, no = (splits.left, right) if left_passes else (right, splits.left)
        stump = Fork(condition, goal.answer(yes[:, best]), goal.answer(no[:, best]), splits.intricacy[best])
        frontier[2] = (float(costs[best]), stump)
    if not widths or place.most == 2:
        return frontier
    promise = goal.impurity(splits.left) + goal.impurity(right) + surcharge
    for fork in first or [
        Fork(bins.condition(splits, at, histogram)[0], 0, 0, splits.intricacy[at])
        for at in _shortlist(bins, splits, promise, splits.left[0] / total[0], widths[0])
    ]:
        below = [_grow(problem, side, widths[1:]) for side in place.sides(problem, fork.condition)]
        _merge(frontier, fork, problem.price, below, place.most)
    return frontier


def _most_central(costs: Floats) -> int:
    """The cheapest split; in a run of equally cheap thresholds, the middle one."""
    first = last = int(costs.argmin())
    if costs[first] == np.inf:
        return first
    while last + 1 < len(costs) and costs[last + 1] == costs[first]:
        last += 1
    return (first + last) // 2


def _shortlist(bins: Bins, splits: Splits, promise: Floats, left_share: Floats, width: int) -> list[int]:
    """The best split of each column in turn with the best of each fifth of a column, for variety."""
    ranked = np.argsort(promise, kind="stable")[: np.isfinite(promise).sum()]
    owners = bins.owner[splits.order[ranked]]
    stretches = owners * 5 + (left_share[ranked] * 5).astype(int)
    by_column, by_stretch = (np.sort(np.unique(key, return_index=True)[1]) for key in (owners, stretches))
    chosen = dict.fromkeys([*by_column[: (2 * width + 2) // 3], *by_stretch[:width]])
    return [int(ranked[place]) for place in chosen][:width]


def _merge(frontier: Frontier, fork: Fork, price: float, below: list[Frontier], most: int) -> None:
    for yes_size, (yes_cost, yes) in below[0].items():
        for no_size, (no_cost, no) in below[1].items():
            size, cost = yes_size + no_size, yes_cost + no_cost + price * fork.intricacy
            if size <= most and cost < frontier.get(size, frontier[1])[0] - 1e-9:
                frontier[size] = (cost, Fork(fork.condition, yes, no, fork.intricacy))
