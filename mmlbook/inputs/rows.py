"""Sorting rows, and finding those that are equal."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..kernels.copies import first_copies
from ..kernels.types import Array


def _ranks(is_first: Array, values: Array) -> tuple[Array, Array]:
    """Order rows by their run, then by their `values`; also say which differ from the last."""
    if is_first[1:].any() or values.shape[1] > 1:
        bits = (np.column_stack([np.cumsum(is_first), values]) + 0.0).view(np.int64)
        bits ^= (bits >> 63) | np.int64(-(2**63))  # Their bytes now sort as the numbers do.
        values = bits.astype(">i8", order="C").view(f"S{8 * bits.shape[1]}")
    keys = values.ravel()
    ranks = keys.argsort()
    keys = keys[ranks]
    return ranks, keys[1:] != keys[:-1]


def _break_ties(X: Array, order: Array, is_first: Array, coarse: bool) -> None:
    """Sort, in place, each run of rows that still tie. Wide data is never copied whole."""
    start = 0
    while start < X.shape[1]:
        tied = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
        n_tied = len(tied)
        if not n_tied:
            return
        width = min(4 * start, 2**22 // n_tied)
        stop = start + max(1, width)
        rows = order[tied]
        values = X[rows, start:stop].astype(float, order="F")
        if coarse:
            values -= values.min(axis=0)
            values /= np.maximum(values.max(axis=0), 1e-300)
            values = np.rint(values * 2**32)
        ranks, is_first[tied[1:]] = _ranks(is_first[tied], values)
        order[tied], start = rows[ranks], stop


def _dense(X: Any) -> Array:
    """Return `X`, or if it is sparse a few random mixtures of its columns, equal for equal rows."""
    return X @ np.random.default_rng(0).normal(size=(X.shape[1], 4)) if issparse(X) else X


def distinct_rows(X: Any, steady: bool = False) -> tuple[Array, Array]:
    """Return where each distinct row first occurs, in sorted order, and each row's number.

    With `steady`, differences under about 1e-10 of a column's range count for the order only when
    all else is equal. Rounding noise then cannot reorder the rows, as another random seed would.
    """
    X = _dense(X)
    first = first_copies(X)
    order = np.flatnonzero(first == np.arange(len(X)))
    is_first = order == 0
    if steady:
        _break_ties(X, order, is_first, coarse=True)
    _break_ties(X, order, is_first, coarse=False)
    numbers = np.empty_like(first)
    numbers[order] = np.arange(len(order))
    return order, numbers[first]


def sort_rows(X: Any, steady: bool = False) -> tuple[Array, Array]:
    """Return the stable order of the rows, and which sorted rows differ from the one before."""
    first, numbers = distinct_rows(X, steady)
    n = len(numbers)
    order = np.argsort(numbers * n + np.arange(n))  # Quicker than a stable sort of the numbers.
    return order, order == first[numbers[order]]


def first_equal_rows(X: Any) -> Array:
    """Return, for each row, the first row that equals it."""
    return first_copies(_dense(X))
