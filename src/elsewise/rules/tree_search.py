"""The best tree found of each size, by growing and refining in turn."""

from dataclasses import dataclass
from itertools import chain
from math import sqrt

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.rules.training_set import TrainingSet
from elsewise.rules.tree_growth import Frontier, Node, Tree, grow, regrow
from elsewise.rules.tree_refinement import leaves, losses, nodes, predictions, refine, round_thresholds

# Refining seldom gains more than this share of the loss of having no rules, so no more is hoped for.
_REFINEMENT_GAIN = 0.02
# The search scores about this many nodes, and fewer when each holds many rows or columns.
_MOST_NODES, _FEWEST_NODES, _MOST_WORK = 1600, 150, 1.2e9
# Scoring a bin takes about as long as counting this many cells.
_WORK_PER_BIN = 20
# Up to this size every tree is refined. Among larger ones, a few sizes stand for the rest.
_SMALL_TREE = 12


@dataclass
class TreeSearch:
    data: TrainingSet

    def by_size(self, effort: float) -> dict[int, Tree]:
        """The best tree found of each size: by looking ahead, then by regrowing the best so far."""
        data = self.data
        found: dict[int, tuple[float, Tree]] = {}

        def keep(frontier: Frontier) -> None:
            for size, (rough, tree) in frontier.items():
                promising = size not in found or rough < found[size][0] + _REFINEMENT_GAIN * data.root_loss
                sampled = (
                    size <= _SMALL_TREE or size == max(frontier) or size % 2 ** (size.bit_length() - 3) == 0
                )
                if promising and sampled and tree not in tried:
                    tried.add(tree)
                    better = round_thresholds(data, refine(data, tree))
                    entry, size = (self.cost(better, data.rows), better), len(leaves(better))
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

    def refits(self, tree: Tree) -> tuple[Tree, ...]:
        return round_thresholds(self.data, refine(self.data, tree)), round_thresholds(self.data, tree)

    def predictions(self, tree: Tree, rows: Ints) -> Floats:
        return predictions(self.data, tree, rows)

    def cost(self, tree: Tree, rows: Ints) -> float:
        complexity = sum(node.complexity for node in nodes(tree) if isinstance(node, Node))
        return (
            float(losses(self.data, tree, rows).mean()) * len(self.data.rows) + self.data.price * complexity
        )


def _width(data: TrainingSet, effort: float) -> int:
    """How many splits to try at each of two levels."""
    bins, statistics = data.bins, data.criterion.stats.shape[1]
    work = len(data.rows) * len(bins.columns) / 2 + _WORK_PER_BIN * len(bins.owner) * statistics
    return round(sqrt(effort * np.clip(_MOST_WORK / work, _FEWEST_NODES, _MOST_NODES)) / 2)
