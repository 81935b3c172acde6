"""Slices of the cases, stated as rules, that are discovered in one half and confirmed in the other."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from scipy.special import rel_entr

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit.observations import ALPHA, Observations
from elsewise.results.conditions import Conjunction, passing
from elsewise.rules.criteria import Misclassification
from elsewise.rules.subgroups import best_subgroup, complexity_of
from elsewise.rules.training_set import TrainingSet

# Two ranges are four bounds. More features than three make a rule that nobody acts on.
_MOST_FEATURES, _MOST_BOUNDS = 3, 4
_BEAM_WIDTH, _MOST_SLICES = 8, 3
# In nats. A further condition then costs 4, about what the best of a hundred useless ones gains by chance.
_PRICE = 16.0
# Less evidence than this is not worth one of the tests, each of which makes the others stricter.
_LEAST_EVIDENCE = 3.0
# With this much in each half, a slice stands out from the best that chance offers, and is then confirmed.
_EVIDENT = 12.0
# Discovery gains nothing from more rows. Confirmation takes all.
_MOST_ROWS = 20_000


@dataclass(frozen=True)
class Hypothesis:
    """A way in which a slice can be at fault."""

    name: str
    gains: Floats
    """For each case, the log-likelihood ratio of lying in such a slice."""
    p_value: Callable[[Ints], float]
    """Of some cases under no fault."""
    matters: Callable[[Ints], bool]
    """Whether the effect on some cases is large enough to act on."""


@dataclass(frozen=True)
class Slice:
    conditions: Conjunction
    rows: Ints
    confirming: Ints
    """Those of the rows that had no part in discovering it."""
    hypothesis: Hypothesis
    evidence: float


def confirmed_slices(
    seen: Observations, usable: Bools, marked: Bools, hypotheses: Callable[[Ints, Ints], Iterable[Hypothesis]]
) -> list[Slice]:
    """Slices that hardly overlap, the best supported first. `marked` are the cases that went wrong.

    Each half has its turn at discovery, and `hypotheses` is given the halves in that order.
    """
    halves = [half[usable[half]] for half in seen.halves]
    if not (seen.measurements and all(map(len, halves)) and marked[usable].any()):
        return []
    criterion = Misclassification.of(marked.astype(int), 2)
    tried = []
    with progress.step("Looking for slices", 2) as advance:
        for discovery, confirmation in (halves, halves[::-1]):
            rows = np.sort(np.random.default_rng(seen.seed).permutation(discovery)[:_MOST_ROWS])
            data = TrainingSet(seen.columns, seen.bins, criterion, rows, _MOST_FEATURES, _MOST_SLICES)
            for hypothesis in hypotheses(discovery, confirmation):
                tried += _candidates(data, hypothesis, usable, confirmation)
            advance(1)
    kept, covered = [], np.zeros(len(usable), bool)
    for each in sorted(tried, key=lambda each: -each.evidence):
        # It must hold without the rows of a better slice, or it is only that slice again.
        fresh, test = each.confirming[~covered[each.confirming]], each.hypothesis
        if (
            2 * len(fresh) > len(each.confirming)
            and test.matters(fresh)
            and test.p_value(fresh) * len(tried) <= ALPHA
        ):
            kept.append(each)
            covered[each.rows] = True
    return kept[:_MOST_SLICES]


def _candidates(
    data: TrainingSet, hypothesis: Hypothesis, usable: Bools, confirmation: Ints
) -> Iterator[Slice]:
    """The best slice, then the best of the rows that it leaves, and so on."""
    rows = data.rows
    for _ in range(_MOST_SLICES):
        found = best_subgroup(
            data, rows, hypothesis.gains, price=_PRICE, depth=_MOST_BOUNDS, width=_BEAM_WIDTH
        )
        if found is None or found.score < _LEAST_EVIDENCE:
            return
        conditions = tuple(term.condition for term in found.terms)
        inside = passing(conditions, data.columns, len(usable)) & usable
        evidence = hypothesis.gains[inside].sum() - _PRICE * complexity_of(found.terms)
        yield Slice(
            conditions, np.flatnonzero(inside), confirmation[inside[confirmation]], hypothesis, evidence
        )
        rows = rows[~inside[rows]]


def log_likelihood_ratio(happened: Bools, alternative: Floats | float, null: Floats | float) -> Floats:
    """For each case, from two probabilities that something happens."""
    return np.asarray(np.log(np.where(happened, alternative / null, (1 - alternative) / (1 - null))))


def smallest_visible(rate: float, usual: float) -> int:
    """About how many cases a slice needs to be found, if something happens there at this rate."""
    divergence = rel_entr([rate, 1 - rate], [usual, 1 - usual]).sum()
    return int(float(f"{ceil(2 * _EVIDENT / divergence):.1g}"))
