"""A recurring patch grows into the whole mark, which can then be looked for in any image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.audit.recurrence import WINDOW, Recurrence, Scan, detail_of

_MOST_IMAGES = 48
"""Their median is as clean as that of more."""
_SHARE_OF_PEAK, _LEAST_AGREEMENT, _NOISE = 0.3, 0.04, 1.6
_MOST_AREA = 0.4
"""Images that agree in more than this are copies of each other."""
_BRIDGE = np.ones((7, 7), np.uint8)
"""Joins the letters of a word and the ticks of a ruler."""
_SAME_COLOUR, _LEAST_PAINTED = 0.5, 20
"""Colours are the same within this share of the spread of all values. Paint covers so many pixels."""


@dataclass(frozen=True)
class Paint:
    """A mark's one solid colour. Its edges vary with the scene behind it, and the colour's shape doesn't."""

    colour: Floats
    tolerance: float

    def detail(self, scan: Scan) -> Floats:
        distances = np.square(scan.values - self.colour) @ np.ones((len(self.colour), 1), np.float32)
        return detail_of(np.exp(-np.minimum(distances / self.tolerance**2, 20)))


@dataclass(frozen=True)
class Template:
    """A mark's detail, which is 0 outside its `support`. `place` is its top and left, unless it moves."""

    detail: Floats
    support: Bools
    place: tuple[int, int] | None
    paint: Paint | None
    scan_size: tuple[int, ...]

    def match(self, scan: Scan) -> tuple[float, int, int]:
        """The cosine with an image's detail where that fits best, and the top and left there."""
        detail = self._detail_of(scan)
        top, left = self.place or self._located(detail)
        height, width = self.support.shape
        found = detail[top : top + height, left : left + width]
        energy = np.vdot(found * self._weights, found)
        return float(np.vdot(found, self.detail) / np.sqrt(energy * self._energy + self._floor)), top, left

    def energies(self, scan: Scan, top: int, left: int) -> tuple[float, float]:
        """Of an image's detail on and just around the mark: what the template explains, and the rest."""
        detail, (height, width) = self._detail_of(scan), self.support.shape
        explained = np.vdot(detail[top : top + height, left : left + width], self.detail) ** 2 / self._energy
        around = cv2.dilate(self._placed(top, left), _BRIDGE) > 0
        return float(explained), float(np.square(detail[around]).sum() - explained)

    def mask(self, top: int, left: int) -> Bools:
        """Where the mark lies in an image. What it encloses belongs to it, unless it is a frame."""
        mask = self._placed(top, left)
        for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            if cv2.contourArea(outline) < _MOST_AREA * mask.size:
                cv2.drawContours(mask, [outline], 0, (1,), cv2.FILLED)
        # A border has detail only at its inner edge, and cuts the strip outside that off from the picture.
        pieces = cv2.connectedComponents(1 - mask, connectivity=4)[1]
        return np.asarray(pieces != np.bincount(pieces.ravel(), 1 - mask.ravel()).argmax())

    def _placed(self, top: int, left: int) -> NDArray[np.uint8]:
        mask = np.zeros(self.scan_size, np.uint8)
        mask[top : top + self.support.shape[0], left : left + self.support.shape[1]] = self.support
        return mask

    def _detail_of(self, scan: Scan) -> Floats:
        return self.paint.detail(scan) if self.paint else scan.detail

    def _located(self, detail: Floats) -> tuple[int, int]:
        colour, plane = self._main_plane
        seen, (height, width) = detail @ colour, plane.shape
        products = cv2.matchTemplate(seen, plane, cv2.TM_CCORR)
        energy = cv2.boxFilter(seen * seen, -1, (width, height), anchor=(0, 0), normalize=False)
        scores = products / np.sqrt(energy[: len(products), : products.shape[1]] + 0.1 * self._energy)
        return divmod(int(scores.argmax()), int(scores.shape[1]))

    @cached_property
    def _main_plane(self) -> tuple[Floats, Floats]:
        """One mix of the planes is enough to find the place, at a third of the cost."""
        colour = np.linalg.svd(self.detail.reshape(-1, 3), full_matrices=False)[2][0]
        return colour, self.detail @ colour

    @cached_property
    def _weights(self) -> Floats:
        return self.support[..., None].repeat(3, axis=2).astype(np.float32)

    @cached_property
    def _energy(self) -> float:
        return float(np.vdot(self.detail, self.detail))

    @property
    def _floor(self) -> float:
        """A flat patch matches nothing, whatever its noise looks like."""
        return 0.05 * self._energy**2 + 1e-30


