"""The scoring function for one image: the real CNN, on the very picture that would be returned."""

import numpy as np
from PIL import Image

from elsewise.arrays import Floats
from elsewise.images.classifier import Classifier
from elsewise.images.counterfactual_advice import Adviser
from elsewise.images.counterfactual_patches import Patches
from elsewise.images.fills import FILLS, Fill, hide
from elsewise.outcome import Goal, Outputs
from elsewise.search.candidates import Candidates
from elsewise.search.problem import Verdicts

# In log-odds. A network's last bits vary with the batch, and must not decide.
_CLEARANCE = 1e-3
# Files this many times the network's input are screened on a smaller copy first.
_SCREENING = 2


class HidingJudge:
    def __init__(
        self,
        classifier: Classifier,
        goal: Goal,
        picture: Image.Image,
        own: Outputs,
        patches: Patches,
        adviser: Adviser,
        passes: int,
    ) -> None:
        self._classifier, self._goal, self._patches, self._adviser = classifier, goal, patches, adviser
        self._standing, self._most, self.spent = goal.standing(own), passes, 1
        self.own = Verdicts.of(goal, self._standing, own)
        shrink = min(picture.size) / (_SCREENING * max(classifier.input_shape[1:]))
        self._full = np.asarray(picture)
        self._screen = self._full if shrink < 2 else np.asarray(picture.reduce(int(shrink)))

    def picture(self, genes: Floats, fill: Fill = FILLS[0], *, screen: bool = False) -> Image.Image:
        pixels = self._screen if screen else self._full
        return Image.fromarray(hide(pixels, self._patches.mask(genes, pixels.shape[1::-1]), fill))

    def __call__(self, candidates: Candidates) -> Verdicts:
        """Valid is only the smallest candidate that flips under both fills: the larger ones cannot win."""
        count, areas = len(candidates), self._patches.parts(candidates)[0]
        scores, slack = np.full((count, self.own.outputs.scores.shape[1]), np.nan), np.full(count, np.nan)
        # Some passes are held back, so that the last flips can still be confirmed.
        tried = np.arange(count)[: max(self._most - self.spent - 2 * len(FILLS), 0)]
        scores[tried], slack[tried] = self._scored(
            [self.picture(candidates.genes[c], screen=True) for c in tried]
        )
        valid = np.zeros(count, bool)
        for candidate in sorted(np.flatnonzero(slack > _CLEARANCE), key=areas.__getitem__):
            valid[candidate] = self._confirm(
                candidates.genes[candidate], scores[candidate], slack[candidate:][:1]
            )
            if valid[candidate]:
                break
        for candidate in tried:
            self._adviser.learn(
                candidates.genes[candidate], 1 - slack[candidate] / min(self.own.slack[0], -1e-9)
            )
        return Verdicts(self._goal.outcome.outputs(scores), valid, slack, np.zeros(count))

    def _confirm(self, genes: Floats, scores: Floats, slack: Floats) -> bool:
        """Score the remaining fills at full size, writing the shown scores and the least slack in place."""
        fills = FILLS[1:] if self._screen is self._full else FILLS
        if self.spent + len(fills) > self._most:
            return False
        full_scores, full_slack = self._scored([self.picture(genes, fill) for fill in fills])
        if fills[0] == FILLS[0]:
            scores[:] = full_scores[0]
        slack[:] = min(slack[0], full_slack.min())
        return bool(slack[0] > _CLEARANCE)

    def _scored(self, pictures: list[Image.Image]) -> tuple[Floats, Floats]:
        self.spent += len(pictures)
        outputs = self._goal.outcome.outputs(self._classifier.probabilities(pictures))
        return outputs.scores, self._goal.slack(np.repeat(self._standing, len(pictures)), outputs)
