"""How much each concept matters to the network, and which class means "nothing there"."""

from functools import cache

import numpy as np
from sklearn.metrics import roc_auc_score

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.concepts.activations import Sample
from elsewise.images.concepts.projection import ClassMaps, ConceptProjection, masks
from elsewise.images.concepts.reliance import Trial, paste, triples
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.occlusion import log_odds

_TRIALS = 4
"""Images per concept on which pasting is tried, to rank it."""
_LEAST_EFFECT = 0.1
"""As a share of the largest, so that a few trials of pasting do not rule a concept out."""
_NO_EFFECT = 0.1
"""As a share of what pasting does for the other classes."""
_WORSE, _BY_CHANCE = 4, 0.01
"""A class is one of absence if its own evidence misranks so many times as many pairs of images as the lack
of other evidence does, and this share more. Between cats and dogs the factor is below 2."""


def effects_of(
    classifier: Classifier,
    sample: Sample,
    projection: ConceptProjection,
    present: Bools,
    random: np.random.Generator,
) -> Floats:
    """The typical rise in its class's log-odds when a concept is pasted into an image of another class."""
    input_of = cache(lambda row: classifier.pipeline.input(sample.sources[row]))
    effects, order = np.zeros(present.shape[1]), random.permutation(len(present))

    def trial(concept: int, donor: int, recipient: int, control: int) -> Trial:
        regions = masks(projection, projection(sample.maps[np.array([donor])]), input_of(donor).shape[1:])
        return Trial(input_of(donor), regions[0, concept].numpy(), input_of(recipient), input_of(control))

    with progress.step("Trying each concept", len(effects)) as advance:
        for at, label in enumerate(sample.classes[projection.owners.numpy()]):
            members, shown = sample.decisions[order] == label, present[order, at]
            if len(rows := triples(order[shown & members][:_TRIALS], order[~shown & ~members])):
                pasted = paste(classifier, [trial(at, *row) for row in rows])
                after, *others = (
                    log_odds(each, label) for each in (*pasted, sample.probabilities[rows[:, 1]])
                )
                effects[at] = max(0, min(np.median(after - each) for each in others))
            advance(1)
    return effects


def importance_of(sample: Sample, owners: Ints, strengths: Floats, effects: Floats) -> Floats:
    """A concept's share of the images' evidence for their own class, times what pasting it does.

    The second factor puts a cause ahead of a thing that only comes with it.
    """
    own = strengths**2 * (sample.decisions[:, None] == sample.classes[owners])
    shares = sample.chances @ (own / own.sum(1, keepdims=True).clip(1e-30))
    return np.asarray((shares + 1e-9) * (effects + _LEAST_EFFECT * effects.max() + 1e-9))


def class_of_absence(sample: Sample, class_maps: ClassMaps) -> int | None:
    """The class that is told far better by what its images lack than by anything in them."""
    peaks, leads = sample.through(lambda maps: class_maps(maps).amax((2, 3))).numpy(), {}
    for at, label in enumerate(sample.classes):
        if 0 < (members := sample.decisions == label).mean() < 1:
            own, lack = (
                1 - roc_auc_score(members, s) for s in (peaks[:, at], -np.delete(peaks, at, 1).max(1))
            )
            leads[at] = own - _WORSE * lack - _BY_CHANCE
    return max((at for at in leads if leads[at] > 0), key=leads.__getitem__, default=None)


def class_without_effect(sample: Sample, owners: Ints, effects: Floats) -> int | None:
    """The class that no piece of its images brings about. Of several, the commonest."""
    best = np.array([effects[owners == owner].max(initial=0) for owner in range(len(sample.classes))])
    empty = [at for at in range(len(best)) if best[at] < _NO_EFFECT * np.median(np.delete(best, at))]
    return max(empty, key=lambda at: np.sum(sample.decisions == sample.classes[at]), default=None)