def templates_of(found: Recurrence, scans: Sequence[Scan]) -> Iterator[Template]:
    """One of the mark's detail and, if it is of one solid colour, before that one of the colour's outline."""
    rows, places = found.rows[:_MOST_IMAGES], found.places[:_MOST_IMAGES]
    centre = (np.array(scans[0].detail.shape[:2]) - WINDOW) // 2
    anchor: Ints = centre if found.moves else np.median(places, axis=0).astype(int)
    window = np.s_[anchor[0] : anchor[0] + WINDOW, anchor[1] : anchor[1] + WINDOW]
    own = [
        Scan(*(np.roll(each, shift, (0, 1)) for each in (scans[row].values, scans[row].detail)))
        for row, shift in zip(rows, anchor - places, strict=True)
    ]
    others = [scans[row] for row in np.setdiff1d(np.arange(len(scans)), found.rows)[:_MOST_IMAGES]]
    paint = _paint_in(own, window)
    for each in (paint, None) if paint else (None,):
        details = (
            np.array([each.detail(scan) if each else scan.detail for scan in group])
            for group in (own, [] if found.moves else others)
        )
        if template := _grown(*details, window=window, paint=each):
            yield template


def _paint_in(aligned: Sequence[Scan], window: tuple[slice, slice]) -> Paint | None:
    values = np.array([scan.values[window] for scan in aligned], np.float32)
    tolerance = _SAME_COLOUR * float(np.std([scan.values[::4, ::4] for scan in aligned], dtype=np.float32))
    usual = np.median(values, axis=0)
    steady = usual[np.quantile(np.linalg.norm(values - usual, axis=3), 0.75, axis=0) < tolerance]
    if len(steady) < _LEAST_PAINTED:
        return None
    colour = np.median(steady, axis=0)
    is_solid = np.mean(np.linalg.norm(steady - colour, axis=1) < tolerance) > 0.7
    return Paint(colour, tolerance) if is_solid else None


def _grown(
    own: Floats, others: Floats, *, window: tuple[slice, slice], paint: Paint | None
) -> Template | None:
    """All that the aligned images share. For a mark in a fixed place, less what `others` show there."""
    moves = not len(others)
    # Each image has one vote at each pixel, so that the strong edges of a few scenes do not add up.
    softness = 0.05 if paint else float(np.abs(own[:8, ..., 0]).mean()) + 1e-12
    votes = _votes(own, softness) - (0 if moves else _votes(others, softness))
    agreement = cv2.GaussianBlur(np.square(votes).sum(2), (7, 7), 1.2)
    level = max(_SHARE_OF_PEAK * agreement[window].max(), _LEAST_AGREEMENT, _NOISE / len(own))
    support = _joined_to(agreement > level, window)
    if not 0 < support.mean() < _MOST_AREA:
        return None
    left, top, width, height = cv2.boundingRect(support.astype(np.uint8))
    box = np.s_[top : top + height, left : left + width]
    detail = np.median(own[:, *box], axis=0) - (0 if moves else np.median(others[:, *box], axis=0))
    return Template(
        detail * support[box][..., None], support[box], None if moves else (top, left), paint, support.shape
    )


def _votes(details: Floats, softness: float) -> Floats:
    lengths = np.sqrt(np.square(details) @ np.ones((3, 1), np.float32) + softness**2)
    return np.asarray((details / lengths).mean(0))


def _joined_to(agreed: Bools, window: tuple[slice, slice]) -> Bools:
    pieces = cv2.connectedComponents(cv2.dilate(agreed.astype(np.uint8), _BRIDGE))[1]
    return np.asarray(agreed & np.isin(pieces, pieces[window][agreed[window]]))
