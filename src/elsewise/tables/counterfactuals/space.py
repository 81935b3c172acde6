"""The changes that are allowed for a chunk of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.search.candidates import KEEP, Candidates, Cells
from elsewise.search.problem import Moves
from elsewise.tables.counterfactuals.constraints import Constraints, GeneLink
from elsewise.tables.counterfactuals.proposals import Proposals
from elsewise.tables.counterfactuals.robustness import Robustness
from elsewise.tables.data.features import MISSING
from elsewise.tables.data.pairs import Pairs
from elsewise.tables.data.relations import Relation, Relations

_MENDING_PASSES = 2


@dataclass(frozen=True)
class TableSpace:
    constraints: Constraints
    proposals: Proposals
    pairs: Pairs | None
    relations: Relations
    own: Floats
    side: Ints
    scan: int
    taken: Bools
    """Rows x earlier answers x features. A further answer may not change all that an earlier one did."""
    hint: Floats | None = None
    """For each row, a candidate that is known to be valid."""
    robustness: Robustness | None = None
    """With it, changes are round and go with the trend, except for those that another change forces."""

    def __getitem__(self, rows: Ints) -> "TableSpace":
        hint = None if self.hint is None else self.hint[rows]
        return replace(self, own=self.own[rows], side=self.side[rows], taken=self.taken[rows], hint=hint)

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
            values = self.allowed(*np.broadcast_arrays(row, feature, values))
            choices.append(np.unique(values[~np.isnan(values)]))
        return choices

    def repair(self, candidates: Candidates) -> Candidates:
        cells, owner = candidates.cells, candidates.owner[candidates.cells.candidate]
        values = (
            self.robustness.rounded(cells.feature, cells.value, self.constraints.low, self.constraints.high)
            if self.robustness
            else cells.value
        )
        cells = Cells(cells.candidate, cells.feature, self.allowed(owner, cells.feature, values))
        kept = ~np.isnan(cells.value)
        if self.robustness:
            kept &= self.robustness.sensible(cells, self.own[owner, cells.feature], self.lifts(owner, cells))
        candidates = Candidates.from_cells(candidates.owner, cells[kept], self.own.shape[1])
        candidates = self.mended(self._with_links(candidates))
        return candidates.without(self._barred(candidates))

    def lifts(self, owner: Ints, cells: Cells) -> Floats:
        """Like the robustness's own, with each cell's row for its old value."""
        assert self.robustness
        return self.robustness.curves.at(cells.feature, cells.value) - self._levels[:, owner, cells.feature]

    @cached_property
    def handicaps(self) -> Floats:
        """Rows x features: how far each is below its mean in the trend, where the worst movable one is 1."""
        assert self.robustness
        below = np.maximum(self.robustness.means - self._levels[0], 0) * self.constraints.movable
        return np.asarray(below / np.maximum(below.max(axis=1, keepdims=True), np.finfo(float).tiny))

    @cached_property
    def _levels(self) -> Floats:
        assert self.robustness
        return self.robustness.curves.at(np.indices(self.own.shape)[1], self.own)

    def rounded(self, feature: Ints, value: Floats) -> Floats:
        """The nearest value that an answer could have."""
        constraints = self.constraints
        if self.robustness:
            value = self.robustness.rounded(feature, value, constraints.low, constraints.high)
        return constraints.snap(feature, value)

    def mended(self, candidates: Candidates) -> Candidates:
        """With the further changes that the relations call for, or with none if they cannot be kept."""
        if not self.relations.each:
            return candidates
        rows, broken = self._broken(candidates)
        if not len(rows):
            return candidates
        genes = candidates.genes.copy()
        # Mending one relation can break the next.
        for _ in range(_MENDING_PASSES):
            for at in np.flatnonzero(broken.any(axis=0)):
                self._mend(candidates.owner, genes, rows[broken[:, at]], self.relations.each[at])
            still, broken = self._broken(Candidates(candidates.owner[rows], genes[rows]))
            rows = rows[still]
        genes[rows] = KEEP
        return Candidates(candidates.owner, genes)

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

    def allowed(self, owner: Ints, feature: Ints, value: Floats) -> Floats:
        """The nearest value that the policy lets each row take, or `KEEP`."""
        constraints, own = self.constraints, self.own[owner, feature]
        direction = constraints.direction[feature]
        gone = value == MISSING
        value = constraints.snap(feature, np.where(gone, constraints.low[feature], value))
        for gene, (amount, share) in constraints.caps.items():
            most = amount + share * np.abs(own)
            for way in (1, -1):
                far = np.flatnonzero((feature == gene) & np.isfinite(own))
                far = far[(value[far] - own[far]) * way > most[far] * (1 + 1e-9)]
                value[far] = constraints.at_least(gene, own[far] + way * most[far], -way)
                value[far[(value[far] - own[far]) * way < 0]] = np.nan
        value[gone] = np.where((constraints.may_miss & constraints.movable)[feature[gone]], MISSING, np.nan)
        # Missing has no place in an order, so a direction bars reaching it and, as a rule, leaving it.
        with np.errstate(invalid="ignore"):
            onward = (direction == 0) | (np.isfinite(value - own) & ((value - own) * direction > 0))
        onward |= constraints.may_fill[feature] & ~np.isfinite(own) & np.isfinite(value)
        return np.where(onward & (value != own), value, KEEP)

    @cached_property
    def _binding(self) -> Bools:
        """Rows x relations. A row that breaks one as it is cannot be held to it."""
        return ~self.relations.broken(self.own[:, self.relations.genes])

    @cached_property
    def _related(self) -> Floats:
        """For each feature, 1 if it takes part in a relation."""
        return 1.0 * np.bincount(self.relations.genes, minlength=self.own.shape[1])

    def _broken(self, candidates: Candidates) -> tuple[Ints, Bools]:
        """The candidates that break any relation, and which."""
        cells, genes = candidates.cells, self.relations.genes
        rows = np.flatnonzero(candidates.total(self._related[cells.feature]))
        owner, changed = candidates.owner[rows], candidates[rows].genes[:, genes]
        broken = (
            self.relations.broken(np.where(np.isnan(changed), self.own[:, genes][owner], changed))
            & self._binding[owner]
        )
        any_broken = broken.any(axis=1)
        return rows[any_broken], broken[any_broken]

    def _mend(self, owner: Ints, genes: Floats, rows: Ints, relation: Relation) -> None:
        """Move a feature that has not moved yet or, failing that, one that has."""
        members = np.array(relation.genes)
        changed = genes[np.ix_(rows, members)]
        values = np.where(np.isnan(changed), self.own[np.ix_(owner[rows], members)], changed)
        broken = relation.broken(values)
        for moved, (place, wanted, way) in product((False, True), relation.mendings(values)):
            due = np.flatnonzero(broken & np.isfinite(wanted) & (np.isnan(changed[:, place]) != moved))
            if not len(due) or not self.constraints.movable[gene := int(members[place])]:
                continue
            new = self.constraints.at_least(gene, wanted[due], way) if way else wanted[due]
            due, new = due[~np.isnan(new)], new[~np.isnan(new)]
            new, tried = self.allowed(owner[rows[due]], np.full(len(due), gene), new), values[due]
            tried[:, place] = new
            kept = ~np.isnan(new) & ~relation.broken(tried)
            genes[rows[due[kept]], gene], broken[due[kept]] = new[kept], False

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
        value = self.allowed(candidates.owner[behind], np.full(len(behind), link.then), value)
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
