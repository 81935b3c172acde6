"""Rules over the measurements, with pictures and a test of each concept, from images that fitted nothing."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from elsewise import progress
from elsewise.arrays import Bools, Ints
from elsewise.images.concepts.reliance import Trial, triples
from elsewise.images.data.files import UnreadableError
from elsewise.images.data.sources import name_of
from elsewise.images.measurements.concept_columns import ConceptColumns
from elsewise.images.regions.close_up import CloseUp
from elsewise.images.regions.verdicts import tested
from elsewise.images.state import FittedState
from elsewise.results.concepts import Concept, ConceptEvidence
from elsewise.results.conditions import Conjunction, Measurement
from elsewise.results.rules import RuleSet
from elsewise.results.shares import Share
from elsewise.rules import illustrate, learn_rules
from elsewise.rules.learner import Form

_PICTURES, _EXAMPLES_PER_RULE = 6, 4
_TREE_DEPTH = 3
_SPARE_LINES, _LINES_PER_CLASS = 4, 2


@dataclass(frozen=True)
class RuleOptions:
    """The options of `ImageExplainer.rules`. None leaves the choice to the kind of concept."""

    max_depth: int | None
    max_rules: int | None
    form: Form | None
    comparisons: bool | None
    evidence: bool


def rules_of(state: FittedState, options: RuleOptions) -> RuleSet:
    """Without `evidence`, no concept is pasted or hidden."""
    rules = _learned(state, options)
    rules = replace(rules, notes=(*state.notes, *rules.notes), setting=state.setting)
    try:
        return _Gatherer(state, options.evidence).added_to(rules)
    except UnreadableError as error:
        # A saved explainer often outlives its images.
        return replace(rules, notes=(*rules.notes, f"There are no pictures or tests of concepts: {error}"))


def _learned(state: FittedState, options: RuleOptions) -> RuleSet:
    measured, labelled = state.measured, any(label is not None for label in state.measured.labels)
    form = options.form or ("list" if state.extractor.traits else "tree")
    lines = _SPARE_LINES + _LINES_PER_CLASS * len(np.unique(state.decisions)) if form == "list" else None
    return learn_rules(
        measured.table,
        _measurements(state, options.comparisons),
        state.classifier.labels(measured.probabilities),
        measured.parts,
        classes=list(state.classifier.scores.classes),
        labels=measured.labels if labelled else None,
        fit_to="labels" if labelled and state.extractor.contours else "model",
        form=form,
        max_depth=(1 if form == "list" else _TREE_DEPTH) if options.max_depth is None else options.max_depth,
        max_rules=lines if options.max_rules is None else options.max_rules,
        names={concept.id: concept.name for concept in state.concepts},
        noun="images",
    )


def _measurements(state: FittedState, comparisons: bool | None) -> list[Measurement]:
    columns = state.extractor.measures
    found = columns.measurements(state.concepts)
    if isinstance(columns, ConceptColumns) and (not columns.traits if comparisons is None else comparisons):
        found += columns.comparisons(state.concepts)
    return found


class _Gatherer:
    """Each image is looked at once for all purposes. Regions are drawn as they are measured."""

    def __init__(self, state: FittedState, full: bool) -> None:
        self._state, self._full, self._decisions = state, full, state.decisions
        self._random = np.random.default_rng(state.seed)
        parts = state.measured.parts
        self._held_out, self._validation = map(self._random.permutation, (parts.held_out, parts.validation))
        self._looks: dict[int, CloseUp] = {}
        self._inputs: dict[int, torch.Tensor] = {}

    def added_to(self, rules: RuleSet) -> RuleSet:
        """The same rules, with examples and with evidence for the concepts."""
        state, measured = self._state, self._state.measured
        shown = [each for each in state.concepts if each.id in rules.subjects or not state.extractor.contours]
        with progress.step("Testing concepts" if self._full else "Drawing concepts", len(shown)) as advance:
            concepts = []
            for concept in shown:
                concepts.append(self._of(concept))
                advance(1)

        def picture(row: int, conditions: Conjunction) -> bytes:
            advance(1)
            return self._look(row).draw(tuple(dict.fromkeys(s for c in conditions for s in c.subjects)))

        with progress.step("Drawing examples", _EXAMPLES_PER_RULE * len(rules)) as advance:
            rules = illustrate(
                rules,
                measured.table,
                state.classifier.labels(measured.probabilities),
                rows=self._held_out,
                picture=picture,
                titles=[name_of(source, row, short=True) for row, source in enumerate(measured.sources)],
                labels=measured.labels,
            )
        return replace(rules, concepts=tuple(concepts))

    def _of(self, concept: Concept) -> ConceptEvidence:
        state, held_out = self._state, self._held_out
        present, label = state.areas(concept.id) > 0, state.favoured(concept.id)
        classes, members = state.classifier.scores.classes, self._decisions == label
        donors = self._clear_first(concept.id, self._among(present & members))
        evidence = ConceptEvidence(
            concept.id,
            suggested=concept.suggested,
            place=concept.place,
            label=classes[label],
            shares=tuple(
                (classes[at], Share.of(present[held_out[self._decisions[held_out] == at]]))
                for at in np.unique(self._decisions[held_out]).tolist()
            ),
            pictures=tuple(self._look(row).draw((concept.id,)) for row in donors[:_PICTURES].tolist()),
        )
        if not self._full:
            return evidence
        # A concept of an old save or a single map may show in every image.
        others = np.concatenate([self._among(~present & ~members), self._among(present & ~members)])
        return tested(
            state, evidence, triples(donors, others), partial(self._trial, concept.id), self._random
        )

    def _among(self, wanted: Bools) -> Ints:
        """Held-out images first. A small set needs the validation images too, which fitted no concept."""
        rows = np.concatenate([self._held_out, self._validation])
        return np.asarray(rows[wanted[rows]])

    def _clear_first(self, concept: str, rows: Ints) -> Ints:
        """The stronger half first, in any order: the thing should be recognisable, but not flattered."""
        strength = self._state.strengths(concept)[rows]
        return rows[np.argsort(strength < np.median(strength), kind="stable")] if len(rows) else rows

    def _trial(self, concept: str, donor: int, recipient: int, control: int) -> Trial:
        look = self._look(donor)
        return Trial(look.input, look.mask(concept), self._input(recipient), self._input(control))

    def _input(self, row: int) -> torch.Tensor:
        if row not in self._inputs:
            self._inputs[row] = self._state.classifier.pipeline.input(self._state.measured.sources[row])
        return self._inputs[row]

    def _look(self, row: int) -> CloseUp:
        if row not in self._looks:
            pixels = self._state.classifier.pipeline.glance(self._state.measured.sources[row])
            look = CloseUp(self._state, pixels, False, self._state.measured.concept_maps.get(row))
            # Only small copies are drawn, and a hundred full photographs would fill the memory.
            look.picture = look.thumbnail()
            self._looks[row] = look
        return self._looks[row]
