"""Outcomes that are only known to exceed a value: reading them, and allowing for them."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..inputs.labels import read_numbers, read_weights
from ..kernels.types import Array

#: The levels of the quantiles by which a whole distribution is scored.
LEVELS = np.linspace(0.05, 0.95, 19)


def from_each_on(values: Array) -> Array:
    """Return the sum of the values from each place on, and then 0."""
    return np.append(np.cumsum(values[::-1])[::-1], 0.0)


def survival(at: Any, values: Array, censored: Array, weights: Array | None = None) -> Array:
    """Return the Kaplan-Meier chance of an outcome above each value of `at`."""
    levels, level = np.unique(values, return_inverse=True)
    at_risk = from_each_on(np.bincount(level, weights))[:-1]
    events = np.bincount(level, ~censored if weights is None else weights * ~censored)
    hazards = events / np.where(at_risk, at_risk, 1)
    curve = np.cumprod(np.append(1, 1 - hazards))
    return curve[levels.searchsorted(at, "right")]


def read_censored(censored: Any, n: int) -> Array:
    """Return a user's `censored` as n booleans. None or False means that no outcome is."""
    if censored is None or censored is False or censored is np.False_:
        return np.zeros(n, bool)
    flags = np.asarray(censored)
    if flags.shape != (n,):
        raise ValueError(f"censored needs one value for each of {n} rows, not shape {flags.shape}.")
    if flags.dtype.kind != "b" and not set(flags.tolist()) <= {0, 1}:
        raise ValueError(
            "censored must be True where the outcome is only a lower bound, and False elsewhere, "
            "with no missing values."
        )
    return flags.astype(bool)


def has_events(y: Any) -> bool:
    """Say whether `y` is a structured array, as scikit-survival's (event, time) is."""
    return isinstance(y, np.ndarray) and y.dtype.names is not None


def read_outcomes(y: Any, censored: Any, n: int | None = None) -> tuple[Array, Array]:
    """Return numeric outcomes and whether each is censored, from either way of giving them."""
    if has_events(y):
        names = y.dtype.names
        is_boolean = [y.dtype[name].kind == "b" for name in names]
        if sorted(is_boolean) != [False, True]:
            raise ValueError(
                "A structured y needs two fields: a boolean that is True where the event was seen, "
                f"and the time. This one has {y.dtype}."
            )
        if censored is not None:
            raise ValueError("A structured y says what is censored: leave out censored.")
        event, time = names if is_boolean[0] else reversed(names)
        y, censored = y[time], ~y[event]
    values = read_numbers(y, n)
    return values, read_censored(censored, len(values))


def pinball_losses(y: Array, quantiles: Array, levels: Array = LEVELS) -> Array:
    """Return each row's pinball loss, averaged over its `quantiles` at some `levels`."""
    errors = y[:, None] - quantiles
    return np.mean(errors * (levels - (errors < 0)), axis=1)


def score_horizon(y: Array, censored: Array, mass: Array | None = None) -> float:
    """Return where a score cuts outcomes off: the longest time for which a fifth are followed.

    Beyond it, a few rows would stand for all the others. Without censoring it is infinite.
    """
    if not censored.any():
        return np.inf
    is_ended = survival(y, y, ~censored, mass) < 0.2
    return y[is_ended].min(initial=y.max())


def inverse_chances(y: Array, censored: Array, horizon: float, mass: Array | None = None) -> Array:
    """Return the `censoring_weights` of rows that are checked, and may have unequal `mass`."""
    levels, level = np.unique(y, return_inverse=True)
    known_until = np.minimum(level, levels[:-1].searchsorted(horizon))
    is_known = ~censored | (y >= min(horizon, levels[-1]))
    # A row is censored only after the outcomes that tie with it.
    return is_known / survival(known_until, level + censored / 2, ~censored, mass)


def cut_off(y: Array, censored: Array, mass: Array | None = None) -> tuple[Array, Array, float]:
    """Return the outcomes cut off at their `score_horizon`, their `inverse_chances`, and it."""
    horizon = score_horizon(y, censored, mass)
    return np.minimum(y, horizon), inverse_chances(y, censored, horizon, mass), horizon


def censoring_weights(y: ArrayLike, censored: Any = None, horizon: float = np.inf) -> Array:
    """Return a `sample_weight` that lets any score of ``min(y, horizon)`` allow for censoring.

    A row censored before the horizon gets 0. Any other gets one over the Kaplan-Meier chance of
    staying uncensored that long (Graf et al. 1999), and so stands for those that did not. This
    assumes that censoring is independent of both the outcome and the state. The chance is that
    just before the outcome, G(t-), where scikit-survival takes G(t); they differ at ties.

    Parameters
    ----------
    y : array-like of shape (n,)
    censored : array-like of bool, of shape (n,), or None
        True where the outcome is only known to exceed `y`.
    horizon : float, optional
        By default, and at most, the largest `y`: nothing is known of what lies beyond it.

    Examples
    --------
    >>> from mmlbook.evaluation import censoring_weights
    >>> censoring_weights([1, 2, 3, 4], [False, True, False, False])
    array([1. , 0. , 1.5, 1.5])
    """
    values, flags = read_outcomes(y, censored)
    return inverse_chances(values, flags, horizon)


def pinball_skill(y: Array, censored: Array, quantiles: Array, sample_weight: Any = None) -> float:
    """Return the share of the best constant's pinball loss that `quantiles` at `LEVELS` remove."""
    y, factors, horizon = cut_off(y, censored)
    weights = read_weights(sample_weight, len(y)) * factors
    constant = np.quantile(y, LEVELS, weights=weights, method="inverted_cdf")
    loss = weights @ pinball_losses(y, np.minimum(quantiles, horizon))
    return float(1 - loss / (weights @ pinball_losses(y, constant) or 1.0))
