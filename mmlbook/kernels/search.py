"""Exact nearest neighbours, where each reference point may bring its own map.

The points of one map sit in tiles at the leaves of a k-d tree. A query skips a subtree whose
box is farther than its current k-th neighbour. With many features nothing is skipped, and this
is brute force. Equal points are stored once.

Distances are compared after rounding to about ten digits, and ties go to the lower index. So
points that are equally far in exact arithmetic are ordered alike in any units and on any CPU.
"""

from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from .blocks import block_rows, map_blocks, run_blocks
from .dense import matmul, middle
from .lanes import LANES
from .walk import LARGEST, select, walk

Array = NDArray[Any]

_ROTATE_FROM = 2048  # Rows from which boxes along the principal axes repay the rotation.
_STACK = 128  # Three entries for each level of a tree.


def _empty(n: int, k: int) -> tuple[Array, Array]:
    return np.full((n, k), np.inf), np.full((n, k), -1, np.int64)


def _in_order(best: Array, found: Array, tiny: float) -> tuple[Array, Array]:
    """Turn heaps into lists of distances and rows, nearest first."""
    order = np.arange(len(best))[:, None], np.lexsort((found, best))
    return np.maximum(best[order] - tiny, 0), found[order]


def _aligned(*shape: int) -> Array:
    """Return float32 zeros that start on a cache line, where vector loads are fastest."""
    size = prod(shape)
    room = np.zeros(size + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + size].reshape(shape)


def _floor(scale: float) -> float:
    """Return a power of two far below `scale`, which the rounding leaves as it is."""
    return float(2.0 ** np.floor(np.log2(max(scale, 1e-250)) - 40))


def smallest(D: Array, k: int, scale: float = 1.0) -> tuple[Array, Array]:
    """Return the `k` smallest entries of each row of `D`, of typical size `scale`, and where."""
    best, found = _empty(len(D), k)
    select(np.ascontiguousarray(D), _floor(scale), best, found)
    return _in_order(best, found, _floor(scale))


def is_bulky(X: Any) -> bool:
    """Say whether an `Index` without a map would be several times as large as wide rows `X`."""
    return X.shape[1] > 128 and (issparse(X) or X.dtype == np.float32)


def nearest_by_products(X: Any, k: int, labels: Array, same: bool) -> Array:
    """Return the rows that ``Index(X).nearest(X, k, own=True, ...)`` does, with no copy of `X`.

    `X` must be centred or sparse, or the products cancel.
    """
    n = X.shape[0]
    norms = (
        X.astype(float).power(2).sum(1) if issparse(X) else np.einsum("ij,ij->i", X, X, dtype=float)
    )
    norms, columns = np.asarray(norms).ravel(), X.T.tocsr() if issparse(X) else X.T

    def block(a: int, b: int) -> Array:
        sizes = norms[a:b, None] + norms
        D = sizes - 2 * matmul(X[a:b], columns)
        D[1e-12 * sizes > D] = 0  # Equal rows.
        D[(labels[a:b, None] == labels) != same] = np.inf
        D[np.arange(b - a), np.arange(a, b)] = np.inf
        return smallest(D, k, norms.mean())[1]

    return np.vstack(list(map_blocks(block, n, min(256, block_rows(n, 2**21)))))


def group_rows(owner: Array) -> list[tuple[int, Array]]:
    """Return each value that occurs in `owner`, in order, with the rows that hold it."""
    order = np.argsort(owner, kind="stable")
    values, starts = np.unique(owner[order], return_index=True)
    bounds = pairwise([*starts.tolist(), len(order)])
    return [(value, order[a:b]) for value, (a, b) in zip(values.tolist(), bounds, strict=True)]


