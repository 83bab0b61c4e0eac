"""From a query's weights on the training points to the distribution of its outcome.

A point is a training row, or a state that was visited many times. ``P`` has a row per query and
a column per point, and each row sums to 1. A forecast is ``outcomes.cdf(shrink(P, visits), t)``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.reading import read_target
from ..kernels.outcomes import summarise_rows
from ..kernels.types import Array

#: `credibility` adds this many repeated states, whose errors are all put down to chance.
_UNSEEN_STATES = 10


def effective_size(P: Array, visits: Array) -> Array:
    """Return how many equally weighted observations would be as precise as each row (Kish 1965).

    Point h's weight is spread over its ``visits[h]`` observations: ``1 / sum(P**2 / visits)``.
    """
    return 1 / np.einsum("ij,ij,j->i", P, P, 1 / visits)


def shrink(P: Array, visits: Array, prior: Any = 1.0, size: Array | None = None) -> Array:
    """Overwrite `P`, adding the overall distribution as if it were `prior` more observations.

    A row of effective `size` n keeps the share ``n / (n + prior)``. Infinity keeps nothing.
    """
    if np.any(prior):
        size = effective_size(P, visits) if size is None else size
        kept = (size / (size + prior))[:, None]
        P *= kept
        P += (1 - kept) * (visits / visits.sum())
    return P


def credibility(
    observed: Array, predicted: Array, visits: Array, states: Array | None = None
) -> float:
    """Return how many of a state's own visits the estimate from other states is worth.

    This is :eq:`eq-snca-kappa`, Bühlmann's ratio: the variance of an outcome within a state, over
    the squared error of that estimate. Few repeats give a large answer, or infinity. The estimate
    of a seen state is then ``(visits * observed + kappa * predicted) / (visits + kappa)``.

    Parameters
    ----------
    observed, predicted : ndarray of shape (m, C)
        The frequency of each event in each state, and its estimate from the others.
    visits : ndarray of shape (m,)
    states : ndarray of shape (m,), optional
        If rows come in groups, give a row per state and group, and here the state's number.
        Only visits from different groups then count as repeats.
    """
    bias = ((observed - predicted) ** 2).sum(axis=1)
    brier = bias + (observed * (1 - observed)).sum(axis=1)
    # Sum over the independent parts of each state's residual: its visits, or its groups.
    if states is None:
        n, whole = visits, visits**2 * bias
        pairs, squares, fourths = n * (n - 1), n * brier, n * brier**2
    else:
        residuals = visits[:, None] * (observed - predicted)
        whole = np.sum([np.bincount(states, column) ** 2 for column in residuals.T], axis=0)
        n, square = np.bincount(states, visits), visits**2 * bias
        pairs = n**2 - np.bincount(states, visits**2)
        squares, fourths = np.bincount(states, square), np.bincount(states, square**2)
    repeated = pairs > 1e-12 * n**2
    if not repeated.any():
        return np.inf
    n, whole, pairs, squares, fourths = np.array([n, whole, pairs, squares, fourths])[:, repeated]
    repeats, error = pairs / n, (whole - squares) / pairs
    variance = max(repeats @ (whole / n - n * error), 0.0)
    variance += _UNSEEN_STATES * brier.mean() * (repeats @ repeats) / repeats.sum()
    doubt = np.sqrt(2 * np.sum(np.maximum(squares**2 - fourths, 0) / n**2))
    evidence = repeats @ error - doubt
    return float(variance / evidence) if evidence > 1e-9 * variance else np.inf


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The numeric outcomes seen at the training points, an entry for each, in ascending order.

    With censoring, every summary is of the weighted Kaplan-Meier estimate (Beran 1981). What is
    left of it beyond the largest entry is put on that entry.

    Attributes
    ----------
    values : ndarray of shape (n_entries,)
    points : ndarray of shape (n_entries,)
        The point at which each was seen.
    shares : ndarray of shape (n_entries,)
        Its share of that point's observations.
    censored : ndarray of shape (n_entries,)
        Whether the outcome is only known to exceed the value. Among equal values these come last.
    """

    values: Array
    points: Array
    shares: Array
    censored: Array

    @classmethod
    def collect(
        cls,
        values: Array,
        censored: Array | None = None,
        weights: Array | None = None,
        points: Array | None = None,
    ) -> Self:
        """Sort observations of positive `weights`. By default each is a point of its own."""
        n = len(values)
        values = np.asarray(values, dtype=np.float64)
        censored = np.zeros(n, bool) if censored is None else np.asarray(censored, dtype=bool)
        weights = np.ones(n) if weights is None else weights
        points = np.arange(n) if points is None else np.asarray(points, dtype=np.int64)
        shares = weights / np.bincount(points, weights)[points]
        order = np.lexsort((censored, values))
        return cls(values[order], points[order], shares[order], censored[order])

    def mean(self, P: Array) -> Array:
        """Return each query's expected outcome."""
        return self._summarise(P)[:, 0] if self._point_means is None else P @ self._point_means

    def cdf(self, P: Array, values: Array) -> Array:
        """Return each query's chance of an outcome of at most each of `values`, in any order."""
        stops, place = np.unique(np.searchsorted(self.values, values, "right"), return_inverse=True)
        return self._summarise(P, stops=stops)[:, 1 + place.reshape(np.shape(values))]

    def quantiles(self, P: Array, levels: Array) -> Array:
        """Return the least outcome at which each query's CDF reaches each level, in any order."""
        ascending, place = np.unique(levels, return_inverse=True)
        return self._summarise(P, levels=ascending)[:, 1 + place.reshape(np.shape(levels))]

    @cached_property
    def _point_means(self) -> Array | None:
        return None if self.censored.any() else np.bincount(self.points, self.values * self.shares)

    def _summarise(self, P: Array, stops: ArrayLike = (), levels: ArrayLike = ()) -> Array:
        entries = self.values, self.points, self.shares, self.censored
        return summarise_rows(P, *entries, np.asarray(stops, np.int64), np.asarray(levels, float))


