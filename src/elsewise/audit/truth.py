"""True labels in the audit's terms."""

from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.audit.observations import Observations
from elsewise.errors import Argument, ElsewiseError
from elsewise.rules.targets import UNKNOWN, label_positions


def true_values(seen: Observations, labels: Any) -> Floats:
    """Each case's class by its position, or its true number. NaN where that is unknown."""
    if seen.outcome.classes is not None:
        positions = label_positions(labels, seen.outcome.classes)
        return np.where(positions == UNKNOWN, np.nan, positions)
    try:
        return np.asarray(
            pd.to_numeric(pd.Series(list(labels), dtype=object)).to_numpy(float, na_value=np.nan)
        )
    except (TypeError, ValueError):
        raise ElsewiseError(
            "The model gives a number, but ",
            Argument("labels"),
            " holds other values. Give the true numbers, or name the model's classes with ",
            Argument("classes"),
            ".",
        ) from None
