"""The options that several commands share. This file loads for `--help`, so it imports nothing heavy."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Group, Parameter

_MODEL, _TABLES, _IMAGES, _OUTPUT, _WORKERS = (
    Group.create_ordered(name) for name in ("Model", "Tables", "Images", "Output", "Workers")
)
Method = Literal["concepts", "contours"]
_SEVERAL = Parameter(consume_multiple=True)
_SIGNED = Parameter(allow_leading_hyphen=True)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ExplainOptions:
    target: Annotated[str | None, _SIGNED] = None
    """The wanted class (default: any other), or a range of the score, as in 0.2:0.4, 5: or :5."""
    why: Annotated[bool | None, Parameter(negative="--no-why")] = None
    """Whether to give each row's principal reasons. They are given by default."""
    compare: Literal["all", "cutoff"] = "all"
    """Reasons compare a row with all reference rows (the default), or with those just past the cut-off."""
    objective: Literal["robust", "cost"] | None = None
    """Advice with room to survive a retraining (the default), or the cheapest change, however fragile."""
    freeze: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Columns that the advice must leave as they are, beside the policy's."""
    count: int = 1
    """How many different answers to look for, for each row."""
    effort: Literal["default", "thorough"] = "default"
    """How hard to search."""
    margin: float = 0.0
    """How far beyond the cut-off an answer must land, at the least."""
    notice: bool = False
    """Word each row for its customer: reasons and advice, no scores. Files get a `notice` column."""
    set: tuple[str, ...] = ()
    """What if? Score the rows with this value, as in `--set photos=8`, and do not search. May be repeated."""
    swap: bool = False
    """For images: fill regions from a look-alike among the reference images. It shows that image's pixels."""
    top: int | None = None
    """Print only each answer's first few statements."""
    by: str | None = None
    """A column to compare groups by, in the summary."""
    part_size: int | None = None
    """How many cases go into each part of --out DIR/. Default: 2,000 rows or 20 images."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class ActionOptions:
    target: Annotated[str | None, _SIGNED] = None
    """The wanted class, or a range of the score, as in 5: or :5."""
    count: int = 3
    """The most actions. Default: 3."""
    freeze: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Columns that the actions must leave as they are, beside the policy's."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RuleOptions:
    form: Literal["tree", "list"] | None = None
    """Rules that never overlap, or a list of IF, ELSE IF, OTHERWISE. Default: a tree for tables."""
    max_depth: int | None = None
    """The most conditions in a rule, or in a line of a list. Default: 3 for tables."""
    max_rules: int | None = None
    """The most rules."""
    min_fidelity: float | None = None
    """Exit with status 1 if the rules agree with the model on a smaller share than this."""
    backbone: str = "resnet18.a1_in1k"
    """The timm network to fine-tune, for images without --model. Default: resnet18.a1_in1k."""
    method: Method = "concepts"
    """How images are measured."""
    evidence: Annotated[bool, Parameter(negative="--no-evidence")] = True
    """Whether to sharpen regions and test them by hiding, which takes longer."""


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AuditOptions:
    by: str | None = None
    """The column of groups to compare, which need not be a feature."""
    target: Annotated[str | None, _SIGNED] = None
    """The outcome that people want: a class, or a range of the score, as in 0.2:0.4."""
    against: str | None = None
    """A second model to compare with, given as --model is."""
    masks: Path | None = None
    """A folder of masks, named as the images are, that say where the decision should rest."""
    fail_on: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Exit with status 1 on a finding of these kinds: shortcut, errors, labels, recourse, difference, any."""


