"""A layer's many maps become a few concept maps, each with a region where its concept is present."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.nn.functional import conv2d, interpolate, normalize, softplus

from elsewise.images.models.layer_pairs import unpacked

FINE = 32
"""Regions are measured on maps enlarged to this many cells a side."""
PER_CONCEPT = "owners", "spots", "lowest_cuts", "thresholds", "lead_shares"

_NEIGHBOURS = torch.tensor([[1.0, 2, 1], [2, 4, 2], [1, 2, 1]])
_DECISIVENESS = 50.0
"""A cell that is 0.05 nearer to one prototype, in cosine, gives the next one a twelfth of its evidence."""
_SPOT_CUT, _SPOT_CELLS = 0.55, 3
"""Enlarging smears a thing of so few cells, so it is outlined at this share of its peak. A wider thing is
uneven, and is cut lower."""
_CLEAR_LIKENESS = 0.1
"""Below this cosine with its prototype, a cell's evidence fades, so that no concept becomes a catch-all."""
_NEED_OF_EVIDENCE = 0.1
"""A power of the evidence, so that a look-alike with none at all stays out of a region."""


@dataclass(frozen=True)
class ClassMaps:
    """Where the evidence for each class lies: a linear step on each cell, and a softplus.

    The weights are channels x classes. `context_weights` read the coarser of a pair of layers, and have
    no rows if there is only one. `bias` is height x width x classes: a network may care where a thing is.
    """

    weights: torch.Tensor
    context_weights: torch.Tensor
    bias: torch.Tensor

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        """Images x classes x height x width."""
        cells, context = unpacked(maps, len(self.context_weights))
        return evidence_in(cells @ self.weights + self.bias, context @ self.context_weights)


def evidence_in(own: torch.Tensor, context: torch.Tensor) -> torch.Tensor:
    """Class maps from the two layers' linear steps, which have the classes last."""
    return softplus(own.movedim(-1, 1) + enlarged(context.movedim(-1, 1), own.shape[1:3]))


@dataclass(frozen=True)
class Appearance:
    """What a cell looks like: its principal components, less those that are usual in its place."""

    axes: torch.Tensor
    usual: torch.Tensor

    def __call__(self, cells: torch.Tensor) -> torch.Tensor:
        return cells @ self.axes - self.usual


@dataclass(frozen=True)
class ConceptProjection:
    """Each concept is one kind of evidence for one class.

    A cell's evidence goes to the prototype that it looks most like. So concepts of a class share its
    evidence out, and none can stand in for the others. `owners` has each concept's class map.
    """

    class_maps: ClassMaps
    appearance: Appearance
    prototypes: torch.Tensor
    owners: torch.Tensor
    spots: torch.Tensor
    """Whether a concept is a small thing, whose cells are judged together, or a part of a large one."""
    lowest_cuts: torch.Tensor
    """The share of its peak at which a wide region is outlined."""
    thresholds: torch.Tensor
    """A concept is present where its strength passes this, which is the same for every image."""
    lead_shares: torch.Tensor
    """The share of its threshold that is enough for the strongest concept of an image."""

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        """Images x concepts x height x width."""
        looks = self.appearance(unpacked(maps, len(self.class_maps.context_weights))[0])
        return _whole(self._shared_out(self.class_maps(maps)[:, self.owners], looks), looks)

    def _shared_out(self, evidence: torch.Tensor, looks: torch.Tensor) -> torch.Tensor:
        lengths, products = (
            evidence * looks.norm(dim=-1)[:, None],
            evidence * (looks @ self.prototypes).movedim(-1, 1),
        )
        lengths, products = (
            with_neighbours(each).where(self.spots[:, None, None], each) for each in (lengths, products)
        )
        cosines = products / lengths.clamp(min=1e-30)
        nearest = torch.empty_like(cosines)
        for owner in set(self.owners.tolist()):
            nearest[:, self.owners == owner] = cosines[:, self.owners == owner].amax(1, keepdim=True)
        return (
            evidence * (cosines / _CLEAR_LIKENESS).clamp(0, 1) * (_DECISIVENESS * (cosines - nearest)).exp()
        )

    def keep(self, concepts: Sequence[int]) -> "ConceptProjection":
        """These concepts alone, in this order. They take over the evidence of others of their class."""
        at = list(concepts)
        rows = {name: getattr(self, name)[at] for name in PER_CONCEPT}
        return replace(self, prototypes=self.prototypes[:, at], **rows)

    def levels(self, concept_maps: torch.Tensor) -> torch.Tensor:
        """The height at which each map is cut to give its region; infinite where the concept is absent."""
        cuts = (_SPOT_CUT * (_SPOT_CELLS / extents(concept_maps)).sqrt()).clamp(max=_SPOT_CUT)
        levels = torch.maximum(cuts, self.lowest_cuts) * concept_maps.amax((-2, -1))
        found = strengths(concept_maps)
        needed = self.thresholds * self.lead_shares.where(found == found.amax(-1, keepdim=True), 1)
        return levels.where(found > needed, torch.inf)[..., None, None]


