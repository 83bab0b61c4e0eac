"""Exact top-k search, fused with its distance blocks.

Reference points sit in tiles of 64 at the leaves of a k-d tree. A query computes its distances
to a whole tile with vector instructions, and skips a subtree whose bounding box is farther than
its current k-th neighbour. With many features nothing is skipped, and this is brute force.

Distances are compared after rounding to about ten digits, and ties go to the lower index. So
points that are equally far in exact arithmetic are ordered alike in any units and on any CPU.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blocks import block_rows, run_blocks
from .jit import jit, jit_simd

Array = NDArray[Any]

_TILE = 64
_ROTATE_FROM = 2048  # Rows from which boxes along the principal axes repay the rotation.


@jit
def _offer(distance: float, index: int, tiny: float, best: Array, found: Array, q: int) -> None:
    """Insert a candidate into row `q` of the sorted lists, if it belongs there."""
    shifted = distance + tiny  # Rounding noise around zero must not order duplicates.
    split = shifted * (2.0**20 + 1.0)
    key = split - (split - shifted)
    place = best.shape[1]
    while place > 0 and (
        key < best[q, place - 1] or (key == best[q, place - 1] and index < found[q, place - 1])
    ):
        if place < best.shape[1]:
            best[q, place] = best[q, place - 1]
            found[q, place] = found[q, place - 1]
        place -= 1
    if place < best.shape[1]:
        best[q, place] = key
        found[q, place] = index


@jit_simd
def _descend(
    Z: Array,
    queries: Array,
    tiles: Array,
    members: Array,
    children: Array,
    boxes: Array,
    skip: Array,
    query_labels: Array,
    labels: Array,
    relation: int,
    tiny: float,
    best: Array,
    found: Array,
) -> None:
    """Update the running neighbours of the given rows of `Z` with the points of one tree."""
    width, last = Z.shape[1], best.shape[1] - 1
    stack, gaps, sums = np.empty(64, np.int64), np.empty(64), np.empty(_TILE)
    for q in queries:
        stack[0], gaps[0], top = 0, 0.0, 1
        while top:
            top -= 1
            node, reach = stack[top], best[q, last] * (1 + 1e-9)
            if gaps[top] > reach:
                continue
            if children[node, 0] >= 0:
                gap0 = gap1 = 0.0
                for f in range(width):
                    out0 = abs(Z[q, f] - boxes[node, 0, f]) - boxes[node, 1, f]
                    out1 = abs(Z[q, f] - boxes[node, 2, f]) - boxes[node, 3, f]
                    gap0 += (out0 + abs(out0)) ** 2
                    gap1 += (out1 + abs(out1)) ** 2
                near = int(gap1 < gap0)
                stack[top], gaps[top] = children[node, 1 - near], max(gap0, gap1) / 4
                stack[top + 1], gaps[top + 1] = children[node, near], min(gap0, gap1) / 4
                top += 2
                continue
            leaf = children[node, 1]
            for j in range(_TILE):
                sums[j] = 0.0
            for f in range(0, width, 4):
                a, b, c, d = Z[q, f], Z[q, f + 1], Z[q, f + 2], Z[q, f + 3]
                for j in range(_TILE):
                    sums[j] += (
                        (a - tiles[leaf, f, j]) ** 2
                        + (b - tiles[leaf, f + 1, j]) ** 2
                        + (c - tiles[leaf, f + 2, j]) ** 2
                        + (d - tiles[leaf, f + 3, j]) ** 2
                    )
            within = 0
            for j in range(_TILE):
                within += sums[j] <= reach
            if not within:
                continue
            for j in range(_TILE):
                if sums[j] <= reach:
                    index = members[leaf, j]
                    if index < 0 or index == skip[q]:
                        continue
                    if relation and (labels[index] == query_labels[q]) != (relation > 0):
                        continue
                    _offer(sums[j], index, tiny, best, found, q)
                    reach = best[q, last] * (1 + 1e-9)


@jit
def _select(D: Array, rows: Array, tiny: float, best: Array, found: Array) -> None:
    for q in range(D.shape[0]):
        for j in range(D.shape[1]):
            if D[q, j] <= best[q, -1] * (1 + 1e-9) and D[q, j] < np.inf:
                _offer(D[q, j], rows[j], tiny, best, found, q)


@jit_simd
def _own_map_distances(Q: Array, Z: Array, owner: Array, D: Array) -> None:
    for q in range(D.shape[0]):
        for j in range(D.shape[1]):
            g, total = owner[j], 0.0
            for f in range(Z.shape[1]):
                total += (Q[q, g, f] - Z[j, f]) ** 2
            D[q, j] = total


def _empty(n: int, k: int) -> tuple[Array, Array]:
    return np.full((n, k), np.inf), np.full((n, k), -1, np.int64)


def _floor(scale: float) -> float:
    """Return a power of two far below `scale`, which the rounding leaves as it is."""
    return float(2.0 ** np.floor(np.log2(max(scale, 1e-250)) - 40))


def smallest(D: Array, k: int, scale: float = 1.0) -> tuple[Array, Array]:
    """Return the `k` smallest entries of each row of `D`, of typical size `scale`, and where."""
    best, found = _empty(len(D), k)
    _select(np.ascontiguousarray(D), np.arange(D.shape[1]), _floor(scale), best, found)
    return np.maximum(best - _floor(scale), 0), found


class _Tree:
    """The points that share one map, embedded by it and cut into tiles."""

    def __init__(self, X: Array, rows: Array, L: Array | None) -> None:
        self.centre, self.map = X.mean(axis=0), L
        Z = self.embed(X)
        if len(X) >= _ROTATE_FROM and Z.shape[1] <= 128:
            L = np.eye(X.shape[1]) if L is None else L
            Z = Z[:, : len(L)]
            self.map = np.linalg.eigh(Z.T @ Z)[1].T @ L
            Z = self.embed(X)
        leaves = -(-len(Z) // _TILE)
        self.tiles = np.full((leaves, Z.shape[1], _TILE), np.inf)
        self.members = np.full((leaves, _TILE), -1, np.int64)
        self.children = np.full((2 * leaves - 1, 2), -1, np.int64)  # A leaf: (-1, its tile).
        self.boxes = np.empty((2 * leaves - 1, 4, Z.shape[1]))  # Both children's centre, radius.
        self._split(np.ascontiguousarray(Z.T), rows, 0, 0)

    def embed(self, X: Array) -> Array:
        Z = X - self.centre if self.map is None else (X - self.centre) @ self.map.T
        padded = np.zeros((len(Z), -(-Z.shape[1] // 4) * 4))
        padded[:, : Z.shape[1]] = Z
        return padded

    def _split(self, T: Array, rows: Array, node: int, leaf: int) -> tuple[Array, Array]:
        """Store the columns of `T` under `node`, from tile `leaf` on; return their extent."""
        if len(rows) <= _TILE:
            self.tiles[leaf, :, : len(rows)], self.members[leaf, : len(rows)] = T, rows
            self.children[node, 1] = leaf
            return T.min(axis=1), T.max(axis=1)
        left = -(-len(rows) // _TILE) // 2
        sample = T[:, :: 1 + len(rows) // 128]
        spread = np.einsum("fj,fj->f", sample, sample) - sample.sum(axis=1) ** 2 / sample.shape[1]
        order = T[spread.argmax()].argpartition(left * _TILE)
        a, b = order[: left * _TILE], order[left * _TILE :]
        self.children[node] = node + 1, node + 2 * left
        low0, high0 = self._split(T.take(a, axis=1), rows[a], node + 1, leaf)
        low1, high1 = self._split(T.take(b, axis=1), rows[b], node + 2 * left, leaf + left)
        self.boxes[node] = high0 + low0, high0 - low0, high1 + low1, high1 - low1
        self.boxes[node] /= 2
        return np.minimum(low0, low1), np.maximum(high0, high1)


class _Loose:
    """The points of all maps that have too few to fill a tile, measured one by one."""

    def __init__(self, X: Array, rows: Array, maps: Array, owner: Array) -> None:
        used, owner = np.unique(owner, return_inverse=True)
        self.rows, self.owner, self.maps = rows, owner.astype(np.uint32), maps[used]
        self.centre, self.points = X.mean(axis=0), np.empty((len(X), maps.shape[1]))
        for g, members in group_rows(owner):
            self.points[members] = (X[members] - self.centre) @ self.maps[g].T

    def distances(self, Q: Array) -> Array:
        D, stacked = np.empty((len(Q), len(self.rows))), self.maps.reshape(-1, Q.shape[1])
        for i in range(0, len(Q), 64):
            Z = ((Q[i : i + 64] - self.centre) @ stacked.T).reshape(-1, *self.maps.shape[:2])
            _own_map_distances(Z, self.points, self.owner, D[i : i + 64])
        return D


class Index:
    """Reference points, each measured by its own map, ready for exact neighbour queries.

    Parameters
    ----------
    X : array of shape (n, d)
    maps : array of shape (r, d) or (n_maps, r, d), optional
        The squared distance from x to reference j is ``|maps[owner[j]] (x - X[j])|^2``.
        Euclidean by default.
    owner : int array of shape (n,), optional
        Needed with several maps.
    """

    def __init__(self, X: Array, maps: Array | None = None, owner: Array | None = None) -> None:
        self._loose = None
        if maps is None or owner is None:
            self._trees = [_Tree(X, np.arange(len(X)), maps)]
        else:
            sizes = np.bincount(owner)
            large, few = np.flatnonzero(sizes >= _TILE), np.flatnonzero(sizes[owner] < _TILE)
            self._trees = [_Tree(X[owner == g], np.flatnonzero(owner == g), maps[g]) for g in large]
            if len(few):
                self._loose = _Loose(X[few], few, maps, owner[few])
        # A median, because one map near a pole may be many times larger than the others.
        typical = 1.0 if maps is None else np.median((maps**2).sum(axis=-2).mean(axis=-1))
        self._tiny = _floor(typical * X[:: 1 + len(X) // 256].var(axis=0).sum())

    def _order(self) -> Array:
        """Return the reference rows in an order that keeps near points together."""
        loose = [] if self._loose is None else [self._loose.rows]
        rows = np.concatenate([tree.members.ravel() for tree in self._trees] + loose)
        return rows[rows >= 0]

    def nearest(
        self,
        Q: Array,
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
        best, found = _empty(len(Q), k)
        order = self._order() if own else np.arange(len(Q))
        relation = 0 if labels is None else 1 if same else -1
        codes = np.zeros(len(Q), np.int64) if labels is None else labels.astype(np.int64)
        centres = np.array([tree.centre for tree in self._trees])
        deep = any(len(tree.tiles) > 1 for tree in self._trees)

        def search(start: int, stop: int) -> None:
            rows = order[start:stop]
            block, lists = Q[rows], _empty(len(rows), k)
            rules = (rows if own else np.full(len(rows), -1), codes[rows], codes, relation)
            visits = [(tree, np.arange(len(rows))) for tree in self._trees]
            if deep and len(visits) > 1:  # The likeliest tree first: its result prunes the rest.
                home = ((centres**2).sum(axis=1) - 2 * block @ centres.T).argmin(axis=1)
                visits = [
                    (tree, np.flatnonzero((home == g) == first))
                    for first in (True, False)
                    for g, tree in enumerate(self._trees)
                ]
            for tree, queries in visits:
                if len(queries):
                    parts = tree.tiles, tree.members, tree.children, tree.boxes
                    _descend(tree.embed(block), queries, *parts, *rules, self._tiny, *lists)
            if self._loose is not None:
                D, others = self._loose.distances(block), self._loose.rows
                if own:
                    D[rows[:, None] == others] = np.inf
                if relation:
                    D[(codes[rows, None] == codes[others]) != same] = np.inf
                _select(D, others, self._tiny, *lists)
            best[rows], found[rows] = np.maximum(lists[0] - self._tiny, 0), lists[1]

        run_blocks(search, len(Q), min(512, block_rows(Q.shape[1])))
        return best, found


def group_rows(owner: Array) -> list[tuple[int, Array]]:
    """Return each value that occurs in `owner`, in order, with the rows that hold it."""
    order = np.argsort(owner, kind="stable")
    values, starts = np.unique(owner[order], return_index=True)
    bounds = pairwise([*starts.tolist(), len(order)])
    return [(value, order[a:b]) for value, (a, b) in zip(values.tolist(), bounds, strict=True)]
