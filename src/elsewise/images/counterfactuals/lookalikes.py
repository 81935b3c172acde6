"""The explainer's own images that look most like a given one."""

from collections.abc import Collection
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from elsewise.arrays import Floats
from elsewise.images.data.files import UnreadableError
from elsewise.images.data.pixels import Pixels
from elsewise.images.data.sources import name_of
from elsewise.images.models.classifier import Classifier
from elsewise.images.state import FittedState

_MOST_IMAGES, _MOST_PIXELS = 200, 50_000_000
"""Of each class, so that choosing among large photographs takes seconds and not minutes."""
_SIDE = 16
"""Thumbnails this coarse match pose and lighting, and leave the things that matter free to differ."""
# Beside the state and not in it, since it is only worth having where the images are at hand.
_THUMBNAILS: WeakKeyDictionary[Classifier, dict[int, dict[int, Floats]]] = WeakKeyDictionary()


def lookalikes(state: FittedState, pixels: Pixels, position: int, ranks: slice) -> dict[str, Pixels]:
    """Images of one class by name, at these ranks of likeness. There are none if they cannot be read."""
    known = _THUMBNAILS.setdefault(state.classifier, {})
    if position not in known:
        known[position] = _thumbnails(state, position)
    own, found = _thumbnail(pixels.picture), {}
    distances = {row: float(np.square(other - own).sum()) for row, other in known[position].items()}
    # The image itself is no look-alike.
    for row in sorted(filter(distances.__getitem__, distances), key=distances.__getitem__)[ranks]:
        with suppress(UnreadableError):
            source = state.measured.sources[row]
            found[name_of(source, row, short=True)] = state.classifier.pipeline.load(source)
    return {name: other for name, other in found.items() if _form(other) == _form(pixels)}


def _thumbnails(state: FittedState, position: int) -> dict[int, Floats]:
    """A draw from the half of a class that the network is surer of."""
    rows = np.flatnonzero(state.decisions == position)
    surer = rows[np.argsort(-state.measured.probabilities[rows, position], kind="stable")][
        : (len(rows) + 1) // 2
    ]
    found, decoded = {}, 0
    for row in np.random.default_rng(state.seed).permutation(surer)[:_MOST_IMAGES].tolist():
        with suppress(UnreadableError):
            picture = state.classifier.pipeline.glance(state.measured.sources[row]).picture
            found[row], decoded = _thumbnail(picture), decoded + picture.width * picture.height
        if decoded > _MOST_PIXELS:
            break
    return found


def _form(pixels: Pixels) -> Collection[object]:
    return pixels.array.shape[2], pixels.array.dtype, pixels.ready


def _thumbnail(picture: Image.Image) -> Floats:
    values = np.asarray(picture.resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float32).ravel()
    return np.asarray(values - values.mean() / 2)
