"""Candidates straight into the matrix that a pipeline's first step would make of them.

Building a frame, and checking and encoding its text, is often most of a call. The matrix here is the same
bit for bit, which is verified on the reference rows; any other pipeline is simply called whole.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from elsewise.arrays import Floats, Ints
from elsewise.search.candidates import Candidates, Cells
from elsewise.tables.adapters import steps_of
from elsewise.tables.features import Category, Number
from elsewise.tables.schema import Schema
from elsewise.tables.writing import Writer

# Each of these encodes a column without regard to the others, so a table of its categories says it all.
_COLUMNWISE = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "SimpleImputer")
_MOST_CATEGORIES, _CHECKED_ROWS = 1_000, 200


@dataclass(frozen=True)
class _Numbers:
    """A transformer of numbers, which is cheap enough to call on a bare array."""

    genes: Ints
    outputs: slice
    transform: Callable[[Floats], Any]


@dataclass(frozen=True)
class Shortcut:
    blank: Floats
    numbers: tuple[_Numbers, ...]
    categories: dict[int, tuple[Ints, Floats]]
    """For each gene, the columns of the matrix that it sets and their values for each category."""
    is_sparse: bool

    def encoded(self, own: Floats) -> Floats:
        """The matrix for rows whose every value has a position, with the numbers still to come."""
        matrix = np.tile(self.blank, (len(own), 1))
        for gene, (columns, values) in self.categories.items():
            matrix[:, columns] = values[own[:, gene].astype(int)]
        return matrix

    def matrix(self, encoded: Floats, own: Floats, candidates: Candidates) -> Any:
        matrix, positions, cells = encoded[candidates.owner], own[candidates.owner], candidates.cells
        positions[cells.candidate, cells.feature] = cells.value
        for gene in self.categories.keys() & set(np.unique(cells.feature).tolist()):
            (columns, values), changed = self.categories[gene], cells[cells.feature == gene]
            matrix[changed.candidate[:, None], columns] = values[changed.value.astype(int)]
        for block in self.numbers:
            matrix[:, block.outputs] = _dense(block.transform(positions[:, block.genes]))
        return sparse.csr_matrix(matrix) if self.is_sparse else matrix


def shortcut_through(
    columns: Any, schema: Schema, sample: pd.DataFrame, transform: Callable[[Any], Any]
) -> Shortcut | None:
    """`columns` is a fitted ColumnTransformer, and `transform` calls it on a pandas frame."""
    own = schema.positions(sample)
    complete = np.flatnonzero(np.isfinite(own).all(axis=1))[:_CHECKED_ROWS]
    blocks = _blocks(columns, schema)
    if blocks is None or not len(complete):
        return None
    own, writer = own[complete], Writer(schema, (), sample.iloc[complete])
    # Each row takes half of its values from the next one.
    mixed = np.where((np.indices(own.shape).sum(axis=0) % 2) == 0, np.roll(own, 1, axis=0), np.nan)
    check = Candidates(np.arange(len(own)), mixed)
    try:
        expected = transform(writer.frame(check)[0])
        tables = _tables(schema, blocks[1], lambda probes: _dense(transform(writer.frame(probes)[0])))
        shortcut = Shortcut(_dense(expected)[0], blocks[0], tables, sparse.issparse(expected))
        actual = shortcut.matrix(shortcut.encoded(own), own, check)
    # Users' own transformers may need a frame, and may raise anything on an array.
    except Exception:
        return None
    alike = type(actual) is type(expected) and actual.dtype == expected.dtype == np.float64
    alike = alike and getattr(actual, "nnz", 0) == getattr(expected, "nnz", 0)
    return shortcut if alike and np.array_equal(_dense(actual), _dense(expected)) else None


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
    return tuple(numbers), categories


def _tables(
    schema: Schema, genes: list[int], encode: Callable[[Candidates], Floats]
) -> dict[int, tuple[Ints, Floats]]:
    """Encode every category of each gene in turn, on one row."""
    counts = [len(getattr(schema.searched[gene], "categories", ())) for gene in genes]
    if not genes:
        return {}
    if sum(counts) > _MOST_CATEGORIES:
        raise OverflowError
    places = np.concatenate([np.arange(count, dtype=float) for count in counts])
    cells = Cells(np.arange(len(places)), np.repeat(genes, counts), places)
    rows = encode(Candidates.from_cells(np.zeros(len(places), int), cells, len(schema.searched)))
    tables = {}
    for gene, values in zip(genes, np.split(rows, np.cumsum(counts)[:-1]), strict=True):
        varying = np.flatnonzero((values != values[0]).any(axis=0))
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
