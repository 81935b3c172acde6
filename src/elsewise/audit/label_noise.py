"""Labels that are probably wrong, and copies of one case that have different labels.

Wrong labels show as a floor: however sure the model grows, it is still contradicted. A model that is merely
overconfident has no floor, so the test first recalibrates the scores.
"""

from collections.abc import Iterable
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, xlogy
from scipy.stats import norm, rankdata

from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit.observations import ALPHA, EXHIBITS, FEWEST_CASES, Observations
from elsewise.audit.truth import true_values
from elsewise.numeric import log_odds
from elsewise.results.audit import Check, Estimate, Finding
from elsewise.results.shares import Share, percent

# The shares of wrong labels that are compared by their likelihood.
_RATES = np.concatenate([[0], np.geomspace(0.001, 0.3, 60)])
# Forests and boosted trees have a floor of their own, up to about this.
_LEAST_RATE = 0.0075
# A case is listed if its label is wrong with this probability.
_WORTH_A_LOOK = 0.1
# The floor must be seen and not extrapolated: both the model's own scores and the fitted curve must be under
# a quarter of it, on so many cases and such a share of all. A thinner tail is just where a model fits worst.
_SURE, _FEWEST_SURE, _LEAST_SHARE_SURE = 0.25, 100, 0.1
_SMOOTHING, _SCORE_BINS = 1e-4, 100
_Z_95 = 1.96


def check_labels(
    seen: Observations, labels: Any, copies: Ints | None = None, explained: Iterable[Any] = ()
) -> Check:
    """Copies of a case share a number in `copies`. `explained` cases, as in a weak spot, prove nothing."""
    if labels is None or seen.outcome.classes is None:
        return Check("labels", "it needs the true labels, and a model with classes.", was_made=False)
    truth = np.nan_to_num(true_values(seen, labels), nan=-1).astype(int)
    rows = seen.rows[truth[seen.rows] >= 0]
    findings = [] if copies is None else _conflicts(seen, truth, rows, copies)
    copied = "" if copies is None else " Near-copies were compared."
    if len(rows) < FEWEST_CASES or np.isin(seen.probabilities[rows], (0, 1)).all():
        text = f"judging single labels needs scores from the model, and {FEWEST_CASES} labelled {seen.noun}."
        return Check("labels", text + copied, tuple(findings), was_made=bool(findings))
    own = seen.probabilities[np.arange(len(truth)), truth]
    contradicted = seen.probabilities.argmax(axis=1) != truth
    suspects = rows[np.argsort(own[rows], kind="stable")]
    suspects = suspects[contradicted[suspects]]
    left_out = set(explained)
    judged = rows[[seen.cases[row] not in left_out for row in rows.tolist()]]
    noise = _NoiseModel(seen, judged if len(judged) >= FEWEST_CASES else rows, contradicted)
    if noise.rate >= _LEAST_RATE and noise.z >= norm.isf(ALPHA) and noise.shows(noise.rate):
        findings.append(_wrong_labels(seen, truth, suspects, noise, len(rows)))
    visible = "The model is too seldom sure for wrong labels to stand out."
    if len(suspects) < _LEAST_RATE * len(rows):
        visible = f"The model contradicts {len(suspects) or 'none'} of them."
    elif noise.visible < _RATES[-1]:
        visible = f"Labels that are wrong at random would most likely show from {percent(noise.visible, 1)}."
    text = f"{len(rows):,} labels were set against the model's scores. {visible}{copied}"
    return Check("labels", text, tuple(findings), suspects=seen.listed(suspects))


