"""A set of readable images, each opened once to see what it is."""

import hashlib
import warnings
from collections.abc import Collection as Values
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import prod
from os import PathLike
from typing import Any, TypeAlias

import numpy as np

from elsewise.arrays import Bools, Ints
from elsewise.errors import Argument, ElsewiseError
from elsewise.images.data.chunks import ahead, in_chunks
from elsewise.images.data.duplicates import find_families, grey_thumbnail
from elsewise.images.data.files import Extent, Levels, UnreadableError, levels_of
from elsewise.images.data.glances import LARGE, Glance
from elsewise.images.data.inventory import Inventory
from elsewise.images.data.pixels import Pixels
from elsewise.images.data.preprocessing import Pipeline
from elsewise.images.data.sources import Item, Source, name_of

Fingerprint: TypeAlias = tuple[str, tuple[int, int]]
"""A picture's digest and its size."""


@dataclass(frozen=True)
class Collection:
    """Images that were all opened once. Images of one family stay on one side of every split."""

    sources: Sequence[Source]
    labels: Sequence[Any]
    """None where an image has no label."""
    families: Ints
    marks: Sequence[tuple[str, ...]]
    """Digests of each image's pixels and of its group, which survive a move or a copy."""
    fingerprints: Sequence[Fingerprint | None]
    """None for a tensor, which its picture does not determine."""
    skipped: Mapping[str, str]
    levels: Levels

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def notes(self) -> list[str]:
        """A sentence about the skipped files, if there are any."""
        causes = [f"{name_of(source, short=True)} ({cause})" for source, cause in self.skipped.items()]
        more = f" and {len(causes) - 10} more" if len(causes) > 10 else ""
        return (
            [f"Skipped {len(causes)} unreadable image(s): {', '.join(causes[:10])}{more}."] if causes else []
        )

    def related_to(self, marks: Values[str]) -> Bools:
        """The images that carry one of these marks, and the rest of their families."""
        marked = np.array([any(mark in marks for mark in own) for own in self.marks])
        return np.isin(self.families, self.families[marked])


@dataclass(frozen=True)
class _Scan:
    digest: str
    fingerprint: Fingerprint | None
    thumbnail: Ints
    label: Any
    extent: Extent | None
    glance: Glance | None


def survey(inventory: Inventory, pipeline: Pipeline | None = None, n_jobs: int = 1) -> Collection:
    """Open every image once, to drop the unreadable ones and to find copies before any split."""
    scans: dict[int, _Scan] = {}
    skipped = {}
    pipeline = pipeline or Pipeline()
    chunks = in_chunks(_scans, pipeline, inventory.sources, "Checking images", n_jobs)
    for row, scan in enumerate(chain.from_iterable(chunks)):
        if isinstance(scan, UnreadableError):
            skipped[name_of(inventory.sources[row], row)] = scan.cause
        else:
            scans[row] = replace(scan, glance=None)
            if pipeline.kept and scan.glance:
                pipeline.kept.add(inventory.sources[row], scan.glance)
    _announce(skipped, len(scans))
    groups = inventory.groups or [None] * len(inventory.sources)
    marks = [
        (scan.digest,) if groups[row] is None else (scan.digest, _digest(f"group {groups[row]}".encode()))
        for row, scan in scans.items()
    ]
    return Collection(
        sources=[inventory.sources[row] for row in scans],
        labels=[inventory.labels[row] if inventory.labels else scan.label for row, scan in scans.items()],
        families=find_families(marks, np.array([scan.thumbnail for scan in scans.values()])),
        marks=marks,
        fingerprints=[scan.fingerprint for scan in scans.values()],
        skipped=skipped,
        levels=levels_of(scan.extent for scan in scans.values() if scan.extent),
    )


def _scans(pipeline: Pipeline, sources: Sequence[Source]) -> list[_Scan | UnreadableError]:
    return list(ahead(partial(_scan, pipeline), sources))


def _scan(pipeline: Pipeline, source: Source) -> _Scan | UnreadableError:
    given, label = source.fetch() if isinstance(source, Item) else (source, None)
    try:
        # As an item still, but without reading the Dataset again.
        pixels = pipeline.load(Item([(given,)], 0) if isinstance(source, Item) else given)
    except UnreadableError as error:
        # A new one, since the traceback of this one may hold a whole file.
        return UnreadableError(error.source, error.cause)
    digest = _digest(pixels.picture.tobytes())
    fingerprint = (digest, pixels.size) if pixels.size else None
    glance = _glance(pipeline, pixels) if isinstance(source, str | PathLike) else None
    return _Scan(
        digest, fingerprint, grey_thumbnail((glance or pixels).picture), label, pixels.extent, glance
    )


def _glance(pipeline: Pipeline, pixels: Pixels) -> Glance | None:
    """None for a file with more than 8 bits, since its scale is known only once all have been seen."""
    if pipeline.kept and pixels.extent is None and (area := prod(pixels.size or (0,))) >= LARGE:
        # Preprocessing that fails is reported where the model is first run.
        with suppress(Exception):
            given = pipeline.as_given(pixels)
            return Glance.of(pixels, given) if given.numel() < area else None
    return None


def _announce(skipped: Mapping[str, str], readable: int) -> None:
    if not skipped:
        return
    first = "{}: {}".format(*next(iter(skipped.items())))
    if not readable:
        raise ElsewiseError(
            f"None of the {len(skipped)} images can be read ({first}). "
            "Check the files or, for a format of your own, pass a ",
            Argument("loader"),
            ".",
        )
    warnings.warn(f"Skipped {len(skipped)} unreadable image(s), listed in .skipped ({first}).", stacklevel=4)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
