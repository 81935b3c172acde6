"""The public face of the table half."""

import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from elsewise import progress
from elsewise.arrays import Floats
from elsewise.errors import Argument, ElsewiseError, check_whole
from elsewise.frames import Container, one_for_each, to_pandas
from elsewise.outcome import Goal, Outcome, Outputs
from elsewise.readout import OutputChoice
from elsewise.results.explanation import Explanation, Reason
from elsewise.results.explanations import Explanations
from elsewise.results.flat import outcome_column, reason_columns
from elsewise.search.candidates import Candidates
from elsewise.search.problem import Budget
from elsewise.store import AnyPath, Saved
from elsewise.tables.counterfactuals.chunk import explain_chunk
from elsewise.tables.counterfactuals.constraints import Constraints
from elsewise.tables.counterfactuals.objectives import Similarity, objective_of
from elsewise.tables.counterfactuals.query import MOST_ANSWERS, Query
from elsewise.tables.counterfactuals.reasons.baseline import Comparison
from elsewise.tables.data.decoding import Decoder
from elsewise.tables.data.editing import edited
from elsewise.tables.data.schema import Schema, same_dtype
from elsewise.tables.fitted import FittedTable, Settings, fit
from elsewise.tables.models.inputs import columns_of
from elsewise.tables.persistence import read, save
from elsewise.tables.policy import Policy
from elsewise.tables.provenance import own_values, probes_differ
from elsewise.workers import mapped

if TYPE_CHECKING:
    from elsewise.results.actions import Actions
    from elsewise.results.audit import Audit
    from elsewise.results.rules import RuleSet


