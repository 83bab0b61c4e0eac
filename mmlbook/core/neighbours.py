"""Neighbour lists by class, and the smoothed hinge that most losses apply to them."""

import numpy as np

from ..kernels.search import Index
from .types import Array


def class_neighbours(Z: Array, y: Array, k_same: int, k_other: int) -> tuple[Array, Array]:
    """Return each row's nearest rows of its own class and of other classes, by Euclidean distance.

    The shapes are (n, `k_same`) and (n, `k_other`). No row is its own neighbour, and a list
    ends in -1 where there are too few rows to fill it.
    """
    index = Index(Z)

    def search(k: int, same: bool) -> Array:
        if not k:
            return np.empty((len(Z), 0), np.int64)
        return index.nearest(Z, k, own=True, labels=y, same=same)[1]

    return search(k_same, True), search(k_other, False)


def smooth_hinge(z: Array, width: float) -> tuple[Array, Array]:
    """Return ``max(0, z)``, with its corner rounded over (0, `width`), and its slope."""
    slope = np.clip(z / width, 0, 1)
    return slope * (z - slope * (width / 2)), slope
