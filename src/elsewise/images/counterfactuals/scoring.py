"""The real network on changed pictures, with its forward passes counted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Floats
from elsewise.images.data.pixels import Pixels
from elsewise.images.models.classifier import Classifier
from elsewise.outcome import Goal, Outputs


@dataclass(frozen=True)
class Scale:
    """The network's scores for a goal, in units of the room that an answer needs."""

    classifier: Classifier
    goal: Goal
    room: float

    def outputs(self, probabilities: Floats) -> Outputs:
        return self.goal.outcome.outputs(self.classifier.scores.judged(probabilities, self.goal.outcome))

    def leads(self, side: int, outputs: Outputs) -> Floats:
        """How far each score lies beyond the cut-off."""
        goal, sides = self.goal, np.full(len(outputs.scores), side)
        slack = goal.slack(sides, outputs)
        # A range can be overshot.
        overshot = (slack > 0) & ~goal.reached(sides, outputs)
        return np.where(overshot, goal.room(sides, outputs), slack) / self.room


class Scorer:
    """For one image, whose `own` outputs are known. `left` is the number of passes still to spend."""

    def __init__(self, scale: Scale, own: Outputs, passes: int) -> None:
        self.scale, self.own, self.left = scale, own, passes
        self.side = int(scale.goal.side(own)[0])
        self.start = float(scale.leads(self.side, own)[0])

    def __call__(self, pictures: Sequence[Pixels]) -> tuple[Outputs, Floats]:
        """The outputs, and their leads."""
        self.left -= len(pictures)
        classifier = self.scale.classifier
        outputs = self.scale.outputs(classifier.run_layers(map(classifier.pipeline.prepare, pictures), [])[1])
        return outputs, self.scale.leads(self.side, outputs)

    def leads(self, pictures: Sequence[Pixels]) -> Floats:
        return self(pictures)[1]
