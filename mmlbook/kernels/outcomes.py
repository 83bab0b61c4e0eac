"""Weighted Kaplan-Meier estimates, from a few heavy outcomes and a light share of all the rest."""

import numpy as np

from .jit import jit
from .lanes import first_lane
from .types import Array


@jit
def _beyond(
    rank: int, stops: Array, local: Array, gains: Array, overall: Array, rest: float
) -> float:
    """Return the chance of this rank or a later one."""
    stop = np.searchsorted(stops, rank)
    return gains[stop] * (local[stop] + rest * overall[rank])


@jit
def summarise_lists(
    lists: tuple[Array, Array, Array],
    entries: tuple[Array, Array, Array],
    ranked: tuple[Array, ...],
    rests: Array,
    elapsed: Array,
    cuts: Array,
    levels: Array,
) -> Array:
    """Return a row for each query: the mean, the CDF at each cut, and the quantile at each level.

    `lists` are the queries' weights on the states, and `entries` the states' shares of the ranked
    outcomes, both as compressed rows. `ranked` is the outcomes' values, whether each is censored,
    the same as bits, and the overall weight and moment from each rank on. A cut counts the ranks
    below it. Only outcomes above `elapsed` count.

    Without censoring, the chance of a later rank is its weight. A censored outcome passes its
    weight on, which multiplies the *gain* of all later ones. So the work is at the *stops* alone:
    the censored ranks, and those of the listed states. What nothing later can take is `unknown`.
    """
    (starts, states, weights), (first, ranks, shares) = lists, entries
    values, censored, censored_bits, overall, moments = ranked
    size, out = len(values), np.empty((len(rests), 1 + len(cuts) + len(levels)))
    mass, local, gains = np.zeros(size), np.empty(size + 1), np.empty(size + 1)
    room = np.empty(size, np.int64)
    for q in range(len(rests)):
        bits, rest, count = censored_bits.copy(), rests[q], 0
        begin = np.searchsorted(values, elapsed[q], "right")
        for s in range(starts[q], starts[q + 1]):
            for e in range(first[states[s]], first[states[s] + 1]):
                if ranks[e] >= begin:
                    mass[ranks[e]] += weights[s] * shares[e]
                    bits[ranks[e] >> 6] |= 1 << (ranks[e] & 63)
        for word in range(begin >> 6, len(bits)):
            while bits[word]:
                room[count] = 64 * word + first_lane(bits[word])
                count += room[count] >= begin
                bits[word] &= bits[word] - 1
        stops, local[count] = room[:count], 0.0
        for s in range(count - 1, -1, -1):
            local[s] = local[s + 1] + mass[stops[s]]
        total, mean, done = local[0] + rest * overall[begin], 0.0, begin
        unknown, last = (0.0, 0.0) if total > 1e-300 else (1.0, elapsed[q])
        gains[0] = 0.0 if unknown else 1 / total
        for s, rank in enumerate(stops):
            gains[s + 1] = gains[s]
            if not censored[rank]:
                mean += gains[s] * mass[rank] * values[rank]
            elif local[s] + rest * overall[rank] > 0:
                here = local[s] + rest * overall[rank]
                later = local[s + 1] + rest * overall[rank + 1]
                mean += gains[s] * rest * (moments[done] - moments[rank])
                done = rank + 1
                if later > 1e-300:
                    gains[s + 1] *= here / later
                else:
                    unknown, last, gains[s + 1] = gains[s] * here, values[rank], 0.0
            mass[rank] = 0.0
        out[q, 0] = mean + gains[count] * rest * moments[done] + unknown * last
        for c, cut in enumerate(cuts):
            later = _beyond(max(cut, begin), stops, local, gains, overall, rest)
            out[q, 1 + c] = max(1 - max(later, unknown), 0.0) if cut > begin else 0.0
        for c, level in enumerate(levels):
            allowed = 0.0 if level == 1 else min(1 - level + 1e-12, 1 - 1e-12)
            low, high = begin, size - 1
            while low < high:
                middle = (low + high) // 2
                reached = _beyond(middle + 1, stops, local, gains, overall, rest) <= allowed
                low, high = (low, middle) if reached else (middle + 1, high)
            out[q, 1 + len(cuts) + c] = np.inf if unknown > allowed else values[low]
    return out
