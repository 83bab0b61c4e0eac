"""The prior: the map under which MML-LMF sees the rows, so that its identity is that metric."""

from functools import partial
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
#: KISSME's ridge, and the weights of the identity and of NCA's map beside KISSME's. The identity
#: keeps the rank full, so that the constraints can bring any direction back.
_MIXTURES = {"kissme": (1e-6, 1e-3, 0), "shrunk kissme": (0.03, 0.3, 0), "nca": (0.03, 0.3, 1.4)}


def _same_spread(L: Array, Z: Array) -> Array:
    """Scale `L` so that it keeps the mean variance of the columns of `Z`."""
    return L * (spread(Z) / (spread(Z @ L.T) or 1.0) or 1.0)


def _mixture(data: Labels, ridge: float, identity: float, nca: float) -> Array:
    """Return a map whose metric adds up KISSME's, the identity and NCA's, at equal spreads."""
    Z, d = data.Z, data.Z.shape[1]
    terms = [(identity, np.eye(d)), (1.0, kissme_map(*with_ridge(*data.covariances(), ridge, d)))]
    if nca:
        step = -(-len(Z) // _NCA_ROWS)
        X = Z[::step] / (spread(Z) or 1.0)
        objective = partial(nca_objective, X=X, y=data.y[::step], penalty=4.0)
        terms.append((nca, lbfgs(objective, focused_map(np.eye(d), X), max_iter=50, tol=1e-3)[0]))
    maps = [weight * _same_spread(L, Z) * np.sqrt(d / len(L)) for weight, L in terms]
    return np.asarray(np.linalg.qr(np.vstack(maps), mode="r"))


def prior_map(prior: Any, data: Labels, scaling: Scaling) -> Array:
    """Return the map, of scaled features, of a matrix, a learner, or a prior that "auto" tries."""
    if hasattr(prior, "fit"):
        X = data.Z @ scaling.from_raw(np.eye(scaling.n_features)).T  # In the user's units.
        prior = data.fit(clone(prior), X).get_mahalanobis_matrix()
    if isinstance(prior, str):
        L = np.eye(data.Z.shape[1]) if prior == "identity" else _mixture(data, *_MIXTURES[prior])
    else:
        L = scaling.from_raw(root_of(prior, scaling.n_features, "prior"))
    if not L.any():
        raise ValueError("The metric of the prior is zero on every feature that varies.")
    return _same_spread(L, data.Z)
