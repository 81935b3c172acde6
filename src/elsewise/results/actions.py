"""The few shared changes that together turn most of a queue."""

import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from textwrap import fill
from typing import Any, Literal, TypeAlias, overload

import pandas as pd

from elsewise import store
from elsewise.results.jsonable import jsonable
from elsewise.results.shares import Share

FORMAT = 2
_LINE_WIDTH = 110

StepKind: TypeAlias = Literal["at_least", "at_most", "set", "fill"]


@dataclass(frozen=True)
class Step:
    """One feature brought to a value. A row that is already there, or beyond, keeps its own.

    A missing number or a special code is neither raised nor lowered, and `fill` is for missing numbers alone.
    """

    feature: Hashable
    kind: StepKind
    value: Any
    label: str
    text: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Action:
    """Steps that are taken together. Its shares are of the rows that lack the wanted outcome."""

    steps: tuple[Step, ...]
    follows: tuple[str, ...]
    """The labels of further features that a relation or a link moves in some rows."""
    turned: Share
    firm: Share
    """Turned with the room that robust advice has."""
    held_out: Share
    """Turned, among rows that had no part in choosing the actions."""
    cost: float
    """The median over the rows that it changes, turned or not, so that actions can be compared."""
    best_for: int
    """The number of rows that it serves better than the other actions do, by room and effort."""
    cases: tuple[Hashable, ...] = field(repr=False)
    """The names of the rows that it turns."""
    apply: Callable[[Any], Any] = field(repr=False, compare=False)
    """Takes any rows, and gives them with these steps taken wherever the policy allows it."""

    @property
    def text(self) -> str:
        rows = f"{self.best_for:,} row{'s' * (self.best_for != 1)}"
        return f"Turns {_shares(self)} at a typical cost of {self.cost:.2f}, and suits {rows} best"

    def __str__(self) -> str:
        follows = [f"(and, where that requires it, move {', '.join(self.follows)})"] if self.follows else []
        return "\n".join([f"{self.text}:", *(f"     {line}" for line in (*self.steps, *follows))])


@dataclass(frozen=True, repr=False, eq=False)
class Actions(Sequence[Action]):
    """The actions, cheapest first. Its shares count the rows that at least one of them turns."""

    actions: tuple[Action, ...]
    turned: Share
    firm: Share
    held_out: Share
    wanted: str
    """The wanted outcome, in words."""
    notes: tuple[str, ...]
    setting: Mapping[str, str]
    """The model, the data and the cut-off, by heading."""
    counterfactuals: Any
    """Each row under its best action, in the form in which the rows came; the row itself if none turns it."""
    _cases: pd.DataFrame

    @overload
    def __getitem__(self, index: int) -> Action: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[Action, ...]: ...
    def __getitem__(self, index: int | slice) -> Action | tuple[Action, ...]:
        return self.actions[index]

    def __len__(self) -> int:
        return len(self.actions)

    @property
    def headline(self) -> str:
        total = self.turned.total
        rows = f"{total:,} row{'s' * (total != 1)}"
        if not total:
            return f"No row needs an action to reach {self.wanted}"
        if not self.actions:
            return f"No allowed action was found that brings any of {rows} to {self.wanted}"
        subject = "One action brings" if len(self) == 1 else f"Between them, {len(self)} actions bring"
        return f"{subject} {self.turned.hits:,} of {rows} to {self.wanted}: {_shares(self)}"

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self) -> str:
        numbered = [f"{number}. {action}" for number, action in enumerate(self.actions, start=1)]
        notes = [fill(" ".join(self.notes), _LINE_WIDTH)] if self.notes else []
        return "\n\n".join([f"{self.headline}.", *numbered, *notes])

    def to_frame(self) -> pd.DataFrame:
        """One row for each case, with the number of its best action, counted from 1 as in the text."""
        return self._cases.copy()

    def to_html(self, path: store.AnyPath | None = None) -> str:
        """The report, as one self-contained page."""
        from elsewise.report.actions import actions_page

        return store.written(actions_page(self), path)

    def to_json(self, path: store.AnyPath | None = None) -> str:
        """The actions, each with the names of all the rows that it turns."""
        record = {
            "format": FORMAT,
            "setting": self.setting,
            **{name: getattr(self, name) for name in ("turned", "firm", "held_out", "notes")},
            "actions": [{**jsonable(action), "cases": action.cases} for action in self.actions],
        }
        return store.written(json.dumps(jsonable(record), indent=1, ensure_ascii=False), path)


def _shares(of: Action | Actions) -> str:
    held_out = f"{of.held_out} of test rows; " if of.held_out.total else ""
    return f"{of.turned} ({held_out}{of.firm} with room to spare)"