def _first_copies(Z: Array) -> Array:
    """Return, for each row, the first row that equals it."""
    hashes = np.einsum("ij,j->i", Z, np.sin(np.arange(Z.shape[1]) ** 2 + 1.0))
    order = np.argsort(hashes)
    starts = np.flatnonzero(np.diff(hashes[order], prepend=np.nan) != 0)
    first = np.empty(len(Z), np.int64)
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=len(Z)))
    copies = np.flatnonzero(first != np.arange(len(Z)))
    unlike = copies[(Z[copies] != Z[first[copies]]).any(axis=1)]  # Equal hashes by chance.
    _, index, inverse = np.unique(Z[unlike], return_index=True, return_inverse=True, axis=0)
    first[unlike] = unlike[index][inverse]
    return first


def _next_copies(first: Array, labels: Array | None = None, most: int = 0) -> Array:
    """Link each row to its next copy, or -1. Of each label, only the first `most` are linked."""
    rows = np.flatnonzero(np.bincount(first)[first] > 1)
    if labels is not None:
        rows = rows[np.lexsort((labels[rows], first[rows]))]
        early, late = rows[:-most], rows[most:]
        rows = np.r_[
            rows[:most], late[(first[early] != first[late]) | (labels[early] != labels[late])]
        ]
    rows = rows[np.lexsort((rows, first[rows]))]
    linked = first[rows[:-1]] == first[rows[1:]]
    next_copy = np.full(len(first), -1)
    next_copy[rows[:-1][linked]] = rows[1:][linked]
    return next_copy


