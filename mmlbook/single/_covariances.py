"""What the closed forms share: they see the data only through two covariances of differences."""

from collections.abc import Callable

import numpy as np

from ..core.classifier import MetricClassifier
from ..core.constraints import pair_covariances
from ..core.linalg import class_covariances, row_space
from ..core.metrics import LinearMetric, Metric
from ..inputs.reading import column_names
from ..inputs.warning import warn
from ..kernels.dense import matmul
from ..kernels.types import Array

#: From rows to the covariances of their matched and mismatched differences.
Covariances = Callable[[Array], tuple[Array, Array]]


class CovarianceLearner(MetricClassifier):
    """A map computed from the mean of ``v v^T`` over matched pairs and over mismatched pairs."""

    _metric_kind = LinearMetric
    #: Whether the map ignores what lies outside the span of the training rows.
    _stays_in_span = True

    def _solve(self, matched: Array, mismatched: Array, d: int) -> Array:
        """Return the map, best rows first. The covariances may be of a subspace of `d` features."""
        raise NotImplementedError

    def _floats_needed(self, n: int, d: int) -> float:
        return 10.0 * (min(n, d) if self._stays_in_span else d) ** 2

    def _learn(self, Z: Array, y: Array) -> Metric:
        return self._from_covariances(Z, lambda X: class_covariances(X, y))

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        return self._from_covariances(Z, lambda X: pair_covariances(X, pairs, same))

    def _from_covariances(self, Z: Array, covariances: Covariances) -> Metric:
        n, d = Z.shape
        rank = self._rank(d)
        if d > n and self._stays_in_span:
            coordinates, mix = row_space(Z)
            L = matmul(self._solve(*covariances(coordinates), d)[:rank] @ mix, Z)
        else:
            L = self._solve(*covariances(Z), d)[:rank]
        if not self.standardize:
            self._warn_if_drowned(Z, covariances)
        return self._linear(L)

    def _warn_if_drowned(self, Z: Array, covariances: Covariances) -> None:
        """Warn if a column far smaller than the largest tells the classes apart best."""
        sizes = Z.std(axis=0)
        small = sizes < 0.01 * sizes.max()
        if not small.any():
            return
        blocks = (covariances(Z[:, a : a + 64]) for a in range(0, len(sizes), 64))
        near, far = np.hstack([[matrix.diagonal() for matrix in pair] for pair in blocks])
        ratios = far / (near + 1e-9 * far + 1e-300)
        best = np.flatnonzero(small)[ratios[small].argmax()]
        drowned = sizes[best] ** 2 < 10 * self._ridge_size(float(np.mean(sizes**2)))
        if drowned and ratios[best] > max(1.2, 0.5 + ratios[~small].max() / 2):
            name = column_names(self)[self._scaling.columns[best]]
            warn(
                f"Column {name!r} tells the classes apart, but is so small that the ridge of "
                f"{type(self).__name__} drowns it. Set standardize=True.",
            )

    def _ridge_size(self, variance: float) -> float:
        """Return about what the ridge adds to the diagonal, for features of this mean variance."""
        return self.ridge * variance


def with_ridge(matched: Array, mismatched: Array, ridge: float, d: int) -> tuple[Array, Array]:
    """Add `ridge` times the matched pairs' mean variance to both diagonals."""
    total = max(np.trace(matched), 1e-6 * np.trace(mismatched))  # Matched rows may be equal.
    shift = ridge * total / d * np.eye(len(matched))
    return matched + shift, mismatched + shift
