"""From a query's weights on the training states to the distribution of a numeric outcome."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from ..kernels.outcomes import summarise_lists
from ..kernels.types import Array


def _from_each_on(values: Array) -> Array:
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)


class Outcomes:
    """The outcomes seen in each state, and over all of them.

    Every summary is of the weighted Kaplan-Meier estimate (Beran 1981). If the largest outcome is
    censored, what is left lies beyond it: a quantile there is infinite, and the mean counts it at
    that bound, which makes it the restricted mean.

    Parameters
    ----------
    values : ndarray of shape (L,)
        The distinct outcomes, ascending.
    table : csr_array of shape (m, 2 L)
        Each state's weight of value l: in column 2 l if it was observed, and 2 l + 1 if censored.
    overall : ndarray of shape (2 L,)
        The same for the overall distribution.
    """

    def __init__(self, values: Array, table: csr_array, overall: Array) -> None:
        seen = np.bincount(table.indices, minlength=table.shape[1]) > 0
        self.values, censored = values.repeat(2)[seen].astype(float), np.flatnonzero(seen) % 2 == 1
        shares = table.data / np.repeat(table.sum(axis=1), np.diff(table.indptr))
        self._entries = table.indptr.astype(np.int64), (np.cumsum(seen) - 1)[table.indices], shares
        overall = overall[seen] / overall.sum()
        bits = np.packbits(np.pad(censored, (0, -len(censored) % 64)), bitorder="little")
        sums = _from_each_on(overall), _from_each_on(overall * self.values)
        self._ranked = self.values, censored, bits.view("<i8"), *sums
        means = np.add.reduceat(shares * self.values[self._entries[1]], table.indptr[:-1])
        self._means = None if censored.any() else means

    def summarise(
        self, W: csr_array, rests: Array, elapsed: Any = None, at: Any = (), levels: Any = ()
    ) -> Array:
        """Return, for each row of weights, the mean, the CDF `at` some values, and quantiles.

        The overall distribution gets the weights `rests`. With `elapsed`, a number for each row,
        all are given that the outcome exceeds it.
        """
        if self._means is not None and elapsed is None and not np.size(at) + np.size(levels):
            return (W @ self._means + rests * self._ranked[-1][0])[:, None]
        lists = W.indptr.astype(np.int32), W.indices.astype(np.int32, copy=False), W.data
        elapsed = np.full(len(rests), -np.inf) if elapsed is None else np.array(elapsed)
        cuts, levels = self.values.searchsorted(np.ravel(at), "right"), np.ravel(levels) * 1.0
        return summarise_lists(lists, self._entries, self._ranked, rests, elapsed, cuts, levels)


def survival(at: Any, values: Array, censored: Array, weights: Array | None = None) -> Array:
    """Return the Kaplan-Meier chance of an outcome above each value of `at`."""
    weights = np.ones(len(values)) if weights is None else weights
    levels, level = np.unique(values, return_inverse=True)
    at_risk = np.maximum(_from_each_on(np.bincount(level, weights))[:-1], 1e-300)
    curve = np.cumprod(np.append(1, 1 - np.bincount(level, weights * ~censored) / at_risk))
    return np.maximum(curve, 0)[levels.searchsorted(at, "right")]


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


def read_thresholds(values: ArrayLike, name: str = "values") -> Array:
    """Return a user's thresholds: a number or a list of them, in the units of the outcome."""
    given = np.asarray(values)
    if given.ndim > 1 or given.dtype.kind not in "biuf" or np.isnan(given).any():
        raise ValueError(f"{name} must be numbers in the units of y, not {values!r}.")
    return given.astype(np.float64)
