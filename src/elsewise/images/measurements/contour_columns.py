"""The contour method: single maps, cut at a percentile, described by their contours' size and grid cells."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any, Literal

import cv2
import numpy as np
import torch
from pydantic import BaseModel

from elsewise.arrays import Bools, Floats
from elsewise.images.concepts.projection import FINE, enlarged
from elsewise.images.contours import Contours
from elsewise.images.data.geometry import View
from elsewise.images.measurements.fourier import BANDS, power_measurements, powers
from elsewise.results.concepts import Concept
from elsewise.results.conditions import Measurement

_MOST_CONTOURS = 3
_MOST_NAMES = 300
_QUANTITIES = ("area", "perimeter", "aspect_ratio")


@dataclass(frozen=True)
class Contour:
    """One piece of a region, in the pixels of the network's input."""

    outline: Any
    box: Sequence[int]
    """Left, top, width and height."""
    cells: str

    @property
    def quantities(self) -> tuple[float, float, float]:
        return cv2.contourArea(self.outline), cv2.arcLength(self.outline, True), self.box[2] / self.box[3]


class ContourColumns(BaseModel, frozen=True):
    """`G3_G4_106_0_area` is the area of map 106's largest contour if its box lies within G3 and G4.

    Otherwise it is 0. The cells in a name are those of a box's corners. `names` holds the combinations,
    such as `G3_G4_106_0`, that the fitting images showed. A name also counts boxes in fewer of its cells,
    or a thing that moves about would be scattered over more columns than a small tree can gather.
    """

    method: Literal["contours"] = "contours"
    ids: list[str]
    options: Contours
    size: tuple[int, int]
    fourier: bool = False
    names: list[str] = []

    def plain_name(self, concept: str, place: str) -> str:
        """What a map is called until someone names it."""
        return f"map {concept}"

    def masks(self, maps: torch.Tensor, thresholds: torch.Tensor) -> tuple[Floats, Bools]:
        """One image's maps at the size of the network's input, and their regions."""
        heat = enlarged(maps, self.size).numpy()
        cuts = np.maximum(np.percentile(heat, self.options.percentile, axis=(1, 2)), thresholds.numpy())
        return heat, heat > cuts[:, None, None]

    def contours(self, mask: Bools) -> list[Contour]:
        """The pieces of a region, largest first."""
        outlines = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
        largest = sorted(outlines, key=cv2.contourArea, reverse=True)[:_MOST_CONTOURS]
        return [Contour(each, box := cv2.boundingRect(each), self._cells(*box)) for each in largest]

    def may_sharpen(self, concept: str) -> bool:
        """Never, since rules speak of the contours themselves."""
        return False

    def columns(
        self, maps: torch.Tensor, thresholds: torch.Tensor, views: Sequence[View]
    ) -> dict[str, Floats]:
        """One value per image in each column."""
        columns: dict[str, Floats] = {
            str(each.feature): np.zeros(len(maps)) for each in self.measurements(())
        }
        for row, own in enumerate(maps):
            for name, value in self._values(own, thresholds):
                columns[name][row] = value
        return columns

    def measurements(self, concepts: Sequence[Concept]) -> list[Measurement]:
        """Exact rules use the columns' names, and condensed ones say "large" and "small"."""
        found = [_wording(name, quantity) for name in self.names for quantity in _QUANTITIES]
        for subject, rank in product(self.ids if self.fourier else (), range(_MOST_CONTOURS)):
            found += power_measurements(f"{subject}_{rank}", subject, _piece(rank))
        return found

    def with_names_from(self, maps: torch.Tensor, thresholds: torch.Tensor) -> "ContourColumns":
        """The same measures, with columns for the commonest combinations in these images."""
        counts = Counter(
            f"{contour.cells}_{subject}_{rank}"
            for own in maps
            for subject, rank, contour, _ in self._pieces(own, thresholds)
        )
        common = [name for name, _ in counts.most_common(_MOST_NAMES)]
        # Of two names that do equally well the earlier is used, so the narrower places go first.
        return self.model_copy(update={"names": sorted(common, key=lambda name: name.count("G"))})

    def _pieces(
        self, maps: torch.Tensor, thresholds: torch.Tensor
    ) -> Iterator[tuple[str, int, Contour, Floats]]:
        for subject, heat, mask in zip(self.ids, *self.masks(maps, thresholds), strict=True):
            for rank, contour in enumerate(self.contours(mask)):
                yield subject, rank, contour, heat

    def _values(self, maps: torch.Tensor, thresholds: torch.Tensor) -> Iterator[tuple[str, float]]:
        for subject, rank, contour, heat in self._pieces(maps, thresholds):
            for name in self.names:
                if name.endswith(f"_{subject}_{rank}") and _within(contour.cells, name, self.options.grid[1]):
                    yield from zip(
                        (f"{name}_{each}" for each in _QUANTITIES), contour.quantities, strict=True
                    )
            if self.fourier:
                inside = cv2.fillPoly(np.zeros(heat.shape, np.uint8), [contour.outline], 1)
                small = cv2.resize(heat * inside, (FINE, FINE), interpolation=cv2.INTER_AREA)
                bands = powers(small.astype(np.float32))
                yield from zip((f"{subject}_{rank}_power_{band}" for band in BANDS), bands, strict=True)

    def _cells(self, left: int, top: int, width: int, height: int) -> str:
        rows, columns = self.options.grid
        corners = {
            y * rows // self.size[0] * columns + x * columns // self.size[1] + 1
            for x in (left, left + width - 1)
            for y in (top, top + height - 1)
        }
        return "_".join(f"G{cell}" for cell in sorted(corners))


@cache
def _within(inner: str, outer: str, columns: int) -> bool:
    """Whether the block of cells that one name spans lies in the other's."""
    ours, theirs = (
        np.array([divmod(int(cell) - 1, columns) for cell in re.findall(r"G(\d+)", name)])
        for name in (inner, outer)
    )
    return bool((ours.min(0) >= theirs.min(0)).all() and (ours.max(0) <= theirs.max(0)).all())


def _wording(name: str, quantity: str) -> Measurement:
    *cells, subject, rank = name.split("_")
    feature = f"{name}_{quantity}"
    brief = f"the {quantity.replace('_', ' ')} of {_piece(int(rank))} in {'+'.join(cells)}"
    return Measurement(
        feature,
        (subject,),
        at_most=f"{feature} <= {{value}}",
        above=f"{feature} > {{value}}",
        brief=(f"{brief} is small", f"{brief} is large"),
    )


def _piece(rank: int) -> str:
    return f'contour {rank} of "{{0}}"' if rank else '"{0}"'
