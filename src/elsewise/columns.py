"""A pandas column as plain numbers."""

from typing import Any

import numpy as np
import pandas as pd

from elsewise.arrays import Floats
from elsewise.numeric import as_printed

ISO_DATE = r"\d{4}-\d\d-\d\d"
ISO_DATETIME = rf"{ISO_DATE}([ T][\d:.]+)?"
ANY_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"


def days(column: pd.Series) -> Floats:
    """Dates or ISO text as days since 1970, each on its own wall clock; NaN where missing."""
    stamps = pd.DatetimeIndex(pd.to_datetime(column.astype(object), format="ISO8601")).tz_localize(None)
    return np.asarray((stamps.as_unit("s").to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "D"))


def as_floats(column: pd.Series) -> Floats:
    """Numbers as they print, with NaN for anything else."""
    if isinstance(column.dtype, np.dtype) and (column.dtype.kind in "iu" or column.dtype == np.float64):
        return np.asarray(column.to_numpy(), float)
    if is_short_float(column.dtype):
        return as_printed(column.to_numpy(numpy_dtype(column.dtype), na_value=np.nan))
    if not pd.api.types.is_numeric_dtype(column.dtype):
        column = pd.to_numeric(column.astype(object), errors="coerce")
    return np.asarray(column.to_numpy(dtype=float, na_value=np.nan))


def numpy_dtype(dtype: Any) -> Any:
    """The NumPy dtype behind a nullable or Arrow one."""
    return getattr(dtype, "numpy_dtype", dtype)


def holds_missing(dtype: Any) -> bool:
    return not isinstance(dtype, np.dtype) or dtype.kind not in "iub"


def is_integer(dtype: Any) -> bool:
    return getattr(numpy_dtype(dtype), "kind", "") in ("i", "u")


def is_short_float(dtype: Any) -> bool:
    return numpy_dtype(dtype) in (np.dtype("float32"), np.dtype("float16"))
