"""Explanations as the columns of a table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from elsewise.arrays import Ints
from elsewise.outcome import Outcome
from elsewise.results.explanation import MOST_REASONS, Explanation, Reason, Voice

# Values are text, since each case's first reason is another feature, with another type.
_REASON_TYPES = {
    "": "string",
    "_value": "string",
    "_usual": "string",
    "_share": float,
    "_code": "string",
    "_changeable": "boolean",
}


def case_frame(cases: Sequence[Explanation], voice: Voice, *, with_reasons: bool) -> pd.DataFrame:
    """One row for each case, with its best answer."""
    columns = ["status", "outcome", "score", "new_outcome", "new_score", "cost", "typicality", "changes"]
    rows = [
        (case.status, case.outcome, case.score, *_best(case), len(case.changes), case.text())
        for case in cases
    ]
    frame = pd.DataFrame(rows, [case.name for case in cases], [*columns, "explanation"], object)
    types: dict[str, Any] = dict.fromkeys(("score", "new_score", "cost", "typicality"), float)
    frame = frame.astype(
        types | dict.fromkeys(("outcome", "new_outcome"), label_dtype(voice.classes))
    ).infer_objects()
    frame["fragile"] = pd.array(
        [case.answers[0].fragile if case.answers else None for case in cases], "boolean"
    )
    return frame.assign(**reason_columns([case.reasons for case in cases])) if with_reasons else frame


def label_dtype(classes: Sequence[Any]) -> Any:
    """Beside a case without an outcome, the class 1 would turn into 1.0."""
    dtype = pd.array(list(classes)).dtype if classes else None
    return dtype if dtype is not None and dtype.kind in "biuf" else object


def outcome_column(outcome: Outcome, decisions: Ints) -> Any:
    return pd.Series(list(map(outcome.label, decisions)), dtype=label_dtype(outcome.classes or ())).array


def reason_columns(reasons: Sequence[Sequence[Reason]]) -> dict[str, Any]:
    """`reason_1` is the feature; `reason_1_value`, `_usual`, `_share`, `_code` and `_changeable` follow."""
    columns = {}
    for place in range(MOST_REASONS):
        cells = [
            _cells(each[place]) if place < len(each) else [None] * len(_REASON_TYPES) for each in reasons
        ]
        for at, (suffix, dtype) in enumerate(_REASON_TYPES.items()):
            columns[f"reason_{place + 1}{suffix}"] = pd.array([row[at] for row in cells], dtype)
    return columns


def flat_fields(case: Explanation) -> dict[str, Any]:
    """`fragile` and the columns of the reasons, for JSON."""
    fields: dict[str, Any] = {"fragile": case.answers[0].fragile if case.answers else None}
    for place in range(MOST_REASONS):
        cells = _cells(case.reasons[place]) if place < len(case.reasons) else [None] * len(_REASON_TYPES)
        fields |= {
            f"reason_{place + 1}{suffix}": cell for suffix, cell in zip(_REASON_TYPES, cells, strict=True)
        }
    return fields


def _cells(reason: Reason) -> list[Any]:
    texts = [None if value is None else str(value) for value in (reason.feature, reason.value, reason.usual)]
    return [*texts, reason.share, reason.code, reason.changeable]


def _best(case: Explanation) -> tuple[Any, ...]:
    if not case.answers:
        return None, None, None, None
    best = case.answers[0]
    return best.outcome, best.score, best.cost, best.typicality
