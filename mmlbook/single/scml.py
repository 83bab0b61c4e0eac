"""Sparse compositional metric learning, with one metric for the whole space."""

from typing import ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..core.base import MetricClassifier
from ..core.clusters import k_means
from ..core.geometry import LinearMap
from ..core.inputs import distinct_rows
from ..core.linalg import spectrum
from ..core.parameters import COUNT, NON_NEGATIVE, Rule
from ..core.triplets import Triplets, UnitSpreadLearner
from ..core.types import Array, Objective, Seed
from ..kernels.blocks import map_blocks
from ..kernels.dense import squared_distances
from ..kernels.pairs import PairList
from ..kernels.search import group_rows, smallest


def _fisher_directions(X: Array, sizes: Array, count: int) -> Array:
    """Return the `count` leading unit directions of each of a stack of samples, in one list.

    In every sample the first ``sizes[0]`` rows are one class, the next ``sizes[1]`` another...
    """
    d = X.shape[2]
    X = X - X.mean(axis=1, keepdims=True)
    means = np.add.reduceat(X, np.cumsum(sizes) - sizes, axis=1) / sizes[:, None]
    spread = X - np.repeat(means, sizes, axis=1)
    within = spread.mT @ spread
    ridge = 1e-3 * np.einsum("kii->k", within) / d + 1e-9 * np.einsum("kij,kij->k", X, X)
    within += np.where(ridge > 0, ridge, 1)[:, None, None] * np.eye(d)
    # With S_b = R'R, the eigenproblem needs only as many rows as there are classes.
    R = np.asarray(np.linalg.qr(means * np.sqrt(sizes)[:, None], mode="r"))
    solved = np.linalg.solve(within, R.mT)
    ratios, vectors = (part[..., ::-1][..., :count] for part in np.linalg.eigh(R @ solved))
    directions = (solved @ vectors).mT[ratios > 1e-9 * np.maximum(ratios[:, :1], 1)]
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


def fisher_basis(Z: Array, y: Array, n_bases: int, random_state: Seed = 0) -> Array:
    """Return up to `n_bases` unit rows: Fisher's directions around k-means centres.

    Around each centre it takes the 10 nearest rows of every class, then the 20 nearest (20 and
    50 above 50 features). Centres that take the same rows count once. If the classes' means
    coincide everywhere, the coordinate axes are returned.
    """
    d, classes = Z.shape[1], [rows for _, rows in group_rows(y)]
    count, members = min(len(classes) - 1, d), np.array([len(rows) for rows in classes])
    reaches = (10, 20) if d <= 50 else (20, 50)
    centres = k_means(Z, -(-n_bases // (2 * count)), random_state)
    D = squared_distances(centres, Z)
    ranked = [rows[smallest(D[:, rows], min(len(rows), reaches[1]))[1]] for rows in classes]

    def directions(reach: int) -> list[Array]:
        samples = np.hstack([np.sort(rows[:, :reach], axis=1) for rows in ranked])
        samples, sizes = samples[distinct_rows(samples)[0]], np.minimum(members, reach)
        step = max(1, 2**19 // (d * (d + samples.shape[1])))
        return list(
            map_blocks(
                lambda a, b: _fisher_directions(Z[samples[a:b]], sizes, count), len(samples), step
            )
        )

    wider = directions(reaches[1]) if members.max() > reaches[0] else []
    basis = np.vstack(directions(reaches[0]) + wider)[:n_bases]
    return basis if len(basis) else np.eye(d)[:n_bases]


def scml_objective(
    w: Array, basis: Array, triplets: Triplets, pairs: PairList, penalty: float
) -> tuple[float, Array]:
    """Return SCML's loss and its gradient in the weights `w` of the rows of `basis`.

    `pairs` is ``PairList(X, triplets.anchors, triplets.ends)``.
    """
    L = np.sqrt(w[w > 0, None]) * basis[w > 0]
    if len(L) > L.shape[1]:
        L = np.asarray(np.linalg.qr(L, mode="r"))  # The same metric in fewer rows.
    loss, W = triplets.hinge(pairs.distances(L))
    slopes = np.einsum("kd,kd->k", basis @ pairs.scatter(W), basis)
    return loss + penalty * w.sum(), slopes + penalty


class SparseComposition(UnitSpreadLearner, MetricClassifier):
    """The first stage of both forms of SCML: a basis, triplets and the global weights."""

    _rules: ClassVar[dict[str, Rule]] = {
        "n_bases": COUNT,
        "penalty": NON_NEGATIVE,
        "n_targets": COUNT,
        "n_impostors": COUNT,
    }

    def _floats_needed(self, n: int, d: int) -> float:
        per_row = 3 * self.n_bases + 4 * d + 10 * (self.n_targets + self.n_impostors)
        return 12.0 * d * d + n * per_row + self.n_bases * (4.0 * d + 2000)

    def _compose(self, Z: Array, y: Array) -> tuple[Triplets, Objective, Array]:
        """Set `_basis`; return the triplets, the global objective and its start."""
        triplets = Triplets(Z, y, self.n_targets, self.n_impostors)
        self._basis = basis = fisher_basis(Z, y, self.n_bases, self.random_state)
        pairs = PairList(Z, triplets.anchors, triplets.ends)
        start = np.full(len(basis), Z.shape[1] / len(basis))
        return triplets, lambda w: scml_objective(w, basis, triplets, pairs, self.penalty), start

    @property
    def basis_(self) -> Array:
        """The directions b_k as rows, in the units of the raw features."""
        check_is_fitted(self)
        return self._in_raw_units(self._basis)


class SCML(LinearMap, SparseComposition):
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
    max_iter : int, default=100
    tol : float, default=1e-5
    random_state : int, RandomState or None, default=0
        Seeds k-means.
    n_jobs : int, optional
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components, d)
    basis_ : ndarray of shape (K, d)
    weights_ : ndarray of shape (K,)
        One per row of `basis_`. Unlike M, the best weights need not be unique.
    n_iter_ : int
    loss_history_ : ndarray

    Notes
    -----
    The solver is ours: L-BFGS-B on a smoothed hinge, where the authors use stochastic dual
    averaging. An iteration costs O((n + K) d²), whatever the number of triplets that a direction
    takes part in. M cannot leave the span of the basis.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_bases: int = 200,
        penalty: float = 1e-3,
        n_targets: int = 3,
        n_impostors: int = 10,
        n_neighbors: int = 3,
        standardize: bool = True,
        max_iter: int = 100,
        tol: float = 1e-5,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_bases = n_bases
        self.penalty = penalty
        self.n_targets = n_targets
        self.n_impostors = n_impostors
        self.n_neighbors = n_neighbors
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _fit(self, Z: Array, y: Array) -> None:
        rows = self._n_rows(Z.shape[1])
        _, objective, start = self._compose(Z, y)
        self.weights_ = self._minimise(objective, start, non_negative=True)
        values, vectors = spectrum((self._basis.T * self.weights_) @ self._basis)
        values[values < 1e-13 * values[0]] = 0
        self._map = (np.sqrt(values)[:, None] * vectors)[:rows]
