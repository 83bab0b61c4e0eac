"""Finding the rows that are copies of one another."""

import numpy as np

from .blocks import block_rows, map_rows
from .types import Array


@np.errstate(over="ignore", invalid="ignore")
def first_copies(X: Array) -> Array:
    """Return, for each row, the first row that equals it. Only one number a row is sorted."""
    n, d = X.shape
    mix = np.sin(np.arange(d) ** 2 + 1.0)
    step = 8 * block_rows(d)

    def plain(rows: Array) -> Array:
        """Return float64 rows whose bits are equal where the numbers are, as -0 is to 0."""
        return np.add(rows, 0.0, dtype=float, order="C")

    rows = np.arange(n)
    if not n:
        return rows
    hashes = map_rows(lambda block: np.einsum("ij,j->i", plain(block), mix), X, step)
    levels = np.unique(hashes)
    n_levels = len(levels)
    if n_levels == n:
        return rows
    if n_levels < 2**14:  # Then a search for each row is quicker than ordering the rows.
        places = levels.searchsorted(hashes)
    else:
        _, places = np.unique(hashes, return_inverse=True)
    first = np.full(n_levels, n)
    np.minimum.at(first, places, rows)
    first = first[places]

    def bits(some: Array) -> Array:
        return plain(X[some]).view(np.int64)

    def collisions(copies: Array) -> Array:
        """Return those that differ from the first row with their hash."""
        differs = bits(copies) != bits(first[copies])
        return copies[differs.any(axis=1)]

    rows = map_rows(collisions, np.flatnonzero(first != rows), step)
    keys = bits(rows).view(f"V{8 * d}").ravel()
    _, index, inverse = np.unique(keys, return_index=True, return_inverse=True)
    first[rows] = rows[index][inverse]
    return first


def next_copies(first: Array, labels: Array | None = None, most: int = 0) -> Array:
    """Link each row to its next copy, or -1. Of each label, only the first `most` are linked."""
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    if labels is not None:
        rows = rows[np.lexsort((labels[rows], first[rows]))]
        early, late = rows[:-most], rows[most:]
        same_point = first[early] == first[late]
        surplus = same_point & (labels[early] == labels[late])
        rows = np.r_[rows[:most], late[~surplus]]
    rows = rows[np.lexsort((rows, first[rows]))]
    early, late = rows[:-1], rows[1:]
    linked = first[early] == first[late]
    next_copy = np.full(len(first), -1)
    next_copy[early[linked]] = late[linked]
    return next_copy
