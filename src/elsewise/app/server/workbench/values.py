"""A row's features as the fields of the what-if form."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from elsewise.app.server.workbench.page import as_json
from elsewise.results.jsonable import jsonable
from elsewise.tables.data.features import Category, Feature, Number, OneHot
from elsewise.tables.explainer import TableExplainer

# Beyond this a list is no help, and the category is typed.
_MOST_LISTED = 500


@dataclass(frozen=True)
class Field:
    name: str
    label: str
    value: str
    """For a list, as JSON."""
    choices: dict[str, str]
    is_number: bool
    is_derived: bool
    is_frozen: bool

    @property
    def words(self) -> list[str]:
        """A long label may break between them: DayOfWeek, day_of_week."""
        return re.split(r"(?<=[a-z])(?=[A-Z])|(?<=_)", self.label)


def fields_of(explainer: TableExplainer, row: pd.DataFrame) -> list[Field]:
    return [_field(explainer, feature, feature.own_values(row)[0]) for feature in explainer.schema.features]


def _field(explainer: TableExplainer, feature: Feature, own: Any) -> Field:
    name, policy, choices = str(feature.name), explainer.policy, _choices(feature, own)
    text = (
        "" if own is None else str(jsonable(own)).removesuffix("T00:00:00" if feature.kind == "date" else "")
    )
    is_number = type(feature) is Number
    return Field(
        name,
        feature.style.label,
        as_json(own) if choices else text.removesuffix(".0") if is_number else text,
        choices,
        is_number,
        is_derived=feature.locked == "derived",
        is_frozen=name in policy.freeze or bool(feature.locked and name not in policy.free),
    )


def _choices(feature: Feature, own: Any) -> dict[str, str]:
    """Only categories that an answer may propose, which identify nobody, and the row's own."""
    if not isinstance(feature, Category) or feature.locked or len(feature.offered) > _MOST_LISTED:
        return {}
    values = list(map(feature.value, sorted(feature.offered)))
    values = values if feature.kind == "ordinal" else sorted(values, key=lambda value: str(value).casefold())
    missing = [] if isinstance(feature, OneHot) else [None]
    return {as_json(value): feature.style.say(value) for value in (*values, own, *missing)}
