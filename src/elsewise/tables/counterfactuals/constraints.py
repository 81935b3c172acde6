"""A policy as arrays over the genes: what each feature may become, and at what price."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from math import ceil, floor
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.columns import holds_missing, is_integer, is_short_float, numpy_dtype
from elsewise.errors import ElsewiseError
from elsewise.numeric import as_printed, rounded_to
from elsewise.tables.data.features import Category, Number, key, keyed, places_in
from elsewise.tables.data.schema import Schema
from elsewise.tables.policy import Link, Policy

# Up to so many allowed values are all probed. Of more, the data's quantiles and some evenly spaced ones are.
_FINE_GRID, _EVEN_POINTS = 128, 32


@dataclass(frozen=True)
class Domain:
    """What one feature may become: `levels`, or else the multiples of `step` from `low` to `high`."""

    low: float
    high: float
    step: Decimal
    levels: Floats | None
    grid: Floats
    """Values worth probing: all that are allowed, if they are few."""
    scale: float
    movable: bool
    direction: int


@dataclass(frozen=True)
class GeneLink:
    """A link between two genes. The directions are +1, -1 or, for `moves`, 0 for either."""

    when: int
    moves: int
    then: int
    must: int
    by: float


class Constraints:
    def __init__(
        self, schema: Schema, policy: Policy, dtypes: dict[Any, Any], *, dates: bool = False
    ) -> None:
        """`dtypes` are those of the rows, which the answers must fit. `dates` lets dates vary."""
        self.policy, self.features = policy, schema.searched
        names = [str(feature.name) for feature in self.features]
        self.domains = [domain_of(feature, policy, dtypes, dates) for feature in self.features]
        self.low, self.high, self.scale, self.direction, self.movable = (
            np.array([getattr(domain, name) for domain in self.domains])
            for name in ("low", "high", "scale", "direction", "movable")
        )
        self.ordered: Bools = np.array([feature.kind != "category" for feature in self.features])
        self.weight: Floats = np.array([policy.weights.get(name, 1.0) for name in names])
        self.may_miss: Bools = np.array([_may_miss(feature, policy, dtypes) for feature in self.features])
        self.may_fill: Bools = np.isin(names, policy.allow_filling)
        self.caps = {
            names.index(name): _cap(self.features[names.index(name)], policy.max_moves[name])
            for name in policy.max_moves
            if name in names
        }
        """For a gene, the longest move: as an amount, and as a share of the row's own value."""
        self.links = [self._link(link, names) for link in policy.links]
        self.most_changes = policy.max_changes or len(names)
        self._fraction = np.array([domain.step.as_integer_ratio() for domain in self.domains], float).T
        self._graded = [
            gene
            for gene, feature in enumerate(self.features)
            if getattr(feature, "coarsest", None) and not is_integer(dtypes[feature.name])
        ]
        self._levelled = np.array([domain.levels is not None for domain in self.domains])
        self.levels = keyed([domain.levels for domain in self.domains])
        self._too_fine = {
            gene: numpy_dtype(dtypes[feature.name])
            for gene, (feature, domain) in enumerate(zip(self.features, self.domains, strict=True))
            if isinstance(feature, Number) and _is_too_fine(domain, dtypes[feature.name])
        }
        self._special = keyed([np.array(getattr(feature, "special", ())) for feature in self.features])

    def snap(self, feature: Ints, value: Floats) -> Floats:
        """The nearest allowed value of each; NaN where there is none."""
        top, bottom = self._fraction.take(feature, axis=1)
        clipped = np.minimum(np.maximum(value, self.low[feature]), self.high[feature])
        # Dividing whole numbers gives the float that the printed decimal stands for.
        snapped = np.rint(clipped * bottom / top) * top / bottom
        for gene in self._graded:
            chosen = feature == gene
            snapped[chosen] = _on_local_step(self.features[gene], clipped[chosen])
        if (levelled := self._levelled[feature] & self.movable[feature]).any():
            snapped[levelled] = self._nearest_level(feature[levelled], clipped[levelled])
        barred = ~self.movable[feature] | (~self.ordered[feature] & (snapped != value))
        for gene, dtype in self._too_fine.items():
            held = snapped[feature == gene] = as_printed(snapped[feature == gene].astype(dtype))
            barred[feature == gene] |= (held < self.low[gene]) | (held > self.high[gene])
        if len(self._special):
            barred |= places_in(self._special, feature, snapped) >= 0
        return np.where(barred, np.nan, snapped)

    def at_least(self, feature: int, value: Floats, direction: int) -> Floats:
        """The first allowed value from `value` on in that direction; NaN where there is none."""
        domain, features = self.domains[feature], np.full(len(value), feature)
        if domain.levels is not None:
            levels = np.sort(domain.levels * direction)
            return np.asarray(
                np.append(levels, np.nan)[np.searchsorted(levels, value * direction)] * direction
            )
        near = self.snap(features, value)
        slack = 1e-9 * float(domain.step)
        near = np.where(
            (near - value) * direction < -slack,
            self.snap(features, near + direction * step_at(self.features[feature], near)),
            near,
        )
        return np.where((near - value) * direction < -slack, np.nan, near)

    def shares(self, feature: Ints, value: Floats) -> Floats:
        """The share of the reference rows that have each unordered category; 1 for any other value."""
        shares, starts = self._shares
        categorical = ~self.ordered[feature] & np.isfinite(value)
        return np.asarray(shares[np.where(categorical, starts[feature] + value, -1).astype(int)])

    @cached_property
    def _shares(self) -> tuple[Floats, Ints]:
        parts = [f.counts / f.counts.sum() if isinstance(f, Category) else np.zeros(0) for f in self.features]
        return np.concatenate([*parts, [1]]), np.cumsum([0, *map(len, parts)])

    @cached_property
    def coarse_grid(self) -> Floats:
        """Features x 64 rising values, denser where the data is."""
        shares = np.linspace(0, 1, 64)
        grids = [domain.grid if len(domain.grid) else np.array([np.nan]) for domain in self.domains]
        return np.array([grid[np.round(shares * (len(grid) - 1)).astype(int)] for grid in grids])

    def _nearest_level(self, feature: Ints, value: Floats) -> Floats:
        # The value is clipped to its feature's levels, so both neighbours belong to that feature.
        above = np.searchsorted(self.levels, key(feature, value))
        upper = self.levels.imag[above]
        lower = np.where(upper == value, upper, self.levels.imag[above - 1])
        return np.asarray(np.where(value - lower < upper - value, lower, upper))

    def _link(self, link: Link, names: list[str]) -> GeneLink:
        for name, needs_order in ((link.when, link.moves != "any"), (link.then, True)):
            if name not in names or (needs_order and not self.ordered[names.index(name)]):
                raise ElsewiseError(
                    f"A link needs {name!r} to go up or down. Give it an order in the policy."
                )
        then = names.index(link.then)
        moves, must = {"up": 1, "down": -1, "any": 0}[link.moves], 1 if link.must == "increase" else -1
        return GeneLink(names.index(link.when), moves, then, must, link.by or float(self.domains[then].step))


