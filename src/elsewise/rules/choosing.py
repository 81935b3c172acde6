"""Search for trees of every size, and let validation rows choose one in which every class has a rule."""

from dataclasses import dataclass, replace
from itertools import chain
from math import sqrt
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Ints
from elsewise.rules.goals import Classes
from elsewise.rules.growing import Fork, Frontier, Problem, Tree, grow, regrow
from elsewise.rules.refining import answers, cost, leaves, nodes, polish, refine

# What one more rule must gain on validation, as a share of the loss of having no rules.
_PRICE_OF_RULE = 0.003
_MOST_REWEIGHTINGS = 7
_LEAST_CAUGHT = 0.2
# Refining seldom gains more than this share of that loss, so trees further behind are not refined.
_HOPE = 0.02
# The search scores about this many nodes, and fewer when each holds many rows or columns.
_MOST_NODES, _FEWEST_NODES, _MOST_WORK = 1600, 150, 1.2e9

# The classes that must get a rule, each with its rows.
Wanted: TypeAlias = dict[int, Ints]


@dataclass(frozen=True)
class Choice:
    """The chosen tree, and the best of each size that it was chosen from."""

    tree: Tree
    by_size: dict[int, Tree]


def choose(problem: Problem, validation: Ints, wanted: Wanted) -> Choice:
    """The tree that does best on validation for its size, among those that answer each `wanted` class."""
    choices = []
    for attempt in range(_MOST_REWEIGHTINGS):
        by_size = _search(problem, effort=0.25 if attempt else 1)
        tree = _best_on(problem, validation if len(validation) else problem.rows, by_size, wanted)
        unanswered = _unanswered(problem, tree, wanted)
        choices.append((len(unanswered), problem, tree, by_size))
        if not unanswered:
            break
        problem = _favouring(problem, unanswered)
    _, problem, tree, by_size = min(choices, key=lambda choice: choice[0])
    # With its size settled, the tree may learn from the validation rows too.
    problem = replace(problem, rows=np.concatenate([problem.rows, validation]))
    finals = (polish(problem, refine(problem, tree)), polish(problem, tree), tree)
    return Choice(min(finals, key=lambda final: len(_unanswered(problem, final, wanted))), by_size)


def _unanswered(problem: Problem, tree: Tree, wanted: Wanted) -> set[int]:
    """Classes with no rule, or with just a token one that catches a stray row or two."""
    return {at for at, rows in wanted.items() if np.mean(answers(problem, tree, rows) == at) < _LEAST_CAUGHT}


def _search(problem: Problem, effort: float) -> dict[int, Tree]:
    """The best tree found of each size: by looking ahead, then by regrowing the best so far."""
    found: dict[int, tuple[float, Tree]] = {}

    def keep(frontier: Frontier) -> None:
        for size, (rough, tree) in frontier.items():
            hopeful = size not in found or rough < found[size][0] + _HOPE * problem.root_loss
            # Among large trees, a few sizes stand for the rest.
            sampled = size <= 12 or size == max(frontier) or size % 2 ** (size.bit_length() - 3) == 0
            if hopeful and sampled and tree not in tried:
                tried.add(tree)
                better = polish(problem, refine(problem, tree))
                entry, size = (cost(problem, better, problem.rows), better), len(leaves(better))
                found[size] = min(found.get(size, entry), entry, key=lambda each: each[0])

    tried: set[Tree] = set()
    width = _width(problem, effort)
    widths = [width] * (min(problem.most_conditions, 3) - 1)
    keep(grow(problem, widths))
    # A question that serves well further down is often a better root than any that looked good alone.
    trees = [found[size][1] for size in sorted(found, reverse=True)]
    forks = {node.condition: node for node in chain(trees, *map(nodes, trees)) if isinstance(node, Fork)}
    keep(grow(problem, widths, first=list(forks.values())[:width]))
    keep(grow(problem, [1] * min(problem.most_conditions + 1, 7)))
    regrown: set[Tree] = set()
    for _ in range(problem.most_conditions + 1):
        for size in sorted(found, reverse=True)[:6:2]:
            if (tree := found[size][1]) not in regrown:
                regrown.add(tree)
                keep(regrow(problem, tree, [width // 3 + 1]))
    return {size: found[size][1] for size in sorted(found)}


def _width(problem: Problem, effort: float) -> int:
    """How many splits to try at each of two levels."""
    bins = problem.bins
    work = len(problem.rows) * len(bins.columns) / 2 + 20 * len(bins.owner) * problem.goal.stats.shape[1]
    return round(sqrt(effort * np.clip(_MOST_WORK / work, _FEWEST_NODES, _MOST_NODES)) / 2)


def _best_on(problem: Problem, rows: Ints, by_size: dict[int, Tree], wanted: Wanted) -> Tree:
    price = _PRICE_OF_RULE * problem.root_loss

    def rank(size: int) -> tuple[int, float]:
        tree = by_size[size]
        return len(_unanswered(problem, tree, wanted)), cost(problem, tree, rows) + price * size

    return by_size[min(by_size, key=rank)]


def _favouring(problem: Problem, classes: set[int]) -> Problem:
    """Errors on these classes count for more, until a rule for them pays."""
    stats = problem.goal.stats.copy()
    stats[:, [1 + position for position in classes]] *= 2
    return replace(problem, goal=Classes(stats))
