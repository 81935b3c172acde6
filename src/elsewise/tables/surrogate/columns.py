"""A table's features as measurements that rules can test, in the policy's labels and units."""

import re
from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from elsewise.columns import ISO_DATETIME, as_floats
from elsewise.results.conditions import Label, Measurement
from elsewise.results.jsonable import as_python
from elsewise.tables.data.features import Category, Date, Feature, Number, OneHot


def measurements_of(feature: Feature, data: pd.DataFrame) -> list[Measurement]:
    """One for each column of the feature. None for an identifier, free text or a constant."""
    base = Measurement(_key(feature.name), subjects=(str(feature.name),))
    if _is_date(feature):
        before, after = "{0} is on or before {value}", "{0} is after {value}"
        between = "{0} is after {low} and on or before {high}"
        return [replace(base, dates=True, zone=_zone(feature), at_most=before, above=after, between=between)]
    if isinstance(feature, OneHot):
        return [_member(base, feature, place, data) for place in range(len(feature.members))]
    if feature.locked == "derived" and pd.api.types.is_numeric_dtype(data[feature.name]):
        return [_number(base, feature)]
    if isinstance(feature, Number) and not feature.locked:
        return [_with_codes(_number(base, feature), feature, data)]
    if isinstance(feature, Category) and not feature.locked:
        nameable = all(isinstance(as_python(category), Label) for category in feature.categories)
        return [_category(base, feature)] if nameable else []
    return []


def _key(name: Hashable) -> str | int:
    """A column's name as JSON can hold it. `Measurement.read` finds any other kind of name by its text."""
    return key if isinstance(key := as_python(name), str | int) else str(name)


def _is_date(feature: Feature) -> bool:
    if isinstance(feature, Category) and feature.locked == "date":
        return all(re.fullmatch(ISO_DATETIME, str(category)) for category in feature.categories)
    return feature.kind == "date"


def _number(base: Measurement, feature: Feature) -> Measurement:
    base = replace(base, between="{0} is more than {low} and at most {high}", unit=feature.style.unit)
    if (feature.style.format or "").endswith("%"):
        return replace(base, unit=base.unit.replace("{}", "{}%"), scale=100)
    return base


def _with_codes(base: Measurement, feature: Number, data: pd.DataFrame) -> Measurement:
    codes = np.intersect1d(feature.special, as_floats(data[feature.name])).tolist() if feature.special else []
    amounts = (float(feature.quantiles[0]), float(feature.quantiles[-1]))
    return replace(base, codes=tuple(codes), amounts=amounts) if codes else base


def _zone(feature: Feature) -> str | None:
    """Arrow has a name for every kind of time zone, which JSON can hold and pandas can read."""
    return pa.timestamp("s", feature.zone).tz if isinstance(feature, Date) else None


def _category(base: Measurement, feature: Category) -> Measurement:
    style = feature.style
    if not style.terms and all(isinstance(as_python(category), bool) for category in feature.categories):
        return replace(base, categories=(True,), none_of="{0} is False")
    # An order with gaps would make "C or higher" untrue of the categories that are left out.
    ordered, private = feature.kind == "ordinal" and not feature.private, set(feature.private)
    categories = tuple(as_python(category) for category in feature.categories if category not in private)
    names = tuple(map(style.say, categories)) if style.terms else ()
    return replace(base, categories=categories, ordered=ordered, category_names=names)


def _member(base: Measurement, group: OneHot, place: int, data: pd.DataFrame) -> Measurement:
    """Rules test the column, so that they run on the user's table, but they speak of the group."""
    member = group.members[place]
    name = group.style.say(group.categories[place]).replace("{", "{{").replace("}", "}}")
    flag: Label = True if pd.api.types.is_bool_dtype(data[member]) else 1
    yes, no = f'{{0}} is "{name}"', f'{{0}} is not "{name}"'
    return replace(base, feature=_key(member), categories=(flag,), one_of=yes, none_of=no)
