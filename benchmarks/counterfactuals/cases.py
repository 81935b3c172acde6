"""The tables and models that the counterfactual benchmarks share."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy.spatial.distance import cdist
from sklearn import ensemble, neural_network
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

# For each table: the wanted outcome, and two columns that the models rely on, for runs that freeze some.
TABLES = {
    "adult": (">50K", ["capital-gain", "capital-loss"]),
    "german_credit": ("good", ["checking_status", "age"]),
    "heloc": ("Good", ["ExternalRiskEstimate", "MSinceOldestTradeOpen"]),
    "credit_default": ("no", ["AGE", "LIMIT_BAL"]),
    "vehicle_fraud": ("no", ["Fault", "Age"]),
    "california_housing": ((250_000, None), ["longitude", "latitude"]),
    "wine_quality": (7, ["colour", "density"]),
}
MODELS = ("boosting", "forest", "mlp")
# Few claims score above one half, so fraud teams cut lower.
THRESHOLDS = {"vehicle_fraud": 0.2}

cache = Memory(Path.home() / ".cache" / "elsewise-benchmarks", verbose=0).cache


@dataclass(frozen=True)
class Case:
    model: object
    train: pd.DataFrame
    labels: pd.Series
    test: pd.DataFrame
    target: object
    threshold: float | None

    def meets(self, rows: pd.DataFrame) -> np.ndarray:
        """The model's own verdict, with no part of elsewise involved."""
        if isinstance(self.target, tuple):
            return self.model.predict(rows) >= self.target[0]
        if self.threshold is None:
            return self.model.predict(rows) == self.target
        positive = self.model.predict_proba(rows)[:, 1] >= self.threshold
        return self.model.classes_[positive * 1] == self.target

    @property
    def wanted(self) -> int:
        return list(self.model.classes_).index(self.target)

    def refused(self, count: int) -> pd.DataFrame:
        return self.test[~self.meets(self.test)].head(count)

    @cached_property
    def categories(self) -> dict[str, pd.Index]:
        return {
            name: pd.Index(values.unique())
            for name, values in self.train.select_dtypes(exclude="number").items()
        }

    @property
    def category_places(self) -> list[int]:
        return [self.train.columns.get_loc(name) for name in self.categories]

    def coded(self, rows: pd.DataFrame) -> np.ndarray:
        """Rows as numbers, for peers that take arrays."""
        codes = {name: known.get_indexer(rows[name]) for name, known in self.categories.items()}
        return rows.assign(**codes).to_numpy(float, copy=True)

    def decoded(self, coded: np.ndarray) -> pd.DataFrame:
        columns = dict(zip(self.train.columns, coded.T, strict=True))
        named = {
            name: known.take(columns[name].round().astype(int)) for name, known in self.categories.items()
        }
        return pd.DataFrame(columns | named)

    def coded_scorer(self) -> Callable[[np.ndarray], np.ndarray]:
        return lambda coded: self.model.predict_proba(self.decoded(coded))

    def differences(self, rows: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
        """|change| / training range for each number, and 1 for each changed category."""
        changed = (rows != others) & ~(rows.isna() & others.isna())
        numbers = self.train.select_dtypes("number")
        moves = (rows[numbers.columns] - others[numbers.columns]).abs() / (numbers.max() - numbers.min())
        return moves.reindex(columns=rows.columns).fillna(changed * 1.0)


class Encoded:
    """Rows as the pipeline's final estimator sees them: scaled numbers, then one-hot groups."""

    def __init__(self, case: Case) -> None:
        self.case, self.of = case, case.model[0].transform
        self.scaler, self.encoder = map(case.model[0].named_transformers_.get, ("numbers", "remainder"))
        self.numbers = list(self.scaler.feature_names_in_)
        ends = np.cumsum([len(self.numbers), *map(len, getattr(self.encoder, "categories_", []))])
        self.groups = [np.arange(start, end) for start, end in pairwise(ends)]
        self.width = int(ends[-1])

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        return at_one_half(self.case.model[-1].predict_proba(np.asarray(inputs, float)), self.case)

    def back(self, rows: pd.DataFrame, answers: np.ndarray) -> pd.DataFrame:
        """The rows with the answers written in. Some tools work in single precision."""
        numbers, count = self.numbers, len(self.numbers)
        moved = np.abs(answers - self.of(rows))[:, :count] > 1e-7
        rows = rows.copy()
        rows[numbers] = np.where(moved, self.scaler.inverse_transform(answers[:, :count]), rows[numbers])
        if self.groups:
            rows[list(self.encoder.feature_names_in_)] = self.encoder.inverse_transform(answers[:, count:])
        return rows


def at_one_half(probabilities: np.ndarray, case: Case) -> np.ndarray:
    """With the case's cut-off moved to one half, for tools that know no other."""
    cutoff = case.threshold or 0.5
    odds = probabilities * [cutoff, 1 - cutoff]
    return odds / odds.sum(axis=1, keepdims=True)


def remoteness(train: pd.DataFrame, rows: pd.DataFrame) -> np.ndarray:
    """Each row's mean Gower distance to its five nearest training rows."""
    numbers = train.select_dtypes("number")
    codes = {name: pd.Index(train[name].unique()) for name in train if name not in numbers}

    def parts(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        scaled = (table[numbers.columns] - numbers.min()) / (numbers.max() - numbers.min())
        coded = [np.zeros(len(table)), *(known.get_indexer(table[name]) for name, known in codes.items())]
        return scaled.fillna(0).to_numpy(), np.column_stack(coded)

    (scaled, coded), (all_scaled, all_coded), nearest = parts(rows), parts(train), []
    for block in np.array_split(np.arange(len(rows)), len(rows) // 200 + 1):
        mismatches = cdist(coded[block], all_coded, "hamming") * coded.shape[1]
        distances = cdist(scaled[block], all_scaled, "cityblock") + mismatches
        nearest.append(np.partition(distances, 5, axis=1)[:, :5].mean(axis=1))
    return np.concatenate(nearest) / train.shape[1]


def load(folder: Path, table: str, model: str) -> Case:
    return Case(*_fitted(folder / "tables" / f"{table}.csv", model), TABLES[table][0], THRESHOLDS.get(table))


@cache
def _fitted(path: Path, model: str) -> tuple:
    data = pd.read_csv(path, keep_default_na=False, na_values=[""])
    features, labels = data.iloc[:, :-1], data.iloc[:, -1]
    regression = labels.nunique() > 20
    strata = None if regression else labels
    train, test, known, _ = train_test_split(features, labels, test_size=0.2, random_state=0, stratify=strata)
    numbers = list(features.select_dtypes("number"))
    columns = ColumnTransformer(
        [
            (
                "numbers",
                make_pipeline(MinMaxScaler(), SimpleImputer())
                if train[numbers].isna().any(axis=None)
                else MinMaxScaler(),
                numbers,
            )
        ],
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return make_pipeline(columns, _estimator(model, regression)).fit(train, known), train, known, test


def _estimator(model: str, regression: bool) -> object:
    role = "Regressor" if regression else "Classifier"
    if model == "mlp":
        mlp = getattr(neural_network, f"MLP{role}")(hidden_layer_sizes=(64, 32), max_iter=60, random_state=0)
        return TransformedTargetRegressor(mlp, transformer=StandardScaler()) if regression else mlp
    family = {"boosting": "HistGradientBoosting", "forest": "RandomForest"}[model]
    return getattr(ensemble, family + role)(random_state=0)


@cache
def refitted(folder: Path, table: str, model: str, seed: int) -> object:
    case = load(folder, table, model)
    drawn = np.random.default_rng(seed).integers(len(case.train), size=len(case.train))
    return clone(case.model).fit(case.train.iloc[drawn], case.labels.iloc[drawn])
