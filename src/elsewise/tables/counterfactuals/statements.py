"""Genes as statements."""

from collections.abc import Iterator
from functools import cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from elsewise.arrays import Floats, Ints
from elsewise.results.explanation import Change, Reason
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
        self._open_end = cache(_open_end)

    def change(self, row: int, gene: int, position: float, furthest: float, importance: float) -> Change:
        feature = self._schema.searched[gene]
        style, old, new = feature.style, self._old(feature)[row], feature.value(position)
        holds, open_end = None, None
        if not np.isnan(furthest):
            holds = feature.value(min(position, furthest)), feature.value(max(position, furthest))
            open_end = self._open_end(feature, furthest, bool(position < self._own[row, gene] < np.inf))
        shown, quoted = (
            style.say_range(new, *holds, open_end, quoted=q) if holds else style.say(new, quoted=q)
            for q in (False, True)
        )
        wording, was = style.wording, style.say_beside(old, new, quoted=True)
        return Change(
            feature.name,
            old,
            new,
            importance,
            style.label,
            statement=fill(wording.statement, label=style.label, old=style.say_beside(old, new), new=shown),
            holds=holds,
            open_end=open_end,
            reason=self._policy.reasons.get(str(feature.name)),
            advice=fill(wording.advice, label=style.label, old=was, new=quoted) if wording.advises else None,
            unit=style.unit,
            format=style.format,
        )

    def contrast(self, row: int, gene: int, position: float, importance: float) -> Change:
        """A row's value against an ordinary one, with no claim about the values beyond."""
        feature = self._schema.searched[gene]
        style, old, new = feature.style, self._old(feature)[row], feature.value(position)
        words = {"old": style.say_beside(old, new, quoted=True), "new": style.say(new, quoted=True)}
        statement, code = (
            fill(style.wording.statement, label=style.label, **words),
            self._policy.reasons.get(str(feature.name)),
        )
        return Change(
            feature.name, old, new, importance, style.label, statement, reason=code, unit=style.unit
        )

    def reasons(
        self, rows: Ints, genes: Ints, usual: Floats, shares: Floats, within: TableSpace
    ) -> list[tuple[Reason, ...]]:
        """`within` is the policy's space, which says whether a feature may move toward its usual value."""
        row, place = np.nonzero(genes >= 0)
        gene, value = genes[row, place], usual[row, place]
        ordered, own = within.constraints.ordered[gene], within.own[row, gene]
        nearest = np.where(
            ordered,
            within.allowed(row, gene, value),
            np.where(within.constraints.movable[gene], value, np.nan),
        )
        with np.errstate(invalid="ignore"):
            changeable = ~np.isnan(nearest) & ~(
                ordered & np.isfinite(own) & ((nearest - own) * (value - own) < 0)
            )
        reasons: list[list[Reason]] = [[] for _ in rows]
        for at, feature, position, may in zip(
            row.tolist(), gene.tolist(), value.tolist(), changeable.tolist(), strict=True
        ):
            change = self.contrast(rows[at], feature, position, float(shares[at, feature]))
            reasons[at].append(
                Reason(
                    change.feature,
                    change.old,
                    change.new,
                    change.importance,
                    change.reason,
                    may,
                    change.label,
                    change.statement,
                )
            )
        return list(map(tuple, reasons))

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
        elif (np.isfinite(value) and constraints.snap(np.array([gene]), np.array([value]))[0] != value) or (
            gene in constraints.caps
            and space.allowed(np.array([row]), np.array([gene]), genes[[gene]])[0] != value
        ):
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
