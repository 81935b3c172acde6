"""Whatever the user gives as a model becomes a classifier that has run on some images."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Any

import torch
from PIL import Image
from torch import nn

from elsewise.errors import Argument, ElsewiseError, require
from elsewise.images.data.collection import Collection
from elsewise.images.data.preprocessing import Transform, to_input
from elsewise.images.data.sources import Source, content
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.network import Network, run_in_batches
from elsewise.images.models.outputs import Output, read_scores
from elsewise.images.models.torch_network import TorchNetwork

_PROBED = 8
"""Images whose outputs show what kind of output the model gives."""


@dataclass(frozen=True)
class ModelOptions:
    """What the user says about the model. `ImageExplainer` has options of the same names."""

    preprocess: Transform | None
    classes: Sequence[Any] | None
    label: Any
    output: Output | None
    threshold: float | None
    layer: Any
    device: torch.device


def open_classifier(model: Any, collection: Collection, options: ModelOptions) -> Classifier:
    """Wrap a model, and learn from some of the images how its output is to be read."""
    sources = collection.sources
    network, transform = open_network(model, options.preprocess, sources[0], options.layer, options.device)
    probed = [to_input(source, transform) for source in sources[:: len(sources) // _PROBED]]
    scores = read_scores(
        torch.cat([raw for _, raw in run_in_batches(network, probed)]),
        model,
        output=options.output or ("logits" if network.gives_logits else None),
        classes=options.classes,
        labels=collection.labels,
        label=options.label,
        threshold=options.threshold,
    )
    return Classifier(network, transform, scores, tuple(probed[0].shape))


def open_network(
    model: Any, transform: Transform | None, example: Source, layer: Any, device: torch.device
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
            return kind(model, to_input(example, attempt)[None], layer, device), attempt
        except ElsewiseError:
            raise
        # The user's own code and ONNX Runtime may raise anything.
        except Exception as error:
            errors.append(error)
    cause = " ".join(str(errors[0]).split())[:200].rstrip(".")
    raise ElsewiseError(
        f"The model failed on an input of shape {tuple(first.shape)}: {cause}. Check ",
        Argument("preprocess"),
        ".",
    ) from errors[0]


def kind_of(model: Any) -> type[Network]:
    """The wrapper that runs this model."""
    if isinstance(model, nn.Module):
        return TorchNetwork
    # ONNX Runtime comes late to each new Python, so it is imported only for those who need it.
    if isinstance(model, str | PathLike | bytes) or type(model).__module__.startswith("onnx"):
        require("onnxruntime", "onnxruntime")
        from elsewise.images.models.onnx_network import OnnxNetwork

        return OnnxNetwork
    raise ElsewiseError(f"The model is a {type(model).__name__}. Pass a torch module or an ONNX file.")


def _is_random(transform: Transform | None) -> bool:
    """A coin flip repeats itself half the time, so torchvision's random steps are also known by name."""
    return any(type(step).__name__.startswith("Random") for step in getattr(transform, "transforms", ()))


def _in_grey(transform: Transform, image: Image.Image) -> Any:
    return transform(image.convert("L"))
