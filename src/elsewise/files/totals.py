"""A last row that says "Total" may add up the others, or be a case whose category is "total"."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError
from elsewise.files.numbers import readings

_log = logging.getLogger(__name__)

WORD = re.compile(r"\s*((grand )?totals?:?|sum|summe|gesamt)\s*", re.IGNORECASE)
# A spreadsheet adds up exact figures, and exports rounded ones.
_ROUNDING = 1e-3
_ROWS_AT_ONCE = 10_000


def adds_up(row: Sequence[Any], above: Iterator[Sequence[Any]], is_category: bool, place: str) -> bool:
    """Whether the row holds the totals of those `above`. Its first filled cell is the `WORD`."""
    cells = pd.Series([str(cell).strip() for cell in row], dtype=object)
    first, *others = cells.index[cells != ""]
    sums: dict[tuple[int, str], float] = defaultdict(float)
    count = 0
    while len(rows := pd.DataFrame(islice(above, _ROWS_AT_ONCE), dtype=object)):
        rows, count = rows.reindex(columns=cells.index).fillna("").map(str), count + len(rows)
        is_category |= cells[first] in set(rows[first].map(str.strip))
        for at in others:
            for mark, numbers in readings(rows[at]).items():
                sums[at, mark] += numbers.sum()
    figures = {at: readings(cells[[at]]) for at in others}

    def equals(at: int, divisor: int) -> bool:
        pairs = ((number[at], sums[at, mark] / divisor) for mark, number in figures[at].items())
        return any(np.isclose(*pair, rtol=_ROUNDING) for pair in pairs)

    summed = [at for at in others if count > 1 and equals(at, 1) and any(sums[at, mark] for mark in ".,")]
    proven = all(equals(at, 1) or equals(at, count) for at in others) if summed else not others
    if proven and not is_category:
        _log.warning(f"{place}: left out, as it is a row of totals.")
        return True
    like_a_case = not summed and (len(others) == len(cells) - 1 or not all(figures.values()))
    if not proven and (is_category or like_a_case):
        return False
    raise ElsewiseError(
        f"{place} could be a case or a row of totals. Remove it, or move the case further up."
    )
