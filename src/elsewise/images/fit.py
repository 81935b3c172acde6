"""One pass over the images: fit concepts on a bounded sample, then stream the rest into a table."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import torch

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.concepts.activations import ActivationReader, Sample, in_turns
from elsewise.images.concepts.discovery import Discovery, discover
from elsewise.images.concepts.projection import Projection, masks
from elsewise.images.concepts.single_maps import choose_maps
from elsewise.images.contours import Contours
from elsewise.images.data.chunks import chunked
from elsewise.images.data.collection import Collection
from elsewise.images.data.geometry import View
from elsewise.images.data.labels import near_chance, unmatched
from elsewise.images.data.splits import for_rules
from elsewise.images.measurements.concept_columns import ConceptColumns, Traits
from elsewise.images.measurements.contour_columns import ContourColumns
from elsewise.images.measurements.extractor import Extractor
from elsewise.images.measurements.zones import ANYWHERE, THIRDS, Box, usual_place
from elsewise.images.models.adapters import ModelOptions, open_classifier
from elsewise.images.models.classifier import Activations, Classifier
from elsewise.images.models.layer_pairs import usual_pair
from elsewise.images.state import FittedState, Measured
from elsewise.images.training.frozen_stages import cached_stages
from elsewise.images.training.network import TunedNetwork
from elsewise.results.concepts import Concept

_SAMPLE_IMAGES, _SAMPLE_CELLS = 3000, 250_000
"""More change the concepts little, and with 512 channels these fill 0.5 GB of disk."""
_KEPT_MAPS = 400
"""Up to this many test images keep their concept maps. In a larger set, a report's passes hardly count."""
_FEW_CELLS = 12
"""A point gives a region of up to this size, since each cell also sees its neighbours' patches."""
_CONTOUR_IMAGES, _PLACE_IMAGES = 1500, 1000
"""Enough to see every common place of a contour, and the usual place of a concept."""


@dataclass(frozen=True)
class FitOptions:
    """How concepts are found and measured. `contours` is None for the default method."""

    contours: Contours | None
    count: int | None
    refine: bool
    zones: dict[str, Box] | None
    fourier: bool
    n_jobs: int
    seed: int


def fit(model: Any, collection: Collection, given: ModelOptions, options: FitOptions) -> FittedState:
    """Every image goes through the CNN once."""
    parts = for_rules(collection, model.record.seen if isinstance(model, TunedNetwork) else (), options.seed)
    classifier = open_classifier(model, collection, given)
    if given.layer is None and not options.contours:
        classifier = classifier.at(usual_pair(classifier.network.candidates))
    classes, skipped = classifier.scores.classes, collection.skipped
    labels = classifier.scores.truth(collection.labels, indexed=given.label is None)
    reader = _reader(model, classifier, collection, options)
    sample = Sample.take(reader, _sampled(classifier, collection, parts.fit, options.seed))
    if options.contours:
        own = [labels[row] for row in sample.rows]
        extractor, concepts = _contour_extractor(classifier, sample, own, options.contours, options)
    else:
        found = discover(
            classifier, sample, options.count, options.refine, given.layer is not None, options.seed
        )
        classifier, sample, (extractor, concepts) = found.classifier, found.sample, _extractor(found, options)
        if classifier is not reader.classifier:
            reader = _reader(model, classifier, collection, options)
    table, probabilities, maps = _measure_all(reader, sample, extractor)
    measured = Measured(collection.sources, labels, table, probabilities, parts, collection.families, maps)
    doubts = near_chance(labels, measured.probabilities, classifier.outcome)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    notes = (*doubts, *unmatched(collection.labels, labels, classes), *collection.notes)
    weights = classifier.network.digest(model)
    return FittedState(
        model, weights, classifier, extractor, concepts, measured, skipped, notes, options.seed
    )


def _reader(
    model: Any, classifier: Classifier, collection: Collection, options: FitOptions
) -> ActivationReader:
    return ActivationReader(
        classifier, collection, cached_stages(model, classifier, collection), options.n_jobs
    )


def _measure_all(
    reader: ActivationReader, sample: Sample, extractor: Extractor
) -> tuple[pd.DataFrame, Floats, dict[int, torch.Tensor]]:
    """The table is filled in place, since with many classes it is the largest thing in memory."""
    measure, count = partial(_measured, extractor, reader.classifier), len(reader.collection)
    columns = measure(False, sample.activations(np.arange(1)))[0].columns
    values = np.empty((count, len(columns)), np.float32)
    probabilities, kept = np.empty((count, sample.probabilities.shape[1])), dict[int, torch.Tensor]()
    sampled = (
        (sample.rows[at], measure(False, sample.activations(at)))
        for at in chunked(np.arange(len(sample.rows)))
    )
    rest = np.setdiff1d(np.arange(count), sample.rows)
    others = reader.each(partial(measure, len(rest) <= _KEPT_MAPS), rest, "Measuring the other images")
    for rows, (table, outputs, maps) in chain(sampled, others):
        values[rows], probabilities[rows] = table, outputs
        kept.update(zip(rows.tolist(), maps, strict=False))
    return pd.DataFrame(values, columns=columns, copy=False), probabilities, kept


