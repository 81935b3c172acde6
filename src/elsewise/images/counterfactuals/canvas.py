"""The changed versions of one image: with regions filled in, re-saved or shifted."""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter

from elsewise.arrays import Bools
from elsewise.images.counterfactuals.cloning import clone_source
from elsewise.images.data.pixels import Pixels, resized
from elsewise.images.data.preprocessing import Pipeline
from elsewise.images.models.occlusion import hide

_WORKING = 2
"""A large file is searched on a copy that is still this many times the network's input."""
_SAME_INPUT = 0.1
"""In deviations of the input. A preprocessing that crops without resizing makes far more of the copy."""
_QUALITY, _SHIFT = 75, 2
"""The usual JPEG setting, and a shift in pixels of the network's input."""
_BLUR = 1 / 16
"""The share of the side by which a blur leaves a picture's layout and none of its things."""
_FEATHER = 1 / 80
"""The share of the side over which another image's pixels fade in."""


@dataclass(frozen=True)
class Canvas:
    """`small` is what the search works on. It is `full` itself unless the file is large."""

    full: Pixels
    small: Pixels
    shift: int
    blurs: bool = False
    """Regions are blurred, which leaves their colours, and are not filled from around them."""

    @classmethod
    def of(cls, pixels: Pixels, pipeline: Pipeline) -> "Canvas":
        seen, (height, width, _) = pipeline.prepare(pixels).float(), pixels.array.shape
        small, factor = pixels, min(height, width) // (_WORKING * max(seen.shape[1:]))
        if factor > 1:
            copy = pixels.with_array(resized(pixels.array, (width // factor, height // factor)))
            other = pipeline.prepare(copy).float()
            if other.shape == seen.shape and (other - seen).abs().mean() <= _SAME_INPUT * seen.std():
                small = copy
        return cls(
            pixels, small, max(_SHIFT, round(_SHIFT * min(small.array.shape[:2]) / max(seen.shape[1:])))
        )

    @property
    def size(self) -> tuple[int, int]:
        return size_of(self.small)

    def filled(self, mask: Bools, donor: Pixels | None = None) -> Pixels:
        """The small copy with a region hidden, or taken from another image."""
        return self.hidden(self.small, mask) if donor is None else blended(self.small, donor.array, mask)

    def hidden(self, pixels: Pixels, mask: Bools) -> Pixels:
        """Any picture of this size with a region hidden."""
        return blended(pixels, blurred(pixels).array, mask) if self.blurs else filled(pixels, mask)

    def fitted(self, mask: Bools) -> Bools:
        """A mask of another size, at that of the small copy."""
        return np.asarray(resized(mask[..., None] * np.uint8(255), self.size)[..., 0] > 127)

    def like(self, other: Pixels) -> Pixels:
        """Another image at the size of the small copy."""
        return other.with_array(resized(other.array, self.size))

    def enlarged(self, changed: Pixels, mask: Bools) -> Pixels:
        """The file's own pixels, with those inside a mask of its size from a changed small copy."""
        array = self.full.array.copy()
        np.copyto(array, resized(changed.array, size_of(self.full)), where=mask[..., None])
        return self.full.with_array(array)

    def disturbed(self, changed: Pixels) -> list[Pixels]:
        """As it might come another day: shifted three ways and, if a JPEG can hold it, saved again."""
        step, (width, height) = self.shift, self.size
        padded = np.pad(changed.array, ((step, step), (step, step), (0, 0)), mode="edge")
        starts = (0, step), (step, 2 * step), (2 * step, 0)
        copies = [changed.with_array(padded[y : y + height, x : x + width]) for y, x in starts]
        if getattr(changed.value, "mode", None) in ("RGB", "L"):
            changed.value.save(file := BytesIO(), "JPEG", quality=_QUALITY)
            copies.append(Pixels(Image.open(file).copy()))
        return copies


def filled(pixels: Pixels, mask: Bools) -> Pixels:
    """A region hidden by a matching place in the picture or, failing that, by its surroundings."""
    hidden = pixels.with_array(hide(pixels.array, mask))
    source = clone_source(hidden.array, mask)
    return hidden if source is None else blended(hidden, source, mask)


def blurred(pixels: Pixels) -> Pixels:
    soft = gaussian_filter(resized(pixels.array, (round(2 / _BLUR),) * 2).astype(np.float32), (2, 2, 0))
    return pixels.with_array(resized(soft, size_of(pixels)).astype(pixels.array.dtype))


def blended(host: Pixels, source: NDArray[Any], mask: Bools) -> Pixels:
    """The host with a region from the source. As in Poisson editing, their gap at the rim is spread."""
    own, other = host.array, source.astype(np.float32)
    matched = other + hide(own - other, mask)
    depth = cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, 3) / (_FEATHER * max(mask.shape))
    blend = own + depth.clip(0, 1)[..., None] * (matched - own)
    if own.dtype.kind in "iu":
        blend = np.rint(blend).clip(np.iinfo(own.dtype).min, np.iinfo(own.dtype).max)
    return host.with_array(np.where(mask[..., None], blend.astype(own.dtype), own))


def size_of(pixels: Pixels) -> tuple[int, int]:
    return pixels.array.shape[1], pixels.array.shape[0]
