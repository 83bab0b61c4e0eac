"""Distances and scatter matrices over a list of pairs.

For weights ``w_t = df/dD_t`` the gradient of a loss is ``2 L sum_t w_t v_t v_t^T``. Each point
is embedded once per map, so that a pair costs O(d) here and not O(d^2).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blocks import map_blocks, run_blocks
from .jit import jit, jit_simd

Array = NDArray[Any]

_PAIRS_PER_BLOCK = 2**16


@jit_simd
def _lengths(Z: Array, first: Array, second: Array, out: Array) -> None:
    for t in range(len(out)):
        i, j, total = first[t], second[t], 0.0
        for f in range(Z.shape[1]):
            total += (Z[i, f] - Z[j, f]) ** 2
        out[t] = total


@jit
def _incidence(first: Array, second: Array, starts: Array, other: Array, pair: Array) -> None:
    """List, point by point, the pairs that a point is in and their other ends."""
    for t in range(len(first)):
        for i, j in ((first[t], second[t]), (second[t], first[t])):
            other[starts[i]], pair[starts[i]] = j, t
            starts[i] += 1


@jit_simd
def _pull(X: Array, start: int, starts: Array, other: Array, pair: Array, w: Array) -> Array:
    """Return rows of the graph Laplacian times X: ``sum_j w_ij (x_i - x_j)``."""
    out = np.zeros((len(starts) - 1, X.shape[1]))
    longest = 0
    for row in range(len(out)):
        longest = max(longest, starts[row + 1] - starts[row])
    weights, ends = np.empty(longest + 4), np.zeros(longest + 4, np.uint32)
    for row in range(len(out)):
        count, total = 0, 0.0
        for s in range(starts[row], starts[row + 1]):  # Pairs of weight 0 are passed over.
            weight = w[pair[s]]
            weights[count], ends[count] = weight, other[s]
            count += weight != 0.0
            total += weight
        for s in range(3):
            weights[count + s] = 0.0
        for f in range(X.shape[1]):
            out[row, f] = total * X[start + row, f]
        for s in range(0, count, 4):  # Four at a time, to write each row less often.
            a, b, c, d = weights[s], weights[s + 1], weights[s + 2], weights[s + 3]
            i, j, k, m = ends[s], ends[s + 1], ends[s + 2], ends[s + 3]
            for f in range(X.shape[1]):
                out[row, f] -= a * X[i, f] + b * X[j, f] + c * X[k, f] + d * X[m, f]
    return out


class PairList:
    """Fixed pairs of rows of `X`, measured again and again under changing maps.

    Parameters
    ----------
    X : array of shape (n, d)
    first, second : int arrays that broadcast to one shape
        The two ends. Distances and weights have this shape too.
    owner : int array that broadcasts to that shape, optional
        Which of `n_maps` maps measures each pair. Maps, scatters and gradients then have a
        leading axis of that length.
    """

    def __init__(
        self, X: Array, first: Array, second: Array, owner: Array | None = None, n_maps: int = 1
    ) -> None:
        self.shape = np.broadcast_shapes(first.shape, second.shape)
        self._several, self._n_maps = owner is not None, n_maps
        # A slot is a point under one map. Slots are numbered map by map.
        base = np.uint32(0) if owner is None else owner.astype(np.uint32) * np.uint32(len(X))
        keys = [np.broadcast_to(base + e.astype(np.uint32), self.shape) for e in (first, second)]
        degree = sum(np.bincount(key.ravel(), minlength=n_maps * len(X)) for key in keys)
        slots, number = np.flatnonzero(degree), (np.cumsum(degree > 0) - 1).astype(np.uint32)
        self._first, self._second = (number[key].ravel() for key in keys)
        self._X = np.ascontiguousarray(X[slots % len(X)] - X.mean(axis=0))
        self._starts = np.concatenate([[0], np.cumsum(np.take(degree, slots))])
        self._other, self._pair = np.empty((2, 2 * len(self._first)), np.uint32)
        _incidence(self._first, self._second, self._starts.copy(), self._other, self._pair)
        bounds = np.searchsorted(slots, len(X) * np.arange(n_maps + 1)).tolist()
        self._runs = [
            (g, start, min(start + 2048, bounds[g + 1]))
            for g in range(n_maps)
            for start in range(bounds[g], bounds[g + 1], 2048)
        ]
        self._runs_per_block = 1 if len(self._first) > _PAIRS_PER_BLOCK else len(self._runs) + 1

    def distances(self, maps: Array) -> Array:
        """Return the squared length of every pair."""
        maps = maps if self._several else maps[None]
        Z, out = np.empty((len(self._X), maps.shape[1])), np.empty(len(self._first))

        def embed(a: int, b: int) -> None:
            for g, start, stop in self._runs[a:b]:
                np.matmul(self._X[start:stop], maps[g].T, out=Z[start:stop])

        def measure(a: int, b: int) -> None:
            _lengths(Z, self._first[a:b], self._second[a:b], out[a:b])

        run_blocks(embed, len(self._runs), 4 * self._runs_per_block)
        run_blocks(measure, len(out), _PAIRS_PER_BLOCK)
        return out.reshape(self.shape)

    def scatter(self, weights: Array) -> Array:
        """Return ``S(W) = sum_t w_t v_t v_t^T``, for each map if there are several."""
        w = np.ascontiguousarray(weights, dtype=float).reshape(len(self._first))

        def part(g: int, start: int, stop: int) -> tuple[int, Array]:
            starts = self._starts[start : stop + 1]
            pulls = _pull(self._X, start, starts, self._other, self._pair, w)
            return g, self._X[start:stop].T @ pulls

        def parts(a: int, b: int) -> list[tuple[int, Array]]:
            return [part(*run) for run in self._runs[a:b]]

        S = np.zeros((self._n_maps, self._X.shape[1], self._X.shape[1]))
        for block in map_blocks(parts, len(self._runs), self._runs_per_block):
            for g, matrix in block:
                S[g] += matrix
        return S if self._several else S[0]

    def gradient(self, maps: Array, weights: Array) -> Array:
        """Return ``2 L S(W)``, the gradient of a loss whose slopes in D are `weights`."""
        return 2 * maps @ self.scatter(weights)
