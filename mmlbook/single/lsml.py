"""LSML: least squares on the comparisons that a metric gets wrong."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ..core.constraints import random_pairs
from ..core.metrics import Metric
from ..core.starts import prior_map
from ..inputs.parameters import POSITIVE, require_memory
from ..kernels.dense import matmul
from ..kernels.pairs import PairList
from ..kernels.types import Array, Objective
from ._near_prior import NearPrior, logdet_divergence, pair_lengths


def lsml_objective(
    X: Array, quadruplets: Array, penalty: float, weights: Array | float = 1.0
) -> Objective:
    """Return the function from a square map to LSML's loss and its gradient."""
    listed = PairList(X, quadruplets.T[[0, 2]], quadruplets.T[[1, 3]])

    def objective(L: Array) -> tuple[float, Array]:
        (near, far), gradient_for = pair_lengths(listed, L)
        residuals = np.maximum(near - far, 0)
        slopes = 2 * weights * residuals
        divergence, slope = logdet_divergence(L)
        gradient = gradient_for(np.stack([slopes, -slopes])) + penalty * slope
        return slopes @ residuals / 2 + penalty * divergence, gradient

    return objective


@dataclass(eq=False, repr=False, kw_only=True)
class LSML(NearPrior):
    """Least squared-residual metric learning (Liu, Guo, Zhang, Jojic and Wang 2012).

    It learns from comparisons: a is nearer to b than c is to d. A comparison that the metric gets
    wrong costs the square of the gap between the two unsquared distances, and a LogDet penalty
    holds the metric near a prior: see :eq:`eq-lsml-loss`. The problem is convex in M.

    Parameters
    ----------
    penalty : float
        Weight of the divergence from `prior`, beside the *sum* of the squared residuals. So the
        prior counts for less as comparisons are added.
    prior : {"identity", "covariance"} or array of shape (d, d)
        The Euclidean metric of the scaled features, the inverse of their covariance, or a
        positive definite M in the units of the raw features.
    init : {"auto", "identity", "pca", "lda"} or array of shape (d, d)
        The starting map, which changes only the time taken. "auto" is the prior's.
    warm_start : bool
        Start from the last fit's `components_`, if there was one.
    n_quadruplets : int
        Comparisons that `fit` draws, each of a pair from one class with a pair from two.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. If not, all are scaled by one factor.
    max_iter : int
        Most L-BFGS iterations.
    tol : float
        Stop once an iteration lowers the loss by less than this fraction.
    random_state : int, RandomState or None
        Seeds the comparisons.
    n_jobs : int, optional
        Threads. The result does not depend on them.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    loss_history_ : array
        The loss at the start and after each of the `n_iter_` iterations.

    Notes
    -----
    L-BFGS on L replaces the paper's projected gradient steps on M. An iteration over m
    comparisons takes :math:`O(nd^2 + md + d^3)` time. There is no margin: a comparison that is
    barely met costs nothing, and if the prior meets them all, it is the answer.

    Examples
    --------
    >>> from mmlbook import LSML
    >>> X = [[0, 0], [0, 4], [1, 0], [2, 1]]
    >>> model = LSML(penalty=0.1).fit_triplets(X, [[0, 1, 2]])  # Row 0 is nearer to 1 than to 2.
    >>> near, far = model.pair_distances(X, [[0, 1], [0, 2]])
    >>> round(float(near / far), 1)  # It was 2 before learning.
    1.0
    """

    _rules = {"penalty": POSITIVE}

    penalty: float = 3.0
    n_quadruplets: int = 2000
    tol: float = 1e-3

    def _learn(self, Z: Array, y: Array) -> Metric:
        require_memory(30.0 * self.n_quadruplets, "n_quadruplets", "Lower it")
        pairs, same = random_pairs(y, self.n_quadruplets, self.random_state)
        return self._learn_comparisons(Z, np.hstack([pairs[same], pairs[~same]]), y=y)

    def _learn_comparisons(
        self, Z: Array, quadruplets: Array, weights: Array | float = 1.0, y: Array | None = None
    ) -> Metric:
        root = prior_map(self.prior, Z, self._scaling)
        objective = lsml_objective(matmul(Z, root.T), quadruplets, self.penalty, weights)
        return self._linear(self._minimise(objective, self._start(Z, y, root)) @ root)

    def fit_quadruplets(self, X: Any, quadruplets: Any, sample_weight: Any = None) -> Self:
        """Learn the metric from quadruplets alone. The model then measures, but does not classify.

        Parameters
        ----------
        X : array-like of shape (n, d)
        quadruplets : int array-like of shape (m, 4)
            Row numbers (a, b, c, d), where a and b are nearer to each other than c and d. One
            whose c equals its d can never be met, and is skipped.
        sample_weight : array-like of shape (m,), optional
            How many times each quadruplet counts.
        """
        if np.ndim(sample_weight) and len(sample_weight) != (m := len(quadruplets)):
            raise ValueError(f"sample_weight needs {m} values: one a quadruplet.")
        return self._fit_judged_rows(X, quadruplets, "quadruplets", sample_weight)