class TableExplainer:
    """Explains a model on tables.

    `model` is a fitted estimator or pipeline, a booster, an ONNX session, a torch module, or a function
    from a table to scores. `data` is reference rows without the label, in the form that the model takes.
    `classes` names a function's columns, or the two sides of its one score. `threshold` is the probability
    from which the second of two classes holds. `output` picks one of several outputs by its place or name,
    or says what it is: "probabilities", "logits" or "amount".
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        policy: Policy | None = None,
        seed: int = 0,
        classes: Sequence[Any] | None = None,
        threshold: float | None = None,
        output: OutputChoice = None,
    ) -> None:
        if not isinstance(policy, Policy | None):
            raise ElsewiseError(f"policy={policy!r} is no Policy. Use Policy(...) or Policy.load(path).")
        if not hasattr(seed, "__index__") or not 0 <= seed < 2**63:
            raise ElsewiseError(Argument.given("seed", seed), " must be a whole number, 0 or more.")
        named = None if classes is None else tuple(np.asarray(classes, object).tolist())
        self._fitted = fit(model, data, Settings(policy or Policy(), int(seed), named, threshold, output))
        # A policy that does not fit the data should fail here, not at the first row.
        Constraints(self.schema, self.policy, self.schema.dtypes)

    @property
    def fitted(self) -> FittedTable:
        """What was learned from the model and the reference rows."""
        return self._fitted

    @property
    def policy(self) -> Policy:
        return self._fitted.policy

    @property
    def seed(self) -> int:
        return self._fitted.seed

    @property
    def threshold(self) -> float | None:
        """The cut-off that was given, which `explain`, `rules` and `audit` use and `save` keeps."""
        return self._fitted.settings.threshold

    @property
    def data(self) -> pd.DataFrame:
        """The reference rows that are kept, in the model's columns."""
        return self._fitted.data

    @property
    def schema(self) -> Schema:
        return self._fitted.schema

    def __repr__(self) -> str:
        return f"TableExplainer on {len(self.data):,} reference rows\n{self.schema}"

    def explain(
        self,
        rows: Any,
        target: Any = None,
        *,
        threshold: float | None = None,
        margin: float = 0.0,
        count: int = 1,
        why: bool = True,
        compare: Comparison = "all",
        freeze: Iterable[Hashable] = (),
        effort: str | Budget = "default",
        objective: str | Similarity = "robust",
        names: Iterable[Hashable] | None = None,
        n_jobs: int = 1,
    ) -> Explanations:
        """For each row, the main reasons for its outcome, and a change that would give the `target`.

        `target` is a class, or `(low, high)` for a score; left out, it is any class but the row's own.
        `threshold` replaces the explainer's cut-off, and `margin` asks for at least that much room beyond it.
        `count` asks for several answers that change different features, and `freeze` keeps further features
        as they are. The reasons `compare` a row with "all" reference rows, or with those just past the
        "cutoff"; `why=False` leaves them out. `objective="cost"` gives the cheapest change, however fragile.
        `names` are what to call the rows, instead of their index.
        """
        check_whole(count, 1, MOST_ANSWERS, Argument.given("count", count))
        matched = self._fitted.matched(rows)
        query = Query.of(
            self._fitted,
            Goal.of(self._fitted.outcome(threshold, target), target, margin),
            matched.table,
            budget=Budget.of(effort),
            objective=objective_of(objective),
            count=count,
            why=bool(why),
            compare=compare,
            freeze=_frozen(freeze),
        )
        cases, genes = self._answer(query, matched.table, _names(matched.given, names), n_jobs)
        decoder = Decoder(self.schema, self._fitted.derived, matched.table)
        values = own_values(self.schema, matched.table)
        return Explanations(
            cases=tuple(replace(case, values=row) for case, row in zip(cases, values, strict=True)),
            counterfactuals=matched.with_changes(decoder.changes(Candidates(np.arange(len(genes)), genes))),
            run=query.run(target),
            voice=query.voice,
            labels={feature.name: feature.style.label for feature in self.schema.features},
            distributions=self._fitted.distributions,
            setting=query.setting,
        )

    def reasons(
        self, rows: Any, target: Any = None, *, compare: Comparison = "all", n_jobs: int = 1
    ) -> list[tuple[Reason, ...]]:
        """Only the principal reasons of each row, which takes a fraction of the time of `explain`."""
        return self._reasons(self._fitted.matched(rows).table, target, compare, n_jobs)

    def what_if(
        self, rows: Any, changes: Mapping[Any, Any], target: Any = None, *, why: bool = True, n_jobs: int = 1
    ) -> pd.DataFrame:
        """The `outcome` and `score` of each row with those values set, beside `old_outcome` and `old_score`.

        Any feature may be set, whatever the policy; derived columns follow. With `why`, the columns of the
        reasons follow too, where there is a `target` or the model has classes.
        """
        fitted, before = self._fitted, self._fitted.matched(rows).table
        after, outcome = edited(self.schema, fitted.derived, before, changes), fitted.outcome(None, target)
        columns: dict[str, Any] = {}
        for prefix, outputs in zip(("", "old_"), self._after_and_before(after, before, outcome), strict=True):
            columns[f"{prefix}outcome"] = outcome_column(outcome, outputs.decisions)
            columns[f"{prefix}score"] = outcome.shown(outputs)
        if why and (target is not None or outcome.classes is not None):
            columns |= reason_columns(self._reasons(after, target, "all", n_jobs))
        return pd.DataFrame(columns, before.index)

    def actions(
        self,
        rows: Any,
        target: Any = None,
        *,
        count: int = 3,
        freeze: Iterable[Hashable] = (),
        names: Iterable[Hashable] | None = None,
    ) -> "Actions":
        """At most `count` shared changes, within the policy, that together turn most of these rows.

        `target`, `freeze` and `names` are those of `explain`. Rows that are at the target are passed over.
        """
        from elsewise.tables.actions.run import Planner

        matched, planner = self._fitted.matched(rows), Planner(self._fitted, target, _frozen(freeze))
        return planner.actions(matched, _names(matched.given, names), count)

    def rules(
        self,
        max_depth: int = 3,
        threshold: float | None = None,
        *,
        max_rules: int | None = None,
        labels: Any = None,
        fit_to: Literal["model", "labels"] = "model",
        every_class: bool = False,
        form: Literal["tree", "list"] = "tree",
    ) -> "RuleSet":
        """A few if-then rules that mimic the model, with their fidelity on held-out reference rows.

        `labels` are the true ones, one for each reference row. `form="list"` gives an ordered list.
        """
        from elsewise.tables.surrogate.fit import fit_rules

        return fit_rules(
            self._fitted,
            max_depth=max_depth,
            threshold=threshold,
            max_rules=max_rules,
            labels=labels,
            fit_to=fit_to,
            every_class=every_class,
            form=form,
        )

    def audit(
        self,
        rows: Any = None,
        *,
        labels: Any = None,
        groups: Any = None,
        against: Any = None,
        target: Any = None,
    ) -> "Audit":
        """What is wrong with the model, judged on `rows`: best, ones that it was not trained on.

        Left out, they are the reference rows. `labels` and `groups` have a value for each row. `against` is a
        second model, or an explainer for one. `target` is the outcome that people want.
        """
        from elsewise.tables.audit.run import Rival, TableAudit

        fitted = self._fitted
        if rows is None:
            given, kind = fitted.data.set_axis(fitted.kept_index), Container("pandas")
            count, index, kept = fitted.row_count, fitted.index, fitted.kept
        else:
            given, kind = to_pandas(rows, "rows")
            count, index, kept = (
                len(given),
                given.index if kind.library == "pandas" else None,
                np.arange(len(given)),
            )
        labels, groups = (
            None if values is None else one_for_each(values, count, [index], name)[kept]
            for name, values in (("labels", labels), ("groups", groups))
        )
        own, rival = fitted.matched_frame(given, kind).table, None
        if against is not None:
            other = against if isinstance(against, TableExplainer) else self._like_this(against, given, own)
            rival = Rival(other.fitted, other.fitted.matched_frame(given, kind).table)
        return TableAudit(fitted, own, self.explain, target).run(labels, groups, rival)

    def _like_this(self, model: Any, given: pd.DataFrame, own: pd.DataFrame) -> "TableExplainer":
        """An explainer that reads another model as this one is read. It may take further columns."""
        settings, container = self._fitted.settings, self._fitted.model.caller.container
        data = given if columns_of(model) and not container.is_nameless else container.restore(own)
        classes = None if hasattr(model, "classes_") else settings.classes
        return TableExplainer(
            model, data, classes=classes, threshold=settings.threshold, output=settings.output
        )

    def outcome(self, threshold: float | None = None) -> Outcome:
        """The model's classes and cut-off. It has no classes if it gives a plain score."""
        return self._fitted.outcome(threshold)

    def save(self, folder: AnyPath) -> None:
        """Write the policy, the seed and the reference rows. Open it with `load(folder, model=...)`."""
        save(self._fitted, folder)

    def _after_and_before(self, after: pd.DataFrame, before: pd.DataFrame, outcome: Outcome) -> list[Outputs]:
        """A call costs far more than a row, so both go in one, unless that would alter a column's type."""
        call, count = self._fitted.model.call, len(after)
        together = all(map(same_dtype, after.dtypes, before.dtypes))
        both = pd.concat([after, before], ignore_index=True) if together else after
        outputs, errors = call(both, outcome, asked=True)
        if count and outputs.failed[:count].all():
            raise ElsewiseError(f"With those values, {errors[0]}.")
        return [outputs[:count], outputs[count:] if together else call(before, outcome, asked=True)[0]]

    def _reasons(
        self, rows: pd.DataFrame, target: Any, compare: Comparison, n_jobs: int
    ) -> list[tuple[Reason, ...]]:
        goal = Goal.of(self._fitted.outcome(None, target), target)
        query = Query.of(self._fitted, goal, rows, count=0, compare=compare)
        return [case.reasons for case in self._answer(query, rows, list(range(len(rows))), n_jobs)[0]]

    def _answer(
        self, query: Query, rows: pd.DataFrame, names: list[Hashable], n_jobs: int
    ) -> tuple[list[Explanation], Floats]:
        size = query.chunk_rows
        chunks = [(rows.iloc[at : at + size], names[at : at + size]) for at in range(0, len(rows), size)]
        cases: list[Explanation] = []
        genes: list[Floats] = [np.zeros((0, len(self.schema.searched)))]
        with progress.step("Explaining rows", len(rows)) as advance:
            for some, best in mapped(
                explain_chunk, query, chunks, n_jobs, threads=not self._fitted.model.adapter.picklable
            ):
                cases += some
                genes.append(best)
                advance(len(some))
        return cases, np.concatenate(genes)


def restore(
    saved: Saved, *, model: Any = None, policy: Policy | None = None, threshold: float | None = None
) -> TableExplainer:
    """`policy` replaces the saved one, which it must where that had functions in it."""
    if model is None:
        raise ElsewiseError("A saved explainer holds no model. Pass yours: load(folder, model=model).")
    data, settings, probes = read(saved, policy)
    settings |= {} if threshold is None else {"threshold": threshold}
    table = TableExplainer(model, data, **settings)
    if probes is not None and (difference := probes_differ(table.fitted, probes)):
        warnings.warn(
            f"This is not the model that the explainer was saved with: {difference}. Its answers are about "
            "the model that you passed. If that is intended, save the explainer again.",
            stacklevel=3,
        )
    return table


def _frozen(freeze: Iterable[Hashable]) -> tuple[str, ...]:
    return tuple(map(str, [freeze] if isinstance(freeze, str) else freeze))


def _names(rows: pd.DataFrame, names: Iterable[Hashable] | None) -> list[Hashable]:
    chosen = rows.index.tolist() if names is None else list(names)
    if len(chosen) != len(rows):
        raise ElsewiseError(f"There are {len(chosen)} names for {len(rows)} rows. Give one for each.")
    return chosen
