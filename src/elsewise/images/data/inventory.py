"""A folder, a manifest, a list or a torch Dataset becomes a list of images with labels and groups."""

import re
from collections.abc import Callable, Sequence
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
from elsewise.images.data.files import is_image
from elsewise.images.data.sources import Item, Source

PerImage: TypeAlias = str | Sequence[Any] | Callable[[Any], Any] | None
"""A manifest's column, one value per image, or a function of the image's path."""
PATH = re.compile(r"(image|img|file)[ _]?(path|file|name|filename)?|path", re.IGNORECASE)
LABEL = re.compile(r"label|class|target", re.IGNORECASE)
GROUP = re.compile(
    r"(group|patient|subject|person|identity|lot|batch|study|case)([ _-]?(id|hint|no|number|code))?",
    re.IGNORECASE,
)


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


def list_images(images: Any, labels: PerImage = None, groups: PerImage = None) -> Inventory:
    """Find the images. Labels default to the folders' names, and groups to a column such as `patient`."""
    found = _find(images)
    if not found.sources:
        where = f"{images} holds" if isinstance(images, str | PathLike) else "The list holds"
        raise ElsewiseError(f"{where} no images. Name a folder with one subfolder of images per class.")
    if labels is not None:
        found = replace(found, labels=_per_image(found, labels, "labels"))
    groups = column_like(found.manifest, GROUP) if groups is None else groups
    return found if groups is None else replace(found, groups=_per_image(found, groups, "groups"))


def _find(images: Any) -> Inventory:
    if isinstance(images, str | PathLike):
        return _at(Path(images))
    if isinstance(images, pd.DataFrame):
        return _manifest(images, Path(images.attrs.get("root", ".")))
    if isinstance(images, DatasetFolder):
        paths, indices = [Path(path) for path, _ in images.samples], images.targets
        return Inventory(paths, [images.classes[index] for index in indices], itemised=True)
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
    return Inventory(entries, _folder_names(entries), itemised=True)


def _is_one_array(images: Any) -> bool:
    """Pixels of one image, as opposed to a stack of images or an array of paths."""
    if isinstance(images, np.ndarray):
        return images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
    return isinstance(images, torch.Tensor) and images.ndim == 3


def _at(path: Path) -> Inventory:
    if path.is_dir():
        return _folder(path)
    if not path.exists():
        raise ElsewiseError(f"{path} does not exist. Name a folder of images or a manifest.")
    if path.suffix.lower() in SUFFIXES:
        return _manifest(read_manifest(path), path.parent)
    return Inventory([path], itemised=True)


def _folder(root: Path) -> Inventory:
    paths = _walk(root)
    parts = [path.relative_to(root).parts for path in paths]
    labels = [part[0] if len(part) > 1 else None for part in parts]
    # In train/cat/1.jpg, the class is the second folder.
    if set(labels) <= {"train", "val", "valid", "validation", "test"}:
        labels = [part[1] if len(part) > 2 else None for part in parts]
    manifest = described_beside(root, paths)
    if not any(labels) and manifest is not None and (column := column_like(manifest, LABEL)):
        labels = values_of(manifest[column])
    return Inventory(paths, labels if any(label is not None for label in labels) else None, manifest=manifest)


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """Image files in sorted order, through links too, without what operating systems leave behind."""
    if folder.resolve() in above:
        return []
    paths = []
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith((".", "__MACOSX", "@eaDir")):
            continue
        if entry.is_dir():
            paths += _walk(entry, above | {folder.resolve()})
        elif is_image(entry):
            paths.append(entry)
    return paths


def _manifest(table: pd.DataFrame, root: Path) -> Inventory:
    column = column_like(table, PATH)
    if column is None:
        raise ElsewiseError(f"The manifest has columns {listed(table)}. Name the images' column 'path'.")
    paths = [root / str(name) for name in table[column]]
    if paths and not paths[0].exists():
        # A manifest that gives bare file names, beside the class folders that hold them.
        names = pd.Series({path: path.name for path in _walk(root)}).drop_duplicates(keep=False)
        homes = dict(zip(names, names.index, strict=True))
        paths = [homes.get(path.name, path) for path in paths]
    label = column_like(table, LABEL)
    return Inventory(paths, values_of(table[label]) if label else _folder_names(paths), manifest=table)


def _folder_names(entries: Sequence[Any]) -> list[str] | None:
    if not all(isinstance(entry, str | PathLike) for entry in entries):
        return None
    return [Path(entry).parent.name for entry in entries]


def _per_image(found: Inventory, given: PerImage, option: str) -> list[Any]:
    if isinstance(given, str):
        if found.manifest is None:
            raise ElsewiseError(
                Argument.given(option, given), " names a column, but there is no manifest. Pass a list."
            )
        if given not in found.manifest:
            raise ElsewiseError(f"The manifest has no column {given!r}. {suggest(given, found.manifest)}")
        return values_of(found.manifest[given])
    values = [given(source) for source in found.sources] if callable(given) else values_of(pd.Series(given))
    if len(values) != len(found.sources):
        raise ElsewiseError(
            f"{option} has {len(values)} values for {len(found.sources)} images. Give one each."
        )
    return values


def described_beside(root: Path, paths: Sequence[Path]) -> pd.DataFrame | None:
    """The rows of a table in the folder that describes its images, by relative path or by file name."""
    for file in sorted(root.glob("[!.]*.csv")):
        try:
            table = read_manifest(file)
        except ElsewiseError:
            continue
        if column := column_like(table, PATH):
            table = table.drop_duplicates(column).set_index(column)
            relative = [path.relative_to(root).as_posix() for path in paths]
            keys = [key if key in table.index else key.rpartition("/")[2] for key in relative]
            if table.index.isin(keys).any():
                return table.reindex(keys)
    return None


def column_like(table: pd.DataFrame | None, pattern: re.Pattern[str]) -> str | None:
    names = () if table is None else table.columns
    return next((name for name in names if pattern.fullmatch(str(name))), None)


def values_of(column: pd.Series) -> list[Any]:
    return [None if pd.isna(value) else value for value in column.tolist()]
