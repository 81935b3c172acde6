"""What stands behind a rule set: counts on held-out data, and examples."""

from dataclasses import dataclass, field

from elsewise.results.conditions import Label
from elsewise.results.shares import Share

UNLISTED = "(a rare value)"
"""What an example shows in place of a category that no rule may name."""


@dataclass(frozen=True)
class Closeness:
    """How near the rules come to a model that gives numbers."""

    explained: float
    interval: tuple[float, float]
    error: float
    baseline_error: float


@dataclass(frozen=True)
class RuleEvidence:
    """One rule on held-out data. `by_class` counts the model's answers; `error` is for a regression."""

    coverage: Share
    agreement: Share | None = None
    accuracy: Share | None = None
    by_class: tuple[int, ...] = ()
    error: float | None = None
    caught: Share | None = None
    """Of the cases to which the model gives the rule's outcome, those that the rule covers."""


@dataclass(frozen=True)
class ClassEvidence:
    """Of the cases that the model gives a class, those where the rules agree; and likewise for the truth.

    So `accuracy` is the rules' recall of the true cases, and `model_accuracy` is the model's.
    """

    label: Label
    agreement: Share
    precision: Share
    accuracy: Share | None = None
    model_accuracy: Share | None = None


@dataclass(frozen=True)
class SizeFidelity:
    """The fidelity of the best set of so many rules."""

    rules: int
    validation: float
    held_out: float


@dataclass(frozen=True)
class RuleSetEvidence:
    """The whole rule set on `count` cases that played no part in fitting or choosing it.

    `baseline` is the fidelity of always answering `majority`. A regression has `closeness` instead.
    """

    count: int
    fidelity: Share | None = None
    baseline: Share | None = None
    majority: Label | None = None
    accuracy: Share | None = None
    model_accuracy: Share | None = None
    classes: tuple[ClassEvidence, ...] = ()
    closeness: Closeness | None = None
    sizes: tuple[SizeFidelity, ...] = ()

    @property
    def score(self) -> float:
        """The fidelity as one number: a share, or for a regression R²."""
        return self.closeness.explained if self.closeness else (self.fidelity or Share(0, 0)).value


@dataclass(frozen=True)
class Example:
    """One case, with its values for the features in question."""

    title: str
    values: tuple[tuple[str | int, Label | None], ...]
    model: Label
    rule: int
    truth: Label | None = None
    picture: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Bar:
    """The cases in one stretch of a feature's values: a count per class, or the model's mean output."""

    name: str
    passes: bool
    count: int
    outputs: tuple[float, ...]


@dataclass(frozen=True)
class BranchExamples:
    """The cases that reach one test, on either side of it."""

    yes: tuple[Example, ...]
    no: tuple[Example, ...]
    bars: tuple[Bar, ...] = ()


@dataclass(frozen=True)
class Examples:
    """`sides` follows the order of `RuleSet.branches`."""

    sides: tuple[BranchExamples, ...] = ()
    disagreements: tuple[Example, ...] = ()
