"""The images' true labels, set against the CNN's classes and answers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elsewise.arrays import Floats
from elsewise.errors import listed
from elsewise.outcome import Outcome, class_positions

_FEWEST = 20
_NEAR_CHANCE = 0.2
"""As a share of the way from chance to perfect."""


def as_classes(labels: Sequence[Any], classes: Sequence[Any], indexed: bool) -> list[Any]:
    """Each label as one of the classes, or None. A Dataset's labels are `indexed`: they count the classes."""
    places = class_positions(labels, classes)
    if indexed:
        places = np.where(places < 0, class_positions(labels, range(len(classes))), places)
    return [classes[place] if place >= 0 else None for place in places]


def unmatched(given: Sequence[Any], matched: Sequence[Any], classes: Sequence[Any]) -> list[str]:
    """A sentence about labels that are none of the CNN's classes, unless they are all one folder's name."""
    strangers = {
        str(label) for label, match in zip(given, matched, strict=True) if label is not None and match is None
    }
    if not strangers or len(set(given)) == 1:
        return []
    return [
        f"Labels {listed(sorted(strangers), 4)} were ignored, "
        f"since the CNN's classes are {listed(classes, 4)}."
        + " To gather its classes into yours, pass classes={your class: [its classes]}."
        * (len(classes) > 2 * len(set(given)))
    ]


def near_chance(labels: Sequence[Any], probabilities: Floats, outcome: Outcome) -> list[str]:
    """A sentence if the CNN does little better than guessing, with each class counting the same."""
    truth = class_positions(labels, outcome.classes or ())
    present = np.unique(truth[truth >= 0])
    if len(present) < 2 or (truth >= 0).sum() < _FEWEST:
        return []
    # An extreme cut-off is the user's choice, and no fault of the CNN.
    answers = outcome.decide(probabilities), probabilities.argmax(1)
    accuracy = max(float(np.mean([np.mean(said[truth == at] == at) for at in present])) for said in answers)
    chance = 1 / len(present)
    if accuracy > chance + _NEAR_CHANCE * (1 - chance):
        return []
    return [
        f"The CNN scores near or below chance on these images ({accuracy:.0%} "
        f"right per class; guessing gives {chance:.0%}). Check that preprocess= and the order of classes= "
        "match its training before you read on."
    ]
