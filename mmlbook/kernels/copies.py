"""Finding the rows that are copies of one another."""

import numpy as np

from .blocks import block_rows, map_blocks
from .types import Array


@np.errstate(over="ignore", invalid="ignore")
def first_copies(X: Array) -> Array:
    """Return, for each row, the first row that equals it. Only one number a row is sorted."""
    n, d = X.shape
    mix, step = np.sin(np.arange(d) ** 2 + 1.0), 8 * block_rows(d)

    def plain(rows: Array) -> Array:
        """Return float64 rows whose bits are equal where the numbers are, as -0 is to 0."""
        return np.add(rows, 0.0, dtype=float, order="C")

    parts = map_blocks(lambda a, b: np.einsum("ij,j->i", plain(X[a:b]), mix), n, step)
    hashes = np.concatenate([[], *parts])
    levels = np.unique(hashes)
    if len(levels) == n:
        return np.arange(n)
    few = len(levels) < 2**14  # Then a search for each row is quicker than ordering the rows.
    places = levels.searchsorted(hashes) if few else np.unique(hashes, return_inverse=True)[1]
    first = np.full(len(levels), n)
    np.minimum.at(first, places, np.arange(n))
    first = first[places]
    copies = np.flatnonzero(first != np.arange(n))

    def unlike(a: int, b: int) -> Array:  # Equal hashes, by chance or by rounding.
        own, other = (plain(X[r]).view(np.int64) for r in (copies[a:b], first[copies[a:b]]))
        return copies[a:b][(own != other).any(axis=1)]

    rows = np.concatenate(list(map_blocks(unlike, len(copies), step)))
    keys = plain(X[rows]).view(f"V{8 * d}").ravel()
    _, index, inverse = np.unique(keys, return_index=True, return_inverse=True)
    first[rows] = rows[index][inverse]
    return first


def next_copies(first: Array, labels: Array | None = None, most: int = 0) -> Array:
    """Link each row to its next copy, or -1. Of each label, only the first `most` are linked."""
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    if labels is not None:
        rows = rows[np.lexsort((labels[rows], first[rows]))]
        early, late = rows[:-most], rows[most:]
        surplus = (first[early] == first[late]) & (labels[early] == labels[late])
        rows = np.r_[rows[:most], late[~surplus]]
    rows = rows[np.lexsort((rows, first[rows]))]
    linked = first[rows[:-1]] == first[rows[1:]]
    next_copy = np.full(len(first), -1)
    next_copy[rows[:-1][linked]] = rows[1:][linked]
    return next_copy
