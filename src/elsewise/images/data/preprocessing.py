"""A picture becomes the network's input."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.data.transforms_factory import create_transform

from elsewise.errors import Argument, ElsewiseError
from elsewise.images.data.chunks import ahead
from elsewise.images.data.files import in_mode
from elsewise.images.data.sources import Source, content

Transform: TypeAlias = Callable[[Image.Image], Any]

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
        image = in_mode(image, "RGB" if len(self.mean) == 3 else "L")
        pixels = np.atleast_3d(np.asarray(image.resize((self.size, self.size), Image.Resampling.BILINEAR)))
        mean, std = (np.array(values, np.float32)[:, None, None] for values in (self.mean, self.std))
        return torch.from_numpy((pixels.transpose(2, 0, 1).astype(np.float32, order="C") / 255 - mean) / std)


def own_transform(model: Any, images: Any) -> Transform | None:
    """The preprocessing that a fine-tuned network, a torchvision Dataset or a timm model brings."""
    if isinstance(carried := getattr(model, "preprocess", None), Preprocess):
        return carried
    transform: Transform | None = (
        getattr(images, "transform", None) if isinstance(images, torch.utils.data.Dataset) else None
    )
    if transform is None and getattr(model, "pretrained_cfg", None):
        config = resolve_model_data_config(model)  # type: ignore[no-untyped-call]
        transform = create_transform(**config)
    return transform


def to_input(source: Source, transform: Transform | None) -> torch.Tensor:
    """The tensor that the network gets for one image."""
    return prepared(content(source), transform)


def prepared(value: Image.Image | torch.Tensor, transform: Transform | None) -> torch.Tensor:
    """`to_input` for an image that has been read."""
    if isinstance(value, torch.Tensor):
        return value
    if transform is None:
        raise ElsewiseError(
            "This model does not say how images are prepared for it. Pass ",
            Argument("preprocess"),
            ", a function from a Pillow image to a tensor, as used in training.",
        )
    result = transform(value)
    # A Hugging Face image processor returns a batch of one, inside a dict.
    result = result["pixel_values"][0] if isinstance(result, Mapping) else result
    if not isinstance(result, torch.Tensor | np.ndarray) or result.squeeze().ndim not in (2, 3):
        raise ElsewiseError(
            f"preprocess returned a {type(result).__name__} of shape {getattr(result, 'shape', None)}. "
            "Return a tensor of channels x height x width."
        )
    tensor = torch.as_tensor(result.copy() if isinstance(result, np.ndarray) else result).detach().cpu()
    return _channels_first(tensor.reshape((1, *tensor.shape)[-3:]))


def _channels_first(tensor: torch.Tensor) -> torch.Tensor:
    """Everything here is channels x height x width. Keras-style inputs are turned, and turned back later."""
    return tensor.permute(2, 0, 1) if tensor.shape[2] <= 4 < tensor.shape[0] else tensor


def stacked(inputs: Iterable[torch.Tensor], values: int) -> Iterator[torch.Tensor]:
    """Batches of about this many values, in order. Inputs of another shape start a new one."""
    for shape, alike in groupby(inputs, key=torch.Tensor.size):
        size = max(1, min(_LARGEST_BATCH, values // shape.numel()))
        while batch := list(islice(alike, size)):
            yield torch.stack(batch)


def batches(sources: Sequence[Source], transform: Transform | None, values: int) -> Iterator[torch.Tensor]:
    """Inputs in order, decoded in threads while the network runs."""
    return stacked(ahead(partial(to_input, transform=transform), sources), values)
