"""Pairs, triplets and quadruplets: the user's own, or drawn from class labels.

`Constraints` lists them one by one. `Triplets` groups them by their anchor, which saves measuring
the same pair many times.
"""

from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.utils import check_random_state

from ..inputs.parts import cached
from ..inputs.rows import distinct_rows, first_equal_rows
from ..inputs.scaling import Training
from ..kernels.pairs import PairList
from ..kernels.search import Index, is_bulky, nearest_by_products
from ..kernels.triplets import triplet_hinge
from ..kernels.types import Array, Seed
from .linalg import class_runs, require_matches


def row_tuples(*columns: Array) -> Array:
    """Broadcast arrays of row numbers against each other; return a row for each combination."""
    return np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, len(columns))


def as_quadruplets(rows: Array) -> Array:
    """Write triplets as (anchor, nearer, anchor, farther), and leave quadruplets as they are."""
    return rows[:, [0, 1, 0, 2]] if rows.shape[1] == 3 else rows


def sorted_pairs(training: Training, pairs: Array, same: Array) -> tuple[Array, Array]:
    """Turn the user's pairs into sorted pairs of sorted rows, without those of equal points."""
    _, point = distinct_rows(training.Z)
    pairs = np.sort(np.argsort(training.rows)[pairs], axis=1)
    first, second = pairs.T
    order = np.lexsort((same, second, first))
    unequal = point[first] != point[second]
    keep = order[unequal[order]]
    same = same[keep]
    if same.all() or not same.any():
        raise ValueError("Both matched and mismatched pairs of unequal points are needed.")
    return pairs[keep], same


def sorted_comparisons(X: Any, training: Training, rows: Array) -> tuple[Array, Array]:
    """Turn the user's triplets or quadruplets into sorted quadruplets of sorted rows.

    Copies of a row of `X` become one row, and a comparison whose farther pair is then one row is
    left out. Also returns which were kept.
    """
    rows = first_equal_rows(X)[as_quadruplets(rows)]
    rows = np.argsort(training.rows)[rows]
    keep = np.lexsort(rows.T[::-1])
    keep = keep[rows[keep, 2] != rows[keep, 3]]
    if not len(keep):
        raise ValueError("In every comparison, the pair that should be farther has equal points.")
    return rows[keep], keep


def pair_covariances(X: Array, pairs: Array, same: Array) -> tuple[Array, Array]:
    """Return the mean of ``v v^T`` over the matched pairs, and over the mismatched ones."""
    listed = PairList(X, *pairs.T)
    return listed.scatter(same / same.sum()), listed.scatter(~same / (~same).sum())


def class_neighbours(Z: Array, y: Array, k_same: int, k_other: int) -> tuple[Array, Array]:
    """Return each row's nearest rows of its own class and of other classes, by Euclidean distance.

    The shapes are (n, `k_same`) and (n, `k_other`). No row is its own neighbour, and a list
    ends in -1 where there are too few rows to fill it.
    """
    index = None if is_bulky(Z) else Index(Z)

    def search(k: int, same: bool) -> Array:
        if not k:
            return np.empty((len(y), 0), np.int64)
        if index is None:
            return nearest_by_products(Z, k, y, same)
        _, found = index.nearest(Z, k, own=True, labels=y, same=same)
        return found

    return search(k_same, True), search(k_other, False)


def chains(pairs: Array, n: int) -> Array:
    """Number `n` rows, with one number for those that a chain of `pairs` links."""
    links = coo_array((np.ones(len(pairs)), pairs.T), shape=(n, n))
    _, labels = connected_components(links, directed=False)
    return labels


def random_partners(runs: Array, places: Array, draws: Array, same: bool = True) -> Array:
    """Return for each of `places` another place in its class, or one in another class.

    Places count the rows as `class_runs` sorts them, and `draws` are uniform from 0 to 1. The one
    row of a class is its own partner.
    """
    first, stop = runs.T[:, places]
    size = stop - first
    if same:
        skipped = (draws * (size - 1)).astype(int)
        return first + (places - first + 1 + skipped) % size
    n = len(runs)
    skipped = (draws * (n - size)).astype(int)
    return (stop + skipped) % n


