"""From a query's weights on the training states to the distribution of a numeric outcome."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from ..kernels.outcomes import Ranked, summarise_lists
from ..kernels.types import Array
from .censoring import from_each_on

#: The bits of an integer.
_WORD = 64


class Adjustment(NamedTuple):
    """How each query turns a stored value v into an outcome: ``shifts + factors v``, within bounds.

    The quantile at level p is then moved outward by ``spreads log(p / (1 - p))``: as a factor's
    logarithm if `logarithmic`, and otherwise in the outcome's units.
    """

    shifts: Any = 0.0
    factors: Any = 1.0
    spreads: Any = 0.0
    logarithmic: bool = False
    lower: float = -np.inf
    #: Where the follow-up ends, if the largest outcome is censored.
    upper: float = np.inf


class Outcomes:
    """The outcomes seen in each state, and over all of them.

    Every summary is of the weighted Kaplan-Meier estimate (Beran 1981). If the largest outcome is
    censored, what is left lies beyond it: a quantile there is infinite, and the mean counts it at
    that bound, which makes it the restricted mean.

    Parameters
    ----------
    owner, values, censored, mass : ndarray of shape (n,)
        Each observation's state, its outcome, whether that is censored, and its weight.
    overall : ndarray of shape (n,)
        Its weight in the overall distribution.
    """

    def __init__(self, owner: Array, values: Array, censored: Array, mass: Array, overall: Array):
        levels, level = np.unique(values, return_inverse=True)
        keys, rank = np.unique(2 * level + censored, return_inverse=True)
        places, flags = np.divmod(keys, 2)
        values, censored = levels[places].astype(float), flags == 1
        shares = normalize(csr_array((mass, (owner, rank))), "l1")
        overall = np.bincount(rank, overall / overall.sum())
        sums = np.column_stack([from_each_on(overall), from_each_on(overall * values * ~censored)])
        bits = np.packbits(np.pad(censored, (0, -len(censored) % _WORD)), bitorder="little")
        self._entries = _lists(shares)
        self._ranked = Ranked(values, censored, bits.view("<i8"), sums)
        self._means = None if censored.any() else shares @ values
        self._mean = sums[0, 1]

    def summarise(
        self,
        W: csr_array,
        rests: Array,
        adjustment: Adjustment,
        elapsed: Any = -np.inf,
        at: Any = (),
        levels: Any = (),
    ) -> Array:
        """Return, for each row of weights, the mean, the CDF `at` some values, and quantiles.

        The overall distribution gets the weights `rests`. All are given that the outcome exceeds
        `elapsed`, which may have a number for each row.
        """
        shifts, factors, spreads, logarithmic, lower, upper = adjustment
        cuts, levels = np.array(at, float, ndmin=1), np.array(levels, float, ndmin=1)
        is_unbounded = np.max(elapsed, initial=lower) == -np.inf
        if is_unbounded and self._means is not None and not (cuts.size or levels.size):
            means = W @ self._means + rests * self._mean
            return (shifts + factors * means)[:, None]
        queries = np.column_stack(np.broadcast_arrays(rests, shifts, factors, spreads, elapsed))
        limits = logarithmic, lower, upper
        return summarise_lists(
            _lists(W), self._entries, self._ranked, queries, limits, cuts, levels
        )


def _lists(matrix: csr_array) -> tuple[Array, Array, Array]:
    """Return compressed rows in the one set of types that the kernel is compiled for."""
    return matrix.indptr.astype(np.int32), np.asarray(matrix.indices, np.int32), matrix.data


def resample(weights: Array, size: int) -> Array:
    """Return `size` rows, in order, one from each equal part of the `weights`. It is repeatable."""
    ends = np.cumsum(weights, dtype=float)
    places = np.arange(size) + np.random.default_rng(0).random(size)
    return ends.searchsorted(places * (ends[-1] / size))


def read_levels(quantiles: ArrayLike) -> Array:
    """Return a user's quantile levels: a number or a list of them, from 0 to 1."""
    levels = np.asarray(quantiles, dtype=np.float64)
    if levels.ndim > 1 or np.any(levels != levels.clip(0, 1)):
        raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
    return levels


def read_thresholds(values: ArrayLike, name: str = "values") -> Array:
    """Return a user's thresholds: a number or a list of them, in the units of the outcome."""
    given = np.asarray(values)
    if given.ndim > 1 or given.dtype.kind not in "biuf" or np.isnan(given).any():
        raise ValueError(f"{name} must be numbers in the units of y, not {values!r}.")
    return given.astype(np.float64)
