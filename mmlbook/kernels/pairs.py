"""Distances and scatter matrices over a list of pairs.

For weights ``w_t = df/dD_t`` the gradient of a loss is ``2 L sum_t w_t v_t v_t^T``. Each point
is embedded once per map, so that a pair costs O(r) here and not O(r d).
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

from .blocks import map_blocks, run_blocks
from .dense import centred_image, low_rank, matmul
from .jit import jit, jit_simd
from .types import Array

_PAIRS_PER_BLOCK = 2**16


@jit_simd
def _lengths(Z: Array, first: Array, second: Array, out: Array) -> None:
    _, r = Z.shape
    for t in range(len(out)):
        i = first[t]
        j = second[t]
        total = 0.0
        for f in range(r):
            step = Z[i, f] - Z[j, f]
            total += step * step
        out[t] = total


@jit
def _incidence(first: Array, second: Array, starts: Array, other: Array, pair: Array) -> None:
    """List, point by point, the pairs that a point is in and their other ends."""
    for t, (a, b) in enumerate(zip(first, second)):
        for i, j in (a, b), (b, a):
            place = starts[i]
            other[place] = j
            pair[place] = t
            starts[i] += 1


@jit_simd
def _pull(
    X: Array, start: int, lists: tuple[Array, ...], w: Array, scratch: tuple[Array, ...], out: Array
) -> None:
    """Write rows of the graph Laplacian times X: ``sum_j w_ij (x_i - x_j)``.

    `lists` come from `_incidence`. `scratch` has room for one point's pairs, and four more.
    """
    starts, other, pair = lists
    weights, ends = scratch
    n_rows, width = out.shape
    for row in range(n_rows):
        count = 0
        total = 0.0
        for s in range(starts[row], starts[row + 1]):  # Pairs of weight 0 are passed over.
            weight = w[pair[s]]
            weights[count] = weight
            ends[count] = other[s]
            count += weight != 0.0
            total += weight
        for s in range(3):
            weights[count + s] = 0.0
        for f in range(width):
            out[row, f] = total * X[start + row, f]
        for s in range(0, count, 4):  # Four at a time, to write each row less often.
            t, u, v = s + 1, s + 2, s + 3
            a, b, c, d = weights[s], weights[t], weights[u], weights[v]
            i, j, k, m = ends[s], ends[t], ends[u], ends[v]
            for f in range(width):
                out[row, f] -= a * X[i, f] + b * X[j, f] + c * X[k, f] + d * X[m, f]


class PairList:
    """Fixed pairs of rows of `X`, measured again and again under changing maps.

    Parameters
    ----------
    X : array or sparse array of shape (n, d)
        It is copied only if it is dense, and then only by `scatter` or for square maps.
    first, second : int arrays that broadcast to one shape
        The two ends. Distances and weights have this shape too.
    owner : int array that broadcasts to that shape, optional
        Which of `n_maps` maps measures each pair. Maps, scatters and gradients then have a
        leading axis of that length.
    """

    def __init__(
        self, X: Any, first: Array, second: Array, owner: Array | None = None, n_maps: int = 1
    ) -> None:
        self.shape = np.broadcast_shapes(first.shape, second.shape)
        self._several = owner is not None
        self._n_maps = n_maps
        n, d = X.shape
        # A slot is a point under one map. Slots are numbered map by map.
        base = 0 if owner is None else owner.astype(np.uint32) * n
        ends = (base + end.astype(np.uint32) for end in (first, second))
        keys = [np.broadcast_to(end, self.shape).ravel() for end in ends]
        degree: Any = sum(np.bincount(key, minlength=n_maps * n) for key in keys)
        slots = np.flatnonzero(degree)
        number = np.cumsum(degree > 0, dtype=np.uint32) - 1
        self._first, self._second = (number[key] for key in keys)
        self._n_pairs = len(self._first)
        self._X = X
        self._rows = slots % n
        self._copy: Array | None = None
        self._starts = np.concatenate([[0], np.cumsum(degree[slots])])
        self._most_pairs = degree.max(initial=0)
        self._other, self._pair = np.empty((2, 2 * self._n_pairs), np.uint32)
        _incidence(self._first, self._second, self._starts.copy(), self._other, self._pair)
        bounds = np.searchsorted(slots, n * np.arange(n_maps + 1)).tolist()
        step = 2048 if issparse(X) else max(16, min(2048, 2**20 // d))
        self._runs: list[tuple[int, int, int]] = []
        for g, (first_slot, stop) in enumerate(pairwise(bounds)):
            starts = range(first_slot, stop, step)
            self._runs += [(g, start, min(start + step, stop)) for start in starts]
        self._n_runs = len(self._runs)
        self._runs_per_block = 1 if self._n_pairs > _PAIRS_PER_BLOCK else self._n_runs + 1

    def _centred(self) -> Array:
        """Return the point of every slot, less the mean."""
        if self._copy is None:
            centre = self._X.mean(axis=0, dtype=float)
            self._copy = np.ascontiguousarray(self._X[self._rows] - centre)
        return self._copy

    def _image(self, maps: Array) -> Array:
        """Return the point of every slot under its map, up to a shift for each map."""
        thin = low_rank(self._X, maps)
        if thin and not self._several:
            return centred_image(self._X, maps)[self._rows]
        maps = maps if self._several else maps[None]
        Z = np.empty((len(self._rows), maps.shape[1]))
        points = self._X if thin else self._centred()

        def embed(a: int, b: int) -> None:
            for g, start, stop in self._runs[a:b]:
                L = maps[g]
                if thin:
                    Z[start:stop] = points[self._rows[start:stop]] @ L.T
                else:
                    np.matmul(points[start:stop], L.T, out=Z[start:stop])

        run_blocks(embed, self._n_runs, 4 * self._runs_per_block)
        return Z

    def _pulls(self, points: Array, w: Array, start: int, stop: int) -> Array:
        """Return ``sum_j w_ij (p_i - p_j)`` for the slots i from `start` to `stop`."""
        out = np.empty((stop - start, points.shape[1]))
        room = self._most_pairs + 4
        lists = self._starts[start : stop + 1], self._other, self._pair
        _pull(points, start, lists, w, (np.empty(room), np.zeros(room, np.uint32)), out)
        return out

    def _sum_by_map(self, term: Callable[[int, int], Array], height: int) -> Array:
        """Add up ``term(start, stop)`` over each map's runs of slots."""

        def terms(a: int, b: int) -> list[tuple[int, Array]]:
            return [(g, term(start, stop)) for g, start, stop in self._runs[a:b]]

        total = np.zeros((self._n_maps, height, self._X.shape[1]))
        per_block = min(self._runs_per_block, 1 + 2**20 // total[0].size)
        for block in map_blocks(terms, self._n_runs, per_block):
            for g, matrix in block:
                total[g] += matrix
        return total if self._several else total[0]

    def distances(self, maps: Array) -> Array:
        """Return the squared length of every pair."""
        Z = self._image(maps)
        out = np.empty(self._n_pairs)

        def measure(a: int, b: int) -> None:
            _lengths(Z, self._first[a:b], self._second[a:b], out[a:b])

        run_blocks(measure, self._n_pairs, _PAIRS_PER_BLOCK)
        return out.reshape(self.shape)

    def scatter(self, weights: Array) -> Array:
        """Return ``S(W) = sum_t w_t v_t v_t^T``, for each map if there are several."""
        w = np.ascontiguousarray(weights, float).reshape(self._n_pairs)
        X = self._centred()
        return self._sum_by_map(lambda a, b: X[a:b].T @ self._pulls(X, w, a, b), X.shape[1])

    def gradient(self, maps: Array, weights: Array) -> Array:
        """Return ``2 L S(W)``, the gradient of a loss whose slopes in D are `weights`."""
        if not low_rank(self._X, maps):
            return 2 * maps @ self.scatter(weights)
        w = np.ascontiguousarray(weights, float).reshape(self._n_pairs)
        Z = self._image(maps)
        n_slots, r = Z.shape
        X, rows = self._X, self._rows
        if self._several:
            return 2 * self._sum_by_map(lambda a, b: self._pulls(Z, w, a, b).T @ X[rows[a:b]], r)
        pulls = np.zeros((X.shape[0], r))

        def fill(a: int, b: int) -> None:
            pulls[rows[a:b]] = self._pulls(Z, w, a, b)

        run_blocks(fill, n_slots, 2048)
        return 2 * matmul(pulls.T, X)
