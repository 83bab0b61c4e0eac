"""The numbers behind one forecast: its cases, their adjustments, and the cohort that they form."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain
from math import floor, log10
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv

from ..core.gallery import Gallery
from ..inputs.rows import distinct_rows
from ..kernels.blocks import block_rows, map_rows
from ..kernels.types import Array
from .cases import Queries
from .censoring import survival
from .description import ClassAnswer, Cohort, NumberAnswer, Range
from .forecasts import Forecast, NumberForecast
from .observations import TINY
from .queries import weigh_blocks
from .spread import INTERVAL
from .weights import Weights

#: The most columns that are cited for the cohort, and for the adjustments.
CITED = 3
#: The cohort is alike in a column if it differs by less than this share of what is usual.
_ALIKE = 0.75
#: The rows that stand for the cohort, and for all training rows, in a mean difference.
_DRAWS = 32
#: Evenly spaced quantiles, one for each draw.
_LEVELS = (np.arange(_DRAWS) + 0.5) / _DRAWS
#: The quantiles of the range that the cohort has in common. For a category, both are the median.
_RANGE, _MEDIAN = (0.1, 0.9), (0.5, 0.5)


class Weighted(NamedTuple):
    """Some observations, by their places, and a weight for each."""

    observations: Array
    weights: Array


class Differences(NamedTuple):
    """By column, how far the query would move if it took another row's value in that one alone."""

    #: A row for each case that is shown.
    cases: Array
    #: The mean over the cohort, and over all training rows.
    cohort: Array
    usual: Array


def confidence_interval(share: float, size: float) -> list[float]:
    """Return the exact 90% interval of a `share` of `size` observations (Clopper-Pearson)."""
    hits, misses = size * np.clip([share, 1 - share], 0, 1) + TINY
    return betaincinv([hits, hits + 1], [misses + 1, misses], INTERVAL).tolist()


