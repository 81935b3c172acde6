"""A torch module in eval mode for a while. This needs no import of torch, so both halves can use it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def eval_mode(module: Any) -> Iterator[None]:
    """Afterwards each part has the mode that it had. `module.eval()` is avoided: a subclass may do more."""
    training = [part for part in module.modules() if part.training]
    try:
        for part in training:
            part.training = False
        yield
    finally:
        for part in training:
            part.training = True
