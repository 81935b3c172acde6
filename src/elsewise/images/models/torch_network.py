"""The user's torch module, read through hooks and left exactly as it was."""

import hashlib
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from functools import partial
from itertools import chain
from math import inf
from threading import RLock
from typing import Any

import torch
from torch import nn

from elsewise.errors import ElsewiseError
from elsewise.eval_mode import eval_mode
from elsewise.images.models import devices
from elsewise.images.models.layers import Kind, Traced
from elsewise.images.models.network import Network, tensors_in

_FULL = 0.6
"""A batch counts as full from this share of the best size."""
_ONE_AT_A_TIME = RLock()
"""Hooks and modes belong to the module, so passes from two threads would get each other's maps."""


class TorchNetwork(Network):
    """A module that runs twice in one pass has two layers: "relu" and "relu#2"."""

    def __init__(
        self,
        module: nn.Module,
        example: torch.Tensor,
        layer: str | nn.Module | None,
        device: torch.device | None = None,
        channels_last: bool = False,
    ) -> None:
        """With `channels_last`, the module takes images x height x width x channels."""
        self._module, self._channels_last, example = unwrapped(module), channels_last, example[:1]
        if isinstance(self._module, torch.jit.ScriptModule):
            raise ElsewiseError("TorchScript hides its layers. Pass the original module, or an ONNX file.")
        if isinstance(layer, nn.Module):
            layer = next((name for name, part in self._module.named_modules() if part is layer), repr(layer))
        elif layer and self._module is not module:
            layer = re.sub(r"^(module\.|_orig_mod\.)+", "", layer)
        self._full_batch = inf
        """From this many values on, a batch has its channels last in memory."""
        if device and self.device.type == "cpu" and device != self.device:
            self._try_on(device, example)
        traced, said, linear = self._trace(example)
        self._settle(traced, said, linear, example, layer, devices.weight_bytes(module))
        if self.device.type == "cpu" and not channels_last:
            self._try_channels_last(example, said)

    @property
    def device(self) -> torch.device:
        return self._like.device

    def outputs(self, batch: torch.Tensor, names: Sequence[str]) -> tuple[dict[str, torch.Tensor], Any]:
        kept = {}

        def keep(name: str, _: nn.Module, output: torch.Tensor) -> None:
            if name in names:
                kept[name] = _copied(output)

        owners = {name.partition("#")[0] for name in names}
        with _watching({owner: self._module.get_submodule(owner) for owner in owners}, keep):
            return kept, self._forward(batch)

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

    def _try_on(self, device: torch.device, example: torch.Tensor) -> None:
        """Go on with a copy on `device`, if it runs there and gives the same scores."""
        original, scores = self._module, list(tensors_in(self._forward(example)))
        try:
            self._module = deepcopy(original).to(device)
            moved = [tensor.cpu() for tensor in tensors_in(self._forward(example))]
            torch.testing.assert_close(moved, scores, rtol=1e-3, atol=1e-3)
        # The user's own code may raise anything.
        except Exception as error:
            self._module, cause = original, str(error).partition("\n")[0]
            warnings.warn(f"The model stays on the CPU, since it fails on {device}: {cause}", stacklevel=5)

    def _try_channels_last(self, example: torch.Tensor, said: Any) -> None:
        """Convolutions are up to a quarter faster so, in a batch that repays turning their weights."""
        self._full_batch = 0
        try:
            torch.testing.assert_close(
                [*tensors_in(self._forward(example))], [*tensors_in(said)], rtol=1e-4, atol=1e-4
            )
            self._full_batch = _FULL * self.batch_values
        # A model that calls `view` on its maps cannot take them.
        except Exception:
            self._full_batch = inf

    def _forward(self, batch: torch.Tensor) -> Any:
        like = self._like
        # A model that takes whole numbers scales them itself, and may tell by their type whether to.
        dtype = like.dtype if batch.is_floating_point() else batch.dtype
        # A copy, because the model may overwrite its input.
        batch = (batch.permute(0, 2, 3, 1) if self._channels_last else batch).to(
            like.device, dtype, copy=True
        )
        with (
            _hookable(self._module),
            eval_mode(self._module),
            torch.no_grad(),
            devices.full_precision(like.device),
        ):
            order = torch.channels_last if batch.numel() >= self._full_batch else torch.contiguous_format
            return self._module(batch.contiguous(memory_format=order))

    def _trace(self, example: torch.Tensor) -> tuple[list[Traced], Any, list[torch.Tensor]]:
        """Every module's output in a real pass, the model's, and the flat ones of linear layers."""
        traced: list[Traced] = []
        pooled: list[torch.Tensor] = []
        linear: list[torch.Tensor] = []

        def note(name: str, part: nn.Module, output: torch.Tensor) -> None:
            # A container that ends in a pooling hands on the very same tensor.
            kind = "pool" if any(output is other for other in pooled) else _kind(part)
            if kind == "pool":
                pooled.append(output)
            if kind in ("linear", "convolution") and output.squeeze().ndim < 2:
                linear.append(output.to("cpu", copy=True))
            traced.append(Traced(name, tuple(output.shape), kind))

        with _watching({name: part for name, part in self._module.named_modules() if name}, note):
            return traced, self._forward(example), linear


def unwrapped(model: Any) -> Any:
    """The module inside `torch.compile` or a data-parallel wrapper, whose attributes those would hide."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if "_orig_mod" in getattr(model, "_modules", ()) else model


def _kind(part: nn.Module) -> Kind:
    if isinstance(part, nn.Conv2d | nn.Linear):
        return "convolution" if isinstance(part, nn.Conv2d) else "linear"
    name = type(part).__name__.lower()
    return "pool" if "pool" in name else "norm" if "norm" in name else "other"


def _copied(output: torch.Tensor) -> torch.Tensor:
    """The next step may overwrite its input."""
    return output.to("cpu", torch.float32, copy=True)


@contextmanager
def _hookable(module: nn.Module) -> Iterator[None]:
    """Compiled code never calls a later hook, and replicas on several GPUs would each call it for a part."""
    parallel = {part: part.device_ids for part in module.modules() if isinstance(part, nn.DataParallel)}
    try:
        for part in parallel:
            part.device_ids = part.device_ids[:1]
        with torch.compiler.set_stance("force_eager"):
            yield
    finally:
        for part, device_ids in parallel.items():
            part.device_ids = device_ids


@contextmanager
def _watching(
    modules: Mapping[str, nn.Module], see: Callable[[str, nn.Module, torch.Tensor], None]
) -> Iterator[None]:
    calls: Counter[str] = Counter()

    def hook(name: str, part: nn.Module, _: object, output: object) -> None:
        calls[name] += 1
        if (tensor := next(tensors_in(output), None)) is not None:
            see(name if calls[name] == 1 else f"{name}#{calls[name]}", part, tensor)

    with _ONE_AT_A_TIME, ExitStack() as hooks:
        for name, part in modules.items():
            hooks.enter_context(part.register_forward_hook(partial(hook, name)))
        yield
