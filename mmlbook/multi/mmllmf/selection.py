"""Which constraints MML-LMF draws from class labels."""

import numpy as np

from ...core.constraints import Constraints, class_neighbours
from ...kernels.types import Array


def ranked_triplets(Z: Array, y: Array, k: int, gamma: float = 2.0) -> Constraints:
    """Ask for each row's r-th nearest friend to be nearer than its r-th nearest rival, r <= `k`.

    That holds exactly when friends are a majority of the row's ``2 r - 1`` nearest neighbours.
    """
    friends, rivals = class_neighbours(Z, y, k, k)
    row = np.arange(len(Z))[:, None]
    quadruplets = np.stack(np.broadcast_arrays(row, friends, row, rivals), axis=-1)
    return Constraints.from_quadruplets(Z, quadruplets, gamma)


def neighbour_constraints(
    Z: Array, y: Array, L: Array | None, kind: str, k1: int, k2: int, gamma: float
) -> Constraints:
    """Return constraints of one `kind` on `Z`, between the rows that are nearest under `L`."""
    mapped = Z if L is None else Z @ L.T
    if kind == "ranked":
        found = ranked_triplets(mapped, y, min(k1, k2, len(Z)), gamma)
    else:
        found = Constraints.from_labels(mapped, y, k1, k2, kind, gamma)
    if L is None:
        return found
    return Constraints(Z, found.ends, found.signs, found.offsets, found.holders)
