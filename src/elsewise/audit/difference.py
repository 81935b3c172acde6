"""Where a second model decides otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import binom

from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit.observations import FEWEST_CASES, Observations
from elsewise.audit.slices import Hypothesis, Slice, confirmed_slices, log_likelihood_ratio, smallest_visible
from elsewise.outcome import Outputs
from elsewise.results.audit import Check, Estimate, Finding
from elsewise.results.rules.sentences import amount
from elsewise.results.shares import Share, percent

# Two numbers differ if they are this many of the first model's standard deviations apart.
_APART = 0.25
# Any retraining moves cases near the cut-off, both ways. So a slice counts by its net move in one direction:
# this share of its cases, and this many times the share of all cases that differ elsewhere. It must also
# move this share of all cases, since a retraining redraws a few small corners too.
_LEAST_NET, _LEAST_RATIO, _LEAST_OF_ALL = 0.2, 3, 0.005
# So much difference outside the slices is a finding, although no rule describes it.
_WIDESPREAD = 0.1
_LEAST_RATE, _MOST_DIRECTIONS = 0.002, 4


def tolerance_of(seen: Observations) -> float:
    return float(f"{_APART * seen.outputs.scores[seen.rows, -1].std():.2g}")


def differs(seen: Observations, one: Outputs, other: Outputs) -> Bools:
    """Whether two answers differ: in their class, or as numbers by more than a little."""
    if seen.outcome.classes is None:
        return np.asarray(np.abs(one.scores[:, -1] - other.scores[:, -1]) > tolerance_of(seen))
    return np.asarray((one.decisions != other.decisions) & ~one.failed & ~other.failed)


def check_difference(seen: Observations, other: Outputs | None, honoured: Share | None = None) -> Check:
    """`other` is the second model's answers, in the first one's classes.

    `honoured` is the share of the first model's counterfactuals that reach their target under it too.
    """
    if other is None:
        return Check("difference", "it needs a second model.", was_made=False)
    comparison = _Comparison(seen, other, honoured)
    rows, changed = comparison.rows, comparison.changed
    if len(rows) < FEWEST_CASES:
        return Check(
            "difference", f"both models must score {FEWEST_CASES} {seen.noun} or more.", was_made=False
        )
    slices = confirmed_slices(seen, comparison.usable, changed, comparison.hypotheses)
    findings = list(map(comparison.finding, slices))
    rest = np.setdiff1d(rows, [row for each in slices for row in each.rows])
    if Share.of(changed[rest]).interval[0] >= _WIDESPREAD:
        findings.append(comparison.widespread(rest, bool(slices)))
    if findings:
        findings.sort(key=lambda finding: -finding.severity)
        findings[0] = replace(findings[0], text=findings[0].text + comparison.honouring)
    rate = Share.of(changed[rows])
    usual = float(np.clip(rate.value, _LEAST_RATE, 0.25))
    failed = len(seen.rows) - len(rows)
    text = (
        f"the second model {comparison.fault} on {percent(rate.value, 1)} of {len(rows):,} {seen.noun}"
        f"{f', and fails on {failed:,} more' * bool(failed)}.{comparison.honouring} A slice of up to three "
        f"conditions, in which it turns half of the {seen.noun}, would most likely show from about "
        f"{smallest_visible(0.5, usual):,} of them."
    )
    return Check("difference", text, tuple(findings))


@dataclass(frozen=True)
class _Comparison:
    seen: Observations
    other: Outputs
    honoured: Share | None

    @cached_property
    def usable(self) -> Bools:
        return ~self.other.failed & np.isin(np.arange(len(self.other.scores)), self.seen.rows)

    @cached_property
    def rows(self) -> Ints:
        return np.flatnonzero(self.usable)

    @cached_property
    def changed(self) -> Bools:
        return differs(self.seen, self.seen.outputs, self.other)

    @property
    def fault(self) -> str:
        return (
            "decides otherwise"
            if self.seen.outcome.classes
            else f"is over {amount(tolerance_of(self.seen))} apart"
        )

    @property
    def honouring(self) -> str:
        if not (self.honoured and self.honoured.total):
            return ""
        return (
            f" It would still honour {self.honoured} of today's answers ({self.honoured.total:,} were tried)."
        )

    def _directions(self) -> Iterator[tuple[str, Bools, Bools]]:
        """Each kind of move in words, the cases that make it, and those that make the opposite move."""
        seen, changed = self.seen, self.changed
        if seen.outcome.classes is None:
            up, by = self.other.scores[:, -1] > seen.outputs.scores[:, -1], amount(tolerance_of(seen))
            yield f"is over {by} higher", changed & up, changed & ~up
            yield f"is over {by} lower", changed & ~up, changed & up
            return
        old, new = seen.outputs.decisions, self.other.decisions
        gained = np.bincount(new[changed & self.usable])
        for at in np.argsort(-gained, kind="stable")[: min(_MOST_DIRECTIONS, np.count_nonzero(gained))]:
            was = f'"{seen.outcome.label(1 - at)}"' if seen.outcome.binary else "another class"
            yield (
                f'says "{seen.outcome.label(at)}" in place of {was}',
                changed & (new == at),
                changed & (old == at),
            )

    def hypotheses(self, first: Ints, second: Ints, last: Ints) -> Iterator[Hypothesis]:
        return (self._hypothesis(np.append(first, second), *direction) for direction in self._directions())

    def _hypothesis(self, discovery: Ints, name: str, forth: Bools, back: Bools) -> Hypothesis:
        usual = float(np.clip(forth[discovery].mean(), _LEAST_RATE, 0.5))
        gains: Floats = log_likelihood_ratio(forth, usual + _LEAST_NET, usual)

        def elsewhere(rows: Ints) -> float:
            return float(np.nan_to_num(Share.of(self.changed[np.setdiff1d(self.rows, rows)]).value))

        def p_value(rows: Ints) -> float:
            return float(binom.sf(forth[rows].sum() - 1, len(rows), max(elsewhere(rows), _LEAST_RATE)))

        def matters(rows: Ints) -> bool:
            net, least = (
                forth[rows].sum() - back[rows].sum(),
                max(_LEAST_NET, min(_LEAST_RATIO * elsewhere(rows), 0.5)),
            )
            return bool(net >= least * len(rows) and net >= _LEAST_OF_ALL * len(self.rows))

        return Hypothesis(name, gains - back * gains.max(), p_value, matters)

    def _details(self, row: int) -> dict[str, str]:
        return {
            "model": self.seen.said(self.seen.outputs, row),
            "second model": self.seen.said(self.other, row),
        }

    def finding(self, found: Slice) -> Finding:
        seen, rows, moved = self.seen, found.rows, found.hypothesis.gains > 0
        outside = Share.of(self.changed[np.setdiff1d(self.rows, rows)])
        return Finding(
            "difference",
            f"Where {seen.where(found.conditions)} ({seen.count(rows)}), the second model "
            f"{found.hypothesis.name} on {Share.of(moved[rows])}. Elsewhere it {self.fault} on {outside}.",
            "Find out which model is right for these cases before you switch, and whether the change was "
            "meant.",
            Estimate.of(
                "change there, in the cases set aside to confirm it", Share.of(moved[found.confirming])
            ),
            severity=moved[rows].sum() / len(self.rows),
            cases=seen.listed(rows),
            examples=seen.exhibits(rows[moved[rows]], self._details, found.conditions),
        )

    def widespread(self, rest: Ints, has_slices: bool) -> Finding:
        seen, share, rows = self.seen, Share.of(self.changed[rest]), rest[self.changed[rest]]
        return Finding(
            "difference",
            f"The second model {self.fault} on {share} of the {'other ' * has_slices}{seen.noun}, and no "
            "short rule says where.",
            "Treat it as a new model and not as an update: compare both against the true labels.",
            Estimate.of("change", share),
            severity=len(rows) / len(self.rows),
            cases=seen.listed(rows),
            examples=seen.exhibits(rows, self._details),
        )
