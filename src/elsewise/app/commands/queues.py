"""The cases that `explain` is asked about, whole or in parts, and their answers as a table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeAlias

import pandas as pd

from elsewise.app.commands.tables import build, table_file
from elsewise.app.options import FileOptions, Setup
from elsewise.files.grid import BLOCK_ROWS
from elsewise.results.explanation import Explanation
from elsewise.results.explanations import Explanations
from elsewise.tables.data.privacy import is_called_an_id, may_be_called_an_id
from elsewise.tables.explainer import TableExplainer

# An explainer's `explain`, with the command's options.
Explain: TypeAlias = Callable[..., Explanations]


def notice_of(case: Explanation) -> str | None:
    """Only a case that lacks the wanted outcome has reasons to be told."""
    return case.notice() if case.reasons else None


@dataclass(frozen=True)
class Rows:
    rows: pd.DataFrame
    names: pd.Series
    groups: pd.Series | None
    with_notices: bool = False

    def explained(self, explain: Explain) -> Explanations:
        return explain(self.rows, names=self.names)

    def table(self, result: Explanations) -> pd.DataFrame:
        """Each row's name, its counterfactual under the model's own columns, and what was found."""
        found = result.to_frame()
        if self.with_notices:
            found["notice"] = pd.array(list(map(notice_of, result)), "string")
        return self.beside(result.counterfactuals, found)

    def beside(self, rows: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
        """Named rows and a result's columns, which step aside for a feature of the same name."""
        rows = self.named(rows)
        found = found.set_axis(self.rows.index).rename(columns={name: f"elsewise_{name}" for name in rows})
        return pd.concat([rows, found], axis=1)

    def take(self, places: Sequence[int]) -> "Rows":
        return Rows(self.rows.iloc[places], self.names.iloc[places], None, self.with_notices)

    def named(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows if self.names.name in rows else pd.concat([self.names, rows], axis=1)


@dataclass(frozen=True)
class Images:
    paths: Sequence[Any]
    groups: ClassVar[None] = None

    def explained(self, explain: Explain) -> Explanations:
        return explain(list(self.paths))

    def table(self, result: Explanations) -> pd.DataFrame:
        return result.to_frame().reset_index(names="image")

    def take(self, places: Sequence[int]) -> "Images":
        return Images([self.paths[at] for at in places])


class RowQueue:
    """The rows of a file, read with the names and types of the `reference` rows."""

    noun, part_size = "row", 2000

    def __init__(
        self,
        path: Path,
        reference: pd.DataFrame,
        options: FileOptions,
        by: str | None,
        with_notices: bool = False,
    ) -> None:
        self._file = table_file(path, dict(reference.items()), options, options.sheet)
        self._features, self._options, self._by = list(reference), options, by
        self.files, self._with_notices = [path], with_notices

    def __len__(self) -> int:
        return len(self._file)

    def whole(self) -> Rows:
        return self.with_all_columns()[0]

    def with_all_columns(self) -> tuple[Rows, pd.DataFrame]:
        table = self._file.whole()
        return self._rows(table, self._naming_column(table)), table

    def parts(self, size: int) -> Iterator[Rows]:
        return (self._rows(part, self._named) for part in self._file.parts(size))

    def specimens(self) -> pd.DataFrame:
        """Rows that show the type of each column. Every row is read, so that a bad one is refused now."""
        for _ in self._file.parts(BLOCK_ROWS):
            pass
        cases = self._rows(self._file.specimens(), self._named)
        return cases.named(cases.rows)

    @cached_property
    def _named(self) -> Any:
        return self._naming_column(next(self._file.parts(BLOCK_ROWS)))

    def _rows(self, table: pd.DataFrame, named: Any) -> Rows:
        names = table[named] if named else pd.Series(table.index + 1, table.index, name="row")
        return Rows(table[self._features], names, table[self._by] if self._by else None, self._with_notices)

    def _naming_column(self, table: pd.DataFrame) -> Any:
        """A column that is called an ID, or else the first that is no feature, if it tells the rows apart."""
        options = self._options
        self._file.require(table, "the model needs", *self._features)
        self._file.require(table, "--id names", options.id)
        self._file.require(table, "--by names", self._by)
        if options.id:
            return options.id
        spare = [name for name in table if name not in self._features and name != options.label]
        candidates = [
            *filter(is_called_an_id, (*spare, *self._features)),
            *filter(may_be_called_an_id, spare),
            *spare[:1],
        ]
        unique = (name for name in candidates if table[name].head(BLOCK_ROWS).astype(str).is_unique)
        return next(unique, next(filter(is_called_an_id, spare), None))


def rows_to_explain(
    data: Path, setup: Setup, model: Any, by: str | None = None, *, with_notices: bool = False
) -> tuple[TableExplainer, RowQueue]:
    explainer, table = build(setup, model)
    return explainer, RowQueue(data, table[list(explainer.data)], setup.files, by, with_notices)


class ImageQueue:
    noun, part_size = "image", 20

    def __init__(self, paths: Sequence[Any]) -> None:
        self.files = paths

    def __len__(self) -> int:
        return len(self.files)

    def whole(self) -> Images:
        return Images(self.files)

    def parts(self, size: int) -> Iterator[Images]:
        # A worker may run in another folder.
        paths = [Path(path).absolute() for path in self.files]
        return (Images(paths[at : at + size]) for at in range(0, len(paths), size))

    def specimens(self) -> pd.DataFrame:
        return pd.DataFrame()


Queue: TypeAlias = RowQueue | ImageQueue
