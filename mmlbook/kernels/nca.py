"""NCA's expected errors and their gradient: over all pairs, or over the few that carry weight."""

from typing import Any

import numpy as np

from .blocks import block_rows, sum_blocks
from .dense import all_pairs_objective, centred_image, distance_factors, matmul
from .jit import loop_simd
from .lanes import LANES, below, first_lane, load
from .softmax import exponentiate
from .types import Array

_REACH = 25.0  # A pair this much farther than its row's nearest has 1e-11 of that one's weight.
_SPARSE_FROM = 500  # Rows from which it pays to look for the pairs within reach,
_SPARSE_BELOW = 0.15  # if they are less than this share of all pairs.


@loop_simd
def _dense_rows(D: Array, lowest: Array, runs: Array) -> float:
    errors = 0.0
    for i in range(D.shape[0]):
        total, right = exponentiate(D[i], lowest[i], 1.0), 0.0
        a, b = np.uint64(runs[i, 0]), np.uint64(runs[i, 1])
        for j in range(a, b):
            right += D[i, j]
        error = 1 - right / total
        own, other = error / total, (error - 1) / total
        for j in range(D.shape[1]):
            D[i, j] *= own if np.uint64(j) - a < b - a else other
        errors += error
    return errors


def nca_rows(D: Array, runs: Array) -> float:
    """Overwrite distances with ``p_ij ([y_j = y_i] - p_i)``; return the sum of ``1 - p_i``.

    Row i's own class fills the columns from ``runs[i, 0]`` up to ``runs[i, 1]``.
    """
    return _dense_rows(D, D.min(axis=1), runs)


@loop_simd
def _sparse_rows(
    rough: Array,
    limits: Array,
    start: int,
    Z: Array,
    runs: Array,
    w: Array,
    ends: Array,
    out: Array,
) -> float:
    """Add ``w_ij (z_i - z_j)`` to row i of `out`, and take it from row j; return the errors.

    It visits the pairs whose `rough` distance is below the row's limit, and measures them again.
    """
    errors, words = 0.0, rough.shape[1] // LANES
    for row in range(rough.shape[0]):
        i, count, low = np.uint64(start + row), 0, np.inf
        for word in range(words):
            hits = below(load(rough, row * words + word), limits[row])
            while hits:
                ends[count] = word * LANES + first_lane(hits)
                hits &= hits - 1
                count += 1
        for s in range(count):
            j, distance = ends[s], 0.0
            for f in range(Z.shape[1]):
                step = Z[i, f] - Z[j, f]
                distance += step * step
            w[s] = distance
            low = distance if distance < low else low
        total, right, a, b = exponentiate(w[:count], low, 1.0), 0.0, runs[i, 0], runs[i, 1]
        for s in range(count):
            right += w[s] * ((a <= ends[s]) & (ends[s] < b))
        error = 1 - right / total
        for s in range(count):
            j = ends[s]
            weight = w[s] * (error - ((j < a) | (b <= j))) / total
            for f in range(Z.shape[1]):
                pull = weight * (Z[i, f] - Z[j, f])
                out[i, f] += pull
                out[j, f] -= pull
        errors += error
    return errors


def _sparse_pulls(Z: Array, runs: Array) -> tuple[float, Array] | None:
    """Return the errors and ``sum_j (w_ij + w_ji) (z_i - z_j)``, unless too many pairs matter."""
    n = len(Z)
    if n < _SPARSE_FROM or not np.einsum("ij,ij->i", Z, Z).max() < 1e6:  # Too large for float32.
        return None
    left, right = (factor.astype(np.float32) for factor in distance_factors(Z, Z))
    right = np.pad(right, ((0, 0), (0, -n % LANES)))
    right[-1, n:] = 1e30

    def screen(rows: Array) -> tuple[Array, Array]:
        rough = left[rows] @ right
        rough[np.arange(len(rows)), rows] = np.inf
        return rough, rough.min(axis=1) + np.float32(_REACH)

    rough, limits = screen(np.arange(0, n, n // 32))
    if np.mean(rough < limits[:, None]) > _SPARSE_BELOW:
        return None
    height = max(32, block_rows(n, 2**18))

    def block(start: int, stop: int) -> tuple[float, Array]:
        errors, pulls, scratch = 0.0, np.zeros_like(Z), (np.empty(n), np.empty(n, np.uint32))
        for a in range(start, stop, height):
            rough, limits = screen(np.arange(a, min(a + height, stop)))
            errors += _sparse_rows(rough, limits, a, Z, runs, *scratch, pulls)
        return errors, pulls

    errors, pulls = sum_blocks(block, n, 512)
    return errors, pulls


def nca_errors(L: Array, X: Any, order: Array, runs: Array) -> tuple[float, Array]:
    """Return ``sum_i (1 - p_i)`` and its gradient. `order` sorts rows by class, into `runs`."""
    sparse = _sparse_pulls(centred_image(X, L)[order], runs)
    if sparse is None:
        return all_pairs_objective(L, X, lambda D, a, b: (nca_rows(D, runs[a:b]), D), order=order)
    errors, pulls = sparse
    return errors, 2 * matmul(pulls[np.argsort(order)].T, X)
