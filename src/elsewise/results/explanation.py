"""The counterfactual explanation of one case."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

from elsewise.errors import Argument, ElsewiseError
from elsewise.outcome import Goal
from elsewise.results.jsonable import jsonable
from elsewise.results.wording import Wording, fill

Status: TypeAlias = Literal["found", "already", "not_found", "error"]

KEYWORD = " INSTEAD OF "


@dataclass(frozen=True)
class Change:
    """One "X INSTEAD OF Y". A missing value is `None`."""

    feature: Hashable
    old: Any
    new: Any
    importance: float
    label: str
    statement: str
    holds: tuple[Any, Any] | None = None
    """The range over which the outcome was checked to hold, the other changes staying as they are."""
    open_end: Literal["or_more", "or_less"] | None = None
    """Set when that range runs to the end of the reference data."""
    reason: str | None = None
    """The policy's reason code for this feature."""
    unit: str = field(default="{}", repr=False)

    def __str__(self) -> str:
        return self.statement


def is_amount(value: Any) -> bool:
    """Whether a change's value is a number, and not a category, a date or missing."""
    return isinstance(value, Real | Decimal)


Passage: TypeAlias = str | tuple[Change, ...]


@dataclass(frozen=True)
class Answer:
    """Changes that were scored together, most important first."""

    changes: tuple[Change, ...]
    outcome: Any
    score: float
    cost: float
    typicality: float | None = None
    """The share of real rows that lie at least as far from their neighbours as this one does."""
    recomputed: tuple[Change, ...] = ()
    """Derived columns that moved with the changes."""
    proven_best: bool = False


@dataclass(frozen=True)
class Voice:
    """What the sentences of a whole batch share."""

    wording: Wording = field(default_factory=Wording)
    cutoffs: tuple[float, ...] = ()
    classes: tuple[Any, ...] = ()

    @classmethod
    def of(cls, goal: Goal, wording: Wording) -> "Voice":
        return cls(wording, goal.cutoffs, goal.outcome.classes or ())

    @property
    def scored_class(self) -> Any:
        """With two classes, the one whose score is shown."""
        return self.classes[1] if len(self.classes) == 2 else None

    def scored(self, outcome: Any, score: float) -> str:
        text = self.wording.score(score, self.cutoffs)
        return text if outcome is None else fill(self.wording.scored, outcome=outcome, score=text)


@dataclass(frozen=True)
class Explanation:
    """Why one case has its outcome, and what would change it."""

    name: Hashable
    status: Status
    outcome: Any = None
    score: float | None = None
    answers: tuple[Answer, ...] = ()
    """Within the policy, best first."""
    why: Answer | None = None
    """The answer when anything may vary: on request, and whenever the policy left no answer."""
    importance: Mapping[Hashable, float] = field(default_factory=dict)
    nearest_miss: Answer | None = None
    obstacles: tuple[str, ...] = ()
    error: str | None = None
    model_rows: int = 0
    """How many rows the model scored for this case."""
    voice: Voice = field(default_factory=Voice, repr=False, compare=False)

    @property
    def changes(self) -> tuple[Change, ...]:
        return self.answers[0].changes if self.answers else ()

    @property
    def subject(self) -> str:
        return fill(self.voice.wording.subject, name=self.name)

    def text(self, top: int | None = None) -> str:
        """The explanation in sentences, with at most `top` statements for each answer."""
        if top is not None and top < 1:
            raise ElsewiseError(Argument.given("top", top), " would show nothing. Give 1 or more.")
        return "\n".join(p if isinstance(p, str) else self._aligned(p) for p in self.passages(top) if p)

    def to_dict(self) -> dict[str, Any]:
        return {**jsonable(self), "changes": jsonable(self.changes), "text": self.text()}

    def __str__(self) -> str:
        return self.text()

    def passages(self, top: int | None = None) -> Iterator[Passage]:
        """The sentences and groups of statements, in reading order, for any renderer."""
        wording = self.voice.wording
        if self.score is None:
            yield fill(wording.error, subject=self.subject, cause=self.error)
            return
        scored = self.voice.scored(self.outcome, self.score)
        yield fill(getattr(wording, self.status), subject=self.subject, scored=scored)
        if self.status == "not_found":
            yield from self._failure(top)
            return
        if self.why and [(c.feature, c.new) for c in self.why.changes] != [
            (c.feature, c.new) for c in self.changes
        ]:
            yield from self._answer(self.why, top)
            yield wording.action
        for number, answer in enumerate(self.answers):
            yield from [wording.alternative] if number else []
            yield from self._answer(answer, top)

    def _failure(self, top: int | None) -> Iterator[Passage]:
        wording = self.voice.wording
        if (miss := self.nearest_miss) and miss.changes:
            yield fill(wording.nearest_miss, scored=self.voice.scored(miss.outcome, miss.score))
            yield miss.changes
        if self.obstacles:
            yield fill(wording.obstacles, obstacles="; ".join(self.obstacles))
        if self.why:
            yield wording.without_policy
            yield from self._answer(self.why, top)

    def _answer(self, answer: Answer, top: int | None) -> Iterator[Passage]:
        wording, count = self.voice.wording, len(answer.changes)
        shown = answer.changes[:top]
        if len(shown) < count:
            yield shown
            closing = wording.cut
        else:
            yield shown + answer.recomputed
            closing = {1: wording.changed_one, 2: wording.changed_two}.get(count, wording.changed_many)
        scored = self.voice.scored(answer.outcome, answer.score)
        yield fill(closing, count=count, hidden=count - len(shown), scored=scored)

    def _aligned(self, changes: tuple[Change, ...]) -> str:
        parts = [change.statement.partition(KEYWORD) for change in changes]
        width = max((len(before) for before, keyword, _ in parts if keyword), default=0)
        lines = [
            f"{before:<{width}}{keyword}{after}" if keyword else before for before, keyword, after in parts
        ]
        coded = self.voice.wording.reason
        return "\n".join(
            "  " + (fill(coded, statement=line, code=change.reason) if change.reason else line)
            for change, line in zip(changes, lines, strict=True)
        )
