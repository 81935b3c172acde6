"""The model's outputs for a chunk of rows. Each candidate goes to it exactly as it would be shown."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.columns import holds_missing, is_integer, numpy_dtype
from elsewise.outcome import Outcome, Outputs
from elsewise.search.candidates import KEEP, Candidates
from elsewise.tables.data.decoding import Decoder
from elsewise.tables.data.features import Feature, Number
from elsewise.tables.data.schema import same_dtype
from elsewise.tables.fitted import FittedTable

# For rows with so few values in all, a call costs more than scoring some candidates in vain.
_FEW_VALUES = 100


class Scorer:
    """Takes the short ways where it can: a pipeline's fast path, the largest score for the label and, for a
    few rows, scores that were fetched ahead with an earlier call.

    If a short way fails, the long way finds the rows at fault. An `exact` scorer takes none.
    """

    def __init__(
        self, fitted: FittedTable, outcome: Outcome, rows: pd.DataFrame, own: Floats, *, exact: bool
    ) -> None:
        self._model, self._outcome, self._shape, self._exact = fitted.model, outcome, own.shape, exact
        self._features = fitted.schema.searched
        self.decoder = Decoder(fitted.schema, fitted.derived, rows)
        self.spent = np.zeros(len(rows), int)
        """The scores that each row asked for, which does not depend on what was fetched ahead."""
        self.failures: dict[int, str] = {}
        """For each row that the model failed on, or on a candidate made from it: the cause."""
        looks_ahead = own.size <= _FEW_VALUES and not (exact or fitted.model.is_random)
        self._memory = _Memory() if looks_ahead else None
        self._expected: list[Callable[[], Candidates]] = []
        self._matrix = None
        if (
            fitted.fast_path
            and not exact
            and all(map(same_dtype, rows.dtypes, fitted.schema.dtypes.values()))
        ):
            with suppress(Exception):
                self._matrix = fitted.fast_path.for_rows(rows, own)

    def unchanged(self) -> Outputs:
        return self(Candidates(np.arange(self._shape[0]), np.full(self._shape, KEEP)))

    def expect(self, candidates: Callable[[], Candidates]) -> None:
        """These will probably be asked for. If the rows are few, they go along with the next call."""
        if self._memory:
            self._expected.append(candidates)

    def __call__(self, candidates: Candidates) -> Outputs:
        self.spent += np.bincount(candidates.owner, minlength=len(self.spent))
        if self._memory:
            with suppress(Exception):
                return self._remembered(self._memory, candidates)
            self._memory = None
        if self._matrix:
            with suppress(Exception):
                if not (outputs := self._at_once(candidates)).failed.any():
                    return outputs
        frame, sound = self.decoder.frame(candidates)
        outputs, causes = self._model.call(frame, self._outcome, asked=self._exact)
        self.failures = {int(candidates.owner[at]): causes[at] for at in causes if sound[at]} | self.failures
        return _only(outputs, sound)

    def writable(self, values: Floats) -> Floats:
        """Features x values as the rows' own types can hold them, with NaN for any that they cannot."""
        low, high, is_whole, may_miss = self._capacities
        held = np.where(is_whole, values.round().clip(low, high), values)
        return np.where(np.isinf(values), np.where(may_miss, values, np.nan), held)

    @cached_property
    def _capacities(self) -> Floats:
        each = [_capacity(feature, self.decoder.dtypes[feature.columns[0]]) for feature in self._features]
        return np.array(each).T[..., None]

    def contradicted(self, shown: Candidates, outputs: Outputs) -> Ints:
        """The rows for which the model's own call, on the user's own frame, says something else."""
        model, outcome = self._model, self._outcome
        spared = model.decides(outcome) and model.follows_scores
        if self._exact or not (spared or self._matrix) or not len(shown):
            return np.zeros(0, int)
        frame = self.decoder.frame(shown)[0]
        return np.unique(shown.owner[~model.confirms(frame, outputs, outcome)])

    def _remembered(self, memory: "_Memory", candidates: Candidates) -> Outputs:
        if len(memory.lacking(candidates)):
            wanted = Candidates.joined([candidates, *(expected() for expected in self._expected)])
            self._expected, new = [], wanted[memory.lacking(wanted)]
            memory.add(new, self._at_once(new))
        return memory[candidates]

    def _at_once(self, candidates: Candidates) -> Outputs:
        """One call, which may raise."""
        if self._matrix:
            return self._model.matrix_outputs(self._matrix(candidates), self._outcome)
        frame, sound = self.decoder.frame(candidates)
        return _only(self._model.frame_outputs(frame, self._outcome), sound)


def _capacity(feature: Feature, dtype: Any) -> tuple[float, float, float, float]:
    """A column's least and greatest value, whether it holds only whole ones, and whether a missing one."""
    if isinstance(feature, Number) and is_integer(dtype):
        ends = np.iinfo(numpy_dtype(dtype))
        return float(ends.min), float(ends.max), True, holds_missing(dtype)
    return -np.inf, np.inf, False, holds_missing(dtype)


def _only(outputs: Outputs, sound: Bools) -> Outputs:
    outputs.scores[~sound], outputs.decisions[~sound] = np.nan, -1
    return outputs


class _Memory:
    """Outputs by the keys of their candidates. A failure is not kept, since its cause is yet to be found."""

    def __init__(self) -> None:
        self._places: dict[int, int] = {}
        self._outputs: list[Outputs] = []

    def lacking(self, candidates: Candidates) -> Ints:
        """The places of those that it does not hold, and of equal ones only one."""
        places = {key: at for at, key in enumerate(candidates.keys().tolist()) if key not in self._places}
        return np.array(list(places.values()), int)

    def add(self, candidates: Candidates, outputs: Outputs) -> None:
        kept = ~outputs.failed
        self._places |= zip(candidates.keys()[kept].tolist(), count(len(self._places)))
        self._outputs = [Outputs.joined([*self._outputs, outputs[kept]])]

    def __getitem__(self, candidates: Candidates) -> Outputs:
        return self._outputs[0][[self._places[key] for key in candidates.keys().tolist()]]
