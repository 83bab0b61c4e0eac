"""Scatter matrices of all pairs without listing them, and symmetric eigenproblems."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array

from ..inputs.rows import distinct_rows
from ..kernels.dense import gram
from ..kernels.types import Array


def pad_rows(A: Array, height: int) -> Array:
    """Return a copy of the matrix `A`, with rows of zeros below it if it is not `height` tall."""
    n, d = A.shape
    padded = np.zeros_like(A, order="A", shape=(max(height, n), d))
    padded[:n] = A
    return padded


def number_by_appearance(values: Array) -> Array:
    """Number the distinct `values` from 0, in the order in which each first appears."""
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[codes]


def group_means(X: Any, groups: Array) -> Any:
    """Return the mean row of each group, numbered from 0. `X` may be sparse, and is not copied."""
    shares = 1 / np.bincount(groups)[groups]
    return csc_array((shares.astype(X.dtype), groups, np.arange(len(groups) + 1))) @ X


def within_groups(X: Array, groups: Array) -> Array:
    """Return each row of `X` less the mean of its group."""
    return X - group_means(X, groups).take(groups, axis=0)


def group_scatter(X: Array, groups: Array) -> tuple[Array, int]:
    """Return the sum of ``v v^T`` over unordered pairs inside a group, and how many there are.

    A group of m rows adds m times its centred scatter matrix, so the cost is O(n d^2).
    """
    sizes = np.bincount(groups)
    rest = within_groups(X, groups) if len(sizes) > 1 else X - X.mean(axis=0)
    rest *= np.sqrt(sizes)[groups, None]
    return gram(rest), int(sizes @ (sizes - 1)) // 2


def covariance(X: Array) -> Array:
    """Return the covariance matrix of the rows, divided by their number."""
    return gram(X - X.mean(axis=0)) / len(X)


def require_matches(y: Array) -> None:
    """Refuse labels under which no two rows match."""
    if len(np.unique(y)) == len(y):
        raise ValueError("Every class has one row, and pairs of the same class are needed.")


def class_runs(y: Array) -> tuple[Array, Array]:
    """Return the order that sorts rows by class, and each sorted row's class as (start, stop)."""
    order = np.argsort(y, kind="stable")
    labels = y[order]
    starts = labels.searchsorted(labels, "left")
    stops = labels.searchsorted(labels, "right")
    return order, np.column_stack([starts, stops])


def class_covariances(X: Array, y: Array, cameras: Array | None = None) -> tuple[Array, Array]:
    """Return the mean of ``v v^T`` over all same-class pairs, and over all other pairs.

    Labels and cameras are integers from 0. With `cameras`, only pairs that cross two count.
    """
    require_matches(y)

    def scatter(groups: Array) -> tuple[Array, int]:
        total, count = group_scatter(X, groups)
        if cameras is None:
            return total, count
        _, in_camera = distinct_rows(np.c_[groups, cameras])
        inside, skipped = group_scatter(X, in_camera)
        return total - inside, count - skipped

    (matched, n_matched), (every, n_pairs) = scatter(y), scatter(np.zeros_like(y))
    if not 0 < n_matched < n_pairs:
        which = "different classes" if n_matched else "the same class"
        raise ValueError(f"No two rows of {which} come from different cameras; some must.")
    return matched / n_matched, (every - matched) / (n_pairs - n_matched)


def spectrum(A: Array) -> tuple[Array, Array]:
    """Return the eigenvalues of a symmetric matrix, largest first, and its eigenvectors as rows.

    Signs are fixed by a rule, so that they do not depend on the LAPACK in use.
    """
    values, vectors = np.linalg.eigh(A)
    rows = vectors.T[::-1]
    reference = np.sqrt(np.arange(2, len(A) + 2))
    signs = np.where(rows @ reference < 0, -1, 1)
    return values[::-1], signs[:, None] * rows


def matrix_power(A: Array, power: float) -> Array:
    """Raise a positive semidefinite matrix to a power, its condition number capped at 1e14."""
    values, vectors = np.linalg.eigh(A)
    return (vectors * np.maximum(values, 1e-14 * values[-1]) ** power) @ vectors.T


def discriminant_directions(matched: Array, mismatched: Array) -> tuple[Array, Array]:
    """Solve ``mismatched @ u = ratio * matched @ u``, with ``u @ matched @ u = 1``.

    Returns the ratios, largest first, and the directions as rows.
    """
    scale = np.sqrt(np.diag(matched))  # Taken out first, so that mixed units cost no accuracy.
    whiten = matrix_power(matched / np.outer(scale, scale), -0.5) / scale
    ratios, rows = spectrum(whiten @ mismatched @ whiten.T)
    return ratios, rows @ whiten


def row_space(X: Array) -> tuple[Array, Array]:
    """Return the rows of `X` in an orthonormal basis of their span, and `mix`.

    The basis, as rows, is ``mix @ X``, principal axes first. Nothing of size d by d is formed.
    """
    values, rows = spectrum(gram(X.T))
    keep = values > 1e-13 * values[0]
    lengths = np.sqrt(values[keep])
    rows = rows[keep]
    return rows.T * lengths, rows / lengths[:, None]


def spread(X: Array) -> float:
    """Return the root mean variance of the columns: 1 for standardised data."""
    return float(np.sqrt(X.var(axis=0).mean()))


def starting_map(X: Array, rows: int) -> Array:
    """Return the leading principal axes of centred `X`, as so many `rows`."""
    n, d = X.shape
    if d <= n:
        _, axes = spectrum(gram(X))
        return axes[:rows]
    _, mix = row_space(X)
    return pad_rows(mix[:rows] @ X, rows)
