"""What a model remembers of its training table: its columns, and which of them hold categories.

A file alone cannot say whether 1 is the number or the text, and an encoder would ignore the wrong one.
"""

import re
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

# What boosters call the columns of an array.
_NUMBERED = re.compile(r"(Column_|f)?\d+")
_NUMBERS, _TEXT = pd.Series([0.0]), pd.Series([""])

Known = dict[Any, pd.Series]


def expected_by(model: Any) -> dict[Any, pd.Series | None]:
    """The model's columns, with what it knows of their values. Empty if it knows no names.

    Values of dtype `category` mean that the model needs that very dtype.
    """
    names = _names(model)
    if not names:
        return {}
    known = _from_scikit_learn(model) | _from_onnx(model) | _from_boosters(model, names)
    return {name: known.get(name) for name in names}


def columns_of(model: Any) -> list[Any] | None:
    """The names of the columns that it was fitted on, in order, if it kept them."""
    for attribute in ("feature_names_", "feature_names_in_", "feature_names", "feature_name"):
        if (names := getattr(model, attribute, None)) is not None:
            return list(names() if callable(names) else names)
    return None


def steps_of(model: Any) -> list[Any]:
    """The estimators inside a pipeline or a parameter search, in order."""
    model = getattr(model, "best_estimator_", model)
    return (
        [inner for _, step in model.steps for inner in steps_of(step)] if hasattr(model, "steps") else [model]
    )


def encoded_by(model: Any) -> list[Hashable]:
    """The columns, by name or place, that the model treats as categories."""
    if hasattr(first := steps_of(model)[0], "get_cat_feature_indices") and first is model:
        return list(model.get_cat_feature_indices())
    if getattr(first, "is_categorical_", None) is not None:
        return list(np.flatnonzero(first.is_categorical_).tolist())
    encoded: list[Hashable] = []
    for _, transformer, columns in getattr(first, "transformers_", ()):
        if any(hasattr(step, "categories_") for step in steps_of(transformer)) and not isinstance(
            columns, slice
        ):
            chosen = np.atleast_1d(np.asarray(columns))
            encoded += (np.flatnonzero(chosen) if chosen.dtype == bool else chosen).tolist()
    return encoded


def _names(model: Any) -> list[Any]:
    if hasattr(model, "get_inputs"):
        inputs = model.get_inputs()
        return [each.name for each in inputs] if len(inputs) > 1 else []
    columns = columns_of(model)
    return [] if columns is None or all(map(_NUMBERED.fullmatch, map(str, columns))) else list(columns)


def _from_scikit_learn(model: Any) -> Known:
    named = [part for part in _parts(model) if hasattr(part, "feature_names_in_")]
    scaled = {name: _NUMBERS for part in named if hasattr(part, "scale_") for name in part.feature_names_in_}
    return scaled | {
        name: pd.Series(categories)
        for part in named
        for name, categories in zip(part.feature_names_in_, getattr(part, "categories_", ()), strict=False)
    }


def _parts(model: Any) -> Iterator[Any]:
    yield model
    inner = [entry[1] for name in ("steps", "transformers_") for entry in getattr(model, name, ())]
    inner += [getattr(model, name, None) for name in ("best_estimator_", "estimator_", "_preprocessor")]
    for part in inner:
        if part is not None:
            yield from _parts(part)


def _from_onnx(model: Any) -> Known:
    inputs = model.get_inputs() if hasattr(model, "get_inputs") else []
    return {each.name: _TEXT if "string" in each.type else _NUMBERS for each in inputs}


def _from_boosters(model: Any, names: list[Any]) -> Known:
    if hasattr(model, "get_cat_feature_indices"):
        return {names[at]: _TEXT for at in model.get_cat_feature_indices()}
    booster = model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)
    if stored := getattr(booster, "pandas_categorical", None):
        places = sorted(
            booster.params.get("categorical_feature") or booster.params.get("categorical_column") or ()
        )
        categories = (
            dict(zip((names[at] for at in places), stored, strict=False))
            if len(places) == len(stored)
            else {}
        )
    elif "c" in (getattr(booster, "feature_types", None) or ()):
        categories = _xgboost_categories(booster, names)
    else:
        categories = {}
    return {name: pd.Series(pd.Categorical(values, values)) for name, values in categories.items()}


def _xgboost_categories(booster: Any, names: list[Any]) -> dict[Any, list[Any]]:
    """XGBoost has stored them since 3.1. For an older model, a Parquet file must bring them."""
    stored = booster.get_categories(export_to_arrow=True) if hasattr(booster, "get_categories") else None
    if stored is None or stored.empty():
        return {}
    return {
        name: values.to_pylist() for name, (_, values) in zip(names, stored.to_arrow(), strict=True) if values
    }
