"""Sparse compositional metric learning, with weights that vary smoothly over the space."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from ..core.constraints import Triplets
from ..core.gallery import Gallery
from ..core.metrics import NEEDS_ROWS, Metric
from ..core.optimise import lbfgs
from ..inputs.parts import part
from ..inputs.rows import distinct_rows
from ..inputs.warning import warn
from ..kernels.blocks import block_rows, map_rows, sum_blocks, threads
from ..kernels.dense import squared_distances
from ..kernels.triplets import weight_slopes, weighted_lengths
from ..kernels.types import Array, Seed
from ..single.scml import SparseComposition

_LANDMARKS = 200
_KERNEL_COMPONENTS = 40


def local_scml_objective(
    A: Array, Y: Array, places: Array, triplets: Triplets, penalty: float
) -> tuple[float, Array]:
    """Return local SCML's loss and its gradient in `A`, which has a column per direction.

    `Y` is ``X @ basis.T``, and row i of `places` is z(x_i): the weights there are
    ``(places[i] @ A) ** 2``.
    """

    def block(a: int, b: int) -> tuple[float, Array]:
        anchors = triplets.anchors[a:b, 0]
        ends = triplets.ends[a:b]
        z = places[anchors]
        U = z @ A
        loss, W = triplets.hinge(weighted_lengths(Y, anchors, ends, U * U), rows=slice(a, b))
        return loss, z.T @ (weight_slopes(Y, anchors, ends, W) * U)

    _, n_bases = Y.shape
    loss, half = sum_blocks(block, len(triplets.ends), block_rows(n_bases, 2**15))
    norms = np.sqrt((A * A).sum(axis=0) + 1e-4)
    gradient = 2 * half + penalty * A / norms
    return loss + penalty * norms.sum(), gradient


def _kernel_pca(Z: Array, random_state: Seed) -> tuple[Array, float, Array, Array]:
    """Return sampled rows, and the width, mean and principal axes of a Gaussian kernel on them."""
    distinct, _ = distinct_rows(Z)
    landmarks = Z[check_random_state(random_state).permutation(distinct)[:_LANDMARKS]]
    D = squared_distances(landmarks, landmarks)
    width = float(np.median(D[D > 0]))
    K = np.exp(-D / width)
    mean = K.mean(axis=0)
    values, vectors = np.linalg.eigh(K - mean - mean[:, None] + mean.mean())
    keep = np.flatnonzero(values > 1e-8 * values[-1])[-_KERNEL_COMPONENTS:]
    return landmarks, width, mean, vectors[:, keep] / np.sqrt(values[keep])


@part("composition")
class ComposedMetric(Metric):
    """A sum over the rows of `basis`, with weights that depend on the query."""

    basis: Array
    landmarks: Array
    width: float
    kernel_mean: Array
    kernel_axes: Array
    coefficients: Array

    @property
    def symmetric(self) -> bool:
        return False

    def places(self, Z: Array) -> Array:
        """Return z(x) for each row: its kernel components, then 1."""

        def embed(rows: Array) -> Array:
            K = np.exp(-squared_distances(rows, self.landmarks) / self.width)
            return np.column_stack([(K - self.kernel_mean) @ self.kernel_axes, np.ones(len(rows))])

        return map_rows(embed, Z, 1024)

    def weights(self, Z: Array) -> Array:
        return (self.places(Z) @ self.coefficients) ** 2

    def distances(self, points: Array, gallery: Gallery) -> Array:
        w = self.weights(points)
        Y = points @ self.basis.T
        references = gallery.points
        weighted = w * Y
        own = (weighted * Y).sum(axis=1, keepdims=True)
        D = w @ np.square(self.basis @ references.T)
        left = np.hstack([-2 * weighted @ self.basis, own])
        right = np.vstack([references.T, np.ones(len(references))])
        D += left @ right
        near = 1e-5 * own >= D  # The products cancel here.
        for i in np.flatnonzero(near.any(axis=1)):
            columns = near[i]
            steps = (references[columns] - points[i]) @ self.basis.T
            D[i, columns] = steps**2 @ w[i]
        return D

    def matrices(self, Z: Array) -> Array:
        return np.stack([(self.basis.T * w) @ self.basis for w in self.weights(Z)])

    def without_rows(self) -> Self:
        raise ValueError(NEEDS_ROWS)


@dataclass(eq=False, repr=False, kw_only=True)
class LocalSCML(SparseComposition):
    r"""Sparse compositional metric learning (Shi, Bellet and Sha 2014), in its local form.

    As in `SCML`, but the weights :math:`w_k(x) = (a_k^\top z(x))^2` depend on the query, through
    a kernel-PCA embedding z with a constant appended. The loss :eq:`eq-local-scml-loss` is the
    same mean over triplets, plus :math:`\beta \sum_k \lVert a_k \rVert`. It starts from the
    global solution. The query brings the metric, so distances are not symmetric and can break
    the triangle inequality.

    Parameters
    ----------
    n_bases : int, default=100
        The most directions to choose from.
    penalty : float, default=0.001
        :math:`\beta`, in the global stage and in the local one.
    n_targets, n_impostors : int, default=3, 10
        Each row's nearest rows of its own class and of others, which make up its triplets.
    n_neighbors : int, default=3
        The rows that vote.
    standardize : bool, default=True
    max_iter : int, default=300
        For each stage.
    tol : float, default=1e-5
    random_state : int, RandomState or None, default=0
        Seeds k-means and the sample for kernel PCA.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    basis_ : ndarray of shape (K, d)
        The directions as rows, in the units of the raw features.
    n_iter_ : int
    loss_history_ : ndarray
        Both are of the local stage.

    Notes
    -----
    The solver is ours: L-BFGS with the hinge and the norms smoothed, so that unused directions
    get small weights, not zeros. The 40 kernel components come from 200 sampled rows, with the
    median squared distance as the Gaussian's width, and rows are not scaled to unit length.
    An iteration costs O(nK), and so does each query: no search tree applies.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import LocalSCML
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LocalSCML(n_bases=20).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.local_weights(X[:5]).shape
    (5, 20)
    """

    _takes_quadruplets = False

    n_bases: int = 100
    max_iter: int = 300

    def _compose(self, Z: Array, basis: Array, triplets: Triplets) -> Metric:
        objective, start = self._global_problem(Z, basis, triplets)
        w, _ = lbfgs(objective, start, max_iter=self.max_iter, tol=self.tol, non_negative=True)
        if not w.any():
            warn(
                "LocalSCML starts from a zero metric: no direction helps over the whole space, "
                "or the penalty is too strong.",
            )
        landmarks, width, mean, axes = _kernel_pca(Z, self.random_state)
        metric = ComposedMetric(basis, landmarks, width, mean, axes, coefficients=np.empty(0))
        Y = Z @ basis.T
        places = metric.places(Z)
        _, n_coordinates = places.shape
        A = np.zeros((n_coordinates, len(w)))
        A[-1] = np.sqrt(w) + 1e-3  # The constant's row. A zero column would be stationary.
        metric.coefficients = self._minimise(
            lambda A: local_scml_objective(A, Y, places, triplets, self.penalty), A
        )
        return metric

    def local_weights(self, X: Any) -> Array:
        """Return the weight of each row of `basis_` at each row of `X`, of shape (n, K)."""
        Z = self._scaled(X)
        with threads(self.n_jobs):
            return self._metric.weights(Z)
