"""How far each feature holds a row back: its Shapley value, exact up to interactions of two features.

That is the mean of two effects: of the group's values in the row, and of the row's value in the group.
The second is the partial dependence, which all rows share.
"""

from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import Candidates
from elsewise.tables.counterfactuals.reasons.baseline import WIDE, Baseline
from elsewise.tables.counterfactuals.scorer import Scorer

# Candidates are scored in slices of this many genes, which bounds the memory on a wide table.
_SLICE_GENES = 8_000_000


@dataclass(frozen=True)
class Attribution:
    contributions: Floats
    """Rows x features. Positive where the row's value counts against the target."""
    benefits: Floats
    """Rows x features x nodes: what the row would gain from each node's value."""


def attribute(
    baseline: Baseline, scorer: Scorer, rows: Ints, own: Floats, scores: Floats, ordered: Bools
) -> Attribution:
    """`own` and `scores` are those of the scorer's `rows`."""
    values, used = _nodes_to_try(baseline, scorer, own)
    nearness = interpolation(baseline, own, ordered)
    shared = baseline.dependence - (nearness * baseline.dependence).sum(axis=2, keepdims=True)

    def effects(tried: Bools) -> Floats:
        cells, found = np.argwhere(tried), np.zeros(tried.shape)
        for part in (
            np.array_split(cells, len(cells) * own.shape[1] // _SLICE_GENES + 1) if len(cells) else ()
        ):
            row, feature, node = part.T
            outputs = scorer(Candidates.single(rows[row], feature, values[feature, node], own.shape[1]))
            found[row, feature, node] = np.nan_to_num(baseline.scale(outputs) - scores[row])
        return found

    if own.shape[1] > WIDE:
        shortlist = _shortlist(effects(used & _ends(used)) + shared * used)
        used, shared = used & shortlist, shared * shortlist
    local = effects(used)
    # Both effects are read off the same nodes, so that for an additive model they cancel exactly.
    interaction = shared - (local - (nearness * local).sum(axis=2, keepdims=True))
    benefits = (local + interaction / 2) * (baseline.weights > 0)
    felt = np.abs(benefits).max(axis=2) > 1e-9 * np.abs(benefits).max(axis=(1, 2))[:, None]
    return Attribution(((baseline.weights * benefits).sum(axis=2) + baseline.correction) * felt, benefits)


def probes(baseline: Baseline, scorer: Scorer, rows: Ints, own: Floats) -> Candidates:
    """All that `attribute` may ask the scorer for."""
    values, used = _nodes_to_try(baseline, scorer, own)
    row, feature, node = np.nonzero(used)
    return Candidates.single(rows[row], feature, values[feature, node], own.shape[1])


def _nodes_to_try(baseline: Baseline, scorer: Scorer, own: Floats) -> tuple[Floats, Bools]:
    values = scorer.writable(baseline.values)
    return values, (baseline.weights > 0) & ~np.isnan(values) & (values != own[..., None])


def interpolation(baseline: Baseline, own: Floats, ordered: Bools) -> Floats:
    """Rows x features x nodes: the mix of nodes that stands for each value; failing any, the group's own."""
    nodes, own = np.where(baseline.weights > 0, baseline.positions, -np.inf), own[..., None]
    equal = (nodes == own) | (np.isnan(nodes) & np.isnan(own))
    placed = np.isfinite(nodes) & np.isfinite(own) & ordered[:, None]
    with np.errstate(invalid="ignore"):
        sides = [
            np.where(placed & (sign * (nodes - own) > 0), np.abs(nodes - own), np.inf) for sign in (-1, 1)
        ]
    between = sum((side == side.min(axis=2, keepdims=True)) / side for side in sides)
    mix = np.where(equal.any(axis=2, keepdims=True), equal, between)
    total = mix.sum(axis=2, keepdims=True)
    return np.asarray(np.where(total > 0, mix / np.where(total > 0, total, 1), baseline.weights))


def _ends(used: Bools) -> Bools:
    count = used.cumsum(axis=2)
    return np.asarray((count == 1) | (count == count[..., -1:]))


def _shortlist(effects: Floats) -> Bools:
    place = (-effects.max(axis=2)).argsort(axis=1, kind="stable").argsort(axis=1)
    return np.asarray(place < WIDE // 2)[..., None]
