"""One image, wherever it comes from: a file, a Pillow image or an item of a torch Dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from threading import Lock
from typing import Any, TypeAlias

import numpy as np
import torch
from PIL import Image

from elsewise.errors import ElsewiseError
from elsewise.images.data.files import as_shown, read, to_picture
from elsewise.store import AnyPath

_IMAGE_KEYS, _LABEL_KEYS = ("image", "img", "pixel_values"), ("label", "labels", "target")
_ONE_READER = Lock()
"""Datasets are written for processes. One that seeks in an open file would mix images up in threads."""


@dataclass(frozen=True)
class Item:
    """An entry of a torch Dataset: an image, an (image, label) pair or a dict of both."""

    dataset: Any
    index: int

    def fetch(self) -> tuple[Any, Any]:
        """The image and its label, or None for the label."""
        with _ONE_READER:
            entry = self.dataset[self.index]
        if isinstance(entry, Mapping):
            entry = [
                next((entry[k] for k in keys if k in entry), None) for keys in (_IMAGE_KEYS, _LABEL_KEYS)
            ]
        image, label = (*entry, None)[:2] if isinstance(entry, tuple | list) else (entry, None)
        if isinstance(label, torch.Tensor | np.ndarray | np.generic):
            label = label.item() if np.prod(label.shape) == 1 else None
        return image, label


Source: TypeAlias = AnyPath | Image.Image | torch.Tensor | Item
Size: TypeAlias = tuple[int, int] | None
"""A picture's width and height. A tensor has none: the network sees it whole."""


def content(source: Source) -> Image.Image | torch.Tensor:
    """The viewer's picture or, where a Dataset has preprocessed it already, the network's input."""
    value = source.fetch()[0] if isinstance(source, Item) else source
    if isinstance(value, str | PathLike):
        return read(value)
    if isinstance(value, Image.Image):
        return as_shown(value)
    if isinstance(value, torch.Tensor) and value.ndim == 3 and value.is_floating_point():
        return value.detach().cpu()
    if isinstance(value, torch.Tensor) and value.ndim == 3:
        value = value.permute(1, 2, 0).squeeze(2).cpu().numpy()
    if isinstance(value, np.ndarray) and value.dtype.kind == "u":
        return as_shown(Image.fromarray(value))
    raise ElsewiseError(
        f"An image cannot be this {type(value).__name__}. "
        "Pass a path, a Pillow image or a tensor of channels x height x width."
    )


def size_of(image: Image.Image | torch.Tensor) -> Size:
    return None if isinstance(image, torch.Tensor) else image.size


def shown(value: Image.Image | torch.Tensor) -> Image.Image:
    """The picture that a person sees. A preprocessed tensor is stretched from black to white."""
    if isinstance(value, Image.Image):
        return value
    values = value.float().permute(1, 2, 0).numpy()
    values = values if values.shape[2] == 3 else values[..., 0]
    return to_picture(values, float(values.min()), float(values.max()))


def name_of(source: Source, position: int = 0, short: bool = False) -> str:
    """The path, or for an image in memory its position. Reports travel, so they get the `short` path."""
    if isinstance(source, str | PathLike):
        return "/".join(Path(source).parts[-2:]) if short else str(source)
    return f"image {source.index if isinstance(source, Item) else position}"
