"""Candidates for many rows at once, as one array."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.randomness import Keys, scramble

KEEP = np.nan
"""The gene of a feature that stays as it is. An unchanged value is never copied, so it cannot be rounded."""


@dataclass(frozen=True)
class Cells:
    """The changes in some candidates, which are few next to all of their genes."""

    candidate: Ints
    feature: Ints
    value: Floats

    def __getitem__(self, chosen: Any) -> "Cells":
        # Three arrays are picked from sooner by places than by a mask.
        at = np.flatnonzero(chosen) if getattr(chosen, "dtype", None) == np.bool else chosen
        return Cells(self.candidate[at], self.feature[at], self.value[at])

    def keys(self) -> Keys:
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        return scramble(scramble(self.feature.astype(np.uint64)) ^ (self.value + 0.0).view(np.uint64))


class Candidates:
    """Each has one gene per feature, a new value or `KEEP`, and belongs to the row `owner`."""

    def __init__(self, owner: Ints, genes: Floats) -> None:
        self.owner, self.genes, self.width = owner, genes, genes.shape[1]

    @staticmethod
    def of(rows: Ints, genes: Floats) -> "Candidates":
        """From an array of rows x candidates x features."""
        return Candidates(np.repeat(rows, genes.shape[1]), genes.reshape(-1, genes.shape[2]))

    @staticmethod
    def from_cells(owner: Ints, cells: Cells, width: int) -> "Candidates":
        """The cells are in the order of their candidates, and then of their features."""
        return _Sparse(owner, cells, width)

    @staticmethod
    def single(owner: Ints, feature: Ints, value: Floats, width: int) -> "Candidates":
        """Candidates with one change each."""
        return _Sparse(owner, Cells(np.arange(len(owner)), feature, value), width)

    @staticmethod
    def joined(parts: Sequence["Candidates"]) -> "Candidates":
        starts = accumulate(map(len, parts[:-1]), initial=0)
        cells = Cells(
            np.concatenate([part.cells.candidate + start for part, start in zip(parts, starts, strict=True)]),
            np.concatenate([part.cells.feature for part in parts]),
            np.concatenate([part.cells.value for part in parts]),
        )
        return _Sparse(np.concatenate([part.owner for part in parts]), cells, parts[0].width)

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, chosen: Any) -> "Candidates":
        return Candidates(self.owner[chosen], self.genes[chosen])

    def among(self, rows: Ints) -> "Candidates":
        """The same candidates in a larger batch, where their owners stand at `rows`."""
        return _Sparse(rows[self.owner], self.cells, self.width)

    def without(self, barred: Bools) -> "Candidates":
        """The same candidates, the barred ones having no change left."""
        if not barred.any():
            return self
        return _Sparse(self.owner, self.cells[~barred[self.cells.candidate]], self.width)

    def altered(self, cells: Cells) -> "Candidates":
        """For each cell, a copy of its candidate with that one gene set."""
        genes = self.genes[cells.candidate]
        genes[np.arange(len(genes)), cells.feature] = cells.value
        return Candidates(self.owner[cells.candidate], genes)

    def undone(self, cells: Cells) -> "Candidates":
        """For each cell, a copy of its candidate without that change."""
        return self.altered(Cells(cells.candidate, cells.feature, np.full(len(cells.value), KEEP)))

    @cached_property
    def cells(self) -> Cells:
        flat = self.genes.reshape(-1)
        changed = np.flatnonzero(flat == flat)
        return Cells(*np.divmod(changed, self.width), flat[changed])

    @cached_property
    def sizes(self) -> Ints:
        """The number of changes in each."""
        return np.bincount(self.cells.candidate, minlength=len(self))

    def total(self, per_cell: Floats) -> Floats:
        return np.bincount(self.cells.candidate, per_cell, minlength=len(self)).astype(float, copy=False)

    def keys(self) -> Keys:
        """Equal for equal candidates of one row. A sum over cells, so one cell can be taken out again."""
        return self._keys

    @cached_property
    def _keys(self) -> Keys:
        return self._summed(self.cells.keys())

    def shapes(self) -> Keys:
        """Equal for candidates of one row that change the same features."""
        return self._summed(scramble(self.cells.feature.astype(np.uint64)))

    def _summed(self, per_cell: Keys) -> Keys:
        keys = scramble(~self.owner.astype(np.uint64))
        np.add.at(keys, self.cells.candidate, per_cell)
        return keys


class _Sparse(Candidates):
    """Known by their cells. Most are dropped before anything asks for their genes."""

    def __init__(self, owner: Ints, cells: Cells, width: int) -> None:
        self.owner, self.cells, self.width = owner, cells, width

    @cached_property
    def genes(self) -> Floats:  # type: ignore[override]
        genes = np.full((len(self), self.width), KEEP)
        genes[self.cells.candidate, self.cells.feature] = self.cells.value
        return genes

    def __getitem__(self, chosen: Any) -> Candidates:
        sizes, ends = self.sizes[chosen], self.sizes.cumsum()[chosen]
        candidate = np.arange(len(sizes)).repeat(sizes)
        at = np.arange(len(candidate)) + (ends - sizes.cumsum())[candidate]
        cells = Cells(candidate, self.cells.feature[at], self.cells.value[at])
        return _Sparse(self.owner[chosen], cells, self.width)
