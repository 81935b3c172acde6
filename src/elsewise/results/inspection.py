"""One image under a rule set: the rule that fired, its regions, and whether the CNN agrees."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from elsewise import store
from elsewise.arrays import Bools, Floats, Ints
from elsewise.results.conditions import Label
from elsewise.results.rules import Rule
from elsewise.results.shares import percent

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Box: TypeAlias = tuple[float, float, float, float]
"""Left, top, right and bottom, in the file's pixels."""


@dataclass(frozen=True, eq=False)
class Region:
    """One concept in one image, in the file's own pixels. `boxes` belong to the contour method."""

    id: str
    name: str
    mask: Bools = field(repr=False)
    heat: Floats = field(repr=False)
    boxes: tuple[tuple[str, Box], ...] = ()

    def __str__(self) -> str:
        if not self.mask.any():
            return f'"{self.name}" is absent.'
        return f'"{self.name}" is marked on {percent(float(self.mask.mean()))} of the image.'


@dataclass(frozen=True, eq=False, repr=False)
class Inspection:
    """`label` is the CNN's own answer. `cells` is the contour method's grid."""

    title: str
    pixels: Ints
    label: Label
    probability: float
    rule: Rule
    regions: tuple[Region, ...]
    cells: tuple[tuple[str, Box], ...] = ()

    @property
    def agrees(self) -> bool:
        return self.rule.outcome == self.label

    @property
    def headline(self) -> str:
        return f'The CNN calls {self.title} "{self.label}" ({self.probability:.2f})'

    @property
    def verdict(self) -> str:
        if self.agrees:
            return f"Rule {self.rule.name} agrees."
        said = f'it says "{self.rule.outcome}"'
        return f"Rule {self.rule.name} disagrees: {said}, so the rules do not explain this image."

    def __repr__(self) -> str:
        return "\n  ".join([f"{self.headline}. {self.verdict}", str(self.rule), *map(str, self.regions)])

    def figure(self) -> "Figure":
        """A panel per region: its map over the image and its outline, with any boxes and grid."""
        from elsewise.report.inspection import inspection_figure

        return inspection_figure(self)

    def to_html(self, path: store.AnyPath | None = None) -> str:
        """The sentences and the figure, as one self-contained page."""
        from elsewise.report.inspection import inspection_page

        return store.written(inspection_page(self), path)

    def _repr_html_(self) -> str:
        from elsewise.report.page import inline

        return inline(self.to_html())
