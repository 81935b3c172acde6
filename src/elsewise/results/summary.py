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
from elsewise.results.explanation import Change, Explanation, Reason, is_amount
from elsewise.results.image_explanation import Hiding
from elsewise.results.jsonable import as_python, jsonable
from elsewise.results.shares import Share, percent
from elsewise.results.wording import Style

MOST_GROUPS = 200


@dataclass(frozen=True)
class Recurring:
    """A feature that answers change, or that is among the reasons."""

    feature: Hashable
    label: str
    share: Share
    """Of the cases that have an answer, or that have reasons."""
    typical: str
    """The median move in the commoner direction, or the commonest new value."""
    size: float | None
    """That median, for a number."""
    first: Share | None = None
    """For a reason: where it is the largest."""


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
    reasons: tuple[Recurring, ...]
    """The principal reasons. Without any, as with `why=False`, the same as `changes`."""
    groups: tuple[Group, ...]
    changes: tuple[Recurring, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return dict(jsonable(self))

    def __str__(self) -> str:
        lines = [say_statuses(self.statuses)]
        reasons = [
            (r.label, say_share(r.share), str(r.first), r.typical) for r in self.reasons[:10] if r.first
        ]
        changes = [(c.label, say_share(c.share), c.typical) for c in self.changes[:10]]
        groups = [(str(g.name), f"{g.cases:,}", say_share(g.answered), say_cost(g)) for g in self.groups]
        lines += _table(("reason", "in cases", "the largest in", "typically"), reasons)
        lines += _table(("change", "in answers", "typically"), changes)
        lines += _table(("group", "cases", "with an answer", "mean cost"), groups)
        return "\n".join(lines)


def summarise(cases: Sequence[Explanation], by: Iterable[Any] | None, index: Any = None) -> Summary:
    changes = defaultdict(list)
    for case in cases:
        for change in case.changes:
            changes[change.feature].append(change)
    overall = _group("all", cases)
    common = tuple(
        _change(same, overall.answered.hits) for same in sorted(changes.values(), key=len, reverse=True)
    )
    groups = (
        () if by is None else tuple(_group(name, some) for name, some in _grouped(cases, by, index).items())
    )
    return Summary(
        dict(Counter(case.status for case in cases)), overall, _reasons(cases) or common, groups, common
    )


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


def _reasons(cases: Sequence[Explanation]) -> tuple[Recurring, ...]:
    by_feature, firsts = defaultdict(list), Counter(case.reasons[0].feature for case in cases if case.reasons)
    for case in cases:
        for reason in case.reasons:
            by_feature[reason.feature].append(reason)
    total = firsts.total()
    ranked = sorted(by_feature.values(), key=lambda same: (-len(same), -firsts[same[0].feature]))
    return tuple(_reason(same, total, firsts[same[0].feature]) for same in ranked)


def _reason(same: list[Reason], total: int, first: int) -> Recurring:
    """The case with the middle gap speaks for a number, and else the commonest pair of values."""
    numeric = sorted((r for r in same if is_amount(r.value) and is_amount(r.usual)), key=_gap)
    pair = Counter((reason.value, reason.usual) for reason in same).most_common(1)[0][0]
    by_number = 2 * len(numeric) > len(same)
    typical = numeric[len(numeric) // 2] if by_number else next(r for r in same if (r.value, r.usual) == pair)
    text = typical.statement.removeprefix(f"{typical.label} is ")
    size = _gap(typical) if by_number else None
    return Recurring(typical.feature, typical.label, Share(len(same), total), text, size, Share(first, total))


def _gap(reason: Reason) -> float:
    return float(reason.usual) - float(reason.value)


def _change(changes: list[Change], answered: int) -> Recurring:
    first, share = changes[0], Share(len(changes), answered)
    if isinstance(first, Hiding):
        area = float(np.median([change.old for change in changes]))
        typical = f"{percent(area)} of the image {first.new}"
        return Recurring(first.feature, first.label, share, typical, area)
    moves = np.array(
        [float(c.new) - float(c.old) for c in changes if c.holds and is_amount(c.old) and is_amount(c.new)]
    )
    if 2 * len(moves) <= len(changes):
        new, _ = Counter(change.new for change in changes).most_common(1)[0]
        return Recurring(first.feature, first.label, share, f"to {'missing' if new is None else new}", None)
    rising = 2 * (moves > 0).sum() >= len(moves)
    size = float(np.median(moves[(moves > 0) == rising]))
    length = Style("", unit=first.unit, format=first.format).say(
        float(f"{abs(size):.3g}") if size % 1 else abs(size)
    )
    return Recurring(first.feature, first.label, share, f"{'up' if rising else 'down'} by {length}", size)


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
