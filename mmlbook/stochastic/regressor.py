"""Stochastic NCA for outcomes that are numbers."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from ..core.parts import part
from ..core.types import Array
from ..kernels.blocks import threads
from .base import StateLearner
from .counts import StateCounts
from .smoothing import mixture_quantiles


@part("outcomes")
class Outcomes:
    """Every distinct (state, outcome) pair, in order of outcome, and each state's mean."""

    values: Array
    states: Array
    #: The pair's share of its state's visits.
    shares: Array
    means: Array


@dataclass(eq=False, repr=False)
class StochasticNCARegressor(RegressorMixin, StateLearner):
    r"""How long will this customer wait? The mean and quantiles of an outcome, given the state.

    The outcomes are cut into `n_bins` classes of about equal weight, and the map is that of
    `StochasticNCA` on those classes. So it sees a change of spread as well as one of mean.
    Prediction uses the outcomes themselves, not the bins: the estimated distribution is
    :eq:`eq-snca-distribution`, :math:`\hat F(t|x) = \sum_h p_h(x) \hat F(t|b_h)`.

    This extension of Laidler et al. is ours.

    Parameters
    ----------
    n_components : int, "auto" or None, default="auto"
        The rows of the map, as for `StochasticNCA`.
    n_bins : int, default=8
        Classes for learning the map. Equal outcomes share a class, so there may be fewer.
    n_neighbors, n_init, penalty, max_states, standardize, max_iter, tol
        As for `StochasticNCA`.
    random_state, n_jobs, verbose
        As for `StochasticNCA`.

    Attributes
    ----------
    components_, n_components_, states_, prior_visits_, loss_history_, n_iter_
        As for `StochasticNCA`.
    counts_ : ndarray of shape (m, n_classes)
        How often the outcome of each state fell into each bin, lowest first.

    Notes
    -----
    The model keeps every distinct (state, outcome) pair, and the quantiles of one distinct query
    take a pass over them. For a very long log, round the outcomes with the `resolution` of
    `StateCounts`. No prediction lies outside the range of the training outcomes.

    Examples
    --------
    >>> X, wait = [[0], [0], [0], [5], [5], [5]], [1.0, 2.0, 6.0, 10.0, 20.0, 60.0]
    >>> model = StochasticNCARegressor(n_neighbors=1).fit(X, wait)
    >>> model.predict([[1]]).round(2), model.predict_quantiles([[1]], [0.5, 0.9])
    (array([3.]), array([[2., 6.]]))
    """

    _: KW_ONLY
    n_bins: int = 8

    _saved = StateLearner._saved | {"outcomes": "_outcomes"}

    def _read_outcomes(self, counts: StateCounts) -> Array:
        if counts.outcomes.dtype.kind not in "biuf":
            raise ValueError("y must hold numbers. For class labels, use StochasticNCA.")
        values, visits = counts.outcomes.astype(np.float64), counts.visits
        cells = counts.table.tocsc().tocoo()  # In order of outcome.
        values, shares = values[cells.col], cells.data / visits[cells.row]
        means = np.bincount(cells.row, values * shares)
        self._outcomes = Outcomes(values, cells.row.astype(np.int64), shares, means)
        weight = counts.table.sum(axis=0)
        midrank = (np.cumsum(weight) - weight / 2) / weight.sum()
        bins = np.minimum(np.floor(midrank * self.n_bins), self.n_bins - 1)
        return np.unique(bins, return_inverse=True)[1]

    def _to_predict(self, X: Any) -> Array:
        Z = self._scaled(X)
        if not hasattr(self, "_outcomes"):
            raise ValueError("This model has no outcomes to predict from: call with_gallery(X, y).")
        return Z

    def predict(self, X: Any) -> Array:
        """Return the expected outcome of each row."""
        Z = self._to_predict(X)
        with threads(self.n_jobs):
            return self._smooth(Z, lambda P: P @ self._outcomes.means)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> Array:
        """Return quantiles of each row's outcome, of shape (n, len(quantiles)), or (n,) for one.

        Each is the least training outcome at which the estimated distribution reaches the level,
        so they never cross.
        """
        Z, levels = self._to_predict(X), np.asarray(quantiles, dtype=np.float64)
        if levels.ndim > 1 or not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"quantiles must be numbers from 0 to 1, not {quantiles!r}.")
        ascending, place = np.unique(levels, return_inverse=True)
        outcomes = self._outcomes.values, self._outcomes.states, self._outcomes.shares
        with threads(self.n_jobs):
            found = self._smooth(Z, lambda P: mixture_quantiles(P, *outcomes, ascending))
        return found[:, place.reshape(levels.shape)]
