"""The `audit` command, from files to files."""

from dataclasses import replace
from typing import Any, get_args

import pandas as pd

from elsewise.app.commands import images, tables
from elsewise.app.commands.session import (
    FORMATS,
    Explainer,
    finish,
    parse_target,
    prepared,
    require_file,
    require_model,
)
from elsewise.app.files.models import load_model
from elsewise.app.files.outputs import check_destinations, write
from elsewise.app.options import AuditOptions, OutputOptions, Setup, several
from elsewise.app.terminal import remark, show
from elsewise.errors import ElsewiseError, suggest
from elsewise.results.audit import Audit, Kind
from elsewise.tables.explainer import TableExplainer

_ANY = "any"
_ENDINGS = (*FORMATS, ".txt")


def audit_files(setup: Setup, options: AuditOptions, output: OutputOptions) -> bool:
    """Audit, print and write. False if there is a finding of a kind that --fail-on names."""
    failing, known = several(options.fail_on), (*get_args(Kind), _ANY)
    for kind in set(failing).difference(known):
        raise ElsewiseError(f"--fail-on {kind} is no kind of finding. {suggest(kind, known)}")
    require_file(output, "audit.html")
    check_destinations(output.files, _ENDINGS, [options.against], output.save)
    with prepared(setup, output, _ENDINGS, setup.reference) as model:
        require_model(model)
        rival = None if options.against is None else load_model(options.against, setup.model.trust, None)
        audited = _of_images if images.are_images(setup.reference, model, setup.files) else _of_table
        explainer, audit = audited(setup, options, model, rival)
    for path in output.files:
        write(path, audit.to_frame, html=audit.to_html, json=audit.to_json, txt=audit.to_text)
    finish(explainer, output)
    show(audit.to_json() if output.json else audit)
    return _passes(audit, failing)


def _passes(audit: Audit, failing: list[str]) -> bool:
    """A job must not pass because the check that it waits for was never made."""
    made = {check.kind for check in audit.checks if check.was_made}
    lacking: dict[str, str] = {check.kind: check.text for check in audit.checks}
    for kind in (kind for kind in failing if kind not in {*made, _ANY}):
        raise ElsewiseError(f"--fail-on {kind} cannot be judged: {lacking.get(kind, 'it is for tables.')}")
    found = dict.fromkeys(each.kind for each in audit.findings if _ANY in failing or each.kind in failing)
    if found:
        remark(f"Failed on: {', '.join(found)}.")
    return not found


def _of_images(setup: Setup, options: AuditOptions, model: Any, rival: Any) -> tuple[Explainer, Audit]:
    if options.target:
        raise ElsewiseError(f"--target is for tables, and {setup.reference} holds images. Leave it out.")
    vision = images.build(setup, model)
    return vision, vision.audit(
        groups=options.by, masks=options.masks, against=rival, n_jobs=setup.workers.n_jobs
    )


def _of_table(setup: Setup, options: AuditOptions, model: Any, rival: Any) -> tuple[Explainer, Audit]:
    if options.masks:
        raise ElsewiseError(f"--masks is for images, and {setup.reference} is a table. Leave it out.")
    explainer, table = tables.build(setup, model, every_row=True)
    if options.by and options.by not in table:
        raise ElsewiseError(f"--by names {options.by!r}, which the file lacks. {suggest(options.by, table)}")
    rows, against = table, None
    if rival is not None:
        # The second model may take other columns, or the same ones in other types.
        second = replace(setup, policy=None, model=replace(setup.model, model=options.against))
        against, its_table = tables.build(second, rival, every_row=True)
        rows = pd.concat([table, its_table[its_table.columns.difference(table.columns)]], axis=1)
    return explainer, explainer.audit(
        rows,
        labels=_labels(explainer, table, setup),
        groups=table[options.by] if options.by else None,
        against=against,
        target=parse_target(options.target),
    )


def _labels(explainer: TableExplainer, table: pd.DataFrame, setup: Setup) -> Any:
    """Classes are matched by how they are spelt. Numbers are read as the file's other numbers are."""
    name, files = setup.files.label, replace(setup.files, label=None)
    if name is None:
        return None
    if explainer.outcome().classes is None:
        return tables.table_file(setup.reference, {name: None}, files, files.sheet).whole()[name].to_numpy()
    return [None if pd.isna(label) or not str(label).strip() else str(label).strip() for label in table[name]]
