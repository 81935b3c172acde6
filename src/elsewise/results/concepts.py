"""One thing that a CNN responds to."""

from dataclasses import dataclass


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
