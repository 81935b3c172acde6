"""Small things that stand out from what is around them, such as a tag, a stamp or a hole.

They are cut out whole, since half a tag is no answer that a person would give.
"""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from elsewise.arrays import Bools, Floats

_SMOOTHING, _REACH, _MARGIN = 1 / 36, 1 / 7, 1 / 64
"""As shares of the longer side. A mark lies within `_REACH` of its peak, and takes in its rim."""
_CUT = 0.4
"""A mark ends where it stands out by less than this share of its peak."""
_OVERLAP = 0.1
"""A mark that shares more than this with an earlier one is only its surroundings."""
_EACH = 2
"""Marks of each of three kinds. Each costs a forward pass."""


def contrast_in(pixels: NDArray[Any]) -> Floats:
    """Each pixel's distance from the median of a quarter of the picture's side around it."""
    usual = cv2.medianBlur(pixels, max(pixels.shape) // 8 * 2 + 1)
    return np.asarray(np.linalg.norm(pixels - usual.astype(np.float32), axis=2))


def marks_in(pixels: NDArray[Any], evidence: Floats) -> Iterator[Bools]:
    """In an RGB picture: print, plain patches, and whatever stands out where the `evidence` lies."""
    side = max(pixels.shape)
    edges = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(axis=2).astype(np.float32)
    plain = _smoothed(contrast_in(pixels), side)
    printed, free = np.sqrt(plain * _smoothed(edges, side)), np.ones(plain.shape, bool)
    for heat, weight in [(printed, 1), (plain, 1), (printed, evidence)] * _EACH:
        rank = heat * weight * free
        if rank.max() > 0:
            mark = _around(heat, *np.unravel_index(rank.argmax(), rank.shape))
            if free[mark].mean() > 1 - _OVERLAP and mark.sum() <= (2 * _REACH * side) ** 2:
                yield mark
            free &= ~mark


def _around(heat: Floats, row: Any, column: Any) -> Bools:
    side, (down, across) = max(heat.shape), np.indices(heat.shape)
    near = np.maximum(abs(down - row), abs(across - column)) <= _REACH * side
    pieces = cv2.connectedComponents((near & (heat >= _CUT * heat[row, column])).astype(np.uint8))[1]
    margin = np.ones((2 * round(_MARGIN * side) + 1,) * 2, np.uint8)
    return np.asarray(cv2.dilate(_hull(pieces == pieces[row, column]), margin) > 0)


def _smoothed(values: Floats, side: int) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), _SMOOTHING * side))


def _hull(mask: Bools) -> NDArray[Any]:
    hull = cv2.convexHull(np.argwhere(mask)[:, ::-1].astype(np.int32))
    return cv2.fillConvexPoly(mask.astype(np.uint8), hull, 1)
