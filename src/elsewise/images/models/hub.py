"""Pretrained models by name, and what a model says of its own preprocessing and classes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

import timm
import torch
from PIL import Image
from timm.data.config import resolve_model_data_config
from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset
from timm.data.transforms_factory import create_transform
from torch import nn

from elsewise.errors import ElsewiseError, require, suggest
from elsewise.images.data.files import in_mode
from elsewise.images.data.pixels import Pixels
from elsewise.images.data.preprocessing import Preprocess, Transform

IMAGENET_GROUPS = {
    "bird": (*range(7, 25), *range(80, 101), *range(127, 147)),
    "cat": tuple(range(281, 286)),
    "dog": tuple(range(151, 269)),
}
"""The places of the birds, the domestic cats and the dog breeds among ImageNet's 1,000 classes."""

_HUB_NAME = re.compile(r"[\w-][\w.-]*(/[\w.-]+)?")
_FILE_ENDINGS = (".onnx", ".ort", ".pt", ".pth", ".safetensors", ".h5", ".keras")


def is_model_name(model: Any) -> bool:
    """Whether this stands for a timm or Hugging Face model, and not for a file."""
    if not isinstance(model, str) or Path(model).exists() or model.lower().endswith(_FILE_ENDINGS):
        return False
    return bool(_HUB_NAME.fullmatch(model))


def fetch(name: str) -> nn.Module:
    """A pretrained classifier from timm or, with an owner before its name, from Hugging Face."""
    # Building layers draws random weights, which must not move the user's generator.
    with torch.random.fork_rng(devices=[]):
        model = (
            _from_hugging_face(name)
            if "/" in name.removeprefix("timm/")
            else from_timm(name.removeprefix("timm/"))
        )
    model.hub_name = name
    return cast(nn.Module, model.eval())


def from_timm(name: str, pretrained: bool = True, **options: Any) -> Any:
    """A timm model by name."""
    if not timm.is_model(name) or ":" in name:
        raise ElsewiseError(f"timm has no model {name!r}. {suggest(name, timm.list_models(pretrained=True))}")
    try:
        return timm.create_model(name, pretrained=pretrained, **options)
    except (OSError, RuntimeError) as error:
        raise _unfetched(name, error) from error


def _from_hugging_face(name: str) -> Any:
    require("transformers", "transformers")
    from transformers import AutoImageProcessor, AutoModelForImageClassification

    try:
        model, report = AutoModelForImageClassification.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, output_loading_info=True
        )
        model.hub_processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise _unfetched(name, error) from error
    if report["missing_keys"]:
        raise headless(name)
    return model


def _unfetched(name: str, error: Exception) -> ElsewiseError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return ElsewiseError(
        f"Cannot fetch the weights of {name!r} ({cause}). Check the name and the connection to the model hub."
    )


def headless(name: str) -> ElsewiseError:
    return ElsewiseError(
        f"{name} gives an embedding and no classes. Train a head on it, and pass that model."
    )


def own_transform(model: Any) -> Transform | None:
    """The preprocessing that a fine-tuned network or a pretrained model brings."""
    if isinstance(carried := getattr(model, "preprocess", None), Preprocess):
        return carried
    if hasattr(model, "hub_processor"):
        return _InMode("RGB", model.hub_processor)
    if not getattr(model, "pretrained_cfg", None):
        return None
    config = resolve_model_data_config(model)  # type: ignore[no-untyped-call]
    config["mean"], config["std"] = channel_statistics(model)
    return _InMode("L" if len(config["mean"]) == 1 else "RGB", create_transform(**config))


def channel_statistics(model: Any) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """A timm model's means and deviations. For one channel, timm's own training takes their averages."""
    mean, std = (tuple(model.pretrained_cfg[name]) for name in ("mean", "std"))
    first = next((part for part in model.modules() if isinstance(part, nn.Conv2d)), None)
    grey = first is not None and first.in_channels == 1
    return ((sum(mean) / len(mean),), (sum(std) / len(std),)) if grey else (mean, std)


@dataclass(frozen=True)
class _InMode:
    """A model's own transform knows one mode, and a Dataset may give any."""

    mode: str
    transform: Transform

    def __call__(self, image: Any) -> Any:
        return (
            self.transform(in_mode(Pixels(image).picture, self.mode))
            if isinstance(image, Image.Image)
            else image
        )


def declared_classes(model: Any) -> list[Any]:
    """The names that a model carries for its outputs, if any."""
    declared = getattr(getattr(model, "config", None), "id2label", None) or {}
    names = [declared[key] for key in sorted(declared) if declared[key] != f"LABEL_{key}"]
    return list(getattr(model, "classes", ())) or (_brief(names) if len(names) == 1000 else names)


def pretrained_classes(model: Any) -> list[str]:
    """The names of the classes that a timm model was published with, if it still has that head."""
    config = getattr(model, "pretrained_cfg", None) or {}
    if names := config.get("label_names"):
        return list(names)
    kept = config.get("num_classes") == getattr(model, "num_classes", None)
    return imagenet_classes() if kept and infer_imagenet_subset(model) == "imagenet-1k" else []


@cache
def imagenet_classes() -> list[str]:
    return _brief(ImageNetInfo().label_descriptions())  # type: ignore[arg-type]


def _brief(descriptions: Sequence[str]) -> list[str]:
    """The first of each class's synonyms. The few that two classes share, such as "crane", get a number."""
    names = [description.partition(",")[0] for description in descriptions]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({at})" for at, name in enumerate(names)]
