"""Crossover and mutation. Children are arrays of rows x children x features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.problem import Moves
from elsewise.search.selection import SINGLES, TIERS, Selection


@dataclass(frozen=True)
class Breeder(Selection):
    """One generation's children for some rows."""

    moves: Moves

    def children(self, count: int) -> Floats:
        shares = (
            (self._stack, 4),
            (self._rescale, 3),
            (self._cross, 2),
            (self._revert, 2),
            (self._jiggle, 2),
            (self._exchange, 2),
            (self._spend, 3),
            (self._retune, 1),
        )
        whole = sum(share for _, share in shares)
        return np.concatenate([breed(max(count * share // whole, 1)) for breed, share in shares], axis=1)

    def rescue(self, count: int) -> Floats:
        """More children for rows that have no answer, whose search has no bound to steer by."""
        again = replace(self, random=self.random.fork("rescue"))
        return np.concatenate([again._exchange(count), again._retune(count), self._from_prototypes()], axis=1)

    def _from_prototypes(self) -> Floats:
        """The space's prototypes, whole and cut down to their most telling changes."""
        prototypes = self.population.problem.space.prototypes(self.rows)
        sizes = np.array([2, 3, 5, 8, prototypes.shape[2]])
        copies = np.repeat(prototypes, len(sizes), axis=1)
        return self._trim(copies, np.tile(sizes, prototypes.shape[1])[:, None], "prototypes")

    def within_limits(self, genes: Floats) -> Candidates:
        """Cut children down to the most changes allowed, and shrink those that cost too much to win."""
        problem = self.population.problem
        if problem.space.most_changes < genes.shape[2]:
            genes = self._trim(genes, problem.space.most_changes, "most")
        children = Candidates.of(self.rows, genes)
        fixed, sliding = problem.cost.parts(children)
        share = 1 - 0.3 * self.random.uniform("share", genes.shape[1]).reshape(-1) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            room = (self.bound[children.owner] - fixed) / sliding
        # Shrunk to a sliver, a child keeps too little of what made it promising.
        over = np.flatnonzero((room <= 1) & (room > 0.2))
        origin = problem.space.origin[children.owner[over]]
        children.genes[over] = slide(children.genes[over], origin, (room * share)[over, None])
        return Candidates(children.owner, children.genes)[room > 0.2]

    @cached_property
    def _origin(self) -> Floats:
        return self.population.problem.space.origin[self.rows, None]

    # Crossover

    def _stack(self, count: int) -> Floats:
        """Add helpful single changes to a parent, or to nothing, until together they should suffice."""
        members = self.members
        base = np.where(np.arange(count) % 4 < 2, self.rows[:, None], self.pick(self.hopeful, "base", count))
        singles = self.singles[:, np.arange(count) % 2]
        shuffled = (np.arange(SINGLES) + 1) * self.random.factor("order", 3, count, SINGLES)
        singles = np.take_along_axis(singles, shuffled.argsort(axis=2), axis=2)
        genes, reached = members.genes[base], members.progress[base]
        needed = 1.2 * self.random.factor("needed", 1.35, count)
        for single in np.moveaxis(singles, 2, 0):
            short = np.nonzero(reached < needed)
            if not len(short[0]):
                break
            parent, added = genes[short], members.genes[single[short]]
            fresh = np.isnan(parent) & ~np.isnan(added)
            genes[short] = np.where(fresh, added, parent)
            reached[short] += members.progress[single[short]] * fresh.any(axis=1)
        return slide(genes, self._origin, np.minimum(needed / np.maximum(reached, 1e-9), 1)[..., None])

    def _cross(self, count: int) -> Floats:
        """Each gene from either of two parents, a change being favoured over none."""
        mother = self.members.genes[self.parents("mother", count, 0.6)]
        father = self.members.genes[self.parents("father", count, 0.3)[:, ::-1]]
        draw = self.random.uniform("cross", *mother.shape[1:])
        from_father = np.where(np.isnan(mother), draw < 0.8, draw < np.where(np.isnan(father), 0.2, 0.5))
        return np.where(from_father, father, mother)

    # Mutation

    def _rescale(self, count: int) -> Floats:
        """Stretch or shrink all changes to where a straight line would meet the cut-off."""
        parents = self.parents("rescaled", count, 0.4)
        factor = self.random.factor("rescale", 1.3, count) / np.clip(self.members.progress[parents], 0.2, 5)
        return slide(self.members.genes[parents], self._origin, factor[..., None])

    def _jiggle(self, count: int) -> Floats:
        """Trade some of one change for more of another."""
        genes = self.members.genes[self.parents("jiggled", count, 0.75)]
        reach = self.random.uniform("reach", count, 1)
        return slide(genes, self._origin, self.random.factor("jiggle", 3, *genes.shape[1:]) ** reach)

    def _revert(self, count: int) -> Floats:
        """Undo a change, or up to two thirds of many."""
        parents = self.parents("reverted", count, 1)
        size = self.members.size[parents]
        kept = np.minimum(size - 1, np.ceil(size * (1 - self.random.uniform("undo", count) * 2 / 3)))
        return self._trim(self.members.genes[parents], kept[..., None], "revert")

    def _exchange(self, count: int) -> Floats:
        """Put a helpful single change in place of one of a parent's."""
        parents = self.parents("exchanged", count, 0.5)
        genes = self._trim(self.members.genes[parents], self.members.size[parents, None] - 1, "exchange")
        pools = (self.pick(self.singles[:, pool], "exchanged for", count) for pool in (0, 1))
        added = self.members.genes[np.where(np.arange(count) % 2, *pools)]
        return np.where(np.isnan(added), genes, added)

    def _retune(self, count: int) -> Floats:
        """Give one of a parent's changes another value."""
        genes = self.members.genes[self.parents("retuned", count, 0.5)]
        feature = np.where(np.isnan(genes), -1, self.random.uniform("retune", *genes.shape[1:])).argmax(
            axis=2
        )
        first, end = (np.searchsorted(self.moves.feature, feature, side) for side in ("left", "right"))
        onward = self.random.uniform("value", count) ** 1.5 * (end - first)
        move = np.minimum(first + onward, end - 1).astype(int)
        value = np.take_along_axis(self.moves.value[self.rows], move, axis=1)
        np.put_along_axis(genes, feature[..., None], np.where(end > first, value, KEEP)[..., None], axis=2)
        return genes

    def _spend(self, count: int) -> Floats:
        """Spend what a parent has left below the bound on one random move."""
        members, problem = self.members, self.population.problem
        parents = self.frontier[:, np.arange(count) % len(TIERS)]
        genes = members.genes[parents]
        added = with_random_moves(
            np.full(genes.shape, KEEP), self.moves, self.rows, self.random.uniform("move", count)
        )
        fixed, sliding = (
            part.reshape(parents.shape) for part in problem.cost.parts(Candidates.of(self.rows, added))
        )
        left = self.bound[self.rows, None] - members.cost[parents] - fixed
        share = np.clip(left / np.maximum(sliding, 1e-12), 0, 1) * (
            1 - self.random.uniform("spent", count) ** 2
        )
        added = slide(added, self._origin, share[..., None])
        further = genes + added - self._origin
        return np.where(np.isnan(added), genes, np.where(np.isnan(further), added, further))

    def _trim(self, genes: Floats, kept: Ints | Floats | int, purpose: str) -> Floats:
        """Keep that many changes, more often those that do much alone."""
        merit = self.worth**0.5 * self.random.factor(purpose, 4, *genes.shape[1:])
        place = np.where(np.isnan(genes), np.inf, -merit).argsort(axis=2).argsort(axis=2)
        return np.where(place < kept, genes, KEEP)


def slide(genes: Floats, origin: Floats, factor: Floats) -> Floats:
    """Multiply the length of every change that can slide."""
    # A gene may be infinite, as the one for a missing value is.
    with np.errstate(invalid="ignore"):
        slid = origin + (genes - origin) * factor
    return np.where(np.isnan(slid), genes, slid)


def with_random_moves(genes: Floats, moves: Moves, rows: Ints, draw: Floats) -> Floats:
    """Give each candidate one of the moves that its row has."""
    values = moves.value[rows]
    available = np.argsort(np.isnan(values), axis=1, kind="stable")
    count = (~np.isnan(values)).sum(axis=1, keepdims=True)
    move = np.take_along_axis(available, (draw * count).astype(int), axis=1)
    value = np.take_along_axis(values, move, axis=1)
    np.put_along_axis(genes, moves.feature[move][..., None], value[..., None], axis=2)
    return genes
