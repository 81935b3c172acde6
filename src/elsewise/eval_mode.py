"""A torch module in eval mode for a while. This needs no import of torch, so both halves can use it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def eval_mode(module: Any) -> Iterator[None]:
    """Afterwards each part has the mode that it had. `module.eval()` is avoided: a subclass may do more."""
    modes = {part: part.training for part in module.modules()}
    try:
        for part in modes:
            part.training = False
        yield
    finally:
        for part, training in modes.items():
            part.training = training
