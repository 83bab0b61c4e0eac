"""Forecasts of a number: its mean, its quantiles and its whole distribution."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from ..inputs.parts import cached
from ..inputs.reading import read_numbers
from ..inputs.scaling import OutlierWarning
from ..inputs.warning import warn
from ..kernels.types import Array
from .distributions import Outcomes, read_levels, read_thresholds
from .forecaster import Forecaster
from .observations import Observations
from .weights import Weights


class ForecastRegressor(RegressorMixin, Forecaster):
    """A forecaster whose outcomes are numbers."""

    _numeric = True

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        groups: Any = None,
        censored: Any = None,
    ) -> Self:
        """Learn the map. If the call fails or is interrupted, an earlier fit stays as it was.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n, d)
            A frame of pandas, Polars or Arrow may hold text, categories, booleans, dates and gaps,
            and is read as by `TableEncoder`. An array may hold NaN.
        y : array-like of shape (n,)
        sample_weight : array-like of shape (n,), optional
            How much each row matters. Only the proportions count. A row of weight zero is left out.
        counts : array-like of shape (n,), optional
            How many observations each row stands for: the same as repeating it.
        groups : array-like of shape (n,), optional
            Rows of one group, such as a day, a run or a patient, never vouch for each other, in
            the loss or in validation. The groups that sort last are the first to be held out.
            Without several groups, a time series is cut into stretches, with a warning.
        censored : array-like of bool, of shape (n,), optional
            True where the outcome is only known to exceed `y`, as for a caller who hung up. The
            forecast is then a Kaplan-Meier estimate of the wait of one who holds on. It assumes
            that, given `X`, how long a caller would hold on is independent of the wait.
        """
        about = {"counts": counts, "groups": groups, "censored": censored}
        return self._fit(X, y, sample_weight=sample_weight, **about)

    def partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        groups: Any = None,
        censored: Any = None,
    ) -> Self:
        """Add rows to those that forecasts rest on. On an unfitted model, this is `fit`.

        The map is learned again, from all the rows, once they have grown by half, or the new ones
        are forecast clearly worse than held-out ones were, or a constant column starts to vary.
        The arguments are those of `fit`. A group may go on from one call to the next.
        """
        about = {"counts": counts, "groups": groups, "censored": censored}
        return self._partial_fit(X, y, sample_weight=sample_weight, **about)

    def _observe(self, X: Any, cells: Array, y: Any, **about: Any) -> Observations:
        return Observations.read(X, cells, read_numbers(y, len(cells)), True, **about)

    def _learn_from(self, seen: Observations) -> None:
        if seen.censored.all():
            raise ValueError("Every outcome is censored. Is True marking those that are known?")
        if len(lone := seen.levels[seen.lone]):
            warn(
                f"The target y has {len(lone)} value(s) far outside the rest, such as "
                f"{lone[0]:.4g}. They count only for the queries nearest to them. If they stand "
                "for missing values, drop those rows.",
                OutlierWarning,
            )
        super()._learn_from(seen)

    def _outcomes(self) -> Outcomes:
        seen = self._seen

        def collect() -> Outcomes:
            overall = np.bincount(
                2 * seen.level + seen.censored, seen.overall, 2 * len(seen.levels)
            )
            return Outcomes(seen.levels, seen.table(seen.state), overall)

        return cached(seen, "outcomes", collect)

    def _errors(self, weights: Weights, new: Observations, rows: Array) -> tuple[Array, float]:
        seen, mean = self._seen, self._outcomes().summarise(*weights[:2])[:, 0]
        errors = new.levels[new.level[rows]] - mean
        values = seen.levels[seen.level]
        variance = seen.overall @ (values - seen.overall @ values) ** 2
        return np.where(new.censored[rows], np.maximum(errors, 0), errors) ** 2, variance

    def _distribution(self, X: Any, elapsed: Any, **asked: Array) -> Array:
        if elapsed is None:
            return self._summary(X, lambda w: self._outcomes().summarise(*w[:2], **asked))
        cells, times = self._query_cells(X), read_thresholds(elapsed, "elapsed")
        if times.shape not in ((), (len(cells),)):
            raise ValueError(f"elapsed needs one number, or one for each of {len(cells)} rows.")
        times = np.broadcast_to(times, len(cells))

        def summarise(weights: Weights, rows: slice) -> Array:
            return self._outcomes().summarise(*weights[:2], times[rows], **asked)

        return np.concatenate(self._forecast(cells, summarise))

    def predict(self, X: Any, *, elapsed: Any = None) -> Array:
        """Return the expected outcome of each row.

        If the largest outcomes are censored, this is the restricted mean: that of the outcome cut
        off where the follow-up ends.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n, d)
        elapsed : float or array-like of shape (n,), optional
            Forecast the whole outcome given that it exceeds this, as for a wait that is under way.
            Subtract it for the rest of the wait. Past every training outcome nothing is known:
            the mean is then `elapsed` itself, and every quantile is infinite.
        """
        return self._distribution(X, elapsed)[:, 0]

    def predict_cdf(self, X: Any, values: ArrayLike, *, elapsed: Any = None) -> Array:
        """Return each row's chance of an outcome of at most each value.

        The shape is (n, len(values)), or (n,) for one number. Where the follow-up ends, the chance
        stops rising. `elapsed` is as for `predict`.
        """
        at = read_thresholds(values)
        return self._distribution(X, elapsed, at=at)[:, slice(1, None) if at.ndim else 1]

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike = (0.1, 0.5, 0.9), *, elapsed: Any = None
    ) -> Array:
        """Return quantiles of each row's outcome, of shape (n, len(quantiles)), or (n,) for one.

        Each is the least training outcome at which `predict_cdf` reaches the level, so they never
        cross. One that lies beyond the follow-up is infinite. `elapsed` is as for `predict`.
        """
        levels = read_levels(quantiles)
        return self._distribution(X, elapsed, levels=levels)[
            :, slice(1, None) if levels.ndim else 1
        ]
