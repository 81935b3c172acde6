"""The steps that actions may be made of: ordinary values, in directions that the data bears out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.results.actions import StepKind
from elsewise.search.candidates import Cells
from elsewise.tables.actions.trial import Move, Plan, Trial
from elsewise.tables.data.features import MISSING

# So many rows get an answer of their own, which shows exact thresholds and steps that only work together.
_ANSWERED_ROWS = 48
# Levels lie at these shares of the rows at the goal. One beyond them is unusual, and is offered only if most
# answers that move the feature go as far.
_SHARES = np.array([0.1, 0.25, 0.4, 0.5, 0.65, 0.8])
# A category is unusual if the rows at the goal have it less than this often, next to their commonest.
_RARE = 0.1
_MOST_LEVELS, _MOST_CATEGORIES, _MOST_FEATURES = 7, 3, 16
# A step must go with the trend for this share of the rows that it concerns, and leave at most this doubt.
_SENSIBLE, _MOST_DOUBT = 0.8, 0.5
# Real rows bear out a direction if its slope is this share of the steepest, or so many answers take it.
_STEEP, _OFTEN = 0.2, 0.2
_WAYS: dict[StepKind, int] = {"at_least": 1, "at_most": -1}


class Menu:
    """For rows on one side of the goal: the `moves` worth trying, and `seeds`, the plans to start from."""

    def __init__(self, trial: Trial) -> None:
        self._own, query, side = trial.own, trial.query, int(trial.side[0])
        self._robustness = query.robustness(side)
        self._space = replace(trial.space, robustness=self._robustness)
        sample, slack = query.fitted.scored_sample(query.goal, side)
        self._wanted = sample[slack > 0] if (slack > 0).any() else sample
        results = trial.adviser.ask(query.action, trial.every[:_ANSWERED_ROWS])
        answers = [list(self._moves_of(row, each.genes)) for row, each in results.items() if each.valid]
        self._answered, self._asked = len(answers), defaultdict(list)
        for move in (move for answer in answers for move in answer):
            self._asked[move.gene, move.kind].append(move.value)
        self.unusual: set[Move] = set()
        offered = [move for gene in self._features() for move in self._offered(gene)]
        # Where features only count together, as in an exclusive or, no step has a trend behind it.
        self.moves = [move for move in offered if self._is_sound(move)] or [
            move for move in offered if (move.gene, move.kind) in self._asked
        ]
        seeds = (frozenset(filter(None, map(self._nearest, answer))) for answer in answers)
        self.seeds: list[Plan] = list(dict.fromkeys(filter(None, seeds)))

    def _moves_of(self, row: int, genes: Floats) -> Iterator[Move]:
        for gene in np.flatnonzero(~np.isnan(genes)).tolist():
            own, value = self._own[row, gene], float(genes[gene])
            if not self._space.constraints.ordered[gene] or value == MISSING:
                yield Move(gene, "set", value)
            elif not np.isnan(own):
                yield Move(
                    gene, "fill" if own == MISSING else "at_least" if value > own else "at_most", value
                )

    def _features(self) -> list[int]:
        """Those that answers change most often, and those in which the rows lag furthest behind."""
        trend, movable = self._robustness.trend, self._space.constraints.movable
        lag = np.quantile(trend.parts(self._wanted), _SHARES[-1], axis=0) - trend.parts(self._own).mean(
            axis=0
        )
        asked = np.zeros(len(lag))
        for (gene, _), values in self._asked.items():
            asked[gene] += len(values)
        ranked = np.lexsort((-lag, -asked))
        return list(ranked[movable[ranked]][:_MOST_FEATURES].tolist())

    def _offered(self, gene: int) -> Iterator[Move]:
        constraints = self._space.constraints
        yield from (Move(gene, "set", value) for value in self._categories(gene).tolist())
        if constraints.ordered[gene]:
            for kind, way in _WAYS.items():
                if constraints.direction[gene] * way >= 0:
                    yield from (Move(gene, kind, value) for value in self._levels(gene, kind).tolist())
            if filled := self._asked.get((gene, "fill")):
                yield Move(gene, "fill", sorted(filled)[len(filled) // 2])

    def _categories(self, gene: int) -> Floats:
        """Those that answers ask for most, and the best of those that are usual at the goal."""
        constraints = self._space.constraints
        asked, counts = np.unique(self._asked.get((gene, "set"), []), return_counts=True)
        asked = asked[np.argsort(-counts, kind="stable")][:_MOST_CATEGORIES]
        if constraints.ordered[gene]:
            return asked
        found, counts = np.unique(self._wanted[:, gene], return_counts=True)
        usual = np.intersect1d(found[counts >= _RARE * counts.max()], constraints.domains[gene].grid)
        self.unusual.update(Move(gene, "set", value) for value in np.setdiff1d(asked, usual).tolist())
        return np.union1d(asked, usual[np.argsort(-self._robustness.trend.at(_each(gene, usual), usual))[:1]])

    def _levels(self, gene: int, kind: StepKind) -> Floats:
        way, column = _WAYS[kind], self._wanted[:, gene]
        known, asked = way * column[np.isfinite(column)], way * np.array(self._asked.get((gene, kind), []))
        usual = np.quantile(known, _SHARES, method="nearest") if len(known) else known
        usual = way * self._space.rounded(_each(gene, usual), way * usual)
        usual = usual[np.isfinite(usual)]
        ordinary = usual.max(initial=-np.inf)
        furthest = max(ordinary, np.median(asked)) if len(asked) else ordinary
        asked = np.unique(asked[asked <= furthest])
        self.unusual.update(Move(gene, kind, way * level) for level in asked[asked > ordinary].tolist())
        levels = np.union1d(usual, asked)
        levels = levels[
            [Move(gene, kind, way * level).concerns(self._own[:, gene]).any() for level in levels]
        ]
        spread = levels[np.linspace(0, len(levels) - 1, min(len(levels), _MOST_LEVELS)).round().astype(int)]
        return np.asarray(way * (np.union1d(spread, asked) if self._robustness.exact[gene] else spread))

    def _is_sound(self, move: Move) -> bool:
        old = self._own[move.concerns(self._own[:, move.gene]), move.gene]
        cells = Cells(np.arange(len(old)), _each(move.gene, old), np.full(len(old), move.value))
        if not len(old) or self._robustness.is_rule:
            return bool(len(old)) and (move.gene, move.kind) in self._asked
        if move.kind in _WAYS and not self._is_evident(move):
            return False
        lifts = self._robustness.lifts(cells, old)
        helps = lifts[0] > 0
        # A category is a matter of choice, and helps only those who have a worse one.
        enough = helps.any() if move.kind == "set" else helps.mean() >= _SENSIBLE
        return bool(enough and self._robustness.doubt(cells, old, lifts)[helps].mean() <= _MOST_DOUBT)

    def _is_evident(self, move: Move) -> bool:
        """Everybody is told to take an action, so a faint tendency among real rows is no ground for one."""
        slopes, asked = self._slopes, len(self._asked.get((move.gene, move.kind), []))
        steep = _WAYS[move.kind] * slopes[move.gene] >= _STEEP * np.abs(slopes).max()
        return bool(steep or asked > _OFTEN * self._answered)

    @cached_property
    def _slopes(self) -> Floats:
        """For each feature that may slide, how much better real rows score at its top than at its bottom."""
        constraints = self._space.constraints
        genes, slopes = (
            np.flatnonzero(constraints.movable & constraints.ordered),
            np.zeros(len(constraints.low)),
        )
        slopes[genes] = self._robustness.lifts(
            Cells(genes, genes, constraints.high[genes]), constraints.low[genes]
        )[-1]
        return slopes

    def _nearest(self, move: Move) -> Move | None:
        """The least move on the menu that goes as far or, failing one, the furthest."""
        alike = [each for each in self.moves if (each.gene, each.kind) == (move.gene, move.kind)]
        if move.kind == "set":
            return move if move in alike else None
        short = _WAYS.get(move.kind, 0)
        return min(
            alike,
            key=lambda each: ((move.value - each.value) * short > 0, abs(move.value - each.value)),
            default=None,
        )


def _each(gene: int, values: Floats) -> Ints:
    return np.full(len(values), gene)
