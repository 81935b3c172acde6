"""Versioned saving and loading, whole or not at all.

A save is written as a draft and counts from one rename on. A new folder is that draft. An existing folder
cannot be replaced in one step, so there the draft becomes a subfolder, whose files then move up one by one.
Until they all have, `load` prefers the subfolder's. So a kill at any moment leaves the old save or the new.
"""

import glob
import hashlib
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike, fsync
from pathlib import Path
from typing import Annotated, TypeAlias

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from elsewise.errors import ElsewiseError

FORMAT = 2
MANIFEST = "elsewise.json"
RESTORE = "Restore it from a copy, or save again under a new name."
_INCOMING = ".incoming"

AnyPath: TypeAlias = str | PathLike[str]


class _Manifest(BaseModel):
    format: Annotated[int, Field(ge=1)]
    kind: str
    sha256: dict[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")], str]


@dataclass(frozen=True)
class Saved:
    """The checked contents of a saved folder."""

    kind: str
    files: Mapping[str, bytes]


def write_file(path: AnyPath, content: str | bytes) -> None:
    """Write one file. A failure or a kill leaves what was there before."""
    with _explaining("write", path):
        target = Path(path).resolve()
        if target.exists() and not target.is_file():
            raise ElsewiseError(f"{path} is a folder or a device. Name a file.")
        with _draft_of(target) as draft:
            _write(draft, content, replacing=target)


def written(text: str, path: AnyPath | None) -> str:
    """The text, which also goes to `path` if there is one."""
    if path is not None:
        write_file(path, text)
    return text


def save(folder: AnyPath, kind: str, files: Mapping[str, bytes]) -> None:
    """Write a folder of files with their checksums. Only an earlier save is ever replaced."""
    check_replaceable(folder)
    manifest = _Manifest(format=FORMAT, kind=kind, sha256={name: _digest(files[name]) for name in files})
    with _explaining("write", folder):
        folder = Path(folder).resolve()
        _move_up(folder)
        target = folder / _INCOMING if folder.exists() else folder
        # A killed save leaves its draft, which may hold a copy of the user's data.
        for stale in target.parent.glob(f".{glob.escape(target.name)}.{'?' * 8}.draft"):
            shutil.rmtree(stale, ignore_errors=True)
        with _draft_of(target) as draft:
            draft.mkdir()
            for name, content in {**files, MANIFEST: manifest.model_dump_json(indent=2).encode()}.items():
                _write(draft / name, content, replacing=folder / name)
        _move_up(folder)


def load(folder: AnyPath) -> Saved:
    """Read a saved folder, refusing one that is incomplete, altered or from a later release."""
    folder = Path(folder)
    with _explaining("read", folder):
        manifest = _manifest(_newest(folder, MANIFEST))
        return Saved(manifest.kind, {n: _read(_newest(folder, n), d) for n, d in manifest.sha256.items()})


def kind_of(folder: AnyPath) -> str:
    """What a saved folder holds, without reading it all."""
    with _explaining("read", folder):
        return _manifest(_newest(Path(folder), MANIFEST)).kind


def check_replaceable(folder: AnyPath) -> None:
    """Refuse a destination that holds anything which `save` did not write. Hidden files just stay."""
    folder = Path(folder)
    with _explaining("write", folder):
        if not folder.exists():
            return
        ours = _names_in(folder) | _names_in(folder / _INCOMING)
        if not folder.is_dir() or {entry.name for entry in folder.glob("[!.]*")} - ours:
            raise ElsewiseError(f"{folder} holds other files, which saving would replace. Name a new folder.")


def _manifest(path: Path) -> _Manifest:
    if not path.is_file():
        lack = f"has no {MANIFEST}" if path.parent.exists() else "does not exist"
        raise ElsewiseError(f"{path.parent} {lack}. Name a folder that elsewise saved.")
    try:
        manifest = _Manifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise ElsewiseError(f"{path} is damaged. {RESTORE}") from error
    if manifest.format > FORMAT:
        raise ElsewiseError(
            f"{path.parent} has format {manifest.format}, and this release reads up to {FORMAT}. "
            "Upgrade elsewise."
        )
    return manifest


def _names_in(folder: Path) -> set[str]:
    """The files that the folder's manifest claims."""
    return {MANIFEST, *_manifest(folder / MANIFEST).sha256} if (folder / MANIFEST).is_file() else set()


def _newest(folder: Path, name: str) -> Path:
    return incoming if (incoming := folder / _INCOMING / name).is_file() else folder / name


def _move_up(folder: Path) -> None:
    """Finish a save, be it this one or one that was killed."""
    incoming = folder / _INCOMING
    if names := _names_in(incoming):
        for name in _names_in(folder) - names:
            (folder / name).unlink(missing_ok=True)
        # The manifest goes last, since it is what says that there is more to do.
        for path in sorted(incoming.iterdir(), key=lambda path: path.name == MANIFEST):
            path.replace(folder / path.name)
    if incoming.is_dir():
        incoming.rmdir()


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A name that becomes `path` at the end. It is on the same file system, so that the rename is atomic."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


@contextmanager
def _explaining(action: str, path: AnyPath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ElsewiseError(
            f"Cannot {action} {path}: {error.strerror}. Mend that, or choose another place."
        ) from error


def _write(path: Path, content: str | bytes, replacing: Path) -> None:
    with path.open("wb") as file:
        # A file that its owner made private stays so.
        if replacing.exists():
            shutil.copymode(replacing, path)
        # A file's name, which a result may quote, need not be valid Unicode.
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
        file.flush()
        fsync(file.fileno())


def _read(path: Path, digest: str) -> bytes:
    if not path.is_file() or _digest(content := path.read_bytes()) != digest:
        raise ElsewiseError(f"{path} is missing or was altered. {RESTORE}")
    return content


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
