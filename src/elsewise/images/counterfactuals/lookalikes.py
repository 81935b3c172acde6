"""The explainer's own images that look most like a given one."""

from collections.abc import Collection
from contextlib import suppress
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError
from elsewise.images.counterfactuals.canvas import Canvas
from elsewise.images.counterfactuals.causes import References
from elsewise.images.counterfactuals.scoring import Scorer
from elsewise.images.data.files import UnreadableError
from elsewise.images.data.pixels import Pixels
from elsewise.images.data.sources import name_of
from elsewise.images.models.classifier import Classifier
from elsewise.images.state import FittedState

_MOST_IMAGES, _MOST_PIXELS = 200, 50_000_000
"""Of each class, so that choosing among large photographs takes seconds and not minutes."""
_SIDE = 16
"""Thumbnails this coarse match pose and lighting, and leave the things that matter free to differ."""
_HOSTS = slice(2)
"""Look-alikes that a region is pasted into. With one, its quirks would decide."""
_OTHER = slice(4, 5)
"""Another image of the same class. The very nearest would often have its cause in the same place."""
_DONORS = slice(4)
"""Of these look-alikes, that which the network is surest of lends its pixels."""
# Beside the state and not in it, since it is only worth having where the images are at hand.
_THUMBNAILS: WeakKeyDictionary[Classifier, dict[int, dict[int, Floats]]] = WeakKeyDictionary()


def for_hiding(state: FittedState, canvas: Canvas, scorer: Scorer, present: int, wanted: int) -> References:
    """`present` and `wanted` are the positions of the two classes."""
    hosts, other = _lookalikes(state, canvas, wanted, _HOSTS), _lookalikes(state, canvas, present, _OTHER)
    outputs = scorer.scale.outputs(state.measured.probabilities[state.decisions == wanted])
    leads = scorer.scale.leads(scorer.side, outputs)
    return References(
        [*hosts.values()], [*other.values()], max(float(np.median(leads)), 1) if len(leads) else 1
    )


def for_swapping(state: FittedState, canvas: Canvas, scorer: Scorer, present: int, wanted: int) -> References:
    donors = _lookalikes(state, canvas, wanted, _DONORS)
    if not donors:
        label = state.classifier.scores.classes[wanted]
        raise ElsewiseError(
            Argument("swap", "True"),
            f" needs one of the explainer's own images that is scored {label!r}, "
            "and none can be read. Restore them, or make an explainer from images that include some.",
        )
    name = list(donors)[scorer.leads([*donors.values()]).argmax()]
    return References((), [*_lookalikes(state, canvas, present, slice(1)).values()], 0, donors[name], name)


def _lookalikes(state: FittedState, canvas: Canvas, position: int, ranks: slice) -> dict[str, Pixels]:
    """Images of one class by name, at these ranks of likeness. There are none if they cannot be read."""
    known = _THUMBNAILS.setdefault(state.classifier, {})
    if position not in known:
        known[position] = _thumbnails(state, position)
    own, found = _thumbnail(canvas.small.picture), {}
    distances = {row: float(np.square(other - own).sum()) for row, other in known[position].items()}
    # The image itself is no look-alike.
    for row in sorted(filter(distances.__getitem__, distances), key=distances.__getitem__)[ranks]:
        with suppress(UnreadableError):
            source = state.measured.sources[row]
            found[name_of(source, row, short=True)] = state.classifier.pipeline.load(source)
    return {name: canvas.like(other) for name, other in found.items() if _form(other) == _form(canvas.small)}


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
