"""What one image's concepts say about its patches: where to look first, and what to call the answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from elsewise.arrays import Floats
from elsewise.images.counterfactuals.superpixels import Patches
from elsewise.images.regions.close_up import CloseUp
from elsewise.results.concepts import Concept
from elsewise.results.image_explanation import Hiding
from elsewise.results.shares import percent

OTHER, OTHER_NAME = "other", "other regions"
"""The feature for hidden patches that lie in no concept."""

# Hiding a concept of another class is seldom what weakens this one, so those count for little.
_OTHER_CLASS_HEAT, _OTHER_CLASS_COVER = 0.05, 0.3
_LEAST_COVER = 0.2


@dataclass(frozen=True)
class PatchConcepts:
    look: CloseUp
    patches: Patches
    concepts: Sequence[Concept]
    favoured: Mapping[str, Any]
    """The class that each concept goes with."""
    label: Any
    """The image's present class."""

    def heat(self) -> Floats:
        """Each patch's share of the concepts that speak for the present class."""
        heats = [self.patches.totals(self.look.heat(c.id, self.patches.size).clip(0)) for c in self.concepts]
        weights = self._weights(_OTHER_CLASS_HEAT) * [concept.importance for concept in self.concepts]
        heat = weights @ np.array(heats) + 1e-9 * self.patches.areas
        return np.asarray(heat / heat.sum())

    def hidings(self, genes: Floats, area: float) -> tuple[Hiding, ...]:
        """The hidden `area` by concept, largest first. A patch goes to the region that covers most of it."""
        patches = self.patches
        regions = np.array(
            [patches.totals(self.look.region(c.id, patches.size) * 1.0) for c in self.concepts]
        )
        cover = regions / patches.areas * self._weights(_OTHER_CLASS_COVER)[:, None]
        owner = np.where(cover.max(axis=0) >= _LEAST_COVER, cover.argmax(axis=0), len(cover))
        hidden = patches.areas * ~np.isnan(genes)
        *shares, rest = (np.bincount(owner, hidden, len(cover) + 1) / hidden.sum()).tolist()
        ranked = sorted(zip(shares, self.concepts, strict=True), key=lambda pair: -pair[0])
        parts = [
            *((c.id, c.name, f'"{c.name}"', share) for share, c in ranked),
            (OTHER, OTHER_NAME, OTHER_NAME, rest),
        ]
        return tuple(
            Hiding(
                feature, share * area, "hidden", share, name, f"{said} ({percent(share * area)} of the image)"
            )
            for feature, name, said, share in parts
            if share
        )

    def needs(self, wanted: Sequence[Any]) -> tuple[str, ...]:
        """The leading concepts of the wanted classes, those that the image lacks first."""
        theirs = [concept for concept in self.concepts if self.favoured[concept.id] in wanted]
        return tuple(c.name for c in sorted(theirs, key=lambda c: bool(self.look.mask(c.id).any()))[:2])

    def _weights(self, other_class: float) -> Floats:
        return np.array(
            [1 if self.favoured[c.id] == self.label else other_class for c in self.concepts], float
        )
