"""Whatever the user gives as a model becomes a classifier that has run on some images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError, require
from elsewise.images.data.collection import Collection
from elsewise.images.data.glances import Glances
from elsewise.images.data.inventory import own_loader
from elsewise.images.data.pixels import Form, Pixels, has_bands_last
from elsewise.images.data.preprocessing import Loader, Pipeline, Transform
from elsewise.images.data.sources import Source
from elsewise.images.models import hub
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.devices import in_pieces
from elsewise.images.models.network import Network
from elsewise.images.models.outputs import Classes, Stated, find_picks, read_scores
from elsewise.images.models.torch_network import TorchNetwork, unwrapped
from elsewise.mlflow_models import unpacked
from elsewise.readout import OutputChoice, Pick, as_matrix, parse_choice

_PROBED, _PROBED_FOR_ONE = 4, 64
"""Images whose outputs show what kind they are. A single number takes more: its sign and spread count."""
_REPEATS = 3
_CHECK = "Check ", Argument("preprocess"), "."


@dataclass(frozen=True)
class ModelOptions:
    """What the user says about the model. `ImageExplainer` has options of the same names."""

    pipeline: Pipeline
    classes: Classes | None
    label: Any
    output: OutputChoice
    threshold: float | None
    layer: Any
    device: torch.device


def as_model(model: Any) -> Any:
    """The model itself, also where the user gives its name or an MLflow model."""
    return hub.fetch(model) if hub.is_model_name(model) else unpacked(model)


def pipeline_for(model: Any, images: Any, preprocess: Transform | None, loader: Loader | None) -> Pipeline:
    """The user's own steps, or else those that the Dataset or the model brings."""
    is_dataset = isinstance(images, torch.utils.data.Dataset)
    loader, of_model = loader or own_loader(images), hub.own_transform(unwrapped(model))
    of_dataset = _transform_of(images) if is_dataset and not hasattr(model, "record") else None
    takes_bytes = is_dataset and preprocess is None and (of_dataset is not None or of_model is None)
    transform = next((each for each in (preprocess, of_dataset, of_model) if each is not None), None)
    return Pipeline(transform, loader, takes_bytes=takes_bytes, kept=Glances())


def _transform_of(dataset: Any) -> Transform | None:
    if isinstance(dataset, torch.utils.data.Subset) and not hasattr(dataset, "transform"):
        return _transform_of(dataset.dataset)
    return getattr(dataset, "transform", None)


def open_classifier(model: Any, collection: Collection, options: ModelOptions) -> Classifier:
    """Wrap a model, and learn from some of the images how its output is to be read."""
    inner = unwrapped(model)
    levels = {**collection.levels, **getattr(getattr(inner, "record", None), "levels", {})}
    pipeline = replace(options.pipeline, levels=levels)
    network, pipeline = open_network(model, pipeline, collection.sources[0], options.layer, options.device)
    example = pipeline.input(collection.sources[0])
    said = network.run_layers(example[None], [])[1]
    stated = Stated(
        *parse_choice(options.output), options.classes, options.label, options.threshold, collection.labels
    )
    stated = replace(stated, picks=find_picks(said, inner, stated))
    first = as_matrix(said, 1, stated.picks)[0]
    count = _PROBED_FOR_ONE if first.shape[1] == 1 or options.label is not None else _PROBED
    sample = _outputs(network, pipeline, _spread_over(collection, count), stated.picks)
    linear = network.is_linear(torch.from_numpy(first))
    return Classifier(network, pipeline, read_scores(sample, linear, inner, stated), tuple(example.shape))


def _spread_over(collection: Collection, count: int) -> list[Source]:
    """Images from all over the set, and the last of each of two labels however rare."""
    lasts = list({label: row for row, label in enumerate(collection.labels)}.values())
    rows = {*np.linspace(0, len(collection) - 1, count).astype(int), *(lasts if len(lasts) == 2 else ())}
    return [collection.sources[row] for row in sorted(rows)]


def _outputs(
    network: Network, pipeline: Pipeline, sources: Sequence[Source], picks: Sequence[Pick]
) -> Floats:
    def run(batch: torch.Tensor) -> Floats:
        return as_matrix(network.run_layers(batch, [])[1], len(batch), picks)[0]

    batches = pipeline.batches(sources, network.batch_values)
    return np.concatenate([part for batch in batches for part in in_pieces(run, batch)])


def open_network(
    model: Any, pipeline: Pipeline, example: Source, layer: Any, device: torch.device
) -> tuple[Network, Pipeline]:
    """Wrap a model and try it on one image. A model that takes one channel is given grey pictures."""
    kind, errors, shapes = kind_of(model), [], []
    for attempt, pixels in _attempts(pipeline, pipeline.load(example)):
        for opener in (partial(kind, channels_last=True), kind):
            try:
                given = attempt.as_given(pixels)
                if opener is not kind and not (kind is TorchNetwork and has_bands_last(given.shape)):
                    continue
                _require_repeatable(attempt, pixels, given)
                shapes.append(f"{tuple(given.shape)} and type {str(given.dtype).removeprefix('torch.')}")
                return opener(model, attempt.prepare(pixels)[None], layer, device), attempt
            except ElsewiseError:
                raise
            # The user's own code and ONNX Runtime may raise anything.
            except Exception as error:
                errors.append(error)
    what = f"The model failed on an input of shape {shapes[0]}" if shapes else "The preprocessing failed"
    cause = " ".join(str(errors[0]).split())[:200].rstrip(".")
    raise ElsewiseError(f"{what}: {cause}. ", *_CHECK) from errors[0]


def _attempts(pipeline: Pipeline, pixels: Pixels) -> Iterator[tuple[Pipeline, Pixels]]:
    """The image as it is, and then in grey. A Dataset's one-channel input says that files are to be grey."""
    grey = replace(pipeline, form=Form("picture", "L"), kept=Glances())
    if pixels.ready and pipeline.transform is not None:
        yield grey if pixels.array.shape[2] == 1 else pipeline, pixels
        return
    yield replace(pipeline, form=Form.of(pixels)), pixels
    if isinstance(pixels.value, Image.Image) and pipeline.loader is None:
        yield grey, grey.form.holding(pixels.picture)


def kind_of(model: Any) -> Any:
    """The class of `Network` that runs this model."""
    if isinstance(model, nn.Module):
        return TorchNetwork
    # ONNX Runtime comes late to each new Python, so it is imported only for those who need it.
    if isinstance(model, str | PathLike | bytes) or type(model).__module__.startswith("onnx"):
        require("onnxruntime", "onnxruntime")
        from elsewise.images.models.onnx_network import OnnxNetwork

        return OnnxNetwork
    raise ElsewiseError(
        f"The model is a {type(model).__name__}. "
        "Pass a torch module or an ONNX file, or a pretrained model's name."
    )


def _require_repeatable(pipeline: Pipeline, pixels: Pixels, first: torch.Tensor) -> None:
    """A coin flip often repeats itself, so random steps are also known by their names and their chances."""
    steps = getattr(pipeline.transform, "transforms", ())
    chancy = any(type(step).__name__.startswith("Random") or 0 < getattr(step, "p", 1) < 1 for step in steps)
    if chancy or not all(
        first.equal(pipeline.as_given(pixels)) or first.isnan().any() for _ in range(_REPEATS)
    ):
        raise ElsewiseError(
            "The preprocessing is random, as in training. Pass the one for evaluation, without augmentation.",
            parameter="preprocess",
        )
