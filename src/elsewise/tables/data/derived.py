"""Columns that are computed from others, and so must follow them."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.columns import as_floats, numpy_dtype
from elsewise.errors import ElsewiseError, listed
from elsewise.tables.policy import Policy

_OPERATIONS: dict[str, Callable[[Floats], Any]] = {
    "sum": lambda inputs: inputs.sum(axis=0),
    "difference": lambda inputs: inputs[0] - inputs[1],
    "product": lambda inputs: inputs.prod(axis=0),
    "ratio": lambda inputs: inputs[0] / inputs[1],
    "mean": lambda inputs: inputs.mean(axis=0),
    "min": lambda inputs: inputs.min(axis=0),
    "max": lambda inputs: inputs.max(axis=0),
}
_AGREEMENT = 0.9


@dataclass(frozen=True)
class Derived:
    column: Hashable
    formula: Any
    decimals: int | None
    """The column is rounded to these in the data, and so it is here."""
    span: tuple[float, float] | None
    """For a number, its range in the data."""

    def values(self, frame: pd.DataFrame) -> pd.Series:
        if callable(self.formula):
            values = pd.Series(np.asarray(self.formula(frame.copy())))
        else:
            ((operation, inputs),) = self.formula.items()
            columns = {str(column): column for column in frame.columns}
            with np.errstate(all="ignore"):
                values = pd.Series(
                    _OPERATIONS[operation](np.array([as_floats(frame[columns[n]]) for n in inputs]))
                )
        return values if self.decimals is None else values.astype(float).round(self.decimals)


def derived_columns(data: pd.DataFrame, policy: Policy) -> tuple[Derived, ...]:
    """In an order in which each comes after its inputs. Functions keep the order they were given in."""
    names = list(policy.derived)
    inputs = {
        name: names[:place] if callable(formula) else next(iter(formula.values()))
        for place, (name, formula) in enumerate(policy.derived.items())
    }
    try:
        order = [name for name in TopologicalSorter(inputs).static_order() if name in inputs]
    except CycleError as error:
        raise ElsewiseError(f"The derived columns {listed(error.args[1])} depend on each other.") from None
    columns = {str(column): column for column in data.columns}
    return tuple(_checked(data, columns[name], policy.derived[name]) for name in order)


def _checked(data: pd.DataFrame, column: Hashable, formula: Any) -> Derived:
    if getattr(numpy_dtype(data[column].dtype), "kind", "") not in ("i", "u", "f"):
        return Derived(column, formula, None, None)
    known = as_floats(data[column])
    finite = known[np.isfinite(known)]
    decimals = next((places for places in range(7) if (finite.round(places) == finite).all()), None)
    derived = Derived(column, formula, decimals, (finite.min(initial=np.inf), finite.max(initial=-np.inf)))
    rounding = 0 if decimals is None else 1.01 * 10.0**-decimals
    agrees = np.isclose(as_floats(derived.values(data)), known, rtol=1e-4, atol=rounding, equal_nan=True)
    if agrees.mean() < _AGREEMENT:
        raise ElsewiseError(
            f"The formula for {column!r} gives its value in only {agrees.mean():.0%} of the reference rows. "
            "Check the operation and the order of its columns."
        )
    return derived
