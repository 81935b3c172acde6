"""An ordered list, in which the first line that holds decides, and what each of its lines says in full."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from elsewise.arrays import Bools, Ints
from elsewise.results.conditions import Column, Condition, Conjunction, merged, passing

Lines: TypeAlias = tuple[Conjunction, ...]
"""Each condition has one bound at most. The last line has none, so every input fires a line."""


@dataclass(frozen=True)
class Exclusion:
    """That an earlier line does not hold, where no single condition can say so."""

    conditions: Conjunction

    def __str__(self) -> str:
        return f"NOT ({' AND '.join(map(str, self.conditions))})"

    @property
    def feature(self) -> list[str | int]:
        """So that `holds(table[feature])` serves here as it does for a `Condition`."""
        return [condition.feature for condition in self.conditions]

    def holds(self, columns: Any) -> Bools:
        """Which rows fail one of the conditions at least. `columns` has one column for each."""
        each = zip(self.conditions, pd.DataFrame(columns).items(), strict=True)
        return np.asarray(
            ~np.all([condition.holds(np.asarray(column)) for condition, (_, column) in each], axis=0)
        )


def lines_fired(lines: Sequence[Conjunction], columns: Mapping[str | int, Column], count: int) -> Ints:
    """The first line that each row meets. A tree's paths serve as lines too."""
    return np.asarray(np.argmax([passing(line, columns, count) for line in lines], axis=0))


def in_full(own: Conjunction, earlier: Sequence[Conjunction]) -> tuple[Condition | Exclusion, ...]:
    """A line's own conditions, and then that no earlier line holds, in as few conditions as say so."""
    known, pending = merged(own), list(earlier)
    while True:
        pending = [
            tuple(condition for condition in line if _is_possible(known, condition.opposite()))
            for line in pending
            if all(_is_possible(known, condition) for condition in line)
        ]
        single = next((line for line in pending if len(line) == 1), None)
        if single is None:
            return (*known, *(Exclusion(merged(line)) for line in dict.fromkeys(pending) if line))
        known = merged((*known, single[0].opposite()))
        pending.remove(single)


def _is_possible(known: Conjunction, condition: Condition) -> bool:
    both = (each.both(condition) for each in known if each.feature == condition.feature)
    return all(each.values != () or each.negated or each.missing for each in both)
