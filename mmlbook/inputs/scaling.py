"""The scaling of the features, which gross outliers do not sway.

Arrays named `X` are the user's. Arrays named `Z` are centred, scaled if asked, and without
constant columns. Training rows are also sorted, so no learner can depend on their order.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.sparsefuncs import mean_variance_axis

from ..kernels.blocks import block_rows, map_blocks, run_blocks
from ..kernels.types import Array
from .outliers import inlier_ranges, shorten_tails
from .parts import part
from .rows import sort_rows
from .warning import warn

_TAIL_UNIT = 0.005  # In deviations. A value 1,000 beyond the others is learned as if 0.06 beyond.


class OutlierWarning(UserWarning):
    """A column holds values so far from the rest that they may be errors or codes for a gap.

    Examples
    --------
    >>> import warnings
    >>> from mmlbook import Mahalanobis, OutlierWarning
    >>> with warnings.catch_warnings(action="error", category=OutlierWarning):
    ...     Mahalanobis().fit([[age] for age in (*range(20, 60), -999)])
    Traceback (most recent call last):
    mmlbook.inputs.scaling.OutlierWarning: Some values are outliers: column 0 has 1 far outside ...
    """


@part("scaling")
class Scaling:
    """``Z = (X[:, columns] - centre) / scale``, for an `X` of `n_features` columns."""

    n_features: int
    columns: Array
    centre: Array
    scale: Array
    #: The least and largest value of each column, if any had outliers. They lie a million
    #: deviations out, beyond which one row would hide all other distances in rounding.
    bounds: Array | None = None
    #: Each column's unit for `shorten_tails` beyond the bounds. With none, values are clipped.
    tail_units: Array | None = None

    def apply(self, X: Any, rows: Array | None = None, dtype: Any = float) -> Any:
        """Scale all rows of `X`, or these. Sparse rows stay sparse unless they must be centred."""
        rows = np.arange(X.shape[0]) if rows is None else rows
        n_rows, is_sparse = len(rows), sparse.issparse(X)
        if is_sparse and not self.centre.any():
            return X[rows][:, self.columns] @ sparse.diags_array(1 / self.scale)
        Z = np.empty((n_rows, len(self.columns)), dtype)
        largest = min(1e60, float(np.finfo(dtype).max))

        def fill(a: int, b: int) -> None:
            block = X[rows[a:b]]
            block = (block.toarray() if is_sparse else block).take(self.columns, axis=1)
            block = self._within_bounds(block.astype(float, copy=False))
            block -= self.centre
            block /= self.scale
            if abs(block).max() > largest:
                raise ValueError("Some features are too large to measure: check their units.")
            Z[a:b] = block

        run_blocks(fill, n_rows, 2 * block_rows(self.n_features))
        return Z

    def _within_bounds(self, values: Array) -> Array:
        if self.bounds is None:
            return values
        low, high = self.bounds
        if self.tail_units is None:
            return values.clip(low, high)
        return shorten_tails(values, low, high, self.tail_units)

    def to_raw(self, maps: Array) -> Array:
        """Turn maps of scaled features into maps of the user's features."""
        raw = np.zeros((*maps.shape[:-1], self.n_features))
        raw[..., self.columns] = maps / self.scale
        return raw

    def from_raw(self, maps: Array) -> Array:
        """Turn maps of the user's features into maps of scaled features."""
        return maps[..., self.columns] * self.scale


@dataclass
class Training:
    """The training rows of positive weight, scaled and sorted."""

    #: What a learner learns from. Outliers keep their order, just beyond the other values.
    Z: Any
    #: What is searched afterwards: the same rows, with outliers where they really are.
    #: A map that is not linear should shorten tails itself, and learn from these too.
    unclipped: Any
    #: Sorted row i is the user's row ``rows[i]``.
    rows: Array


def varying_columns(X: Any, weights: Array | None, names: Sequence[Any]) -> Array:
    """Return the columns that vary, beyond rounding, over the rows of positive weight."""
    used = X if weights is None or weights.all() else X[weights > 0]
    extremes = [used.min(axis=0), used.max(axis=0)]
    if sparse.issparse(X):
        extremes = [row.toarray() for row in extremes]
    low, high = np.vstack(extremes, dtype=float) / 2  # So that nothing overflows.
    size = np.maximum(abs(low), abs(high))
    steps = (high - low) / np.spacing(size)
    is_large_integer = (size > 2**52) & (size < 2**63)
    for c in np.flatnonzero(is_large_integer & (steps < 100)).tolist():
        message = f"Column {names[c]!r} is so large that floats lose its differences."
        warn(f"{message} Subtract its least value first.")
    columns = np.flatnonzero(steps > 4)
    if not len(columns):
        raise ValueError(
            f"Every feature is constant over the {used.shape[0]} sample(s): there is only one "
            "distinct row, so there is no distance to learn."
        )
    return columns


def _moments(values: Array, low: Array, high: Array, weights: Array) -> tuple[Array, Array]:
    """Return the mean and standard deviation of each column of `values`, from `low` to `high`."""
    span, total = high - low, weights.sum(axis=0)
    unit = (values - low) / span  # So that its squares cannot overflow.
    mean = (unit * weights).sum(axis=0) / total
    variance = ((unit - mean) ** 2 * weights).sum(axis=0) / total
    return low + span * mean, span * np.sqrt(variance)


