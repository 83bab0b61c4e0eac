"""ITML: the metric nearest to the Euclidean one that keeps pairs within their bounds."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import check_random_state
from tqdm import trange

from ..core.classifier import MetricClassifier
from ..core.constraints import random_pairs
from ..core.linalg import matrix_power, spread
from ..core.metrics import LinearMetric, Metric
from ..core.optimise import warn_if_cut_short
from ..core.starts import prior_map
from ..inputs.parameters import AUTO, NON_NEGATIVE, NONE, POSITIVE, Rule, require_memory
from ..kernels.losses import bregman_sweep
from ..kernels.types import Array, Seed

_BOUNDS = Rule(
    lambda v: np.shape(v) == (2,) and all(map(NON_NEGATIVE.allows, v)), "two numbers of at least 0"
)
_INFINITY = Rule(lambda v: isinstance(v, float) and v == np.inf, "infinity")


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
    V = np.ascontiguousarray(V)
    m, d = V.shape
    signs = np.where(same, 1.0, -1.0)
    wanted = np.where(same, *bounds)
    M = np.eye(d)
    relaxed = wanted.astype(float)
    duals = np.zeros(m)
    history = [0.0]
    for _ in trange(max_iter, desc="ITML", disable=not verbose):
        before = duals.copy()
        bregman_sweep(M, V, signs, relaxed, duals, float(gamma))
        M, ratios = (M + M.T) / 2, relaxed / wanted
        slack = 0.0
        if gamma < np.inf:
            slack = gamma * (ratios - np.log(ratios) - 1).sum()
        _, log_det = np.linalg.slogdet(M)
        history.append(np.trace(M) - log_det - d + slack)
        change = abs(duals - before).sum()
        if change <= tol * duals.sum():
            break
    else:
        warn_if_cut_short("ITML", history, max_iter)
    return M, relaxed, duals, np.array(history)


@dataclass(eq=False, repr=False, kw_only=True)
class ITML(MetricClassifier):
    r"""Information-theoretic metric learning (Davis et al. 2007).

    It finds the metric nearest to a prior one, in LogDet divergence, that keeps matched pairs
    below one squared distance and mismatched pairs above another, both relaxed by slack: see
    :eq:`eq-itml-problem`.

    Parameters
    ----------
    gamma : float or "auto"
        The cost of each pair's slack. Small values keep the metric near the prior. "auto" is 60
        over the number of pairs, at most 1, so that few pairs together weigh as much as many.
        Infinity allows no slack, and has a solution only if some metric meets every bound.
    prior : {"identity", "covariance"} or array of shape (d, d)
        Euclidean distance after scaling, the inverse covariance, or a positive definite M in
        the units of the raw features.
    bounds : (float, float), optional
        The squared distances for matched and for mismatched pairs. By default, the 5th and 95th
        percentiles between random rows, under the prior.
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
    bounds_ : array of shape (2,)
    loss_history_ : array
        The objective at the start and after each of the `n_iter_` sweeps. It begins at 0, with
        the constraints broken, and so tends to rise.

    Notes
    -----
    A sweep over m pairs takes :math:`O(m d^2)` time, whatever the number of rows. Pairs are
    drawn from whole classes, so a class made of distant clusters is pulled together regardless.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import ITML
    >>> X, y = load_wine(return_X_y=True)
    >>> model = ITML().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.fit_pairs(X, [[0, 1], [0, 99]], [True, False]).transform(X).shape
    (178, 13)
    """

    _metric_kind = LinearMetric
    _rules = {"gamma": POSITIVE | _INFINITY | AUTO, "bounds": _BOUNDS | NONE}

    gamma: float | str = "auto"
    prior: str | Array = "identity"
    bounds: tuple[float, float] | None = None
    n_pairs: int = 3000
    max_iter: int = 1000
    tol: float = 1e-3
    random_state: Seed = 0
    verbose: bool = False

    def _floats_needed(self, n: int, d: int) -> float:
        return 8.0 * d * d

    def _learn(self, Z: Array, y: Array) -> Metric:
        _, d = Z.shape
        require_memory(8.0 * self.n_pairs * (d + 4), "n_pairs", "Lower it")
        pairs, same = random_pairs(y, self.n_pairs, self.random_state)
        return self._learn_pairs(Z, pairs, same)

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        prior = prior_map(self.prior, Z, self._scaling)
        X = Z @ prior.T  # Here the prior is the identity.
        unit = spread(X)
        X /= unit
        squared_unit = unit**2
        i, j = check_random_state(self.random_state).randint(len(X), size=(2, 2000))
        sample = ((X[i] - X[j]) ** 2).sum(axis=1)
        sample = sample[sample > 1e-12]
        typical = np.percentile(sample if len(sample) else [1.0], [5, 95]) * squared_unit
        self.bounds_ = typical if self.bounds is None else np.array(self.bounds, dtype=float)
        first, second = pairs.T
        V = X[first] - X[second]
        apart = (V**2).sum(axis=1) > 1e-12
        gamma = min(1.0, 60 / len(pairs)) if isinstance(self.gamma, str) else self.gamma
        # Only a singular metric could meet a bound of 0.
        near, far = np.maximum(self.bounds_ / squared_unit, 1e-9)
        M, _, _, self.loss_history_ = itml_solve(
            V[apart], same[apart], (near, far), gamma, self.max_iter, self.tol, self.verbose
        )
        self.n_iter_ = len(self.loss_history_) - 1
        return self._linear(matrix_power(M, 0.5) @ prior)
