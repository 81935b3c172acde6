"""Does the network rely on a thing? Paste it where it is missing, and hide it where it is.

Hiding alone understates reliance, since a network that is sure for two reasons stays sure without one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.models.classifier import Classifier
from elsewise.images.models.occlusion import hidden, log_odds

_FEATHER = 1 / 64
"""The width of a pasted region's soft edge, as a share of the input's side."""


@dataclass(frozen=True)
class Trial:
    """Prepared inputs. `donor` shows the thing within `mask`, and the other two are of another class."""

    donor: torch.Tensor
    mask: Bools
    recipient: torch.Tensor
    control: torch.Tensor


def triples(donors: Ints, others: Ints) -> Ints:
    """Rows of a donor, a recipient and a control. Of the `others`, each is a recipient once at most."""
    count = min(len(donors), len(others)) if len(others) > 1 else 0
    return np.column_stack([donors[:count], others[:count], np.roll(others, -1)[:count]])


def pasted(donor: torch.Tensor, mask: Bools, recipient: torch.Tensor) -> torch.Tensor:
    """The recipient with the donor's region in the same place. The soft edge lies outside the region."""
    distance = cv2.distanceTransform((~mask).astype(np.uint8), cv2.DIST_L2, 3)
    cover = torch.from_numpy((1 - distance / (1 + 2 * _FEATHER * min(mask.shape))).clip(0))
    layers = torch.cat([donor.float() * cover, cover[None]])
    if donor.shape != recipient.shape:
        layers = torch.nn.functional.interpolate(layers[None], recipient.shape[1:], mode="bilinear")[0]
    return (layers[:-1] + (1 - layers[-1]) * recipient).to(recipient.dtype)


def paste(classifier: Classifier, trials: Sequence[Trial]) -> tuple[Floats, Floats]:
    """The recipients' probabilities with the thing, and with the same patch of an image that lacks it."""
    with_thing = (pasted(trial.donor, trial.mask, trial.recipient) for trial in trials)
    without = (pasted(trial.control, _fitted(trial.mask, trial.control), trial.recipient) for trial in trials)
    return classifier.run(with_thing)[1], classifier.run(without)[1]


def rises(label: int, before: Floats, after: Floats, control: Floats) -> Floats:
    """In a class's log-odds by pasting: over the control or over the untouched image, whichever is less.

    A patch can raise a class just by covering another's evidence, and a control can lower it by adding some.
    """
    return min((log_odds(after, label) - log_odds(each, label) for each in (control, before)), key=np.mean)


def hide(
    classifier: Classifier, trials: Sequence[Trial], random: np.random.Generator
) -> tuple[Floats, Floats]:
    """The donors' probabilities without the thing, and without as much of something else."""
    without = (hidden(trial.donor, trial.mask) for trial in trials)
    controls = (hidden(trial.donor, elsewhere(trial.mask, random)) for trial in trials)
    return classifier.run(without)[1], classifier.run(controls)[1]


def elsewhere(mask: Bools, random: np.random.Generator) -> Bools:
    """As many pixels around a random point. They come from outside the region, while any are left."""
    down, across = np.indices(mask.shape) - random.integers(mask.shape)[:, None, None]
    order = np.lexsort((np.hypot(down, across).ravel(), mask.ravel()))
    return np.isin(np.arange(mask.size), order[: mask.sum()]).reshape(mask.shape)


def _fitted(mask: Bools, tensor: torch.Tensor) -> Bools:
    """Some preprocessing keeps each picture's own size."""
    return cv2.resize(mask.astype(np.uint8), tensor.shape[:0:-1], interpolation=cv2.INTER_NEAREST) > 0
