"""Sorting rows, and finding those that are equal."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .types import Array


def _keys(X: Array) -> Array:
    """Return one sortable value per row, which orders the rows by their first columns first."""
    bits = (np.ascontiguousarray(X, dtype=np.float64) + 0.0).view(np.int64)
    bits ^= (bits >> 63) | np.int64(-(2**63))
    return bits.astype(">i8").view(f"V{8 * X.shape[1]}").ravel()


def sort_rows(X: Any) -> tuple[Array, Array]:
    """Return the stable order of the rows, and which sorted rows differ from the one before.

    Later columns are read only for rows that still tie, so wide data is never copied whole.
    """
    if issparse(X):  # Any order will do that brings equal rows together.
        X = X @ np.random.default_rng(0).normal(size=(X.shape[1], 4))
    order, tied = np.arange(len(X)), np.arange(len(X))
    is_first = order == 0
    start = 0
    while len(tied) and start < X.shape[1]:
        stop = start + max(4, min(4 * start, 2**22 // len(tied)))
        keys = _keys(np.column_stack([np.cumsum(is_first[tied]), X[order[tied], start:stop]]))
        ranks = np.argsort(keys, kind="stable")
        order[tied], keys = order[tied[ranks]], keys[ranks]
        is_first[tied[1:]] = keys[1:] != keys[:-1]
        tied = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
        start = stop
    return order, is_first


def distinct_rows(X: Any) -> tuple[Array, Array]:
    """Return where each distinct row first occurs, in sorted order, and each row's number."""
    order, is_first = sort_rows(X)
    numbers = np.empty_like(order)
    numbers[order] = np.cumsum(is_first) - 1
    return order[is_first], numbers
