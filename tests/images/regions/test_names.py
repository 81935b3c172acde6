"""Suggested names, with a matcher that knows colours in place of SigLIP."""

import numpy as np
import pytest

from elsewise import ElsewiseError

from .. import planted

COLOURS = {"red mark": planted.RED, "blue mark": planted.BLUE, "green mark": planted.GREEN}


def by_colour(pictures, words):
    """A colour's word fits where that colour shows. The rest is noise."""
    logits = np.random.default_rng(0).normal(size=(len(pictures), len(words)))
    for at, word in enumerate(words):
        if colour := COLOURS.get(word) or COLOURS.get(f"{word} mark"):
            logits[:, at] += [20 * (np.asarray(picture) == colour).all(axis=2).any() for picture in pictures]
    return logits


def test_sure_names_are_marked_as_suggestions_and_unsure_ones_are_withheld(explain, paths):
    vision = explain(images=paths)
    plain = vision.concepts
    named = vision.name_concepts(list(COLOURS), match=by_colour)
    assert named[0].name == "red mark"
    assert sorted(concept.name for concept in named if concept.suggested) == ["red mark"]
    assert all(concept in plain for concept in named if not concept.suggested)
    assert "Suggested names" in str(vision.rules(evidence=False))


def test_the_only_word_does_not_win_by_default(explain):
    assert not any(concept.suggested for concept in explain().name_concepts(["green mark"], match=by_colour))


def test_a_name_that_a_person_gave_stays(explain):
    vision = explain()
    vision.rename({"c1": "stamp"})
    first = vision.name_concepts(list(COLOURS), match=by_colour)[0]
    assert (first.name, first.suggested) == ("stamp", False)


def test_one_string_is_no_word_list(vision):
    with pytest.raises(ElsewiseError, match="list of words"):
        vision.name_concepts("beard")


def seeing(scene, **fits):
    """A matcher for which every picture is of this kind, and each of some words fits as its function says."""

    def match(pictures, words):
        known = {scene: lambda picture: 1, **fits}
        return np.array(
            [[20.0 * known[w](picture) if w in known else 0 for w in words] for picture in pictures]
        )

    return match


def is_red(picture):
    return planted.red_pixels(picture).any()


@pytest.mark.parametrize(("scene", "name"), [("a landscape", "snow"), ("a metal surface", "marked pattern")])
def test_a_word_must_suit_the_kind_of_picture(explain, scene, name):
    assert explain().name_concepts(match=seeing(scene, snow=is_red))[0].name == name


def test_a_word_that_fits_as_well_without_the_concept_is_no_name_for_it(explain):
    assert not explain().name_concepts(match=seeing("an X-ray", ribs=lambda picture: 1))[0].suggested
