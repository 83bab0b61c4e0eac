"""What MML-LMF learns from: labels, pairs or comparisons, and how to hold some of them out."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from ...core.constraints import Constraints, as_quadruplets, pair_covariances
from ...core.linalg import class_covariances
from ...core.metrics import ReferenceMetric
from ...core.pipelines import rows_in
from ...core.vote import vote
from ...inputs.judgements import read_rows
from ...kernels.pairs import PairList
from ...kernels.search import Index
from ...kernels.types import Array

_RANKS = 10  # That count in the score of a search among held-out people.


def listed_constraints(Z: Array, y: Array, rows: Array, gamma: float) -> Constraints:
    """Return the pairs, triplets or quadruplets of `rows`, which a user's function gave."""
    if rows.shape[1:] not in ((2,), (3,), (4,)):
        raise ValueError(f"constraints must return rows of 2, 3 or 4 numbers, not {rows.shape}.")
    m, width = rows.shape
    rows = read_rows(rows, len(Z), width, "constraints") if m else rows.astype(int)
    if width > 2:
        return Constraints.from_quadruplets(Z, as_quadruplets(rows), gamma)
    first, second = y[rows.T]
    return Constraints.from_pairs(Z, rows, first == second, gamma, n_holders=1)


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
        return replace(self, Z=self.Z[cases], y=self.y[cases])

    def constraints(self, model: Any, Z: Array, L: Array | None) -> Constraints:
        """Return the model's constraints on `Z`, our rows under the prior, chosen under `L`."""
        kind = model.constraints
        mapped = Z if L is None else Z @ L.T
        if callable(kind):
            rows = np.asarray(kind(mapped.copy(), self.y.copy()))
            return listed_constraints(Z, self.y, rows, model.gamma)
        c = Constraints.from_labels(mapped, self.y, model.k1, model.k2, kind, model.gamma)
        return c if L is None else Constraints(Z, c.ends, c.signs, c.offsets, c.holders)

    def covariances(self) -> tuple[Array, Array]:
        """Return the mean of ``v v^T`` over what should be near, and over what should be far."""
        if not 1 < len(np.unique(self.y)) < len(self.y):
            return self._equal_covariances()
        return class_covariances(self.Z, self.y)

    def _equal_covariances(self) -> tuple[Array, Array]:
        """Prefer no direction, since one kind of pair is missing."""
        _, d = self.Z.shape
        identity = np.eye(d)
        return identity, identity

    def fit(self, learner: Any, X: Array) -> Any:
        """Fit another learner to the same cases, with `X` for our rows."""
        return learner.fit(X, self.y)

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        """Score each case, from 0 to 1, under a metric that was fitted without it."""
        index = Index(metric.anchors, metric.maps, metric.owner)
        _, found = index.nearest(self.Z, min(n_neighbors, len(y_train)))
        return vote(y_train[found], y_train.max() + 1).argmax(axis=1) == self.y


class People(Labels):
    """Classes that are identities. A case is a whole person, sought among the other cases."""

    def strata(self) -> Array:
        return np.zeros(self.y.max() + 1)

    def subset(self, cases: Array) -> Self:
        return super().subset(np.isin(self.y, cases))

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        index = Index(self.Z, metric.maps, metric.assign(self.Z))
        k = min(_RANKS, len(self.y) - 1)
        _, found = index.nearest(self.Z, k, own=True)
        weights = 1 / np.arange(1, k + 1)
        return (self.y[found] == self.y[:, None]) @ weights / weights.sum()


@dataclass
class Pairs(Labels):
    """A case is two `rows`, and `y` says whether they match."""

    rows: Array

    def subset(self, cases: Array) -> Self:
        Z, rows = rows_in(self.Z, self.rows[cases])
        return replace(self, Z=Z, y=self.y[cases], rows=rows)

    def constraints(self, model: Any, Z: Array, L: Array | None) -> Constraints:
        return Constraints.from_pairs(Z, self.rows, self.y, model.gamma)

    def covariances(self) -> tuple[Array, Array]:
        if self.y.all() or not self.y.any():
            return self._equal_covariances()
        return pair_covariances(self.Z, self.rows, self.y)

    def fit(self, learner: Any, X: Array) -> Any:
        return learner.fit_pairs(X, self.rows, self.y)

    def _distances(self, metric: ReferenceMetric, first: Array, second: Array) -> Array:
        owner = metric.assign(self.Z)[second]
        return PairList(self.Z, first, second, owner, len(metric.maps)).distances(metric.maps)

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        """Return, for each pair, the share of the other kind that it is ranked correctly with."""
        D = np.sqrt(self._distances(metric, self.rows, self.rows[:, ::-1])).sum(axis=1)
        below = rankdata(D)
        for kind in (self.y, ~self.y):
            of_other_kind = below[kind] - rankdata(D[kind])
            below[kind] = of_other_kind / max((~kind).sum(), 1)
        return np.where(self.y, 1 - below, below)


class Comparisons(Pairs):
    """A case is four `rows`, of which the first two should be the nearer pair."""

    def constraints(self, model: Any, Z: Array, L: Array | None) -> Constraints:
        return Constraints.from_quadruplets(Z, self.rows, model.gamma)

    def covariances(self) -> tuple[Array, Array]:
        is_nearer = np.tile([True, False], len(self.y))
        return pair_covariances(self.Z, self.rows.reshape(-1, 2), is_nearer)

    def fit(self, learner: Any, X: Array) -> Any:
        return learner.fit_quadruplets(X, self.rows)

    def score(self, metric: ReferenceMetric, y_train: Array, n_neighbors: int) -> Array:
        near, far = self._distances(metric, self.rows[:, [0, 2]], self.rows[:, [1, 3]]).T
        return near < far
