"""The methods that a learner has because its metric is an embedding, one map, or several."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..inputs.parameters import require_memory
from ..inputs.reading import read_features
from ..kernels.blocks import threads
from ..kernels.dense import matmul
from ..kernels.types import Array
from .measuring import Measuring
from .metrics import LinearMetric, LocalMetric


class Embedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Measuring):
    """For a learner whose metric is an `EmbeddedMetric`."""

    @property
    def _n_features_out(self) -> int:
        return self._metric.place(0 * self._scaling.scale[None]).shape[1]

    def transform(self, X: Any) -> Array:
        """Embed `X`, so that Euclidean distance in the result is the learned distance."""
        Z = self._scaled(X)
        with threads(self.n_jobs):
            return self._metric.place(Z)


class LinearMap(Embedding):
    """For a learner whose metric is a `LinearMetric`."""

    _metric: LinearMetric

    @property
    def components_(self) -> Array:
        """The map L in the units of the raw features; the metric is ``M = L.T @ L``."""
        check_is_fitted(self)
        return self._scaling.to_raw(self._metric.map)

    def get_mahalanobis_matrix(self) -> Array:
        """Return M in the units of the raw features."""
        L = self.components_
        require_memory(L.shape[1] ** 2, f"A matrix of {L.shape[1]:,} features", "Use components_")
        return L.T @ L

    def transform(self, X: Any) -> Array:
        """Return ``X @ components_.T``, where Euclidean distance is the learned distance."""
        L = self.components_
        X = read_features(self, X, reset=False, accept_sparse=self._accepts_sparse)
        with threads(self.n_jobs):
            return matmul(X, L.T)


class LocalMaps(Measuring):
    """For a learner whose metric is a `LocalMetric`."""

    _metric: LocalMetric

    @property
    def local_components_(self) -> Array:
        """The maps in the units of the raw features, of shape (n_maps, r, d)."""
        check_is_fitted(self)
        return self._scaling.to_raw(self._metric.maps)

    def assign_metrics(self, X: Any = None) -> Array:
        """Return which of `local_components_` each row of `X`, or each training row, takes."""
        with threads(self.n_jobs):
            if X is not None:
                Z = self._scaled(X)
                return self._metric.assign(Z)
            gallery = self._searched()
            owner = self._metric.assign(gallery.points) if gallery.owner is None else gallery.owner
            return owner[gallery.user_order]
