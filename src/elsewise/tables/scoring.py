"""The model's outputs for a chunk of rows, and for candidates made from them."""

from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.outcome import Outcome, Outputs
from elsewise.search.candidates import KEEP, Candidates
from elsewise.tables.reference import Reference
from elsewise.tables.schema import same_dtype
from elsewise.tables.writing import Writer


class Scorer:
    def __init__(self, reference: Reference, outcome: Outcome, rows: pd.DataFrame, own: Floats) -> None:
        self._reference, self._outcome, self._own = reference, outcome, own
        self.writer = Writer(reference.schema, reference.derived, rows)
        self.spent = np.zeros(len(rows), int)
        usual = all(map(same_dtype, rows.dtypes, reference.schema.dtypes.values()))
        self._shortcut = reference.shortcut if usual else None
        # The shortcut knows values by position, so a row with a missing or unseen one goes the long way.
        self._placed = np.isfinite(own).all(axis=1) & (self._shortcut is not None)

    def unchanged(self) -> Outputs:
        return self(Candidates(np.arange(len(self._own)), np.full(self._own.shape, KEEP)))

    def __call__(self, candidates: Candidates) -> Outputs:
        self.spent += np.bincount(candidates.owner, minlength=len(self.spent))
        short = self._placed[candidates.owner]
        if not short.any():
            return self._as_frame(candidates)
        if short.all():
            return self._as_matrix(candidates)
        parts = self._as_matrix(candidates[short]), self._as_frame(candidates[~short])
        place = np.argsort(np.argsort(~short, kind="stable"))
        return Outputs(np.vstack([p.scores for p in parts]), np.hstack([p.decisions for p in parts]))[place]

    def _as_frame(self, candidates: Candidates) -> Outputs:
        frame, sound = self.writer.frame(candidates)
        outputs = self._reference.model.outputs(frame, self._outcome)
        outputs.scores[~sound], outputs.decisions[~sound] = np.nan, -1
        return outputs

    def _as_matrix(self, candidates: Candidates) -> Outputs:
        # Where the model raises, the long way finds the candidates at fault.
        with suppress(Exception):
            if self._shortcut:
                matrix = self._shortcut.matrix(self._encoded, self._own, candidates)
                return self._reference.model.matrix_outputs(matrix, self._outcome)
        return self._as_frame(candidates)

    @cached_property
    def _encoded(self) -> Floats:
        return (
            self._shortcut.encoded(np.where(self._placed[:, None], self._own, 0))
            if self._shortcut
            else self._own
        )
