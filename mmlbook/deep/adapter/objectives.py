"""The adapter's losses on unit vectors, each with its gradient."""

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
    add_transpose(S, 1 / max(count, 1))
    return loss / max(count, 1), S @ U


def comparison_loss(U: Array, temperature: float) -> tuple[float, Array]:
    """Return the mean of ``-log p(a and b are the nearer pair)``, and its gradient.

    `U` holds unit vectors in shape (4, m, k): the ends a, b, c and d of m comparisons.
    """
    margins = np.einsum("ij,ij->i", U[0], U[1]) - np.einsum("ij,ij->i", U[2], U[3])
    slopes = expit(-margins / temperature)[:, None] / (temperature * len(margins))
    loss = np.logaddexp(0, -margins / temperature).mean()
    return float(loss), slopes * np.stack([-U[1], -U[0], U[3], U[2]])


def unit_rows(E: Array) -> tuple[Array, Array]:
    """Return the rows at unit length, and the factors used. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("ij,ij->i", E, E))[:, None]
    lengths[lengths == 0] = 1
    return E / lengths, 1 / lengths


def through_unit_rows(slopes: Array, U: Array, factors: Array) -> Array:
    """Turn a gradient in the unit rows into one in the rows before they were scaled."""
    slopes = slopes - np.einsum("ij,ij->i", slopes, U)[:, None] * U
    slopes *= factors
    return slopes
