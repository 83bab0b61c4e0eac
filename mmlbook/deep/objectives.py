"""The losses of one batch, each with its gradient with respect to the embedded rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..kernels.batch import (
    pair_weights,
    pick_probabilities,
    products_to_distances,
)
from ..kernels.blocks import block_rows
from ..kernels.types import Array

#: From forecasts and true targets, a row each, to each row's loss and its gradient.
Score = Callable[[Array, Array], tuple[Array, Array]]


def log_score(forecasts: Array, targets: Array, floor: Any = 1e-3) -> tuple[Array, Array]:
    """Return ``-log p(own class)``, NCA's loss, with a floor under p that bounds one bad label."""
    floored = forecasts + floor
    return -np.einsum("ij,ij->i", targets, np.log(floored)), -targets / floored


def squared_score(forecasts: Array, targets: Array) -> tuple[Array, Array]:
    """Return the summed squared error: the ranked probability score, if targets are thresholds."""
    errors = forecasts - targets
    return np.einsum("ij,ij->i", errors, errors), 2 * errors


def batch_distances(queries: Array, candidates: Array, own: Array, groups: Array) -> Array:
    """Return unsquared distances, with each query barred from the candidates of its own group."""
    D = queries @ np.ascontiguousarray(candidates.T)
    norms, others = (np.einsum("ij,ij->i", E, E) for E in (queries, candidates))
    products_to_distances(D, norms, others, own, groups)
    return D


def softmin(D: Array, weights: Array, rate: float = 1.0) -> Array:
    """Return rows proportional to ``weights exp(-rate D)`` that sum to 1."""
    P = np.empty_like(D)
    pick_probabilities(D, D.min(axis=1), rate, weights, P)
    return P


def neighbour_loss(
    E: Array,
    targets: Array,
    weights: Array,
    groups: Array,
    score: Score,
    n_queries: int,
    only_queries: bool = False,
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
    only_queries : bool, default=False
        Return the gradient in the queries alone, whose part as candidates then stands for that of
        all rows. If the batch is in random order, a network's gradient is nearly unbiased.

    Returns
    -------
    loss : float
    gradient : ndarray of shape (n, k), or (n_queries, k)
    """
    n_trained = n_queries if only_queries else len(E)
    loss, columns = 0.0, np.zeros_like(weights)
    gradient, as_candidates = np.zeros((2, n_trained, E.shape[1]), E.dtype)
    shares = weights[:n_queries] / weights[:n_queries].sum()
    height = block_rows(len(E))
    for start in range(0, n_queries, height):
        block = slice(start, min(start + height, n_queries))
        D = batch_distances(E[block], E, groups[block], groups)
        P = softmin(D, weights)
        if targets.ndim == 1:
            same = np.equal(targets[block, None], targets).astype(E.dtype)
            losses, slopes = score(np.vecdot(P, same)[:, None], np.ones_like(P[:, :1]))
            W = same * (slopes * shares[block, None])
        else:
            losses, slopes = score(P @ targets, targets[block])
            W = (slopes * shares[block, None]) @ targets.T
        loss += float(shares[block] @ losses)
        rows = np.empty(len(W), E.dtype)
        pair_weights(W, P, D, columns, rows)
        gradient[block] += rows[:, None] * E[block] - W @ E
        as_candidates -= W[:, :n_trained].T @ E[block]
    as_candidates += columns[:n_trained, None] * E[:n_trained]
    return loss, gradient + as_candidates * (len(E) / n_trained)
