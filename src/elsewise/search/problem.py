"""What the search is told: a space, a cost, a scoring function and a budget."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.errors import ElsewiseError, check_whole, suggest
from elsewise.outcome import Goal, Outputs
from elsewise.search.candidates import Candidates
from elsewise.search.randomness import RandomStreams

_BOUNDS = {
    "generations": (0, 1_000),
    "children": (1, 10_000),
    "scan": (1, 100_000),
    "patience": (0, 1_000),
    "exhaust": (0, 1_000_000),
}


@dataclass(frozen=True)
class Moves:
    """Changes of one feature that are worth trying alone."""

    feature: Ints
    """In rising order."""
    value: Floats
    """Rows x moves; NaN where a row does not have the move."""
    generation: Ints
    """The generation in which each move is tried, if it is still cheaper than the best answer."""


class Space(Protocol):
    @property
    def origin(self) -> Floats:
        """Rows x features: where a gene starts if it can slide, and NaN if it can only jump."""

    @property
    def most_changes(self) -> int: ...

    def moves(self) -> Moves: ...

    def prototypes(self, rows: Ints) -> Floats:
        """Rows x prototypes x features: candidates that are probably valid, however costly."""

    def choices(self, row: int, most: int) -> list[Floats] | None:
        """Every value that each feature may take, or None if one has more than `most`."""

    def repair(self, candidates: Candidates) -> Candidates:
        """Move each candidate to an allowed one nearby, or to no change at all if there is none."""


class Cost(Protocol):
    def parts(self, candidates: Candidates) -> tuple[Floats, Floats]:
        """The cost that stays as long as the same features change, and the cost that shrinks with them."""


@dataclass(frozen=True)
class Evaluations:
    """What the model made of some candidates."""

    outputs: Outputs
    valid: Bools
    slack: Floats
    """Rises to zero as a candidate nears the goal; NaN for one that is of no use."""
    regret: Floats
    """The part of the objective that only the model can tell. Never negative."""
    padded: Bools | None = None
    """Reaches the goal, but with a change that does nothing and yet may not be undone."""

    @classmethod
    def of(cls, goal: Goal, side: Ints, outputs: Outputs) -> "Evaluations":
        return cls(outputs, goal.met(side, outputs), goal.slack(side, outputs), np.zeros(len(side)))


@dataclass(frozen=True)
class Budget:
    """How hard to look. Each generation is one call of the model."""

    generations: int = 3
    """Rounds of breeding after the first population."""
    children: int = 64
    """Bred per row and generation. Duplicates and those that cost too much never reach the model."""
    scan: int = 96
    """The size that the first population aims for."""
    patience: int = 3
    """Further generations for rows that have no answer yet, or have only just found one."""
    exhaust: int = 0
    """Try everything cheaper than the answer, which proves it best, if that is no more than this."""
    start: Literal["scan", "random"] = "scan"

    def __post_init__(self) -> None:
        for name, (least, most) in _BOUNDS.items():
            value = getattr(self, name)
            check_whole(value, least, most, f"Budget({name}={value!r})")
        if self.start not in (starts := ("scan", "random")):
            raise ElsewiseError(f"There is no start {self.start!r}. {suggest(self.start, starts)}")

    @property
    def focus(self) -> int:
        """How many features get more than a first look."""
        return max(self.scan // 2, 1)

    @classmethod
    def of(cls, effort: "str | Budget") -> "Budget":
        if isinstance(effort, Budget):
            return effort
        if effort not in _EFFORTS:
            raise ElsewiseError(f"There is no effort {effort!r}. {suggest(effort, _EFFORTS)}")
        return _EFFORTS[effort]


_EFFORTS = {
    "default": Budget(),
    "thorough": Budget(generations=30, children=512, scan=1024, patience=8, exhaust=50_000),
}


@dataclass(frozen=True)
class Problem:
    """The search for a chunk of rows, none of which meets its goal as it is."""

    space: Space
    cost: Cost
    fitness: Callable[[Candidates], Evaluations]
    own: Evaluations
    random: RandomStreams
    propose: Callable[[Floats, RandomStreams], Candidates] | None = None
    """Further children for each generation, given each row's cost to beat."""
    foresee: Callable[[Candidates], None] = lambda answers: None
    """Is told the answers so far, whenever they may turn out to be the last."""
