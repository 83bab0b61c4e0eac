"""Scores for forecasts of a whole distribution, whose outcomes may be censored."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import brier_score_loss, mean_pinball_loss, root_mean_squared_error

from ..forecast.distributions import read_censored, read_levels, read_outcomes, read_thresholds
from ..kernels.types import Array


def censoring_weights(y: ArrayLike, censored: ArrayLike | None, horizon: float = np.inf) -> Array:
    """Return a `sample_weight` that lets any score of ``min(y, horizon)`` allow for censoring.

    A row censored before the horizon gets 0. Any other gets one over the Kaplan-Meier chance of
    staying uncensored that long (Graf et al. 1999), and so stands for those that did not. This
    assumes that censoring is independent of both the outcome and the state.

    Parameters
    ----------
    y : array-like of shape (n,)
    censored : array-like of bool, of shape (n,), or None
        True where the outcome is only known to exceed `y`.
    horizon : float, optional
        By default, and at most, the largest `y`.

    Examples
    --------
    >>> from mmlbook.evaluation import censoring_weights
    >>> censoring_weights([1, 2, 3, 4], [False, True, False, False])
    array([1. , 0. , 1.5, 1.5])
    """
    values = read_outcomes(y)
    flags = read_censored(censored, len(values))
    horizon = min(horizon, values.max())
    times, lost = np.unique(values[flags], return_counts=True)
    later = len(values) - np.searchsorted(np.sort(values), times, side="right")
    staying = np.concatenate([[1.0], np.cumprod(later / (later + lost))])
    chance = staying[np.searchsorted(times, np.minimum(values, horizon))]
    return (~flags | (values >= horizon)) / chance


def forecast_scores(
    model: Any,
    X: Any,
    y: ArrayLike,
    threshold: float,
    *,
    censored: ArrayLike | None = None,
    interval: tuple[float, float] = (0.1, 0.9),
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

    Returns
    -------
    dict
        ``brier``, ``rmse``, ``pinball``, and ``coverage``: the share of outcomes in the interval,
        ends included.
    """
    values, limit, levels = read_outcomes(y), read_thresholds(threshold), read_levels(interval)
    flags = read_censored(censored, len(values))
    if limit.ndim or levels.shape != (2,) or levels[0] >= levels[1]:
        raise ValueError("Give one threshold, and an interval of two rising levels.")
    if flags[values == values.max()].any() and limit > values.max():
        raise ValueError(f"No outcome was followed as far as the threshold, {threshold}.")
    late = (values > limit) | (flags & (values == limit))
    chance = np.clip(1 - model.predict_cdf(X, [limit])[:, 0], 0, 1)
    low, high = model.predict_quantiles(X, levels).T
    early, weights = censoring_weights(values, flags, threshold), censoring_weights(values, flags)
    pinball = mean_pinball_loss(values, high, sample_weight=weights, alpha=levels[1])
    return {
        "brier": float(brier_score_loss(late, chance, sample_weight=early, pos_label=True)),
        "rmse": float(root_mean_squared_error(values, model.predict(X), sample_weight=weights)),
        "pinball": float(pinball),
        "coverage": float(np.average((low <= values) & (values <= high), weights=weights)),
    }
