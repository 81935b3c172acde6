"""A table explainer, from files."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from elsewise import store
from elsewise.app.files.boosters import lacking_categories
from elsewise.app.options import FileOptions, Setup, several
from elsewise.app.terminal import remark, show
from elsewise.errors import ElsewiseError, listed
from elsewise.files.grid import Expected
from elsewise.files.table import TableFile
from elsewise.tables.data.privacy import CROWD
from elsewise.tables.data.schema import with_categories
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.fitted import MOST_ROWS, kept_rows
from elsewise.tables.models.calls import Outage
from elsewise.tables.models.inputs import expected_by
from elsewise.tables.models.model import Model
from elsewise.tables.policy import Policy
from elsewise.tables.policy_template import policy_template


def table_file(path: Path, expected: Expected, options: FileOptions, sheet: str | None) -> TableFile:
    verbatim = [name for name in (options.label, options.id) if name]
    return TableFile(
        path, expected, verbatim=verbatim, encoding=options.encoding, decimal=options.decimal, sheet=sheet
    )


def kept_by_explainer(file: TableFile) -> pd.DataFrame:
    return file.sample(MOST_ROWS, kept_rows)


def build(setup: Setup, model: Any, *, every_row: bool = False) -> tuple[TableExplainer, pd.DataFrame]:
    """The explainer, and the reference rows that it was given: by default, only those that it keeps."""
    policy = Policy.load(setup.policy) if setup.policy else None
    expected = expected_by(model)
    if setup.files.label in expected:
        raise ElsewiseError(
            f"--label names {setup.files.label!r}, which the model takes as a feature. Name the outcome."
        )
    file, table = _reference(setup, expected, every_row)
    if found := lacking_categories(model, table[list(expected)]):
        file, table = _reference(setup, expected | found, every_row)
    if type(model).__module__.startswith(("lightgbm", "onnxruntime")):
        # These rewrite "hours per week" as "hours_per_week". Policies and answers use the file's name.
        rewritten = {re.sub(r"\W", "_", name): name for name in file.written_as.values()}
        table = table.rename(columns=lambda name: rewritten.get(re.sub(r"\W", "_", name), name))
    left_out = [setup.files.label, None if setup.files.id in expected else setup.files.id]
    if every_row:
        file.require(table, "--id names", setup.files.id)
        table.index = pd.Index(table[setup.files.id] if setup.files.id else table.index + 1)
    explainer_of = partial(
        TableExplainer,
        model,
        policy=policy,
        seed=setup.seed,
        classes=several(setup.model.classes) or None,
        threshold=setup.model.threshold,
        output=several(setup.model.output) or None,
    )
    explainer = explainer_of(table.drop(columns=[name for name in left_out if name]))
    if padded := [name for name in explainer.data if _knows_only_trimmed(explainer.fitted.model, name)]:
        table[padded] = table[padded].apply(lambda column: column.str.strip())
        explainer = explainer_of(table.drop(columns=[name for name in left_out if name]))
    return explainer, table


def _knows_only_trimmed(model: Model, name: Any) -> bool:
    """Whether the model treats " State" as it does nonsense, but not "State"."""
    column = model.sample[name]
    if (
        infer_dtype(column) != "string"
        or not (padded := column.str.strip().ne(column) & column.notna()).any()
    ):
        return False
    rows, scores = model.sample[padded], []
    for values in (rows[name], rows[name].str.strip(), "?" + rows[name] + "?"):
        trial = rows.copy()
        trial[name] = values
        try:
            scores.append(model.outputs(trial, model.outcome()).scores)
        except Outage:
            return False
    written, trimmed, nonsense = np.nan_to_num(scores)
    return np.array_equal(written, nonsense) and not np.array_equal(trimmed, nonsense)


def _reference(setup: Setup, expected: Expected, every_row: bool) -> tuple[TableFile, pd.DataFrame]:
    file = table_file(setup.reference, expected, setup.files, setup.reference_sheet)
    table = file.whole() if every_row else kept_by_explainer(file)
    file.require(table, "the model needs", *expected)
    file.require(table, "--label names", setup.files.label)
    for name, values in expected.items():
        if values is not None and values.dtype == "category":
            table[name] = with_categories(table[name], values.dtype)
    return file, table


def features_named(given: tuple[str, ...], explainer: TableExplainer) -> list[str]:
    """Separate words, or one word with commas unless that is a feature's name."""
    return list(given) if explainer.schema.labels.keys() >= set(given) else several(given)


def true_labels(explainer: TableExplainer, table: pd.DataFrame, setup: Setup) -> np.ndarray | None:
    """The label column in terms of the model's classes, if it can be read so."""
    classes = explainer.outcome().classes
    if setup.files.label is None or classes is None:
        return None

    def plain(label: object) -> str:
        return str(label).strip().casefold().removesuffix(".0")

    given = table[setup.files.label].astype(object).replace("", None).reset_index(drop=True)
    labels = given.dropna().map(plain).map({plain(label): label for label in classes})
    if len(strangers := given[labels.index[labels.isna()]].value_counts()):
        shown = listed(strangers.index[strangers >= CROWD], 3) or "other values"
        remark(
            f"Accuracy is left out: the labels hold {shown}, but the model's classes are {listed(classes)}. "
            "To name them, give --classes."
        )
        return None
    return np.asarray(labels.astype(object).reindex(given.index))


def write_policy(data: Path, files: FileOptions, out: Path | None) -> None:
    """Print a first policy, or write it to a file that does not exist yet."""
    if out and out.exists():
        raise ElsewiseError(f"{out} exists, and may hold your edits. Name a new file, or remove it.")
    table = kept_by_explainer(file := table_file(data, {}, files, files.sheet))
    file.require(table, "--label names", files.label)
    file.require(table, "--id names", files.id)
    text = policy_template(table.drop(columns=[name for name in (files.label, files.id) if name]))
    if out:
        store.write_file(out, text)
        remark(f"Wrote {out}. Edit it, then give it to `elsewise explain` as --policy.")
    else:
        show(text)
