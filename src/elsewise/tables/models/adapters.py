"""Each library's model as one function from a table to its output. None of them is imported here."""

import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from elsewise.errors import ElsewiseError, listed
from elsewise.eval_mode import eval_mode
from elsewise.frames import to_pandas
from elsewise.readout import Meaning
from elsewise.tables.models.inputs import parts_of, steps_of

# For these, `predict` should be the largest probability. Anything else is asked about every candidate.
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
_VOTERS = "sklearn.ensemble._forest", "sklearn.ensemble._bagging", "sklearn.tree", "sklearn.neighbors"
_ONNX_TYPES = {"float": "float32", "double": "float64", "string": "object"}
# By the start of a booster's objective. Any other gives amounts.
_OBJECTIVES: dict[str, Meaning | None] = {
    "binary:logitraw": "logits",
    "binary:hinge": "labels",
    "binary": "probabilities",
    "multi:softmax": "logits",
    "multiclassova": "margins",
    "multi": "probabilities",
    "reg:logistic": None,
    "cross_entropy": None,
    "custom": None,
}


@dataclass(frozen=True)
class Adapter:
    score: Callable[[Any], Any]
    predict: Callable[[Any], Any] | None = None
    """The model's own labels, where it has them beside its scores."""
    meaning: Meaning | None = None
    """What the scores are, where the library says so."""
    labels: Any = None
    """The model's own classes; for several outputs, a list of them."""
    plain: bool = False
    """Its label should be its largest score, so `predict` only has to confirm what is shown."""
    cutoffs: tuple[float, ...] = ()
    """Where its attributes suggest that its label turns, the likeliest first."""
    averages: bool = False
    """Its probability is a mean of votes."""
    network: bool = False
    picklable: bool = True
    halves: tuple[Any, Callable[[Any], Any]] | None = None
    """For a pipeline that begins with a ColumnTransformer: that step, and `score` from there on."""


