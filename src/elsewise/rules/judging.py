"""Held-out evidence: how a tree's answers compare with the model's and with the truth."""

from collections.abc import Sequence

import numpy as np

from elsewise.arrays import Bools, Floats, Ints
from elsewise.results.conditions import Label
from elsewise.results.evidence import ClassEvidence, Closeness, Evidence, RuleEvidence, Share

UNKNOWN = -1


def judge_classes(
    fired: Ints, outcomes: Ints, model: Ints, truth: Ints, classes: Sequence[Label]
) -> tuple[Evidence, tuple[RuleEvidence, ...]]:
    """Evidence for the set and for each rule. Classes are positions, and a truth may be UNKNOWN."""
    said = outcomes[fired]
    agrees, labelled = said == model, truth != UNKNOWN
    majority = int(np.bincount(model).argmax())

    def right(answers: Ints, among: Bools) -> Share | None:
        return _share((answers == truth)[among & labelled]) if labelled.any() else None

    whole = Evidence(
        count=len(model),
        fidelity=_share(agrees),
        baseline=_share(model == majority),
        majority=classes[majority],
        accuracy=right(said, labelled),
        model_accuracy=right(model, labelled),
        classes=tuple(
            ClassEvidence(
                label, _share(agrees[model == at]), _share(agrees[said == at]), right(said, truth == at)
            )
            for at, label in enumerate(classes)
        ),
    )
    return whole, tuple(
        RuleEvidence(
            coverage=_share(covered),
            agreement=_share(agrees[covered]),
            accuracy=right(said, covered),
            by_class=tuple(np.bincount(model[covered], minlength=len(classes)).tolist()),
        )
        for covered in (fired == rule for rule in range(len(outcomes)))
    )


def judge_numbers(fired: Ints, outcomes: Floats, model: Floats) -> tuple[Evidence, tuple[RuleEvidence, ...]]:
    """Evidence for a regression. The interval is a bootstrap over the held-out rows."""
    said = outcomes[fired]
    errors = np.abs(said - model)
    random = np.random.default_rng(0)
    draws = (random.integers(len(model), size=len(model)) for _ in range(200))
    low, high = np.quantile([explained(said[draw], model[draw]) for draw in draws], [0.025, 0.975])
    constant_error = float(np.abs(model - model.mean()).mean())
    closeness = Closeness(
        explained(said, model), (float(low), float(high)), float(errors.mean()), constant_error
    )
    return Evidence(len(model), closeness=closeness), tuple(
        RuleEvidence(_share(covered), error=float(errors[covered].mean()) if covered.any() else None)
        for covered in (fired == rule for rule in range(len(outcomes)))
    )


def explained(said: Floats, model: Floats) -> float:
    """R², taken as 0 where the model does not vary."""
    variance = model.var()
    return float(1 - np.mean((said - model) ** 2) / variance) if variance else 0.0


def _share(hits: Bools) -> Share:
    return Share(int(hits.sum()), len(hits))
