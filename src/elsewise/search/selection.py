"""Which members become parents. Each pool is an array of rows x members, the most promising first."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.search.population import Members, Population
from elsewise.search.randomness import RandomStreams

# The sizes of the pools. They are small because a row has only a few generations.
_ELITE, _HOPEFUL, SINGLES = 4, 10, 12
# Shares of the best cost, the most fruitful first: a parent must leave enough to pay for one more move.
TIERS = (0.7, 0.9, 0.45, 0.8, 0.97, 0.2, 0.6)
# With no answer yet, progress is raised to this power, so that getting far all but outranks being cheap.
_URGENCY = 8
# Shrinking cannot save a parent that costs this many times the best answer.
_HOPELESS = 2


@dataclass(frozen=True)
class Selection:
    """One generation's parents for some rows."""

    population: Population
    rows: Ints
    bound: Floats
    """The loss of every row's best answer so far."""
    random: RandomStreams

    @property
    def members(self) -> Members:
        return self.population.members

    @cached_property
    def _price(self) -> Floats:
        """What the whole way would cost at each member's rate."""
        members = self.members
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(members.progress > 1e-9, members.cost / members.progress, np.inf)

    @cached_property
    def _elite(self) -> Ints:
        return self.population.top(self.members.loss, self.rows, _ELITE, varied=True)

    @cached_property
    def hopeful(self) -> Ints:
        """Invalid members that are cheap for how far they get. With no answer yet, far matters more."""
        members, bound = self.members, self.bound[self.members.owner]
        rank, lost = self._price.copy(), np.flatnonzero(np.isinf(bound))
        rank[lost] /= members.progress[lost].clip(1e-9, 1) ** _URGENCY
        rank[members.valid | (members.cost >= _HOPELESS * bound)] = np.inf
        return self.population.top(rank, self.rows, _HOPEFUL, varied=True)

    @cached_property
    def frontier(self) -> Ints:
        """For several shares of the bound, the member that gets furthest without costing more."""
        members = self.members
        share = members.cost / self.bound[members.owner]
        ranks = (
            np.where((share < tier) & ~members.valid, share * 1e-6 - members.progress, np.inf)
            for tier in TIERS
        )
        return np.column_stack([self.population.least(rank)[self.rows] for rank in ranks])

    @cached_property
    def singles(self) -> Ints:
        """Two rankings of the single changes that help: by value for cost, and by effect."""
        members = self.members
        useful = (members.size == 1) & np.isfinite(self._price)
        affordable = useful & (members.cost < self.bound[members.owner])
        ranks = np.where(useful, self._price, np.inf), np.where(affordable, -members.progress, np.inf)
        return np.stack([self.population.top(r, self.rows, SINGLES, varied=True) for r in ranks], axis=1)

    @cached_property
    def worth(self) -> Floats:
        """Rows x features: how far each feature gets alone."""
        return self.population.alone(self.members.progress, 1e-3)[self.rows, None]

    def pick(self, purpose: str, count: int, *pools: Ints) -> list[Ints]:
        """Members of each ranked pool, the first most often."""
        share, across = self.random.uniform(purpose, count) ** 2, np.arange(len(self.rows))[:, None]
        sizes = (self.population.is_bred(pool).sum(axis=1, keepdims=True) for pool in pools)
        return [pool[across, (share * size).astype(int)] for pool, size in zip(pools, sizes, strict=True)]

    def parents(self, purpose: str, count: int, elite_share: float) -> Ints:
        elite, hopeful = self.pick(purpose, count, self._elite, self.hopeful)
        prefer_elite = (np.arange(count) < elite_share * count) | ~self.population.is_bred(hopeful)
        return np.where(prefer_elite & self.population.is_bred(elite), elite, hopeful)