def _describe(
    X: Array, rows: Array, columns: Array, weights: Array, is_first: Array
) -> tuple[Array, ...]:
    """Return each column's least and largest inlier, number of outliers, mean and deviation.

    Where one state has nearly all the weight, scaling by weight would put the others far apart.
    Each distinct row, which `is_first` marks, then counts once.
    """
    may_collapse = 16 * weights.min() * is_first.sum() < weights.sum()

    def block(a: int, b: int) -> list[Array]:
        values = X.T[columns[a:b]].take(rows, axis=1).T.astype(float, copy=False)
        low, high = inlier_ranges(values)
        clipped = values.clip(low, high)
        inside = values == clipped
        moments = distinct = _moments(clipped, low, high, inside * weights[:, None])
        if may_collapse:
            distinct = _moments(clipped, low, high, inside & is_first[:, None])
        return [low, high, np.sum(~inside, axis=0), *moments, *distinct]

    block_size = max(2, 2**16 // len(rows))  # So many columns stay in the cache.
    blocks = list(map_blocks(block, len(columns), block_size))
    low, high, outliers, mean, deviation, distinct_mean, distinct_deviation = np.hstack(blocks)
    if may_collapse and np.median(deviation / distinct_deviation) < 0.25:
        mean, deviation = distinct_mean, distinct_deviation
    return low, high, outliers, mean, deviation


def fit_scaling(
    X: Any,
    columns: Array,
    weights: Array | None,
    names: Sequence[Any],
    *,
    standardize: bool,
    unit_spread: bool,
    dtype: Any = float,
) -> tuple[Scaling, Training]:
    """Fit the scaling of some `columns` of checked features, and apply it.

    With `unit_spread`, columns that are not standardised are scaled by one factor, to a mean
    variance of 1. Sparse rows are neither centred nor searched for outliers.
    """
    n_rows, n_features = X.shape
    weights = np.ones(n_rows) if weights is None else weights
    used = np.flatnonzero(weights)
    order, is_first = sort_rows(X if weights.all() else X[used], steady=True)
    rows = used[order]
    weights = weights[rows]
    if sparse.issparse(X):
        _, variance = mean_variance_axis(X[rows], 0, weights)
        deviation = np.sqrt(variance[columns])
        low = high = outliers = centre = np.zeros_like(deviation, float)
    else:
        low, high, outliers, centre, deviation = _describe(X, rows, columns, weights, is_first)
    scale = deviation
    if not standardize:
        largest = deviation.max()
        for c in np.flatnonzero(outliers):  # A column of rounding noise is negligible, with these.
            distances = abs(X[rows, columns[c]] - centre[c])
            outliers[c] *= distances.max() > 1e-4 * largest
        spread = largest * np.sqrt(np.mean((deviation / largest) ** 2))
        scale = np.full_like(centre, spread if unit_spread else 1.0)
    scaling = Scaling(n_features, columns, centre, scale)
    if not outliers.any():
        Z = scaling.apply(X, rows, dtype)
        return scaling, Training(Z, Z, rows)
    _warn_of_outliers([names[column] for column in columns], outliers, low, high)
    reach = np.where(outliers, deviation, np.inf)
    scaling.bounds = centre + np.outer([-1e6, 1e6], reach)
    scaling.tail_units = 1e3 * deviation
    unclipped = scaling.apply(X, rows, dtype)
    # The tails start two deviations out at least, so that a far value stays distinct.
    knees = np.minimum(low - centre, -2 * reach), np.maximum(high - centre, 2 * reach)
    lower, upper = (knees / scale).astype(dtype)
    Z = shorten_tails(unclipped, lower, upper, _TAIL_UNIT * deviation / scale)
    return scaling, Training(Z, unclipped, rows)


def _warn_of_outliers(names: list[Any], counts: Array, low: Array, high: Array) -> None:
    found = [
        f"column {name!r} has {count:.0f} far outside {least:.4g} to {largest:.4g}"
        for name, count, least, largest in zip(names, counts, low, high)
        if count and name is not None  # A feature that we made is nothing for the user to mend.
    ]
    if not found:
        return
    unlisted = found[20:]
    more = f"; and {len(unlisted)} more columns" if unlisted else ""
    warn(
        f"Some values are outliers: {'; '.join(found[:20])}{more}. They were left out of the "
        "scaling, and drawn nearer for learning. If they stand for missing values, mark them as "
        "NaN, which the forecasters and TableEncoder read as gaps.",
        OutlierWarning,
    )


def warn_of_target_outliers(y: Array) -> None:
    """Name gross outliers in a target of floats. They may be real, so they are left as they are."""
    (low,), (high,) = inlier_ranges(y[:, None])
    if count := np.count_nonzero((y < low) | (y > high)):
        warn(
            f"The target y has {count} value(s) far outside {low:.4g} to {high:.4g}, which will "
            "sway the predicted means. If they stand for missing values, drop those rows.",
            OutlierWarning,
        )
