"""The forecasters' rules for extreme values: a far query, a heavy row, an outlying outcome.

A training row is extreme beyond `tuned.EXTREME` times a typical one. Outliers among the training
features are handled by `inputs.outliers`, as for every learner.
"""

import numpy as np

from ..inputs.categories import FEWEST_ROWS
from ..kernels.types import Array
from . import tuned

#: Among fewer observations, no outcome is an outlier.
_FEWEST_OBSERVATIONS = 20
#: Outliers are fewer than this share of the observations, a count that is kept within these bounds.
_OUTLIER_SHARE = 1 / 300
_OUTLIER_COUNTS = 4, 10


def to_edge(F: Array, low: Array, high: Array, margin: float | Array) -> Array:
    """Move a value that is over `margin` ranges outside the range `low` to `high` to its edge."""
    inside = F.clip(low, high)
    return np.where(abs(F - inside) > margin * (high - low), inside, F)


def capped_weights(weights: Array, strata: Array) -> Array:
    """Cap the few heaviest of each stratum's `weights`, which are at most 1.

    Of n weights, the heaviest root n are set aside, and the cap is ten times the next.
    """
    sizes = np.bincount(strata)
    places = np.cumsum(sizes) - np.sqrt(sizes).astype(int) - 1
    heavy = np.lexsort((weights, strata))[places]
    caps = np.where(sizes > 1, tuned.EXTREME * weights[heavy], 1.0)
    return np.minimum(weights, caps[strata])


def are_outlying(values: Array, counts: Array) -> Array:
    """Say which sorted `values` are so far out, and so rare, that each would sway every mean.

    Such a value is ten times as far from the median as the farthest but a few. Five different
    values as far out, such as those of a holiday, are no outliers, and they hide none.
    """
    total = counts.sum()
    median = np.quantile(values, 0.5, weights=counts, method="inverted_cdf")
    distances = abs(values / 2 - median / 2)  # Halves, so that no difference overflows.
    farthest = np.argsort(-distances)[:FEWEST_ROWS]
    few = np.clip(_OUTLIER_SHARE * total, *_OUTLIER_COUNTS)
    n_skipped = np.cumsum(counts[farthest[:-1]]).searchsorted(few)
    usual = distances[farthest[n_skipped]]
    can_tell = usual > 0 and total >= _FEWEST_OBSERVATIONS
    return can_tell & (distances / tuned.EXTREME > usual)