def adapt(model: Any) -> Adapter:
    for library, name, adapter in (
        ("xgboost", "Booster", _xgboost),
        ("lightgbm", "Booster", _lightgbm),
        ("catboost", "CatBoost", _catboost),
        ("onnxruntime", "InferenceSession", _onnx),
        ("keras", "Model", _keras),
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
    labels = getattr(model, "classes_", None)
    method = next(m for m in ("predict_proba", "decision_function", "predict") if hasattr(model, m))
    if labels is None and hasattr(model, "score_samples"):
        # An anomaly detector, or a density whose `predict_proba` is about its clusters.
        if not hasattr(model, "decision_function"):
            return Adapter(model.score_samples, meaning="amount")
        method, labels = "decision_function", [-1, 1]
    if method == "predict":
        meaning: Meaning | None = "amount" if _is_regressor(model) else None if labels is None else "labels"
        return Adapter(model.predict, None, meaning, labels, halves=_halves(model, method))
    return Adapter(
        score=getattr(model, method),
        predict=getattr(model, "predict", None),
        meaning="probabilities" if method == "predict_proba" else "margins",
        labels=labels,
        plain=type(steps_of(model)[-1]).__module__.startswith(_PLAIN_DECIDERS),
        cutoffs=tuple(_cutoffs(model)),
        averages=type(steps_of(model)[-1]).__module__.startswith(_VOTERS),
        halves=_halves(model, method),
    )


def _is_regressor(model: Any) -> bool:
    tags = getattr(steps_of(model)[-1], "__sklearn_tags__", None)
    return tags is not None and tags().estimator_type == "regressor"


def _cutoffs(model: Any) -> Iterator[float]:
    """A threshold may be on either class, or on the margin behind a probability."""
    for part in parts_of(model):
        stated = getattr(part, "best_threshold_", getattr(part, "threshold", None))
        if hasattr(part, "get_probability_threshold") and part.is_fitted():
            stated = float(dict(part.get_metadata()).get("binclass_probability_threshold", 0.5))
        if isinstance(stated, float | np.floating):
            from scipy.special import expit

            first = getattr(part, "pos_label", None) == next(iter(getattr(part, "classes_", ())), ())
            both = float(stated), round(1 - float(stated), 15), float(expit(stated)), float(expit(-stated))
            yield from (*both[1::-1], *both[:1:-1], -both[0]) if first else (*both, -both[0])


def _halves(model: Any, method: str) -> tuple[Any, Callable[[Any], Any]] | None:
    """A subclass, or a pipeline whose method was replaced, may do more than run its steps."""
    pipeline = getattr(sys.modules.get("sklearn.pipeline"), "Pipeline", None)
    columns = getattr(sys.modules.get("sklearn.compose"), "ColumnTransformer", None)
    if type(model) is not pipeline or method in vars(model) or type(model[0]) is not columns:
        return None
    return model[0], getattr(model[1:] if len(model) > 2 else model[-1], method)


def _meaning(objective: object) -> Meaning | None:
    return next((kind for start, kind in _OBJECTIVES.items() if str(objective).startswith(start)), "amount")


def _xgboost(booster: Any) -> Adapter:
    objective = json.loads(booster.save_config())["learner"]["objective"]["name"]
    # A model file does not keep the value that stood for missing, so whoever loads one can note it there.
    missing = float(booster.attr("elsewise_missing") or "nan")

    def score(table: Any) -> Any:
        matrix = sys.modules["xgboost"].DMatrix(table, missing=missing, enable_categorical=True)
        return booster.predict(matrix, output_margin=objective == "multi:softmax")

    return Adapter(score, meaning=_meaning(objective))


def _lightgbm(booster: Any) -> Adapter:
    objective = booster.dump_model(num_iteration=1).get("objective", "custom")
    return Adapter(booster.predict, meaning=_meaning(objective))


def _catboost(model: Any) -> Adapter:
    if not len(model.classes_):
        return Adapter(model.predict, meaning="amount")
    score, predict = (partial(model.predict, prediction_type=kind) for kind in ("Probability", "Class"))
    cutoff = float(dict(model.get_metadata()).get("binclass_probability_threshold", 0.5))
    return Adapter(score, predict, "probabilities", model.classes_, plain=True, cutoffs=(cutoff,))


def _onnx(session: Any) -> Adapter:
    outputs = session.get_outputs()

    def run(names: list[str], table: Any) -> dict[str, Any]:
        feed = _feed(session.get_inputs(), to_pandas(table, "rows")[0])
        return dict(zip(names, session.run(names, feed), strict=True))

    names = [output.name for output in outputs]
    # A converted classifier gives its label, and then its scores.
    if len(outputs) == 2 and outputs[0].type in ("tensor(int64)", "tensor(string)") and "label" in names[0]:
        return Adapter(partial(run, names[1:]), partial(run, names[:1]), plain=True, picklable=False)
    return Adapter(partial(run, names), picklable=False)


def _feed(inputs: list[Any], frame: Any) -> dict[str, Any]:
    def array(part: Any, node: Any) -> Any:
        kind = node.type.removeprefix("tensor(").removesuffix(")")
        if "int" in kind and (part.to_numpy(float, na_value=np.nan) % 1 != 0).any():
            raise ValueError(f"its input {node.name!r} takes only whole numbers")
        return part.to_numpy(dtype=_ONNX_TYPES.get(kind, kind), na_value="" if kind == "string" else np.nan)

    if len(inputs) == 1 and (len(inputs[0].shape) > 1 or inputs[0].name not in frame):
        return {inputs[0].name: array(frame, inputs[0])}
    # Converters replace the characters that a C name cannot have.
    names = {"".join(c if c.isalnum() else "_" for c in str(name)): name for name in frame.columns}
    names |= {str(name): name for name in frame.columns}
    if absent := [node.name for node in inputs if node.name not in names]:
        raise ElsewiseError(f"The ONNX model takes {listed(absent)}, which the data lacks.")
    return {n.name: array(frame[names[n.name]], n).reshape([-1, 1][: len(n.shape)]) for n in inputs}


def _keras(model: Any) -> Adapter:
    return Adapter(partial(model.predict, batch_size=4096, verbose=0), network=True)


def _torch(module: Any) -> Adapter:
    def score(table: Any) -> Any:
        torch = sys.modules["torch"]
        like = next(module.parameters(), torch.zeros(0))
        values = to_pandas(table, "rows")[0].to_numpy(dtype=float, na_value=np.nan)
        with torch.no_grad(), eval_mode(module):
            return module(torch.tensor(values, dtype=like.dtype).to(like.device))

    return Adapter(score, network=True)
