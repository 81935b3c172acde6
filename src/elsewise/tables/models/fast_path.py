"""Candidates straight into the matrix that a pipeline's first step would make of them.

Building a frame, and checking and encoding its text, is often most of a call. The matrix here is the same
bit for bit, which is verified on the reference rows; any other pipeline is simply called whole.
"""

import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from elsewise.arrays import Floats, Ints
from elsewise.columns import as_floats
from elsewise.frames import Container
from elsewise.search.candidates import Candidates, Cells
from elsewise.tables.data.decoding import Decoder
from elsewise.tables.data.features import Category, Number
from elsewise.tables.data.schema import Schema
from elsewise.tables.models.inputs import steps_of

# Each of these encodes a column without regard to the others, so a table of its categories says it all.
_COLUMNWISE = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "SimpleImputer")
_CHECKED_ROWS = 200
# The matrix is dense here, even if the pipeline's own is sparse, and is first made once for every category.
_WIDEST_SPARSE, _MOST_CELLS = 1_000, 10_000_000


@dataclass(frozen=True)
class _Numbers:
    """A transformer of numbers, which is cheap enough to call on a bare array."""

    genes: Ints
    outputs: slice
    transform: Callable[[Floats], Any]


@dataclass(frozen=True)
class FastPath:
    schema: Schema
    transform: Callable[[pd.DataFrame], Any]
    """The first step itself."""
    example: Any
    """What it makes of one row."""
    numbers: tuple[_Numbers, ...]
    categories: dict[int, tuple[Ints, Floats]]
    """For each gene, the columns of the matrix that it sets and their values for each category."""

    def for_rows(self, rows: pd.DataFrame, own: Floats) -> Callable[[Candidates], Any]:
        """The function from these rows' candidates to their matrix."""
        if np.isfinite(own).all():
            encoded = np.tile(_dense(self.example), (len(own), 1))
            for gene, (columns, values) in self.categories.items():
                encoded[:, columns] = values[own[:, gene].astype(int)]
            return partial(self._matrix, encoded.T.copy(), own.T.copy())
        # A missing, special or unseen value has no position to go by.
        numbers = own.T.copy()
        for gene in (gene for block in self.numbers for gene in block.genes):
            numbers[gene] = as_floats(rows[self.schema.searched[gene].name])
        return partial(self._matrix, _dense(self.transform(rows)).T.copy(), numbers)

    def _matrix(self, encoded: Floats, own: Floats, candidates: Candidates) -> Any:
        """Column by column in memory, as `encoded` and `own` are, so that a tree reads only its own."""
        matrix, positions = (columns.take(candidates.owner, axis=1).T for columns in (encoded, own))
        cells = candidates.cells
        positions[cells.candidate, cells.feature] = np.where(np.isinf(cells.value), np.nan, cells.value)
        for gene in self.categories.keys() & set(np.flatnonzero(np.bincount(cells.feature)).tolist()):
            (columns, values), changed = self.categories[gene], cells[cells.feature == gene]
            if np.isinf(changed.value).any():
                raise LookupError("a missing category has no row in the table")
            matrix[changed.candidate[:, None], columns] = values[changed.value.astype(int)]
        for block in self.numbers:
            matrix[:, block.outputs] = _dense(block.transform(positions[:, block.genes]))
        return type(self.example)(matrix) if sparse.issparse(self.example) else matrix


def fast_path_through(
    columns: Any, container: Container, schema: Schema, sample: pd.DataFrame
) -> FastPath | None:
    """`columns` is a fitted ColumnTransformer."""
    blocks, rows = _blocks(columns, schema), sample.head(_CHECKED_ROWS)
    if blocks is None:
        return None
    (numbers, encoded), decoder = blocks, Decoder(schema, (), rows)

    def transform(frame: pd.DataFrame) -> Any:
        return columns.transform(container.restore(frame))

    # Users' own transformers may need a frame, and may raise anything on an array.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        tables = _tables(schema, encoded, lambda probes: _dense(transform(decoder.frame(probes)[0])))
        fast_path = FastPath(schema, transform, transform(rows.head(1)), numbers, tables)
        return fast_path if _is_exact(fast_path, rows, decoder) else None
    return None


