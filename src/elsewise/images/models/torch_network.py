"""The user's torch module, read through hooks and left exactly as it was."""

import hashlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from itertools import chain
from threading import RLock
from typing import Any

import torch
from torch import nn

from elsewise.errors import ElsewiseError
from elsewise.eval_mode import eval_mode
from elsewise.images.models import devices
from elsewise.images.models.network import Layer, choose_layer, expansion

_ONE_AT_A_TIME = RLock()
"""Hooks and modes belong to the module, so passes from two threads would get each other's maps."""


class TorchNetwork:
    """A module that runs twice in one pass has two layers: "relu" and "relu#2"."""

    def __init__(
        self,
        module: nn.Module,
        example: torch.Tensor,
        layer: str | nn.Module | None,
        device: torch.device | None = None,
    ) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            raise ElsewiseError("TorchScript hides its layers. Pass the original module, or an ONNX file.")
        if isinstance(layer, nn.Module):
            layer = next((name for name, part in module.named_modules() if part is layer), repr(layer))
        self._module = module
        steps, scores, self.gives_logits = self._trace(example)
        self.layer = choose_layer(steps, scores.shape[1], layer)
        if device and self.device.type == "cpu" and device != self.device:
            self._try_on(device, example, scores)
        self.batch_values = devices.values_per_batch(
            expansion(steps, example), devices.weight_bytes(module), self.device
        )

    @property
    def device(self) -> torch.device:
        return self._like.device

    def run(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The layer's maps and the raw output."""
        maps = []

        def keep(name: str, _: nn.Module, output: torch.Tensor) -> None:
            if name == self.layer:
                # A copy, because the next step may overwrite its input.
                maps.append(output.to("cpu", torch.float32, copy=True))

        owner = self.layer.partition("#")[0]
        with _watching({owner: self._module.get_submodule(owner)}, keep):
            output = self._forward(batch)
        return maps[0], output

    @staticmethod
    def digest(model: Any) -> str:
        """A checksum of the weights, the same on every device."""
        checksum = hashlib.sha256()
        for tensor in model.state_dict().values():
            if isinstance(tensor, torch.Tensor):
                checksum.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        return checksum.hexdigest()

    @property
    def _like(self) -> torch.Tensor:
        """A tensor with the module's device and precision."""
        tensors = chain(self._module.parameters(), self._module.buffers())
        return next((tensor for tensor in tensors if tensor.is_floating_point()), torch.zeros(()))

    def _try_on(self, device: torch.device, example: torch.Tensor, scores: torch.Tensor) -> None:
        """Go on with a copy on `device`, if it runs there and gives the same scores."""
        original = self._module
        try:
            self._module = deepcopy(original).to(device)
            torch.testing.assert_close(self._forward(example), scores, rtol=1e-3, atol=1e-3)
        # The user's own code may raise anything.
        except Exception as error:
            self._module, cause = original, str(error).partition("\n")[0]
            warnings.warn(f"The model stays on the CPU, since it fails on {device}: {cause}", stacklevel=5)

    def _forward(self, batch: torch.Tensor) -> torch.Tensor:
        like = self._like
        with eval_mode(self._module), torch.no_grad(), devices.full_precision(like.device):
            # A copy, because the model may overwrite its input.
            output = self._module(batch.to(like.device, like.dtype, copy=True).contiguous())
        scores = _first_tensor(output)
        if scores is None or scores.numel() % len(batch) or scores.shape[2:].numel() > 1:
            found = type(output).__name__ if scores is None else f"tensor of shape {tuple(scores.shape)}"
            raise ElsewiseError(
                f"The model returned a {found}. Wrap it to return one row of scores per image."
            )
        return scores.reshape(len(batch), -1).to("cpu", torch.float32)

    def _trace(self, example: torch.Tensor) -> tuple[list[Layer], torch.Tensor, bool]:
        """Every output with maps in a real pass, the scores, and whether they are logits."""
        steps: list[Layer] = []
        pooled: list[torch.Tensor] = []
        linear: list[torch.Tensor] = []

        def note(name: str, part: nn.Module, output: torch.Tensor) -> None:
            if isinstance(part, nn.Linear | nn.Conv2d):
                linear[:] = [output.flatten().to("cpu", torch.float32, copy=True)]
            if output.ndim != 4:
                return
            if "pool" in type(part).__name__.lower():
                pooled.append(output)
            # A container that ends in a pooling hands on the very same tensor.
            pools = any(output is other for other in pooled)
            steps.append(Layer(name, tuple(output.shape[1:]), isinstance(part, nn.Conv2d), pools))

        with _watching({name: part for name, part in self._module.named_modules() if name}, note):
            scores = self._forward(example)
        return steps, scores, bool(linear) and torch.equal(linear[0], scores.flatten())


@contextmanager
def _watching(
    modules: Mapping[str, nn.Module], see: Callable[[str, nn.Module, torch.Tensor], None]
) -> Iterator[None]:
    calls: Counter[str] = Counter()

    def hook(name: str, part: nn.Module, _: object, output: object) -> None:
        calls[name] += 1
        if (tensor := _first_tensor(output)) is not None:
            see(name if calls[name] == 1 else f"{name}#{calls[name]}", part, tensor)

    with _ONE_AT_A_TIME, ExitStack() as hooks:
        for name, part in modules.items():
            hooks.enter_context(part.register_forward_hook(partial(hook, name)))
        yield


def _first_tensor(output: Any) -> torch.Tensor | None:
    """The scores in a tensor, a tuple, a dict or a Hugging Face output."""
    output = getattr(output, "logits", output)
    if isinstance(output, Mapping):
        output = output.get("logits", list(output.values()))
    if isinstance(output, tuple | list) and output:
        return _first_tensor(output[0])
    return output if isinstance(output, torch.Tensor) else None
