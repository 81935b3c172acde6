"""Concept maps become named measurements: present, how much, where, what shape, more of A than of B."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Literal

import cv2
import numpy as np
import torch
from pydantic import BaseModel

from elsewise.arrays import Bools, Floats
from elsewise.images.concepts.projection import enlarged
from elsewise.images.data.geometry import View
from elsewise.images.measurements.fourier import BANDS, power_measurements, powers
from elsewise.images.measurements.zones import THIRDS, Box, lies_in, zone_masks
from elsewise.results.concepts import Concept
from elsewise.results.conditions import Landmark, Measurement

_ELONGATED = 1.5
_SHAPES = {"wide": "is wide", "tall": "is tall", "scattered": "is in several pieces"}


class ConceptColumns(BaseModel, frozen=True):
    """The default method's measurements. Without `zones`, places are thirds of the network's view."""

    method: Literal["concepts"] = "concepts"
    ids: list[str]
    zones: dict[str, Box] | None = None
    fourier: bool = False

    def plain_name(self, concept: str, place: str) -> str:
        """What a concept is called until someone names it."""
        return f"concept {concept[1:]} ({place})"

    def columns(
        self, maps: torch.Tensor, thresholds: torch.Tensor, views: Sequence[View]
    ) -> dict[str, Floats]:
        """One value per image in each column."""
        heat = enlarged(maps).numpy()
        masks, amounts = heat > thresholds.numpy()[:, None, None], maps.mean((2, 3)).numpy()
        zones = self.zones or THIRDS
        inside = {view: zone_masks(zones, view) for view in set(views)}
        places = np.array([lies_in(own, inside[view]) for own, view in zip(masks, views, strict=True)])
        columns = {}
        for at, name in enumerate(self.ids):
            columns[f"{name}_area"] = masks[:, at].mean((1, 2))
            columns[f"{name}_amount"] = amounts[:, at]
            columns |= dict(zip((f"{name}_in_{zone}" for zone in zones), places[:, at].T, strict=True))
            shapes = np.array([_shape(mask) for mask in masks[:, at]])
            columns |= dict(zip((f"{name}_{shape}" for shape in _SHAPES), shapes.T, strict=True))
            if self.fourier:
                bands = powers(heat[:, at] * masks[:, at])
                columns |= dict(zip((f"{name}_power_{band}" for band in BANDS), bands.T, strict=True))
        for (i, one), (j, other) in combinations(enumerate(self.ids), 2):
            columns[f"{one}_minus_{other}"] = amounts[:, i] - amounts[:, j]
        return columns

    def measurements(self, concepts: Sequence[Concept]) -> list[Measurement]:
        """The wording of the columns that rules may test. Important concepts count as plainer."""
        weights = {c.id: 0.5 + 0.5 * c.importance / concepts[0].importance for c in concepts}
        singles = [each for name, weight in weights.items() for each in self._of(name, weight)]
        more = 'no more of "{0}" than of "{1}"', 'more of "{0}" than of "{1}"'
        pairs = [
            _yes_or_no(f"{one}_minus_{other}", (one, other), *more, 0.2 * (weights[one] + weights[other]) / 2)
            for one, other in combinations(self.ids, 2)
        ]
        return singles + pairs

    def _of(self, name: str, weight: float) -> Iterator[Measurement]:
        yield Measurement(
            f"{name}_area",
            (name,),
            plainness=weight,
            at_most='"{0}" covers at most {value} of the image',
            above='"{0}" covers more than {value} of the image',
            between='"{0}" covers more than {low} and at most {high} of the image',
            brief=('"{0}" is small', '"{0}" is large'),
            unit="{}%",
            scale=100,
            landmarks=(Landmark(0, 'no "{0}"', '"{0}" is present'),),
        )
        for zone in self.zones or THIRDS:
            place = zone.replace("{", "{{").replace("}", "}}")
            phrases = f'no "{{0}}" in the {place}', f'"{{0}}" is in the {place}'
            yield _yes_or_no(f"{name}_in_{zone}", (name,), *phrases, 0.4 * weight)
        for shape, phrase in _SHAPES.items():
            yield _yes_or_no(
                f"{name}_{shape}", (name,), f'no {shape} "{{0}}"', f'"{{0}}" {phrase}', 0.1 * weight
            )
        if self.fourier:
            yield from power_measurements(name, name, '"{0}"')


def _yes_or_no(feature: str, subjects: tuple[str, ...], no: str, yes: str, plainness: float) -> Measurement:
    return Measurement(feature, subjects, plainness, landmarks=(Landmark(0, no, yes),), only_landmarks=True)


def _shape(mask: Bools) -> tuple[bool, bool, bool]:
    """Whether the largest piece is wide, whether it is tall, and whether there are others."""
    if not mask.any():
        return False, False, False
    pieces = cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]
    width, height = pieces[pieces[:, cv2.CC_STAT_AREA].argmax(), [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]
    return width >= _ELONGATED * height, height >= _ELONGATED * width, len(pieces) > 1
