"""Where the model is wrong more often than it should be.

Every model errs most near its cut-off, and its scores say so: that is no fault. In a weak spot
it errs more than its own scores lead one to expect, or in which a quick stand-in model does clearly better.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import binom, pearson3, rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.isotonic import IsotonicRegression

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit.observations import FEWEST_CASES, Observations
from elsewise.audit.slices import Hypothesis, Slice, confirmed_slices, log_likelihood_ratio, smallest_visible
from elsewise.audit.truth import true_values
from elsewise.results.audit import Check, Confusion, Estimate, Finding
from elsewise.results.conditions import Label
from elsewise.results.jsonable import as_python
from elsewise.results.rules.sentences import amount
from elsewise.results.shares import Share, percent

# Slices are scored as if this share of their answers were spoiled. The best slice hardly depends on it.
_SPOILED = 0.3
# No score is trusted beyond this, so that one surprising case cannot make a slice.
_LEAST_RATE = 0.02
# A weak spot has this many more errors per case than it should, and this many times the rate elsewhere.
_LEAST_EXCESS, _LEAST_RATIO = 0.1, 1.25
# In a slice that the stand-in does better, it is taken to win this share of the cases where the two differ.
# Each case costs a little, so that the slice does not spread over cases on which they agree.
_STAND_IN_WINS, _PER_CASE = 0.8, 0.02
# The stand-in only has to be fair, so it is kept small, and a second or two is all that it takes.
_STAND_IN = {"max_iter": 40, "learning_rate": 0.15, "max_leaf_nodes": 8, "l2_regularization": 1}
_STAND_IN_ROWS, _STAND_IN_CELLS, _STAND_IN_CLASSES = 8000, 400_000, 10
# A number counts as wrong if it is off by more than nine in ten are.
_FAR_OFF = 0.9
_CASES_PER_BIN, _MOST_BINS = 100, 20
_STATED_EXCESS = 0.3

_ADVICE = {
    "overconfident": "Look at these cases and how their values and labels were recorded. If both are right, "
    "train on more like them. Until then, do not trust the model's scores here.",
    "fixable": "These errors can be avoided. Check the training labels of such cases, add more of them, or "
    "use a model that can tell them apart.",
}


def check_errors(seen: Observations, labels: Any) -> Check:
    """`labels` has a true class or number for each case, or None where that is unknown."""
    if labels is None:
        return Check("errors", "it needs the true labels.", was_made=False)
    errors = _Errors(seen, true_values(seen, labels))
    if len(errors.rows) < FEWEST_CASES:
        return Check("errors", f"it needs {FEWEST_CASES} labelled {seen.noun} or more.", was_made=False)
    slices = confirmed_slices(seen, errors.usable, errors.wrong, errors.hypotheses)
    rate = Share.of(errors.wrong[errors.rows])
    usual = float(np.clip(rate.value, _LEAST_RATE, 0.99 - _STATED_EXCESS))
    text = (
        f"the model is {errors.fault} on {percent(rate.value, 1)} of {rate.total:,} labelled {seen.noun}. "
        f"A weak spot of up to three conditions, where that rate is {percent(usual + _STATED_EXCESS)}, would "
        f"most likely show from about {smallest_visible(usual + _STATED_EXCESS, usual):,} {seen.noun}."
    )
    return Check("errors", text, tuple(map(errors.finding, slices)), confusion=errors.confusion())


@dataclass(frozen=True)
class _Errors:
    seen: Observations
    truth: Floats
    _stand_ins: dict[int, Floats] = field(default_factory=dict)

    @cached_property
    def usable(self) -> Bools:
        return np.isfinite(self.truth) & np.isin(np.arange(len(self.truth)), self.seen.rows)

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.usable)

    @cached_property
    def tolerance(self) -> float:
        off = np.abs(self.seen.outputs.scores[:, -1] - self.truth)[self.rows]
        return float(f"{np.quantile(off, _FAR_OFF):.2g}")

    @cached_property
    def wrong(self) -> Bools:
        outputs = self.seen.outputs
        if self.seen.outcome.classes is None:
            return np.asarray(np.abs(outputs.scores[:, -1] - self.truth) > self.tolerance)
        return np.asarray(outputs.decisions != self.truth)

    @property
    def fault(self) -> str:
        return "wrong" if self.seen.outcome.classes else f"off by more than {amount(self.tolerance)}"

    @cached_property
    def expected(self) -> Floats:
        """How often the model is wrong at each case's score."""
        seen, rows, expected = self.seen, self.rows, np.full(len(self.truth), 0.5)
        if seen.outcome.classes is None:
            count = int(np.clip(len(rows) // _CASES_PER_BIN, 1, _MOST_BINS))
            bins = (rankdata(seen.outputs.scores[rows, -1], "min") - 1) * count // len(rows)
            expected[rows] = np.bincount(bins, self.wrong[rows])[bins] / np.bincount(bins)[bins]
        else:
            decisions = seen.outputs.decisions[rows]
            # Classes with few cases share one curve.
            curves = np.where(np.bincount(decisions)[decisions] >= FEWEST_CASES, decisions, -1)
            for own in (rows[curves == curve] for curve in np.unique(curves)):
                confidence = seen.probabilities[own, seen.outputs.decisions[own]]
                expected[own] = IsotonicRegression(increasing=False).fit_transform(
                    confidence, self.wrong[own]
                )
        return np.asarray(np.clip(expected, _LEAST_RATE, 1 - _LEAST_RATE))

    def hypotheses(self, first: Ints, second: Ints, last: Ints) -> Iterator[Hypothesis]:
        yield self._overconfident
        classes = self.seen.outcome.classes
        if classes and len(classes) <= _STAND_IN_CLASSES and min(len(first), len(second)) >= FEWEST_CASES:
            yield self._fixable(first, second, last)

    @cached_property
    def _overconfident(self) -> Hypothesis:
        wrong, expected, classes = self.wrong, self.expected, self.seen.outcome.classes
        by_luck = 1 / (len(classes) - 1) if classes else 0
        spoiled = expected + _SPOILED * (1 - expected - by_luck * expected)
        surprise = log_likelihood_ratio(True, spoiled, expected) - log_likelihood_ratio(
            False, spoiled, expected
        )

        def p_value(rows: Ints) -> float:
            """An error counts by how surprising it is. The sum of such counts is skewed, and is taken so."""
            chance, weight = expected[rows], surprise[rows]
            variances = weight**2 * chance * (1 - chance)
            spread = np.sqrt(variances.sum()) + 1e-9
            skew = (variances * weight * (1 - 2 * chance)).sum() / spread**3
            # Half of the largest step is the correction for continuity.
            excess = weight @ (wrong[rows] - chance) - np.abs(weight).max() / 2
            return float(pearson3.sf(excess / spread, max(skew, 0)))

        gains = log_likelihood_ratio(wrong, spoiled, expected)
        return Hypothesis("overconfident", gains, p_value, lambda rows: self._matters(rows, expected))

    def _fixable(self, first: Ints, second: Ints, last: Ints) -> Hypothesis:
        """No label of the confirming third has a say in what is discovered."""
        its_wrong = np.zeros(len(self.truth), bool)
        for fitted, tested in (([first], second), ([second], first), ([first, second], last)):
            scores = np.sum([self._stand_in(third) for third in fitted], axis=0)[tested]
            answers = scores.argmax(axis=1)
            if self.seen.outcome.binary:
                # It gives each class as often as the model does, whose cut-off may be anywhere.
                share = np.mean(self.seen.outputs.decisions[tested] == 0)
                answers = scores[:, 1] > np.quantile(scores[:, 1], share)
            its_wrong[tested] = answers != self.truth[tested]
        wins, losses = self.wrong & ~its_wrong, its_wrong & ~self.wrong
        return Hypothesis(
            "fixable",
            log_likelihood_ratio(wins, _STAND_IN_WINS, 0.5) * (wins | losses) - _PER_CASE,
            lambda rows: float(binom.sf(wins[rows].sum() - 1, (wins | losses)[rows].sum(), 0.5)),
            lambda rows: self._matters(rows, its_wrong),
        )

    def _stand_in(self, third: Ints) -> Floats:
        """Every case's probabilities, from a few boosted trees that are fitted to one third."""
        progress.checkpoint()
        codes, seen, key = self._codes, self.seen, int(third[0])
        if key not in self._stand_ins:
            most = min(_STAND_IN_ROWS, _STAND_IN_CELLS // codes.shape[1])
            rows = np.random.default_rng(seen.seed).permutation(third)[:most]
            known = np.unique(self.truth[rows]).astype(int)
            scores = self._stand_ins[key] = np.zeros(seen.outputs.scores.shape)
            trees = HistGradientBoostingClassifier(**_STAND_IN, categorical_features=seen.bins.is_set)
            scores[:, known] = (
                trees.fit(codes[rows], self.truth[rows]).predict_proba(codes) if known[1:].size else 1
            )
        return self._stand_ins[key]

    @cached_property
    def _codes(self) -> Ints:
        return np.column_stack([column.codes for column in self.seen.bins.columns])

    def _matters(self, rows: Ints, expected: Floats | Bools) -> bool:
        rate = self.wrong[rows].mean()
        return bool(
            rate >= max(expected[rows].mean() + _LEAST_EXCESS, _LEAST_RATIO * self.wrong[self.rows].mean())
        )

    def finding(self, found: Slice) -> Finding:
        seen, rows, wrong = self.seen, found.rows, self.wrong
        inside, outside = Share.of(wrong[rows]), Share.of(wrong[np.setdiff1d(self.rows, rows)])
        cause = "A small model fitted to these data does clearly better there."
        if found.hypothesis.name == "overconfident":
            cause = f"Its scores would lead one to expect {percent(self.expected[rows].mean())}."
        text = (
            f"Where {seen.where(found.conditions)} ({seen.count(rows)}), the model is {self.fault} on "
            f"{inside}, against {outside} elsewhere. {self._commonest_error(rows[wrong[rows]])}{cause}"
        )

        def details(row: int) -> dict[str, str]:
            label = (
                seen.outcome.label(int(self.truth[row])) if seen.outcome.classes else amount(self.truth[row])
            )
            return {"model": seen.said(seen.outputs, row), "label": str(label)}

        return Finding(
            "errors",
            text,
            _ADVICE[found.hypothesis.name],
            Estimate.of(
                f"{self.fault} there, in the cases set aside to confirm it", Share.of(wrong[found.confirming])
            ),
            severity=(inside.value - outside.value) * len(rows) / len(self.rows),
            cases=seen.listed(rows),
            examples=seen.exhibits(rows[wrong[rows]], details, found.conditions),
        )

    def _commonest_error(self, rows: Ints) -> str:
        """Told only if it is most of them."""
        outputs, label = self.seen.outputs, self.seen.outcome.label
        if self.seen.outcome.classes is None:
            too_high = np.mean(outputs.scores[rows, -1] > self.truth[rows])
            return f"Mostly it is too {'high' if too_high > 0.5 else 'low'}. " * bool(
                abs(too_high - 0.5) > 0.25
            )
        pairs = np.column_stack([outputs.decisions[rows], self.truth[rows]]).astype(int)
        distinct, counts = np.unique(pairs, axis=0, return_counts=True)
        said, meant = distinct[counts.argmax()]
        return f'Mostly it says "{label(said)}" for "{label(meant)}". ' * bool(
            counts.max() > 0.75 * len(rows)
        )

    def confusion(self) -> Confusion | None:
        if (classes := self.seen.outcome.classes) is None:
            return None
        counts = np.zeros((len(classes), len(classes)), int)
        np.add.at(counts, (self.truth[self.rows].astype(int), self.seen.outputs.decisions[self.rows]), 1)
        occurring = np.flatnonzero(counts.any(axis=0) | counts.any(axis=1))
        names: tuple[Label, ...] = tuple(as_python(classes[at]) for at in occurring)
        return Confusion(names, tuple(map(tuple, counts[np.ix_(occurring, occurring)].tolist())))
