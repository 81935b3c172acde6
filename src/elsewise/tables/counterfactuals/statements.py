"""Genes as statements."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.results.explanation import Change
from elsewise.results.wording import fill
from elsewise.search.candidates import Candidates
from elsewise.tables.counterfactuals.constraints import step_at
from elsewise.tables.counterfactuals.space import TableSpace
from elsewise.tables.data.features import Category, Feature, Number
from elsewise.tables.data.schema import Schema
from elsewise.tables.policy import Policy


class Describer:
    def __init__(self, schema: Schema, policy: Policy, rows: pd.DataFrame, own: Floats) -> None:
        self._schema, self._policy, self._own = schema, policy, own
        self._old = cache(lambda feature: feature.own_values(rows))

    def change(self, row: int, gene: int, position: float, furthest: float, importance: float) -> Change:
        feature = self._schema.searched[gene]
        style, old, new = feature.style, self._old(feature)[row], feature.value(position)
        holds, open_end = None, None
        if not np.isnan(furthest):
            holds = feature.value(min(position, furthest)), feature.value(max(position, furthest))
            open_end = _open_end(feature, furthest, falling=position < self._own[row, gene] < np.inf)
        shown = style.say_range(new, *holds, open_end) if holds else style.say(new)
        statement = fill(
            style.wording.statement, label=style.label, old=style.say_beside(old, new), new=shown
        )
        reason = self._policy.reasons.get(str(feature.name))
        return Change(
            feature.name, old, new, importance, style.label, statement, holds, open_end, reason, style.unit
        )

    def recomputed(self, rows: list[int], answers: pd.DataFrame) -> list[tuple[Change, ...]]:
        """For each answer, the derived columns that moved."""
        derived = [feature for feature in self._schema.features if feature.locked == "derived"]
        values = [(feature, self._old(feature), feature.own_values(answers)) for feature in derived]
        return [
            tuple(
                _followed(feature, old[row], new[place])
                for feature, old, new in values
                if old[row] != new[place]
            )
            for place, row in enumerate(rows)
        ]


def obstacles(space: TableSpace, row: int, genes: Floats) -> Iterator[str]:
    """The limits of a space that keep a row from an answer."""
    constraints, wording = space.constraints, space.constraints.policy.wording
    changed = np.flatnonzero(~np.isnan(genes))
    for gene in changed:
        feature, value = constraints.features[gene], genes[gene]
        words = {"label": feature.style.label, "value": feature.style.say(feature.value(value))}
        if not constraints.movable[gene]:
            yield fill(wording.frozen, **words)
        elif (
            constraints.direction[gene]
            and not (value - space.origin[row, gene]) * constraints.direction[gene] > 0
        ):
            yield fill(wording.only_rises if constraints.direction[gene] > 0 else wording.only_falls, **words)
        elif np.isfinite(value) and constraints.snap(np.array([gene]), np.array([value]))[0] != value:
            yield fill(wording.not_allowed, **words)
    if len(changed) > constraints.most_changes:
        yield fill(wording.too_many, count=constraints.most_changes)
    for link in constraints.links:
        if space.unlinked(Candidates(np.array([row]), genes[None]), link)[0]:
            when, then = (constraints.features[gene].style.label for gene in (link.when, link.then))
            yield fill(wording.linked, label=when, other=then)


def _open_end(
    feature: Number | Category, furthest: float, falling: bool
) -> Literal["or_more", "or_less"] | None:
    """Only a range that was checked to the end of the data is open."""
    ends = feature.quantiles if isinstance(feature, Number) else np.flatnonzero(feature.counts)
    step = step_at(feature, furthest) * (1 - 1e-9)
    if falling:
        return "or_less" if furthest - step < ends[0] else None
    return "or_more" if furthest + step > ends[-1] else None


def _followed(feature: Feature, old: Any, new: Any) -> Change:
    style = feature.style
    statement = fill(style.wording.recomputed, label=style.label, old=style.say(old), new=style.say(new))
    return Change(feature.name, old, new, 0.0, style.label, statement)
