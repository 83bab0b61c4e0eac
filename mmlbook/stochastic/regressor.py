"""Stochastic NCA for outcomes that are numbers."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from ..forecast.distributions import read_levels, read_thresholds, threshold_targets
from ..inputs.parameters import require_memory
from ..inputs.scaling import warn_of_target_outliers
from ..kernels.types import Array
from .base import StateLearner
from .log import Log


@dataclass(eq=False, repr=False)
class StochasticNCARegressor(RegressorMixin, StateLearner):
    r"""How long will this customer wait? The whole distribution of an outcome, given the state.

    The outcomes are cut into `n_bins` classes of about equal weight, and the map is that of
    `StochasticNCA` on those classes. So it sees a change of spread as well as one of mean.
    Prediction uses the outcomes themselves, not the bins: the estimated distribution is
    :eq:`eq-snca-distribution`, :math:`\hat F(t|x) = \sum_h p_h(x) \hat F(t|b_h)`. With censored
    outcomes it is the Kaplan-Meier estimate under the same weights (Beran 1981).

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
    components_ : ndarray of shape (`n_components_`, d)
        This and the attributes without a description are as for `StochasticNCA`.
    n_components_ : int
    penalty_ : float
    width_ : float
    held_out_gain_ : float
        The share of the overall distribution's ranked probability score that the map saved on
        held-out data: 0 if the state tells nothing, and NaN if nothing was held out.
    states_ : ndarray of shape (m, d)
    counts_ : ndarray of shape (m, n_classes)
        How often the outcome of each state fell into each bin, lowest first. A censored outcome
        is shared among the bins that it could be in.
    prior_visits_ : float
    shrinkage_ : float
    loss_history_ : ndarray
    n_iter_ : int

    Notes
    -----
    The model keeps every distinct (state, outcome) pair, and the distribution of one distinct
    query takes a pass over them. For a very long log, round the outcomes. No prediction lies
    outside the range of the training outcomes.

    Examples
    --------
    >>> from mmlbook import StochasticNCARegressor
    >>> X, wait = [[0], [0], [0], [5], [5], [5]], [1.0, 2.0, 6.0, 10.0, 20.0, 60.0]
    >>> model = StochasticNCARegressor(n_neighbors=1).fit(X, wait)
    >>> model.predict([[1]]).round(2), model.predict_quantiles([[1]], [0.5, 0.9])
    (array([3.]), array([[2., 6.]]))
    >>> model.predict_cdf([[1]], [1, 5]).round(2)
    array([[0.33, 0.67]])
    """

    _ordered: ClassVar[bool] = True

    _: KW_ONLY
    n_bins: int = 8

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        censored: Any = None,
    ) -> Self:
        """Learn from observed states and their outcomes. A failed call keeps an earlier fit.

        Parameters
        ----------
        X, y, sample_weight, groups
            As for `StochasticNCA.fit`.
        censored : array-like of bool, of shape (n,), optional
            True where the outcome is only known to exceed `y`, as for a caller who hung up. The
            forecast is then of the wait of one who holds on. It assumes that, given the state,
            how long a caller would hold on is independent of the wait.
        """
        return self._fit(X, y, sample_weight, groups, censored)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, censored: Any = None
    ) -> Self:
        """Add new rows to the outcomes, and keep the map. The first call is a `fit`.

        The map is learned again, from all the rows, whenever they have more than tripled since
        it last was. The arguments are those of `fit`, and the `groups` are taken to be new ones.
        """
        return self._partial_fit(X, y, sample_weight, groups, censored)

    def _tally(self, log: Log, owner: Array) -> Array:
        if log.levels.dtype.kind not in "biuf":
            raise ValueError(
                "y must hold numbers. Convert durations with .dt.total_seconds(); for class "
                "labels, use StochasticNCA."
            )
        if log.censored.all():
            raise ValueError("Every outcome is censored. Is True marking those that are known?")
        warn_of_target_outliers(log.levels[log.level])
        weight = np.bincount(log.level, log.weights)
        midrank = (np.cumsum(weight) - weight / 2) / weight.sum()
        bins = np.minimum(np.floor(midrank * self.n_bins), self.n_bins - 1)
        bins = np.unique(bins, return_inverse=True)[1]
        m, n_bins = owner.max() + 1, bins[-1] + 1
        what = f"A table of {m:,} states by {n_bins:,} bins"
        require_memory(6.0 * max(m, log.censored.sum()) * n_bins, what, "Lower n_bins")
        known = log.weights * ~log.censored
        counts = np.bincount(owner * n_bins + bins[log.level], known, m * n_bins).reshape(m, -1)
        if log.censored.any():
            tops = log.levels[np.flatnonzero(np.diff(bins))]
            below = threshold_targets(log.outcomes.values, tops, log.censored, log.weights)
            chances = np.diff(below[log.censored], prepend=0, append=1)
            np.add.at(counts, owner[log.censored], log.weights[log.censored, None] * chances)
        return counts

    def predict(self, X: Any) -> Array:
        """Return the expected outcome of each row."""
        return self._smooth(self._scaled(X), lambda P, size: self._log.outcomes.mean(P))

    def predict_cdf(self, X: Any, values: ArrayLike) -> Array:
        """Return each row's chance of an outcome of at most each value.

        The shape is (n, len(values)), or (n,) for one number.
        """
        Z, limits = self._scaled(X), read_thresholds(values)
        return self._smooth(Z, lambda P, size: self._log.outcomes.cdf(P, limits))

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> Array:
        """Return quantiles of each row's outcome, of shape (n, len(quantiles)), or (n,) for one.

        Each is the least training outcome at which `predict_cdf` reaches the level, so they never
        cross.
        """
        Z, levels = self._scaled(X), read_levels(quantiles)
        return self._smooth(Z, lambda P, size: self._log.outcomes.quantiles(P, levels))
