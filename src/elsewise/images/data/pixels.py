"""One image in memory, in the form that its loader gave it: a Pillow image, an array or a tensor."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from elsewise.images.data.files import Deep, Extent, as_shown, to_picture

Size: TypeAlias = tuple[int, int] | None
"""A picture's width and height. A network's input has none: the network sees it whole."""


@dataclass(frozen=True)
class Pixels:
    value: Any
    ready: bool = False
    """It is the network's input already, as a Dataset's tensors are."""
    extent: Extent | None = None
    """The range of a deep file's values, before they were brought to 8 bits."""

    @property
    def size(self) -> Size:
        if isinstance(self.value, Image.Image):
            return self.value.size
        return None if self.ready else (self.array.shape[1], self.array.shape[0])

    @cached_property
    def picture(self) -> Image.Image:
        """What a person sees, in 8-bit RGB. Other values are stretched from black to white."""
        if isinstance(self.value, Image.Image):
            shown = as_shown(self.value, upright=False)
            return shown.picture({}) if isinstance(shown, Deep) else shown
        values = np.nan_to_num(self.array if self.array.shape[2] == 3 else self.array.mean(2))
        low, high = (0, 255) if self.array.dtype == np.uint8 else (values.min(), values.max())
        return to_picture(values, float(low), float(high))

    @cached_property
    def array(self) -> NDArray[Any]:
        """Height x width x bands."""
        value = self.value
        if isinstance(value, Image.Image):
            return np.atleast_3d(np.asarray(value.convert("RGB") if value.mode in ("P", "1") else value))
        if isinstance(value, torch.Tensor):
            value = (value.float() if value.dtype == torch.bfloat16 else value).numpy()
        return np.atleast_3d(value) if has_bands_last(value.shape) else np.moveaxis(value, 0, -1)

    def with_array(self, array: NDArray[Any]) -> "Pixels":
        """The same form with other values, so that the preprocessing treats them alike."""
        old = self.value
        if isinstance(old, Image.Image) and old.mode in ("P", "1"):
            new, plain = Image.fromarray(array), Image.Dither.NONE
            return Pixels(
                new.quantize(palette=old, dither=plain) if old.palette else new.convert("1", dither=plain)
            )
        if isinstance(old, Image.Image):
            return Pixels(Image.frombytes(old.mode, array.shape[1::-1], array.tobytes()))
        array = (
            array[..., 0]
            if old.ndim == 2
            else array
            if has_bands_last(old.shape)
            else np.moveaxis(array, -1, 0)
        )
        array = np.ascontiguousarray(array)
        return replace(
            self, value=torch.tensor(array, dtype=old.dtype) if isinstance(old, torch.Tensor) else array
        )


def resized(array: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    """Height x width x bands, of any type and with any number of bands."""
    if array.shape[1::-1] == size:
        return array
    method = cv2.INTER_AREA if size[0] * size[1] < array[..., 0].size else cv2.INTER_LINEAR
    values = array if array.dtype == np.uint8 else array.astype(np.float32)
    # OpenCV takes four bands at a time.
    parts = [
        cv2.resize(values[..., at : at + 4], size, interpolation=method) for at in range(0, array.shape[2], 4)
    ]
    return (np.dstack(parts) if parts[1:] else np.atleast_3d(parts[0])).astype(array.dtype, copy=False)


def has_bands_last(shape: tuple[int, ...]) -> bool:
    return len(shape) == 2 or shape[2] <= 4 < shape[0] or shape[2] < min(shape[:2])


@dataclass(frozen=True)
class Form:
    """What a preprocessing is given, described well enough to make test pictures that it accepts."""

    kind: Literal["picture", "array", "tensor"] = "picture"
    type: str = "RGB"
    """A Pillow mode, or the name of a NumPy type."""
    shape: tuple[int, ...] = ()
    span: tuple[float, float] = (0, 255)

    @classmethod
    def of(cls, pixels: Pixels) -> "Form":
        array = pixels.array
        values = np.nan_to_num(array, posinf=0, neginf=0)
        low, high = (0, 255) if array.dtype == np.uint8 else (float(values.min()), float(values.max()))
        span = low, high if high > low else low + 1
        if isinstance(pixels.value, Image.Image):
            return cls("picture", pixels.value.mode, (), span)
        kind: Any = "tensor" if isinstance(pixels.value, torch.Tensor) else "array"
        return cls(kind, array.dtype.name, tuple(pixels.value.shape), span)

    def holding(self, picture: Image.Image) -> Pixels:
        """An 8-bit picture in this form."""
        if self.kind == "picture" and self.type[0] not in "IF":
            return Pixels(picture.convert(self.type))
        blank: Any = (
            Image.new(self.type, (1, 1)) if self.kind == "picture" else np.zeros(self.shape, self.type)
        )
        like = Pixels(torch.from_numpy(blank) if self.kind == "tensor" else blank)
        bands, (low, high) = like.array.shape[2], self.span
        shares = np.atleast_3d(np.asarray(picture.convert("RGB" if bands == 3 else "L"), np.float32)) / 255
        values = (low + (high - low) * shares).astype(like.array.dtype)
        return like.with_array(values if bands == 3 else values.repeat(bands, axis=2))
