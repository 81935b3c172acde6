"""What a model remembers of its training table: its columns, and which of them hold categories.

A file alone cannot say whether 1 is the number or the text, and an encoder would ignore the wrong one.
"""

import inspect
import re
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError, listed, suggest

# What boosters call the columns of an array.
_NUMBERED = re.compile(r"(Column_|f)?\d+")
_NUMBERS, _TEXT = pd.Series([0.0]), pd.Series([""])
# Where wrappers keep the fitted models to which they hand their own columns.
_WRAPPED = (
    "best_estimator_",
    "regressor_",
    "calibrated_classifiers_",
    "estimators_",
    "estimator_",
    "estimator",
)
# An encoder is taken to see a column's own values if it knows this share of them.
_KNOWN_SHARE = 0.5


@dataclass(frozen=True)
class _Source:
    """The user's column behind an input of some step."""

    column: Hashable
    intact: bool = True
    """No step so far has changed its values."""


_Sources = Sequence[_Source | None]


def steps_of(model: Any) -> list[Any]:
    """The estimators inside a pipeline or a parameter search, in order."""
    model = getattr(model, "best_estimator_", model)
    if not hasattr(model, "steps"):
        return [model]
    return [inner for _, step in model.steps if step not in (None, "passthrough") for inner in steps_of(step)]


def parts_of(model: Any) -> Iterator[Any]:
    """The model and everything fitted inside it, the outermost first."""
    return (part for part, _ in _traced(model, []))


def libraries_of(model: Any) -> tuple[str, ...]:
    """The packages of a model's parts, and of whatever a function or a wrapper holds."""
    if inspect.isfunction(model):
        seen = inspect.getclosurevars(model)
        held = [*seen.nonlocals.values(), *seen.globals.values()]
    else:
        held = [getattr(model, "__self__", None), *getattr(model, "__dict__", {}).values()]
    parts = [part for each in (model, *held) for part in (parts_of(each) if hasattr(each, "fit") else [each])]
    modules = {kind.__module__ for part in parts for kind in type(part).__mro__}
    modules |= {part.__name__ for part in parts if inspect.ismodule(part)}
    return tuple(sorted({name.partition(".")[0] for name in modules} - {"sklearn", *sys.stdlib_module_names}))


def columns_of(model: Any) -> list[Any] | None:
    """The names of the columns that it was fitted on, in order, if it kept them."""
    for attribute in ("feature_names_", "feature_names_in_", "feature_names", "feature_name"):
        if (names := getattr(model, attribute, None)) is not None:
            return list(names() if callable(names) else names)
    inner = next(iter(steps_of(model)[:1] if hasattr(model, "steps") else _wrapped(model)), None)
    return None if inner is None else columns_of(inner)


def model_columns(model: Any, columns: Sequence[Hashable]) -> list[Hashable]:
    """Those of the data's columns that the model was fitted on, in its order."""
    # LightGBM writes a space in a name as an underscore.
    known = {str(name).replace(" ", "_"): name for name in columns} | {str(name): name for name in columns}
    wanted = [str(name) for name in columns_of(model) or ()]
    absent = [name for name in wanted if name not in known]
    if wanted and not absent:
        return [known[name] for name in wanted]
    nameless = all(map(_NUMBERED.fullmatch, wanted)) or not any(isinstance(name, str) for name in columns)
    # A ColumnTransformer checks names itself, and does not need the columns that it drops.
    if nameless or hasattr(steps_of(model)[0], "transformers_"):
        return list(columns)
    raise ElsewiseError(
        f"The model was fitted on {listed(absent)}, which the reference data lacks. "
        + suggest(absent[0], [name for name in columns if str(name) not in wanted] or columns)
    )


def encoded_by(model: Any, data: pd.DataFrame) -> set[Hashable]:
    """The columns that the model treats as categories, however deep inside it that happens."""
    return {
        source.column
        for part, sources in _traced(model, [_Source(name) for name in data.columns])
        for source, categories in _encoded(part, sources)
        if source.intact or _are_known(data[source.column], categories)
    }


def expected_by(model: Any) -> dict[Any, pd.Series | None]:
    """The model's columns, with what it knows of their values. Empty if it knows no names.

    Values of dtype `category` mean that the model needs that very dtype.
    """
    if hasattr(model, "get_inputs"):
        inputs = model.get_inputs()
        return {each.name: _TEXT if "string" in each.type else _NUMBERS for each in inputs if len(inputs) > 1}
    names = columns_of(model) or []
    if all(map(_NUMBERED.fullmatch, map(str, names))):
        return {}
    known: dict[Any, pd.Series | None] = dict.fromkeys(names)
    for part, sources in _traced(model, [_Source(name) for name in names]):
        if hasattr(part, "scale_"):
            known |= {s.column: _NUMBERS for s in sources if s and s.intact and known[s.column] is None}
        known |= {
            s.column: values for s, values in _encoded(part, sources) if s.intact and values is not None
        }
    return known


def _traced(model: Any, sources: _Sources) -> Iterator[tuple[Any, _Sources]]:
    """Each part of a model, with the source of each of its inputs."""
    yield model, sources
    if hasattr(model, "steps"):
        for step in steps_of(model):
            sources = _by_name(step, sources)
            yield from _traced(step, sources)
            sources = _after(step, sources)
        return
    for _, transformer, taken in _branches(model, sources):
        yield from _traced(transformer, taken)
    for inner in _wrapped(model):
        # A bagged model gets only some of the columns.
        yield from _traced(inner, [] if hasattr(model, "estimators_features_") else sources)


