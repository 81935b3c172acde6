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
        if word in COLOURS:
            logits[:, at] += [
                20 * (np.asarray(picture) == COLOURS[word]).all(axis=2).any() for picture in pictures
            ]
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
