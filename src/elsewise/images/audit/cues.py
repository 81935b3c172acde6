"""Traits of a whole picture that can give its class away: how each is measured, and how it is changed.

All but the compression are taken on the network's input, in its four corners and its centre. A cue of the
whole picture shows in all five, and the colour of a sunflower does not.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from io import BytesIO
from math import prod
from os import PathLike
from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image

from elsewise.arrays import Floats
from elsewise.images.data.glances import LARGE
from elsewise.images.data.pixels import Pixels, Size
from elsewise.images.data.preprocessing import Pipeline
from elsewise.images.data.sources import Source

PARTS = 5
_CASTS = np.array([[1, 0, -1], [-1, 2, -1]], np.float32) / np.sqrt([[2], [6]], dtype=np.float32)
_BLURS, _QUALITIES = (0.3, 0.4, 0.5, 0.6, 0.75, 1, 1.4, 2, 3), (92, 85, 75, 60, 45, 30, 20, 12, 7)
_FLAT = 1e-6
_BLOCK, _FAINT_STEP = 8, 0.1
"""The side of JPEG's blocks, and a step in grey levels that keeps a blank picture from looking blocky."""


@dataclass(frozen=True)
class Shot:
    """One image, with what is needed to prepare it again."""

    source: Source
    pipeline: Pipeline
    input: torch.Tensor

    @property
    def values(self) -> Floats:
        return np.asarray(self.input.float().permute(1, 2, 0).numpy())

    def with_values(self, values: Floats) -> torch.Tensor:
        """A white that is made brighter stays white."""
        own = self.values
        span = np.ptp(own) / 20
        kept = values.clip(own.min((0, 1)) - span, own.max((0, 1)) + span)
        kept = kept if self.input.is_floating_point() else kept.clip(0, torch.iinfo(self.input.dtype).max)
        return torch.from_numpy(kept).permute(2, 0, 1).to(self.input.dtype)


@dataclass(frozen=True)
class Cue:
    """`alter` moves an image's measure by a dose. `words` say what a low and a high value look like."""

    name: str
    words: tuple[str, str]
    alter: Callable[[Shot, float], torch.Tensor]
    only_falls: bool = False
    """Detail that was lost cannot be put back."""


def measure(values: Floats, source: Source, pixels: Pixels) -> Floats:
    """Cues x parts, for an input of height x width x channels. NaN where a cue does not apply."""
    grey = values @ np.full(values.shape[2], 1 / values.shape[2], np.float32)
    means = _by_part(grey)
    contrast = np.log((_by_part(grey**2) - means**2).clip(0) + _FLAT) / 2
    casts = _CASTS @ _by_part(values).T if values.shape[2] == 3 else np.full((2, PARTS), np.nan)
    seams = _seamlessness(pixels) if _may_show_blocks(source, pixels.size) else np.nan
    return np.vstack([means, contrast, casts, _sharpness(grey), np.full(PARTS, seams)])


def _by_part(values: Floats) -> Floats:
    cells = cv2.resize(values, (3, 3), interpolation=cv2.INTER_AREA)
    return np.asarray(cells.reshape(9, *values.shape[2:])[::2], float)


def _sharpness(grey: Floats) -> Floats:
    """Fine detail against coarse detail, which contrast leaves alone."""
    smooth, smoother = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (1, 2.5))
    fine, coarse = (_by_part(band**2) + _FLAT for band in (grey - smooth, smooth - smoother))
    return np.asarray(np.log(fine / coarse) / 2)


def _may_show_blocks(source: Source, size: Size) -> bool:
    """JPEG's blocks are lost in the network's input if the file is large."""
    is_jpeg = isinstance(source, str | PathLike) and Path(source).suffix.lower() in (".jpg", ".jpeg")
    return is_jpeg and size is not None and min(size) >= 2 * _BLOCK and prod(size) < LARGE


def _seamlessness(pixels: Pixels) -> float:
    """How little a picture steps between JPEG's blocks, next to within them, as a logarithm.

    A file's size would not do, since a hazy lung makes a small file at any quality.
    """
    grey = np.asarray(pixels.picture.convert("L"), np.float32)
    steps = [np.abs(np.diff(grey, axis=axis)).mean(1 - axis) for axis in (0, 1)]
    within, between = (
        sum(each[first::_BLOCK].mean() for each in steps) + _FAINT_STEP
        for first in (_BLOCK // 2 - 1, _BLOCK - 1)
    )
    return float(np.log(within / between))


def _brightened(shot: Shot, dose: float) -> torch.Tensor:
    return shot.with_values(shot.values + np.float32(dose))


def _stretched(shot: Shot, dose: float) -> torch.Tensor:
    mean = shot.values.mean((0, 1))
    return shot.with_values(mean + (shot.values - mean) * np.exp(np.float32(dose)))


def _tinted(axis: int) -> Callable[[Shot, float], torch.Tensor]:
    return lambda shot, dose: shot.with_values(shot.values + np.float32(dose) * _CASTS[axis])


def _blurred(shot: Shot, dose: float) -> torch.Tensor:
    steps: list[Floats] = [shot.values, *(_smoothed(shot.values, sigma) for sigma in _BLURS)]
    return shot.with_values(steps[_nearest((_sharpness(each.mean(2)).mean() for each in steps), dose)])


def _smoothed(values: Floats, sigma: float) -> Floats:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma), np.float32).reshape(values.shape)


def _compressed(shot: Shot, dose: float) -> torch.Tensor:
    steps = [pixels := shot.pipeline.load(shot.source)]
    for quality in _QUALITIES:
        pixels.picture.save(file := BytesIO(), "JPEG", quality=quality)
        steps.append(shot.pipeline.form.holding(Image.open(file)))
    step = _nearest(map(_seamlessness, steps), dose)
    return shot.pipeline.prepare(steps[step]) if step else shot.input


def _nearest(measures: Iterable[float], dose: float) -> int:
    """The step that moves the measure from the first by most nearly a dose. No step raises it."""
    values = np.array(list(measures))
    return int(np.nan_to_num(np.abs(values - values[0] - dose), nan=np.inf).argmin()) if dose < 0 else 0


CUES = (
    Cue("brightness", ("darker", "brighter"), _brightened),
    Cue("contrast", ("lower in contrast", "higher in contrast"), _stretched),
    Cue("colour cast", ("of another tint",) * 2, _tinted(0)),
    Cue("colour cast", ("of another tint",) * 2, _tinted(1)),
    Cue("sharpness", ("blurrier", "sharper"), _blurred, only_falls=True),
    Cue("compression", ("more compressed", "less compressed"), _compressed, only_falls=True),
)
"""In the order of `measure`."""