@Parameter(name="*", group=_MODEL)
@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str | None = None
    """A skops, ONNX or booster file, an MLflow model, a `train` folder, module:attribute or timm name."""
    weights: Path | None = None
    """Weights for the timm architecture (.safetensors or .pt)."""
    trust: bool = False
    """Load a pickle, a joblib file or an MLflow model, which can run any code."""
    missing: Annotated[float | None, _SIGNED] = None
    """The number that stood for a missing value when an XGBoost model was trained. Its file does not say."""
    classes: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Names for the model's outputs, in order, as in `legit,scam`; or ImageNet's groups, as in `cat,dog`."""
    output: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Which output of the model to explain, by place or name; or its kind: probabilities, logits, amount."""
    threshold: float | None = None
    """Your cut-off: the second class holds from this probability up."""


@Parameter(name="*", group=_TABLES)
@dataclass(frozen=True, kw_only=True)
class FileOptions:
    label: str | None = None
    """The column of true labels, which is no feature."""
    id: str | None = None
    """The column that names each row. It is carried into the output."""
    encoding: str | None = None
    """The files' text encoding, if it is detected wrongly."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where 1.234 could mean either."""
    sheet: str | None = None
    """The workbook's sheet, if several could hold the table."""


@Parameter(name="*", group=_IMAGES)
@dataclass(frozen=True, kw_only=True)
class ImageOptions:
    size: int | None = None
    """The side of the square that the network takes, in pixels."""
    mean: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Each channel's mean, on a scale of 0 to 1. ImageNet's if left out."""
    std: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Each channel's deviation."""
    preprocess: str | None = None
    """Your own function from a Pillow image to a tensor, as module:attribute."""
    loader: str | None = None
    """Your own function from a path to an image, for 16-bit or many-band files, as module:attribute."""


@Parameter(name="*", group=_IMAGES)
@dataclass(frozen=True, kw_only=True)
class ConceptOptions:
    layer: str | None = None
    """The layer to read concepts from. Chosen for you if left out."""
    group: str | None = None
    """The manifest's column, such as a patient, whose images stay on one side of the held-out split."""
    names: Path | None = None
    """A TOML file of names for concepts and zones."""
    suggest_names: bool = False
    """Let SigLIP suggest names for concepts. It downloads a large model."""
    words: Annotated[tuple[str, ...], _SEVERAL] = ()
    """Suggest names from these words, as in `crack,rust,burr`."""


@Parameter(name="*", group=_OUTPUT)
@dataclass(frozen=True, kw_only=True)
class OutputOptions:
    out: tuple[str, ...] = ()
    """A file: .html, .json, .csv or .parquet; may be repeated. Or DIR/, for an `explain` that can resume."""
    json: bool = False
    """Print JSON in place of sentences."""
    save: Path | None = None
    """A folder to save the explainer in, for `serve`."""

    @property
    def files(self) -> list[Path]:
        return [Path(name) for name in self.out if not _is_folder(name)]

    @property
    def folder(self) -> Path | None:
        return next(map(Path, filter(_is_folder, self.out)), None)


@Parameter(name="*", group=_WORKERS)
@dataclass(frozen=True, kw_only=True)
class WorkerOptions:
    jobs: int = 1
    """How many processes explain cases and measure images; -1 for one on each core."""
    cluster: str | None = None
    """The address of a Dask scheduler, whose workers then do that work."""

    @property
    def n_jobs(self) -> int:
        return -1 if self.cluster else self.jobs


@dataclass(frozen=True)
class Setup:
    """All that it takes to build an explainer."""

    reference: Path
    model: ModelOptions
    files: FileOptions
    images: ImageOptions
    concepts: ConceptOptions
    workers: WorkerOptions
    policy: Path | None = None
    seed: int = 0
    reference_sheet: str | None = None

    @property
    def inputs(self) -> list[Path | str | None]:
        return [self.reference, self.model.model, self.model.weights, self.concepts.names, self.policy]


def _is_folder(name: str) -> bool:
    return name.endswith(("/", os.sep)) or Path(name).is_dir()


def several(values: tuple[str, ...]) -> list[str]:
    """Values given as separate words, or as one word with commas."""
    return [value.strip() for value in values[0].split(",")] if len(values) == 1 else list(values)
