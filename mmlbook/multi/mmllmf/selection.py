"""Which constraints MML-LMF draws from class labels."""

import numpy as np

from ...core.constraints import Constraints, class_neighbours
from ...inputs.reading import read_rows
from ...kernels.types import Array


def ranked_triplets(Z: Array, y: Array, k: int, gamma: float = 2.0) -> Constraints:
    """Ask for each row's r-th nearest friend to be nearer than its r-th nearest rival, r <= `k`.

    That holds exactly when friends are a majority of the row's ``2 r - 1`` nearest neighbours.
    """
    friends, rivals = class_neighbours(Z, y, k, k)
    row = np.arange(len(Z))[:, None]
    quadruplets = np.stack(np.broadcast_arrays(row, friends, row, rivals), axis=-1)
    return Constraints.from_quadruplets(Z, quadruplets, gamma)


def listed_constraints(Z: Array, y: Array, rows: Array, gamma: float) -> Constraints:
    """Return the pairs, triplets or quadruplets of `rows`, which a user's function gave."""
    if rows.ndim != 2 or not 2 <= rows.shape[1] <= 4:
        raise ValueError(f"constraints must return rows of 2, 3 or 4 numbers, not {rows.shape}.")
    rows = read_rows(rows, len(Z), rows.shape[1], "constraints") if len(rows) else rows.astype(int)
    if rows.shape[1] == 2:
        q = np.where(y[rows[:, 0]] == y[rows[:, 1]], 1.0, -1.0)
        return Constraints(Z, rows[:, None], q[:, None], q * gamma, rows[:, :1])
    quadruplets = rows[:, [0, 1, 0, 2]] if rows.shape[1] == 3 else rows
    return Constraints.from_quadruplets(Z, quadruplets, gamma)
