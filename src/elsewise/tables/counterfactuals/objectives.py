"""What makes one valid answer better than another."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from elsewise.arrays import Floats
from elsewise.errors import ElsewiseError, suggest
from elsewise.search.candidates import Candidates
from elsewise.search.importance import change_rates, needed_rates
from elsewise.search.population import Population
from elsewise.search.problem import Cost
from elsewise.tables.counterfactuals.space import TableSpace
from elsewise.tables.data.features import Category

# Models are erratic on categories that few rows have, and such an answer helps nobody. Below this share
# a category is charged up to this many further change penalties.
_RARE, _RARE_PENALTIES = 0.01, 10
# A further answer leans away from features that earlier ones used.
_REUSE = 0.25
_BINS = 10
# In a long-tailed column a huge move is a small share of the range, so this much of an effort is by rank.
_RANK = 0.5
# Advice to be better than nearly everyone helps nobody. Going to the very end of a column's outer tenth
# costs this much more, and its last few percent this much again: a further change is better than those.
_TAIL, _TAIL_EFFORT, _EXTREME_EFFORT = 0.1, 1.0, 5.0
# Further change penalties for each change of robust advice: short advice is followed, and is steadier.
_FEWER = 5
# The charge for a change whose gain does not show among real rows: more than a change of category.
_DOUBT = 2.0
# The charge for changing a feature that is not what holds the row back.
_ASIDE = 0.5


@dataclass(frozen=True)
class Distance:
    """The weighted sum of |change| / range over numbers, plus 1 for each changed category."""

    space: TableSpace

    def parts(self, candidates: Candidates) -> tuple[Floats, Floats]:
        cells, policy = candidates.cells, self.space.constraints.policy
        jumps, slides = self._per_cell(candidates)
        share = self.space.constraints.shares(cells.feature, cells.value)
        jumps += policy.change_penalty * (1 + _RARE_PENALTIES * np.maximum(1 - share / _RARE, 0))
        # Too little to outweigh any real difference: of two equal answers, the commoner wins.
        jumps += 1e-9 * (1 - share)
        if self.space.taken.size:
            used = np.asarray(self.space.taken.any(axis=1))
            jumps += _REUSE * used[candidates.owner[cells.candidate], cells.feature]
        return candidates.total(jumps), candidates.total(slides)

    def plain(self, candidates: Candidates) -> Floats:
        """The cost as it is reported, without what only steers the search."""
        return candidates.total(np.add(*self._per_cell(candidates)))

    def _per_cell(self, candidates: Candidates) -> tuple[Floats, Floats]:
        cells, constraints = candidates.cells, self.space.constraints
        length = np.abs(cells.value - self.space.origin[candidates.owner[cells.candidate], cells.feature])
        slides, weight = np.isfinite(length), constraints.weight[cells.feature]
        return np.where(slides, 0, weight), np.where(
            slides, length / constraints.scale[cells.feature] * weight, 0
        )


@dataclass(frozen=True)
class LeastCost:
    """The least distance, with a penalty for each change."""

    def cost(self, space: TableSpace) -> Cost:
        return Distance(space)

    def regret(self, support: Floats) -> Floats:
        return np.zeros(len(support))

    def importance(self, population: Population, answers: Any, space: TableSpace) -> Floats:
        return needed_rates(population, answers)


@dataclass(frozen=True)
class Robust(LeastCost):
    """The least effort among the answers that go with the model's trend and have room beyond the cut-off."""

    def cost(self, space: TableSpace) -> Cost:
        return _Effort(space)


@dataclass(frozen=True)
class _Effort(Distance):
    """Like the distance, but a number's move also counts by the share of rows that it passes."""

    def parts(self, candidates: Candidates) -> tuple[Floats, Floats]:
        jumps, slides = super().parts(candidates)
        space, cells = self.space, candidates.cells
        owner, weight = candidates.owner[cells.candidate], space.constraints.weight[cells.feature]
        old, start = space.own[owner, cells.feature], self._own_ranks[owner, cells.feature]
        rank = space.proposals.rank(cells.feature, cells.value)
        outward = np.maximum(
            np.abs(rank - 0.5) - np.maximum(0.5 - _TAIL, (start - 0.5) * np.sign(rank - 0.5)), 0
        )
        depth = (outward / _TAIL) ** 2
        passed = np.abs(rank - start) + _TAIL_EFFORT * depth + _EXTREME_EFFORT * depth**3
        sliding = np.isfinite(cells.value + old) & space.constraints.ordered[cells.feature]
        penalty = _FEWER * space.constraints.policy.change_penalty * candidates.sizes
        if space.robustness:
            doubt = space.robustness.doubt(cells, old, space.lifts(owner, cells))
            aside = weight * (1 - space.handicaps[owner, cells.feature])
            penalty += candidates.total(_DOUBT * doubt + _ASIDE * aside)
        return jumps + penalty, slides * (1 - _RANK) + _RANK * candidates.total(passed * sliding * weight)

    @cached_property
    def _own_ranks(self) -> Floats:
        return self.space.proposals.rank(np.indices(self.space.own.shape)[1], self.space.own)


