"""The changes that are allowed for a chunk of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import KEEP, Candidates, Cells
from elsewise.search.problem import Moves
from elsewise.tables.counterfactuals.constraints import Constraints, GeneLink
from elsewise.tables.counterfactuals.proposals import Proposals
from elsewise.tables.data.features import MISSING
from elsewise.tables.data.pairs import Pairs


@dataclass(frozen=True)
class TableSpace:
    constraints: Constraints
    proposals: Proposals
    pairs: Pairs | None
    own: Floats
    side: Ints
    scan: int
    taken: Bools
    """Rows x earlier answers x features. A further answer may not change all that an earlier one did."""
    hint: Floats | None = None
    """For each row, a candidate that is known to be valid."""

    @cached_property
    def origin(self) -> Floats:
        return np.where(self.constraints.ordered & np.isfinite(self.own), self.own, np.nan)

    @property
    def most_changes(self) -> int:
        return self.constraints.most_changes

    def moves(self) -> Moves:
        return self.proposals.moves(self.own, self.side, self.scan)

    def prototypes(self, rows: Ints) -> Floats:
        return (
            self.proposals.prototypes(self.own[rows], self.side[rows])
            if self.hint is None
            else self.hint[rows, None]
        )

    def choices(self, row: int, most: int) -> list[Floats] | None:
        choices = []
        for feature, domain in enumerate(self.constraints.domains):
            count = round((domain.high - domain.low) / float(domain.step)) + 1 if domain.movable else 0
            if domain.levels is None and count > most:
                return None
            values = np.append(
                np.linspace(domain.low, domain.high, count) if domain.levels is None else domain.levels,
                MISSING,
            )
            values = self._allowed(*np.broadcast_arrays(row, feature, values))
            choices.append(np.unique(values[~np.isnan(values)]))
        return choices

    def repair(self, candidates: Candidates) -> Candidates:
        cells = candidates.cells
        values = self._allowed(candidates.owner[cells.candidate], cells.feature, cells.value)
        cells = Cells(cells.candidate, cells.feature, values)[~np.isnan(values)]
        candidates = Candidates.from_cells(candidates.owner, cells, self.own.shape[1])
        candidates = self._with_links(candidates)
        return candidates.without(self._barred(candidates))

    def applied(self, candidates: Candidates) -> Floats:
        """The positions of the rows that the candidates stand for."""
        return np.where(np.isnan(candidates.genes), self.own[candidates.owner], candidates.genes)

    def unlinked(self, candidates: Candidates, link: GeneLink) -> Bools:
        """Whether each candidate sets off the link and does not follow it."""
        when, then = (
            candidates.genes[:, f] - self.origin[candidates.owner, f] for f in (link.when, link.then)
        )
        with np.errstate(invalid="ignore"):
            fired = when * link.moves > 0 if link.moves else ~np.isnan(candidates.genes[:, link.when])
        return np.asarray(fired & ~(np.isfinite(then) & (then * link.must >= link.by * (1 - 1e-9))))

    def _allowed(self, owner: Ints, feature: Ints, value: Floats) -> Floats:
        constraints, own = self.constraints, self.own[owner, feature]
        direction = constraints.direction[feature]
        gone = value == MISSING
        value = constraints.snap(feature, np.where(gone, constraints.low[feature], value))
        value[gone] = np.where((constraints.may_miss & constraints.movable)[feature[gone]], MISSING, np.nan)
        # Missing has no place in an order, so a direction bars both leaving it and reaching it.
        with np.errstate(invalid="ignore"):
            onward = (direction == 0) | (np.isfinite(value - own) & ((value - own) * direction > 0))
        return np.where(onward & (value != own), value, KEEP)

    def _with_links(self, candidates: Candidates) -> Candidates:
        """Links can chain, so each pass may set off another."""
        for _ in self.constraints.links:
            before = candidates
            for link in self.constraints.links:
                candidates = self._linked(candidates, link)
            if candidates is before:
                break
        return candidates

    def _linked(self, candidates: Candidates, link: GeneLink) -> Candidates:
        behind = np.flatnonzero(self.unlinked(candidates, link))
        least = self.origin[candidates.owner[behind], link.then] + link.must * link.by
        behind, least = behind[~np.isnan(least)], least[~np.isnan(least)]
        value = self.constraints.at_least(link.then, least, link.must)
        behind, value = behind[~np.isnan(value)], value[~np.isnan(value)]
        value = self._allowed(candidates.owner[behind], np.full(len(behind), link.then), value)
        if np.array_equal(value, candidates.genes[behind, link.then], equal_nan=True):
            return candidates
        genes = candidates.genes.copy()
        genes[behind, link.then] = value
        return Candidates(candidates.owner, genes)

    def _barred(self, candidates: Candidates) -> Bools:
        barred = candidates.sizes > self.most_changes
        for link in self.constraints.links:
            barred |= self.unlinked(candidates, link)
        if self.pairs:
            barred |= self.pairs.broken(self.own, candidates)
        for taken in np.moveaxis(self.taken, 1, 0):
            repeated = candidates.total(
                taken[candidates.owner[candidates.cells.candidate], candidates.cells.feature]
            )
            barred |= repeated == taken.sum(axis=1)[candidates.owner]
        return barred
