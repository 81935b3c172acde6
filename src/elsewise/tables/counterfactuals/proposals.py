"""What the scored reference sample suggests trying, for one goal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.outcome import Goal, Outputs
from elsewise.search.problem import Moves
from elsewise.tables.counterfactuals.constraints import Constraints
from elsewise.tables.data.features import MISSING
from elsewise.tables.data.neighbours import Neighbours
from elsewise.tables.models.trend import Trend, rank_curves

# Near prototypes give cheap answers, and sure ones give some answer where those fail.
_NEAR_PROTOTYPES, _SURE_PROTOTYPES = 4, 2
# A power above 1 puts a feature's steps closer together near the row, where cheap answers lie.
_NEAR_STEPS = 1.7
# So many imagined average rows keep one lucky row from ranking its category first.
_PRIOR_ROWS = 5
# The second generation tries this many times the categories of the first, and the third tries the rest.
_MORE_CATEGORIES = 8
# With no reference row at the goal, the closest twentieth still show the way.
_CLOSEST = 20


@dataclass(frozen=True)
class Promising:
    """For rows of one side."""

    valid: Ints
    """The sample rows that meet the goal, those with most to spare first."""
    categories: Floats
    """The allowed values of each unordered feature in turn, those that go with the goal first."""


class Proposals:
    def __init__(
        self, constraints: Constraints, neighbours: Neighbours, goal: Goal, outputs: Outputs
    ) -> None:
        self._constraints, self._neighbours, self._goal, self._outputs = (
            constraints,
            neighbours,
            goal,
            outputs,
        )
        self._proposals: dict[int, Promising] = {}

    def moves(self, own: Floats, side: Ints, scan: int) -> Moves:
        """Single changes, the likeliest in a first generation of about `scan`."""
        constraints = self._constraints
        jumps = np.flatnonzero(constraints.movable & ~constraints.ordered)
        slides = np.flatnonzero(constraints.movable & constraints.ordered)
        per_jump = max(scan // (2 * len(jumps) + 3 * len(slides) + 1), 2)
        per_slide = int(np.clip((scan - per_jump * len(jumps)) // (2 * len(slides) + 1), 2, scan // 10 + 2))
        gone = np.flatnonzero(constraints.movable & constraints.may_miss)
        parts = [
            self._slides(own, slides, per_slide),
            self._jumps(side, per_jump, scan),
            Moves(gone, np.full((len(own), len(gone)), MISSING), np.zeros(len(gone), int)),
        ]
        feature, value, generation = (
            np.hstack([getattr(p, name) for p in parts]) for name in ("feature", "value", "generation")
        )
        order = np.argsort(feature, kind="stable")
        return Moves(feature[order], value[:, order], generation[order])

    def prototypes(self, own: Floats, side: Ints) -> Floats:
        """Reference rows that meet the goal: the nearest, above all in what is frozen, and the surest."""
        sample = self._neighbours.sample
        prototypes = np.full((len(own), _NEAR_PROTOTYPES + _SURE_PROTOTYPES, own.shape[1]), np.nan)
        for kind in np.unique(side):
            rows, valid = side == kind, self._promising(kind).valid
            near = self._neighbours.nearest(own[rows], valid, ~self._constraints.movable, _NEAR_PROTOTYPES)
            prototypes[rows, : near.shape[1]] = sample[near]
            sure = sample[valid[:_SURE_PROTOTYPES]]
            prototypes[rows, _NEAR_PROTOTYPES : _NEAR_PROTOTYPES + len(sure)] = sure
        return np.where(self._constraints.movable & (prototypes != own[:, None]), prototypes, np.nan)

    def rank(self, feature: Ints, value: Floats) -> Floats:
        """The share of the sample that lies below each value."""
        return self._ranks.at(feature, value)

    @cached_property
    def _ranks(self) -> Trend:
        return rank_curves(self._neighbours.sample)

    def _slides(self, own: Floats, features: Ints, count: int) -> Moves:
        """Steps along each feature's grid to both ends, closer together near the row."""
        coarse_grid, start = self._constraints.coarse_grid[features], own[:, features, None]
        top = coarse_grid.shape[1] - 1
        shares = (np.concatenate([np.arange(count) + 1, np.arange(count) + 0.5]) / count) ** _NEAR_STEPS
        placed = np.isfinite(start)
        above = np.where(placed, (coarse_grid <= start).sum(axis=2, keepdims=True), top // 2)
        below = np.where(placed, (coarse_grid < start).sum(axis=2, keepdims=True) - 1, top // 2)
        quantiles = np.concatenate([above + (top - above) * shares, below * (1 - shares)], axis=2)
        values = coarse_grid[
            np.arange(len(features))[:, None], np.clip(quantiles.round().astype(int), 0, top)
        ]
        barred = (values == start) | (
            np.sign(values - start) * self._constraints.direction[features, None] < 0
        )
        generation = np.tile(np.repeat([0, 1], count), 2 * len(features))
        return Moves(
            np.repeat(features, 4 * count), np.where(barred, np.nan, values).reshape(len(own), -1), generation
        )

    def _jumps(self, side: Ints, first: int, most: int) -> Moves:
        kinds, kind = np.unique(side, return_inverse=True)
        feature, place = self._categories
        kept = np.flatnonzero(place < most)
        values = np.array([self._promising(each).categories[kept] for each in kinds.tolist()])[kind]
        generation = (place >= first) * 1 + (place >= _MORE_CATEGORIES * first)
        return Moves(feature[kept], values, generation[kept])

    @cached_property
    def _categories(self) -> tuple[Ints, Ints]:
        """For each of the promising categories, its feature and its place among that feature's."""
        counts = [len(domain.grid) for domain in self._constraints.domains] * ~self._constraints.ordered
        feature = np.arange(len(counts)).repeat(counts)
        return feature, np.arange(len(feature)) - feature.searchsorted(feature)

    def _promising(self, side: int) -> Promising:
        if side not in self._proposals:
            sides = np.full(len(self._outputs.scores), side)
            slack = self._goal.slack(sides, self._outputs)
            valid = np.flatnonzero(self._goal.met(sides, self._outputs))
            scored = ~np.isnan(slack)
            valid = valid if len(valid) else np.argsort(-slack, kind="stable")[: len(slack) // _CLOSEST + 1]
            ranked = (self._ranked(feature, slack, scored) for feature in np.unique(self._categories[0]))
            categories = np.concatenate([np.zeros(0), *ranked])
            self._proposals[side] = Promising(valid[np.argsort(-slack[valid], kind="stable")], categories)
        return self._proposals[side]

    def _ranked(self, feature: int, slack: Floats, scored: Bools) -> Floats:
        levels, positions = self._constraints.domains[feature].grid, self._neighbours.sample[scored, feature]
        place = np.searchsorted(levels, positions) % len(levels)
        known = levels[place] == positions
        lift = np.bincount(place[known], (slack[scored] - slack[scored].mean())[known], len(levels))
        return levels[
            np.argsort(
                -lift / (np.bincount(place[known], minlength=len(levels)) + _PRIOR_ROWS), kind="stable"
            )
        ]
