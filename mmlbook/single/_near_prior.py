"""What MMC and LSML share: a convex loss, and a LogDet penalty for leaving a prior metric."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.classifier import MetricClassifier
from ..core.linalg import matrix_power
from ..core.starts import named_map
from ..kernels.pairs import PairList
from ..kernels.types import Array, Seed
from ._from_start import FromStart


def logdet_divergence(L: Array) -> tuple[float, Array]:
    """Return ``tr M - log det M - d`` for ``M = L.T @ L``, and its gradient in the square `L`."""
    d = len(L)
    sign, log_size = np.linalg.slogdet(L)
    if not sign:  # A step that lands exactly here is sent back by a large, finite loss.
        return 1e6 * d, np.zeros_like(L)
    divergence = np.vdot(L, L) - 2 * log_size - d
    return divergence, 2 * (L - np.linalg.inv(L).T)


def pair_lengths(listed: PairList, L: Array) -> tuple[Array, Callable[[Array], Array]]:
    """Return unsquared lengths, and a function from a loss's slopes in them to its gradient."""
    lengths = np.sqrt(listed.distances(L))
    return lengths, lambda slopes: listed.gradient(L, slopes / (2 * lengths + 1e-100))


@dataclass(eq=False, repr=False, kw_only=True)
class NearPrior(MetricClassifier, FromStart):
    """A learner that works on ``Z @ root.T``, where its prior metric is the identity."""

    prior: str | Array = "identity"
    max_iter: int = 500
    random_state: Seed = 0

    def _start(self, Z: Array, y: Array | None, root: Array) -> Array:
        """Return the first map of ``Z @ root.T``: square, and of full rank."""
        L = self._given_map()
        if L is None:
            L = root if self.init == "auto" else named_map(self.init, Z, len(root), y)
        L = np.linalg.solve(root.T, L.T).T
        return matrix_power(L.T @ L, 0.5)
