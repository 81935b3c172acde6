"""More rows for the model to label, made by blending real rows with their neighbours."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from scipy.stats import rankdata
from sklearn.neighbors import NearestNeighbors

from elsewise.arrays import Floats, Ints
from elsewise.tables.data.features import Category
from elsewise.tables.data.schema import Schema
from elsewise.tables.fitted import FittedTable

_NEIGHBOURS = 10
_COMMONEST_CATEGORIES = 12
_SWAPPED = 0.5


def blended_rows(
    fitted: FittedTable, rows: Ints, copies: int, random: np.random.Generator
) -> tuple[pd.DataFrame, Ints]:
    """Copies of `rows` in which about half the features come from neighbours, and the row each began as.

    Neighbours keep the blends near the data, and whole cells keep their dtypes and precision.
    """
    data, schema = fitted.data.iloc[rows].reset_index(drop=True), fitted.schema
    search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(data) - 1), algorithm="brute")
    neighbours = search.fit(_coordinates(schema, data)).kneighbors(return_distance=False)
    sources = np.tile(np.arange(len(data)), copies)

    def donors() -> Ints:
        chosen = neighbours[sources, random.integers(neighbours.shape[1], size=len(sources))]
        return np.where(random.random(len(sources)) < _SWAPPED, chosen, sources)

    columns: dict[Hashable, pd.Series] = {}
    for feature in schema.features:
        taken = donors()
        columns |= {name: data[name].iloc[taken].reset_index(drop=True) for name in feature.columns}
    return pd.DataFrame({name: columns[name] for name in data}), rows[sources]


def _coordinates(schema: Schema, data: pd.DataFrame) -> Floats:
    """Numbers by rank and categories by flags, so that no column's units decide who is near."""
    parts = []
    for feature, positions in zip(
        schema.searched, np.nan_to_num(schema.positions(data), nan=-1).T, strict=True
    ):
        if isinstance(feature, Category) and feature.kind != "ordinal":
            parts.append(
                0.5 * (positions[:, None] == np.arange(min(len(feature.categories), _COMMONEST_CATEGORIES)))
            )
        else:
            parts.append(rankdata(positions)[:, None] / len(data))
    return np.hstack(parts).astype(np.float32)
