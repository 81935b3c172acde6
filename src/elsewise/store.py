"""Versioned saving and loading, whole or not at all."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fsync
from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import BaseModel, StringConstraints, ValidationError

from elsewise.errors import ElsewiseError

FORMAT = 1
MANIFEST = "elsewise.json"

AnyPath: TypeAlias = str | PathLike[str]


class _Manifest(BaseModel):
    format: int
    kind: str
    sha256: dict[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")], str]


@dataclass(frozen=True)
class Saved:
    """The checked contents of a saved folder."""

    kind: str
    files: Mapping[str, bytes]


def write_file(path: AnyPath, content: str | bytes) -> None:
    """Write one file. A failure or a kill leaves what was there before."""
    with _draft_of(Path(path)) as draft:
        _write(draft, content)
        draft.replace(path)


def written(text: str, path: AnyPath | None) -> str:
    """The text, which also goes to `path` if there is one."""
    if path is not None:
        write_file(path, text)
    return text


def save(folder: AnyPath, kind: str, files: Mapping[str, bytes]) -> None:
    """Write a folder of files with their checksums. Only an earlier save is ever replaced."""
    check_replaceable(folder)
    folder = Path(folder).resolve()
    manifest = _Manifest(format=FORMAT, kind=kind, sha256={name: _digest(files[name]) for name in files})
    with _draft_of(folder) as draft:
        draft.mkdir()
        for name, content in files.items():
            _write(draft / name, content)
        _write(draft / MANIFEST, manifest.model_dump_json(indent=2))
        _swap(draft, folder)


def load(folder: AnyPath) -> Saved:
    """Read a saved folder, refusing one that is incomplete, altered or from a later release."""
    folder = Path(folder)
    manifest = _manifest(folder)
    if manifest.format > FORMAT:
        raise ElsewiseError(
            f"{folder} has format {manifest.format}, and this release reads up to {FORMAT}. Upgrade elsewise."
        )
    files = {name: (folder / name).read_bytes() for name in manifest.sha256 if (folder / name).is_file()}
    for name, digest in manifest.sha256.items():
        if name not in files or _digest(files[name]) != digest:
            raise ElsewiseError(f"{folder / name} is missing or was altered. Restore it or save again.")
    return Saved(manifest.kind, files)


def check_replaceable(folder: AnyPath) -> None:
    """Refuse a destination that holds anything which `save` did not write."""
    folder = Path(folder)
    if not folder.exists():
        return
    ours = {MANIFEST, *_manifest(folder).sha256} if (folder / MANIFEST).is_file() else set()
    if not folder.is_dir() or any(entry.name not in ours for entry in folder.iterdir()):
        raise ElsewiseError(f"{folder} holds other files, which saving would replace. Name a new folder.")


def _manifest(folder: Path) -> _Manifest:
    if not (folder / MANIFEST).is_file():
        raise ElsewiseError(f"{folder} has no {MANIFEST}. Name a folder that elsewise saved.")
    try:
        return _Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except ValidationError as error:
        raise ElsewiseError(f"{folder / MANIFEST} is damaged. Restore it or save again.") from error


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A name beside `path`, hence on its file system, so that the final rename is atomic."""
    draft = path.parent / f".{path.name}.{uuid.uuid4().hex[:8]}.draft"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
        finally:
            if draft.is_dir():
                shutil.rmtree(draft)
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise ElsewiseError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error


def _swap(draft: Path, folder: Path) -> None:
    # A folder cannot be renamed over a full one, so the earlier save steps aside until the new one is in.
    earlier = draft.with_suffix(".earlier")
    if folder.exists():
        folder.rename(earlier)
    try:
        draft.rename(folder)
    finally:
        if earlier.exists() and not folder.exists():
            earlier.rename(folder)
    shutil.rmtree(earlier, ignore_errors=True)


def _write(path: Path, content: str | bytes) -> None:
    with path.open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.flush()
        fsync(file.fileno())


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
