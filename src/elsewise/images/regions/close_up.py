"""One image up close: its concept maps and regions, over the network's input or over the file."""

from collections.abc import Sequence
from functools import cached_property
from io import BytesIO

import cv2
import numpy as np
import torch
from PIL import Image

from elsewise.arrays import Bools, Floats
from elsewise.images.concepts.projection import enlarged, masks
from elsewise.images.data.sources import Source
from elsewise.images.models.classifier import Activations
from elsewise.images.regions.sharpening import Sharpener
from elsewise.images.state import FittedState

_THUMBNAIL = 192
_COLOURS = (40, 150, 255), (255, 150, 20), (40, 200, 130), (230, 100, 200), (245, 230, 60), (255, 255, 255)


class CloseUp:
    """Making one costs a forward pass, unless its concept `maps` are known.

    A region is sharpened once, and only if it is asked for.
    """

    def __init__(
        self, state: FittedState, source: Source, sharp: bool = True, maps: torch.Tensor | None = None
    ) -> None:
        self._classifier = classifier = state.classifier
        self._extractor, self._sharp = state.extractor, sharp
        pixels = classifier.pipeline.load(source)
        self.input, self.picture, self._size = (
            classifier.pipeline.prepare(pixels),
            pixels.picture,
            pixels.size,
        )
        self.view = classifier.view(pixels.size)
        self.maps = state.extractor.projection(self.activations.maps)[0] if maps is None else maps
        self._sharpener = Sharpener(classifier, state.extractor.projection, self.input, self.maps)
        self._masks: dict[str, Bools] = {}

    @cached_property
    def activations(self) -> Activations:
        return Activations(*self._classifier.run(self.input[None]), [self._size])

    @property
    def probabilities(self) -> Floats:
        return np.asarray(self.activations.probabilities[0])

    def mask(self, concept: str) -> Bools:
        """A concept's region over the network's input."""
        if concept not in self._masks:
            at = self._extractor.measures.ids.index(concept)
            coarse = self._coarse[at]
            wanted = self._sharp and self._extractor.measures.may_sharpen(concept) and coarse.any()
            self._masks[concept] = self._sharpener.region(at, coarse) if wanted else coarse
        return self._masks[concept]

    def region(self, concept: str, size: tuple[int, int] | None = None) -> Bools:
        """A concept's region in the file's own pixels, or in those of a copy of another `size`."""
        return self.view.mask_to_file(self.mask(concept), size or self.picture.size)

    def heat(self, concept: str, size: tuple[int, int] | None = None) -> Floats:
        """A concept's map in the file's own pixels, before any threshold or sharpening."""
        return self.view.to_file(
            self.maps[self._extractor.measures.ids.index(concept)].numpy(), size or self.picture.size
        )

    def peak(self, concept: str) -> float:
        """A concept's strongest response."""
        return float(self.maps[self._extractor.measures.ids.index(concept)].max())

    def thumbnail(self, side: int = _THUMBNAIL) -> Image.Image:
        """The picture with its longer side this long."""
        return thumbnail(self.picture, side)

    def draw(self, concepts: tuple[str, ...]) -> bytes:
        """A small JPEG with these concepts' regions outlined."""
        small = self.thumbnail()
        return outlined(small, [self.region(concept, small.size) for concept in concepts])

    @cached_property
    def _coarse(self) -> Bools:
        projection, (_, height, width) = self._extractor.projection, self.input.shape
        if self._extractor.contours:
            return self._extractor.contours.masks(self.maps, projection.thresholds)[1]
        # Presence is decided where it is measured. The outline is finer, and always holds the peak.
        present = masks(projection, self.maps).any(2, keepdim=True).any(1, keepdim=True)
        heat = enlarged(self.maps, (height, width))
        levels = torch.minimum(projection.levels(self.maps), 0.9 * heat.amax((1, 2), keepdim=True))
        return (present & (heat > levels)).numpy()


def thumbnail(picture: Image.Image, side: int) -> Image.Image:
    """The picture with its longer side this long."""
    width, height = (max(1, round(length * side / max(picture.size))) for length in picture.size)
    return picture.resize((width, height), Image.Resampling.BICUBIC)


def outlined(picture: Image.Image, regions: Sequence[Bools] = (), dim: bool = True) -> bytes:
    """A JPEG with the regions outlined, and the rest dimmed."""
    pixels = np.array(picture)
    if dim and (marked := np.any(regions, axis=0)).any():
        pixels[~marked] = 0.65 * pixels[~marked]
    for region, colour in zip(regions, _COLOURS, strict=False):
        outlines = cv2.findContours(region.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        smooth = [cv2.approxPolyDP(outline, 0.8, True) for outline in outlines]
        cv2.polylines(pixels, smooth, True, colour, 2, cv2.LINE_AA)
    Image.fromarray(pixels).save(file := BytesIO(), "JPEG", quality=88)
    return file.getvalue()
