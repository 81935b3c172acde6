"""The features of a table, and the matching of new rows to them."""

import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.columns import holds_missing
from elsewise.errors import ElsewiseError, listed, suggest
from elsewise.tables.data.features import Category, Feature, Number
from elsewise.tables.data.inference import column_feature, group_feature
from elsewise.tables.data.relations import Relations
from elsewise.tables.data.scales import SIGNIFICANT
from elsewise.tables.policy import Policy


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """What elsewise takes each column to be. Print it to check."""

    features: tuple[Feature, ...]
    dtypes: dict[Hashable, Any]
    relations: Relations = field(default_factory=Relations)

    @classmethod
    def infer(
        cls,
        data: pd.DataFrame,
        policy: Policy,
        encoded: Collection[Hashable] = (),
        unused: Collection[Hashable] = (),
    ) -> "Schema":
        """`unused` columns are no input of the model, though a policy may still name them."""
        columns = {str(column): column for column in data.columns}
        _check_names(policy, columns.keys(), [str(column) for column in unused])
        grouped = [member for members in policy.one_hot.values() for member in members]
        features = [
            column_feature(data[column], policy, encoded=column in encoded)
            for name, column in columns.items()
            if name not in grouped
        ]
        for name, members in policy.one_hot.items():
            features.append(group_feature(name, data[[columns[member] for member in members]], policy))
        return cls(tuple(features), dict(data.dtypes))

    @cached_property
    def searched(self) -> tuple[Number | Category, ...]:
        """The features that have a gene."""
        return tuple(feature for feature in self.features if isinstance(feature, Number | Category))

    @property
    def labels(self) -> dict[str, str]:
        """What each feature is called in sentences, by its name as text."""
        return {str(feature.name): feature.style.label for feature in self.features}

    @cached_property
    def categorical(self) -> dict[Hashable, pd.CategoricalDtype]:
        return {name: dtype for name, dtype in self.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)}

    def every_category(self, feature: Category, dtypes: dict[Hashable, Any]) -> dict[Hashable, Any]:
        """A feature's categories in their order, column by column. In the usual types they are kept."""
        usual = all(same_dtype(dtypes[name], self.dtypes[name]) for name in feature.columns)
        known = self._every_category if usual else {}
        if feature not in known:
            known[feature] = feature.arrays(np.arange(len(feature.categories), dtype=float), dtypes)
        return known[feature]

    @cached_property
    def _every_category(self) -> dict[Category, dict[Hashable, Any]]:
        return {}

    def redacted(self, text: str) -> str:
        """Somebody else's message, without any value that could identify a reference row."""
        for feature in self.searched:
            if isinstance(feature, Category):
                for value in (value for value in map(str, feature.private) if value in text):
                    text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "...", text)
            elif feature.locked == "identifier":
                text = re.sub(r"\d{3,}", "...", text)
        return text

    def positions(self, frame: pd.DataFrame) -> Floats:
        positions = [feature.positions(frame) for feature in self.searched]
        return np.column_stack([np.zeros((len(frame), 0)), *positions])

    def by_name(self, per_gene: Floats) -> dict[Hashable, float]:
        """A figure for every feature, largest first; 0 for those without a gene."""
        figures = np.zeros(len(self.features))
        figures[self._searched_places] = per_gene
        order = (-figures).argsort(kind="stable")
        return dict(zip(self._names[order].tolist(), figures[order].tolist(), strict=True))

    @cached_property
    def _names(self) -> np.ndarray:
        return np.fromiter((feature.name for feature in self.features), object)

    @cached_property
    def _searched_places(self) -> Ints:
        return np.flatnonzero([isinstance(feature, Number | Category) for feature in self.features])

    def named(self, rows: pd.DataFrame, *, by_position: bool) -> list[Hashable]:
        """For each reference column, its name in `rows`."""
        own = {str(column): column for column in rows.columns}
        absent = [column for column in self.dtypes if str(column) not in own]
        if by_position and len(own) != len(self.dtypes):
            raise ElsewiseError(f"The rows have {len(own)} columns, but the model takes {len(self.dtypes)}.")
        if by_position:
            return list(rows.columns)
        if absent:
            spare = [name for name in own if name not in map(str, self.dtypes)]
            offer = suggest(absent[0], spare) if spare else ""
            fix = offer if offer.startswith("Did") else "The model needs every reference column."
            raise ElsewiseError(f"The rows lack the column {listed(absent)}. {fix}")
        return [own[str(column)] for column in self.dtypes]

    def conform(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows with the reference's columns, in the dtypes that the model will receive."""
        differing = [name for name, dtype in rows.dtypes.items() if not same_dtype(dtype, self.dtypes[name])]
        if differing:
            rows = rows.copy()
        for name in differing:
            rows[name] = _conformed(rows[name], self.dtypes[name])
        return rows

    def __repr__(self) -> str:
        rows = [(str(f.name), f.kind, _values(f), f.locked and f"frozen: {f.locked}") for f in self.features]
        widths = [max(len(row[place]) for row in rows) for place in range(4)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        kept = [
            f"  {r.say([str(self.searched[gene].name) for gene in r.genes])}" for r in self.relations.each
        ]
        return "\n".join([*lines, *(["", "Advice keeps these relations:", *kept] if kept else [])])


def same_dtype(one: Any, other: Any) -> bool:
    """pandas calls two unordered categories equal whatever their order, but a booster reads the codes."""
    if isinstance(one, pd.CategoricalDtype) and isinstance(other, pd.CategoricalDtype):
        return bool(one == other and one.categories.equals(other.categories))
    return bool(one == other)


def with_categories(column: pd.Series, dtype: pd.CategoricalDtype) -> pd.Series:
    """The column with those categories first and in order, then any others that it holds."""
    values = column.astype(object)
    unseen = [value for value in values.dropna().unique() if value not in dtype.categories]
    if unseen:
        dtype = pd.CategoricalDtype([*dtype.categories, *unseen], dtype.ordered)
    return values.astype(dtype)


def _conformed(column: pd.Series, dtype: Any) -> pd.Series:
    is_numeric = pd.api.types.is_numeric_dtype
    categorical = isinstance(dtype, pd.CategoricalDtype)
    if column.isna().all():
        return pd.Series(np.nan, column.index, object).astype(dtype if holds_missing(dtype) else float)
    if isinstance(column.dtype, pd.CategoricalDtype) or column.dtype == object:
        column = column.astype(object).infer_objects()
    content = dtype.categories.dtype if categorical else dtype
    if object not in (column.dtype, content) and is_numeric(column.dtype) != is_numeric(content):
        raise ElsewiseError(
            f"The column {column.name!r} is {column.dtype} in the rows (such as {column.dropna().iloc[0]!r}) "
            f"but {content} in the reference data. Read both the same way."
        )
    if categorical:
        return with_categories(column, dtype)
    return column.astype(object) if pd.api.types.is_object_dtype(dtype) else column


def _check_names(policy: Policy, columns: Collection[str], unused: Collection[str]) -> None:
    groups = {member: name for name, members in policy.one_hot.items() for member in members}
    if len(groups) < sum(map(len, policy.one_hot.values())):
        raise ElsewiseError("The policy lists a column twice under one_hot. Each belongs to one group.")
    for name in policy.one_hot.keys() & columns - groups.keys():
        raise ElsewiseError(f"The one-hot group {name!r} has the name of a column. Name it otherwise.")
    for setting, name in policy.mentions():
        structural = setting in ("one_hot", "derived")
        known = [*columns] if structural else [*columns, *policy.one_hot, *unused]
        if name not in known:
            raise ElsewiseError(
                f"The policy's {setting} names {name!r}, which is no column. {suggest(name, known)}"
            )
        if name in groups and name not in policy.one_hot and not structural:
            raise ElsewiseError(f"The policy's {setting} names {name!r}. Name its group, {groups[name]!r}.")


def _values(feature: Feature) -> str:
    if isinstance(feature, Number):
        low, high = (feature.style.say(feature.value(end)) for end in feature.quantiles[[0, -1]])
        if feature.locked == "identifier":
            return ""
        step = f"{SIGNIFICANT} digits" if feature.coarsest else f"step {feature.step:f}"
        codes = f", codes {listed(map(feature.value, feature.special))}" if feature.special else ""
        return f"{low} to {high}, {f'{len(feature.quantiles)} values' if feature.discrete else step}{codes}"
    if isinstance(feature, Category):
        shown = "" if feature.locked else listed(map(feature.value, feature.offered), 4)
        return shown or f"{len(feature.categories):,} values"
    return ""
