"""What one image's concepts say about its superpixels: where to look first, and what to call the answer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from elsewise.arrays import Bools, Floats
from elsewise.images.counterfactuals.space import Superpixels
from elsewise.images.measurements.zones import THIRDS
from elsewise.images.regions.close_up import CloseUp
from elsewise.results.concepts import Concept
from elsewise.results.image_explanation import Hiding
from elsewise.results.shares import percent

OTHER, OTHER_NAME = "other", "other regions"
"""The feature for regions that lie in no concept."""

_LEAST_COVER, _MOST_OF_CONCEPT = 0.25, 0.6
"""A region is called after a concept that fills this much of it, or of which it holds this much."""


@dataclass(frozen=True)
class Sighting:
    """A concept in one image: its map and its region, over the small copy that regions are cut on."""

    concept: Concept
    heat: Floats
    region: Bools
    lent: bool
    """It was seen in the image that regions are filled from."""

    @classmethod
    def of(cls, look: CloseUp, concept: Concept, size: tuple[int, int], lent: bool = False) -> "Sighting":
        return cls(concept, look.heat(concept.id, size).clip(0), look.region(concept.id, size), lent)


def evidence_of(sightings: Sequence[Sighting], size: tuple[int, int]) -> Floats:
    """Each pixel's part in some concepts. A map counts as its square, since it is wider than its cause."""
    return sum((each.concept.importance * each.heat**2 for each in sightings), np.full(size[::-1], 1e-12))


@dataclass(frozen=True)
class ConceptCover:
    """For some concepts, each superpixel's total of their maps and of their regions."""

    superpixels: Superpixels
    sightings: Sequence[Sighting]
    maps: Sequence[Floats]
    regions: Sequence[Floats]

    @classmethod
    def of(cls, sightings: Sequence[Sighting], superpixels: Superpixels) -> "ConceptCover":
        maps = [superpixels.totals(each.heat) for each in sightings]
        regions = [superpixels.totals(each.region * 1.0) for each in sightings]
        return cls(superpixels, sightings, maps, regions)

    def changes(self, covered: Bools, area: float, new: str) -> tuple[Hiding, ...]:
        """The changed `area` by concept, largest first. There are three at most."""
        pieces, areas = list(self.superpixels.pieces(covered)), self.superpixels.areas
        shares: dict[int | None, float] = defaultdict(float)
        places = []
        for piece in pieces:
            owners = dict(islice(self._owners(piece), 1 if pieces[1:] else 2)) or {None: 1.0}
            places += [self._place(piece)] if None in owners else []
            for at, cover in owners.items():
                shares[at] += float(cover / sum(owners.values()) * (areas @ piece) / (areas @ covered))
        ranked = sorted(shares, key=lambda at: -shares[at])
        return tuple(self._hiding(at, shares[at], area, new, places) for at in ranked)

    def _hiding(self, at: int | None, share: float, area: float, new: str, places: Sequence[str]) -> Hiding:
        if at is None:
            feature, name = OTHER, OTHER_NAME
            said = (
                f"{'regions' if places[1:] else 'a region'} at the {' and the '.join(dict.fromkeys(places))}"
            )
        else:
            seen = self.sightings[at]
            feature, name = seen.concept.id, seen.concept.name
            said = f'the place of "{name}"' if new == "swapped" and not seen.lent else f'"{name}"'
        return Hiding(
            feature, share * area, new, share, name, f"{said} ({percent(share * area)} of the image)"
        )

    def _owners(self, piece: Bools) -> Iterator[tuple[int | None, float]]:
        covers, area = np.array([regions @ piece for regions in self.regions]), self.superpixels.areas @ piece
        for at in np.argsort(-covers, kind="stable").tolist():
            enough = min(_LEAST_COVER * area, _MOST_OF_CONCEPT * self.regions[at].sum())
            if covers[at] > max(enough, covers.max() / 3):
                yield at, covers[at]

    def _place(self, piece: Bools) -> str:
        width, height = self.superpixels.size
        centre = np.average(self.superpixels.centres, 0, self.superpixels.areas * piece) * max(width, height)
        column, row = (3 * centre / (width, height)).astype(int)
        return list(THIRDS)[int(3 * row + column)]
