"""The losses of one batch, each with its gradient with respect to the embedded rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.batch import (
    pair_weights,
    pick_probabilities,
    products_to_distances,
)
from ..kernels.types import Array

#: From forecasts and true targets, a row each, to each row's loss and its gradient.
Score = Callable[[Array, Array], tuple[Array, Array]]


def log_score(forecasts: Array, targets: Array, floor: Any = 1e-3) -> tuple[Array, Array]:
    """Return ``-log p(own class)``, NCA's loss, with a floor under p that bounds one bad label."""
    floored = forecasts + floor
    return -np.vecdot(targets, np.log(floored)), -targets / floored


def squared_score(forecasts: Array, targets: Array) -> tuple[Array, Array]:
    """Return the summed squared error: the ranked probability score, if targets are thresholds."""
    errors = forecasts - targets
    return np.vecdot(errors, errors), 2 * errors


def neighbour_loss(
    E: Array,
    targets: Array,
    weights: Array,
    groups: Array,
    score: Score,
    n_queries: int,
) -> tuple[float, Array]:
    r"""Return the mean score of the first `n_queries` rows, forecast from the other rows.

    Row i picks row j of another group with :math:`p_{ij} \propto w_j \exp(-\|e_i - e_j\|)`, and
    its forecast is :math:`\sum_j p_{ij} t_j`: :eq:`eq-deep-loss`.

    Parameters
    ----------
    E : ndarray of shape (n, k)
        The embedded batch. `targets` and `weights` have its dtype.
    targets : ndarray of shape (n, m)
        For `log_score` these may be class numbers, of shape (n,), which is quicker with many.
    weights : ndarray of shape (n,)
    groups : int32 ndarray of shape (n,)
    score : callable
        `log_score` or `squared_score`.
    n_queries : int

    Returns
    -------
    loss : float
    gradient : ndarray of shape (n, k)
    """
    queries, own = E[:n_queries], targets[:n_queries]
    D = queries @ np.ascontiguousarray(E.T)
    products_to_distances(D, np.vecdot(E, E), groups)
    P = np.empty_like(D)
    pick_probabilities(D, 1.0, weights, P)
    if targets.ndim == 1:
        same = np.equal.outer(own, targets).astype(E.dtype)
        losses, slopes = score(np.vecdot(P, same)[:, None], np.ones((n_queries, 1), E.dtype))
        W = slopes * same
    else:
        losses, slopes = score(P @ targets, own)
        W = slopes @ targets.T
    shares = weights[:n_queries] / weights[:n_queries].sum()
    sums = np.zeros_like(weights)
    pair_weights(W, P, D, shares, sums)
    gradient = W.T @ queries
    gradient[:n_queries] += W @ E
    if n_queries < len(E):  # The other rows have no place on the diagonal of W.
        gradient[n_queries:] -= sums[n_queries:, None] * E[n_queries:]
    return float(shares @ losses), gradient
