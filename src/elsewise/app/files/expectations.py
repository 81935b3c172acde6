"""What a model remembers of its training table, which tells us how to read a file for it."""

import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from elsewise.app.files.tables import Expected
from elsewise.tables.adapters import adapt

# What boosters call the columns of an array.
_NUMBERED = re.compile(r"(Column_|f)?\d+")


def expected_by(model: Any) -> Expected:
    """The model's columns, with their categories where an encoder lists them. Empty if it knows no names.

    The file alone cannot say whether 1 is the number or the text, and an encoder would ignore the wrong one.
    """
    scaled = [part for part in _parts(model) if hasattr(part, "scale_")]
    known = {name: pd.Series([0.0]) for part in scaled for name in getattr(part, "feature_names_in_", ())}
    known |= _onnx_types(model)
    known |= {
        name: pd.Series(categories)
        for part in _parts(model)
        if hasattr(part, "categories_") and hasattr(part, "feature_names_in_")
        for name, categories in zip(part.feature_names_in_, part.categories_, strict=False)
    }
    return {name: known.get(name) for name in _names(model)}


def _parts(model: Any) -> Iterator[Any]:
    yield model
    inner = [entry[1] for name in ("steps", "transformers_") for entry in getattr(model, name, ())]
    inner += [getattr(model, name, None) for name in ("best_estimator_", "estimator_", "_preprocessor")]
    for part in inner:
        if part is not None:
            yield from _parts(part)


def _onnx_types(model: Any) -> dict[Any, pd.Series]:
    inputs = model.get_inputs() if hasattr(model, "get_inputs") else []
    return {each.name: pd.Series([""] if "string" in each.type else [0.0]) for each in inputs}


def _names(model: Any) -> list[Any]:
    if hasattr(model, "get_inputs"):
        inputs = model.get_inputs()
        return [each.name for each in inputs] if len(inputs) > 1 else []
    columns = adapt(model).columns if model is not None else None
    return [] if columns is None or all(map(_NUMBERED.fullmatch, map(str, columns))) else list(columns)
