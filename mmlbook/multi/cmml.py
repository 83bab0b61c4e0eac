"""Clustered multi-metric learning."""

from dataclasses import dataclass

import numpy as np

from ..core.constraints import Triplets
from ..core.metrics import ClusterMetric, LocalMetric, Metric
from ..inputs.parameters import POSITIVE
from ..kernels.pairs import PairList
from ..kernels.types import Array, Objective
from ._regions import TripletRegionLearner


def shared_metric(metrics: Array, shrinkage: float) -> Array:
    """Return the best M_0: the mean metric, its eigenvalues lowered by alpha / beta, or to 0."""
    values, vectors = np.linalg.eigh(metrics.mean(axis=0))
    return (vectors * np.maximum(values - shrinkage, 0)) @ vectors.T


def cmml_objective(
    X: Array, triplets: Triplets, cluster: Array, n_metrics: int, penalty: float, coupling: float
) -> Objective:
    """Return the function from the clusters' maps to CMML's loss and its gradient.

    `cluster` numbers the rows of `X`. M_0 is at its best for the given maps, so its own
    movement adds nothing to the gradient.
    """
    owner = cluster[triplets.anchors[:, 0]]
    pairs = PairList(X, triplets.anchors, triplets.ends, owner[:, None], n_metrics)
    triplets_in_cluster = np.bincount(owner, triplets.counts)
    weights = 1 / (n_metrics * triplets_in_cluster[owner])

    def objective(maps: Array) -> tuple[float, Array]:
        metrics = maps.mT @ maps
        shared = shared_metric(metrics, penalty / coupling)
        gaps = metrics - shared
        pull = coupling / n_metrics
        loss, W = triplets.hinge(pairs.distances(maps), weights)
        spread = pull / 2 * np.vdot(gaps, gaps)
        loss += penalty * np.trace(shared) + spread
        return loss, 2 * maps @ (pairs.scatter(W) + pull * gaps)

    return objective


@dataclass(eq=False, repr=False, kw_only=True)
class CMML(TripletRegionLearner):
    r"""Clustered multi-metric learning (Nguyen, Ferri, Morell and De Baets 2019).

    Each k-means cluster learns a metric :math:`M_c` from the triplets anchored in it, and all
    are tied to a shared :math:`M_0`. The loss :eq:`eq-cmml-loss` is
    :math:`\alpha \operatorname{tr} M_0` plus the mean over clusters of
    :math:`\frac{\beta}{2} \lVert M_c - M_0 \rVert_F^2` and the mean triplet hinge. A query
    measures every training row with the metric of its nearest centre, so distances are not
    symmetric and can break the triangle inequality.

    Parameters
    ----------
    n_components : int, optional
        The rows of each map. By default, as many as there are features.
    n_metrics : int, default=3
        The clusters; at most half the distinct rows are used.
    penalty : float, default=0.001
        :math:`\alpha`. More lowers the rank of the shared metric.
    coupling : float, default=0.01
        :math:`\beta`. More draws the metrics together.
    n_targets, n_impostors : int, default=3, 3
        Each row's nearest rows of its own class and of others, which make up its triplets.
    n_neighbors : int, default=3
        The rows that vote.
    standardize : bool, default=True
    max_iter : int, default=300
    tol : float, default=1e-5
    random_state : int, RandomState or None, default=0
        Seeds k-means.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    local_components_ : ndarray of shape (`n_metrics_`, n_components, d)
    n_metrics_ : int
    n_iter_ : int
    loss_history_ : ndarray

    Notes
    -----
    The solver is ours: one L-BFGS run over all the maps, on a smoothed hinge, with :math:`M_0`
    in closed form. The authors alternate with projected stochastic subgradients, and their code
    adds triplets that treat class numbers as ordered, which we leave out. An iteration costs
    O(nd² + Kd³) for K metrics.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import CMML
    >>> X, y = load_wine(return_X_y=True)
    >>> model = CMML(n_metrics=2).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.local_components_.shape
    (2, 13, 13)
    """

    _metric_kind = LocalMetric
    _rules = {"coupling": POSITIVE}

    coupling: float = 1e-2
    n_targets: int = 3
    n_impostors: int = 3
    max_iter: int = 300

    def _learn_triplets(self, Z: Array, triplets: Triplets, axes: Array) -> Metric:
        centres, cluster = self._regions(Z)
        K = self.n_metrics_
        objective = cmml_objective(Z, triplets, cluster, K, self.penalty, self.coupling)
        return ClusterMetric(self._minimise(objective, np.tile(axes, (K, 1, 1))), centres)
