"""An image explainer, from files. torch is imported only once the data is known to be images."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import tomli
from pydantic import BaseModel, ValidationError

import elsewise
from elsewise import store
from elsewise.app.files.models import load_attribute
from elsewise.app.options import ConceptOptions, FileOptions, ImageOptions, Method, Setup, several
from elsewise.app.terminal import remark
from elsewise.errors import ElsewiseError, as_bad_input, require_extra
from elsewise.files.formats import IMAGE_NAME, SUFFIXES, blocks_of
from elsewise.files.table import read_manifest
from elsewise.files.text import TextFile
from elsewise.tables.models.inputs import expected_by

if TYPE_CHECKING:
    from elsewise import ImageExplainer
    from elsewise.images.training.network import TunedNetwork


class _Names(BaseModel, extra="forbid"):
    concepts: dict[str, str] = {}
    zones: dict[str, tuple[float, float, float, float]] = {}


def are_images(data: Path, model: Any, files: FileOptions) -> bool:
    """Whether `data` is a folder, an image or a manifest, and not rows for a table model."""
    pictures = data.is_dir() or IMAGE_NAME.fullmatch(data.name)
    if expected_by(model):
        if pictures:
            raise ElsewiseError(f"The model takes a table, but {data} is not one. Name a table file.")
        return False
    if pictures:
        return True
    try:
        first_rows = next(
            blocks_of(data, {"path": None}, files.encoding, files.sheet).read(), pd.DataFrame()
        ).head()
    except ElsewiseError:
        # A table is read again with the reference's columns, which may settle what is unclear here.
        if model is None:
            raise
        return False
    return any(IMAGE_NAME.fullmatch(str(cell)) for cell in first_rows.to_numpy().flat)


def source(data: Path, files: FileOptions) -> Path | pd.DataFrame:
    """What the library takes as `images`."""
    return (
        read_manifest(data, files.encoding, files.sheet)
        if data.is_file() and data.suffix.lower() in SUFFIXES
        else data
    )


def saved_explainer(setup: Setup) -> "ImageExplainer | None":
    """The explainer in the --model folder, if --save wrote it, so that no reference images are needed."""
    folder = Path(setup.model.model or "")
    if not (setup.model.model and folder.is_dir() and store.kind_of(folder) == "images"):
        return None
    explainer: ImageExplainer = elsewise.load(folder, loader=loader(setup.images))
    return _named(explainer, setup.concepts)


def build(setup: Setup, model: Any, backbone: str = "", method: Method = "concepts") -> "ImageExplainer":
    """The explainer. With no model, a network is fine-tuned first."""
    require_extra("vision")
    names = read_names(setup.concepts.names)
    reading: dict[str, Any] = {"labels": setup.files.label, "groups": setup.concepts.group}
    reading["loader"] = loader(setup.images)
    if model is None:
        size = setup.images.size or 128
        model, preprocess = fine_tune(setup.reference, backbone, size=size, seed=setup.seed, **reading), None
    else:
        preprocess = preprocessing(setup.images, model)
    explainer = elsewise.ImageExplainer(
        model,
        source(setup.reference, setup.files),
        preprocess=preprocess,
        classes=several(setup.model.classes) or None,
        output=several(setup.model.output) or None,
        threshold=setup.model.threshold,
        layer=setup.concepts.layer,
        method=method,
        zones=names.zones or None,
        seed=setup.seed,
        n_jobs=setup.workers.n_jobs,
        **reading,
    )
    return _named(explainer, setup.concepts)


def _named(explainer: "ImageExplainer", options: ConceptOptions) -> "ImageExplainer":
    """The file's names come first, so that no suggestion repeats one."""
    explainer.rename(read_names(options.names).concepts)
    if options.suggest_names or options.words:
        explainer.name_concepts(several(options.words) or None)
    return explainer


def fine_tune(images: Path, backbone: str, **options: Any) -> "TunedNetwork":
    """A network trained on a folder or a manifest."""
    require_extra("vision")
    network = elsewise.finetune(source(images, FileOptions()), backbone, **options)
    remark(network)
    return network


def loader(options: ImageOptions) -> Any:
    return load_attribute(options.loader) if options.loader else None


def preprocessing(options: ImageOptions, model: Any) -> Any:
    """The transform that the options describe, or None to use the model's own."""
    described = options.size or options.mean or options.std
    if options.preprocess and described:
        raise ElsewiseError("--preprocess replaces --size, --mean and --std. Give one or the other.")
    if not described:
        return load_attribute(options.preprocess) if options.preprocess else None
    if options.size is None:
        raise ElsewiseError("--mean and --std need --size, the side of the network's input. Add it.")
    require_extra("vision")
    from elsewise.images.data.preprocessing import Preprocess

    own = getattr(model, "pretrained_cfg", None) or {}
    given = {"mean": several(options.mean) or own.get("mean"), "std": several(options.std) or own.get("std")}
    try:
        channels = {name: tuple(map(float, values)) for name, values in given.items() if values}
    except ValueError as error:
        raise ElsewiseError(f"--mean and --std take numbers, as in 0.485,0.456,0.406 ({error}).") from error
    return Preprocess(options.size, **channels)


def read_names(path: Path | None) -> _Names:
    with as_bad_input(f"{path} is not TOML", 'Write lines such as c1 = "beard".'):
        names = tomli.loads("".join(TextFile(path))) if path else {}
    try:
        return _Names.model_validate(names)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ElsewiseError(
            f"{path}, {'.'.join(map(str, problem['loc']))}: {problem['msg']}. "
            "It takes names under [concepts], and [left, top, right, bottom] under [zones]."
        ) from error
