"""Narrow a concept's region to the pixels that cause it.

A cell of a late layer sees far more than its own patch, so an enlarged map makes a small cause look
large. Here bands of the input are hidden, across and then down. A cell's cause lies where a band of each
kind takes its response away. One set of passes serves all concepts, and no gradient is needed.
"""

import cv2
import numpy as np
import torch

from elsewise.arrays import Bools, Floats
from elsewise.images.classifier import Classifier
from elsewise.images.hiding import hidden
from elsewise.images.readout import Readout, enlarged

_STEPS = 16
"""Each side has this many steps, and a band is two steps wide."""
_LEVEL = 0.3


def sharpen(classifier: Classifier, readout: Readout, tensor: torch.Tensor, maps: torch.Tensor) -> Bools:
    """Concepts x the input's height x width. `maps` are the concept maps of `tensor`."""
    size = tensor.shape[1], tensor.shape[2]
    present = readout.masks(maps).flatten(1).any(1)
    masks = np.zeros((len(maps), *size), bool)
    if present.any():
        down, across = (_losses(classifier, readout, tensor, maps, axis) for axis in (0, 1))
        for concept in np.flatnonzero(present):
            cells = (maps[concept] > readout.thresholds[concept]).numpy()
            heat = _causes(down[:, concept, cells], across[:, concept, cells], size)
            coarse = enlarged(maps[concept], size) >= min(
                readout.thresholds[concept], 0.8 * maps[concept].max()
            )
            masks[concept] = heat > _LEVEL * heat.max() if heat.any() else coarse.numpy()
    return masks


def _losses(
    classifier: Classifier, readout: Readout, tensor: torch.Tensor, maps: torch.Tensor, axis: int
) -> Floats:
    """Steps x concepts x cells: what each cell loses under both of the bands that cover a step."""
    steps = np.indices(tensor.shape[1:])[axis] * _STEPS // tensor.shape[1 + axis]
    bands = [hidden(tensor, (steps == step) | (steps == step + 1)) for step in range(_STEPS - 1)]
    losses = (maps - readout(classifier.run(torch.stack(bands))[0])).relu().numpy()
    losses = np.concatenate([losses[:1], losses, losses[-1:]])
    return np.asarray(np.minimum(losses[:-1], losses[1:]))


def _causes(down: Floats, across: Floats, size: tuple[int, int]) -> Floats:
    heat = down @ (across / (np.sqrt(down.max(0) * across.max(0)) + 1e-12)).T
    return np.asarray(cv2.resize(heat, size[::-1]), np.float32)
