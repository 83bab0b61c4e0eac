"""The prior: the map under which MML-LMF sees the rows, so that its identity is that metric."""

from math import ceil
from typing import Any

import numpy as np
from sklearn.base import clone

from ...core.linalg import spread
from ...core.optimise import lbfgs
from ...core.starts import focused_map, root_of
from ...inputs.scaling import Scaling
from ...kernels.types import Array
from ...single._covariances import with_ridge
from ...single.kissme import kissme_map
from ...single.nca import nca_objective
from .supervision import Labels

_NCA_ROWS = 2000  # NCA visits every pair, so it gets a sample.
#: KISSME's ridge, the weight of the identity beside its map, and whether NCA's maps join them. The
#: identity keeps the rank full, so that the constraints can bring any direction back.
_MIXTURES = {"kissme": (1e-6, 1e-3, 0), "shrunk kissme": (0.03, 0.3, 0), "nca": (0.03, 0.3, 1)}


def _same_spread(L: Array, Z: Array) -> Array:
    """Scale `L` so that it keeps the mean variance of the columns of `Z`."""
    mapped = spread(Z @ L.T) or 1.0
    return L * (spread(Z) / mapped or 1.0)


def _nca_map(data: Labels, free: Array | float, penalty: float) -> Array:
    """Fit NCA roughly, changing only the entries of the map where `free` is 1."""
    n, d = data.Z.shape
    step = ceil(n / _NCA_ROWS)
    X = data.Z[::step] / (spread(data.Z) or 1.0)

    def objective(L: Array) -> tuple[float, Array]:
        loss, gradient = nca_objective(L, X, data.y[::step], penalty)
        return loss, free * gradient

    start = focused_map(np.eye(d), X)
    L, _ = lbfgs(objective, start, max_iter=50, tol=1e-3)
    return L


def _mixture(data: Labels, ridge: float, identity_weight: float, nca: int) -> Array:
    """Return a map whose metric adds up KISSME's, the identity, and NCA's, full and diagonal."""
    _, d = data.Z.shape
    identity = np.eye(d)
    maps = [kissme_map(*with_ridge(*data.covariances(), ridge, d))]
    if nca:
        maps += [_nca_map(data, 1.0, penalty=4.0), _nca_map(data, identity, penalty=1.0)]
    maps = [_same_spread(L, data.Z) * np.sqrt(d / len(L)) for L in maps]
    stacked = np.vstack([*maps, identity_weight * identity])
    square: Any = np.linalg.qr(stacked, mode="r")  # The same metric in d rows.
    return square


def prior_map(prior: Any, data: Labels, scaling: Scaling) -> Array:
    """Return the map, of scaled features, of a matrix, a learner, or a prior that "auto" tries."""
    if hasattr(prior, "fit"):
        X = data.Z @ scaling.from_raw(np.eye(scaling.n_features)).T  # In the user's units.
        prior = data.fit(clone(prior), X).get_mahalanobis_matrix()
    if isinstance(prior, str):
        _, d = data.Z.shape
        L = np.eye(d) if prior == "identity" else _mixture(data, *_MIXTURES[prior])
    else:
        L = scaling.from_raw(root_of(prior, scaling.n_features, "prior"))
    if not L.any():
        raise ValueError("The metric of the prior is zero on every feature that varies.")
    return _same_spread(L, data.Z)
