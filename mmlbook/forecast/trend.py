"""The trend: a linear model by which each past case is adjusted to the query.

Case j counts as ``y_j + s (b(x) - b(x_j))`` for a query x, where b is the model and s its share.
This is bias-corrected matching (Abadie and Imbens 2011). See :doc:`/book/later_rows`.
"""

from dataclasses import field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from ..inputs.outliers import shorten_tails
from ..inputs.parts import part
from ..kernels.dense import spaced_rows
from ..kernels.types import Array
from .cases import Encoder
from .censoring import cut_off
from .distributions import Adjustment, resample
from .linear import Rows, refit
from .observations import TINY, Observations
from .spread import no_values

#: The most categories, over all columns, that get an effect of their own.
_MOST_LEVELS = 400
#: The most outcomes that a model is fitted to: twenty for each of its most coefficients.
MOST_ENTRIES = 8192
#: What stands for an outcome of zero: so low that the bound at zero always brings it back.
_FAR_BELOW = -1e300


class Entries(NamedTuple):
    """Some outcomes that stand for all those of their *owners*, which are states or points."""

    owner: Array
    state: Array
    #: An outlier is moved to the edge of the other outcomes.
    values: Array
    censored: Array
    mass: Array

    @classmethod
    def draw(
        cls, seen: Observations, table: csr_array, states: Array, mass: Array, most: int
    ) -> Self:
        """Return at `most` so many entries, but one or more for each owner.

        An owner has a row of `table`, which is from `Observations.table`, a state and a mass.
        """
        shares, n_owners = normalize(table, "l1").tocoo(), len(mass)
        each = max(most // n_owners, 1)
        drawn, counts = np.unique(resample(shares.data, each * n_owners), return_counts=True)
        owner = shares.row[drawn]
        level, censored = np.divmod(shares.col[drawn], 2)
        values = seen.levels[level].clip(*seen.usual_range)
        return cls(owner, states[owner], values, censored == 1, mass[owner] * counts / each)

    def without_censoring(self) -> tuple[Array, Array, float]:
        """Return outcomes that are cut off, weights that allow for censoring, and the horizon."""
        values, factors, horizon = cut_off(self.values, self.censored, self.mass)
        return values, self.mass * factors, horizon


class Design:
    """The regressors of the trend: standardised features, and an indicator for each category."""

    def __init__(self, encoder: Encoder, seen: Observations) -> None:
        self.features, self.states = encoder.features, seen.states
        cells = spaced_rows(seen.states, MOST_ENTRIES)
        is_category = encoder.kinds == "category"
        self.levels = _commonest_levels(cells, np.flatnonzero(is_category))

        F = self.features.apply(cells).astype(float)
        is_mean = self.features.kinds(encoder.columns) == "mean"  # It holds the row's outcome.
        ranges = np.ptp(F, axis=0) * ~is_mean * ~is_category[self.features.sources]
        self.numbers = np.intersect1d(np.flatnonzero(ranges), encoder.scaling.columns)
        self.centre = F.mean(axis=0)
        ranges = ranges[self.numbers]  # They keep the squares from overflowing.
        self.scale = ranges * np.std(F[:, self.numbers] / ranges, axis=0)

    def __call__(self, entries: Entries) -> Array:
        cells = self.states[entries.state]
        F = self.features.apply(cells) - self.centre
        return np.hstack([F[:, self.numbers] / self.scale, indicators(cells, self.levels)])


def _commonest_levels(cells: Array, columns: Array) -> Array:
    """Return (column, code) for the commonest categories of some `columns` that occur twice."""
    _, width = cells.shape
    keys = cells[:, columns] * width + columns
    keys, counts = np.unique(keys[keys >= 0].astype(np.int64), return_counts=True)
    order = np.argsort(-counts, kind="stable")[: min(np.sum(counts > 1), _MOST_LEVELS)]
    codes, columns = np.divmod(keys[order], width)
    return np.column_stack([columns, codes])


def indicators(cells: Array, levels: Array) -> Array:
    """Say whether each row of cells has each of the (column, code) `levels`."""
    columns, codes = levels.T
    return cells[:, columns] == codes


@part("trend")
class Trend:
    """A linear model of the outcome or its logarithm, and the share of it that adjusts a case.

    If no outcome was negative, no adjusted one is, and an outcome of zero stays zero. With a share
    of 0, a model only widens the intervals of a query that is beyond the training range.
    """

    share: float = 0.0
    logarithmic: bool = False
    never_negative: bool = False
    #: The penalties of `linear.refit`. With none, there is no model.
    penalties: tuple[float, ...] = ()
    #: The model is ``(features - centre) @ slopes``, plus the effects of the (column, code) levels.
    centre: Array = field(default_factory=no_values)
    slopes: Array = field(default_factory=no_values)
    levels: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    effects: Array = field(default_factory=no_values)
    #: The least and the largest value of the model on the training rows.
    span: tuple[float, float] = (-np.inf, np.inf)

    def without_model(self) -> "Trend":
        """Return the trend's settings alone, which reveal nothing about any row."""
        return Trend(self.share, self.logarithmic, self.never_negative, self.penalties)

    def regression(self, X: Array, entries: Entries) -> Rows:
        """Return what the model is fitted to, given the `entries` and their regressors."""
        values, weights, _ = entries.without_censoring()
        is_zero = self.never_negative & (values == 0)
        targets = np.log(values + is_zero) if self.logarithmic else values
        return Rows(X, targets[:, None], weights * np.where(is_zero, TINY, 1))

    def fitted(self, encoder: Encoder, seen: Observations) -> "Trend":
        """Return the trend with its model fitted to these observations."""
        if not self.penalties:
            return self
        never_negative = bool(seen.levels[0] >= 0)
        trend = Trend(self.share, self.logarithmic and never_negative, never_negative)
        states = spaced_rows(np.arange(seen.n_states), MOST_ENTRIES)
        table = seen.state_table[states]
        mass = table.sum(axis=1) * seen.damping[states]
        entries = Entries.draw(seen, table, states, mass, MOST_ENTRIES)
        design = Design(encoder, seen)
        X = design(entries)
        if not X.size:
            return Trend()
        (coefficients,) = refit(trend.regression(X, entries), self.penalties).T
        slopes, effects = np.split(coefficients, [design.numbers.size])
        used, values = effects != 0, X @ coefficients
        return replace(
            trend,
            penalties=self.penalties,
            centre=design.centre,
            slopes=np.bincount(design.numbers, slopes / design.scale, design.centre.size),
            levels=design.levels[used],
            effects=effects[used],
            span=(values.min(), values.max()),
        )

    def baseline(self, F: Array, cells: Array) -> Array:
        """Return the model's value for some cells, whose features are `F`."""
        values = (F - self.centre) @ self.slopes + indicators(cells, self.levels) @ self.effects
        return self.damped(values, *self.span)

    def damped(self, baseline: Array, low: Any, high: Any) -> Array:
        """Let a factor grow linearly, and not exponentially, outside the range `low` to `high`."""
        return shorten_tails(baseline, low, high, 1.0) if self.logarithmic else baseline

    def removed(self, outcomes: Array, baseline: Array) -> Array:
        """Return the outcomes less the trend. `adjustment` adds that of the query."""
        applied = self.share * baseline
        if self.logarithmic:
            return outcomes * np.exp(-applied)
        is_zero = self.never_negative & (outcomes == 0)
        return np.where(is_zero, _FAR_BELOW, outcomes - applied)

    def adjustment(self, baseline: Array, upper: float = np.inf) -> Adjustment:
        """Return what turns `removed` outcomes into those of queries with this `baseline`."""
        applied = self.share * baseline
        if self.logarithmic:
            return Adjustment(factors=np.exp(applied), logarithmic=True, upper=upper)
        lower = 0.0 if self.never_negative else -np.inf
        return Adjustment(shifts=applied, lower=lower, upper=upper)
