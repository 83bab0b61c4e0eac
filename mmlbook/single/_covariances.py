"""What the closed forms share: they see the data only through two covariances of differences."""

from collections.abc import Callable

import numpy as np

from ..core.base import LearnsFromPairs, MetricClassifier
from ..core.geometry import LinearMap
from ..core.linalg import class_covariances, row_space
from ..core.types import Array
from ..kernels.pairs import PairList


class CovarianceLearner(LinearMap, LearnsFromPairs, MetricClassifier):
    """A map computed from the mean of ``v v^T`` over matched pairs and over mismatched pairs."""

    #: Whether the map ignores what lies outside the span of the training rows.
    _stays_in_span = True

    def _solve(self, matched: Array, mismatched: Array, d: int) -> Array:
        """Return the map, best rows first. The covariances may be of a subspace of `d` features."""
        raise NotImplementedError

    def _floats_needed(self, n: int, d: int) -> float:
        return 10.0 * (min(n, d) if self._stays_in_span else d) ** 2

    def _learn(self, Z: Array, covariances: Callable[[Array], tuple[Array, Array]]) -> None:
        n, d = Z.shape
        rows = self._n_rows(d)
        if d > n and self._stays_in_span:
            coordinates, mix = row_space(Z)
            self._map = self._solve(*covariances(coordinates), d)[:rows] @ mix @ Z
        else:
            self._map = self._solve(*covariances(Z), d)[:rows]

    def _fit(self, Z: Array, y: Array) -> None:
        self._learn(Z, lambda X: class_covariances(X, y))

    def _fit_pairs(self, Z: Array, pairs: Array, same: Array) -> None:
        def covariances(X: Array) -> tuple[Array, Array]:
            listed = PairList(X, pairs[:, 0], pairs[:, 1])
            return listed.scatter(same / same.sum()), listed.scatter(~same / (~same).sum())

        self._learn(Z, covariances)


def with_ridge(matched: Array, mismatched: Array, ridge: float, d: int) -> tuple[Array, Array]:
    """Add `ridge` times the matched pairs' mean variance to both diagonals."""
    total = max(np.trace(matched), 1e-6 * np.trace(mismatched))  # Matched rows may be equal.
    shift = ridge * total / d * np.eye(len(matched))
    return matched + shift, mismatched + shift
