"""One thing that a CNN responds to, and the evidence that it does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import exp, log
from typing import Literal, TypeAlias

from elsewise.results.conditions import Label
from elsewise.results.shares import Share

Reliance: TypeAlias = Literal["relied on", "not relied on", "not proven"]
_HUGE_FACTOR = 1000


@dataclass(frozen=True)
class Concept:
    """A concept's `id` never changes, and its measurements' names contain it."""

    id: str
    name: str
    place: str
    """Where it mostly lies, in words."""
    importance: float
    """Its share of all concepts' importance to the CNN."""
    likeness: float = 1.0
    """The correlation of its map with the map it had before it was refined toward the CNN's outputs."""
    suggested: bool = False
    """The name is a model's suggestion, which nobody has confirmed."""

    def __str__(self) -> str:
        suggested = " (suggested name)" if self.suggested else ""
        return f'{self.id} "{self.name}"{suggested}, importance {self.importance:.0%}'


@dataclass(frozen=True)
class Pasting:
    """What a thing does when it is pasted into images of another class."""

    turned: Share
    control: Share
    """Of the same images, those that are turned by the same patch of an image that lacks the thing."""
    log_odds: float
    """The mean rise for the thing's class, beyond the control's."""
    interval: tuple[float, float]

    def __str__(self) -> str:
        said = (
            f"Pasted into {self.turned.total} images of another class, it turns {self.turned.hits or 'none'}"
        )
        control = f" (a patch without it turns {self.control.hits})" if self.control.hits else ""
        if self.interval[0] <= 0:
            return f"{said}{control}, with no clear change in the odds."
        return f"{said}{control}, and makes the odds {times(self.log_odds)} as high."


def times(log_odds: float) -> str:
    """A rise in log-odds as a factor."""
    if log_odds > log(_HUGE_FACTOR):
        return f"over {_HUGE_FACTOR:,} times"
    return f"{float(f'{exp(log_odds):.2g}'):g} times"


@dataclass(frozen=True)
class ConceptEvidence:
    """Where a concept occurs in held-out images, and whether the network relies on it.

    `effect` is how far hiding it lowers the probability of its class, `label`, and `interval` is the 95%
    interval of that. `shares` has, for each of the network's answers, the images that show it.
    """

    id: str
    effect: float | None = None
    random_effect: float | None = None
    interval: tuple[float, float] | None = None
    count: int = 0
    only_correlates: bool = False
    """It was tested, and neither pasting nor hiding showed that the network relies on it."""
    suggested: bool = False
    place: str = ""
    label: Label | None = None
    shares: tuple[tuple[Label, Share], ...] = ()
    reliance: Reliance | None = None
    """None if no test was asked for."""
    pasting: Pasting | None = None
    pictures: tuple[bytes, ...] = field(default=(), repr=False, compare=False)

    @property
    def occurrence(self) -> str:
        """How common it is in its own class, and in the others."""
        own = [share for label, share in self.shares if label == self.label]
        others = [(label, share) for label, share in self.shares if label != self.label]
        if not own or not others:
            return ""
        rest = Share(sum(share.hits for _, share in others), sum(share.total for _, share in others))
        called = f'"{others[0][0]}"' if len(others) == 1 else "the others"
        return f'in {own[0]} of "{self.label}" and {rest} of {called}'

    def __str__(self) -> str:
        if self.effect is None or self.random_effect is None:
            return "Too few images show it to test it." if self.reliance else "It was not tested."
        points = round(100 * self.effect)
        hiding = (
            f"Hiding it moves the model by {points} percentage point{'s' * (abs(points) != 1)}, against "
            f"{round(100 * self.random_effect)} for a random region of the same area."
        )
        doubt = " It may only correlate with the real cause." * self.only_correlates
        return f"{self.pasting or ''} {hiding}{doubt}".strip()


def concept_lines(concepts: Sequence[ConceptEvidence], names: Mapping[str, str]) -> list[str]:
    """A line for each concept that was tested, with its verdict, and a note on suggested names."""
    named = [(f'"{names.get(each.id, each.id)}"', each) for each in concepts]
    width = max((len(name) for name, _ in named), default=0)
    lines = [
        f"{name:{width}}  {each.reliance:13}  {each.occurrence}" if each.reliance else f"{name}: {each}"
        for name, each in named
        if each.reliance or each.effect is not None
    ]
    if suggested := [name for name, each in named if each.suggested]:
        lines.append(f"Suggested names, which nobody has confirmed: {', '.join(suggested)}.")
    return lines