class Comparables:
    """The cases of query `i` of some `queries`, which have these `weights`.

    Each result is computed when it is first read.
    """

    def __init__(
        self, forecast: Forecast, queries: Queries, weights: Weights, i: int, n_cases: int
    ) -> None:
        self.forecast, self.model, self.n_cases = forecast, forecast.cases, n_cases
        self.seen, self.encoder = self.model.seen, self.model.encoder
        self.columns, self.names = self.encoder.columns, self.encoder.names
        self._block, self._row = weights, [i]
        #: A copy of the query's cells, as one row.
        self.cells = queries.cells[self._row]

    # The user's columns.

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: c for c, name in enumerate(self.names)}

    @cached_property
    def is_text(self) -> Array:
        """Whether each column holds identifiers or free text."""
        return np.isin(self.encoder.kinds, ["identifier", "text"])

    def leading(self, values: Array, most: int | None = None, least: float = 0) -> list[str]:
        """Name the columns of the `most` largest `values` that exceed `least`, largest first."""
        order = np.argsort(-values, kind="stable")[:most]
        return [self.names[c] for c in order if values[c] > least]

    def pick(self, values: Any, names: list[str]) -> dict[str, Any]:
        """Return the `values` in the columns of these `names`."""
        return {name: values[self._places[name]] for name in names}

    def _by_column(self, values: Array, sources: Array) -> Array:
        """Add up the features' `values` by the user's column that each comes from."""
        return values @ (sources[:, None] == self.encoder.places)

    # The forecast and its cases.

    @cached_property
    def _query(self) -> Queries:
        return self.model.fill_gaps(self.cells)

    @cached_property
    def _weights(self) -> Weights:
        """The query's own row of weights."""
        return Weights(*(field[self._row] for field in self._block))

    @cached_property
    def answer(self) -> ClassAnswer | NumberAnswer:
        """The forecast; for a number, also its quantiles and its chance of passing a threshold."""
        levels = self.seen.levels
        if not isinstance(self.forecast, NumberForecast):
            (chances,) = self.forecast.probabilities(self._query, self._weights)
            return ClassAnswer(levels[chances.argmax()], chances.max())
        # The threshold is the median of the distinct outcomes, as a round number.
        middle = np.median(levels)
        scale = np.median(abs(levels - middle)) or abs(middle) or 1
        digits = -floor(log10(scale))
        threshold = np.round(middle, digits)
        asked = {"at": threshold, "levels": [0.5, *INTERVAL]}
        (found,) = self.forecast.summarise(self._query, self._weights, **asked)
        mean, at_most, median, low, high = found.tolist()
        return NumberAnswer(
            mean,
            median,
            (low, high),
            threshold,
            chance_over_threshold=1 - at_most,
            censored=self.seen.censored.any(),
            largest_outcome=levels.max(),
            decimals=max(digits + 2, 0),
        )

    @cached_property
    def ranked(self) -> Weighted:
        """The observations that have weight, heaviest first. A sparse product stores no zeros."""
        W = self.model.on_observations(self._weights, self.forecast.lists_overall)
        order = np.lexsort((W.indices, -W.data))
        return Weighted(W.indices[order], W.data[order])

    @cached_property
    def shown(self) -> Array:
        """The observations that are shown."""
        return self.ranked.observations[: self.n_cases]

    def values(self, observation: int) -> list[Any]:
        """Return an observation's value in each of the user's columns."""
        cells = self.seen.cells_of(observation).tolist()
        values = [column.show(cell) for column, cell in zip(self.columns, cells)]
        for c, texts in self.seen.texts.items():
            values[c] = texts[observation]
        return values

    def adjustments(self, observations: Array) -> Array:
        """Return what the trend adds to the outcomes of some observations."""
        return self.forecast.adjustments(self._query, observations)

    @property
    def column_adjustments(self) -> Array:
        """Each shown case's adjustment, shared among the columns, as the trend's terms differ."""
        forecast: Any = self.forecast
        if not forecast.is_adjusted:
            return np.zeros_like(self.differences.cases)
        cells = np.vstack([self.cells, self.seen.cells_of(self.shown)])
        terms = self._by_column(*forecast.terms(cells))
        changes = terms[0] - terms[1:]
        totals = changes.sum(axis=1)
        factors = self.adjustments(self.shown) / np.where(totals, totals, 1)
        return changes * factors[:, None]

    # Distances.

    @property
    def gallery(self) -> Gallery:
        """A point for each of the `ranked` observations."""
        return self.model.gallery.take(self.seen.state[self.ranked.observations])

    def _distances(self, Z: Array, gallery: Gallery) -> Array:
        metric = self.model.metric
        squares = metric.distances(metric.place(Z), gallery)
        return np.sqrt(squares.clip(0).ravel())

    @cached_property
    def _features(self) -> Array:
        """The query's scaled features, as one row."""
        return self.encoder(self.cells)

    @property
    def distances(self) -> Array:
        """The distance to each of the `ranked` observations."""
        return self._distances(self._features, self.gallery)

    @cached_property
    def differences(self) -> Differences:
        """How the shown cases, the cohort and all training rows differ from the query."""
        anywhere = np.random.default_rng(0).choice(self.seen.n_observations, _DRAWS)
        observations = np.concatenate([self._draws, anywhere, self.shown])
        encoder, Z = self.encoder, self._features
        others = encoder(self.seen.cells_of(observations))
        query = self.model.metric.gallery(Z, np.arange(1))

        def moves(columns: Array) -> Array:
            is_swapped = columns[:, None, None] == encoder.sources
            swapped = np.where(is_swapped, others, Z).reshape(-1, Z.size)
            first, place = distinct_rows(swapped)  # A column of few values has few moves.
            return self._distances(swapped[first], query)[place].reshape(columns.size, -1)

        found = map_rows(moves, encoder.places, block_rows(others.size))
        cohort, usual, cases = np.split(found.T, [_DRAWS, 2 * _DRAWS])
        return Differences(cases, cohort.mean(axis=0), usual.mean(axis=0))

    @property
    def stress(self) -> Array | None:
        """Each metric's squared length of a step of one deviation in each column."""
        metric: Any = self.model.metric
        if not hasattr(metric, "anchors"):
            return None
        variances = metric.anchors.var(axis=0) if metric.anchors.size else 1.0
        lengths = np.square(metric.maps).sum(axis=1) * variances
        stress = self._by_column(lengths, self.encoder.sources)
        return stress / (stress.sum(axis=1, keepdims=True) + TINY)

    # The cohort.

    @cached_property
    def _members(self) -> Weighted:
        """The observations near the query, and their shares of what they weigh together.

        If none has weight, they are the overall distribution.
        """
        is_empty = not self._weights.on_states.data.any()
        W = self.model.on_observations(self._weights, is_empty)
        return Weighted(W.indices, W.data / W.data.sum())

    @cached_property
    def _draws(self) -> Array:
        """Some observations of the cohort, each about as often as its weight says."""
        observations, weights = self._members
        return np.quantile(observations, _LEVELS, weights=weights, method="inverted_cdf")

    def _range(self, name: str) -> Range:
        """Return the cohort's middle range in a column, or its category, and the share in it."""
        c, (observations, weights) = self._places[name], self._members
        column, cells = self.columns[c], self.seen.states[self.seen.state[observations], c]
        order = np.argsort(cells)
        levels = _MEDIAN if column.kind == "category" else _RANGE
        places = np.cumsum(weights[order]).searchsorted(levels)
        low, high = cells[order[places]].tolist()
        share = weights @ ((low <= cells) & (cells <= high))
        return Range(name, column.show(low), column.show(high), share)

    @property
    def cohort(self) -> Cohort:
        """What most of the cohort has in common, and what happened to it."""
        answer, (observations, weights) = self.answer, self._members
        gains = _ALIKE * self.differences.usual - self.differences.cohort
        ranges = map(self._range, self.leading(gains * ~self.is_text, CITED))
        in_common = [each for each in ranges if each.share > 0.5]
        outcomes, censored = self.seen.outcomes[observations], self.seen.censored[observations]
        (size,), (rest,) = self._weights.sizes, self._weights.rests
        n_known = size
        mean: Any = None
        adjusted_mean: Any = None
        if isinstance(answer, ClassAnswer):
            share = weights @ (outcomes == answer.prediction)
        elif answer.censored:
            share = survival(answer.threshold, outcomes, censored, weights)
            n_known = size * (weights @ (~censored | (outcomes >= answer.threshold)))
        else:
            share, mean = weights @ (outcomes > answer.threshold), weights @ outcomes
            adjusted_mean = mean + weights @ self.adjustments(observations)
        interval, n_all = confidence_interval(share, n_known), self.seen.total_count
        return Cohort(size, n_all, 1 - rest, in_common, share, interval, mean, adjusted_mean)


def find_comparables(forecast: Forecast, cells: Array, n_cases: int) -> Iterator[Comparables]:
    """Return the `Comparables` of each query."""
    forecast.cases.seen.cells()  # Refuses a file that did not hold its training rows.

    def block(queries: Queries, weights: Weights, rows: slice) -> list[Comparables]:
        n_queries = len(queries.cells)
        return [Comparables(forecast, queries, weights, i, n_cases) for i in range(n_queries)]

    return chain(*weigh_blocks(forecast.cases, cells, block))
