"""An audit's findings, and a statement of each check that it made."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from textwrap import fill
from typing import Any

import pandas as pd

from elsewise import store
from elsewise.results.audit.finding import Finding, Kind
from elsewise.results.conditions import Label
from elsewise.results.jsonable import jsonable

FORMAT = 2
_LINE_WIDTH = 110


@dataclass(frozen=True)
class Confusion:
    """`counts[i][j]` cases have the label `classes[i]`, and the model gives them `classes[j]`."""

    classes: tuple[Label, ...]
    counts: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Check:
    """A search for one kind of fault. `text` says what was done, and how small a fault would have shown."""

    kind: Kind
    text: str
    findings: tuple[Finding, ...] = field(default=(), repr=False)
    was_made: bool = True
    """If not, `text` says what was lacking."""
    confusion: Confusion | None = field(default=None, repr=False)
    suspects: tuple[Any, ...] = field(default=(), repr=False)


@dataclass(frozen=True, repr=False)
class Audit:
    """What is wrong with a model. A sound one has no `findings`."""

    checks: tuple[Check, ...]
    setting: Mapping[str, str] = field(default_factory=dict)
    """What was audited, by heading: the model, the data and the cut-off."""
    noun: str = "rows"

    @property
    def findings(self) -> list[Finding]:
        """Shortcuts first, since they void every other figure, and then by the share of cases harmed."""
        found = [finding for check in self.checks for finding in check.findings]
        return sorted(found, key=lambda finding: (finding.kind != "shortcut", -finding.severity))

    @property
    def confusion(self) -> Confusion | None:
        return next((check.confusion for check in self.checks if check.confusion), None)

    @property
    def suspects(self) -> tuple[Any, ...]:
        """Every case whose label the model contradicts, the most doubtful first, finding or not."""
        return tuple(case for check in self.checks for case in check.suspects)

    @property
    def headline(self) -> str:
        if count := len(self.findings):
            return f"The audit has {count} finding{'s' * (count > 1)}"
        if any(check.was_made for check in self.checks):
            return "The audit found nothing wrong in what it checked"
        return "The audit had nothing that it could check"

    def __repr__(self) -> str:
        return self.to_text()

    def to_text(self) -> str:
        """Each finding with what to do next, and then what was checked."""
        parts = [f"{self.headline}."]
        for number, finding in enumerate(self.findings, start=1):
            parts.append(f"{_wrapped(f'{number}. ', finding)}\n{_wrapped('   ', f'Next: {finding.advice}')}")
        for was_made, heading in ((True, "Checked:"), (False, "Not checked:")):
            lines = [_wrapped("- ", f"{c.kind}: {c.text}") for c in self.checks if c.was_made == was_made]
            parts += ["\n".join([heading, *lines])] if lines else []
        return "\n\n".join(parts)

    def to_frame(self) -> pd.DataFrame:
        """A row for each case of each finding. Findings are numbered from 1, as in the text."""
        numbered = enumerate(self.findings, start=1)
        rows = [(number, finding.kind, case) for number, finding in numbered for case in finding.cases]
        return pd.DataFrame(rows, columns=["finding", "kind", "case"])

    def to_json(self, path: store.AnyPath | None = None) -> str:
        """The findings with all their cases, the checks and the confusion matrix, without examples."""
        record = {
            "format": FORMAT,
            "setting": self.setting,
            "findings": [{**jsonable(finding), "cases": finding.cases} for finding in self.findings],
            "checks": self.checks,
            "confusion": self.confusion,
        }
        return store.written(json.dumps(jsonable(record), indent=2, ensure_ascii=False), path)

    def to_html(self, path: store.AnyPath | None = None) -> str:
        """The report, as one self-contained page."""
        from elsewise.report.audit import audit_page

        return store.written(audit_page(self), path)

    def _repr_html_(self) -> str:
        from elsewise.report.page import inline

        return inline(self.to_html())


def _wrapped(lead: str, text: object) -> str:
    indent = " " * len(lead)
    return fill(str(text), _LINE_WIDTH, initial_indent=lead, subsequent_indent=indent, break_on_hyphens=False)
