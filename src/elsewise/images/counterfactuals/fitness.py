"""The scoring function for one image: the real network, on the very picture that would be returned."""

from dataclasses import dataclass, replace

import numpy as np

from elsewise.arrays import Bools, Floats
from elsewise.images.counterfactuals.canvas import Canvas, size_of
from elsewise.images.counterfactuals.causes import PastingTest, References, SeamTest
from elsewise.images.counterfactuals.proposals import Proposer
from elsewise.images.counterfactuals.scoring import Scorer
from elsewise.images.counterfactuals.space import Regions
from elsewise.images.data.pixels import Pixels
from elsewise.outcome import Outputs
from elsewise.search.candidates import Candidates
from elsewise.search.problem import Evaluations
from elsewise.search.randomness import RandomStreams

_CLEARANCE = 1e-3
"""A network's last bits vary with the batch, and must not decide."""
_AMPLE, _SHORTFALL_COST = 3, 0.025
"""Up to this many times the needed room, each is worth this share of the image."""
_WOBBLE_COST = 0.1
"""The same for each room that the worst of the re-saved and shifted copies lacks."""
_FRAGILE_COST = 0.4
"""A fragile answer gives way to a steady one of nearly any size."""
_WORTH_A_CHECK = 0.02
"""A flip must promise to save this share of the image, since its checks cost as much as six children."""
_RETREAT, _LOWEST_CEILING = 0.8, 0.25
"""After a flip that the fill caused, the next may have this share of its cost, or else this cost."""
_CHECKS, _FIRST_CHECKS = 9, 4
"""The most passes that checking a flip takes, and those that only the first check needs on top."""


@dataclass(frozen=True)
class Flip:
    """Regions whose change reaches the goal, as it was scored. `cost` is that of the regions alone."""

    covered: Bools
    pixels: Pixels
    outputs: Outputs
    cost: float
    lead: float
    worst: float
    """The least lead among its re-saved and shifted copies."""

    @property
    def fragile(self) -> bool:
        return bool(self.lead < 1 or self.worst < _CLEARANCE)

    @property
    def loss(self) -> float:
        shortfall = _SHORTFALL_COST * max(_AMPLE - self.lead, 0) + _WOBBLE_COST * min(
            max(1 - self.worst, 0), 3
        )
        return self.cost + shortfall + _FRAGILE_COST * self.fragile


class OcclusionFitness:
    """Keeps the best answer. A flip is checked, and so can be valid, only if it promises to beat that."""

    def __init__(
        self, scorer: Scorer, canvas: Canvas, regions: Regions, proposer: Proposer, references: References
    ) -> None:
        self._scorer, self._canvas, self._regions, self._proposer = scorer, canvas, regions, proposer
        self._donor = references.donor
        self._is_cause = (
            PastingTest(canvas, scorer.start, references, scorer.leads)
            if references.donor is None
            else SeamTest(canvas, references.present, scorer.leads)
        )
        self.own = Evaluations(scorer.own, np.zeros(1, bool), np.array([scorer.start]), np.zeros(1))
        self.best: Flip | None = None
        self._ceiling = np.inf
        """Once a flip is put down to the fill, only clearly smaller ones are looked for."""
        self._held_back, self._seen = _CHECKS + _FIRST_CHECKS, set[bytes]()
        self._waiting: list[Flip] = []
        """Flips without room. One is checked at the end, if nothing better has come."""

    def propose(self, bound: Floats, random: RandomStreams) -> Candidates:
        """The proposer's children, for as long as there are passes to score them with."""
        if self._spare:
            return self._proposer.propose(np.minimum(bound - _WORTH_A_CHECK, self._ceiling), random)
        return Candidates(np.zeros(0, int), self._regions.origin[:0])

    def __call__(self, candidates: Candidates) -> Evaluations:
        covered, costs = self._regions.covered(candidates.genes), self._regions.parts(candidates)[0]
        tried = [at for at, own in enumerate(covered) if self._is_new(own)][: self._spare]
        masks = (self._regions.mask(covered[at], self._canvas.size) for at in tried)
        changed = [self._canvas.filled(mask, self._donor) for mask in masks]
        outputs, leads = self._scorer(changed)
        scores, slack = np.full((len(costs), outputs.scores.shape[1]), np.nan), np.full(len(costs), np.nan)
        scores[tried], slack[tried] = outputs.scores, leads
        flips = {
            at: Flip(covered[at], changed[place], outputs[[place]], costs[at], slack[at], slack[at])
            for place, at in enumerate(tried)
            if slack[at] > _CLEARANCE
        }
        valid, regret = np.zeros(len(costs), bool), np.zeros(len(costs))
        for at, flip in sorted(flips.items(), key=lambda item: item[1].loss):
            if flip.fragile:
                self._waiting = sorted([*self._waiting, flip], key=lambda each: -each.lead)[:1]
            elif self._is_promising(flip):
                slack[at], valid[at] = self._check(flip)
                regret[at] = self.best.loss - costs[at] if self.best and valid[at] else 0
        start = self._scorer.start
        self._proposer.learn(covered[tried], (slack[tried] - start) / max(_AMPLE / 2 - start, _AMPLE))
        return Evaluations(self._scorer.scale.goal.outcome.outputs(scores), valid, slack, regret)

    def answer(self) -> Flip | None:
        """The best flip, once the search is over."""
        for flip in filter(self._is_promising, self._waiting):
            self._check(flip)
        return self.best

    @property
    def fill_flips(self) -> bool:
        """Whether a flip was put down to the fill."""
        return bool(np.isfinite(self._ceiling))

    @property
    def _spare(self) -> int:
        """Passes are held back, so that the last flip can still be checked."""
        return 0 if self._is_cause.hopeless else max(self._scorer.left - self._held_back, 0)

    def _is_new(self, covered: Bools) -> bool:
        """Different regions often make the same union."""
        new = covered.tobytes() not in self._seen
        self._seen.add(covered.tobytes())
        return new

    def _is_promising(self, flip: Flip) -> bool:
        affordable = self._scorer.left >= self._held_back and not self._is_cause.hopeless
        affordable &= flip.cost <= self._ceiling
        return affordable and (self.best is None or flip.loss < self.best.loss - _WORTH_A_CHECK)

    def _check(self, flip: Flip) -> tuple[float, bool]:
        """The lead that a flip can be trusted with, and whether it is the new best."""
        canvas, self._held_back = self._canvas, _CHECKS
        if not self._is_cause(self._regions.mask(flip.covered, canvas.size), flip.lead):
            self._ceiling = max(min(self._ceiling, _RETREAT * flip.cost), _LOWEST_CEILING)
            return (flip.lead if flip.cost > self._ceiling else self._scorer.start / 2), False
        disturbed = self._scorer.leads(canvas.disturbed(flip.pixels))
        flip = replace(flip, worst=float(disturbed.min()))
        # It is luck, and not even a fragile answer, if most copies undo it or, without room, any does.
        if (disturbed < 0).mean() > (0.5 if flip.lead >= 1 else 0):
            return float(disturbed.mean()), False
        if canvas.small is not canvas.full:
            pixels = canvas.enlarged(flip.pixels, self._regions.mask(flip.covered, size_of(canvas.full)))
            outputs, [lead] = self._scorer([pixels])
            flip = replace(flip, pixels=pixels, outputs=outputs, lead=float(lead))
        if better := flip.lead > _CLEARANCE and (self.best is None or flip.loss < self.best.loss):
            self.best = flip
        return min(flip.lead, flip.worst + 0.5), bool(better)
