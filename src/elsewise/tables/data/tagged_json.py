"""Values that JSON lacks, as JSON objects that name their type, so that they come back as they were."""

from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

_TAG = "elsewise type"
_READERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "missing": {"<NA>": pd.NA, "NaT": pd.NaT}.__getitem__,
    "decimal": Decimal,
    "datetime": lambda text, zone: pd.Timestamp(text).tz_convert(zone) if zone else pd.Timestamp(text),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "interval": pd.Interval,
}


def tagged(value: Any) -> Any:
    """The value in JSON's own types. A tuple becomes a list."""
    match value:
        case np.generic() | np.ndarray():
            return tagged(value.tolist())
        case float() if not isfinite(value):
            return _tag("float", str(value))
        case None | str() | int() | float():
            return value
        case list() | tuple():
            return [tagged(item) for item in value]
        case dict():
            return {key: tagged(item) for key, item in value.items()}
        case _ if value is pd.NA or value is pd.NaT:
            return _tag("missing", str(value))
        case Decimal():
            return _tag("decimal", str(value))
        case datetime():
            return _tag("datetime", value.isoformat(), value.tzinfo and str(value.tzinfo))
        case date() | time():
            return _tag(type(value).__name__, value.isoformat())
        case pd.Interval():
            return _tag("interval", value.left, value.right, value.closed)
    raise TypeError(f"a {type(value).__name__} has no form in JSON")


def untagged(value: dict[str, Any]) -> Any:
    """The reverse, as an `object_hook` for `json.loads`."""
    return _READERS[value[_TAG]](*value["parts"]) if _TAG in value else value


def _tag(kind: str, *parts: Any) -> dict[str, Any]:
    return {_TAG: kind, "parts": tagged(parts)}
