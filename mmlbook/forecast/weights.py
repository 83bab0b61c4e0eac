"""The weight that a query gives to each training state, and what goes to the overall outcome."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..core.gallery import Gallery
from ..core.metrics import EmbeddedMetric, Metric
from ..inputs.parts import cached, part
from ..kernels.types import Array
from ..kernels.within import Tiles, weigh_lists
from .observations import Observations

#: A state with a lone outcome is heard only by queries that have fewer observations nearer.
_LONE_REACH = 20.0
_MARGIN = 0.15
#: `credibility` adds this many repeated states, whose errors are all put down to chance.
_UNSEEN_STATES = 10


class Weights(NamedTuple):
    """The queries' weights on the states, what each row lacks of 1, and its effective size."""

    on_states: csr_array
    rests: Array
    sizes: Array


def compressed(values: Array, found: Array, width: int) -> csr_array:
    """Return lists of equal length as sparse rows."""
    starts = np.arange(0, found.size + 1, found.shape[1], dtype=np.int32)
    return csr_array((values.ravel(), found.ravel().astype(np.int32), starts), (len(found), width))


def tiles(gallery: Gallery) -> Tiles:
    """Return the gallery's points, ready to be searched by radius."""
    return cached(gallery, "tiles", lambda: Tiles(gallery.points))


@part("weighting")
class Kernel:
    """How distances become weights.

    A state weighs its mass times ``exp(-rate distance)``. A forecast of effective size n keeps the
    share ``(1 - floor) n / (n + prior)``, and the rest goes to the overall distribution. A query
    that is itself a state of v visits gives it at least ``v / (v + credibility)``.
    """

    #: Whether the distance in the exponent is squared.
    squared: bool
    rate: float = 1.0
    prior: float = 1.0
    floor: float = 0.0
    credibility: float = np.inf
    #: How many of the nearest states are heard. By default, see `count`.
    most: int | None = None
    #: Whether a very common state counts for only ten typical ones.
    damped: bool = True
    #: A feature more than this many ranges beyond its training range is taken to be at the edge.
    margin: float = _MARGIN

    def count(self, n_states: int) -> int:
        """Return about how many of the nearest states are heard."""
        return self.most or max(2048, int(8 * np.sqrt(n_states)))

    def neighbours(self, metric: Metric, gallery: Gallery, points: Array) -> csr_array:
        """Return the squared distances from each point to the states that it hears."""
        n_states = len(gallery.points)
        if isinstance(metric, EmbeddedMetric):
            index = tiles(gallery)
            return index.within(points, index.radii(points, self.count(n_states)))
        found = metric.nearest(points, gallery, min(self.count(n_states), n_states))
        return compressed(*found, n_states)

    def weigh(self, D: csr_array, seen: Observations, own: Array) -> Weights:
        """Overwrite squared distances with weights. Query i is the state ``own[i]``, or -1."""

        def describe() -> tuple[Array, Array, Array]:
            mass = np.bincount(seen.state, seen.mass) * (seen.damping() if self.damped else 1)
            return mass, seen.visits, np.bincount(seen.state, seen.lone[seen.level]) > 0

        if not self.squared:
            np.sqrt(D.data, out=D.data)
        states, rests, sizes = cached(seen, self.damped, describe), *np.empty((2, len(own)))
        numbers: Any = self.rate, self.prior, self.floor, self.credibility, _LONE_REACH
        numbers = tuple(map(float, numbers))
        weigh_lists((D.indptr, D.indices, D.data), states, own, numbers, rests, sizes)
        return Weights(D, rests, sizes)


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
    bias = ((observed - predicted) ** 2).sum(axis=1)
    brier = bias + (observed * (1 - observed)).sum(axis=1)
    # Sum over the independent parts of each state's residual: its visits, or its groups.
    if states is None:
        n, whole = visits, visits**2 * bias
        pairs, squares, fourths = n * (n - 1), n * brier, n * brier**2
    else:
        residuals = visits[:, None] * (observed - predicted)
        whole = np.sum([np.bincount(states, column) ** 2 for column in residuals.T], axis=0)
        n, square = np.bincount(states, visits), visits**2 * bias
        pairs = n**2 - np.bincount(states, visits**2)
        squares, fourths = np.bincount(states, square), np.bincount(states, square**2)
    repeated = pairs > 1e-12 * n**2
    if not repeated.any():
        return np.inf
    n, whole, pairs, squares, fourths = np.array([n, whole, pairs, squares, fourths])[:, repeated]
    repeats, error = pairs / n, (whole - squares) / pairs
    variance = max(repeats @ (whole / n - n * error), 0.0)
    variance += _UNSEEN_STATES * brier.mean() * (repeats @ repeats) / repeats.sum()
    doubt = np.sqrt(2 * np.sum(np.maximum(squares**2 - fourths, 0) / n**2))
    evidence = repeats @ error - doubt
    return float(variance / evidence) if evidence > 1e-9 * variance else np.inf
