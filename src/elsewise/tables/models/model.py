"""The user's model, called the way it was trained and read the way its own `predict` decides."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from elsewise import progress
from elsewise.arrays import Bools
from elsewise.outcome import Outcome, Outputs
from elsewise.readout import Readout, as_matrix
from elsewise.tables.models.adapters import Adapter
from elsewise.tables.models.calls import NO_SCORE, Caller, Reply


@dataclass(frozen=True, eq=False)
class Model:
    adapter: Adapter
    caller: Caller
    readout: Readout
    sample: pd.DataFrame
    """The reference rows that were scored."""
    reply: Reply
    follows_scores: bool = True
    """Its label can be taken from its scores, with `predict` only confirming what is shown."""
    cutoff: float | None = None
    """Where its own label turns, if not at the usual place."""
    noise: float = 0.0
    """How far beyond a cut-off a score must lie to stay there when the row is scored again."""
    is_random: bool = False

    def outcome(self, threshold: float | None = None, target: Any = (None, None)) -> Outcome:
        """How to read the model for this question. Without a `target`, a bare score stays a score."""
        return replace(self.readout.outcome(threshold, target), own_cutoff=self.cutoff)

    def decides(self, outcome: Outcome) -> bool:
        """Whether `predict` has the last word. A user's cut-off overrules it."""
        return bool(self.caller.predict) and outcome.classes is not None and outcome.threshold is None

    def outputs(self, frame: pd.DataFrame, outcome: Outcome) -> Outputs:
        """The scores, with the model's own decisions."""
        return self.call(frame, outcome, asked=True)[0]

    def call(self, frame: pd.DataFrame, outcome: Outcome, *, asked: bool) -> tuple[Outputs, dict[int, str]]:
        """The outputs, and the cause of each failure. Unless `asked`, a plain model's `predict` is spared."""
        reply = self.caller(frame, asked=self.decides(outcome) and (asked or not self.follows_scores))
        outputs = self._read(reply, len(frame), outcome)
        return outputs, dict.fromkeys(np.flatnonzero(outputs.failed).tolist(), NO_SCORE) | reply.errors

    def confirms(self, frame: pd.DataFrame, outputs: Outputs, outcome: Outcome) -> Bools:
        """Whether the model's own call gives these outputs for these rows."""
        if self.decides(outcome):
            with suppress(Exception):
                decisions = self.readout.positions(self.caller.labels(frame), outcome.classes or ())
                return np.asarray(decisions == outputs.decisions)
        again = self.outputs(frame, outcome)
        close = np.isclose(again.scores, outputs.scores, rtol=1e-9, atol=self.noise).all(axis=1)
        return np.asarray(close & (again.decisions == outputs.decisions))

    def frame_outputs(self, frame: pd.DataFrame, outcome: Outcome) -> Outputs:
        """From one call, with no search for the rows at fault if it raises."""
        reply = self.caller.whole(frame, self.decides(outcome) and not self.follows_scores)
        return self._read(reply, len(frame), outcome)

    def matrix_outputs(self, matrix: Any, outcome: Outcome) -> Outputs:
        """From what the first step of a pipeline made of some rows."""
        assert self.adapter.halves
        progress.checkpoint()
        count = matrix.shape[0]
        scores = as_matrix(self.adapter.halves[1](matrix), count, self.caller.picks)[0]
        return self._read(Reply(np.arange(count), scores), count, outcome)

    def sample_outputs(self, outcome: Outcome) -> Outputs:
        return self._read(self.reply, len(self.sample), outcome)

    def _read(self, reply: Reply, count: int, outcome: Outcome) -> Outputs:
        scores = np.full((count, len(outcome.classes or [0])), np.nan)
        if len(reply.answered):
            scores[reply.answered] = self.readout.scores(reply.scores, outcome)
        if reply.labels is None or not self.decides(outcome):
            return outcome.outputs(scores)
        decisions = np.full(count, -1)
        decisions[reply.answered] = self.readout.positions(reply.labels, outcome.classes or ())
        scores[decisions < 0] = np.nan
        return Outputs(scores, np.where(np.isnan(scores[:, 0]), -1, decisions))
