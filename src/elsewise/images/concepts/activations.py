"""The network's activations for the explainer's own images, and the sample that concepts are fitted on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
import torch

from elsewise import progress
from elsewise.arrays import Floats, Ints
from elsewise.errors import Argument
from elsewise.images.data.chunks import chunked, in_chunks
from elsewise.images.data.collection import Collection
from elsewise.images.data.pixels import Size
from elsewise.images.data.sources import Source
from elsewise.images.data.spool import Spool
from elsewise.images.models.classifier import Activations, Classifier
from elsewise.images.models.layer_pairs import unpacked
from elsewise.images.training.frozen_stages import CachedStages

_Kept = TypeVar("_Kept")
SILENT = (
    "The layer's maps are all zero on these images. Check ",
    Argument("preprocess"),
    ", or name a ",
    Argument("layer"),
    ".",
)

_MOST_CLASSES = 32
"""Concepts are fitted toward the commonest classes only, since nobody reads rules for more."""
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class ActivationReader:
    classifier: Classifier
    collection: Collection
    cached: CachedStages | None
    n_jobs: int

    def each(
        self, keep: Callable[[Activations], _Kept], rows: Ints, title: str
    ) -> Iterator[tuple[Ints, _Kept]]:
        """Chunks of these rows in no stated order, each with what `keep` makes of its pass."""
        known = self.cached.places[rows] >= 0 if self.cached else np.zeros(len(rows), bool)
        if self.cached and known.any():
            with progress.step(f"{title}, from the frozen layers on", int(known.sum())) as advance:
                for chunk in chunked(rows[known]):
                    yield chunk, keep(self.cached.activations(chunk))
                    advance(len(chunk))
        sources = [self.collection.sources[row] for row in rows[~known]]
        kept = activations_of(self.classifier, keep, sources, title, self.n_jobs)
        yield from zip(chunked(rows[~known]), kept, strict=True)


def activations_of(
    classifier: Classifier,
    keep: Callable[[Activations], _Kept],
    sources: Sequence[Source],
    title: str,
    n_jobs: int,
) -> Iterator[_Kept]:
    """What `keep` makes of each chunk's pass. It runs on the workers, so that maps need not travel."""
    return in_chunks(_kept, (classifier, keep), sources, title, n_jobs, recalled=classifier.pipeline.recalled)


def in_turns(rows: Ints, classes: Sequence[object] | Ints) -> Ints:
    """The rows with their classes taking turns, so that the first so many hold a rare class in full."""
    names = pd.Series([str(classes[row]) for row in rows.tolist()])
    return np.asarray(rows[np.argsort(names.groupby(names).cumcount().to_numpy(), kind="stable")])


def _kept(shared: tuple[Classifier, Callable[[Activations], _Kept]], sources: Sequence[Source]) -> _Kept:
    classifier, keep = shared
    return keep(classifier.activations(sources))


@dataclass(frozen=True)
class Sample:
    """`rows` are the images' positions in the collection, and `decisions` are positions in the classes."""

    rows: Ints
    sources: Sequence[Source]
    sizes: Sequence[Size]
    maps: Spool
    probabilities: Floats
    decisions: Ints

    @classmethod
    def take(cls, reader: ActivationReader, wanted: Ints) -> "Sample":
        rows: list[int] = []
        sizes: list[Size] = []
        outputs = []

        def maps() -> Iterator[torch.Tensor]:
            for chunk, activations in reader.each(
                lambda activations: activations, wanted, "Running the CNN to find concepts"
            ):
                rows.extend(chunk)
                sizes.extend(activations.sizes)
                outputs.append(activations.probabilities)
                yield activations.maps

        spool = Spool(maps())
        # Back in the order that was asked for, so that concepts do not depend on which way an image came.
        order = np.argsort(rows)[np.argsort(np.argsort(wanted))]
        spool.reorder(order)
        probabilities = np.concatenate(outputs)[order]
        return cls(
            rows=wanted,
            sources=[reader.collection.sources[row] for row in wanted],
            sizes=[sizes[at] for at in order],
            maps=spool,
            probabilities=probabilities,
            decisions=reader.classifier.outcome.decide(probabilities),
        )

    def activations(self, at: Ints) -> Activations:
        """The images at these positions in the sample."""
        return Activations(self.maps[at], self.probabilities[at], [self.sizes[each] for each in at])

    def fine_layer(self, coarse_channels: int) -> "Sample":
        """The same images with the finer of a pair of layers alone."""
        fine = (unpacked(maps, coarse_channels)[0].movedim(-1, 1) for maps in self.maps.batches())
        return replace(self, maps=Spool(fine))

    def through(
        self, function: Callable[[torch.Tensor], torch.Tensor], rows: Ints | None = None
    ) -> torch.Tensor:
        """A function of the maps, over these rows or all."""
        return torch.cat([function(batch) for batch in self.maps.batches(rows)])

    @property
    def classes(self) -> Ints:
        """The classes that the CNN gives most often here."""
        counts = np.bincount(self.decisions, minlength=2)
        return np.sort(
            np.argsort(-counts, kind="stable")[: np.clip(np.count_nonzero(counts), 2, _MOST_CLASSES)]
        )

    @property
    def chances(self) -> Floats:
        """Chances of being drawn that are halfway to balanced, so that a rare class is not drowned."""
        weights = np.bincount(self.decisions)[self.decisions] ** -0.5
        return np.asarray(weights / weights.sum())

    def logits(self, threshold: float | None) -> Floats:
        """Log-probabilities of all classes, shifted so that the largest is the CNN's decision."""
        logits = np.log(self.probabilities.clip(_LEAST_PROBABILITY))
        if threshold is not None:
            logits -= np.log(np.clip([1 - threshold, threshold], _LEAST_PROBABILITY, None))
        return np.asarray(logits)
