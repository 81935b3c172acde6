"""The counterfactual explanation of one case."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Any, Literal, TypeAlias

from elsewise.errors import Argument, ElsewiseError
from elsewise.outcome import Goal
from elsewise.results.jsonable import jsonable
from elsewise.results.wording import Style, Wording, fill

Status: TypeAlias = Literal["found", "already", "not_found", "error"]

KEYWORD = " INSTEAD OF "
MOST_REASONS = 4
"""More than this does not help the reader."""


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
    advice: str | None = None
    """The same as something to do, with the new value first."""
    format: str | None = field(default=None, repr=False, kw_only=True)

    def __str__(self) -> str:
        return self.statement


@dataclass(frozen=True)
class Reason:
    """A feature that counts against the wanted outcome."""

    feature: Hashable
    value: Any
    usual: Any
    """An ordinary value where the outcome is the wanted one, and a better one than the case's."""
    share: float
    """Of all that counts against the case."""
    code: str | None
    """The policy's reason code for this feature."""
    changeable: bool
    """Whether the policy lets it move toward the usual value."""
    label: str
    statement: str

    def __str__(self) -> str:
        return self.statement


def is_amount(value: Any) -> bool:
    """Whether a change's value is a number, and not a category, a date or missing."""
    return isinstance(value, Real | Decimal)


@dataclass(frozen=True)
class Statements:
    """A block of "X INSTEAD OF Y" lines."""

    changes: tuple[Change, ...]
    role: Literal["reason", "advice", "miss"]
    new_first: bool = False

    @property
    def lines(self) -> list[str]:
        return [
            change.advice if self.new_first and change.advice else change.statement for change in self.changes
        ]


Passage: TypeAlias = str | Statements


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
    fragile: bool = False
    """It reaches the target, but lacks the room or the backing to be relied on."""


