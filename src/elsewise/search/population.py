"""Every candidate that has been scored, and the choice of parents among them."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.problem import Evaluations, Problem
from elsewise.search.randomness import Keys

# Progress is clipped, since a row that starts by the cut-off would make any change look enormous.
_PROGRESS_RANGE = -1, 20
# So many times the wanted number of members are looked at to find ones that change different features.
_VARIETY = 4


@dataclass(frozen=True)
class Members:
    """Scored candidates, one entry of each array for each."""

    owner: Ints
    genes: Floats
    key: Keys
    shape: Keys
    size: Ints
    first: Ints
    """The first feature that it changes."""
    cost: Floats
    loss: Floats
    """Fitness, lower being fitter: the cost and the regret of a valid member, else infinity."""
    progress: Floats
    """0 where the row starts and 1 at the cut-off."""
    padded: Bools
    scores: Floats
    decision: Ints

    @property
    def valid(self) -> Bools:
        return np.isfinite(self.loss)

    def candidates(self, chosen: Any) -> Candidates:
        return Candidates(self.owner[chosen], self.genes[chosen])

    def __add__(self, other: "Members") -> "Members":
        names = (field.name for field in fields(self))
        return Members(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))


class Population:
    """All rows' members. Member `r` is row `r` unchanged, and stands in wherever a row has no other."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.rows = np.arange(len(problem.space.origin))
        unchanged = Candidates(self.rows, np.full(problem.space.origin.shape, KEEP))
        self.members = self._described(unchanged, np.zeros(len(self.rows)), problem.own)
        self._slots: Ints = self.rows[:, None]

    def admit(self, children: Candidates, bound: Floats | None = None) -> None:
        """Score, in one call, those repaired children that are new and cost less than their row's bound."""
        cost = np.add(*self.problem.cost.parts(children))
        hopeful = np.flatnonzero(children.sizes > 0 if bound is None else cost < bound[children.owner])
        keys, first = np.unique(children.keys()[hopeful], return_index=True)
        known = np.sort(self.members.key)
        new = known[np.searchsorted(known, keys) % len(known)] != keys
        chosen = np.sort(hopeful[first[new]])
        if len(chosen):
            chosen = chosen[np.argsort(children.owner[chosen], kind="stable")]
            children = children[chosen]
            self._add(self._described(children, cost[chosen], self.problem.fitness(children)))

    def find(self, candidates: Candidates) -> Ints:
        """The member that equals each candidate. All must have been admitted."""
        order = np.argsort(self.members.key)
        return order[np.searchsorted(self.members.key[order], candidates.keys())]

    def best(self) -> Ints:
        return self.least(self.members.loss)

    def least(self, rank: Floats) -> Ints:
        """For each row, the member of lowest rank."""
        return np.asarray(self._slots[self.rows, rank[self._slots].argmin(axis=1)])

    def top(self, rank: Floats, rows: Ints, count: int, *, varied: bool = False) -> Ints:
        """Rows x `count` members of lowest finite rank; if `varied`, each changes other features."""
        spare = _VARIETY * count if varied else count
        slots = np.concatenate([self._slots[rows], np.repeat(rows[:, None], spare, axis=1)], axis=1)
        top = np.take_along_axis(slots, np.argsort(rank[slots], axis=1, kind="stable")[:, :spare], axis=1)
        useless = np.isinf(rank[top])
        if varied:
            shape = self.members.shape[top]
            useless |= (shape[:, :, None] == shape[:, None, :]).argmax(axis=2) < np.arange(spare)
        top = np.where(useless, rows[:, None], top)
        return np.take_along_axis(top, np.argsort(useless, axis=1, kind="stable")[:, :count], axis=1)

    def alone(self, figure: Floats, least: float) -> Floats:
        """Rows x features: the highest figure among the members that change only that feature."""
        members, highest = self.members, np.full(self.problem.space.origin.shape, least)
        single = np.flatnonzero(members.size == 1)
        np.maximum.at(highest, (members.owner[single], members.first[single]), figure[single])
        return highest

    def is_bred(self, members: Ints) -> Bools:
        """False for the unchanged rows that stand in for no member."""
        return members >= len(self.rows)

    def _described(self, candidates: Candidates, cost: Floats, evaluations: Evaluations) -> Members:
        # A row that starts exactly on the cut-off still has some way to go.
        start = np.minimum(self.problem.own.slack[candidates.owner], -np.finfo(float).tiny)
        with np.errstate(over="ignore", invalid="ignore"):
            progress = np.clip(np.nan_to_num(1 - evaluations.slack / start, nan=-1), *_PROGRESS_RANGE)
        return Members(
            owner=candidates.owner,
            genes=candidates.genes,
            key=candidates.keys(),
            shape=candidates.shapes(),
            size=candidates.sizes,
            first=np.append(candidates.cells.feature, 0)[np.cumsum(candidates.sizes) - candidates.sizes],
            cost=cost,
            loss=np.where(evaluations.valid, cost + evaluations.regret, np.inf),
            progress=np.where(evaluations.valid, np.maximum(progress, 1), progress * (candidates.sizes > 0)),
            padded=np.zeros(len(cost), bool) if evaluations.padded is None else evaluations.padded,
            scores=evaluations.outputs.scores,
            decision=evaluations.outputs.decisions,
        )

    def _add(self, new: Members) -> None:
        order = np.arange(len(new.owner))
        place = order - np.searchsorted(new.owner, new.owner)
        slots = np.repeat(self.rows[:, None], place.max() + 1, axis=1)
        slots[new.owner, place] = len(self.members.owner) + order
        self._slots = np.concatenate([self._slots, slots], axis=1)
        self.members += new
