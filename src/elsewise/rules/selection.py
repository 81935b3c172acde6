"""Search for trees of every size, and let validation rows choose one in which every class has a rule."""

from dataclasses import replace
from itertools import chain
from math import sqrt

import numpy as np

from elsewise.arrays import Ints
from elsewise.rules.criteria import Misclassification
from elsewise.rules.targets import RequiredClasses
from elsewise.rules.training_set import TrainingSet
from elsewise.rules.tree_refinement import cost, leaves, nodes, predictions, refine, round_thresholds
from elsewise.rules.tree_search import Frontier, Node, Tree, grow, regrow

# What one more rule must gain on validation, as a share of the loss of having no rules.
_PRICE_OF_RULE = 0.003
# A class with less recall than this has only a token rule, and the search is repeated with its weight
# doubled: at less effort, and often enough for a class of 1% to outweigh the rest.
_MIN_RECALL, _RETRY_EFFORT, _MOST_REWEIGHTINGS = 0.2, 0.25, 7
# Refining seldom gains more than this share of that loss, so trees further behind are not refined.
_REFINEMENT_GAIN = 0.02
# The search scores about this many nodes, and fewer when each holds many rows or columns.
_MOST_NODES, _FEWEST_NODES, _MOST_WORK = 1600, 150, 1.2e9
# Scoring a bin takes about as long as counting this many cells.
_WORK_PER_BIN = 20
# Up to this size every tree is refined. Among larger ones, a few sizes stand for the rest.
_SMALL_TREE = 12


def select_tree(
    data: TrainingSet, validation: Ints, required: RequiredClasses
) -> tuple[Tree, dict[int, Tree]]:
    """The tree that does best on validation and answers each `required` class, and the best of each size."""
    choices = []
    for attempt in range(_MOST_REWEIGHTINGS):
        by_size = _search(data, effort=_RETRY_EFFORT if attempt else 1)
        tree = _best_on(data, validation if len(validation) else data.rows, by_size, required)
        missed = _missed_classes(data, tree, required)
        choices.append((len(missed), data, tree, by_size))
        if not missed:
            break
        data = _upweighted(data, missed)
    _, data, tree, by_size = min(choices, key=lambda choice: choice[0])
    # With its size settled, the tree may learn from the validation rows too.
    data = replace(data, rows=np.concatenate([data.rows, validation]))
    finals = (round_thresholds(data, refine(data, tree)), round_thresholds(data, tree), tree)
    return min(finals, key=lambda final: len(_missed_classes(data, final, required))), by_size


def _missed_classes(data: TrainingSet, tree: Tree, required: RequiredClasses) -> set[int]:
    """Classes with no rule, or with just a token one that catches a stray row or two."""
    return {at for at, rows in required.items() if np.mean(predictions(data, tree, rows) == at) < _MIN_RECALL}


def _search(data: TrainingSet, effort: float) -> dict[int, Tree]:
    """The best tree found of each size: by looking ahead, then by regrowing the best so far."""
    found: dict[int, tuple[float, Tree]] = {}

    def keep(frontier: Frontier) -> None:
        for size, (rough, tree) in frontier.items():
            promising = size not in found or rough < found[size][0] + _REFINEMENT_GAIN * data.root_loss
            sampled = size <= _SMALL_TREE or size == max(frontier) or size % 2 ** (size.bit_length() - 3) == 0
            if promising and sampled and tree not in tried:
                tried.add(tree)
                better = round_thresholds(data, refine(data, tree))
                entry, size = (cost(data, better, data.rows), better), len(leaves(better))
                found[size] = min(found.get(size, entry), entry, key=lambda each: each[0])

    tried: set[Tree] = set()
    width = _width(data, effort)
    widths = [width] * (min(data.max_conditions, 3) - 1)
    keep(grow(data, widths))
    # A split that serves well further down is often a better root than any that looked good alone.
    trees = [found[size][1] for size in sorted(found, reverse=True)]
    inner = {node.condition: node for node in chain(trees, *map(nodes, trees)) if isinstance(node, Node)}
    keep(grow(data, widths, first=list(inner.values())[:width]))
    keep(grow(data, [1] * min(data.max_conditions + 1, 7)))
    regrown: set[Tree] = set()
    for _ in range(data.max_conditions + 1):
        for size in sorted(found, reverse=True)[:6:2]:
            if (tree := found[size][1]) not in regrown:
                regrown.add(tree)
                keep(regrow(data, tree, [width // 3 + 1]))
    return {size: found[size][1] for size in sorted(found)}


def _width(data: TrainingSet, effort: float) -> int:
    """How many splits to try at each of two levels."""
    bins, statistics = data.bins, data.criterion.stats.shape[1]
    work = len(data.rows) * len(bins.columns) / 2 + _WORK_PER_BIN * len(bins.owner) * statistics
    return round(sqrt(effort * np.clip(_MOST_WORK / work, _FEWEST_NODES, _MOST_NODES)) / 2)


def _best_on(data: TrainingSet, rows: Ints, by_size: dict[int, Tree], required: RequiredClasses) -> Tree:
    price = _PRICE_OF_RULE * data.root_loss

    def rank(size: int) -> tuple[int, float]:
        tree = by_size[size]
        return len(_missed_classes(data, tree, required)), cost(data, tree, rows) + price * size

    return by_size[min(by_size, key=rank)]


def _upweighted(data: TrainingSet, classes: set[int]) -> TrainingSet:
    """Errors on these classes count for more, until a rule for them pays."""
    stats = data.criterion.stats.copy()
    stats[:, [1 + position for position in classes]] *= 2
    return replace(data, criterion=Misclassification(stats))