def _cap(feature: Number | Category, most: float | str) -> tuple[float, float]:
    if feature.kind == "category" or (isinstance(most, str) and feature.kind != "number"):
        raise ElsewiseError(
            f"max_moves of {most} does not suit {feature.name!r}, which holds no plain numbers."
        )
    return (0, float(most.rstrip(" %")) / 100) if isinstance(most, str) else (most, 0)


def step_at(feature: Number | Category, value: Any) -> Any:
    return feature.step_at(value) if isinstance(feature, Number) else 1.0


def _on_local_step(feature: Number | Category, values: Any, rounding: Any = np.round) -> Floats:
    return rounded_to(values, step_at(feature, values), rounding)


def _is_too_fine(domain: Domain, dtype: Any) -> bool:
    """Whether a float32 column has too few digits for some of the steps, and would hold another number."""
    if not is_short_float(dtype):
        return False
    return bool(
        max(abs(domain.low), abs(domain.high)) * float(np.finfo(numpy_dtype(dtype)).eps) > domain.step
    )


def _may_miss(feature: Number | Category, policy: Policy, dtypes: dict[Any, Any]) -> bool:
    if str(feature.name) not in policy.allow_missing:
        return False
    dtype = dtypes[feature.columns[0]]
    if len(feature.columns) > 1 or not holds_missing(dtype):
        raise ElsewiseError(f"{feature.name!r} is {dtype}, which has no missing value. Use a nullable dtype.")
    return True