def class_pairs(
    Z: Array, y: Array, partners: str, k: int, random_state: Seed = 0
) -> tuple[Array, Array]:
    """Pair each row with `k` rows of its class and `k` of others; return pairs and which match.

    The `partners` are the "nearest" or "random" ones. Drawing pairs uniformly instead would find
    hardly a match among thousands of small classes.
    """
    require_matches(y)
    n = len(y)
    if partners == "nearest":
        k = min(k, n)
        ends = np.hstack(class_neighbours(Z, y, k, k))
    else:
        for_same, for_other = check_random_state(random_state).random_sample((2, n, k))
        order, runs = class_runs(y)
        places = np.argsort(order)[:, None]
        matched = random_partners(runs, places, for_same)
        mismatched = random_partners(runs, places, for_other, same=False)
        ends = order[np.hstack([matched, mismatched])]
    rows, places = np.nonzero((ends >= 0) & (ends != np.arange(n)[:, None]))
    others = ends[rows, places]
    return np.column_stack([rows, others]), y[rows] == y[others]


def random_pairs(y: Array, count: int, random_state: Seed) -> tuple[Array, Array]:
    """Draw `count` random rows a partner of their own class, and as many a partner of another."""
    require_matches(y)
    order, runs = class_runs(y)
    rng = check_random_state(random_state)
    i = rng.choice(np.flatnonzero(np.diff(runs) > 1), count)
    k = rng.randint(len(y), size=count)
    j = random_partners(runs, i, rng.random_sample(count))
    l = random_partners(runs, k, rng.random_sample(count), same=False)
    pairs = np.block([[i, k], [j, l]]).T.copy()
    return order[pairs], np.arange(2 * count) < count


class Constraints:
    """Constraints on the rows of `X`, each a signed sum of one or two squared distances.

    The margin of constraint t is ``offsets[t] - sum_a signs[t, a] D(ends[t, a])``. Above 1 it is
    met with room to spare, and below -1 it is violated.

    Attributes
    ----------
    X : array of shape (n, d)
    ends : int array of shape (m, 1 or 2, 2)
    signs : array of shape (m, 1 or 2)
        +1 for a distance that should be short, -1 for one that should be long.
    offsets : array of shape (m,)
    holders : int array of shape (m, 1 or 2)
        The rows that each constraint belongs to when they choose a metric.
    """

    def __init__(self, X: Array, ends: Array, signs: Array, offsets: Array, holders: Array) -> None:
        _, point = distinct_rows(X)
        complete = (ends >= 0).all(axis=(1, 2))
        unequal = np.diff(point[ends]).any(axis=(1, 2))
        keep = complete & unequal
        self.X = X
        self.ends = ends[keep]
        self.signs = signs[keep]
        self.offsets = offsets[keep]
        self.holders = holders[keep]

    @classmethod
    def from_pairs(
        cls, X: Array, pairs: Array, same: Array, gamma: float = 2.0, n_holders: int = 2
    ) -> Self:
        """Ask for matched pairs nearer, and mismatched ones farther, than squared distance `gamma`.

        The pair belongs to both ends, or with ``n_holders=1`` to the first. A pair of equal points
        is skipped.
        """
        q = np.where(same, 1.0, -1.0)
        return cls(X, pairs[:, None], q[:, None], q * gamma, pairs[:, :n_holders])

    @classmethod
    def from_quadruplets(cls, X: Array, quadruplets: Array, gamma: float = 2.0) -> Self:
        """Ask for rows a and b of each (a, b, c, d) to be nearer than c and d, by ``gamma / 2``.

        Row a holds the constraint. A triplet is the quadruplet (anchor, nearer, anchor, farther).
        """
        ends = quadruplets.reshape(-1, 2, 2)
        m = len(ends)
        signs = np.tile([1.0, -1.0], (m, 1))
        return cls(X, ends, signs, np.full(m, -gamma / 2), quadruplets[:, :1])

    @classmethod
    def from_labels(
        cls, X: Array, y: Array, k1: int = 3, k2: int = 3, kind: str = "pairs", gamma: float = 2.0
    ) -> Self:
        """Build constraints from each row's nearest `k1` positives and `k2` negatives.

        A positive is of the row's own class and a negative of another; `y` holds integers.

        - ``"pairs"``: each positive is nearer than `gamma`, and each negative farther.
        - ``"triplets"``: each positive is nearer than each negative, by ``gamma / 2``.
        - ``"quadruplets"``: each positive is nearer, by as much, than each negative is to its own
          nearest negative.
        - ``"ranked"``: the r-th positive is nearer, by as much, than the r-th negative. Then the
          row's own class is a majority of its ``2 r - 1`` nearest neighbours.
        """
        n = len(X)
        row = np.arange(n)[:, None]
        if kind == "ranked":
            k = min(k1, k2, n)
            positives, negatives = class_neighbours(X, y, k, k)
            return cls.from_quadruplets(X, row_tuples(row, positives, row, negatives), gamma)
        positives, negatives = class_neighbours(X, y, k1, k2)
        if kind == "pairs":
            pairs = row_tuples(row, np.hstack([positives, negatives]))
            same = np.tile(np.repeat([True, False], [k1, k2]), n)
            return cls.from_pairs(X, pairs, same, gamma, n_holders=1)
        far = row if kind == "triplets" else negatives[negatives, 0]
        columns = row[:, None], positives[:, :, None], far[:, None], negatives[:, None]
        return cls.from_quadruplets(X, row_tuples(*columns), gamma)

    def __len__(self) -> int:
        return len(self.ends)

    @property
    def _pairs(self) -> PairList:
        return cached(self, "pairs", lambda: PairList(self.X, self.ends[..., 0], self.ends[..., 1]))

    @property
    def by_holder(self) -> tuple[Array, Array]:
        """``(starts, held)``: row p holds the constraints ``held[starts[p]:starts[p + 1]]``."""

        def build() -> tuple[Array, Array]:
            rows = self.holders.ravel()
            starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(self.X)))])
            return starts, np.argsort(rows, kind="stable") // self.holders.shape[1]

        return cached(self, "by holder", build)

    def differences(self, which: Array | slice = slice(None)) -> Array:
        """Return the vectors v of the chosen constraints, of shape (m, 1 or 2, d)."""
        points = self.X[self.ends[which]]
        return points[:, :, 0] - points[:, :, 1]

    def signed_lengths(self, L: Array) -> Array:
        """Return every constraint's signed sum of squared distances under the map `L`."""
        return np.einsum("ta,ta->t", self.signs, self._pairs.distances(L))

    def margins(self, L: Array) -> Array:
        """Return every constraint's margin under the map `L`."""
        return self.offsets - self.signed_lengths(L)

    def scatter(self, weights: Array) -> Array:
        """Return the weighted sum of the constraints' signed scatter matrices."""
        return self._pairs.scatter(weights[:, None] * self.signs)


