"""A table explainer as JSON and Arrow files. The model is not saved, and nothing is pickled."""

import json
from collections.abc import Mapping
from importlib import import_module
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import BaseModel, StringConstraints

from elsewise import store
from elsewise.arrays import Floats
from elsewise.errors import ElsewiseError, as_bad_input, listed, require
from elsewise.frames import Container, Library, to_pandas
from elsewise.readout import parse_choice
from elsewise.results.jsonable import jsonable
from elsewise.tables.data.tagged_json import tagged, untagged
from elsewise.tables.fitted import FittedTable, SavedRows
from elsewise.tables.policy import Policy
from elsewise.tables.provenance import probe_scores


class _Codes(BaseModel):
    """A categorical column is stored as its codes, since Arrow does not hold every kind of category."""

    categories: list[Any]
    dtype: str
    ordered: bool


# Arrow has no column of mixed objects, and its pandas metadata does not tell all its own types apart.
_Storage: TypeAlias = Literal["json", "arrow", "pandas"] | _Codes


class _Settings(BaseModel):
    seed: int
    classes: list[Any] | None
    threshold: float | None = None
    output: list[int | str] = []
    policy: dict[str, Any]
    library: Library
    numpy_dtype: str | None
    sparse_form: Annotated[str, StringConstraints(pattern=r"^[a-z]{3}_(matrix|array)$")] | None = None
    columns: list[Any]
    storage: list[_Storage]
    probes: list[list[float | None]] | None = None
    """The model's outputs on some reference rows, by which it is recognised."""


def save(fitted: FittedTable, folder: store.AnyPath) -> None:
    """Whatever would not come back is refused now, and not on the day that it is needed."""
    fix = "Use text, numbers or dates for it."
    with as_bad_input("A column, a column's name or a class cannot be saved", fix):
        files = _files(fitted)
        again = to_pandas(_read(files)[1], "saved rows")[0]
    for place, (name, column) in enumerate(fitted.data.items()):
        same_values = column.astype(object).equals(again.iloc[:, place].astype(object))
        if name != again.columns[place] or not same_values:
            raise ElsewiseError(f"The column {name!r}, or its name, cannot be saved as it is. {fix}")
    store.save(folder, "table", files)


def read(saved: store.Saved, policy: Policy | None) -> tuple[Any, dict[str, Any], Floats | None]:
    """The reference rows, the keywords of the explainer that saved them, and its model's scores on probes."""
    settings, data = _read(saved.files)
    derived = settings.policy.get("derived", {})
    if policy is None and (functions := [name for name in derived if derived[name] == "function"]):
        raise ElsewiseError(f"The functions for {listed(functions)} were not saved. Pass policy= to load.")
    # The saved policy was checked against all columns, some of which the model may have ignored.
    unused = () if policy else tuple(name for _, name in Policy(**settings.policy).mentions())
    keywords = settings.model_dump(include={"seed", "classes", "threshold", "output"})
    probes = None if settings.probes is None else np.array(settings.probes, float)
    # A save holds no IDs, and a bare number in a report could be taken for one.
    data = data.rename_axis("saved row") if isinstance(data, pd.DataFrame) else data
    return SavedRows(data, unused), keywords | {"policy": policy or Policy(**settings.policy)}, probes


def _files(fitted: FittedTable) -> dict[str, bytes]:
    container, data = fitted.model.caller.container, fitted.data
    form, dtype = container.types if container.library == "sparse" else (None, container.types)
    settings = _Settings(
        seed=fitted.seed,
        classes=None if fitted.settings.classes is None else list(fitted.settings.classes),
        threshold=fitted.settings.threshold,
        output=list(parse_choice(fitted.settings.output)[0]),
        policy=fitted.policy.given(),
        library=container.library,
        numpy_dtype=str(np.dtype(dtype)) if container.is_nameless else None,
        sparse_form=form,
        columns=data.columns.tolist(),
        storage=[_storage(dtype) for dtype in data.dtypes],
        probes=jsonable(probe_scores(fitted).tolist()),
    )
    sink = pa.BufferOutputStream()
    table = _to_arrow(data, container, settings)
    with pa.ipc.new_file(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table.unify_dictionaries())
    return {
        "explainer.json": json.dumps(tagged(settings.model_dump()), indent=2).encode(),
        "reference.arrow": sink.getvalue().to_pybytes(),
    }


def _read(files: Mapping[str, bytes]) -> tuple[_Settings, Any]:
    settings = _Settings.model_validate(json.loads(files["explainer.json"], object_hook=untagged))
    table = pa.ipc.open_file(files["reference.arrow"]).read_all()
    # Arrow trusts a file's offsets unless it is asked to check them, and a wrong one crashes the process.
    table.validate(full=True)
    return settings, _from_arrow(table, settings)


def _storage(dtype: Any) -> _Storage:
    if isinstance(dtype, pd.CategoricalDtype):
        categories = dtype.categories
        return _Codes(
            categories=categories.tolist(), dtype=str(categories.dtype), ordered=bool(dtype.ordered)
        )
    return "json" if dtype == np.dtype(object) else "arrow" if isinstance(dtype, pd.ArrowDtype) else "pandas"


def _to_arrow(data: pd.DataFrame, container: Container, settings: _Settings) -> pa.Table:
    if container.library in ("pyarrow", "polars"):
        native = container.restore(data)
        return native.to_arrow() if container.library == "polars" else native
    columns = {
        str(place): pa.array(_stored(column, storage))
        for place, ((_, column), storage) in enumerate(zip(data.items(), settings.storage, strict=True))
    }
    plain = data.set_axis(list(columns), axis=1).loc[:, [each == "pandas" for each in settings.storage]]
    return pa.table(columns, metadata=pa.Schema.from_pandas(plain, preserve_index=False).metadata)


def _from_arrow(table: pa.Table, settings: _Settings) -> Any:
    if settings.library == "pyarrow":
        return table
    if settings.library == "polars":
        require("polars", "polars")
        return import_module("polars").DataFrame(table)
    storages = dict(zip(table.column_names, settings.storage, strict=True))
    plain = table.select([name for name in storages if storages[name] == "pandas"]).to_pandas()
    columns = {
        name: plain[name] if storage == "pandas" else _restored(table[name], storage)
        for name, storage in storages.items()
    }
    frame = pd.DataFrame(columns).set_axis(settings.columns, axis=1)
    types = (settings.sparse_form, settings.numpy_dtype) if settings.sparse_form else settings.numpy_dtype
    return Container(settings.library, types).restore(frame)


def _stored(column: pd.Series, storage: _Storage) -> Any:
    if isinstance(storage, _Codes):
        return column.cat.codes
    return [json.dumps(tagged(value)) for value in column] if storage == "json" else column


def _restored(column: pa.ChunkedArray, storage: _Storage) -> Any:
    if isinstance(storage, _Codes):
        categories = pd.Index(storage.categories, dtype=storage.dtype)
        return pd.Categorical.from_codes(column.to_numpy(), categories, storage.ordered)
    if storage == "json":
        return pd.Series(
            [json.loads(text, object_hook=untagged) for text in column.to_pylist()], dtype=object
        )
    return pd.arrays.ArrowExtensionArray(column)
