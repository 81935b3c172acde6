"""A feature is what one statement speaks of: a column, or a one-hot group.

The search sees every value as a *position*: a number as itself, a date in days, a category by its place.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import repeat
from typing import Any, Literal

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.columns import as_floats, days, is_short_float
from elsewise.errors import ElsewiseError, suggest
from elsewise.results.wording import Style
from elsewise.tables.data.scales import local_step

MISSING = np.inf
"""The position of a missing value. Any other value without a position, such as a special code, has NaN."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Feature:
    """By itself, a column that is passed through to the model and never changed."""

    name: Hashable
    style: Style
    kind: Literal["number", "date", "category", "ordinal", "other"] = "other"
    locked: str = ""
    """Why it stays as it is unless the policy frees it."""

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return (self.name,)

    def positions(self, frame: pd.DataFrame) -> Floats:
        raise NotImplementedError

    def position(self, value: Any) -> float:
        """The position of a value that a policy names."""
        raise NotImplementedError

    def value(self, position: float) -> Any:
        raise NotImplementedError

    def own_values(self, frame: pd.DataFrame) -> list[Any]:
        """The rows' values as Python objects, with `None` for missing."""
        column = frame[self.name]
        values = as_floats(column).tolist() if is_short_float(column.dtype) else column.tolist()
        return [None if gone else v for v, gone in zip(values, pd.isna(column.array).tolist(), strict=True)]

    def arrays(self, positions: Floats, dtypes: Any) -> dict[Hashable, Any]:
        """The values at those positions, column by column."""
        return {self.name: typed([self.value(position) for position in positions], dtypes[self.name])}


@dataclass(frozen=True, eq=False, kw_only=True)
class Number(Feature):
    quantiles: Floats
    """Values from the data in rising order, ends included: all of them, or an even selection of many."""
    step: Decimal
    coarsest: Decimal | None = None
    """For a column that spans orders of magnitude: `step` suits its smallest values, and this its largest."""
    scale: float
    """The length of a change that costs 1."""
    discrete: bool = False
    """Only the quantiles occur, as with terms of 36 or 60 months."""
    special: tuple[float, ...] = ()
    type: type = float

    def step_at(self, value: Any) -> Floats:
        return local_step(value, self.step, self.coarsest or self.step)

    def positions(self, frame: pd.DataFrame) -> Floats:
        values = as_floats(frame[self.name])
        unplaced = np.isinf(values) | (values[:, None] == self.special).any(axis=1)
        return np.where(unplaced, np.nan, np.where(np.isnan(values), MISSING, values))

    def position(self, value: Any) -> float:
        if isinstance(value, str | bool) or not hasattr(value, "__float__") or value != value:
            raise ElsewiseError(f"The policy gives {value!r} for {self.name!r}, which needs a number.")
        return float(value)

    def value(self, position: float) -> Any:
        if position == MISSING:
            return None
        is_exact = self.type is float or (self.type is int and abs(position) < 2**53)
        return self.type(position if is_exact else Decimal(str(position)))

    def arrays(self, positions: Floats, dtypes: Any) -> dict[Hashable, Any]:
        dtype = dtypes[self.name]
        if self.type is Decimal or not pd.api.types.is_numeric_dtype(dtype):
            return super().arrays(positions, dtypes)
        values = np.where(positions == MISSING, np.nan, positions)
        return {self.name: values.astype(dtype) if isinstance(dtype, np.dtype) else pd.array(values, dtype)}


@dataclass(frozen=True, eq=False, kw_only=True)
class Date(Number):
    zone: Any = None

    def positions(self, frame: pd.DataFrame) -> Floats:
        return np.asarray(np.nan_to_num(days(frame[self.name]), nan=MISSING))

    def position(self, value: Any) -> float:
        try:
            return float(days(pd.Series([pd.Timestamp(value)]))[0])
        except (TypeError, ValueError):
            raise ElsewiseError(
                f"The policy gives {value!r} for {self.name!r}, which needs a date."
            ) from None

    def value(self, position: float) -> Any:
        if position == MISSING:
            return None
        return pd.Timestamp(position, unit="D").tz_localize(self.zone, True, "shift_forward")


@dataclass(frozen=True, eq=False, kw_only=True)
class Category(Feature):
    categories: tuple[Any, ...]
    counts: Ints
    offered: Ints
    """The places of those that an answer may propose: common enough to identify nobody."""
    private: tuple[Any, ...] = ()
    """Those that could identify somebody."""

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {category: place for place, category in enumerate(self.categories)}

    def positions(self, frame: pd.DataFrame) -> Floats:
        values = frame[self.name].to_numpy(object)
        places = np.fromiter(map(self._places.get, values, repeat(np.nan)), float, len(values))
        return np.where(pd.isna(values), MISSING, places)

    def position(self, value: Any) -> float:
        if not isinstance(value, Hashable) or value not in self._places:
            raise ElsewiseError(
                f"The policy names {value!r}, which is no category of {self.name!r}. "
                + suggest(value, map(self.value, self.offered))
            )
        return self._places[value]

    def value(self, position: float) -> Any:
        return None if position == MISSING else self.categories[int(position)]


@dataclass(frozen=True, eq=False, kw_only=True)
class OneHot(Category):
    """Its categories follow its columns. A last one stands for no column being set."""

    members: tuple[Hashable, ...]

    @property
    def columns(self) -> tuple[Hashable, ...]:
        return self.members

    def positions(self, frame: pd.DataFrame) -> Floats:
        return hot_places(frame[list(self.members)])

    def own_values(self, frame: pd.DataFrame) -> list[Any]:
        return [None if np.isnan(place) else self.value(place) for place in self.positions(frame)]

    def arrays(self, positions: Floats, dtypes: Any) -> dict[Hashable, Any]:
        flags = {name: pd.Series((positions == place) * 1) for place, name in enumerate(self.members)}
        return {name: plain(flag.astype(dtypes[name])) for name, flag in flags.items()}


def hot_places(members: pd.DataFrame) -> Floats:
    """The place of the one column that is set, one past the end if none is, and otherwise NaN."""
    flags = members.to_numpy(dtype=float, na_value=np.nan)
    sound = np.isin(flags, (0, 1)).all(axis=1) & (flags.sum(axis=1) <= 1)
    return np.where(sound, np.where(flags.any(axis=1), flags.argmax(axis=1), flags.shape[1]), np.nan)


def typed(values: list[Any], dtype: Any) -> Any:
    # Most pipelines know a missing category as NaN, not None.
    blank = np.nan if isinstance(dtype, np.dtype) else None
    return plain(pd.Series([blank if value is None else value for value in values], dtype=dtype))


def plain(column: pd.Series) -> Any:
    """The array inside a column."""
    return column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array


def key(feature: Ints, value: Floats) -> Any:
    """Pairs as complex numbers, which NumPy sorts by feature and then by value."""
    keys = np.empty(np.shape(value), complex)
    keys.real, keys.imag = feature, value
    return keys


def places_in(keys: Any, feature: Ints, value: Floats) -> Ints:
    """Where each pair stands among sorted keys, or -1."""
    wanted = key(feature, value)
    place = keys.searchsorted(wanted)
    return np.where(keys.take(place, mode="clip") == wanted, place, -1) if len(keys) else place - 1


def keyed(values: list[Any]) -> Any:
    """The values of many features in one sorted array, so that one binary search serves them all."""
    parts = [key(np.array(feature), np.sort(part)) for feature, part in enumerate(values) if part is not None]
    return np.concatenate([np.zeros(0, complex), *parts])
