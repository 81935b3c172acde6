"""What the rest of the package needs from a CNN, whichever library runs it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Protocol

import torch

from elsewise.errors import ElsewiseError, suggest
from elsewise.images.data.preprocessing import stacked
from elsewise.images.models.devices import in_pieces


class Network(Protocol):
    """Batches are images x channels x height x width. Results are float32, on the CPU."""

    layer: str
    """The layer whose maps are read."""
    gives_logits: bool
    """True if the output comes straight from a linear layer. False leaves the question open."""
    batch_values: int
    """How many input values it runs best at once."""

    def __init__(
        self, model: Any, example: torch.Tensor, layer: Any, device: torch.device | None
    ) -> None: ...

    @property
    def device(self) -> torch.device: ...

    def run(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The layer's maps, and the raw output with one row per image."""

    @staticmethod
    def digest(model: Any) -> str:
        """A checksum of a model's weights."""


def run_in_batches(
    network: Network, inputs: Iterable[torch.Tensor]
) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """`Network.run` over any number of inputs."""
    for batch in stacked(inputs, network.batch_values):
        yield from in_pieces(network.run, batch)


@dataclass(frozen=True)
class Layer:
    """One layer's output in a forward pass. The shape is channels x height x width."""

    name: str
    shape: tuple[int, ...]
    convolves: bool = False
    pools: bool = False


def expansion(steps: Sequence[Layer], example: torch.Tensor) -> float:
    """How many values the widest layer has for each value of an input."""
    return max(prod(step.shape) for step in steps) / example[0].numel()


def choose_layer(steps: Sequence[Layer], outputs: int, wanted: str | None) -> str:
    """The layer that is asked for, or else the usual one."""
    if wanted and wanted not in (names := [step.name for step in steps]):
        raise ElsewiseError(f"No layer {wanted!r} gives maps in this model. {suggest(wanted, names[::-1])}")
    return wanted or _usual_layer(steps, outputs)


def _usual_layer(steps: Sequence[Layer], outputs: int) -> str:
    """The last layer at the resolution of the last convolution: after its activation and residual sum.

    A final convolution with one map per class is passed over, since its maps are only the classes again.
    """
    spatial = [step for step in steps if min(step.shape[1:]) > 1 and not step.pools]
    rich = [step for step in spatial if step.shape[0] != outputs]
    for candidates in (rich, spatial):
        convolutions = [step for step in candidates if step.convolves]
        if convolutions:
            return [step.name for step in candidates if step.shape[1:] == convolutions[-1].shape[1:]][-1]
    raise ElsewiseError("The model ran no 2-D convolution that gives a map. Pass a convolutional network.")
