"""Explain a CNN by named regions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from elsewise import store
from elsewise.arrays import Bools
from elsewise.errors import ElsewiseError, suggest
from elsewise.images.audit.intake import Intake
from elsewise.images.audit.outside import Masks
from elsewise.images.audit.run import audit_of, with_shortcuts
from elsewise.images.concepts.activations import activations_of
from elsewise.images.contours import Contours
from elsewise.images.counterfactuals.cases import OcclusionSearch
from elsewise.images.data.chunks import in_chunks
from elsewise.images.data.collection import survey
from elsewise.images.data.inventory import Inventory, PerImage, list_images
from elsewise.images.data.preprocessing import Loader, Transform
from elsewise.images.data.sources import Source, name_of
from elsewise.images.fit import FitOptions, fit
from elsewise.images.measurements.zones import checked_zones
from elsewise.images.models.adapters import ModelOptions, as_model, pipeline_for
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.devices import choose_device
from elsewise.images.models.outputs import Classes
from elsewise.images.persistence import files_of, state_in
from elsewise.images.regions.close_up import CloseUp
from elsewise.images.regions.evidence import RuleOptions, rules_of
from elsewise.images.regions.inspection import inspect
from elsewise.images.regions.names import Matcher, named, siglip
from elsewise.images.state import FittedState
from elsewise.images.training.network import TunedNetwork
from elsewise.readout import OutputChoice
from elsewise.results.audit import Audit
from elsewise.results.concepts import Concept
from elsewise.results.explanations import Explanations
from elsewise.results.inspection import Inspection
from elsewise.results.rules import RuleSet
from elsewise.rules.learner import Form


class ImageExplainer:
    """Finds the concepts that a CNN responds to, in one pass over `images`, and states rules over them.

    `model` is what `finetune` returned, any torch module, an ONNX file or a pretrained model's name.
    `images` is a folder, a manifest, a list of paths or a torch Dataset. docs/images.md has every option.
    A `FittedState` in place of both is taken as it is.
    """

    def __init__(
        self,
        model: Any,
        images: Any = None,
        *,
        preprocess: Transform | None = None,
        loader: Loader | None = None,
        classes: Classes | None = None,
        label: Any = None,
        output: OutputChoice = None,
        threshold: float | None = None,
        layer: Any = None,
        labels: PerImage = None,
        groups: PerImage = None,
        method: Literal["concepts", "contours"] | Contours = "concepts",
        n_concepts: int | None = None,
        refine: bool = True,
        zones: Mapping[str, Sequence[float]] | None = None,
        fourier: bool = False,
        device: str | None = None,
        n_jobs: int = 1,
        seed: int = 0,
    ) -> None:
        if isinstance(model, FittedState):
            self._state, self._inventory = model, Inventory(model.measured.sources)
            return
        if n_concepts is not None and not 1 <= n_concepts <= 64:
            raise ElsewiseError(f"n_concepts is {n_concepts}. Ask for 1 to 64.")
        boxes = checked_zones(zones) if zones else None
        options = FitOptions(_contours(method), n_concepts, refine, boxes, fourier, n_jobs, seed)
        model = as_model(model)
        pipeline = pipeline_for(model, images, preprocess, loader)
        given = ModelOptions(pipeline, classes, label, output, threshold, layer, choose_device(device))
        self._inventory = list_images(images, labels, groups, pipeline.loader)
        self._state = fit(
            model,
            survey(self._inventory, pipeline, n_jobs),
            given,
            options,
        )

    @property
    def state(self) -> FittedState:
        """All that was fitted. It never changes: a new name makes a new state."""
        return self._state

    @property
    def model(self) -> Any:
        return self.state.model

    @property
    def concepts(self) -> tuple[Concept, ...]:
        """Most important to the CNN first."""
        return self.state.concepts

    @property
    def classes(self) -> list[Any]:
        return list(self.state.classifier.scores.classes)

    @property
    def layer(self) -> str:
        """The layer whose maps are read."""
        return self.state.classifier.network.layer

    @property
    def held_out(self) -> list[Source]:
        """The images that evidence comes from. They play no part in fitting or choosing."""
        return [self.state.measured.sources[row] for row in self.state.measured.parts.held_out]

    @property
    def skipped(self) -> dict[str, str]:
        """Unreadable files, each with its cause."""
        return dict(self.state.skipped)

    def __repr__(self) -> str:
        head = f"ImageExplainer on layer {self.layer!r}, from {len(self.state.measured.sources):,} images"
        return "\n  ".join([head, *self.state.notes, *map(str, self.concepts)])

    def rules(
        self,
        max_depth: int | None = None,
        *,
        evidence: bool = True,
        max_rules: int | None = None,
        form: Form | None = None,
        comparisons: bool | None = None,
    ) -> RuleSet:
        """A few if-then rules that mimic the network: by default an ordered list, with one condition a line.

        `comparisons` allows "more of A than of B". `evidence=False` skips the tests of each concept, and the
        search for shortcuts.
        """
        rules = rules_of(self.state, RuleOptions(max_depth, max_rules, form, comparisons, evidence))
        return with_shortcuts(rules, self.state) if evidence else rules

    def audit(
        self,
        images: Any = None,
        *,
        labels: PerImage = None,
        groups: PerImage = None,
        masks: Masks | None = None,
        against: Any = None,
        n_jobs: int = 1,
    ) -> Audit:
        """What is wrong with the model, judged on its own images or on other `images`.

        `groups` are sites or cameras to compare, and `masks` say where the decision should rest. `against` is
        a second model, or an explainer for one.
        """
        intake = Intake(self.state, self._inventory)
        if images is not None:
            inventory = list_images(images, loader=self.state.classifier.pipeline.loader)
            intake = Intake.of_others(self.state, inventory, n_jobs)
        against = against.state if isinstance(against, ImageExplainer) else against
        rival = None if against is None else intake.rival(against)
        state, sites = intake.labelled(labels), intake.values(groups, "groups")
        return audit_of(state, sites, intake.masks(masks), rival, n_jobs)

    def explain(
        self,
        images: Any,
        target: Any = None,
        *,
        threshold: float | None = None,
        passes: int = 100,
        max_area: float = 0.5,
        swap: bool = False,
        n_jobs: int = 1,
    ) -> Explanations:
        """For each image, at most three regions whose hiding gives the `target`, or any other class.

        At most `passes` forward passes are spent on an image, and at most `max_area` of it is hidden.
        `swap` fills the regions from a look-alike of the wanted class, among the explainer's own images.
        """
        search = OcclusionSearch.of(self.state, target, threshold, passes, max_area, swap)
        return search.explain(self.sources_of(images, n_jobs), target, n_jobs)

    def measure(self, images: Any, *, n_jobs: int = 1) -> pd.DataFrame:
        """One row of named measurements per image, in order, indexed by path."""
        sources = self.sources_of(images, n_jobs)
        index = pd.Index([name_of(source, at) for at, source in enumerate(sources)], name="image")
        table = partial(self.state.extractor.table, self.state.classifier)
        tables = list(activations_of(self.state.classifier, table, sources, "Measuring", n_jobs))
        return pd.concat(tables or [self.state.measured.table.iloc[:0]]).set_axis(index)

    def predict(self, images: Any, *, n_jobs: int = 1) -> Any:
        """The CNN's own label, or amount, for each image."""
        sources = self.sources_of(images, n_jobs)
        parts = in_chunks(Classifier.probabilities, self.state.classifier, sources, "Running the CNN", n_jobs)
        return self.state.classifier.answers(np.concatenate([self.state.measured.probabilities[:0], *parts]))

    def regions(self, image: Source, *, sharp: bool = True) -> dict[str, Bools]:
        """Each concept's region in the file's own pixels, all False where the concept is absent."""
        look = self.look(image, sharp=sharp)
        return {concept.id: look.region(concept.id) for concept in self.concepts}

    def inspect(self, image: Source, rules: RuleSet) -> Inspection:
        """The rule that one image fires, its regions, and whether the CNN agrees."""
        return inspect(self.state, image, rules)

    def favoured(self, concept: str) -> Any:
        """The class that a concept goes with."""
        return self.classes[self.state.favoured(concept)]

    def look(self, image: Source, *, sharp: bool = True) -> CloseUp:
        """One image's picture, probabilities, maps and regions, for building on."""
        return CloseUp(self.state, image, sharp)

    def rename(self, names: Mapping[str, str]) -> None:
        """Give concepts new names, by id or by present name. Nothing is refitted."""
        known = {concept.name: at for at, concept in enumerate(self.concepts)}
        known |= {concept.id: at for at, concept in enumerate(self.concepts)}
        for old in names.keys() - known.keys():
            raise ElsewiseError(f"There is no concept {old!r}. {suggest(old, [c.id for c in self.concepts])}")
        concepts = list(self.concepts)
        for old, new in names.items():
            concepts[known[old]] = replace(concepts[known[old]], name=str(new), suggested=False)
        self._state = replace(self.state, concepts=tuple(concepts))

    def name_concepts(
        self, words: Sequence[str] | None = None, *, match: Matcher = siglip
    ) -> tuple[Concept, ...]:
        """Suggest names from `words` or a built-in list. Unsure or renamed concepts keep theirs."""
        self._state = replace(self.state, concepts=named(self.state, words, match))
        return self.concepts

    def sources_of(self, images: Any, n_jobs: int = 1) -> Sequence[Source]:
        """Unreadable files in a folder are skipped. In a list they raise, lest rows fall out of line."""
        if isinstance(images, list | tuple) and not images:
            return []
        pipeline = self.state.classifier.pipeline
        inventory = list_images(images, loader=pipeline.loader)
        if inventory.itemised:
            return inventory.sources
        collection = survey(inventory, pipeline, n_jobs)
        self._state = replace(self.state, skipped={**self.skipped, **collection.skipped})
        return collection.sources

    def save(self, folder: store.AnyPath) -> None:
        """Write JSON and safetensors, which `elsewise.load` opens. No picture is saved."""
        store.save(folder, "images", files_of(self.state))


def restore(
    saved: store.Saved, model: Any = None, preprocess: Transform | None = None, loader: Loader | None = None
) -> Any:
    """The network or the explainer in a saved folder."""
    if saved.kind == "network":
        return TunedNetwork.from_files(saved.files)
    return ImageExplainer(state_in(saved, model, preprocess, loader))


def _contours(method: object) -> Contours | None:
    if isinstance(method, Contours):
        return method
    if method not in (methods := ("concepts", "contours")):
        raise ElsewiseError(f"There is no method {method!r}. {suggest(method, methods)}")
    return Contours() if method == "contours" else None
