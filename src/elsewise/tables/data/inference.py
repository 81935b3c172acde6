"""Work out from the reference data what each column is."""

import re
from collections.abc import Hashable
from dataclasses import replace
from decimal import Decimal
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.columns import ANY_DATE, as_floats, days
from elsewise.errors import ElsewiseError, listed
from elsewise.results.units import is_money
from elsewise.results.wording import Style
from elsewise.tables.data.features import Category, Date, Feature, Number, OneHot, hot_places
from elsewise.tables.data.privacy import is_called_an_id, is_identifier, private_categories
from elsewise.tables.data.scales import (
    FEW_VALUES,
    SIGNIFICANT,
    are_multiples,
    decimals_of,
    finest_step,
    quantiles_of,
    scale_of,
    special_codes,
    step_of,
)
from elsewise.tables.policy import EVERY_COLUMN, Policy

# Amounts of money go by the cent, unless they are as small as the price of a litre.
_CENT, _LEAST_IN_CENTS = Decimal("0.01"), 10
_NUMBER_TYPES = {"integer": int, "floating": float, "mixed-integer-float": float, "decimal": Decimal}


def column_feature(column: pd.Series, policy: Policy, *, encoded: bool) -> Feature:
    """`encoded` says that the model treats the column as categories, whatever its dtype."""
    name, style = str(column.name), style_of(column.name, policy)
    present = column.dropna() if column.hasnans else column
    first = present.array[:2000].astype(object)
    content = pd.api.types.infer_dtype(first)
    if name in policy.derived:
        return Feature(
            name=column.name, style=replace(style, decimals=_shown_decimals(column)), locked="derived"
        )
    if content == "empty" or not all(issubclass(kind, Hashable) for kind in set(map(type, first[:100]))):
        return Feature(name=column.name, style=style, locked="no plain values")
    if name in policy.categorical or name in policy.order:
        return _category(column, style, policy)
    if not (encoded or column.dtype == "category"):
        if content in ("datetime", "datetime64", "date"):
            return _date(column, style, policy)
        if content in ("timedelta", "timedelta64", "period", "time"):
            return replace(_category(column, style, policy), locked="time")
        if content == "integer" and max(int(present.max()), -int(present.min())) > 2**53:
            return replace(_category(column, style, policy), locked="identifier")
        codes = column.dtype == object and content == "integer" and present.nunique() <= FEW_VALUES
        if content in _NUMBER_TYPES and not codes:
            return _number(column, style, policy, _NUMBER_TYPES[content])
    feature = _category(column, style, policy)
    return replace(feature, locked=_why_locked(feature, len(present)))


def group_feature(name: str, members: pd.DataFrame, policy: Policy) -> OneHot:
    numeric = all(pd.api.types.is_numeric_dtype(d) or pd.api.types.is_bool_dtype(d) for d in members.dtypes)
    places = hot_places(members) if numeric else np.array([np.nan])
    if np.isnan(places).any():
        raise ElsewiseError(
            f"The one-hot group {name!r} needs 0 or 1, and one 1 at most, in each row of {listed(members)}."
        )
    names = [str(member) for member in members]
    shared = "".join(
        letters[0] for letters in takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    )
    prefix = re.sub(r"[^\W_]*$", "", shared)
    categories = (*(member.removeprefix(prefix) for member in names), "none of these")
    counts = np.bincount(places.astype(int), minlength=len(categories))
    return OneHot(
        name=name,
        style=style_of(name, policy),
        kind="category",
        categories=categories,
        counts=counts,
        offered=np.flatnonzero(counts),
        members=tuple(members),
    )


def style_of(feature: Hashable, policy: Policy) -> Style:
    name, wording = str(feature), policy.wording
    if name in policy.phrases:
        wording = wording.model_copy(update=policy.phrases[name].model_dump(exclude_unset=True))
    unit = policy.units.get(name, "{}")
    return Style(
        label=policy.labels.get(name, name if isinstance(feature, str) else f"column {name}"),
        wording=wording,
        unit=unit if "{}" in unit else f"{{}} {unit}",
        format=policy.formats.get(name),
        terms=policy.terms.get(name, ()),
    )


