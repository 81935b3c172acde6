"""Open whatever `save` wrote."""

from importlib import import_module
from typing import Any

from elsewise import store
from elsewise.errors import ElsewiseError

# Each module has `restore(saved, **given)`. They load on demand, because the image half needs torch.
_RESTORERS = {"table": "tables.saving", "images": "images.saving", "network": "images.saving"}


def load(folder: store.AnyPath, **given: Any) -> Any:
    """Open a saved explainer or fine-tuned network.

    Saved folders hold no code, so pass back what cannot be stored: `model=`, and for your own CNN
    `preprocess=`.
    """
    saved = store.load(folder)
    if saved.kind not in _RESTORERS:
        raise ElsewiseError(f"{folder} holds a {saved.kind!r}, which is unknown here. Upgrade elsewise.")
    return import_module(f"elsewise.{_RESTORERS[saved.kind]}").restore(saved, **given)
