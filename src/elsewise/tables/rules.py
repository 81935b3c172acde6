"""Rules for a table model: its columns become measurements, and it labels the rows itself."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from elsewise.arrays import Ints
from elsewise.errors import ElsewiseError, listed
from elsewise.results.conditions import Label, Measurement
from elsewise.results.rules import RuleSet
from elsewise.rules import Parts, illustrate, learn_rules
from elsewise.rules.learner import check_size, plain
from elsewise.tables.features import Category, Feature, Number, OneHot
from elsewise.tables.rule_rows import blended_rows

if TYPE_CHECKING:
    from elsewise.tables.explainer import TableExplainer

# The shares of rows that test the rules and that choose their number, and the most that either needs.
_HELD_OUT, _VALIDATION, _MOST_TESTED = 0.2, 0.15, 5000
# A smaller table is filled up with blended rows, so that chance does not pick its thresholds.
_ENOUGH_ROWS, _MOST_BLENDS_PER_ROW = 24_000, 15


def fit_rules(
    explainer: "TableExplainer",
    *,
    max_depth: int = 3,
    threshold: float | None = None,
    max_rules: int | None = None,
    labels: Any = None,
    fit_to: Literal["model", "labels"] = "model",
    every_class: bool = False,
) -> RuleSet:
    """Rules that mimic the model on the reference rows. `labels` are the true ones, one for each such row."""
    check_size(max_depth, max_rules)
    data, features = explainer.data.reset_index(drop=True), explainer.schema.features
    outcome = explainer.outcome(threshold)
    random = np.random.default_rng(explainer.seed)

    def answers_for(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        outputs = explainer.model.outputs(rows, outcome)
        return outputs.scores[:, -1] if outcome.classes is None else outputs.decisions, outputs.failed

    answers, failed = answers_for(data)
    parts = _split(np.flatnonzero(~failed), answers, random)
    truth = None if labels is None else _aligned(labels, explainer)
    notes = _notes(features, int(failed.sum()))
    seen = np.concatenate([parts.fit, parts.validation])
    copies = min(_ENOUGH_ROWS // max(len(seen), 1) - 1, _MOST_BLENDS_PER_ROW)
    measurements = [each for feature in features for each in _measurements(feature, data)]
    varies = len(np.unique(answers[seen])) > 1
    # Blending would part a derived column from the columns that it is computed from.
    if copies > 0 and varies and measurements and fit_to == "model" and not explainer.policy.derived:
        blends, sources = blended_rows(explainer, seen, copies, random)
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
        max_depth=max_depth,
        max_rules=max_rules,
        every_class=every_class,
        names={str(feature.name): feature.style.label for feature in features},
    )
    titles = [f"row {position + 1}" for position in explainer.positions]
    rules = illustrate(rules, data, outputs, rows=parts.held_out, titles=titles, labels=truth)
    return replace(rules, notes=(*rules.notes, *notes))


def _split(rows: Ints, answers: np.ndarray, random: np.random.Generator) -> Parts:
    """Deal the rows out in the order of their answers, so that each part gets its share of a rare class."""
    rows = random.permutation(rows)
    rows = rows[np.argsort(answers[rows], kind="stable")]
    held_out, validation = (
        min(share, _MOST_TESTED / max(len(rows), 1)) for share in (_HELD_OUT, _VALIDATION)
    )
    # Multiples of the golden ratio spread evenly over any stretch of rows.
    lot = (np.arange(len(rows)) * (5**0.5 - 1) / 2 + 0.9) % 1
    part = np.digitize(lot, [held_out, held_out + validation])
    return Parts(*(np.sort(rows[part == which]) for which in (2, 1, 0)))


def _with_blends(parts: Parts, rows: Ints, sources: Ints) -> Parts:
    fitted = np.isin(sources, parts.fit)
    return replace(
        parts, fit=np.append(parts.fit, rows[fitted]), validation=np.append(parts.validation, rows[~fitted])
    )


def _aligned(labels: Any, explainer: "TableExplainer") -> np.ndarray:
    given = np.asarray(labels, dtype=object).ravel()
    if len(given) != explainer.row_count:
        raise ElsewiseError(
            f"labels has {len(given):,} values for {explainer.row_count:,} reference rows. Give one each."
        )
    return given[explainer.positions]


def _measurements(feature: Feature, data: pd.DataFrame) -> Iterator[Measurement]:
    """The columns of one feature, worded with the policy's labels and units."""
    style = feature.style
    if not _can_be_tested(feature, data):
        return
    base = Measurement(plain(feature.name), subjects=(str(feature.name),))
    if isinstance(feature, OneHot):
        for member, category in zip(feature.members, feature.categories, strict=False):
            name = style.say(category).replace("{", "{{").replace("}", "}}")
            flag: Label = True if pd.api.types.is_bool_dtype(data[member]) else 1
            yes, no = f'{{0}} is "{name}"', f'{{0}} is not "{name}"'
            yield replace(base, feature=plain(member), categories=(flag,), one_of=yes, none_of=no)
    elif isinstance(feature, Category):
        # A category that only a row or two have could identify somebody, so no rule lists it.
        places = (
            range(len(feature.categories))
            if feature.kind == "ordinal"
            else np.flatnonzero(feature.counts >= 3)
        )
        categories = tuple(plain(feature.categories[place]) for place in places)
        names = tuple(map(style.say, categories)) if style.terms else ()
        yield replace(base, categories=categories, ordered=feature.kind == "ordinal", category_names=names)
    else:
        scale = 100 if style.format and style.format.endswith("%") else 1
        unit = style.unit.replace("{}", "{}%") if scale == 100 else style.unit
        yield replace(base, between="{0} is more than {low} and at most {high}", unit=unit, scale=scale)


def _can_be_tested(feature: Feature, data: pd.DataFrame) -> bool:
    if feature.locked == "derived":
        return bool(pd.api.types.is_numeric_dtype(data[feature.name]))
    if isinstance(feature, Category):
        return not feature.locked and all(isinstance(plain(each), Label) for each in feature.categories)
    return isinstance(feature, Number) and not feature.locked


def _notes(features: tuple[Feature, ...], failures: int) -> list[str]:
    notes = [f"The model failed on {failures:,} rows, which are left out."] if failures else []
    if unused := [
        feature.name for feature in features if feature.locked in ("date", "free text", "identifier")
    ]:
        notes.append(
            f"Rules do not test dates, free text or identifiers, so they leave out {listed(unused)}."
        )
    return notes
