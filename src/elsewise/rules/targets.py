"""What the model said of each row and what is true of it, checked and put in the learner's terms."""

from dataclasses import dataclass
from math import floor, log10
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Floats, Ints
from elsewise.errors import Argument, ElsewiseError, listed
from elsewise.outcome import class_positions
from elsewise.results.conditions import Label
from elsewise.results.rules.evidence import ClassEvidence, Closeness, RuleEvidence, RuleSetEvidence
from elsewise.results.shares import Share
from elsewise.rules.criteria import Misclassification, SquaredError

UNKNOWN = -1
Evaluation: TypeAlias = tuple[RuleSetEvidence, tuple[RuleEvidence, ...]]
# The classes that must get a rule, each with its rows.
RequiredClasses: TypeAlias = dict[int, Ints]
# Beyond the two commonest classes, a rarer one than this is not worth one of a handful of rules.
_RAREST_CLASS = 0.005
_BOOTSTRAP_DRAWS = 200


@dataclass(frozen=True)
class ClassTarget:
    """Classes by position. What the rules are `fitted` to is the `model` or the `truth`."""

    classes: tuple[Label, ...]
    model: Ints
    truth: Ints
    fitted: Ints

    def criterion(self) -> Misclassification:
        return Misclassification.of(self.fitted, len(self.classes))

    def usable(self, rows: Ints) -> Ints:
        return np.compress(self.fitted[rows] != UNKNOWN, rows)

    def required(self, rows: Ints, most: int) -> RequiredClasses:
        shares = np.bincount(self.fitted[rows]) / len(rows)
        commonest = np.argsort(-shares, kind="stable")[:most].tolist()
        worthy = [at for rank, at in enumerate(commonest) if rank < 2 or shares[at] >= _RAREST_CLASS]
        return {at: rows[self.fitted[rows] == at] for at in worthy}

    def name(self, value: float) -> Label:
        return self.classes[int(value)]

    def outcomes(self, leaves: Floats) -> tuple[Label, ...]:
        return tuple(map(self.name, leaves))

    def fidelity(self, said: Floats, rows: Ints) -> float:
        return float(np.mean(said == self.model[rows]))

    def evaluate(self, leaves: Floats, fired: Ints, rows: Ints) -> Evaluation:
        """Evidence for the set and for each rule, from the rule that each of `rows` fired."""
        said, model, truth = leaves.astype(int)[fired], self.model[rows], self.truth[rows]
        agrees, labelled = said == model, truth != UNKNOWN
        majority = int(np.bincount(model).argmax())

        def right(predictions: Ints, among: Bools) -> Share | None:
            return Share.of((predictions == truth)[among & labelled]) if labelled.any() else None

        def of_class(at: int, label: Label) -> ClassEvidence:
            recall, precision = Share.of(agrees[model == at]), Share.of(agrees[said == at])
            return ClassEvidence(
                label, recall, precision, right(said, truth == at), right(model, truth == at)
            )

        def of_rule(covered: Bools, answer: float) -> RuleEvidence:
            by_class = tuple(np.bincount(model[covered], minlength=len(self.classes)).tolist())
            shares = Share.of(covered), Share.of(agrees[covered]), right(said, covered)
            return RuleEvidence(*shares, by_class, caught=Share.of(covered[model == answer]))

        return RuleSetEvidence(
            count=len(model),
            fidelity=Share.of(agrees),
            baseline=Share.of(model == majority),
            majority=self.classes[majority],
            accuracy=right(said, labelled),
            model_accuracy=right(model, labelled),
            classes=tuple(of_class(at, label) for at, label in enumerate(self.classes)),
        ), tuple(of_rule(fired == rule, answer) for rule, answer in enumerate(leaves))


@dataclass(frozen=True)
class NumberTarget:
    """A regression's outputs. A tree's leaves hold them standardised."""

    fitted: Floats
    standardised: SquaredError

    def criterion(self) -> SquaredError:
        return self.standardised

    def usable(self, rows: Ints) -> Ints:
        return rows

    def required(self, rows: Ints, most: int) -> RequiredClasses:
        return {}

    def name(self, value: float) -> Label:
        return float(value)

    def outcomes(self, leaves: Floats) -> tuple[float, ...]:
        """In the model's units, to about a hundredth of its spread."""
        digits = 2 - floor(log10(self.standardised.spread * 3))
        return tuple(round(float(value), digits) for value in self._in_units(leaves))

    def fidelity(self, said: Floats, rows: Ints) -> float:
        return _r_squared(self._in_units(said), self.fitted[rows])

    def evaluate(self, leaves: Floats, fired: Ints, rows: Ints) -> Evaluation:
        """The interval is a bootstrap over the rows."""
        said, model = np.array(self.outcomes(leaves))[fired], self.fitted[rows]
        errors, random = np.abs(said - model), np.random.default_rng(0)
        draws = (random.integers(len(model), size=len(model)) for _ in range(_BOOTSTRAP_DRAWS))
        low, high = np.quantile(
            [_r_squared(said[draw], model[draw]) for draw in draws], [0.025, 0.975]
        ).tolist()
        baseline_error = float(np.abs(model - model.mean()).mean())
        closeness = Closeness(_r_squared(said, model), (low, high), float(errors.mean()), baseline_error)
        return RuleSetEvidence(len(model), closeness=closeness), tuple(
            RuleEvidence(Share.of(covered), error=float(errors[covered].mean()) if covered.any() else None)
            for covered in (fired == rule for rule in range(len(leaves)))
        )

    def _in_units(self, said: Floats) -> Floats:
        return self.standardised.centre + self.standardised.spread * said


Target = ClassTarget | NumberTarget


def read_target(outputs: Any, labels: Any, classes: tuple[Label, ...] | None, fit_to: str) -> Target:
    """`outputs` are labels, or numbers if there are no `classes`."""
    if fit_to not in ("model", "labels"):
        raise ElsewiseError(Argument.given("fit_to", fit_to), ' is unknown. Choose "model" or "labels".')
    truth = (
        np.full(len(outputs), UNKNOWN) if labels is None or not classes else label_positions(labels, classes)
    )
    if fit_to == "labels" and (truth == UNKNOWN).all():
        raise ElsewiseError(Argument.given("fit_to", fit_to), " needs true class labels. Give them.")
    if classes is None:
        values = np.asarray(outputs, dtype=float)
        return NumberTarget(values, SquaredError.of(values))
    model = label_positions(outputs, classes)
    return ClassTarget(classes, model, truth, model if fit_to == "model" else truth)


def _r_squared(said: Floats, model: Floats) -> float:
    """Taken as 0 where the model does not vary."""
    return float(1 - np.mean((said - model) ** 2) / model.var()) if model.var() else 0.0


def label_positions(values: Any, classes: tuple[Label, ...]) -> Ints:
    """UNKNOWN for a missing label. Any other that is no class is refused."""
    given = pd.Index(np.asarray(values, dtype=object), dtype=object)
    positions = class_positions(given, classes)
    if strangers := list(given[(positions == UNKNOWN) & ~given.isna()].unique()):
        # Many different values are no classes: perhaps the wrong column, and one that identifies people.
        shown = listed(strangers) if len(strangers) <= len(classes) else f"{len(strangers):,} other values"
        raise ElsewiseError(f"The labels hold {shown}, but the model's classes are {listed(classes)}.")
    return positions
