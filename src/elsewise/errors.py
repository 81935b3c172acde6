"""The one error that users meet, and helpers for wording it."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class ElsewiseError(ValueError):
    """Input that elsewise cannot use. The message is one line: the value, the cause and the fix."""


def listed(values: Iterable[object], most: int = 8) -> str:
    """The first few values, quoted, with a count of the rest."""
    names = [repr(value) for value in values]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the known name nearest to a misspelt one, or else lists them."""
    choices = list(known)
    spellings = {str(choice).casefold(): choice for choice in choices}
    if nearest := get_close_matches(str(name).casefold(), spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]!r}?"
    return f"Choose from {listed(choices)}."


def require_extra(extra: str, *modules: str) -> None:
    """Name the command that installs an extra, if one of its modules is absent."""
    for module in modules:
        if find_spec(module) is None:
            raise ElsewiseError(
                f"This needs {module}, which is not installed. "
                f'In the elsewise source folder, run: pip install ".[{extra}]"'
            )
