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

from elsewise.arrays import Floats, Ints
from elsewise.images.concepts.activations import ActivationReader, Sample
from elsewise.images.concepts.discovery import choose_maps, discover
from elsewise.images.concepts.projection import Projection
from elsewise.images.contours import Contours
from elsewise.images.data.chunks import chunked
from elsewise.images.data.collection import Collection
from elsewise.images.data.geometry import View
from elsewise.images.data.labels import near_chance, unmatched
from elsewise.images.data.splits import for_rules
from elsewise.images.measurements.concept_columns import ConceptColumns
from elsewise.images.measurements.contour_columns import ContourColumns
from elsewise.images.measurements.extractor import Extractor
from elsewise.images.measurements.zones import THIRDS, Box, usual_place
from elsewise.images.models.adapters import ModelOptions, open_classifier
from elsewise.images.models.classifier import Activations, Classifier
from elsewise.images.state import FittedState, Measured
from elsewise.images.training.frozen_stages import cached_stages
from elsewise.images.training.network import TunedNetwork
from elsewise.results.concepts import Concept

_SAMPLE_IMAGES, _SAMPLE_CELLS = 4000, 300_000
"""More change the concepts little, and with 512 channels these fill 0.6 GB of disk."""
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
    classes, skipped = classifier.scores.classes, collection.skipped
    labels = classifier.scores.truth(collection.labels, indexed=given.label is None)
    reader = ActivationReader(
        classifier, collection, cached_stages(model, classifier, collection), options.n_jobs
    )
    sample = Sample.take(reader, _sampled(classifier, collection, parts.fit, options.seed))
    extractor, concepts = _extractor(classifier, sample, [labels[row] for row in sample.rows], options)
    measured = Measured(collection.sources, labels, *_measure_all(reader, sample, extractor), parts)
    doubts = near_chance(labels, measured.probabilities, classifier.outcome)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=3)
    notes = (*doubts, *unmatched(collection.labels, labels, classes), *collection.notes)
    weights = classifier.network.digest(model)
    return FittedState(
        model, weights, classifier, extractor, concepts, measured, skipped, notes, options.seed
    )


def _measure_all(
    reader: ActivationReader, sample: Sample, extractor: Extractor
) -> tuple[pd.DataFrame, Floats]:
    """The table is filled in place, since with many classes it is the largest thing in memory."""
    measure, count = partial(_measured, extractor, reader.classifier), len(reader.collection)
    columns = measure(sample.activations(np.arange(1)))[0].columns
    values = np.empty((count, len(columns)), np.float32)
    probabilities = np.empty((count, sample.probabilities.shape[1]))
    sampled = (
        (sample.rows[at], measure(sample.activations(at))) for at in chunked(np.arange(len(sample.rows)))
    )
    others = reader.each(measure, np.setdiff1d(np.arange(count), sample.rows), "Measuring the other images")
    for rows, (table, outputs) in chain(sampled, others):
        values[rows], probabilities[rows] = table, outputs
    return pd.DataFrame(values, columns=columns, copy=False), probabilities


def _measured(
    extractor: Extractor, classifier: Classifier, activations: Activations
) -> tuple[pd.DataFrame, Floats]:
    return extractor.table(classifier, activations), activations.probabilities


def _sampled(classifier: Classifier, collection: Collection, rows: Ints, seed: int) -> Ints:
    """A bounded draw in which the labels take turns, so that a rare class is there in full."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    labels = pd.Series([str(collection.labels[row]) for row in shuffled])
    turns = labels.groupby(labels).cumcount().to_numpy()
    most = min(_SAMPLE_IMAGES, _SAMPLE_CELLS // prod(classifier.cells))
    return shuffled[np.argsort(turns, kind="stable")[:most]]


def _extractor(
    classifier: Classifier, sample: Sample, labels: Sequence[Any], options: FitOptions
) -> tuple[Extractor, tuple[Concept, ...]]:
    columns: ConceptColumns | ContourColumns
    likeness: Floats
    if contours := options.contours:
        positions = {label: at for at, label in enumerate(classifier.scores.classes)}
        targets = [positions.get(label, own) for label, own in zip(labels, sample.decisions, strict=True)]
        projection, numbers, importance = choose_maps(sample, np.array(targets), options.count, contours)
        ids, likeness, (_, *size) = list(map(str, numbers)), np.ones(len(numbers)), classifier.input_shape
        columns = ContourColumns(ids=ids, options=contours, size=(size[0], size[1]), fourier=options.fourier)
        columns = columns.with_names_from(sample.through(projection)[:_CONTOUR_IMAGES], projection.thresholds)
    else:
        projection, importance, likeness = discover(
            classifier, sample, options.count, options.refine, options.seed
        )
        ids = [f"c{number + 1}" for number in range(len(importance))]
        columns = ConceptColumns(ids=ids, zones=options.zones, fourier=options.fourier)
    places = _places(classifier, sample, projection, options.zones)
    return Extractor(projection, columns), tuple(
        Concept(name, columns.plain_name(name, place), place, float(share), float(like))
        for name, place, share, like in zip(ids, places, importance, likeness, strict=True)
    )


def _places(
    classifier: Classifier, sample: Sample, projection: Projection, zones: Mapping[str, Box] | None
) -> list[str]:
    rows = np.arange(min(len(sample.maps), _PLACE_IMAGES))
    masks = sample.through(lambda maps: projection.masks(projection(maps)), rows).numpy()
    view = classifier.view(sample.sizes[0]) if zones else View()
    places = []
    for own in masks.swapaxes(0, 1):
        place = usual_place(own, zones, view) if zones else "anywhere"
        places.append(usual_place(own, THIRDS, View()) if place == "anywhere" else place)
    return places
