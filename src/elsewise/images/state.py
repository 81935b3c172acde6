"""All that fitting an explainer gives. Rules, counterfactuals and saving take this, never the explainer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from elsewise.arrays import Floats, Ints
from elsewise.images.data.sources import Source
from elsewise.images.measurements.extractor import Extractor
from elsewise.images.models.channels import correlations
from elsewise.images.models.classifier import Classifier
from elsewise.images.training.network import TunedNetwork
from elsewise.results.concepts import Concept
from elsewise.results.setting import cutoff_in_words
from elsewise.rules import Partition


@dataclass(frozen=True)
class Measured:
    """The explainer's own images, each with its row of measurements."""

    sources: Sequence[Source]
    labels: Sequence[Any]
    table: pd.DataFrame
    probabilities: Floats
    parts: Partition
    families: Ints
    """Copies, and images of one patient or lot, share a number."""
    concept_maps: Mapping[int, torch.Tensor] = field(default_factory=dict)
    """In a small set, those of the rows that a report may draw, which spares it their passes. Not saved."""


@dataclass(frozen=True)
class FittedState:
    """`weights` is a checksum of the model's, and `skipped` gives each unreadable file's cause."""

    model: Any
    weights: str
    classifier: Classifier
    extractor: Extractor
    concepts: tuple[Concept, ...]
    measured: Measured
    skipped: Mapping[str, str]
    notes: tuple[str, ...]
    seed: int

    @property
    def decisions(self) -> Ints:
        """The position of the network's class for each of the explainer's own images."""
        return self.classifier.outcome.decide(self.measured.probabilities)

    @property
    def setting(self) -> dict[str, str]:
        """What a report says about the model and the images."""
        return {
            "Model": f"{model_name(self.model)}, read at {self.classifier.network.layer}",
            "Data": f"{len(self.measured.sources):,} images",
            "Cut-off": cutoff_in_words(self.classifier.scores.outcome_for(None, None)),
        }

    def areas(self, concept: str) -> Floats:
        """The size of a concept's region, or largest contour, in each image; 0 where it is absent."""
        columns = self.measured.table.filter(regex=rf"^{concept}_area$|^G.*_{concept}_\d+_area$")
        return np.asarray(columns.max(axis=1).fillna(0))

    def strengths(self, concept: str) -> Floats:
        """How clearly each image shows a concept. Where no strength is measured, the area stands in."""
        return np.asarray(self.measured.table.get(f"{concept}_strength", self.areas(concept)))

    def favoured(self, concept: str) -> int:
        """The position of the class that a concept goes with."""
        if traits := self.extractor.traits.get(concept):
            return list(self.classifier.scores.classes).index(traits.label)
        rows = self.measured.parts.fit
        decisions = self.decisions[rows]
        return int(np.unique(decisions)[correlations(self.areas(concept)[rows, None], decisions).argmax()])


def model_name(model: Any) -> str:
    """What a report calls a model."""
    if isinstance(model, str | PathLike):
        return Path(model).name
    if isinstance(model, TunedNetwork):
        return model.record.backbone
    return str(getattr(model, "hub_name", type(model).__name__))
