"""Decide whether the network relies on a concept, with as few trials as will tell."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.images.concepts.reliance import Trial, hide, paste, rises
from elsewise.images.models.occlusion import log_odds
from elsewise.images.state import FittedState
from elsewise.numeric import mean_interval
from elsewise.results.concepts import ConceptEvidence, Pasting, Reliance
from elsewise.results.shares import Share

_FEWEST_TRIALS = 3
_FIRST_TRIALS, _MOST_TRIALS, _IMAGES_PER_TRIAL = (5, 12), (10, 48), 100
"""A small set gets the lower figures, lest the tests take longer than the pass over its images."""
_SLIGHT = 0.05
"""A change in log-odds of less than this share of the network's usual lead does not matter."""


def tested(
    state: FittedState,
    evidence: ConceptEvidence,
    rows: Ints,
    trial: Callable[[int, int, int], Trial],
    random: np.random.Generator,
) -> ConceptEvidence:
    """The evidence with a verdict. `rows` has a donor, a recipient and a control for each possible trial.

    The trials are doubled for as long as the verdict is open.
    """
    affordable = len(state.measured.sources) // _IMAGES_PER_TRIAL
    rows, size = rows[: np.clip(affordable, *_MOST_TRIALS)], int(np.clip(affordable, *_FIRST_TRIALS))
    evidence, done = replace(evidence, reliance="not proven"), list[tuple[Floats, ...]]()
    while len(rows) >= _FEWEST_TRIALS and evidence.reliance == "not proven" and evidence.count < len(rows):
        batch = rows[evidence.count : max(size, 2 * evidence.count)]
        trials = [trial(*row) for row in batch.tolist()]
        donors, recipients = state.measured.probabilities[batch[:, :2].T]
        done.append(
            (donors, *hide(state.classifier, trials, random), recipients, *paste(state.classifier, trials))
        )
        evidence = _judged(state, evidence, *map(np.concatenate, zip(*done, strict=True)))
    return evidence


def pasting_of(state: FittedState, label: int, before: Floats, after: Floats, control: Floats) -> Pasting:
    """From the recipients' probabilities untouched, with the thing, and with the control."""
    found = rises(label, before, after, control)
    turned, by_control = (
        Share.of(state.classifier.outcome.decide(each) == label) for each in (after, control)
    )
    return Pasting(turned, by_control, float(found.mean()), mean_interval(found))


def _judged(state: FittedState, evidence: ConceptEvidence, *probabilities: Floats) -> ConceptEvidence:
    donors, hidden, hidden_elsewhere, *recipients = probabilities
    label = state.favoured(evidence.id)
    pasting = pasting_of(state, label, *recipients)
    # A certain network hides a real effect in its last decimals, so the test is on log-odds.
    excess = log_odds(hidden_elsewhere, label) - log_odds(hidden, label)
    slight = _SLIGHT * float(np.abs(log_odds(np.vstack([donors, recipients[0]]), label)).mean())
    reliance = _reliance([pasting.interval, mean_interval(excess)], slight)
    falls = donors[:, label] - hidden[:, label]
    return replace(
        evidence,
        effect=float(falls.mean()),
        random_effect=float((donors - hidden_elsewhere)[:, label].mean()),
        interval=mean_interval(falls),
        count=len(donors),
        only_correlates=reliance != "relied on",
        reliance=reliance,
        pasting=pasting,
    )


def _reliance(intervals: list[tuple[float, float]], slight: float) -> Reliance:
    """Either test can show reliance. To rule it out takes both."""
    if any(low > 0 and (low + high) / 2 >= slight for low, high in intervals):
        return "relied on"
    return "not relied on" if all(high <= slight for _, high in intervals) else "not proven"
