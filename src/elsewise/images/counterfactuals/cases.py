"""Run the search on each image, and gather the results."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from PIL import Image

from elsewise.errors import Argument, ElsewiseError, check_whole
from elsewise.images.counterfactuals.concept_cover import OTHER, OTHER_NAME, PatchConcepts
from elsewise.images.counterfactuals.fitness import OcclusionFitness
from elsewise.images.counterfactuals.proposals import Proposer
from elsewise.images.counterfactuals.superpixels import Patches
from elsewise.images.data.chunks import in_chunks
from elsewise.images.data.files import UnreadableError
from elsewise.images.data.sources import Source, name_of
from elsewise.images.regions.close_up import CloseUp, outlined, thumbnail
from elsewise.images.state import FittedState
from elsewise.outcome import Goal, Outputs
from elsewise.results.explanation import Answer, Voice
from elsewise.results.explanations import Explanations, Run, versions
from elsewise.results.image_explanation import ImageExplanation
from elsewise.results.wording import Wording
from elsewise.search.engine import search
from elsewise.search.problem import Budget, Problem
from elsewise.search.randomness import RandomStreams

_LEAST_PASSES, _MOST_PASSES = 30, 10_000
_PASSES_PER_GENERATION = 11
_SIDE = 256
_WORDING = Wording(subject="{name}")


@dataclass(frozen=True)
class OcclusionSearch:
    """One call of `explain`, checked."""

    state: FittedState
    goal: Goal
    passes: int
    max_area: float

    @classmethod
    def of(
        cls, state: FittedState, target: Any, threshold: float | None, passes: int, max_area: float
    ) -> "OcclusionSearch":
        outcome = state.classifier.outcome
        outcome = outcome if threshold is None else replace(outcome, threshold=threshold)
        # A CNN is often all but certain, and only its far decimals tell which way a change leads.
        return cls(state, replace(Goal.of(outcome, target), smoothing=1e-15), passes, max_area)

    def __post_init__(self) -> None:
        if self.state.classifier.pipeline.transform is None:
            raise ElsewiseError(
                "Hiding needs pictures, not tensors. Pass image files and ", Argument("preprocess"), "."
            )
        check_whole(self.passes, _LEAST_PASSES, _MOST_PASSES, Argument.given("passes", self.passes))
        if not 0 < self.max_area < 1:
            raise ElsewiseError(
                Argument.given("max_area", self.max_area), " must be a share of the image, between 0 and 1."
            )

    def explain(self, sources: Sequence[Source], target: Any, n_jobs: int) -> Explanations:
        cases, pictures = [], []
        found = in_chunks(_alone, self, sources, "Explaining images", n_jobs, size=1)
        for position, (case, picture) in enumerate(found):
            cases.append(replace(case, name=name_of(sources[position], position, short=True)))
            pictures.append(picture)
        options = {"threshold": self.goal.outcome.threshold, "passes": self.passes, "max_area": self.max_area}
        run = Run(self.state.seed, target, self.goal.cutoffs, options, {}, asdict(self._budget), versions())
        labels: dict[Hashable, str] = {concept.id: concept.name for concept in self.state.concepts}
        return Explanations(tuple(cases), pictures, run, self._voice, labels | {OTHER: OTHER_NAME})

    @property
    def _voice(self) -> Voice:
        return Voice.of(self.goal, _WORDING)

    @property
    def _budget(self) -> Budget:
        return Budget(generations=self.passes // _PASSES_PER_GENERATION, children=4, patience=0)

    def one(self, source: Source) -> tuple[ImageExplanation, Image.Image | None]:
        """An explanation that has no name yet, and its counterfactual."""
        try:
            look = CloseUp(self.state, source, sharp=False)
        except UnreadableError as error:
            return ImageExplanation(None, "error", error=error.cause, voice=self._voice), None
        outcome = self.goal.outcome
        own = outcome.outputs(look.probabilities[None])
        label, score = outcome.label(own.decisions[0]), float(outcome.shown(own)[0])
        case = ImageExplanation(None, "already", label, score, model_rows=1, voice=self._voice)
        case = replace(case, pictures=(outlined(look.thumbnail(_SIDE)),))
        if self.goal.met(self.goal.side(own), own)[0]:
            return case, look.picture
        return self._searched(case, look, own)

    def _searched(
        self, case: ImageExplanation, look: CloseUp, own: Outputs
    ) -> tuple[ImageExplanation, Image.Image]:
        patches, outcome = Patches.of(look.picture, self.max_area), self.goal.outcome
        favoured = {c.id: outcome.label(self.state.favoured(c.id)) for c in self.state.concepts}
        concepts = PatchConcepts(look, patches, self.state.concepts, favoured, case.outcome)
        proposer = Proposer(patches, concepts.heat())
        judge = OcclusionFitness(
            self.state.classifier, self.goal, look.picture, own, patches, proposer, self.passes
        )
        random = RandomStreams.for_rows(self.state.seed, patches.areas[None])
        found = search(Problem(patches, patches, judge, judge.own, random, proposer.advise), self._budget)
        case = replace(case, model_rows=judge.spent)
        if not found.valid[0]:
            return replace(case, status="not_found", needs=concepts.needs(self._wanted(own))), look.picture
        genes = found.candidates.genes[0]
        mask, after = patches.mask(genes, look.picture.size), judge.picture(genes)
        changes = concepts.hidings(genes, area := float(mask.mean()))
        label, score = outcome.label(found.outputs.decisions[0]), float(outcome.shown(found.outputs)[0])
        case = replace(
            case, status="found", answers=(Answer(changes, label, score, area),), mask=Image.fromarray(mask)
        )
        small = look.thumbnail(_SIDE)
        pictures = outlined(small, [patches.mask(genes, small.size)]), outlined(thumbnail(after, _SIDE))
        importance = {change.feature: change.importance for change in changes}
        return replace(case, importance=importance, pictures=pictures), after

    def _wanted(self, own: Outputs) -> list[Any]:
        """The target or, without one, the runner-up."""
        runner_up = next(place for place in np.argsort(-own.scores[0]).tolist() if place != own.decisions[0])
        return [self.goal.outcome.label(place) for place in self.goal.wanted or [runner_up]]


def _alone(
    occlusion: OcclusionSearch, sources: Sequence[Source]
) -> tuple[ImageExplanation, Image.Image | None]:
    """An image shares no batch with another, so its explanation cannot depend on them."""
    [source] = sources
    return occlusion.one(source)
