"""Pasting and hiding tell a cause from a thing that only comes with it."""

import numpy as np
import pytest
import torch

from elsewise.images.concepts.reliance import Trial, elsewhere, pasted, triples
from elsewise.images.regions.verdicts import tested as with_verdict
from elsewise.results.concepts import ConceptEvidence

from .. import planted


def test_the_cause_is_relied_on_by_both_tests(rules):
    [evidence] = rules.concepts
    assert (evidence.reliance, evidence.only_correlates) == ("relied on", False)
    assert evidence.effect > 0.9 > 0.05 > abs(evidence.random_effect)
    assert (evidence.pasting.turned.value, evidence.pasting.control.value) == (1, 0)
    assert evidence.occurrence == 'in 100% of "marked" and 0% of "clean"'
    assert evidence.pictures
    assert "relied on" in str(rules)


def verdict(vision, colour, donor, count=10):
    """On the part of the `donor` pictures that has this colour."""
    decisions = vision.state.decisions
    rows = triples(np.flatnonzero(decisions == 1)[:count], np.flatnonzero(decisions == 0))

    def trial(row, *others):
        inputs = [vision.state.classifier.pipeline.input(vision.state.measured.sources[at]) for at in others]
        return Trial(planted.PREPROCESS(donor(row)), (np.asarray(donor(row)) == colour).all(axis=2), *inputs)

    return with_verdict(vision.state, ConceptEvidence("c1"), rows, trial, np.random.default_rng(0))


def test_a_companion_of_the_cause_is_not_relied_on(vision):
    evidence = verdict(
        vision,
        planted.GREEN,
        lambda row: planted.scene(row, [(planted.RED, 45, 45, 7), (planted.GREEN, 9, 9, 7)]),
    )
    assert (evidence.reliance, evidence.only_correlates) == ("not relied on", True)


def test_one_of_two_causes_is_relied_on_though_hiding_it_changes_no_answer(vision):
    marks = [((254, 0, 0), 4, 4, 7), (planted.RED, 40, 40, 12)]
    evidence = verdict(vision, (254, 0, 0), lambda row: planted.scene(row, marks))
    assert evidence.effect == pytest.approx(0, abs=0.01)
    assert (evidence.reliance, evidence.pasting.turned.value) == ("relied on", 1)


def test_too_few_images_prove_nothing(vision):
    evidence = verdict(vision, planted.RED, lambda row: planted.random_scene(row, True), count=2)
    assert (evidence.reliance, str(evidence)) == ("not proven", "Too few images show it to test it.")


def test_a_control_region_has_the_same_area_in_another_place():
    mask = planted.red_pixels(planted.scene(0, [(planted.RED, 40, 3, 20)]))
    control = elsewhere(mask, np.random.default_rng(0))
    assert control.sum() == mask.sum()
    assert not (control & mask).any()


def test_pasting_copies_the_region_and_leaves_what_is_far_from_it():
    mask = planted.red_pixels(planted.scene(0, [(planted.RED, 8, 8, 8)]))
    both = pasted(torch.ones(3, 64, 64), mask, torch.zeros(3, 64, 64))
    assert both[:, mask].eq(1).all()
    assert not both[:, 22:].any()
