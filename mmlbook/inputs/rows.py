"""Sorting rows, and finding those that are equal."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..kernels.types import Array


def _keys(X: Array) -> Array:
    """Return one sortable value per row, which orders the rows by their first columns first."""
    bits = (np.ascontiguousarray(X, dtype=np.float64) + 0.0).view(np.int64)
    bits ^= (bits >> 63) | np.int64(-(2**63))
    return bits.astype(">i8").view(f"V{8 * X.shape[1]}").ravel()


def _break_ties(X: Array, order: Array, is_first: Array, coarse: bool) -> None:
    """Sort, in place, each run of rows that still tie. Wide data is never copied whole."""
    start = 0
    while start < X.shape[1]:
        tied = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
        if not len(tied):
            return
        stop = start + max(4, min(4 * start, 2**22 // len(tied)))
        values = X[order[tied], start:stop].astype(float)
        if coarse:
            values -= values.min(axis=0)
            values = np.round(values / np.maximum(values.max(axis=0), 1e-300) * 2**32)
        keys = _keys(np.column_stack([np.cumsum(is_first[tied]), values]))
        ranks = np.argsort(keys, kind="stable")
        order[tied], keys = order[tied[ranks]], keys[ranks]
        is_first[tied[1:]] = keys[1:] != keys[:-1]
        start = stop


def sort_rows(X: Any, steady: bool = False) -> tuple[Array, Array]:
    """Return the stable order of the rows, and which sorted rows differ from the one before.

    With `steady`, differences under about 1e-10 of a column's range count only when all else is
    equal. Rounding noise then cannot reorder the rows, which would act as another random seed.
    """
    if issparse(X):  # Any order will do that brings equal rows together.
        X = X @ np.random.default_rng(0).normal(size=(X.shape[1], 4))
    order = np.arange(len(X))
    is_first = order == 0
    if steady:
        _break_ties(X, order, is_first, coarse=True)
    _break_ties(X, order, is_first, coarse=False)
    return order, is_first


def distinct_rows(X: Any) -> tuple[Array, Array]:
    """Return where each distinct row first occurs, in sorted order, and each row's number."""
    order, is_first = sort_rows(X)
    numbers = np.empty_like(order)
    numbers[order] = np.cumsum(is_first) - 1
    return order[is_first], numbers
