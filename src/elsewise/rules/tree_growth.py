"""The best tree of each size, by dynamic programming over a short list of splits at every node.

A greedy tree takes the split that looks best now, and with many classes it wastes its depth. Here each of
the most promising splits is judged by the best trees that can be grown beneath it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.results.conditions import Condition
from elsewise.rules.bins import Bins, CandidateSplits
from elsewise.rules.training_set import TrainingSet


@dataclass(frozen=True)
class Node:
    """A tree under construction. A leaf is its answer: a class's position, or a standardised number."""

    condition: Condition
    yes: "Tree"
    no: "Tree"
    complexity: float = 0.0


Tree: TypeAlias = Node | float
# For each number of leaves, the least cost found and the tree that has it.
Frontier: TypeAlias = dict[int, tuple[float, Tree]]


@dataclass(frozen=True)
class _Subset:
    """A node: its rows, their histogram, the features tested above it, and the leaves that it may have."""

    rows: Ints
    histogram: Floats
    tested: frozenset[str | int]
    most: int

    @staticmethod
    def root(data: TrainingSet) -> "_Subset":
        histogram = data.bins.histogram(data.rows, data.criterion.stats)
        return _Subset(data.rows, histogram, frozenset(), data.max_rules)

    def sides(self, data: TrainingSet, condition: Condition) -> tuple["_Subset", "_Subset"]:
        """Only the smaller side is counted. The other is what remains."""
        yes, no = data.divide(condition, self.rows)
        smaller = data.bins.histogram(min(yes, no, key=len), data.criterion.stats)
        rest, tested = self.histogram - smaller, self.tested | {condition.feature}
        for_yes, for_no = (smaller, rest) if len(yes) <= len(no) else (rest, smaller)
        return _Subset(yes, for_yes, tested, self.most - 1), _Subset(no, for_no, tested, self.most - 1)


def grow(data: TrainingSet, widths: Sequence[int], first: Sequence[Node] = ()) -> Frontier:
    """Trees that try `widths[d]` splits at depth d, with one more level below.

    With `first`, the root tries just the conditions of those nodes.
    """
    return _grow(data, _Subset.root(data), widths, first)


def regrow(data: TrainingSet, tree: Tree, widths: Sequence[int]) -> Frontier:
    """The best ways to cut a tree back, and to grow it afresh from any of its nodes."""

    def visit(node: Tree, subset: _Subset) -> Frontier:
        frontier = _grow(data, subset, widths)
        if isinstance(node, Node) and subset.most > 1:
            yes, no = subset.sides(data, node.condition)
            _merge(frontier, node, data.price, [visit(node.yes, yes), visit(node.no, no)], subset.most)
        return frontier

    return visit(tree, _Subset.root(data))


def _grow(data: TrainingSet, subset: _Subset, widths: Sequence[int], first: Sequence[Node] = ()) -> Frontier:
    criterion, bins, histogram = data.criterion, data.bins, subset.histogram
    total = histogram[:, : bins.offsets[1]].sum(axis=1)
    frontier: Frontier = {1: (float(criterion.loss(total)), criterion.answer(total))}
    if subset.most == 1 or frontier[1][0] < 1e-9:
        return frontier
    splits = bins.splits(histogram, criterion.rankings(bins.categories_of(histogram)))
    right = total[:, None] - splits.left
    penalties = data.penalties(splits, len(subset.rows), [subset.tested])
    costs = criterion.loss(splits.left) + criterion.loss(right) + penalties
    best = _most_central(costs)
    if costs[best] < frontier[1][0] - 1e-9:
        condition, left_passes = bins.condition(splits, best, histogram)
        yes, no = (splits.left, right) if left_passes else (right, splits.left)
        below_yes, below_no = criterion.answer(yes[:, best]), criterion.answer(no[:, best])
        frontier[2] = (float(costs[best]), Node(condition, below_yes, below_no, splits.complexity[best]))
    if not widths or subset.most == 2:
        return frontier
    impurity = criterion.impurity(splits.left) + criterion.impurity(right) + penalties
    for node in first or [
        Node(bins.condition(splits, at, histogram)[0], 0, 0, splits.complexity[at])
        for at in _shortlist(bins, splits, impurity, total[0], widths[0])
    ]:
        below = [_grow(data, side, widths[1:]) for side in subset.sides(data, node.condition)]
        _merge(frontier, node, data.price, below, subset.most)
    return frontier


def _most_central(costs: Floats) -> int:
    """The cheapest split; in a run of equally cheap thresholds, the middle one."""
    first = last = int(costs.argmin())
    if costs[first] == np.inf:
        return first
    while last + 1 < len(costs) and costs[last + 1] == costs[first]:
        last += 1
    return (first + last) // 2


def _shortlist(bins: Bins, splits: CandidateSplits, impurity: Floats, count: int, width: int) -> list[int]:
    """The best split of each column in turn with the best of each fifth of a column, for variety."""
    ranked = np.argsort(impurity, kind="stable")[: np.isfinite(impurity).sum()]
    owners = bins.owner[splits.order[ranked]]
    intervals = owners * 5 + (splits.left[0, ranked] / count * 5).astype(int)
    by_column, by_interval = (np.sort(np.unique(key, return_index=True)[1]) for key in (owners, intervals))
    chosen = dict.fromkeys([*by_column[: (2 * width + 2) // 3], *by_interval[:width]])
    return [int(ranked[at]) for at in chosen][:width]


def _merge(frontier: Frontier, node: Node, price: float, below: list[Frontier], most: int) -> None:
    for yes_size, (yes_cost, yes) in below[0].items():
        for no_size, (no_cost, no) in below[1].items():
            size, cost = yes_size + no_size, yes_cost + no_cost + price * node.complexity
            if size <= most and cost < frontier.get(size, frontier[1])[0] - 1e-9:
                frontier[size] = (cost, Node(node.condition, yes, no, node.complexity))
