"""Does a change turn the model? It is tried on more images for as long as that is open."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.audit import ALPHA
from elsewise.images.audit.cases import Cases
from elsewise.images.concepts.reliance import rises
from elsewise.images.models.occlusion import log_odds
from elsewise.numeric import mean_interval
from elsewise.results.shares import Share

LEAST_TURNED = 0.08
"""Beyond the control. About half of the 15% that should not be missed, since the trials are few."""
FEWEST_TRIALS = 8
_FIRST_TRIALS, _MOST_TRIALS, _IMAGES_PER_TRIAL = 10, (30, 120), 8
"""A trial is two passes, so all of them stay well under one pass over the images."""
_CHANGES_TRIED = 5
_STATED_WELL = 24
"""Trials behind a share that is reported."""


@dataclass(frozen=True)
class Turning:
    """`after` has the model's probabilities for the changed images at `rows`."""

    rows: Ints
    after: Floats
    turned: Share
    control: Share
    matters: bool

    def said(self, called: str) -> str:
        by_control = self.control if self.control.hits else "none"
        return f"it turns {self.turned} of them into {called}, where a control turns {by_control}"


def turning(
    cases: Cases, label: int, recipients: Ints, run: Callable[[Ints], tuple[Floats, Floats]]
) -> Turning | None:
    """`run` gives some recipients' probabilities after the change and after a control. None if too few."""
    recipients = recipients[: np.clip(len(cases) // _IMAGES_PER_TRIAL, *_MOST_TRIALS)]
    if len(recipients) < FEWEST_TRIALS:
        return None
    done, count = [], 0
    while True:
        done.append(run(recipients[count : max(_FIRST_TRIALS, int(2.5 * count))]))
        after, control = map(np.concatenate, zip(*done, strict=True))
        rows, count = recipients[: len(after)], len(after)
        turned, by_control = (
            Share.of(cases.state.classifier.outcome.decide(p) == label) for p in (after, control)
        )
        found = rises(label, cases.state.measured.probabilities[rows], after, control)
        low, high = mean_interval(found, 1 - 2 * ALPHA / _CHANGES_TRIED)
        net, (least, most) = turned.value - by_control.value, np.subtract(turned.interval, by_control.value)
        is_clear = low > 0 and least >= LEAST_TURNED and count >= _STATED_WELL
        is_out = most < 2 * LEAST_TURNED or high < 0 or (net <= 0 and _is_slight(cases, label, high))
        if is_clear or is_out or count == len(recipients):
            return Turning(rows, after, turned, by_control, bool(low > 0 and net >= LEAST_TURNED))


def _is_slight(cases: Cases, label: int, rise: float) -> bool:
    """Whether such a rise in log-odds would turn too few of all the images that the model calls otherwise."""
    leads = log_odds(cases.state.measured.probabilities, label)[cases.decisions != label]
    return bool(np.mean(leads + rise > leads.max()) < LEAST_TURNED)
