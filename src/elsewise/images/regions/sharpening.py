"""Narrow a concept's region to the pixels that cause it, by hiding them and watching the concept.

A cell of a late layer sees far more than its own patch, so an enlarged map makes a small cause look
large. First the few spots that stand out near the concept are hidden, one by one. If none takes the
concept away, bands are hidden across and then down: a cell's cause lies where a band of each kind takes
its response away. Nothing here needs a gradient, so it works for ONNX too.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property

import cv2
import numpy as np
import torch

from elsewise.arrays import Bools, Floats
from elsewise.images.concepts.projection import Projection, enlarged
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.occlusion import hidden

_SPOTS = 6
_ENOUGH, _ENOUGH_OF_BANDS = 0.4, 0.7
"""A region is the cause if hiding it takes this share of the response. Two like spots take half each."""
_SMOOTHING, _REACH, _MARGIN = 1 / 48, 3 / 32, 1 / 64
"""Of a spot, as shares of the input's side."""
_STEPS = 16
"""Each side has this many steps, and a band is two steps wide."""
_LEVELS = 0.4, 0.25


class Sharpener:
    """For one input and its concept maps. Spots cost 6 passes per concept, and bands about 30 for all."""

    def __init__(
        self, classifier: Classifier, projection: Projection, tensor: torch.Tensor, maps: torch.Tensor
    ) -> None:
        self._classifier, self._projection, self._input, self._maps = classifier, projection, tensor, maps
        self._size = tensor.shape[1], tensor.shape[2]
        self._levels = projection.levels(maps)
        self._cells = (maps > self._levels).numpy()

    def region(self, concept: int, coarse: Bools) -> Bools:
        """Over the input. It stays `coarse` if no narrower region takes the concept away."""
        spots = np.array(list(self._spots(concept, coarse)))
        losses = self._losses(spots)[:, concept]
        if (shares := self._shares(concept, losses)).max() >= _ENOUGH:
            best = _best_spots(spots, shares)
            # What goes on responding has a cause of its own, such as the other half of a long crack.
            left = self._maps[concept] - torch.from_numpy(losses[best].sum(0))
            return np.asarray(
                spots[best].any(0) | (enlarged(left, self._size) > self._levels[concept]).numpy()
            )
        down, across = (losses[:, concept, self._cells[concept]] for losses in self._band_losses)
        causes = down @ (across / (np.sqrt(down.max(0) * across.max(0)) + 1e-12)).T
        heat = cv2.GaussianBlur(cv2.resize(causes, self._size[::-1]), (0, 0), _SMOOTHING * min(self._size))
        nested = np.array([coarse & (heat > level * heat.max()) for level in _LEVELS])
        enough = self._shares(concept, self._losses(nested)[:, concept]) >= _ENOUGH_OF_BANDS
        return np.asarray(nested[enough.argmax()]) if enough.any() else coarse

    def _shares(self, concept: int, losses: Floats) -> Floats:
        """How much of a concept's response each mask takes."""
        cells = self._cells[concept]
        return np.asarray(losses[:, cells].sum(1) / self._maps[concept].numpy()[cells].sum())

    def _spots(self, concept: int, coarse: Bools) -> Iterator[Bools]:
        """Small patches, cut along the picture's own edges, that differ most from what is around them."""
        side, nearness = min(self._size), enlarged(self._maps[concept], self._size).sqrt().numpy()
        heat = cv2.GaussianBlur(self._contrast, (0, 0), _SMOOTHING * side)
        down, across = np.indices(self._size)
        margin = np.ones([2 * round(_MARGIN * side) + 1] * 2, np.uint8)
        for _ in range(_SPOTS):
            y, x = np.unravel_index((heat * nearness).argmax(), self._size)
            near = np.maximum(abs(down - y), abs(across - x)) <= _REACH * side
            pieces = cv2.connectedComponents((near & (heat >= heat[y, x] / 2)).astype(np.uint8))[1]
            spot = cv2.dilate((pieces == pieces[y, x]).astype(np.uint8), margin) > 0
            nearness[spot | near] = 0
            # One that spills out of its reach has no edge of its own, and would be drawn as a square.
            yield spot & coarse if (spot & ~near).any() else spot

    @cached_property
    def _contrast(self) -> Floats:
        """Each pixel's distance from the median of about a tenth of the picture around it."""
        planes = self._input.float().numpy()
        small = (cv2.resize(plane, (16, 16), interpolation=cv2.INTER_AREA) for plane in planes)
        usual = np.array([cv2.resize(cv2.medianBlur(plane, 5), self._size[::-1]) for plane in small])
        return np.asarray(np.abs(planes - usual).sum(0))

    @cached_property
    def _band_losses(self) -> list[Floats]:
        """For each axis, what each cell loses under both of the bands that cover a step."""
        found = []
        for positions, length in zip(np.indices(self._size), self._size, strict=True):
            steps = positions * _STEPS // length
            losses = self._losses([(steps == step) | (steps == step + 1) for step in range(_STEPS - 1)])
            losses = np.concatenate([losses[:1], losses, losses[-1:]])
            found.append(np.minimum(losses[:-1], losses[1:]))
        return found

    def _losses(self, masks: Sequence[Bools] | Bools) -> Floats:
        """Masks x concepts x cells."""
        layer_maps = self._classifier.run(hidden(self._input, mask) for mask in masks)[0]
        return (self._maps - self._projection(layer_maps)).relu().numpy()


def _best_spots(spots: Bools, shares: Floats) -> list[int]:
    """The spots that take most. One that overlaps a better or smaller one only borrows its effect."""
    best: list[int] = []
    for at in np.argsort(-shares + 5 * spots.mean((1, 2))).tolist():
        if shares[at] >= 0.8 * shares.max() and not (spots[best] & spots[at]).any():
            best.append(at)
    return best
