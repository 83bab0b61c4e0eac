"""A global map plus a bias for each cluster: LIFT (reconstruction)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.constraints import class_pairs, pair_covariances
from ..core.metrics import ClusterMetric, LocalMetric, Metric
from ..core.starts import thin_start
from ..inputs.parameters import NON_NEGATIVE, POSITIVE, one_of
from ..kernels.hinge import smooth_hinge
from ..kernels.pairs import PairList
from ..kernels.types import Array, Objective
from ._regions import RegionLearner


def lift_objective(
    X: Array,
    pairs: Array,
    same: Array,
    cluster: Array,
    n_metrics: int,
    *,
    threshold: float,
    local_weight: float,
    penalty: float,
    bias_penalty: float,
) -> Objective:
    """Return the function from the stack L_0, Delta_1, ... to LIFT's loss and its gradient.

    Every pair is measured by L_0. A pair with both ends in cluster k, by the rows' numbers in
    `cluster`, is measured again by ``L_0 + Delta_k``.
    """
    m = len(pairs)
    first, second = cluster[pairs.T]
    inside = np.flatnonzero(first == second)
    listed = np.concatenate([np.arange(m), inside])
    owner = np.concatenate([np.zeros(m, int), 1 + first[inside]])
    starts, ends = pairs[listed].T
    measured = PairList(X, starts, ends, owner, 1 + n_metrics)
    q = np.where(same[listed], 1.0, -1.0)
    weights = np.where(owner > 0, local_weight, 1.0) / m
    ridge = np.array([penalty] + [bias_penalty] * n_metrics)[:, None, None]

    def objective(parts: Array) -> tuple[float, Array]:
        maps = parts.copy()
        maps[1:] += parts[0]
        losses, slopes = smooth_hinge(1 - q * (threshold - measured.distances(maps)), 1.0)
        gradient = measured.gradient(maps, weights * q * slopes)
        gradient[0] = gradient.sum(axis=0)
        decay = ridge * parts
        return weights @ losses + np.vdot(decay, parts), gradient + 2 * decay

    return objective


@dataclass(eq=False, repr=False, kw_only=True)
class LIFT(RegionLearner):
    r"""LIFT (reconstruction), after Ye, Zhan, Li and Jiang (2019): a global map and local biases.

    Cluster k measures with :math:`L_0 + \Delta_k`. The loss :eq:`eq-lift-loss` asks matched
    pairs to be nearer than a threshold :math:`\gamma` and mismatched ones farther: all pairs
    under :math:`L_0`, and those inside a cluster under its own map too. The query brings the
    map, so distances are not symmetric and can break the triangle inequality.

    Parameters
    ----------
    n_components : int, optional
        The rows of each map. By default, as many as there are features.
    n_metrics : int, default=3
        The k-means clusters; at most half the distinct rows are used.
    penalty : float, default=0.001
        :math:`\lambda_1`, on the squared norm of :math:`L_0`.
    bias_penalty : float, default=0.01
        :math:`\lambda_2`, on the squared norms of the biases. It shrinks them, but not to zero.
    local_weight : float, default=1
        :math:`\mu_2`, the weight of the clusters' losses beside the global one.
    threshold : float, default=2
        :math:`\gamma`, a squared distance. The margin on each side of it is 1.
    partners : {"nearest", "random"}, default="nearest"
        How `fit` pairs each row. Random partners stand in for the set of all pairs.
    n_partners : int, default=3
        The matched partners of each row, and the mismatched ones.
    assign : {"centre", "neighbour"}, default="centre"
        A query takes the map of its nearest centre, or that of its nearest training row, which
        is the rule of Guo et al. (2023) for faces.
    n_neighbors : int, default=3
        The rows that vote.
    standardize : bool, default=True
    max_iter : int, default=200
    tol : float, default=1e-5
    random_state : int, RandomState or None, default=0
        Seeds k-means and random partners.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    local_components_ : ndarray of shape (`n_metrics_`, n_components, d)
    global_components_ : ndarray of shape (n_components, d)
        :math:`L_0`, in the units of the raw features.
    n_metrics_ : int
    n_iter_ : int
    loss_history_ : ndarray

    Notes
    -----
    The objective is as Guo et al. (2023) restate it. The hinge, the clusters, the pairs, the
    solver and every number are ours, and the original's anchor centres and diversity penalty
    are absent. A low score here is no evidence against the published method. An iteration costs
    O(nd² + md) for m pairs.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import LIFT
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LIFT(n_metrics=2).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> (model.local_components_ - model.global_components_).shape  # The biases.
    (2, 13, 13)
    """

    _metric_kind = LocalMetric
    _rules = {
        "bias_penalty": NON_NEGATIVE,
        "local_weight": NON_NEGATIVE,
        "threshold": POSITIVE,
        "assign": one_of("centre", "neighbour"),
    }

    bias_penalty: float = 1e-2
    local_weight: float = 1.0
    threshold: float = 2.0
    partners: str = "nearest"
    n_partners: int = 3
    assign: str = "centre"

    def _floats_needed(self, n: int, d: int) -> float:
        return super()._floats_needed(n, d) + 60.0 * n * self.n_partners

    def _learn(self, Z: Array, y: Array) -> Metric:
        pairs, same = class_pairs(Z, y, self.partners, self.n_partners, self.random_state)
        return self._learn_pairs(Z, pairs, same)

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        _, d = Z.shape
        axes = thin_start(self._rank(d), d, lambda: pair_covariances(Z, pairs, same))
        centres, cluster = self._regions(Z)
        typical = PairList(Z, *pairs.T).distances(axes).mean()
        start = np.zeros((1 + self.n_metrics_, *axes.shape))
        start[0] = axes * np.sqrt(self.threshold / (typical or self.threshold))
        objective = lift_objective(
            Z,
            pairs,
            same,
            cluster,
            self.n_metrics_,
            threshold=self.threshold,
            local_weight=self.local_weight,
            penalty=self.penalty,
            bias_penalty=self.bias_penalty,
        )
        parts = self._minimise(objective, start)
        L0, biases = parts[0], parts[1:]
        self.global_components_ = self._scaling.to_raw(L0)
        return ClusterMetric(L0 + biases, centres, Z, self.assign == "neighbour")

    def __setattr__(self, name: str, value: Any) -> None:
        """Let `assign` be changed after a fit."""
        super().__setattr__(name, value)
        metric = getattr(self, "_metric", None)
        if name == "assign" and isinstance(metric, ClusterMetric):
            self._metric = replace(metric, by_anchor=value == "neighbour")
