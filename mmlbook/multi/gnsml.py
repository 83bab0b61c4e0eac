"""Local metrics glued into a smooth field: GNSML (reconstruction)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ..core.constraints import Triplets
from ..core.gallery import Gallery
from ..core.metrics import Metric
from ..core.optimise import add_penalty
from ..inputs.parameters import FRACTION, POSITIVE
from ..inputs.parts import part
from ..kernels.dense import squared_distances
from ..kernels.pairs import PairList
from ..kernels.types import Array, Objective
from ._regions import TripletRegionLearner


def whitening_map(points: Array) -> Array:
    """Return the symmetric root of the points' shrunk inverse covariance, scaled to trace d."""
    n, d = points.shape
    if not n or not np.ptp(points, axis=0).any():
        return np.eye(d)
    centred = points - points.mean(axis=0)
    values, vectors = np.linalg.eigh(centred.T @ centred)
    inverse = 1 / (np.maximum(values, 0) + 0.1 * values.mean())
    return (vectors * np.sqrt(inverse / inverse.mean())) @ vectors.T


def gnsml_objective(
    X: Array, triplets: Triplets, shares: Array, start: Array, push: float, penalty: float
) -> Objective:
    """Return the function from the K maps to GNSML's loss and its gradient.

    `shares`, of shape (K, n), is the partition of unity at the rows of `X`.
    """
    K = len(shares)
    anchors = triplets.anchors
    ends = triplets.ends
    blend = (shares[:, anchors] + shares[:, ends]) / 2
    owner = np.arange(K)[:, None, None]
    pairs = PairList(X, anchors, np.broadcast_to(ends, blend.shape), owner, K)
    pull = (1 - push) * triplets.is_target / triplets.is_target.sum()

    def objective(maps: Array) -> tuple[float, Array]:
        D = np.einsum("kit,kit->it", blend, pairs.distances(maps))
        hinge, W = triplets.hinge(D)
        loss = np.vdot(pull, D) + push * hinge
        gradient = pairs.gradient(maps, blend * (pull + push * W))
        return add_penalty(loss, gradient, penalty, maps - start)

    return objective


@part("blend")
class BlendedMetric(Metric):
    """One of `maps` for each of the `centres`, blended by a softmax of this `width`."""

    maps: Array
    centres: Array
    width: float

    def shares(self, Z: Array) -> Array:
        """Return the partition of unity at each row, of shape (K, n)."""
        return softmax(-squared_distances(Z, self.centres).T / self.width, axis=0)

    def distances(self, points: Array, gallery: Gallery) -> Array:
        D = np.zeros((len(points), len(gallery.points)))
        halves = self.shares(points) / 2, self.shares(gallery.points) / 2
        for L, here, there in zip(self.maps, *halves):
            term = squared_distances(points @ L.T, gallery.points @ L.T)
            term *= here[:, None] + there
            D += term
        return D

    def matrices(self, Z: Array) -> Array:
        return np.tensordot(self.shares(Z).T, self.maps.mT @ self.maps, axes=1)


@dataclass(eq=False, repr=False, kw_only=True)
class GNSML(TripletRegionLearner):
    r"""GNSML (reconstruction), after Peng, Hu, Ying and Shen (2018): local metrics, glued.

    A softmax :math:`\rho_k(x)` over k-means centres blends one map per cluster, and a pair
    averages the blends at its two ends: :math:`D = \sum_k \frac12 (\rho_k(x) + \rho_k(x'))
    \lVert L_k (x - x') \rVert^2`. The loss :eq:`eq-gnsml-loss` pulls target neighbours in,
    pushes impostors out, and holds each map near its start, which whitens the cluster. Distances
    are symmetric and continuous, but can break the triangle inequality.

    Parameters
    ----------
    n_components : int, optional
        The rows of each map. By default, as many as there are features.
    n_metrics : int, default=3
        The clusters; at most half the distinct rows are used.
    smoothness : float, default=0.5
        The softmax's temperature, as a multiple of the mean squared distance to a row's centre.
    push : float, default=0.5
        :math:`\mu`, the weight of the triplet hinge. The pull has the rest.
    penalty : float, default=0.001
        :math:`\lambda`, on the maps' squared distances from their starts.
    n_targets, n_impostors : int, default=3, 10
        Each row's nearest rows of its own class and of others, which make up its triplets.
    n_neighbors : int, default=3
        The rows that vote.
    standardize : bool, default=True
    max_iter : int, default=200
    tol : float, default=1e-5
    random_state : int, RandomState or None, default=0
        Seeds k-means.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    n_metrics_ : int
    n_iter_ : int
    loss_history_ : ndarray

    Notes
    -----
    Only the outline is the paper's: a start from each cluster's principal components, and a
    smooth partition of unity. Every formula and number is ours, and L-BFGS replaces descent on
    a manifold. A low score here is no evidence against the published method. An iteration costs
    O(Knd²) for K metrics, and a query O(Knd): no search tree applies.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import GNSML
    >>> X, y = load_wine(return_X_y=True)
    >>> model = GNSML().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.local_metrics(X[:5]).shape
    (5, 13, 13)
    """

    _rules = {"smoothness": POSITIVE, "push": FRACTION}

    smoothness: float = 0.5
    push: float = 0.5
    n_targets: int = 3
    n_impostors: int = 10

    def _floats_needed(self, n: int, d: int) -> float:
        pairs = n * min(self.n_metrics, n) * (self.n_targets + self.n_impostors)
        return super()._floats_needed(n, d) + 8.0 * pairs

    def _learn_triplets(self, Z: Array, triplets: Triplets, axes: Array) -> Metric:
        centres, cluster = self._regions(Z)
        squared_radii = ((Z - centres[cluster]) ** 2).sum(axis=1)
        width = self.smoothness * squared_radii.mean()
        whitening = [whitening_map(Z[cluster == k]) for k in range(self.n_metrics_)]
        start = axes @ np.stack(whitening)
        shares = BlendedMetric(start, centres, width).shares(Z)
        objective = gnsml_objective(Z, triplets, shares, start, self.push, self.penalty)
        return BlendedMetric(self._minimise(objective, start), centres, width)
