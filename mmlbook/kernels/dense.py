"""Products, distances and the gradient over all pairs, a block of rows at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .blocks import block_rows, run_blocks, sum_blocks
from .types import Array

_SMALL = 2**20  # Cells of a result of which each block may hold a copy.


def _thickness(width: int) -> int:
    """Return how many rows of this `width` make a block that is worth a call to BLAS."""
    width = max(width, 1)
    wide_rows = min(256, 2**21 // width)
    return max(2**18 // width, wide_rows, 16)


def matmul(A: Any, B: Any) -> Array:
    """Return the dense float64 matrix ``A @ B``, the same on any number of threads.

    A sparse factor stays sparse, and a large float32 one is widened a block at a time.
    """
    if issparse(A) or issparse(B):
        product = A.astype(float, copy=False) @ B
        return product.toarray() if issparse(product) else product
    m, inner = A.shape
    _, n = B.shape
    outer = max(m, n)
    if inner > outer and m * n <= _SMALL:

        def term(a: int, b: int) -> tuple[Array]:
            return (np.asarray(A[:, a:b], float) @ np.asarray(B[a:b], float),)

        return sum_blocks(term, inner, _thickness(outer))[0]
    out = np.empty((m, n))
    tall, other, target = (A, B, out) if m >= n else (B.T, A.T, out.T)
    other = np.asarray(other, float)

    def fill(a: int, b: int) -> None:
        np.matmul(np.asarray(tall[a:b], float), other, out=target[a:b])

    run_blocks(fill, outer, _thickness(max(other.shape)))
    return out


def gram(X: Any) -> Array:
    """Return ``X.T @ X`` as `matmul` would, in half the time. ``gram(X.T)`` is ``X @ X.T``."""
    if issparse(X):
        return matmul(X.T, X)
    n, d = X.shape

    def term(a: int, b: int) -> tuple[Array]:
        rows = np.asarray(X[a:b], float)
        return (rows.T @ rows,)

    if d * d <= _SMALL:
        return sum_blocks(term, n, max(1024, _thickness(d)))[0]
    out = np.zeros((d, d))

    def add(rows: Array, a: int, b: int) -> None:
        own = rows[:, a:b]
        out[a:b, a:b] += own.T @ own
        out[a:b, b:] += own.T @ rows[:, b:]

    for start in range(0, n, 2048):
        run_blocks(partial(add, np.asarray(X[start : start + 2048], float)), d)
    for a in range(256, d, 256):
        strip = slice(a, a + 256)
        out[strip, :a] = out[:a, strip].T
    return out


def centred_image(X: Any, L: Array) -> Array:
    """Return the rows of `X` under the map `L`, less their mean. `X` is not copied."""
    Z = matmul(X, L.T)
    Z -= Z.mean(axis=0)
    return Z


def low_rank(X: Any, L: Array) -> bool:
    """Say whether to work on the image of `X` under `L`, and so form nothing d by d."""
    return issparse(X) or L.shape[-2] < X.shape[1]


def spaced_rows(X: Any, most: int) -> Any:
    """Return at most `most` evenly spaced rows of `X`, from the first on."""
    return X[:: 1 + len(X) // most]


def middle(X: Array) -> Array:
    """Return the median of a sample of rows. Unlike the mean, an outlier cannot drag it away."""
    n, d = X.shape
    if not n:
        return np.zeros(d)
    sample = np.sort(spaced_rows(X, 64), axis=0)
    return sample[len(sample) // 2].astype(float)


def _left_factor(A: Array) -> Array:
    return np.column_stack([A, np.einsum("ij,ij->i", A, A), np.ones(len(A))])


def _right_factor(B: Array) -> Array:
    return np.vstack([-2 * B.T, np.ones(len(B)), np.einsum("ij,ij->i", B, B)])


def distance_factors(A: Array, B: Array) -> tuple[Array, Array]:
    """Return two matrices whose product holds the squared distances from `A` to `B`."""
    return _left_factor(A), _right_factor(B)


def distances_to(B: Array) -> Callable[[Array], Array]:
    """Return the function from `A` to ``squared_distances(A, B)``, which prepares `B` only once."""
    n, d = B.shape
    centre = middle(B)
    right = _right_factor(B - centre)
    step = 16 * block_rows(d)

    def distances(A: Array) -> Array:
        m = len(A)
        left = _left_factor(A - centre)
        out = np.empty((m, n))

        def fill(start: int, stop: int) -> None:
            factors = left[start:stop]
            D = np.matmul(factors, right, out=out[start:stop])
            cancelled = np.flatnonzero(1e-5 * factors[:, -2, None] >= D)
            for s in range(0, len(cancelled), step):
                i, j = np.divmod(cancelled[s : s + step], n)
                differences = A[start + i] - B[j]
                D[i, j] = (differences**2).sum(axis=1)

        run_blocks(fill, m, 4 * block_rows(n))
        return out

    return distances


def squared_distances(A: Array, B: Array) -> Array:
    """Return all squared Euclidean distances, accurate for near and equal points too."""
    return distances_to(B)(A)


def all_pairs_objective(
    L: Array,
    X: Any,
    weigh: Callable[[Array, int, int], tuple[float, Array]],
    offset: Array | None = None,
    order: Array | slice = slice(None),
    single: bool = False,
) -> tuple[float, Array]:
    """Return a loss over all ordered pairs of rows and its gradient ``2 L S(W)``.

    ``weigh(D, start, stop)`` gets the squared distances from rows ``start:stop`` to all rows,
    plus each column's `offset`, with infinity on the diagonal. It returns those rows' loss and
    their weights ``W = df/dD``, and may overwrite `D`. Memory is O(n r) a thread.

    Rows are taken in `order`. `X` may be float32 or a sparse array. It is copied only if it is
    dense and `L` is square. With `single`, the blocks are float32, which is twice as fast, unless
    that would cost a distance more than about 0.01.
    """
    n = X.shape[0]
    thin = low_rank(X, L)
    Z = centred_image(X, L)[order]
    left, right = distance_factors(Z, Z)
    if offset is not None:
        right[-1] += offset
    real = np.float32 if single and left[:, -2].max() < 1e5 else np.float64
    left, right = left.astype(real, copy=False), right.astype(real, copy=False)
    # With a square map, S(W) needs one product with W. Without S(W), two are needed, in rank r.
    points = Z if thin else X[order] - X.mean(axis=0, dtype=float)
    padded = np.column_stack([points, np.ones(n)]).astype(real, copy=False)
    pulls = np.empty(padded.shape)
    across = padded if thin else np.ones((n, 1), real)

    def block(start: int, stop: int) -> tuple[float, Array]:
        D = left[start:stop] @ right
        np.fill_diagonal(D[:, start:stop], np.inf)
        loss, W = weigh(D, start, stop)
        pulls[start:stop] = W @ padded
        return loss, (across[start:stop].T @ W).astype(float, copy=False)

    height = max(64, block_rows(n)) if n < 2**15 else 16
    loss, by_column = sum_blocks(block, n, height)
    own = (pulls[:, -1] + by_column[-1])[:, None] * points
    by_row = pulls[:, :-1]
    if thin:
        by_row[order] = own - by_row - by_column[:-1].T
        gradient = 2 * matmul(by_row.T, X)
    else:
        half = matmul(points.T, own - 2 * by_row)
        gradient = L @ (half + half.T)
    return float(loss), gradient
