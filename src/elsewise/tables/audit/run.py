"""The five checks on a table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Ints
from elsewise.audit import Observations, check_difference, check_errors, check_labels, check_recourse
from elsewise.audit.recourse import Refusal
from elsewise.errors import Argument, ElsewiseError, listed
from elsewise.frames import to_pandas
from elsewise.outcome import Goal, Outcome, Outputs, class_positions, is_range
from elsewise.results.audit import Audit, Check
from elsewise.results.explanations import Explanations
from elsewise.results.setting import goal_in_words, policy_in_words
from elsewise.results.shares import Share
from elsewise.tables.audit.copies import copy_numbers
from elsewise.tables.audit.shortcuts import check_shortcuts
from elsewise.tables.fitted import FittedTable
from elsewise.tables.surrogate.columns import measurements_of
from elsewise.tables.surrogate.setting import case_titles, setting_of

# The second model is asked about the answers for so many rows, which gives their share to within 7 points.
_ANSWERS_TRIED = 200
# A class that fewer rows get is not taken to be anybody's wish. The ways into it are long, and slow to find.
_ALARM_SHARE = 0.05


@dataclass(frozen=True)
class Rival:
    """A second model, and the audited rows in the columns that it takes."""

    fitted: FittedTable
    rows: pd.DataFrame


@dataclass(frozen=True)
class TableAudit:
    """`rows` are in the model's columns, and `explain(rows, target)` is the explainer's default search."""

    fitted: FittedTable
    rows: pd.DataFrame
    explain: Callable[..., Explanations]
    target: Any

    def run(self, labels: Any, groups: Any, rival: Rival | None) -> Audit:
        """`labels` and `groups` have a value for each row."""
        seen = self._observe(self._outcome(labels))
        copies = copy_numbers(pd.DataFrame(seen.columns)) if seen.measurements else None
        seen = replace(seen, clusters=copies)
        errors = check_errors(seen, labels)
        checks = (
            check_shortcuts(self.fitted, seen),
            errors,
            check_labels(
                seen, labels, copies, [case for finding in errors.findings for case in finding.cases]
            ),
            check_recourse(seen, groups, self._refusals(seen)),
            self._difference(seen, rival) if rival else check_difference(seen, None),
        )
        failed = len(self.rows) - len(seen.rows)
        data = f"{len(self.rows):,} rows" + f", of which the model fails on {failed:,}" * bool(failed)
        setting = setting_of(self.fitted, seen.outcome) | {"Data": data}
        if self.target is not None:
            setting["Target"] = goal_in_words(Goal.of(seen.outcome, self.target))["Target"]
        if groups is not None or rival:
            setting["Policy"] = policy_in_words(self.fitted.policy.to_dict(), seen.names)
        return Audit(checks, setting | ({"Second model": rival.fitted.model_name} if rival else {}))

    def _outcome(self, labels: Any) -> Outcome:
        """Labels of 0 and 1 say that a bare number from 0 to 1 is the probability of 1, as a target would."""
        fitted = self.fitted
        if self.target is not None:
            return fitted.outcome(None, self.target)
        if (outcome := fitted.outcome()).classes or labels is None:
            return outcome
        scores, labelled = fitted.model.sample_outputs(outcome).scores, ~pd.isna(np.asarray(labels, object))
        is_binary = labelled.any() and (class_positions(labels, (0, 1))[labelled] >= 0).all()
        return fitted.outcome(None, 1) if is_binary and not ((scores < 0) | (scores > 1)).any() else outcome

    def _observe(self, outcome: Outcome) -> Observations:
        fitted, table = self.fitted, self.rows.reset_index(drop=True)
        outputs, causes = fitted.model.call(table, outcome, asked=True)
        if outputs.failed.all():
            cause = f": {causes[0]}" if causes else ""
            raise ElsewiseError(f"There are no rows that the model can score{cause}. Give rows like its own.")
        return Observations(
            table,
            [each for feature in fitted.schema.features for each in measurements_of(feature, fitted.data)],
            outcome,
            outputs,
            cases=self.rows.index.tolist(),
            titles=case_titles(self.rows.index),
            names=fitted.schema.labels,
            seed=fitted.seed,
        )

    def _targets(self, seen: Observations) -> list[Any]:
        """Without a target, each of two classes may be the wanted one, unless it is as rare as an alarm."""
        if self.target is not None or not seen.outcome.binary:
            return [] if self.target is None else [self.target]
        shares = np.bincount(seen.outputs.decisions[seen.rows], minlength=2) / len(seen.rows)
        return [seen.outcome.label(at) for at in np.flatnonzero(shares >= _ALARM_SHARE).tolist()]

    def _refusals(self, seen: Observations) -> list[Refusal]:
        return [self._refusal(seen, target) for target in self._targets(seen)]

    def _refusal(self, seen: Observations, target: Any) -> Refusal:
        goal = Goal.of(seen.outcome, target)
        refused = ~goal.reached(goal.side(seen.outputs), seen.outputs) & ~seen.outputs.failed
        wanted = (
            "the target range"
            if is_range(target)
            else f'"{seen.outcome.label(seen.outcome.position(target))}"'
        )
        state = f"outside {wanted}" if is_range(target) else f"not scored {wanted}"
        if seen.outcome.binary and not is_range(target):
            state = f'scored "{seen.outcome.label(1 - seen.outcome.position(target))}"'
        return Refusal(refused, state, wanted, partial(self._explained, seen, target))

    def _explained(self, seen: Observations, target: Any, rows: Ints) -> Explanations:
        return self.explain(seen.table.iloc[rows], target)

    def _difference(self, seen: Observations, rival: Rival) -> Check:
        other = _rival_outputs(seen, rival.fitted, rival.rows)
        if self.target is None and seen.outcome.classes is None:
            return check_difference(seen, other)
        targets = self._targets(seen)
        target = targets[0] if len(targets) == 1 else None
        open_rows = seen.rows if target is None else np.flatnonzero(self._refusal(seen, target).refused)
        rows = np.sort(np.random.default_rng(seen.seed).permutation(open_rows)[:_ANSWERS_TRIED])
        result = self.explain(seen.table.iloc[rows], target, why=False)
        found = np.array([bool(case.answers) for case in result], bool)
        changed = rival.rows.iloc[rows].reset_index(drop=True)
        for name, column in to_pandas(result.counterfactuals, "rows")[0].items():
            if name in changed:
                changed[name] = column.reset_index(drop=True)
        outputs = _rival_outputs(seen, rival.fitted, rival.fitted.schema.conform(changed[found]))
        goal = Goal.of(seen.outcome, target)
        return check_difference(
            seen, other, Share.of(goal.reached(goal.side(seen.outputs[rows[found]]), outputs))
        )


def _rival_outputs(seen: Observations, rival: FittedTable, rows: pd.DataFrame) -> Outputs:
    """The second model's answers, with its classes in the order of the first one's."""
    outcome, ours = rival.outcome(), seen.outcome.classes
    if ours == (0, 1) and outcome.classes is None:
        outcome = rival.outcome(None, 1)
    outputs, theirs = rival.model.outputs(rows, outcome), outcome.classes
    if ours is None and theirs is None:
        return outputs
    places = class_positions(theirs or (), ours or ())
    if sorted(places) != list(range(len(ours or ()))) or not (ours and theirs):
        said, wanted = (listed(classes) if classes else "a number" for classes in (theirs, ours))
        raise ElsewiseError(
            Argument("against"),
            f" gives {said}, and the first model {wanted}. Pass a TableExplainer for it, with the same "
            "classes.",
        )
    return Outputs(
        outputs.scores[:, np.argsort(places)], np.where(outputs.failed, -1, places[outputs.decisions])
    )
