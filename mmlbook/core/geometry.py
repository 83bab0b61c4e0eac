"""The kinds of distance that a learner can define. A learner inherits exactly one."""

import warnings
from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..kernels.blocks import threads
from ..kernels.dense import squared_distances
from ..kernels.search import Index, group_rows
from .base import MetricLearner
from .inputs import read_features
from .types import Array


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MetricLearner):
    """Euclidean distance after `_embed`. Only the embedded training rows are kept."""

    def _embed(self, Z: Array) -> Array:
        raise NotImplementedError

    def _finish(self) -> None:
        self._points = self._embed(self._points)
        self._n_features_out = self._points.shape[1]

    def _build_index(self) -> None:
        self._index = Index(self._points)

    def _nearest(self, Z: Array, k: int) -> tuple[Array, Array]:
        return self._index.nearest(self._embed(Z), k)

    def _distances(self, Z: Array, others: Array | None) -> Array:
        references = self._points if others is None else self._embed(others)
        return squared_distances(self._embed(Z), references)

    def _metrics_at(self, Z: Array) -> Array:
        steps = 1e-5 * np.eye(Z.shape[1])
        slopes = np.stack([self._embed(Z + h) - self._embed(Z - h) for h in steps], axis=1) / 2e-5
        return slopes @ slopes.swapaxes(1, 2)

    def transform(self, X: Any) -> Array:
        """Embed `X`, so that Euclidean distance in the result is the learned distance."""
        Z = self._scaled(X)
        with threads(self.n_jobs):
            return self._embed(Z)


class LinearMap(Embedding):
    """One Mahalanobis metric. A fit sets `_map`, of shape (r, d) in scaled units."""

    _map: Array

    def _n_rows(self, d: int) -> int:
        """Return the rows to learn for `d` varying features: `n_components`, or `d`."""
        wanted = getattr(self, "n_components", None)
        if wanted is not None and wanted > self.n_features_in_:
            raise ValueError(f"n_components={wanted} exceeds the {self.n_features_in_} features.")
        return d if wanted is None else min(wanted, d)

    def _finish(self) -> None:
        # Rows of zeros stand in for constant columns, so the output is as wide as was asked.
        rows, d = self._map.shape
        wanted = getattr(self, "n_components", None)
        if not isinstance(wanted, int | np.integer):
            wanted = self.n_features_in_ if wanted is None and rows == d else rows
        self._map = np.pad(self._map, ((0, max(wanted - rows, 0)), (0, 0)))
        if not self._map.any():
            warnings.warn(
                f"{type(self).__name__} learned a zero metric: no direction sets mismatched "
                "pairs farther apart than matched ones, or the penalty is too strong.",
                stacklevel=5,
            )
        super()._finish()

    def _embed(self, Z: Array) -> Array:
        return Z @ self._map.T

    def _metrics_at(self, Z: Array) -> Array:
        return np.tile(self._map.T @ self._map, (len(Z), 1, 1))

    @property
    def components_(self) -> Array:
        """The map L in the units of the raw features; the metric is ``M = L.T @ L``."""
        check_is_fitted(self)
        return self._in_raw_units(self._map)

    def get_mahalanobis_matrix(self) -> Array:
        """Return M in the units of the raw features."""
        return self.components_.T @ self.components_

    def transform(self, X: Any) -> Array:
        """Return ``X @ components_.T``, where Euclidean distance is the learned distance."""
        L = self.components_
        return read_features(self, X, reset=False) @ L.T


class LocalMaps(MetricLearner):
    """Several maps. A fit sets `_maps`, of shape (n_maps, r, d) in scaled units."""

    _maps: Array

    def _assign(self, Z: Array) -> Array:
        """Return the number of the map that each new point takes."""
        raise NotImplementedError

    def _metrics_at(self, Z: Array) -> Array:
        return (self._maps.swapaxes(1, 2) @ self._maps)[self._assign(Z)]

    @property
    def local_components_(self) -> Array:
        """The maps in the units of the raw features, of shape (n_maps, r, d)."""
        check_is_fitted(self)
        return self._in_raw_units(self._maps)

    def assign_metrics(self, X: Any = None) -> Array:
        """Return which of `local_components_` each row of `X`, or each training row, takes."""
        check_is_fitted(self)
        with threads(self.n_jobs):
            if X is None:
                return self._as_given(self._training_maps())
            return self._assign(self._scaled(X))

    def _training_maps(self) -> Array:
        return self._assign(self._points)


def _by_owner(A: Array, B: Array, maps: Array, owner: Array) -> Array:
    """Return squared distances from `A` to `B`, each row of `B` under its own map."""
    D = np.empty((len(A), len(B)))
    for g, rows in group_rows(owner):
        D[:, rows] = squared_distances(A @ maps[g].T, B[rows] @ maps[g].T)
    return D


class ReferenceMaps(LocalMaps):
    """The point that is measured *to* brings the map; a fit also sets `_owner`, one per row.

    A point never seen takes the map of its nearest training row.
    """

    _owner: Array

    def _build_index(self) -> None:
        self._index = Index(self._points, self._maps, self._owner)

    def _nearest(self, Z: Array, k: int) -> tuple[Array, Array]:
        return self._index.nearest(Z, k)

    def _assign(self, Z: Array) -> Array:
        return self._owner[self._nearest(Z, 1)[1][:, 0]]

    def _training_maps(self) -> Array:
        return self._owner

    def _distances(self, Z: Array, others: Array | None) -> Array:
        if others is None:
            return _by_owner(Z, self._points, self._maps, self._owner)
        return _by_owner(Z, others, self._maps, self._assign(others))


class QueryMaps(LocalMaps):
    """The query brings the map, by `_assign`, and measures all training rows with it."""

    def _nearest(self, Z: Array, k: int) -> tuple[Array, Array]:
        best, found = np.empty((len(Z), k)), np.empty((len(Z), k), np.int64)
        for g, rows in group_rows(self._assign(Z)):
            best[rows], found[rows] = Index(self._points, self._maps[g]).nearest(Z[rows], k)
        return best, found

    def _distances(self, Z: Array, others: Array | None) -> Array:
        references = self._points if others is None else others
        return _by_owner(references, Z, self._maps, self._assign(Z)).T
