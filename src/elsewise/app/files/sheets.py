"""A CSV, TSV or Excel file as named columns of text, found beneath any titles and between any empty rows."""

import csv
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any

import chardet
import pandas as pd
from clevercsv import Detector
from python_calamine import CalamineError, CalamineWorkbook

from elsewise.errors import ElsewiseError

_log = logging.getLogger(__name__)

# What Excel writes. Given more to choose from, a file with one "ü" in it can pass for Chinese.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_HEADER_WITHIN = 30
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt", re.IGNORECASE)

Lines = list[tuple[int, list[str]]]


@dataclass(frozen=True)
class Sheet:
    """Cells of text, indexed by their line in the file. The delimiter is None for a workbook."""

    cells: pd.DataFrame
    delimiter: str | None


def plain_name(name: object) -> str:
    """A column's name without what retyping changes: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, in the encoding given or detected."""
    raw = path.read_bytes()
    codec = (
        encoding
        or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
        or "utf-8"
    )
    if not (encoding or raw.isascii() or codec.lower().startswith("utf")):
        _log.warning(f"{path} was read as {codec}. If its text looks wrong, give --encoding.")
    try:
        return raw.decode(codec).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise ElsewiseError(f"{path} is not {codec} text. Save it as UTF-8, or give --encoding.") from error


def read_delimited(path: Path, names: Collection[Any], encoding: str | None) -> Sheet:
    """The table in a CSV or TSV file. The expected `names` help to find its header."""
    text = read_text(path, encoding).replace("\0", "")
    sample = "".join(islice(StringIO(text, newline=None), 100))
    dialect = Detector().detect(sample, delimiters=[",", ";", "\t", "|"]) if sample.strip() else None
    delimiter = (dialect and dialect.delimiter) or ","
    reader = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        lines = _filled((reader.line_num, row) for row in reader)
    except csv.Error as error:
        raise ElsewiseError(
            f"{path}, line {reader.line_num}: {error}. Look for an unclosed quote."
        ) from error
    return Sheet(_table(path, lines, names), delimiter)


def read_workbook(path: Path, names: Collection[Any]) -> Sheet:
    """The table in the sheet that has most of the expected `names`, or else most rows."""
    try:
        with CalamineWorkbook.from_path(path) as book:
            tabs = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
            grids = [tab.to_python(skip_empty_area=False) for tab in tabs]
    except CalamineError as error:
        raise ElsewiseError(f"{path} is not a workbook ({error}). Save it again as .xlsx or .csv.") from error
    sheets = [_filled(enumerate(([_text(cell) for cell in row] for row in grid), 1)) for grid in grids]
    lines = max(sheets, key=lambda lines: (max(_matches(lines, names), default=0), len(lines)))
    return Sheet(_table(path, lines, names), None)


def _text(cell: object) -> str:
    # A workbook stores 12 as 12.0.
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _filled(rows: Iterable[tuple[int, list[str]]]) -> Lines:
    return [(line, row) for line, row in rows if "".join(row).strip()]


def _matches(lines: Lines, names: Collection[Any]) -> list[int]:
    wanted = set(map(plain_name, names))
    return [len(wanted.intersection(map(plain_name, row))) for _, row in lines[:_HEADER_WITHIN]]


def _header_position(lines: Lines, names: Collection[Any]) -> int:
    """The row with most of the expected names or, failing that, the first that is as full as the data."""
    matches = _matches(lines, names)
    if max(matches) > len(names) / 2:
        return matches.index(max(matches))
    widths = [sum(bool(cell.strip()) for cell in row) for _, row in lines[:_HEADER_WITHIN]]
    # An index column, as pandas writes one, has no name.
    unnamed_first = [not row[0].strip() for _, row in lines[:_HEADER_WITHIN]]
    usual = Counter(reversed(widths)).most_common(1)[0][0]
    return next(at for at, width in enumerate(widths) if width + unnamed_first[at] >= usual)


def _table(path: Path, lines: Lines, names: Collection[Any]) -> pd.DataFrame:
    if not lines:
        raise ElsewiseError(f"{path} is empty. Give a table with a header and at least one row.")
    (_, header), *body = lines[_header_position(lines, names) :]
    header = [unicodedata.normalize("NFC", name.strip()) for name in header]
    named = [at for at, name in enumerate(header) if name]
    if body and _TOTAL.fullmatch(next(cell.strip() for cell in body[-1][1] if cell.strip())):
        _log.warning(f"{path}, line {body.pop()[0]}: left out, as it is a row of totals.")
    for line, row in body:
        if len(row) <= named[-1] or any(cell.strip() for cell in row[len(header) :]):
            raise ElsewiseError(
                f"{path}, line {line} has {len(row)} cells, but the header has {len(header)}. "
                "Remove the line, or put quotes around text that holds the separator."
            )
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise ElsewiseError(f"{path} has two columns called {repeated[0]!r}. Rename one.")
    cells = pd.DataFrame([row for _, row in body], index=[line for line, _ in body], dtype=object)
    return cells.reindex(columns=named).set_axis([header[at] for at in named], axis="columns")
