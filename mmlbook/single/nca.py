"""NCA: maximise the expected leave-one-out accuracy of a randomly chosen neighbour."""

from typing import ClassVar

import numpy as np

from ..core.base import MetricClassifier
from ..core.geometry import LinearMap
from ..core.inputs import distinct_rows
from ..core.linalg import class_runs, spread, starting_map
from ..core.parameters import NON_NEGATIVE, Rule
from ..core.types import Array
from ..kernels.dense import all_pairs_objective
from ..kernels.losses import nca_rows, sparse_nca_rows
from ..kernels.search import Index

_SPARSE_FROM = 1000  # Rows from which it pays to look for the few pairs that carry any weight.


def _focused(L: Array, X: Array) -> Array:
    """Scale `L` so that a row's fifth neighbour is typically at squared distance 2.

    A much smaller map blurs fine structure away, and a much larger one saturates the softmax.
    """
    distinct = distinct_rows(X)[0]
    if len(distinct) < len(X) / 3:  # Mostly repeats, whose neighbours are their own copies.
        X = X[distinct]
    D = Index(X, L).nearest(X[:: 1 + len(X) // 500], min(6, len(X)))[0]  # The first is itself.
    return L * np.sqrt(2 / max(D[:, -1].mean(), 0.01))


def nca_objective(L: Array, X: Array, y: Array, penalty: float = 0.0) -> tuple[float, Array]:
    """Return ``(sum_i (1 - p_i) + penalty |L|^2) / n`` and its gradient."""
    order, runs = class_runs(y)

    def weigh(D: Array, a: int, b: int) -> tuple[float, Array | list[Array]]:
        if len(X) >= _SPARSE_FROM:
            errors, *weights = sparse_nca_rows(D, runs[a:b])
            if errors >= 0:
                return errors, weights
        return nca_rows(D, runs[a:b]), D

    errors, gradient = all_pairs_objective(L, X[order], weigh)
    return (errors + penalty * np.vdot(L, L)) / len(X), (gradient + 2 * penalty * L) / len(X)


class NCA(LinearMap, MetricClassifier):
    r"""Neighbourhood components analysis (Goldberger et al. 2004).

    Each row picks a neighbour with probability :math:`p_{ij} \propto \exp(-D_{ij})`. L-BFGS
    minimises the expected number of rows that pick another class: see :eq:`eq-nca-loss`.

    Parameters
    ----------
    n_components : int, optional
        Rows of the map; one per feature by default. Fewer start from the principal axes.
    penalty : float
        Weight of :math:`\lVert L \rVert^2`, counted in misclassified rows. The paper and
        scikit-learn have none, and then the map grows until it has memorised the data.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. If not, all are scaled by one factor.
    max_iter : int
        Most L-BFGS iterations.
    tol : float
        Stop once an iteration lowers the loss by less than this.
    n_jobs : int, optional
        Threads. The result does not depend on them.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    loss_history_ : array
        The loss at the start and after each of the `n_iter_` iterations.

    Notes
    -----
    Every pair is visited: an iteration takes :math:`O(n^2 d)` time, in :math:`O(nd + d^2)`
    memory. The loss is not convex, so the result depends on the start.
    """

    _rules: ClassVar[dict[str, Rule]] = {"penalty": NON_NEGATIVE}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        penalty: float = 1.0,
        n_neighbors: int = 3,
        standardize: bool = True,
        max_iter: int = 50,
        tol: float = 1e-4,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.penalty = penalty
        self.n_neighbors = n_neighbors
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, Z: Array, y: Array) -> None:
        unit = spread(Z)
        X = Z / unit
        start = _focused(starting_map(X, self._n_rows(X.shape[1])), X)
        self._map = self._minimise(lambda L: nca_objective(L, X, y, self.penalty), start) / unit
