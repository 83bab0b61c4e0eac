"""Finding gross outliers, such as -999 for a missing value.

Distances are counted from the median of a column's distinct values, in robust standard
deviations of those values. So a code that fills many rows is still only one far value, and a
column that is mostly zero still has a spread.
"""

import numpy as np

from ..kernels.types import Array

_FEWEST_ROWS = 20


def _distinct(column: Array) -> tuple[Array, Array, Array]:
    """Return the least and largest of each run of values equal but for rounding, and its size."""
    values = np.sort(column)
    starts = np.flatnonzero(np.append(True, np.diff(values) > 1e-14 * abs(values[1:])))
    stops = np.append(starts[1:], len(values))
    return values[starts], values[stops - 1], stops - starts


def _inlier_range(column: Array) -> tuple[float, float]:
    values, tops, counts = _distinct(column)
    if len(values) < 3:
        return values[0], tops[-1]
    distances = abs(values - np.median(values))
    order = np.argsort(distances, kind="stable")
    unit = 1.4826 * np.median(distances)
    ranked = np.minimum(distances[order], 1e30 * unit) / unit
    gap = ranked / np.maximum(np.append(0, ranked[:-1]), 1)
    beyond = np.arange(len(values), 0, -1)  # How many values are at least this far.
    rows_beyond = np.cumsum(counts[order][::-1])[::-1]
    swell = rows_beyond * ranked**2 / len(column)  # About what they add to a variance of 1.
    # Outliers lie beyond a gap, which a long tail lacks. Many of them may be a cluster, and so
    # must lie farther than a few strays. A code may lie nearer, if it swells the variance.
    strays = (beyond <= max(2, len(values) / 20)) & (ranked > 20) & (gap > 4)
    crowd = (beyond <= len(values) / 4) & (ranked > 100) & (gap > 4)
    code = (beyond <= 2) & (ranked > 8) & (gap > 2) & (swell > np.where(gap > 3.5, 1, 8))
    extreme = ranked > max(3000, 100 * np.quantile(ranked, 0.95))
    cuts = np.flatnonzero((strays | crowd | code | extreme) & (rows_beyond < len(column) / 2))
    inliers = order[: cuts[0]] if len(cuts) else order
    low, high = values[inliers].min(), tops[inliers].max()
    if len(inliers) < 2 or max(-low, high) < 1e-13 * min(1, distances.max()):  # Zero, or nearly.
        return values[0], tops[-1]
    return low, high


@np.errstate(over="ignore")
def inlier_ranges(X: Array) -> tuple[Array, Array]:
    """Return the least and the largest value of each varying column, outliers apart."""
    low, high = X.min(axis=0), X.max(axis=0)
    if len(X) >= _FEWEST_ROWS:
        sample = X[:: 1 + len(X) // 1024]
        median = np.median(sample, axis=0)
        deviation = np.median(abs(sample - median), axis=0)
        for c in np.flatnonzero(np.maximum(high - median, median - low) > 6 * deviation):
            low[c], high[c] = _inlier_range(X[:, c])
    return low, high
