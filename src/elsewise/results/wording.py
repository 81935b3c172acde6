"""The words and number formats of a counterfactual. A policy can replace every one of them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, time
from decimal import Decimal
from functools import cached_property, lru_cache
from math import floor, isfinite, log10
from numbers import Real
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from elsewise.errors import suggest
from elsewise.results.units import is_money, singular, with_unit

_SLOT = re.compile(r"\{(\w+)\}")
# Nobody reads more digits than these, or counts the zeros of numbers beyond these sizes.
_MOST_DIGITS, _SMALLEST_PLAIN, _LARGEST_PLAIN = 12, 1e-9, 1e15
_REMEMBERED = 1_000


def fill(template: str, **values: object) -> str:
    """Replace each `{name}`. Unlike `str.format`, a template cannot reach into the values."""
    pieces = list(_pieces(template))
    pieces[1::2] = [str(values[slot]) for slot in pieces[1::2]]
    return "".join(pieces)


@lru_cache(_REMEMBERED)
def _pieces(template: str) -> tuple[str, ...]:
    """Text and the names of slots, in turn."""
    return tuple(_SLOT.split(template))


def check_slots(template: str, known: list[str]) -> None:
    for slot in _SLOT.findall(template):
        if slot not in known:
            offer = suggest(slot, known) if known else "It takes none."
            raise ValueError(f"{template!r} has the unknown slot {{{slot}}}. {offer}")


class Wording(BaseModel):
    """Sentence templates. Each may use the slots that its default uses."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    subject: str = "Row {name}"
    scored: str = '"{outcome}" ({score})'
    probability: str = "{percent} {outcome}"
    numbered_class: str = "class {outcome}"
    margin_score: str = "a score of {score} for {outcome}"
    cutoff: str = "{score}; the cut-off is {cutoff}"
    aim: str = "the target is {range}"
    margin: str = "{score}, with a margin of {margin}"
    points: str = "{count} percentage points"
    category: str = '"{value}"'
    found: str = "{subject} is scored {scored} because"
    plain: str = "{subject} is scored {scored}."
    statement: str = "{label} is {old} INSTEAD OF {new}"
    advice: str = "{label} were {new} INSTEAD OF {old}"
    or_more: str = "{value} or more"
    or_less: str = "{value} or less"
    between: str = "{low} to {high}"
    missing: str = "missing"
    code: str = "code {value}"
    reason: str = "{statement} [{code}]"
    recomputed: str = "(so {label} would be {new}, not {old})"
    changed_one: str = "With that changed it is {scored}."
    changed_two: str = "With both changed it is {scored}."
    changed_many: str = "With all {count} changed it is {scored}."
    cut: str = "More changes are needed ({hidden} not shown). With all {count} it is {scored}."
    not_enough: str = "Changing these alone is not enough."
    lesser: str = "Lesser reasons: {labels}."
    would: str = "It would be {scored} if"
    would_within: str = "Within the policy, it would be {scored} if"
    would_also: str = "Or it would be {scored} if"
    same: str = "The advice is that same change."
    fragile: str = "This answer is fragile: it has little room, and may not survive a retraining."
    alternative: str = "Or because"
    action: str = "Within the policy, the outcome turns on:"
    without_policy: str = "Without the policy, the outcome turns on:"
    already: str = "{subject} is already scored {scored}."
    not_found: str = "{subject} is scored {scored}. No allowed change was found that reaches the target."
    no_advice: str = "No allowed change was found that reaches the target."
    nearest_miss: str = "The nearest miss is scored {scored}:"
    obstacles: str = "In the way: {obstacles}."
    frozen: str = "{label} is frozen"
    only_rises: str = "{label} may only rise"
    only_falls: str = "{label} may only fall"
    not_allowed: str = "{label} may not be {value}"
    too_many: str = "the limit on changes ({count})"
    linked: str = "{label} is linked to {other}"
    data_range: str = "the data's own ranges and pairs of categories"
    error: str = "{subject} could not be explained: {cause}"
    notice_outcome: str = 'The outcome is "{outcome}".'
    notice_reason: str = "The main reason is that"
    notice_reasons: str = "The main reasons are that"
    notice_advice: str = "The outcome would be different if"
    notice_advice_all: str = "The outcome would be different if, together,"
    notice_alternative: str = "or if"
    instead: str = "instead of"
    decimal_mark: str = "."
    thousands_mark: str = ","

    @model_validator(mode="after")
    def _has_known_slots(self) -> Self:
        for name in self.model_fields_set:
            check_slots(getattr(self, name), _SLOT.findall(Wording.model_fields[name].default))
        return self

    @property
    def advises(self) -> bool:
        """Whoever has reworded the statement, and not the advice, gets their statement for both."""
        return "advice" in self.model_fields_set or "statement" not in self.model_fields_set

    @property
    def is_english(self) -> bool:
        """A translation replaces these too, where a rewording keeps one or the other."""
        return "instead of" in self.statement.lower() or "or_more" not in self.model_fields_set

    def offers(self, key: str) -> bool:
        """A sentence in another language is better without a clause than with an English one."""
        return key in self.model_fields_set or "found" not in self.model_fields_set

    def coded(self, text: str, code: str | None) -> str:
        return fill(self.reason, statement=text, code=code) if code else text

    def span(self, ends: tuple[float, float], say: Callable[[float], str]) -> str:
        """A range of scores. Either end may be open."""
        finite = [say(end) for end in ends if isfinite(end)]
        form = self.between if len(finite) > 1 else self.or_more if isfinite(ends[0]) else self.or_less
        return fill(form, low=finite[0], high=finite[-1], value=finite[0])

    def percent(self, share: float, cutoffs: tuple[float, ...] = ()) -> str:
        """A probability in few digits. It reads 0%, 100% or like a cut-off only if it is exactly that."""
        value, marks = round(100 * share, 10), [round(100 * mark, 10) for mark in (0, 1, *cutoffs)]
        for decimals in range(_MOST_DIGITS):
            if all(np.sign(round(value, decimals) - mark) == np.sign(value - mark) for mark in marks):
                break
            if (
                decimals == 1
                and not 0.05 <= value < 99.95
                and all(not 0 < m < 0.1 and not 99.9 < m < 100 for m in marks)
            ):
                return self.marked("<0.1%" if value < 1 else ">99.9%")
        return self.marked(f"{value:.{decimals}f}%")

    def marked(self, number: str) -> str:
        """A number with this language's decimal and thousands marks."""
        return self.decimal_mark.join([part.replace(",", self.thousands_mark) for part in number.split(".")])

    def score(self, score: float, cutoffs: tuple[float, ...] = ()) -> str:
        """A score in few digits, but enough to show which side of a cut-off it is on."""
        decimals = max(2 - int(np.floor(np.log10(abs(score)))) - (abs(score) < 1), 0) if score else 2
        most = decimals + _MOST_DIGITS
        for cutoff in cutoffs:
            while decimals < most and np.sign(round(score, decimals) - cutoff) != np.sign(score - cutoff):
                decimals += 1
        if score and not _SMALLEST_PLAIN <= abs(score) < _LARGEST_PLAIN:
            return self.marked(
                f"{score:.{max(decimals + floor(log10(abs(score))), 2) if abs(score) < 1 else 3}e}"
            )
        return self.marked(f"{score:,.{decimals}f}")


