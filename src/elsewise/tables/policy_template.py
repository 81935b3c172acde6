"""A policy file to start from, written from the data."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd
import tomli_w

from elsewise.frames import to_pandas
from elsewise.tables.data.discovery import relations_of
from elsewise.tables.data.features import Category, Feature, Number
from elsewise.tables.data.schema import Schema
from elsewise.tables.policy import Policy

_LISTED_CATEGORIES = 20

_HEAD = """\
# An elsewise policy. As it stands it changes nothing: fill in the lists, and remove the # from the lines
# that you want. Values are taken from the data.

freeze = []      # never changed
increase = []    # may only rise
decrease = []    # may only fall
allow_filling = []    # may be filled in where missing, even under increase or decrease
# max_changes = 3
"""
_RELATIONS = """\
# Further relations for advice to keep, as in { column = "paid", at_most = "owed" } or
# { column = "age", within = "age group" }.
relations = []
"""
# The example of a cap, as a share of a column's range.
_CAP = 0.25


def policy_template(data: Any) -> str:
    """TOML text that lists every column with its values, ready to edit."""
    table = to_pandas(data, "data")[0]
    schema = Schema.infer(table, Policy())
    features = schema.features
    free = [feature for feature in features if not feature.locked]
    numbers = [feature for feature in free if isinstance(feature, Number)]
    categories = [f for f in free if isinstance(f, Category) and len(f.offered) <= _LISTED_CATEGORIES]
    sections = (
        ("ranges", "A changed number stays within these.", {f: _ends(f) for f in numbers}),
        (
            "max_moves",
            'The longest move from a row\'s own value: an amount, or a share of it such as "20%".',
            {f: _cap(f) for f in numbers},
        ),
        ("steps", "A changed number is a multiple of this.", {f: f.value(float(f.step)) for f in numbers}),
        (
            "special",
            "Codes that are no amounts. These are taken for some; write [] where they are not.",
            {f: [*map(f.value, f.special)] for f in numbers if f.special},
        ),
        ("allowed", "What a category may become.", {f: _offered(f) for f in categories}),
        (
            "order",
            "Sort these from low to high to give a direction.",
            {f: _offered(f) for f in categories if len(f.offered) > 2},
        ),
        ("labels", "What sentences call each column.", {f: re.sub(r"[_-]+", " ", str(f.name)) for f in free}),
        (
            "reasons",
            "Your reason code for each column, which follows it in reasons and notices.",
            {f: f"R{number:02d}" for number, f in enumerate(free, start=1)},
        ),
    )
    lines = [_HEAD, *_locked(features), *_relations(schema, table), _RELATIONS]
    for name, meaning, settings in sections:
        lines += [f"[{name}]  # {meaning}", *(f"# {_line(str(f.name), v)}" for f, v in settings.items()), ""]
    return "\n".join(lines)


def _locked(features: tuple[Feature, ...]) -> Iterator[str]:
    if locked := [feature for feature in features if feature.locked]:
        yield "# These stay as they are unless listed under free:"
        yield from (f"#   {_line(str(feature.name), feature.locked)}" for feature in locked)
        yield "free = []\n"


def _relations(schema: Schema, table: pd.DataFrame) -> Iterator[str]:
    if found := relations_of(schema.searched, schema.positions(table), Policy())[1].each:
        yield "# Every row keeps these relations, and so does advice. Remove a line's first # to drop one."
        yield "unrelated = ["
        for relation in found:
            names = [_value(str(schema.searched[gene].name)) for gene in relation.genes]
            yield f"    # [{', '.join(names)}],  # {relation.say(names)}"
        yield "]\n"


def _value(value: Any) -> str:
    return _line("key", value).removeprefix("key = ")


def _cap(feature: Number) -> Any:
    cap = float(f"{_CAP * feature.scale:.1g}")
    return max(round(cap), 1) if feature.step >= 1 or cap >= 1 else cap


def _line(name: str, value: Any) -> str:
    """One line of TOML. The library spreads an array over several."""
    return re.sub(
        r",?\n\s*(\]?)", lambda m: m[1] or ", " * ("," in m[0]), tomli_w.dumps({name: value}).strip()
    )


def _ends(feature: Number) -> list[Any]:
    return [feature.value(end) for end in feature.quantiles[[0, -1]]]


def _offered(feature: Category) -> list[Any]:
    return [feature.value(place) for place in feature.offered]
