"""The command line. Each command imports its work late, so that `--help` is instant."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import App, CycloptsError, Parameter

from elsewise.app import terminal
from elsewise.app.options import (
    ActionOptions,
    AuditOptions,
    ConceptOptions,
    ExplainOptions,
    FileOptions,
    ImageOptions,
    ModelOptions,
    OutputOptions,
    RuleOptions,
    Setup,
    WorkerOptions,
)
from elsewise.errors import Argument, ElsewiseError, require_extra

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
# A table command's imports make fewer objects than the first number.
_OBJECTS_BEFORE_COLLECTING, _OBJECTS_BETWEEN_COLLECTIONS = 350_000, 100_000

# The library's parameters that are not simply --their-name here, and what to add to an error about one.
_OPTIONS = {
    "n_jobs": "--jobs",
    "labels": "--label",
    "groups": "--group",
    "preprocess": "--size, --mean and --std, or --preprocess",
}
_HINTS = {
    "sheet": " For a --reference workbook, that is --reference-sheet.",
    "data": " Name the columns that are no features with --label and --id.",
    "images": " For `explain`, give them as --reference.",
}

app = App(
    name="elsewise",
    help="""Explain a model in sentences a person can check.

    Try `elsewise demo` first. `elsewise COMMAND --help` has examples.""",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

_MODEL, _FILES, _IMAGES, _CONCEPTS = ModelOptions(), FileOptions(), ImageOptions(), ConceptOptions()
_OUTPUT, _WORKERS, _EXPLAIN, _RULES = OutputOptions(), WorkerOptions(), ExplainOptions(), RuleOptions()
_AUDIT, _ACTIONS = AuditOptions(), ActionOptions()


@app.command(sort_key=1)
def demo(*, out: Path = Path("elsewise-demo")) -> None:
    """See both kinds of explanation, on generated data.

    Args:
        out: The folder for the reports and the data. Default: elsewise-demo.
    """
    from elsewise.app.demo.run import run_demo

    run_demo(out)


@app.command(sort_key=2)
def explain(
    data: Path,
    /,
    *,
    reference: Path | None = None,
    reference_sheet: str | None = None,
    policy: Path | None = None,
    options: ExplainOptions = _EXPLAIN,
    seed: int = 0,
    model_options: ModelOptions = _MODEL,
    files: FileOptions = _FILES,
    images: ImageOptions = _IMAGES,
    concepts: ConceptOptions = _CONCEPTS,
    output: OutputOptions = _OUTPUT,
    workers: WorkerOptions = _WORKERS,
) -> int:
    """Why this outcome? Give the reasons for each row or image, and what would change it.

    $ elsewise explain queue.csv --model fraud.skops --reference history.csv
    $ elsewise explain queue.csv --model fraud.skops --reference history.csv --set photos=8
    $ elsewise explain loans.xlsx --model risk.json --target 1 --out why.csv
    $ elsewise explain new/ --model cnn/ --reference photos/ --out why.html
    $ elsewise explain all.parquet --model fraud.skops --out why/ --jobs -1

    Args:
        data: The cases: a table file, an image, a folder of images or a manifest.
        reference: Typical rows or images, such as the training set. Default: DATA.
        reference_sheet: Its sheet, if it is a workbook and --sheet is for another.
        policy: A TOML file of what may change. `elsewise policy` writes a first one.
        seed: Equal seeds give equal answers.
    """
    from elsewise.app.commands.explain import explain_files
    from elsewise.app.commands.what_if import what_if_files

    sheet = _reference_sheet(data, reference, reference_sheet, files)
    setup = Setup(reference or data, model_options, files, images, concepts, workers, policy, seed, sheet)
    return 0 if (what_if_files if options.set else explain_files)(data, setup, options, output) else FAILED


@app.command(sort_key=3)
def actions(
    data: Path,
    /,
    *,
    reference: Path | None = None,
    reference_sheet: str | None = None,
    policy: Path | None = None,
    options: ActionOptions = _ACTIONS,
    seed: int = 0,
    model_options: ModelOptions = _MODEL,
    files: FileOptions = _FILES,
    output: OutputOptions = _OUTPUT,
) -> None:
    """Which few changes would turn most of this queue?

    $ elsewise actions refused.csv --model risk.skops --reference history.csv --target good
    $ elsewise actions loans.csv --model risk.json --target 0 --policy policy.toml --out who.csv

    Args:
        data: A table file. Rows that already have the wanted outcome are passed over.
        reference: Typical rows, such as the training set. Default: DATA.
        reference_sheet: Its sheet, if it is a workbook and --sheet is for another.
        policy: A TOML file of what may change. `elsewise policy` writes a first one.
        seed: Equal seeds give equal actions.
    """
    from elsewise.app.commands.actions import actions_for_files

    sheet = _reference_sheet(data, reference, reference_sheet, files)
    setup = Setup(reference or data, model_options, files, _IMAGES, _CONCEPTS, _WORKERS, policy, seed, sheet)
    actions_for_files(data, setup, options, output)


@app.command(sort_key=4)
def rules(
    data: Path,
    /,
    *,
    options: RuleOptions = _RULES,
    policy: Path | None = None,
    seed: int = 0,
    model_options: ModelOptions = _MODEL,
    files: FileOptions = _FILES,
    images: ImageOptions = _IMAGES,
    concepts: ConceptOptions = _CONCEPTS,
    output: OutputOptions = _OUTPUT,
    workers: WorkerOptions = _WORKERS,
) -> int:
    """How does it decide? Fit a few if-then rules to the model, and test them.

    $ elsewise rules history.csv --model fraud.skops --out rules.sql
    $ elsewise rules photos/ --out rules.html    # no model: fine-tune one first
    $ elsewise rules photos/ --model resnet50 --weights mine.safetensors --size 224

    Args:
        data: A table file, a folder of images or a manifest.
        policy: A TOML file whose labels and units the rules should use.
        seed: Equal seeds give equal rules.
    """
    from elsewise.app.commands.rules import rules_for_files

    setup = Setup(data, model_options, files, images, concepts, workers, policy, seed, files.sheet)
    return 0 if rules_for_files(setup, options, output) else FAILED


@app.command(sort_key=5)
def audit(
    data: Path,
    /,
    *,
    options: AuditOptions = _AUDIT,
    policy: Path | None = None,
    seed: int = 0,
    model_options: ModelOptions = _MODEL,
    files: FileOptions = _FILES,
    images: ImageOptions = _IMAGES,
    concepts: ConceptOptions = _CONCEPTS,
    output: OutputOptions = _OUTPUT,
    workers: WorkerOptions = _WORKERS,
) -> int:
    """What is wrong with it? Look for shortcuts, weak spots, doubtful labels and unequal recourse.

    $ elsewise audit recent.csv --model fraud.skops --label fraud --out audit.html
    $ elsewise audit loans.csv --model old.json --against new.json --by sex --target 0
    $ elsewise audit photos/ --model cnn/ --fail-on shortcut

    Args:
        data: A table file, a folder of images or a manifest; best, cases that the model was not trained on.
        policy: A TOML file of what may change, for the ways out of each group.
        seed: Equal seeds give equal findings.
    """
    from elsewise.app.commands.audit import audit_files

    setup = Setup(data, model_options, files, images, concepts, workers, policy, seed, files.sheet)
    return 0 if audit_files(setup, options, output) else FAILED


@app.command(sort_key=6)
def train(
    images: Path,
    /,
    *,
    out: Path,
    backbone: str = "resnet18.a1_in1k",
    size: int = 128,
    layers: int | None = None,
    maps: int | None = None,
    epochs: int = 10,
    label: str | None = None,
    group: str | None = None,
    seed: int = 0,
) -> None:
    """Fine-tune a pretrained network on your images.

    $ elsewise train photos/ --out cnn/
    $ elsewise train scans.csv --backbone vgg16.tv_in1k --out cnn/

    Args:
        images: A folder with one subfolder for each class, or a manifest.
        out: The folder to save the network in. Give it to other commands as --model.
        backbone: The timm network to start from. Default: resnet18.a1_in1k.
        size: The side of the network's input, in pixels. Default: 128.
        layers: How many of the last convolutions to train. Chosen for you if left out.
        maps: Prune the last layer to this many maps.
        epochs: The most passes over the images. Default: 10.
        label: The manifest's column of classes.
        group: The manifest's column whose images stay on one side of the held-out split.
        seed: Equal seeds give equal networks.
    """
    from elsewise import store
    from elsewise.app.commands.images import fine_tune

    store.check_replaceable(out)
    options = {"layers": layers, "maps": maps, "epochs": epochs, "labels": label, "groups": group}
    fine_tune(images, backbone, size=size, seed=seed, **options).save(out)
    terminal.remark(f"Wrote {out}")


@app.command(sort_key=7)
def policy(data: Path, /, *, out: Path | None = None, files: FileOptions = _FILES) -> None:
    """Write a first policy file from your data, to edit.

    $ elsewise policy history.csv --label fraud --out policy.toml

    Args:
        data: A table file of typical rows.
        out: A new .toml file. Default: print it.
    """
    from elsewise.app.commands.tables import write_policy

    write_policy(data, files, out)


@app.command(sort_key=8)
def serve(
    saved: Path,
    /,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: Annotated[str | None, Parameter(env_var="ELSEWISE_TOKEN")] = None,
    max_rows: int = 1000,
    max_megabytes: float = 10,
    max_waiting: int = 64,
    max_seconds: float = 60,
    names: Path | None = None,
    swap: bool = False,
    model_options: ModelOptions = _MODEL,
    images: ImageOptions = _IMAGES,
) -> None:
    """Open the workbench, and answer over HTTP, with an explainer that --save wrote.

    $ elsewise rules history.csv --model fraud.skops --save saved/
    $ elsewise serve saved/ --model fraud.skops

    Args:
        saved: The explainer's folder.
        host: The address to listen on. Any but the default, 127.0.0.1, needs a token.
        port: The port to listen on. Default: 8000.
        token: The secret that clients send as `Authorization: Bearer TOKEN`.
        max_rows: The most rows in a request. Default: 1000.
        max_megabytes: The largest request body. Default: 10.
        max_waiting: The most requests that may be in hand at once. Default: 64.
        max_seconds: The most time that one request may keep the model busy. Default: 60.
        names: A TOML file of names for an image explainer's concepts.
        swap: Let requests fill regions from a look-alike, which shows parts of the reference images.
    """
    require_extra("serve")
    from elsewise.app.server.gate import Limits
    from elsewise.app.server.run import run_server

    limits = Limits(max_rows, round(max_megabytes * 1e6), max_waiting, token, max_seconds)
    run_server(saved, model_options, images, names, host, port, limits, swap)


def _reference_sheet(data: Path, reference: Path | None, sheet: str | None, files: FileOptions) -> str | None:
    """--sheet serves the reference too, unless DATA is another workbook."""
    from elsewise.files.formats import WORKBOOKS

    return sheet or (
        files.sheet if reference in (None, data) or data.suffix.lower() not in WORKBOOKS else None
    )


def _as_option(argument: Argument) -> str:
    from elsewise.outcome import ANY_RANGE

    if argument == ANY_RANGE:
        return "--target LOW:HIGH, with either end open"
    return f"{_OPTIONS.get(argument.name, '--' + argument.name.replace('_', '-'))} {argument.value}".strip()


def _refuse(message: object) -> None:
    terminal.remark(f"Error: {' '.join(str(message).split())}")


def _collect_garbage_rarely() -> None:
    """Imports make objects that live to the end. Searching them is a quarter of a short command's time."""
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    gc.callbacks.append(lambda *_: gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS))
    atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and give its exit status."""
    if arguments is None:
        _collect_garbage_rarely()
    try:
        with terminal.reporting():
            return app(arguments, print_error=False, exit_on_error=False) or 0
    except ElsewiseError as error:
        _refuse(error.spelled(_as_option) + _HINTS.get(error.parameter or "", ""))
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (CycloptsError, OSError) as error:
        _refuse(error)
    except KeyboardInterrupt:
        terminal.remark("Stopped. No file was left half written.")
        return INTERRUPTED
    return BAD_INPUT
