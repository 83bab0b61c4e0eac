"""ITML: the metric nearest to the Euclidean one that keeps pairs within their bounds."""

import warnings
from typing import ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from tqdm import trange

from ..core.base import LearnsFromPairs, MetricClassifier
from ..core.geometry import LinearMap
from ..core.linalg import class_runs, matrix_power, require_matches, spread
from ..core.parameters import COUNT, POSITIVE, Rule, require_memory
from ..core.types import Array, Seed
from ..kernels.losses import bregman_sweep


def itml_solve(
    V: Array,
    same: Array,
    bounds: tuple[float, float],
    gamma: float = 1.0,
    max_iter: int = 1000,
    tol: float = 1e-3,
    verbose: bool = False,
) -> tuple[Array, Array, Array, Array]:
    """Run cyclic Bregman projections from the identity, for non-zero differences `V`.

    `bounds` are the squared distances that matched pairs should stay below and mismatched pairs
    above. Returns M, each pair's relaxed bound, its multiplier, and the objective sweep by sweep.
    """
    V, signs, wanted = np.ascontiguousarray(V), np.where(same, 1.0, -1.0), np.where(same, *bounds)
    M, wanted = np.eye(V.shape[1]), wanted.astype(float)
    relaxed, duals, history = wanted.copy(), np.zeros(len(V)), [0.0]
    for _ in trange(max_iter, desc="ITML", disable=not verbose):
        before = duals.copy()
        bregman_sweep(M, V, signs, relaxed, duals, float(gamma))
        M, ratios = (M + M.T) / 2, relaxed / wanted
        slack = (ratios - np.log(ratios) - 1).sum()
        history.append(np.trace(M) - np.linalg.slogdet(M)[1] - len(M) + gamma * slack)
        if abs(duals - before).sum() <= tol * duals.sum():
            break
    else:
        message = f"ITML stopped at max_iter={max_iter} before it converged. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return M, relaxed, duals, np.array(history)


def _draw_pairs(y: Array, count: int, rng: np.random.RandomState) -> tuple[Array, Array]:
    """Draw `count` random rows a partner of their own class, and as many a partner of another."""
    require_matches(y)
    order, runs = class_runs(y)
    first, size = runs[:, 0], runs[:, 1] - runs[:, 0]
    i, k = rng.choice(np.flatnonzero(size > 1), count), rng.randint(len(y), size=count)
    j = first[i] + (i - first[i] + rng.randint(1, size[i])) % size[i]
    l = (first[k] + rng.randint(size[k], len(y))) % len(y)
    return order[np.c_[np.r_[i, k], np.r_[j, l]]], np.arange(2 * count) < count


class ITML(LinearMap, LearnsFromPairs, MetricClassifier):
    r"""Information-theoretic metric learning (Davis et al. 2007).

    It finds the metric nearest to the identity, in LogDet divergence, that keeps matched pairs
    below one squared distance and mismatched pairs above another, both relaxed by slack: see
    :eq:`eq-itml-problem`. The two bounds are the 5th and 95th percentiles of squared distances
    between random rows.

    Parameters
    ----------
    gamma : float
        The cost of slack. Small values keep the metric near the Euclidean one.
    n_pairs : int
        Pairs of each kind that `fit` draws, with replacement. The paper takes :math:`20 C^2`,
        which is too few for two classes and too many for hundreds.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first.
    max_iter : int
        Most sweeps over the pairs.
    tol : float
        Stop once a sweep changes the multipliers by less than this fraction of their sum.
    random_state : int, RandomState or None
        Seeds the pairs.
    n_jobs : int, optional
        Threads for prediction; the projections are sequential.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    loss_history_ : array
        The objective at the start and after each of the `n_iter_` sweeps. It begins at 0, with
        the constraints broken, and so tends to rise.

    Notes
    -----
    A sweep over m pairs takes :math:`O(m d^2)` time, whatever the number of rows. Pairs are
    drawn from whole classes, so a class made of distant clusters is pulled together regardless.
    """

    _rules: ClassVar[dict[str, Rule]] = {"gamma": POSITIVE, "n_pairs": COUNT}

    def __init__(
        self,
        *,
        gamma: float = 0.01,
        n_pairs: int = 3000,
        n_neighbors: int = 3,
        standardize: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-3,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.gamma = gamma
        self.n_pairs = n_pairs
        self.n_neighbors = n_neighbors
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _floats_needed(self, n: int, d: int) -> float:
        return 8.0 * d * d

    def _fit(self, Z: Array, y: Array) -> None:
        require_memory(8.0 * self.n_pairs * (Z.shape[1] + 4), "n_pairs", "Lower it")
        self._fit_pairs(Z, *_draw_pairs(y, self.n_pairs, check_random_state(self.random_state)))

    def _fit_pairs(self, Z: Array, pairs: Array, same: Array) -> None:
        X = Z / spread(Z)
        i, j = check_random_state(self.random_state).randint(len(X), size=(2, 2000))
        V, sample = X[pairs[:, 0]] - X[pairs[:, 1]], ((X[i] - X[j]) ** 2).sum(axis=1)
        apart, sample = (V**2).sum(axis=1) > 1e-12, sample[sample > 1e-12]
        bounds = tuple(np.percentile(sample if len(sample) else [1.0], [5, 95]))
        settings = self.gamma, self.max_iter, self.tol, self.verbose
        M, _, _, self.loss_history_ = itml_solve(V[apart], same[apart], bounds, *settings)
        self._map, self.n_iter_ = matrix_power(M, 0.5), len(self.loss_history_) - 1
