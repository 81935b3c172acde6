"""Fill a small region from a matching place in the same picture, as a retoucher would.

A blur across the rim of a part or the grain of a surface looks like damage, and an inspection model says so.
"""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from elsewise.arrays import Bools, Floats

_SIDE, _RIM = 64, 3
"""Places are matched on a copy of this size, by a rim of this many of its pixels around the region."""
_MOST_AREA = 0.15
"""A larger piece would copy a whole thing, and not its background."""
_MOST_MISFIT = 0.25
"""A place matches if it leaves no more than this share of the rim's variance unexplained."""
_TURNS = [(quarters, mirror) for quarters in range(4) for mirror in (1, -1)]


def clone_source(hidden: NDArray[Any], mask: Bools) -> NDArray[Any] | None:
    """A picture whose `mask` is already blurred, with each piece that has a match replaced by it."""
    count, pieces, sizes, _ = cv2.connectedComponentsWithStats(mask.astype(np.uint8))
    small = [
        number for number in range(1, count) if sizes[number, cv2.CC_STAT_AREA] <= _MOST_AREA * mask.size
    ]
    step = max(1, min(mask.shape) // _SIDE)
    grey = cv2.blur(hidden.mean(axis=2, dtype=np.float32), (step, step)) if small else np.zeros(0)
    source = None
    for piece in (pieces == number for number in small):
        if match := _match(grey - grey.mean(), mask, piece, step):
            turn, down, across = match
            turned, source = _turned(hidden, *turn), hidden.copy() if source is None else source
            rows, columns = np.nonzero(_grown(piece, _RIM * step))
            moved = (
                (rows + down).clip(0, turned.shape[0] - 1),
                (columns + across).clip(0, turned.shape[1] - 1),
            )
            source[rows, columns] = turned[moved]
    return source


def _match(grey: Floats, mask: Bools, piece: Bools, step: int) -> tuple[tuple[int, int], int, int] | None:
    """The turn and the move that lay the most alike rim, around pixels that are not hidden, on the piece."""
    inside = piece[::step, ::step]
    left, top, width, height = cv2.boundingRect((around := _grown(inside, _RIM)).astype(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    rim, wanted = (around & ~mask[::step, ::step])[box].astype(np.float32), grey[::step, ::step][box]
    if not rim.any():
        return None
    best, least = None, _MOST_MISFIT * wanted[rim > 0].var() * rim.sum()
    for turn in _TURNS:
        there, unknown = (_turned(each, *turn)[::step, ::step].astype(np.float32) for each in (grey, mask))
        if there.shape[0] < height or there.shape[1] < width:
            continue
        misfit = cv2.matchTemplate(there, wanted, cv2.TM_SQDIFF, mask=rim)
        misfit[cv2.matchTemplate(unknown, inside[box].astype(np.float32), cv2.TM_CCORR) > 0.5] = np.inf
        if misfit.min() < least:
            down, across = np.unravel_index(misfit.argmin(), misfit.shape)
            best, least = (turn, int(down - top) * step, int(across - left) * step), misfit.min()
    return best


def _turned(array: NDArray[Any], quarters: int, mirror: int) -> NDArray[Any]:
    return np.rot90(array[:, ::mirror], quarters)


def _grown(mask: Bools, by: int) -> Bools:
    return np.asarray(cv2.dilate(mask.astype(np.uint8), np.ones((2 * by + 1,) * 2, np.uint8)) > 0)