class Term(BaseModel):
    """Words for one value, or for the numbers from `low` to `high`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    say: str
    value: Any = None
    low: float | None = None
    high: float | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        check_slots(self.say, ["value", "size"])
        if (self.value is None) == (self.low is None and self.high is None):
            raise ValueError(f"The term {self.say!r} needs either a value, or low and high (one will do).")
        return self

    def covers(self, value: Any) -> bool:
        if self.value is not None or not isinstance(value, Real):
            return bool(value == self.value)
        number = float(value)
        return (self.low is None or number >= self.low) and (self.high is None or number <= self.high)


@dataclass(frozen=True)
class Style:
    """How one feature is spoken of."""

    label: str
    wording: Wording = field(default_factory=Wording)
    unit: str = "{}"
    format: str | None = None
    decimals: int | None = None
    significant: int | None = None
    """A small number gets more decimals, to have this many digits."""
    grouped: bool = True
    """Whether numbers get a thousands mark. Years do not."""
    terms: tuple[Term, ...] = ()
    codes: tuple[float, ...] = ()

    def say(self, value: Any, *, extra: int = 0, quoted: bool = False) -> str:
        if type(value) not in (int, float, str):
            return self._say(value, extra, quoted)
        # A queue says the same few values again and again.
        said, key = self._said, (value, type(value), extra, quoted)
        if (text := said.get(key)) is None:
            if len(said) >= _REMEMBERED:
                said.clear()
            text = said[key] = self._say(value, extra, quoted)
        return text

    @cached_property
    def _said(self) -> dict[Any, str]:
        return {}

    def _say(self, value: Any, extra: int, quoted: bool) -> str:
        if value is None:
            return self.wording.missing
        text = self._plain(value, extra)
        if term := self._term(value):
            return self._counted(fill(term.say, value=text, size=text.replace("-", "", 1)))
        if isinstance(value, Real) and value in self.codes:
            return fill(self.wording.code, value=f"{value:g}")
        return fill(self.wording.category, value=text) if quoted and isinstance(value, str) else text

    def say_beside(self, value: Any, other: Any, *, quoted: bool = False) -> str:
        """The value, with as many more decimals as it takes to tell it from the other."""
        taken = self.say(other, quoted=quoted)
        for extra in range(_MOST_DIGITS):
            if (text := self.say(value, extra=extra, quoted=quoted)) != taken:
                break
        return text

    def say_range(self, new: Any, low: Any, high: Any, open_end: str | None, *, quoted: bool = False) -> str:
        """The new value with how far it holds. A term speaks for itself."""
        if low == high or self._term(new):
            return self.say(new, quoted=quoted)
        if open_end:
            return fill(getattr(self.wording, open_end), value=self.say(new, quoted=quoted))
        bare = replace(self, terms=()) if self.terms else self
        return fill(
            self.wording.between, low=bare.say(low, quoted=quoted), high=bare.say(high, quoted=quoted)
        )

    def _term(self, value: Any) -> Term | None:
        return next((term for term in self.terms if term.covers(value)), None) if self.terms else None

    def _plain(self, value: Any, extra: int = 0) -> str:
        if isinstance(value, datetime) and value.time() == time():
            return value.date().isoformat()
        if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
            return str(value)
        return self._counted(with_unit(self.unit, self.wording.marked(self._digits(value, extra))))

    def _counted(self, text: str) -> str:
        return singular(text) if "1 " in text and self.wording.is_english else text

    def _digits(self, value: float | Decimal, extra: int) -> str:
        if self.format and not extra:
            return format(value, self.format)
        if self.format and self.format.endswith("%"):
            return format(value, f".{int(self.format[-2]) + extra}%")
        if isinstance(value, float) and isfinite(value) and value:
            size = floor(log10(abs(value))) + 1
            decimals = _MOST_DIGITS if self.decimals is None else self.decimals
            if self.significant or not round(value, decimals):
                decimals = max(decimals, (self.significant or 2) - size)
            digits = min(decimals + extra + size, _MOST_DIGITS + extra if value % 1 or size > 15 else 15)
            if not _SMALLEST_PLAIN <= abs(value) < _LARGEST_PLAIN:
                return np.format_float_scientific(value, max(digits - 1, 0), trim="-")
            value = round(value, digits - size)
        text = format(Decimal(str(value + 0)), ",f" if self.grouped else "f")
        whole, _, fraction = text.partition(".")
        fraction = fraction.rstrip("0")
        return f"{whole}.{fraction:0<{2 * is_money(self.unit) or 1}}" if fraction else whole
