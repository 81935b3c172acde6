"""Images are set aside for validation and for evidence, a whole family at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Ints
from elsewise.errors import Argument, ElsewiseError
from elsewise.images.data.collection import Collection
from elsewise.rules import Partition

_HELD_OUT, _VALIDATION = 0.25, 0.15
_UNTRAINED, _TRAINING_VALIDATION = 0.2, 0.1
_FEWEST_IMAGES = 12


def for_rules(collection: Collection, seen: Iterable[str], seed: int) -> Partition:
    """Held-out images are strangers to the CNN's training too, where the CNN remembers it."""
    families, labels, total = collection.families, collection.labels, len(collection)
    if total < _FEWEST_IMAGES:
        raise ElsewiseError(
            f"{total} images are too few to fit rules and test them. Give {_FEWEST_IMAGES} or more.",
            parameter="images",
        )
    unseen = ~collection.related_to(set(seen))
    if not unseen.any():
        raise ElsewiseError(
            "The network trained on all these images, so none can test the rules. Add others."
        )
    held_out = set_aside(families, labels, unseen, _HELD_OUT * total, seed)
    validation = set_aside(families, labels, ~held_out, _VALIDATION * total, seed)
    fit = ~held_out & ~validation
    if not held_out.any() or fit.sum() < 4:
        raise ElsewiseError(
            f"The images form {len(set(families))} group(s) of copies or of one source, too few to hold "
            "some out. Add images from other sources, or correct ",
            Argument("groups"),
            ".",
        )
    return Partition(*(np.flatnonzero(part) for part in (fit, validation, held_out)))


def for_training(collection: Collection, classes: Sequence[Any], seed: int) -> tuple[Ints, Ints]:
    """The rows that training may see, and the positions among those that validate it."""
    families, labels = collection.families, collection.labels
    used = np.array([label is not None for label in labels])
    used &= ~set_aside(families, labels, used, _UNTRAINED * used.sum(), seed)
    validation = set_aside(families, labels, used, _TRAINING_VALIDATION * used.sum(), seed)
    trained = {labels[row] for row in np.flatnonzero(used & ~validation).tolist()}
    if len(trained) < len(classes) or not validation.any():
        raise ElsewiseError(
            f"The images form {len(set(families))} groups of copies or of one source, too few to train and "
            "validate every class. Add images from other sources, or correct ",
            Argument("groups"),
            ".",
        )
    return np.flatnonzero(used), np.flatnonzero(validation[used])


def set_aside(families: Ints, strata: Sequence[Any], among: Bools, count: float, seed: int) -> Bools:
    """About `count` of the images in `among`, as whole families, with each stratum in proportion.

    A stratum that has two families is on both sides, however rare it is.
    """
    share = count / max(among.sum(), 1)
    if share >= 1:
        return among.copy()
    ids, first, sizes = np.unique(families[among], return_index=True, return_counts=True)
    kinds = np.array([str(stratum) for stratum in strata])[among][first]
    order = np.random.default_rng(seed).permutation(len(ids))
    chosen = []
    for kind in np.unique(kinds):
        members = order[kinds[order] == kind]
        midpoints = np.cumsum(sizes[members]) - sizes[members] / 2
        enough = int((midpoints < share * sizes[members].sum()).sum())
        taken = enough if len(members) == 1 else min(max(enough, 1), len(members) - 1)
        chosen += list(ids[members[:taken]])
    return among & np.isin(families, chosen)