def _number(column: pd.Series, style: Style, policy: Policy, number_type: type) -> Feature:
    name = str(column.name)
    special = policy.special.get(name, ()) + policy.special.get(EVERY_COLUMN, ())
    values = as_floats(column)
    values = values[np.isfinite(values)]
    if name not in policy.special and EVERY_COLUMN not in policy.special:
        special = special_codes(np.unique(values))
    values = values[~np.isin(values, special)] if special else values
    if not len(values):
        return Feature(name=column.name, style=style, locked="no plain values")
    distinct, counts = np.unique(values, return_counts=True)
    scale = scale_of(values, distinct)
    own_step = Decimal(str(policy.steps[name])) if name in policy.steps else step_of(distinct, scale)
    if number_type is int and own_step != own_step.to_integral_value():
        raise ElsewiseError(f"The step {own_step} does not suit {name!r}, which holds whole numbers.")
    step = max(own_step, _format_step(style.format))
    finest = step if name in policy.steps or style.format else finest_step(values, step)
    money = is_money(style.unit) and scale >= _LEAST_IN_CENTS and name not in policy.steps
    if money:
        step, finest = max(step, _CENT), max(finest, _CENT)
    repeated = len(distinct) <= FEW_VALUES and np.median(counts) >= 5
    return Number(
        name=column.name,
        style=replace(
            style,
            decimals=2 if money else decimals_of(step),
            codes=special,
            significant=SIGNIFICANT if finest < step and not money else None,
            grouped=not 1500 <= distinct[0] <= distinct[-1] <= 2200,
        ),
        kind="number",
        locked=_why_number_is_locked(column, distinct, counts),
        quantiles=quantiles_of(values, distinct),
        step=finest,
        coarsest=step if finest < step else None,
        scale=scale,
        discrete=bool(repeated and are_multiples(distinct, step) and name not in policy.steps),
        special=special,
        type=number_type,
    )


def _date(column: pd.Series, style: Style, policy: Policy) -> Date:
    values = days(column.dropna())
    distinct = np.unique(values)
    return Date(
        name=column.name,
        style=style,
        kind="date",
        locked="date",
        quantiles=quantiles_of(values, distinct),
        step=Decimal(max(round(policy.steps.get(str(column.name), 1)), 1)),
        scale=scale_of(values, distinct),
        zone=getattr(column.dropna().iloc[0], "tzinfo", None),
    )


def _category(column: pd.Series, style: Style, policy: Policy) -> Category:
    name = str(column.name)
    codes, values = pd.factorize(column)
    seen = dict(zip(values.tolist(), np.bincount(codes[codes >= 0]).tolist(), strict=True))
    order: Any = policy.order.get(name)
    if order is None and getattr(column.dtype, "ordered", False):
        order = column.dtype.categories.tolist()
    if order is not None and (left_out := [value for value in seen if value not in order]):
        hidden = private_categories(name, left_out, np.array([seen[v] for v in left_out]), ordered=False)
        shown = listed(value for value, hide in zip(left_out, hidden, strict=True) if not hide)
        raise ElsewiseError(
            f"The order of {name!r} leaves out {shown or 'rare values'}. List every category."
        )
    categories = (
        tuple(dict.fromkeys(order)) if order else tuple(sorted(seen, key=lambda v: (-seen[v], repr(v))))
    )
    counts = np.array([seen.get(category, 0) for category in categories])
    special = policy.special.get(name, ()) + policy.special.get(EVERY_COLUMN, ())
    private = private_categories(name, categories, counts, ordered=bool(order))
    offered = (counts > 0) & ~private & [category not in special for category in categories]
    return Category(
        name=column.name,
        style=style,
        kind="ordinal" if order else "category",
        categories=categories,
        counts=counts,
        offered=np.flatnonzero(offered),
        private=tuple(categories[at] for at in np.flatnonzero(private)),
    )


def _why_locked(feature: Category, rows: int) -> str:
    count = len(feature.categories)
    text = pd.Series([str(category) for category in feature.categories[:200]], dtype=object)
    if count == 1:
        return "constant"
    if is_called_an_id(feature.name) and count > FEW_VALUES:
        return "identifier"
    if text.str.match(ANY_DATE).all():
        return "date"
    all_different = count == rows >= 10 and feature.kind == "category"
    if all_different or count > max(FEW_VALUES, rows / 2) or text.str.len().mean() > 80:
        return "free text" if text.str.contains(" ").mean() > 0.5 else "identifier"
    return ""


def _why_number_is_locked(column: pd.Series, distinct: Floats, counts: Ints) -> str:
    if len(distinct) == 1 and column.notna().all() and column.nunique() == 1:
        return "constant"
    return "identifier" if is_identifier(column.name, distinct, counts) else ""


def _format_step(spec: str | None) -> Decimal:
    """A value must not be finer than its format can show."""
    return Decimal(1).scaleb(-int(spec[-2]) - 2 * spec.endswith("%")) if spec else Decimal(0)


def _shown_decimals(column: pd.Series) -> int:
    values = as_floats(column)
    distinct = np.unique(values[np.isfinite(values)])
    if len(distinct) < 2:
        return 6
    return decimals_of(step_of(distinct, float(np.ptp(distinct))))
