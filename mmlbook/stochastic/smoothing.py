"""The weight that a query gives to each training state, and the estimates that follow."""

from collections.abc import Callable

import numpy as np

from ..core.types import Array
from ..kernels.blocks import block_rows, map_blocks
from ..kernels.dense import squared_distances
from ..kernels.jit import jit
from ..kernels.softmax import softmin_rows
from .counts import distinct_states


def smooth(
    queries: Array,
    points: Array,
    visits: Array,
    summarise: Callable[[Array], Array],
    k: int | None = None,
    own: Array | None = None,
    prior_visits: float | None = None,
) -> Array:
    """Stack ``summarise(P)`` over blocks of queries, where each row of P sums to 1.

    Point h weighs ``visits[h] * exp(-D)``. With `k`, it weighs ``visits[h]`` if it is one of the
    `k` nearest or ties with the last of them, and otherwise nothing.

    Query i is the point ``own[i]``, unless that is -1. It leaves itself out, or else, if
    `prior_visits` is given, counts all other points together as at most that many visits.
    """
    offset, tiny = -np.log(visits), 1e-18 * points.var(axis=0).sum()

    def block(a: int, b: int) -> Array:
        D = squared_distances(queries[a:b], points)
        mine = np.full(b - a, -1) if own is None else own[a:b]
        rows, mine = np.flatnonzero(mine >= 0), mine[mine >= 0]
        D[rows, mine] = np.inf
        if k is not None:
            last = min(k, len(points)) - 1
            reach = np.partition(D, last, axis=1)[:, last, None] * (1 + 1e-9) + tiny
            D = np.where(np.isfinite(D) & (reach >= D), 0.0, np.inf)
        D += offset
        others = np.exp(-softmin_rows(D)[rows])
        if prior_visits is not None:
            others = np.minimum(others, prior_visits)
            D[rows] *= (others / (others + visits[mine]))[:, None]
            D[rows, mine] = visits[mine] / (others + visits[mine])
        return summarise(D)

    return np.concatenate(list(map_blocks(block, len(queries), block_rows(len(points), 2**21))))


def find_rows(rows: Array, states: Array) -> Array:
    """Return the place of each row among the distinct `states`, or -1 if it is not there."""
    place = distinct_states(np.vstack([states, rows]))[1]
    found = np.full(len(place), -1)
    found[place[: len(states)]] = np.arange(len(states))
    return found[place[len(states) :]]


def credibility(points: Array, counts: Array, sample: int) -> float:
    """Return how many of a state's own visits the estimate from the other states is worth.

    This is Bühlmann's ratio: the variance of an outcome within a state, over the squared error
    of that estimate. Both come from the `sample` most visited states, if seen more than once.
    """
    visits = counts.sum(axis=1)
    rows = np.argsort(-visits, kind="stable")[: min(sample, (visits > 1).sum())]
    if not len(rows):
        return np.inf
    shares, n = counts / visits[:, None], visits[rows]
    q, p = shares[rows], smooth(points[rows], points, visits, lambda P: P @ shares, own=rows)
    impurity = (q * (1 - q)).sum(axis=1)
    error = (n - 1) @ ((q - p) ** 2).sum(axis=1) - impurity.sum()
    return float(n @ impurity / error) if error > 0 else np.inf


@jit
def mixture_quantiles(
    P: Array, values: Array, states: Array, shares: Array, levels: Array
) -> Array:
    """Return, for each row of state weights, the least value whose CDF reaches each level.

    `values` and `levels` ascend. Value e makes up ``shares[e]`` of the outcomes of ``states[e]``.
    """
    out = np.empty((len(P), len(levels)))
    for i in range(len(P)):
        entry, total, value = 0, 0.0, values[0]
        for j in range(len(levels)):
            while entry < len(values) and (total == 0 or total < levels[j] - 1e-12):
                weight = P[i, states[entry]] * shares[entry]
                if weight > 0:
                    total += weight
                    value = values[entry]
                entry += 1
            out[i, j] = value
    return out
