"""Finding values that lie far from the rest, such as -999 for a gap, and drawing them nearer.

Such values may be real, so nothing here ever makes two different values equal.
"""

import numpy as np

from ..kernels.types import Array

_FEWEST_ROWS = 20
_GAP = 3.0  # An outlier is this many times as far from the median as any nearer value,
_LEAST_REACH = 4.5  # and as this many median absolute deviations: 3 sigma of a normal column.


def _middle(ordered: Array, counts: Array) -> Array:
    """Return, as a column, the median of the first `counts` numbers in each sorted row."""
    places = (counts[:, None] - [1, 0]) // 2
    halves = np.take_along_axis(ordered, places, axis=1) / 2
    return halves.sum(axis=1, keepdims=True)


@np.errstate(over="ignore")
def inlier_ranges(X: Array) -> tuple[Array, Array]:
    """Return the least and the largest value of each column, outliers apart.

    Outliers lie beyond a gap, which a long tail lacks. Only distinct values are counted, so a code
    that fills many rows is still one far value, and a column that is mostly zero has a spread.
    """
    n_rows = len(X)
    values = np.sort(X.T)
    low, high = values.T[[0, -1]]
    if n_rows < _FEWEST_ROWS:
        return low, high
    distinct = values.copy()
    repeated = np.diff(values) <= 1e-14 * abs(values[:, 1:])  # Equal, or nearly.
    np.putmask(distinct[:, 1:], repeated, np.inf)
    distinct.sort(axis=1)
    counts = n_rows - repeated.sum(axis=1)
    distinct = distinct[:, : counts.max()]
    median = _middle(distinct, counts)
    distances = np.sort(abs(distinct - median), axis=1)
    limits = _GAP * np.maximum(distances[:, :-1], _LEAST_REACH * _middle(distances, counts))
    for c, place in np.argwhere(distances[:, 1:] > limits)[::-1]:  # The innermost gap counts.
        n_distinct = counts[c]
        n_beyond = n_distinct - place - 1
        if 0 < n_beyond <= max(2, n_distinct / 4):
            column = values[c]
            inliers = column[abs(column - median[c]) <= limits[c, place]]
            rounding = 1e-13 * min(1, distances[c, place + 1])
            is_rounding = abs(inliers).max() < rounding
            if 2 * len(inliers) > n_rows and not is_rounding:
                low[c], high[c] = inliers[[0, -1]]
    return low, high


def shorten_tails(values: Array, low: Array, high: Array, unit: Array | float) -> Array:
    """Keep the values from `low` to `high`; beyond, let them grow as a logarithm of this `unit`.

    The result rises strictly with the values, and so does not merge any. Its slope is continuous.
    """
    result = values.clip(low, high)
    far = np.nonzero(result != values)
    excess, unit = values[far] - result[far], np.broadcast_to(unit, values.shape)[far]
    growth = np.log(abs(excess) + unit) - np.log(unit)
    result[far] += np.copysign(unit * growth, excess)
    return result
