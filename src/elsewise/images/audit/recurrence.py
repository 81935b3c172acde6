"""Patches that recur almost pixel for pixel in some images, and in the others not at all.

That is what sets a tag or a watermark apart from an eye or a crack, whose look-alikes shade off gradually.
The search reads pixels and not the network's maps, in which a rare mark is one thing among hundreds.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view

from elsewise.arrays import Floats, Ints

WINDOW = 16
FEWEST = 5
"""Fewer images than this do not make a pattern."""

_SIDE = 160
"""Larger inputs are scaled down to this, at which a mark that a person would notice is still there."""
_STRIDE, _CORNERS = 12, 16
_CLUSTERS_OF_CORNERS, _CLUSTERS_IN_A_PLACE, _ROUNDS = 60, 2, 3
_FINE, _COARSE = 0.6, 1.5
"""The band of detail, in pixels. Finer is mostly the noise of compression, and coarser mostly the scene."""
_OPPONENTS = np.array([[1, 1, 1], [3, 0, -3], [-1.8, 3.6, -1.8]], np.float32) / 3
"""Colour counts about twice, since a scene has far less fine detail in it than in brightness."""
_QUIET = 0.1
"""As a share of the usual patch's contrast, below which a patch resembles nothing."""
_MOST_CARRIERS, _EDGE = 0.8, 0.2


@dataclass(frozen=True)
class Recurrence:
    """`places` has the top and left of the patch in each of the images at `rows`."""

    rows: Ints
    places: Ints
    gap: float

    @property
    def moves(self) -> bool:
        return bool((self.places != np.median(self.places, axis=0)).any(1).mean() > _EDGE)


@dataclass(frozen=True)
class Scan:
    """A small copy of a network's input, as height x width x channels, and its fine detail."""

    values: Floats
    detail: Floats

    @staticmethod
    def of(values: Floats, size: tuple[int, ...]) -> "Scan":
        """`size` is the height and width of a usual input, so that all scans are alike."""
        height, width = np.round(np.array(size) * min(1, _SIDE / max(size))).astype(int).tolist()
        values = np.atleast_3d(cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA))
        return Scan(values.clip(max=np.finfo(np.float16).max).astype(np.float16), detail_of(values))


def detail_of(planes: Floats) -> Floats:
    """The fine detail of height x width x channels, as brightness and two differences of colour."""
    if planes.shape[2] == 3:
        return _band(planes @ _OPPONENTS.T)
    return np.dstack([_band(planes.mean(2)), np.zeros((*planes.shape[:2], 2), np.float32)])


def _band(planes: Floats) -> Floats:
    return np.asarray(cv2.GaussianBlur(planes, (5, 5), _FINE) - cv2.GaussianBlur(planes, (9, 9), _COARSE))


