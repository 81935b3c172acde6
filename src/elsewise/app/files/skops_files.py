"""A skops file, loaded without running its code, and without indices that point outside their arrays."""

import gc
import re
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, cast

import numpy as np

from elsewise.errors import ElsewiseError, listed

# skops does not vouch for these parts of everyday models. They hold data, and run no code from the file.
# A name must be one that its module defines: a wider pattern would let in whatever the module imports.
_ORDINARY = {
    "catboost.core": "CatBoost(Classifier|Regressor)",
    "collections": "OrderedDict",
    "functools": "partial",
    "lightgbm.basic": "Booster",
    "lightgbm.sklearn": "LGBM(Classifier|Regressor)",
    "numpy": "dtype|clip|mean|median|nan_to_num",
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",
    "scipy.interpolate._bsplines": "BSpline",
    "scipy.stats._continuous_distns": "(uniform|reciprocal|norm|expon)_gen",
    "scipy.stats._discrete_distns": "randint_gen",
    "scipy.stats._distn_infrastructure": "rv_(continuous|discrete)_frozen",
    "sklearn._loss.loss": "HalfTweedieLossIdentity",
    "sklearn.calibration": "_CalibratedClassifier|_SigmoidCalibration|_TemperatureScaling",
    "sklearn.compose._column_transformer": "make_column_selector|_RemainderColsList",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_(classif|regression)",
    "sklearn.feature_selection._univariate_selection": "chi2|f_classif|[fr]_regression",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": "(Constant|White)Kernel|Sum|Product|RBF|Matern|DotProduct",
    "sklearn.metrics._classification": r"[a-z]\w+_(score|loss)|matthews_corrcoef",
    "sklearn.metrics._dist_metrics": "(Euclidean|Manhattan|Minkowski|Chebyshev)Distance64",
    "sklearn.metrics._ranking": r"[a-z]\w+_score",
    "sklearn.metrics._regression": r"[a-z]\w+_(score|error|loss|deviance)",
    "sklearn.metrics._scorer": "_CurveScorer|_PassthroughScorer|_Scorer",
    "sklearn.model_selection._split": r"[A-Za-z]*(KFold|Split|Out)",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer|SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest|MethodMetadataRequest",
    "sklearn.utils.validation": "check_array",
    "xgboost.core": "Booster",
    "xgboost.sklearn": "XGB(RF)?(Classifier|Regressor)",
}


def import_skops() -> Any:
    """`skops.io`, without the seconds and the half gigabyte that torch would cost.

    On import it walks through all of scikit-learn, whose torch adapter loads torch if that is installed.
    The walk passes over a package that is marked as absent.
    """
    adapter = "sklearn.externals.array_api_compat.torch"
    sys.modules.setdefault(adapter, cast(Any, None))
    try:
        return import_module("skops.io")
    finally:
        if sys.modules[adapter] is None:
            del sys.modules[adapter]


def load_skops(path: Path, trust: bool) -> Any:
    skops = import_skops()
    held = skops.get_untrusted_types(file=path)
    if not trust and (strange := [name for name in held if not _is_ordinary(name)]):
        raise ElsewiseError(
            f"{path} holds {listed(strange)}, which could run any code. If you trust its source, add --trust."
        )
    model = skops.load(path, trusted=held)
    for part, width in _parts(model, None, set()):
        if (check := _CHECKS.get(type(part).__name__)) and not check(part, width or 0):
            raise ElsewiseError(f"{path} is damaged: a tree points outside its own nodes. Save it again.")
    return model


def _is_ordinary(name: str) -> bool:
    module, _, attribute = name.rpartition(".")
    return module in _ORDINARY and bool(re.fullmatch(_ORDINARY[module], attribute))


def _parts(part: Any, width: int | None, seen: set[Any]) -> Iterator[tuple[Any, int | None]]:
    """Everything in a model, with the number of columns that it can count on receiving."""
    if isinstance(part, str | int | float | type | ModuleType | FunctionType | BuiltinFunctionType):
        return
    if (id(part), width) in seen:
        return
    seen.add((id(part), width))
    yield part, width
    if hasattr(type(part), "fit") and (own := getattr(part, "__dict__", None)) is not None:
        # An ensemble checks its input once, and hands it to its trees unchecked.
        handed = width if "tree_" in own else None
        subsets = map(len, own.get("estimators_features_", ()))
        limits = [own.get("n_features_in_", 0 if "tree_" in own else None), handed, *subsets]
        width = min(
            (limit for limit in limits if limit is not None), default=0 if "estimators_" in own else None
        )
    objects = isinstance(part, np.ndarray) and part.dtype == object
    for inner in part.flat if objects else gc.get_referents(part):
        yield from _parts(inner, width, seen)


def _within(indices: Any, low: Any, high: int) -> bool:
    return bool(np.all((low <= indices) & (indices < high)))


def _splits_are_sound(splits: Any, left: Any, right: Any, features: Any, width: int) -> bool:
    """A child comes after its parent, so that every walk ends."""
    after = np.flatnonzero(splits) + 1
    children = all(_within(side[splits], after, len(splits)) for side in (left, right))
    return len(splits) > 0 and children and _within(features[splits], 0, width)


def _tree_is_sound(tree: Any, width: int) -> bool:
    if tree.node_count != tree.capacity:
        return False
    left = tree.children_left
    return _splits_are_sound(left != -1, left, tree.children_right, tree.feature, width)


def _predictor_is_sound(tree: Any, width: int) -> bool:
    nodes, bitsets = tree.nodes, tree.raw_left_cat_bitsets
    splits = nodes["is_leaf"] == 0
    # A bitset has a bit for each of 256 categories, in eight words.
    used = nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)]
    sound = _splits_are_sound(splits, nodes["left"], nodes["right"], nodes["feature_idx"], width)
    return sound and bitsets.shape[1:] == (8,) and _within(used, 0, len(bitsets))


def _neighbours_are_sound(tree: Any, width: int) -> bool:
    points, order, nodes, bounds = tree.get_arrays()
    ends = all(_within(nodes[end], 0, len(order) + 1) for end in ("idx_start", "idx_end"))
    children = _within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, 0, len(nodes))
    return ends and children and _within(order, 0, len(points)) and bounds.shape[1:] == (len(nodes), width)


_CHECKS = {
    "Tree": _tree_is_sound,
    "TreePredictor": _predictor_is_sound,
    "KDTree": _neighbours_are_sound,
    "BallTree": _neighbours_are_sound,
}
