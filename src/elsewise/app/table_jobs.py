"""A table explainer and its rows, from files."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from elsewise import store
from elsewise.app.files.expectations import expected_by
from elsewise.app.files.tables import read_table
from elsewise.app.options import FileOptions, Setup, several
from elsewise.app.terminal import remark, show
from elsewise.errors import ElsewiseError, listed, suggest
from elsewise.results.explanations import Explanations
from elsewise.tables.explainer import TableExplainer
from elsewise.tables.policy import Policy
from elsewise.tables.schema import with_categories
from elsewise.tables.starter import starter_policy

_ID = re.compile(r"(?i:(.*[\W_])?(id|uuid|key|ref|reference))|.*[a-z](Id|ID)")


@dataclass(frozen=True)
class Queue:
    """The rows to explain, with what names them and what groups them."""

    rows: pd.DataFrame
    names: pd.Series
    groups: pd.Series | None


def build(setup: Setup, model: Any) -> tuple[TableExplainer, pd.DataFrame]:
    """The explainer, and the whole reference table that it was built from."""
    policy = Policy.load(setup.policy) if setup.policy else None
    expected = expected_by(model)
    table = read_table(setup.reference, expected, setup.files)
    _require(table, setup.reference, "the model needs", *expected)
    _require(table, setup.reference, "--label names", setup.files.label)
    if setup.files.label in expected:
        raise ElsewiseError(
            f"--label names {setup.files.label!r}, which the model takes as a feature. Name the outcome."
        )
    for name, values in expected.items():
        if values is not None and values.dtype == "category":
            table[name] = with_categories(table[name], values.dtype)
    if type(model).__module__.startswith(("lightgbm", "onnxruntime")):
        # These rewrite "hours per week" as "hours_per_week". Policies and answers use the file's name.
        written = table.attrs["written_as"]
        table = table.rename(
            columns={
                new: old for new, old in written.items() if re.sub(r"\W", "_", old) == re.sub(r"\W", "_", new)
            }
        )
    table.attrs = {}
    left_out = [setup.files.label, None if setup.files.id in expected else setup.files.id]
    data, classes = table.drop(columns=[name for name in left_out if name]), several(setup.model.classes)
    return TableExplainer(model, data, policy=policy, seed=setup.seed, classes=classes or None), table


def open_queue(setup: Setup, model: Any, data: Path, by: str | None) -> tuple[TableExplainer, Queue]:
    """The explainer, and the rows of `data` read with the reference's names and types."""
    explainer, table = build(setup, model)
    features = list(explainer.data)
    if data != setup.reference:
        table = read_table(data, {name: table[name] for name in features}, setup.files)
    _require(table, data, "the model needs", *features)
    _require(table, data, "--id names", setup.files.id)
    _require(table, data, "--by names", by)
    named = setup.files.id or _id_column(table, features, setup.files.label)
    names = table[named] if named else pd.Series(range(1, len(table) + 1), name="row")
    return explainer, Queue(table[features], names, table[by] if by else None)


def with_answers(queue: Queue, result: Explanations) -> pd.DataFrame:
    """Each row's name, its counterfactual under the model's own columns, and what was found."""
    answers, found = result.counterfactuals.reset_index(drop=True), result.to_frame().reset_index(drop=True)
    if queue.names.name not in answers:
        answers.insert(0, queue.names.name, queue.names)
    return pd.concat([answers, found.rename(columns={name: f"elsewise_{name}" for name in answers})], axis=1)


def true_labels(explainer: TableExplainer, table: pd.DataFrame, setup: Setup) -> pd.Series | None:
    """The label column in terms of the model's classes, if it can be read so."""
    classes = explainer.outcome(setup.model.threshold).classes
    if setup.files.label is None or classes is None:
        return None

    def plain(label: object) -> str:
        return str(label).strip().casefold().removesuffix(".0")

    given = table[setup.files.label].astype(object).replace("", None)
    labels = given.dropna().map(plain).map({plain(label): label for label in classes})
    if strangers := list(given[labels.index[labels.isna()]].unique()):
        remark(
            f"Accuracy is left out: the labels hold {listed(strangers, 3)}, but the model's classes are "
            f"{listed(classes)}. To name them, give --classes."
        )
        return None
    return labels.astype(object).reindex(table.index)


def write_policy(data: Path, files: FileOptions, out: Path | None) -> None:
    """Print a first policy, or write it to a file that does not exist yet."""
    if out and out.exists():
        raise ElsewiseError(f"{out} exists, and may hold your edits. Name a new file, or remove it.")
    table = read_table(data, {}, files)
    _require(table, data, "--label names", files.label)
    _require(table, data, "--id names", files.id)
    text = starter_policy(table.drop(columns=[name for name in (files.label, files.id) if name]))
    if out:
        store.write_file(out, text)
        remark(f"Wrote {out}. Edit it, then give it to `elsewise explain` as --policy.")
    else:
        show(text)


def _require(table: pd.DataFrame, path: Path, needed_by: str, *names: Any) -> None:
    for name in names:
        if name is not None and name not in table:
            spare = [column for column in table if column not in names] or list(table)
            raise ElsewiseError(f"{path} has no column {name!r}, which {needed_by}. {suggest(name, spare)}")


def _id_column(table: pd.DataFrame, features: list[Any], label: str | None) -> Any:
    """A column that is called an ID, or else the first that is no feature, if it tells the rows apart."""
    spare = [name for name in table if name not in features and name != label]
    called_so = [name for name in (*spare, *features) if _ID.fullmatch(str(name))]
    unique = (name for name in (*called_so, *spare[:1]) if table[name].astype(str).is_unique)
    return next(unique, next((name for name in called_so if name in spare), None))
