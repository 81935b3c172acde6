"""The scoring function for one image: the real CNN, on the very picture that would be returned."""

import numpy as np
from PIL import Image

from elsewise.arrays import Floats
from elsewise.images.counterfactuals.proposals import Proposer
from elsewise.images.counterfactuals.superpixels import Patches
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.occlusion import FILLS, Fill, hide
from elsewise.outcome import Goal, Outputs
from elsewise.search.candidates import Candidates
from elsewise.search.problem import Evaluations

# In log-odds. A network's last bits vary with the batch, and must not decide.
_CLEARANCE = 1e-3
# Files this many times the network's input are screened on a smaller copy first.
_SCREENING = 2


class OcclusionFitness:
    def __init__(
        self,
        classifier: Classifier,
        goal: Goal,
        picture: Image.Image,
        own: Outputs,
        patches: Patches,
        proposer: Proposer,
        passes: int,
    ) -> None:
        self._classifier, self._goal, self._patches, self._proposer = classifier, goal, patches, proposer
        self._side, self._most, self.spent = goal.side(own), passes, 1
        self.own = Evaluations.of(goal, self._side, own)
        shrink = min(picture.size) / (_SCREENING * max(classifier.input_shape[1:]))
        self._full = np.asarray(picture)
        self._screen = self._full if shrink < 2 else np.asarray(picture.reduce(int(shrink)))

    def picture(self, genes: Floats, fill: Fill = FILLS[0], *, screen: bool = False) -> Image.Image:
        pixels = self._screen if screen else self._full
        return Image.fromarray(hide(pixels, self._patches.mask(genes, pixels.shape[1::-1]), fill))

    def __call__(self, candidates: Candidates) -> Evaluations:
        """Valid is only the smallest candidate that flips under both fills: the larger ones cannot win."""
        genes, fill = candidates.genes, self._proposer.harder_fill
        scores = np.full((len(genes), len(FILLS), self.own.outputs.scores.shape[1]), np.nan)
        # Some passes are held back, so that the last flips can still be confirmed.
        tried = genes[: max(self._most - self.spent - len(FILLS), 0)]
        scores[: len(tried), fill] = self._scored([self.picture(g, FILLS[fill], screen=True) for g in tried])
        valid, areas = np.zeros(len(genes), bool), self._patches.parts(candidates)[0]
        left = [other for other in range(len(FILLS)) if other != fill or self._screen is not self._full]
        for flip in sorted(np.flatnonzero(self._slack(scores)[:, fill] > _CLEARANCE), key=areas.__getitem__):
            if not valid.any() and self.spent + len(left) <= self._most:
                scores[flip, left] = self._scored([self.picture(genes[flip], FILLS[other]) for other in left])
                valid[flip] = (self._slack(scores[flip]) > _CLEARANCE).all()
        slack = self._slack(scores)
        self._proposer.learn(tried, 1 - slack[: len(tried)] / min(self.own.slack[0], -1e-9))
        outputs = self._goal.outcome.outputs(scores[:, 0])
        return Evaluations(outputs, valid, np.fmin.reduce(slack, axis=1), np.zeros(len(genes)))

    def _scored(self, pictures: list[Image.Image]) -> Floats:
        self.spent += len(pictures)
        return self._classifier.probabilities(pictures)

    def _slack(self, scores: Floats) -> Floats:
        flat = scores.reshape(-1, scores.shape[-1])
        slack = self._goal.slack(np.repeat(self._side, len(flat)), self._goal.outcome.outputs(flat))
        return slack.reshape(scores.shape[:-1])
