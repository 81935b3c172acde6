"""Concept maps become named measurements: present, large, strong, in a place, the strongest, of a shape."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Literal

import cv2
import numpy as np
import torch
from pydantic import BaseModel

from elsewise.arrays import Bools, Floats
from elsewise.images.concepts.projection import Projection, enlarged, masks, strengths
from elsewise.images.data.geometry import View
from elsewise.images.measurements.fourier import BANDS, power_measurements, powers
from elsewise.images.measurements.zones import THIRDS, Box, lies_in, zone_masks
from elsewise.results.concepts import Concept
from elsewise.results.conditions import Label, Landmark, Measurement

_ELONGATED = 1.5
_SHAPES = {"wide": "is wide", "tall": "is tall", "scattered": "is in several pieces"}
_STRONG, _STRONGEST, _PLACE, _COMPARISON, _SHAPE = 0.7, 0.6, 0.4, 0.2, 0.1
"""How plain each kind of condition is, where being present counts 1."""


class Traits(BaseModel, frozen=True):
    """What fitting found out about a concept."""

    name: str
    label: Label
    """The class that it is evidence for."""
    small: bool
    """Its region is a few cells, whose outline says more about the layer than about the thing. So it is
    sharpened on request, and no rule speaks of its size or shape."""


class ConceptColumns(BaseModel, frozen=True):
    """The default method's measurements. Without `zones`, places are thirds of the network's view.

    A save in format 1 has no `traits`. Its concepts were fitted to be compared, and have no strength.
    """

    method: Literal["concepts"] = "concepts"
    ids: list[str]
    zones: dict[str, Box] | None = None
    fourier: bool = False
    traits: dict[str, Traits] = {}

    def plain_name(self, concept: str, place: str) -> str:
        """What a concept is called until someone names it."""
        return self.traits[concept].name if self.traits else f"concept {concept[1:]} ({place})"

    def may_sharpen(self, concept: str) -> bool:
        """Whether a narrower region than the measured one may be drawn."""
        return not self.traits or self.traits[concept].small

    def columns(self, maps: torch.Tensor, projection: Projection, views: Sequence[View]) -> dict[str, Floats]:
        """One value per image in each column. All are 0 for a concept that has no region to show."""
        regions = masks(projection, maps).numpy()
        present = np.asarray(regions.any((2, 3)))
        maps = maps * torch.from_numpy(present)[..., None, None] if self.traits else maps
        amounts, strength = maps.mean((2, 3)).numpy(), strengths(maps).numpy()
        zones = self.zones or THIRDS
        inside = {view: zone_masks(zones, view) for view in set(views)}
        places = np.array([lies_in(own, inside[view]) for own, view in zip(regions, views, strict=True)])
        columns = {}
        for at, name in enumerate(self.ids):
            columns[f"{name}_area"] = regions[:, at].mean((1, 2))
            columns[f"{name}_amount"] = amounts[:, at]
            if self.traits:
                columns[f"{name}_strength"] = strength[:, at]
                columns[f"{name}_strongest"] = present[:, at] & (strength.argmax(1) == at)
            columns |= dict(zip((f"{name}_in_{zone}" for zone in zones), places[:, at].T, strict=True))
            shapes = np.array([_shape(mask) for mask in regions[:, at]])
            columns |= dict(zip((f"{name}_{shape}" for shape in _SHAPES), shapes.T, strict=True))
            if self.fourier:
                bands = powers(enlarged(maps[:, at]).numpy() * regions[:, at])
                columns |= dict(zip((f"{name}_power_{band}" for band in BANDS), bands.T, strict=True))
        for (i, one), (j, other) in combinations(enumerate(self.ids), 2):
            columns[f"{one}_minus_{other}"] = amounts[:, i] - amounts[:, j]
        return columns

    def measurements(self, concepts: Sequence[Concept]) -> list[Measurement]:
        """The wording of each concept's own columns."""
        found = []
        for name, weight in _weights(concepts).items():
            traits = self.traits.get(name)
            for each in self._of(name, traits):
                each = replace(each, subjects=(name,), plainness=weight * each.plainness)
                found.append(replace(each, directed=True, concludes=traits.label) if traits else each)
        return found

    def comparisons(self, concepts: Sequence[Concept]) -> list[Measurement]:
        """The wording of the columns that compare two concepts."""
        weights, more = _weights(concepts), 'more of "{0}" than of "{1}"'
        return [
            replace(
                _yes_or_no(f"{a}_minus_{b}", f"no {more}", more, _COMPARISON * (weights[a] + weights[b]) / 2),
                subjects=(a, b),
            )
            for a, b in combinations(self.ids, 2)
        ]

    def _of(self, name: str, traits: Traits | None) -> Iterator[Measurement]:
        sized = not traits or not traits.small
        yield Measurement(
            f"{name}_area",
            at_most='"{0}" covers at most {value} of the image',
            above='"{0}" covers more than {value} of the image',
            between='"{0}" covers more than {low} and at most {high} of the image',
            brief=('"{0}" is small', '"{0}" is large'),
            unit="{}%",
            scale=100,
            landmarks=(Landmark(0, 'no "{0}"', '"{0}" is present'),),
            only_landmarks=not sized,
        )
        if traits:
            yield Measurement(
                f"{name}_strength",
                plainness=_STRONG,
                at_most='"{0}" is not strong ({value} at most)',
                above='"{0}" is strong (over {value})',
                brief=('"{0}" is not strong', '"{0}" is strong'),
                landmarks=(Landmark(0, 'no "{0}"', '"{0}" is present'),),
            )
            phrases = '"{0}" is not the strongest', '"{0}" is the strongest'
            yield _yes_or_no(f"{name}_strongest", *phrases, _STRONGEST)
        for zone in self.zones or THIRDS:
            place = zone.replace("{", "{{").replace("}", "}}")
            phrases = f'no "{{0}}" in the {place}', f'"{{0}}" is in the {place}'
            yield _yes_or_no(f"{name}_in_{zone}", *phrases, _PLACE)
        for shape, phrase in _SHAPES.items() if sized else ():
            yield _yes_or_no(f"{name}_{shape}", f'no {shape} "{{0}}"', f'"{{0}}" {phrase}', _SHAPE)
        if self.fourier:
            yield from power_measurements(name, name, '"{0}"')


def _weights(concepts: Sequence[Concept]) -> dict[str, float]:
    """Important concepts count as plainer."""
    return {each.id: 0.5 + 0.5 * each.importance / concepts[0].importance for each in concepts}


def _yes_or_no(feature: str, no: str, yes: str, plainness: float) -> Measurement:
    return Measurement(feature, plainness=plainness, landmarks=(Landmark(0, no, yes),), only_landmarks=True)


def _shape(mask: Bools) -> tuple[bool, bool, bool]:
    """Whether the largest piece is wide, whether it is tall, and whether there are others."""
    if not mask.any():
        return False, False, False
    pieces = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    width, height = pieces[pieces[:, cv2.CC_STAT_AREA].argmax(), [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]
    return width >= _ELONGATED * height, height >= _ELONGATED * width, len(pieces) > 1
