"""Each counterfactual tool, set up as well as its documentation allows, behind one interface.

A tool is a function from a case and the frozen columns to an `explain(rows)` that returns one answer for
each row, or the row itself. It returns None for a case that it cannot take.
"""

import contextlib
import io
from dataclasses import dataclass
from functools import partial

import dice_ml
import numpy as np
import pandas as pd
import treecf
from cases import Case, Encoded, at_one_half
from nice import NICE
from pace import PACE, FeatureInfo
from raiutils.exceptions import UserConfigValidationException

import elsewise as ew


@dataclass(frozen=True)
class AtOneHalf:
    """The case's model with its cut-off moved to one half, for tools that know no other."""

    case: Case

    @property
    def classes_(self) -> np.ndarray:
        return np.arange(2)

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        return at_one_half(self.case.model.predict_proba(rows), self.case)

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.predict_proba(rows).argmax(axis=1)


def elsewise(case: Case, frozen: list[str], *, hidden: bool = False, **options):
    """With `hidden`, it gets only a function, and cannot see that the model is a pipeline."""
    model, policy = case.model.predict_proba if hidden else case.model, ew.Policy(freeze=frozen)
    table = ew.TableExplainer(
        model, case.train, policy=policy, classes=case.model.classes_, threshold=case.threshold
    )
    return lambda rows: table.explain(rows, case.target, **options).counterfactuals


def pace(case: Case, frozen: list[str]):
    """On the encoded rows, as its documentation has it, which spares it the pipeline's first step."""
    encoded = Encoded(case)
    layout = FeatureInfo(encoded.groups, np.arange(len(encoded.numbers)))
    tool = PACE(X_train=encoded.of(case.train), predict_proba=encoded.probabilities, feature_info=layout)
    fixed = [encoded.numbers.index(name) for name in frozen]

    def one(row: np.ndarray) -> np.ndarray:
        answer = tool.explain(row, case.wanted, immutable=fixed)[0]
        return row if answer is None else answer

    return lambda rows: encoded.back(rows, np.array([one(row) for row in encoded.of(rows)], float))


def cfnow(case: Case, frozen: list[str]):
    """Its greedy strategy, which is the faster of its two, on the encoded rows."""
    if frozen:
        return None
    # Importing it tries to download a dictionary, which only its text half needs.
    from cfnow import find_tabular

    encoded = Encoded(case)
    kinds = {f"number{place}": "num" for place in range(len(encoded.numbers))}
    kinds |= {f"group{group[0]}_{place}": "cat" for group in encoded.groups for place in group}
    options = {"feat_types": kinds, "has_ohe": bool(encoded.groups), "cf_strategy": "greedy"}

    def one(row: np.ndarray) -> np.ndarray:
        try:
            found = find_tabular(pd.Series(row, list(kinds)), encoded.probabilities, **options)
        except ValueError:
            return row
        return found.cfs[0] if found.total_cf else row

    return lambda rows: encoded.back(rows, np.array([one(row) for row in encoded.of(rows)], float))


def nice(case: Case, frozen: list[str], optimization: str):
    if frozen:
        return None
    model = AtOneHalf(case)
    tool = NICE(
        lambda coded: model.predict_proba(case.decoded(coded)),
        case.coded(case.train),
        case.category_places,
        y_train=(case.labels == case.model.classes_[1]).to_numpy(int),
        optimization=optimization,
    )
    return lambda rows: case.decoded(
        np.vstack([tool.explain(row[None]) for row in case.coded(rows)])
    ).set_axis(rows.index)


def dice(case: Case, frozen: list[str], method: str):
    numbers, model = list(case.train.select_dtypes("number")), AtOneHalf(case)
    as_objects = dict.fromkeys(case.categories, object)
    train = case.train.astype(as_objects).assign(label=(case.labels == case.model.classes_[1]) * 1)
    data = dice_ml.Data(dataframe=train, continuous_features=numbers, outcome_name="label")
    tool = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method=method)
    options = {
        "total_CFs": 1,
        "desired_class": case.wanted,
        "features_to_vary": [c for c in case.train if c not in frozen],
    }

    def one(row: pd.DataFrame) -> pd.DataFrame:
        quiet = io.StringIO()
        with contextlib.redirect_stderr(quiet), contextlib.redirect_stdout(quiet):
            try:
                example = tool.generate_counterfactuals(row.astype(as_objects), **options).cf_examples_list[0]
            except UserConfigValidationException:
                return row
        sparse = example.final_cfs_df_sparse
        return (example.final_cfs_df if sparse is None else sparse)[list(row)].head(1).set_axis(row.index)

    def explain(rows: pd.DataFrame) -> pd.DataFrame:
        answers = pd.concat([one(rows.iloc[[place]]) for place in range(len(rows))])
        return answers.astype(dict.fromkeys(numbers, float) | dict.fromkeys(case.categories, str))

    return explain


class Trees:
    """treecf on the bare classifier, with the benchmark's own cost as its objective."""

    def __init__(self, case: Case, frozen: list[str], *, whole: bool = False) -> None:
        self.encoded = encoded = Encoded(case)
        scaler, numbers = encoded.scaler, encoded.numbers
        names = [f"f{place}" for place in range(encoded.width)]
        limits = [treecf.Freeze(names[numbers.index(name)]) for name in frozen]
        low, high = (end * scaler.scale_ + scaler.min_ for end in (scaler.data_min_, scaler.data_max_))
        limits += map(treecf.Range, names, low, high)
        limits += [treecf.OneHot(tuple(names[place] for place in group)) for group in encoded.groups]
        # Changing a category moves two one-hot columns, and should cost 1 in all.
        scales = np.append(high - low, np.full(len(names) - len(numbers), 2.0))
        steps = (
            {names[place]: treecf.Grid(step) for place, step in enumerate(scaler.scale_)} if whole else None
        )
        self.tool = treecf.Explainer(
            case.model[-1], constraints=limits, normalizers=scales, value_policy=steps
        )
        cutoff = case.threshold or 0.5
        # A forest's raw output is its probability already.
        target = treecf.Target.raw if hasattr(case.model[-1], "estimators_") else treecf.Target.probability
        self.target = target((cutoff + 1e-9, 1) if case.wanted else (0, cutoff - 1e-9))

    def __call__(self, rows: pd.DataFrame) -> pd.DataFrame:
        inputs = self.encoded.of(rows)
        records = self.tool.explain_batch(inputs, self.target, sparsity_weight=0.05).records
        answers = np.array(
            [row if r.x_cf is None else r.x_cf for row, r in zip(inputs, records, strict=True)]
        )
        return self.encoded.back(rows, answers)


def trees(case: Case, frozen: list[str]):
    return None if hasattr(case.model[-1], "coefs_") else Trees(case, frozen)


TOOLS = {
    "elsewise": elsewise,
    "elsewise, function": partial(elsewise, hidden=True),
    "elsewise, cost": partial(elsewise, objective="cost", why=False),
    "PACE": pace,
    "cfnow": cfnow,
    "NICE sparsity": partial(nice, optimization="sparsity"),
    "NICE proximity": partial(nice, optimization="proximity"),
    "DiCE random": partial(dice, method="random"),
    "DiCE genetic": partial(dice, method="genetic"),
    "treecf": trees,
}
