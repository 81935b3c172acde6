"""A CNN with its preprocessing and its classes: images in, maps and class probabilities out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError
from elsewise.images.data.chunks import ahead, chunked
from elsewise.images.data.geometry import View, find_view
from elsewise.images.data.preprocessing import Transform, prepared
from elsewise.images.data.sources import Size, Source, content, size_of
from elsewise.images.models.network import Network, run_in_batches
from elsewise.images.models.outputs import Scores

_MOST_CELLS = 16
"""Finer maps are averaged down to this many cells a side. Sharpening brings the detail back."""


@dataclass(frozen=True)
class Activations:
    """Some images after the CNN."""

    maps: torch.Tensor
    probabilities: Floats
    sizes: Sequence[Size]


class Classifier:
    """Everything that runs the user's model goes through here.

    `input_shape` is that of a typical input. Maps always come with the cells that such an input gives.
    """

    def __init__(
        self, network: Network, transform: Transform | None, scores: Scores, input_shape: tuple[int, ...]
    ) -> None:
        self.network, self.transform, self.scores = network, transform, scores
        self.input_shape, self.outcome = input_shape, scores.outcome
        _, _, height, width = network.run(torch.zeros(1, *input_shape))[0].shape
        self.cells = min(height, _MOST_CELLS), min(width, _MOST_CELLS)
        self._views: dict[Size, View] = {}

    def view(self, size: Size) -> View:
        """What the network sees of a file of this width and height."""
        if size not in self._views:
            self._views[size] = find_view(self.transform, size) if size else View()
        return self._views[size]

    def run(self, inputs: Iterable[torch.Tensor]) -> tuple[torch.Tensor, Floats]:
        """Maps and class probabilities for any number of prepared inputs."""
        all_maps, outputs = [], []
        for maps, output in run_in_batches(self.network, inputs):
            if not (maps.isfinite().all() and (output < torch.inf).all()):
                raise ElsewiseError(
                    "The model returned NaN or infinity. Check its weights and ", Argument("preprocess"), "."
                )
            all_maps.append(maps if maps.shape[2:] == self.cells else adaptive_avg_pool2d(maps, self.cells))
            outputs.append(output)
        return torch.cat(all_maps), self.scores.probabilities(torch.cat(outputs))

    def activations(self, sources: Sequence[Source]) -> Activations:
        """`run` over a chunk of images, which are decoded in threads meanwhile."""
        sizes = []

        def inputs() -> Iterator[torch.Tensor]:
            for tensor, size in ahead(self._decoded, sources):
                sizes.append(size)
                yield tensor

        return Activations(*self.run(inputs()), sizes)

    def probabilities(self, sources: Sequence[Source]) -> Floats:
        """One column per class."""
        parts = [self.activations(chunk).probabilities for chunk in chunked(sources)]
        return np.concatenate([np.empty((0, len(self.scores.classes))), *parts])

    def labels(self, probabilities: Floats) -> Any:
        """The CNN's own label for each row."""
        classes = self.scores.classes
        mixed = len({type(label) for label in classes}) > 1
        return np.array(classes, dtype=object if mixed else None)[self.outcome.decide(probabilities)]

    def _decoded(self, source: Source) -> tuple[torch.Tensor, Size]:
        image = content(source)
        return prepared(image, self.transform), size_of(image)
