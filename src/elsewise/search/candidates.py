"""Candidates for many rows at once, as one array."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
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
        return Cells(self.candidate[chosen], self.feature[chosen], self.value[chosen])

    def keys(self) -> Keys:
        # Adding zero turns -0.0 into 0.0, whose bits differ.
        return scramble(scramble(self.feature.astype(np.uint64)) ^ (self.value + 0.0).view(np.uint64))


@dataclass(frozen=True)
class Candidates:
    """Each has one gene per feature, a new value or `KEEP`, and belongs to the row `owner`."""

    owner: Ints
    genes: Floats

    @classmethod
    def of(cls, rows: Ints, genes: Floats) -> "Candidates":
        """From an array of rows x candidates x features."""
        return cls(np.repeat(rows, genes.shape[1]), genes.reshape(-1, genes.shape[2]))

    @classmethod
    def from_cells(cls, owner: Ints, cells: Cells, width: int) -> "Candidates":
        genes = np.full((len(owner), width), KEEP)
        genes[cells.candidate, cells.feature] = cells.value
        return cls(owner, genes)._knowing(cells)

    @classmethod
    def single(cls, owner: Ints, feature: Ints, value: Floats, width: int) -> "Candidates":
        """Candidates with one change each."""
        return cls.from_cells(owner, Cells(np.arange(len(owner)), feature, value), width)

    @classmethod
    def joined(cls, parts: Sequence["Candidates"]) -> "Candidates":
        return cls(np.concatenate([p.owner for p in parts]), np.concatenate([p.genes for p in parts]))

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, chosen: Any) -> "Candidates":
        return Candidates(self.owner[chosen], self.genes[chosen])

    def owned_by(self, owner: Ints) -> "Candidates":
        return Candidates(owner, self.genes)._knowing(self.cells)

    def _knowing(self, cells: Cells) -> "Candidates":
        """Spares a pass over all genes to find what is already known."""
        self.__dict__["cells"] = cells
        return self

    def without(self, barred: Bools) -> "Candidates":
        """The same candidates, the barred ones having no change left."""
        if not barred.any():
            return self
        return Candidates.from_cells(
            self.owner, self.cells[~barred[self.cells.candidate]], self.genes.shape[1]
        )

    def altered(self, cells: Cells) -> "Candidates":
        """For each cell, a copy of its candidate with that one gene set."""
        copies = self[cells.candidate]
        copies.genes[np.arange(len(copies)), cells.feature] = cells.value
        return copies

    def undone(self, cells: Cells) -> "Candidates":
        """For each cell, a copy of its candidate without that change."""
        return self.altered(Cells(cells.candidate, cells.feature, np.full(len(cells.value), KEEP)))

    @cached_property
    def cells(self) -> Cells:
        flat = self.genes.reshape(-1)
        changed = np.flatnonzero(flat == flat)
        return Cells(*np.divmod(changed, self.genes.shape[1]), flat[changed])

    @cached_property
    def sizes(self) -> Ints:
        """The number of changes in each."""
        return np.bincount(self.cells.candidate, minlength=len(self))

    def total(self, per_cell: Floats) -> Floats:
        return np.bincount(self.cells.candidate, per_cell, minlength=len(self)).astype(float, copy=False)

    def keys(self) -> Keys:
        """Equal for equal candidates of one row. A sum over cells, so one cell can be taken out again."""
        return self._summed(self.cells.keys())

    def shapes(self) -> Keys:
        """Equal for candidates of one row that change the same features."""
        return self._summed(scramble(self.cells.feature.astype(np.uint64)))

    def _summed(self, per_cell: Keys) -> Keys:
        keys = scramble(~self.owner.astype(np.uint64))
        np.add.at(keys, self.cells.candidate, per_cell)
        return keys
