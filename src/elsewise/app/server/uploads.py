"""An uploaded file, for readers that take a path."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import UploadFile


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes

    @classmethod
    async def of(cls, file: UploadFile) -> "Upload":
        return cls(file.filename or "upload", await file.read())

    @contextmanager
    def as_file(self) -> Iterator[Path]:
        """Readers go by the ending, so that much of the name is kept. The file is gone afterwards."""
        ending = "".join(re.findall(r"\.[A-Za-z0-9]{1,8}", self.name)[-2:])
        with TemporaryDirectory() as folder:
            (path := Path(folder, "upload" + ending)).write_bytes(self.content)
            yield path
