"""Marks that go with a class: found in half of the images, and seen again in the other half."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from elsewise.arrays import Bools, Floats, Ints
from elsewise.audit import ALPHA
from elsewise.images.audit.recurrence import FEWEST, WINDOW, Scan, find_recurrences, split
from elsewise.images.audit.templates import Template, templates_of

FEWEST_CARRIERS = 2 * FEWEST
_MOST_TRIED, _MOST_MARKS = 8, 3
_FIRST_GAP, _CLEAR_GAP = 0.2, 0.3
"""Of `split`, for a patch and then for the whole mark. Natural things such as eyes stay under 0.2."""
_PROMISING, _NO_DOUBT = 0.2, 1e-4
_COMPARED, _EXPLAINED, _LEFT_OVER = 24, 0.65, 2.0
_LEAST_RATIO = 2
"""A mark goes with a class if it is at least so many times as common there."""


class Leaning(NamedTuple):
    """The class that a thing goes with most, which way of classing says so, and the chance of that."""

    p_value: float
    label: int
    classing: int


@dataclass(frozen=True, eq=False)
class Mark:
    """An image carries it if the template scores above `level`. `matches` is for the searched images."""

    template: Template
    level: float
    gap: float
    label: int
    classing: int
    matches: Floats
    """A score, a top and a left for each."""

    @property
    def carriers(self) -> Bools:
        return np.asarray(self.matches[:, 0] > self.level)


def find_marks(scans: Sequence[Scan], discovery: Ints, classes: Sequence[Ints], families: Ints) -> list[Mark]:
    """`classes` has one or more ways to class the images, such as their labels and the model's answers."""
    if len(discovery) < 2 * FEWEST or min(scans[0].detail.shape[:2]) < WINDOW:
        return []
    seen, ranked = [scans[row] for row in discovery], []
    for found in find_recurrences(np.array([scan.detail for scan in seen]), families[discovery]):
        if found.gap >= _FIRST_GAP:
            shown = np.isin(np.arange(len(seen)), found.rows)
            p_value = leaning(shown, [each[discovery] for each in classes], families[discovery]).p_value
            ranked += [(found.gap * np.sqrt(-np.log(p_value + 1e-300)), found)] * (p_value <= _PROMISING)
    marks: list[Mark] = []
    covered, tried = np.zeros(len(scans), bool), 0
    for _, found in sorted(ranked, key=lambda pair: -pair[0]):
        members = discovery[found.rows]
        if covered[members].mean() > 0.8:
            continue
        if (tried := tried + 1) > _MOST_TRIED or len(marks) == _MOST_MARKS:
            break
        tests = (_confirmed(each, scans, members, classes, families) for each in templates_of(found, seen))
        if mark := max(filter(None, tests), key=lambda mark: mark.gap, default=None):
            marks += [mark] * bool(covered[mark.carriers].mean() < 0.8)
            covered |= mark.carriers
    return marks


def leaning(shown: Bools, classes: Sequence[Ints], families: Ints) -> Leaning:
    """A family counts once. The first way of classing is kept if it leaves no doubt."""
    # Images with the thing come first, so that they stand for their families.
    order = np.argsort(~shown, kind="stable")
    once = order[np.unique(families[order], return_index=True)[1]]
    best = Leaning(1.0, 0, 0)
    for classing, each in enumerate(classes):
        rows = once[each[once] >= 0]
        if not shown[rows].any() or best.p_value <= _NO_DOUBT:
            continue
        sizes, count = np.bincount(each[rows]), shown[rows].sum()
        hits = np.bincount(each[rows], shown[rows])
        chances = hypergeom.sf(hits - 1, len(rows), sizes, count) * np.count_nonzero(sizes)
        chances[hits * (len(rows) - sizes) < _LEAST_RATIO * (count - hits) * sizes] = 1
        best = min(best, Leaning(float(chances.min()), int(chances.argmin()), classing))
    return best


def _confirmed(
    template: Template, scans: Sequence[Scan], members: Ints, classes: Sequence[Ints], families: Ints
) -> Mark | None:
    """The images that made the template match it of course, so they have no say."""
    matches = np.array([template.match(scan) for scan in scans])
    level, gap = split(matches[~np.isin(families, families[members]), 0])
    carriers = matches[:, 0] > level
    p_value, label, classing = leaning(carriers, classes, families)
    # Below 0 the gap is that between a mark and the lack of it.
    is_mark = gap >= _CLEAR_GAP and level > 0 and carriers[members].mean() > 0.5
    is_common = len(np.unique(families[carriers])) >= FEWEST_CARRIERS
    goes_with = p_value * len(classes) * _MOST_TRIED <= 2 * ALPHA
    mark = Mark(template, level, gap, label, classing, matches)
    return mark if is_mark and is_common and goes_with and _is_one_thing(mark, scans, members) else None


def _is_one_thing(mark: Mark, scans: Sequence[Scan], members: Ints) -> bool:
    """On a plain surface, any crack matches a piece of another far better than no crack does.

    But much of it is then left over, where a mark leaves no more than the scene has anyway.
    """
    rows = np.setdiff1d(np.flatnonzero(mark.carriers), members)[:_COMPARED]
    places, others = mark.matches[rows, 1:].astype(int), np.resize(np.flatnonzero(~mark.carriers), len(rows))
    own, usual = (
        np.array(
            [mark.template.energies(scans[row], *at) for row, at in zip(each.tolist(), places, strict=True)]
        )
        for each in (rows, others)
    )
    is_explained = np.median(own[:, 0] / own.sum(1)) >= _EXPLAINED
    return bool(is_explained or np.median(own[:, 1]) <= _LEFT_OVER * np.median(usual.sum(1)))