class Triplets:
    """Each anchor with each of its nearest same-class and nearest other-class rows.

    Neighbours are Euclidean and found once. A small class gives as many as it has, and a class
    of one gives no anchor.

    Attributes
    ----------
    anchors : int array of shape (m, 1)
        Of shape (m, 2) for quadruplets, whose two pairs start from different rows.
    ends : int array of shape (m, n_targets + n_impostors)
        Each anchor's targets, then its impostors. The anchor itself fills unused places.
    is_target : bool array of that shape
    counts : int array of shape (m,)
        The number of triplets of each anchor.
    """

    def __init__(self, Z: Array, y: Array, n_targets: int = 3, n_impostors: int = 10) -> None:
        require_matches(y)
        members = np.bincount(y)
        split = min(n_targets, members.max() - 1)
        targets, impostors = class_neighbours(Z, y, split, min(n_impostors, len(y) - 1))
        rows = np.flatnonzero(targets[:, 0] >= 0)
        self._list(rows[:, None], targets[rows], impostors[rows])

    @classmethod
    def from_quadruplets(cls, quadruplets: Array) -> Self:
        """Hold the user's own comparisons (a, b, c, d), where a and b are nearer than c and d."""
        a, b, c, d = np.hsplit(quadruplets, 4)
        listed = cls.__new__(cls)
        listed._list(a if np.array_equal(a, c) else np.hstack([a, c]), b, d)
        return listed

    def _list(self, anchors: Array, targets: Array, impostors: Array) -> None:
        ends = np.hstack([targets, impostors])
        m, width = ends.shape
        present = ends >= 0
        self._split = targets.shape[1]
        self.anchors = anchors
        self.ends = np.where(present, ends, anchors)
        self.is_target = present & (np.arange(width) < self._split)
        self._sizes = np.column_stack([(part >= 0).sum(axis=1) for part in (targets, impostors)])
        self.counts = self._sizes.prod(axis=1)
        self._equal = np.full(m, 1 / self.counts.sum())

    def covariances(self, X: Array) -> tuple[Array, Array]:
        """Return the mean of ``v v^T`` from anchors to targets, and to impostors."""
        return pair_covariances(X, row_tuples(self.anchors, self.ends), self.is_target.ravel())

    def hinge(
        self, D: Array, weights: Array | None = None, rows: slice = slice(None)
    ) -> tuple[float, Array]:
        """Return the mean of ``h(1 + D_ij - D_il)``, and its slopes W in the shape of `D`.

        `D` holds the squared distances from ``anchors[rows]`` to ``ends[rows]``, and h is the
        hinge rounded over (0, 0.1). `weights`, one per anchor, replace the mean's equal ones.
        """
        weights = self._equal if weights is None else weights
        W = np.zeros(D.shape)
        return triplet_hinge(D, self._split, self._sizes[rows], weights[rows], W), W
