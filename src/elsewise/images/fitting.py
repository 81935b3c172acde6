"""One pass over the images: fit concepts on a bounded sample, then stream the rest into a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import torch

from elsewise.arrays import Floats, Ints
from elsewise.errors import ElsewiseError
from elsewise.images.classifier import Classifier
from elsewise.images.collection import Collection, set_aside
from elsewise.images.contours import ContourMeasures, Contours, choose_maps
from elsewise.images.discovery import discover
from elsewise.images.geometry import View
from elsewise.images.measures import RegionMeasures
from elsewise.images.readout import Readout
from elsewise.images.sample import Sample
from elsewise.images.sources import Source, content
from elsewise.images.zones import THIRDS, Box, usual_place
from elsewise.results.concepts import Concept
from elsewise.rules import Parts

_HELD_OUT, _VALIDATION = 0.25, 0.15
_SAMPLE_IMAGES, _SAMPLE_CELLS = 4000, 300_000
_FEWEST_IMAGES = 12


@dataclass(frozen=True)
class Options:
    """How concepts are found and measured. `contours` is None for the default method."""

    contours: Contours | None
    count: int | None
    refine: bool
    zones: dict[str, Box] | None
    fourier: bool
    seed: int


@dataclass(frozen=True)
class Gauge:
    """A layer's maps in, named measurements out. It is fitted once and never changes."""

    readout: Readout
    measures: RegionMeasures | ContourMeasures

    @property
    def contours(self) -> ContourMeasures | None:
        return self.measures if isinstance(self.measures, ContourMeasures) else None

    def table(
        self, classifier: Classifier, sources: Sequence[Source], passes: Iterable[tuple[torch.Tensor, Floats]]
    ) -> tuple[pd.DataFrame, Floats]:
        """The measurements and the class probabilities of images, from their passes through the CNN."""
        zoned = isinstance(self.measures, RegionMeasures) and self.measures.zones
        values, outputs, done = [], [], 0
        for maps, probabilities in passes:
            views = [view_of(classifier, s) if zoned else View() for s in sources[done : done + len(maps)]]
            columns = self.measures.columns(self.readout(maps), self.readout.thresholds, views)
            values.append(np.column_stack(list(columns.values())).astype(np.float32))
            outputs.append(probabilities)
            done += len(maps)
        return pd.DataFrame(np.concatenate(values), columns=list(columns)), np.concatenate(outputs)

    def areas(self, table: pd.DataFrame, concept: str) -> Floats:
        """The size of a concept's region, or largest contour, in each row; 0 where it is absent."""
        return np.asarray(
            table.filter(regex=rf"^{concept}_area$|^G.*_{concept}_\d+_area$").max(axis=1).fillna(0)
        )


@dataclass(frozen=True)
class Measured:
    """The explainer's own images, each with its row of measurements."""

    sources: Sequence[Source]
    labels: Sequence[Any]
    table: pd.DataFrame
    probabilities: Floats
    parts: Parts


def view_of(classifier: Classifier, source: Source) -> View:
    """What the network sees of an image. A tensor is seen whole."""
    image = content(source)
    return View() if isinstance(image, torch.Tensor) else classifier.view(image.size)


def split(collection: Collection, seen: Iterable[str], seed: int) -> Parts:
    """Held-out images are strangers to the CNN's training too, where the CNN remembers it."""
    families, labels, total = collection.families, collection.labels, len(collection)
    if total < _FEWEST_IMAGES:
        raise ElsewiseError(
            f"{total} images are too few to fit rules and test them. Give {_FEWEST_IMAGES} or more."
        )
    unseen = ~collection.related_to(set(seen))
    if not unseen.any():
        raise ElsewiseError(
            "The network trained on all these images, so none can test the rules. Add others."
        )
    held_out = set_aside(families, labels, unseen, _HELD_OUT * total, seed)
    validation = set_aside(families, labels, ~held_out, _VALIDATION * total, seed)
    fit = ~held_out & ~validation
    if not held_out.any() or fit.sum() < 4:
        raise ElsewiseError(
            f"The images form {len(set(families))} group(s) of copies or of one source, too few to hold "
            "some out. Add images from other sources, or correct groups=."
        )
    return Parts(*(np.flatnonzero(part) for part in (fit, validation, held_out)))


