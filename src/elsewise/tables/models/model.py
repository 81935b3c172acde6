"""The user's model, called the way it was trained. A row that trips it fails alone."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError
from elsewise.frames import Container
from elsewise.outcome import Outcome, Outputs
from elsewise.tables.data.schema import same_dtype, with_categories
from elsewise.tables.models.adapters import Adapter
from elsewise.tables.models.outputs import OutputReader, Raw

# Finding each bad row takes calls, so a sample that trips the model is cut down.
_CAUTIOUS_SAMPLE = 256
_SIGN_OF_LIFE = 32
_ANY_RANGE = (None, None)


class Model:
    def __init__(
        self, adapter: Adapter, container: Container, sample: pd.DataFrame, classes: Sequence[Any] | None
    ) -> None:
        self.adapter, self.container = adapter, container
        self._categories = {name: dtype for name, dtype in sample.dtypes.items() if dtype == "category"}
        self.sample, self._raw = self._first_call(sample)
        self._reader = OutputReader(adapter, self._raw, classes)
        self.noise = self._noise()

    def outcome(self, threshold: float | None = None, target: Any = _ANY_RANGE) -> Outcome:
        """How to read the model for this question. Without a `target`, a bare score stays a score."""
        return self._reader.outcome(threshold, target)

    def outputs(self, frame: pd.DataFrame, outcome: Outcome) -> Outputs:
        asked = outcome.threshold is None and outcome.classes is not None
        return self._reader.read(self._isolated(frame, asked=asked), len(frame), outcome)

    def matrix_outputs(self, matrix: Any, outcome: Outcome) -> Outputs:
        """From what the first step of a pipeline made of some rows."""
        assert self.adapter.halves
        scores = np.reshape(self.adapter.halves[1](matrix), (matrix.shape[0], -1))
        return self._reader.read(Raw(np.arange(len(scores)), scores, None), len(scores), outcome)

    def sample_outputs(self, outcome: Outcome) -> Outputs:
        return self._reader.read(self._raw, len(self.sample), outcome)

    def fault(self, rows: pd.DataFrame) -> str:
        """Why the model has no score for these rows."""
        try:
            self._call(rows)
        except Exception as error:
            message = " ".join(str(error).split())[:200]
            return f"the model raised {type(error).__name__}: {message}"
        return "the model returned no score, or a label that is not among its classes"

    def _call(self, frame: pd.DataFrame, *, asked: bool = True) -> Raw:
        # Only the call that holds an unseen category may list it: a booster refuses the whole column.
        for name, dtype in self._categories.items():
            if not same_dtype(frame[name].dtype, dtype):
                frame = frame.copy()
                frame[name] = with_categories(frame[name], dtype)
        # A copy each time, since functions often alter the table that they are given.
        said = self.adapter.score(self.container.restore(frame.copy()))
        decide = self.adapter.decide if asked else None
        labels = np.ravel(decide(self.container.restore(frame.copy()))) if decide else None
        scores = np.asarray(said)
        if scores.ndim not in (1, 2) or len(scores) != len(frame):
            raise ElsewiseError(f"its output has the shape {scores.shape} for {len(frame)} rows")
        names = said.columns.tolist() if isinstance(said, pd.DataFrame) else None
        return Raw(np.arange(len(frame)), scores.reshape(len(frame), -1), labels, names)

    def _isolated(self, frame: pd.DataFrame, *, asked: bool = True) -> Raw:
        """Halve a table that makes the model raise, until the bad rows stand alone."""
        answered, parts = [], []
        pending = [np.arange(len(frame))] if len(frame) else []
        while pending:
            rows = pending.pop()
            try:
                parts.append(self._call(frame if len(rows) == len(frame) else frame.iloc[rows], asked=asked))
                answered.append(rows)
            except Exception:
                pending += np.array_split(rows, 2)[::-1] if len(rows) > 1 else []
        if not parts:
            return Raw(np.zeros(0, int), np.zeros((0, 1)), None)
        labels = None if parts[0].labels is None else np.concatenate([part.labels for part in parts])
        return Raw(
            np.concatenate(answered), np.concatenate([p.scores for p in parts]), labels, parts[0].names
        )

    def _first_call(self, sample: pd.DataFrame) -> tuple[pd.DataFrame, Raw]:
        try:
            return sample, self._call(sample)
        except Exception as error:
            if not len(self._isolated(sample.head(_SIGN_OF_LIFE)).answered):
                raise ElsewiseError(
                    f"The reference data cannot be scored: {self.fault(sample.head(_SIGN_OF_LIFE))}. "
                    "Give a fitted model and the columns that it was fitted on, without the label.",
                    parameter="data",
                ) from error
            sample = sample.head(_CAUTIOUS_SAMPLE)
            return sample, self._isolated(sample)

    def _noise(self) -> float:
        """How much a row's score differs with the size of the batch that it is in."""
        scores, noise = self._raw.scores, 0.0
        for size in (1, 2, 63) if scores.dtype.kind == "f" else ():
            again = self._isolated(self.sample.iloc[self._raw.answered[:size]], asked=False)
            with np.errstate(invalid="ignore"):
                noise = max(noise, float(np.nanmax(np.abs(again.scores - scores[again.answered]), initial=0)))
        return noise
