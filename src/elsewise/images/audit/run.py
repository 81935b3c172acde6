"""The checks on a vision model. All but the one for shortcuts read its table of measurements."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Ints
from elsewise.audit import Observations, check_difference, check_errors, check_labels
from elsewise.errors import Argument, ElsewiseError, listed
from elsewise.images.audit.cases import Cases
from elsewise.images.audit.copies import copy_numbers
from elsewise.images.audit.cues import CUES
from elsewise.images.audit.shortcuts import Shortcuts
from elsewise.images.data.chunks import in_chunks
from elsewise.images.data.files import UnreadableError
from elsewise.images.models.classifier import Classifier
from elsewise.images.regions.close_up import CloseUp
from elsewise.images.state import FittedState
from elsewise.outcome import Outputs, class_positions
from elsewise.results.audit import Audit, Check
from elsewise.results.conditions import Conjunction, Landmark, Measurement
from elsewise.results.rules import RuleSet

_MOST_GROUPS = 200
_RANKED = "brightness", "contrast", "sharpness"


@dataclass(frozen=True)
class Rival:
    """A second model."""

    classifier: Classifier
    name: str


def with_shortcuts(rules: RuleSet, state: FittedState) -> RuleSet:
    """The rules, led by any mark or cue that a bounded sample of the images shows.

    What rests outside the zones is left to the audit, since zones may only be there to name places.
    """
    try:
        return replace(rules, shortcuts=Shortcuts.search(Cases(state), everywhere=False).findings)
    except UnreadableError as error:
        # A saved explainer often outlives its images.
        return replace(rules, notes=(f"Shortcuts were not looked for: {error}", *rules.notes))


def audit_of(
    state: FittedState,
    groups: Sequence[Any] | None,
    masks: Sequence[Any] | None,
    rival: Rival | None,
    n_jobs: int,
) -> Audit:
    """`state.measured` holds the images to audit. `groups` and `masks` have an entry for each."""
    cases, grouping = Cases(state), _group_column(groups)
    other = _rival_outputs(state, rival.classifier, n_jobs) if rival else None
    shortcuts = Shortcuts.search(cases, everywhere=True, n_jobs=n_jobs)
    seen = _observe(cases, [*_picture_columns(shortcuts), *grouping])
    labels = state.measured.labels if (cases.labels >= 0).any() else None
    errors = check_errors(seen, labels)
    explained = [case for finding in errors.findings for case in finding.cases]
    checks = (
        shortcuts.check(masks),
        errors,
        check_labels(seen, labels, copy_numbers(cases, shortcuts.thumbnails), explained),
        Check("recourse", "it is for tables.", was_made=False),
        check_difference(seen, other),
    )
    setting = state.setting | ({"Second model": rival.name} if rival else {})
    setting["Data"] += f"; {len(state.skipped):,} more could not be read" * bool(state.skipped)
    return Audit(checks, setting, noun="images")


def _observe(cases: Cases, extra: Sequence[tuple[Measurement, Any]]) -> Observations:
    state, measured, rows = cases.state, cases.state.measured, np.arange(len(cases))
    return Observations(
        measured.table.assign(**{str(each.feature): column for each, column in extra}),
        [*state.extractor.measures.measurements(state.concepts), *(each for each, _ in extra)],
        state.classifier.outcome,
        Outputs(measured.probabilities, cases.decisions),
        cases=cases.listed(rows),
        titles=[cases.title(row) for row in rows.tolist()],
        names={concept.id: concept.name for concept in state.concepts},
        noun="images",
        seed=state.seed,
        clusters=measured.families,
        picture=partial(_picture, state),
    )


def _picture(state: FittedState, row: int, conditions: Conjunction) -> bytes:
    subjects = dict.fromkeys(subject for condition in conditions for subject in condition.subjects)
    pixels = state.classifier.pipeline.glance(state.measured.sources[row])
    return CloseUp(state, pixels, sharp=False).draw(tuple(subjects))


def _picture_columns(shortcuts: Shortcuts) -> list[tuple[Measurement, Any]]:
    """Concepts are evidence for a class. A weak spot more often lies in dark or blurred pictures."""
    columns = []
    for cue, values in zip(CUES, shortcuts.measures.mean(2).T, strict=True):
        if cue.name in _RANKED:
            wording = Measurement(
                cue.name,
                at_most=f"the {cue.name} is in the lowest {{value}}",
                above=f"the {cue.name} is above the lowest {{value}}",
                between=f"the {cue.name} ranks between {{low}} and {{high}}",
                unit="{}%",
                scale=100,
            )
            columns.append((wording, pd.Series(values).rank(pct=True).to_numpy()))
    for number, test in enumerate(shortcuts.marks):
        words = Landmark(0, f"there is no {test.name.removeprefix('a ')}", f"there is {test.name}")
        columns.append(
            (Measurement(f"mark {number}", landmarks=(words,), only_landmarks=True), 1.0 * test.carriers)
        )
    return columns


def _group_column(groups: Sequence[Any] | None) -> list[tuple[Measurement, Any]]:
    if groups is None:
        return []
    names = np.array([None if pd.isna(group) else str(group) for group in groups], object)
    if len(known := sorted(set(names) - {None})) > _MOST_GROUPS:
        raise ElsewiseError(
            Argument("groups"),
            f" has {len(known):,} values. Give up to {_MOST_GROUPS}, such as sites or cameras, to compare.",
        )
    return [(Measurement("the group", categories=tuple(known)), names)] if known else []


def _rival_outputs(state: FittedState, rival: Classifier, n_jobs: int) -> Outputs:
    """The second model's answers, with its classes in the order of the first one's."""
    ours, theirs = state.classifier.scores.classes, rival.scores.classes
    places: Ints = class_positions(theirs, ours)
    if sorted(places) != list(range(len(ours))):
        raise ElsewiseError(
            Argument("against"),
            f" gives {listed(theirs)}, and the first model {listed(ours)}. Pass an ImageExplainer for it, "
            "with the same classes.",
        )
    parts = in_chunks(
        Classifier.probabilities, rival, state.measured.sources, "Running the second model", n_jobs
    )
    scores = np.concatenate(list(parts))
    return Outputs(scores[:, np.argsort(places)], places[rival.outcome.decide(scores)])
