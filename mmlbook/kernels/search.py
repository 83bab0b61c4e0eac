"""Exact nearest neighbours, where each reference point may bring its own map.

The points of one map sit in tiles at the leaves of a k-d tree. A query skips a subtree whose
box is farther than its current k-th neighbour. With many features nothing is skipped, and this
is brute force.

Distances are compared after rounding to about ten digits, and ties go to the lower index. So
points that are equally far in exact arithmetic are ordered alike in any units and on any CPU.
"""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .blocks import block_rows, run_blocks, stack_blocks
from .copies import first_copies, next_copies
from .dense import matmul, middle, spaced_rows
from .lanes import LANES
from .tree import aligned, build_forest
from .types import Array
from .walk import select, walk

_ROTATE_FROM = 2048  # Rows from which boxes along the principal axes repay the rotation.
_STACK = 128  # Three entries for each level of a tree.


def empty_neighbours(n: int, k: int) -> tuple[Array, Array]:
    """Return the distances and rows of `k` neighbours of `n` queries, none of them found yet."""
    return np.full((n, k), np.inf), np.full((n, k), -1, np.int64)


def _scratch(r: int) -> tuple[Array, ...]:
    """Return the working arrays of `walk`, for points of `r` features."""
    floats = aligned(2 * r + 4, LANES)
    packet = floats[:r]
    queries = floats[r:-4].reshape(LANES, r)
    sums = floats[-4:-2]
    reach, slack = floats[-2:]
    return packet, queries, sums, reach, slack, np.empty((_STACK, 3), np.int64)


def _in_order(best: Array, found: Array, tiny: float) -> tuple[Array, Array]:
    """Turn heaps into lists of distances and rows, nearest first."""
    rows = np.arange(len(best))[:, None]
    order = np.argsort(best)
    ranked = best[rows, order]
    tied = (ranked[:, 1:] == ranked[:, :-1]).any(axis=1)
    order[tied] = np.lexsort((found[tied], best[tied]))  # Several times slower than argsort.
    return np.maximum(ranked - tiny, 0), found[rows, order]


