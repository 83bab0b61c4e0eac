"""A learner that learns nothing: a metric of your own, or the Euclidean one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..core.classifier import Unsupervised
from ..core.metrics import EmbeddedMetric, LinearMetric, Metric
from ..core.starts import root_of
from ..inputs.parameters import ARRAY, NONE, require_memory
from ..inputs.rows import sort_rows
from ..inputs.scaling import Scaling, Training
from ..kernels.types import Array


@dataclass(eq=False, repr=False)
class Mahalanobis(Unsupervised):
    """A fixed metric, with the methods and the tie rules of every learner.

    With no `matrix` it is Euclidean distance after scaling: the baseline that a learned metric
    has to beat. `fit` only takes in the rows to search, and needs labels only for `predict`.

    Parameters
    ----------
    matrix : array of shape (d, d), optional
        A positive semidefinite M, in the units of the raw features. The squared length of a
        difference v is ``v @ M @ v``.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        With no `matrix`, scale each feature to unit variance first.
    n_jobs : int, optional
        Threads. The result does not depend on them.

    Examples
    --------
    >>> from mmlbook import Mahalanobis
    >>> model = Mahalanobis([[9, 0], [0, 16]]).fit([[0, 0], [1, 1]])
    >>> model.pairwise_distances([[0, 0]]).round(3)
    array([[0., 5.]])
    """

    _metric_kind = LinearMetric

    matrix: Any = None

    _rules = {"matrix": ARRAY | NONE}

    def _floats_needed(self, n: int, d: int) -> float:
        return 0.0

    def _fit_scaling(self, X: Array, weights: Array | None = None) -> Training:
        if self.matrix is None and self.standardize:
            return super()._fit_scaling(X, weights)
        n, d = X.shape  # A column that is constant here still counts.
        rows, _ = sort_rows(X, steady=True)
        centre = X[rows[n // 2]].astype(float)
        self._scaling = Scaling(d, np.arange(d), centre, np.ones(d))
        Z = self._scaling.apply(X, rows)
        return Training(Z, Z, rows)

    def _learn(self, Z: Array, y: Array | None) -> Metric:
        if self.matrix is None:
            return EmbeddedMetric()  # Wide data has no room for an identity matrix.
        return LinearMetric(root_of(self.matrix, self.n_features_in_, "matrix"))

    @property
    def _n_features_out(self) -> int:
        return self.n_features_in_

    @property
    def _feature_weights(self) -> Array:
        """The diagonal of the map, when there is no `matrix`."""
        return self._scaling.to_raw(np.ones(1))

    @property
    def components_(self) -> Array:
        """The map L in the units of the raw features; the metric is ``M = L.T @ L``."""
        check_is_fitted(self)
        if isinstance(self._metric, LinearMetric):
            return super().components_
        require_memory(self.n_features_in_**2, "A matrix of so many features", "Use transform")
        return np.diag(self._feature_weights)

    def transform(self, X: Any) -> Array:
        """Return ``X @ components_.T``, where Euclidean distance is this model's distance."""
        check_is_fitted(self)
        if isinstance(self._metric, LinearMetric):
            return np.asarray(super().transform(X))
        return self._read_query(X) * self._feature_weights
