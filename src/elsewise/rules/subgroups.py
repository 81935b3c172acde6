"""Subgroup discovery: a beam search for the conjunction of conditions whose rows gain most.

It finds the lines of a rule list, and the weak spots of an audit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.results.conditions import Condition
from elsewise.rules.training_set import TrainingSet

# In units of plainness: each condition after the first, and one that says what a case is not.
_FURTHER_CONDITION, _NEGATION = 0.25, 0.2
# A thing that is seen should speak for itself, so there a further condition must gain more.
_QUALIFIER = 0.5
# Any further terms are added afterwards, one at a time.
_BEAM_DEPTH = 3


@dataclass(frozen=True)
class Term:
    """A condition with one bound at most, and how hard it is to read."""

    condition: Condition
    complexity: float


@dataclass(frozen=True)
class Subgroup:
    """The rows that meet all the terms. `score` is their gain less the price of the terms."""

    terms: tuple[Term, ...]
    rows: Ints
    score: float


def complexity_of(terms: Sequence[Term]) -> float:
    return sum(term.complexity for term in terms) + _FURTHER_CONDITION * len(terms[1:])


class Refinements:
    """Every term that could be added to a subgroup: both sides of every candidate split, in one row."""

    def __init__(
        self, data: TrainingSet, terms: Sequence[Term], rows: Ints, gains: Floats, openers: Bools | None
    ) -> None:
        """`gains` covers the whole table, and `openers` marks the columns for a leading term."""
        bins = self._bins = data.bins
        self._histogram = bins.histogram(rows, np.column_stack([np.ones(len(gains)), gains]))
        counts, sums = bins.categories_of(self._histogram)
        splits = self._splits = bins.splits(self._histogram, (sums / np.maximum(counts, 1))[None])
        total = np.array([[len(rows)], [gains[rows].sum()]])
        self.count, self.gain = np.hstack([splits.left, total - splits.left])
        self.owner = np.tile(bins.owner[splits.order], 2)
        tested = {term.condition.feature for term in terms}
        barred = np.tile(np.isinf(data.penalties(splits, len(rows), [tested])), 2)
        is_left = np.arange(len(barred)) < len(splits.order)
        absence = bins.directed[self.owner] & is_left
        negation = bins.is_set[self.owner] & (np.tile(splits.lists_left, 2) != is_left)
        if openers is not None:
            barred |= absence | ~openers[self.owner]
        complexity = np.tile(splits.complexity, 2) + _NEGATION * (absence | negation)
        complexity += _QUALIFIER * (bins.directed[self.owner] & (openers is None))
        self.complexity = np.where(barred, np.inf, complexity)

    def term(self, at: int) -> Term:
        is_right, split = divmod(at, len(self._splits.order))
        condition, left_passes = self._bins.condition(self._splits, split, self._histogram)
        return Term(condition.opposite() if left_passes == is_right else condition, self.complexity[at])

    def best(self, scores: Floats, count: int = 1) -> list[int]:
        """The best term of each of so many columns."""
        if count == 1:
            return [at for at in [int(scores.argmax())] if np.isfinite(scores[at])]
        ranked = np.argsort(-scores, kind="stable")[: np.isfinite(scores).sum()]
        return list(ranked[np.sort(np.unique(self.owner[ranked], return_index=True)[1])[:count]].tolist())


def find_subgroups(
    data: TrainingSet,
    rows: Ints,
    gains: Floats,
    *,
    price: float,
    depth: int,
    width: int,
    openers: Bools | None = None,
) -> list[Subgroup]:
    """The best refinement of each subgroup that the beam visits, best first.

    The beam follows the standardised excess over the mean gain and not the gain itself, since the first
    condition of a good rule for a rare class loses by itself.
    """
    if not len(rows):
        return []
    mean, spread = gains[rows].mean(), gains[rows].std() or 1.0

    def refined(parent: Subgroup, term: Term, score: float) -> Subgroup:
        return Subgroup((*parent.terms, term), data.divide(term.condition, parent.rows)[0], score)

    found, beam = [], [Subgroup((), rows, 0.0)]
    for level in range(depth := min(depth, _BEAM_DEPTH)):
        children = []
        for parent in beam:
            options = Refinements(data, parent.terms, parent.rows, gains, None if level else openers)
            complexity = options.complexity + complexity_of(parent.terms) + _FURTHER_CONDITION * bool(level)
            scores = options.gain - price * complexity
            found += [refined(parent, options.term(at), scores[at]) for at in options.best(scores)]
            if level < depth - 1:
                excess = (options.gain - mean * options.count) / np.sqrt(np.maximum(options.count, 1))
                promise = excess / spread - complexity
                children += [(promise[at], parent, options, at) for at in options.best(promise, width)]
        beam = []
        for _, parent, options, at in sorted(children, key=lambda child: -child[0]):
            child = refined(parent, options.term(at), 0.0)
            if not any(np.array_equal(child.rows, other.rows) for other in beam):
                beam.append(child)
            if len(beam) == width:
                break
    return sorted(found, key=lambda subgroup: -subgroup.score)


def polished(data: TrainingSet, terms: tuple[Term, ...], gains: Floats, price: float, depth: int) -> Subgroup:
    """A subgroup with terms replaced, dropped or added while that pays, and then its thresholds rounded."""

    def scored(terms: tuple[Term, ...]) -> Subgroup:
        inside = data.rows
        for term in terms:
            inside = data.divide(term.condition, inside)[0]
        return Subgroup(terms, inside, gains[inside].sum() - price * complexity_of(terms))

    def improved(best: Subgroup) -> Subgroup:
        variants = [best]
        for slot in range(min(len(best.terms) + 1, depth)):
            others = scored((*best.terms[:slot], *best.terms[slot + 1 :]))
            options = Refinements(data, others.terms, others.rows, gains, None)
            for at in options.best(options.gain - price * options.complexity):
                variants.append(scored((*others.terms[:slot], options.term(at), *others.terms[slot:])))
            variants += [others] if others.terms else []
        better = max(variants, key=lambda variant: variant.score)
        return improved(better) if better.score > best.score + 1e-6 else best

    terms = improved(scored(terms)).terms
    for slot, term in enumerate(terms):
        others = scored((*terms[:slot], *terms[slot + 1 :])).rows
        rounded = Term(data.rounded(term.condition, others, -gains[others]), term.complexity)
        terms = (*terms[:slot], rounded, *terms[slot + 1 :])
    return scored(terms)
