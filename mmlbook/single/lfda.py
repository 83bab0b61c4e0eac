"""LFDA: Fisher's discriminant, with only near rows of a class drawn together."""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

import numpy as np

from ..core.classifier import MetricClassifier
from ..core.linalg import covariance, require_matches, within_groups
from ..core.metrics import LinearMetric, Metric
from ..inputs.parameters import one_of
from ..kernels.affinities import to_affinities
from ..kernels.blocks import block_rows, stack_blocks
from ..kernels.dense import distances_to, matmul
from ..kernels.search import group_rows
from ..kernels.types import Array
from ._whitening import fisher_directions, ridge_for


def _pulls(X: Array, k: int) -> Array:
    """Return ``sum_j A_ij (x_i - x_j)`` for each row of one class."""
    n = len(X)
    k = min(k, n - 1)
    height = block_rows(n)
    to_class = distances_to(X)

    @lru_cache(maxsize=1)  # A class of one block is then measured only once.
    def distances(a: int, b: int) -> Array:
        return to_class(X[a:b])

    def squared_scales(a: int, b: int) -> Array:
        D = distances(a, b)
        squares = np.partition(D, k)[:, k].copy()
        has_copies = squares == 0  # Such a row takes the nearest row that differs.
        D = D[has_copies]
        squares[has_copies] = D.min(axis=1, where=D > 0, initial=np.inf)
        return squares

    def pull(a: int, b: int) -> Array:
        A = distances(a, b)
        totals = np.empty(b - a)
        to_affinities(A, rates[a:b], rates, totals)
        return totals[:, None] * X[a:b] - A @ X

    rates = 1 / np.sqrt(stack_blocks(squared_scales, n, height))
    return stack_blocks(pull, n, height)


def local_scatters(X: Array, y: Array, k: int = 7) -> tuple[Array, Array]:
    """Return the local within-class and between-class scatter matrices, divided by n.

    Classes are numbered from 0. A row's local scale is the distance to its `k`-th nearest
    neighbour in its own class.
    """
    n = len(X)
    sizes = np.bincount(y)
    centred = within_groups(X, y)
    size = sizes[y, None]
    pulls = np.empty_like(X)
    for _, rows in group_rows(y):
        pulls[rows] = _pulls(centred[rows], k)
    within = matmul(centred.T, pulls / size)
    # Every pair counts 1 / n in the mixture of the two, but a pair of one class A / n.
    correction = matmul(centred.T, pulls - size * centred) / n
    mixture = n * covariance(X) + correction
    return within / n, (mixture - within) / n


@dataclass(eq=False, repr=False)
class LFDA(MetricClassifier):
    r"""Local Fisher discriminant analysis (Sugiyama 2007).

    Fisher's discriminant draws each whole class together. Here a pair of one class counts only
    as much as its rows are near, so a class may stay in several clusters, and more than C - 1
    directions are found. See :eq:`eq-lfda-scatters`.

    Parameters
    ----------
    n_components : int, optional
        Keep this many leading rows of the map; one per feature by default.
    k : int
        A row's local scale is the distance to its `k`-th nearest neighbour in its own class.
    embedding : {"weighted", "plain", "orthonormalized"}
        Each direction is scaled by the root of its eigenvalue, as in the paper; or is left with
        unit local variance within classes; or the directions become an orthonormal basis, in
        the units of the raw features.
    ridge : float or "auto"
        This fraction of each feature's variance is added to its local variance within classes.
        "auto" is as in `RCA`: next to nothing, unless rows are few.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. It decides which rows are near.
    n_jobs : int, optional
        Threads. The result does not depend on them.

    Notes
    -----
    Classes of :math:`n_c` rows take :math:`O(d \sum_c n_c^2 + nd^2 + d^3)` time, in
    :math:`O(nd + d^2)` memory. The ridge is an addition to the paper, and so is a rule for a row
    with `k` copies of itself: its scale is the distance to the nearest row that differs.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import LFDA
    >>> X, y = load_wine(return_X_y=True)
    >>> LFDA(n_components=2).fit_transform(X, y).shape
    (178, 2)
    """

    _metric_kind = LinearMetric
    _rules = {"embedding": one_of("weighted", "plain", "orthonormalized")}

    n_components: int | None = None
    _: KW_ONLY
    k: int = 7
    embedding: str = "weighted"
    ridge: float | str = "auto"

    def _floats_needed(self, n: int, d: int) -> float:
        return 12.0 * d * d

    def _learn(self, Z: Array, y: Array) -> Metric:
        require_matches(y)
        _, d = Z.shape
        rank = self._rank(d)
        ridge = ridge_for(self.ridge, y, d)
        within, between = local_scatters(Z, y, self.k)
        ratios, L = fisher_directions(within, between, covariance(Z), ridge)
        if self.embedding == "weighted":
            L = np.sqrt(ratios)[:, None] * L
        if self.embedding == "orthonormalized":
            basis, triangle = np.linalg.qr((L / self._scaling.scale).T)
            L = (basis * np.sign(triangle.diagonal())).T * self._scaling.scale
        return self._linear(L[:rank])
