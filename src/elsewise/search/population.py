"""Every candidate that has been scored, and the choice of parents among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.problem import Evaluations, Problem
from elsewise.search.randomness import Keys

# Progress is clipped, since a row that starts by the cut-off would make any change look enormous.
_LEAST_PROGRESS, _MOST_PROGRESS = -1, 20
# So many times the wanted number of members are looked at to find ones that change different features.
_VARIETY = 4
# Room is made for so many times the members, so that a generation rarely copies the earlier ones.
_GROWTH = 4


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

    def __len__(self) -> int:
        return len(self.owner)

    def __getitem__(self, span: slice) -> "Members":
        return Members(*(array[span] for array in vars(self).values()))

    def __setitem__(self, span: slice, others: "Members") -> None:
        for name, array in vars(self).items():
            array[span] = getattr(others, name)

    def with_room(self, count: int) -> "Members":
        """These, followed by unset places up to `count`."""
        room = Members(*(np.empty((count, *array.shape[1:]), array.dtype) for array in vars(self).values()))
        room[: len(self)] = self
        return room


class Population:
    """All rows' members. Member `r` is row `r` unchanged, and stands in wherever a row has no other."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.rows = np.arange(len(problem.space.origin))
        unchanged = Candidates(self.rows, np.full(problem.space.origin.shape, KEEP))
        self.members = self._described(unchanged, np.zeros(len(self.rows)), problem.own)
        self._room, self._by_key = self.members, np.argsort(self.members.key)
        self._slots: Ints = self.rows[:, None]
        """Each row's members in the order of their birth, filled up with the row itself."""
        self._counts = np.ones(len(self.rows), int)

    def admit(self, children: Candidates, bound: Floats | None = None) -> None:
        """Score, in one call, those repaired children that are new and cost less than their row's bound."""
        cost = np.add(*self.problem.cost.parts(children))
        hopeful = np.flatnonzero(children.sizes > 0 if bound is None else cost < bound[children.owner])
        keys, first = _distinct(children.keys()[hopeful])
        chosen = np.sort(hopeful[first[self.members.key[self._nearest(keys)] != keys]])
        if len(chosen):
            chosen = chosen[np.argsort(children.owner[chosen], kind="stable")]
            children = children[chosen]
            self._add(self._described(children, cost[chosen], self.problem.fitness(children)))

    def find(self, candidates: Candidates) -> Ints:
        """The member that equals each candidate. All must have been admitted."""
        return self._nearest(candidates.keys())

    def knows(self, candidates: Candidates) -> Bools:
        """Whether each candidate has been admitted."""
        keys = candidates.keys()
        return np.asarray(self.members.key[self._nearest(keys)] == keys)

    def best(self) -> Ints:
        return self.least(self.members.loss)

    def least(self, rank: Floats) -> Ints:
        """For each row, the member of lowest rank."""
        return np.asarray(self._slots[self.rows, rank[self._slots].argmin(axis=1)])

    def top(self, rank: Floats, rows: Ints, count: int, *, varied: bool = False) -> Ints:
        """Rows x `count` members of lowest finite rank; if `varied`, each changes other features."""
        spare = _VARIETY * count if varied else count
        slots = _widened(self._slots[rows, : self._counts[rows].max(initial=0)], rows, spare)
        across = np.arange(len(rows))[:, None]
        top = slots[across, np.argsort(rank[slots], axis=1, kind="stable")[:, :spare]]
        useless = np.isinf(rank[top])
        if varied:
            useless |= _repeated(self.members.shape[top])
        top = np.where(useless, rows[:, None], top)
        return np.asarray(top[across, np.argsort(useless, axis=1, kind="stable")[:, :count]])

    def alone(self, figure: Floats, least: float) -> Floats:
        """Rows x features: the highest figure among the members that change only that feature."""
        members, highest = self.members, np.full(self.problem.space.origin.shape, least)
        single = np.flatnonzero(members.size == 1)
        cell = members.owner[single] * self.problem.space.origin.shape[1] + members.first[single]
        np.maximum.at(highest.reshape(-1), cell, figure[single])
        return highest

    def is_bred(self, members: Ints) -> Bools:
        """False for the unchanged rows that stand in for no member."""
        return members >= len(self.rows)

    def _nearest(self, keys: Keys) -> Ints:
        """The member with each key, or some other where there is none."""
        return self._by_key.take(self.members.key.searchsorted(keys, sorter=self._by_key), mode="wrap")

    def _described(self, candidates: Candidates, cost: Floats, evaluations: Evaluations) -> Members:
        # A row that starts exactly on the cut-off still has some way to go.
        start = np.minimum(self.problem.own.slack[candidates.owner], -np.finfo(float).tiny)
        with np.errstate(over="ignore", invalid="ignore"):
            progress = np.fmin(np.fmax(1 - evaluations.slack / start, _LEAST_PROGRESS), _MOST_PROGRESS)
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
        """They come in the order of their rows."""
        start, end, order = len(self.members), len(self.members) + len(new), np.arange(len(new))
        if end > len(self._room):
            self._room = self.members.with_room(_GROWTH * end)
        self._room[start:end] = new
        self.members = self._room[:end]
        # A stable sort merges two sorted runs in one pass.
        runs = np.concatenate([self._by_key, start + new.key.argsort()])
        self._by_key = runs[self.members.key[runs].argsort(kind="stable")]
        place = self._counts[new.owner] + order - new.owner.searchsorted(new.owner)
        self._counts += np.bincount(new.owner, minlength=len(self.rows))
        self._slots = _widened(self._slots, self.rows, self._counts.max())
        self._slots[new.owner, place] = start + order


def _widened(slots: Ints, rows: Ints, width: int) -> Ints:
    lacking = width - slots.shape[1]
    return np.concatenate([slots, rows[:, None].repeat(lacking, axis=1)], axis=1) if lacking > 0 else slots


def _distinct(keys: Keys) -> tuple[Keys, Ints]:
    """Like `np.unique` with `return_index`, whose stable sort takes three times as long."""
    order = keys.argsort()
    keys, begins = keys[order], np.ones(len(keys), bool)
    begins[1:] = keys[1:] != keys[:-1]
    return keys[begins], np.minimum.reduceat(order, np.flatnonzero(begins))


def _repeated(keys: Keys) -> Bools:
    """Whether each key stands further left too. Its last bits give way to its place, which sorts along."""
    bits = keys.shape[1].bit_length()
    ordered = np.sort(keys >> bits << bits | np.arange(keys.shape[1], dtype=np.uint64), axis=1)
    repeated, later = np.zeros(keys.shape, bool), ordered[:, 1:]
    repeated[np.arange(len(keys))[:, None], later & (2**bits - 1)] = later >> bits == ordered[:, :-1] >> bits
    return repeated
