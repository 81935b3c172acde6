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
from torchvision.datasets import DatasetFolder

from elsewise.images.data.pixels import Pixels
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


Source: TypeAlias = AnyPath | Image.Image | torch.Tensor | Item | Pixels


def name_of(source: Source, position: int = 0, short: bool = False) -> str:
    """The path, or for an image in memory its position. Reports travel, so they get the `short` path."""
    if isinstance(source, Item) and isinstance(source.dataset, DatasetFolder):
        source = source.dataset.samples[source.index][0]
    if isinstance(source, str | PathLike):
        return "/".join(Path(source).parts[-2:]) if short else str(source)
    return f"image {source.index if isinstance(source, Item) else position}"
