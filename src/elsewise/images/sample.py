"""The images that concepts are fitted on: their maps, and what the CNN made of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from elsewise.arrays import Floats, Ints
from elsewise.images.classifier import Classifier
from elsewise.images.sources import Source
from elsewise.images.spool import Spool

_MOST_CLASSES = 24
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True)
class Sample:
    """`decisions` are positions in the CNN's classes."""

    sources: Sequence[Source]
    maps: Spool
    probabilities: Floats
    decisions: Ints

    @classmethod
    def take(cls, classifier: Classifier, sources: Sequence[Source]) -> "Sample":
        outputs = []

        def maps() -> Iterator[torch.Tensor]:
            for batch, probabilities in classifier.stream(sources, "Running the CNN to find concepts"):
                outputs.append(probabilities)
                yield batch

        spool = Spool(maps())
        probabilities = np.concatenate(outputs)
        return cls(sources, spool, probabilities, classifier.outcome.decide(probabilities))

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
        """Centred log-probabilities of `classes`, shifted so that the largest is the CNN's decision."""
        logits = np.log(self.probabilities[:, self.classes].clip(_LEAST_PROBABILITY))
        if threshold is not None:
            logits -= np.log(np.clip([1 - threshold, threshold], _LEAST_PROBABILITY, None))
        return np.asarray(logits - logits.mean(1, keepdims=True))
