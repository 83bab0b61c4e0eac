"""Distances and the scatter gradient over all pairs, a block of rows at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blocks import block_rows, run_blocks, sum_blocks
from .jit import jit

Array = NDArray[Any]


def distance_factors(A: Array, B: Array) -> tuple[Array, Array]:
    """Return two matrices whose product holds the squared distances from `A` to `B`."""
    left = np.column_stack([A, np.einsum("ij,ij->i", A, A), np.ones(len(A))])
    return left, np.vstack([-2 * B.T, np.ones(len(B)), np.einsum("ij,ij->i", B, B)])


def squared_distances(A: Array, B: Array) -> Array:
    """Return all squared Euclidean distances, accurate for near and equal points too."""
    centre = B.mean(axis=0)
    left, right = distance_factors(A - centre, B - centre)
    out = np.empty((len(A), len(B)))

    def fill(start: int, stop: int) -> None:
        D = np.matmul(left[start:stop], right, out=out[start:stop])
        i, j = np.nonzero(1e-5 * left[start:stop, -2, None] >= D)  # The product cancels here.
        step = block_rows(A.shape[1]) * 16
        for s in range(0, len(i), step):
            a, b = i[s : s + step], j[s : s + step]
            D[a, b] = ((A[start + a] - B[b]) ** 2).sum(axis=1)

    run_blocks(fill, len(A), 4 * block_rows(len(B)))
    return out


@jit
def _compressed_products(
    values: Array, columns: Array, starts: Array, X: Array
) -> tuple[Array, Array]:
    """Return ``W @ X`` and W's column sums. Building a SciPy array would hold up other threads."""
    product, totals = np.zeros((len(starts) - 1, X.shape[1])), np.zeros(len(X))
    for i in range(len(product)):
        for entry in range(starts[i], starts[i + 1]):
            j, weight = np.uint64(columns[entry]), values[entry]
            totals[j] += weight
            for f in range(X.shape[1]):
                product[i, f] += weight * X[j, f]
    return product, totals


def all_pairs_objective(
    L: Array,
    X: Array,
    weigh: Callable[[Array, int, int], tuple[float, Array | list[Array]]],
    offset: Array | None = None,
) -> tuple[float, Array]:
    """Return a loss over all ordered pairs of rows and its gradient ``2 L S(W)``.

    ``weigh(D, start, stop)`` gets the squared distances from rows ``start:stop`` to all rows,
    plus each column's `offset`, with infinity on the diagonal. It returns those rows' loss and
    their weights ``W = df/dD``, and may overwrite `D`. W is dense, or a list of the values,
    columns and starts of its compressed rows. Memory is O(n) a thread.
    """
    X = X - X.mean(axis=0)
    Z = X @ L.T
    left, right = distance_factors(Z, Z)
    if offset is not None:
        right[-1] += offset
    padded = np.column_stack([X, np.ones(len(X))])

    def block(start: int, stop: int) -> tuple[float, Array, Array, Array]:
        D = left[start:stop] @ right
        D[np.arange(stop - start), np.arange(start, stop)] = np.inf
        loss, W = weigh(D, start, stop)
        if isinstance(W, list):
            sums, columns = _compressed_products(W[0], W[1], W[2], padded)
        else:
            sums, columns = W @ padded, np.ones(stop - start) @ W
        rows = X[start:stop]
        return loss, rows.T @ sums[:, :-1], (rows.T * sums[:, -1]) @ rows, columns

    height = max(64, block_rows(len(X))) if len(X) < 2**15 else 16
    loss, cross, by_row, columns = sum_blocks(block, len(X), height)
    return float(loss), 2 * L @ (by_row + (X.T * columns) @ X - cross - cross.T)