def overall(values: Array, censored: Array | None = None, weights: Array | None = None) -> Outcomes:
    """Return the outcomes as those of a single point, whose `P` is ``np.ones((1, 1))``."""
    return Outcomes.collect(values, censored, weights, np.zeros(len(values), np.int64))


def threshold_targets(
    values: Array, thresholds: Array, censored: Array | None = None, weights: Array | None = None
) -> Array:
    """Return, for training, whether each outcome is at most each threshold: shape (n, T).

    Past a censored value the answer is unknown, and is replaced by its chance under the overall
    Kaplan-Meier estimate, given that the outcome exceeds that value.
    """
    targets = (values[:, None] <= thresholds).astype(np.float64)
    if censored is not None and censored.any():
        everyone, P = overall(values, censored, weights), np.ones((1, 1))
        beyond_own = 1 - everyone.cdf(P, values[censored]).T
        beyond = 1 - everyone.cdf(P, thresholds)
        targets[censored] *= 1 - np.minimum(beyond / np.maximum(beyond_own, 1e-300), 1)
    return targets


def read_outcomes(y: Any, n: int | None = None) -> Array:
    """Return a user's numeric outcomes as floats."""
    values = read_target(y, n)
    if values.dtype.kind not in "biuf":
        raise ValueError("y must hold numbers. Convert durations with .dt.total_seconds().")
    return values.astype(np.float64)


def read_censored(censored: Any, n: int) -> Array:
    """Return a user's `censored` as n booleans. None means that no outcome is."""
    if censored is None:
        return np.zeros(n, bool)
    flags = np.asarray(censored)
    if flags.shape != (n,):
        raise ValueError(f"censored needs one value for each of {n} rows, not shape {flags.shape}.")
    if flags.dtype.kind != "b" and not set(flags.tolist()) <= {0, 1}:
        raise ValueError(
            "censored must be True where the outcome is only a lower bound, and False elsewhere, "
            "with no missing values."
        )
    return flags.astype(bool)


def read_levels(quantiles: ArrayLike) -> Array:
    """Return a user's quantile levels: a number or a list of them, from 0 to 1."""
    levels = np.asarray(quantiles, dtype=np.float64)
    if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
    return levels


def read_thresholds(values: ArrayLike) -> Array:
    """Return a user's thresholds: a number or a list of them, in the units of the outcome."""
    given = np.asarray(values)
    if given.ndim > 1 or given.dtype.kind not in "biuf" or np.isnan(given).any():
        raise ValueError(f"values must be numbers in the units of y, not {values!r}.")
    return given.astype(np.float64)
