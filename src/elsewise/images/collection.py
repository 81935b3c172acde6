"""A set of readable images, and which of them belong together: one patient, one lot, or copies."""

import hashlib
import warnings
from collections.abc import Collection as Values
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from elsewise import progress
from elsewise.arrays import Bools, Ints
from elsewise.errors import ElsewiseError
from elsewise.images.listing import Listing
from elsewise.images.reading import UnreadableError
from elsewise.images.sources import Item, Source, ahead, name_of, picture

_THUMBNAIL = 16
_USUAL_SHIFT, _MOST_SHIFT = 1.5, 10
"""In grey levels, how far encoding again or resizing moves the pixels of a thumbnail."""
_MOST_COPIES = 16


@dataclass(frozen=True)
class Collection:
    """Images that were all opened once. Images of one family stay on one side of every split."""

    sources: Sequence[Source]
    labels: Sequence[Any]
    """None where an image has no label."""
    families: Ints
    marks: Sequence[tuple[str, ...]]
    """Digests of each image's pixels and of its group, which survive a move or a copy."""
    skipped: Mapping[str, str]

    def __len__(self) -> int:
        return len(self.sources)

    def related_to(self, marks: Values[str]) -> Bools:
        """The images that carry one of these marks, and the rest of their families."""
        marked = np.array([any(mark in marks for mark in own) for own in self.marks])
        return np.isin(self.families, self.families[marked])


@dataclass(frozen=True)
class _Glance:
    digest: str
    thumbnail: Ints
    label: Any


def survey(listing: Listing) -> Collection:
    """Open every image once, to drop the unreadable ones and to find copies before any split."""
    glances: dict[int, _Glance] = {}
    skipped = {}
    with progress.step("Checking images", len(listing.sources)) as advance:
        for row, glance in enumerate(ahead(_glance, listing.sources)):
            if isinstance(glance, UnreadableError):
                skipped[name_of(listing.sources[row], row)] = glance.cause
            else:
                glances[row] = glance
            advance(1)
    _announce(skipped, len(glances))
    groups = listing.groups or [None] * len(listing.sources)
    marks = [
        (glance.digest,) if groups[row] is None else (glance.digest, _digest(f"group {groups[row]}".encode()))
        for row, glance in glances.items()
    ]
    return Collection(
        sources=[listing.sources[row] for row in glances],
        labels=[listing.labels[row] if listing.labels else glance.label for row, glance in glances.items()],
        families=_families(marks, np.array([glance.thumbnail for glance in glances.values()])),
        marks=marks,
        skipped=skipped,
    )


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


def _glance(source: Source) -> _Glance | UnreadableError:
    image, label = source.fetch() if isinstance(source, Item) else (source, None)
    try:
        shown = picture(image)
    except UnreadableError as error:
        return error
    thumbnail = shown.resize((_THUMBNAIL, _THUMBNAIL), Image.Resampling.BOX).convert("L")
    return _Glance(_digest(shown.tobytes()), np.array(thumbnail), label)


def _announce(skipped: Mapping[str, str], readable: int) -> None:
    if not skipped:
        return
    first = "{}: {}".format(*next(iter(skipped.items())))
    if not readable:
        raise ElsewiseError(f"None of the {len(skipped)} images can be read ({first}). Check the files.")
    warnings.warn(f"Skipped {len(skipped)} unreadable image(s), listed in .skipped ({first}).", stacklevel=4)


def _families(marks: Sequence[tuple[str, ...]], thumbnails: Ints) -> Ints:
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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
