"""How much each concept matters to the network, and which class means "nothing there"."""

from functools import cache

import numpy as np
from sklearn.metrics import roc_auc_score

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.concepts.activations import Sample
from elsewise.images.concepts.projection import ClassMaps, ConceptProjection, masks
from elsewise.images.concepts.reliance import Trial, paste, rises, triples
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.occlusion import hidden
from elsewise.numeric import mean_interval

_TRIALS, _CONFIRMING_TRIALS = 4, 24
"""Images on which pasting is tried: to rank a concept, and before a class loses all of its concepts."""
_LEAST_EFFECT = 0.1
"""As a share of the largest, so that a few trials of pasting do not rule a concept out."""
_NO_EFFECT, _WEAK_EFFECT = 0.1, 0.4
"""As shares of what pasting does for the other classes."""
_HIDING_TRIALS, _LEFT = 16, 0.6
"""Hiding a stamp leaves most images clean. Hiding a dog's evidence makes a cat of one in four."""
_WORSE, _BY_CHANCE = 4, 0.01
"""A class is one of absence if its own evidence misranks so many times as many pairs of images as the lack
of other evidence does, and this share more. Between cats and dogs the factor is below 2."""
_RARE = 0.5
"""As a share of the average class. A rare class may show no effect merely for lack of cases."""


class ConceptTrials:
    """Pastes concepts from the sample's images into those of other classes, and hides them.

    `present` is images x concepts.
    """

    def __init__(
        self,
        classifier: Classifier,
        sample: Sample,
        projection: ConceptProjection,
        present: Bools,
        random: np.random.Generator,
    ) -> None:
        self._classifier, self._sample, self._projection = classifier, sample, projection
        self._present, self._order = present, random.permutation(len(present))
        self._owners = projection.owners.numpy()
        self._input = cache(lambda row: classifier.pipeline.input(sample.sources[row]))

    def effects(self) -> Floats:
        """For each concept, the typical rise in its class's log-odds."""
        effects = np.zeros(len(self._owners))
        with progress.step("Trying each concept", len(effects)) as advance:
            for at in range(len(effects)):
                found = self._rises(self._owners[at], np.array([at]), _TRIALS)
                effects[at] = max(0, float(np.median(found))) if len(found) else 0
                advance(1)
        return effects

    def class_without_effect(self, effects: Floats) -> int | None:
        """The class that no piece of its images brings about. Of several, the commonest.

        More is asked of one that is left anyway when the other classes' evidence is hidden.
        """
        shares = (self._sample.decisions[:, None] == self._sample.classes).mean(0)
        best = np.array([effects[self._owners == owner].max(initial=0) for owner in range(len(shares))])
        for at in np.argsort(-shares, kind="stable")[: np.sum(shares >= _RARE / len(shares))].tolist():
            usual = float(np.median(np.delete(best, at)))
            is_left = best[at] < usual and self._is_left_by_hiding(at)
            least = usual * (_WEAK_EFFECT if is_left else _NO_EFFECT)
            if (is_left or best[at] < least) and not self._rises_by(at, least):
                return int(at)
        return None

    def _is_left_by_hiding(self, owner: int) -> bool:
        label, others = self._sample.classes[owner], np.flatnonzero(self._owners != owner)
        shown = (self._sample.decisions != label) & self._present[:, others].any(1)
        rows = self._order[shown[self._order]][:_HIDING_TRIALS].tolist()
        inputs = (hidden(self._input(row), self._region(others, row)) for row in rows)
        said = self._classifier.outcome.decide(self._classifier.run_layers(inputs, [])[1])
        return bool(np.sum(said == label) > _LEFT * len(rows))

    def _rises_by(self, owner: int, least: float) -> bool:
        found = self._rises(owner, np.flatnonzero(self._owners == owner), _CONFIRMING_TRIALS)
        return len(found) > 1 and mean_interval(found)[0] > least

    def _rises(self, owner: int, concepts: Ints, count: int) -> Floats:
        """Up to so many trials with these concepts of one class, pasted together."""
        sample, order = self._sample, self._order
        label = sample.classes[owner]
        members, shown = sample.decisions[order] == label, self._present[np.ix_(order, concepts)].any(1)
        if not len(rows := triples(order[shown & members][:count], order[~shown & ~members])):
            return np.empty(0)
        pasted = paste(self._classifier, [self._trial(concepts, *row) for row in rows])
        return rises(label, sample.probabilities[rows[:, 1]], *pasted)

    def _trial(self, concepts: Ints, donor: int, *others: int) -> Trial:
        return Trial(self._input(donor), self._region(concepts, donor), *map(self._input, others))

    def _region(self, concepts: Ints, row: int) -> Bools:
        maps = self._projection(self._sample.maps[np.array([row])])
        return masks(self._projection, maps, self._input(row).shape[1:])[0, concepts].any(0).numpy()


def importance_of(sample: Sample, owners: Ints, strengths: Floats, effects: Floats) -> Floats:
    """A concept's share of the images' evidence for their own class, times what pasting it does.

    The second factor puts a cause ahead of a thing that only comes with it.
    """
    own = strengths**2 * (sample.decisions[:, None] == sample.classes[owners])
    shares = sample.chances @ (own / own.sum(1, keepdims=True).clip(1e-30))
    return np.asarray((shares + 1e-9) * (effects + _LEAST_EFFECT * effects.max() + 1e-9))


def class_of_absence(sample: Sample, class_maps: ClassMaps) -> int | None:
    """The class that is told far better by what its images lack than by anything in them.

    Beside several rarer classes, as in inspection, it need only be told better.
    """
    peaks, leads = sample.through(lambda maps: class_maps(maps).amax((2, 3))).numpy(), {}
    for at, label in enumerate(sample.classes):
        if 0 < (members := sample.decisions == label).mean() < 1:
            own, lack = (
                1 - roc_auc_score(members, s) for s in (peaks[:, at], -np.delete(peaks, at, 1).max(1))
            )
            is_usual = len(sample.classes) > 2 and members.mean() > 0.5
            leads[at] = own - lack if is_usual else own - _WORSE * lack - _BY_CHANCE
    return max((at for at in leads if leads[at] > 0), key=leads.__getitem__, default=None)
