"""An explainer's fitted state as JSON and safetensors."""

from collections.abc import Mapping
from dataclasses import is_dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from PIL import Image
from pydantic import BaseModel, Field, PositiveInt
from safetensors.numpy import load, save
from torchvision.datasets.folder import default_loader

from elsewise.errors import Argument, ElsewiseError
from elsewise.images.concepts.projection import (
    PER_CONCEPT,
    Appearance,
    ClassMaps,
    ConceptProjection,
    LinearProjection,
    Projection,
    Rectifier,
)
from elsewise.images.data.pixels import Form, Pixels
from elsewise.images.data.preprocessing import Loader, Pipeline, Preprocess, Transform
from elsewise.images.data.sources import Source, name_of
from elsewise.images.measurements.concept_columns import ConceptColumns
from elsewise.images.measurements.contour_columns import ContourColumns
from elsewise.images.measurements.extractor import Extractor
from elsewise.images.models.adapters import as_model, kind_of, open_network, pipeline_for
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.devices import choose_device
from elsewise.images.models.outputs import Scores
from elsewise.images.state import FittedState, Measured
from elsewise.images.training.network import TunedNetwork
from elsewise.results.concepts import Concept
from elsewise.rules import Partition
from elsewise.store import Saved

_CARD = Image.merge(
    "RGB", [Image.linear_gradient("L"), Image.radial_gradient("L"), Image.linear_gradient("L").rotate(90)]
).resize((320, 256))


class _Record(BaseModel):
    weights: str
    layer: str
    preprocess: Preprocess | None
    input_shape: tuple[int, ...]
    cells: tuple[PositiveInt, PositiveInt] | None = None
    takes_tensors: bool
    scores: Scores
    signed: bool
    measures: ConceptColumns | ContourColumns = Field(discriminator="method")
    concepts: list[Concept]
    columns: list[str]
    sources: list[str]
    labels: list[Any]
    skipped: dict[str, str]
    notes: list[str]
    seed: int
    model_name: str | None = None
    loader: Literal["none", "torchvision", "own"] = "none"
    levels: dict[str, tuple[float, float]] = {}
    form: Form | None = None
    takes_bytes: bool = False


def files_of(state: FittedState) -> dict[str, bytes]:
    """What `save` writes. A fine-tuned network goes in too; a user's own model is known by its checksum."""
    classifier, projection, measured = (
        state.classifier,
        state.extractor.projection,
        state.measured,
    )
    pipeline = classifier.pipeline
    record = _Record(
        weights=state.weights,
        layer=classifier.network.layer,
        preprocess=pipeline.transform if isinstance(pipeline.transform, Preprocess) else None,
        input_shape=classifier.input_shape,
        cells=classifier.cells,
        takes_tensors=pipeline.transform is None,
        scores=classifier.scores,
        signed=isinstance(projection, LinearProjection) and projection.rectifier.signed,
        measures=state.extractor.measures,
        concepts=list(state.concepts),
        columns=list(measured.table),
        sources=[_absolute(source, row) for row, source in enumerate(measured.sources)],
        labels=list(measured.labels),
        skipped=dict(state.skipped),
        notes=list(state.notes),
        seed=state.seed,
        model_name=getattr(state.model, "hub_name", None),
        loader="torchvision" if pipeline.loader is default_loader else "own" if pipeline.loader else "none",
        levels=dict(pipeline.levels),
        form=pipeline.form,
        takes_bytes=pipeline.takes_bytes,
    )
    arrays = {
        **_arrays_of(projection),
        "table": measured.table,
        "probabilities": measured.probabilities,
        "families": measured.families,
        "test_card": _test_card(pipeline),
        **vars(measured.parts),
    }
    return {
        "explainer.json": record.model_dump_json().encode(),
        "explainer.safetensors": save(
            {name: np.ascontiguousarray(values) for name, values in arrays.items()}
        ),
        **(state.model.files() if isinstance(state.model, TunedNetwork) else {}),
    }


def state_in(saved: Saved, model: Any, preprocess: Transform | None, loader: Loader | None) -> FittedState:
    """The fitted state in a saved folder. Other weights or other preprocessing are refused."""
    record = _Record.model_validate_json(saved.files["explainer.json"])
    model = as_model(record.model_name if model is None else model)
    if model is None and "network.json" not in saved.files:
        raise ElsewiseError(
            "This explainer was saved without its CNN. Pass the same one again, as ", Argument("model"), "."
        )
    model = TunedNetwork.from_files(saved.files) if model is None else model
    arrays = load(saved.files["explainer.safetensors"])
    classifier = _classifier(record, model, preprocess, loader, arrays["test_card"])
    extractor = Extractor(_projection(arrays, record.signed), record.measures)
    measured = Measured(
        sources=[Path(source) for source in record.sources],
        labels=record.labels,
        table=pd.DataFrame(arrays["table"], columns=record.columns),
        probabilities=arrays["probabilities"],
        parts=Partition(arrays["fit"], arrays["validation"], arrays["held_out"]),
        families=arrays.get("families", np.arange(len(record.sources))),
    )
    concepts, notes = tuple(record.concepts), tuple(record.notes)
    state = FittedState(
        model, record.weights, classifier, extractor, concepts, measured, record.skipped, notes, record.seed
    )
    _check_parts_fit(state, _example(record))
    return state


