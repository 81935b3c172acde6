"""What a whole queue of explanations has in common."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError
from elsewise.frames import one_for_each
from elsewise.numeric import mean_interval
from elsewise.results.explanation import Change, Explanation, is_amount
from elsewise.results.image_explanation import Hiding
from elsewise.results.jsonable import as_python, jsonable
from elsewise.results.shares import Share, percent
from elsewise.results.wording import Wording

MOST_GROUPS = 200


@dataclass(frozen=True)
class CommonChange:
    """A feature that answers change."""

    feature: Hashable
    label: str
    share: Share
    """Of the cases that have an answer."""
    typical: str
    """The median move in the commoner direction, or the commonest new value."""
    size: float | None
    """That median, for a number."""


@dataclass(frozen=True)
class Group:
    """How some cases fare."""

    name: Any
    cases: int
    answered: Share
    """Of the cases that needed an answer."""
    cost: float | None
    cost_interval: tuple[float, float] | None
    """95%, for the mean."""


@dataclass(frozen=True)
class Summary:
    statuses: dict[str, int]
    overall: Group
    reasons: tuple[CommonChange, ...]
    groups: tuple[Group, ...]

    def to_dict(self) -> dict[str, Any]:
        return dict(jsonable(self))

    def __str__(self) -> str:
        lines = [say_statuses(self.statuses)]
        reasons = [(r.label, say_share(r.share), r.typical) for r in self.reasons[:10]]
        groups = [(str(g.name), f"{g.cases:,}", say_share(g.answered), say_cost(g)) for g in self.groups]
        lines += _table(("reason", "in answers", "typical change"), reasons)
        lines += _table(("group", "cases", "with an answer", "mean cost"), groups)
        return "\n".join(lines)


def summarise(cases: Sequence[Explanation], by: Iterable[Any] | None, index: Any = None) -> Summary:
    changes = defaultdict(list)
    for case in cases:
        for change in case.changes:
            changes[change.feature].append(change)
    overall = _group("all", cases)
    reasons = [
        _reason(same, overall.answered.hits) for same in sorted(changes.values(), key=len, reverse=True)
    ]
    groups = (
        () if by is None else tuple(_group(name, some) for name, some in _grouped(cases, by, index).items())
    )
    return Summary(dict(Counter(case.status for case in cases)), overall, tuple(reasons), groups)


def _grouped(cases: Sequence[Explanation], by: Iterable[Any], index: Any) -> dict[Any, list[Explanation]]:
    values = one_for_each(by, len(cases), [index, [case.name for case in cases]], "by")
    names = ["missing" if pd.isna(name) else as_python(name) for name in values]
    groups = defaultdict(list)
    for name, case in zip(names, cases, strict=True):
        groups[name].append(case)
    if len(groups) > MOST_GROUPS:
        raise ElsewiseError(f"There are {len(groups):,} groups, and the limit is {MOST_GROUPS}. Use bands.")
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _group(name: Any, cases: Sequence[Explanation]) -> Group:
    costs = np.array([case.answers[0].cost for case in cases if case.answers])
    answered = Share(len(costs), sum(case.status in ("found", "not_found") for case in cases))
    mean, interval = float(costs.mean()) if len(costs) else None, None
    if mean is not None and len(costs) > 1:
        low, high = mean_interval(costs)
        interval = max(low, 0.0), high
    return Group(name, len(cases), answered, mean, interval)


def _reason(changes: list[Change], answered: int) -> CommonChange:
    first, share = changes[0], Share(len(changes), answered)
    if isinstance(first, Hiding):
        area = float(np.median([change.old for change in changes]))
        return CommonChange(first.feature, first.label, share, f"{percent(area)} of the image hidden", area)
    moves = np.array(
        [float(c.new) - float(c.old) for c in changes if c.holds and is_amount(c.old) and is_amount(c.new)]
    )
    if 2 * len(moves) <= len(changes):
        new, _ = Counter(change.new for change in changes).most_common(1)[0]
        return CommonChange(
            first.feature, first.label, share, f"to {'missing' if new is None else new}", None
        )
    rising = 2 * (moves > 0).sum() >= len(moves)
    size = float(np.median(moves[(moves > 0) == rising]))
    digits = Wording().score(abs(size)) if size % 1 else f"{abs(size):,.0f}"
    return CommonChange(
        first.feature,
        first.label,
        share,
        f"{'up' if rising else 'down'} by {first.unit.replace('{}', digits)}",
        size,
    )


def say_statuses(statuses: Mapping[str, int]) -> str:
    counts = ", ".join(f"{count:,} {status.replace('_', ' ')}" for status, count in statuses.items())
    return f"{sum(statuses.values()):,} cases: {counts}."


def say_share(share: Share) -> str:
    return (
        "{} ({} to {})".format(share, *(percent(round(end, 9)) for end in share.interval))
        if share.total
        else "-"
    )


def say_cost(group: Group) -> str:
    interval = " ({:.3f} to {:.3f})".format(*group.cost_interval) if group.cost_interval else ""
    return "-" if group.cost is None else f"{group.cost:.3f}{interval}"


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in (header, *rows))] if rows else []
