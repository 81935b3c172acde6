"""A text file, line by line, in the encoding given or detected."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from elsewise.errors import ElsewiseError

_log = logging.getLogger(__name__)

# What Excel writes. Given more to choose from, a file with one "ü" in it can pass for Chinese.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_SAMPLE_BYTES = 1 << 20


class TextFile:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        self.path, self._codec = path, encoding or _detected(path)

    def __iter__(self) -> Iterator[str]:
        try:
            with self.path.open(encoding=self._codec, newline="") as file:
                for line in file:
                    yield line.removeprefix("\ufeff").replace("\0", "")
        except (UnicodeError, LookupError) as error:
            raise ElsewiseError(
                f"{self.path} is not {self._codec} text. Save it as UTF-8, or give --encoding."
            ) from error


def _detected(path: Path) -> str:
    # Plain ASCII says nothing about the rest, and the first "ü" can be a million lines down.
    with path.open("rb") as file:
        sample = b""
        for sample in iter(partial(file.read, _SAMPLE_BYTES), b""):
            if not sample.isascii():
                break
    if sample.isascii() and b"\0" not in sample:
        return "utf-8"
    import chardet

    codec = (
        chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    )
    if not (sample.isascii() or codec.lower().startswith("utf")):
        _log.warning(f"{path} was read as {codec}. If its text looks wrong, give --encoding.")
    return codec
