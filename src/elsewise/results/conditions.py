"""A named measurement, a test on it, and the words for that test."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import compress
from math import inf
from typing import Annotated, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import StringConstraints

from elsewise.arrays import Bools
from elsewise.columns import as_floats, days, numpy_dtype
from elsewise.errors import ElsewiseError, suggest
from elsewise.results.units import with_unit

Label: TypeAlias = str | bool | int | float
Column: TypeAlias = NDArray[Any]
# Plain slots only: in a file's template, `str.format` would also follow attributes and pad to any width.
Template: TypeAlias = Annotated[str, StringConstraints(pattern=r"^([^{}]|\{\{|\}\}|\{\w+\})*$")]


def day(number: float) -> str:
    """The date so many days from 1970."""
    return str(np.datetime64(int(number), "D"))


@dataclass(frozen=True)
class Landmark:
    """A threshold with words of its own, such as zero for "absent" and "present"."""

    value: float
    at_most: Template
    above: Template


@dataclass(frozen=True)
class Measurement:
    """One column that rules may test, with its wording.

    In a template, `{0}` and `{1}` are the names of the `subjects`, or the feature if there are none. Of
    two conditions that do about equally well, the one with the higher `plainness` (0 to 1) is used.
    """

    feature: str | int
    subjects: tuple[str, ...] = ()
    plainness: float = 1.0
    missing: Template = "{0} is missing"
    known: Template = "{0} is not missing"

    at_most: Template = "{0} is at most {value}"
    above: Template = "{0} is more than {value}"
    between: Template | None = None
    brief: tuple[Template, Template] | None = None
    unit: str = "{}"
    scale: float = 1
    landmarks: tuple[Landmark, ...] = ()
    only_landmarks: bool = False
    directed: bool = False
    """Much of it is evidence and little of it is none, so in a list only `above` may open a line."""
    concludes: Label | None = None
    """The class that it is evidence for. A list recognises a class by its own evidence, if it has any."""
    dates: bool = False
    """The column holds dates, which thresholds count in whole days from 1970."""
    zone: str | None = None
    """The time zone in which those days begin."""
    codes: tuple[float, ...] = ()
    """Numbers that are no amounts, such as -9 for "no record". They are tested as numbers, told as codes."""
    amounts: tuple[float, float] | None = None
    """Where there are codes, the least and the greatest of the other values."""

    categories: tuple[Label, ...] | None = None
    ordered: bool = False
    one_of: Template = "{0} is {value}"
    none_of: Template = "{0} is not {value}"
    category_names: tuple[str, ...] = ()

    def read(self, frame: pd.DataFrame) -> Column:
        """The values to test: floats with NaN for numbers and days, objects for categories."""
        feature = self.feature
        name = feature if feature in frame else {str(name): name for name in frame}.get(str(feature), feature)
        if name not in frame:
            raise ElsewiseError(
                f"The rules test {feature!r}, which the table lacks. {suggest(feature, frame)}"
            )
        series = frame.iloc[:, frame.columns.get_loc(name)]
        if self.categories is not None:
            return np.asarray(series.astype(object))
        try:
            return np.floor(days(self._in_zone(series))) if self.dates else _numbers(series)
        except (TypeError, ValueError) as error:
            kind = "dates" if self.dates else "numbers"
            raise ElsewiseError(
                f"Column {feature!r} must hold {kind}. Convert it, then try again."
            ) from error

    def _in_zone(self, series: pd.Series) -> pd.Series:
        """One moment falls on one day, in whichever zone it is given. A time with no zone stays as it is."""
        if self.zone is None or series.isna().all() or pd.Timestamp(series.dropna().iloc[0]).tzinfo is None:
            return series
        return pd.to_datetime(series.astype(object), utc=True, format="ISO8601").dt.tz_convert(self.zone)

    def title(self, names: Mapping[str, str]) -> str:
        """What is measured, in a word or two."""
        return " and ".join(self._names(names))

    def number(self, value: float) -> str:
        """Every digit of a threshold, so that the printed rule is the rule."""
        if self.dates:
            return day(value)
        exact = (Decimal(str(value)) * Decimal(str(self.scale))).normalize() + 0
        return with_unit(self.unit, f"{exact:,f}" if abs(exact) >= 10_000 else f"{exact:f}")

    def category(self, value: Label) -> str:
        """A category as it is printed. Text is quoted, so that "1" and 1 stay apart."""
        if self.category_names and self.categories and value in self.categories:
            value = self.category_names[self.categories.index(value)]
        return f'"{value}"' if isinstance(value, str) else str(value)

    def may_show(self, value: Label) -> bool:
        """A category that rules may not list could identify somebody. The "no" of a flag cannot."""
        return self.categories is None or value in self.categories or value == 0

    def word(self, condition: "Condition", names: Mapping[str, str], condensed: bool = False) -> "Condition":
        """The condition with its text filled in."""
        subjects = self._names(names)
        if condition.values == () and not condition.negated:
            text = self.missing.format(*subjects)
        else:
            worded = self._coded_text if self.codes else self._range_text
            text = self._category_text(condition, subjects) or worded(condition, subjects, condensed)
            if not text:
                text = self.known.format(*subjects)
            elif condition.missing and condition.states_missing:
                text = f"({text} or {self.missing.format(*subjects)})"
            elif condition.negated and condition.states_missing:
                text = f"{text} and {self.known.format(*subjects)}"
        return replace(condition, text=text, subjects=self.subjects)

    def _names(self, names: Mapping[str, str]) -> list[str]:
        return [names.get(subject, subject) for subject in self.subjects or (str(self.feature),)]

    def _category_text(self, condition: "Condition", subjects: list[str]) -> str:
        if not condition.values:
            return ""
        names = [self.category(value) for value in condition.values]
        listing = _or_list(names)
        if self.ordered and len(names) > 2 and condition.values == (self.categories or ())[-len(names) :]:
            listing = f"{names[0]} or higher"
        return (self.none_of if condition.negated else self.one_of).format(*subjects, value=listing)

    def _coded_text(self, condition: "Condition", subjects: list[str], condensed: bool) -> str:
        """A bound that only parts codes from amounts is told by naming the codes."""
        low, high, (least, most) = condition.low, condition.high, self.amounts or (-inf, inf)
        passed = dict(zip(self.codes, condition.holds(np.array(self.codes, float)), strict=True))
        named = "the code " + _or_list([f"{code:g}" for code in self.codes if passed[code]] or [""])
        if any(passed.values()) and (
            (high is not None and high < least) or (low is not None and low >= most)
        ):
            return self.one_of.format(*subjects, value=named)
        low = None if low is not None and min(self.codes) <= low < least else low
        high = None if high is not None and most <= high < max(self.codes) else high
        stated = Condition(self.feature, low, high)
        text = self._range_text(stated, subjects, condensed)
        seeming = compress(self.codes, stated.holds(np.array(self.codes, float)))
        left_out = [f"{code:g}" for code in seeming if not passed[code]]
        if not text:
            return self.none_of.format(*subjects, value=f"the code {_or_list(left_out)}") if left_out else ""
        exception = f", but not the code {_or_list(left_out)}" if left_out else ""
        return f"({text} or {named}{exception})" if any(passed.values()) else text + exception

    def _range_text(self, condition: "Condition", subjects: list[str], condensed: bool) -> str:
        low, high = condition.low, condition.high
        marks = {mark.value: (mark.at_most, mark.above) for mark in self.landmarks}
        usual = self.brief if condensed and self.brief else (self.at_most, self.above)
        both = low is not None and high is not None and low not in marks and high not in marks
        if both and self.between and usual is not self.brief:
            return self.between.format(*subjects, low=self.number(low or 0), high=self.number(high or 0))
        return " and ".join(
            marks.get(bound, usual)[side].format(*subjects, value=self.number(bound))
            for side, bound in ((1, low), (0, high))
            if bound is not None
        )


@dataclass(frozen=True)
class Condition:
    """A test on one feature: `low < value <= high`, or being among `values` (or not, if `negated`).

    `missing` is the answer for a missing value. The text mentions it only for a feature that had missing
    values when the rules were fitted (`states_missing`).
    """

    feature: str | int
    low: float | None = None
    high: float | None = None
    values: tuple[Label, ...] | None = None
    negated: bool = False
    missing: bool = False
    states_missing: bool = False
    subjects: tuple[str, ...] = ()
    text: str = ""

    def __str__(self) -> str:
        return self.text

    def holds(self, column: Column) -> Bools:
        """Which of a column's values pass."""
        passed = np.ones(len(column), dtype=bool)
        if self.values is not None:
            passed = pd.Series(column, dtype=column.dtype).isin(self.values).to_numpy() != self.negated
        if self.low is not None:
            passed &= column > self.low
        if self.high is not None:
            passed &= column <= self.high
        return np.where(pd.isna(column), self.missing, passed)

    def opposite(self) -> "Condition":
        """The test that passes exactly where this one fails. A range must be open at one end."""
        if self.values is not None:
            return replace(self, negated=not self.negated, missing=not self.missing)
        return replace(self, low=self.high, high=self.low, missing=not self.missing)

    def both(self, other: "Condition") -> "Condition":
        """One test that says what this and another on the same feature say together."""
        lows = [bound for bound in (self.low, other.low) if bound is not None]
        highs = [bound for bound in (self.high, other.high) if bound is not None]
        values, negated = _common_values(self, other)
        low, high = max(lows, default=None), min(highs, default=None)
        if low is not None and high is not None and low >= high:
            values, negated = (), False
        if values == () and not negated:
            low = high = None
        elif values == () and (lows or highs):
            values, negated = None, False
        missing = self.missing and other.missing
        return replace(self, low=low, high=high, values=values, negated=negated, missing=missing)


