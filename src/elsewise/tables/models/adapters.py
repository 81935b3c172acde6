"""Each library's model as one function from a table to raw scores. None of them is imported here."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from elsewise.errors import ElsewiseError, listed
from elsewise.eval_mode import eval_mode
from elsewise.frames import to_pandas
from elsewise.tables.models.inputs import steps_of

# For these, `predict` is the largest probability. Anything else may bring a cut-off and is asked.
_PLAIN_DECIDERS = (
    "sklearn.calibration",
    "sklearn.ensemble._forest",
    "sklearn.ensemble._gb",
    "sklearn.ensemble._hist",
    "sklearn.linear_model",
    "sklearn.neural_network",
    "sklearn.tree",
    "xgboost.",
    "lightgbm.",
    "catboost.",
)
_ONNX_TYPES = {"float": "float32", "double": "float64", "string": "object"}


@dataclass(frozen=True)
class Adapter:
    score: Callable[[Any], Any]
    decide: Callable[[Any], Any] | None = None
    """The model's own labels, where they may not follow from the scores."""
    classes: Sequence[Any] | None = None
    cutoff: float | None = None
    margins: bool = False
    """The scores are no probabilities, whatever their range."""
    logits: bool = False
    """Class scores that are no probabilities become so through a softmax."""
    picklable: bool = True
    halves: tuple[Any, Callable[[Any], Any]] | None = None
    """For a pipeline that begins with a ColumnTransformer: that step, and `score` from there on."""


def adapt(model: Any) -> Adapter:
    for library, name, adapter in (
        ("xgboost", "Booster", _xgboost),
        ("lightgbm", "Booster", _lightgbm),
        ("catboost", "CatBoost", _catboost),
        ("onnxruntime", "InferenceSession", _onnx),
        ("torch.nn", "Module", _torch),
    ):
        if isinstance(model, getattr(sys.modules.get(library), name, ())):
            return adapter(model)
    if any(hasattr(model, method) for method in ("predict", "predict_proba", "decision_function")):
        return _estimator(model)
    if callable(model):
        return Adapter(model)
    raise ElsewiseError(
        f"The model is a {type(model).__name__}. "
        "Give a fitted estimator, a booster, an ONNX session, a torch module or a function."
    )


def _estimator(model: Any) -> Adapter:
    last = steps_of(model)[-1]
    classes = getattr(model, "classes_", None)
    detector = classes is None and hasattr(model, "decision_function") and hasattr(model, "score_samples")
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    if method == "predict_proba" and hasattr(model, "score_samples") and classes is None:
        method = "score_samples"
    plain = method == "predict_proba" and type(last).__module__.startswith(_PLAIN_DECIDERS)
    asked = method in ("predict_proba", "decision_function") and not plain
    cutoff = getattr(last, "best_threshold_", getattr(last, "threshold", None))
    return Adapter(
        score=getattr(model, method),
        decide=getattr(model, "predict", None) if asked else None,
        classes=[-1, 1] if detector else None if classes is None else np.asarray(classes).tolist(),
        cutoff=float(cutoff) if isinstance(cutoff, float | np.floating) else None,
        margins=method != "predict_proba",
        halves=None if asked else _halves(model, method),
    )


def _halves(model: Any, method: str) -> tuple[Any, Callable[[Any], Any]] | None:
    """A subclass, or a pipeline whose method was replaced, may do more than run its steps."""
    pipeline = getattr(sys.modules.get("sklearn.pipeline"), "Pipeline", None)
    columns = getattr(sys.modules.get("sklearn.compose"), "ColumnTransformer", None)
    if type(model) is not pipeline or method in vars(model) or type(model[0]) is not columns:
        return None
    return model[0], getattr(model[1:] if len(model) > 2 else model[-1], method)


def _xgboost(booster: Any) -> Adapter:
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    # A booster that stopped early keeps its later trees, and its estimator leaves them out.
    trees = (0, int(booster.attributes().get("best_iteration", -1)) + 1)

    def score(table: Any) -> Any:
        matrix = sys.modules["xgboost"].DMatrix(table, enable_categorical=True)
        raw = booster.predict(matrix, iteration_range=trees, output_margin=objective == "multi:softmax")
        return np.column_stack([1 - raw, raw]) if objective == "binary:logistic" else raw

    return Adapter(score)


def _lightgbm(booster: Any) -> Adapter:
    def score(table: Any) -> Any:
        raw = booster.predict(table)
        return np.column_stack([1 - raw, raw]) if booster.params.get("objective") == "binary" else raw

    return Adapter(score)


def _catboost(model: Any) -> Adapter:
    classes = np.asarray(model.classes_).tolist() or None
    cutoff = float(dict(model.get_metadata()).get("binclass_probability_threshold", 0.5))
    how = {"prediction_type": "Probability"} if classes else {}
    return Adapter(
        score=lambda table: model.predict(table, **how),
        decide=None if cutoff == 0.5 else lambda table: model.predict(table, prediction_type="Class"),
        classes=classes,
        cutoff=None if cutoff == 0.5 else cutoff,
        margins=not classes,
    )


def _onnx(session: Any) -> Adapter:
    def run(table: Any) -> list[Any]:
        return list(session.run(None, _feed(session.get_inputs(), to_pandas(table, "rows")[0])))

    def score(table: Any) -> Any:
        raw = run(table)[-1]
        # Converted classifiers end in a ZipMap by default: one dict of probabilities for each row.
        return pd.DataFrame(raw) if isinstance(raw, list) else raw

    labelled = len(session.get_outputs()) > 1
    return Adapter(score, decide=(lambda table: run(table)[0]) if labelled else None, picklable=False)


def _feed(inputs: list[Any], frame: Any) -> dict[str, Any]:
    def array(part: Any, node: Any) -> Any:
        kind = node.type.removeprefix("tensor(").removesuffix(")")
        return part.to_numpy(dtype=_ONNX_TYPES.get(kind, kind), na_value="" if kind == "string" else np.nan)

    if len(inputs) == 1:
        return {inputs[0].name: array(frame, inputs[0])}
    # Converters replace the characters that a C name cannot have.
    names = {"".join(c if c.isalnum() else "_" for c in str(name)): name for name in frame.columns}
    names |= {str(name): name for name in frame.columns}
    if absent := [node.name for node in inputs if node.name not in names]:
        raise ElsewiseError(f"The ONNX model takes {listed(absent)}, which the data lacks.")
    return {n.name: array(frame[names[n.name]], n).reshape([-1, 1][: len(n.shape)]) for n in inputs}


def _torch(module: Any) -> Adapter:
    def score(table: Any) -> Any:
        torch = sys.modules["torch"]
        like = next(module.parameters(), torch.zeros(0))
        values = to_pandas(table, "rows")[0].to_numpy(dtype=float, na_value=np.nan)
        with torch.no_grad(), eval_mode(module):
            return module(torch.tensor(values).to(like)).double().cpu().numpy()

    return Adapter(score, logits=True)
