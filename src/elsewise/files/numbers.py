"""Numbers as people write them: with either decimal mark, and with marks between the thousands."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

NO_VALUE = ("", "na", "n/a", "nan", "null", "none", "<na>", "nat")
_PATTERNS = {
    mark: rf"^[+-]?(([1-9]\d?\d?([{other} ']\d\d\d)+|\d+)([{mark}]\d*)?|[{mark}]\d+|inf(inity)?)(e[+-]?\d+)?$"
    for mark, other in (".,", ",.")
}
_BY_A_PROGRAM = r"^(-?(0|[1-9]\d{0,17})(\.\d+)?)?$"
# With more distinct numbers than this, a word among them is a typing error and not a category like "5+".
_MOST_CODES = 12
# The two readings of 1.234 lie 1,000 apart, so this much beyond the known values still tells them apart.
_REACH = 10


@dataclass(frozen=True, eq=False)
class DecimalClues:
    """What can settle a column in which every number reads both ways, as 1.234 does."""

    given: str | None = None
    delimiter: str = ","
    columns: Iterable[pd.Series] = ()

    @cached_property
    def _proven(self) -> set[str]:
        return {mark for marks in map(readings, self.columns) if len(marks) == 1 for mark in marks}

    def mark(self, text: str, known: pd.Series) -> str | None:
        """The decimal mark of `text`: the one given, or proven by other columns, or usual in such a file.

        The values that its column is `known` to take can overrule the usual one, and stand in for none.
        """
        if self.given or len(self._proven) == 1:
            return self.given or min(self._proven)
        both = readings(pd.Series([text], dtype=object))
        fitting = [mark for mark, number in both.items() if _is_like(number[0], known.astype(float))]
        if self.delimiter == "," or (self.delimiter != ";" and "." in text):
            return None if fitting == [","] else "."
        return fitting[0] if len(fitting) == 1 else None


def readings(texts: pd.Series) -> dict[str, pd.Series]:
    """The numbers, under each decimal mark that reads all of the texts."""
    plain = _plain(texts)
    return {
        mark: _cast(pc.replace_substring_regex(plain, f"[{other} ']|^[+]", "")).set_axis(texts.index)
        for mark, other in (".,", ",.")
        if pc.all(_matching(plain, mark), min_count=0).as_py()
    }


def unmistakable(texts: pd.Series) -> pd.Series | None:
    """The numbers, if all are written as programs write them and have one reading. Most columns are."""
    cells = pa.array(texts.to_numpy(), pa.string())
    if not pc.all(pc.match_substring_regex(cells, _BY_A_PROGRAM)).as_py():
        return None
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    has_points = pc.any(pc.match_substring(cells, ".")).as_py()
    if has_points is None or (has_points and pc.all(_matching(cells, ",")).as_py()):
        return None
    numbers = cells.cast(pa.float64() if has_points else pa.int64()).to_numpy(
        zero_copy_only=False, writable=True
    )
    return pd.Series(numbers, texts.index, name=texts.name)


def strays(texts: pd.Series) -> pd.Series:
    """The texts that are no number, under the decimal mark that reads most."""
    return min((texts[~_matching(_plain(texts), mark).to_numpy(False)] for mark in _PATTERNS), key=len)


def are_numbers(texts: pd.Series) -> bool:
    """Whether a column of which nothing is known is meant to hold numbers. 007 is a code."""
    plain = _plain(texts).drop_null()
    if pc.any(pc.match_substring_regex(plain, r"^0\d+$")).as_py():
        return False
    count = pc.or_(_matching(plain, "."), _matching(plain, ",")).true_count
    return bool(count == len(plain) or count > max(_MOST_CODES, 0.9 * len(plain)))


def _plain(texts: pd.Series) -> pa.Array:
    plain = pc.utf8_normalize(pa.array(texts.to_numpy(object), pa.string()), "NFKC")
    plain = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(plain)), "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.is_in(plain, pa.array(NO_VALUE)), None, plain)


def _matching(plain: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(plain, _PATTERNS[mark]).fill_null(True)


def _cast(digits: pa.Array) -> pd.Series:
    # A cast that fails is slow, since it words an error for every cell.
    are_whole = pc.all(pc.match_substring_regex(digits, r"^-?\d+$"), min_count=0).as_py()
    for whole in (pa.int64(), pa.uint64()) if are_whole else ():
        with suppress(pa.ArrowInvalid):
            return digits.cast(whole).to_pandas()
    return pc.replace_substring(digits, ",", ".").cast(pa.float64()).to_pandas()


def _is_like(number: float, known: pd.Series) -> bool:
    sizes = known.abs()
    on_grid = number % 1 == 0 or (sizes % 1 > 0).any()
    return bool(on_grid and sizes.min() / _REACH <= abs(number) <= sizes.max() * _REACH)
