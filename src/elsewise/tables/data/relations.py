"""Relations that every reference row keeps: an order of two columns, a number's band, a sum or a ratio."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Bools, Floats, Ints

Mending: TypeAlias = tuple[int, Floats, int]
"""A place among a relation's genes, the value that it needs, and the way to round that: +1, -1 or 0."""


@dataclass(frozen=True, eq=False)
class Order:
    """The first is never above the second, less `gap`."""

    genes: tuple[int, ...]
    gap: float = 0.0

    def broken(self, values: Floats) -> Bools:
        return np.asarray((values[:, 0] > values[:, 1] - self.gap) & np.isfinite(values).all(axis=1))

    def mendings(self, values: Floats) -> Iterator[Mending]:
        yield 0, values[:, 1] - self.gap, -1
        yield 1, values[:, 0] + self.gap, 1

    def say(self, names: Sequence[str]) -> str:
        return f"{names[0]} is {'always below' if self.gap else 'never above'} {names[1]}"


@dataclass(frozen=True, eq=False)
class Band:
    """A number lies in the range that belongs to a category. The categories come commonest first."""

    genes: tuple[int, ...]
    categories: Floats
    low: Floats
    high: Floats

    def broken(self, values: Floats) -> Bools:
        low, high = self._ends(values)
        return np.asarray(((values[:, 0] < low) | (values[:, 0] > high)) & np.isfinite(values[:, 0]))

    def mendings(self, values: Floats) -> Iterator[Mending]:
        inside = (values[:, :1] >= self.low) & (values[:, :1] <= self.high)
        yield 1, np.where(inside.any(axis=1), self.categories[inside.argmax(axis=1)], np.nan), 0
        low, high = self._ends(values)
        yield 0, np.where(values[:, 0] < low, low, np.nan), 1
        yield 0, np.where(values[:, 0] > high, high, np.nan), -1

    def say(self, names: Sequence[str]) -> str:
        return f"{names[0]} stays within the band of {names[1]}"

    def _ends(self, values: Floats) -> tuple[Floats, Floats]:
        order = np.argsort(self.categories)
        place = order[np.searchsorted(self.categories, values[:, 1], sorter=order) % len(order)]
        known = self.categories[place] == values[:, 1]
        return np.where(known, self.low[place], -np.inf), np.where(known, self.high[place], np.inf)


@dataclass(frozen=True, eq=False)
class Equation:
    """The first is a constant plus or minus the others or, for a `product`, times or over them."""

    genes: tuple[int, ...]
    signs: Floats
    constant: float
    product: bool
    tolerance: float

    def broken(self, values: Floats) -> Bools:
        with np.errstate(invalid="ignore"):
            off = np.abs(values[:, 0] - self.result(values[:, 1:]))
        return np.asarray(
            ~(off <= self.tolerance + 1e-6 * np.abs(values[:, 0])) & np.isfinite(values).all(axis=1)
        )

    def result(self, inputs: Floats) -> Floats:
        with np.errstate(all="ignore"):
            if self.product:
                return np.asarray(self.constant * (inputs**self.signs).prod(axis=1))
            return np.asarray(self.constant + (inputs * self.signs).sum(axis=1))

    def mendings(self, values: Floats) -> Iterator[Mending]:
        result = self.result(values[:, 1:])
        yield 0, result, 0
        for place, sign in enumerate(self.signs, 1):
            with np.errstate(all="ignore"):
                scaled = values[:, place] * (values[:, 0] / result) ** sign
                shifted = values[:, place] + sign * (values[:, 0] - result)
            yield place, scaled if self.product else shifted, 0

    def say(self, names: Sequence[str]) -> str:
        marks, neutral = ({1: "*", -1: "/"}, 1) if self.product else ({1: "+", -1: "-"}, 0)
        terms = sorted(zip(self.signs.tolist(), names[1:], strict=True), key=lambda term: -term[0])
        text = " ".join([f"{self.constant:g}", *(f"{marks[int(sign)]} {name}" for sign, name in terms)])
        return f"{names[0]} = {text.removeprefix(f'{neutral} {marks[1]} ')}"


Relation: TypeAlias = Order | Band | Equation


@dataclass(frozen=True, eq=False)
class Relations:
    """Several relations, checked together. There can be hundreds of orders, so those share one comparison."""

    each: tuple[Relation, ...] = ()

    @cached_property
    def genes(self) -> Ints:
        return np.unique([gene for relation in self.each for gene in relation.genes]).astype(int)

    @cached_property
    def places(self) -> list[Ints]:
        """For each relation, where its genes stand among `genes`."""
        return [np.searchsorted(self.genes, relation.genes) for relation in self.each]

    @cached_property
    def _orders(self) -> tuple[Ints, Ints, Floats]:
        gaps = {at: relation.gap for at, relation in enumerate(self.each) if isinstance(relation, Order)}
        pairs = np.array([self.places[at] for at in gaps], int).reshape(-1, 2)
        return np.array(list(gaps), int), pairs.T, np.array(list(gaps.values()))

    def broken(self, values: Floats) -> Bools:
        """Rows x relations, from the rows' values of `genes`."""
        orders, (low, high), gaps = self._orders
        broken, known = (
            np.zeros((len(values), len(self.each)), bool),
            np.where(np.isinf(values), np.nan, values),
        )
        broken[:, orders] = known[:, low] > known[:, high] - gaps
        for at, relation in enumerate(self.each):
            if not isinstance(relation, Order):
                broken[:, at] = relation.broken(values[:, self.places[at]])
        return broken
