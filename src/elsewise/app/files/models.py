"""A model from what the command line calls it: a file, a folder, a timm name or `module:attribute`."""

import re
import sys
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

from elsewise import store
from elsewise.errors import ElsewiseError, as_bad_input, listed, require, require_extra
from elsewise.loading import load

_ATTRIBUTE = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<attribute>[\w.]+)")
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth")
# skops does not vouch for these parts of everyday models. They hold data, and run no code from the file.
_ORDINARY = {
    "catboost.core": ["CatBoostClassifier", "CatBoostRegressor"],
    "collections": ["OrderedDict"],
    "functools": ["partial"],
    "lightgbm.basic": ["Booster"],
    "lightgbm.sklearn": ["LGBMClassifier", "LGBMRegressor"],
    "numpy": ["dtype"],
    "sklearn.calibration": ["_CalibratedClassifier", "_SigmoidCalibration"],
    "sklearn.compose._column_transformer": ["make_column_selector", "_RemainderColsList"],
    "sklearn.ensemble._hist_gradient_boosting.predictor": ["TreePredictor"],
    "sklearn.metrics._classification": ["accuracy_score", "balanced_accuracy_score", "f1_score"],
    "sklearn.metrics._dist_metrics": ["EuclideanDistance64"],
    "sklearn.metrics._ranking": ["roc_auc_score"],
    "sklearn.metrics._scorer": ["_CurveScorer", "_PassthroughScorer", "_Scorer"],
    "sklearn.model_selection._split": ["KFold", "StratifiedKFold"],
    "sklearn.neighbors._kd_tree": ["KDTree"],
    "sklearn.neural_network._stochastic_optimizers": ["AdamOptimizer", "SGDOptimizer"],
    "sklearn.tree._tree": ["Tree"],
    "sklearn.utils._metadata_requests": ["MetadataRequest", "MethodMetadataRequest"],
    "sklearn.utils.validation": ["check_array"],
    "xgboost.core": ["Booster"],
    "xgboost.sklearn": ["XGBClassifier", "XGBRegressor"],
}


def load_model(name: str, trust: bool = False, weights: Path | None = None) -> Any:
    """The model that `name` stands for. Nothing in a file runs as code unless `trust` is given."""
    path = Path(name)
    if weights is not None:
        return _timm(name, weights)
    if path.is_dir():
        if store.kind_of(path) == "table":
            raise ElsewiseError(
                f"{path} holds a table explainer, which has no model in it. Name the model's file."
            )
        saved = load(path)
        return saved.model if hasattr(saved, "explain") else saved
    if path.is_file():
        with as_bad_input(f"{path} could not be loaded as a model"):
            return _from_file(path, trust)
    if _ATTRIBUTE.fullmatch(name):
        return load_attribute(name)
    raise ElsewiseError(
        f"{name} does not exist. Name a model file, a folder from `elsewise train`, module:attribute, "
        "or a timm architecture with --weights."
    )


def load_attribute(name: str) -> Any:
    """An object from the user's own code, as `module:attribute` or `path/to/file.py:attribute`."""
    found = _ATTRIBUTE.fullmatch(name)
    if not found:
        raise ElsewiseError(f"{name!r} names no object. Write module:attribute, as in my_code:transform.")
    module = Path(found["module"])
    folder, module_name = (module.parent, module.stem) if module.suffix == ".py" else (Path(), str(module))
    # It stays on the path, so that worker processes and the module's own late imports find it too.
    sys.path.insert(0, str(folder.resolve()))
    with as_bad_input(f"{name} could not be imported"):
        return attrgetter(found["attribute"])(import_module(module_name))


def _from_file(path: Path, trust: bool) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".skops":
        return _skops(path, trust)
    if suffix in _PICKLES:
        return _pickle(path, trust)
    if suffix not in _NATIVE:
        raise ElsewiseError(
            f"{path} has an unknown ending. Use {listed(['.skops', *_NATIVE, '.pkl'], 12)}; "
            "for weights alone, give --model ARCHITECTURE --weights FILE."
        )
    library, read = _NATIVE[suffix]
    require(library, library)
    return read(import_module(library), str(path))


def _catboost(catboost: Any, path: str) -> Any:
    model = catboost.CatBoost().load_model(path)
    estimator = catboost.CatBoostClassifier if len(model.classes_) else catboost.CatBoostRegressor
    return estimator().load_model(path)


def _onnx(runtime: Any, path: str) -> Any:
    return runtime.InferenceSession(path, providers=["CPUExecutionProvider"])


_NATIVE: dict[str, tuple[str, Callable[[Any, str], Any]]] = {
    ".onnx": ("onnxruntime", _onnx),
    **dict.fromkeys((".json", ".ubj"), ("xgboost", lambda xgboost, path: xgboost.Booster(model_file=path))),
    **dict.fromkeys((".txt", ".lgb"), ("lightgbm", lambda lightgbm, path: lightgbm.Booster(model_file=path))),
    ".cbm": ("catboost", _catboost),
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


def _skops(path: Path, trust: bool) -> Any:
    skops = import_skops()
    held = skops.get_untrusted_types(file=path)
    ordinary = {f"{module}.{name}" for module, names in _ORDINARY.items() for name in names}
    if not trust and (strange := sorted(set(held) - ordinary)):
        raise ElsewiseError(
            f"{path} holds {listed(strange)}, which could run any code. If you trust its source, add --trust."
        )
    return skops.load(path, trusted=held)


def _pickle(path: Path, trust: bool) -> Any:
    if not trust:
        raise ElsewiseError(
            f"{path} is a pickle, and loading a pickle can run any code that its author put in it. "
            "If you trust its source, add --trust; otherwise ask for a .skops or .onnx file."
        )
    # A pickle refers to the user's own classes by module, as it did where it was made.
    sys.path.append(str(Path.cwd()))
    if path.suffix.lower() in (".pt", ".pth"):
        require_extra("vision")
        return import_module("torch").load(path, map_location="cpu", weights_only=False)
    return import_module("joblib").load(path)


def _timm(architecture: str, weights: Path) -> Any:
    require_extra("vision")
    import timm
    import torch
    from safetensors.torch import load_file

    if not timm.is_model(architecture):
        raise ElsewiseError(
            f"timm has no architecture {architecture!r}. With --weights, name one such as resnet18."
        )
    with as_bad_input(f"{weights} does not hold weights for {architecture}"):
        safe = weights.suffix.lower() == ".safetensors"
        state: Any = (
            load_file(weights) if safe else torch.load(weights, map_location="cpu", weights_only=True)
        )
        state = timm.models.clean_state_dict(state.get("state_dict", state))
        layers: Any = timm.models.get_pretrained_cfg(architecture)
        outputs, channels = (
            state[f"{layer}.weight"].shape for layer in (layers.classifier, layers.first_conv)
        )
        model = timm.create_model(architecture, num_classes=outputs[0], in_chans=channels[1])
        model.load_state_dict(state)
    return model.eval()
