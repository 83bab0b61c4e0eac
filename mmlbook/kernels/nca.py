"""The weights of NCA's gradient, for a block of rows of distances."""

import numpy as np

from .jit import jit_simd
from .softmax import exponentiate
from .types import Array


@jit_simd
def _nca_rows(D: Array, lowest: Array, runs: Array) -> float:
    n_rows, n_columns = D.shape
    real = D.dtype.type
    errors = 0.0
    for i in range(n_rows):
        row = D[i]
        total = exponentiate(row, lowest[i], 1.0)
        right = real(0)
        a, b = runs[i]
        for j in range(a, b):
            right += row[j]
        error = 1 - right / total
        own = real(error / total)
        other = real((error - 1) / total)
        for j in range(n_columns):
            in_class = np.uint64(j) - a < b - a  # Unsigned, so a column before a wraps around.
            row[j] *= own if in_class else other
        errors += error
    return errors


def nca_rows(D: Array, runs: Array) -> float:
    """Overwrite distances with ``p_ij ([y_j = y_i] - p_i)``; return the sum of ``1 - p_i``.

    Row i's own class fills the columns from ``runs[i, 0]`` up to ``runs[i, 1]``.
    """
    return _nca_rows(D, D.min(axis=1), runs.astype(np.uint64))
