"""Rules for a table model: its columns become measurements, and it labels the rows itself."""

from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd

from elsewise.arrays import Ints
from elsewise.errors import listed
from elsewise.frames import one_for_each
from elsewise.results.rules import RuleSet
from elsewise.rules import Partition, illustrate, learn_rules
from elsewise.rules.learner import Form, check_size
from elsewise.tables.data.features import Feature
from elsewise.tables.fitted import FittedTable
from elsewise.tables.surrogate.columns import measurements_of
from elsewise.tables.surrogate.rows import blended_rows
from elsewise.tables.surrogate.setting import case_titles, setting_of

# The shares of rows that test the rules and that choose their number.
_HELD_OUT, _VALIDATION = 0.2, 0.15
# A smaller table is filled up with blended rows, so that chance does not pick its thresholds.
_ENOUGH_ROWS, _MOST_BLENDS_PER_ROW = 24_000, 15
# A wide table is fitted on fewer rows.
_MOST_CELLS = 5_000_000


def fit_rules(
    fitted: FittedTable,
    *,
    max_depth: int,
    threshold: float | None,
    max_rules: int | None,
    labels: Any,
    fit_to: Literal["model", "labels"],
    every_class: bool,
    form: Form,
) -> RuleSet:
    """Rules that mimic the model on the reference rows. `labels` are the true ones, one for each such row."""
    check_size(max_depth, max_rules)
    data, features = fitted.data.reset_index(drop=True), fitted.schema.features
    outcome = fitted.outcome(threshold)
    random = np.random.default_rng(fitted.seed)

    def answers_for(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        outputs = fitted.model.outputs(rows, outcome)
        answers = outputs.scores[:, -1] if outcome.classes is None else outputs.decisions
        return answers, outputs.failed | np.isinf(answers)

    answers, failed = answers_for(data)
    parts = _split(np.flatnonzero(~failed), answers, random)
    truth = (
        None
        if labels is None
        else one_for_each(labels, fitted.row_count, [fitted.index], "labels")[fitted.kept]
    )
    by_feature = {feature: measurements_of(feature, data) for feature in features}
    measurements = list(chain.from_iterable(by_feature.values()))
    notes = _notes([feature for feature in features if not by_feature[feature]], int(failed.sum()))
    affordable = _MOST_CELLS // len(features)
    parts = replace(parts, fit=np.sort(random.permutation(parts.fit)[:affordable]))
    seen = np.concatenate([parts.fit, parts.validation])
    copies = min(min(_ENOUGH_ROWS, affordable) // max(len(seen), 1) - 1, _MOST_BLENDS_PER_ROW)
    varies = len(np.unique(answers[seen])) > 1
    # Blending would part a derived column from the columns that it is computed from.
    if copies > 0 and varies and measurements and fit_to == "model" and not fitted.policy.derived:
        blends, sources = blended_rows(fitted, seen, copies, random)
        more, failed = answers_for(blends)
        parts = _with_blends(parts, len(data) + np.flatnonzero(~failed), sources[~failed])
        data, answers = pd.concat([data, blends], ignore_index=True), np.concatenate([answers, more])
        truth = None if truth is None else np.concatenate([truth, np.full(len(blends), None)])

    outputs = answers if outcome.classes is None else np.array(outcome.classes, dtype=object)[answers]
    rules = learn_rules(
        data,
        measurements,
        outputs,
        parts,
        classes=outcome.classes,
        labels=truth,
        fit_to=fit_to,
        form=form,
        max_depth=max_depth,
        max_rules=max_rules,
        every_class=every_class,
        names=fitted.schema.labels,
    )
    titles = case_titles(fitted.kept_index)
    rules = illustrate(rules, data, outputs, rows=parts.held_out, titles=titles, labels=truth)
    zones = [
        f"The days of {each.feature!r} begin in {each.zone}." for each in rules.measurements if each.zone
    ]
    return replace(rules, notes=(*rules.notes, *notes, *zones), setting=setting_of(fitted, outcome))


def _split(rows: Ints, answers: np.ndarray, random: np.random.Generator) -> Partition:
    """Deal the rows out in the order of their answers, so that each part gets its share of a rare class."""
    rows = random.permutation(rows)
    rows = rows[np.argsort(answers[rows], kind="stable")]
    # Multiples of the golden ratio spread evenly over any stretch of rows.
    lot = (np.arange(len(rows)) * (5**0.5 - 1) / 2 + 0.9) % 1
    part = np.digitize(lot, [_HELD_OUT, _HELD_OUT + _VALIDATION])
    return Partition(*(np.sort(rows[part == which]) for which in (2, 1, 0)))


def _with_blends(parts: Partition, rows: Ints, sources: Ints) -> Partition:
    fitted = np.isin(sources, parts.fit)
    return replace(
        parts, fit=np.append(parts.fit, rows[fitted]), validation=np.append(parts.validation, rows[~fitted])
    )


def _notes(untested: list[Feature], failures: int) -> list[str]:
    notes = (
        [f"The model failed on {failures:,} row{'s' * (failures > 1)}, left out here."] if failures else []
    )
    if names := [
        feature.name for feature in untested if feature.locked not in ("constant", "no plain values")
    ]:
        notes.append(
            f"The rules leave out {listed(names)}: they cannot test identifiers, free text or the like."
        )
    return notes
