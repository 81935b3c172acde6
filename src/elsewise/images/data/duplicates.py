"""Which images belong together: those of one patient or lot, and copies."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from elsewise.arrays import Ints

_THUMBNAIL = 16
_USUAL_SHIFT, _MOST_SHIFT = 1.5, 10
"""In grey levels, how far encoding again or resizing moves the pixels of a thumbnail."""
_MOST_COPIES = 16


def grey_thumbnail(picture: Image.Image) -> Ints:
    """All that is kept of a picture, to know its copies by."""
    return np.array(picture.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX).convert("L"))


def find_families(marks: Sequence[tuple[str, ...]], thumbnails: Ints) -> Ints:
    """A number for each image, which it shares with those that have one of its marks or look the same."""
    first: dict[str, int] = {}
    links = [(row, first.setdefault(mark, row)) for row, own in enumerate(marks) for mark in own]
    alike = _components(_near_copies(thumbnails), len(marks))
    # Many images alike are a fixed camera on a uniform product, and no sign of copying.
    few = np.bincount(alike)[alike] <= _MOST_COPIES
    leaders = np.unique(alike, return_index=True)[1]
    return _components(links + [(int(row), leaders[alike[row]]) for row in np.flatnonzero(few)], len(marks))


def _near_copies(thumbnails: Ints) -> list[tuple[int, int]]:
    """Pairs that look the same. A coarser copy of the thumbnails keeps the neighbour search fast."""
    coarse = thumbnails.reshape(-1, 4, _THUMBNAIL // 4, 4, _THUMBNAIL // 4).mean((2, 4), dtype=np.float32)
    coarse = coarse.reshape(len(thumbnails), -1)
    distances, others = KDTree(coarse).query(coarse, k=4, eps=1, distance_upper_bound=8 * _USUAL_SHIFT)
    return [
        (int(row), int(other))
        for row, other in zip(np.nonzero(distances < np.inf)[0], others[distances < np.inf], strict=True)
        if row != other and _alike(np.abs(thumbnails[row].astype(int) - thumbnails[other]))
    ]


def _alike(shifts: Ints) -> bool:
    return bool(shifts.mean() <= _USUAL_SHIFT and shifts.max() <= _MOST_SHIFT)


def _components(links: Sequence[tuple[int, int]], size: int) -> Ints:
    ends = np.array(links, dtype=int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(links)), tuple(ends)), shape=(size, size))
    return np.asarray(connected_components(graph, directed=False)[1])
