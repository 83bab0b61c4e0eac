"""What a map is taught to forecast of each outcome: its class, or where a number lies."""

import numpy as np

from ..kernels.types import Array
from .distributions import survival
from .observations import Observations

#: The share of the bins that follows the outcome's size, and not its frequency.
_BY_SIZE = 0.25


def class_order(seen: Observations) -> Array:
    """Return the classes that occur, in an order that their names do not decide."""
    table = seen.table(seen.state)
    totals = table.sum(axis=0)
    order = np.lexsort((totals, np.sqrt(np.arange(table.shape[0]) + 2) @ table))
    return order[totals[order] > 0]


def tamed(seen: Observations) -> Array:
    """Return the `levels` on a scale from 0 to 1, with the lone ones at its ends."""
    usual = seen.levels[~seen.lone] / 2
    return np.clip((seen.levels / 2 - usual[0]) / (usual[-1] - usual[0] or 1.0), 0, 1)


def thresholds(seen: Observations, n_bins: int) -> Array:
    """Return the last level of each bin but the highest. There may be fewer than `n_bins`.

    Bins have about equal weight, but a common value, such as zero, uses up only one, and large
    outcomes get their own however rare they are.
    """
    mass, values = np.bincount(seen.level, seen.mass), tamed(seen)
    sizes = mass * abs(values - values[np.cumsum(mass).searchsorted(mass.sum() / 2)])
    if len(mass) <= n_bins:
        return np.arange(len(mass) - 1)
    measure = (1 - _BY_SIZE) * mass / mass.sum() + _BY_SIZE * sizes / (sizes.sum() or 1.0)
    for _ in range(40):
        measure = np.minimum(measure, measure.sum() / n_bins)
    middles = (np.cumsum(measure) - measure / 2) / measure.sum()
    return np.flatnonzero(np.diff(np.floor(middles * n_bins)))


def numeric_targets(seen: Observations, n_bins: int) -> Array:
    """Return, for each column of `seen.table`, the chance of at most each threshold, and the mean.

    Past a censored value these are unknown. They are then those of the overall Kaplan-Meier
    estimate, given that the outcome exceeds that value.
    """
    cuts, values = thresholds(seen, n_bins), tamed(seen)
    ranks = np.arange(len(values))
    targets = np.empty(
        (len(values), 2, len(cuts) + 1), np.float32 if len(values) > 2**16 else float
    )
    targets[:, :, :-1], targets[:, :, -1] = (ranks[:, None] <= cuts)[:, None], values[:, None]
    if seen.censored.any():
        beyond = np.maximum(survival(ranks, seen.level, seen.censored, seen.mass), 1e-300)
        targets[:, 1, :-1] *= 1 - np.minimum(beyond[cuts] / beyond[:, None], 1)
        targets[:-1, 1, -1] += np.cumsum((np.diff(values) * beyond[:-1])[::-1])[::-1] / beyond[:-1]
    return targets.reshape(2 * len(values), -1)


def bin_counts(seen: Observations, n_bins: int) -> Array:
    """Return each state's mass of each class, or of each bin of a number, lowest first."""
    table = seen.table(seen.state)
    if not seen.numeric:
        return table.toarray()
    return table @ np.diff(numeric_targets(seen, n_bins)[:, :-1], prepend=0, append=1)
