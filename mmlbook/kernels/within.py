"""All the points within a radius of each query, and the kernel's weights on them.

Both are lists of unequal length, one for each query, which are held as the rows of a sparse array.
"""

from math import prod
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .jit import jit, jit_simd
from .lanes import LANES
from .softmax import exponentiate
from .tree import split_groups
from .types import Array


def compressed(values: Array, found: Array, width: int) -> csr_array:
    """Return lists of equal length as sparse rows. One list of columns may be `found` for all."""
    n, k = values.shape
    columns = np.full((n, k), found, np.int32)
    starts = k * np.arange(n + 1, dtype=np.int32)
    return csr_array((values.ravel(), columns.ravel(), starts), (n, width))


def weighted_sums(W: csr_array, table: Any) -> Any:
    """Return ``W @ table``. Lists that each hold every point are a dense matrix, for BLAS."""
    if W.nnz == prod(W.shape) and W.has_canonical_format:
        return W.data.reshape(W.shape) @ table
    return W @ table


@jit_simd
def _touched(Q: Array, radii: Array, low: Array, high: Array, gaps: Array, out: Array) -> None:
    """Mark the tiles whose box lies within each query's squared radius. `gaps` starts as zeros."""
    width, n_tiles = low.shape
    for q, radius in enumerate(radii):
        for f in range(width):
            x = Q[q, f]
            for t in range(n_tiles):
                gap = max(low[f, t] - x, x - high[f, t], 0.0)
                gaps[t] += gap * gap
        for t in range(n_tiles):
            out[q, t] = gaps[t] <= radius
            gaps[t] = 0.0


@jit_simd
def _collect(
    Q: Array, radii: Array, touched: Array, tiles: tuple[Array, ...], out: tuple[Array, ...]
) -> None:
    """Append each query's points and distances at its `ends`. A tile is fetched once for all."""
    points, members = tiles
    ends, found, D, sums = out
    n_queries, width = Q.shape
    n_tiles, tile_size = members.shape
    for t in range(n_tiles):
        for q in range(n_queries):
            if not touched[q, t]:
                continue
            for f in range(0, width, 4):  # Four at a time, to write each sum less often.
                x0, x1, x2, x3 = Q[q, f : f + 4]
                tile = points[t, f : f + 4]
                for j in range(tile_size):
                    a, b = tile[0, j] - x0, tile[1, j] - x1
                    c, d = tile[2, j] - x2, tile[3, j] - x3
                    sums[j] += a * a + b * b + c * c + d * d
            end, radius = np.uint64(ends[q]), radii[q]
            for j in range(tile_size):
                found[end] = members[t, j]
                D[end] = distance = sums[j]
                end += np.uint64(distance <= radius)
                sums[j] = 0.0
            ends[q] = end


class Tiles:
    """Points in tiles of 64 near ones, so that a search skips most. Its cost follows its yield.

    An `Index` finds the few nearest points in order, and this finds thousands in no order.
    """

    def __init__(self, points: Array) -> None:
        n, d = points.shape
        _, _, members = split_groups(points, [np.arange(n)])
        self._padding = 0, -d % 4
        padded = np.pad(points, ((0, 1), self._padding))
        padded[-1] = np.nan  # Fills up the last tile, and is within no radius.
        tiles = np.ascontiguousarray(padded[members].mT)
        #: The rows in the order of their tiles, so that every k-th one makes an even sample.
        self.order = members[members >= 0]
        self._tiles = tiles, members.astype(np.int32)
        self._low = np.nanmin(tiles, axis=2).T.copy()
        self._high = np.nanmax(tiles, axis=2).T.copy()

    def within(self, Q: Array, radii: Array) -> csr_array:
        """Return the squared distances that are within the squared `radii`, ties included."""
        Q = np.pad(Q, ((0, 0), self._padding))
        radii = radii * (1 + 1e-8) + 1e-18
        n_queries = len(Q)
        _, n_tiles = self._low.shape
        touched = np.empty((n_queries, n_tiles), bool)
        _touched(Q, radii, self._low, self._high, np.zeros(n_tiles), touched)
        room = LANES * touched.sum(axis=1) + 1
        begins, size = room.cumsum() - room, room.sum()
        ends, found, D = begins.copy(), np.empty(size, np.int32), np.empty(size)
        _collect(Q, radii, touched, self._tiles, (ends, found, D, np.zeros(LANES)))
        lists = [np.concatenate([v[a:b] for a, b in zip(begins, ends)]) for v in (D, found)]
        starts = np.append(0, ends - begins).cumsum(dtype=np.int32)
        return csr_array((*lists, starts), (n_queries, len(self.order)))


@jit_simd
def drop_outliers(lists: tuple[Array, ...], is_outlier: Array, visits: Array, most: int) -> None:
    """Make an outlying state's distance infinite, unless fewer than `most` visits are nearer."""
    starts, found, D = lists
    for q in range(len(starts) - 1):
        places = range(np.uint64(starts[q]), np.uint64(starts[q + 1]))
        for j in places:
            if is_outlier[found[j]]:
                nearer = 0.0
                for i in places:
                    if D[i] < D[j]:
                        nearer += visits[found[i]]
                if nearer >= most:
                    D[j] = np.inf


@jit
def _weigh(
    lists: tuple[Array, ...],
    states: tuple[Array, Array],
    own: Array,
    kernel: tuple[float, ...],
    out: Array,
) -> None:
    starts, found, D, lowest = lists
    masses, visits = states
    rate, prior, floor, credibility = kernel
    for q, own_state in enumerate(own):
        start, stop = starts[q], starts[q + 1]
        w, near = D[start:stop], found[start:stop]
        exponentiate(w, lowest[q], rate)
        total = squares = 0.0
        place = -1  # Of the query's own state.
        for j, column in enumerate(near):
            state = np.uint32(column)  # Unsigned, so that no index is checked for its sign.
            w[j] = weight = w[j] * masses[state]
            total += weight
            squares += weight * weight / visits[state]
            if column == own_state:
                place = j
        size = total * total / squares
        kept = (1 - floor) / (1 + prior / size)
        rest = 1 - kept
        share = bonus = 0.0
        if place >= 0:
            own_visits = visits[own_state]
            share = kept * w[place] / total
            least = own_visits / (own_visits + credibility)
            if share < least:
                bonus = (least - share) / (1 - share)
                remaining = 1 - bonus
                kept *= remaining
                rest *= remaining
                share = least
                own_square = bonus * (2 * share - bonus) / own_visits
                size = (1 - rest) ** 2 / (kept * kept / size + own_square)
        w *= kept / total
        w[place] += bonus
        out[0, q], out[1, q], out[2, q] = rest, size, share


def weigh_lists(D: csr_array, masses: Array, visits: Array, own: Array, *kernel: float) -> Array:
    """Overwrite each query's distances with the weights of `forecast.weights.Kernel`.

    `kernel` is its rate, prior, floor and credibility. Query q is the state ``own[q]``, or -1.
    Returns three rows: what the weights lack of 1, their effective size, and the own state's.
    """
    lowest = np.minimum.reduceat(D.data, D.indptr[:-1])
    lists = D.indptr, D.indices, D.data, lowest
    out = np.empty((3, len(own)))
    _weigh(lists, (masses, visits), own, tuple(map(float, kernel)), out)
    return out
