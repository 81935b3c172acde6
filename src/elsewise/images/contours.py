"""The options of the contour method."""

from dataclasses import dataclass

import numpy as np

from elsewise.errors import ElsewiseError


@dataclass(frozen=True)
class Contours:
    """The options of `method="contours"`. Activations `method=Contours(...)` to change them."""

    percentile: float = 90
    """A map's region is what lies above this percentile of that map in that image."""
    grid: tuple[int, int] = (2, 2)
    """Rows and columns. The cells are G1, G2, ... in reading order."""
    floor: bool = True
    """A region must also pass the percentile of the whole data set, so that a silent map has none."""

    def __post_init__(self) -> None:
        if not 0 <= self.percentile < 100 or np.shape(self.grid) != (2,) or min(self.grid) < 1:
            raise ElsewiseError(f"{self} is unusable. Give a percentile below 100, and grid=(rows, columns).")
