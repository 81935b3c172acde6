"""From a sample of maps to a few distinct concepts, the most important first."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import xlogy

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.channels import correlations
from elsewise.images.classifier import Classifier
from elsewise.images.factorising import class_directions, factorise
from elsewise.images.hiding import hidden, log_odds
from elsewise.images.preprocessing import to_input
from elsewise.images.readout import Readout, Rectifier, enlarged
from elsewise.images.refining import refine
from elsewise.images.sample import Sample

_MOST_OVERLAP = 0.4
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
    if refined:
        readout, likeness = refine(readout, sample, directions, logits, random)

    maps = sample.through(readout)
    peaks = torch.cat([enlarged(part).amax((2, 3)) for part in torch.split(maps, 256)]).numpy()
    thresholds = [_threshold(column, sample.decisions) for column in peaks.T]
    readout = replace(readout, thresholds=torch.tensor(thresholds, dtype=torch.float32))
    importance = _importance(classifier, sample, readout, maps, peaks > thresholds)
    kept = _distinct(readout.masks(maps[:1000]), np.argsort(-importance, kind="stable"))
    return readout.keep(kept), importance[kept] / importance[kept].sum(), likeness[kept]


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
            inputs = [to_input(sample.sources[row], classifier.transform) for row in rows]
            heats = [enlarged(maps[row, concept], inputs[0].shape[1:]) for row in rows]
            masks = [heat >= max(readout.thresholds[concept], heat.quantile(0.75)) for heat in heats]
            after = classifier.run(
                torch.stack([hidden(x, m.numpy()) for x, m in zip(inputs, masks, strict=True)])
            )[1]
            before = sample.probabilities[rows]
            effects[concept] = np.mean(_tempered(before, label) - _tempered(after, label)).clip(0)
    return np.asarray((kinship.max(0) + 1e-6) * (effects + 0.05 * effects.max() + 1e-9))


def _tempered(probabilities: Floats, label: int) -> Floats:
    """Between a probability, which a certain CNN never moves, and log-odds, which move for nothing."""
    return np.asarray(np.tanh(log_odds(probabilities, label) / 6))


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
