"""The cells of the one sheet of a workbook that holds the table."""

import logging
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, CellError, SheetVisibleEnum

from elsewise.errors import Argument, ElsewiseError, as_bad_input, listed, suggest
from elsewise.files import grid

_log = logging.getLogger(__name__)

# A sheet's own statement of its size may be absent or wrong, so its cells' addresses are read.
_LAST_ROW, _FAR_COLUMN = re.compile(rb'(?s:.*) r="[A-Z]+(\d+)"'), re.compile(rb' r="([A-Z]{2,3})\d')
# A program that writes a formula need not work it out, and calamine then sees an empty cell.
_UNCALCULATED = re.compile(rb'<c r="\w+"(?: s="\d+")?(?: t="n")?><f>[^<]*</f>(?:<v ?/>|<v></v>)?</c>')
# Below this many cells, a sheet is small even with all its empty ones held in memory.
_SMALL = 500_000


def sheet_of(path: Path, names: Collection[Any], wanted: str | None) -> list[grid.Line]:
    """The sheet that is `wanted`, or else the only one that could hold a table with those column `names`."""
    with as_bad_input(f"{path} is not a workbook", "Save it again as .xlsx or .csv."):
        with CalamineWorkbook.from_path(path) as book:
            tabs = {tab.name: tab.visible == SheetVisibleEnum.Visible for tab in book.sheets_metadata}
        if wanted is not None and wanted not in tabs:
            raise ElsewiseError(f"{path} has no sheet {wanted!r}. {suggest(wanted, tabs)}")
        sparse, uncalculated = _oddities(path)
        read = partial(_streamed, uncalculated=uncalculated) if sparse or uncalculated else _loaded
        sheets = dict(read(path, [wanted] if wanted else [name for name in tabs if tabs[name]]))
    fits = {name: _fit(lines[: grid.HEADER_WITHIN], names) for name, lines in sheets.items()}
    best, *rivals = (name for name in fits if fits[name] == max(fits.values()))
    if rivals and sheets[best]:
        raise ElsewiseError(
            f"{path} has a table in each of the sheets {listed([best, *rivals])}. Name one with ",
            Argument("sheet"),
            ".",
        )
    if sum(map(bool, sheets.values())) > 1:
        _log.warning(f"{path}: reading the sheet {best!r}.")
    return sheets[best]


def _fit(top: list[grid.Line], names: Collection[Any]) -> tuple[bool, ...]:
    """A sheet that lacks one column is still a rival, since it may be the one that was meant."""
    full = [sum(map(grid.is_filled, row)) > 1 for _, row in top]
    return max(grid.matches(top, names), default=0) > len(names) / 2, sum(full) > 1, bool(top)


def _oddities(path: Path) -> tuple[bool, bool]:
    """Whether a sheet is mostly empty, and whether a formula has no value.

    For the first, a stray space in the last row is enough, and calamine would hold every empty cell.
    """
    sparse = uncalculated = False
    if path.suffix.lower() in (".xlsx", ".xlsm") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            for xml in (archive.read(name) for name in archive.namelist() if "worksheets/" in name):
                if last := _LAST_ROW.match(xml):
                    column = max(
                        set(_FAR_COLUMN.findall(xml)), key=lambda name: (len(name), name), default=b"Z"
                    )
                    width = sum((letter - 64) * 26**at for at, letter in enumerate(column[::-1]))
                    sparse |= width * int(last[1]) > max(_SMALL, len(xml))
                uncalculated |= b"</f>" in xml and bool(_UNCALCULATED.search(xml))
    return sparse, uncalculated


def _loaded(path: Path, tabs: list[str]) -> Iterator[tuple[str, list[grid.Line]]]:
    with CalamineWorkbook.from_path(path) as book:
        for name in tabs:
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            yield name, _lines(sheet.iter_rows(preserve_errors=True) if sheet.start else ())


def _streamed(path: Path, tabs: list[str], uncalculated: bool) -> Iterator[tuple[str, list[grid.Line]]]:
    """Ten times slower than calamine, but it holds only what is there."""
    import openpyxl

    with closing(openpyxl.load_workbook(path, read_only=True, data_only=not uncalculated)) as book:
        for sheet in (sheet for sheet in book.worksheets if sheet.title in tabs):
            sheet.reset_dimensions()
            lines = _lines(
                ["#FORMULA!" if c.data_type == "f" else c.value for c in row] for row in sheet.rows
            )
            width = max(
                (at + 1 for _, row in lines for at, c in enumerate(row) if grid.is_filled(c)), default=0
            )
            yield sheet.title, [(line, [*row, *[""] * width][:width]) for line, row in lines]


def _lines(rows: Iterable[Iterable[Any]]) -> list[grid.Line]:
    return list(grid.filled((line, [_stored(cell) for cell in row]) for line, row in enumerate(rows, 1)))


def _stored(cell: Any) -> Any:
    # A workbook stores 12 as 12.0.
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return "" if cell is None else cell.value if isinstance(cell, CellError) else cell
