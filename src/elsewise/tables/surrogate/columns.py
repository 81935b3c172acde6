"""A table's features as measurements that rules can test, in the policy's labels and units."""

import re
from dataclasses import replace

import pandas as pd

from elsewise.columns import ISO_DATETIME
from elsewise.results.conditions import Label, Measurement
from elsewise.results.jsonable import as_python
from elsewise.tables.data.features import Category, Feature, Number, OneHot


def measurements_of(feature: Feature, data: pd.DataFrame) -> list[Measurement]:
    """One for each column of the feature. None for an identifier, free text or a constant."""
    base = Measurement(as_python(feature.name), subjects=(str(feature.name),))
    if _is_date(feature):
        before, after = "{0} is on or before {value}", "{0} is after {value}"
        between = "{0} is after {low} and on or before {high}"
        return [replace(base, dates=True, at_most=before, above=after, between=between)]
    if isinstance(feature, OneHot):
        return [_member(base, feature, place, data) for place in range(len(feature.members))]
    if feature.locked == "derived" and pd.api.types.is_numeric_dtype(data[feature.name]):
        return [_number(base, feature)]
    if isinstance(feature, Number) and not feature.locked:
        return [_number(base, feature)]
    if isinstance(feature, Category) and not feature.locked:
        nameable = all(isinstance(as_python(category), Label) for category in feature.categories)
        return [_category(base, feature)] if nameable else []
    return []


def _is_date(feature: Feature) -> bool:
    if isinstance(feature, Category) and feature.locked == "date":
        return all(re.fullmatch(ISO_DATETIME, str(category)) for category in feature.categories)
    return feature.kind == "date"


def _number(base: Measurement, feature: Feature) -> Measurement:
    base = replace(base, between="{0} is more than {low} and at most {high}", unit=feature.style.unit)
    if (feature.style.format or "").endswith("%"):
        return replace(base, unit=base.unit.replace("{}", "{}%"), scale=100)
    return base


def _category(base: Measurement, feature: Category) -> Measurement:
    ordered, style = feature.kind == "ordinal", feature.style
    if not style.terms and all(isinstance(as_python(category), bool) for category in feature.categories):
        return replace(base, categories=(True,), none_of="{0} is False")
    # A category too rare to be proposed could identify somebody, so no rule lists it. An order needs all.
    least = 0 if ordered else min(feature.counts[feature.offered], default=float("inf"))
    counted = zip(feature.categories, feature.counts, strict=True)
    categories = tuple(as_python(category) for category, count in counted if count >= least)
    names = tuple(map(style.say, categories)) if style.terms else ()
    return replace(base, categories=categories, ordered=ordered, category_names=names)


def _member(base: Measurement, group: OneHot, place: int, data: pd.DataFrame) -> Measurement:
    """Rules test the column, so that they run on the user's table, but they speak of the group."""
    member = group.members[place]
    name = group.style.say(group.categories[place]).replace("{", "{{").replace("}", "}}")
    flag: Label = True if pd.api.types.is_bool_dtype(data[member]) else 1
    yes, no = f'{{0}} is "{name}"', f'{{0}} is not "{name}"'
    return replace(base, feature=as_python(member), categories=(flag,), one_of=yes, none_of=no)