Conjunction: TypeAlias = tuple[Condition, ...]


def merged(conditions: Iterable[Condition]) -> Conjunction:
    """The same in one condition for each feature."""
    by_feature: dict[str | int, Condition] = {}
    for each in conditions:
        by_feature[each.feature] = by_feature[each.feature].both(each) if each.feature in by_feature else each
    return tuple(by_feature.values())


def passing(conditions: Conjunction, columns: Mapping[str | int, Column], count: int) -> Bools:
    """The rows that meet every condition."""
    passed = np.ones(count, dtype=bool)
    for condition in conditions:
        passed &= condition.holds(columns[condition.feature])
    return passed


def read_columns(frame: pd.DataFrame, measurements: Iterable[Measurement]) -> dict[str | int, Column]:
    return {measurement.feature: measurement.read(frame) for measurement in measurements}


def _or_list(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _numbers(series: pd.Series) -> Column:
    """A float32 stays one, since a threshold then compares as it prints. A float16 is too coarse for that."""
    if (dtype := numpy_dtype(series.dtype)) == np.float16:
        return as_floats(series)
    return np.asarray(series.to_numpy(np.float32 if dtype == np.float32 else np.float64, na_value=np.nan))


def _common_values(one: Condition, other: Condition) -> tuple[tuple[Label, ...] | None, bool]:
    if one.values is None or other.values is None:
        return (other.values, other.negated) if one.values is None else (one.values, one.negated)
    if one.negated and other.negated:
        return tuple(dict.fromkeys(one.values + other.values)), True
    if one.negated:
        return _common_values(other, one)
    return tuple(value for value in one.values if (value in other.values) != other.negated), False
