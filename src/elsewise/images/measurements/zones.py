"""Named parts of an image: thirds by default, or the user's own, such as "mouth" and "left lung"."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Bools, Floats
from elsewise.errors import ElsewiseError
from elsewise.images.concepts.projection import FINE
from elsewise.images.data.geometry import View

Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, as shares of the file's width and height."""

_ROWS = (
    ("top left", "top", "top right"),
    ("left", "centre", "right"),
    ("bottom left", "bottom", "bottom right"),
)
THIRDS: dict[str, Box] = {
    name: (column / 3, row / 3, (column + 1) / 3, (row + 1) / 3)
    for row, names in enumerate(_ROWS)
    for column, name in enumerate(names)
}
ANYWHERE = "anywhere"
_USUALLY, _STANDS_OUT = 0.6, 2.2
"""A concept has a place if this share of its regions lie there, and it is so many times denser there."""


def checked_zones(zones: Mapping[str, Sequence[float]]) -> dict[str, Box]:
    """The user's zones, or an error that names the faulty one."""
    for name, box in zones.items():
        if np.shape(box) != (4,) or not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
            raise ElsewiseError(
                f"Zone {name!r} is {box}. Give (left, top, right, bottom) as shares from 0 to 1."
            )
    return {str(name): (box[0], box[1], box[2], box[3]) for name, box in zones.items()}


def zone_masks(zones: Mapping[str, Box], view: View) -> Bools:
    """Zones x height x width, over the network's input."""
    centres = (np.arange(FINE) + 0.5) / FINE
    across, down = view.in_file(centres[None], centres[:, None])
    return np.array(
        [
            (left <= across) & (across < right) & (top <= down) & (down < low)
            for left, top, right, low in zones.values()
        ]
    )


def lies_in(masks: Bools, zones: Bools) -> Bools:
    """Regions x zones: a third of the region is in the zone, or the region covers most of the zone."""
    shared: Floats = masks.reshape(len(masks), -1).astype(np.float32) @ zones.reshape(len(zones), -1).T
    enough = np.minimum(masks.sum((1, 2))[:, None] / 3, zones.sum((1, 2)) / 2)
    return np.asarray((shared > 0) & (shared >= enough))


def usual_place(masks: Bools, zones: Mapping[str, Box], view: View) -> str | None:
    """The zone in which most of a concept's regions lie, if there is one and they do not lie everywhere."""
    shown, inside = masks[masks.any((1, 2))], zone_masks(zones, view)
    if not len(shown):
        return None
    density = (inside * shown.mean(0)).sum((1, 2)) / inside.sum((1, 2)).clip(1)
    best = int(density.argmax())
    usual = lies_in(shown, inside)[:, best].mean() >= _USUALLY and density[best] > _STANDS_OUT * shown.mean()
    return list(zones)[best] if usual else None
