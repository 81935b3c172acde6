"""Calling a model that may fail. A row that trips it fails alone, and an outage stops the work."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from elsewise import progress
from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError
from elsewise.frames import Container
from elsewise.readout import Pick, UnreadableOutput, as_matrix
from elsewise.tables.data.schema import Schema, same_dtype, with_categories

NO_SCORE = "the model returned no score, or a label that is not among its classes"
# A service that drops a call now and then is not down, so rows that it has scored before get several tries.
_TRIES = 5
# Those rows are tried at a batch's first failure, and again after this many further ones.
_FAILURES_BETWEEN_CHECKS = 24
# Finding each bad row takes calls. After so many in one batch, the parts that remain fail as a whole.
_MOST_FAILURES = 1_000
_LONGEST_MESSAGE = 200


class Outage(ElsewiseError):
    """The model fails on rows that it has scored before."""


@dataclass(frozen=True)
class Reply:
    """What the model said for the rows at `answered`."""

    answered: Ints
    scores: np.ndarray
    """Rows x columns."""
    labels: np.ndarray | None = None
    names: list[Any] | None = None
    """The model's own names for the columns."""
    errors: dict[int, str] = field(default_factory=dict)
    """Why each other row has no score."""


@dataclass(frozen=True)
class Caller:
    score: Callable[[Any], Any]
    predict: Callable[[Any], Any] | None
    picks: Sequence[Pick]
    container: Container
    schema: Schema
    canary: pd.DataFrame | None = None
    """Rows that the model has scored."""

    def __call__(self, frame: pd.DataFrame, *, asked: bool = False) -> Reply:
        """Halve a table that makes the model raise, until the bad rows stand alone."""
        parts: list[tuple[Ints, Reply]] = []
        errors: dict[int, str] = {}
        pending, failures = [np.arange(len(frame))] if len(frame) else [], 0
        while pending:
            rows = pending.pop()
            try:
                parts.append(
                    (rows, self.whole(frame if len(rows) == len(frame) else frame.iloc[rows], asked))
                )
            except UnreadableOutput:
                raise
            except Exception as error:
                if failures % _FAILURES_BETWEEN_CHECKS == 0:
                    self._check_for_outage()
                failures += 1
                if len(rows) > 1 and failures < _MOST_FAILURES:
                    pending += np.array_split(rows, 2)[::-1]
                elif failures == 1:
                    pending.append(rows)
                else:
                    errors |= dict.fromkeys(rows.tolist(), self.cause(error))
        reply = _joined(parts, errors)
        if len(reply.answered) and pd.isna(reply.scores).all():
            self._check_for_outage()
        return reply

    def whole(self, frame: pd.DataFrame, asked: bool = False) -> Reply:
        progress.checkpoint()
        scores, names = as_matrix(self.score(self.table(frame)), len(frame), self.picks)
        labels = self.labels(frame) if asked and self.predict else None
        return Reply(np.arange(len(frame)), scores, labels, names)

    def labels(self, frame: pd.DataFrame) -> np.ndarray:
        assert self.predict
        return np.asarray(self.predict(self.table(frame))).reshape(len(frame))

    def table(self, frame: pd.DataFrame) -> Any:
        """The rows as the model takes them. A copy, since functions often alter what they are given."""
        frame = frame.copy()
        # Only the call that holds an unseen category may list it: a booster refuses the whole column.
        own = frame.dtypes.to_dict() if self.schema.categorical else {}
        for name, dtype in self.schema.categorical.items():
            if not same_dtype(own[name], dtype):
                frame[name] = with_categories(frame[name], dtype)
        return self.container.restore(frame)

    def cause(self, error: Exception) -> str:
        message = self.schema.redacted(" ".join(str(error).split())[: 5 * _LONGEST_MESSAGE])
        return f"the model raised {type(error).__name__}: {message[:_LONGEST_MESSAGE]}"

    def _check_for_outage(self) -> None:
        if self.canary is None:
            return
        cause = NO_SCORE
        for _ in range(_TRIES):
            try:
                if not pd.isna(self.whole(self.canary).scores).all():
                    return
            except Exception as error:
                cause = self.cause(error)
        raise Outage(
            f"The model now fails on rows that it scored before: {cause}. Try again when it is back."
        )


def _joined(parts: list[tuple[Ints, Reply]], errors: dict[int, str]) -> Reply:
    if not parts:
        return Reply(np.zeros(0, int), np.zeros((0, 1)), errors=errors)
    rows, replies = zip(*parts, strict=True)
    labels = None if replies[0].labels is None else np.concatenate([reply.labels for reply in replies])
    scores = np.concatenate([reply.scores for reply in replies])
    return Reply(np.concatenate(rows), scores, labels, replies[0].names, errors)
