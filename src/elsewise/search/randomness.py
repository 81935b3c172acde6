"""Random numbers that depend on one row's seed and on nothing else in the batch.

A NumPy generator per row would need a Python loop. These are hashes of (seed, purpose, position).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import TypeAlias
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from elsewise.arrays import Floats, Ints

Keys: TypeAlias = NDArray[np.uint64]

# Arrays, since NumPy converts a number anew in every operation, which takes longer than hashing a few keys.
_word: Callable[[int], Keys] = partial(np.array, dtype=np.uint64)
_INCREMENT, _LAST_SHIFT = _word(0x9E3779B97F4A7C15), _word(31)
_ROUNDS = (_word(30), _word(0xBF58476D1CE4E5B9)), (_word(27), _word(0x94D049BB133111EB))


def scramble(keys: Keys) -> Keys:
    """The SplitMix64 finaliser."""
    keys = np.add(keys, _INCREMENT)
    for shift, factor in _ROUNDS:
        keys ^= keys >> shift
        keys *= factor
    keys ^= keys >> _LAST_SHIFT
    return keys


@dataclass(frozen=True)
class RandomStreams:
    """One stream per row. The same purpose always gives the same numbers."""

    seeds: Keys

    @classmethod
    def for_rows(cls, seed: int, rows: Floats) -> "RandomStreams":
        """Seeded by each row's own values."""
        bits = np.ascontiguousarray(np.nan_to_num(rows, nan=-np.pi) + 0.0).view(np.uint64)
        places = scramble(np.arange(rows.shape[1], dtype=np.uint64))
        return cls(scramble(scramble(bits ^ places).sum(axis=1) + np.uint64(seed)))

    def fork(self, purpose: object) -> "RandomStreams":
        return RandomStreams(scramble(self.seeds ^ np.uint64(crc32(str(purpose).encode()))))

    def of(self, rows: Ints) -> "RandomStreams":
        return RandomStreams(self.seeds[rows])

    def uniform(self, purpose: str, *shape: int) -> Floats:
        """Numbers in [0, 1), as rows x `shape`."""
        start = self.seeds ^ np.uint64(crc32(purpose.encode()) << 32)
        keys = scramble(start[:, None] + np.arange(prod(shape), dtype=np.uint64))
        return ((keys >> np.uint64(11)).view(np.int64) * 2.0**-53).reshape(len(start), *shape)

    def factor(self, purpose: str, most: float, *shape: int) -> Floats:
        """Factors from 1 / `most` to `most`, even on a log scale."""
        return np.asarray(np.exp((2 * self.uniform(purpose, *shape) - 1) * np.log(most)))
