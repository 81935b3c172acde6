"""An image becomes the network's input, by the same steps as in production."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from os import PathLike, fspath
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image

from elsewise.errors import Argument, ElsewiseError
from elsewise.images.data.chunks import ahead
from elsewise.images.data.files import Deep, Levels, as_shown, as_unreadable, decode, in_mode
from elsewise.images.data.glances import Glance, Glances
from elsewise.images.data.pixels import Form, Pixels, has_bands_last
from elsewise.images.data.sources import Item, Source

Transform: TypeAlias = Callable[..., Any]
Loader: TypeAlias = Callable[[str], Any]
"""From a path to what the preprocessing takes."""

_LARGEST_BATCH, _LARGEST_SIDE = 128, 4096


@dataclass(frozen=True)
class Preprocess:
    """Resize the whole picture to a square, scale it to 0..1, and standardise each channel.

    With one mean and one deviation, the picture is grey.
    """

    size: int
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)

    def __post_init__(self) -> None:
        if not hasattr(self.size, "__index__") or not 1 <= self.size <= _LARGEST_SIDE:
            raise ElsewiseError(
                Argument.given("size", self.size),
                f" is unusable. Give a whole number from 1 to {_LARGEST_SIDE}.",
            )
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean) or min(self.std) <= 0:
            raise ElsewiseError(f"{self} is unusable. Give 1 or 3 means, and as many positive deviations.")

    def __call__(self, image: Image.Image) -> torch.Tensor:
        image = in_mode(Pixels(image).picture, "RGB" if len(self.mean) == 3 else "L")
        pixels = np.atleast_3d(np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR)))
        mean, std = (np.array(values, np.float32)[:, None, None] for values in (self.mean, self.std))
        return torch.from_numpy((pixels.transpose(2, 0, 1).astype(np.float32, order="C") / 255 - mean) / std)


@dataclass(frozen=True)
class Pipeline:
    """Load, then transform. Without a `loader`, files are decoded as a viewer shows them."""

    transform: Transform | None = None
    loader: Loader | None = None
    levels: Levels = field(default_factory=dict)
    form: Form = field(default_factory=Form)
    """What the transform is given or, without one, the network."""
    takes_bytes: bool = False
    """Whether tensors of whole numbers are the network's input, as those of fractions always are."""
    kept: Glances | None = field(default=None, compare=False, repr=False)
    """What a survey made of large files, by this transform and in this form."""

    def input(self, source: Source) -> torch.Tensor:
        """The tensor that the network gets for one image."""
        return self.prepare(self.glance(source))

    def glance(self, source: Source) -> Pixels:
        """`load`, for whoever needs only the network's input and a picture to show."""
        return self.load(self.recalled(source))

    def recalled(self, source: Source) -> Source:
        """What was kept of a file, or else the source itself."""
        return (self.kept and self.kept.get(source)) or source

    def batches(self, sources: Sequence[Source], values: int) -> Iterator[torch.Tensor]:
        """Inputs in order, decoded in threads while the network runs."""
        return stacked(ahead(self.input, sources), values)

    def load(self, source: Source) -> Pixels:
        """What a Dataset or a loader gives is never touched."""
        if isinstance(source, Pixels):
            return source
        value = source.fetch()[0] if isinstance(source, Item) else source
        if isinstance(value, str | PathLike):
            with as_unreadable(value):
                return _loaded(self.loader(fspath(value))) if self.loader else self._shown(decode(value))
        if isinstance(value, Image.Image):
            own = isinstance(source, Item) or (self.loader is not None and value.mode == self.form.type)
            return _loaded(value) if own else self._shown(as_shown(value))
        if not _is_image_array(value):
            raise _no_image(value)
        if self.loader and self.form.kind != "picture" and not isinstance(source, Item):
            return _loaded(value)
        return self._given(value, isinstance(source, Item) or isinstance(value, torch.Tensor))

    def prepare(self, pixels: Pixels) -> torch.Tensor:
        """Channels x height x width. An input that has its channels last is turned, and turned back later."""
        tensor = self.as_given(pixels)
        return tensor.permute(2, 0, 1) if has_bands_last(tensor.shape) else tensor

    def as_given(self, pixels: Pixels) -> torch.Tensor:
        """The input with its axes in the order that the preprocessing left them in."""
        if isinstance(pixels, Glance):
            return torch.tensor(pixels.given)
        result = pixels.value
        if self.transform is None and isinstance(result, Image.Image):
            raise ElsewiseError(
                "This model does not say how images are prepared for it. Pass ",
                Argument("preprocess"),
                ", a function from a Pillow image to a tensor, as used in training.",
            )
        if self.transform is not None and not pixels.ready:
            result = _transformed(self.transform, result)
        if not isinstance(result, torch.Tensor | np.ndarray) or result.squeeze().ndim not in (2, 3):
            kind = "picture" if isinstance(result, Image.Image) else type(result).__name__
            raise ElsewiseError(
                f"preprocess returned a {kind} of shape {getattr(result, 'shape', None)}. "
                "Return a tensor of channels x height x width.",
                parameter="preprocess",
            )
        tensor = torch.as_tensor(result.copy() if isinstance(result, np.ndarray) else result).detach().cpu()
        return tensor.reshape((1, *tensor.shape)[-3:])

    def _given(self, value: Any, from_torch: bool) -> Pixels:
        """An array or a tensor that came without a loader is a picture, or else the network's input."""
        pixels = _loaded(value)
        whole = pixels.array.dtype.kind in "iu"
        if from_torch and (not whole or self.takes_bytes or self.transform is None):
            return Pixels(pixels.value, ready=True)
        if pixels.array.dtype.kind != "u":
            raise _no_image(value)
        return self._shown(as_shown(Image.fromarray(pixels.array.squeeze())))

    def _shown(self, image: Image.Image | Deep) -> Pixels:
        """A decoded picture. Where the transform is used to another form, such as grey, it gets that."""
        picture, extent = (
            (image.picture(self.levels), image.extent()) if isinstance(image, Deep) else (image, None)
        )
        if self.loader and (self.form.kind != "picture" or self.form.type[0] in "IF"):
            raise ElsewiseError(
                "The explainer's loader gives no 8-bit pictures. Pass a path, or what it gives."
            )
        return Pixels(
            in_mode(picture, self.form.type if self.form.type in ("L", "RGBA") else "RGB"), extent=extent
        )


