"""Weighted Kaplan-Meier estimates, from a few heavy outcomes and a light share of all the rest.

Outcomes are known by their rank. Without censoring, the chance of a later rank is its weight. A
censored outcome passes its weight on, which multiplies the *gain* of all later ones. So a query's
work is at its *stops* alone: the censored ranks, and those of the states that it lists.
"""

from typing import Any, NamedTuple

import numpy as np

from .jit import jit
from .lanes import first_lane
from .types import Array

#: A level is kept this far from 0 and 1, and a chance that misses it by less reaches it.
_ROUNDING = 1e-12
#: A smaller weight is taken to be none, so that no gain underflows.
_LEAST_WEIGHT = 1e-300


class Ranked(NamedTuple):
    """The distinct outcomes, in order. Of two equal ones, the censored one is later."""

    values: Array
    censored: Array
    #: The same flags, as the bits of integers.
    censored_bits: Array
    #: From each rank on, the overall distribution's weight, and its moment but for censored ranks.
    overall: Array


class Curve(NamedTuple):
    """One query's estimate. A ranked value v stands for the outcome ``shift + factor v``."""

    values: Array
    overall: Array
    stops: Array
    #: From each stop on, the weight and the moment that the query adds to its share of `overall`.
    local: Array
    gains: Array
    rest: float
    #: The chance that lies beyond the last outcome, if that is censored.
    unknown: float
    shift: float
    factor: float
    #: Whether a spread multiplies the quantiles, and is not added to them.
    logarithmic: bool
    lower: float


@jit
def _tail(rank: Any, power: int, curve: Curve) -> float:
    """Return the moment of this `power`, 0 or 1, of the values from a `rank` on."""
    stop = np.searchsorted(curve.stops, rank)
    return curve.gains[stop] * (curve.local[stop, power] + curve.rest * curve.overall[rank, power])


@jit
def _excess(bound: float, curve: Curve) -> float:
    """Return the mean of ``max(outcome - bound, 0)``."""
    value = (bound - curve.shift) / curve.factor
    rank = np.searchsorted(curve.values, value, "right")
    return curve.factor * (_tail(rank, 1, curve) - value * _tail(rank, 0, curve))


@jit
def _mean(elapsed: float, upper: float, curve: Curve) -> float:
    """Return the mean of the outcome, cut off at `upper`, given that it exceeds `elapsed`."""
    least = max(curve.lower, elapsed)
    cut_off = _excess(max(upper, least), curve) if upper < np.inf else 0.0
    if least == -np.inf:
        return curve.shift + curve.factor * _tail(0, 1, curve) - cut_off
    chance = _survival(elapsed, 0.0, curve)
    excess = _excess(least, curve) - cut_off
    return least + excess / chance if excess > 0 and chance > 0 else least


@jit
def _pushed_past(rank: Any, cut: float, spread: float, curve: Curve) -> float:
    """Return the share of the levels at which the `spread` moves an outcome above `cut`."""
    outcome = curve.shift + curve.factor * curve.values[rank]
    if spread == 0 or (curve.logarithmic and cut <= 0):
        return 1.0 if outcome > cut else 0.0
    gap = np.log(cut / outcome) if curve.logarithmic else cut - outcome
    return 1 / (1 + np.exp(gap / spread))


@jit
def _survival(cut: float, spread: float, curve: Curve) -> float:
    """Return the chance of an outcome above `cut`. This inverts `_quantile`."""
    if cut < curve.lower or cut == -np.inf:
        return 1.0
    low, high, found = 0, len(curve.values), curve.unknown
    while low < high:  # The chance of a rank or more falls, and the share pushed past rises.
        middle = (low + high) // 2
        chance, share = _tail(middle, 0, curve), _pushed_past(middle, cut, spread, curve)
        found = max(found, min(chance, share))
        low, high = (middle + 1, high) if share < chance else (low, middle)
    return found


@jit
def _quantile(above: float, spread: float, curve: Curve) -> float:
    """Return the least outcome that leaves the chance `above`, moved outward by the `spread`."""
    if above < curve.unknown:
        return np.inf
    low, high = 0, len(curve.values) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if _tail(middle + 1, 0, curve) > above else (low, middle)
    outcome = curve.shift + curve.factor * curve.values[low]
    push = spread * np.log((1 - above) / max(above, _ROUNDING))
    return outcome * np.exp(push) if curve.logarithmic else outcome + push


