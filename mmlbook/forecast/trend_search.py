"""Choosing the trend's form and share, and measuring the spread, on held-out rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array, vstack

from ..core.metrics import Metric
from ..kernels.blocks import map_blocks, map_items, together
from ..kernels.types import Array
from . import tuned
from .cases import Encoder
from .censoring import LEVELS, pinball_losses
from .distributions import Outcomes
from .linear import Rows, fit_linear
from .observations import TINY, Observations
from .sample import Sample
from .spread import Spread, needed_spreads
from .trend import MOST_ENTRIES, Design, Entries, Trend
from .validation import Validation, belief, belief_in_slope, neighbour_shares
from .weights import Kernel

#: The levels that are scored, from one end of the 90% interval to the other.
_LEVELS = LEVELS[::2]
#: So a held-out row has at most about 128 neighbours. All of them gave the same shares.
_LEAST_WEIGHT = 1 / 128
#: The share of the loss that the whole trend may cost, since it also serves beyond the rows' range.
_ALLOWANCE = 0.008
#: The least `belief` in a model's slope with which it is used: near to three standard errors.
_LEAST_BELIEF = 0.9


class Candidate(NamedTuple):
    """A trend, with its model's values at each fold's known entries and at its held-out ones."""

    trend: Trend
    baselines: list[tuple[Array, Array]]
    is_believed: bool = False
    #: The share of the neighbours' weight that does not go to the overall distribution.
    kept: float = 1.0

    def with_share(self, share: float, kept: float) -> "Candidate":
        """Return the same model, with these shares of the trend and of the neighbours."""
        return self._replace(trend=replace(self.trend, share=share), kept=kept)


def _deviations(train: Rows, test: Rows, coefficients: Array) -> Array:
    """Return a fold's predicted and observed targets, less their training means, as columns."""
    predicted = (test.X - np.average(train.X, 0, train.weights)) @ coefficients
    observed = test.Y - np.average(train.Y, 0, train.weights)
    return np.hstack([predicted, observed])


def _belief(deviations: Array, weights: Array, groups: Array, grouped: bool) -> float:
    """Return how far to believe that held-out outcomes rise with a model's forecasts.

    That may show over all rows, or if they are `grouped` within the groups, where no drift can
    imitate it.
    """
    predicted, observed = deviations.T / (abs(deviations).max() or 1.0)  # Units cannot matter.
    overall = belief_in_slope(weights * predicted * observed, weights * predicted**2, groups)
    if not grouped:
        return overall
    blocks = [groups == group for group in np.unique(groups)]
    found = [_correlation(predicted[rows], observed[rows], weights[rows]) for rows in blocks]
    error = np.std(found) / np.sqrt(len(found) - 1)
    return max(overall, belief(float(np.mean(found)), error))


def _correlation(first: Array, second: Array, weights: Array) -> float:
    (variance, covariance), (_, other) = np.cov(first, second, aweights=weights + TINY, ddof=0)
    return covariance / (np.sqrt(variance * other) + TINY)


def _sparse_weights(P: Array, totals: Array) -> csr_array:
    """Return a few of each row's weights `P`, which stand for all and add up to its total.

    A light weight is raised to `_LEAST_WEIGHT` or dropped, at random, which keeps its mean.
    """
    draws = _LEAST_WEIGHT * np.random.default_rng(0).random(sum(P.shape) - 1, np.float32)
    width = P.shape[1]
    rows, columns = np.divmod(np.flatnonzero(P > sliding_window_view(draws, width)), width)
    weights = np.maximum(P[rows, columns], _LEAST_WEIGHT, dtype=float)
    weights *= totals[rows] / np.bincount(rows, weights)[rows]
    return csr_array((weights, (rows, columns)), P.shape)


