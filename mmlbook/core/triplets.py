"""Triplets and pairs drawn from class labels, and the margin loss on the triplets."""

import numpy as np
from sklearn.utils import check_random_state

from ..kernels.triplets import triplet_hinge
from .base import MetricLearner
from .linalg import spread, starting_map
from .neighbours import class_neighbours
from .types import Array, Seed


class UnitSpreadLearner(MetricLearner):
    """A learner with a fixed margin. It sees data of spread 1 even when not standardising."""

    def _adopt(self, X: Array, weights: Array | None = None) -> Array:
        Z = super()._adopt(X, weights)
        unit = spread(Z)
        self._scale, self._points = self._scale * unit, Z / unit
        return self._points

    def _axes(self, Z: Array) -> Array:
        """Return the identity, or the leading `n_components` principal axes as rows."""
        wanted = self.n_components or self.n_features_in_
        if wanted > self.n_features_in_:
            raise ValueError(f"n_components={wanted} exceeds the {self.n_features_in_} features.")
        return starting_map(Z, min(wanted, Z.shape[1]))


def _require_a_match(y: Array) -> None:
    if np.bincount(y).max() < 2:
        raise ValueError("Every class has only one sample, so no two rows are known to match.")


class Triplets:
    """Each anchor with each of its nearest same-class and nearest other-class rows.

    Neighbours are Euclidean and found once. A small class gives as many as it has, and a class
    of one gives no anchor.

    Attributes
    ----------
    anchors : int array of shape (m, 1)
    ends : int array of shape (m, n_targets + n_impostors)
        Each anchor's targets, then its impostors. The anchor itself fills unused places.
    is_target : bool array of that shape
    counts : int array of shape (m,)
        The number of triplets of each anchor.
    """

    def __init__(self, Z: Array, y: Array, n_targets: int = 3, n_impostors: int = 10) -> None:
        _require_a_match(y)
        members = np.bincount(y)
        self._split = min(n_targets, int(members.max()) - 1)
        targets, impostors = class_neighbours(Z, y, self._split, min(n_impostors, len(y) - 1))
        rows = np.flatnonzero(targets[:, 0] >= 0)
        self.anchors, ends = rows[:, None], np.hstack([targets, impostors])[rows]
        self.ends = np.where(ends >= 0, ends, self.anchors)
        self.is_target = (ends >= 0) & (np.arange(ends.shape[1]) < self._split)
        self._sizes = np.column_stack([(part[rows] >= 0).sum(1) for part in (targets, impostors)])
        self.counts = self._sizes.prod(axis=1)
        self._equal = np.full(len(rows), 1 / self.counts.sum())

    def hinge(
        self, D: Array, weights: Array | None = None, rows: slice = slice(None)
    ) -> tuple[float, Array]:
        """Return the mean of ``h(1 + D_ij - D_il)``, and its slopes W in the shape of `D`.

        `D` holds the squared distances from ``anchors[rows]`` to ``ends[rows]``, and h is the
        hinge rounded over (0, 0.1). `weights`, one per anchor, replace the mean's equal ones.
        """
        weights = self._equal if weights is None else weights
        return triplet_hinge(D, self._split, self._sizes[rows], weights[rows], 0.1)


def class_pairs(
    Z: Array, y: Array, partners: str, k: int, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Pair each row with `k` rows of its class and `k` of others; return pairs and which match.

    The `partners` are the "nearest" or "random" ones. Drawing pairs uniformly instead would find
    hardly a match among thousands of small classes.
    """
    _require_a_match(y)
    n = len(y)
    if partners == "nearest":
        ends = np.hstack(class_neighbours(Z, y, min(k, n), min(k, n)))
    else:
        draws = check_random_state(random_state).random_sample((2, n, k))
        order, members = np.argsort(y, kind="stable"), np.bincount(y)
        size, first = members[y, None], (np.cumsum(members) - members)[y, None]
        place = np.argsort(order)[:, None] - first
        match = first + (place + 1 + (draws[0] * (size - 1)).astype(int)) % size
        mismatch = (first + size + (draws[1] * (n - size)).astype(int)) % n
        ends = order[np.hstack([match, mismatch])]
    rows, places = np.nonzero((ends >= 0) & (ends != np.arange(n)[:, None]))
    others = ends[rows, places]
    return np.column_stack([rows, others]), y[rows] == y[others]
