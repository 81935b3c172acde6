"""What the rest of the package needs from a vision model, whichever library runs it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from math import prod
from typing import Any

import torch

from elsewise.errors import ElsewiseError
from elsewise.images.models.devices import values_per_batch
from elsewise.images.models.layer_pairs import JOIN, names_in, packed
from elsewise.images.models.layers import (
    Layer,
    Traced,
    candidate_layers,
    find_layers,
    layout_of_cube,
    named_layer,
    with_corner_changed,
)


class Network(ABC):
    """Batches are images x channels x height x width, and so are maps, which are float32 on the CPU."""

    layer: str
    """The layer whose maps are read."""
    candidates: tuple[Layer, ...]
    """The layers that are worth reading, latest first."""
    batch_values: int
    """How many input values it runs best at once."""

    @property
    @abstractmethod
    def device(self) -> torch.device: ...

    @abstractmethod
    def outputs(self, batch: torch.Tensor, names: Sequence[str]) -> tuple[dict[str, torch.Tensor], Any]:
        """What these layers gave in one pass, and what the model returned."""

    @staticmethod
    @abstractmethod
    def digest(model: Any) -> str:
        """A checksum of a model's weights."""

    def run(self, batch: torch.Tensor) -> tuple[torch.Tensor, Any]:
        """The layer's maps, and what the model returned."""
        maps, said = self.run_layers(batch, [self.layer])
        return maps[self.layer], said

    def run_layers(self, batch: torch.Tensor, names: Sequence[str]) -> tuple[dict[str, torch.Tensor], Any]:
        """`run` for any of the candidates, or for none."""
        parts = {name: self.parts(name) for name in names}
        outputs, said = self.outputs(batch, self._outputs_for(names))
        return {
            name: packed(*(part.maps(outputs[part.output], batch.shape[2:]) for part in own))
            for name, own in parts.items()
        }, said

    def parts(self, layer: str) -> list[Layer]:
        """The layer of this name, or both of a pair."""
        return [self._layers[name] for name in names_in(layer, self._layers)]

    def grid(self, layer: str) -> tuple[int, int]:
        """The height and width of a layer's maps for the example."""
        return self.parts(layer)[-1].grid

    def at(self, layer: str) -> "Network":
        """The same network, read at another of its candidates."""
        other = copy(self)
        other.layer = layer
        return other

    def is_linear(self, scores: torch.Tensor) -> bool:
        """Whether these scores of the example came straight from a linear layer, so are no probabilities."""
        return any(torch.equal(scores.flatten().double(), own.flatten().double()) for own in self._linear)

    def _outputs_for(self, layers: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(part.output for layer in layers for part in self.parts(layer)))

    def _settle(
        self,
        traced: Sequence[Traced],
        said: Any,
        linear: Sequence[torch.Tensor],
        example: torch.Tensor,
        wanted: str | None,
        weight_bytes: int,
    ) -> None:
        """Choose the layers, from a pass of one `example`."""
        layers = find_layers(traced, 1, (example.shape[2], example.shape[3]))
        candidates = candidate_layers(layers, [tensor.numel() for tensor in tensors_in(said)])
        names = names_in(wanted or candidates[0].name, [layer.name for layer in layers])
        chosen = [named_layer(layers, name) for name in names]
        if chosen[0].is_class_token:
            raise ElsewiseError(
                f"{names[0]!r} is a class token, which has no place in the image. "
                f"Name patches before it, as in {chosen[0].output + JOIN + names[0]!r}.",
                parameter="layer",
            )
        self.layer, self.candidates, self._linear = JOIN.join(names), tuple(candidates), linear
        tokens = [layer.class_token() for layer in candidates if layer.extra_tokens]
        self._layers = self._with_layouts([*chosen, *candidates, *tokens], example)
        widest = max(prod(output.shape) for output in traced)
        self.batch_values = values_per_batch(widest / example.numel(), weight_bytes, self.device)

    def _with_layouts(self, layers: Sequence[Layer], example: torch.Tensor) -> dict[str, Layer]:
        known = {layer.name: layer for layer in layers}
        if cubes := [name for name, layer in known.items() if layer.layout == "either"]:
            before, after = (
                self.outputs(b, cubes)[0] for b in (example, with_corner_changed(example[0])[None])
            )
            known |= {n: replace(known[n], layout=layout_of_cube(after[n][0] - before[n][0])) for n in cubes}
        return known


def tensors_in(said: Any) -> Iterator[torch.Tensor]:
    """Those in a tensor, a tuple, a dict or a Hugging Face output."""
    if isinstance(said, torch.Tensor):
        yield said
    elif isinstance(said, Mapping | tuple | list):
        for part in said.values() if isinstance(said, Mapping) else said:
            yield from tensors_in(part)
    elif hasattr(said, "logits"):
        yield from tensors_in(said.logits)
