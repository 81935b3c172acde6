"""A layer's many maps become a few concept maps, by one linear step and a ReLU."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.nn.functional import interpolate

FINE = 32
"""Regions are measured on maps enlarged to this many cells a side."""
_SIGNED = 0.1
"""The share of the energy below zero from which it counts. SiLU and GELU leave less."""
SPREAD_FLOOR = 0.1
"""As a share of the mean spread, so that standardising does not blow up a quiet channel's noise."""


@dataclass(frozen=True)
class Rectifier:
    """Makes activations non-negative. Signed ones, as in ConvNeXt, become a high and a low channel each."""

    centre: torch.Tensor
    spread: torch.Tensor
    signed: bool

    @classmethod
    def fit(cls, maps: torch.Tensor) -> "Rectifier":
        cells = maps.movedim(1, -1).flatten(0, 2)
        if cells.clamp(max=0).square().sum() <= _SIGNED * cells.square().sum():
            scale = cells.square().mean().sqrt().clamp(min=1e-30)
            return cls(torch.zeros(cells.shape[1]), scale.repeat(cells.shape[1]), signed=False)
        spread = cells.std(0)
        return cls(cells.mean(0), (spread + SPREAD_FLOOR * spread.mean()).clamp(min=1e-30), signed=True)

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        """Images x height x width x channels."""
        cells = (maps.movedim(1, -1) - self.centre).div_(self.spread)
        return (torch.cat([cells, -cells], dim=-1) if self.signed else cells).relu_()


@dataclass(frozen=True)
class Projection:
    """A concept is present where its map exceeds its threshold, which is the same for every image."""

    rectifier: Rectifier
    weights: torch.Tensor
    bias: torch.Tensor
    thresholds: torch.Tensor

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        """Images x concepts x height x width."""
        return (self.rectifier(maps) @ self.weights + self.bias).relu_().movedim(-1, 1)

    def keep(self, concepts: Sequence[int]) -> "Projection":
        """These concepts alone, in this order."""
        at = list(concepts)
        return replace(self, weights=self.weights[:, at], bias=self.bias[at], thresholds=self.thresholds[at])

    def masks(self, concept_maps: torch.Tensor) -> torch.Tensor:
        """Each concept's region, before sharpening."""
        return enlarged(concept_maps) > self.thresholds[:, None, None]


def enlarged(maps: torch.Tensor, size: Sequence[int] = (FINE, FINE)) -> torch.Tensor:
    """Bilinear upsampling of the last two axes."""
    planes = interpolate(maps.reshape(-1, 1, *maps.shape[-2:]), tuple(size), mode="bilinear")
    return planes.reshape(*maps.shape[:-2], *size)
