"""From a sample of maps to a few distinct concepts, or for the contour method a few of the maps."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import xlogy
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from elsewise.arrays import Bools, Floats, Ints
from elsewise.errors import ElsewiseError
from elsewise.images.concepts.activations import SILENT, Sample
from elsewise.images.concepts.nmf import class_directions, factorise
from elsewise.images.concepts.projection import Projection, Rectifier, enlarged
from elsewise.images.concepts.refinement import refine
from elsewise.images.contours import Contours
from elsewise.images.data.sources import Source
from elsewise.images.models.channels import correlations, telling_channels
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.occlusion import hidden, log_odds

_MOST_OVERLAP = 0.4
"""Mean IoU. Above it, a reader takes two concepts for the same region."""
_SCALING_IMAGES, _OVERLAP_IMAGES = 128, 1000
"""Enough for a channel's scale, and for two rare regions to meet."""
_SPARE_CONCEPTS, _CONCEPTS_PER_CLASS = 4, 2
"""Backgrounds take some concepts, and a class often has two causes."""
_STRONG, _LEVELS = 0.8, np.linspace(0.2, 0.8, 25)
"""Thresholds are tried at these shares of this quantile of peaks. Lower ones flood, higher leave a dot."""
_MOST_HIDDEN = 0.25
"""Hiding more of an image moves the CNN whatever is hidden."""
_MOST_EFFECT, _LEAST_EFFECT = 2, 0.1
"""Bounds, so that a few trials of hiding neither crown a concept nor rule it out."""
_FEW_ERRORS = 0.05
"""As a share of the errors of always answering the commonest class."""
_TRIALS = 8
"""Images per concept on which hiding is tried, to rank it."""
_MOST_MAPS = 16
"""A layer with no more live maps than this was pruned on purpose, so all are kept."""


def discover(
    classifier: Classifier, sample: Sample, count: int | None, refined: bool, seed: int
) -> tuple[Projection, Floats, Floats]:
    """The projection, with each concept's importance and its likeness to the unrefined concept."""
    random = np.random.default_rng(seed)
    rectifier = Rectifier.fit(sample.maps[np.arange(min(len(sample.maps), _SCALING_IMAGES))])
    logits = sample.logits(classifier.outcome.threshold)
    directions = class_directions(sample, rectifier, logits)
    count = count or _SPARE_CONCEPTS + _CONCEPTS_PER_CLASS * len(sample.classes)
    projection = factorise(sample, rectifier, directions, count, random)
    likeness: Floats = np.ones(len(projection.bias))
    if refined and not _suffice(_peaks(sample.through(projection)), sample.decisions):
        projection, likeness = refine(projection, sample, directions, logits, random)

    maps = sample.through(projection)
    peaks = _peaks(maps)
    thresholds = [_threshold(column, sample.decisions) for column in peaks.T]
    projection = replace(projection, thresholds=torch.tensor(thresholds, dtype=torch.float32))
    importance = _importance(classifier, sample, projection, maps, peaks > thresholds)
    kept = _distinct(projection.masks(maps[:_OVERLAP_IMAGES]), np.argsort(-importance, kind="stable"))
    return projection.keep(kept), importance[kept] / importance[kept].sum(), likeness[kept]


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
    strong = max(np.quantile(peaks[decisions == label], _STRONG) for label in np.unique(decisions))
    levels = (strong or peaks.max() or 1) * _LEVELS
    members = (decisions[:, None] == np.unique(decisions)).astype(float)
    above = (peaks > levels[:, None]) @ members
    sides = np.stack([above, members.sum(0) - above])
    entropy = -xlogy(sides, sides / sides.sum(2, keepdims=True).clip(1)).sum((0, 2))
    # Where many levels do equally well, the middle one leaves most room on new images.
    return float(np.median(levels[entropy <= entropy.min() + 1]))


def _importance(
    classifier: Classifier, sample: Sample, projection: Projection, maps: torch.Tensor, present: Bools
) -> Floats:
    """How well a concept goes with a class, times how much hiding it takes from that class.

    The second factor puts a thing ahead of its absence: hiding an empty place changes nothing.
    """
    correlation = correlations(maps.mean((2, 3)).numpy(), sample.decisions)
    effects = np.zeros(maps.shape[1])
    for concept, label in enumerate(np.unique(sample.decisions)[correlation.argmax(0)]):
        rows = np.flatnonzero(present[:, concept] & (sample.decisions == label))[:_TRIALS]
        if len(rows):
            threshold = float(projection.thresholds[concept])
            inputs = [
                _without(classifier, sample.sources[row], maps[row, concept], threshold) for row in rows
            ]
            before = log_odds(sample.probabilities[rows], label)
            after = log_odds(classifier.run(inputs)[1], label)
            # As a share of the CNN's lead, since a certain CNN's probability hardly moves.
            effects[concept] = np.clip(
                (before - after).mean() / np.abs(before).mean().clip(1e-9), 0, _MOST_EFFECT
            )
    return np.asarray((correlation.max(0) + 1e-6) ** 2 * (effects + _LEAST_EFFECT * effects.max() + 1e-9))


def _without(classifier: Classifier, source: Source, heat: torch.Tensor, threshold: float) -> torch.Tensor:
    """An input with a concept's region hidden, up to a quarter of the image."""
    tensor = classifier.pipeline.input(source)
    heat = enlarged(heat, tensor.shape[1:])
    return hidden(tensor, (heat >= max(threshold, float(heat.quantile(1 - _MOST_HIDDEN)))).numpy())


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


def choose_maps(
    sample: Sample, targets: Ints, count: int | None, options: Contours
) -> tuple[Projection, list[int], Floats]:
    """A projection of the maps that go most with the classes, with their numbers and their importance."""
    averages = sample.through(lambda maps: maps.relu().mean((2, 3))).numpy()
    alive = int(averages.any(axis=0).sum())
    if not alive:
        raise ElsewiseError(*SILENT)
    count = count or (alive if alive <= _MOST_MAPS else _CONCEPTS_PER_CLASS * len(sample.classes))
    strength = correlations(averages, targets).max(0) + 1e-6
    numbers = sorted(telling_channels(averages, targets, count), key=lambda number: -strength[number])
    channels, none = averages.shape[1], torch.zeros(len(numbers))
    unchanged = Rectifier(torch.zeros(channels), torch.ones(channels), signed=False)
    projection = Projection(unchanged, torch.eye(channels)[:, numbers], none, none)
    if options.floor:
        floors = np.percentile(sample.through(projection).numpy(), options.percentile, axis=(0, 2, 3))
        projection = replace(projection, thresholds=torch.tensor(floors, dtype=torch.float32))
    return projection, numbers, strength[numbers] / strength[numbers].sum()
