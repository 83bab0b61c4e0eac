"""Finding gross outliers, such as -999 for a missing value.

Distances are counted from the median of a column's distinct values, in robust standard
deviations of those values. So a code that fills many rows is still only one far value, and a
column that is mostly zero still has a spread.
"""

import numpy as np

from .types import Array

_FEWEST_ROWS = 20


def _inlier_range(column: Array) -> tuple[float, float]:
    values, counts = np.unique(column, return_counts=True)
    distances = abs(values - np.median(values))
    distances /= 1.4826 * np.median(distances)
    distances = np.minimum(distances, 1e100)
    order = np.argsort(distances, kind="stable")
    ranked = distances[order]
    gap = ranked / np.maximum(np.append(0, ranked[:-1]), 1)
    beyond = np.arange(len(values), 0, -1)  # How many values are at least this far.
    rows_beyond = np.cumsum(counts[order][::-1])[::-1]
    # Outliers lie beyond a gap, which a long tail lacks. Many of them may be a cluster, and so
    # must lie farther than a few strays. One code may lie nearer, if it triples the deviation.
    few, some = beyond <= max(2, len(values) / 20), beyond <= max(2, len(values) / 4)
    strays = few & (ranked > 20) & (gap > 4)
    crowd = some & (((ranked > 100) & (gap > 4)) | (ranked > 3000))
    code = (beyond <= 2) & (ranked > 8) & (gap > 2) & (rows_beyond * ranked**2 > 8 * len(column))
    cuts = np.flatnonzero((strays | crowd | code) & (rows_beyond < len(column) / 2))
    inliers = values[order[: cuts[0]]] if len(cuts) else values
    if np.ptp(inliers) <= 1e-9 * abs(inliers).max():  # One value, but for rounding.
        inliers = values
    return inliers.min(), inliers.max()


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
