"""A folder, a manifest, a list or a torch Dataset becomes a list of images with labels and groups."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torchvision.datasets import DatasetFolder

from elsewise.errors import Argument, ElsewiseError, listed, suggest
from elsewise.files.formats import SUFFIXES
from elsewise.files.table import read_manifest
from elsewise.frames import one_for_each
from elsewise.images.data.files import is_image
from elsewise.images.data.manifests import (
    GROUP,
    LABEL,
    PATH,
    column_like,
    described_beside,
    rows_naming,
    values_of,
)
from elsewise.images.data.preprocessing import Loader
from elsewise.images.data.sources import Item, Source, name_of

PerImage: TypeAlias = str | Sequence[Any] | Callable[[Any], Any] | None
"""A manifest's column, one value per image, or a function of the image's path."""


@dataclass(frozen=True)
class Inventory:
    """Images that have been found but not yet opened."""

    sources: Sequence[Source]
    labels: Sequence[Any] | None = None
    groups: Sequence[Any] | None = None
    manifest: pd.DataFrame | None = None
    """A row for each image."""
    itemised: bool = False
    """The caller lined the images up, and will line results up with them."""
    index: pd.Index | None = None
    """The caller's own names for the rows, where the images came in a frame or a Series."""


def list_images(
    images: Any, labels: PerImage = None, groups: PerImage = None, loader: Loader | None = None
) -> Inventory:
    """Find the images. Labels default to the folders' names, and groups to a column such as `patient`.

    `loader` is the one that will open the files.
    """
    found = _find(images, loader)
    if not found.sources:
        where = f"{images} holds" if isinstance(images, str | PathLike) else "The list holds"
        raise ElsewiseError(f"{where} no images. Name a folder with one subfolder of images per class.")
    if labels is not None:
        found = replace(found, labels=per_image(found, labels, "labels"))
    groups = column_like(found.manifest, GROUP) if groups is None else groups
    return found if groups is None else replace(found, groups=per_image(found, groups, "groups"))


def own_loader(images: Any) -> Loader | None:
    """The loader of a torchvision folder Dataset, if that and its transform are all that make its items."""
    plain = isinstance(images, DatasetFolder) and type(images).__getitem__ is DatasetFolder.__getitem__
    return images.loader if plain else None


def _find(images: Any, loader: Loader | None) -> Inventory:
    if isinstance(images, str | PathLike):
        return _at(Path(images), loader is not None)
    if isinstance(images, pd.DataFrame):
        return _manifest(images, Path(images.attrs.get("root", ".")))
    if isinstance(images, DatasetFolder):
        as_files = loader is not None and loader is own_loader(images)
        sources = [
            Path(path) if as_files else Item(images, at) for at, (path, _) in enumerate(images.samples)
        ]
        return Inventory(sources, [images.classes[index] for _, index in images.samples], itemised=True)
    if isinstance(images, Image.Image) or _is_one_array(images):
        return Inventory([images], itemised=True)
    if isinstance(images, torch.utils.data.Dataset) and hasattr(images, "__len__"):
        return Inventory([Item(images, index) for index in range(len(images))], itemised=True)
    if isinstance(images, torch.utils.data.Dataset | torch.utils.data.DataLoader) or not hasattr(
        images, "__iter__"
    ):
        raise ElsewiseError(
            f"Images cannot come from a {type(images).__name__}. "
            "Pass a folder, a manifest, a list of paths or a torch Dataset that has a length."
        )
    entries = list(images)
    if entries and isinstance(entries[0], tuple):
        return Inventory([entry[0] for entry in entries], [entry[1] for entry in entries], itemised=True)
    index = images.index if isinstance(images, pd.Series) else None
    return Inventory(entries, _folder_names(entries), itemised=True, index=index)


def _is_one_array(images: Any) -> bool:
    """Pixels of one image, as opposed to a stack of images or an array of paths."""
    if isinstance(images, np.ndarray):
        return images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
    return isinstance(images, torch.Tensor) and images.ndim == 3


def _at(path: Path, any_ending: bool) -> Inventory:
    if path.is_dir():
        return _folder(path, any_ending)
    if not path.exists():
        raise ElsewiseError(f"{path} does not exist. Name a folder of images or a manifest.")
    if path.suffix.lower() in SUFFIXES:
        return _manifest(read_manifest(path), path.parent)
    return Inventory([path], itemised=True)


