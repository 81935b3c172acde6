"""Rows kept in a temporary file, so that memory does not grow with their number."""

import tempfile
from collections.abc import Iterable, Iterator
from math import prod

import numpy as np
import torch

from elsewise.arrays import Ints


class Spool:
    """Written once from batches, then read in any order. Half precision is plenty for a layer's output."""

    def __init__(self, batches: Iterable[torch.Tensor]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the spool)
        self._units: list[float] = []
        for batch in batches:
            # Half precision has a narrow range, so each row is stored as shares of its largest value.
            units = batch.abs().flatten(1).amax(1).clamp(min=1e-30)
            self._file.write((batch.flatten(1) / units[:, None]).half().cpu().numpy().tobytes())
            self._units += units.tolist()
            self.shape = tuple(batch.shape[1:])

    def __len__(self) -> int:
        return len(self._units)

    def __getitem__(self, rows: Ints) -> torch.Tensor:
        values = np.empty((len(rows), prod(self.shape)), np.float16)
        for row, value in zip(rows, values, strict=True):
            self._file.seek(int(row) * value.nbytes)
            self._file.readinto(value.data)
        units = torch.tensor([self._units[row] for row in rows])
        return torch.from_numpy(values).float().mul_(units[:, None]).reshape(-1, *self.shape)

    def __del__(self) -> None:
        self._file.close()

    def batches(self, rows: Ints | None = None, size: int = 32) -> Iterator[torch.Tensor]:
        """These rows, or all, in order."""
        rows = np.arange(len(self)) if rows is None else rows
        return (self[rows[start : start + size]] for start in range(0, len(rows), size))
