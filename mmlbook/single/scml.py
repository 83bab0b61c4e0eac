"""Sparse compositional metric learning, with one metric for the whole space."""

from dataclasses import KW_ONLY, dataclass
from math import ceil
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..core.classifier import MetricClassifier
from ..core.clusters import k_means
from ..core.constraints import Triplets
from ..core.linalg import discriminant_directions, spectrum
from ..core.metrics import LinearMetric, Metric
from ..inputs.rows import distinct_rows
from ..kernels.blocks import map_rows
from ..kernels.dense import gram, squared_distances
from ..kernels.pairs import PairList
from ..kernels.search import group_rows, smallest
from ..kernels.types import Array, Objective, Seed


def _fisher_directions(X: Array, sizes: Array, count: int) -> Array:
    """Return the `count` leading unit directions of each of a stack of samples, in one list.

    In every sample the first ``sizes[0]`` rows are one class, the next ``sizes[1]`` another...
    """
    _, _, d = X.shape
    X = X - X.mean(axis=1, keepdims=True)
    means = np.add.reduceat(X, np.cumsum(sizes) - sizes, axis=1) / sizes[:, None]
    spread = X - np.repeat(means, sizes, axis=1)
    within = spread.mT @ spread
    ridge = 1e-3 * np.einsum("kii->k", within) / d + 1e-9 * np.einsum("kij,kij->k", X, X)
    within += np.where(ridge > 0, ridge, 1)[:, None, None] * np.eye(d)
    # With S_b = R'R, the eigenproblem needs only as many rows as there are classes.
    R: Any = np.linalg.qr(means * np.sqrt(sizes)[:, None], mode="r")
    solved = np.linalg.solve(within, R.mT)
    ratios, vectors = (part[..., ::-1][..., :count] for part in np.linalg.eigh(R @ solved))
    separating = ratios > 1e-9 * np.maximum(ratios[:, :1], 1)
    directions = (solved @ vectors).mT[separating]
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def fisher_basis(Z: Array, y: Array, n_bases: int, random_state: Seed = 0) -> Array:
    """Return up to `n_bases` unit rows: Fisher's directions around k-means centres.

    Around each centre it takes the 10 nearest rows of every class, then the 20 nearest (20 and
    50 above 50 features). Centres that take the same rows count once. If the classes' means
    coincide everywhere, the coordinate axes are returned.
    """
    _, d = Z.shape
    _, members = np.unique(y, return_counts=True)
    count = min(len(members) - 1, d)
    few, many = (10, 20) if d <= 50 else (20, 50)
    centres = k_means(Z, ceil(n_bases / (2 * count)), random_state)
    D = squared_distances(centres, Z)
    ranked = []
    for _, rows in group_rows(y):
        _, nearest = smallest(D[:, rows], min(len(rows), many))
        ranked.append(rows[nearest])

    def directions(reach: int) -> Array:
        samples = np.hstack([np.sort(rows[:, :reach], axis=1) for rows in ranked])
        distinct, _ = distinct_rows(samples)
        sizes = np.minimum(members, reach)
        step = max(1, 2**19 // (d * (d + samples.shape[1])))
        return map_rows(
            lambda rows: _fisher_directions(Z[rows], sizes, count), samples[distinct], step
        )

    basis = directions(few)
    if members.max() > few:
        basis = np.vstack([basis, directions(many)])
    return (basis if len(basis) else np.eye(d))[:n_bases]


def scml_objective(
    w: Array, basis: Array, triplets: Triplets, pairs: PairList, penalty: float
) -> tuple[float, Array]:
    """Return SCML's loss and its gradient in the weights `w` of the rows of `basis`.

    `pairs` is ``PairList(X, triplets.anchors, triplets.ends)``.
    """
    used = w > 0
    L: Any = np.sqrt(w[used, None]) * basis[used]
    n_used, d = L.shape
    if n_used > d:
        L = np.linalg.qr(L, mode="r")  # The same metric in fewer rows.
    loss, W = triplets.hinge(pairs.distances(L))
    slopes = np.einsum("kd,kd->k", basis @ pairs.scatter(W), basis)
    return loss + penalty * w.sum(), slopes + penalty


def comparison_basis(Z: Array, quadruplets: Array, n_bases: int, random_state: Seed = 0) -> Array:
    """Return up to `n_bases` unit rows, for comparisons that come with no classes.

    They are directions along which the farther pairs differ more than the nearer ones, a few
    from each of many random samples of the comparisons.
    """
    m = len(quadruplets)
    _, d = Z.shape
    generator = check_random_state(random_state)
    count = min(d, 3)
    n_samples = ceil(n_bases / count)
    sizes = np.geomspace(min(m, 50 * d), min(m, 3 * d), n_samples).astype(int)
    basis = []
    for size in sizes:
        a, b, c, e = Z[quadruplets[generator.randint(m, size=size)].T]
        near, far = gram(a - b), gram(c - e)
        near += 0.01 * np.trace(far) / d * np.eye(d)
        _, directions = discriminant_directions(near, far)
        basis.append(directions[:count])
    rows = np.vstack(basis)[:n_bases]
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@dataclass(eq=False, repr=False, kw_only=True)
class SparseComposition(MetricClassifier):
    """What both forms of SCML share: a basis and triplets, from classes or from comparisons."""

    _unit_spread = True

    penalty: float = 1e-3
    n_targets: int = 3
    n_impostors: int = 10
    tol: float = 1e-5
    random_state: Seed = 0
    verbose: bool = False

    def _floats_needed(self, n: int, d: int) -> float:
        per_row = 3 * self.n_bases + 4 * d + 10 * (self.n_targets + self.n_impostors)
        per_base = 4.0 * d + 2000
        return 12.0 * d * d + n * per_row + self.n_bases * per_base

    def _compose(self, Z: Array, basis: Array, triplets: Triplets) -> Metric:
        """Learn the weights of the rows of `basis`."""
        raise NotImplementedError

    def _learn(self, Z: Array, y: Array) -> Metric:
        triplets = Triplets(Z, y, self.n_targets, self.n_impostors)
        basis = fisher_basis(Z, y, self.n_bases, self.random_state)
        self.basis_ = self._scaling.to_raw(basis)
        return self._compose(Z, basis, triplets)

    def _learn_comparisons(self, Z: Array, quadruplets: Array) -> Metric:
        basis = comparison_basis(Z, quadruplets, self.n_bases, self.random_state)
        self.basis_ = self._scaling.to_raw(basis)
        return self._compose(Z, basis, Triplets.from_quadruplets(quadruplets))

    def _global_problem(
        self, Z: Array, basis: Array, triplets: Triplets
    ) -> tuple[Objective, Array]:
        """Return the objective of one weight per direction, and its start."""
        pairs = PairList(Z, triplets.anchors, triplets.ends)
        n_bases, d = basis.shape
        start = np.full(n_bases, d / n_bases)
        return lambda w: scml_objective(w, basis, triplets, pairs, self.penalty), start


@dataclass(eq=False, repr=False)
class SCML(SparseComposition):
    r"""Sparse compositional metric learning (Shi, Bellet and Sha 2014), in its global form.

    The metric is a sum :math:`M = \sum_k w_k b_k b_k^\top` of fixed directions, each of which
    separates the classes somewhere. Only the weights :math:`w \ge 0` are learned, by the convex
    loss :eq:`eq-scml-loss`: the mean of :math:`h(1 + D_{ij} - D_{il})` over neighbour triplets,
    plus :math:`\beta \sum_k w_k`.

    Parameters
    ----------
    n_components : int, optional
        Keep this many leading eigenvectors of M. By default all.
    n_bases : int, default=200
        The most directions to choose from. The authors' demonstration has 400.
    penalty : float, default=0.001
        :math:`\beta`. More keeps fewer directions.
    n_targets, n_impostors : int, default=3, 10
        Each row's nearest rows of its own class and of others, which make up its triplets.
    n_neighbors : int, default=3
        The rows that vote.
    standardize : bool, default=True
    max_iter : int, default=200
    tol : float, default=1e-5
    random_state : int, RandomState or None, default=0
        Seeds k-means.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components, d)
    basis_ : ndarray of shape (K, d)
        The directions b_k as rows, in the units of the raw features.
    weights_ : ndarray of shape (K,)
        One per row of `basis_`. Unlike M, the best weights need not be unique.
    n_iter_ : int
    loss_history_ : ndarray

    Notes
    -----
    The solver is ours: L-BFGS-B on a smoothed hinge, where the authors use stochastic dual
    averaging. An iteration costs O((n + K) d²), whatever the number of triplets that a direction
    takes part in. M cannot leave the span of the basis.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import SCML
    >>> X, y = load_wine(return_X_y=True)
    >>> model = SCML().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.fit_triplets(X, [[0, 1, 99], [99, 100, 170]]).transform(X).shape
    (178, 13)
    """

    _metric_kind = LinearMetric

    n_components: int | None = None
    _: KW_ONLY
    n_bases: int = 200
    max_iter: int = 200

    def _compose(self, Z: Array, basis: Array, triplets: Triplets) -> Metric:
        _, d = Z.shape
        rank = self._rank(d)
        objective, start = self._global_problem(Z, basis, triplets)
        self.weights_ = self._minimise(objective, start, non_negative=True)
        values, vectors = spectrum((basis.T * self.weights_) @ basis)
        values[values < 1e-13 * values[0]] = 0
        return self._linear((np.sqrt(values)[:, None] * vectors)[:rank])
