"""Everything that is learned once from the model and the reference rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError, listed
from elsewise.frames import to_pandas
from elsewise.results.explanations import Distribution
from elsewise.tables.data.derived import Derived, derived_columns
from elsewise.tables.data.distributions import distribution
from elsewise.tables.data.neighbours import Neighbours
from elsewise.tables.data.pairs import Pairs
from elsewise.tables.data.schema import Schema
from elsewise.tables.models.adapters import adapt
from elsewise.tables.models.fast_path import FastPath, fast_path_through
from elsewise.tables.models.inputs import columns_of, encoded_by
from elsewise.tables.models.model import Model
from elsewise.tables.policy import Policy

MOST_ROWS = 100_000
MOST_COLUMNS = 5_000
_SCORED_ROWS = 5_000


@dataclass(frozen=True, eq=False)
class FittedTable:
    """The state under an explainer. Searching, saving, rules and audits take this."""

    model: Model
    data: pd.DataFrame
    """The reference rows that are kept, in the model's columns."""
    kept: Ints
    """Their places among the `row_count` rows that were given."""
    row_count: int
    schema: Schema
    policy: Policy
    seed: int
    classes: tuple[Any, ...] | None
    """As the user named them."""
    derived: tuple[Derived, ...]
    pairs: Pairs | None
    neighbours: Neighbours
    fast_path: FastPath | None

    @cached_property
    def distributions(self) -> dict[Hashable, Distribution]:
        features = zip(self.schema.searched, self.neighbours.sample.T, strict=True)
        return {
            f.name: distribution(f, positions)
            for f, positions in features
            if f.kind != "date" and not f.locked
        }


def fit(model: Any, table: Any, policy: Policy, seed: int, classes: Sequence[Any] | None) -> FittedTable:
    given, container = to_pandas(table, "reference data")
    _check_size(given)
    adapter, kept = adapt(model), kept_rows(len(given), seed)
    columns = _model_columns(model, given)
    data = given[columns].take(kept).reset_index(drop=True)
    encoded = {columns[c] if isinstance(c, int) and c not in columns else c for c in encoded_by(model)}
    schema = Schema.infer(data, policy, encoded, given.columns.difference(columns, sort=False))
    if not schema.searched:
        raise ElsewiseError(f"None of the columns {listed(columns)} holds numbers or categories to change.")
    derived = derived_columns(data.head(_SCORED_ROWS), policy)
    scored = Model(adapter, container, data.take(_drawn(len(data), _SCORED_ROWS, seed)), classes)
    positions = schema.positions(data)
    direct = adapter.halves if not (derived or policy.allow_missing) else None
    return FittedTable(
        model=scored,
        data=data,
        kept=kept,
        row_count=len(given),
        schema=schema,
        policy=policy,
        seed=seed,
        classes=None if classes is None else tuple(classes),
        derived=derived,
        pairs=Pairs(schema.searched, positions) if policy.plausible else None,
        neighbours=Neighbours(schema.searched, positions[scored.sample.index]),
        fast_path=fast_path_through(direct[0], container, schema, scored.sample) if direct else None,
    )


def kept_rows(count: int, seed: int) -> Ints:
    """Which of so many reference rows are used: all of them, up to a limit."""
    return np.sort(_drawn(count, MOST_ROWS, seed))


def _check_size(data: pd.DataFrame) -> None:
    if len(data) < 2 or not len(data.columns):
        raise ElsewiseError(
            f"The reference data has {len(data)} row(s) and {len(data.columns)} column(s). "
            "Give rows like those that the model was trained on; a few hundred or more is best."
        )
    if len(data.columns) > MOST_COLUMNS:
        raise ElsewiseError(f"The data has {len(data.columns):,} columns, and the limit is {MOST_COLUMNS:,}.")


def _model_columns(model: Any, data: pd.DataFrame) -> list[Hashable]:
    """The columns that the model was fitted on, in its order, if it says and the data has them."""
    # LightGBM writes a space in a name as an underscore.
    known = {str(name).replace(" ", "_"): name for name in data.columns} | {
        str(name): name for name in data.columns
    }
    wanted = [str(name) for name in columns_of(model) or ()]
    return [known[name] for name in wanted] if wanted and set(wanted) <= set(known) else list(data.columns)


def _drawn(count: int, most: int, seed: int) -> Ints:
    return np.random.default_rng(seed).choice(count, min(count, most), replace=False)
