"""One thing that a CNN responds to, and the evidence that it does."""

from dataclasses import dataclass, field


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
class ConceptEvidence:
    """How far hiding a concept's region lowers the network's probability, against a random region."""

    id: str
    effect: float | None = None
    random_effect: float | None = None
    interval: tuple[float, float] | None = None
    count: int = 0
    only_correlates: bool = False
    suggested: bool = False
    place: str = ""
    pictures: tuple[bytes, ...] = field(default=(), repr=False, compare=False)

    def __str__(self) -> str:
        if self.effect is None or self.random_effect is None:
            return "What hiding it does was not measured."
        points = round(100 * self.effect)
        measured = (
            f"Hiding it moves the model by {points} point{'s' * (abs(points) != 1)}, against "
            f"{round(100 * self.random_effect)} for a random region of the same area."
        )
        if self.only_correlates:
            return f"{measured} It may only correlate with the real cause."
        # The flag goes by log-odds, which can fall far while a probability stays near 1.
        if self.effect - self.random_effect < 0.05:
            return f"{measured} The model stays sure without it, though its odds clearly fall."
        return measured
