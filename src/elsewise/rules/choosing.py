"""Search for trees of every size, and let validation rows choose one in which every class has a rule."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Ints
from elsewise.rules.goals import Classes
from elsewise.rules.growing import Fork, Problem, Tree, grow
from elsewise.rules.refining import answers, cost, leaves, losses, nodes, polish, refine

# What one more rule must gain on validation, as a share of the loss of having no rules.
_PRICE_OF_RULE = 0.003
_MOST_REWEIGHTINGS = 7
_LEAST_CAUGHT = 0.2
# The search scores about this many nodes, and fewer when each holds many rows or columns.
_MOST_NODES, _FEWEST_NODES, _MOST_WORK = 1600, 150, 1.2e9

# The classes that must get a rule, each with its rows.
Wanted: TypeAlias = dict[int, Ints]


@dataclass(frozen=True)
class Choice:
    """The chosen tree, and the best of each size that it was chosen from."""

    tree: Tree
    by_size: dict[int, Tree]


def choose(problem: Problem, validation: Ints, depth: int, most: int, wanted: Wanted) -> Choice:
    """The tree that does best on validation for its size, among those that answer each `wanted` class."""
    choices = []
    for attempt in range(_MOST_REWEIGHTINGS):
        by_size = _search(problem, depth, most, effort=0.25 if attempt else 1)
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


def _search(problem: Problem, depth: int, most: int, effort: float) -> dict[int, Tree]:
    widths = _widths(problem, min(depth, most - 1), effort)
    trees = [polish(problem, refine(problem, tree)) for _, tree in grow(problem, widths, most).values()]
    # A question that serves well further down is often a better root than any that looked good alone.
    forks = {node.condition: node for tree in trees for node in nodes(tree) if isinstance(node, Fork)}
    if widths and forks:
        roots = dict.fromkeys([*(tree.condition for tree in trees[::-1] if isinstance(tree, Fork)), *forks])
        again = grow(problem, widths, most, first=[forks[root] for root in roots][: max(widths[0], 2)])
        trees += [polish(problem, refine(problem, tree)) for _, tree in again.values()]
    dearest_first = sorted(trees, key=lambda tree: -cost(problem, tree))
    return dict(sorted({len(leaves(tree)): tree for tree in dearest_first}.items()))


def _widths(problem: Problem, depth: int, effort: float) -> list[int]:
    bins = problem.bins
    work = len(problem.rows) * len(bins.columns) / 2 + 20 * len(bins.owner) * problem.goal.stats.shape[1]
    budget = effort * float(np.clip(_MOST_WORK / work, _FEWEST_NODES, _MOST_NODES))
    widths = [1] * (depth - 1)
    for turn in range(64 * len(widths)):
        if np.prod(widths, dtype=float) * 2 ** len(widths) >= budget:
            break
        widths[turn % len(widths)] += 1
    return widths


def _best_on(problem: Problem, rows: Ints, by_size: dict[int, Tree], wanted: Wanted) -> Tree:
    price = _PRICE_OF_RULE * problem.root_loss * len(rows) / len(problem.rows)

    def rank(size: int) -> tuple[int, float]:
        tree = by_size[size]
        return len(_unanswered(problem, tree, wanted)), float(
            losses(problem, tree, rows).sum()
        ) + price * size

    return by_size[min(by_size, key=rank)]


def _favouring(problem: Problem, classes: set[int]) -> Problem:
    """Errors on these classes count for more, until a rule for them pays."""
    stats = problem.goal.stats.copy()
    stats[:, [1 + position for position in classes]] *= 2
    return replace(problem, goal=Classes(stats))
