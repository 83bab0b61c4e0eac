"""Forecasts of a number: its mean, its quantiles and its whole distribution."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from ..core.gallery import Gallery
from ..inputs.labels import read_numbers
from ..inputs.scaling import OutlierWarning
from ..inputs.warning import warn
from ..kernels.types import Array
from .cases import Queries
from .censoring import LEVELS, has_events, pinball_skill, read_outcomes
from .distributions import read_levels, read_thresholds
from .forecaster import Forecaster, Maps
from .forecasts import NumberForecast
from .observations import Observations
from .queries import summaries, weigh_blocks
from .sample import Sample
from .spread import INTERVAL, Spread, needed_spreads
from .trend import Trend
from .trend_search import TrendSearch
from .weights import Kernel, Weights

_NO_TREND, _NO_SPREAD = Trend(), Spread()


def _summaries_after(forecast: NumberForecast, cells: Array, elapsed: Any, asked: Any) -> Array:
    """Summarise each query's outcome, given that it exceeds the user's `elapsed`."""
    times, n_queries = read_thresholds(elapsed, "elapsed"), len(cells)
    if times.shape not in ((), (n_queries,)):
        raise ValueError(f"elapsed needs one number, or one for each of {n_queries} rows.")
    times = np.broadcast_to(times, n_queries)

    def summarise(queries: Queries, weights: Weights, rows: slice) -> Array:
        return forecast.summarise(queries, weights, times[rows], **asked)

    return np.concatenate(weigh_blocks(forecast.cases, cells, summarise))


def _without_mean(found: Array, asked: Array) -> Array:
    """Return the summaries that follow the mean: as a vector if a single number was `asked`."""
    return found[:, 1:] if asked.ndim else found[:, 1]


class ForecastRegressor(RegressorMixin, Forecaster):
    """A forecaster whose outcomes are numbers."""

    trend: float | str
    _trend: Trend
    _spread: Spread

    __metadata_request__fit = {"groups": True, "censored": True}
    __metadata_request__partial_fit = {"groups": True, "censored": True}
    __metadata_request__score = {"censored": True}
    _saved = Forecaster._saved | {"trend": "_trend", "spread": "_spread"}
    _numeric = True

    @property
    def trend_(self) -> float:
        """The share of the linear trend by which each case is adjusted to the query."""
        return float(self._trend.share)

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
            Numbers, or scikit-survival's structured array of (event, time).
        sample_weight : array-like of shape (n,), optional
            How much each row matters. Only the proportions count. A row of weight zero is left out.
        counts : array-like of shape (n,), optional
            How many observations each row stands for: the same as repeating it.
        groups : array-like of shape (n,), optional
            Labels for correlated rows, such as those of one day, run or patient. Whole groups are
            held out, so the model is tuned for new groups; for later rows of known ones, use `time`
            alone. With neither, a time series is cut into stretches, with a warning.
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
        The spread, and a trend whose share is above 0, are brought up to date at every call.
        The arguments are those of `fit`. A group may go on from one call to the next.
        """
        about = {"counts": counts, "groups": groups, "censored": censored}
        return self._partial_fit(X, y, sample_weight=sample_weight, **about)

    def _observe(
        self, X: Any, cells: Array, y: Any, *, censored: Any = None, **about: Any
    ) -> Observations:
        values, flags = read_outcomes(y, censored, len(cells))
        return Observations.read(X, cells, values, numeric=True, censored=flags, **about)

    def _learn_from(self, seen: Observations) -> None:
        if seen.censored.all():
            raise ValueError("Every outcome is censored. Is True marking those that are known?")
        outliers = seen.levels[seen.outlying]
        if n_outliers := len(outliers):
            warn(
                f"The target y has {n_outliers} value(s) far outside the rest, such as "
                f"{outliers[0]:.4g}. They count only for the queries nearest to them. If they "
                "stand for missing values, drop those rows.",
                OutlierWarning,
            )
        super()._learn_from(seen)

    def _fit_trend(self, sample: Sample, maps: Maps, kernel: Kernel) -> None:
        search = TrendSearch(self._encoder, self._seen, sample, maps.validation)
        self._trend, self._spread, floor = search.run(self.trend, maps.fold_metrics, kernel)
        self._kernel = replace(self._kernel, floor=floor)

    def _keep_rows(self, seen: Observations, gallery: Gallery | None = None) -> None:
        super()._keep_rows(seen, gallery)
        # With a share of 0 the model only widens intervals, and is fitted just once.
        if self._trend.share or not self._trend.centre.size:
            self._trend = self._trend.fitted(self._encoder, seen)

    def _check_forecasts(
        self,
        forecast: NumberForecast,
        queries: Queries,
        weights: Weights,
        new: Observations,
        rows: Array,
    ) -> Array:
        """Also add the rows' scores to the spread."""
        seen, y = forecast.cases.seen, new.outcomes[rows]
        forecast = replace(forecast, spread=_NO_SPREAD)
        means, low, high = forecast.summarise(queries, weights, levels=INTERVAL).T
        censored = new.censored[rows]
        low = np.where(censored, -np.inf, low)  # A lower bound cannot fall short of an interval.
        scores = needed_spreads(y, low, high, forecast.trend.logarithmic)
        horizons = forecast.horizons(queries.cells)
        self._spread = self._spread.updated(scores, horizons, new.mass[rows])
        errors = y - means
        errors = np.where(censored, np.maximum(errors, 0), errors)
        return errors**2 / (np.cov(seen.outcomes, aweights=seen.overall, ddof=0) or 1.0)

    def _without_rare(self) -> Self:
        twin = super()._without_rare()
        twin._trend = self._trend.without_model()
        twin._spread = self._spread.without_rows()
        return twin

    def _forecast(self) -> NumberForecast:
        cases = self._cases()
        if cases.kernel.is_plain:
            return NumberForecast(cases, _NO_TREND, _NO_SPREAD)
        return NumberForecast(cases, self._trend, self._spread)

    def _distribution(self, X: Any, elapsed: Any, **asked: Any) -> Array:
        """Return a row for each query: its mean, and then what is `asked` of its distribution."""
        if elapsed is None:
            return self._ask(X, summaries, partial(NumberForecast.summarise, **asked))
        return self._ask(X, _summaries_after, elapsed, asked)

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
        return _without_mean(self._distribution(X, elapsed, at=at), at)

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike = (0.1, 0.5, 0.9), *, elapsed: Any = None
    ) -> Array:
        """Return quantiles of each row's outcome, of shape (n, len(quantiles)), or (n,) for one.

        Each is the least value at which `predict_cdf` reaches the level, so they never
        cross. One that lies beyond the follow-up is infinite. `elapsed` is as for `predict`.
        """
        levels = read_levels(quantiles)
        return _without_mean(self._distribution(X, elapsed, levels=levels), levels)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, censored: Any = None) -> float:
        """Return R², or with censoring the share of a constant's pinball loss that is removed.

        The censored score is proper: no forecast does better, on average, than the true
        distribution. It takes 19 quantiles, cuts the outcomes where only a fifth of the rows would
        still be followed, and weighs the rows by `evaluation.censoring_weights`. The constant is
        the Kaplan-Meier estimate of `y`.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n, d)
        y : array-like of shape (n,)
            Numbers, or scikit-survival's structured array of (event, time).
        sample_weight : array-like of shape (n,), optional
        censored : array-like of bool, of shape (n,), or False, optional
            As for `fit`. A model that was fitted with censoring needs it, or a structured `y`.
            False says that no outcome is censored, and asks for R².
        """
        is_structured = has_events(y)
        if not is_structured and censored is None and self._cases().seen.censored.any():
            raise ValueError(
                "This model was fitted with censored outcomes, so score must know which of y are "
                "censored. Pass censored (False if none is), or give y as a structured array of "
                "(event, time), which also serves cross_val_score and GridSearchCV."
            )
        values, flags = read_outcomes(y, censored)
        if not is_structured and np.ndim(censored) == 0:
            return r2_score(values, self.predict(X), sample_weight=sample_weight)
        quantiles = self.predict_quantiles(X, LEVELS)
        return pinball_skill(read_numbers(values, len(quantiles)), flags, quantiles, sample_weight)
