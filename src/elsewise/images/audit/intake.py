"""What the user hands to an audit becomes measured images, their groups and masks, and a second model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError, listed
from elsewise.images.audit.outside import Masks, masks_in
from elsewise.images.audit.run import Rival
from elsewise.images.concepts.activations import activations_of
from elsewise.images.data.collection import Collection, survey
from elsewise.images.data.inventory import Inventory, PerImage, per_image
from elsewise.images.data.sources import name_of
from elsewise.images.models import hub
from elsewise.images.models.adapters import ModelOptions, as_model, open_classifier, pipeline_for
from elsewise.images.models.classifier import Activations
from elsewise.images.models.devices import choose_device
from elsewise.images.state import FittedState, Measured, model_name
from elsewise.images.training.network import TunedNetwork
from elsewise.rules import Partition


@dataclass(frozen=True, eq=False)
class Intake:
    """`inventory` lists the images as the user gave them, unreadable ones too."""

    state: FittedState
    inventory: Inventory

    @classmethod
    def of_others(cls, state: FittedState, inventory: Inventory, n_jobs: int) -> "Intake":
        """One pass measures them by the concepts that were fitted."""
        collection, classifier = survey(inventory, state.classifier.pipeline, n_jobs), state.classifier
        parts = activations_of(classifier, partial(_measured, state), collection.sources, "Measuring", n_jobs)
        tables, probabilities = zip(*parts, strict=True)
        rows, labels = np.arange(len(collection)), classifier.scores.truth(collection.labels, indexed=True)
        table, split = pd.concat(tables, ignore_index=True), Partition(rows, rows[:0], rows[:0])
        measured = Measured(
            collection.sources, labels, table, np.concatenate(probabilities), split, collection.families
        )
        return cls(replace(state, measured=measured, skipped=collection.skipped), inventory)

    def labelled(self, labels: PerImage) -> FittedState:
        """The state with these labels, if any are given, in place of those that came with the images."""
        if (given := self.values(labels, "labels")) is None:
            return self.state
        scores = self.state.classifier.scores
        matched = scores.truth(given, indexed=True)
        if strangers := {str(a) for a, b in zip(given, matched, strict=True) if a is not None and b is None}:
            raise ElsewiseError(
                Argument("labels"),
                f" holds {listed(sorted(strangers), 4)}, but the model's classes are "
                f"{listed(scores.classes, 4)}. Give one of those, or None, for each image.",
            )
        return replace(self.state, measured=replace(self.state.measured, labels=matched))

    def values(self, given: PerImage, option: str) -> list[Any] | None:
        """One for each image that could be read."""
        return None if given is None else self._of_readable(per_image(self.inventory, given, option))

    def masks(self, given: Masks | None) -> Sequence[Any] | None:
        sources = self.state.measured.sources
        if given is None or isinstance(given, str | PathLike):
            return None if given is None else masks_in(given, sources)
        if callable(given):
            return [partial(given, source) for source in sources]
        if len(given) != len(self.inventory.sources):
            count = f" has {len(given):,} entries for {len(self.inventory.sources):,} images."
            raise ElsewiseError(Argument("masks"), count, " Give one for each, or None where there is none.")
        return self._of_readable(list(given))

    def rival(self, against: Any) -> Rival:
        """It is read as the first one is, unless it is known to have other classes or preprocessing."""
        if isinstance(against, FittedState):
            return Rival(against.classifier, model_name(against.model))
        model, ours = as_model(against), self.state.classifier
        brings_own = isinstance(model, TunedNetwork) or hub.is_model_name(against)
        pipeline = pipeline_for(model, None, None, ours.pipeline.loader) if brings_own else ours.pipeline
        scores, is_amount = ours.scores, ours.scores.output == "amount"
        names = None if hub.declared_classes(model) else scores.classes
        options = ModelOptions(
            pipeline,
            classes=dict(zip(scores.classes, scores.groups, strict=True)) if scores.groups else names,
            label=None,
            output="amount" if is_amount else None,
            threshold=scores.cut if is_amount else scores.threshold,
            layer=None,
            device=choose_device(),
        )
        return Rival(open_classifier(model, self._collection, options), model_name(model))

    def _of_readable(self, values: Sequence[Any]) -> list[Any]:
        if len(values) == len(self.state.measured.sources):
            return list(values)
        names = map(name_of, self.inventory.sources, range(len(values)))
        return [value for name, value in zip(names, values, strict=True) if name not in self.state.skipped]

    @cached_property
    def _collection(self) -> Collection:
        measured = self.state.measured
        return Collection(
            measured.sources,
            measured.labels,
            measured.families,
            [],
            [],
            {},
            self.state.classifier.pipeline.levels,
        )


def _measured(state: FittedState, activations: Activations) -> tuple[pd.DataFrame, Floats]:
    return state.extractor.table(state.classifier, activations), activations.probabilities