@dataclass(frozen=True)
class Voice:
    """What the sentences of a whole batch share."""

    wording: Wording = field(default_factory=Wording)
    cutoffs: tuple[float, ...] = ()
    classes: tuple[Any, ...] = ()
    scale: Literal["probability", "score", "label"] = "score"
    margin: float = 0.0
    restricted: bool = False
    """A policy limits the advice."""
    span: tuple[float, float] | None = None

    @classmethod
    def of(cls, goal: Goal, wording: Wording, restricted: bool = False) -> "Voice":
        outcome = goal.outcome
        scale: Literal["probability", "score", "label"] = "probability" if outcome.probabilities else "score"
        scale = "score" if outcome.classes is None else scale if outcome.graded else "label"
        return cls(wording, goal.cutoffs, outcome.classes or (), scale, goal.margin, restricted, goal.span)

    @property
    def scored_class(self) -> Any:
        """With two classes, the one whose score is shown."""
        return self.classes[1] if len(self.classes) == 2 else None

    def number(self, score: float) -> str:
        """A score by itself, in enough digits to show which side of a cut-off it is on."""
        return (self.wording.percent if self.scale == "probability" else self.wording.score)(
            score, self.cutoffs
        )

    def scored(self, outcome: Any, score: float, *, with_cutoff: bool = False) -> str:
        """An outcome with its score, which says what it is the score of."""
        wording, text = self.wording, self.number(score)
        if outcome is None:
            stated = with_cutoff and self.span and wording.offers("aim")
            return f"{text} ({self._with_margin(self._target())})" if stated else text
        if self.scale == "label":
            return fill(wording.category, value=outcome)
        of = outcome if self.scored_class is None else self.scored_class
        name = of if isinstance(of, str) and not of.isdigit() else fill(wording.numbered_class, outcome=of)
        text = fill(
            wording.probability if self.scale == "probability" else wording.margin_score,
            percent=text,
            score=text,
            outcome=name,
        )
        if with_cutoff and self.span and wording.offers("aim"):
            text = f"{text}; {self._target()}"
        elif with_cutoff and self.cutoffs and wording.offers("cutoff"):
            text = fill(wording.cutoff, score=text, cutoff=self._exactly(self.cutoffs[0]))
        return fill(wording.scored, outcome=outcome, score=self._with_margin(text) if with_cutoff else text)

    def _exactly(self, number: float) -> str:
        return self.number(number) if self.scale == "probability" else Style("", self.wording).say(number)

    def _target(self) -> str:
        assert self.span
        return fill(self.wording.aim, range=self.wording.span(self.span, self._exactly))

    def _with_margin(self, text: str) -> str:
        if not (self.margin and self.wording.offers("margin")):
            return text
        points = fill(self.wording.points, count=self.wording.marked(f"{100 * self.margin:g}"))
        return fill(
            self.wording.margin,
            score=text,
            margin=points if self.scale == "probability" else self._exactly(self.margin),
        )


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
    """The counterfactual made of the main reasons; anything may vary. None if they do not suffice."""
    importance: Mapping[Hashable, float] = field(default_factory=dict)
    nearest_miss: Answer | None = None
    obstacles: tuple[str, ...] = ()
    error: str | None = None
    model_rows: int = 0
    """How many of the model's scores this case used."""
    reasons: tuple[Reason, ...] = ()
    """Largest first."""
    values: Mapping[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)
    """A row's own cells in the model's columns, less identifiers and free text."""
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

    def notice(self) -> str:
        """The principal reasons and the advice for the person concerned, without scores or fragile advice."""
        from elsewise.results.notice import notice

        return notice(self)

    def to_dict(self) -> dict[str, Any]:
        shown = {"values": self.values} if self.values else {}
        return {**jsonable(self), **jsonable(shown | {"changes": self.changes}), "text": self.text()}

    def __str__(self) -> str:
        return self.text()

    def passages(self, top: int | None = None) -> Iterator[Passage]:
        """The sentences and groups of statements, in reading order, for any renderer."""
        wording = self.voice.wording
        if self.score is None:
            yield fill(wording.error, subject=self.subject, cause=self.error)
            return
        words = {
            "subject": self.subject,
            "scored": self.voice.scored(self.outcome, self.score, with_cutoff=True),
        }
        not_found = fill(wording.not_found, **words)
        if self.status == "already":
            yield fill(wording.already, **words)
        elif self.reasons:
            yield fill(wording.found, **words)
            yield from self.reason_passages(top)
            yield from (
                self._advice(top)
                if self.answers
                else self._failure(top, wording.no_advice if wording.offers("no_advice") else not_found)
            )
        elif not self.answers:
            yield from self._failure(top, not_found)
        elif _advises(self.answers[0]):
            yield fill(wording.plain, **words)
            yield from self._advice(top)
        else:
            yield fill(wording.found, **words)
            yield from self._advice(top, introduced=True)

    def reason_passages(self, top: int | None = None) -> Iterator[Passage]:
        """Where there are reasons: their statements, what changing them does, and any lesser ones."""
        wording = self.voice.wording
        if self.why:
            yield from self._turning(self.why, "reason", top)
            named = [change.feature for change in self.why.changes]
        else:
            shown = self.reasons[:top]
            yield Statements(
                tuple(
                    Change(r.feature, r.value, r.usual, r.share, r.label, r.statement, reason=r.code)
                    for r in shown
                ),
                "reason",
            )
            yield wording.not_enough
            named = [reason.feature for reason in shown]
        lesser = [reason for reason in self.reasons if reason.feature not in named]
        if lesser and wording.offers("lesser"):
            yield fill(wording.lesser, labels=", ".join(wording.coded(r.label, r.code) for r in lesser))

    def _advice(self, top: int | None, *, introduced: bool = False) -> Iterator[Passage]:
        wording = self.voice.wording
        for number, answer in enumerate(self.answers):
            if not number and self.why and _cells(answer) == _cells(self.why):
                yield from [wording.same] if wording.offers("same") else []
            elif _advises(answer):
                opening = (
                    wording.would_also
                    if number
                    else wording.would_within
                    if self.voice.restricted
                    else wording.would
                )
                yield fill(opening, scored=self.voice.scored(answer.outcome, answer.score))
                yield from self._turning(answer, "advice", top, new_first=True)
            else:
                yield from [wording.alternative] if number else [] if introduced else [wording.action]
                yield from self._turning(answer, "advice", top)
            if answer.fragile:
                yield wording.fragile

    def _failure(self, top: int | None, opening: str) -> Iterator[Passage]:
        wording = self.voice.wording
        yield opening
        if (miss := self.nearest_miss) and miss.changes:
            yield fill(wording.nearest_miss, scored=self.voice.scored(miss.outcome, miss.score))
            yield Statements(miss.changes, "miss")
        if self.obstacles:
            yield fill(wording.obstacles, obstacles="; ".join(self.obstacles))
        if self.why and not self.reasons:
            yield wording.without_policy
            yield from self._turning(self.why, "reason", top)

    def _turning(
        self, answer: Answer, role: Literal["reason", "advice"], top: int | None, *, new_first: bool = False
    ) -> Iterator[Passage]:
        """An answer's statements and, unless the opening has said it, what they lead to."""
        wording, count = self.voice.wording, len(answer.changes)
        shown = answer.changes[:top]
        words = {
            "count": count,
            "hidden": count - len(shown),
            "scored": self.voice.scored(answer.outcome, answer.score),
        }
        yield Statements(shown if len(shown) < count else shown + answer.recomputed, role, new_first)
        if len(shown) < count:
            yield fill(wording.cut, **words)
        elif not new_first:
            yield fill(
                {1: wording.changed_one, 2: wording.changed_two}.get(count, wording.changed_many), **words
            )

    def _aligned(self, statements: Statements) -> str:
        parts = [line.partition(KEYWORD) for line in statements.lines]
        width = max((len(before) for before, keyword, _ in parts if keyword), default=0)
        lines = [
            f"{before:<{width}}{keyword}{after}" if keyword else before for before, keyword, after in parts
        ]
        return "\n".join(
            "  " + self.voice.wording.coded(line, change.reason)
            for change, line in zip(statements.changes, lines, strict=True)
        )


def _advises(answer: Answer) -> bool:
    return all(change.advice for change in answer.changes)


def _cells(answer: Answer) -> dict[Hashable, Any]:
    """An answer that holds over a range says more than the same values alone."""
    return {c.feature: c.holds if c.holds and c.holds[0] != c.holds[1] else c.new for c in answer.changes}
