"""A few if-then rules that mimic a model, with the evidence for them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from elsewise import store
from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError, as_bad_input, suggest
from elsewise.frames import to_pandas
from elsewise.results.concepts import ConceptEvidence
from elsewise.results.conditions import Column, Condition, Label, Measurement, read_columns
from elsewise.results.jsonable import jsonable
from elsewise.results.rules import sentences, sql
from elsewise.results.rules.evidence import Examples, RuleEvidence, RuleSetEvidence
from elsewise.results.rules.tree import Split, leaves_reached, walk

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1


@dataclass(frozen=True)
class Rule:
    """If all the conditions hold, the model's answer is taken to be `outcome`."""

    name: str
    conditions: tuple[Condition, ...]
    outcome: Label
    evidence: RuleEvidence

    def __str__(self) -> str:
        outcome = sentences.outcome(self.outcome)
        if not self.conditions:
            return f"ALWAYS {outcome}"
        return f"IF {sentences.premise(self)} THEN {outcome}"


@dataclass(frozen=True, repr=False)
class RuleSet(Sequence[Rule]):
    """Rules of which every input fires exactly one. All figures are from held-out data."""

    tree: Split | int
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

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        paths = {node: path for node, path in walk(self.tree) if isinstance(node, int)}
        return tuple(
            Rule(f"R{at + 1}", tuple(map(self.worded, paths[at])), outcome, self.rule_evidence[at])
            for at, outcome in enumerate(self.outcomes)
        )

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

    def splits(self) -> Iterator[tuple[Split, tuple[Condition, ...]]]:
        """Each split of the tree, parents first, with the conditions that lead to it."""
        return ((node, path) for node, path in walk(self.tree) if isinstance(node, Split))

    def measurement(self, feature: str | int) -> Measurement:
        """The wording of one of the features that the rules test."""
        return next(each for each in self.measurements if each.feature == feature)

    def worded(self, condition: Condition) -> Condition:
        """A condition of the tree, with its text under the current names."""
        return self.measurement(condition.feature).word(condition, self.names, self.is_condensed)

    def fired(self, rows: Any) -> Ints:
        """The position of the one rule that each row fires."""
        frame = to_pandas(rows, "rows")[0]
        return leaves_reached(self.tree, read_columns(frame, self.measurements), len(frame))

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
        return pd.DataFrame([sentences.record(rule) for rule in self]).dropna(axis="columns", how="all")

    def to_sql(self, dialect: sql.Dialect = "standard") -> str:
        """A CASE expression that gives what `predict` gives."""
        dates = [each.feature for each in self.measurements if each.dates]
        return sql.case([(rule.conditions, rule.outcome) for rule in self], dates, dialect)

    def to_json(self, path: store.AnyPath | None = None) -> str:
        """Everything but the example cases and pictures. `from_json` reads it back."""
        left_out: Any = {"examples": True, "concepts": {"__all__": {"pictures"}}}
        body = TypeAdapter(RuleSet).dump_python(self, mode="json", exclude=left_out)
        rules = jsonable([sentences.record(rule) for rule in self])
        summary = {"format": FORMAT, "verdict": str(self.verdict), "fidelity": self.fidelity, "rules": rules}
        return store.written(json.dumps(summary | body, indent=2, ensure_ascii=False), path)

    @staticmethod
    def from_json(text: str | bytes) -> "RuleSet":
        """The rules that `to_json` wrote."""
        with as_bad_input("This is not a rule set", "Pass the text that to_json() returned."):
            if (record := json.loads(text))["format"] != FORMAT:
                raise ElsewiseError(f"These rules are not in format {FORMAT}. Upgrade elsewise.")
            rules = TypeAdapter(RuleSet).validate_json(text)
            rules._check(record["rules"])
        return rules

    def to_html(self, path: store.AnyPath | None = None) -> str:
        """The report, as one self-contained page."""
        from elsewise.report.rules import rules_page

        return store.written(rules_page(self), path)

    def figures(self) -> "dict[str, Figure]":
        """The report's drawings as Matplotlib figures, by name."""
        from elsewise.report.rule_figures import rule_figures

        return rule_figures(self)

    def _check(self, records: list[dict[str, Any]]) -> None:
        """A person reads a file's sentences and a program follows its tree, so the two must not part."""
        leaves = [node for node, _ in walk(self.tree) if isinstance(node, int)]
        stated = [(record["conditions"], record["outcome"]) for record in records]
        meant = [(sentences.premise(rule), rule.outcome) for rule in self]
        if stated != meant or leaves != list(range(len(self))):
            raise ValueError("its sentences differ from its tree")
        if self.classes and {*self.outcomes, *(c.label for c in self.evidence.classes)} != set(self.classes):
            raise ValueError("it speaks of other classes than it lists")
        # Any other part that is missing shows when the text is put together.
        self.to_text()

    def _repr_html_(self) -> str:
        from elsewise.report.page import inline

        return inline(self.to_html())
