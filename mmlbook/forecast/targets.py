"""What a map learns to forecast of each outcome: its class, or where a number lies."""

import numpy as np

from ..kernels.types import Array
from . import tuned
from .censoring import from_each_on, survival
from .observations import TINY, Observations

#: The targets of more distinct outcomes than this are kept in float32.
_MOST_IN_FLOAT64 = 2**16


def capped_shares(weights: Array, total: int) -> Array:
    """Share out a `total` in proportion to the `weights`, but give none of them more than 1.

    If the k heaviest get 1, the others share ``total - k``: the right k gives the lowest cap.
    """
    total = min(total, len(weights))
    remainders = np.cumsum(np.sort(weights))[-total:]
    cap = np.min(remainders / np.arange(1, total + 1))
    return np.minimum(weights / cap, 1)


def class_numbers(seen: Observations) -> Array:
    """Return each observation's class, numbered in an order that the names do not decide."""
    contents = np.bincount(seen.level, seen.mass * np.sqrt(seen.state + 2))
    order = np.argsort(contents, kind="stable")
    ranks = np.argsort(order)[seen.level]
    return ranks - ranks.min()  # Classes without a row rank first.


def _unit_levels(seen: Observations) -> Array:
    """Return the `levels` on a scale from 0 to 1, with the outliers at its ends."""
    halves = seen.levels / 2  # So that no difference overflows.
    low, high = seen.usual_range / 2
    return np.clip((halves - low) / (high - low or 1.0), 0, 1)


def _thresholds(values: Array, mass: Array, n_bins: int) -> Array:
    """Return the last of the `values` in each bin but the highest. Bins may be fewer than asked.

    They have about equal `mass`, but a common value, such as zero, uses up only one, and large
    outcomes get their own however rare they are.
    """
    median = np.quantile(values, 0.5, weights=mass, method="inverted_cdf")
    deviations = abs(values - median)
    sizes = deviations / (np.average(deviations, weights=mass) + TINY)
    widths = capped_shares(mass * (1 + tuned.BINS_BY_SIZE * (sizes - 1)), n_bins)
    middles = np.cumsum(widths) - widths / 2
    return np.flatnonzero(np.diff(np.floor(middles)))


def numeric_targets(seen: Observations, n_bins: int) -> Array:
    """Return, for each column of `seen.table`, the chance of at most each threshold, and the mean.

    Past a censored value these are unknown. They are then those of the overall Kaplan-Meier
    estimate, given that the outcome exceeds that value.
    """
    values = _unit_levels(seen)
    cuts = _thresholds(values, np.bincount(seen.level, seen.mass), n_bins)
    ranks = np.arange(seen.n_levels)
    dtype = np.float32 if seen.n_levels > _MOST_IN_FLOAT64 else float
    targets = np.hstack([ranks[:, None] <= cuts, values[:, None]], dtype=dtype).repeat(2, axis=0)
    if seen.censored.any():
        beyond = np.maximum(survival(ranks, seen.level, seen.censored, seen.mass), TINY)
        still_beyond = np.minimum(beyond[cuts] / beyond[:, None], 1)
        areas = from_each_on(np.diff(values) * beyond[:-1])
        censored = targets[1::2]
        censored[:, :-1] *= 1 - still_beyond
        censored[:, -1] += areas / beyond
    return targets


def target_scales(targets: Array, mass: Array) -> Array:
    """Return a factor for each of a number's targets. A rare event gets a larger one."""
    chances = weighted_mean(targets[:, :-1], mass)
    deviations = np.sqrt(np.maximum(chances * (1 - chances), TINY))
    of_events = 1 / (deviations * deviations.sum())
    variance = np.cov(targets[:, -1], aweights=mass, ddof=0)
    return np.sqrt(np.append(of_events, tuned.MEAN_VARIANCE / (variance + TINY)))


def weighted_mean(targets: Array, mass: Array) -> Array:
    """Return the mean row in float64. Unlike a product, this copies no float32 `targets`."""
    return np.einsum("i,ij", mass, targets) / mass.sum()


def bin_counts(seen: Observations, n_bins: int) -> Array:
    """Return each state's mass of each class, or of each bin of a number, lowest first."""
    table = seen.state_table
    if not seen.numeric:
        return table.toarray()
    return table @ np.diff(numeric_targets(seen, n_bins)[:, :-1], prepend=0, append=1)
