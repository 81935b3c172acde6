"""The check for shortcuts: marks, cues of the whole picture, and what lies outside the user's zones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from elsewise import progress
from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit.observations import FEWEST_CASES
from elsewise.images.audit import cues
from elsewise.images.audit.cases import Cases
from elsewise.images.audit.cue_search import CueTest, find_cues
from elsewise.images.audit.mark_search import FEWEST_CARRIERS, find_marks
from elsewise.images.audit.marks import MarkTest
from elsewise.images.audit.outside import check_outside
from elsewise.images.audit.recurrence import Scan
from elsewise.images.audit.templates import Template
from elsewise.images.concepts.activations import in_turns
from elsewise.images.data.chunks import ahead, in_chunks
from elsewise.images.data.duplicates import grey_thumbnail
from elsewise.images.data.preprocessing import Pipeline
from elsewise.images.data.sources import Source
from elsewise.results.audit import Check, Finding
from elsewise.results.shares import percent

_SEARCHED, _SEARCHED_FOR_RULES = 1200, 600
"""Marks are discovered in so many images at most, whose scans fill up to 0.6 GB."""
_WHOLE_CLASS, _SURELY_SEEN = 0.9, 0.15


@dataclass(frozen=True)
class _Reading:
    cues: Floats
    thumbnail: Ints
    scan: Scan | None
    matches: Sequence[tuple[float, int, int]] = ()


@dataclass(frozen=True, eq=False)
class Shortcuts:
    """`measures` is images x cues x parts. It and the `thumbnails` are blank for unread images."""

    cases: Cases
    marks: Sequence[MarkTest]
    measures: Floats
    thumbnails: Ints
    searched: Ints

    @classmethod
    def search(cls, cases: Cases, everywhere: bool, n_jobs: int = 1) -> "Shortcuts":
        """Marks are discovered in a sample. They are then looked for `everywhere`, or only there."""
        measured, most = cases.state.measured, _SEARCHED if everywhere else _SEARCHED_FOR_RULES
        rows = np.sort(in_turns(cases.shuffled(np.ones(len(cases), bool)), cases.classings[0])[:most])
        readings = dict(zip(rows.tolist(), _read(cases, rows, None, n_jobs), strict=True))
        with progress.step("Looking for marks", 1) as advance:
            scans = [each.scan for each in readings.values() if each.scan]
            classings = [classes[rows] for classes in cases.classings]
            marks = find_marks(
                scans, np.flatnonzero(cases.discovering[rows]), classings, measured.families[rows]
            )
            advance(1)
        matches = np.full((len(marks), len(cases), 3), np.nan)
        for mark, own in zip(marks, matches, strict=True):
            own[rows] = mark.matches
        rest = np.setdiff1d(np.arange(len(cases)), rows) if everywhere else rows[:0]
        for row, each in zip(
            rest, _read(cases, rest, [mark.template for mark in marks], n_jobs), strict=True
        ):
            readings[row], matches[:, row] = each, np.reshape(each.matches, (-1, 3))
        measures = np.full((len(cases), len(cues.CUES), cues.PARTS), np.nan)
        thumbnails = np.zeros((len(cases), *readings[rows[0]].thumbnail.shape), np.uint8)
        for row, each in readings.items():
            measures[row], thumbnails[row] = each.cues, each.thumbnail
        return cls(cases, list(map(partial(MarkTest, cases), marks, matches)), measures, thumbnails, rows)

    @property
    def can_tell(self) -> bool:
        return len(self.cases) >= FEWEST_CASES and len(set(self.cases.decisions)) > 1

    @cached_property
    def findings(self) -> tuple[Finding, ...]:
        """The marks and cues that turn the model, the most harmful first."""
        if not self.can_tell:
            return ()
        tests: list[MarkTest | CueTest] = [mark for mark in self.marks if mark not in self._subjects]
        tests += find_cues(self.cases, self.measures)
        findings = []
        with progress.step("Trying shortcuts", len(tests)) as advance:
            for test in tests:
                findings += [test.finding()] if test.result and test.result.matters else []
                advance(1)
        return tuple(sorted(findings, key=lambda finding: -finding.severity))

    def check(self, masks: Sequence[Any] | None) -> Check:
        if not self.can_tell:
            lack = f"it needs {FEWEST_CASES} images or more, to which the model gives more than one answer."
            return Check("shortcut", lack, was_made=False)
        outside, more = check_outside(self.cases, masks)
        findings = (*self.findings, *more)
        remarks = [self._scope(), *self._cleared(), *([outside] if outside and not more else [])]
        return Check("shortcut", " ".join(remarks), findings)

    @cached_property
    def _subjects(self) -> list[MarkTest]:
        """Marks that a class is about: they lie anywhere, make up the class, and are its only sign."""
        found = []
        for label in {test.mark.label for test in self.marks}:
            own = [t for t in self.marks if t.mark.label == label and t.mark.template.place is None]
            covered: Bools = np.any([test.carriers for test in own], axis=0)
            if own and covered[own[0].members & own[0].searched].mean() >= _WHOLE_CLASS:
                found += [test for test in own if test.stands_alone()]
        return found

    def _scope(self) -> str:
        classes = self.cases.classings[0][self.searched]
        fewest = 2 * FEWEST_CARRIERS
        share = fewest / np.bincount(classes[classes >= 0]).max()
        return (
            f"{len(self.searched):,} images were searched for marks that recur, and for a class that stands "
            "out by its brightness, contrast, colour cast, sharpness or compression. A mark that keeps its "
            f"shape and size would most likely show from {fewest} of them ({percent(min(share, 1))} of the "
            f"largest class), if it turns {_SURELY_SEEN:.0%} of other images."
        )

    def _cleared(self) -> Iterator[str]:
        for test in self.marks:
            if test in self._subjects:
                why = "It was taken for what that class is about, since the model sees no other sign of it."
            elif test.result is None:
                why = "Too few images of another class lack it to try it on."
            elif not test.result.matters:
                turned = test.result.turned
                why = f"Pasted on {turned.total} others it turns {turned.hits or 'none'}: no clear effect."
            else:
                continue
            yield f"{test.occurrence} {why}"


def _read(cases: Cases, rows: Ints, templates: Sequence[Template] | None, n_jobs: int) -> Iterator[_Reading]:
    """With `templates`, each image is matched against them, and its scan is not kept."""
    classifier, sources = cases.state.classifier, [cases.state.measured.sources[row] for row in rows]
    shared = classifier.pipeline, classifier.input_shape, templates
    for chunk in in_chunks(_readings, shared, sources, "Reading for shortcuts", n_jobs):
        yield from chunk


def _readings(shared: tuple[Any, ...], sources: Sequence[Source]) -> list[_Reading]:
    return list(ahead(partial(_reading, *shared), sources))


def _reading(
    pipeline: Pipeline, shape: tuple[int, ...], templates: Sequence[Template] | None, source: Source
) -> _Reading:
    pixels = pipeline.glance(source)
    values = cues.Shot(source, pipeline, pipeline.prepare(pixels)).values
    scan = Scan.of(values, shape[1:]) if templates is None or templates else None
    reading = _Reading(cues.measure(values, source, pixels), grey_thumbnail(pixels.picture), scan)
    return (
        replace(reading, scan=None, matches=[t.match(scan) for t in templates])
        if templates and scan
        else reading
    )
