"""Unit vectors, and the adapter's losses on them, each with its gradient."""

from typing import Any

import numpy as np
from scipy.special import expit

from ...kernels.batch import add_transpose, contrast_rows
from ...kernels.types import Array


def contrastive_loss(
    U: Array, labels: Array, rows: Array, temperature: float
) -> tuple[float, Array]:
    r"""Return the mean of :math:`-\log \sum_{j \text{ matches } i} p_{ij}`, and its gradient.

    Here :math:`p_{ij} \propto \exp(u_i \cdot u_j / \tau)` over the other rows of the batch:
    :eq:`eq-contrastive-loss`. A row with no match is a rival only.

    Parameters
    ----------
    U : ndarray of shape (n, k)
        Unit vectors.
    labels : int32 ndarray of shape (n,)
        Rows with equal labels match.
    rows : int32 ndarray of shape (n,)
        Equal numbers mark copies of one row, which ignore each other.
    temperature : float
    """
    S = U @ np.ascontiguousarray(U.T)
    loss, count = contrast_rows(S, labels, rows, temperature)
    count = max(count, 1)
    add_transpose(S, 1 / count)
    return loss / count, S @ U


def comparison_margins(U: Array) -> Array:
    """Return ``cos(a, b) - cos(c, d)``. `U` stacks the unit vectors of all a, b, c and then d."""
    a, b, c, d = np.split(U, 4)
    return np.vecdot(a, b) - np.vecdot(c, d)


def comparison_loss(U: Array, temperature: float) -> tuple[float, Array]:
    """Return the mean of ``-log p(a and b are the nearer pair)``, and its gradient in `U`."""
    a, b, c, d = np.split(U, 4)
    logits = -comparison_margins(U) / temperature
    slopes = expit(logits)[:, None] / (temperature * logits.size)
    gradient = slopes * np.stack([-b, -a, d, c])
    return np.logaddexp(0, logits).mean(), gradient.reshape(U.shape)


def unit_rows(E: Array) -> tuple[Array, Array]:
    """Return the rows at unit length, and the factors used. A row of zeros stays as it is."""
    lengths = np.sqrt(np.vecdot(E, E))[:, None]
    lengths[lengths == 0] = 1
    return E / lengths, 1 / lengths


def unit(X: Array) -> Array:
    """Return the rows at unit length."""
    U, _ = unit_rows(X)
    return U


def read_unit(Z: Any, rows: Array) -> Array:
    """Return some rows at unit length, in float32."""
    return unit(Z[rows]).astype(np.float32)


def through_unit_rows(slopes: Array, U: Array, factors: Array) -> Array:
    """Turn a gradient in the unit rows into one in the rows before they were scaled."""
    slopes = slopes - np.vecdot(slopes, U)[:, None] * U
    slopes *= factors
    return slopes
