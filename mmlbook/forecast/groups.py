"""The blocks of rows that are held out together: whole groups, or periods of time.

Rows of one block are correlated, so none is ever used to forecast another while a map is learned.
"""

import numpy as np

from ..kernels.types import Array
from . import tuned


def interleave(order: Array, strata: Array) -> Array:
    """Return a rank for each item, such that any range of ranks has its share of every stratum.

    Within a stratum, the items keep their `order`.
    """
    by_stratum = order[np.argsort(strata[order], kind="stable")]
    places = [(np.arange(size) + 0.5) / size for size in np.bincount(strata)]
    interleaved = by_stratum[np.argsort(np.concatenate(places), kind="stable")]
    return np.argsort(interleaved)


def consecutive_blocks(times: Array) -> Array:
    """Cut the distinct times into consecutive blocks, the earliest first."""
    distinct, ranks = np.unique(times, return_inverse=True)
    n_times = len(distinct)
    return ranks * min(n_times, tuned.BLOCKS) // n_times


def blocks_of_groups(
    groups: Array, contents: Array, classes: Array, times: Array | None, rng: np.random.Generator
) -> Array:
    """Deal the groups into blocks, in order of time or at random; return each row's block.

    Their names decide nothing: before they are shuffled, they are sorted by the sum of their rows'
    `contents`. Groups that hold one class each are spread evenly over the blocks.
    """
    _, first, groups, sizes = np.unique(
        groups, return_index=True, return_inverse=True, return_counts=True
    )
    order = rng.permutation(np.argsort(np.bincount(groups, contents), kind="stable"))
    if times is not None:
        mean_times = np.bincount(groups, times) / sizes
        order = order[np.argsort(mean_times[order], kind="stable")]
    first_class = classes[first]
    is_mixed = np.bincount(groups, classes != first_class[groups])
    strata = np.where(is_mixed, 0, 1 + first_class)
    return consecutive_blocks(interleave(order, strata))[groups]