class _NoiseModel:
    """The chance of a contradiction: a logistic curve in the model's log-odds, plus random swaps."""

    def __init__(self, seen: Observations, rows: Ints, contradicted: Bools) -> None:
        probabilities = seen.probabilities
        self._others = probabilities.shape[1] - 1
        # Each of two classes gets its own intercept, which absorbs a shifted prior.
        side = probabilities.argmax(axis=1) * (self._others == 1)
        sureness = log_odds(probabilities.max(axis=1), _SMOOTHING)
        self._design = np.column_stack([side == 0, side == 1, sureness])
        ranks = (rankdata(sureness[rows], "min") - 1) * _SCORE_BINS // len(rows)
        frame = pd.DataFrame(np.column_stack([self._design, contradicted])[rows])
        bins = frame.groupby([side[rows], ranks])
        self._counts, means = bins.size().to_numpy(), bins.mean().to_numpy()
        self._binned, self._observed = means[:, :3], means[:, 3]
        self._stated = expit(-self._binned[:, 2]) * seen.outcome.probabilities
        fits = [self._fit(rate, self._observed) for rate in _RATES]
        losses = np.array([fit.fun for fit in fits])
        best = int(losses.argmin())
        plausible = _RATES[2 * (losses - losses[best]) <= _Z_95**2]
        self.rate, self._weights = float(_RATES[best]), fits[best].x
        self.interval = float(plausible[0]), float(plausible[-1])
        self.z = float(np.sqrt(2 * (losses[0] - losses[best])))
        self.visible = self._visible()

    def _chance(self, rate: float, clean: Floats) -> Floats:
        return np.asarray(clean * (1 - rate / self._others) + (1 - clean) * rate)

    def _loss(self, chance: Floats, observed: Floats) -> float:
        chance = np.clip(chance, 1e-12, 1 - 1e-12)
        return float(-self._counts @ (xlogy(observed, chance) + xlogy(1 - observed, 1 - chance)))

    def _fit(self, rate: float, observed: Floats) -> Any:
        def loss(weights: Floats) -> tuple[float, Floats]:
            clean = expit(self._binned @ weights)
            chance = np.clip(self._chance(rate, clean), 1e-12, 1 - 1e-12)
            slope = (chance - observed) / (chance * (1 - chance)) * clean * (1 - clean)
            gradient = (1 - rate - rate / self._others) * (self._counts * slope) @ self._binned
            return self._loss(chance, observed), gradient

        return minimize(
            loss, [0, 0, -1], jac=True, method="L-BFGS-B", bounds=[(None, None)] * 2 + [(None, 0)]
        )

    def shows(self, rate: float) -> bool:
        """Whether the model is sure enough of enough cases for a floor at this rate to be seen."""
        doubt = np.maximum(expit(self._binned @ self._weights), self._stated)
        return bool(
            self._counts[doubt <= _SURE * rate].sum()
            >= max(_FEWEST_SURE, _LEAST_SHARE_SURE * self._counts.sum())
        )

    def _visible(self) -> float:
        """The least rate at which the test would pass four times in five."""
        clean, needed = expit(self._binned @ self._weights), (norm.isf(ALPHA) + norm.ppf(0.8)) ** 2 / 2
        for rate in _RATES[_RATES >= 1.25 * _LEAST_RATE][::3]:
            expected = self._chance(rate, clean)
            if self._fit(0, expected).fun - self._loss(expected, expected) >= needed and self.shows(rate):
                return float(rate)
        return np.inf

    def posterior(self, rows: Ints) -> Floats:
        """The chance that the label of each of these contradicted cases is wrong."""
        clean = expit(self._design[rows] @ self._weights)
        return np.asarray((1 - clean) * self.rate / self._chance(self.rate, clean))


def _wrong_labels(seen: Observations, truth: Ints, suspects: Ints, noise: _NoiseModel, count: int) -> Finding:
    chances = noise.posterior(suspects)
    listed = suspects[: max(int((chances >= _WORTH_A_LOOK).sum()), ceil(noise.interval[1] * count))]

    def details(row: int) -> dict[str, str]:
        best = int(seen.probabilities[row].argmax())
        sure = f" ({percent(seen.probabilities[row, best])})" * seen.outcome.probabilities
        return {"label": str(seen.outcome.label(truth[row])), "model": f"{seen.outcome.label(best)}{sure}"}

    return Finding(
        "labels",
        f"About {percent(noise.rate, 1)} of the labels are probably wrong: however sure the model is, that "
        f"many say otherwise. The {len(listed):,} most doubtful {seen.noun} are listed, the worst first; "
        f"expect about {percent(chances[: len(listed)].mean())} of them to be mislabelled.",
        "Have the first few checked at their source. If their labels are right, the model is blind to "
        "something that these cases share.",
        Estimate("of the labels are wrong", noise.rate, noise.interval),
        severity=noise.rate,
        cases=seen.listed(listed),
        examples=seen.exhibits(listed[:EXHIBITS], details),
    )


def _conflicts(seen: Observations, truth: Ints, rows: Ints, copies: Ints) -> list[Finding]:
    labels_of = pd.Series(truth[rows]).groupby(copies[rows]).transform("nunique").to_numpy()
    conflicting = rows[labels_of > 1]
    if not len(conflicting):
        return []
    conflicting = conflicting[np.lexsort((truth[conflicting], copies[conflicting]))]
    sets = np.unique(copies[conflicting], return_inverse=True)[1] + 1
    set_of, share = (
        dict(zip(conflicting.tolist(), sets.tolist(), strict=True)),
        Share(len(conflicting), len(rows)),
    )
    finding = Finding(
        "labels",
        f"{len(conflicting):,} {seen.noun} have a near-copy with another label. They form {sets[-1]:,} "
        f"set{'s' * int(sets[-1] > 1)}, listed one after the other.",
        "Settle one label for each set, and keep one copy, so that none is both trained and tested on.",
        Estimate.of(f"of the {seen.noun} have such a copy", share),
        severity=share.value / 2,
        cases=seen.listed(conflicting),
        examples=seen.exhibits(
            conflicting[:EXHIBITS],
            lambda row: {"set": str(set_of[row]), "label": str(seen.outcome.label(truth[row]))},
        ),
    )
    return [finding]