def fit(
    classifier: Classifier, collection: Collection, labels: Sequence[Any], parts: Parts, options: Options
) -> tuple[Gauge, list[Concept], Measured]:
    """Every image goes through the CNN once."""
    chosen = _sampled(classifier, collection, parts.fit, options.seed)
    rest = np.setdiff1d(np.arange(len(collection)), chosen)
    sample = Sample.take(classifier, [collection.sources[row] for row in chosen])
    if options.contours:
        gauge, concepts = _contour_gauge(
            classifier, sample, [labels[row] for row in chosen], options.contours, options
        )
    else:
        gauge, concepts = _concept_gauge(classifier, sample, options)

    def passes() -> Iterator[tuple[torch.Tensor, Floats]]:
        for rows in np.array_split(np.arange(len(chosen)), len(chosen) // 64 + 1):
            yield sample.maps[rows], sample.probabilities[rows]
        yield from classifier.stream([collection.sources[row] for row in rest], "Measuring the other images")

    order = np.concatenate([chosen, rest])
    table, probabilities = gauge.table(classifier, [collection.sources[row] for row in order], passes())
    back = np.argsort(order)
    table = table.iloc[back].reset_index(drop=True)
    return gauge, concepts, Measured(collection.sources, labels, table, probabilities[back], parts)


def _sampled(classifier: Classifier, collection: Collection, rows: Ints, seed: int) -> Ints:
    """A bounded draw in which the labels take turns, so that a rare class is there in full."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    labels = pd.Series([str(collection.labels[row]) for row in shuffled])
    turns = labels.groupby(labels).cumcount().to_numpy()
    most = min(_SAMPLE_IMAGES, _SAMPLE_CELLS // prod(classifier.cells))
    return shuffled[np.argsort(turns, kind="stable")[:most]]


def _concept_gauge(classifier: Classifier, sample: Sample, options: Options) -> tuple[Gauge, list[Concept]]:
    readout, importance, likeness = discover(classifier, sample, options.count, options.refine, options.seed)
    ids = [f"c{number + 1}" for number in range(len(importance))]
    gauge = Gauge(readout, RegionMeasures(ids=ids, zones=options.zones, fourier=options.fourier))
    return gauge, _concepts(gauge, _places(classifier, sample, readout, options.zones), importance, likeness)


def _contour_gauge(
    classifier: Classifier, sample: Sample, labels: Sequence[Any], contours: Contours, options: Options
) -> tuple[Gauge, list[Concept]]:
    classes = classifier.scores.classes
    targets = [
        own if label is None else classes.index(label)
        for label, own in zip(labels, sample.decisions, strict=True)
    ]
    readout, numbers, importance = choose_maps(sample, np.array(targets), options.count, contours)
    _, height, width = classifier.input_shape
    measures = ContourMeasures(
        ids=list(map(str, numbers)), options=contours, size=(height, width), fourier=options.fourier
    )
    gauge = Gauge(readout, measures.with_names_from(sample.through(readout)[:1500], readout.thresholds))
    places = _places(classifier, sample, readout, options.zones)
    return gauge, _concepts(gauge, places, importance, np.ones(len(numbers)))


def _concepts(gauge: Gauge, places: Sequence[str], importance: Floats, likeness: Floats) -> list[Concept]:
    return [
        Concept(name, gauge.measures.plain_name(name, place), place, float(share), float(like))
        for name, place, share, like in zip(gauge.measures.ids, places, importance, likeness, strict=True)
    ]


def _places(
    classifier: Classifier, sample: Sample, readout: Readout, zones: Mapping[str, Box] | None
) -> list[str]:
    rows = np.arange(min(len(sample.maps), 1000))
    masks = sample.through(lambda maps: readout.masks(readout(maps)), rows).numpy()
    view = view_of(classifier, sample.sources[0]) if zones else View()
    places = []
    for own in masks.swapaxes(0, 1):
        place = usual_place(own, zones, view) if zones else "anywhere"
        places.append(usual_place(own, THIRDS, View()) if place == "anywhere" else place)
    return places
