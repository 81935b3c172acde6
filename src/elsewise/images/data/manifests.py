"""Tables that describe images: which file each row is, its label and its group."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError
from elsewise.files.formats import IMAGE_NAME, SUFFIXES
from elsewise.files.table import read_manifest

PATH = re.compile(r"(image|img|file)[ _]?(path|file|name|filename)?|path", re.IGNORECASE)
LABEL = re.compile(r"label|class|target", re.IGNORECASE)
GROUP = re.compile(
    r"(group|patient|subject|person|identity|lot|batch|study|case)([ _-]?(id|hint|no|number|code))?",
    re.IGNORECASE,
)
_IMAGE_ID = re.compile(r"(image|img|file)[ _]?(id|index)|id", re.IGNORECASE)


def described_beside(root: Path, paths: Sequence[Path]) -> pd.DataFrame | None:
    """A row for each image, from the tables in its folder that name it."""
    described = None
    for file in sorted(root.glob("[!.~]*")):
        if (table := _table_in(file)) is None or (column := _naming_column(table)) is None:
            continue
        table = table.drop_duplicates().reset_index(drop=True)
        rows = rows_naming(paths, table[column], str(file), table.filter(items=_telling(table)))
        if (rows >= 0).any():
            found = table.drop(columns=column).reindex(rows).reset_index(drop=True)
            described = found if described is None else described.combine_first(found)
        elif _telling(table) and PATH.fullmatch(str(column)):
            raise ElsewiseError(
                f"{file} names none of the images in its folder: it starts with {table[column][0]!r}. "
                "Correct its paths, or move it out of the folder."
            )
    return described


def _table_in(file: Path) -> pd.DataFrame | None:
    """A table that cannot be read may hold the patients, so it is never passed over. Plain text is."""
    if file.suffix.lower() not in SUFFIXES or not file.is_file() or not file.stat().st_size:
        return None
    try:
        return read_manifest(file)
    except ElsewiseError as error:
        if file.suffix.lower() == ".txt":
            return None
        raise ElsewiseError(
            *error.parts, " If it is not about the images, move it out of their folder."
        ) from error


def _naming_column(table: pd.DataFrame) -> Any:
    by_cells = (name for name, cells in table.items() if IMAGE_NAME.fullmatch(str(cells.iloc[0])))
    return column_like(table, PATH) or next(by_cells, None) or column_like(table, _IMAGE_ID)


def _telling(table: pd.DataFrame) -> list[str]:
    return [name for pattern in (LABEL, GROUP) if (name := column_like(table, pattern))]


def rows_naming(
    paths: Sequence[Any], names: Iterable[Any], where: str, facts: pd.DataFrame | None = None
) -> Ints:
    """The row that names each file, or -1: that which shares the longest end with its path.

    Case, the kind of slash and a missing ending do not matter. Rows that tie must agree on the `facts`.
    """
    by_name: dict[str, list[tuple[int, tuple[str, ...]]]] = {}
    for row, parts in enumerate(map(_parts, names)):
        if parts:
            by_name.setdefault(parts[0], []).append((row, parts[1:]))
    rows, fits = np.full(len(paths), -1), np.zeros(len(paths), int)
    for at, path in enumerate(paths):
        name, *folders = _parts(Path(path).absolute())
        rivals = by_name.get(name) or by_name.get(PurePosixPath(name).stem, [])
        shared = [_shared(folders, own) for _, own in rivals]
        best = [row for (row, _), count in zip(rivals, shared, strict=True) if count == max(shared)]
        if best[1:] and max(shared) >= 0 and (facts is None or len(facts.iloc[best].drop_duplicates()) > 1):
            raise ElsewiseError(
                f"{where} has several rows that could be {path}. Give each image's path once."
            )
        if best:
            rows[at], fits[at] = best[0], max(shared)
    # A row for cat/1.jpg says nothing of dog/1.jpg.
    return np.where(fits == pd.Series(fits).groupby(rows).transform("max"), rows, -1)


def _parts(name: Any) -> tuple[str, ...]:
    """The file's name first, then its folders from the inside out."""
    return PurePosixPath(str(name).replace("\\", "/").casefold()).parts[::-1]


def _shared(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """How many folders agree, from the inside out. Naming a wrong one is worse than naming none."""
    agreeing = np.cumprod([one == other for one, other in zip(ours, theirs, strict=False)]).sum()
    return int(agreeing) or -bool(theirs)


def column_like(table: pd.DataFrame | None, pattern: re.Pattern[str]) -> str | None:
    names = () if table is None else table.columns
    return next((name for name in names if pattern.fullmatch(str(name))), None)


def values_of(column: pd.Series) -> list[Any]:
    return [None if pd.isna(value) else value for value in column.tolist()]
