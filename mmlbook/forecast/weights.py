"""The weight that a query gives to each training state, and what goes to the overall outcome."""

from dataclasses import field
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..core.gallery import Gallery
from ..core.measuring import nearest, neighbourhoods
from ..core.metrics import Metric
from ..inputs.parts import cached, part
from ..kernels.types import Array
from ..kernels.within import compressed, drop_outliers, weigh_lists
from . import tuned
from .observations import Observations

#: A state with an outlying outcome has weight only if fewer visits than this are nearer. So it
#: still counts for the queries beside it, and does not sway the mean of every other query.
_OUTLIER_RANK = 20
#: A few repeats may agree by chance, so `credibility` adds this many states of pure noise.
_PRIOR_STATES = 10
#: The states that have weight, over the root of all of them, so that a query's cost grows slowly.
_STATES_PER_ROOT = 8
#: Shares that differ by less than this differ only by rounding.
_ROUNDING = 1e-12


class Weights(NamedTuple):
    """What some queries' forecasts rest on, with a row for each."""

    on_states: csr_array
    #: What each row lacks of 1, and gives to the overall distribution.
    rests: Array
    #: The effective number of observations.
    sizes: Array
    #: The weight of the state that the query itself is, if it was seen in training.
    own: Array


@part("weighting")
class Kernel:
    """How distances become weights.

    Each state gets a share p of the kernel, in proportion to its mass times
    ``exp(-rate distance)``. With n the effective size of those shares, the forecast is::

        bonus * own state + (1 - bonus) * (kept * sum(p * states) + (1 - kept) * overall)

    where ``kept = (1 - floor) n / (n + prior)``. The bonus is 0, unless the query is itself a state
    of v visits: then it is the least that gives that state ``v / (v + credibility)`` in all.
    """

    #: Whether the distance in the exponent is squared.
    squared: bool
    rate: float = 1.0
    prior: float = 1.0
    floor: float = 0.0
    credibility: float = np.inf
    #: How many of the nearest states have weight. By default, see `count`.
    most: int | None = None
    #: Whether a very common state counts for only ten typical ones.
    damped: bool = True
    #: A feature more than this many ranges beyond its training range is taken to be at the edge.
    margin: float = field(default_factory=lambda: tuned.MARGIN)
    #: A query within this squared distance of a state, before the map, is taken for that state.
    copy_radius: float = 0.0
    #: Whether a plain estimate was asked for: queries stay as given, and no trend is used.
    is_plain: bool = False

    def count(self, n_states: int) -> int:
        """Return about how many of the nearest states have weight."""
        return self.most or max(tuned.SAMPLE_SIZE, int(_STATES_PER_ROOT * np.sqrt(n_states)))

    def neighbours(self, metric: Metric, gallery: Gallery, points: Array) -> csr_array:
        """Return the squared distances from each point to its nearest states."""
        return neighbourhoods(metric, gallery, points, self.count(len(gallery.points)))

    def weigh(self, D: csr_array, seen: Observations, own: Array) -> Weights:
        """Overwrite squared distances with weights. Query i is the state ``own[i]``, or -1."""

        def describe() -> tuple[Array, Array]:
            damping = seen.damping if self.damped else 1
            is_outlier = np.bincount(seen.state, seen.is_outlier) > 0
            return np.bincount(seen.state, seen.mass) * damping, is_outlier

        masses, is_outlier = cached(seen, ("masses", self.damped), describe)
        if is_outlier.any():
            drop_outliers((D.indptr, D.indices, D.data), is_outlier, seen.visits, _OUTLIER_RANK)
        if not self.squared:
            np.sqrt(D.data, out=D.data)
        numbers = self.rate, self.prior, self.floor, self.credibility
        return Weights(D, *weigh_lists(D, masses, seen.visits, own, *numbers))


class NearestStates(Kernel):
    """Equal weights on the visits of the `most` nearest states, and of all that tie with them."""

    most: int

    def neighbours(self, metric: Metric, gallery: Gallery, points: Array) -> csr_array:
        D, _ = metric.nearest(points, gallery, min(self.most, len(gallery.points)))
        return gallery.tiles.within(points, D[:, -1])


class NearestRows(Kernel):
    """A plain vote of the `most` nearest rows, in which the nearest settles a tie."""

    most: int

    def neighbours(self, metric: Metric, gallery: Gallery, points: Array) -> csr_array:
        D, rows = nearest(metric, gallery, points, min(self.most, len(gallery.rows)))
        return compressed(D, gallery.point_of_row[rows], len(gallery.points))

    def weigh(self, D: csr_array, seen: Observations, own: Array) -> Weights:
        n, k = len(own), D.indptr[1]
        votes = 1 + _ROUNDING * 0.5 ** np.arange(k)
        D.data = np.tile(votes / votes.sum(), n)
        zeros = np.zeros(n)
        return Weights(D, rests=zeros, sizes=np.full(n, k, float), own=zeros)


def credibility(
    observed: Array, predicted: Array, visits: Array, states: Array | None = None
) -> float:
    """Return how many of a state's own visits the estimate from other states is worth.

    This is :eq:`eq-snca-kappa`, Bühlmann's ratio: the variance of an outcome within a state, over
    the squared error of that estimate. Few repeats give a large answer, or infinity. The estimate
    of a seen state is then ``(visits * observed + kappa * predicted) / (visits + kappa)``.

    Parameters
    ----------
    observed, predicted : ndarray of shape (m, C)
        The frequency of each event in each state, and its estimate from the others.
    visits : ndarray of shape (m,)
    states : ndarray of shape (m,), optional
        If rows come in groups, give a row per state and group, and here the state's number.
        Only visits from different groups then count as repeats.
    """
    residuals = observed - predicted
    bias = np.vecdot(residuals, residuals)
    brier = bias + np.vecdot(observed, 1 - observed)
    # A state's residual is a sum of independent parts: its visits, or else its groups. A row holds
    # `parts` of them, each of `size` visits and with the mean squared error `error`.
    rows = np.arange(len(visits))
    parts: Any
    if states is None:
        states, parts, error = rows, visits, brier
    else:
        _, states = np.unique(states, return_inverse=True)  # Their numbers may skip some.
        parts, error = 1, bias
    by_state = csr_array((visits, (states, rows)))
    size = visits / parts
    n = by_state.sum(axis=1)
    repeats = n - by_state @ size / n  # The visits that are independent of a typical one.
    is_repeated = repeats > _ROUNDING * n
    if not is_repeated.any():
        return np.inf
    by_state, n, repeats = by_state[is_repeated], n[is_repeated], repeats[is_repeated]
    sums = by_state @ residuals
    whole = np.vecdot(sums, sums) / n
    per_visit = size * error
    squares = by_state @ per_visit / n
    fourths = by_state @ (size * per_visit**2) / n**2
    shared = whole - squares  # The products of different parts, in which the noise cancels.
    variance = max(repeats @ whole - n @ shared, 0.0)
    typical_repeats = np.average(repeats, weights=repeats)
    variance += _PRIOR_STATES * brier.mean() * typical_repeats
    cross_terms = np.maximum(squares**2 - fourths, 0).sum()
    evidence = shared.sum() - np.sqrt(2 * cross_terms)
    return float(variance / evidence) if evidence > _ROUNDING * variance else np.inf
