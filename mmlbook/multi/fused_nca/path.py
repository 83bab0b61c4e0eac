"""FusedNCA's equations: its objective, a point's first bias, and the cost of a fusion."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from ...core.likelihood import Likelihood
from ...kernels.types import Array

#: The weight of a metric's size, beside its shape, in the cost of a fusion.
_SIZE_WEIGHT = 0.1


def fused_objective(
    parameters: Array, likelihood: Likelihood, scale: float, penalties: Array
) -> tuple[float, Array]:
    """Return FusedNCA's loss and gradient.

    ``parameters[0]`` is the global map's departure A from the identity, and the rest are the
    biases, so that group g has the map ``scale * (I + A + bias_g)``. Each entry's square is
    charged its entry of `penalties`, divided by the number of states.
    """
    maps = maps_of(parameters, scale)
    loss, gradient = likelihood(maps)
    slopes = np.concatenate([gradient.sum(axis=0, keepdims=True), gradient[: len(parameters) - 1]])
    charge = penalties * parameters / len(likelihood.states)
    return loss + float(np.vdot(charge, parameters)), scale * slopes + 2 * charge


def maps_of(parameters: Array, scale: float) -> Array:
    """Return each group's map; with no biases, the global map alone."""
    shared = np.eye(parameters.shape[1]) + parameters[:1]
    return scale * (shared + parameters[1:] if len(parameters) > 1 else shared)


def penalty_table(shape: tuple[int, ...], penalty: float, local_penalty: float) -> Array:
    """Return the charge on each entry of the parameters: at most 1 on the global diagonal.

    So a feature can drop out, however stiff the rest of the map is.
    """
    table = np.full(shape, float(local_penalty))
    table[0] = penalty
    np.fill_diagonal(table[0], min(penalty, 1))
    return table


def point_gradients(X: Array, W: csr_array, L: Array, rows: Array) -> Array:
    """Return, for each of `rows`, the loss's gradient in a map that this point alone brings."""
    columns, out = W.tocsc(), np.empty((len(rows), *L.shape))
    for place, j in enumerate(rows):
        users = slice(columns.indptr[j], columns.indptr[j + 1])
        V = X[columns.indices[users]] - X[j]
        out[place] = (V.T * columns.data[users]) @ V
    return 2 * L @ out


def fusion_costs(maps: Array, sizes: Array) -> Array:
    """Return Ward's cost of fusing each two groups: how far their metrics move, times their points.

    Metrics are compared by shape, ``M / trace(M)``, and only a little by the log of their size.
    """
    M = (maps.mT @ maps).reshape(len(maps), -1)
    trace = np.square(maps).sum(axis=(1, 2))
    looks = np.column_stack([M / trace[:, None], _SIZE_WEIGHT * np.log(trace)])
    return cdist(looks, looks, "sqeuclidean") / np.add.outer(1 / sizes, 1 / sizes)
