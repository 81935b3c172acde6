"""Crossover and mutation. Children are arrays of rows x children x features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.search.candidates import KEEP, Candidates
from elsewise.search.problem import Moves
from elsewise.search.selection import SINGLES, TIERS, Selection

# Each operator's share of the children, and of its parents the share that are already valid. Stacking finds
# most first answers; undoing a change only makes sense on a valid parent.
_SHARES = {
    "stack": 4,
    "rescale": 3,
    "cross": 2,
    "revert": 2,
    "jiggle": 2,
    "exchange": 2,
    "spend": 3,
    "retune": 1,
}
_ELITE_SHARE = {
    "mother": 0.6,
    "father": 0.3,
    "rescaled": 0.4,
    "jiggled": 0.75,
    "reverted": 1,
    "exchanged": 0.5,
    "retuned": 0.5,
}
# The most by which chance multiplies a quantity: enough to reorder near ties, and to straddle a cut-off.
_ORDER_NOISE, _MERIT_NOISE, _JIGGLE, _NEED_NOISE, _RESCALE_NOISE = 3, 4, 3, 1.35, 1.3
# Changes overlap in their effect, so a stack aims a fifth beyond the cut-off.
_OVERSHOOT = 1.2
# A straight line says little about a parent that gets under a fifth of the way, or five times too far.
_LINEAR_PROGRESS = 0.2, 5
# A child that costs too much is shrunk to up to 30% below the bound, so that it would be a real gain. Shrunk
# to under a fifth of its length, it would keep too little of what made it promising.
_UNDERCUT, _SLIVER = 0.3, 0.2
# The chance of a father's gene where only he has a change, and where only the mother has one.
_INHERIT_CHANGE, _INHERIT_KEEP = 0.8, 0.2
# Prototypes are cut down to these numbers of changes, which span what people can act on.
_PROTOTYPE_SIZES = 2, 3, 5, 8
# A feature's moves are listed with the likeliest first, so a power above 1 favours those.
_EARLY_MOVES = 1.5
# Undoing at most this share of many changes reaches a small answer in a few generations.
_MOST_UNDONE = 2 / 3


@dataclass(frozen=True)
class Breeder(Selection):
    """One generation's children for some rows."""

    moves: Moves

    def children(self, count: int) -> Floats:
        counts = {name: max(count * share // sum(_SHARES.values()), 1) for name, share in _SHARES.items()}
        return np.concatenate([getattr(self, f"_{name}")(counts[name]) for name in counts], axis=1)

    def _parents(self, purpose: str, count: int) -> Ints:
        return self.parents(purpose, count, _ELITE_SHARE[purpose])

    def rescue(self, count: int) -> Floats:
        """More children for rows that have no answer, whose search has no bound to steer by."""
        again = replace(self, random=self.random.fork("rescue"))
        return np.concatenate([again._exchange(count), again._retune(count), self._from_prototypes()], axis=1)

    def _from_prototypes(self) -> Floats:
        """The space's prototypes, whole and cut down to their most telling changes."""
        prototypes = self.population.problem.space.prototypes(self.rows)
        sizes = np.array([*_PROTOTYPE_SIZES, prototypes.shape[2]])
        copies = np.repeat(prototypes, len(sizes), axis=1)
        return self._trim(copies, np.tile(sizes, prototypes.shape[1])[:, None], "prototypes")

    def within_limits(self, genes: Floats) -> Candidates:
        """Cut children down to the most changes allowed, and shrink those that cost too much to win."""
        problem = self.population.problem
        if problem.space.most_changes < genes.shape[2]:
            genes = self._trim(genes, problem.space.most_changes, "most")
        children = Candidates.of(self.rows, genes)
        fixed, sliding = problem.cost.parts(children)
        share = 1 - _UNDERCUT * self.random.uniform("share", genes.shape[1]).reshape(-1) ** 2
        with np.errstate(divide="ignore", invalid="ignore"):
            room = (self.bound[children.owner] - fixed) / sliding
        cells = children.cells
        value, over = cells.value.copy(), np.flatnonzero((room <= 1)[cells.candidate])
        child = cells.candidate[over]
        origin = problem.space.origin[children.owner[child], cells.feature[over]]
        value[over] = slide(value[over], origin, (room * share)[child])
        shrunk = Candidates.from_cells(children.owner, replace(cells, value=value), children.width)
        return shrunk[np.flatnonzero(room > _SLIVER)]

    @cached_property
    def _origin(self) -> Floats:
        return self.population.problem.space.origin[self.rows, None]

    # Crossover

    def _stack(self, count: int) -> Floats:
        """Add helpful single changes to a parent, or to nothing, until together they should suffice."""
        members = self.members
        base = np.where(np.arange(count) % 4 < 2, self.rows[:, None], *self.pick("base", count, self.hopeful))
        shuffled = (np.arange(SINGLES) + 1) * self.random.factor("order", _ORDER_NOISE, count, SINGLES)
        singles = np.take_along_axis(self.singles[:, np.arange(count) % 2], shuffled.argsort(axis=2), axis=2)
        genes, reached = members.genes[base], members.progress[base]
        needed = _OVERSHOOT * self.random.factor("needed", _NEED_NOISE, count)
        row, child = np.nonzero(reached < needed)
        for turn in range(SINGLES):
            single = singles[row, child, turn]
            feature = members.first[single]
            fresh = np.isnan(genes[row, child, feature]) & self.population.is_bred(single)
            at, single, feature = (row[fresh], child[fresh]), single[fresh], feature[fresh]
            genes[*at, feature] = members.genes[single, feature]
            reached[at] += members.progress[single]
            short = reached[row, child] < needed[row, child]
            if not len(row := row[short]):
                break
            child = child[short]
        return slide(genes, self._origin, np.minimum(needed / np.maximum(reached, 1e-9), 1)[..., None])

    def _cross(self, count: int) -> Floats:
        """Each gene from either of two parents, a change being favoured over none."""
        mother = self.members.genes[self._parents("mother", count)]
        father = self.members.genes[self._parents("father", count)[:, ::-1]]
        draw = self.random.uniform("cross", *mother.shape[1:])
        from_father = np.where(
            np.isnan(mother), draw < _INHERIT_CHANGE, draw < np.where(np.isnan(father), _INHERIT_KEEP, 0.5)
        )
        return np.where(from_father, father, mother)

    # Mutation

    def _rescale(self, count: int) -> Floats:
        """Stretch or shrink all changes to where a straight line would meet the cut-off."""
        parents = self._parents("rescaled", count)
        factor = self.random.factor("rescale", _RESCALE_NOISE, count) / np.clip(
            self.members.progress[parents], *_LINEAR_PROGRESS
        )
        return slide(self.members.genes[parents], self._origin, factor[..., None])

    def _jiggle(self, count: int) -> Floats:
        """Trade some of one change for more of another."""
        genes = self.members.genes[self._parents("jiggled", count)]
        reach = self.random.uniform("reach", count, 1)
        return slide(genes, self._origin, self.random.factor("jiggle", _JIGGLE, *genes.shape[1:]) ** reach)

    def _revert(self, count: int) -> Floats:
        """Undo a change, or up to two thirds of many."""
        parents = self._parents("reverted", count)
        size = self.members.size[parents]
        kept = np.minimum(size - 1, np.ceil(size * (1 - self.random.uniform("undo", count) * _MOST_UNDONE)))
        return self._trim(self.members.genes[parents], kept[..., None], "revert")

    def _exchange(self, count: int) -> Floats:
        """Put a helpful single change in place of one of a parent's."""
        parents = self._parents("exchanged", count)
        genes = self._trim(self.members.genes[parents], self.members.size[parents, None] - 1, "exchange")
        pools = self.pick("exchanged for", count, *self.singles.swapaxes(0, 1))
        added = self.members.genes[np.where(np.arange(count) % 2, *pools)]
        return np.where(np.isnan(added), genes, added)

    def _retune(self, count: int) -> Floats:
        """Give one of a parent's changes another value."""
        genes = self.members.genes[self._parents("retuned", count)]
        feature = np.where(np.isnan(genes), -1, self.random.uniform("retune", *genes.shape[1:])).argmax(
            axis=2
        )
        first, end = (np.searchsorted(self.moves.feature, feature, side) for side in ("left", "right"))
        onward = self.random.uniform("value", count) ** _EARLY_MOVES * (end - first)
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
        merit = np.sqrt(self.worth) * self.random.factor(purpose, _MERIT_NOISE, *genes.shape[1:])
        rank = np.where(np.isnan(genes), np.inf, -merit)
        last = np.broadcast_to(np.minimum(kept, genes.shape[2]).astype(int) - 1, (*genes.shape[:2], 1))
        worst_kept = np.where(last < 0, -np.inf, np.take_along_axis(np.sort(rank), last.clip(0), axis=2))
        return np.where(rank <= worst_kept, genes, KEEP)


def slide(genes: Floats, origin: Floats, factor: Floats) -> Floats:
    """Multiply the length of every change that can slide."""
    # A gene may be infinite, as the one for a missing value is.
    with np.errstate(invalid="ignore"):
        slid = genes - origin
        slid *= factor
        slid += origin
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