def _is_exact(fast_path: FastPath, rows: pd.DataFrame, decoder: Decoder) -> bool:
    """Tried on rows that each take half of their values from the one before."""
    own = fast_path.schema.positions(rows)
    taken = np.roll(own, 1, axis=0)
    taken[(np.indices(own.shape).sum(axis=0) % 2 == 1) | np.isinf(taken)] = np.nan
    mixed = Candidates(np.arange(len(own)), taken)
    actual, expected = fast_path.for_rows(rows, own)(mixed), fast_path.transform(decoder.frame(mixed)[0])
    alike = type(actual) is type(expected) and actual.dtype == expected.dtype == np.float64
    # XGBoost reads a zero that a sparse matrix does not store as missing.
    alike = alike and getattr(actual, "nnz", 0) == getattr(expected, "nnz", 0)
    return alike and np.array_equal(_dense(actual), _dense(expected), equal_nan=True)


def _blocks(columns: Any, schema: Schema) -> tuple[tuple[_Numbers, ...], list[int]] | None:
    """The transformers of numbers and the genes that are encoded, or None if anything else is there."""
    genes = {feature.name: gene for gene, feature in enumerate(schema.searched)}
    numbers, categories = [], []
    for name, transformer, _ in columns.transformers_:
        outputs = columns.output_indices_[name]
        if outputs.start == outputs.stop:
            continue
        inputs = [
            genes.get(column) for column in getattr(steps_of(transformer)[0], "feature_names_in_", [None])
        ]
        chosen = [gene for gene in inputs if gene is not None]
        kinds = {type(schema.searched[gene]) for gene in chosen} if chosen == inputs else set()
        if kinds == {Number}:
            numbers.append(_Numbers(np.array(chosen), outputs, _on_arrays(transformer).transform))
        elif kinds == {Category} and all(_is_columnwise(step) for step in steps_of(transformer)):
            categories += chosen
        else:
            return None
    width = max(outputs.stop for outputs in columns.output_indices_.values())
    too_wide = columns.sparse_output_ and width > _WIDEST_SPARSE
    too_many = width * sum(_counts(schema, categories)) > _MOST_CELLS
    return None if too_wide or too_many else (tuple(numbers), categories)


def _counts(schema: Schema, genes: list[int]) -> list[int]:
    return [len(getattr(schema.searched[gene], "categories", ())) for gene in genes]


def _tables(
    schema: Schema, genes: list[int], encode: Callable[[Candidates], Floats]
) -> dict[int, tuple[Ints, Floats]]:
    """Encode every category of each gene in turn, on one row."""
    counts = _counts(schema, genes)
    if not genes:
        return {}
    places = np.concatenate([np.arange(count, dtype=float) for count in counts])
    cells = Cells(np.arange(len(places)), np.repeat(genes, counts), places)
    rows = encode(Candidates.from_cells(np.zeros(len(places), int), cells, len(schema.searched)))
    tables: dict[int, tuple[Ints, Floats]] = {}
    for gene, values in zip(genes, np.split(rows, np.cumsum(counts)[:-1]), strict=True):
        varying = np.flatnonzero(~np.isclose(values, values[0], 0, 0, equal_nan=True).all(axis=0))
        tables[gene] = varying, values[:, varying]
    return tables


def _is_columnwise(step: Any) -> bool:
    return type(step).__module__.startswith("sklearn.") and type(step).__name__ in _COLUMNWISE


def _on_arrays(transformer: Any) -> Any:
    """A copy that has forgotten its columns' names, and so does not warn about an array."""
    transformer = deepcopy(transformer)
    for step in steps_of(transformer):
        vars(step).pop("feature_names_in_", None)
    return transformer


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)
