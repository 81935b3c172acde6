"""Run the search on each image, and gather the results."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from elsewise.errors import Argument, ElsewiseError, check_whole
from elsewise.images.counterfactuals.canvas import Canvas, size_of
from elsewise.images.counterfactuals.concept_cover import (
    OTHER,
    OTHER_NAME,
    ConceptCover,
    Sighting,
    evidence_of,
)
from elsewise.images.counterfactuals.first_passes import decisive_mark, with_fairer_fill
from elsewise.images.counterfactuals.fitness import Flip, OcclusionFitness
from elsewise.images.counterfactuals.lookalikes import for_hiding, for_swapping
from elsewise.images.counterfactuals.marks import marks_in
from elsewise.images.counterfactuals.proposals import CHILDREN, Proposer
from elsewise.images.counterfactuals.scoring import Scale, Scorer
from elsewise.images.counterfactuals.space import Regions, Superpixels, reduced
from elsewise.images.data.chunks import in_chunks
from elsewise.images.data.files import UnreadableError
from elsewise.images.data.sources import Source, name_of
from elsewise.images.regions.close_up import CloseUp, outlined, thumbnail
from elsewise.images.state import FittedState
from elsewise.outcome import Goal, Outputs
from elsewise.results.concepts import Concept
from elsewise.results.explanation import Answer, Voice
from elsewise.results.explanations import Explanations, Run, versions
from elsewise.results.image_explanation import ImageExplanation
from elsewise.results.setting import goal_in_words
from elsewise.results.wording import Wording
from elsewise.search.engine import search
from elsewise.search.problem import Budget, Problem
from elsewise.search.randomness import RandomStreams

_LEAST_PASSES, _MOST_PASSES = 30, 10_000
_SIDE = 256
_WORDING = Wording(subject="{name}")
_ROOM, _TIMID = 1.0, 0.25
"""An answer lies this many log-odds beyond the cut-off or, if that is less, this share of the usual lead."""


@dataclass(frozen=True)
class OcclusionSearch:
    """One call of `explain`, checked."""

    state: FittedState
    scale: Scale
    passes: int
    max_area: float
    favoured: Mapping[str, int]
    """The position of the class that each concept goes with."""
    swap: bool = False

    @classmethod
    def of(
        cls,
        state: FittedState,
        target: Any,
        threshold: float | None,
        passes: int,
        max_area: float,
        swap: bool,
    ) -> "OcclusionSearch":
        check_whole(passes, _LEAST_PASSES, _MOST_PASSES, Argument.given("passes", passes))
        if not 0 < max_area < 1:
            raise ElsewiseError(
                Argument.given("max_area", max_area), " must be a share of the image, between 0 and 1."
            )
        outcome = state.classifier.scores.outcome_for(target, threshold)
        # A network is often all but certain, and only its far decimals tell which way a change leads.
        goal = replace(Goal.of(outcome, _named(target, outcome.classes or ())), smoothing=1e-15)
        favoured = {concept.id: state.favoured(concept.id) for concept in state.concepts}
        return cls(state, Scale(state.classifier, goal, _room(state)), passes, max_area, favoured, swap)

    def explain(self, sources: Sequence[Source], target: Any, n_jobs: int) -> Explanations:
        cases, counterfactuals, goal = [], [], self.scale.goal
        found = in_chunks(_alone, self, sources, "Explaining images", n_jobs, size=1)
        for position, (case, counterfactual) in enumerate(found):
            cases.append(replace(case, name=name_of(sources[position], position, short=True)))
            counterfactuals.append(counterfactual)
        options = {
            "threshold": goal.outcome.threshold,
            "passes": self.passes,
            "max_area": self.max_area,
            "swap": self.swap,
        }
        run = Run(self.state.seed, target, goal.cutoffs, options, {}, asdict(self._budget), versions())
        labels: dict[Hashable, str] = {concept.id: concept.name for concept in self.state.concepts}
        limit = f"at most {self.max_area:.0%} of an image is {'swapped' if self.swap else 'hidden'}"
        setting = self.state.setting | goal_in_words(goal) | {"Policy": limit}
        labels[OTHER] = OTHER_NAME
        return Explanations(tuple(cases), counterfactuals, run, self._voice, labels, setting=setting)

    @property
    def _voice(self) -> Voice:
        return Voice.of(self.scale.goal, _WORDING)

    @property
    def _budget(self) -> Budget:
        return Budget(generations=min(self.passes // (CHILDREN - 1), 1000), children=1, patience=0)

    def one(self, source: Source) -> tuple[ImageExplanation, Any]:
        """An explanation that has no name yet, and its counterfactual."""
        classifier, goal = self.state.classifier, self.scale.goal
        try:
            pixels = classifier.pipeline.load(source)
        except UnreadableError as error:
            return ImageExplanation(None, "error", error=error.cause, voice=self._voice), None
        canvas = Canvas.of(pixels, classifier.pipeline)
        look, copied = CloseUp(self.state, canvas.small, sharp=False), canvas.small is not pixels
        probabilities = classifier.probabilities([pixels]) if copied else look.probabilities[None]
        own = self.scale.outputs(probabilities)
        case = ImageExplanation(None, "already", *self._shown(own), model_rows=1 + copied, voice=self._voice)
        case = replace(case, pictures=(outlined(look.thumbnail(_SIDE)),))
        if goal.met(goal.side(own), own)[0]:
            return case, pixels.value
        return self._searched(case, canvas, look, own, self._sides(own, probabilities[0]))

    def _searched(
        self, case: ImageExplanation, canvas: Canvas, look: CloseUp, own: Outputs, sides: tuple[int, int]
    ) -> tuple[ImageExplanation, Any]:
        (present, wanted), pixels = sides, reduced(look.picture)
        scorer, size = Scorer(self.scale, own, self.passes - case.model_rows), pixels.shape[1::-1]
        references = (for_swapping if self.swap else for_hiding)(self.state, canvas, scorer, present, wanted)
        sightings = [Sighting.of(look, concept, size) for concept in self._concepts_of(present)]
        if references.donor is not None:
            lent = CloseUp(self.state, references.donor, sharp=False)
            sightings += [
                Sighting.of(lent, concept, size, lent=True) for concept in self._concepts_of(wanted)
            ]
            scorer.left -= 1
        evidence = evidence_of(sightings, size)
        mark = decisive_mark(
            list(marks_in(pixels, evidence)), scorer, canvas, references.donor, self.max_area
        )
        if mark is None and not self.swap:
            canvas = with_fairer_fill(canvas, evidence, scorer, self.max_area)
        superpixels = Superpixels.of(pixels, mark)
        cover = ConceptCover.of(sightings, superpixels)
        regions = Regions.of(superpixels, cover.maps, self.max_area)
        proposer = Proposer(regions, superpixels.totals(evidence / evidence.mean()))
        fitness = OcclusionFitness(scorer, canvas, regions, proposer, references)
        random = RandomStreams.for_rows(self.state.seed, superpixels.areas[None])
        search(Problem(regions, regions, fitness, fitness.own, random, fitness.propose), self._budget)
        flip = fitness.answer()
        case = replace(case, model_rows=self.passes - scorer.left, swapped_with=references.donor_name)
        if flip:
            return self._answered(case, flip, canvas, regions, cover), flip.pixels.value
        lacking = sorted(self._concepts_of(wanted), key=lambda concept: bool(look.mask(concept.id).any()))
        needs = tuple(concept.name for concept in lacking[:2])
        return replace(
            case, status="not_found", needs=needs, fill_flips=fitness.fill_flips
        ), canvas.full.value

    def _answered(
        self, case: ImageExplanation, flip: Flip, canvas: Canvas, regions: Regions, cover: ConceptCover
    ) -> ImageExplanation:
        mask = regions.mask(flip.covered, size_of(canvas.full))
        changes = cover.changes(
            flip.covered, area := float(mask.mean()), "swapped" if self.swap else "hidden"
        )
        before, after = (thumbnail(each.picture, _SIDE) for each in (canvas.small, flip.pixels))
        return replace(
            case,
            status="found",
            answers=(Answer(changes, *self._shown(flip.outputs), area, fragile=flip.fragile),),
            mask=Image.fromarray(mask),
            importance={change.feature: change.importance for change in changes},
            pictures=(
                outlined(before, [regions.mask(flip.covered, before.size)], dim=False),
                outlined(after),
            ),
        )

    def _shown(self, outputs: Outputs) -> tuple[Any, float]:
        outcome = self.scale.goal.outcome
        return outcome.label(outputs.decisions[0]), float(outcome.shown(outputs)[0])

    def _sides(self, own: Outputs, probabilities: Any) -> tuple[int, int]:
        """The positions of the present class and of the wanted one: without a target, the runner-up."""
        goal = self.scale.goal
        present = int(goal.side(own)[0] if goal.span else own.decisions[0])
        others = [place for place in np.argsort(-probabilities).tolist() if place != present]
        return present, next(place for place in others if goal.wanted is None or place in goal.wanted)

    def _concepts_of(self, position: int) -> list[Concept]:
        return [concept for concept in self.state.concepts if self.favoured[concept.id] == position]


def _room(state: FittedState) -> float:
    """In log-odds, or for an amount in its own units."""
    scores = state.classifier.scores
    second, best = np.log(np.sort(state.measured.probabilities, axis=1)[:, -2:].clip(1e-300)).T
    room = min(_ROOM, _TIMID * float(np.median(best - second))) or _ROOM
    return room * scores.spread if scores.output == "amount" else room


def _named(target: Any, classes: Sequence[Any]) -> Any:
    """People know ImageNet's classes by number as well as by name."""
    by_place = type(target) is int and 0 <= target < len(classes) and str(target) not in map(str, classes)
    return classes[target] if by_place and len(classes) == 1000 else target


def _alone(occlusion: OcclusionSearch, sources: Sequence[Source]) -> tuple[ImageExplanation, Any]:
    """An image shares no batch with another, so its explanation cannot depend on them."""
    [source] = sources
    return occlusion.one(source)
