"""A table explainer as JSON and Arrow files. The model is not saved, and nothing is pickled."""

import json
from datetime import date, datetime
from decimal import Decimal
from importlib import import_module
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, ValidationError

from elsewise import store
from elsewise.errors import ElsewiseError, listed
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.frames import Kind, Library
from elsewise.tables.policy import Policy

_TAGGED: dict[str, Any] = {"decimal": Decimal, "datetime": pd.Timestamp, "date": date.fromisoformat}


class _Settings(BaseModel):
    seed: int
    classes: list[Any] | None
    policy: dict[str, Any]
    library: Library
    numpy_dtype: str | None
    columns: list[Any]
    storage: list[Literal["json", "arrow", "pandas"]]


def save(explainer: TableExplainer, folder: store.AnyPath) -> None:
    kind, data = explainer.model.kind, explainer.data
    settings = _Settings(
        seed=explainer.seed,
        classes=None if explainer.classes is None else np.asarray(explainer.classes, object).tolist(),
        policy=explainer.policy.to_dict(),
        library=kind.library,
        numpy_dtype=str(np.dtype(kind.types)) if kind.library == "numpy" else None,
        columns=data.columns.tolist(),
        storage=[_storage(dtype) for dtype in data.dtypes],
    )
    sink = pa.BufferOutputStream()
    table = _to_arrow(data, kind, settings)
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table.unify_dictionaries())
    files = {
        "explainer.json": settings.model_dump_json(indent=2).encode(),
        "reference.arrow": sink.getvalue().to_pybytes(),
    }
    store.save(folder, "table", files)


def restore(saved: store.Saved, *, model: Any = None, policy: Policy | None = None) -> TableExplainer:
    """`policy` replaces the saved one, which it must where that had functions in it."""
    if model is None:
        raise ElsewiseError("A saved explainer holds no model. Pass yours: load(folder, model=model).")
    try:
        settings = _Settings.model_validate_json(saved.files["explainer.json"])
        data = _from_arrow(pa.ipc.open_file(saved.files["reference.arrow"]).read_all(), settings)
    except (KeyError, ValidationError, pa.ArrowException) as error:
        raise ElsewiseError("The saved explainer is damaged. Restore it or save again.") from error
    functions = [
        name for name, formula in settings.policy.get("derived", {}).items() if formula == "function"
    ]
    if functions and policy is None:
        raise ElsewiseError(f"The functions for {listed(functions)} were not saved. Pass policy= to load.")
    policy = policy or Policy(**settings.policy)
    return TableExplainer(model, data, policy=policy, seed=settings.seed, classes=settings.classes)


def _storage(dtype: Any) -> Literal["json", "arrow", "pandas"]:
    """Arrow has no column of mixed objects, and its pandas metadata does not tell all its own types apart."""
    return "json" if dtype == np.dtype(object) else "arrow" if isinstance(dtype, pd.ArrowDtype) else "pandas"


def _to_arrow(data: pd.DataFrame, kind: Kind, settings: _Settings) -> pa.Table:
    if kind.library in ("pyarrow", "polars"):
        native = kind.restore(data)
        return native.to_arrow() if kind.library == "polars" else native
    columns = {
        str(place): column.map(lambda value: json.dumps(value, default=_tag)) if storage == "json" else column
        for place, ((_, column), storage) in enumerate(zip(data.items(), settings.storage, strict=True))
    }
    return pa.Table.from_pandas(pd.DataFrame(columns), preserve_index=False)


def _from_arrow(table: pa.Table, settings: _Settings) -> Any:
    if settings.library in ("pyarrow", "polars"):
        return import_module("polars").DataFrame(table) if settings.library == "polars" else table
    frame = table.to_pandas()
    for name, storage in zip(table.column_names, settings.storage, strict=True):
        if storage == "json":
            frame[name] = pd.Series(
                [json.loads(text, object_hook=_untag) for text in frame[name]], dtype=object
            )
        elif storage == "arrow":
            frame[name] = pd.arrays.ArrowExtensionArray(table[name])
    return Kind(settings.library, settings.numpy_dtype).restore(frame.set_axis(settings.columns, axis=1))


def _tag(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if value is pd.NA or value is pd.NaT:
        return None
    for tag, kind in (("decimal", Decimal), ("datetime", datetime), ("date", date)):
        if isinstance(value, kind):
            return {"elsewise type": tag, "text": str(value)}
    raise ElsewiseError(
        f"The reference data holds a {type(value).__name__}, which cannot be saved. Make it text."
    )


def _untag(value: dict[str, Any]) -> Any:
    return _TAGGED[value["elsewise type"]](value["text"]) if "elsewise type" in value else value
