"""A cue is a shortcut if a class stands out by it, and giving it to other images turns the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import rel_entr
from scipy.stats import iqr

from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit import ALPHA
from elsewise.images.audit.cases import Cases
from elsewise.images.audit.cues import CUES, Cue, Shot
from elsewise.images.audit.mark_search import FEWEST_CARRIERS, leaning
from elsewise.images.audit.trials import Turning, turning
from elsewise.results.audit import Estimate, Finding

_MOST_TRIED, _MOST_CLASSES = 2, 10
_LEAST_DOSE = 0.5
"""In interquartile ranges of the other classes' images."""
_LEVELS = np.linspace(0.3, 0.97, 200)
_SHOWN = 3
_ADVICE = (
    "Find out why these images differ, as by their camera, site or export. Unless that is a fair sign of the "
    "class, prepare all images alike or vary the {} at random in training, and train again."
)


@dataclass(frozen=True, eq=False)
class CueTest:
    """`parts` is images x parts, turned by `sign` so that the class lies high, and NaN where not measured."""

    cases: Cases
    cue: Cue
    sign: int
    parts: Floats
    label: int
    classing: int

    @cached_property
    def values(self) -> Floats:
        return np.asarray(self.parts.mean(1))

    @cached_property
    def sides(self) -> tuple[Bools, Bools]:
        """The measured images of the class, and of the others."""
        classes, known = self.cases.classings[self.classing], np.isfinite(self.values)
        return known & (classes == self.label), known & (classes != self.label) & (classes >= 0)

    @cached_property
    def carriers(self) -> Bools:
        """Those beyond the level that tells most about the class in the discovering half."""
        own, others = (self.values[side & self.cases.discovering] for side in self.sides)
        rising = np.sort(np.append(own, others))
        steps = np.unique((_LEVELS * (len(rising) - 1)).astype(int))
        levels = (rising[steps] + rising[steps + 1]) / 2
        hits, strays = ((each[:, None] > levels).sum(0) for each in (own, others))
        counts = np.array([[hits, strays], [len(own) - hits, len(others) - strays]], float)
        expected = counts.sum(0) * counts.sum(1, keepdims=True) / (len(own) + len(others))
        gains = rel_entr(counts, expected).sum((0, 1)) * np.sign(hits - expected[0, 0])
        return np.asarray(self.values > levels[gains.argmax()])

    def dose(self, half: Bools) -> float:
        """How far the class lies beyond the others, in the part of the picture where that is least.

        Like ranks are compared, since the high end of any class lies beyond the middle of the others.
        """
        own, others = (side & half for side in self.sides)
        rank = 1 - self.carriers[own].mean() / 2
        return float(np.subtract(*(np.quantile(self.parts[s], rank, axis=0) for s in (own, others))).min())

    @cached_property
    def promise(self) -> float:
        half = self.cases.discovering
        if min((side & part).sum() for side in self.sides for part in (half, ~half)) < FEWEST_CARRIERS:
            return 0
        if self._chance(half) > ALPHA:
            return 0
        spread = iqr(self.values[self.sides[1]]) + 1e-3 * np.nanstd(self.values) + 1e-12
        return self.dose(half) / float(spread)

    @property
    def strays(self) -> float:
        """The share of the other classes' images that lie beyond the level too."""
        return float(self.carriers[self.sides[1] & self.cases.discovering].mean())

    @cached_property
    def result(self) -> Turning | None:
        half = ~self.cases.discovering
        if self._chance(half) > ALPHA / _MOST_TRIED or self.dose(half) <= 0:
            return None
        recipients = self.cases.recipients(self.label, np.isfinite(self.values) & ~self.carriers)
        return turning(self.cases, self.label, recipients, self._run)

    def finding(self) -> Finding:
        assert self.result
        cases, word, (own, others) = self.cases, self.cue.words[self.sign > 0], self.sides
        shares = cases.occurrence(self.carriers, own | others, self.label, self.classing)
        examples = [
            cases.exhibit(row, {self.cue.name: said, "model": cases.called(cases.decisions[row])})
            for wanted, said in ((own & self.carriers, word), (others & ~self.carriers, "as usual"))
            for row in cases.shuffled(wanted)[:_SHOWN].tolist()
        ]
        return Finding(
            "shortcut",
            f"The {self.cue.name} gives the class away: the whole picture is {word} in {shares}. When "
            f"{len(self.result.rows)} images of another class are changed as much, "
            f"{self.result.said(cases.called(self.label))}.",
            _ADVICE.format(self.cue.name),
            Estimate.of("of other images are turned by it", self.result.turned),
            severity=self.result.turned.value * self.carriers.sum() / (own | others).sum(),
            cases=cases.listed(np.flatnonzero(self.carriers & own)),
            examples=tuple(examples),
        )

    def _chance(self, half: Bools) -> float:
        rows = half & (self.sides[0] | self.sides[1])
        found = leaning(
            self.carriers[rows], [self.sides[0][rows].astype(int)], self.cases.state.measured.families[rows]
        )
        return found.p_value if found.label == 1 else 1

    def _run(self, rows: Ints) -> tuple[Floats, Floats]:
        """The control is the opposite change, which shows what any disturbance of that size does."""
        cases, classifier = self.cases, self.cases.state.classifier
        shots = [
            Shot(cases.state.measured.sources[row], classifier.pipeline, cases.input(row)) for row in rows
        ]
        dose = self.sign * self.dose(~cases.discovering)
        after = classifier.run(self.cue.alter(shot, dose) for shot in shots)[1]
        if self.cue.only_falls:
            return after, cases.state.measured.probabilities[rows]
        return after, classifier.run(self.cue.alter(shot, -dose) for shot in shots)[1]


def find_cues(cases: Cases, measures: Floats) -> list[CueTest]:
    """The cues by which a class stands out most, each once. `measures` is images x cues x parts."""
    tests = [test for test in _tests(cases, measures) if test.promise >= _LEAST_DOSE]
    best: dict[str, CueTest] = {}
    for test in sorted(tests, key=lambda test: -test.promise):
        # If one of two classes is dark, the other is bright. The odd one has images that the other lacks.
        alike = (each for each in tests if each.cue is test.cue)
        best.setdefault(test.cue.name, min(alike, key=lambda each: (each.classing, each.strays)))
    return list(best.values())[:_MOST_TRIED]


def _tests(cases: Cases, measures: Floats) -> Iterator[CueTest]:
    for classing, classes in enumerate(cases.classings):
        commonest = np.argsort(-np.bincount(classes[classes >= 0]), kind="stable")[:_MOST_CLASSES]
        for (at, cue), label in product(enumerate(CUES), commonest.tolist()):
            for sign in (-1,) if cue.only_falls else (-1, 1):
                yield CueTest(cases, cue, sign, sign * measures[:, at], label, classing)
