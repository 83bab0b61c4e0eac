"""What a user can ask of any fitted metric: distances, neighbours and local matrices."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils.validation import check_is_fitted

from ..inputs.parameters import COUNT, one_of, require_memory
from ..inputs.reading import read_features, read_rows
from ..inputs.scaling import Scaling
from ..kernels.blocks import threads
from ..kernels.types import Array
from .gallery import Gallery
from .metrics import Metric


def _distance(scaling: Scaling, metric: Metric, u: Any, v: Any, squared: bool = False) -> float:
    X = np.array([np.ravel(u), np.ravel(v)], dtype=float)
    if X.shape[1] != scaling.n_features:
        raise ValueError(f"The metric has {scaling.n_features} features, not {X.shape[1]}.")
    D = max(float(metric.paired(scaling.apply(X), np.array([[0, 1]]))[0]), 0.0)
    return D if squared else D**0.5


class Measuring:
    """The methods that use a learner's scaling, metric and gallery."""

    n_jobs: int | None
    n_features_in_: int
    _scaling: Scaling
    _metric: Metric
    _gallery: Gallery

    @property
    def _accepts_sparse(self) -> bool:
        return False

    def _scaled(self, X: Any) -> Array:
        """Check new rows against the training set, and scale them as it was."""
        check_is_fitted(self)
        X = read_features(self, X, reset=False, accept_sparse=self._accepts_sparse)
        return self._scaling.apply(X)

    def _searched(self) -> Gallery:
        """Return the gallery, or say that there is none."""
        check_is_fitted(self)
        if not hasattr(self, "_gallery"):
            raise ValueError("This model has no rows to search. Give it some with with_gallery.")
        return self._gallery

    def _nearest(self, points: Array, k: int) -> tuple[Array, Array]:
        """Return squared distances to the `k` nearest sorted rows of the gallery, and those."""
        gallery = self._searched()
        D, found = self._metric.nearest(points, gallery, min(k, len(gallery.points)))
        return gallery.nearest_rows(D, found, k)

    def _nearest_others(self, k: int) -> tuple[Array, Array]:
        """Do as `_nearest` for the gallery's own rows, in the user's order, leaving each out."""
        gallery = self._gallery
        D, found = self._nearest(gallery.points, k + 1)
        points = gallery.point_of_row[gallery.user_order]
        D, found = D[points], found[points]
        itself = found == gallery.user_order[:, None]
        itself[~itself.any(axis=1), -1] = True  # Copies of the row crowded it out.
        return D[~itself].reshape(-1, k), found[~itself].reshape(-1, k)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[Array, Array] | Array:
        """Find the nearest training rows of each row of `X`.

        Without `X`, find those of each training row, leaving the row itself out.

        Returns
        -------
        distances : array of shape (n_queries, n_neighbors)
            Unsquared, nearest first. Left out if `return_distance` is false.
        rows : int array of shape (n_queries, n_neighbors)
        """
        Z = None if X is None else self._scaled(X)
        rows = self._searched().rows
        n = len(rows) - (Z is None)
        if n_neighbors is None:
            n_neighbors = min(getattr(self, "n_neighbors", None) or 3, n)
        COUNT.check("n_neighbors", n_neighbors)
        if n_neighbors > n:
            raise ValueError(f"n_neighbors={n_neighbors} exceeds the {n} training rows.")
        with threads(self.n_jobs):
            if Z is None:
                D, found = self._nearest_others(n_neighbors)
            else:
                D, found = self._nearest(self._metric.place(Z), n_neighbors)
        return (np.sqrt(D), rows[found]) if return_distance else rows[found]

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "distance"
    ) -> csr_matrix:
        """Return `kneighbors` as a sparse matrix, with the columns of `pairwise_distances`.

        DBSCAN, t-SNE and UMAP take it with ``metric="precomputed"``. Each row is stored nearest
        first, and distances of zero are stored too. ``mode="connectivity"`` gives ones instead.
        """
        one_of("distance", "connectivity").check("mode", mode)
        distances, rows = self.kneighbors(X, n_neighbors)
        known = self._gallery.rows[self._gallery.user_order]
        values = distances if mode == "distance" else np.ones(rows.shape)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        cells = values.ravel(), known.searchsorted(rows.ravel()), starts
        return csr_matrix(cells, shape=(len(rows), len(known)))

    def pairwise_distances(self, X: Any, Y: Any = None) -> Array:
        """Return the unsquared distances from each row of `X` to each row of `Y`.

        `Y` is the training set by default, and may hold points never seen in `fit`. If it has
        the same rows as `X`, the diagonal is exactly zero, and with one metric the result is
        exactly symmetric. With several it need not be, nor obey the triangle inequality.
        """
        Z = self._scaled(X)
        others = None if Y is None else self._scaled(Y)
        n, width = Z.shape[0], len(self._searched().rows) if others is None else others.shape[0]
        what = f"A {n:,} by {width:,} matrix of distances"
        require_memory(2.0 * n * width, what, "Use kneighbors, pass X in parts")
        with threads(self.n_jobs):
            points = self._metric.place(Z)
            if others is None:
                columns = self._gallery.point_of_row[self._gallery.user_order]
                D = self._metric.distances(points, self._gallery)[:, columns]
            else:
                D = self._metric.distances(points, self._metric.gallery(others, np.arange(width)))
        if n == width and D.diagonal().max() <= 1e-13 * np.median(D[:: 1 + n // 16]):
            np.fill_diagonal(D, 0)  # The same rows, so that only rounding is removed.
            D = np.minimum(D, D.T) if self._metric.symmetric else D
        return np.sqrt(np.maximum(D, 0, out=D), out=D)

    def pair_distances(self, X: Any, pairs: Any) -> Array:
        """Return the unsquared distance from ``X[i]`` to ``X[j]`` for each (i, j) in `pairs`."""
        Z = self._scaled(X)
        pairs = read_rows(pairs, Z.shape[0], 2, "pairs")
        with threads(self.n_jobs):
            return np.sqrt(np.maximum(self._metric.paired(Z, pairs), 0))

    def get_metric(self) -> Callable[..., float]:
        """Return ``distance(u, v, squared=False)``, for ``metric=`` in scikit-learn and SciPy.

        It can be pickled, and a later fit does not change it. It is called once per pair, so
        `transform`, `pairwise_distances` and `kneighbors_graph` are far quicker. Ball trees need
        the triangle inequality: with several metrics, ask for ``algorithm="brute"``.
        """
        check_is_fitted(self)
        return partial(_distance, self._scaling, self._metric)

    def local_metrics(self, X: Any) -> Array:
        """Return the matrix M in force at each row of `X`, in the units of the raw features.

        The result has shape (n, d, d). A short step v at x has squared length ``v @ M @ v``.
        """
        Z = self._scaled(X)
        n, d = Z.shape[0], self.n_features_in_
        require_memory(3.0 * n * d * d, f"{n:,} metrics of {d:,} features", "Pass fewer")
        with threads(self.n_jobs):
            return self._scaling.to_raw(self._scaling.to_raw(self._metric.matrices(Z)).mT)
