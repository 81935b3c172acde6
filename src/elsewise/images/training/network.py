"""The network that `finetune` returns: a timm backbone's convolutions, and a linear head on their maps."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import Any

import timm
import torch
from pydantic import BaseModel
from safetensors.torch import load, save
from torch import nn

from elsewise import store
from elsewise.errors import ElsewiseError, suggest
from elsewise.images.data.preprocessing import Preprocess


class Record(BaseModel, frozen=True):
    """What a fine-tuned network remembers beside its weights."""

    backbone: str
    preprocess: Preprocess
    classes: list[Any]
    layers: int = 0
    """How many of the last convolutions were trained."""
    validation_accuracy: float | None = None
    seen: list[str] = []
    """Digests of the images and groups that it trained or validated on."""
    skipped: dict[str, str] = {}


class Kept(nn.Module):
    """Zeroes the maps that a budget dropped, so that the others keep their numbers."""

    mask: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("mask", torch.ones(channels))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        return maps * self.mask[:, None, None]


class Head(nn.Module):
    """Pool each map, standardise the results, and weigh them."""

    centre: torch.Tensor
    spread: torch.Tensor

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(channels))
        self.register_buffer("spread", torch.ones(channels))
        self.linear = nn.Linear(channels, classes)

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        logits: torch.Tensor = self.linear(self.standardised(maps))
        return logits

    def standardised(self, maps: torch.Tensor) -> torch.Tensor:
        """What the linear layer reads."""
        return (pooled(maps) - self.centre) / self.spread


def pooled(maps: torch.Tensor) -> torch.Tensor:
    """Each map's signed root mean square. A plain mean would dilute a small cause."""
    high, low = (torch.linalg.vector_norm(side.relu(), dim=(2, 3)) for side in (maps, -maps))
    return torch.as_tensor((high - low) / (maps.shape[2] * maps.shape[3]) ** 0.5)


class TunedNetwork(nn.Module):
    """A classifier that carries its classes, its preprocessing and a memory of its training images."""

    def __init__(self, backbone: Any, record: Record) -> None:
        super().__init__()
        self.record = record
        size = record.preprocess.size
        example = torch.linspace(-1, 1, 3 * size * size).reshape(1, 3, size, size)
        self.stages = stages_of(backbone.eval(), example, record.backbone).requires_grad_(False)
        # Convolutions run fastest with the channels last, and would else convert their weights each time.
        self.stages.to(memory_format=torch.channels_last)
        outputs = list(accumulate(self.stages, lambda value, stage: stage(value), initial=example))
        self.expansion = max(output.numel() for output in outputs) / example.numel()
        channels = outputs[-1].shape[1]
        self.kept = Kept(channels)
        self.head = Head(channels, len(record.classes))
        self.eval()

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        """Logits, one column per class."""
        maps = self.stages(batch.contiguous(memory_format=torch.channels_last))
        logits: torch.Tensor = self.head(self.kept(maps))
        return logits

    @property
    def device(self) -> torch.device:
        return self.kept.mask.device

    @property
    def classes(self) -> list[Any]:
        return list(self.record.classes)

    @property
    def preprocess(self) -> Preprocess:
        return self.record.preprocess

    @property
    def skipped(self) -> dict[str, str]:
        """Unreadable training files, each with its cause."""
        return dict(self.record.skipped)

    @property
    def maps(self) -> list[int]:
        """The numbers of the last layer's maps that the head reads."""
        return self.kept.mask.nonzero().flatten().tolist()

    def __repr__(self) -> str:
        record = self.record
        return (
            f"{record.backbone} at {record.preprocess.size} px for {', '.join(map(str, record.classes))}: "
            f"last {record.layers} convolution(s) tuned, {len(self.maps)} maps, "
            f"{record.validation_accuracy or 0:.1%} right on validation"
        )

    def save(self, folder: store.AnyPath) -> None:
        """Write JSON and safetensors. `elsewise.load(folder)` opens them without the model hub."""
        store.save(folder, "network", self.files())

    def files(self) -> dict[str, bytes]:
        """What `save` writes."""
        weights = {name: tensor.cpu().contiguous() for name, tensor in self.state_dict().items()}
        return {"network.json": self.record.model_dump_json().encode(), "network.safetensors": save(weights)}

    @classmethod
    def from_files(cls, files: Any) -> "TunedNetwork":
        """The reverse of `files`."""
        record = Record.model_validate_json(files["network.json"])
        # Building layers draws random weights, which must not move the user's generator.
        with torch.random.fork_rng(devices=[]):
            network = cls(create_backbone(record.backbone, pretrained=False), record)
        network.load_state_dict(load(files["network.safetensors"]))
        return network


def create_backbone(name: str, pretrained: bool) -> Any:
    """A timm model by name."""
    if not timm.is_model(name) or ":" in name:
        raise ElsewiseError(f"timm has no model {name!r}. {suggest(name, timm.list_models(pretrained=True))}")
    try:
        return timm.create_model(name, pretrained=pretrained)
    except (OSError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise ElsewiseError(
            f"Cannot fetch the weights of {name!r} ({cause}). "
            "Check the name and the connection to the model hub."
        ) from error


def stages_of(backbone: Any, example: torch.Tensor, name: str) -> nn.Sequential:
    """The backbone as a plain chain, so that it can be cut anywhere and its frozen part run once."""
    chain: list[nn.Module] = []
    try:
        with torch.no_grad(), ExitStack() as hooks:
            for stage in _flattened(list(backbone.children())):
                hooks.enter_context(stage.register_forward_hook(lambda part, *_: chain.append(part)))
            wanted = backbone.forward_features(example)
            hooks.close()
            value = nn.Sequential(*chain)(example)
    except (RuntimeError, AssertionError, TypeError, AttributeError) as error:
        raise ElsewiseError(_unsuitable(name, example)) from error
    if value.ndim != 4 or value.shape != wanted.shape or not torch.allclose(value, wanted, atol=1e-5):
        raise ElsewiseError(_unsuitable(name, example))
    # VGG ends in a pooling, which would only halve the maps' resolution.
    return nn.Sequential(*(chain[:-1] if isinstance(chain[-1], nn.MaxPool2d) else chain))


def _unsuitable(name: str, example: torch.Tensor) -> str:
    return (
        f"{name!r} does not run as a chain of convolutions at size={example.shape[-1]}. "
        "Choose a larger size, or a VGG, ResNet, MobileNet, EfficientNet or ConvNeXt."
    )


def _flattened(modules: Sequence[nn.Module]) -> Iterator[nn.Module]:
    for module in modules:
        if type(module) is nn.Sequential:
            yield from _flattened(list(module))
        else:
            yield module
