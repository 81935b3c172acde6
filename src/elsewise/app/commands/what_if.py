"""`explain --set`: the scores and reasons of rows with some values replaced."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from elsewise.app.commands import images
from elsewise.app.commands.queues import Rows, rows_to_explain
from elsewise.app.commands.session import (
    BESIDE_A_FILE,
    finish,
    parse_target,
    prepared,
    require_file,
    require_model,
)
from elsewise.app.files.outputs import write
from elsewise.app.options import ExplainOptions, OutputOptions, Setup
from elsewise.app.terminal import show
from elsewise.errors import ElsewiseError
from elsewise.outcome import Goal
from elsewise.results.explanation import MOST_REASONS, Voice
from elsewise.results.jsonable import jsonable
from elsewise.results.wording import fill
from elsewise.tables.explainer import TableExplainer

_ENDINGS = (".csv", ".parquet", ".json")
_ITS_OPTIONS = ("set", "target", "why")


def what_if_files(data: Path, setup: Setup, options: ExplainOptions, output: OutputOptions) -> bool:
    """Score, print and write. False if the model failed on every row."""
    require_file(output, "what-if.csv")
    for name, value in vars(options).items():
        if name not in _ITS_OPTIONS and value != getattr(ExplainOptions, name):
            raise ElsewiseError(f"--set does not search, so it cannot go with --{name.replace('_', '-')}.")
    with prepared(setup, output, _ENDINGS, data) as model:
        require_model(model)
        if images.are_images(data, model, setup.files):
            raise ElsewiseError(f"--set is for tables, and {data} holds images. Leave it out.")
        explainer, queue = rows_to_explain(data, setup, model)
        cases, target = queue.whole(), parse_target(options.target)
        changes = _changes(options.set, explainer)
        frame = explainer.what_if(
            cases.rows, changes, target, why=options.why is not False, n_jobs=setup.workers.n_jobs
        )
    table = cases.beside(cases.names.to_frame(), frame)
    for path in output.files:
        write(path, lambda: table, json=lambda: _json(table, changes))
    finish(explainer, output)
    if output.json:
        show(_json(table, changes))
    else:
        shown = BESIDE_A_FILE if output.out else len(frame)
        show("\n".join(_lines(explainer, target, cases, frame, shown)))
    return bool(frame["score"].notna().any())


def _changes(given: tuple[str, ...], explainer: TableExplainer) -> dict[str, str | None]:
    """Both a name and a value may hold an equals sign, so the longest known name counts."""
    names, changes = explainer.schema.labels, {}
    for text in given:
        if "=" not in text:
            raise ElsewiseError(f"--set {text} gives no value. Write COLUMN=VALUE, or COLUMN= for missing.")
        known = (name for name in names if text.startswith(f"{name}="))
        name = max(known, key=len, default=text.partition("=")[0])
        if name in changes:
            raise ElsewiseError(f"--set names {name!r} twice. Keep one.")
        changes[name] = text[len(name) + 1 :] or None
    return changes


def _json(table: pd.DataFrame, changes: dict[str, str | None]) -> str:
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return json.dumps(jsonable({"set": changes, "rows": rows}), indent=1, ensure_ascii=False)


def _lines(
    explainer: TableExplainer, target: Any, cases: Rows, frame: pd.DataFrame, shown: int
) -> Iterator[str]:
    outcome = explainer.fitted.outcome(None, target)
    voice = Voice.of(Goal(outcome), explainer.policy.wording)
    labels = explainer.schema.labels
    for name, row in zip(cases.names, frame.head(shown).to_dict("records"), strict=False):
        was, now = (_scored(voice, row[f"{when}outcome"], row[f"{when}score"]) for when in ("old_", ""))
        yield f"{fill(voice.wording.subject, name=name)} would be scored {now} INSTEAD OF {was}."
        reasons = [row.get(f"reason_{place + 1}") for place in range(MOST_REASONS)]
        if named := [labels[reason] for reason in reasons if not pd.isna(reason)]:
            yield f"  Its reasons would be: {', '.join(named)}."
    if outcome.classes and len(frame) > 1:
        pairs = frame[["old_outcome", "outcome"]].dropna().itertuples(index=False)
        turns = Counter(f'from "{old}" to "{new}"' for old, new in pairs if old != new)
        ways = ", and ".join(f"{count:,} would go {way}" for way, count in turns.most_common())
        yield f"\nOf {len(frame):,} rows, {ways or 'none would change its outcome'}."


def _scored(voice: Voice, outcome: Any, score: float) -> str:
    return "nothing (the model fails)" if pd.isna(score) else voice.scored(outcome, score)