def domain_of(feature: Number | Category, policy: Policy, dtypes: dict[Any, Any], dates: bool) -> Domain:
    name = str(feature.name)
    direction = (name in policy.increase) - (name in policy.decrease)
    if feature.kind == "category" and (direction or name in policy.ranges):
        raise ElsewiseError(
            f"{name!r} holds categories, which have no direction or range. Give it an order, or use allowed."
        )
    low, high = _range(feature, policy)
    allowed = [feature.position(value) for value in policy.allowed[name]] if name in policy.allowed else None
    if isinstance(feature, Number):
        low, high, step, levels = _numbers(feature, policy, dtypes[feature.name], (low, high), allowed)
    else:
        step, levels = Decimal(1), np.unique(feature.offered if allowed is None else allowed).astype(float)
    if levels is not None:
        levels = levels[(levels >= low) & (levels <= high)]
        low, high = (levels[0], levels[-1]) if len(levels) else (1, 0)
    unlocked = not feature.locked or name in policy.free or (dates and feature.kind == "date")
    movable = unlocked and name not in policy.freeze and low <= high
    scale = feature.scale if isinstance(feature, Number) else max(len(feature.categories) - 1, 1)
    grid = _grid(feature, low, high, step) if levels is None else levels
    return Domain(
        float(low), float(high), step, levels, grid if movable else grid[:0], scale, movable, direction
    )


def _range(feature: Number | Category, policy: Policy) -> tuple[float, float]:
    given = policy.ranges.get(str(feature.name), (None, None))
    low, high = (
        open_end if end is None or end == open_end else feature.position(end)
        for end, open_end in zip(given, (-np.inf, np.inf), strict=True)
    )
    if low > high:
        raise ElsewiseError(f"The range {given} of {feature.name!r} runs backwards. Give (low, high).")
    return low, high


def _numbers(
    feature: Number, policy: Policy, dtype: Any, span: tuple[float, float], allowed: list[float] | None
) -> tuple[float, float, Decimal, Floats | None]:
    (low, high), (least, most), step = span, feature.quantiles[[0, -1]], feature.step
    if policy.plausible and (low > most or high < least):
        raise ElsewiseError(
            f"The range of {feature.name!r} lies outside its data, {least:g} to {most:g}. "
            "Correct it, or set plausible to false."
        )
    low = max(low, least) if policy.plausible or np.isinf(low) else low
    high = min(high, most) if policy.plausible or np.isinf(high) else high
    levels = feature.quantiles if feature.discrete and policy.plausible else None
    levels = levels if allowed is None else np.unique(allowed)
    if is_integer(dtype):
        low, high = max(low, np.iinfo(numpy_dtype(dtype)).min), min(high, np.iinfo(numpy_dtype(dtype)).max)
        step = Decimal(step.as_integer_ratio()[0])
        levels = None if levels is None else levels[levels % 1 == 0]
    if levels is None and feature.coarsest and not is_integer(dtype):
        low, high = (
            float(_on_local_step(feature, low, np.ceil)),
            float(_on_local_step(feature, high, np.floor)),
        )
    elif levels is None:
        low, high = (float(cut(Decimal(str(end)) / step) * step) for cut, end in ((ceil, low), (floor, high)))
    return low, high, step, levels


def _grid(feature: Any, low: float, high: float, step: Decimal) -> Floats:
    top, bottom = step.as_integer_ratio()
    count = round((high - low) / float(step)) + 1
    points = np.linspace(low, high, max(count, 0) if count <= _FINE_GRID else _EVEN_POINTS)
    points = np.concatenate(
        [points, feature.quantiles[(feature.quantiles > low) & (feature.quantiles < high)]]
    )
    if feature.coarsest and step < 1:
        return np.setdiff1d(_on_local_step(feature, points), feature.special)
    return np.setdiff1d(
        np.round(points * float(bottom) / float(top)) * float(top) / float(bottom), feature.special
    )