def split(scores: Floats, fewest: int = FEWEST) -> tuple[float, float]:
    """The level that best parts high scores from the rest, and the gap there as a share of their distance.

    The gap is taken a few ranks to either side, so that one stray score neither makes nor spoils it.
    """
    falling = -np.sort(-scores)
    counts = np.arange(fewest, int(_MOST_CARRIERS * len(scores)) + 1)
    if not len(counts):
        return np.inf, 0.0
    reach = np.clip(np.ceil(_EDGE * counts), 2, 12).astype(int)
    above, below = counts - reach, np.minimum(counts + reach, len(scores)) - 1
    distance = falling[counts // 2] - falling[(counts + len(scores)) // 2]
    gaps = (falling[above] - falling[below]) / (distance + 0.05)
    best = int(gaps.argmax())
    near = falling[above[best] : below[best] + 1]
    step = int(np.diff(near).argmin())
    return float(near[step : step + 2].mean()), float(gaps[best])


def find_recurrences(details: Floats, families: Ints) -> Iterator[Recurrence]:
    """In each fixed place, which finds faint marks too, and among each image's corners, wherever they lie.

    `details` is images x height x width x 3. Images of one family may be copies, so they prove nothing.
    """
    count, height, width = details.shape[:3]
    floor = _QUIET * WINDOW * float(np.median(details[:32].std((1, 2, 3)))) + 1e-12
    rows = np.arange(count)
    for top in _starts(height):
        for left in _starts(width):
            places = np.tile([top, left], (count, 1))
            patches = _descriptors(details[:, top : top + WINDOW, left : left + WINDOW], floor, centred=True)
            yield from _clusters(patches, rows, places, families, _CLUSTERS_IN_A_PLACE)
    places, rows = np.concatenate([_corners(each) for each in details]), rows.repeat(_CORNERS)
    windows = sliding_window_view(details, (WINDOW, WINDOW), axis=(1, 2))
    patches = _descriptors(np.moveaxis(windows[rows, places[:, 0], places[:, 1]], 1, -1), floor)
    yield from _clusters(patches, rows, places, families, _CLUSTERS_OF_CORNERS)


def _starts(length: int) -> list[int]:
    steps = -(-(length - WINDOW) // _STRIDE)
    return list(np.linspace(0, length - WINDOW, steps + 1).round().astype(int))


def _corners(detail: Floats) -> Ints:
    """The top and left of a window around each of the strongest corners."""
    down, across = np.gradient(detail, axis=(0, 1))
    ones = np.ones(3, np.float32)
    a, b, c = (cv2.GaussianBlur(each @ ones, (7, 7), 1.5) for each in (down**2, down * across, across**2))
    strength = a + c - np.sqrt((a - c) ** 2 + 4 * b**2)
    peaks = np.where(strength >= cv2.dilate(strength, np.ones((7, 7), np.uint8)), strength, 0).ravel()
    chosen = np.flatnonzero(peaks > 0)
    chosen = np.resize(chosen[np.argsort(-peaks[chosen])], _CORNERS)
    centres = np.column_stack(np.unravel_index(chosen, strength.shape))
    return np.asarray((centres - WINDOW // 2).clip(0, np.subtract(strength.shape, WINDOW)))


def _descriptors(patches: Floats, floor: float, centred: bool = False) -> Floats:
    """Rows of about unit length. Colour has half the resolution, as it has in a JPEG file.

    `centred` takes away what most images show in this place, as a fixed camera makes them do.
    """
    parts = patches[..., 0], 2 * patches[:, ::2, ::2, 1:]
    rows = np.hstack([part.reshape(len(patches), -1) for part in parts])
    if centred:
        rows -= np.median(rows[:: max(1, len(rows) // 24)], axis=0)
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + floor))


def _clusters(patches: Floats, rows: Ints, places: Ints, families: Ints, most: int) -> Iterator[Recurrence]:
    """Each grows from the patch with the closest neighbours that is not yet accounted for."""
    closeness, neighbours = _nearest(patches, families[rows])
    each = len(rows) // len(families)
    for _ in range(most):
        seed = int(closeness.argmax())
        if closeness[seed] <= 0:
            return
        members = first = np.append(seed, neighbours[seed])
        for _ in range(_ROUNDS):
            scores = _likeness(patches, members)
            best = scores.reshape(-1, each).argmax(1) + each * np.arange(len(families))
            level, gap = split(scores[best])
            members = best[scores[best] > level]
            if len(members) < FEWEST:
                break
        else:
            yield Recurrence(rows[members], places[members], gap)
        closeness[scores > 0.8 * level] = closeness[first] = 0


def _nearest(patches: Floats, families: Ints) -> tuple[Floats, Ints]:
    """For each patch, its nearest in other families, and their mean cosine."""
    table, owners, found = torch.from_numpy(patches), torch.from_numpy(families), []
    for own, family in zip(torch.split(table, 512), torch.split(owners, 512), strict=True):
        found.append((own @ table.T).masked_fill_(family[:, None] == owners, -1).topk(FEWEST - 1))
    cosines, neighbours = (torch.cat(part).numpy() for part in zip(*found, strict=True))
    return cosines.mean(1), neighbours


def _likeness(patches: Floats, members: Ints) -> Floats:
    """Each patch's cosine with the members' sum. A member is compared with the others, not with itself."""
    total = patches[members].sum(0)
    scores = patches @ total / (np.linalg.norm(total) + 1e-12)
    rest = total - patches[members]
    scores[members] = (patches[members] * rest).sum(1) / (np.linalg.norm(rest, axis=1) + 1e-12)
    return np.asarray(scores)
