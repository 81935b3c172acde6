"""The maps of two layers as one tensor, so that they are stored and passed on like those of one layer.

The last layer of a CNN knows most about the class, but it often has only a few cells, each of which sees
the whole picture. The layer before it tells where a thing is and what it looks like. In a transformer,
the class token and the patches of an earlier block play these parts.
"""

from collections.abc import Container, Sequence

import torch
from torch.nn.functional import adaptive_avg_pool2d, pixel_shuffle, pixel_unshuffle

from elsewise.images.models.layers import Layer

JOIN = "+"
"""A pair is named "layer3+layer4", the finer layer first."""
_ENOUGH_CELLS = 8
"""A last layer with this many cells a side tells places well enough alone."""


def names_in(layer: str, known: Container[str]) -> list[str]:
    """One name, or the two of a pair."""
    return [layer] if layer in known else layer.split(JOIN, 1)


def usual_pair(candidates: Sequence[Layer]) -> str:
    """The name of the last layer, or of its class token, after that of a finer one if it needs one."""
    last, *earlier = candidates
    if last.extra_tokens:
        patches = next((layer for layer in earlier if layer.grid == last.grid), last)
        return JOIN.join([patches.name, last.class_token().name])
    finer = [layer for layer in earlier if min(layer.grid) > 1.5 * min(last.grid)]
    return JOIN.join([finer[0].name, last.name]) if finer and min(last.grid) < _ENOUGH_CELLS else last.name


def packed(fine: torch.Tensor, coarse: torch.Tensor | None = None) -> torch.Tensor:
    """Each coarse cell, preceded by the four fine cells that it covers."""
    if coarse is None:
        return fine
    height, width = coarse.shape[2:]
    if fine.shape[2:] != (2 * height, 2 * width):
        fine = adaptive_avg_pool2d(fine, (2 * height, 2 * width))
    return torch.cat([pixel_unshuffle(fine, 2), coarse], dim=1)


def unpacked(maps: torch.Tensor, coarse_channels: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The fine and the coarse layer, with the channels last. With no coarse channels, `maps` is one layer."""
    fine, coarse = maps.tensor_split([maps.shape[1] - coarse_channels], dim=1)
    return (pixel_shuffle(fine, 2) if coarse_channels else fine).movedim(1, -1), coarse.movedim(1, -1)
