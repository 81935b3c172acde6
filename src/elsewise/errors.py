"""The one error that users meet, and helpers for wording it."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.util import find_spec
from typing import Any

_VISION = ("torch", "torchvision", "timm", "cv2", "skimage", "pydicom", "safetensors", "onnx")
_EXTRAS = {
    "vision": _VISION,
    "names": (*_VISION, "transformers", "sentencepiece"),
    "serve": ("fastapi", "uvicorn", "python_multipart", "fastapi_offline"),
    "cluster": ("distributed",),
}


@dataclass(frozen=True)
class Argument:
    """A parameter that a message names, with its value as text. Each interface spells it in its own way."""

    name: str
    value: str = ""

    @classmethod
    def given(cls, name: str, value: object) -> "Argument":
        return cls(name, repr(value))

    def __str__(self) -> str:
        return f"{self.name}={self.value}"


class ElsewiseError(ValueError):
    """Input that elsewise cannot use. The message is one line: the value, the cause and the fix."""

    def __init__(self, *parts: str | Argument, parameter: str | None = None) -> None:
        super().__init__("".join(map(str, parts)))
        self.parts = parts
        self.parameter = parameter or next((part.name for part in parts if isinstance(part, Argument)), None)
        """The parameter that the error is about, if it is about one."""

    def spelled(self, spell: Callable[[Argument], str]) -> str:
        """The message for an interface that has its own names for the parameters."""
        return "".join(part if isinstance(part, str) else spell(part) for part in self.parts)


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


def check_whole(value: Any, least: int, most: int, shown_as: str | Argument) -> None:
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise ElsewiseError(shown_as, f" must be a whole number from {least} to {most:,}.")


@contextmanager
def as_bad_input(what: str, fix: str = "") -> Iterator[None]:
    """Report any failure to read a file as bad input. Each library fails in its own way, and at length."""
    try:
        yield
    except ElsewiseError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise ElsewiseError(f"{what} ({type(error).__name__}: {cause}). {fix}".strip()) from error


def has_extra(extra: str) -> bool:
    return all(map(find_spec, _EXTRAS[extra]))


def require_extra(extra: str) -> None:
    """Name the command that installs an extra, if one of its modules is absent."""
    for module in _EXTRAS[extra]:
        require(module, f"elsewise[{extra}]")


def require(module: str, package: str) -> None:
    """Name the command that installs `package` beside elsewise, if its module is absent.

    Asked for an extra of a package that is already there, an installer keeps that copy, wherever it came
    from, and adds what the extra lists. So the command must name this very environment.
    """
    if find_spec(module) is not None:
        return
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    # An environment that uv made has no pip.
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    raise ElsewiseError(f'This needs {module}, which is not installed. Run: {installer} "{package}"')
