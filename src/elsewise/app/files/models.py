"""A model from what the command line calls it: a file, a folder, a URI, a timm name or `module:attribute`."""

import re
import sys
from argparse import Namespace
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from elsewise import store
from elsewise.app.files.boosters import load_catboost, load_xgboost
from elsewise.app.files.skops_files import load_skops
from elsewise.errors import ElsewiseError, as_bad_input, has_extra, listed, require, require_extra
from elsewise.loading import load
from elsewise.mlflow_models import names_mlflow_model, unpacked

_ATTRIBUTE = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<attribute>[\w.]+)")
_PICKLES = (".pkl", ".pickle", ".joblib", ".sav", ".pt", ".pth")
_LIBRARIES = {
    ".onnx": "onnxruntime",
    **dict.fromkeys((".json", ".ubj"), "xgboost"),
    **dict.fromkeys((".txt", ".lgb"), "lightgbm"),
    ".cbm": "catboost",
}


def load_model(
    name: str, trust: bool = False, weights: Path | None = None, missing: float | None = None
) -> Any:
    """The model that `name` stands for. Nothing in a file runs as code unless `trust` is given."""
    path = Path(name)
    if missing is not None and _LIBRARIES.get(path.suffix.lower()) != "xgboost":
        raise ElsewiseError(f"--missing is for an XGBoost file, and {name} is none. Leave it out.")
    if weights is not None:
        return _timm(name, weights)
    if names_mlflow_model(name):
        if not trust:
            raise ElsewiseError(
                f"{name} is an MLflow model, which can run any code. If you trust it, add --trust."
            )
        return unpacked(name)
    if path.is_dir():
        if store.kind_of(path) == "table":
            raise ElsewiseError(
                f"{path} holds a table explainer, which has no model in it. Name the model's file."
            )
        saved = load(path)
        return saved.model if hasattr(saved, "explain") else saved
    if path.is_file():
        with as_bad_input(f"{path} could not be loaded as a model"):
            return _from_file(path, trust, missing)
    if _ATTRIBUTE.fullmatch(name):
        return load_attribute(name)
    if _is_pretrained(path):
        return import_module("elsewise.images.models.hub").fetch(name)
    raise ElsewiseError(
        f"{name} does not exist. Name a model file, a folder from `elsewise train`, an MLflow model, "
        "module:attribute, a pretrained model such as resnet18.a1_in1k, or a timm one with --weights."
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


def _from_file(path: Path, trust: bool, missing: float | None) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".skops":
        return load_skops(path, trust)
    if suffix in _PICKLES:
        return _pickle(path, trust)
    if suffix not in _LIBRARIES:
        raise ElsewiseError(
            f"{path} has an unknown ending. Use {listed(['.skops', *_LIBRARIES, '.pkl'], 12)}; "
            "for weights alone, give --model ARCHITECTURE --weights FILE."
        )
    require(name := _LIBRARIES[suffix], name)
    library, file = import_module(name), str(path)
    if name == "onnxruntime":
        return library.InferenceSession(file, providers=["CPUExecutionProvider"])
    if name == "xgboost":
        return load_xgboost(library, file, missing)
    return load_catboost(library, file) if name == "catboost" else library.Booster(model_file=file)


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


def _is_pretrained(name: Path) -> bool:
    """Whether it is a timm or Hugging Face name, and no mistyped file."""
    if name.suffix.lower() in (".skops", *_PICKLES, *_LIBRARIES) or not has_extra("vision"):
        return False
    if len(name.parts) == 1:
        return bool(import_module("timm").is_model(name.name))
    return len(name.parts) == 2 and not name.parent.exists()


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
        # timm's training script keeps its command line in the checkpoint. It is plain data.
        with torch.serialization.safe_globals([Namespace]):
            state: Any = (
                load_file(weights) if safe else torch.load(weights, map_location="cpu", weights_only=True)
            )
        # As timm itself does, the averaged weights go first.
        parts = (state.get(key) for key in ("state_dict_ema", "model_ema", "state_dict", "model"))
        state = timm.models.clean_state_dict(next((part for part in parts if isinstance(part, dict)), state))
        layers: Any = timm.models.get_pretrained_cfg(architecture)
        outputs, channels = (
            state[f"{layer}.weight"].shape for layer in (layers.classifier, layers.first_conv)
        )
        model = timm.create_model(architecture, num_classes=outputs[0], in_chans=channels[1])
        model.load_state_dict(state)
    return model.eval()
