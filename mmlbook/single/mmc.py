"""MMC: draw matched pairs together while mismatched ones stay apart on average."""

from dataclasses import dataclass

import numpy as np

from ..core.constraints import pair_covariances, random_pairs
from ..core.linalg import class_covariances
from ..core.metrics import Metric
from ..core.starts import prior_map
from ..inputs.parameters import FLAG, require_memory
from ..kernels.dense import matmul
from ..kernels.pairs import PairList
from ..kernels.types import Array, Objective
from ._near_prior import NearPrior, logdet_divergence, pair_lengths


def mmc_objective(X: Array, matched: Array, apart: Array, penalty: float = 0.0) -> Objective:
    """Return the function from a square map to MMC's loss and its gradient.

    `matched` is the mean of ``v v^T`` over matched pairs, and `apart` lists mismatched pairs.
    """
    listed = PairList(X, *apart.T)
    m = len(apart)
    _, d = X.shape

    def objective(L: Array) -> tuple[float, Array]:
        lengths, gradient_for = pair_lengths(listed, L)
        mean = lengths.mean() + 1e-100
        pull = L @ matched / d
        loss = np.vdot(pull, L) / 2 - 2 * np.log(mean)
        gradient = pull - gradient_for(2 / m / mean)
        if not penalty:
            return loss, gradient
        divergence, slope = logdet_divergence(L)
        return loss + penalty * divergence / d, gradient + penalty * slope / d

    return objective


@dataclass(eq=False, repr=False, kw_only=True)
class MMC(NearPrior):
    """Mahalanobis metric for clustering (Xing, Ng, Jordan and Russell 2002).

    It minimises the mean *squared* distance of matched pairs, for a given mean *unsquared*
    distance of mismatched pairs: see :eq:`eq-mmc-loss`. The problem is convex in M.

    Parameters
    ----------
    penalty : float
        Weight of the LogDet divergence from `prior`. The paper has none, and then the metric
        keeps only a few directions. The default suits nearest neighbours. For k-means on plenty
        of pairs, try 0.1.
    diagonal : bool
        Learn only a weight for each feature. Only the diagonal of `prior` then counts.
    prior : {"identity", "covariance"} or array of shape (d, d)
        The Euclidean metric of the scaled features, the inverse of their covariance, or a
        positive definite M in the units of the raw features.
    init : {"auto", "identity", "pca", "lda"} or array of shape (d, d)
        The starting map, which changes only the time taken. "auto" is the prior's.
    warm_start : bool
        Start from the last fit's `components_`, if there was one.
    n_pairs : int
        Mismatched pairs that `fit` draws, with replacement. It uses every matched pair.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. If not, all are scaled by one factor.
    max_iter : int
        Most L-BFGS iterations.
    tol : float
        Stop once an iteration lowers the loss by less than this fraction.
    random_state : int, RandomState or None
        Seeds the pairs.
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
    The paper solves the diagonal case in this unconstrained form, and the full case by repeated
    projections. Here L-BFGS solves both, in :math:`O(nd^2 + md + d^3)` time an iteration for m
    pairs. A class made of distant clusters is pulled together regardless.

    Examples
    --------
    >>> from mmlbook import MMC
    >>> X = [[0, 0], [0.1, 5], [3, 1], [3.1, 4]]
    >>> model = MMC(diagonal=True).fit_pairs(X, [[0, 1], [2, 3], [0, 2]], [True, True, False])
    >>> model.kneighbors(n_neighbors=1, return_distance=False).ravel()
    array([1, 0, 3, 2])
    """

    _rules = {"diagonal": FLAG}

    penalty: float = 1.0
    diagonal: bool = False
    n_pairs: int = 3000
    tol: float = 1e-8

    def _learn(self, Z: Array, y: Array) -> Metric:
        require_memory(20.0 * self.n_pairs, "n_pairs", "Lower it")
        pairs, same = random_pairs(y, self.n_pairs, self.random_state)
        matched, _ = class_covariances(Z, y)
        return self._solve(Z, y, matched, pairs, same)

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        matched, _ = pair_covariances(Z, pairs, same)
        return self._solve(Z, None, matched, pairs, same)

    def _solve(
        self, Z: Array, y: Array | None, matched: Array, pairs: Array, same: Array
    ) -> Metric:
        root = prior_map(self.prior, Z, self._scaling)
        if self.diagonal:
            root = np.diag(np.linalg.norm(root, axis=0))
        # With no penalty, a direction in which no matched pair differs would grow without end.
        matched = root @ matched @ root.T + 1e-6 * np.eye(len(root))
        objective = mmc_objective(matmul(Z, root.T), matched, pairs[~same], self.penalty)
        start = self._start(Z, y, root)
        if not self.diagonal:
            return self._linear(self._minimise(objective, start) @ root)

        def on_diagonal(weights: Array) -> tuple[float, Array]:
            loss, gradient = objective(np.diag(weights))
            return loss, gradient.diagonal()

        weights = self._minimise(on_diagonal, np.linalg.norm(start, axis=0))
        return self._linear(abs(weights) * root)
