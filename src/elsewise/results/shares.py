"""A proportion with its interval, and percentages in words."""

from dataclasses import dataclass
from math import ceil, floor, nan, sqrt

from elsewise.arrays import Bools

_Z_95 = 1.959964


@dataclass(frozen=True)
class Share:
    """So many out of so many."""

    hits: int
    total: int

    def __post_init__(self) -> None:
        if not 0 <= self.hits <= self.total:
            raise ValueError(f"{self.hits} of {self.total} is no share")

    @staticmethod
    def of(hits: Bools) -> "Share":
        return Share(int(hits.sum()), len(hits))

    @property
    def value(self) -> float:
        return self.hits / self.total if self.total else nan

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays sound for few cases and near 0 or 1."""
        spread = _Z_95**2
        if not self.total:
            return 0.0, 1.0
        centre = (self.hits + spread / 2) / (self.total + spread)
        half = _Z_95 * sqrt(self.hits * (1 - self.value) + spread / 4) / (self.total + spread)
        return max(0.0, centre - half), min(1.0, centre + half)

    def span(self, digits: int = 1) -> str:
        """The interval in words, rounded outwards."""
        (low, high), steps = self.interval, 100 * 10**digits
        return f"{floor(low * steps) / steps:.{digits}%} to {ceil(high * steps) / steps:.{digits}%}"

    def __str__(self) -> str:
        return percent(self.value)


def percent(share: float, digits: int = 0) -> str:
    """A percentage that reads 0% or 100% only when it is exactly that."""
    if share != share:
        return "n/a"
    least = 10**-digits
    if 0 < share * 100 < least:
        return f"<{least:g}%"
    return f"{min(share * 100, 100 - least) if share < 1 else 100:.{digits}f}%"
