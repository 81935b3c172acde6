"""A few if-then rules that mimic a model, with the evidence for them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from elsewise import store
from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError, as_bad_input, suggest
from elsewise.frames import to_pandas
from elsewise.results.audit.finding import Finding
from elsewise.results.concepts import ConceptEvidence
from elsewise.results.conditions import (
    Column,
    Condition,
    Conjunction,
    Label,
    Measurement,
    merged,
    read_columns,
)
from elsewise.results.jsonable import jsonable
from elsewise.results.rules import sentences, sql
from elsewise.results.rules.evidence import Examples, RuleEvidence, RuleSetEvidence
from elsewise.results.rules.lines import Exclusion, Lines, in_full, lines_fired
from elsewise.results.rules.tree import Split, paths, walk

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 2


@dataclass(frozen=True)
class Rule:
    """If all the conditions hold, the model's answer is taken to be `outcome`.

    The `conditions` are complete by themselves. In a list they are the `line`, and then that no earlier
    line holds.
    """

    name: str
    conditions: tuple[Condition | Exclusion, ...]
    outcome: Label
    evidence: RuleEvidence
    line: Conjunction
    """The conditions that are printed after the `keyword`."""
    keyword: Literal["IF", "ELSE IF", "OTHERWISE", "ALWAYS"]

    def __str__(self) -> str:
        premise = f" {sentences.premise(self.line)} THEN" if self.line else ""
        return f"{self.keyword}{premise} {sentences.outcome(self.outcome)}"


@dataclass(frozen=True)
class Branch:
    """A test, put to the cases that meet `path` and fire no rule before the one at `first_rule`."""

    condition: Condition
    path: Conjunction
    first_rule: int = 0


@dataclass(frozen=True, repr=False)
class RuleSet(Sequence[Rule]):
    """Rules of which every input fires exactly one. All figures are from held-out data."""

    tree: Split | int | None
    """None for a list, which has `lines`."""
    outcomes: tuple[Label, ...]
    measurements: tuple[Measurement, ...]
    classes: tuple[Label, ...] | None
    evidence: RuleSetEvidence
    rule_evidence: tuple[RuleEvidence, ...]
    names: Mapping[str, str] = field(default_factory=dict)
    noun: str = "rows"
    notes: tuple[str, ...] = ()
    concepts: tuple[ConceptEvidence, ...] = ()
    examples: Examples = field(default=Examples(), compare=False)
    is_condensed: bool = False
    lines: Lines = ()
    shortcuts: tuple[Finding, ...] = ()
    """They lead the text and the report, since faithful rules for a cheating model are no comfort."""
    setting: Mapping[str, str] = field(default_factory=dict)
    """What was explained, by heading: the model, the data and the cut-off."""

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(self._rule(at, line) for at, line in enumerate(self.lines or paths(self.tree or 0)))

    def _rule(self, at: int, line: Conjunction) -> Rule:
        earlier = self.lines[:at]
        conditions = tuple(
            self.worded(each) if isinstance(each, Condition) else Exclusion(self._worded(each.conditions))
            for each in in_full(line, earlier)
        )
        keyword: Any = ("ELSE IF" if line else "OTHERWISE") if earlier else ("IF" if line else "ALWAYS")
        outcome, evidence = self.outcomes[at], self.rule_evidence[at]
        return Rule(f"R{at + 1}", conditions, outcome, evidence, self._worded(merged(line)), keyword)

    def _worded(self, conditions: Conjunction) -> Conjunction:
        return tuple(map(self.worded, conditions))

    @overload
    def __getitem__(self, at: int) -> Rule: ...
    @overload
    def __getitem__(self, at: slice) -> tuple[Rule, ...]: ...
    def __getitem__(self, at: int | slice) -> Rule | tuple[Rule, ...]:
        return self.rules[at]

    def __len__(self) -> int:
        return len(self.outcomes)

    def __repr__(self) -> str:
        return sentences.describe(self)

    @property
    def fidelity(self) -> float:
        """The share of held-out cases on which rules and model agree; for a regression, R²."""
        return self.evidence.score

    @property
    def accuracy(self) -> float | None:
        """The share of held-out cases on which the rules give the true label, where labels were given."""
        return self.evidence.accuracy.value if self.evidence.accuracy else None

    @property
    def verdict(self) -> sentences.Verdict:
        """How far the rules can be trusted."""
        return sentences.verdict(self)

    @property
    def subjects(self) -> tuple[str, ...]:
        """The concepts that the rules speak of."""
        return tuple(dict.fromkeys(subject for each in self.measurements for subject in each.subjects))

    def branches(self) -> list[Branch]:
        """Each split of a tree, parents first. For a list, the last test of each line."""
        if self.tree is None:
            return [Branch(line[-1], merged(line[:-1]), at) for at, line in enumerate(self.lines[:-1])]
        return [Branch(node.condition, path) for node, path in walk(self.tree) if isinstance(node, Split)]

    def measurement(self, feature: str | int) -> Measurement:
        """The wording of one of the features that the rules test."""
        return next(each for each in self.measurements if each.feature == feature)

    def worded(self, condition: Condition) -> Condition:
        """A condition with its text under the current names."""
        return self.measurement(condition.feature).word(condition, self.names, self.is_condensed)

    def fired(self, rows: Any) -> Ints:
        """The position of the one rule that each row fires."""
        frame = to_pandas(rows, "rows")[0]
        return lines_fired([rule.line for rule in self], read_columns(frame, self.measurements), len(frame))

    def predict(self, rows: Any) -> Column:
        """The outcome of the rule that each row fires."""
        return np.asarray(pd.Series(self.outcomes))[self.fired(rows)]

    def rename(self, names: Mapping[str, str]) -> "RuleSet":
        """The same rules with new names for concepts or columns, given by id or by present name."""
        ids = {*self.names, *self.subjects, *(str(each.feature) for each in self.measurements)}
        known = {name: key for key, name in self.names.items()} | {key: key for key in ids}
        for old in names.keys() - known.keys():
            raise ElsewiseError(f"The rules have nothing called {old!r}. {suggest(old, sorted(known))}")
        new = {known[old]: name for old, name in names.items()}
        concepts = tuple(replace(each, suggested=False) if each.id in new else each for each in self.concepts)
        return replace(self, names={**self.names, **new}, concepts=concepts)

    def condensed(self) -> "RuleSet":
        """The same rules, saying "large" and "small" in place of thresholds where they can."""
        return replace(self, is_condensed=True)

    def to_text(self) -> str:
        """The verdict, then a line for each rule."""
        return sentences.describe(self)

    def to_frame(self) -> pd.DataFrame:
        """A row for each rule, with its evidence."""
        return pd.DataFrame(self._records()).dropna(axis="columns", how="all")

    def to_sql(self, dialect: sql.Dialect = "standard") -> str:
        """A CASE expression that gives what `predict` gives."""
        return sql.case([(rule.line, rule.outcome) for rule in self], self.measurements, dialect)

    def to_json(self, path: store.AnyPath | None = None) -> str:
        """Everything but the example cases and pictures. `from_json` reads it back."""
        left_out: Any = {"examples": True, "concepts": {"__all__": {"pictures"}}}
        left_out["shortcuts"] = {"__all__": {"cases", "examples"}}
        body = TypeAdapter(RuleSet).dump_python(self, mode="json", exclude=left_out)
        rules = jsonable(self._records())
        summary = {"format": FORMAT, "verdict": str(self.verdict), "fidelity": self.fidelity, "rules": rules}
        return store.written(json.dumps(summary | body, indent=2, ensure_ascii=False), path)

    @staticmethod
    def from_json(text: str | bytes) -> "RuleSet":
        """The rules that `to_json` wrote."""
        with as_bad_input("This is not a rule set", "Pass the text that to_json() returned."):
            if (record := json.loads(text))["format"] not in range(1, FORMAT + 1):
                raise ElsewiseError(f"These rules are in a later format than {FORMAT}. Upgrade elsewise.")
            rules = TypeAdapter(RuleSet).validate_json(text)
            rules._check(record["rules"])
        return rules

    def to_html(self, path: store.AnyPath | None = None) -> str:
        """The report, as one self-contained page."""
        from elsewise.report.rules import rules_page

        return store.written(rules_page(self), path)

    def figures(self) -> "dict[str, Figure]":
        """The report's drawings as Matplotlib figures, by name."""
        from elsewise.report.figures.rules import rule_figures

        return rule_figures(self)

    def _records(self) -> list[dict[str, Label | None]]:
        return [sentences.record(rule, in_list=bool(self.lines)) for rule in self]

    def _check(self, records: list[dict[str, Any]]) -> None:
        """A person reads a file's sentences and a program follows its tree, so the two must not part."""
        if self.tree is None:
            whole = all(self.lines[:-1]) and self.lines[-1] == () and len(self.lines) == len(self)
        else:
            leaves = [node for node, _ in walk(self.tree) if isinstance(node, int)]
            whole = leaves == list(range(len(self))) and not self.lines
        stated, meant = (
            [[record.get(key) for key in ("line", "conditions", "outcome")] for record in each]
            for each in (records, self._records())
        )
        if stated != meant or not whole:
            raise ValueError("its sentences differ from its tree")
        if self.classes and {*self.outcomes, *(c.label for c in self.evidence.classes)} != set(self.classes):
            raise ValueError("it speaks of other classes than it lists")
        # Any other part that is missing shows when the text is put together.
        self.to_text()

    def _repr_html_(self) -> str:
        from elsewise.report.page import inline

        return inline(self.to_html())
