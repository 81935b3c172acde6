"""The best ordered list found of each length, by inserting a line at a time and then improving them all."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.results.conditions import Condition
from elsewise.rules.criteria import Misclassification
from elsewise.rules.subgroups import Refinements, Term, complexity_of, find_subgroups
from elsewise.rules.training_set import TrainingSet

# A wider beam found nothing better on public tables, nor did improving several new lines before choosing.
_BEAM_WIDTH, _MOST_SWEEPS = 4, 3
# New lines are tried for the classes that lose most, or for these quantiles of a number.
_MOST_ANSWERS, _QUANTILES = 8, (0.01, 0.15, 0.4, 0.6, 0.85, 0.99)
# A class with evidence of its own should be recognised by it, and not only by the last line. So there, a
# right answer loses a little and a wrong one a little less than all: a line pays where 3 in 4 are right.
_RIGHT_BY_DEFAULT, _WRONG_BY_DEFAULT = 0.05, 0.85
# With a class this common, the others are the news, and only they get lines.
_DOMINANT = 0.8


@dataclass(frozen=True)
class Line:
    """A line under construction. Its answer is a class's position, or a standardised number."""

    terms: tuple[Term, ...]
    answer: float


RuleList: TypeAlias = tuple[Line, ...]
"""The first line whose terms all hold gives the answer. The last has no terms."""


