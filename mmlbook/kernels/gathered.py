"""The two passes of a search by products: a float32 screen, and exact distances."""

import numpy as np

from .jit import jit_simd
from .types import Array


@jit_simd
def gathered_distances(X: Array, factors: Array, rows: Array, point: Array) -> Array:
    """Return ``|factors[j] X[j] - point|^2`` for each j in `rows`, in float64."""
    out = np.empty(len(rows))
    for i, j in enumerate(rows):
        total = 0.0
        for column in range(len(point)):
            step = factors[j] * X[j, column] - point[column]
            total += step**2
        out[i] = total
    return out


@jit_simd
def fill_screen(X: Array, factors: Array, extra: Array, centre: Array, out: Array) -> int:
    """Set ``out[j]`` to ``g = factors[j] X[j] - centre``, then ``(|g|^2 + extra[j]) / 2``.

    Returns the number of rows that were set.
    """
    n, d = X.shape
    for j in range(n):
        total = 0.0
        factor = factors[j]
        for column in range(d):
            out[j, column] = value = factor * X[j, column] - centre[column]
            total += value * value
        out[j, d] = (total + extra[j]) / 2
    return n
