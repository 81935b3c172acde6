"""Why this image? The smallest regions whose hiding flips the CNN, stated by concept."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image

from elsewise import progress
from elsewise.arrays import Bools, Floats
from elsewise.errors import ElsewiseError
from elsewise.images.classifier import Classifier
from elsewise.images.counterfactual_advice import Adviser
from elsewise.images.counterfactual_judge import HidingJudge
from elsewise.images.counterfactual_patches import Patches
from elsewise.images.fitting import Gauge
from elsewise.images.looking import Look
from elsewise.images.reading import UnreadableError
from elsewise.images.sources import Source, name_of
from elsewise.outcome import Goal
from elsewise.results.concepts import Concept
from elsewise.results.evidence import percent
from elsewise.results.explanation import Answer, Change, Voice
from elsewise.results.explanations import Explanations, Run, versions
from elsewise.results.image_explanation import Hiding, ImageExplanation
from elsewise.results.wording import Wording
from elsewise.search.dice import Dice
from elsewise.search.engine import search
from elsewise.search.problem import Budget, Problem

OTHER = "other"
"""The feature for hidden patches that lie in no concept."""

_LEAST_PASSES, _MOST_PASSES = 30, 10_000
_PASSES_PER_GENERATION = 11
_WORDING = Wording(subject="{name}")


@dataclass(frozen=True)
class Hider:
    """One call of `explain`, checked."""

    classifier: Classifier
    gauge: Gauge
    concepts: Sequence[Concept]
    favoured: Mapping[str, Any]
    """The class that each concept goes with."""
    goal: Goal
    passes: int
    max_area: float
    seed: int

    def __post_init__(self) -> None:
        if self.classifier.transform is None:
            raise ElsewiseError("Hiding needs pictures, not tensors. Pass image files and preprocess=.")
        if not _LEAST_PASSES <= self.passes <= _MOST_PASSES:
            raise ElsewiseError(f"passes={self.passes} must lie from {_LEAST_PASSES} to {_MOST_PASSES:,}.")
        if not 0 < self.max_area < 1:
            raise ElsewiseError(f"max_area={self.max_area} must be a share of the image, between 0 and 1.")

    def explain(self, sources: Sequence[Source], target: Any) -> Explanations:
        cases, pictures = [], []
        with progress.step("Explaining images", len(sources)) as advance:
            for position, source in enumerate(sources):
                case, picture = self._one(source, name_of(source, position, short=True))
                cases.append(case)
                pictures.append(picture)
                advance(1)
        options = {"threshold": self.goal.outcome.threshold, "passes": self.passes, "max_area": self.max_area}
        run = Run(self.seed, target, self.goal.cutoffs, options, {}, asdict(self._budget), versions())
        labels: dict[Hashable, str] = {concept.id: concept.name for concept in self.concepts}
        return Explanations(tuple(cases), pictures, run, self._voice, labels | {OTHER: "other regions"})

    @property
    def _voice(self) -> Voice:
        return Voice.of(self.goal, _WORDING)

    @property
    def _budget(self) -> Budget:
        return Budget(generations=self.passes // _PASSES_PER_GENERATION, children=4, patience=0)

    def _one(self, source: Source, name: str) -> tuple[ImageExplanation, Image.Image | None]:
        try:
            look = Look(self.classifier, self.gauge, source, sharp=False)
        except UnreadableError as error:
            return ImageExplanation(name, "error", error=error.cause, voice=self._voice), None
        outcome = self.goal.outcome
        own = outcome.outputs(look.probabilities[None])
        label, score = outcome.label(own.decisions[0]), float(outcome.shown(own)[0])
        case = ImageExplanation(name, "already", label, score, model_rows=1, voice=self._voice)
        if self.goal.met(self.goal.standing(own), own)[0]:
            return replace(case, pictures=(_thumbnail(look.picture),)), look.picture
        patches = Patches.of(look.picture, self.max_area)
        heats = np.array([patches.totals(look.heat(c.id, patches.size).clip(0)) for c in self.concepts])
        adviser = Adviser(patches, self._evidence(heats, patches, label))
        judge = HidingJudge(self.classifier, self.goal, look.picture, own, patches, adviser, self.passes)
        dice = Dice.for_rows(self.seed, patches.areas[None])
        found = search(Problem(patches, patches, judge, judge.own, dice, adviser.advise), self._budget)
        case = replace(case, model_rows=judge.spent)
        if not found.valid[0]:
            needs = self._needs(look, label)
            return replace(
                case, status="not_found", needs=needs, pictures=(_thumbnail(look.picture),)
            ), look.picture
        genes = found.candidates.genes[0]
        mask, after = patches.mask(genes, look.picture.size), judge.picture(genes)
        changes = self._changes(look, patches, genes, label, float(mask.mean()))
        scored = outcome.label(found.outputs.decisions[0]), float(outcome.shown(found.outputs)[0])
        return replace(
            case,
            status="found",
            answers=(Answer(changes, *scored, cost=float(mask.mean())),),
            importance={change.feature: change.importance for change in changes},
            mask=Image.fromarray(mask),
            pictures=(_thumbnail(look.picture, mask), _thumbnail(after)),
        ), after

    def _evidence(self, heats: Floats, patches: Patches, label: Any) -> Floats:
        """Each patch's share of the concepts that speak for the present class."""
        weights = np.array(
            [c.importance * (1 if self.favoured[c.id] == label else 0.05) for c in self.concepts]
        )
        evidence = weights @ heats + 1e-9 * patches.areas
        return np.asarray(evidence / evidence.sum())

    def _changes(
        self, look: Look, patches: Patches, genes: Floats, label: Any, area: float
    ) -> tuple[Change, ...]:
        """Each hidden patch goes to the concept whose region covers most of it."""
        regions = np.array([patches.totals(look.region(c.id, patches.size) * 1.0) for c in self.concepts])
        # Hiding a concept of another class cannot be what weakened this one, so those only break ties.
        speaks = np.array([[1.0 if self.favoured[c.id] == label else 0.3] for c in self.concepts])
        cover = np.vstack([regions / patches.areas * speaks, np.full(len(genes), 0.2)])
        hidden = patches.areas * ~np.isnan(genes)
        shares = np.bincount(cover.argmax(axis=0), hidden, len(cover)) / hidden.sum()
        names = [
            *((c.id, c.name, f'"{c.name}"') for c in self.concepts),
            (OTHER, "other regions", "other regions"),
        ]
        changes = [
            Hiding(
                feature, share * area, "hidden", share, name, f"{said} ({percent(share * area)} of the image)"
            )
            for (feature, name, said), share in zip(names, shares.tolist(), strict=True)
            if share
        ]
        return tuple(sorted(changes, key=lambda change: (change.feature == OTHER, -change.importance)))

    def _needs(self, look: Look, label: Any) -> tuple[str, ...]:
        """The wanted class's leading concepts, those that the image lacks first."""
        others = look.probabilities * [name != label for name in self.goal.outcome.classes or ()]
        wanted = [self.goal.outcome.label(place) for place in self.goal.wanted or [int(others.argmax())]]
        theirs = [concept for concept in self.concepts if self.favoured[concept.id] in wanted]
        return tuple(
            concept.name for concept in sorted(theirs, key=lambda c: bool(look.mask(c.id).any()))[:2]
        )


def _thumbnail(picture: Image.Image, mask: Bools | None = None, side: int = 256) -> bytes:
    """A small JPEG without metadata, with the mask outlined."""
    size = tuple(max(round(length * side / max(picture.size)), 1) for length in picture.size)
    pixels = np.array(picture.resize((size[0], size[1]), Image.Resampling.BICUBIC))
    if mask is not None:
        small = cv2.resize(mask.astype(np.uint8) * 255, size, interpolation=cv2.INTER_LINEAR) > 127
        outlines = cv2.findContours(small.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        cv2.polylines(
            pixels, [cv2.approxPolyDP(o, 1, True) for o in outlines], True, (255, 150, 20), 2, cv2.LINE_AA
        )
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=88)
    return file.getvalue()
