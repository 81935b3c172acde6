"""One image, wherever it comes from: a file, a Pillow image or an item of a torch Dataset."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch
from joblib import cpu_count
from PIL import Image

from elsewise.errors import ElsewiseError
from elsewise.images.reading import as_shown, read, to_picture
from elsewise.store import AnyPath

_Given = TypeVar("_Given")
_Made = TypeVar("_Made")
_IMAGE_KEYS, _LABEL_KEYS = ("image", "img", "pixel_values"), ("label", "labels", "target")


@dataclass(frozen=True)
class Item:
    """An entry of a torch Dataset: an image, an (image, label) pair or a dict of both."""

    dataset: Any
    index: int

    def fetch(self) -> tuple[Any, Any]:
        """The image and its label, or None for the label."""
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


def picture(source: Source) -> Image.Image:
    """The picture that a person sees. A preprocessed tensor is stretched from black to white."""
    value = content(source)
    if isinstance(value, Image.Image):
        return value
    values = value.float().permute(1, 2, 0).numpy()
    shown = values if values.shape[2] == 3 else values[..., 0]
    return to_picture(shown, float(shown.min()), float(shown.max()))


def name_of(source: Source, position: int = 0, short: bool = False) -> str:
    """The path, or for an image in memory its position. Reports travel, so they get the `short` path."""
    if isinstance(source, str | PathLike):
        return "/".join(Path(source).parts[-2:]) if short else str(source)
    return f"image {source.index if isinstance(source, Item) else position}"


def ahead(job: Callable[[_Given], _Made], items: Iterable[_Given], depth: int = 64) -> Iterator[_Made]:
    """`map` in threads, at most `depth` results ahead of the reader, so that memory stays flat."""
    with ThreadPoolExecutor(min(cpu_count(), 8)) as pool:
        pending: deque[Future[_Made]] = deque()
        for item in items:
            pending.append(pool.submit(job, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