@jit
def _accumulate(
    stops: Array, mass: Array, rest: float, ranked: Ranked, local: Array, gains: Array
) -> float:
    """Fill the `local` sums and `gains` of a `Curve`, and return its `unknown` chance.

    A censored outcome counts at the mean of the later ones. The `mass` is left at zero.
    """
    values, censored, _, overall = ranked
    weight, moment, gain, unknown = 0.0, 0.0, 1.0, 0.0
    local[-1], gains[-1] = 0.0, gain
    for s in range(len(stops) - 1, -1, -1):
        rank = stops[s]
        own, value = mass[rank], values[rank]
        if censored[rank]:
            after = rank + 1
            own += rest * (overall[rank, 0] - overall[after, 0])
            later = weight + rest * overall[after, 0]
            if later > _LEAST_WEIGHT:
                value = (moment + rest * overall[after, 1]) / later
                gain *= later / (later + own)
            else:
                unknown += own
        weight += mass[rank]
        moment += own * value
        local[s, 0], local[s, 1], gains[s], mass[rank] = weight, moment, gain, 0.0
    total = gain * (weight + rest)
    gains /= total
    return unknown / total


@jit
def _set_bits(bits: Array, room: Array) -> Array:
    """Return the places of the bits that are set, in order, as the start of `room`."""
    count = 0
    for word, remaining in enumerate(bits):
        while remaining:
            room[count] = 64 * word + first_lane(remaining)
            count += 1
            remaining &= remaining - 1
    return room[:count]


@jit
def summarise_lists(
    lists: tuple[Array, Array, Array],
    entries: tuple[Array, Array, Array],
    ranked: Ranked,
    queries: Array,
    limits: tuple[bool, float, float],
    cuts: Array,
    levels: Array,
) -> Array:
    """Return a row for each query: the mean, the CDF at the `cuts`, and a quantile at each level.

    `lists` are the queries' weights on the states, and `entries` the states' shares of the ranked
    outcomes, both as compressed rows. A row of `queries` is the overall distribution's share, the
    shift, the factor, the spread, and what the outcome is known to exceed. `limits` says whether
    the spread is logarithmic, and gives the least and the largest outcome.
    """
    starts, states, weights = lists
    first, ranks, shares = entries
    values, _, censored_bits, overall = ranked
    logarithmic, lower, upper = limits
    size = len(values)
    first_quantile = 1 + len(cuts)
    out = np.empty((len(queries), first_quantile + len(levels)))
    mass, room = np.zeros(size), np.empty(size, np.int64)
    all_local, all_gains = np.empty((size + 1, 2)), np.empty(size + 1)
    for q, (rest, shift, factor, spread, elapsed) in enumerate(queries):
        bits = censored_bits.copy()
        for s in range(starts[q], starts[q + 1]):
            state = states[s]
            for e in range(first[state], first[state + 1]):
                rank = ranks[e]
                mass[rank] += weights[s] * shares[e]
                bits[rank >> 6] |= 1 << (rank & 63)
        stops = _set_bits(bits, room)
        end = len(stops) + 1
        local, gains = all_local[:end], all_gains[:end]
        unknown = _accumulate(stops, mass, rest, ranked, local, gains)
        curve = Curve(
            values, overall, stops, local, gains, rest, unknown, shift, factor, logarithmic, lower
        )

        out[q, 0] = _mean(elapsed, upper, curve)
        waiting = _survival(elapsed, spread, curve)
        for column, cut in enumerate(cuts, 1):
            later = _survival(min(cut, upper), spread, curve)
            out[q, column] = 1 - later / waiting if later < waiting else 0.0
        for column, level in enumerate(levels, first_quantile):
            share = min(1 - level + _ROUNDING * (level < 1), 1 - _ROUNDING)
            found = max(_quantile(waiting * share, spread, curve), lower, elapsed)
            out[q, column] = found if waiting > 0 and found <= upper else np.inf
    return out
