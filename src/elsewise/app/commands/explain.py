"""The `explain` command, from files to files."""

from collections import Counter
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from json import dumps
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from elsewise.app.commands import images, tables
from elsewise.app.commands.queues import Explain, ImageQueue, Queue, notice_of, rows_to_explain
from elsewise.app.commands.session import (
    BESIDE_A_FILE,
    FORMATS,
    Explainer,
    finish,
    parse_target,
    prepared,
    require_model,
)
from elsewise.app.files.outputs import inside, write
from elsewise.app.options import ExplainOptions, OutputOptions, Setup
from elsewise.app.terminal import remark, remark_pace, show
from elsewise.errors import ElsewiseError
from elsewise.results.explanations import Explanations
from elsewise.results.summary import say_statuses
from elsewise.tables.explainer import TableExplainer

if TYPE_CHECKING:
    from elsewise.app.files.job_folder import JobFolder

_TABLE_KEYWORDS = ("why", "compare", "objective", "freeze", "count", "effort", "margin")


def explain_files(data: Path, setup: Setup, options: ExplainOptions, output: OutputOptions) -> bool:
    """Explain, print and write. False if the model failed on every case."""
    _check_folder(data, setup, options, output)
    _check_notice(options)
    with _job(output.folder) as folder, prepared(setup, output, FORMATS, data) as model:
        require_model(model)
        explainer, queue, keywords = _opened(data, setup, options, model, folder)
        explain, n_jobs = partial(explainer.explain, **keywords), setup.workers.n_jobs
        if folder is None:
            result, text = _at_once(partial(explain, n_jobs=n_jobs), queue, options, output)
            statuses = Counter[str](case.status for case in result)
        else:
            from elsewise.app.commands.large_job import explain_in_parts, record_of

            size = options.part_size or queue.part_size
            folder.claim(
                record_of(setup, explainer, queue, keywords | {"part_size": size, "notice": options.notice})
            )
            statuses = explain_in_parts(explain, queue, folder, size, n_jobs)
            text = say_statuses(statuses)
    finish(explainer, output)
    show(text)
    return statuses.keys() != {"error"}


def _job(folder: Path | None) -> "AbstractContextManager[JobFolder | None]":
    if folder is None:
        return nullcontext()
    from elsewise.app.files.job_folder import locked

    return locked(folder)


def _check_folder(data: Path, setup: Setup, options: ExplainOptions, output: OutputOptions) -> None:
    if output.folder is None:
        if options.part_size is not None:
            raise ElsewiseError("--part-size needs a folder to write the parts to. Add --out DIR/.")
        return
    if options.part_size is not None and options.part_size < 1:
        raise ElsewiseError(f"--part-size {options.part_size} holds nothing. Give 1 or more.")
    given = {
        "a second --out": len(output.out) > 1,
        "--json": output.json,
        "--by": options.by,
        "--top": options.top,
    }
    for name in filter(given.get, given):
        raise ElsewiseError(f"--out {output.folder}/ keeps no answer in memory, so it cannot go with {name}.")
    for other in filter(None, (data, setup.reference, output.save)):
        if inside(output.folder, other) or inside(other, output.folder):
            raise ElsewiseError(f"--out {output.folder}/ overlaps with {other}. Name a folder of its own.")


def _check_notice(options: ExplainOptions) -> None:
    if options.notice and options.target is None:
        # With "any other class" as the target, those who were approved would be told how to be refused.
        raise ElsewiseError("--notice needs the outcome that customers want. Name it with --target.")
    if options.notice and options.why is False:
        raise ElsewiseError("--notice states the principal reasons, so it cannot go with --no-why.")


def _opened(
    data: Path, setup: Setup, options: ExplainOptions, model: Any, folder: "JobFolder | None"
) -> tuple[Explainer, Queue, dict[str, Any]]:
    """The explainer, the cases, and the keywords that its `explain` takes."""
    keywords = {"target": parse_target(options.target), "threshold": setup.model.threshold}
    if not images.are_images(data, model, setup.files):
        if options.swap:
            raise ElsewiseError(f"--swap is for images, and {data} holds a table. Leave it out.")
        explainer, queue = rows_to_explain(data, setup, model, options.by, with_notices=options.notice)
        return explainer, queue, keywords | _table_keywords(options, explainer, folder)
    given = [
        name
        for name in (*_TABLE_KEYWORDS, "by", "notice")
        if getattr(options, name) != getattr(ExplainOptions, name)
    ]
    for name in ["policy"] if setup.policy else given:
        raise ElsewiseError(f"--{name} is for tables, and {data} holds images. Leave it out.")
    saved = images.saved_explainer(setup) if setup.reference == data else None
    vision = saved or images.build(setup, model)
    keywords |= {"swap": True} if options.swap else {}
    return vision, ImageQueue(vision.sources_of(images.source(data, setup.files))), keywords


def _table_keywords(
    options: ExplainOptions, explainer: TableExplainer, folder: "JobFolder | None"
) -> dict[str, Any]:
    """A job from before there were objectives goes on as it began, so that its answers are of one kind."""
    given = {name: value for name in _TABLE_KEYWORDS if (value := getattr(options, name)) is not None}
    defaults: dict[str, Any] = {"why": True, "objective": "robust"}
    if folder and folder.earlier and folder.earlier.format == 1:
        defaults = {"why": False, "objective": "cost"}
        remark("This job began with --objective cost, and keeps it. For today's answers, name a new folder.")
    return defaults | given | {"freeze": tables.features_named(options.freeze, explainer)}


def _at_once(
    explain: Explain, queue: Queue, options: ExplainOptions, output: OutputOptions
) -> tuple[Explanations, str]:
    """The result, once its files are written, and what to print."""
    cases, started = queue.whole(), perf_counter()
    result = cases.explained(explain)
    remark_pace(len(result), queue.noun, perf_counter() - started)
    json = partial(_with_notices, result) if options.notice else result.to_json
    for path in output.files:
        write(path, partial(cases.table, result), html=partial(result.to_html, by=cases.groups), json=json)
    if output.json:
        return result, json()
    shown = sorted(result, key=lambda case: case.status != "found")[:BESIDE_A_FILE] if output.out else result
    if options.notice:
        notices = (f"{case.subject}\n{text}" for case in shown if (text := notice_of(case)))
        return result, "\n\n".join([*notices, say_statuses(Counter(case.status for case in result))])
    parts = [case.text(top=options.top) for case in shown]
    return result, "\n\n".join([*parts, str(result.summary(by=cases.groups))] if len(result) > 1 else parts)


def _with_notices(result: Explanations) -> str:
    record = result.to_dict()
    record["cases"] = [
        each | {"notice": notice_of(case)} for each, case in zip(record["cases"], result, strict=True)
    ]
    return dumps(record, indent=1, ensure_ascii=False)
