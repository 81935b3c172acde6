"""A CNN with its preprocessing and its classes: images in, maps and class probabilities out."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image
from torch import nn
from torch.nn.functional import adaptive_avg_pool2d

from elsewise import progress
from elsewise.arrays import Floats
from elsewise.errors import ElsewiseError
from elsewise.images.geometry import View, find_view
from elsewise.images.network import Network
from elsewise.images.onnx_network import OnnxNetwork
from elsewise.images.preprocessing import Transform, batches, stacked, to_input
from elsewise.images.scores import Scores
from elsewise.images.sources import Source, content
from elsewise.images.torch_network import TorchNetwork

_MOST_CELLS = 16
"""Finer maps are averaged down to this many cells a side. Sharpening brings the detail back."""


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
        self._views: dict[tuple[int, int], View] = {}

    def view(self, size: tuple[int, int]) -> View:
        """What the network sees of a file of this width and height."""
        if size not in self._views:
            self._views[size] = find_view(self.transform, size)
        return self._views[size]

    def run(self, inputs: Iterable[torch.Tensor]) -> tuple[torch.Tensor, Floats]:
        """Maps and class probabilities for any number of prepared inputs."""
        all_maps, outputs = [], []
        for batch in stacked(inputs):
            maps, output = self.network.run(batch)
            if not (maps.isfinite().all() and (output < torch.inf).all()):
                raise ElsewiseError("The model returned NaN or infinity. Check its weights and preprocess=.")
            all_maps.append(maps if maps.shape[2:] == self.cells else adaptive_avg_pool2d(maps, self.cells))
            outputs.append(output)
        return torch.cat(all_maps), self.scores.probabilities(torch.cat(outputs))

    def stream(self, sources: Sequence[Source], title: str) -> Iterator[tuple[torch.Tensor, Floats]]:
        """`run` over images, a batch at a time."""
        with progress.step(title, len(sources)) as advance:
            for batch in batches(sources, self.transform):
                yield self.run(batch)
                advance(len(batch))

    def probabilities(self, sources: Sequence[Source]) -> Floats:
        """One column per class."""
        parts = [self.run(batch)[1] for batch in batches(sources, self.transform)]
        return np.concatenate([np.empty((0, len(self.scores.classes))), *parts])

    def labels(self, probabilities: Floats) -> Any:
        """The CNN's own label for each row."""
        classes = self.scores.classes
        mixed = len({type(label) for label in classes}) > 1
        return np.array(classes, dtype=object if mixed else None)[self.outcome.decide(probabilities)]


def open_network(
    model: Any, transform: Transform | None, example: Source, layer: Any
) -> tuple[Network, Transform | None]:
    """Wrap a model and try it on one image. A model that takes one channel is given grey pictures."""
    kind = kind_of(model)
    first = to_input(example, transform)
    if not torch.equal(first, to_input(example, transform)) or _is_random(transform):
        raise ElsewiseError(
            "The preprocessing is random, as in training. Pass the one for evaluation, without augmentation."
        )
    attempts = [transform]
    if transform is not None and isinstance(content(example), Image.Image):
        attempts.append(partial(_in_grey, transform))
    errors = []
    for attempt in attempts:
        try:
            return kind(model, to_input(example, attempt)[None], layer), attempt
        except ElsewiseError:
            raise
        # The user's own code and ONNX Runtime may raise anything.
        except Exception as error:
            errors.append(error)
    cause = " ".join(str(errors[0]).split())[:200].rstrip(".")
    raise ElsewiseError(
        f"The model failed on an input of shape {tuple(first.shape)}: {cause}. Check preprocess=."
    ) from errors[0]


def kind_of(model: Any) -> type[TorchNetwork | OnnxNetwork]:
    """The wrapper that runs this model."""
    if isinstance(model, nn.Module):
        return TorchNetwork
    if isinstance(model, str | PathLike | bytes | onnx.ModelProto | onnxruntime.InferenceSession):
        return OnnxNetwork
    raise ElsewiseError(f"The model is a {type(model).__name__}. Pass a torch module or an ONNX file.")


def _is_random(transform: Transform | None) -> bool:
    """A coin flip repeats itself half the time, so torchvision's random steps are also known by name."""
    return any(type(step).__name__.startswith("Random") for step in getattr(transform, "transforms", ()))


def _in_grey(transform: Transform, image: Image.Image) -> Any:
    return transform(image.convert("L"))
