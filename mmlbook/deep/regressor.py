"""NCA with a hidden layer, for outcomes that are numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from ..forecast.distributions import (
    Outcomes,
    overall,
    read_levels,
    read_outcomes,
    read_thresholds,
    threshold_targets,
)
from ..inputs.parts import cached
from ..inputs.rows import distinct_rows
from ..inputs.scaling import warn_of_target_outliers
from ..kernels.types import Array
from .base import DeepLearner
from .objectives import squared_score

_LEVELS = np.arange(1, 12) / 12
#: The thresholds together have a variance of about 1. The outcome itself has less, or its long
#: tail would drown them.
_THRESHOLD_SCALE = float((_LEVELS @ (1 - _LEVELS)) ** -0.5)
_MEAN_SCALE = 0.4


def completed_outcomes(y: Array, censored: Array, weights: Array) -> Array:
    """Replace each lower bound with the overall Kaplan-Meier mean of the outcomes beyond it."""
    values, place = np.unique(y, return_inverse=True)
    beyond = 1 - overall(y, censored, weights).cdf(np.ones((1, 1)), values)[0]
    areas = np.cumsum(np.append(np.diff(values) * beyond[:-1], 0)[::-1])[::-1]
    return y + censored * (areas / np.maximum(beyond, 1e-12))[place]


@dataclass(eq=False, repr=False)
class DeepNCARegressor(RegressorMixin, DeepLearner):
    r"""The mean, quantiles and distribution of a numeric outcome, from learned neighbours.

    The map and the self-tuning are those of `DeepNCA`. A forecast is the distribution of the
    training outcomes, in which row j weighs :math:`\exp(-\|e - e_j\|)`. So one fit answers every
    threshold and every level, consistently. The loss is the squared error of the mean, plus the
    ranked probability score at 11 quantiles of the outcome: see :doc:`/book/deep_nca`.

    Parameters
    ----------
    n_components, n_hidden, max_iter, standardize, random_state, n_jobs, verbose
        As for `DeepNCA`.

    Attributes
    ----------
    kind_ : {"linear", "hidden", "sparse"}
        The map that won.
    validation_skill_ : float
        The share of the overall distribution's held-out loss that the map removes.
    prior_weight_ : float
        How many observations the overall distribution counts for in a forecast. It is infinite
        if the map did not clearly beat that distribution.
    loss_history_ : ndarray
        The loss of each batch, up to the step that was kept.
    n_iter_ : int
        The steps of the longest run.

    Notes
    -----
    No prediction lies outside the range of the training outcomes. A forecast that rests on few
    rows tends to have too narrow an interval: see `effective_size`.

    Examples
    --------
    >>> import numpy as np
    >>> from mmlbook import DeepNCARegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(-2, 2, (100, 2))
    >>> y = 1 + X[:, 0] ** 2 + rng.normal(0, 0.3, 100)
    >>> model = DeepNCARegressor().fit(X, y)
    >>> model.predict([[0, 0], [1.7, 0]]).round()
    array([1., 4.])
    >>> model.predict_quantiles([[0, 0]], [0.1, 0.9]).shape
    (1, 2)
    """

    _score = squared_score

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, censored: Any = None
    ) -> Self:
        """Learn the map. If the call fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : array-like of shape (n, d)
            A large array, float32 or memory-mapped too, is read a batch at a time.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            How many observations each row stands for.
        groups : array-like of shape (n,), optional
            Rows of one group, such as a day or a replication, never vouch for each other, in the
            loss or in validation. The groups that sort last are the first to be held out. Rows
            that are plainly a time series are grouped for you, with a warning.
        censored : bool array-like of shape (n,), optional
            True where `y` is only a lower bound. Forecasts are then conditional Kaplan-Meier
            estimates, which assume that censoring is independent of the outcome, given `X`.
        """
        with self._fitting() as model:
            model._fit(X, y, sample_weight, groups, censored)
        return self

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, censored: Any = None
    ) -> Self:
        """Add rows to those that forecasts rest on. On an unfitted model, this is `fit`.

        The map is learned again only when the rows have doubled since it last was, and no more
        once they hold four million numbers. Groups of different calls are different groups.
        """
        fitted = hasattr(self, "_metric")
        with self._fitting(afresh=not fitted) as model:
            (model._add_rows if fitted else model._fit)(X, y, sample_weight, groups, censored)
        return self

    def _read_y(self, y: Any, n: int) -> Array:
        outcomes = read_outcomes(y, n)
        warn_of_target_outliers(outcomes)
        return outcomes

    def _outcomes(self, rows: Array) -> tuple[Array, Array]:
        if self._seen.censored[rows].all():
            raise ValueError("Every outcome is censored, and at least one must be known.")
        return self._seen.y[rows], np.zeros(len(rows), np.int64)

    def _targets(self, y: Array, censored: Array, weights: Array) -> Callable[[Array], Array]:
        thresholds = overall(y, censored, weights).quantiles(np.ones((1, 1)), _LEVELS)[0]
        targets = np.empty((len(y), len(_LEVELS) + 1), np.float32)
        targets[:, :-1] = _THRESHOLD_SCALE * threshold_targets(y, thresholds, censored, weights)
        values = (completed_outcomes(y, censored, weights) - y.min()) / (np.ptp(y) or 1.0)
        values -= np.average(values, weights=weights)
        deviation = np.sqrt(np.average(values**2, weights=weights)) or 1.0
        targets[:, -1] = _MEAN_SCALE * np.clip(values / deviation, -8, 8)
        return lambda rows: targets[rows]

    def _events(self, targets: Array) -> Array:
        return np.minimum(targets[:, :-1] / _THRESHOLD_SCALE, 1)

    def _distribution(self) -> Outcomes:
        seen, gallery = self._observations(), self._gallery

        def collect() -> Outcomes:
            states, rows = gallery.point_of_row, gallery.rows
            y, censored = seen.y[rows], seen.censored[rows]
            first, cells = distinct_rows(np.column_stack([states, y, censored]))
            weights = np.bincount(cells, seen.weights[rows])
            return Outcomes.collect(y[first], censored[first], weights, states[first])

        return cached(gallery, "outcomes", collect)

    def predict(self, X: Any) -> Array:
        """Return the expected outcome of each row."""
        Z, outcomes = self._scaled(X), self._distribution()
        return self._forecast(Z, lambda P, sizes: outcomes.mean(P))

    def predict_quantiles(self, X: Any, quantiles: ArrayLike = (0.1, 0.5, 0.9)) -> Array:
        """Return quantiles of each row's outcome, of shape (n, len(quantiles)), or (n,) for one.

        Each is the least training outcome at which `predict_cdf` reaches the level.
        """
        Z, outcomes, levels = self._scaled(X), self._distribution(), read_levels(quantiles)
        return self._forecast(Z, lambda P, sizes: outcomes.quantiles(P, levels))

    def predict_cdf(self, X: Any, values: ArrayLike) -> Array:
        """Return each row's chance of an outcome of at most each value: (n, len(values))."""
        Z, outcomes, values = self._scaled(X), self._distribution(), read_thresholds(values)
        return self._forecast(Z, lambda P, sizes: outcomes.cdf(P, values))
