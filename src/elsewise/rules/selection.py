"""Search for rules of every size, and let validation rows choose a set in which every class has a rule."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np

from elsewise.arrays import Floats, Ints
from elsewise.rules.criteria import Misclassification
from elsewise.rules.targets import RequiredClasses
from elsewise.rules.training_set import TrainingSet

# A class with less recall than this has only a token rule, and the search is repeated with its weight
# doubled: at less effort, and often enough for a class of 1% to outweigh the rest.
_MIN_RECALL, _RETRY_EFFORT, _MOST_REWEIGHTINGS = 0.2, 0.25, 7

Rules = TypeVar("Rules")


class RuleSearch(Protocol[Rules]):
    """A search for one form of rules: trees or lists."""

    data: TrainingSet

    def by_size(self, effort: float) -> dict[int, Rules]:
        """The best found for each number of rules."""

    def refits(self, rules: Rules) -> tuple[Rules, ...]:
        """Rules from other rows, adjusted to these: the more thorough way first."""

    def predictions(self, rules: Rules, rows: Ints) -> Floats: ...

    def cost(self, rules: Rules, rows: Ints) -> float:
        """The loss on some rows, scaled to the fitted ones, plus the price of hard-to-read conditions."""


def select_rules(
    form: Callable[[TrainingSet], RuleSearch[Rules]],
    data: TrainingSet,
    validation: Ints,
    required: RequiredClasses,
) -> tuple[Rules, dict[int, Rules]]:
    """The best rules that answer each `required` class, and the best of each size."""
    attempts, everything = [], np.concatenate([data.rows, validation])
    # One sighting a line leaves little to learn by heart, so a small validation set would only add its luck.
    is_plain = data.max_conditions == 1 and data.bins.directed.any()
    judges = everything if is_plain or not len(validation) else validation
    for attempt in range(_MOST_REWEIGHTINGS):
        search = form(data)
        by_size = search.by_size(_RETRY_EFFORT if attempt else 1)
        best = _best_on(search, judges, by_size, required)
        missed = _missed_classes(search, best, required)
        attempts.append((len(missed), data, best, by_size))
        if not missed:
            break
        data = _upweighted(data, missed)
    _, data, best, by_size = min(attempts, key=lambda attempt: attempt[0])
    # With their number settled, the rules may learn from the validation rows too.
    search = form(replace(data, rows=everything))
    finals = (*search.refits(best), best)
    return min(finals, key=lambda final: len(_missed_classes(search, final, required))), by_size


def _missed_classes(search: RuleSearch[Rules], rules: Rules, required: RequiredClasses) -> set[int]:
    """Classes with no rule, or with just a token one that catches a stray row or two."""
    recalls = {at: np.mean(search.predictions(rules, rows) == at) for at, rows in required.items()}
    return {at for at, recall in recalls.items() if recall < _MIN_RECALL}


def _best_on(
    search: RuleSearch[Rules], rows: Ints, by_size: dict[int, Rules], required: RequiredClasses
) -> Rules:
    def rank(size: int) -> tuple[int, float]:
        cost = search.cost(by_size[size], rows) + search.data.price_of_rule * size
        return len(_missed_classes(search, by_size[size], required)), cost

    return by_size[min(by_size, key=rank)]


def _upweighted(data: TrainingSet, classes: set[int]) -> TrainingSet:
    """Errors on these classes count for more, until a rule for them pays."""
    stats = data.criterion.stats.copy()
    stats[:, [1 + position for position in classes]] *= 2
    return replace(data, criterion=Misclassification(stats))