def _arrays_of(part: Any) -> dict[str, torch.Tensor]:
    """The tensors of a projection and of its parts, whose fields all have different names."""
    arrays = {}
    for name, value in vars(part).items():
        if isinstance(value, torch.Tensor):
            arrays[name] = value
        elif is_dataclass(value):
            arrays |= _arrays_of(value)
    return arrays


def _projection(arrays: Mapping[str, Any], signed: bool) -> Projection:
    def tensors(*names: str) -> dict[str, Any]:
        return {name: torch.tensor(arrays[name]) for name in names}

    if "prototypes" not in arrays:
        rectifier = Rectifier(signed=signed, **tensors("centre", "spread"))
        return LinearProjection(rectifier, **tensors("weights", "bias", "thresholds"))
    return ConceptProjection(
        ClassMaps(**tensors("weights", "context_weights", "bias")),
        Appearance(**tensors("axes", "usual")),
        **tensors("prototypes", *PER_CONCEPT),
    )


def _check_parts_fit(state: FittedState, example: Source) -> None:
    """Parts that do not belong together should fail at loading, and not at some later call."""
    classifier, extractor, measured = state.classifier, state.extractor, state.measured
    count, ids, classes = len(measured.sources), extractor.measures.ids, len(set(classifier.scores.classes))
    rows, trial = np.concatenate(list(vars(measured.parts).values())), classifier.activations([example])
    fits = {
        "rows": len(measured.table) == len(measured.labels) == len(measured.families) == count,
        "held-out rows": rows.dtype.kind == "i" and ((rows >= 0) & (rows < count)).all(),
        "classes": (count, classes) == measured.probabilities.shape == (count, trial.probabilities.shape[1]),
        "concepts": [concept.id for concept in state.concepts] == ids
        and extractor.projection.thresholds.shape
        == extractor.projection(trial.maps).shape[1:2]
        == (len(ids),)
        and list(extractor.traits or ids) == ids
        and all(each.label in classifier.scores.classes for each in extractor.traits.values()),
        "measurements": list(extractor.table(classifier, trial)) == list(measured.table),
    }
    if unfit := [part for part, sound in fits.items() if not sound]:
        raise ValueError(f"its {unfit[0]} do not fit the rest")


def _example(record: _Record) -> Source:
    form = record.form or Form()
    if not record.takes_tensors:
        return form.holding(_CARD)
    return Pixels(
        np.zeros(form.shape, form.type) if record.form else torch.zeros(record.input_shape), ready=True
    )


def _classifier(
    record: _Record, model: Any, preprocess: Transform | None, loader: Loader | None, test_card: Any
) -> Classifier:
    if record.loader == "own" and loader is None:
        raise ElsewiseError(
            "This explainer read its files with your own loader. Pass it again, as ", Argument("loader"), "."
        )
    pipeline = pipeline_for(
        model,
        None,
        preprocess or record.preprocess,
        default_loader if record.loader == "torchvision" and not loader else loader,
    )
    transform = preprocess if record.takes_tensors else pipeline.transform
    pipeline = replace(pipeline, transform=transform, levels=record.levels, takes_bytes=record.takes_bytes)
    if kind_of(model).digest(model) != record.weights:
        raise ElsewiseError(
            "The model's weights differ from those that this explainer was fitted on. "
            "Pass the original model, or fit a new explainer."
        )
    network, pipeline = open_network(model, pipeline, _example(record), record.layer, choose_device())
    pipeline = replace(
        pipeline, form=record.form if record.form and not record.takes_tensors else pipeline.form
    )
    card = _test_card(pipeline)
    if not record.takes_tensors and (
        card.shape != test_card.shape or np.abs(card - test_card).max() > 0.02 * np.ptp(test_card)
    ):
        raise ElsewiseError(
            "preprocess differs from the one that this explainer was saved with. Pass that one."
        )
    return Classifier(network, pipeline, record.scores, record.input_shape, record.cells)


def _test_card(pipeline: Pipeline) -> Any:
    """What the preprocessing makes of one fixed picture, since the function itself cannot be stored."""
    return (
        np.zeros(1)
        if pipeline.transform is None
        else pipeline.prepare(pipeline.form.holding(_CARD)).float().numpy()
    )


def _absolute(source: Source, row: int) -> str:
    return str(Path(source).absolute()) if isinstance(source, str | PathLike) else name_of(source, row)
