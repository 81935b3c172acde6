"""What a model's scores mean: classes, cut-offs and the outcome that a user wants."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.errors import Argument, ElsewiseError, suggest
from elsewise.numeric import log_odds

ANY_RANGE = Argument("target", "(low, high), with None for an open end")


@dataclass(frozen=True)
class Outputs:
    """A model's answers for some rows."""

    scores: Floats
    """One column per class, or a single column. NaN where the model failed."""
    decisions: Ints
    """Positions in `Outcome.classes`; -1 for a plain score or a failure."""

    @staticmethod
    def joined(parts: Sequence["Outputs"]) -> "Outputs":
        return Outputs(
            np.concatenate([p.scores for p in parts]), np.concatenate([p.decisions for p in parts])
        )

    @property
    def failed(self) -> Bools:
        return np.asarray(np.isnan(self.scores).any(axis=1))

    def __getitem__(self, rows: Any) -> "Outputs":
        return Outputs(self.scores[rows], self.decisions[rows])


@dataclass(frozen=True)
class Outcome:
    """How scores become decisions. Without `classes`, the score is the outcome."""

    classes: tuple[Any, ...] | None = None
    threshold: float | None = None
    """The user's cut-off: the second class holds from this score upwards."""
    probabilities: bool = True
    own_cutoff: float | None = None
    """Where a model that brings its own cut-off changes its decision."""
    graded: bool = True
    """False for a model that gives only labels, whose scores are then 0 or 1."""

    def __post_init__(self) -> None:
        if self.threshold is None:
            return
        self.require_scores(Argument.given("threshold", self.threshold))
        if not self.binary:
            raise ElsewiseError(
                Argument.given("threshold", self.threshold),
                " needs a model with two classes. Name a target instead.",
            )
        if not _is_number(self.threshold) or (self.probabilities and not 0 <= self.threshold <= 1):
            raise ElsewiseError(
                Argument.given("threshold", self.threshold), " is no probability. Give one from 0 to 1."
            )

    def require_scores(self, needed_by: Argument) -> None:
        if not self.graded:
            raise ElsewiseError(
                needed_by,
                " needs scores, and the model gives only labels. Leave it out, or give its probabilities "
                "(if these are, say ",
                Argument.given("output", "probabilities"),
                ").",
            )

    @property
    def binary(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    @property
    def cutoff(self) -> float | None:
        """The second class's score at which the decision turns, for two classes."""
        if not self.binary:
            return None
        usual = 0.5 if self.probabilities else 0.0
        return next(cut for cut in (self.threshold, self.own_cutoff, usual) if cut is not None)

    def decide(self, scores: Floats) -> Ints:
        """The position of each row's class. Ties go to the first, as in scikit-learn."""
        if self.classes is None:
            return np.full(len(scores), -1)
        chosen = scores.argmax(axis=1) if self.threshold is None else scores[:, 1] >= self.threshold
        return np.where(np.isnan(scores).any(axis=1), -1, chosen)

    def outputs(self, scores: Floats) -> Outputs:
        return Outputs(scores, self.decide(scores))

    def label(self, decision: int) -> Any:
        return None if self.classes is None or decision < 0 else self.classes[decision]

    def shown(self, outputs: Outputs) -> Floats:
        """The one score to print: the second class's of two, and the decided class's of many."""
        if self.classes is None or self.binary:
            return outputs.scores[:, -1]
        return outputs.scores[np.arange(len(outputs.scores)), outputs.decisions]

    def position(self, label: object) -> int:
        """Where a class stands. A command line can only spell it, so its text matches too."""
        classes = self.classes or ()
        if (found := int(class_positions([label], classes, any_case=False)[0])) < 0:
            raise ElsewiseError(f"The model has no class {label!r}. {suggest(label, classes)}")
        return found


@dataclass(frozen=True)
class Goal:
    """The outcome that is wanted: a class, any other class, or a range of the score.

    What a row must do depends on where it starts. That is its *side*: its own class or, for a
    range, 0 below it and 1 above it.
    """

    outcome: Outcome
    wanted: tuple[int, ...] | None = None
    span: tuple[float, float] | None = None
    margin: float = 0.0
    smoothing: float = 2e-3
    """Added to probabilities before taking logs, lest a step from 0 to 0.01 look like half the way."""

    @classmethod
    def of(cls, outcome: Outcome, target: Any = None, margin: float = 0.0) -> "Goal":
        if not _is_number(margin) or margin < 0:
            raise ElsewiseError(Argument.given("margin", margin), " must be a number, 0 or more.")
        if margin:
            outcome.require_scores(Argument.given("margin", margin))
        if is_range(target):
            return cls(outcome, margin=margin)._within(*_ends(target))
        if outcome.classes is None:
            raise ElsewiseError(
                "The model gives a score and no classes, so it needs a target. Give ", ANY_RANGE, "."
            )
        return cls(outcome, None if target is None else (outcome.position(target),), margin=margin)

    def _within(self, low: float, high: float) -> "Goal":
        classes = self.outcome.classes
        if self.outcome.binary and self.outcome.probabilities and not (0 < low <= 1 or 0 <= high < 1):
            raise ElsewiseError(
                f"The model is read as giving a probability, so the range {low:g} to {high:g} asks "
                "nothing of it. Name a class as the ",
                Argument("target"),
                " or, if it gives an amount, say ",
                Argument.given("output", "amount"),
                ".",
            )
        if classes is None or self.outcome.binary:
            return replace(self, span=(low, high))
        wanted = tuple(i for i, name in enumerate(classes) if _is_number(name) and low <= name <= high)
        if not wanted:
            raise ElsewiseError(f"No class lies from {low:g} to {high:g}. {suggest('', classes)}")
        return replace(self, wanted=wanted)

    @property
    def bare(self) -> "Goal":
        """The same goal without its margin."""
        return replace(self, margin=0.0)

    @property
    def cutoffs(self) -> tuple[float, ...]:
        """The scores at which the goal is won or lost."""
        return tuple(
            cut for cut in self.span or [self.outcome.cutoff] if cut is not None and np.isfinite(cut)
        )

    @property
    def only_side(self) -> int | None:
        """The side of every row that misses the goal, if that is known without its score."""
        if self.span:
            return 0 if self.span[1] == np.inf else 1 if self.span[0] == -np.inf else None
        return None if self.wanted is None else 0

    def side(self, own: Outputs) -> Ints:
        if self.span:
            return (own.scores[:, -1] > self.span[1]).astype(int)
        return own.decisions if self.wanted is None else np.zeros(len(own.scores), int)

    def reached(self, side: Ints, outputs: Outputs) -> Bools:
        """Whether the model's own decision is the wanted one, whatever the margin."""
        if self.span:
            return self.room(side, outputs) >= 0
        decided = self._wanted(side)[np.arange(len(side)), outputs.decisions]
        return np.asarray(decided & (outputs.decisions >= 0))

    def met(self, side: Ints, outputs: Outputs) -> Bools:
        """Whether the goal is reached with the margin to spare."""
        reached = self.reached(side, outputs)
        return reached & (self.room(side, outputs) >= self.margin) if self.margin else reached

    def room(self, side: Ints, outputs: Outputs) -> Floats:
        """How far beyond the cut-off each score lies; with many classes, the lead over the next."""
        if self.span:
            return np.asarray(
                np.minimum(outputs.scores[:, -1] - self.span[0], self.span[1] - outputs.scores[:, -1])
            )
        ours, theirs = self.score_and_bar(side, outputs)
        return ours - theirs

    def slack(self, side: Ints, outputs: Outputs) -> Floats:
        """Like `room` less the margin, on a scale where separate changes roughly add up."""
        ours, theirs = self.score_and_bar(side, outputs)
        theirs = theirs + self.margin
        if self.outcome.classes is None or not self.outcome.probabilities:
            return ours - theirs
        return log_odds(ours, self.smoothing) - log_odds(theirs, self.smoothing)

    def support(self, side: Ints, outputs: Outputs) -> Floats:
        """The score of the wanted side."""
        return self.score_and_bar(side, outputs)[0]

    def score_and_bar(self, side: Ints, outputs: Outputs) -> tuple[Floats, Floats]:
        """The score that must rise and the score that it must pass."""
        scores, cutoff = outputs.scores, self.outcome.cutoff
        if self.span:
            rising, bar = side == 0, np.take(self.span, side)
        elif cutoff is not None:
            rising, bar = self._wanted(side)[:, 1], np.full(len(scores), cutoff)
        else:
            wanted = self._wanted(side)
            return np.where(wanted, scores, -np.inf).max(1), np.where(wanted, -np.inf, scores).max(1)
        top = float(self.outcome.classes is not None and self.outcome.probabilities)
        return np.where(rising, scores[:, -1], top - scores[:, -1]), np.where(rising, bar, top - bar)

    def _wanted(self, side: Ints) -> Bools:
        positions = np.arange(len(self.outcome.classes or ()))
        if self.wanted is None:
            return np.asarray(positions != side[:, None])
        return np.array([[at in self.wanted for at in positions.tolist()]]).repeat(len(side), axis=0)


def class_positions(labels: Iterable[Any], classes: Sequence[Any], *, any_case: bool = True) -> Ints:
    """Where each label stands among the classes, or -1.

    A file or a command line can only spell a class, so failing the value its text matches.
    """
    spelt = [_spelt(name) for name in classes]
    folded = [text.casefold() for text in spelt]
    places = {text: at for at, text in enumerate(folded) if any_case and folded.count(text) == 1}
    places |= {text: at for at, text in enumerate(spelt)} | {name: at for at, name in enumerate(classes)}

    def place(label: Any) -> int:
        text = _spelt(label)
        return next(
            (places[key] for key in (label, text, text.casefold())[: 2 + any_case] if key in places), -1
        )

    codes, distinct = pd.factorize(pd.Series(list(labels), dtype=object))
    return np.asarray(np.array([*map(place, distinct), -1])[codes])


def _spelt(label: Any) -> str:
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def is_range(target: object) -> bool:
    return isinstance(target, tuple | list)


def _ends(target: Any) -> tuple[float, float]:
    given = [end for end in target if end is not None]
    are_ends = len(target) == 2 and all(map(_is_number, given)) and given == sorted(given)
    if not (are_ends and any(map(isfinite, given))):
        raise ElsewiseError(Argument.given("target", target), " is no range. Give ", ANY_RANGE, ".")
    low, high = target
    return -np.inf if low is None else float(low), np.inf if high is None else float(high)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and value == value