def _folder(root: Path, any_ending: bool) -> Inventory:
    files = _walk(root)
    paths = [path for path in files if is_image(path)]
    if any_ending and not paths:
        paths = [path for path in files if path.suffix.lower() not in SUFFIXES]
    parts = [path.relative_to(root).parts for path in paths]
    labels = [part[0] if len(part) > 1 else None for part in parts]
    # In train/cat/1.jpg, the class is the second folder.
    if set(labels) <= {"train", "val", "valid", "validation", "test"}:
        labels = [part[1] if len(part) > 2 else None for part in parts]
    manifest = described_beside(root, paths)
    if len(set(labels)) == 1 and manifest is not None and (column := column_like(manifest, LABEL)):
        labels = values_of(manifest[column])
    return Inventory(paths, labels if any(label is not None for label in labels) else None, manifest=manifest)


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """Files in sorted order, through links too, without what operating systems leave behind."""
    if folder.resolve() in above:
        return []
    paths = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "~$", "__MACOSX", "@eaDir")):
            continue
        if entry.is_dir():
            paths += _walk(entry, above | {folder.resolve()})
        else:
            paths.append(entry)
    return paths


def _manifest(table: pd.DataFrame, root: Path) -> Inventory:
    column = column_like(table, PATH)
    if column is None:
        raise ElsewiseError(f"The manifest has columns {listed(table)}. Name the images' column 'path'.")
    paths = [root / str(name).replace("\\", "/") for name in table[column]]
    if paths and not paths[0].exists():
        # A manifest that gives bare file names, beside the class folders that hold them.
        names = pd.Series({path: path.name for path in _walk(root)}).drop_duplicates(keep=False)
        homes = dict(zip(names, names.index, strict=True))
        paths = [homes.get(path.name, path) for path in paths]
    label = column_like(table, LABEL)
    return Inventory(
        paths, values_of(table[label]) if label else _folder_names(paths), manifest=table, index=table.index
    )


def _folder_names(entries: Sequence[Any]) -> list[str] | None:
    if not all(isinstance(entry, str | PathLike) for entry in entries):
        return None
    return [Path(entry).parent.name for entry in entries]


def per_image(found: Inventory, given: PerImage, option: str) -> list[Any]:
    """The value of an option for each image."""
    if isinstance(given, str):
        if found.manifest is None:
            raise ElsewiseError(
                Argument.given(option, given), " names a column, but there is no manifest. Pass a list."
            )
        if given not in found.manifest:
            raise ElsewiseError(f"The manifest has no column {given!r}. {suggest(given, found.manifest)}")
        return values_of(found.manifest[given])
    if callable(given):
        return [given(_path_of(source)) for source in found.sources]
    if isinstance(given, Mapping | pd.Series):
        given = _by_name(found, pd.Series(given), option)
    return values_of(pd.Series(one_for_each(given, len(found.sources), [found.index], option)))


def _path_of(source: Source) -> Any:
    from_file = isinstance(source, Item) and isinstance(source.dataset, DatasetFolder)
    return Path(name_of(source)) if from_file else source


def _by_name(found: Inventory, given: pd.Series, option: str) -> pd.Series:
    """A Series that is indexed by file, in the images' order. Any other is left to the images' own index."""
    paths, index = [_path_of(source) for source in found.sources], given.index
    if found.index is not None and found.index.isin(index).all():
        return given
    if index.dtype.kind in "iu":
        # A shuffled frame's column lines up with a list from that frame by order, and with no other.
        if index.is_monotonic_increasing or not index.sort_values().equals(pd.RangeIndex(len(paths))):
            return given
    elif (
        all(isinstance(path, str | PathLike) for path in paths)
        and (rows := rows_naming(paths, index, option)).min() >= 0
    ):
        return given.iloc[rows].set_axis(range(len(rows)) if found.index is None else found.index)
    raise ElsewiseError(
        "The index of ",
        Argument(option),
        f" ({listed(index, 3)}) does not say which image each value is for. "
        "Index it by the images' paths, pass the images as a Series too, or pass a list to go by order.",
    )
