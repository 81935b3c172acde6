"""Rules over the measurements, with pictures and a test of each concept by hiding, from held-out images."""

from dataclasses import asdict, replace

import numpy as np

from elsewise import progress
from elsewise.images.data.files import UnreadableError
from elsewise.images.data.sources import name_of
from elsewise.images.models.occlusion import measure_hiding
from elsewise.images.regions.close_up import CloseUp
from elsewise.images.state import FittedState
from elsewise.results.concepts import Concept, ConceptEvidence
from elsewise.results.conditions import Conjunction
from elsewise.results.rules import RuleSet
from elsewise.rules import illustrate, learn_rules
from elsewise.rules.learner import Form

_PICTURES, _EXAMPLES_PER_RULE = 6, 8
_FEWEST_TRIALS, _USUAL_TRIALS, _MOST_TRIALS = 3, 12, 40


def rules_of(
    state: FittedState, max_depth: int, max_rules: int | None, evidence: bool, form: Form
) -> RuleSet:
    """Without `evidence`, regions are neither sharpened nor hidden."""
    measured = state.measured
    labelled = any(label is not None for label in measured.labels)
    rules = learn_rules(
        measured.table,
        state.extractor.measures.measurements(state.concepts),
        state.classifier.labels(measured.probabilities),
        measured.parts,
        classes=list(state.classifier.scores.classes),
        labels=measured.labels if labelled else None,
        fit_to="labels" if labelled and state.extractor.contours else "model",
        form=form,
        max_depth=max_depth,
        max_rules=max_rules,
        names={concept.id: concept.name for concept in state.concepts},
        noun="images",
    )
    rules = replace(rules, notes=(*state.notes, *rules.notes))
    try:
        return _Gatherer(state, evidence).added_to(rules)
    except UnreadableError as error:
        # A saved explainer often outlives its images.
        return replace(rules, notes=(*rules.notes, f"There are no pictures or hiding tests: {error}"))


class _Gatherer:
    """Sharpening is the dear part, so each image is looked at once for all purposes."""

    def __init__(self, state: FittedState, full: bool) -> None:
        self._state, self._classifier, self._measured, self._full = (
            state,
            state.classifier,
            state.measured,
            full,
        )
        self._random = np.random.default_rng(state.seed)
        self._rows = self._random.permutation(state.measured.parts.held_out)
        self._looks: dict[int, CloseUp] = {}

    def added_to(self, rules: RuleSet) -> RuleSet:
        """The same rules, with examples and with evidence for the concepts that they speak of."""
        measured = self._measured

        def picture(row: int, conditions: Conjunction) -> bytes:
            advance(1)
            return self._look(row).draw(tuple(dict.fromkeys(s for c in conditions for s in c.subjects)))

        with progress.step("Drawing examples", _EXAMPLES_PER_RULE * len(rules)) as advance:
            rules = illustrate(
                rules,
                measured.table,
                self._classifier.labels(measured.probabilities),
                rows=self._rows,
                picture=picture,
                titles=[name_of(source, row, short=True) for row, source in enumerate(measured.sources)],
                labels=measured.labels,
            )
        used = [concept for concept in self._state.concepts if concept.id in rules.subjects]
        return replace(rules, concepts=tuple(map(self._of, used)))

    def _of(self, concept: Concept) -> ConceptEvidence:
        state = self._state
        areas, label, decisions = state.areas(concept.id), state.favoured(concept.id), state.decisions
        rows = [row for row in self._rows if areas[row] > 0 and decisions[row] == label]
        trials = int(np.clip(len(self._measured.sources) // 300, _USUAL_TRIALS, _MOST_TRIALS))
        looks = [self._look(row) for row in rows[: trials if self._full else _PICTURES]]
        with progress.step(f"Finding the regions of {concept.id}", len(looks)) as advance:
            cases = []
            for look in looks:
                cases.append((look.input, look.mask(concept.id)))
                advance(1)
        clearest = sorted(looks, key=lambda look: -look.peak(concept.id))[:_PICTURES]
        pictures = tuple(look.draw((concept.id,)) for look in clearest)
        evidence = ConceptEvidence(
            concept.id, suggested=concept.suggested, place=concept.place, pictures=pictures
        )
        if not self._full or len(looks) < _FEWEST_TRIALS:
            return evidence
        before = np.array([look.probabilities for look in looks])
        return replace(
            evidence, **asdict(measure_hiding(self._classifier, cases, before, label, self._random))
        )

    def _look(self, row: int) -> CloseUp:
        if row not in self._looks:
            look = CloseUp(self._state, self._measured.sources[row], sharp=self._full)
            # Only small copies are drawn, and a hundred full photographs would fill the memory.
            look.picture = look.thumbnail()
            self._looks[row] = look
        return self._looks[row]
