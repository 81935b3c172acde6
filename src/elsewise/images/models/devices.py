"""Where a network runs, at what precision, and how much of a batch fits there."""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import torch
from torch import nn

from elsewise.errors import Argument, ElsewiseError

_Made = TypeVar("_Made")

_OUT_OF_MEMORY = re.compile(
    r"out of memory|not enough memory|(can.t|failed to) allocate|bad.alloc", re.IGNORECASE
)
_CPU_BYTES, _GPU_BYTES = 16 * 2**20, 512 * 2**20
"""For one layer's output. On a CPU, larger blocks are slower: each comes afresh from the operating system."""


def choose_device(wanted: str | None = None) -> torch.device:
    """The device that is asked for, or else a GPU where there is one."""
    if wanted is None:
        wanted = (
            "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        )
    try:
        return torch.empty(0, device=wanted).device
    # Each kind of missing device is reported in its own way.
    except Exception as error:
        raise ElsewiseError(
            Argument.given("device", wanted), ' is not available here. Leave it out, or name "cpu".'
        ) from error


def values_per_batch(expansion: float, weight_bytes: int, device: torch.device) -> int:
    """How many input values to run at once, where the widest layer has `expansion` values for each."""
    # Every batch reads all the weights, so a heavy model needs large batches in any case.
    room = max(_CPU_BYTES if device.type == "cpu" else _GPU_BYTES, weight_bytes // 4)
    return int(room / 4 / max(expansion, 1))


def weight_bytes(module: nn.Module) -> int:
    return sum(weights.nbytes for weights in module.parameters())


def in_pieces(run: Callable[[torch.Tensor], _Made], batch: torch.Tensor) -> list[_Made]:
    """The result for a batch or, where the memory runs out, those for its halves."""
    try:
        return [run(batch)]
    # Each allocator has its own words for it, and only CUDA's has an error class.
    except Exception as error:
        if len(batch) == 1 or not (isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error))):
            raise
    return [result for half in batch.tensor_split(2) for result in in_pieces(run, half)]


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Left alone, CUDA rounds the inputs of a float32 convolution to 10 bits."""
    if device.type != "cuda":
        yield
        return
    # Newer releases of torch have a new switch, and refuse to read the old one once the new one was used.
    newer = getattr(torch.backends.cudnn, "conv", None)
    owner, switch, off = (
        (newer, "fp32_precision", "ieee") if newer else (torch.backends.cudnn, "allow_tf32", False)
    )
    before = getattr(owner, switch)
    setattr(owner, switch, off)
    try:
        yield
    finally:
        setattr(owner, switch, before)


def training_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 where the hardware has it. Elsewhere it is emulated, and many times slower."""
    return torch.autocast(device.type, torch.bfloat16) if _has_bfloat16(device) else nullcontext()


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    # Older releases of torch have no public way to ask.
    abilities: Any = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and bool(abilities.get("avx512_bf16") or abilities.get("amx_bf16"))
