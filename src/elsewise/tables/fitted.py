"""Everything that is learned once from the model and the reference rows."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.errors import ElsewiseError, listed
from elsewise.frames import Container, to_pandas
from elsewise.mlflow_models import unpacked
from elsewise.outcome import Goal, Outcome
from elsewise.readout import OutputChoice
from elsewise.results.explanations import Distribution
from elsewise.tables.data.decoding import Matched
from elsewise.tables.data.derived import Derived, derived_columns
from elsewise.tables.data.discovery import relations_of
from elsewise.tables.data.distributions import distribution
from elsewise.tables.data.neighbours import Neighbours
from elsewise.tables.data.pairs import Pairs
from elsewise.tables.data.relations import Relations
from elsewise.tables.data.schema import Schema
from elsewise.tables.models.adapters import adapt
from elsewise.tables.models.fast_path import FastPath, fast_path_through
from elsewise.tables.models.inputs import encoded_by, libraries_of, model_columns, steps_of
from elsewise.tables.models.model import Model
from elsewise.tables.models.probing import probe
from elsewise.tables.models.trend import Basis, Trend, affordable, basis_for, fit_trends
from elsewise.tables.policy import Policy

MOST_ROWS = 100_000
MOST_COLUMNS = 5_000
# Enough for both ways of a few targets, or for every class of a model with many.
_REMEMBERED = 64
_Made = TypeVar("_Made")
# The sample that shows how the model behaves. A wide table's is smaller, to bound the memory.
_SCORED_ROWS, _SCORED_CELLS = 5_000, 2_500_000


@dataclass(frozen=True)
class Settings:
    """The keywords of an explainer."""

    policy: Policy
    seed: int
    classes: tuple[Any, ...] | None
    threshold: float | None
    output: OutputChoice


@dataclass(frozen=True, eq=False)
class FittedTable:
    """The state under an explainer. Searching, saving, rules and audits take this."""

    model: Model
    model_name: str
    libraries: tuple[str, ...]
    """The packages that the model comes from."""
    data: pd.DataFrame
    """The reference rows that are kept, in the model's columns."""
    kept: Ints
    """Their places among the `row_count` rows that were given."""
    row_count: int
    index: Any
    """The labels of all the given rows, if they came with any."""
    schema: Schema
    settings: Settings
    derived: tuple[Derived, ...]
    stated: Relations
    """The policy's own relations, which every objective keeps."""
    pairs: Pairs | None
    neighbours: Neighbours
    fast_path: FastPath | None

    @property
    def policy(self) -> Policy:
        return self.settings.policy

    @property
    def seed(self) -> int:
        return self.settings.seed

    @property
    def kept_index(self) -> pd.Index:
        """The labels of the rows in `data`, or else their places."""
        return pd.Index(self.kept) if self.index is None else self.index[self.kept]

    @property
    def in_words(self) -> dict[str, str]:
        used = f"{len(self.data):,} of " * (len(self.data) < self.row_count)
        data = f"{used}{self.row_count:,} reference rows, {self.data.shape[1]:,} columns"
        return {"Model": self.model_name, "Data": data}

    def outcome(self, threshold: float | None = None, target: Any = (None, None)) -> Outcome:
        """How the model is read, at the explainer's cut-off unless another is given."""
        return self.model.outcome(self.settings.threshold if threshold is None else threshold, target)

    def matched(self, rows: Any) -> Matched:
        return self.matched_frame(*to_pandas(rows, "rows"))

    def matched_frame(self, given: pd.DataFrame, kind: Container) -> Matched:
        nameless = kind.is_nameless or (self.model.caller.container.is_nameless and 0 not in given.columns)
        columns, table = self.schema.named(given, by_position=nameless), given
        if not given.columns.equals(self.data.columns):
            table = given[columns].set_axis(self.data.columns, axis=1)
        return Matched(given, kind, columns, self.schema.conform(table))

    def scored_sample(self, goal: Goal, side: int) -> tuple[Floats, Floats]:
        """The positions of the sample rows that have a score, and their slack."""
        outputs = self.model.sample_outputs(goal.outcome)
        slack = goal.slack(np.full(len(outputs.scores), side), outputs)
        return self.neighbours.sample[~outputs.failed], slack[~outputs.failed]

    def trends(self, sample: Floats, targets: Sequence[Floats]) -> list[Trend]:
        return fit_trends(affordable(self._basis, sample, targets[0]), sample, targets)

    def remembered(self, make: Callable[..., _Made], *arguments: Hashable, **named: Hashable) -> _Made:
        """`make(self, *arguments, **named)`, which is kept for the last few questions."""
        memory, key = self._memory, (make, *arguments, *named.items())
        if (made := memory.get(key)) is None:
            made = memory[key] = make(self, *arguments, **named)
            for old in list(memory)[:-_REMEMBERED]:
                memory.pop(old, None)
        return cast(_Made, made)

    @cached_property
    def _memory(self) -> dict[Hashable, Any]:
        return {}

    @cached_property
    def _basis(self) -> Basis:
        return basis_for(self.schema.searched, self.neighbours.sample)

    @cached_property
    def distributions(self) -> dict[Hashable, Distribution]:
        features = zip(self.schema.searched, self.neighbours.sample.T, strict=True)
        return {
            f.name: distribution(f, positions)
            for f, positions in features
            if f.kind != "date" and not f.locked
        }


