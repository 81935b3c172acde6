"""Improve a grown tree one question at a time, with everything beneath that question held still."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.rules.growing import Fork, Problem, Tree
from elsewise.rules.rounding import as_written, roundest

_MOST_SWEEPS = 4
# What a rounder threshold may lose, as a share of the loss of having no rules.
_PRICE_OF_ROUNDING = 0.0005

Features = frozenset[str | int]
# Given a fork, its rows, what each loses by answering yes and not no, and the features tested above it:
# a fork that is no worse.
Improve = Callable[[Problem, Fork, Ints, Floats, Features], Fork]


def refine(problem: Problem, tree: Tree) -> Tree:
    """Replace questions by better ones on any column until none improves."""
    for _ in range(_MOST_SWEEPS):
        before, tree = tree, _sweep(problem, tree, problem.rows, _best_question)
        if tree == before:
            break
    return tree


def polish(problem: Problem, tree: Tree) -> Tree:
    """Move each threshold off the grid of bins, to the roundest number that is about as good as the best."""
    return _sweep(problem, tree, problem.rows, _best_threshold)


def answers(problem: Problem, tree: Tree, rows: Ints) -> Floats:
    """The tree's answer for each row."""
    if not isinstance(tree, Fork):
        return np.full(len(rows), float(tree))
    passed = tree.condition.holds(problem.columns[tree.condition.feature][rows])
    found = np.empty(len(rows))
    found[passed] = answers(problem, tree.yes, rows[passed])
    found[~passed] = answers(problem, tree.no, rows[~passed])
    return found


def losses(problem: Problem, tree: Tree, rows: Ints) -> Floats:
    """What each row loses by the tree's answer."""
    return replace(problem.goal, stats=problem.goal.stats[rows]).row_losses(answers(problem, tree, rows))


def cost(problem: Problem, tree: Tree, rows: Ints) -> float:
    """The loss on some rows, scaled to the fitted ones, plus the price of hard-to-read conditions."""
    intricacy = sum(node.intricacy for node in nodes(tree) if isinstance(node, Fork))
    return float(losses(problem, tree, rows).mean()) * len(problem.rows) + problem.price * intricacy


def nodes(tree: Tree) -> Iterator[Tree]:
    """Every fork and leaf, parents first."""
    yield tree
    if isinstance(tree, Fork):
        yield from nodes(tree.yes)
        yield from nodes(tree.no)


def leaves(tree: Tree) -> list[float]:
    """The answers, from the first yes to the last no."""
    return [node for node in nodes(tree) if not isinstance(node, Fork)]


def _sweep(problem: Problem, tree: Tree, rows: Ints, improve: Improve, above: Features = frozenset()) -> Tree:
    if not isinstance(tree, Fork):
        return problem.goal.answer(problem.sums(rows))
    regret = losses(problem, tree.yes, rows) - losses(problem, tree.no, rows)
    fork = improve(problem, tree, rows, regret, above)
    yes_rows, no_rows = problem.divide(fork.condition, rows)
    if min(len(yes_rows), len(no_rows)) < problem.smallest_leaf:
        return _sweep(problem, fork.yes if len(yes_rows) > len(no_rows) else fork.no, rows, improve, above)
    above |= {fork.condition.feature}
    yes = _sweep(problem, fork.yes, yes_rows, improve, above)
    no = _sweep(problem, fork.no, no_rows, improve, above)
    return yes if yes == no else replace(fork, yes=yes, no=no)


def _paths(tree: Tree, above: Features) -> set[Features]:
    """The features that each path tests."""
    if not isinstance(tree, Fork):
        return {above}
    above |= {tree.condition.feature}
    return _paths(tree.yes, above) | _paths(tree.no, above)


def _best_question(problem: Problem, fork: Fork, rows: Ints, regret: Floats, above: Features) -> Fork:
    bins = problem.bins
    stats = np.zeros((len(problem.goal.stats), 2))
    stats[rows] = np.column_stack([np.ones(len(rows)), regret])
    histogram = bins.histogram(rows, stats)
    splits = bins.splits(histogram, np.sign(bins.categories_of(histogram)[1:].round(9)))
    left, paths = splits.left[1], _paths(fork.yes, above) | _paths(fork.no, above)
    costs = np.minimum(left, regret.sum() - left) + problem.surcharge(splits, len(rows), paths)
    best = int(costs.argmin())
    passed = fork.condition.holds(problem.columns[fork.condition.feature][rows])
    if costs[best] >= regret[passed].sum() + problem.price * fork.intricacy - 1e-6:
        return fork
    condition, left_passes = bins.condition(splits, best, histogram)
    yes, no = (fork.yes, fork.no) if left_passes == (2 * left[best] <= regret.sum()) else (fork.no, fork.yes)
    return Fork(condition, yes, no, splits.intricacy[best])


def _best_threshold(problem: Problem, fork: Fork, rows: Ints, regret: Floats, above: Features) -> Fork:
    condition = fork.condition
    measurement = next(
        c.measurement for c in problem.bins.columns if c.measurement.feature == condition.feature
    )
    if condition.low is None or any(mark.value == condition.low for mark in measurement.landmarks):
        return fork
    column = problem.columns[condition.feature][rows]
    known = np.isfinite(column)
    values, place = np.unique(column[known], return_inverse=True)
    if len(values) < 2:
        return fork
    # costs[i] is for a threshold from values[i] up to values[i + 1], above which rows answer yes.
    costs = -np.cumsum(np.bincount(place, regret[known]))[:-1]
    best = int(costs.argmin())
    worse = np.flatnonzero(costs > costs[best] + _PRICE_OF_ROUNDING * problem.root_loss + 1e-9)
    ends = [worse[worse < best].max(initial=-1) + 1, worse[worse > best].min(initial=len(costs))]
    return replace(fork, condition=replace(condition, low=roundest(*as_written(values[ends]))))
