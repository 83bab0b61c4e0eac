"""LMNN: pull target neighbours in, and push other classes out by a margin."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

from ..core.classifier import MetricClassifier
from ..core.constraints import Triplets, class_neighbours
from ..core.linalg import require_matches
from ..core.metrics import Metric
from ..core.optimise import add_penalty, lbfgs, warn_if_cut_short
from ..kernels.blocks import map_blocks
from ..kernels.dense import centred_image, distance_factors, spaced_rows
from ..kernels.losses import margin_hinges
from ..kernels.pairs import PairList
from ..kernels.search import group_rows
from ..kernels.types import Array
from ._from_start import FromStart

_FIRST_ROUND = 4  # Iterations before the second scan; each round doubles them.

_SLACK = 1.3  # Rows this many times farther than the margin are listed too, for later.
MOST_IMPOSTORS = 2**21  # That one scan lists.


class MarginLoss:
    """LMNN's loss over a working list of impostors: calling it returns loss and gradient.

    After ``scan(maps)`` the list holds every row that violates a margin under `maps`, so that
    the value there is the sum over all triplets. Elsewhere it is a lower bound.

    Parameters
    ----------
    X : array of shape (n, d)
    y : int array of shape (n,)
        Classes numbered from 0.
    n_targets : int
        Nearest rows of its own class that each row pulls in.
    push : float
        The weight of the hinges. The pull has ``1 - push``.
    by_class : bool
        Whether maps come in a stack, and a row is measured by that of its class.
    guide : array of shape (n, r), optional
        Other coordinates for the rows, in which to find the targets.
    """

    def __init__(
        self,
        X: Array,
        y: Array,
        n_targets: int,
        push: float,
        by_class: bool = False,
        guide: Array | None = None,
    ) -> None:
        require_matches(y)
        self._X = X
        self._y = y
        self._n = len(y)
        self._pull = 1 - push
        self._push = push
        self._by_class = by_class
        k = min(n_targets, np.bincount(y).max() - 1)
        targets, _ = class_neighbours(X if guide is None else guide, y, k, 0)
        self._listed = targets >= 0
        self._sources, _ = np.nonzero(self._listed)
        self._targets = targets[self._listed]
        self._n_targets = len(self._targets)
        self._keep(np.empty(0, np.int64))

    def _keep(self, impostors: Array) -> None:
        """Make the working list from pairs coded as ``anchor * n + impostor``."""
        self.impostors = impostors
        self._anchors, others = np.divmod(impostors, self._n)
        first = np.r_[self._sources, self._anchors]
        second = np.r_[self._targets, others]
        if self._by_class:
            self._pairs = PairList(self._X, first, second, self._y[second], self._y.max() + 1)
        else:
            self._pairs = PairList(self._X, first, second)

    def _distances(self, maps: Array) -> tuple[Array, Array]:
        """Return each row's distances to its targets, and the distances of all listed pairs."""
        D = self._pairs.distances(maps)
        near = np.full(self._listed.shape, -np.inf)
        near[self._listed] = D[: self._n_targets]
        return near, D

    def _close_pairs(self, Z: Array, columns: Array, reach: Array) -> Iterator[tuple[Array, Array]]:
        """Yield, block by block, the codes of close impostors and their distances over `reach`."""
        y = self._y
        n, width = self._n, len(columns)
        left, right = distance_factors(Z, Z[columns])
        left[:, -2] -= _SLACK * reach  # The product is then negative for a close pair.

        def block(a: int, b: int) -> tuple[Array, Array]:
            D = (left[a:b] @ right).ravel()
            cells = np.flatnonzero(D < 0)
            i, j = np.divmod(cells, width)
            i = a + i
            j = columns[j]
            other = np.flatnonzero(y[i] != y[j])
            ratio = _SLACK + D[cells[other]] / reach[i[other]]
            most = MOST_IMPOSTORS * D.size // n**2
            if len(ratio) > most:
                worst = np.argpartition(ratio, most)[: most + 1]
                other, ratio = other[worst], ratio[worst]
            return (i * n + j)[other], ratio

        return map_blocks(block, n, max(64, 2**17 // width))

    def scan(self, maps: Array) -> int:
        """Check all pairs under `maps`, list the close ones, and count the violations newly found.

        A scan lists about two million pairs at most: the worst of each block of rows.
        """
        near, _ = self._distances(maps)
        reach = np.maximum(1 + near.max(axis=1), -1)  # -1: no targets.
        groups = group_rows(self._y) if self._by_class else [(..., np.arange(self._n))]
        found: list[tuple[Array, Array]] = []
        for g, columns in groups:
            found += self._close_pairs(centred_image(self._X, maps[g]), columns, reach)
        codes, ratios = map(np.concatenate, zip(*found))
        new = np.append(self.impostors, -1)[self.impostors.searchsorted(codes)] != codes
        merged = np.r_[self.impostors, codes[new]]
        self._keep(np.sort(merged if len(merged) <= 2 * MOST_IMPOSTORS else codes))
        return int(np.count_nonzero(ratios[new] < 1))

    def __call__(self, maps: Array) -> tuple[float, Array]:
        """Return the loss per target pair, and its gradient, which has the shape of `maps`."""
        near, W = self._distances(maps)
        of_targets, of_impostors = W[: self._n_targets], W[self._n_targets :]
        slopes = np.zeros_like(near)
        pull = of_targets.sum()
        hinges = margin_hinges(near, self._anchors, of_impostors, slopes)
        of_targets[:] = slopes[self._listed]
        W *= self._push
        of_targets += self._pull
        loss = self._pull * pull + self._push * hinges
        return loss / self._n_targets, self._pairs.gradient(maps, W) / self._n_targets

    def minimise(
        self, start: Array, max_iter: int, tol: float, penalty: float = 0.0, title: str = ""
    ) -> tuple[Array, Array]:
        """Alternate L-BFGS on the working list with scans; return the maps and the loss history.

        `penalty` weighs the squared distance from `start`. A round whose result a scan shows to
        be worse is undone, and counts as flat in the history. `title` turns a progress bar on.
        """

        def objective(maps: Array) -> tuple[float, Array]:
            loss, gradient = self(maps)
            return add_penalty(loss, gradient, penalty, maps - start)

        self.scan(start)
        best = start
        loss, _ = objective(start)
        history = [loss]
        length = _FIRST_ROUND
        with tqdm(total=max_iter, desc=title, disable=not title) as bar:
            while steps := min(length, max_iter + 1 - len(history)):
                maps, losses = lbfgs(objective, best, max_iter=steps, tol=tol)
                taken = len(losses) - 1
                bar.update(taken)
                missed = self.scan(maps)
                loss, _ = objective(maps)
                previous = history[-1]
                if loss < previous:
                    best = maps
                    history += [*losses[1:-1], loss]
                else:
                    history += [previous] * max(1, taken)
                list_complete = not missed or loss - losses[-1] <= tol * max(loss, 1)
                if taken < steps and list_complete:
                    break
                length *= 2
        return best, np.array(history)


def lmnn_objective(
    maps: Array, X: Array, y: Array, n_targets: int = 3, push: float = 0.5
) -> tuple[float, Array]:
    """Return the loss over all triplets and its gradient, for integer labels from 0.

    `maps` is one map, or a stack with one per class as in `MMLMNN`.
    """
    loss = MarginLoss(X, y, n_targets, push, by_class=maps.ndim == 3)
    loss.scan(maps)
    return loss(maps)


def _guide(Z: Array, y: Array, start: Array) -> Array | None:
    """Return the rows under a thin `start`, if their nearest neighbours then agree more.

    Targets that are near only in noise would make a thin map spend its few rows on that noise.
    """
    *_, rank, d = start.shape
    if rank == d:
        return None
    rows = spaced_rows(np.arange(len(y)), 2000)
    labels = y[rows]

    def agreement(points: Array) -> float:
        nearest, _ = class_neighbours(points[rows], np.zeros_like(labels), 1, 0)
        return np.mean(labels == labels[nearest[:, 0]])

    image = centred_image(Z, start)
    return image if agreement(image) > agreement(Z) else None


def fit_margins(model: Any, Z: Array, y: Array, start: Array, penalty: float = 0.0) -> Array:
    """Fit one map, or a stack with one per class, by the model's settings; record the history."""
    name = type(model).__name__
    loss = MarginLoss(Z, y, model.n_targets, model.push, start.ndim == 3, _guide(Z, y, start))
    title = name if model.verbose else ""
    maps, model.loss_history_ = loss.minimise(start, model.max_iter, model.tol, penalty, title)
    model.n_iter_ = len(model.loss_history_) - 1
    warn_if_cut_short(name, model.loss_history_, model.max_iter)
    return maps


def impostor_floats(n: int) -> float:
    """Estimate the numbers that the working list takes at most, with a scan under way."""
    return 8.0 * min(n * n, 2 * MOST_IMPOSTORS)


@dataclass(eq=False, repr=False)
class LMNN(MetricClassifier, FromStart):
    r"""Large margin nearest neighbour (Weinberger and Saul 2009).

    Each row pulls in a few fixed target neighbours of its class, and pays a hinge for every row
    of another class that is not farther than a target by a margin of 1: see :eq:`eq-lmnn-loss`.

    Parameters
    ----------
    n_components : int, optional
        Rows of the map; one per feature by default. If given, `X` may be sparse.
    init : {"auto", "identity", "pca", "lda"} or array of shape (n_components, d)
        The starting map. "auto" is the identity, or for fewer rows "lda": discriminant
        directions, filled up with principal axes. An array is in the units of the raw features.
    warm_start : bool
        Start from the last fit's `components_`, if there was one.
    n_targets : int
        Target neighbours of each row, chosen by Euclidean distance. Small classes give fewer.
        With fewer components than features they are chosen under the starting map instead, if
        that classifies the training rows better.
    push : float above 0, up to 1
        The paper's :math:`\mu`: the weight of the hinges, while the pull has ``1 - push``.
    n_neighbors : int
        Neighbours that vote in `predict`.
    standardize : bool
        Scale each feature to unit variance first. If not, all are scaled by one factor.
    max_iter : int
        Most L-BFGS iterations.
    tol : float
        Stop once an iteration lowers the loss by less than this fraction, and no impostor that
        matters is unlisted.
    n_jobs : int, optional
        Threads. The result does not depend on them.
    verbose : bool
        Show a progress bar.

    Attributes
    ----------
    loss_history_ : array
        The loss at the start and after each of the `n_iter_` iterations. It is over the listed
        impostors, so it can rise when a scan finds more.

    Notes
    -----
    The paper solves a semidefinite programme. Here L-BFGS works on the map, and the hinge's
    corner is rounded over a width of 0.1. An iteration visits only a list of likely impostors,
    and a handful of :math:`O(n^2 d)` scans keep that list complete. Should more than two million
    pairs crowd the margins at once, the worst two million stand in for them all.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import LMNN
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LMNN(n_components=2).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.components_.shape
    (2, 13)
    """

    _multiplies_only = True

    n_components: int | None = None
    _: KW_ONLY
    n_targets: int = 3
    push: float = 0.5

    def _floats_needed(self, n: int, d: int) -> float:
        return super()._floats_needed(n, d) + impostor_floats(n)

    def _learn(self, Z: Array, y: Array) -> Metric:
        return self._linear(fit_margins(self, Z, y, self._first_map(Z, y)))

    def _learn_comparisons(self, Z: Array, quadruplets: Array) -> Metric:
        triplets = Triplets.from_quadruplets(quadruplets)
        pairs = PairList(Z, triplets.anchors, triplets.ends)
        pull = (1 - self.push) * triplets.is_target / len(quadruplets)

        def objective(L: Array) -> tuple[float, Array]:
            D = pairs.distances(L)
            hinge, W = triplets.hinge(D)
            return np.vdot(pull, D) + self.push * hinge, pairs.gradient(L, pull + self.push * W)

        return self._linear(self._minimise(objective, self._first_map(Z)))
