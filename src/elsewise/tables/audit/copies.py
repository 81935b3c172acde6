"""Rows that are copies of one another."""

from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from elsewise.arrays import Floats, Ints

# Two rows are copies only if so many pairs would agree in so much by chance with odds of about e to the minus
# this. The margin is wide, because columns depend on each other.
_SURPRISE = 25.0
# In a wider table, only rows that agree in every column are found.
_MOST_COLUMNS = 100
# Dormant accounts agree in many rare values too, but so do further rows in part. True copies stand alone:
# of so many random halves of the columns, all but one single them out.
_HALVES = 8


def copy_numbers(table: pd.DataFrame) -> Ints:
    """A number for each row, shared by rows that agree in all columns but one at most, beyond all chance.

    In a table of a few categories many rows are alike, and are different people all the same.
    """
    count = len(table)
    codes = np.column_stack([pd.factorize(column, use_na_sentinel=False)[0] for _, column in table.items()])
    surprise = _surprise(table, codes)
    random = np.random.default_rng(0)
    hashes = np.column_stack([random.integers(2**63, size=c.max() + 1, dtype=np.uint64)[c] for c in codes.T])
    whole, total = hashes.sum(axis=1), surprise.sum(axis=1)
    variants = [(whole, total)]
    if table.shape[1] <= _MOST_COLUMNS:
        variants = [(whole - own, total - share) for own, share in zip(hashes.T, surprise.T, strict=True)]
    ends = []
    for keys, evidence in variants:
        rows = np.flatnonzero(evidence >= 2 * np.log(count) + _SURPRISE)
        _, first, place = np.unique(keys[rows], return_index=True, return_inverse=True)
        ends.append(np.stack([rows, rows[first][place]])[:, first[place] != np.arange(len(rows))])
    pairs = np.hstack(ends)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    numbers = connected_components(graph, directed=False)[1]
    crowded = np.zeros(count, int)
    for _ in range(_HALVES):
        half = hashes[:, random.permutation(table.shape[1])[::2]].sum(axis=1)
        crowded += pd.Series(numbers).groupby(half).transform("nunique").to_numpy() > 1
    return np.where(crowded > 1, count + np.arange(count), numbers)


def _surprise(table: pd.DataFrame, codes: Ints) -> Floats:
    """How rare each cell is, in nats. One that repeats its neighbour, as a balance may, is not rare."""
    chance = np.column_stack([np.bincount(column)[column] / len(table) for column in codes.T])
    columns = (column.to_numpy(object, na_value=None) for _, column in table.items())
    for at, (left, right) in enumerate(pairwise(columns), start=1):
        repeats, before = left == right, codes[:, at - 1]
        follows = (np.bincount(before, repeats) / np.bincount(before))[before]
        chance[:, at] = np.maximum(chance[:, at], follows * repeats)
    return np.asarray(-np.log(chance))
