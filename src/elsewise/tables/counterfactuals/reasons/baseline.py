"""The rows that a case is compared with, summed up so that a few model calls can stand for all of them."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Goal, Outputs
from elsewise.search.candidates import Candidates
from elsewise.tables.counterfactuals.scorer import Scorer
from elsewise.tables.data.features import MISSING, Category, Number
from elsewise.tables.fitted import FittedTable
from elsewise.tables.models.trend import Trend

Comparison: TypeAlias = Literal["all", "cutoff"]

# Each feature's distribution is stood in for by so many values, and the group by so many rows. With fewer,
# the order of the reasons wavers.
_NODES, _BACKGROUND = 12, 96
# "Just above the cut-off" is this share of the rows at the target, and at least so many.
_JUST_ABOVE, _FEWEST = 0.2, 30
# Partial dependence takes a call for every node and background row, which a wider table cannot afford.
WIDE = 100
# Log-odds are smoothed only this much, so that a logistic model stays exactly additive.
_SMOOTHING = 1e-9
# No single value takes more than this share of the nodes: a column that is mostly 0 needs some for the rest.
_HEAVIEST = 0.02


@dataclass(frozen=True)
class Scale:
    """The scale on which a model's score is most nearly a sum: log-odds, or the probability itself."""

    goal: Goal
    side: int
    linear: bool

    def __call__(self, outputs: Outputs) -> Floats:
        side = np.full(len(outputs.scores), self.side)
        if self.linear:
            ours, theirs = self.goal.score_and_bar(side, outputs)
            return ours - theirs
        return replace(self.goal, smoothing=_SMOOTHING).slack(side, outputs)


@dataclass(frozen=True, eq=False)
class Baseline:
    """The arrays are features x nodes. A node that a feature lacks has no weight."""

    scale: Scale
    positions: Floats
    values: Floats
    """As genes. They differ from the positions where a node is a special code."""
    weights: Floats
    dependence: Floats
    """The group's mean score with the feature at each node."""
    correction: Floats
    """For each feature, what the nodes miss of its mean effect, according to the trend."""
    wanted: Floats
    """The sample rows that are at the target."""


def baseline(fitted: FittedTable, goal: Goal, side: int, comparison: Comparison) -> Baseline:
    outputs = fitted.model.sample_outputs(goal.outcome)
    scored = np.flatnonzero(~outputs.failed)
    sample, outputs = fitted.neighbours.sample[scored], outputs[scored]
    scale, trend = _scale(fitted, goal, side, sample, outputs)
    scores = scale(outputs)
    ranked = np.argsort(scores, kind="stable")
    wanted = ranked[goal.reached(np.full(len(ranked), side), outputs[ranked])]
    # With no row at the target, those closest to it still show the way.
    wanted = wanted if len(wanted) else ranked[-_FEWEST:]
    group = ranked if comparison == "all" else wanted[: max(int(_JUST_ABOVE * len(wanted)), _FEWEST)]
    positions, values, weights = _all_nodes(fitted, scored[group], trend)
    dependence = trend.parts(positions.T).T
    correction = trend.parts(sample[group]).mean(axis=0) - (weights * dependence).sum(axis=1)
    if len(weights) <= WIDE:
        background = group[np.unique(((np.arange(_BACKGROUND) + 0.5) / _BACKGROUND * len(group)).astype(int))]
        dependence = _dependence(fitted, scale, scored[background], values, weights > 0)
    return Baseline(scale, positions, values, weights, dependence, correction, sample[wanted])


def _scale(
    fitted: FittedTable, goal: Goal, side: int, sample: Floats, outputs: Outputs
) -> tuple[Scale, Trend]:
    """A model that averages votes, as a forest does, is a sum of probabilities, and reaches 0 or 1."""
    is_chance = goal.outcome.classes is not None and goal.outcome.probabilities
    votes = fitted.model.adapter.averages or (outputs.scores == 0).mean() > 0.001
    scales = [Scale(goal, side, linear) for linear in ((False, True) if is_chance and not votes else (True,))]
    trends = fitted.trends(sample, [scale(outputs) for scale in scales])
    # Log-odds are the custom, and give way only to a clearly better fit.
    chosen = len(scales) - 1 if 1 - trends[-1].explained < (1 - trends[0].explained) / 2 else 0
    return scales[chosen], trends[chosen]


def _all_nodes(fitted: FittedTable, rows: Ints, trend: Trend) -> tuple[Floats, Floats, Floats]:
    features = fitted.schema.searched
    positions, weights = np.full((2, len(features), _NODES + 2), [[[np.nan]], [[0.0]]])
    values = positions.copy()
    for gene, (feature, column) in enumerate(zip(features, fitted.neighbours.sample[rows].T, strict=True)):
        if feature.locked in ("", "date") and not (feature.locked and isinstance(feature, Category)):
            found = _nodes(feature, column, trend, gene)
            # Of the values without a position, only a special code can be written.
            if isinstance(feature, Number) and feature.special and np.isnan(column).any():
                code = fitted.model.sample[feature.name].iloc[rows[np.isnan(column)]].mode().iloc[0]
                found.append((np.nan, float(code), np.isnan(column).sum()))
            for array, figures in zip((positions, values, weights), zip(*found, strict=True), strict=False):
                array[gene, : len(figures)] = figures
    return positions, values, weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def _nodes(
    feature: Number | Category, column: Floats, trend: Trend, gene: int
) -> list[tuple[float, float, float]]:
    """Runs of values with about equal shares of the rows, each stood in for by its median or commonest."""
    distinct, counts = np.unique(column[np.isfinite(column)], return_counts=True)
    mass = counts / max(counts.sum(), 1)
    if feature.kind == "category":
        order = np.argsort(trend.at(np.full(len(distinct), gene), distinct), kind="stable")
        distinct, counts, mass = distinct[order], counts[order], mass[order]
    if len(distinct):
        mass = (mass + np.minimum(mass, _HEAVIEST) / np.minimum(mass, _HEAVIEST).sum()) / 2
    run = np.arange(len(mass)) if len(mass) <= _NODES else ((mass.cumsum() - mass / 2) * _NODES).astype(int)
    starts = np.flatnonzero(np.diff(run, prepend=-1))
    totals = np.add.reduceat(counts, starts)
    if feature.kind == "category":
        chosen = np.lexsort((-counts, run))[starts]
    else:
        chosen = counts.cumsum().searchsorted(totals.cumsum() - totals / 2)
    nodes = list(zip(distinct[chosen], distinct[chosen], totals, strict=True))
    return nodes + [(MISSING, MISSING, np.isinf(column).sum())] * bool(np.isinf(column).any())


def _dependence(fitted: FittedTable, scale: Scale, rows: Ints, values: Floats, used: Bools) -> Floats:
    frame, own = fitted.model.sample.iloc[rows], fitted.neighbours.sample[rows]
    scorer = Scorer(fitted, scale.goal.outcome, frame, own, exact=False)
    owner, feature, node = np.nonzero(np.broadcast_to(used, (len(rows), *used.shape)))
    scores = scale(scorer(Candidates.single(owner, feature, values[feature, node], len(values))))
    before = scale(fitted.model.sample_outputs(scale.goal.outcome)[rows])
    dependence = np.zeros(values.shape)
    np.add.at(dependence, (feature, node), np.nan_to_num(scores - before[owner]) / len(rows))
    return dependence
