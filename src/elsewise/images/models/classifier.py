"""A CNN with its preprocessing and its classes: images in, maps and class probabilities out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.functional import adaptive_avg_pool2d

from elsewise import progress
from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError
from elsewise.images.data.chunks import ahead
from elsewise.images.data.geometry import View, find_view
from elsewise.images.data.pixels import Size
from elsewise.images.data.preprocessing import Pipeline, stacked
from elsewise.images.data.sources import Source
from elsewise.images.models.devices import in_pieces
from elsewise.images.models.network import Network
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
        self,
        network: Network,
        pipeline: Pipeline,
        scores: Scores,
        input_shape: tuple[int, ...],
        cells: tuple[int, int] | None = None,
    ) -> None:
        self.network, self.pipeline, self.scores = network, pipeline, scores
        self.input_shape, self.outcome = input_shape, scores.outcome
        self.cells = cells or _cells(network.grid(network.layer))
        self.coarse_channels = sum(layer.channels for layer in network.parts(network.layer)[1:])
        """Those of the second of a pair of layers."""
        self._views: dict[Size, View] = {}

    def at(self, layer: str) -> "Classifier":
        """The same classifier, read at another of the network's candidates."""
        return Classifier(self.network.at(layer), self.pipeline, self.scores, self.input_shape)

    def view(self, size: Size) -> View:
        """What the network sees of a file of this width and height."""
        if size not in self._views:
            self._views[size] = find_view(self.pipeline, size) if size else View()
        return self._views[size]

    def run(self, inputs: Iterable[torch.Tensor]) -> tuple[torch.Tensor, Floats]:
        """Maps and class probabilities for any number of prepared inputs."""
        maps, probabilities = self.run_layers(inputs, [self.network.layer])
        return maps[self.network.layer], probabilities

    def run_layers(
        self, inputs: Iterable[torch.Tensor], layers: Sequence[str]
    ) -> tuple[dict[str, torch.Tensor], Floats]:
        """`run` for any of the network's candidates in one pass, or for none."""
        found: dict[str, list[torch.Tensor]] = {layer: [] for layer in layers}
        probabilities: list[Floats] = [np.empty((0, len(self.scores.classes)))]
        for batch in stacked(inputs, self.network.batch_values):
            for maps, scores in in_pieces(partial(self._run_batch, layers), batch):
                probabilities.append(scores)
                for layer in layers:
                    found[layer].append(maps[layer])
        return {layer: torch.cat(parts) for layer, parts in found.items()}, np.concatenate(probabilities)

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
        return self.run_layers(ahead(self.pipeline.input, sources), [])[1]

    def labels(self, probabilities: Floats) -> Any:
        """The CNN's own label for each row."""
        classes = self.scores.classes
        mixed = len({type(label) for label in classes}) > 1
        return np.array(classes, dtype=object if mixed else None)[self.outcome.decide(probabilities)]

    def answers(self, probabilities: Floats) -> Any:
        """What the model itself gives: `labels`, unless it gives an amount and there is no cut-off."""
        bare = self.scores.output == "amount" and self.scores.threshold is None
        return self.scores.amounts(probabilities) if bare else self.labels(probabilities)

    def _run_batch(
        self, layers: Sequence[str], batch: torch.Tensor
    ) -> tuple[dict[str, torch.Tensor], Floats]:
        progress.checkpoint()
        found, said = self.network.run_layers(batch, layers)
        probabilities = self.scores.probabilities(said, len(batch))
        if np.isnan(probabilities).any() or not all(maps.isfinite().all() for maps in found.values()):
            raise ElsewiseError(
                "The model returned NaN or infinity. Check its weights and ", Argument("preprocess"), "."
            )
        for layer, maps in found.items():
            cells = self.cells if layer == self.network.layer else _cells(self.network.grid(layer))
            if maps.shape[2:] != cells:
                found[layer] = adaptive_avg_pool2d(maps, cells)
        return found, probabilities

    def _decoded(self, source: Source) -> tuple[torch.Tensor, Size]:
        pixels = self.pipeline.glance(source)
        return self.pipeline.prepare(pixels), pixels.size


def _cells(grid: tuple[int, int]) -> tuple[int, int]:
    return min(grid[0], _MOST_CELLS), min(grid[1], _MOST_CELLS)
