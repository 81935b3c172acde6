"""The model's outputs for a chunk of rows, and for candidates made from them."""

from contextlib import suppress

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.outcome import Outcome, Outputs
from elsewise.search.candidates import KEEP, Candidates
from elsewise.tables.reference import Reference
from elsewise.tables.schema import same_dtype
from elsewise.tables.writing import Writer


class Scorer:
    """Takes a pipeline's shortcut where it can. If that raises, the long way finds the rows at fault."""

    def __init__(self, reference: Reference, outcome: Outcome, rows: pd.DataFrame, own: Floats) -> None:
        self._model, self._outcome, self._shape = reference.model, outcome, own.shape
        self.writer = Writer(reference.schema, reference.derived, rows)
        self.spent = np.zeros(len(rows), int)
        self._matrix = None
        if reference.shortcut and all(map(same_dtype, rows.dtypes, reference.schema.dtypes.values())):
            with suppress(Exception):
                self._matrix = reference.shortcut.for_rows(rows, own)

    def unchanged(self) -> Outputs:
        return self(Candidates(np.arange(self._shape[0]), np.full(self._shape, KEEP)))

    def __call__(self, candidates: Candidates) -> Outputs:
        self.spent += np.bincount(candidates.owner, minlength=len(self.spent))
        if self._matrix:
            with suppress(Exception):
                return self._model.matrix_outputs(self._matrix(candidates), self._outcome)
        frame, sound = self.writer.frame(candidates)
        outputs = self._model.outputs(frame, self._outcome)
        outputs.scores[~sound], outputs.decisions[~sound] = np.nan, -1
        return outputs