def _loaded(value: Any) -> Pixels:
    if isinstance(value, Image.Image):
        value.load()
    elif not _is_image_array(value):
        raise _no_image(value)
    return Pixels(value.detach().cpu() if isinstance(value, torch.Tensor) else value)


def _is_image_array(value: Any) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray) and value.ndim in (2, 3)


def _no_image(value: Any) -> ElsewiseError:
    return ElsewiseError(
        f"An image cannot be this {type(value).__name__}. "
        "Pass a path, a Pillow image or a tensor of channels x height x width."
    )


def _transformed(transform: Transform, value: Any) -> Any:
    # An albumentations pipeline takes arrays by name, and answers by name.
    if hasattr(transform, "add_targets"):
        return transform(image=np.array(value))["image"]
    result = transform(value)
    # A Hugging Face image processor returns a batch of one, inside a dict.
    return result["pixel_values"][0] if isinstance(result, Mapping) else result


def stacked(inputs: Iterable[torch.Tensor], values: int) -> Iterator[torch.Tensor]:
    """Batches of about this many values, in order. Inputs of another shape start a new one."""
    for shape, alike in groupby(inputs, key=torch.Tensor.size):
        size = max(1, min(_LARGEST_BATCH, values // shape.numel()))
        while batch := list(islice(alike, size)):
            yield torch.stack(batch)
