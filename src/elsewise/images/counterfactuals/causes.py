"""Whether a flip comes from what was taken out of a picture, or from what was painted in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from elsewise.arrays import Bools, Floats
from elsewise.images.counterfactuals.canvas import Canvas, blended, blurred, filled
from elsewise.images.data.pixels import Pixels

Leads: TypeAlias = Callable[[Sequence[Pixels]], Floats]
"""How far beyond the cut-off the network puts each picture."""

_CARRIED, _CARRIED_IF_SUSPECT = 0.2, 0.65
"""Pasted elsewhere, a region must undo this share of what hiding it did. A lone cause undoes all of it."""
_SUSPECT = 0.6
"""The fill is suspect if it has by itself this share of the lead of real images of the wanted class."""
_SMALL = 0.1
"""Up to this share of the image, a region brings little but its own thing into another image."""
_ELSEWHERE = 0.25
"""In another image of the same class, hiding a large cause's place may do this share of what it did here."""
_MOST_FAILURES = 4
"""Under a suspect fill, every region flips the network, and one of many would pass by luck."""
_FRAME = 1 / 16
"""A blank picture is filled from a frame of this share of its side."""


@dataclass(frozen=True)
class References:
    """What the explainer's own images lend to one search."""

    wanted: Sequence[Pixels]
    """Look-alikes of the wanted class."""
    present: Sequence[Pixels]
    """Look-alikes of the image's own class."""
    usual_lead: float
    """How far beyond the cut-off images of the wanted class lie."""
    donor: Pixels | None = None
    """The image that regions are filled from, if they are not hidden."""
    donor_name: str | None = None


class PastingTest:
    """A cause carries its class with it: pasted into look-alikes of the wanted class, it pulls them back.

    Where the fill alone reads as the wanted class, as a blur reads as disease, more is asked. A small region
    must carry most of its effect. A large one must turn the look-alikes, and the same fill must do little
    to another image of this class. A stain passes that, and a healthy lung does not.
    """

    def __init__(self, canvas: Canvas, own_lead: float, references: References, leads: Leads) -> None:
        self._canvas, self._own_lead, self._references, self._leads = canvas, own_lead, references, leads
        self._failures = 0

    @property
    def hopeless(self) -> bool:
        return self._failures >= _MOST_FAILURES

    def __call__(self, mask: Bools, lead: float) -> bool:
        """Whether the region is a cause, given the lead with it hidden."""
        (hosts, before, suspect), gain = self._hosts, lead - self._own_lead
        falls = before - self._leads([blended(host, self._canvas.small.array, mask) for host in hosts])
        if not suspect:
            return bool(falls.mean() >= _CARRIED * gain)
        if mask.mean() <= _SMALL:
            carried = all(falls >= np.minimum(before, _CARRIED_IF_SUSPECT * gain).clip(1))
        else:
            carried = all(falls >= before) and self._gain_elsewhere(mask) <= _ELSEWHERE * gain
        self._failures += not carried
        return carried

    def _gain_elsewhere(self, mask: Bools) -> float:
        for other in self._references.present:
            before, after = self._leads([other, self._canvas.hidden(other, mask)])
            return float(after - before)
        return np.inf

    @cached_property
    def _hosts(self) -> tuple[Sequence[Pixels], Floats, bool]:
        """The pictures to paste into, their leads, and whether the fill is suspect."""
        canvas = self._canvas
        inside = np.zeros(canvas.size[::-1], bool)
        inside[tuple(slice(rim := max(1, round(_FRAME * side)), side - rim) for side in inside.shape)] = True
        # A blur keeps much of a picture, so another one speaks for the fill where there is one.
        blanks = [blurred([*self._references.present, canvas.small][0]), filled(canvas.small, inside)]
        real = [*self._references.wanted]
        of_blanks, of_real = np.split(self._leads(blanks + real), [len(blanks)])
        suspect = bool(of_blanks.mean() >= _SUSPECT * self._references.usual_lead)
        # A saved explainer often outlives its images.
        return (real, of_real, suspect) if real else (blanks[1:], of_blanks[1:], suspect)


class SeamTest:
    """A swap must not flip the network when its pixels come from a look-alike of the present class."""

    hopeless = False

    def __init__(self, canvas: Canvas, lookalikes: Sequence[Pixels], leads: Leads) -> None:
        self._canvas, self._lookalikes, self._leads = canvas, lookalikes, leads

    def __call__(self, mask: Bools, lead: float) -> bool:
        return bool((self._leads([self._canvas.filled(mask, other) for other in self._lookalikes]) < 0).all())
