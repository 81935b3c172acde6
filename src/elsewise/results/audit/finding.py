"""One thing that is wrong with a model."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from elsewise.results.shares import Share, percent

Kind: TypeAlias = Literal["shortcut", "errors", "labels", "recourse", "difference"]


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, and the words for what it measures."""

    measure: str
    value: float
    interval: tuple[float, float]
    is_share: bool = True

    @staticmethod
    def of(measure: str, share: Share) -> "Estimate":
        return Estimate(measure, share.value, share.interval)

    def say(self, value: float) -> str:
        """The value, or an end of the interval, as it is printed."""
        return percent(value, int(value < 0.1)) if self.is_share else f"{value:.2f}"


@dataclass(frozen=True)
class Exhibit:
    """A case that shows a finding: its name, a few named values as text, and perhaps a picture."""

    title: str
    details: tuple[tuple[str, str], ...] = ()
    picture: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Finding:
    """`text` says what is wrong, and `advice` what to do next."""

    kind: Kind
    text: str
    advice: str
    size: Estimate
    severity: float
    """About the share of all cases that the fault harms, by which findings are ranked."""
    cases: tuple[Any, ...] = field(default=(), repr=False, compare=False)
    """The index labels or paths of all the cases that it concerns."""
    examples: tuple[Exhibit, ...] = field(default=(), repr=False, compare=False)

    def __str__(self) -> str:
        return f"{HEADINGS[self.kind]}: {self.text}"


HEADINGS: dict[Kind, str] = {
    "shortcut": "Shortcut",
    "errors": "Weak spot",
    "labels": "Doubtful labels",
    "recourse": "Unequal recourse",
    "difference": "Difference",
}
