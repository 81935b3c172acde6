"""The search space for one image: a few hundred whole regions, of which an answer takes at most three.

A region is made of superpixels, so that it follows the picture's edges. It is either a piece of a concept's
map or a round patch, which finds a cause that has no concept.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import binary_fill_holes
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import cdist
from skimage.measure import label
from skimage.segmentation import slic

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.counterfactuals.marks import contrast_in
from elsewise.images.regions.close_up import thumbnail
from elsewise.search.candidates import Candidates
from elsewise.search.problem import Moves

MOST_REGIONS = 3
REGION_COST = 0.04
"""A further region must save this share of the image, since each is one more thing to read."""

_SUPERPIXELS, _CUTTING_SIDE, _COMPACTNESS = 120, 160, 30
_PATCH_SIZES = 3, 5, 8, 13, 20, 32
"""In superpixels. Smaller ones would be specks that mean nothing."""
_CONCEPT_LEVELS = 0.8, 0.65, 0.5, 0.35, 0.2
"""As shares of a concept's peak."""
_SMOOTHING, _MARGIN = 1 / 64, 0.3
"""Outlines are blurred by this share of the side and cut below one half, which takes in a thing's rim."""


def reduced(picture: Image.Image) -> NDArray[Any]:
    """The small copy that regions are cut on."""
    return np.asarray(thumbnail(picture, min(max(picture.size), _CUTTING_SIDE)))


@dataclass(frozen=True)
class Superpixels:
    labels: Ints
    """Each pixel's superpixel, on a small copy of the picture."""
    contrast: Floats
    """How far each stands out from what is around it."""
    mark: int | None
    """The superpixel that is a mark, if one was given."""

    @classmethod
    def of(cls, pixels: NDArray[Any], mark: Bools | None) -> "Superpixels":
        cut = slic(pixels, _SUPERPIXELS, compactness=_COMPACTNESS, sigma=1, start_label=1, max_num_iter=5)
        if mark is not None:
            # A mark may cut a superpixel in two.
            cut = label(np.where(mark, 0, cut), connectivity=1)  # type: ignore[no-untyped-call]
        labels = np.unique(cut, return_inverse=True)[1].reshape(cut.shape)
        contrast = np.bincount(labels.ravel(), np.square(contrast_in(pixels)).ravel()) / labels.size
        return cls(labels, contrast, None if mark is None else 0)

    @property
    def size(self) -> tuple[int, int]:
        return self.labels.shape[1], self.labels.shape[0]

    @cached_property
    def areas(self) -> Floats:
        return self.totals(np.ones(self.labels.shape))

    @cached_property
    def centres(self) -> Floats:
        """Superpixels x (across, down), in shares of the picture's longer side."""
        down, across = (np.indices(self.labels.shape) + 0.5) / max(self.labels.shape)
        return np.column_stack([self.totals(across), self.totals(down)]) / self.areas[:, None]

    @cached_property
    def touching(self) -> Bools:
        touching, labels = np.zeros((len(self.areas),) * 2, bool), self.labels
        touching[labels[1:], labels[:-1]] = touching[labels[:, 1:], labels[:, :-1]] = True
        return touching | touching.T

    def totals(self, values: Floats) -> Floats:
        """A map's sum over each superpixel, with the whole picture weighing 1."""
        return np.bincount(self.labels.ravel(), values.ravel()) / self.labels.size

    def outline(self, chosen: Bools) -> Floats:
        """A map over the small copy that is positive inside these superpixels, smoothed and without holes."""
        inside = chosen[self.labels].astype(np.float32)
        soft = cv2.GaussianBlur(inside, (0, 0), _SMOOTHING * max(self.size)) - _MARGIN
        return np.where(binary_fill_holes((soft > 0) | (inside > 0)), np.maximum(soft, _MARGIN / 10), soft)

    def pieces(self, chosen: Bools) -> Iterator[Bools]:
        pieces = connected_components(self.touching & chosen & chosen[:, None], directed=False)[1]
        return (pieces == piece for piece in np.unique(pieces[chosen]))

    def patches(self) -> Iterator[Bools]:
        """Around each superpixel, its nearest few. Large patches lie further apart."""
        steps = cdist(self.centres, self.centres) * self.touching
        ranks = shortest_path(steps, directed=False).argsort(axis=1).argsort(axis=1)
        for size in _PATCH_SIZES:
            free = np.ones(len(ranks), bool)
            for centre in np.argsort(-self.contrast, kind="stable"):
                if free[centre]:
                    free &= ranks[centre] > size // 6
                    yield ranks[centre] < size


@dataclass(frozen=True)
class Regions:
    """Each region is a gene: filled in or not."""

    superpixels: Superpixels
    members: Bools
    """Regions x superpixels."""
    most_area: float
    required: tuple[int, ...]
    """The region that is a mark, if there is one. It is part of every candidate."""
    _areas: dict[bytes, float] = field(default_factory=dict)

    @classmethod
    def of(cls, superpixels: Superpixels, concept_maps: Sequence[Floats], most_area: float) -> "Regions":
        """`concept_maps` have each superpixel's total."""
        levels = (totals / superpixels.areas for totals in concept_maps)
        cut = (own > level * own.max() for own in levels for level in _CONCEPT_LEVELS)
        pieces = [piece for chosen in cut for piece in superpixels.pieces(chosen) if piece.sum() > 1]
        members = np.unique([*pieces, *superpixels.patches()], axis=0)
        if superpixels.mark is None:
            return cls(superpixels, members, most_area, ())
        mark = np.arange(len(superpixels.areas)) == superpixels.mark
        return cls(superpixels, np.vstack([mark, members]), most_area, (0,))

    def covered(self, genes: Floats) -> Bools:
        """The superpixels in each candidate's regions."""
        return np.asarray(~np.isnan(genes) @ self.members)

    def _too_large(self, covered: Bools) -> bool:
        key = covered.tobytes()
        if key not in self._areas:
            self._areas[key] = float((self.superpixels.outline(covered) > 0).mean())
        return self._areas[key] > self.most_area

    def mask(self, covered: Bools, size: tuple[int, int]) -> Bools:
        return np.asarray(cv2.resize(self.superpixels.outline(covered), size) > 0)

    # What the search asks of a space and a cost

    @property
    def origin(self) -> Floats:
        return np.full((1, len(self.members)), np.nan)

    @property
    def most_changes(self) -> int:
        return MOST_REGIONS

    def moves(self) -> Moves:
        # Each try costs a forward pass, so there is no scan.
        count = len(self.members)
        return Moves(np.arange(count), np.ones((1, count)), np.full(count, -1))

    def prototypes(self, rows: Ints) -> Floats:
        return np.zeros((len(rows), 0, len(self.members)))

    def choices(self, row: int, most: int) -> None:
        return None

    def repair(self, candidates: Candidates) -> Candidates:
        genes = candidates.genes.copy()
        genes[:, self.required] = 1
        candidates = Candidates(candidates.owner, genes)
        barred = [
            size > MOST_REGIONS or self._too_large(covered)
            for size, covered in zip(candidates.sizes, self.covered(genes), strict=True)
        ]
        return candidates.without(np.array(barred, bool))

    def parts(self, candidates: Candidates) -> tuple[Floats, Floats]:
        areas = self.covered(candidates.genes) @ self.superpixels.areas
        return areas + REGION_COST * candidates.sizes, np.zeros(len(candidates))
