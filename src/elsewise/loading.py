"""Open whatever `save` wrote."""

from importlib import import_module
from inspect import signature
from typing import Any

from elsewise import store
from elsewise.errors import ElsewiseError, as_bad_input, listed

# Each module has `restore(saved, **given)`. They load on demand, because the image half needs torch.
_RESTORERS = {"table": "tables.explainer", "images": "images.explainer", "network": "images.explainer"}


def load(
    folder: store.AnyPath,
    *,
    model: Any = None,
    preprocess: Any = None,
    loader: Any = None,
    policy: Any = None,
    threshold: float | None = None,
) -> Any:
    """Open a saved explainer or fine-tuned network.

    Saved folders hold no code, so pass back what cannot be stored: your `model`, your own CNN's
    `preprocess` and `loader`, and a table's `policy` if it has functions in it. A `threshold`
    replaces a table explainer's cut-off.
    """
    saved = store.load(folder)
    if saved.kind not in _RESTORERS:
        raise ElsewiseError(f"{folder} holds a {saved.kind!r}, which is unknown here. Upgrade elsewise.")
    restore = import_module(f"elsewise.{_RESTORERS[saved.kind]}").restore
    options = {
        "model": model,
        "preprocess": preprocess,
        "loader": loader,
        "policy": policy,
        "threshold": threshold,
    }
    given = {name: value for name, value in options.items() if value is not None}
    if needless := sorted(given.keys() - signature(restore).parameters.keys()):
        raise ElsewiseError(f"{folder} is of the kind {saved.kind!r}. Leave out {listed(needless)}.")
    with as_bad_input(f"{folder} is damaged", store.RESTORE):
        return restore(saved, **given)
