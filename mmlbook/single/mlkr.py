"""MLKR: the metric under which a Gaussian kernel predicts a number best."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import RegressorMixin

from ..core.optimise import add_penalty
from ..inputs.labels import read_numbers
from ..inputs.outliers import inlier_ranges, shorten_tails
from ..inputs.scaling import warn_of_target_outliers
from ..kernels.blocks import block_rows, map_rows, threads
from ..kernels.dense import all_pairs_objective, distance_factors
from ..kernels.softmax import softmin_rows
from ..kernels.types import Array
from ._from_start import FromStart


def mlkr_objective(L: Array, X: Array, y: Array, penalty: float = 0.0) -> tuple[float, Array]:
    """Return ``(sum of squared leave-one-out errors + penalty |L|^2) / n`` and its gradient."""
    n = len(y)
    ones_and_targets = np.stack([np.ones(n), y])

    def weigh(P: Array, a: int, b: int) -> tuple[float, Array]:
        softmin_rows(P)
        predicted = P @ y
        errors = predicted - y[a:b]
        doubled = 2 * errors
        slopes = np.column_stack([doubled * predicted, -doubled])
        for s in range(0, b - a, 16):  # A second array as large as P would be paged in each time.
            P[s : s + 16] *= slopes[s : s + 16] @ ones_and_targets
        return errors @ errors, P

    loss, gradient = all_pairs_objective(L, X, weigh)
    loss, gradient = add_penalty(loss, gradient, penalty, L)
    return loss / n, gradient / n


def _read_numbers(y: Any, n: int) -> Array:
    y = read_numbers(y, n)
    warn_of_target_outliers(y)
    return y


def _standardised(y: Array) -> Array:
    """Scale the targets for learning, and limit outliers, which would dominate the loss."""
    low, high = inlier_ranges(y[:, None])
    y = shorten_tails(y, low, high, high / 30 - low / 30)
    unit = (y - y.min()) / (np.ptp(y) or 1.0)  # Its squares cannot overflow.
    return (unit - unit.mean()) / (unit.std() or 1.0)


def _slices(y: Array) -> Array | None:
    """Cut the targets at their deciles, into classes for a discriminant start."""
    n = len(y)
    ranks = rankdata(y) - 0.5  # Equal targets share a rank, and so a slice.
    _, slices = np.unique(ranks * min(10, n // 2) // n, return_inverse=True)
    return slices if slices.any() else None


@dataclass(eq=False, repr=False)
class MLKR(RegressorMixin, FromStart):
    r"""Metric learning for kernel regression (Weinberger and Tesauro 2007).

    It predicts a mean of the training targets, weighted by :math:`\exp(-D)`. L-BFGS minimises the
    squared error of that prediction when each row is left out: see :eq:`eq-mlkr-loss`. The size
    of the map is the kernel's width, so no bandwidth is left to choose.

    Parameters
    ----------
    n_components : int, optional
        Rows of the map; one per feature by default.
    init : {"auto", "identity", "pca", "lda"} or array of shape (n_components, d)
        The starting map. "auto" is the identity, or for fewer rows "lda": the directions that
        tell the target's deciles apart. An array is in the units of the raw features.
    warm_start : bool
        Start from the last fit's `components_`, if there was one.
    penalty : float
        Weight of :math:`\lVert L \rVert^2`, beside the sum of squared errors of the standardised
        target. The paper has none. Raise it when rows are few and the target is noisy.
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
    memory, and a prediction :math:`O(nd)`. It never predicts outside the range of the training
    targets. For quantiles as well as a mean, see `StochasticNCARegressor`.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from mmlbook import MLKR
    >>> X, y = make_friedman1(400, random_state=0)
    >>> round(MLKR().fit(X[:300], y[:300]).score(X[300:], y[300:]), 1)
    0.9
    """

    _saved = FromStart._saved | {"targets": "_targets"}
    _of_gallery = ("_gallery", "_targets")

    n_components: int | None = None
    _: KW_ONLY
    penalty: float = 1.0
    standardize: bool = True
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the metric from features `X` of shape (n, d) and numeric targets `y`.

        If the call fails or is interrupted, an earlier fit stays as it was.
        """
        with self._fitting() as model:
            X = model._read(X)
            y = _read_numbers(y, len(X))
            training = model._fit_scaling(X)
            model._targets = y[training.rows]
            Z, targets = training.Z, _standardised(model._targets)
            start = model._first_map(Z, _slices(targets), for_softmax=True)
            L = model._minimise(lambda L: mlkr_objective(L, Z, targets, model.penalty), start)
            model._keep(model._linear(L), training)
        return self

    def _label_gallery(self, y: Any) -> None:
        rows = self._gallery.rows
        self._targets = _read_numbers(y, len(rows))[rows]

    def predict(self, X: Any) -> Array:
        """Return, for each row, the kernel-weighted mean of the training targets."""
        Z = self._scaled(X)
        if not hasattr(self, "_targets"):
            raise ValueError("This model has no targets to average. Call with_gallery(X, y).")

        def average(factors: Array) -> Array:
            P = factors @ right
            softmin_rows(P)
            return P @ self._targets

        with threads(self.n_jobs):
            left, right = distance_factors(self._metric.place(Z), self._gallery.points)
            return map_rows(average, left, block_rows(len(self._targets)))
