"""From a sample of maps to a few distinct concepts, the most important first."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
import torch
from scipy.special import xlogy
from torch.nn.functional import cosine_similarity

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.concepts.activations import Sample
from elsewise.images.concepts.class_maps import ENOUGH, ClassMapLearner, soft_answers
from elsewise.images.concepts.components import Components, find_components
from elsewise.images.concepts.importance import ConceptTrials, class_of_absence, importance_of
from elsewise.images.concepts.projection import Appearance, ClassMaps, ConceptProjection, strengths
from elsewise.images.concepts.prototypes import are_spots, find_prototypes
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.layer_pairs import unpacked

_CHECKED = 3
"""One image in so many checks whether the finer layer is enough."""
_CLUSTERED_IMAGES = 400
_SPARE_CONCEPTS, _CONCEPTS_PER_CLASS = 4, 2
"""A list of rules with more lines than this is no longer read."""
_LEVELS = ENOUGH * np.linspace(0.6, 1.2, 13)
"""The strengths that are tried as the threshold of presence. Below them, a concept is in all of its class."""
_LOWEST_CUT, _LOWEST_CUT_ON_PLAIN = 0.5, 0.2
"""Shares of its peak at which a wide region is outlined. In a scene, a lower cut takes in the neighbours."""
_LEAD_SHARE = 0.4
"""Where no class means "nothing there", the network goes by its best evidence even if that is faint."""


@dataclass(frozen=True)
class Discovery:
    """`classifier` and `sample` read the layers that were chosen. `classes` has each concept's class."""

    classifier: Classifier
    sample: Sample
    projection: ConceptProjection
    classes: Ints
    importance: Floats
    likeness: Floats
    on_plain: bool
    """The concepts are things on a background, such as defects, and not parts of a scene."""


def discover(
    classifier: Classifier, sample: Sample, count: int | None, refined: bool, named: bool, seed: int
) -> Discovery:
    """Find each class's evidence, sort it by its looks, and rank the kinds by what pasting them does.

    If the user has `named` a pair of layers, both are read.
    """
    random = np.random.default_rng(seed)
    learner = _learner(classifier, sample, named, random)
    fine, *coarse = classifier.network.parts(classifier.network.layer)
    if is_local := bool(coarse) and len(learner.layers) == 1:
        classifier, sample = classifier.at(fine.name), sample.fine_layer(classifier.coarse_channels)
    count, class_maps = (
        count or _SPARE_CONCEPTS + _CONCEPTS_PER_CLASS * len(sample.classes),
        learner.learn(refined, random),
    )
    empty = class_of_absence(sample, class_maps)
    projection = _clustered(sample, learner.layers[0], class_maps, count, empty, is_local, random)
    projection, found = _with_thresholds(projection, sample)

    owners, present = projection.owners.numpy(), found > projection.thresholds.numpy()
    trials = ConceptTrials(classifier, sample, projection, present, random)
    effects = trials.effects()
    importance = importance_of(sample, owners, found, effects)
    empty = trials.class_without_effect(effects) if empty is None else empty
    kept = _kept(importance, owners, present.any(0) & (owners != empty), count)
    projection = _with_thresholds(projection.keep(kept.tolist()), sample)[0]
    on_plain = is_local or empty is not None
    if not on_plain:
        projection = replace(projection, lead_shares=_LEAD_SHARE * projection.lead_shares)
    likeness = _likeness(projection, learner.unrefined(), sample)
    shares = importance[kept] / importance[kept].sum()
    return Discovery(classifier, sample, projection, sample.classes[owners[kept]], shares, likeness, on_plain)