def _whole(evidence: torch.Tensor, looks: torch.Tensor) -> torch.Tensor:
    """Maps of the same strength, spread over the cells that look like those with the evidence.

    The evidence alone marks the most telling end of a crack, and a person wants to see the crack.
    """
    shares = evidence / evidence.amax((2, 3), keepdim=True).clamp(min=1e-30)
    typical = torch.einsum("nkij,nijp->nkp", shares.square(), looks)
    alike = torch.einsum("nkp,nijp->nkij", normalize(typical, dim=-1), looks).relu()
    spread = (alike + 1e-6) * shares**_NEED_OF_EVIDENCE
    return spread * (strengths(evidence) / strengths(spread).clamp(min=1e-30))[..., None, None]


@dataclass(frozen=True)
class Rectifier:
    """Makes activations non-negative. Signed ones, as in ConvNeXt, become a high and a low channel each."""

    centre: torch.Tensor
    spread: torch.Tensor
    signed: bool

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        """Images x height x width x channels."""
        cells = (maps.movedim(1, -1) - self.centre).div_(self.spread)
        return (torch.cat([cells, -cells], dim=-1) if self.signed else cells).relu_()


@dataclass(frozen=True)
class LinearProjection:
    """One linear step and a ReLU: the contour method's maps, and the concepts of a save in format 1."""

    rectifier: Rectifier
    weights: torch.Tensor
    bias: torch.Tensor
    thresholds: torch.Tensor

    def __call__(self, maps: torch.Tensor) -> torch.Tensor:
        """Images x concepts x height x width."""
        return (self.rectifier(maps) @ self.weights + self.bias).relu_().movedim(-1, 1)

    def levels(self, concept_maps: torch.Tensor) -> torch.Tensor:
        """The height at which each map is cut to give its region."""
        return self.thresholds.expand(concept_maps.shape[:-2])[..., None, None]


Projection = ConceptProjection | LinearProjection


def masks(
    projection: Projection, concept_maps: torch.Tensor, size: Sequence[int] = (FINE, FINE)
) -> torch.Tensor:
    """Each concept's region, before sharpening."""
    return enlarged(concept_maps, size) > projection.levels(concept_maps)


def strengths(maps: torch.Tensor) -> torch.Tensor:
    """Each map's root sum of squares. A mean would dilute a small thing, and a peak ignore a wide one."""
    return torch.as_tensor(torch.linalg.vector_norm(maps, dim=(-2, -1)))


def extents(maps: torch.Tensor) -> torch.Tensor:
    """Over how many cells each map's energy is spread (its participation ratio)."""
    energy = (maps / maps.amax((-2, -1), keepdim=True).clamp(min=1e-30)).square()
    return (energy.sum((-2, -1)).square() / energy.square().sum((-2, -1)).clamp(min=1)).clamp(min=1)


def with_neighbours(maps: torch.Tensor) -> torch.Tensor:
    """A weighted sum over each cell and those around it, so that the sides of one thing look alike."""
    count = maps.shape[1]
    return conv2d(maps, _NEIGHBOURS.expand(count, 1, 3, 3), padding=1, groups=count)


def enlarged(maps: torch.Tensor, size: Sequence[int] = (FINE, FINE)) -> torch.Tensor:
    """Bilinear upsampling of the last two axes."""
    planes = interpolate(maps.reshape(-1, 1, *maps.shape[-2:]), tuple(size), mode="bilinear")
    return planes.reshape(*maps.shape[:-2], *size)
