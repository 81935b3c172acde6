"""The network that `finetune` returns: a timm backbone's convolutions, and a linear head on their maps."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import accumulate, product
from typing import Any, Literal

import torch
from pydantic import BaseModel
from safetensors.torch import load, save
from torch import nn

from elsewise import store
from elsewise.errors import ElsewiseError
from elsewise.eval_mode import eval_mode
from elsewise.images.data.preprocessing import Preprocess
from elsewise.images.models.hub import from_timm

_OUTPUT_STRIDES = None, 16, 8
_ACTIVATIONS = "relu", "relu6", "leaky_relu", "elu", "gelu", "silu", "mish", "hard_swish", "tanh"
_SAME = 5e-3
"""Two devices differ by about this share of the maps, and two architectures by far more."""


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
    levels: dict[str, tuple[float, float]] = {}
    """The scale on which deep files were read in training."""
    options: dict[Literal["output_stride", "act_layer"], int | str] = {}
    """What timm needs beside the name to build this backbone."""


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
        example = self.example()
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

    def example(self) -> torch.Tensor:
        """A fixed batch of one, with values of both signs."""
        size, channels = self.preprocess.size, len(self.preprocess.mean)
        return torch.linspace(-1, 1, channels * size * size).reshape(1, channels, size, size)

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
        record = self._record_that_rebuilds(weights)
        return {"network.json": record.model_dump_json().encode(), "network.safetensors": save(weights)}

    @classmethod
    def from_files(cls, files: Any) -> "TunedNetwork":
        """The reverse of `files`."""
        return cls._built(
            Record.model_validate_json(files["network.json"]), load(files["network.safetensors"])
        )

    @classmethod
    def _built(cls, record: Record, weights: dict[str, torch.Tensor]) -> "TunedNetwork":
        options: Any = {**record.options, **({"in_chans": 1} if len(record.preprocess.mean) == 1 else {})}
        # Building layers draws random weights, which must not move the user's generator.
        with torch.random.fork_rng(devices=[]):
            network = cls(from_timm(record.backbone, pretrained=False, **options), record)
        network.load_state_dict(weights)
        return network

    def _record_that_rebuilds(self, weights: dict[str, torch.Tensor]) -> Record:
        """A timm model does not remember its options, and weights fit any stride or activation."""
        kinds = {type(part).__name__.lower() for part in self.stages.modules()}
        activations = [name for name in _ACTIVATIONS if name.replace("_", "") in kinds]
        with torch.no_grad(), eval_mode(self):
            wanted = self.stages(self.example().to(self.device)).cpu()
        for activation, stride in product([None, *activations], _OUTPUT_STRIDES):
            options = {"act_layer": activation, "output_stride": stride}
            record = self.record.model_copy(update={"options": {k: v for k, v in options.items() if v}})
            with suppress(AssertionError, RuntimeError, TypeError, ValueError), torch.no_grad():
                maps = self._built(record, weights).stages(self.example())
                if maps.shape == wanted.shape and (maps - wanted).norm() <= _SAME * wanted.norm():
                    return record
        raise ElsewiseError(
            f"This network differs from timm's {self.record.backbone} in more than its output stride and its "
            "activation, so it would not load as it is. Keep it with torch.save, or train a plain backbone."
        )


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
