"""What a booster's own file leaves out: how it was called, and which columns its categories belong to."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError


def load_xgboost(xgboost: Any, path: str, missing: float | None) -> Any:
    """An estimator's file gives that estimator again, since it predicts with only its best trees."""
    booster = xgboost.Booster(model_file=path)
    kind = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    estimator = {"classifier": xgboost.XGBClassifier, "regressor": xgboost.XGBRegressor}.get(kind)
    if estimator is None:
        booster.set_attr(elsewise_missing=None if missing is None else repr(missing))
        return booster
    model = estimator(missing=np.nan if missing is None else missing)
    model.load_model(path)
    return model


def load_catboost(catboost: Any, path: str) -> Any:
    model = catboost.CatBoost().load_model(path)
    estimator = catboost.CatBoostClassifier if len(model.classes_) else catboost.CatBoostRegressor
    return estimator().load_model(path)


def lacking_categories(model: Any, rows: pd.DataFrame) -> dict[Any, pd.Series]:
    """The categories of the columns that the booster reads as codes, but that `rows` holds as values."""
    booster = model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)
    coded = rows.select_dtypes("category")
    for name, kind in zip(rows, getattr(booster, "feature_types", None) or (), strict=False):
        if kind == "c" and name not in coded:
            raise ElsewiseError(
                f"The XGBoost model reads {name!r} as codes, but does not hold their categories. "
                "Train it with XGBoost 3.1 or later, or give --reference as Parquet with its categories."
            )
    stored = getattr(booster, "pandas_categorical", None) or []
    if len(stored) in (0, coded.shape[1]):
        return {}
    # LightGBM lists an ordered category's values, but not its column. The order of both is the same.
    ranges = booster.dump_model(num_iteration=1)["feature_infos"]
    columns = [(name, ranges.get(own, {})) for name, own in zip(rows, booster.feature_name(), strict=True)]
    owners = _matched(stored, columns, rows)
    if len(owners) < len(stored) or owners != _matched(stored[::-1], columns[::-1], rows)[::-1]:
        raise ElsewiseError(
            "The LightGBM model does not say which columns its ordered categories belong to, and the values "
            "do not settle it. Give --reference as Parquet with its categories."
        )
    return {name: pd.Series(pd.Categorical(each, each)) for name, each in zip(owners, stored, strict=True)}


def _matched(
    stored: list[list[Any]], columns: Iterable[tuple[Any, Mapping[str, Any]]], rows: pd.DataFrame
) -> list[Any]:
    """For each list of categories in turn, the next column that could be its own."""

    def could_hold(name: Any, seen: Mapping[str, Any], categories: list[Any]) -> bool:
        shared = _plain(rows[name].dropna()).isin(_plain(pd.Series(categories))).mean()
        return bool(shared > 0.5 and seen.get("max_value", 0) < len(categories))

    rest = iter(columns)
    owners = [next((name for name, seen in rest if could_hold(name, seen, each)), None) for each in stored]
    return [name for name in owners if name is not None]


def _plain(values: pd.Series) -> pd.Series:
    return values.astype(str).str.strip().str.casefold().str.removesuffix(".0").str.lstrip("0")
