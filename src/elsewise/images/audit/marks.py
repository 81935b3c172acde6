"""A mark is a shortcut if pasting it turns the model."""

from dataclasses import dataclass
from functools import cached_property
from itertools import cycle

import numpy as np
import torch
from PIL import Image
from sklearn.metrics import roc_auc_score

from elsewise.arrays import Bools, Floats, Ints
from elsewise.images.audit.cases import Cases, scaled
from elsewise.images.audit.mark_search import Mark
from elsewise.images.audit.trials import Turning, turning
from elsewise.images.concepts.projection import FINE
from elsewise.images.concepts.reliance import Trial, paste, pasted
from elsewise.images.data.geometry import View
from elsewise.images.measurements.zones import THIRDS, usual_place
from elsewise.images.models.occlusion import hidden, log_odds
from elsewise.results.audit import Estimate, Exhibit, Finding

_SHOWN, _SHOWN_PASTED = 4, 2
_HIDDEN, _BY_CHANCE = 16, 0.75
"""An AUC that so many images of each kind seldom pass by chance."""
_ADVICE = (
    "Find out where the mark comes from. Unless it is what the model should look for, crop or paint it out, "
    "or put it on images of every class alike, and train again. Until then, do not trust the accuracy."
)


@dataclass(frozen=True, eq=False)
class MarkTest:
    """`matches` has a score, a top and a left for each image, which are NaN where it was not searched."""

    cases: Cases
    mark: Mark
    matches: Floats

    @cached_property
    def searched(self) -> Bools:
        return np.asarray(np.isfinite(self.matches[:, 0]))

    @cached_property
    def carriers(self) -> Bools:
        return np.asarray(self.matches[:, 0] > self.mark.level)

    @cached_property
    def members(self) -> Bools:
        return np.asarray(self.cases.classings[self.mark.classing] == self.mark.label)

    @cached_property
    def result(self) -> Turning | None:
        recipients = self.cases.recipients(self.mark.label, self.searched & ~self.carriers)
        return turning(self.cases, self.mark.label, recipients, self._run)

    @property
    def name(self) -> str:
        """Such as "a mark in the top left"."""
        masks = np.array([scaled(self._mask(row), (FINE, FINE)) for row in self._donors[:40]])
        if self.mark.template.place is not None and masks[0].any(0).all() and masks[0].any(1).all():
            return "a border"
        place = usual_place(masks, THIRDS, View())
        return f"a mark at the {place}" if place else "a mark"

    @property
    def occurrence(self) -> str:
        shares = self.cases.occurrence(self.carriers, self.searched, self.mark.label, self.mark.classing)
        return f"{self.name.capitalize()} is on {shares}."

    def finding(self) -> Finding:
        assert self.result
        cases, result = self.cases, self.result
        text = (
            f"{self.occurrence} Pasted on {len(result.rows)} images of "
            f"another class, {result.said(cases.called(self.mark.label))}."
        )
        shown = [
            cases.exhibit(row, {"mark": "as found"}, self._region(row))
            for row in self._donors[:_SHOWN].tolist()
        ]
        turned = np.flatnonzero(cases.state.classifier.outcome.decide(result.after) == self.mark.label)
        return Finding(
            "shortcut",
            text,
            _ADVICE,
            Estimate.of("of other images are turned by it", result.turned),
            severity=result.turned.value * self.carriers.sum() / self.searched.sum(),
            cases=cases.listed(np.flatnonzero(self.carriers)),
            examples=(*shown, *(self._pasted(row) for row in result.rows[turned[:_SHOWN_PASTED]].tolist())),
        )

    def stands_alone(self) -> bool:
        """Whether the model sees no other sign of the class, once the mark's place is filled in."""
        cases, donors = self.cases, self._donors[:_HIDDEN]
        rows = np.append(donors, cases.shuffled(self.searched & ~self.members)[: len(donors)]).tolist()
        regions = (self._region(donor, row) for donor, row in zip(cycle(donors.tolist()), rows, strict=False))
        _, after = cases.state.classifier.run(map(hidden, map(cases.input, rows), regions))
        return bool(roc_auc_score(self.members[rows], log_odds(after, self.mark.label).round(3)) < _BY_CHANCE)

    @cached_property
    def _donors(self) -> Ints:
        """The clearer half first, in any order."""
        rows = self.cases.shuffled(self.carriers & self.members)
        return rows[np.argsort(self.matches[rows, 0] < np.median(self.matches[rows, 0]), kind="stable")]

    @cached_property
    def _controls(self) -> Ints:
        """Of the mark's own class if possible, since some of the donor's scene comes along with the mark."""
        lacking = self.searched & ~self.carriers
        return self.cases.shuffled(
            lacking & self.members if (lacking & self.members).sum() >= _HIDDEN else lacking
        )

    def _mask(self, row: int) -> Bools:
        return self.mark.template.mask(*self.matches[row, 1:].astype(int))

    def _region(self, donor: int, row: int | None = None) -> Bools:
        return scaled(self._mask(donor), self.cases.input(donor if row is None else row).shape[1:])

    def _donor_for(self, row: int) -> int:
        return int(self._donors[row % max(1, min(len(self._donors) // 2, _HIDDEN))])

    def _run(self, rows: Ints) -> tuple[Floats, Floats]:
        input_of, trials = self.cases.input, []
        for row in rows.tolist():
            donor, control = self._donor_for(row), self._controls[row % min(len(self._controls), _HIDDEN)]
            trials.append(Trial(input_of(donor), self._region(donor), input_of(row), input_of(control)))
        return paste(self.cases.state.classifier, trials)

    def _pasted(self, row: int) -> Exhibit:
        cases, donor = self.cases, self._donor_for(row)
        on, under = (torch.from_numpy(np.array(cases.seen(each))).permute(2, 0, 1) for each in (donor, row))
        picture = Image.fromarray(pasted(on, self._region(donor), under).permute(1, 2, 0).numpy())
        change = f"{cases.called(cases.decisions[row])} becomes {cases.called(self.mark.label)}"
        return cases.exhibit(row, {"pasted": change}, shown=picture)
