"""Rows kept in a temporary file, so that memory does not grow with their number."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from threading import Lock

import numpy as np
import torch

from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError
from elsewise.images.data.chunks import chunked

_BATCH_VALUES = 2**20


class Spool:
    """A layer's maps for many images. They are written once from batches, and then read in any order."""

    shape: tuple[int, ...]
    """Channels x height x width."""

    def __init__(self, batches: Iterable[torch.Tensor]) -> None:
        # Without a buffer, a full disk shows at the write, and not again at the close.
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._seeking, count = Lock(), 0
        for batch in batches:
            self._write(
                batch.to("cpu", torch.float32).permute(0, 2, 3, 1).contiguous().numpy().data.cast("B")
            )
            count += len(batch)
            self.shape = tuple(batch.shape[1:])
        self._places = np.arange(count)

    def __len__(self) -> int:
        return len(self._places)

    def reorder(self, order: Ints) -> None:
        """From now on, row `i` is what was row `order[i]`."""
        self._places = self._places[order]

    def __getitem__(self, rows: Ints) -> torch.Tensor:
        """The channels come last in memory, where convolutions and the projection are fastest."""
        values = np.empty((len(rows), *self.shape[1:], self.shape[0]), np.float32)
        with self._seeking:
            for place, value in zip(self._places[rows], values, strict=True):
                self._file.seek(int(place) * value.nbytes)
                self._file.readinto(value.data)
        return torch.from_numpy(values).permute(0, 3, 1, 2)

    def batches(self, rows: Ints | None = None) -> Iterator[torch.Tensor]:
        """These rows, or all, in order."""
        rows = np.arange(len(self)) if rows is None else rows
        size = int(np.clip(_BATCH_VALUES // np.prod(self.shape), 8, 64))
        return (self[chunk] for chunk in chunked(rows, size))

    def _write(self, content: memoryview) -> None:
        try:
            while content:
                content = content[self._file.write(content) :]
        except OSError as error:
            raise ElsewiseError(
                f"Cannot keep the network's maps in {tempfile.gettempdir()} ({error.strerror}). "
                "Free some space there, or set TMPDIR to a folder on a larger disk."
            ) from error
