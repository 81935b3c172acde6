"""`explain` and `rules`, from files to files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import pandas as pd

from elsewise.app import image_jobs, table_jobs
from elsewise.app.files.models import load_model
from elsewise.app.files.outputs import check_destinations, write
from elsewise.app.options import Method, OutputOptions, Setup
from elsewise.app.terminal import remark, show
from elsewise.errors import ElsewiseError
from elsewise.results.evidence import percent
from elsewise.rules.learner import check_size

_FORMATS = (".html", ".json", ".csv", ".parquet")
_NUMBER = r"[+-]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[+-]?\d+)?"
_RANGE = re.compile(rf"({_NUMBER})?\s*(?::|,|\.\.)\s*({_NUMBER})?")
_CASES_BESIDE_A_FILE = 3


@dataclass(frozen=True)
class Question:
    """The options of `explain`."""

    data: Path
    target: str | None
    count: int
    effort: str
    why: bool
    margin: float
    top: int | None
    by: str | None
    jobs: int


@dataclass(frozen=True)
class RuleRequest:
    """The options of `rules`."""

    max_depth: int
    max_rules: int | None
    min_fidelity: float | None
    backbone: str
    method: Method
    evidence: bool


def explain_files(setup: Setup, question: Question, output: OutputOptions) -> bool:
    """Explain, print and write. False if the model failed on every case."""
    model = _prepare(setup, output, _FORMATS, question.data)
    _require(model)
    options: dict[str, Any] = {"target": _target(question.target), "threshold": setup.model.threshold}
    if image_jobs.are_images(question.data, model, setup.files):
        _refuse_table_options(setup, question)
        saved = image_jobs.saved_explainer(setup) if setup.reference == question.data else None
        explainer: Any = saved or image_jobs.build(setup, model)
        cases, groups, noun = image_jobs.image_source(question.data, setup.files), None, "image"
    else:
        explainer, queue = table_jobs.open_queue(setup, model, question.data, question.by)
        cases, groups, noun = queue.rows, queue.groups, "row"
        options |= {"count": question.count, "effort": question.effort, "n_jobs": question.jobs}
        options |= {"why": question.why, "margin": question.margin, "names": queue.names}
    started = perf_counter()
    result = explainer.explain(cases, **options)
    seconds = perf_counter() - started
    remark(
        f"Explained {len(result):,} {noun}s in {seconds:.1f} s, {1000 * seconds / len(result):,.1f} ms each."
    )

    def frame() -> pd.DataFrame:
        return (
            table_jobs.with_answers(queue, result)
            if noun == "row"
            else result.to_frame().reset_index(names="image")
        )

    for path in output.out:
        write(path, frame, html=lambda: result.to_html(by=groups), json=result.to_json)
    _finish(explainer, output)
    show(result.to_json() if output.json else _sentences(result, question.top, groups, bool(output.out)))
    return any(case.status != "error" for case in result)


def rules_for_files(setup: Setup, request: RuleRequest, output: OutputOptions) -> bool:
    """Fit rules, print and write them. False if they fall short of the fidelity asked for."""
    check_size(request.max_depth, request.max_rules)
    least = request.min_fidelity
    if least is not None and not 0 <= least <= 1:
        raise ElsewiseError(f"--min-fidelity {least:g} is no share. Give one from 0 to 1, such as 0.9.")
    model = _prepare(setup, output, (*_FORMATS, ".sql", ".txt"), setup.reference)
    size = {"max_depth": request.max_depth, "max_rules": request.max_rules}
    if image_jobs.are_images(setup.reference, model, setup.files):
        explainer: Any = image_jobs.build(setup, model, request.backbone, request.method)
        rules = explainer.rules(**size, evidence=request.evidence)
    else:
        _require(model)
        explainer, table = table_jobs.build(setup, model)
        labels = table_jobs.true_labels(explainer, table, setup)
        rules = explainer.rules(**size, threshold=setup.model.threshold, labels=labels)
    for path in output.out:
        write(
            path, rules.to_frame, html=rules.to_html, json=rules.to_json, sql=rules.to_sql, txt=rules.to_text
        )
    _finish(explainer, output)
    show(rules.to_json() if output.json else rules)
    if least is not None and not rules.fidelity >= least:
        remark(f"Fidelity is {percent(rules.fidelity, 1)}, below the {percent(least, 1)} of --min-fidelity.")
        return False
    return True


def _prepare(setup: Setup, output: OutputOptions, formats: Sequence[str], data: Path) -> Any:
    """Check everything that is quick to check, then load the model if one is named."""
    for path in (data, setup.reference):
        if not path.exists():
            raise ElsewiseError(f"{path} does not exist. Name a table file or a folder of images.")
    check_destinations(output.out, formats, [data, *setup.inputs], output.save)
    options = setup.model
    return None if options.model is None else load_model(options.model, options.trust, options.weights)


def _require(model: Any) -> None:
    if model is None:
        raise ElsewiseError("--model is missing. Name the model to explain, as in --model fraud.skops.")


def _refuse_table_options(setup: Setup, question: Question) -> None:
    given = {"policy": setup.policy, "count": question.count != 1, "effort": question.effort != "default"}
    given |= {"why": question.why, "margin": question.margin != 0, "by": question.by is not None}
    for name in filter(given.get, given):
        raise ElsewiseError(f"--{name} is for tables, and {question.data} holds images. Leave it out.")


def _target(text: str | None) -> Any:
    ends = _RANGE.fullmatch(text or "")
    if not (ends and any(ends.groups())):
        return text
    return tuple(None if end is None else float(end) for end in ends.groups())


def _finish(explainer: Any, output: OutputOptions) -> None:
    if output.save:
        explainer.save(output.save)
    for path in (*output.out, *filter(None, [output.save])):
        remark(f"Wrote {path}")


def _sentences(result: Any, top: int | None, groups: Any, abridged: bool) -> str:
    """Every case, or a few if all went to a file; then the summary of a batch."""
    cases = list(result)
    if abridged:
        cases = sorted(cases, key=lambda case: case.status != "found")[:_CASES_BESIDE_A_FILE]
    parts = [case.text(top=top) for case in cases]
    return "\n\n".join([*parts, str(result.summary(by=groups))] if len(result) > 1 else parts)