@dataclass(frozen=True)
class SavedRows:
    """Reference rows from a save, which holds only the model's columns. Its policy may name `unused` ones."""

    table: Any
    unused: tuple[str, ...]


def fit(model: Any, table: Any, settings: Settings) -> FittedTable:
    table, unused = (table.table, table.unused) if isinstance(table, SavedRows) else (table, ())
    given, container = to_pandas(table, "reference data")
    _check_size(given)
    model = unpacked(model)
    adapter, policy = adapt(model), settings.policy
    columns, kept = model_columns(model, list(given.columns)), kept_rows(len(given))
    data = given[columns].take(kept).reset_index(drop=True)
    unused = (*unused, *given.columns.difference(columns, sort=False))
    schema = Schema.infer(data, policy, encoded_by(model, data), unused)
    if not schema.searched:
        raise ElsewiseError(f"None of the columns {listed(columns)} holds numbers or categories to change.")
    derived = derived_columns(data.head(_SCORED_ROWS), policy)
    sample = data.take(_drawn(len(data), min(_SCORED_ROWS, _SCORED_CELLS // len(columns))))
    scored = probe(adapter, container, schema, sample, settings.classes, settings.output)
    # A cut-off that does not suit the model should fail here, not at the first row.
    scored.outcome(settings.threshold)
    positions = schema.positions(data)
    stated, relations = relations_of(schema.searched, positions, policy)
    direct = (
        scored.adapter.halves if scored.follows_scores and not (derived or policy.allow_missing) else None
    )
    return FittedTable(
        model=scored,
        model_name=getattr(model, "__name__", None) or type(steps_of(model)[-1]).__name__,
        libraries=libraries_of(model),
        data=data,
        kept=kept,
        row_count=len(given),
        index=given.index if container.library == "pandas" else None,
        schema=replace(schema, relations=relations),
        stated=stated,
        settings=settings,
        derived=derived,
        pairs=Pairs(schema.searched, positions) if policy.plausible else None,
        neighbours=Neighbours(schema.searched, positions[scored.sample.index]),
        fast_path=fast_path_through(direct[0], container, schema, scored.sample) if direct else None,
    )


def kept_rows(count: int) -> Ints:
    """Which of so many reference rows are used: all of them, up to a limit."""
    return np.sort(_drawn(count, MOST_ROWS))


def _check_size(data: pd.DataFrame) -> None:
    if len(data) < 2 or not len(data.columns):
        raise ElsewiseError(
            f"The reference data has {len(data)} row(s) and {len(data.columns)} column(s). "
            "Give rows like those that the model was trained on; a few hundred or more is best."
        )
    if len(data.columns) > MOST_COLUMNS:
        raise ElsewiseError(f"The data has {len(data.columns):,} columns, and the limit is {MOST_COLUMNS:,}.")


def _drawn(count: int, most: int) -> Ints:
    """The user's seed is the search's alone: reasons and fingerprints must not depend on it."""
    return np.random.default_rng(0).choice(count, min(count, most), replace=False)
