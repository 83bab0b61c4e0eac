"""LFDA's affinities, in which each row has a scale of its own."""

from .jit import jit
from .softmax import exponentiate
from .types import Array


@jit
def to_affinities(D: Array, of_rows: Array, of_columns: Array, totals: Array) -> None:
    """Overwrite `D` with ``exp(-D[i, j] of_rows[i] of_columns[j])``, and write each row's sum."""
    n_rows, n_columns = D.shape
    for i in range(n_rows):
        row = D[i]
        for j in range(n_columns):
            row[j] *= of_columns[j]
        totals[i] = exponentiate(row, 0.0, of_rows[i])