@dataclass(frozen=True)
class Similarity:
    """The fitness of Piccinini et al.: a weighted sum of three terms.

    They are the cosine similarity of the scaled numbers, the Jaccard similarity of the categories, and
    `1 - |t - p| / max(t, 1 - t)` for the wanted class's probability `p` and the `wanted` probability `t`.
    """

    numbers: float = 1.0
    categories: float = 1.0
    prediction: float = 1.0
    wanted: float = 1.0

    def __post_init__(self) -> None:
        if not (min(self.numbers, self.categories, self.prediction) >= 0 and 0 <= self.wanted <= 1):
            raise ElsewiseError(f"{self} needs weights of 0 or more, and wanted from 0 to 1.")

    def cost(self, space: TableSpace) -> Cost:
        return _Unlikeness(space, self)

    def regret(self, support: Floats) -> Floats:
        return np.asarray(self.prediction * np.abs(self.wanted - support) / max(self.wanted, 1 - self.wanted))

    def importance(self, population: Population, answers: Any, space: TableSpace) -> Floats:
        """How often a feature differs, over its number of values, with numbers in at most ten bins."""
        features = space.constraints.features
        values = [
            len(f.categories) if isinstance(f, Category) else min(len(f.quantiles), _BINS) for f in features
        ]
        return np.asarray(change_rates(population, answers) / np.array(values))


@dataclass(frozen=True)
class _Unlikeness:
    """One minus each similarity, so that lower is fitter."""

    space: TableSpace
    weights: Similarity

    def parts(self, candidates: Candidates) -> tuple[Floats, Floats]:
        cells, constraints = candidates.cells, self.space.constraints
        old = self._own[candidates.owner[cells.candidate], cells.feature]
        numeric = np.isfinite(
            cells.value - self.space.origin[candidates.owner[cells.candidate], cells.feature]
        )
        new = np.where(
            numeric, (cells.value - self._floor[cells.feature]) / constraints.scale[cells.feature], old
        )
        square = (self._own**2).sum(axis=1)[candidates.owner]
        dot, new_square = (
            square + candidates.total(old * (new - old)),
            square + candidates.total(new**2 - old**2),
        )
        cosine = np.minimum(dot / np.maximum(np.sqrt(np.maximum(square * new_square, 0)), 1e-12), 1)
        jumps = candidates.total(1.0 * ~numeric)
        count = np.maximum(np.isnan(self.space.origin).sum(axis=1), 1)[candidates.owner]
        # Cosine is blind to length. A trace of distance keeps the nearer of two equal candidates ahead.
        turned = (1 - cosine) * (jumps < candidates.sizes) + 1e-6 * candidates.total(np.abs(new - old))
        return self.weights.categories * 2 * jumps / (count + jumps), self.weights.numbers * turned

    @cached_property
    def _floor(self) -> Floats:
        return np.array(
            [getattr(feature, "quantiles", [0])[0] for feature in self.space.constraints.features]
        )

    @cached_property
    def _own(self) -> Floats:
        return np.asarray(np.nan_to_num((self.space.origin - self._floor) / self.space.constraints.scale))


Objective = LeastCost | Similarity
OBJECTIVES: dict[str, Objective] = {"robust": Robust(), "cost": LeastCost(), "similarity": Similarity()}


def objective_of(objective: str | Objective) -> Objective:
    if isinstance(objective, Objective):
        return objective
    if objective not in OBJECTIVES:
        raise ElsewiseError(f"There is no objective {objective!r}. {suggest(objective, OBJECTIVES)}")
    return OBJECTIVES[objective]
