"""What a table model's raw output means: labels, probabilities, margins or a plain score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from elsewise.arrays import Floats, Ints
from elsewise.errors import ElsewiseError, listed
from elsewise.outcome import Outcome, Outputs, is_range
from elsewise.tables.models.adapters import Adapter

_MOST_LABELS = 50


@dataclass(frozen=True)
class Raw:
    """What the model said for the rows at `answered`."""

    answered: Ints
    scores: Any
    """Rows x columns."""
    labels: Any
    names: list[Any] | None = None
    """The model's own names for the columns."""


class OutputReader:
    """The meaning is settled once, from a sample, so that every batch is read alike."""

    def __init__(self, adapter: Adapter, sample: Raw, classes: Sequence[Any] | None) -> None:
        self._adapter, self._sample = adapter, sample
        self._width = sample.scores.shape[1]
        self._shares = _are_shares(sample.scores)
        self._values = set(pd.unique(sample.scores[:, 0]).tolist()) if self._width == 1 else set()
        self._values = {value for value in self._values if not pd.isna(value)}
        # Users may rename the classes, while the model goes on using its own names.
        self._own_classes = adapter.classes or (self._column_names() if self._width > 1 else None)
        self._classes = self._own_classes if classes is None else np.asarray(classes, object).tolist()
        if self._classes is not None:
            self._check(self._classes)

    def outcome(self, threshold: float | None, target: Any) -> Outcome:
        classes = self._classes or self._implied(threshold, target)
        if classes is None:
            return Outcome(probabilities=False)
        shares = (
            self._gives_labels(classes)
            or self._adapter.logits
            or (self._shares and not self._adapter.margins)
        )
        return Outcome(tuple(classes), threshold, shares, self._own_cutoff(classes))

    def read(self, raw: Raw, count: int, outcome: Outcome) -> Outputs:
        scores = np.full((count, len(outcome.classes or [0])), np.nan)
        if len(raw.answered):
            scores[raw.answered] = self._scores(raw.scores, outcome)
        scores[~np.isfinite(scores).all(axis=1)] = np.nan
        if raw.labels is None or outcome.classes is None or outcome.threshold is not None:
            return outcome.outputs(scores)
        decisions = np.full(count, -1)
        decisions[raw.answered] = self._places(raw.labels, outcome.classes)
        scores[decisions < 0] = np.nan
        return Outputs(scores, np.where(np.isnan(scores[:, 0]), -1, decisions))

    def _scores(self, raw: Any, outcome: Outcome) -> Floats:
        if outcome.classes is not None and self._gives_labels(outcome.classes):
            places = self._places(raw[:, 0], outcome.classes)[:, None]
            return np.where(places < 0, np.nan, places == np.arange(len(outcome.classes)))
        scores: Floats = raw.astype(float)
        if outcome.classes is None:
            return scores
        if self._adapter.logits and not self._shares:
            return np.asarray(softmax(np.hstack([0 * scores, scores])[:, -len(outcome.classes) :], axis=1))
        if self._width == 2 and not outcome.probabilities:
            scores = scores[:, 1:] - scores[:, :1]
        return np.hstack([outcome.probabilities - scores, scores]) if scores.shape[1] == 1 else scores

    def _check(self, classes: Sequence[Any]) -> None:
        fits = len(classes) == max(self._width, 2) or self._gives_labels(classes)
        if not fits or len(set(classes)) < max(len(classes), 2):
            raise ElsewiseError(
                f"The model returns {self._width} column(s), unlike the classes {listed(classes)}. "
                "Name one class for each column, or two for a single score."
            )

    def _column_names(self) -> list[Any]:
        names = self._sample.names or list(range(self._width))
        if self._sample.names is None and self._sample.labels is not None:
            pairs = pd.DataFrame({"place": self._sample.scores.argmax(axis=1), "label": self._sample.labels})
            for place, label in reversed(pairs.value_counts().index.tolist()):
                names[place] = label
        return names if len(set(names)) == self._width else list(range(self._width))

    def _implied(self, threshold: float | None, target: Any) -> list[Any] | None:
        """The classes of a model that names none and gives one value for each row."""
        kind = self._sample.scores.dtype.kind
        if kind == "b":
            return [False, True]
        if kind in "fiu" and threshold is not None:
            return [0, 1]
        if kind in "fiu" and is_range(target):
            return None
        if self._shares and not self._adapter.margins and str(target) in ("None", "0", "1"):
            return [0, 1]
        if self._adapter.logits and str(target) in ("0", "1"):
            return [0, 1]
        if kind == "f" or len(self._values) > _MOST_LABELS:
            return None
        # A rare label may be absent from the sample.
        rare = len(self._values) < 2 and target is not None and not is_range(target)
        labels = sorted(self._values | {target} if rare else self._values, key=None if kind in "iu" else str)
        self._check(labels)
        return labels

    def _gives_labels(self, classes: Sequence[Any]) -> bool:
        kind = self._sample.scores.dtype.kind
        # Floats from 0 to 1 are probabilities, even if the sample shows only the two ends.
        if self._width > 1 or (kind == "f" and len(classes) == 2 and (self._shares or self._adapter.decide)):
            return False
        named = self._values <= set(self._own_classes or classes)
        return named or kind not in "fiub" or (len(classes) > 2 and self._values <= set(range(len(classes))))

    def _own_cutoff(self, classes: Sequence[Any]) -> float | None:
        """Where the model's labels turn, if that is not at the usual place."""
        if self._adapter.cutoff is not None or self._sample.labels is None or len(classes) != 2:
            return self._adapter.cutoff
        score, second = self._sample.scores[:, -1], self._places(self._sample.labels, classes) == 1
        if second.all() or not second.any():
            return None
        low, high = np.nanmax(score[~second]), np.nanmin(score[second])
        usual = 0.5 if self._shares and not self._adapter.margins else 0
        return None if low <= usual <= high else float(low + high) / 2

    def _places(self, labels: Any, classes: Sequence[Any]) -> Ints:
        own = self._own_classes or classes
        if self._own_classes is None and self._values.isdisjoint(classes):
            own = range(len(classes))
        places = {label: place for place, label in enumerate(own)}
        codes, distinct = pd.factorize(labels)
        return np.asarray(np.array([*(places.get(label, -1) for label in distinct.tolist()), -1])[codes])


def _are_shares(scores: Any) -> bool:
    if scores.dtype.kind not in "fiu":
        return False
    whole = scores.shape[1] == 1 or not (np.abs(scores.sum(axis=1) - 1) > 1e-3).any()
    return bool(whole and not ((scores < -1e-6) | (scores > 1 + 1e-6)).any())
