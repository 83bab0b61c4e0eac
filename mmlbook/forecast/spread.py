"""The spread: how far a forecast's quantiles are moved outward, so that its intervals hold.

This is conformalised quantile regression (Romano et al. 2019). A held-out row's *score* is the
spread that its 90% interval would have needed to cover it. See :doc:`/book/later_rows`.
"""

from dataclasses import field

import numpy as np
from scipy.special import logit, ndtri

from ..inputs.parts import cached, part
from ..kernels.types import Array
from . import tuned
from .distributions import resample

#: The levels of the interval whose coverage is made right.
INTERVAL = np.array([0.05, 0.95])
#: How far a spread of 1 moves an end of the interval, and how far a normal deviation of 1 does.
_SHIFT, _NORMAL_SHIFT = logit(0.95), ndtri(0.95)
#: The latest scores that are kept of each kind. So many fix a coverage to about .01.
_MOST_SCORES = 1000


def no_values() -> Array:
    """Return the default of a field that holds an array."""
    return np.empty(0)


def _distances(first: Array, second: Array, logarithmic: bool) -> Array:
    """Return how far apart outcomes are, or 0 where no finite spread would join them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        distances = abs(np.log(first / second) if logarithmic else first - second)
    return np.nan_to_num(distances, posinf=0)


def needed_spreads(y: Array, low: Array, high: Array, logarithmic: bool) -> Array:
    """Return the spread that would put each outcome on the edge of its interval; 0 if inside."""
    return _distances(y, y.clip(low, high), logarithmic) / _SHIFT


def spread_for_noise(deviations: Array, low: Array, high: Array, logarithmic: bool) -> Array:
    """Return the spread that adds independent noise of these `deviations` to some intervals."""
    halves = _distances(low, high, logarithmic) / 2
    return (np.hypot(halves, _NORMAL_SHIFT * deviations) - halves) / _SHIFT


def _conformal(scores: Array) -> float:
    """Return the score that a new one exceeds no more often than the interval may miss."""
    with_new = np.append(scores, scores.max(initial=0))
    return np.quantile(with_new, np.ptp(INTERVAL), method="inverted_cdf")


def _latest(old: Array, new: Array) -> Array:
    return np.append(old, new)[-_MOST_SCORES:]


@part("spread")
class Spread:
    """The scores of held-out rows: those within the time of the training rows, and later ones."""

    scores: Array = field(default_factory=no_values)
    later_scores: Array = field(default_factory=no_values)
    #: For each later row, how long after the last training row it came.
    horizons: Array = field(default_factory=no_values)

    def updated(self, scores: Array, horizons: Array, weights: Array) -> "Spread":
        """Return the spread with new `scores`, which take the place of the oldest."""
        rows = resample(weights, min(len(weights), _MOST_SCORES))
        scores, horizons = scores[rows], horizons[rows]
        is_later = horizons > 0
        return Spread(
            _latest(self.scores, scores[~is_later]),
            _latest(self.later_scores, scores[is_later]),
            _latest(self.horizons, horizons[is_later]),
        )

    def _values(self) -> tuple[float, float, float]:
        """Return the spread within the training time, a usual horizon, and the spread up to it.

        Beyond that horizon, a trend's error grows in proportion to the time.
        """
        horizon = self.horizons.mean() if self.horizons.size else np.inf
        growth = np.maximum(self.horizons / horizon, 1)
        return _conformal(self.scores), horizon, _conformal(self.later_scores / growth)

    def without_rows(self) -> "Spread":
        """Return the same spread, without the score of any one row."""
        within, horizon, later = self._values()
        count = min(self.horizons.size, 1)
        return Spread(np.full(1, within), np.full(count, later), np.full(count, horizon))

    def __call__(self, own: Array, horizons: Array, extrapolation: Array) -> Array:
        """Return the spread of some queries.

        A query needs none for the share of its forecast that is its `own` state's outcomes. Beyond
        the training range it needs a share of the trend's `extrapolation`, even if no column is
        known to be a time.
        """
        within, horizon, later = cached(self, "values", self._values)
        spreads = within * np.maximum(1 - own, 0) + tuned.EXTRAPOLATION_SPREAD * abs(extrapolation)
        growth = (horizons > 0) * np.maximum(horizons / horizon, 1)
        return np.maximum(spreads, later * growth)