def _wrapped(model: Any) -> list[Any]:
    if hasattr(model, "steps") or hasattr(model, "feature_importances_"):
        return []
    inner = next((vars(model)[name] for name in _WRAPPED if name in getattr(model, "__dict__", ())), None)
    if inner is None:
        # A user's own wrapper keeps its model under any name.
        own = not type(model).__module__.startswith("sklearn.") and hasattr(model, "predict")
        return [part for part in getattr(model, "__dict__", {}).values() if own and hasattr(part, "steps")]
    return list(inner) if isinstance(inner, list) else [inner]


def _branches(model: Any, sources: _Sources) -> Iterator[tuple[str, Any, _Sources]]:
    """The transformers that stand side by side, each with its inputs."""
    for name, transformer, _ in getattr(model, "transformers_", ()):
        places = getattr(model, "_transformer_to_input_indices", {}).get(name, ())
        yield name, transformer, [sources[at] if at < len(sources) else None for at in places]
    for name, transformer in getattr(model, "transformer_list", ()):
        yield name, transformer, sources


def _by_name(step: Any, sources: _Sources) -> _Sources:
    """A step that was given a frame knows its inputs by name, whatever came before it."""
    known = {str(source.column): source for source in sources if source}
    names = columns_of(step) or ()
    return (
        [known.get(str(name)) for name in names]
        if known.keys() & set(map(str, names)) and len(names) != len(sources)
        else sources
    )


def _after(step: Any, sources: _Sources) -> _Sources:
    """The source of each output of a transformer, where that can be told."""
    if hasattr(step, "steps"):
        for inner in steps_of(step):
            sources = _after(inner, _by_name(inner, sources))
        return sources
    if hasattr(step, "output_indices_"):
        outputs: list[_Source | None] = []
        for name, transformer, taken in _branches(step, sources):
            width, made = (
                step.output_indices_[name].stop - step.output_indices_[name].start,
                _after(transformer, taken),
            )
            outputs += made if len(made) == width else [None] * width
        return outputs
    if hasattr(step, "get_support") and len(kept := step.get_support()) == len(sources):
        return [source for source, keep in zip(sources, kept, strict=True) if keep]
    if hasattr(step, "categories_") or hasattr(step, "components_") or hasattr(step, "transformer_list"):
        return []
    keeps = type(step).__name__ == "SimpleImputer" or (hasattr(step, "func") and step.func is None)
    return sources if keeps else [source and replace(source, intact=False) for source in sources]


def _encoded(part: Any, sources: _Sources) -> Iterator[tuple[_Source, pd.Series | None]]:
    """The inputs that this part itself encodes, with their categories if it keeps them."""
    return ((source, values) for at, values in _categories(part).items() if (source := _at(sources, at)))


def _at(sources: _Sources, place: int) -> _Source | None:
    return sources[place] if place < len(sources) else None


def _categories(part: Any) -> dict[int, pd.Series | None]:
    if isinstance(getattr(part, "categories_", None), list):
        return dict(enumerate(map(pd.Series, part.categories_)))
    if getattr(part, "is_categorical_", None) is not None:
        known = part._preprocessor.named_transformers_["encoder"].categories_
        return dict(zip(np.flatnonzero(part.is_categorical_).tolist(), map(pd.Series, known), strict=True))
    if hasattr(part, "get_cat_feature_indices"):
        return dict.fromkeys(part.get_cat_feature_indices(), _TEXT)
    # The encoders of category_encoders and feature-engine list their columns by name.
    if "Encoder" in type(part).__name__ and (
        named := getattr(part, "cols", getattr(part, "variables_", None))
    ):
        return {at: None for at, name in enumerate(columns_of(part) or ()) if name in named}
    booster = getattr(part, "_Booster", None) or part
    if hasattr(booster, "pandas_categorical"):
        return _lightgbm_categories(booster)
    return _xgboost_categories(booster) if "c" in (getattr(booster, "feature_types", None) or ()) else {}


def _lightgbm_categories(booster: Any) -> dict[int, pd.Series | None]:
    places = booster.params.get("categorical_feature") or booster.params.get("categorical_column") or ()
    places, stored = sorted(at for at in places if isinstance(at, int)), booster.pandas_categorical or ()
    return (
        dict(zip(places, map(_as_category, stored), strict=True))
        if len(places) == len(stored)
        else dict.fromkeys(places)
    )


def _xgboost_categories(booster: Any) -> dict[int, pd.Series | None]:
    """XGBoost has stored them since 3.1. For an older model, a Parquet file must bring them."""
    stored = booster.get_categories(export_to_arrow=True) if hasattr(booster, "get_categories") else None
    if stored is None or stored.empty():
        return {at: None for at, kind in enumerate(booster.feature_types) if kind == "c"}
    return {
        at: _as_category(values.to_pylist()) for at, (_, values) in enumerate(stored.to_arrow()) if values
    }


def _as_category(values: list[Any]) -> pd.Series:
    return pd.Series(pd.Categorical(values, values))


def _are_known(column: pd.Series, categories: pd.Series | None) -> bool:
    """Whether an encoder's categories are the column's own values, and not bins or the like made of them."""
    if categories is None or categories is _TEXT:
        return True
    known = set(categories.astype(object).map(str).str.removesuffix(".0"))
    values = column.dropna().drop_duplicates().head(1000).astype(object).map(str)
    return bool(len(values)) and values.str.removesuffix(".0").isin(known).mean() >= _KNOWN_SHARE
