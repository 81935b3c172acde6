"""Slices of the cases, stated as rules, that are discovered in two thirds and confirmed in the last."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from scipy.special import rel_entr

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit.observations import ALPHA, Observations
from elsewise.results.conditions import Conjunction, passing
from elsewise.rules.criteria import Misclassification
from elsewise.rules.subgroups import Term, complexity_of, find_subgroups, polished
from elsewise.rules.training_set import TrainingSet

# Two ranges are four bounds. More features than three make a rule that nobody acts on.
_MOST_FEATURES, _MOST_BOUNDS = 3, 4
_BEAM_WIDTH, _POLISHED, _MOST_SLICES = 8, 3, 3
# In nats. A further condition then costs 4, about what the best of a hundred useless ones gains by chance.
_PRICE = 16.0
# Less evidence than this is not worth one of the tests, each of which makes the others stricter.
_LEAST_EVIDENCE = 4.0
# With this much in all, a slice stands out from the best that chance offers, and is then confirmed.
_EVIDENT = 24.0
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
    terms: tuple[Term, ...]
    rows: Ints
    confirming: Ints
    """The rows on which it was tested, which had no part in discovering it."""
    hypothesis: Hypothesis

    @property
    def conditions(self) -> Conjunction:
        return tuple(term.condition for term in self.terms)

    @property
    def evidence(self) -> float:
        return float(self.hypothesis.gains[self.rows].sum() - _PRICE * complexity_of(self.terms))


def confirmed_slices(
    seen: Observations,
    usable: Bools,
    marked: Bools,
    hypotheses: Callable[[Ints, Ints, Ints], Iterable[Hypothesis]],
) -> list[Slice]:
    """Slices that hardly overlap, the best supported first. `marked` are the cases that went wrong.

    Each third has its turn at confirming, and `hypotheses` is given that one last. Discovery gets more, since
    it must pick one slice of thousands, where confirmation tests a few.
    """
    thirds = [third[usable[third]] for third in seen.folds(3)]
    if not (seen.measurements and all(map(len, thirds)) and marked[usable].any()):
        return []
    criterion, random = Misclassification.of(marked.astype(int), 2), np.random.default_rng(seen.seed)

    def training_set(*parts: Ints) -> TrainingSet:
        rows = np.sort(random.permutation(np.concatenate(parts))[:_MOST_ROWS])
        return TrainingSet(seen.columns, seen.bins, criterion, rows, _MOST_FEATURES, _MOST_SLICES)

    tried: list[Slice] = []
    with progress.step("Looking for slices", 3) as advance:
        for first, second, last in (thirds[turn:] + thirds[:turn] for turn in range(3)):
            for hypothesis in hypotheses(first, second, last):
                tried += _candidates(training_set(first, second), hypothesis, usable, last)
            advance(1)
    alpha, everything = ALPHA / max(len(tried), 1), training_set(*thirds)
    kept, covered = [], np.zeros(len(usable), bool)
    for each in sorted(tried, key=lambda each: -each.evidence):
        # It must hold without the rows of a better slice, or it is only that slice again.
        fresh, rows = (part[~covered[part]] for part in (each.confirming, each.rows))
        test = each.hypothesis
        if 2 * len(fresh) > len(each.confirming) and test.matters(rows) and test.p_value(fresh) <= alpha:
            kept.append(
                _settled(each, replace(everything, rows=everything.rows[~covered[everything.rows]]), usable)
            )
            covered[each.rows] = covered[kept[-1].rows] = True
    return kept[:_MOST_SLICES]


def _candidates(data: TrainingSet, hypothesis: Hypothesis, usable: Bools, last: Ints) -> Iterator[Slice]:
    """The best slice, then the best of the rows that it leaves, and so on."""
    for _ in range(_MOST_SLICES):
        beam = find_subgroups(
            data, data.rows, hypothesis.gains, price=_PRICE, depth=_MOST_BOUNDS, width=_BEAM_WIDTH
        )
        found = [
            polished(data, each.terms, hypothesis.gains, _PRICE, _MOST_BOUNDS) for each in beam[:_POLISHED]
        ]
        best = max(found, key=lambda each: each.score, default=None)
        if best is None or best.score < _LEAST_EVIDENCE:
            return
        inside = _meeting(best.terms, data, usable)
        yield Slice(best.terms, np.flatnonzero(inside), last[inside[last]], hypothesis)
        data = replace(data, rows=data.rows[~inside[data.rows]])


def _settled(found: Slice, data: TrainingSet, usable: Bools) -> Slice:
    """Once a slice is known to be real, all the rows may say where its edges are, if it stays that slice."""
    terms = polished(data, found.terms, found.hypothesis.gains, _PRICE, _MOST_BOUNDS).terms
    inside = _meeting(terms, data, usable)
    rows = np.flatnonzero(inside)
    is_same = inside[found.rows].sum() >= min(len(rows), len(found.rows)) / 2 and found.hypothesis.matters(
        rows
    )
    return replace(found, terms=terms, rows=rows) if is_same else found


def _meeting(terms: tuple[Term, ...], data: TrainingSet, usable: Bools) -> Bools:
    return passing(tuple(term.condition for term in terms), data.columns, len(usable)) & usable


def log_likelihood_ratio(happened: Bools | bool, alternative: Floats | float, null: Floats | float) -> Floats:
    """For each case, from two probabilities that something happens."""
    return np.asarray(np.log(np.where(happened, alternative / null, (1 - alternative) / (1 - null))))


def smallest_visible(rate: float, usual: float) -> int:
    """About how many cases a slice needs to be found, if something happens there at this rate."""
    divergence = float(rel_entr([rate, 1 - rate], [usual, 1 - usual]).sum())
    return 10 * ceil(_EVIDENT / divergence / 10)