def _measured(
    extractor: Extractor, classifier: Classifier, with_maps: bool, activations: Activations
) -> tuple[pd.DataFrame, Floats, list[torch.Tensor]]:
    maps = list(extractor.projection(activations.maps)) if with_maps else []
    return extractor.table(classifier, activations), activations.probabilities, maps


def _sampled(classifier: Classifier, collection: Collection, rows: Ints, seed: int) -> Ints:
    """A bounded draw in which the labels take turns, so that a rare class is there in full."""
    most = min(
        _SAMPLE_IMAGES, _SAMPLE_CELLS // (prod(classifier.cells) * (4 if classifier.coarse_channels else 1))
    )
    return in_turns(np.random.default_rng(seed).permutation(rows), collection.labels)[:most]


def _extractor(found: Discovery, options: FitOptions) -> tuple[Extractor, tuple[Concept, ...]]:
    ids = [f"c{number + 1}" for number in range(len(found.importance))]
    regions = _regions(found.sample, found.projection)
    places = _places(found.classifier, found.sample, regions, options.zones)
    labels = [found.classifier.scores.classes[at] for at in found.classes]
    traits = {
        concept: Traits(name=name, label=label, small=found.on_plain and _cells_in(own, found) <= _FEW_CELLS)
        for concept, name, label, own in zip(ids, _names(labels, places), labels, regions, strict=True)
    }
    columns = ConceptColumns(ids=ids, zones=options.zones, fourier=options.fourier, traits=traits)
    return Extractor(found.projection, columns), _concepts(columns, places, found.importance, found.likeness)


def _contour_extractor(
    classifier: Classifier, sample: Sample, labels: Sequence[Any], contours: Contours, options: FitOptions
) -> tuple[Extractor, tuple[Concept, ...]]:
    positions = {label: at for at, label in enumerate(classifier.scores.classes)}
    targets = [positions.get(label, own) for label, own in zip(labels, sample.decisions, strict=True)]
    projection, numbers, importance = choose_maps(sample, np.array(targets), options.count, contours)
    ids, (_, height, width) = list(map(str, numbers)), classifier.input_shape
    columns = ContourColumns(ids=ids, options=contours, size=(height, width), fourier=options.fourier)
    columns = columns.with_names_from(sample.through(projection)[:_CONTOUR_IMAGES], projection.thresholds)
    places = _places(classifier, sample, _regions(sample, projection), options.zones)
    return Extractor(projection, columns), _concepts(columns, places, importance, np.ones(len(ids)))


def _concepts(
    columns: ConceptColumns | ContourColumns, places: Sequence[str], importance: Floats, likeness: Floats
) -> tuple[Concept, ...]:
    return tuple(
        Concept(name, columns.plain_name(name, place), place, float(share), float(like))
        for name, place, share, like in zip(columns.ids, places, importance, likeness, strict=True)
    )


def _regions(sample: Sample, projection: Projection) -> Bools:
    """Concepts x images x height x width."""
    rows = np.arange(min(len(sample.maps), _PLACE_IMAGES))
    return sample.through(lambda maps: masks(projection, projection(maps)), rows).numpy().swapaxes(0, 1)


def _cells_in(regions: Bools, found: Discovery) -> float:
    """The size of a concept's usual region."""
    areas = regions.mean((1, 2)) * found.projection.appearance.usual[..., 0].numel()
    return float(np.median(areas[areas > 0])) if areas.any() else 0


def _places(
    classifier: Classifier, sample: Sample, regions: Bools, zones: Mapping[str, Box] | None
) -> list[str]:
    view = classifier.view(sample.sizes[0]) if zones else View()
    return [
        (usual_place(own, zones, view) if zones else None) or usual_place(own, THIRDS, View()) or ANYWHERE
        for own in regions
    ]


def _names(labels: Sequence[Any], places: Sequence[str]) -> list[str]:
    """Such as "crack pattern", or "male pattern 2 (bottom)" if the class has several and this has a place."""
    names = []
    for at, (label, place) in enumerate(zip(labels, places, strict=True)):
        number = f" {labels[: at + 1].count(label)}" if labels.count(label) > 1 else ""
        names.append(f"{label} pattern{number}" + ("" if place == ANYWHERE else f" ({place})"))
    return names
