"""From the weights of some queries to their forecasts: chances of classes, or a distribution."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from ..inputs.parts import cached
from ..kernels.types import Array
from ..kernels.within import weighted_sums
from . import tuned
from .cases import Cases, Queries
from .distributions import Adjustment, Outcomes
from .extremes import to_edge
from .spread import INTERVAL, Spread, spread_for_noise
from .trend import Trend, indicators
from .weights import Weights

#: The trend follows a time for this many training ranges: ten years, after one year of rows.
_TIME_MARGIN = 10
#: Up to this many classes, the states' shares are a dense table, which multiplies more quickly.
_FEW_CLASSES = 32


@dataclass(frozen=True, eq=False)
class Forecast:
    """The cases of a forecaster, taken as they are. This is all that a classifier needs."""

    cases: Cases

    @property
    def is_adjusted(self) -> bool:
        """Whether a trend adjusts the cases to the query."""
        return False

    @property
    def lists_overall(self) -> bool:
        """Whether the weights that a user sees include the overall distribution's share.

        They do if the user could not work that share out from their own outcomes and weights.
        """
        return self.is_adjusted or not self.cases.seen.is_plain

    def adjustments(self, query: Queries, observations: Array) -> Array:
        """Return what is added to the outcomes of some `observations`, for one `query`."""
        return np.zeros(observations.shape)

    def probabilities(self, queries: Queries, weights: Weights) -> Array:
        """Return each query's probability of each of the classes ``cases.seen.levels``."""
        seen = self.cases.seen

        def describe() -> tuple[Any, Array]:
            shares = normalize(seen.state_table, "l1")
            return shares.toarray() if seen.n_levels <= _FEW_CLASSES else shares, seen.level_shares

        shares, overall = cached(seen, "classes", describe)
        chances = weighted_sums(weights.on_states, shares) + np.outer(weights.rests, overall)
        return np.minimum(chances, 1)


class Baseline(NamedTuple):
    """The trend's model for some queries. Each field has a number for each, or one for all."""

    values: Any = 0.0
    #: The part of each value that is extrapolation, and its deviation over a gap's fillings.
    extrapolation: Any = 0.0
    deviations: Any = 0.0


@dataclass(frozen=True, eq=False)
class NumberForecast(Forecast):
    """The cases of a regressor, the trend that adjusts them, and the spread of its quantiles."""

    trend: Trend
    spread: Spread

    @property
    def is_adjusted(self) -> bool:
        return self.trend.share > 0

    def _features(self, cells: Array) -> tuple[Array, Array]:
        """Return the features as the trend reads them, and how far each is beyond its range.

        One that is wildly out of range, or negative as it never was, is moved to the edge.
        """
        encoder, seen = self.cases.encoder, self.cases.seen
        low, high = self.cases.bounds

        def find_margins() -> Array:
            is_date = encoder.features.kinds(encoder.columns) == "date"
            is_time = is_date | (encoder.features.sources == encoder.time)
            return np.where(is_time, _TIME_MARGIN, tuned.TREND_MARGIN)

        margins = cached(seen, "margins", find_margins)
        F = to_edge(encoder.features.apply(cells), low, high, margins)
        F = np.where((F < 0) & (low >= 0), low, F)
        return F, F - F.clip(low, high)

    def baseline(self, queries: Queries) -> Baseline:
        """Return the trend's model for some queries. With a gap, it is the fillings' mean."""
        _, filled, mixture = queries
        if not self.trend.penalties:
            return Baseline()
        F, beyond = self._features(filled)
        values, extrapolation = self.trend.baseline(F, filled), beyond @ self.trend.slopes
        if mixture is None:
            return Baseline(values, extrapolation)
        means = mixture @ values
        variances = mixture @ (values - mixture.sign().T @ means) ** 2
        return Baseline(means, mixture @ extrapolation, np.sqrt(variances))

    def terms(self, cells: Array) -> tuple[Array, Array]:
        """Return the terms of the model for some cells, and the user's column of each term."""
        trend = self.trend
        F, _ = self._features(cells)
        numbers = (F - trend.centre) * trend.slopes
        categories = indicators(cells, trend.levels) * trend.effects
        category_columns, _ = trend.levels.T
        columns = np.append(self.cases.encoder.features.sources, category_columns)
        return np.hstack([numbers, categories]), columns

    @property
    def residuals(self) -> Array:
        """Each observation's outcome less the trend."""
        encoder, seen, trend = self.cases.encoder, self.cases.seen, self.trend

        def baseline(cells: Array) -> Array:
            return trend.baseline(encoder.features.apply(cells), cells)

        def find() -> Array:
            baselines = self.cases.map_states(baseline)
            return trend.removed(seen.outcomes, baselines[seen.state])

        return cached(seen, ("residuals", trend), find) if trend.share else seen.outcomes

    @property
    def follow_up(self) -> float:
        """The largest outcome if that is censored, and otherwise infinity."""
        seen = self.cases.seen

        def find() -> float:
            longest = seen.outcomes.max()
            return longest if longest in seen.outcomes[seen.censored] else np.inf

        return cached(seen, "follow-up", find)

    def horizons(self, cells: Array) -> Array:
        """Return how long after the last training row each query comes; 0 if that is unknown."""
        seen, time = self.cases.seen, self.cases.encoder.time
        if time is None:
            return np.zeros(len(cells))
        times = seen.states[:, time]
        first, last = cached(seen, "times", lambda: (np.fmin.reduce(times), np.fmax.reduce(times)))
        horizons = np.fmax(cells[:, time] - last, 0)
        return np.fmin(horizons, _TIME_MARGIN * (last - first))

    def adjustments(self, query: Queries, observations: Array) -> Array:
        adjustment = self.trend.adjustment(self.baseline(query).values)
        outcomes = adjustment.shifts + adjustment.factors * self.residuals[observations]
        return np.maximum(outcomes, adjustment.lower) - self.cases.seen.outcomes[observations]

    def summarise(
        self,
        queries: Queries,
        weights: Weights,
        elapsed: Any = -np.inf,
        at: Any = (),
        levels: Any = (),
    ) -> Array:
        """Return a row for each query: the mean, the CDF `at` some values, and quantiles."""
        seen, trend = self.cases.seen, self.trend

        def collect() -> Outcomes:
            return Outcomes(seen.state, self.residuals, seen.censored, seen.mass, seen.overall)

        outcomes = cached(seen, ("outcomes", trend), collect)
        summarise = partial(outcomes.summarise, weights.on_states, weights.rests)
        only_mean = not (np.size(at) or np.size(levels))
        if only_mean and not trend.share:
            return summarise(Adjustment(), elapsed)
        baseline = self.baseline(queries)
        adjustment = trend.adjustment(baseline.values, self.follow_up)
        if only_mean:
            return summarise(adjustment, elapsed)
        # What the applied share of the trend gets wrong shows in the scores of later rows.
        unscored = 1 - trend.share if self.spread.horizons.size else 1
        horizons = self.horizons(queries.cells)
        spreads = self.spread(weights.own, horizons, unscored * baseline.extrapolation)
        deviations = trend.share * baseline.deviations
        if np.any(deviations):  # The cases were all adjusted to one filling of the gap.
            _, low, high = summarise(adjustment, levels=INTERVAL).T
            spreads += spread_for_noise(deviations, low, high, trend.logarithmic)
        return summarise(adjustment._replace(spreads=spreads), elapsed, at, levels)