class TrendSearch:
    """Whole distributions for the held-out rows, made as a fitted model makes them."""

    def __init__(
        self, encoder: Encoder, seen: Observations, sample: Sample, validation: Validation
    ) -> None:
        self.encoder, self.seen, self.validation = encoder, seen, validation
        table = seen.table(sample.point_of_row)

        def draw(points: Sample, most: int) -> Entries:
            return Entries.draw(seen, table[points.ids], points.states, points.mass, most)

        most_held = tuned.SAMPLE_SIZE // len(validation.held)
        self.known = [draw(points, MOST_ENTRIES) for points in validation.known]
        self.held = [draw(points, most_held) for points in validation.held]
        all_held = Entries(*map(np.hstack, zip(*self.held)))
        self.y, self.weights, self.horizon = all_held.without_censoring()
        zeros = [(np.zeros(1), 0 * entries.mass) for entries in self.held]
        self.no_trend = Candidate(Trend(never_negative=bool(seen.levels[0] >= 0)), zeros)

    def run(
        self, share: float | str, metrics: Sequence[Metric], kernel: Kernel
    ) -> tuple[Trend, Spread, float]:
        """Return the best trend with this `share`, its spread, and the kernel's floor under it."""
        neighbours, candidates = together(
            partial(self._neighbours, metrics, kernel), partial(self._candidates, share)
        )
        forecasts = map_items(partial(self._forecasts, neighbours), candidates)
        losses = np.array(map_items(self._losses, forecasts)) + TINY
        ratios = losses / losses.min(axis=0) @ tuned.TREND_LOSS_WEIGHTS
        shares = np.array([each.trend.share * each.kept for each in candidates])
        allowances = _ALLOWANCE * shares + self._slack(rmse=losses[0, 1]) * (shares > 0)
        best = np.argmin(ratios - allowances)
        trend, _, _, kept = candidates[best]
        floor = 1 - kept * (1 - kernel.floor)
        return trend, self._spread(forecasts[best], trend.logarithmic), floor

    def _candidates(self, share: float | str) -> list[Candidate]:
        """Return each form of the trend with this `share`, or for "auto" with none, half or all."""
        models = self._linear_models() if share else []
        believed = [model for model in models if model.is_believed]
        if isinstance(share, str):
            tried = [(0.5, 1.0), (1.0, 1.0), (1.0, tuned.NEIGHBOURS_SHARE)]
            unadjusted = believed[-1:] or [self.no_trend]
        else:
            tried = [(share, 1.0), (share, tuned.NEIGHBOURS_SHARE)]
            unadjusted = [] if models else [self.no_trend]
            believed = believed or models[:1]
        return unadjusted + [model.with_share(*each) for model in believed for each in tried]

    def _linear_models(self) -> list[Candidate]:
        """Fit a model of the outcome on each fold, and if possible one of its logarithm."""
        design = Design(self.encoder, self.seen)
        known, held = map_items(design, self.known), map_items(design, self.held)
        folds = zip(self.validation.held, self.held)
        groups = np.hstack([points.groups[entries.owner] for points, entries in folds])
        if not (known[0].size and np.ptp(groups)):
            return []

        def fit_form(logarithmic: bool) -> Candidate:
            trend = replace(self.no_trend.trend, logarithmic=logarithmic)
            train = map_items(trend.regression, known, self.known)
            test = map_items(trend.regression, held, self.held)
            fit = fit_linear(train, test)
            baselines = []
            for past, new, coefficients in zip(known, held, fit.coefficients):
                past, new = np.ravel(past @ coefficients), np.ravel(new @ coefficients)
                baselines.append((past, trend.damped(new, past.min(), past.max())))
            deviations = np.vstack(map_items(_deviations, train, test, fit.coefficients))
            weights = np.hstack([rows.weights for rows in test])
            is_wild = logarithmic and fit.loss > tuned.LOG_VARIANCE * weights.sum()
            believed = _belief(deviations, weights, groups, self.validation.grouped)
            is_believed = believed > _LEAST_BELIEF and not is_wild
            return Candidate(replace(trend, penalties=fit.penalties), baselines, is_believed)

        return map_items(fit_form, [False, True] if self.no_trend.trend.never_negative else [False])

    def _neighbours(self, metrics: Sequence[Metric], kernel: Kernel) -> list[csr_array]:
        """Return, for each fold, the held-out entries' weights on the known points."""

        def one(exponents: Array, known: Sample, held: Entries) -> csr_array:
            def block(a: int, b: int) -> csr_array:
                P, sizes = neighbour_shares(exponents[held.owner[a:b]], known, kernel.rate)
                kept = (1 - kernel.floor) * sizes / (sizes + kernel.prior + TINY)
                return _sparse_weights(P, kept)

            return vstack(list(map_blocks(block, len(held.owner))), format="csr")

        exponents = self.validation.exponents(self.validation.measure(metrics))
        return map_items(one, exponents, self.validation.known, self.held)

    def _forecasts(self, neighbours: list[csr_array], candidate: Candidate) -> Array:
        """Return each held-out entry's mean and quantiles, cut off at the horizon."""
        trend = candidate.trend

        def one(known: Entries, baselines: tuple[Array, Array], W: csr_array) -> Array:
            past, new = baselines
            values = trend.removed(known.values, past)
            outcomes = Outcomes(known.owner, values, known.censored, known.mass, known.mass)
            W, adjustment = candidate.kept * W, trend.adjustment(new, self.horizon)
            return outcomes.summarise(W, 1 - W.sum(axis=1), adjustment, levels=_LEVELS)

        forecasts = map_items(one, self.known, candidate.baselines, neighbours)
        return np.minimum(np.vstack(forecasts), self.horizon)

    def _losses(self, forecasts: Array) -> Array:
        """Return the pinball loss, the RMSE, and the pinball loss of the outcomes' ranks.

        The last notices when whole numbers, or many small outcomes, are smeared.
        """
        means, quantiles = forecasts[:, 0], forecasts[:, 1:]
        rank = np.sort(self.y).searchsorted
        pinball = pinball_losses(self.y, quantiles, _LEVELS)
        of_ranks = pinball_losses(rank(self.y), rank(quantiles), _LEVELS)
        losses = np.average([pinball, (self.y - means) ** 2, of_ranks], 1, self.weights)
        return losses ** [1, 0.5, 1]

    def _slack(self, rmse: float) -> float:
        """Return what a trend may lose, by how far the latest fold's mean lies from the others'."""
        if self.encoder.time is None:
            return 0.0
        latest_fold = self.held[0], self.known[0]
        latest, earlier = (np.average(each.values, 0, each.mass) for each in latest_fold)
        drift = float(abs(latest - earlier) / rmse)
        return tuned.TREND_SLACK * min(drift, 1) ** 2

    def _spread(self, forecasts: Array, logarithmic: bool) -> Spread:
        """Return the spread that the intervals of some `forecasts` need."""
        scores = needed_spreads(self.y, forecasts[:, 1], forecasts[:, -1], logarithmic)
        horizons = np.zeros_like(scores)
        if (times := self.encoder.times(self.seen.states)) is not None:
            ends = [times[fold.train.states].max() for fold in self.validation.folds]
            horizons = np.hstack([times[held.state] - end for held, end in zip(self.held, ends)])
        return Spread().updated(scores, horizons, self.weights)
