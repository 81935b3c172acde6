"""Tables of any kind become pandas frames at the door, and go back out as they came."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from elsewise.errors import Argument, ElsewiseError, listed

Library: TypeAlias = Literal["pandas", "numpy", "pyarrow", "polars", "sparse"]

# A sparse matrix is dense in here, where each cell takes eight bytes several times over.
_MOST_SPARSE_CELLS = 50_000_000


@dataclass(frozen=True)
class Container:
    """The library that a table belongs to, with what it takes to rebuild the table's types."""

    library: Library
    types: Any = None

    @property
    def is_nameless(self) -> bool:
        return self.library in ("numpy", "sparse")

    def restore(self, frame: pd.DataFrame) -> Any:
        if self.library == "pandas":
            return frame
        if self.library == "numpy":
            return _as_array(frame, self.types)
        if self.library == "sparse":
            form, dtype = self.types
            return getattr(import_module("scipy.sparse"), form)(_as_array(frame, dtype))
        columns = {name: pa.array(column, from_pandas=True) for name, column in frame.items()}
        if self.library == "pyarrow":
            fields = [self.types.field(name) for name in columns]
            fields = [field.with_type(_fitting(field.type, columns[field.name])) for field in fields]
            return pa.table(columns).cast(pa.schema(fields, self.types.metadata))
        import narwhals as nw

        table = nw.from_arrow(pa.table(columns), backend=import_module(self.library))
        # Arrow carries every Polars type across except these two, which it sees as one.
        casts = [
            nw.col(name).cast(nw.String).cast(self.types[name])
            for name in columns
            if self.types[name] in (nw.Enum, nw.Categorical)
        ]
        return (table.with_columns(casts) if casts else table).to_native()


def _as_array(frame: pd.DataFrame, dtype: Any) -> np.ndarray:
    """In that type, unless it cannot hold the values: 2.5 stays 2.5 beside a reference of whole numbers."""
    if np.dtype(dtype).kind not in "biuf" or (frame.dtypes == dtype).all():
        return np.asarray(frame.to_numpy(dtype=dtype))
    wide = frame.to_numpy(float, na_value=np.nan)
    with np.errstate(all="ignore"):
        return np.asarray(
            wide.astype(dtype) if np.array_equal(wide.astype(dtype), wide, equal_nan=True) else wide
        )


def _fitting(declared: pa.DataType, values: pa.Array) -> pa.DataType:
    """The same for Arrow."""
    if declared == values.type or pa.types.is_null(declared):
        return values.type
    if pa.types.is_dictionary(declared) or pa.types.is_null(values.type):
        return declared
    try:
        return declared if values.cast(declared).cast(values.type).equals(values) else values.type
    except pa.ArrowException:
        return values.type


def to_pandas(table: Any, role: str) -> tuple[pd.DataFrame, Container]:
    """The table without loss. One row may come as a Series, a dict or a flat array."""
    frame, kind = _converted(table, role)
    if twice := [name for name, count in Counter(map(str, frame.columns.tolist())).items() if count > 1]:
        raise ElsewiseError(
            f"The {role} have more than one column named {listed(twice)}. Rename or drop one."
        )
    if sparse := [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.SparseDtype)]:
        raise ElsewiseError(
            f"The {role} have sparse columns: {listed(sparse)}. Call .sparse.to_dense() on them."
        )
    return frame, kind


def _converted(table: Any, role: str) -> tuple[pd.DataFrame, Container]:
    if isinstance(table, pd.DataFrame):
        return table, Container("pandas")
    if isinstance(table, pd.Series):
        return pd.DataFrame([table.tolist()], [table.name or 0], table.index), Container("pandas")
    if isinstance(table, Mapping) and all(np.ndim(value) == 0 for value in table.values()):
        return pd.DataFrame([dict(table)]), Container("pandas")
    if isinstance(table, Mapping) and len({np.shape(value)[:1] for value in table.values()}) == 1:
        return pd.DataFrame(table), Container("pandas")
    if isinstance(table, list) and table and all(isinstance(row, Mapping) for row in table):
        return pd.DataFrame(table), Container("pandas")
    if isinstance(table, np.ndarray) and table.ndim in (1, 2) and table.dtype.names is None:
        # Text of fixed width would cut a longer value short.
        dtype = object if table.dtype.kind == "U" else table.dtype
        return pd.DataFrame(np.atleast_2d(table)).infer_objects(), Container("numpy", dtype)
    if type(table).__module__.startswith("scipy.sparse"):
        return _from_sparse(table, role), Container("sparse", (type(table).__name__, table.dtype))
    if isinstance(table, pa.Table):
        return _from_arrow(table), Container("pyarrow", table.schema)
    polars: Any = sys.modules.get("polars")
    if polars and isinstance(table, polars.DataFrame):
        import narwhals as nw

        frame = _from_arrow(table.to_arrow())
        # An Enum is always ordered, whether or not its order means anything.
        for name in frame.select_dtypes("category"):
            frame[name] = frame[name].cat.as_unordered()
        return frame, Container("polars", nw.from_native(table).schema)
    raise ElsewiseError(
        f"The {role} are a {type(table).__name__}. Give a pandas, Polars or Arrow table, or a NumPy array."
    )


def _from_sparse(matrix: Any, role: str) -> pd.DataFrame:
    if np.prod(matrix.shape) > _MOST_SPARSE_CELLS:
        raise ElsewiseError(
            f"The {role} have the shape {matrix.shape}, and a sparse matrix may have {_MOST_SPARSE_CELLS:,} "
            "cells. Give fewer rows."
        )
    if matrix.count_nonzero() < matrix.tocsr().nnz:
        raise ElsewiseError(
            f"The {role} store some zeros and leave out others, which XGBoost tells apart. Call "
            ".eliminate_zeros(), or give a dense table with NaN for what is missing."
        )
    return pd.DataFrame(np.atleast_2d(matrix.toarray()))


def _from_arrow(table: pa.Table) -> pd.DataFrame:
    def dtype(arrow: pa.DataType) -> Any:
        return None if pa.types.is_dictionary(arrow) else pd.ArrowDtype(arrow)

    return table.to_pandas(types_mapper=dtype, ignore_metadata=True)


def one_for_each(values: Any, count: int, indexes: Sequence[Any], name: str) -> np.ndarray:
    """A value for each of `count` cases. A Series is matched by its index, to the first of `indexes` it fits.

    An index that merely counts says nothing where it does not fit, so then the order decides.
    """
    if isinstance(values, str):
        raise ElsewiseError(
            Argument.given(name, values), f" is a name. Give one for each case: rows[{values!r}]."
        )
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    known = [pd.Index(index) for index in indexes if index is not None]
    if isinstance(values, pd.Series) and known and not values.index.equals(known[0]):
        for index in known:
            if values.index.is_unique and (places := values.index.get_indexer(index)).min(initial=0) >= 0:
                return np.asarray(values.to_numpy(object)[places])
        if not any(index.equals(pd.RangeIndex(count)) for index in (values.index, known[0])):
            raise ElsewiseError(
                "The index of ",
                Argument(name),
                " repeats a label, or lacks one that the cases have. "
                "Give them the same index, or pass .to_numpy() to go by order.",
            )
    given = pd.Series(list(values.ravel() if isinstance(values, np.ndarray) else values), dtype=object)
    if len(given) != count:
        raise ElsewiseError(
            Argument(name), f" has {len(given):,} values for {count:,} cases. Give one for each."
        )
    return np.asarray(given.to_numpy())
