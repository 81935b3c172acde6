"""What the commands all do before and after their work."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeAlias

import cloudpickle

from elsewise.app.files.models import load_model
from elsewise.app.files.outputs import check_destinations
from elsewise.app.options import OutputOptions, Setup
from elsewise.app.terminal import remark
from elsewise.errors import ElsewiseError, require_extra

if TYPE_CHECKING:
    from elsewise import ImageExplainer, TableExplainer

Explainer: TypeAlias = "TableExplainer | ImageExplainer"

FORMATS = (".html", ".json", ".csv", ".parquet")
# How many cases are printed when all of them go to a file.
BESIDE_A_FILE = 3
_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})?\s*(?::|,|\.\.)\s*({_NUMBER})?")


@contextmanager
def prepared(setup: Setup, output: OutputOptions, formats: Sequence[str], data: Path) -> Iterator[Any]:
    """Check what is quick to check, load the model if one is named, and connect to any cluster."""
    for path in (data, setup.reference):
        if not path.exists():
            raise ElsewiseError(f"{path} does not exist. Name a table file or a folder of images.")
    check_destinations(output.files, formats, [data, *setup.inputs], output.save)
    options = setup.model
    model = (
        None
        if options.model is None
        else load_model(options.model, options.trust, options.weights, options.missing)
    )
    if setup.workers.cluster is None:
        yield model
        return
    require_extra("cluster")
    from elsewise.workers.cluster import connected

    with connected(setup.workers.cluster), _sending_own_code(setup):
        yield model


def require_model(model: Any) -> None:
    if model is None:
        raise ElsewiseError("--model is missing. Name the model to explain, as in --model fraud.skops.")


def require_file(output: OutputOptions, example: str) -> None:
    if output.folder:
        raise ElsewiseError(f"--out {output.folder} is a folder. Name a file, such as {example}.")


def finish(explainer: Explainer, output: OutputOptions) -> None:
    if output.save:
        explainer.save(output.save)
    for path in (*output.out, *filter(None, [output.save])):
        remark(f"Wrote {path}")


def own_modules(setup: Setup) -> list[ModuleType]:
    """The loaded Python files that lie in the current folder, or beside one that an option names."""
    named = (
        Path(name.rpartition(":")[0])
        for name in (setup.model.model, setup.images.preprocess, setup.images.loader)
        if name
    )
    folders = {Path.cwd(), *(path.resolve().parent for path in named if path.suffix == ".py")}
    files = {
        str(file) for folder in folders for file in (*folder.glob("*.py"), *folder.glob("*/__init__.py"))
    }
    return [
        module
        for name, module in sorted(sys.modules.items())
        if name.isidentifier() and not name.startswith("__") and getattr(module, "__file__", "") in files
    ]


@contextmanager
def _sending_own_code(setup: Setup) -> Iterator[None]:
    """Another machine cannot import the user's own files, so what they define travels with the model."""
    modules = own_modules(setup)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def parse_target(text: str | None) -> Any:
    ends = _RANGE.fullmatch(text or "")
    if not (ends and any(ends.groups())):
        return text
    return tuple(None if end is None else float(end) for end in ends.groups())
