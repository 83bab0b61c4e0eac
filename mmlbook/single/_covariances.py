"""What the closed forms share: they see the data only through two covariances of differences."""

from collections.abc import Callable

import numpy as np

from ..core.classifier import MetricClassifier
from ..core.constraints import chains, pair_covariances
from ..core.linalg import class_covariances, row_space
from ..core.metrics import LinearMetric, Metric
from ..kernels.dense import matmul
from ..kernels.types import Array

#: From rows to the covariances of their matched and mismatched differences.
Covariances = Callable[[Array], tuple[Array, Array]]


class CovarianceLearner(MetricClassifier):
    """A map computed from the mean of ``v v^T`` over matched pairs and over mismatched pairs."""

    _metric_kind = LinearMetric
    #: Whether the map ignores what lies outside the span of the training rows.
    _stays_in_span = True
    #: Whether the ridge is in units of the mean variance.
    _ridge_is_relative = True

    def _solve(self, matched: Array, mismatched: Array, ridge: float, d: int) -> Array:
        """Return the map, best rows first. The covariances may be of a subspace of `d` features."""
        raise NotImplementedError

    def _floats_needed(self, n: int, d: int) -> float:
        return 10.0 * (min(n, d) if self._stays_in_span else d) ** 2

    def _learn(self, Z: Array, y: Array) -> Metric:
        return self._from_covariances(Z, y, lambda X: class_covariances(X, y))

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        groups = chains(pairs[same], len(Z))
        return self._from_covariances(Z, groups, lambda X: pair_covariances(X, pairs, same))

    def _from_covariances(self, Z: Array, groups: Array, covariances: Covariances) -> Metric:
        """Learn from rows that match where their `groups` are equal."""
        n, d = Z.shape
        rank = self._rank(d)
        ridge = self._ridge(Z, groups)
        factors = np.ones(d) if self.standardize else self._column_factors(Z, ridge)
        Z = Z * factors if (factors != 1).any() else Z
        in_span = d > n and self._stays_in_span
        coordinates, mix = row_space(Z) if in_span else (Z, None)
        L = self._solve(*covariances(coordinates), ridge, d)[:rank]
        if in_span:
            L = matmul(L @ mix, Z)
        return self._linear(L * factors)

    def _ridge(self, Z: Array, groups: Array) -> float:
        return self.ridge

    def _column_factors(self, Z: Array, ridge: float) -> Array:
        """Return factors that scale up each column whose variance is small beside the ridge.

        With few rows for each feature, as in a descriptor, suppressing small columns is the ridge's
        job. So a column must then be smaller still, to be taken for one in other units. Small
        columns that are a minority, yet so many that they could fit any rows, are left alone: they
        are a descriptor's unused part, as the colours of grey images are, and hold only rounding.
        """
        n, d = Z.shape
        variances = np.einsum("ij,ij->j", Z, Z) / n
        factors = np.sqrt(variances.max() / variances)
        small = variances < 10 * ridge * (variances.mean() if self._ridge_is_relative else 1)
        small &= factors > max(10, 300 * d / n)
        return np.where(small & (not n < 2 * small.sum() < d), factors, 1.0)


def with_ridge(matched: Array, mismatched: Array, ridge: float, d: int) -> tuple[Array, Array]:
    """Add `ridge` times the matched pairs' mean variance to both diagonals."""
    total = max(np.trace(matched), 1e-6 * np.trace(mismatched))  # Matched rows may be equal.
    shift = ridge * total / d * np.eye(len(matched))
    return matched + shift, mismatched + shift
