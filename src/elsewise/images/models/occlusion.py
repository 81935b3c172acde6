"""Fill in a region of a picture, and measure what that does to the network against a control region."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from elsewise.arrays import Bools, Floats
from elsewise.images.data.pixels import resized

_LEAST_PROBABILITY = 1e-30


def hide(pixels: NDArray[Any], mask: Bools) -> NDArray[Any]:
    """Height x width x channels with the region filled in, and every other pixel exactly as it was.

    The colours around the region are spread smoothly over it, which draws no edge for the network to react
    to, and does not depend on the hidden pixels.
    """
    values, known = pixels.astype(np.float32), ~mask
    if not known.any():
        filling = values.mean(axis=(0, 1))
    else:
        filling = _spread(values * known[..., None], known.astype(np.float32))
    if pixels.dtype.kind in "iu":
        filling = np.rint(filling)
    return np.where(mask[..., None], filling.astype(pixels.dtype), pixels)


def _spread(weighted: NDArray[Any], weights: NDArray[Any]) -> NDArray[Any]:
    """Fill each gap from a half-size copy, whose own gaps are filled the same way."""
    height, width = weights.shape
    if weights.min() > 0:
        return np.asarray(weighted / weights[..., None])
    half = ((width + 1) // 2, (height + 1) // 2)
    smaller = _spread(resized(weighted, half), cv2.resize(weights, half, interpolation=cv2.INTER_AREA))
    return np.asarray(weighted + (1 - weights[..., None]) * resized(smaller, (width, height)))


def hidden(tensor: torch.Tensor, mask: Bools) -> torch.Tensor:
    """A network's input with a region filled in from its surroundings."""
    pixels = hide((tensor.float() if tensor.is_floating_point() else tensor).permute(1, 2, 0).numpy(), mask)
    return torch.from_numpy(pixels).permute(2, 0, 1).to(tensor.dtype)


def log_odds(probabilities: Floats, label: int) -> Floats:
    """Of one class against all the others."""
    others = np.delete(probabilities, label, axis=1).sum(1)
    return np.asarray(
        np.log(probabilities[:, label].clip(_LEAST_PROBABILITY) / others.clip(_LEAST_PROBABILITY))
    )
