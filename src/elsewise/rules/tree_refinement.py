"""Improve a grown tree one split at a time, with everything beneath that split held still."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.rules.training_set import TrainingSet
from elsewise.rules.tree_growth import Node, Tree

_MOST_SWEEPS = 4

Features = frozenset[str | int]
# Given a node, its rows, what each loses by answering yes and not no, and the features tested above it:
# a node that is no worse.
Improve = Callable[[TrainingSet, Node, Ints, Floats, Features], Node]


def refine(data: TrainingSet, tree: Tree) -> Tree:
    """Replace splits by better ones on any column until none improves."""
    for _ in range(_MOST_SWEEPS):
        before, tree = tree, _sweep(data, tree, data.rows, _best_split)
        if tree == before:
            break
    return tree


def round_thresholds(data: TrainingSet, tree: Tree) -> Tree:
    """Move each threshold off the grid of bins, to the roundest number that is about as good as the best."""
    return _sweep(data, tree, data.rows, _best_threshold)


def predictions(data: TrainingSet, tree: Tree, rows: Ints) -> Floats:
    """The tree's answer for each row."""
    if not isinstance(tree, Node):
        return np.full(len(rows), float(tree))
    passed = tree.condition.holds(data.columns[tree.condition.feature][rows])
    found = np.empty(len(rows))
    found[passed] = predictions(data, tree.yes, rows[passed])
    found[~passed] = predictions(data, tree.no, rows[~passed])
    return found


def losses(data: TrainingSet, tree: Tree, rows: Ints) -> Floats:
    """What each row loses by the tree's answer."""
    return data.losses(predictions(data, tree, rows), rows)


def nodes(tree: Tree) -> Iterator[Tree]:
    """Every node and leaf, parents first."""
    yield tree
    if isinstance(tree, Node):
        yield from nodes(tree.yes)
        yield from nodes(tree.no)


def leaves(tree: Tree) -> list[float]:
    """The answers, from the first yes to the last no."""
    return [node for node in nodes(tree) if not isinstance(node, Node)]


def _sweep(
    data: TrainingSet, tree: Tree, rows: Ints, improve: Improve, above: Features = frozenset()
) -> Tree:
    if not isinstance(tree, Node):
        return data.criterion.answer(data.sums(rows))
    regret = losses(data, tree.yes, rows) - losses(data, tree.no, rows)
    node = improve(data, tree, rows, regret, above)
    yes_rows, no_rows = data.divide(node.condition, rows)
    if min(len(yes_rows), len(no_rows)) < data.min_leaf_size:
        return _sweep(data, node.yes if len(yes_rows) > len(no_rows) else node.no, rows, improve, above)
    above |= {node.condition.feature}
    yes = _sweep(data, node.yes, yes_rows, improve, above)
    no = _sweep(data, node.no, no_rows, improve, above)
    return yes if yes == no else replace(node, yes=yes, no=no)


def _paths(tree: Tree, above: Features) -> set[Features]:
    """The features that each path tests."""
    if not isinstance(tree, Node):
        return {above}
    above |= {tree.condition.feature}
    return _paths(tree.yes, above) | _paths(tree.no, above)


def _best_split(data: TrainingSet, node: Node, rows: Ints, regret: Floats, above: Features) -> Node:
    bins = data.bins
    stats = np.zeros((len(data.criterion.stats), 2))
    stats[rows] = np.column_stack([np.ones(len(rows)), regret])
    histogram = bins.histogram(rows, stats)
    splits = bins.splits(histogram, np.sign(bins.categories_of(histogram)[1:].round(9)))
    left, paths = splits.left[1], _paths(node.yes, above) | _paths(node.no, above)
    costs = np.minimum(left, regret.sum() - left) + data.penalties(splits, len(rows), paths)
    best = int(costs.argmin())
    passed = node.condition.holds(data.columns[node.condition.feature][rows])
    if costs[best] >= regret[passed].sum() + data.price * node.complexity - 1e-6:
        return node
    condition, left_passes = bins.condition(splits, best, histogram)
    yes, no = (node.yes, node.no) if left_passes == (2 * left[best] <= regret.sum()) else (node.no, node.yes)
    return Node(condition, yes, no, splits.complexity[best])


def _best_threshold(data: TrainingSet, node: Node, rows: Ints, regret: Floats, above: Features) -> Node:
    return replace(node, condition=data.rounded(node.condition, rows, regret))
