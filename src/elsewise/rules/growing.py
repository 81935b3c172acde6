"""The best tree of each size, by dynamic programming over a short list of splits at every node.

A greedy tree takes the split that looks best now, and with many classes it wastes its depth. Here each of
the most promising splits is judged by the best trees that can be grown beneath it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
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
    """Binned rows, the goal for each, and which of them to fit."""

    columns: dict[str | int, Column]
    bins: Bins
    goal: Goal
    rows: Ints

    @cached_property
    def root_loss(self) -> float:
        return float(self.goal.loss(self.sums(self.rows)))

    @property
    def price(self) -> float:
        return _PRICE_OF_INTRICACY * self.root_loss

    @property
    def smallest_leaf(self) -> int:
        return 1 if len(self.rows) < 100 else 3

    def sums(self, rows: Ints) -> Floats:
        return np.asarray(self.goal.stats[rows].sum(axis=0))

    def divide(self, condition: Condition, rows: Ints) -> tuple[Ints, Ints]:
        passed = condition.holds(self.columns[condition.feature][rows])
        return rows[passed], rows[~passed]


def grow(problem: Problem, widths: Sequence[int], most: int, first: Sequence[Fork] = ()) -> Frontier:
    """Trees of up to `most` leaves that try `widths[d]` splits at depth d, with one more level below.

    With `first`, the root tries just the conditions of those forks.
    """
    histogram = problem.bins.histogram(problem.rows, problem.goal.stats)
    return _grow(problem, problem.rows, histogram, widths, most, first)


def _grow(
    problem: Problem,
    rows: Ints,
    histogram: Floats,
    widths: Sequence[int],
    most: int,
    first: Sequence[Fork] = (),
) -> Frontier:
    goal, bins = problem.goal, problem.bins
    total = histogram[:, : bins.offsets[1]].sum(axis=1)
    frontier: Frontier = {1: (float(goal.loss(total)), goal.answer(total))}
    if most == 1 or frontier[1][0] < 1e-9:
        return frontier
    splits = bins.splits(histogram, goal.rankings(bins.categories_of(histogram)))
    right = total[:, None] - splits.left
    too_small = np.minimum(splits.left[0], right[0]) < problem.smallest_leaf - 0.5
    surcharge = np.where(too_small, np.inf, problem.price * splits.intricacy)
    costs = goal.loss(splits.left) + goal.loss(right) + surcharge
    best = _most_central(costs)
    if costs[best] < frontier[1][0] - 1e-9:
        condition, left_passes = bins.condition(splits, best, histogram)
        yes, no = (splits.left, right) if left_passes else (right, splits.left)
        stump = Fork(condition, goal.answer(yes[:, best]), goal.answer(no[:, best]), splits.intricacy[best])
        frontier[2] = (float(costs[best]), stump)
    if not widths or most == 2:
        return frontier
    promise = goal.impurity(splits.left) + goal.impurity(right) + surcharge
    for fork in first or [
        Fork(bins.condition(splits, at, histogram)[0], 0, 0, splits.intricacy[at])
        for at in _shortlist(bins, splits, promise, splits.left[0] / total[0], widths[0])
    ]:
        sides = problem.divide(fork.condition, rows)
        halves = zip(sides, _histograms(problem, sides, histogram), strict=True)
        below = [_grow(problem, side, half, widths[1:], most - 1) for side, half in halves]
        _merge(frontier, fork, problem.price, below, most)
    return frontier


def _most_central(costs: Floats) -> int:
    """The cheapest split; in a run of equally cheap thresholds, the middle one."""
    first = last = int(costs.argmin())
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


def _histograms(problem: Problem, sides: tuple[Ints, Ints], whole: Floats) -> tuple[Floats, Floats]:
    """Only the smaller side is counted. The other is what remains."""
    yes_is_smaller = len(sides[0]) <= len(sides[1])
    smaller = problem.bins.histogram(sides[0 if yes_is_smaller else 1], problem.goal.stats)
    return (smaller, whole - smaller) if yes_is_smaller else (whole - smaller, smaller)


def _merge(frontier: Frontier, fork: Fork, price: float, below: list[Frontier], most: int) -> None:
    for yes_size, (yes_cost, yes) in below[0].items():
        for no_size, (no_cost, no) in below[1].items():
            size, cost = yes_size + no_size, yes_cost + no_cost + price * fork.intricacy
            if size <= most and cost < frontier.get(size, frontier[1])[0] - 1e-9:
                frontier[size] = (cost, Fork(fork.condition, yes, no, fork.intricacy))
