"""Decoding a large photograph takes longer than the network does, so what is needed of it is kept."""

import pickle
import tempfile
import weakref
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import SEEK_END, PathLike
from pathlib import Path
from threading import Lock
from typing import IO, Any

import torch
from numpy.typing import NDArray
from PIL import Image

from elsewise.images.data.pixels import Pixels, Size

LARGE = 500_000
"""In pixels. A smaller file decodes in a few milliseconds."""
_SIDE = 384
"""The least longer side of a kept picture, which is more than any report shows."""
_MOST_BYTES = 4 * 2**30
"""About 4,000 photographs for an input of 224 x 224. Any further ones are decoded again."""


@dataclass(frozen=True, kw_only=True)
class Glance(Pixels):
    """A small copy of a file, with the input that the preprocessing made of the whole."""

    given: NDArray[Any]
    whole: Size

    @classmethod
    def of(cls, pixels: Pixels, given: torch.Tensor) -> "Glance":
        picture: Image.Image = pixels.picture
        return cls(picture.reduce(max(picture.size) // _SIDE), given=given.numpy(), whole=pixels.size)

    @property
    def size(self) -> Size:
        return self.whole


class Glances:
    """In a temporary file without a name. A file that has changed since it was kept is not known."""

    def __init__(self) -> None:
        self._places: dict[Hashable, int] = {}
        self._seeking = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker starts with none, and is sent those that it needs."""
        return type(self), ()

    def add(self, source: Any, glance: Glance) -> None:
        # On a full disk, the file is decoded again.
        with self._seeking, suppress(OSError):
            if (key := _key(source)) and (place := self._file.seek(0, SEEK_END)) < _MOST_BYTES:
                content = pickle.dumps(glance)
                if self._file.write(content) == len(content):
                    self._places[key] = place

    def get(self, source: Any) -> Glance | None:
        with self._seeking:
            if not self._places or (place := self._places.get(_key(source))) is None:
                return None
            self._file.seek(place)
            glance: Glance = pickle.load(self._file)
            return glance

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file


def _key(source: Any) -> Hashable:
    if isinstance(source, str | PathLike):
        with suppress(OSError):
            status = (path := Path(source).absolute()).stat()
            return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
