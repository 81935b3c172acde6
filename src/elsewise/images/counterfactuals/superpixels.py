"""A picture cut into patches that follow its edges. Each patch is a gene: hidden or not."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from PIL import Image
from skimage.segmentation import slic

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import Candidates
from elsewise.search.problem import Moves

PATCHES = 130
_CUTTING_SIDE = 160


@dataclass(frozen=True)
class Patches:
    """The space and the cost for one image."""

    labels: Ints
    """Each pixel's patch, on a small copy of the picture."""
    most_area: float

    @classmethod
    def of(cls, picture: Image.Image, most_area: float) -> "Patches":
        small = picture.copy()
        small.thumbnail((_CUTTING_SIDE, _CUTTING_SIDE))
        labels = slic(np.asarray(small), PATCHES, compactness=30, sigma=1, start_label=0, max_num_iter=5)
        return cls(np.unique(labels, return_inverse=True)[1].reshape(labels.shape), most_area)

    @property
    def size(self) -> tuple[int, int]:
        return self.labels.shape[1], self.labels.shape[0]

    @cached_property
    def areas(self) -> Floats:
        return self.totals(np.ones(self.labels.shape))

    @cached_property
    def centres(self) -> Floats:
        """Patches x (across, down), in shares of the picture."""
        down, across = (np.indices(self.labels.shape) + 0.5) / np.reshape(self.labels.shape, (2, 1, 1))
        return np.column_stack([self.totals(across), self.totals(down)]) / self.areas[:, None]

    def totals(self, values: Floats) -> Floats:
        """A map's sum over each patch, with the whole picture weighing 1."""
        return np.bincount(self.labels.ravel(), values.ravel()) / self.labels.size

    def mask(self, genes: Floats, size: tuple[int, int]) -> Bools:
        hidden = (~np.isnan(genes))[self.labels].astype(np.uint8) * 255
        return np.asarray(cv2.resize(hidden, size, interpolation=cv2.INTER_LINEAR) > 127)

    # What the search asks of a space and a cost

    @property
    def origin(self) -> Floats:
        return np.full((1, len(self.areas)), np.nan)

    @property
    def most_changes(self) -> int:
        return len(self.areas)

    def moves(self) -> Moves:
        # One patch alone says little and costs a forward pass, so there is no scan.
        count = len(self.areas)
        return Moves(np.arange(count), np.ones((1, count)), np.full(count, -1))

    def prototypes(self, rows: Ints) -> Floats:
        return np.zeros((len(rows), 0, len(self.areas)))

    def choices(self, row: int, most: int) -> None:
        return None

    def repair(self, candidates: Candidates) -> Candidates:
        return candidates.without(self.parts(candidates)[0] > self.most_area)

    def parts(self, candidates: Candidates) -> tuple[Floats, Floats]:
        return candidates.total(self.areas[candidates.cells.feature]), np.zeros(len(candidates))
