"""Scores of ranked lists, which learners use for validation and `evaluation` reports."""

import numpy as np

from ..kernels.types import Array


def ranked(D: Array, depth: int) -> Array:
    """Return the columns of each row's `depth` least values, least first, for a large `depth`."""
    found = np.sort(np.argpartition(D, depth - 1, axis=1)[:, :depth], axis=1)
    order = np.argsort(np.take_along_axis(D, found, axis=1), axis=1, kind="stable")
    return np.take_along_axis(found, order, axis=1)


def average_precision_at_r(hits: Array, relevant: Array) -> Array:
    """Return each query's average precision over its first R results (Musgrave et al. 2020).

    ``hits[i, r]`` says whether result r of query i is relevant, and R is ``relevant[i]``, the
    number of relevant rows that there are to find. It must be positive.
    """
    ranks = np.arange(1, hits.shape[1] + 1)
    counted = hits & (ranks <= relevant[:, None])
    return (counted * np.cumsum(counted, axis=1) / ranks).sum(axis=1) / relevant
