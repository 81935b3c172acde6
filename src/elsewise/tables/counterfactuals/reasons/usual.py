"""The values that a reason is set against: common where the outcome is the wanted one, and better."""

from functools import cache

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import Candidates
from elsewise.tables.counterfactuals.constraints import Constraints
from elsewise.tables.counterfactuals.reasons.attribution import Attribution
from elsewise.tables.counterfactuals.reasons.baseline import Baseline
from elsewise.tables.counterfactuals.robustness import Robustness
from elsewise.tables.counterfactuals.space import TableSpace

LEVELS = 3
"""The usual value, and two better ones that are still ordinary."""
# A number's ordinary values among the rows at the target, the most usual first.
_QUANTILES = np.array([0.5, 0.25, 0.75, 0.1, 0.9, 0.05, 0.95, 0.02, 0.98, 0, 1])
# The usual value must win back at least this share of what the feature costs the row.
_ENOUGH = 0.5


class Options:
    """Each feature's ordinary values, and the mix of nodes that stands for each. They suit every row."""

    def __init__(self, baseline: Baseline, robustness: Robustness, constraints: Constraints) -> None:
        self.baseline, self._robustness, self._constraints = baseline, robustness, constraints
        self._known: dict[int, tuple[Floats, Floats]] = {}

    def __getitem__(self, gene: int) -> tuple[Floats, Floats]:
        if gene not in self._known:
            options = _options(self.baseline, self._constraints, self._robustness, gene)
            ordered = self._constraints.ordered[gene]
            self._known[gene] = options, _mix(self.baseline, self._robustness, gene, options, ordered)
        return self._known[gene]


def usual_values(every: Options, attribution: Attribution, space: TableSpace, genes: Ints) -> Floats:
    """Rows x reasons x `LEVELS` for the features in `genes`, where -1 is none. NaN if no value is better."""
    usual = np.full((*genes.shape, LEVELS), np.nan)
    unexplained = cache(lambda: ~(genes[..., None] == np.arange(space.own.shape[1])).any(axis=1))
    for gene in np.unique(genes[genes >= 0]).tolist():
        (row, place), (options, mix) = np.nonzero(genes == gene), every[gene]
        gains = attribution.benefits[row, gene] @ mix.T
        gains[options == space.own[row, gene, None]] = 0
        if space.pairs and not space.constraints.ordered[gene]:
            clash = _clashes(space, row, gene, options, unexplained())
            enough = gains >= _ENOUGH * gains.max(axis=1, keepdims=True, initial=0)
            gains[clash & (enough & ~clash).any(axis=1, keepdims=True)] = 0
        elif space.constraints.ordered[gene]:
            # The ends of the data serve only where no ordinary value does.
            ordinary = gains[:, :-2].max(axis=1, initial=0) >= _ENOUGH * attribution.contributions[row, gene]
            gains[ordinary & (gains[:, :-2] > 0).any(axis=1), -2:] = 0
        if len(options):
            usual[row, place] = _ladder(options, gains, attribution.contributions[row, gene])
    return usual


def _options(baseline: Baseline, constraints: Constraints, robustness: Robustness, gene: int) -> Floats:
    column = baseline.wanted[:, gene]
    values = column[np.isfinite(column)]
    if not constraints.ordered[gene]:
        distinct, counts = np.unique(values, return_counts=True)
        options = distinct[np.argsort(-counts, kind="stable")[: len(_QUANTILES) * 2]]
    else:
        options = _ordinary(values) if len(values) else values
    genes = np.full(len(options), gene)
    low, high = constraints.low.copy(), constraints.high.copy()
    if robustness.exact[gene] and len(values):
        # Rounding must not cross a rule's threshold.
        low[gene], high[gene] = values.min(), values.max()
    options = constraints.snap(genes, robustness.rounded(genes, options, low, high, always=True))
    return options[~np.isnan(options)]


def _ordinary(values: Floats) -> Floats:
    """Where most rows have one value, such as no capital gain, the middle of the others comes next."""
    options = np.quantile(values, _QUANTILES, method="nearest")
    others = values[values != options[0]]
    if 0 < len(others) < len(values) / 2:
        return np.insert(options, 1, np.quantile(others, 0.5, method="nearest"))
    return np.asarray(options)


def _mix(baseline: Baseline, robustness: Robustness, gene: int, options: Floats, ordered: bool) -> Floats:
    """Options x nodes. A category that is no node is placed among them by the trend."""
    nodes = np.flatnonzero((baseline.weights[gene] > 0) & np.isfinite(baseline.positions[gene]))
    mix, at, places = (
        np.zeros((len(options), baseline.weights.shape[1])),
        options,
        baseline.positions[gene, nodes],
    )
    exact = options[:, None] == places
    if not ordered:
        at, places = (robustness.trend.at(np.full(len(each), gene), each) for each in (at, places))
    order = np.argsort(places, kind="stable")
    for rank, node in enumerate(order):
        between = np.interp(at, places[order], np.arange(len(order)) == rank)
        mix[:, nodes[node]] = np.where(exact.any(axis=1), exact[:, node], between)
    return mix


def _clashes(space: TableSpace, row: Ints, gene: int, options: Floats, unexplained: Bools) -> Bools:
    """Rows x options: whether the data rules a category out beside the row's features that are no reasons."""
    assert space.pairs
    owner = np.repeat(row, len(options))
    tried = Candidates.single(
        owner, np.full(len(owner), gene), np.tile(options, len(row)), space.own.shape[1]
    )
    return space.pairs.broken(np.where(unexplained, space.own, np.nan), tried).reshape(len(row), -1)


def _ladder(options: Floats, gains: Floats, contributions: Floats) -> Floats:
    """The first option that gains enough, and then each time the first that gains clearly more."""
    best, rows = gains.max(axis=1), np.arange(len(gains))
    needed, levels = _ENOUGH * np.minimum(contributions, best), []
    for left in range(LEVELS - 1, -1, -1):
        chosen = (gains >= needed[:, None]).argmax(axis=1)
        levels.append(np.where(best > 0, options[chosen], np.nan))
        needed = np.minimum(gains[rows, chosen] + (best - gains[rows, chosen]) / max(left, 1), best)
    return np.column_stack(levels)