def _learner(
    classifier: Classifier, sample: Sample, named: bool, random: np.random.Generator
) -> ClassMapLearner:
    """Of a pair of layers, the finer is read alone if that gives the network's answers.

    A cell of the coarser sees the whole picture, so it would spread a small cause over places that have no
    part in it.
    """
    logits, coarse = sample.logits(classifier.outcome.threshold), classifier.coarse_channels
    centred = logits[:, sample.classes] - logits[:, sample.classes].mean(1, keepdims=True)

    def components(part: int, rows: Bools) -> Components:
        return find_components(
            sample, lambda maps: unpacked(maps, coarse)[part], centred, np.flatnonzero(rows), random
        )

    checked = (random.permutation(len(logits)) % _CHECKED == 0) & bool(coarse)
    learner = ClassMapLearner(
        (components(0, ~checked),), soft_answers(logits)[:, sample.classes], sample.chances
    )
    if not coarse or (not named and learner.suffices(checked, random)):
        return learner
    placeless = classifier.network.parts(classifier.network.layer)[1].is_class_token
    return replace(
        learner, layers=(*learner.layers, components(1, np.ones_like(checked))), placeless=placeless
    )


def _clustered(
    sample: Sample,
    components: Components,
    class_maps: ClassMaps,
    count: int,
    empty: int | None,
    is_local: bool,
    random: np.random.Generator,
) -> ConceptProjection:
    """Where a class is `empty` or the causes are local, the others' evidence is things on a background."""
    principal, most = components.principal, ceil(count / len(sample.classes))
    values, on_plain = components.values[..., :principal], is_local or empty is not None
    usual, prototypes, kinds = values.mean(0), [], []
    for at, label in enumerate(sample.classes):
        rows = np.flatnonzero(sample.decisions == label)[:_CLUSTERED_IMAGES]
        if at != empty and len(rows):
            evidence = sample.through(class_maps, rows)[:, at]
            spots = on_plain and are_spots(evidence)
            prototypes.append(find_prototypes(values[rows] - usual, evidence, most, spots, random))
            kinds += [(at, spots)] * prototypes[-1].shape[1]
    owners, are_small = map(torch.tensor, zip(*kinds, strict=True))
    return ConceptProjection(
        class_maps,
        Appearance(components.weights[:, :principal], usual - components.bias[:principal]),
        torch.cat(prototypes, dim=1),
        owners,
        are_small,
        lowest_cuts=torch.full((len(kinds),), _LOWEST_CUT_ON_PLAIN if on_plain else _LOWEST_CUT),
        thresholds=torch.zeros(len(kinds)),
        lead_shares=torch.ones(len(kinds)),
    )


def _with_thresholds(projection: ConceptProjection, sample: Sample) -> tuple[ConceptProjection, Floats]:
    """And each concept's strength in each image."""
    found = sample.through(lambda maps: strengths(projection(maps))).numpy()
    labels = sample.classes[projection.owners.numpy()]
    levels = [_threshold(own, sample.decisions == label) for own, label in zip(found.T, labels, strict=True)]
    return replace(projection, thresholds=torch.tensor(levels, dtype=torch.float32)), found


def _threshold(found: Floats, members: Bools) -> float:
    """The strength from which being present tells most about a concept's class."""
    groups = np.column_stack([members, ~members]).astype(float)
    above = (found > _LEVELS[:, None]) @ groups
    sides = np.stack([above, groups.sum(0) - above])
    entropy = -xlogy(sides, sides / sides.sum(2, keepdims=True).clip(1)).sum((0, 2))
    # Where many levels do equally well, a low one leaves room for a fainter case than any seen so far.
    return float(np.quantile(_LEVELS[entropy <= entropy.min() + 1], 0.2))


def _kept(importance: Floats, owners: Ints, useful: Bools, count: int) -> Ints:
    """Up to `count` concepts, the most important first. Each class keeps one before any keeps two."""
    ranking = np.argsort(-importance, kind="stable")
    ranking = ranking[useful[ranking]] if useful.any() else ranking[:1]
    turns = [np.sum(owners[ranking[:at]] == owners[concept]) for at, concept in enumerate(ranking)]
    return ranking[np.sort(np.argsort(turns, kind="stable")[:count])]


def _likeness(projection: ConceptProjection, unrefined: ClassMaps, sample: Sample) -> Floats:
    rows = np.arange(min(len(sample.maps), _CLUSTERED_IMAGES))
    after, before = (
        sample.through(each, rows).movedim(1, 0).flatten(1)
        for each in (projection, replace(projection, class_maps=unrefined))
    )
    return cosine_similarity(
        after - after.mean(1, keepdim=True), before - before.mean(1, keepdim=True)
    ).numpy()
