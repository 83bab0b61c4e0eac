"""Softmax rows over negative distances, and the slopes of the neighbourhood likelihood."""

from math import exp, factorial, log

import numpy as np

from .jit import jit_simd
from .types import Array

_CUTOFF = 48.0  # exp(-48) is 1e-21. Smaller terms count as 0, so none is ever subnormal.
_TAYLOR = tuple(exp(-0.375) * 0.75**power / factorial(power) for power in range(11, -1, -1))


@jit_simd
def exponentiate(row: Array, low: float, rate: float) -> float:
    """Overwrite `row` with ``exp(-rate (row - low))``, none of them above 1; return their sum.

    It is right to 12 digits in float64, and to five in float32.
    """
    real = row.dtype.type
    single = real(1 + 1e-9) == 1  # Known when compiling.
    total = real(0)
    start = real(low)
    slope = real(rate / _CUTOFF)
    for j in range(len(row)):
        # exp(-48 x) = exp(-0.75 x)^64, for x from 0 to 1: a polynomial vectorises and exp does not.
        x = (row[j] - start) * slope
        near = x < real(1)
        t = real(0.5) - (x if near else real(0))
        e = real(0)
        for power in range(5 if single else 0, 12):
            e = e * t + real(_TAYLOR[power])
        for _ in range(6):
            e *= e
        e = e if near else real(0)
        row[j] = e
        total += e
    return total


@jit_simd
def _normalise(D: Array, lowest: Array) -> None:
    n_rows, n_columns = D.shape
    for i in range(n_rows):
        total = exponentiate(D[i], lowest[i], 1.0)
        if total > 0.0:
            scale = 1.0 / total
            for j in range(n_columns):
                D[i, j] *= scale
            lowest[i] -= log(total)


def softmin_rows(D: Array) -> Array:
    """Overwrite each row of `D` with ``softmax(-D)``; return each ``-log sum exp(-D)``.

    Infinite entries get weight 0, and so does a whole row of them.
    """
    lowest = D.min(axis=1, initial=np.inf)
    _normalise(D, lowest)
    return lowest


@jit_simd
def exclude_pairs(D: Array, labels: Array, first_row: int, first_column: int) -> None:
    """In a block of distances, make infinite those of two states that share any of the `labels`."""
    n_rows, n_columns = D.shape
    for kind in range(len(labels)):
        others = labels[kind, first_column:]
        for i in range(n_rows):
            own = labels[kind, first_row + i]
            for j in range(n_columns):
                D[i, j] = np.inf if others[j] == own else D[i, j]


@jit_simd
def likelihood_rows(
    D: Array,
    lowest: Array,
    targets: Array,
    shares: Array,
    floor: float,
    first_column: int,
    candidates: Array | None,
) -> float:
    """Overwrite rows of distances, whose minima are `lowest`, with df/dD; return their loss.

    `targets` has each row's mass in each class, and ``shares[y, h]`` is q(y | state h). The columns
    of `D` are the states from `first_column` on, or else each row's `candidates`. Only a row's own
    classes enter its loss, so that the cost hardly grows with their number.
    """
    n_rows, n_columns = D.shape
    slopes = np.empty(n_columns)
    gathered = np.empty(n_columns)
    loss = 0.0
    for i in range(n_rows):
        weights = D[i]
        total = exponentiate(weights, lowest[i], 1.0)
        scale = 1 / total if total > 0 else 0.0
        slopes[:] = 0.0
        for y, target in enumerate(targets[i]):
            if target == 0:
                continue
            q = shares[y, first_column:]
            if candidates is not None:
                for j in range(n_columns):
                    gathered[j] = q[candidates[i, j]]
                q = gathered
            p = 0.0
            for j in range(n_columns):
                p += weights[j] * q[j]
            p *= scale
            loss -= target * log(p + floor)
            ratio = scale * target / (p + floor)
            for j in range(n_columns):
                slopes[j] += ratio * (q[j] - p)
        for j in range(n_columns):
            weights[j] *= slopes[j]
    return loss
