"""The table in a grid of cells, as a CSV file or a sheet has it: beneath titles and between empty rows."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from elsewise.errors import ElsewiseError
from elsewise.files import totals

BLOCK_ROWS = 10_000
HEADER_WITHIN = 30


# A line's number in the file, and its cells. An empty cell is "".
Line: TypeAlias = tuple[int, Sequence[Any]]
# The columns to look for, each with values that it is known to take, if any are known.
Expected: TypeAlias = Mapping[Any, pd.Series | None]


def plain_name(name: object) -> str:
    """A column's name without what retyping changes: letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def renaming(found: Collection[Any], wanted: Collection[Any]) -> dict[Any, Any]:
    """The expected name for each column that only spells it differently."""
    spare = {plain_name(name): name for name in found if name not in wanted}
    lacking = {plain_name(name): name for name in wanted if name not in found}
    return {spare[plain]: name for plain, name in lacking.items() if plain in spare}


def filled(lines: Iterable[Line]) -> Iterator[Line]:
    return (line for line in lines if any(map(is_filled, line[1])))


def matches(lines: Iterable[Line], names: Collection[Any]) -> list[int]:
    """How many of the `names` each line holds."""
    wanted = set(map(plain_name, names))
    return [len(wanted.intersection(map(plain_name, row))) for _, row in lines]


def blocks(path: Path, read: Callable[[], Iterable[Line]], expected: Expected) -> Iterator[pd.DataFrame]:
    """The table in blocks, indexed by line. The expected names help to find its header."""
    lines = filled(read())
    if not (top := list(islice(lines, HEADER_WITHIN))):
        raise ElsewiseError(f"{path} is empty. Give a table with a header and at least one row.")
    (start, header), *first = top[header_position(top, expected) :]
    header = [unicodedata.normalize("NFC", str(name).strip()) for name in header]
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise ElsewiseError(f"{path} has two columns called {repeated[0]!r}. Rename one.")

    def is_totals(line: int, row: Sequence[Any]) -> bool:
        if not totals.WORD.fullmatch(word := str(next(filter(is_filled, row)))):
            return False
        known = (value for values in expected.values() if values is not None for value in values.unique())
        above = (cells for at, cells in filled(read()) if start < at < line)
        return totals.adds_up(row, above, plain_name(word) in map(plain_name, known), f"{path}, line {line}")

    body = _without_last(chain(first, lines), is_totals)
    while block := list(islice(body, BLOCK_ROWS)):
        yield _frame(path, header, block)


def is_filled(cell: object) -> bool:
    return bool(str(cell).strip())


def header_position(top: list[Line], names: Collection[Any]) -> int:
    """The row with most of the expected names or, failing that, the first that is as full as the data."""
    found = matches(top, names)
    if max(found) > len(names) / 2:
        return found.index(max(found))
    widths = [sum(map(is_filled, row)) for _, row in top]
    usual = Counter(reversed(widths)).most_common(1)[0][0]
    # An index column, as pandas writes one, has no name.
    return next(at for at, (_, row) in enumerate(top) if widths[at] + (not is_filled(row[0])) >= usual)


def _without_last(lines: Iterator[Line], unwanted: Callable[[int, Sequence[Any]], bool]) -> Iterator[Line]:
    if (last := next(lines, None)) is None:
        return
    for line in lines:
        yield last
        last = line
    if not unwanted(*last):
        yield last


def _frame(path: Path, header: Sequence[str], lines: list[Line]) -> pd.DataFrame:
    named = [at for at, name in enumerate(header) if name]
    for line, row in lines:
        if len(row) != len(header) and (len(row) <= named[-1] or any(map(is_filled, row[len(header) :]))):
            raise ElsewiseError(
                f"{path}, line {line} has {len(row)} cells, but the header has {len(header)}. "
                "Remove the line, or put quotes around text that holds the separator."
            )
    cells = pd.DataFrame([row for _, row in lines], index=[line for line, _ in lines], dtype=object)
    return cells.reindex(columns=named).set_axis([header[at] for at in named], axis="columns")