class ListSearch:
    """Local search over lists. Arrays of losses cover the whole table, and only `data.rows` count."""

    def __init__(self, data: TrainingSet) -> None:
        self.data = data
        self._everyone = np.arange(len(data.criterion.stats))
        self._passes = lru_cache(256)(self._holds)
        self._losses = lru_cache(64)(lambda answer: data.losses(answer, self._everyone))
        self._has_classes = isinstance(data.criterion, Misclassification)

    def by_size(self, effort: float) -> dict[int, RuleList]:
        """One search is quick enough to take no notice of `effort`."""
        default = self.data.criterion.answer(self.data.sums(self.data.rows))
        lines: RuleList = (Line((), default if self._background is None else self._background),)
        found = {1: lines}
        for _ in range(2 * self.data.max_rules):
            if len(lines) >= self.data.max_rules:
                break
            best = self._refined(min(self._insertions(lines), key=self._priced, default=lines))
            if self._priced(best) >= self._priced(lines) - 1e-9:
                break
            lines = best
            found[len(lines)] = self._rounded(lines)
        return found

    def refits(self, lines: RuleList) -> tuple[RuleList, ...]:
        return self._rounded(self._refined(lines)), self._rounded(lines)

    def predictions(self, lines: RuleList, rows: Ints) -> Floats:
        return np.array([line.answer for line in lines], float)[self._fired(lines)[rows]]

    def cost(self, lines: RuleList, rows: Ints) -> float:
        """The loss on some rows, scaled to the fitted ones, plus the price of hard-to-read conditions."""
        complexity = sum(complexity_of(line.terms) for line in lines)
        return (
            float(self._row_losses(lines)[rows].mean()) * len(self.data.rows) + self.data.price * complexity
        )

    def _priced(self, lines: RuleList) -> float:
        """At half the price of a rule, so that validation has some longer lists to choose from."""
        return self.cost(lines, self.data.rows) + self.data.price_of_rule * len(lines) / 2

    def _holds(self, condition: Condition) -> Bools:
        return condition.holds(self.data.columns[condition.feature])

    def _meeting(self, terms: tuple[Term, ...]) -> Bools:
        met = np.ones(len(self._everyone), bool)
        for term in terms:
            met &= self._passes(term.condition)
        return met

    def _fired(self, lines: RuleList) -> Ints:
        fired = np.full(len(self._everyone), len(lines) - 1)
        for at in range(len(lines) - 2, -1, -1):
            np.copyto(fired, at, where=self._meeting(lines[at].terms))
        return fired

    def _row_losses(self, lines: RuleList) -> Floats:
        losses = self._losses(lines[-1].answer).copy()
        if lines[-1].answer in self.data.concludes.values():
            weights = self.data.criterion.stats[:, 1:].sum(axis=1)
            losses = _WRONG_BY_DEFAULT * losses + _RIGHT_BY_DEFAULT * (weights - losses)
        for line in lines[-2::-1]:
            np.copyto(losses, self._losses(line.answer), where=self._meeting(line.terms))
        return np.asarray(losses)

    def _reaching(self, lines: RuleList, at: int, terms: tuple[Term, ...] = ()) -> Ints:
        """The fitted rows that no line before `at` takes, and that meet the terms."""
        rows = self.data.rows
        return np.compress(((self._fired(lines) >= at) & self._meeting(terms))[rows], rows)

    @cached_property
    def _shares(self) -> Floats:
        """Each class's share of the rows, whatever its weight."""
        return np.asarray((self.data.criterion.stats[self.data.rows, 1:] > 0).mean(axis=0))

    @cached_property
    def _background(self) -> int | None:
        """The class that means "nothing there": it lacks evidence of its own, or dwarfs all the others."""
        if not self._has_classes:
            return None
        shares = self._shares.copy()
        shares[list(self.data.concludes.values())] = 0
        # A rare class may lack evidence merely for lack of cases.
        least = 0.5 / np.count_nonzero(self._shares) if self.data.concludes else _DOMINANT
        return int(shares.argmax()) if shares.max() >= least else None

    def _openers(self, answer: float) -> Bools:
        """The columns that may open a line with this answer."""
        concluded = np.array([self.data.concludes.get(name, -1) for name in self.data.bins.measurements])
        return np.isin(concluded, [answer, -1]) | (answer not in concluded)

    def _answers(self, lines: RuleList) -> list[float]:
        stats, rows = self.data.criterion.stats, self.data.rows
        if not self._has_classes:
            return list(np.unique(np.quantile(stats[rows, 1], _QUANTILES)))
        lost = self._row_losses(lines)[rows] @ (stats[rows, 1:] > 0)
        worst = np.argsort(-lost, kind="stable")[:_MOST_ANSWERS].tolist()
        return [at for at in worst if lost[at] > 0 and at != self._background]

    def _insertions(self, lines: RuleList) -> Iterator[RuleList]:
        """The best new line for each answer at the top, in the middle and at the bottom."""
        data, losses = self.data, self._row_losses(lines)
        # On directed measurements, a line starts with one condition, and `_variants` may add to it.
        depth = 1 if data.bins.directed.any() else data.max_conditions
        answers = self._answers(lines)
        for at in sorted({0, (len(lines) - 1) // 2, len(lines) - 1}):
            rows = self._reaching(lines, at)
            for answer in answers if len(rows) else ():
                found = find_subgroups(
                    data,
                    rows,
                    losses - self._losses(answer),
                    price=data.price,
                    depth=depth,
                    width=_BEAM_WIDTH,
                    openers=self._openers(answer),
                )
                if found:
                    yield (*lines[:at], Line(found[0].terms, answer), *lines[at:])

    def _refined(self, lines: RuleList) -> RuleList:
        """Take the best variant of each line in turn, until none improves the list."""
        for _ in range(_MOST_SWEEPS):
            before = lines
            for line in before[:-1]:
                at = lines.index(line) if line in lines else None
                if at is not None:
                    lines = min([lines, *self._variants(lines, at)], key=self._priced)
            lines = self._with_best_answers(lines)
            if [line.terms for line in lines] == [line.terms for line in before]:
                break
        return lines

    def _variants(self, lines: RuleList, at: int) -> Iterator[RuleList]:
        """The list without a line, with it elsewhere, and with a term of it dropped, replaced or added."""
        line, rest = lines[at], (*lines[:at], *lines[at + 1 :])
        yield rest
        gains = self._row_losses(rest) - self._losses(line.answer)
        rows = self._reaching(lines, 0, line.terms)
        by_place = np.bincount(self._fired(rest)[rows], gains[rows], len(rest))[::-1].cumsum()[::-1]
        place = int(by_place.argmax())
        yield (*rest[:place], line, *rest[place:])
        for slot in range(len(line.terms) + 1):
            others = (*line.terms[:slot], *line.terms[slot + 1 :])
            if others and slot < len(line.terms) and (slot or not self.data.bins.directed.any()):
                yield (*rest[:at], Line(others, line.answer), *rest[at:])
            if (term := self._best_term(lines, at, slot, gains)) is not None:
                yield (*rest[:at], Line((*others[:slot], term, *others[slot:]), line.answer), *rest[at:])

    def _best_term(self, lines: RuleList, at: int, slot: int, gains: Floats) -> Term | None:
        terms = lines[at].terms
        others = (*terms[:slot], *terms[slot + 1 :])
        rows = self._reaching(lines, at, others)
        if not len(rows):
            return None
        openers = self._openers(lines[at].answer) if slot == 0 else None
        options = Refinements(self.data, others, rows, gains, openers)
        best = options.best(options.gain - self.data.price * options.complexity)
        return options.term(best[0]) if best else None

    def _with_best_answers(self, lines: RuleList) -> RuleList:
        """A number is the mean of its line's rows. Of classes, only the last may change, if it is free to."""
        data, fired = self.data, self._fired(lines)[self.data.rows]
        free = range(len(lines))
        if self._has_classes:
            free = free[-1:] if self._background is None else free[:0]
        return tuple(
            replace(line, answer=data.criterion.answer(data.sums(data.rows[fired == at])))
            if at in free and at in fired
            else line
            for at, line in enumerate(lines)
        )

    def _rounded(self, lines: RuleList) -> RuleList:
        for at in range(len(lines) - 1):
            regret = self._losses(lines[at].answer) - self._row_losses(lines[at + 1 :])
            for slot in range(len(lines[at].terms)):
                terms = list(lines[at].terms)
                rows = self._reaching(lines, at, (*terms[:slot], *terms[slot + 1 :]))
                condition = self.data.rounded(terms[slot].condition, rows, regret[rows])
                terms[slot] = replace(terms[slot], condition=condition)
                lines = (*lines[:at], Line(tuple(terms), lines[at].answer), *lines[at + 1 :])
        return self._with_best_answers(lines)
