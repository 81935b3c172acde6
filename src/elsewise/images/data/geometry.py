"""Where the network's input lies in the file, whatever resizing, cropping or padding came between.

The preprocessing is the user's own function, so it is measured: stripes that spell each position in
Gray code go through it, each with its negative. Only which of the two comes out brighter is read, so
any scaling of the values, even image by image, leaves the code intact.
"""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from PIL import Image

from elsewise.arrays import Bools, Floats
from elsewise.errors import ElsewiseError
from elsewise.images.data.preprocessing import Pipeline, Preprocess

_BITS = 7


@dataclass(frozen=True)
class View:
    """The edges of the network's input, as shares of the file's width and height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def to_file(self, values: Floats, size: tuple[int, int]) -> Floats:
        """A map over the input, at any resolution, laid on a file of `size`. Zero outside the view."""
        across, down = self._positions(size)
        steps = values.shape[1] / (self.right - self.left), values.shape[0] / (self.bottom - self.top)
        matrix = np.array(
            [
                [steps[0] / size[0], 0, across[0] * values.shape[1] - 0.5],
                [0, steps[1] / size[1], down[0] * values.shape[0] - 0.5],
            ]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        laid = cv2.warpAffine(
            values.astype(np.float32), matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
        )
        laid[(down < 0) | (down > 1)] = 0
        laid[:, (across < 0) | (across > 1)] = 0
        return np.asarray(laid, np.float32)

    def mask_to_file(self, mask: Bools, size: tuple[int, int]) -> Bools:
        """A mask over the input, in the file's own pixels."""
        return self.to_file(mask.astype(np.float32), size) >= 0.5

    def in_file(self, across: Floats, down: Floats) -> tuple[Floats, Floats]:
        """Points of the input as points of the file, both in shares."""
        return self.left + across * (self.right - self.left), self.top + down * (self.bottom - self.top)

    def _positions(self, size: tuple[int, int]) -> tuple[Floats, Floats]:
        across, down = ((np.arange(length) + 0.5) / length for length in size)
        return (across - self.left) / (self.right - self.left), (down - self.top) / (self.bottom - self.top)


def find_view(pipeline: Pipeline, size: tuple[int, int]) -> View:
    """What the network sees of a file of `size`."""
    if pipeline.transform is None or isinstance(pipeline.transform, Preprocess):
        return View()
    (left, right), (top, bottom) = (_edges(pipeline, size, axis) for axis in (0, 1))
    return View(left, top, right, bottom)


def _edges(pipeline: Pipeline, size: tuple[int, int], axis: int) -> tuple[float, float]:
    bins = ((np.arange(size[axis]) + 0.5) / size[axis] * 2**_BITS).astype(int)
    code = bins ^ (bins >> 1)
    stripes = [(code >> bit) & 1 for bit in reversed(range(_BITS))]
    contrast = np.array(
        [_seen(pipeline, s, size, axis) - _seen(pipeline, 1 - s, size, axis) for s in stripes]
    )
    strength = np.abs(contrast).max(axis=0)
    # Padding is the same for a pattern and its negative.
    inside = strength > strength.max() / 2
    at = ((np.arange(len(inside)) + 0.5) / len(inside))[inside]
    if inside.sum() > 3:
        # Preprocessing may turn black into white, and standardising an image of one shade leaves a blank.
        blank = np.abs(contrast).max(axis=1, keepdims=True) < strength.max() / 100
        for sign, guess in product((1, -1), (True, False)):
            bits = np.where(blank, guess, sign * contrast[:, inside] > 0)
            read = (2.0 ** -np.arange(1, _BITS + 1)) @ np.logical_xor.accumulate(bits) + 2.0 ** -(_BITS + 1)
            slope, start = np.polyfit(at, read, 1)
            if np.abs(read - start - slope * at).mean() < 0.03 * abs(slope):
                return float(start), float(start + slope)
    raise ElsewiseError(
        "preprocess turns or warps the picture, or crops it by content, so regions cannot be placed in the "
        "file. Do that step first, and pass the resulting pictures."
    )


def _seen(pipeline: Pipeline, stripes: Floats, size: tuple[int, int], axis: int) -> Floats:
    """The input's brightness along one axis, for a picture of these stripes."""
    line = (255 * stripes).astype(np.uint8)
    pattern = Image.fromarray(line[:, None] if axis else line[None]).resize(size, Image.Resampling.NEAREST)
    return pipeline.prepare(pipeline.form.holding(pattern)).float().nan_to_num().mean((0, 1 + axis)).numpy()
