"""The colours of classes, in the pages and in the figures."""

from collections.abc import Sequence
from typing import Any

# After Okabe and Ito, whose colours stay apart for colour-blind readers. Classes are always named too.
_PALETTE = ("#2a7cc0", "#e8820c", "#009e73", "#cc79a7", "#56b4e9", "#8566b5", "#c9b400", "#8a8a8a")


def colour(classes: Sequence[Any] | None, outcome: Any) -> str:
    """A class's colour; for a regression, blue."""
    return _PALETTE[0 if classes is None else classes.index(outcome) % len(_PALETTE)]