def _typical(squares: Array) -> float:
    """Return the upper quartile of the positive `squares`: a size that outliers do not set."""
    positive = np.sort(squares[squares > 0])
    n = len(positive)
    return positive[(n - 1) * 3 // 4] if n else 1.0


def _floor(scale: float) -> float:
    """Return a power of two far below `scale`, which the rounding leaves as it is."""
    return 2.0 ** np.floor(np.log2(max(scale, 1e-250)) - 40)


def smallest(D: Array, k: int, scale: float = 1.0) -> tuple[Array, Array]:
    """Return the `k` smallest entries of each row of `D`, of typical size `scale`, and where."""
    best, found = empty_neighbours(len(D), k)
    tiny = _floor(scale)
    select(np.ascontiguousarray(D), tiny, best, found)
    return _in_order(best, found, tiny)


def smallest_unordered(D: Array, k: int) -> tuple[Array, Array]:
    """Do as `smallest`, in no order, but far quicker for a large `k`. This overwrites `D`.

    Distances sort as their bits do. Rounding frees the last 20 bits, and the column goes there,
    so `D` may have 2**20 columns at most.
    """
    tiny, last_bits = _floor(1.0), 2**20
    D += tiny
    keys = D.view(np.int64)
    keys += last_bits // 2
    keys &= -last_bits
    keys |= np.arange(D.shape[1])
    keys.partition(k - 1)
    best = keys[:, :k]
    found = best & (last_bits - 1)
    return (best - found).view(float) - tiny, found


def is_bulky(X: Any) -> bool:
    """Say whether rows are so wide that products serve better than an `Index`, which copies them.

    Not so if they lie far from the origin, where the products cancel.
    """
    _, d = X.shape
    if issparse(X):
        return d > 128
    widest = 1024 if X.dtype == float else 128
    if d <= widest:
        return False
    sample = spaced_rows(X, 64)
    offset = (sample.mean(axis=0) ** 2).sum()
    return bool(offset < 100 * sample.var(axis=0).sum())


def nearest_by_products(X: Any, k: int, labels: Array, same: bool) -> Array:
    """Return the rows that ``Index(X).nearest(X, k, own=True, ...)`` does, with no copy of `X`."""
    n, d = X.shape
    if issparse(X):
        norms = X.astype(float).power(2) @ np.ones(d)
        columns = X.T.tocsr()
    else:
        norms = np.einsum("ij,ij->i", X, X, dtype=float)
        columns = X.T
    scale = _typical(norms)

    def block(a: int, b: int) -> Array:
        sizes = norms[a:b, None] + norms
        D = sizes - 2 * matmul(X[a:b], columns)
        D[1e-12 * sizes > D] = 0  # Equal rows.
        D[(labels[a:b, None] == labels) != same] = np.inf
        np.fill_diagonal(D[:, a:b], np.inf)
        _, found = smallest(D, k, scale)
        return found

    return stack_blocks(block, n, min(256, block_rows(n, 2**21)))


def group_rows(owner: Array) -> list[tuple[int, Array]]:
    """Return each value that occurs in `owner`, in order, with the rows that hold it."""
    order = np.argsort(owner, kind="stable")
    values, starts = np.unique(owner[order], return_index=True)
    return list(zip(values.tolist(), np.split(order, starts[1:])))


class Index:
    """Reference points, each measured by its own map, ready for exact neighbour queries.

    Parameters
    ----------
    X : array or sparse array of shape (n, d)
        Only its image under the maps is kept, in 12 bytes a number.
    maps : array of shape (r, d) or (n_maps, r, d), optional
        The squared distance from x to reference j is ``|maps[owner[j]] (x - X[j])|^2``.
        Euclidean by default.
    owner : int array of shape (n,), optional
        Needed with several maps.
    """

    def __init__(self, X: Any, maps: Array | None = None, owner: Array | None = None) -> None:
        n, d = X.shape
        self._centre = np.zeros(d) if issparse(X) else middle(X)
        if maps is None or owner is None:
            groups = [(0, np.arange(n))]
            maps = np.eye(d) if maps is None and n >= _ROTATE_FROM and d <= 128 else maps
        else:
            groups = sorted(group_rows(owner), key=lambda group: -len(group[1]))
        self._maps = None
        r = d
        if maps is not None:
            r = maps.shape[-2]
            used = [g for g, _ in groups]
            self._maps = maps.reshape(-1, r, d)[used].astype(float)
        points = np.empty((n, r))
        self._first = np.empty(n, np.int64)  # Each point's first copy, which alone is in a tree.
        distinct = []
        for tree, (_, rows) in enumerate(groups):
            self._place(X, rows, tree, points)
            placed = points if len(rows) == n else points[rows]
            self._first[rows] = first = rows[first_copies(placed)]
            distinct.append(rows[first == rows])
        self._tiny = _floor(_typical(np.einsum("ij,ij->i", points, points)))
        self._scale = 2.0**-20 / np.sqrt(self._tiny)  # Brings typical points near 1.
        self._forest = build_forest(points, distinct, self._scale)
        self._next_copy = next_copies(self._first)

    def _embed(self, X: Any, trees: slice = slice(None)) -> Array:
        """Return the rows of `X` under the maps of some trees, of shape (n, n_trees, r)."""
        if self._maps is None:
            rows = X.toarray() if issparse(X) else X
            return np.ascontiguousarray(rows - self._centre)[:, None]
        maps = self._maps[trees]
        n_trees, r, d = maps.shape
        stacked = maps.reshape(-1, d).T
        if issparse(X):  # Centring first would make it dense.
            Z = X @ stacked
            Z -= self._centre @ stacked
        else:
            Z = (X - self._centre) @ stacked
        return np.ascontiguousarray(Z).reshape(-1, n_trees, r)

    def _place(self, X: Any, rows: Array, tree: int, points: Array) -> None:
        """Write the image of a tree's `rows` into `points`, along principal axes if they pay."""

        def image(some: Array) -> Array:
            return self._embed(X[some], slice(tree, tree + 1))[:, 0]

        def fill(a: int, b: int) -> None:
            some = rows[a:b]
            points[some] = image(some)

        n = len(rows)
        if self._maps is not None and n >= _ROTATE_FROM and points.shape[1] <= 128:
            Z = image(rows[:: n // 1024])
            Z -= middle(Z)
            Z /= abs(Z).max(axis=1, keepdims=True) + 1e-300  # No outlier outweighs the rest.
            _, axes = np.linalg.eigh(Z.T @ Z)
            self._maps[tree] = axes.T @ self._maps[tree]
        run_blocks(fill, n, 1024 if issparse(X) else 4 * block_rows(X.shape[1]))

    def closest(self, Q: Any) -> Array:
        """Return the row of the one reference that is nearest to each query."""
        _, found = self.nearest(Q, 1)
        return found[:, 0]

    def nearest(
        self,
        Q: Any,
        k: int,
        *,
        own: bool = False,
        labels: Array | None = None,
        same: bool = True,
    ) -> tuple[Array, Array]:
        """Return the squared distances and rows of each query's `k` nearest references.

        With `own`, `Q` is the reference set itself and no point finds itself; integer `labels`
        then keep only neighbours of the same label, or only those of another. Where fewer than
        `k` qualify, the list ends in infinity and -1.
        """
        n, d = Q.shape
        points, _, members, *_, roots = self._forest
        best, found = empty_neighbours(n, k)
        order = np.arange(n)
        _, r = points.shape
        if own:  # Near points go into one packet.
            place = np.empty(n + 1, np.int64)
            place[members.ravel()] = np.arange(members.size)
            order = np.argsort(place[self._first], kind="stable")
        relation = 0  # As `walk` takes it: any label, 1 for the same, and -1 for another.
        codes = order
        next_copy = self._next_copy
        if labels is not None:
            relation = 1 if same else -1
            codes = labels.astype(np.int64)
            next_copy = next_copies(self._first, codes, k + 1)

        def search(start: int, stop: int) -> None:
            rows = order[start:stop]
            Z = self._embed(Q[rows])
            n_rows = len(rows)
            distances, neighbours = empty_neighbours(n_rows, k)
            own_rows = rows if own else np.full(n_rows, -1)
            rules = next_copy, own_rows, codes, relation
            walk(
                Z, self._forest, rules, self._scale, self._tiny, distances, neighbours, _scratch(r)
            )
            best[rows], found[rows] = _in_order(distances, neighbours, self._tiny)

        if k:
            packets = block_rows(max(d, r * len(roots))) // LANES
            run_blocks(search, n, LANES * min(max(packets, 1), 8))
        return best, found
