"""Scores for forecasts of a whole distribution, whose outcomes may be censored."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..forecast.censoring import censoring_weights as censoring_weights
from ..forecast.censoring import read_outcomes
from ..forecast.distributions import read_levels, read_thresholds
from ..inputs.labels import read_numbers
from ..kernels.types import Array

_LEVELS = (np.arange(400) + 0.5) / 400  # A distribution's mean is the mean of its quantiles.
_NEGLIGIBLE = 0.01


def exceeded(values: Array, flags: Array, limit: Any) -> tuple[Array, Array] | None:
    """Return which outcomes exceed `limit`, and their weights; None if none was followed so far."""
    last = values.max()
    if limit > last and flags[values == last].any():
        return None
    return (values > limit) | (flags & (values == limit)), censoring_weights(values, flags, limit)


def forecast_scores(
    model: Any,
    X: Any,
    y: ArrayLike,
    threshold: float,
    *,
    censored: ArrayLike | None = None,
    interval: tuple[float, float] = (0.1, 0.9),
    horizon: float | None = None,
) -> dict[str, float]:
    """Score a fitted regressor's distributions on held-out rows. The first three are losses.

    Parameters
    ----------
    model : estimator
        With ``predict``, ``predict_cdf`` and ``predict_quantiles``.
    X, y : array-like
        Later days, or other runs, than those it was trained on.
    threshold : float
        The Brier score is that of the event ``y > threshold``.
    censored : array-like of bool, optional
        True where the outcome is only known to exceed `y`. Rows are then weighted by
        `censoring_weights`. The far tail is seldom seen, so RMSE and pinball loss are noisy.
    interval : pair of float, default=(0.1, 0.9)
        The quantiles that bound the interval. The pinball loss is that of the upper one.
    horizon : float, optional
        Score up to this time only. RMSE and pinball loss are then those of ``min(y, horizon)``,
        under the model's distribution cut in the same way. Coverage is that of the rows whose
        interval ends before the horizon. Use it when outcomes are cut off, as by voicemail.

    Returns
    -------
    dict
        ``brier``, ``rmse``, ``pinball``, and ``coverage``: the share of outcomes in the interval,
        ends included. The last three are NaN if the follow-up ends before the outcomes do, and
        before any `horizon`; one last censored row that stands for under 1% of all is overlooked.
        If the model's upper quantile is infinite, so is its pinball loss.
    """
    values, flags = read_outcomes(y, censored)
    limit, levels = read_thresholds(threshold), read_levels(interval)
    if limit.ndim or levels.shape != (2,) or levels[0] >= levels[1]:
        raise ValueError("Give one threshold, and an interval of two rising levels.")
    _, upper = levels
    if (event := exceeded(values, flags, limit)) is None:
        raise ValueError(f"No outcome was followed as far as the threshold, {threshold}.")
    chance = np.clip(1 - model.predict_cdf(X, [limit])[:, 0], 0, 1)
    read_numbers(values, len(chance))
    happened, event_weights = event
    brier = _mean((happened - chance) ** 2, event_weights)
    end = np.inf if horizon is None else float(read_thresholds(horizon))
    last = values.max()
    weights, cut = censoring_weights(values, flags, end), flags & (values == last)
    cut_weight = weights[cut].sum()
    is_cut_short = cut.sum() > 1 or cut_weight > _NEGLIGIBLE * len(values)
    if end > last and is_cut_short:
        return {"brier": brier, "rmse": np.nan, "pinball": np.nan, "coverage": np.nan}
    low, high = model.predict_quantiles(X, levels).T
    has_horizon = end < np.inf
    if has_horizon:
        mean = np.minimum(model.predict_quantiles(X, _LEVELS), end).mean(axis=1)
    else:
        mean = model.predict(X)
    values = np.minimum(values, end)
    gap = values - np.minimum(high, end)
    pinball = np.maximum(upper * gap, (upper - 1) * gap)
    is_covered = (low <= values) & (gap <= 0)
    rmse = _mean((values - mean) ** 2, weights) ** 0.5
    coverage = _mean(is_covered, weights * (high < end) if has_horizon else weights)
    return {"brier": brier, "rmse": rmse, "pinball": _mean(pinball, weights), "coverage": coverage}


def _mean(losses: Array, weights: Array) -> float:
    counted = weights > 0
    return float(np.average(losses[counted], weights=weights[counted])) if any(counted) else np.nan
