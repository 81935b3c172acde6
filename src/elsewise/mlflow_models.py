"""An MLflow model, from its URI, its folder or `mlflow.pyfunc.load_model`, as the model inside it."""

import re
import sys
from contextlib import suppress
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any

from elsewise.errors import as_bad_input, require

_URI = re.compile(r"[a-z][a-z0-9+.-]+:/.*")
# MLflow's own `predict` gives only labels for most of these, and the model inside gives probabilities.
_FLAVORS = ("sklearn", "xgboost", "lightgbm", "catboost", "pytorch")


def names_mlflow_model(name: object) -> bool:
    if not isinstance(name, str | PathLike):
        return False
    return bool(_URI.fullmatch(str(name))) or Path(name, "MLmodel").is_file()


def unpacked(model: Any) -> Any:
    """The model itself. Anything that does not come from MLflow is returned as it is."""
    if names_mlflow_model(model):
        require("mlflow", "mlflow")
        with as_bad_input(f"MLflow could not load {model}"):
            return _loaded(str(model))
    wrapper: Any = getattr(sys.modules.get("mlflow.pyfunc"), "PyFuncModel", ())
    if not isinstance(model, wrapper):
        return model
    if model.metadata.flavors.keys() & set(_FLAVORS):
        return model.get_raw_model()
    return _PythonFunction(model)


def _loaded(uri: str) -> Any:
    pyfunc = import_module("mlflow.pyfunc")
    flavors = import_module("mlflow.models").Model.load(uri).flavors
    for flavor in filter(flavors.__contains__, _FLAVORS):
        return import_module(f"mlflow.{flavor}").load_model(uri)
    return _PythonFunction(pyfunc.load_model(uri))


class _PythonFunction:
    """A model with code of its own. Its signature names its columns, and MLflow insists on their types."""

    def __init__(self, model: Any) -> None:
        self._model, self._types = model, {}
        if (inputs := model.metadata.get_input_schema()) and inputs.has_input_names():
            self._types = dict(zip(inputs.input_names(), inputs.pandas_types(), strict=True))
            self.feature_names_in_ = list(self._types)

    def __call__(self, rows: Any) -> Any:
        for name, dtype in self._types.items():
            if dtype.kind in "iuf" and rows[name].dtype != dtype:
                with suppress(TypeError, ValueError):
                    cast = rows[name].astype(dtype)
                    if dtype.kind == "f" or (cast == rows[name]).all():
                        rows[name] = cast
            elif dtype.kind in "OU" and rows[name].dtype.kind in "iu":
                rows[name] = rows[name].astype(str)
        return self._model.predict(rows)
