"""What MML-LMF learns from: labels, pairs or comparisons, and how to hold some of them out."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from ...core.constraints import Constraints, pair_covariances
from ...core.linalg import class_covariances
from ...core.metrics import ReferenceMetric
from ...core.vote import vote
from ...kernels.pairs import PairList
from ...kernels.search import Index
from ...kernels.types import Array
from .selection import listed_constraints, ranked_triplets

_RANKS = 10  # That count in the score of a search among held-out people.


@dataclass
class Labels:
    """Scaled rows `Z` and their classes `y`. A case is a row, scored by its vote."""

    Z: Array
    y: Array

    def strata(self) -> Array:
        """Return a number for each case, by which folds are balanced."""
        return self.y

    def subset(self, cases: Array) -> Self:
        """Return these cases, with only the rows that they use."""
        return type(self)(self.Z[cases], self.y[cases])

    def constraints(self, model: Any, Z: Array, L: Array | None) -> Constraints:
        """Return the model's constraints on `Z`, our rows under the prior, chosen under `L`."""
        kind, mapped = model.constraints, Z if L is None else Z @ L.T
        if callable(kind):
            rows = np.asarray(kind(mapped.copy(), self.y.copy()))
            return listed_constraints(Z, self.y, rows, model.gamma)
        if kind == "ranked":
            c = ranked_triplets(mapped, self.y, min(model.k1, model.k2, len(Z)), model.gamma)
        else:
            c = Constraints.from_labels(mapped, self.y, model.k1, model.k2, kind, model.gamma)
        return c if L is None else Constraints(Z, c.ends, c.signs, c.offsets, c.holders)

    def covariances(self) -> tuple[Array, Array]:
        """Return the mean of ``v v^T`` over what should be near, and over what should be far."""
        if not 1 < len(np.unique(self.y)) < len(self.y):  # One kind is missing: prefer no axis.
            return (np.eye(self.Z.shape[1]),) * 2
        return class_covariances(self.Z, self.y)

    def fit(self, learner: Any, X: Array) -> Any:
        """Fit another learner to the same cases, with `X` for our rows."""
        return learner.fit(X, self.y)

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        """Score each case, from 0 to 1, under a metric that was fitted without it."""
        index = Index(metric.anchors, metric.maps, metric.owner)
        found = index.nearest(self.Z, min(n_neighbors, len(y_train)))[1]
        return vote(y_train[found], y_train.max() + 1).argmax(axis=1) == self.y


class People(Labels):
    """Classes that are identities. A case is a whole person, sought among the other cases."""

    def strata(self) -> Array:
        return np.zeros(self.y.max() + 1)

    def subset(self, cases: Array) -> Self:
        return super().subset(np.flatnonzero(np.isin(self.y, cases)))

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        index = Index(self.Z, metric.maps, metric.assign(self.Z))
        found = index.nearest(self.Z, min(_RANKS, len(self.y) - 1), own=True)[1]
        weights = 1 / np.arange(1, found.shape[1] + 1)
        return (self.y[found] == self.y[:, None]) @ weights / weights.sum()


@dataclass
class Pairs(Labels):
    """A case is two `rows`, and `y` says whether they match."""

    rows: Array

    def subset(self, cases: Array) -> Self:
        used, rows = np.unique(self.rows[cases], return_inverse=True)
        return type(self)(self.Z[used], self.y[cases], rows.reshape(len(cases), -1))

    def constraints(self, model: Any, Z: Array, L: Array | None) -> Constraints:
        return Constraints.from_pairs(Z, self.rows, self.y, model.gamma)

    def covariances(self) -> tuple[Array, Array]:
        if self.y.all() or not self.y.any():
            return (np.eye(self.Z.shape[1]),) * 2
        return pair_covariances(self.Z, self.rows, self.y)

    def fit(self, learner: Any, X: Array) -> Any:
        return learner.fit_pairs(X, self.rows, self.y)

    def _distances(self, metric: ReferenceMetric, first: Array, second: Array) -> Array:
        brings = metric.assign(self.Z)[second]
        return PairList(self.Z, first, second, brings, len(metric.maps)).distances(metric.maps)

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        """Return the share of pairs of the other kind that each pair is ranked right of."""
        D = np.sqrt(self._distances(metric, self.rows, self.rows[:, ::-1])).sum(axis=1)
        below = rankdata(D)
        for kind in (self.y, ~self.y):
            below[kind] = (below[kind] - rankdata(D[kind])) / max((~kind).sum(), 1)
        return np.where(self.y, 1 - below, below)


class Comparisons(Pairs):
    """A case is four `rows`, of which the first two should be the nearer pair."""

    def constraints(self, model: Any, Z: Array, L: Array | None) -> Constraints:
        return Constraints.from_quadruplets(Z, self.rows, model.gamma)

    def covariances(self) -> tuple[Array, Array]:
        return pair_covariances(
            self.Z, self.rows.reshape(-1, 2), np.tile([True, False], len(self.y))
        )

    def fit(self, learner: Any, X: Array) -> Any:
        return learner.fit_quadruplets(X, self.rows)

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        D = self._distances(metric, self.rows[:, [0, 2]], self.rows[:, [1, 3]])
        return D[:, 0] < D[:, 1]
