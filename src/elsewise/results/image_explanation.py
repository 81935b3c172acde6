"""The counterfactual explanation of one image."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from elsewise.results.explanation import Change, Explanation, Passage

_FRAGILE = "This answer is fragile: it has little room, or a re-save or a small shift undoes it."


@dataclass(frozen=True)
class Hiding(Change):
    """The hidden part of one concept. `old` is that part's share of the image."""


@dataclass(frozen=True)
class ImageExplanation(Explanation):
    """Why one image has its class. Its changes are hidings, and an answer's cost is the area hidden."""

    needs: tuple[str, ...] = ()
    """Where hiding is not enough: the concepts that go with the wanted class."""
    fill_flips: bool = False
    """Without an answer: some regions did flip the network, but only through what was painted there."""
    swapped_with: str | None = None
    """The look-alike that the regions were filled from, if they were not hidden."""
    mask: Any = field(default=None, repr=False, compare=False)
    """The hidden pixels, as a Pillow image of mode "1" in the file's own size."""
    pictures: tuple[bytes, ...] = field(default=(), repr=False, compare=False)
    """Small JPEGs, before and after."""

    @property
    def captions(self) -> tuple[str, ...]:
        """One for each of the pictures."""
        how = f"taken from {self.swapped_with}" if self.swapped_with else "hidden"
        return ("as it is", f"with the regions {how}")[: len(self.pictures)]

    def passages(self, top: int | None = None) -> Iterator[Passage]:
        if self.score is None:
            yield from super().passages(top)
            return
        already = "already " if self.status == "already" else ""
        yield f"{self.subject} is {already}scored {self._scored(self.outcome, self.score)}."
        if self.answers:
            yield self._hiding(top)
            yield from [_FRAGILE] if self.answers[0].fragile else []
        elif not already:
            yield self._failure_to_flip()
        if self.needs:
            names = _joined([f'"{name}"' for name in self.needs], "or")
            yield f"The wanted class would need more of {names}."

    def _failure_to_flip(self) -> str:
        if self.swapped_with:
            return f"No regions were found that change this when they are taken from {self.swapped_with}."
        if self.fill_flips:
            return "Hiding regions changes this only through the blur that it leaves, which is no reason."
        return "No hiding was found that reliably changes this, and hiding cannot add what is missing."

    def _scored(self, outcome: Any, score: float) -> str:
        """A class with its own probability, which of two classes is not always the stored one."""
        if self.voice.scored_class in (None, outcome):
            return self.voice.scored(outcome, score)
        mirrored = replace(
            self.voice,
            classes=self.voice.classes[::-1],
            cutoffs=tuple(1 - cutoff for cutoff in self.voice.cutoffs),
        )
        return mirrored.scored(outcome, 1 - score)

    def _hiding(self, top: int | None) -> str:
        answer = self.answers[0]
        parts = [change.statement for change in answer.changes[:top]]
        if len(parts) < len(answer.changes):
            parts.append(f"{len(answer.changes) - len(parts)} more that are needed")
        scored = self._scored(answer.outcome, answer.score)
        how = f"taken from {self.swapped_with}" if self.swapped_with else "hidden"
        before = self._scored(None, self.score or 0) if self.outcome is None else f'"{self.outcome}"'
        return f"With {_joined(parts, 'and')} {how}, this is {scored} INSTEAD OF {before}."


def _joined(parts: list[str], word: str) -> str:
    return f"{', '.join(parts[:-1])} {word} {parts[-1]}" if len(parts) > 1 else parts[0]