def _split(Z: Array, rows: Array, nodes: list[Any], leaves: list[Array]) -> None:
    """Append the tree over these `rows` to `nodes` and `leaves`.

    A node is its range of leaves, its second child (the first comes next), and the feature and
    the row at which it is cut.
    """
    node, first_leaf, fork = len(nodes), len(leaves), (0, 0, 0)
    nodes.append(None)
    if len(rows) <= LANES:
        leaves.append(rows)
    else:
        sample = Z.take(rows[:: 1 + len(rows) // 64], axis=0)
        sample -= sample.sum(axis=0) / len(sample)
        widest = np.einsum("ij,ij->j", sample, sample).argmax()
        half = -(-len(rows) // LANES) // 2 * LANES
        rows = rows[Z[rows, widest].argpartition(half)]
        _split(Z, rows[:half], nodes, leaves)
        fork = len(nodes), widest, rows[half]
        _split(Z, rows[half:], nodes, leaves)
    nodes[node] = first_leaf, len(leaves), *fork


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
        sample = X[:: 1 + n // 256]
        sample = sample.toarray() if issparse(sample) else sample
        self._centre = np.zeros(d) if issparse(X) else middle(sample)
        spreads = ((sample - self._centre) ** 2).sum(axis=1)
        spread = np.median(spreads[spreads > 0]) if spreads.any() else 0.0
        # Medians, because an outlier, or a map near a pole, may dwarf all the others.
        typical = 1.0 if maps is None else np.median((maps**2).sum(axis=-2).mean(axis=-1))
        self._tiny = _floor(typical * spread)
        self._scale = 2.0**-20 / np.sqrt(self._tiny)
        if maps is None or owner is None:
            groups = [(0, np.arange(n))]
            maps = np.eye(d) if maps is None and n >= _ROTATE_FROM and d <= 128 else maps
        else:
            groups = sorted(group_rows(owner), key=lambda group: -len(group[1]))
        self._maps = None
        if maps is not None:
            self._maps = maps.reshape(-1, *maps.shape[-2:])[[g for g, _ in groups]].astype(float)
        points = np.empty((n, d if maps is None else maps.shape[-2]))
        self._first = np.empty(n, np.int64)
        nodes: list[Any] = []
        leaves: list[Array] = []
        roots = []
        for tree, (_, rows) in enumerate(groups):
            self._place(X, rows, tree, points)
            self._first[rows] = rows[_first_copies(points if len(rows) == n else points[rows])]
            roots.append(len(nodes))
            _split(points, rows[self._first[rows] == rows], nodes, leaves)
        self._next_copy = _next_copies(self._first)
        self._forest = points, *self._pack(points, np.array(nodes), leaves), np.array(roots)

    def _embed(self, X: Any, trees: slice = slice(None)) -> Array:
        """Return the rows of `X` under the maps of some trees, of shape (n, n_trees, r)."""
        if self._maps is None:
            return np.ascontiguousarray((X.toarray() if issparse(X) else X) - self._centre)[:, None]
        maps = self._maps[trees]
        stacked = maps.reshape(-1, X.shape[1]).T
        Z = X @ stacked - self._centre @ stacked if issparse(X) else (X - self._centre) @ stacked
        return np.ascontiguousarray(Z).reshape(-1, *maps.shape[:2])

    def _place(self, X: Any, rows: Array, tree: int, points: Array) -> None:
        """Write the image of a tree's `rows` into `points`, along principal axes if they pay."""
        if self._maps is not None and len(rows) >= _ROTATE_FROM and points.shape[1] <= 128:
            Z = self._embed(X[rows[:: len(rows) // 1024]], slice(tree, tree + 1))[:, 0]
            Z = ((Z - middle(Z)) * self._scale).clip(-1e3, 1e3)
            self._maps[tree] = np.linalg.eigh(Z.T @ Z)[1].T @ self._maps[tree]

        def fill(a: int, b: int) -> None:
            points[rows[a:b]] = self._embed(X[rows[a:b]], slice(tree, tree + 1))[:, 0]

        run_blocks(fill, len(rows), 1024 if issparse(X) else 4 * block_rows(X.shape[1]))

    def _pack(self, points: Array, nodes: Array, leaves: list[Array]) -> tuple[Array, ...]:
        """Return the float32 tiles, the rows in them, and the nodes with their cuts and boxes."""
        r, members = points.shape[1], np.full((len(leaves), LANES), -1)
        for leaf, rows in enumerate(leaves):
            members[leaf, : len(rows)] = rows
        padded = np.where(members < 0, members[:, :1], members)
        tiles, extents = _aligned(len(leaves), r, LANES), _aligned(2, len(leaves) + 1, r)

        def screened(values: Array) -> Array:
            return (values * self._scale).clip(-LARGEST, LARGEST).astype(np.float32)

        def fill(a: int, b: int) -> None:
            block = screened(points[padded[a:b].T])
            tiles[a:b] = block.transpose(1, 2, 0)
            extents[:, a:b] = block.min(axis=0), block.max(axis=0)

        run_blocks(fill, len(leaves), 1 + 1024 // r)
        low = np.minimum.reduceat(extents[0], nodes[:, :2].ravel())[::2]
        high = np.maximum.reduceat(extents[1], nodes[:, :2].ravel())[::2]
        cuts = screened(points[nodes[:, 4], nodes[:, 3]])
        return tiles, members, nodes, cuts, np.dstack([low, high])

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
        n, (points, _, members, *_, roots) = Q.shape[0], self._forest
        best, found = _empty(n, k)
        order, r = np.arange(n), points.shape[1]
        if own:  # Near points go into one packet.
            place = np.empty(n + 1, np.int64)
            place[members.ravel()] = np.arange(members.size)
            order = np.argsort(place[self._first], kind="stable")
        relation = 0 if labels is None else 1 if same else -1
        codes = order if labels is None else labels.astype(np.int64)
        next_copy = self._next_copy if labels is None else _next_copies(self._first, codes, k + 1)

        def search(start: int, stop: int) -> None:
            rows = order[start:stop]
            Z, heaps, floats = self._embed(Q[rows]), _empty(len(rows), k), _aligned(r + 2, LANES)
            rules = next_copy, rows if own else np.full(len(rows), -1), codes, relation
            scratch = floats[:r], floats[r], floats[r + 1], np.empty((_STACK, 3), np.int64)
            walk(Z, self._forest, rules, self._scale, self._tiny, *heaps, scratch)
            best[rows], found[rows] = _in_order(*heaps, self._tiny)

        if k:
            packets = block_rows(max(Q.shape[1], r * len(roots))) // LANES
            run_blocks(search, n, LANES * min(max(packets, 1), 8))
        return best, found
