"""Whether one group is refused more often than the others, has fewer ways out, or pays more for them.

The groups are the user's, and nothing is searched for, so every case may count. The tests share one budget.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.stats import fisher_exact, mannwhitneyu, norm

from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit.observations import ALPHA, Observations
from elsewise.errors import ElsewiseError
from elsewise.results.audit import Check, Estimate, Finding
from elsewise.results.explanation import Explanation
from elsewise.results.shares import Share

# A smaller group is not named: no test would pass, and it could identify someone.
_SMALLEST_GROUP, _MOST_GROUPS, _SEARCHED_GROUPS = 20, 200, 6
# A gap matters from this ratio, the inverse of the customary four fifths, and from these differences.
_RATIO, _LEAST_GAP, _LEAST_GAP_IN_ANSWERS = 1.25, 0.02, 0.1
_SEARCHED_CASES = 400
_RESAMPLES = 400
_MAIN, _AMONG = "The main reason", "One of the reasons"
_ADVICE = (
    "Find out whether the columns behind this gap are fair grounds, or stand in for the group. A gap alone "
    "neither proves nor rules out unlawful treatment."
)


@dataclass(frozen=True)
class Refusal:
    """The cases that lack an outcome, and how to search for their ways to it."""

    refused: Bools
    state: str
    """What those cases are, as in: is scored "bad"."""
    wanted: str
    explain: Callable[[Ints], Sequence[Explanation]]


# A test's p-value, and its finding if the gap is large enough to matter.
_Tested: TypeAlias = tuple[float, Callable[[], Finding] | None]


def check_recourse(seen: Observations, groups: Any, refusals: Sequence[Refusal]) -> Check:
    """Each group against all the others. With several `refusals`, nobody has said which outcome is wanted."""
    if groups is None:
        return Check("recourse", "it needs each case's group.", was_made=False)
    if not refusals:
        return Check("recourse", "it needs a target, which says what outcome is wanted.", was_made=False)
    members = _members(seen, groups)
    if not members or len(seen.rows) - max(map(len, members.values())) < _SMALLEST_GROUP:
        return Check(
            "recourse", f"it needs two groups of {_SMALLEST_GROUP} {seen.noun} or more.", was_made=False
        )
    comparisons = [
        _Comparison(seen, members, refusal, _SEARCHED_CASES // len(refusals)) for refusal in refusals
    ]
    rates = [list(each.rates()) for each in comparisons]
    if len(comparisons) > 1:
        # Of two outcomes, a gap in one is a gap in the other. It is told for the rarer.
        rates = [rates[int(np.argmin([refusal.refused[seen.rows].mean() for refusal in refusals]))]]
    tested = [test for tests in (*rates, *(each.ways_out() for each in comparisons)) for test in tests]
    findings = tuple(report() for p_value, report in tested if report and p_value * len(tested) <= ALPHA)
    fewest, searched = min(map(len, members.values())), sum(len(each.answers) for each in comparisons)
    spread = np.sqrt(1 / fewest + 1 / (len(seen.rows) - fewest)) / 2
    visible = min((norm.isf(ALPHA / max(len(tested), 1)) + norm.ppf(0.8)) * spread, 1)
    ways_out = (
        f" and by the ways out of {searched:,} {seen.noun}."
        if searched
        else f". Their ways out were not, since that needs {_SMALLEST_GROUP} refusals in each of two groups."
    )
    text = (
        f"{len(members)} groups were each compared with the others, by their outcomes{ways_out} A ratio "
        f"under {_RATIO} is not reported. For the smallest group, a gap in outcomes of "
        f"{max(visible, _LEAST_GAP) * 100:.0f} in 100 would most likely show."
    )
    return Check("recourse", text, findings)


def _members(seen: Observations, groups: Any) -> dict[str, Ints]:
    """The rows of each group that is large enough, the largest first."""
    codes, names = pd.factorize(pd.Series(groups, dtype=object).iloc[seen.rows], use_na_sentinel=False)
    if len(names) > _MOST_GROUPS:
        raise ElsewiseError(f"There are {len(names):,} groups. Band the values into {_MOST_GROUPS} at most.")
    sizes = np.bincount(codes)
    return {
        "missing" if pd.isna(names[at]) else str(names[at]): seen.rows[codes == at]
        for at in np.argsort(-sizes, kind="stable")
        if sizes[at] >= _SMALLEST_GROUP
    }


class _Comparison:
    def __init__(self, seen: Observations, members: dict[str, Ints], refusal: Refusal, budget: int) -> None:
        self._seen, self._members, self._refusal = seen, members, refusal
        self._refused = {name: rows[refusal.refused[rows]] for name, rows in members.items()}
        searched = [name for name, rows in self._refused.items() if len(rows) >= _SMALLEST_GROUP][
            :_SEARCHED_GROUPS
        ]
        searched = searched if len(searched) > 1 else []
        random = np.random.default_rng(seen.seed)
        drawn = {
            name: random.permutation(self._refused[name])[: budget // len(searched)] for name in searched
        }
        rows = np.concatenate([np.zeros(0, int), *drawn.values()])
        cases = zip(rows.tolist(), refusal.explain(rows) if len(rows) else (), strict=True)
        self.answers = {row: case for row, case in cases if case.status != "error"}
        self._drawn = {name: own[np.isin(own, list(self.answers))] for name, own in drawn.items()}

    def _others(self, name: str, among: dict[str, Ints]) -> str:
        others = [other for other in among if other != name]
        return f'"{others[0]}"' if len(others) == 1 else "the other groups"

    def _sides(self, name: str) -> tuple[Ints, Ints]:
        return self._drawn[name], np.setdiff1d(list(self.answers), self._drawn[name])

    def rates(self) -> Iterator[_Tested]:
        return map(self._rate, self._members)

    def ways_out(self) -> Iterator[_Tested]:
        for name in self._drawn:
            if all(map(len, self._sides(name))):
                yield self._without_answer(name)
                yield self._cost(name)

    def _rate(self, name: str) -> _Tested:
        seen, refusal, rows = self._seen, self._refusal, self._members[name]
        own, rest = Share.of(refusal.refused[rows]), Share.of(refusal.refused[np.setdiff1d(seen.rows, rows)])
        gap = own.value - rest.value
        matters = gap >= _LEAST_GAP and (
            own.value >= _RATIO * rest.value or 1 - rest.value >= _RATIO * (1 - own.value)
        )
        others = self._others(name, self._members)
        text = f'In the group "{name}", {own} are {refusal.state}, against {rest} in {others}.'
        size = Estimate.of(f"of the group are {refusal.state}", own)
        return _more_often(own, rest), (
            lambda: self._finding(name, text, size, gap * len(rows))
        ) if matters else None

    def _without_answer(self, name: str) -> _Tested:
        own, rest = (
            Share.of(np.array([not self.answers[row].answers for row in rows])) for rows in self._sides(name)
        )
        gap, refusal = own.value - rest.value, self._refusal
        text = (
            f'Of those {refusal.state} in the group "{name}", {own} have no allowed way to {refusal.wanted}, '
            f"against {rest} in {self._others(name, self._drawn)}."
        )
        size, harmed = Estimate.of("of them have no way out", own), gap * len(self._refused[name])
        matters = gap >= _LEAST_GAP_IN_ANSWERS
        return _more_often(own, rest), (lambda: self._finding(name, text, size, harmed)) if matters else None

    def _cost(self, name: str) -> _Tested:
        own, rest = (
            np.array([self.answers[row].answers[0].cost for row in rows if self.answers[row].answers])
            for rows in self._sides(name)
        )
        if min(len(own), len(rest)) < _SMALLEST_GROUP // 2 or not np.median(rest):
            return 1.0, None
        ratio, refusal = float(np.median(own) / np.median(rest)), self._refusal

        def report() -> Finding:
            text = (
                f'Those {refusal.state} in the group "{name}" typically need a change {ratio:.1f} times as '
                "large "
                f"to reach {refusal.wanted} as those in {self._others(name, self._drawn)}."
            )
            size = Estimate("times as large a change", ratio, self._ratio_interval(own, rest), is_share=False)
            return self._finding(name, text, size, (1 - 1 / ratio) * len(self._refused[name]) / 2)

        return float(
            mannwhitneyu(own, rest, alternative="greater").pvalue
        ), report if ratio >= _RATIO else None

    def _ratio_interval(self, own: Floats, rest: Floats) -> tuple[float, float]:
        random = np.random.default_rng(self._seen.seed)
        top, bottom = (
            np.median(random.choice(each, (_RESAMPLES, len(each))), axis=1) for each in (own, rest)
        )
        low, high = np.quantile(top / np.maximum(bottom, 1e-12), [0.025, 0.975]).tolist()
        return low, high

    def _finding(self, name: str, text: str, size: Estimate, harmed: float) -> Finding:
        seen, rows = self._seen, self._refused[name]

        def details(row: int) -> dict[str, str]:
            case = self.answers[row]
            return {
                "reasons": ", ".join(reason.label for reason in case.reasons) or "none",
                "way out": "; ".join(change.advice or change.statement for change in case.changes) or "none",
            }

        shown = self._drawn.get(name)
        examples = seen.exhibits(rows, lambda row: {}) if shown is None else seen.exhibits(shown, details)
        severity = harmed / len(seen.rows)
        return Finding(
            "recourse", text + self._through(name), _ADVICE, size, severity, seen.listed(rows), examples
        )

    def _through(self, name: str) -> str:
        """The reason that most sets the group's refusals apart or, if none does, their commonest."""
        if name not in self._drawn:
            return ""
        own, rest = (
            [role for row in rows for role in _roles(self.answers[row])] for rows in self._sides(name)
        )
        sizes = list(map(len, self._sides(name)))
        shares = {
            role: (Share(count, sizes[0]), Share(rest.count(role), sizes[1]))
            for role, count in Counter(own).most_common()
        }
        if not (shares and rest):
            return ""
        telling = [role for role, pair in shares.items() if _more_often(*pair) * len(shares) <= ALPHA]
        if not telling:
            commonest = next(label for rank, label in shares if rank == _MAIN)
            return f" Their commonest reason is {commonest}, and no reason sets them apart."
        role = max(telling, key=lambda each: shares[each][0].value - shares[each][1].value)
        return f" {role[0]} is {role[1]} for {shares[role][0]} of them, against {shares[role][1]}."


def _roles(case: Explanation) -> list[tuple[str, str]]:
    """A group may stand out by its largest reason, or by one that is seldom the largest."""
    labels = list(dict.fromkeys(reason.label for reason in case.reasons))
    return [*((_MAIN, label) for label in labels[:1]), *((_AMONG, label) for label in labels)]


def _more_often(own: Share, rest: Share) -> float:
    table = [[each.hits, each.total - each.hits] for each in (own, rest)]
    return float(fisher_exact(table, alternative="greater").pvalue)
