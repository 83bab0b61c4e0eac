"""Weighted distributions of sorted outcomes, some of which may be only lower bounds."""

import numpy as np

from .jit import jit
from .types import Array


@jit
def _kaplan_meier(mass: Array, censored: Array, later: Array) -> None:
    """Pass each censored entry's `mass` to the later entries, in proportion to their own.

    The last entry with any mass has nobody to pass it to, and keeps it.
    """
    total = 0.0
    for e in range(len(mass) - 1, -1, -1):
        later[e] = total
        total += mass[e]
    gain = 1.0
    for e in range(len(mass)):
        if censored[e] and later[e] > 0.0:
            gain *= 1.0 + mass[e] / later[e]
            mass[e] = 0.0
        else:
            mass[e] *= gain


@jit
def summarise_rows(
    P: Array,
    values: Array,
    points: Array,
    shares: Array,
    censored: Array,
    stops: Array,
    levels: Array,
) -> Array:
    """Return a row for each of `P`: the mean, then the CDF at each stop, then the quantiles.

    Entry e weighs ``P[i, points[e]] * shares[e]``.
    The CDF is the mass of the first `stops` entries. A quantile is the least value at which the
    mass reaches one of the `levels`. `values`, `stops` and `levels` ascend.
    """
    n, size = len(P), len(values)
    out = np.empty((n, 1 + len(stops) + len(levels)))
    mass, later, any_censored = np.empty(size), np.empty(size), censored.any()
    for i in range(n):
        for e in range(size):
            mass[e] = P[i, points[e]] * shares[e]
        if any_censored:
            _kaplan_meier(mass, censored, later)
        total, moment, first, last = 0.0, 0.0, size - 1, 0
        for e in range(size):
            if mass[e] > 0.0:
                first, last = min(first, e), e
            total += mass[e]
            moment += mass[e] * values[e]
            mass[e] = total
        out[i, 0] = moment / total
        for j in range(len(stops)):
            out[i, 1 + j] = mass[stops[j] - 1] / total if stops[j] else 0.0
        e = first
        for j in range(len(levels)):
            while e < last and (levels[j] == 1.0 or mass[e] < (levels[j] - 1e-12) * total):
                e += 1
            out[i, 1 + len(stops) + j] = values[e]
    return out
