"""From a sample of maps to a few distinct concepts, the most important first."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import xlogy
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.channels import correlations
from elsewise.images.classifier import Classifier
from elsewise.images.factorising import class_directions, factorise
from elsewise.images.hiding import hidden, log_odds
from elsewise.images.preprocessing import to_input
from elsewise.images.readout import Readout, Rectifier, enlarged
from elsewise.images.refining import refine
from elsewise.images.sample import Sample
from elsewise.images.sources import Source

_MOST_OVERLAP = 0.4
_FEW_ERRORS = 0.05
"""As a share of the errors of always answering the commonest class."""
_TRIALS = 8
"""Images per concept on which hiding is tried, to rank it."""


def discover(
    classifier: Classifier, sample: Sample, count: int | None, refined: bool, seed: int
) -> tuple[Readout, Floats, Floats]:
    """The read-out, with each concept's importance and its likeness to the unrefined concept."""
    random = np.random.default_rng(seed)
    rectifier = Rectifier.fit(sample.maps[np.arange(min(len(sample.maps), 128))])
    logits = sample.logits(classifier.outcome.threshold)
    directions = class_directions(sample, rectifier, logits)
    readout = factorise(sample, rectifier, directions, count or 4 + 2 * len(sample.classes), random)
    likeness: Floats = np.ones(len(readout.bias))
    if refined and not _suffice(_peaks(sample.through(readout)), sample.decisions):
        readout, likeness = refine(readout, sample, directions, logits, random)

    maps = sample.through(readout)
    peaks = _peaks(maps)
    thresholds = [_threshold(column, sample.decisions) for column in peaks.T]
    readout = replace(readout, thresholds=torch.tensor(thresholds, dtype=torch.float32))
    importance = _importance(classifier, sample, readout, maps, peaks > thresholds)
    kept = _distinct(readout.masks(maps[:1000]), np.argsort(-importance, kind="stable"))
    return readout.keep(kept), importance[kept] / importance[kept].sum(), likeness[kept]


def _peaks(maps: torch.Tensor) -> Floats:
    return torch.cat([enlarged(part).amax((2, 3)) for part in torch.split(maps, 256)]).numpy()


def _suffice(peaks: Floats, decisions: Ints) -> bool:
    """Whether the presence of concepts gives the CNN's answers already.

    Refining would then gain nothing, and it blurs two causes of one class, such as a crack and rust.
    """
    tree = DecisionTreeClassifier(criterion="entropy", max_depth=3, random_state=0)
    said = cross_val_predict(tree, peaks, decisions, cv=KFold(4, shuffle=True, random_state=0))
    return bool((said != decisions).sum() <= _FEW_ERRORS * (len(decisions) - np.bincount(decisions).max()))


def _threshold(peaks: Floats, decisions: Ints) -> float:
    """The level at which being present tells most about the CNN's answer, within reason for a region."""
    strong = max(np.quantile(peaks[decisions == label], 0.8) for label in np.unique(decisions))
    levels = (strong or peaks.max() or 1) * np.linspace(0.2, 0.8, 25)
    members = (decisions[:, None] == np.unique(decisions)).astype(float)
    above = (peaks > levels[:, None]) @ members
    sides = np.stack([above, members.sum(0) - above])
    entropy = -xlogy(sides, sides / sides.sum(2, keepdims=True).clip(1)).sum((0, 2))
    # Where many levels do equally well, the middle one leaves most room on new images.
    return float(np.median(levels[entropy <= entropy.min() + 1]))


def _importance(
    classifier: Classifier, sample: Sample, readout: Readout, maps: torch.Tensor, present: Bools
) -> Floats:
    """How well a concept goes with a class, times how much hiding it takes from that class.

    The second factor puts a thing ahead of its absence: hiding an empty place changes nothing.
    """
    kinship = correlations(maps.mean((2, 3)).numpy(), sample.decisions)
    effects = np.zeros(maps.shape[1])
    for concept, label in enumerate(np.unique(sample.decisions)[kinship.argmax(0)]):
        rows = np.flatnonzero(present[:, concept] & (sample.decisions == label))[:_TRIALS]
        if len(rows):
            threshold = float(readout.thresholds[concept])
            inputs = [
                _without(classifier, sample.sources[row], maps[row, concept], threshold) for row in rows
            ]
            before = log_odds(sample.probabilities[rows], label)
            after = log_odds(classifier.run(inputs)[1], label)
            # As a share of the CNN's lead, since a certain CNN's probability hardly moves.
            effects[concept] = np.clip((before - after).mean() / np.abs(before).mean().clip(1e-9), 0, 2)
    return np.asarray((kinship.max(0) + 1e-6) ** 2 * (effects + 0.1 * effects.max() + 1e-9))


def _without(classifier: Classifier, source: Source, heat: torch.Tensor, threshold: float) -> torch.Tensor:
    """An input with a concept's region hidden, up to a quarter of the image."""
    tensor = to_input(source, classifier.transform)
    heat = enlarged(heat, tensor.shape[1:])
    return hidden(tensor, (heat >= max(threshold, float(heat.quantile(0.75)))).numpy())


def _distinct(masks: torch.Tensor, ranking: Ints) -> list[int]:
    """Go down the ranking, leaving out concepts that never show or that overlap an earlier one."""
    kept = [int(ranking[0])]
    for concept in ranking[1:]:
        if masks[:, concept].any() and all(
            overlap(masks[:, concept], masks[:, k]) <= _MOST_OVERLAP for k in kept
        ):
            kept.append(int(concept))
    return kept


def overlap(one: torch.Tensor, other: torch.Tensor) -> float:
    """Mean intersection over union, over the images that show either region."""
    either = (one | other).sum((1, 2))
    return float(((one & other).sum((1, 2)) / either)[either > 0].mean())
