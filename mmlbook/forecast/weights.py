"""The weight that a query gives to each training state, and what goes to the overall outcome."""

from dataclasses import field
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..core.gallery import Gallery
from ..core.measuring import nearest
from ..core.metrics import EmbeddedMetric, Metric
from ..inputs.parts import cached, part
from ..kernels.types import Array
from ..kernels.within import Tiles, weigh_lists
from . import tuned
from .observations import Observations


class Weights(NamedTuple):
    """What some queries' forecasts rest on, with a row for each."""

    on_states: csr_array
    #: What each row lacks of 1, and gives to the overall distribution.
    rests: Array
    #: The effective number of observations.
    sizes: Array
    #: The weight of the state that the query itself is, if it was seen in training.
    own: Array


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
    #: How many of the nearest states have weight. By default, see `count`.
    most: int | None = None
    #: Whether a very common state counts for only ten typical ones.
    damped: bool = True
    #: A feature more than this many ranges beyond its training range is taken to be at the edge.
    margin: float = field(default_factory=lambda: tuned.MARGIN)
    #: A query within this squared distance of a state, before the map, is taken for that state.
    copy_radius: float = 0.0

    @property
    def is_plain(self) -> bool:
        """Whether a plain estimate was asked for: queries stay as given, and no trend is used."""
        return self.margin == np.inf

    def count(self, n_states: int) -> int:
        """Return about how many of the nearest states have weight."""
        return self.most or max(tuned.SAMPLE_SIZE, int(8 * np.sqrt(n_states)))

    def neighbours(self, metric: Metric, gallery: Gallery, points: Array) -> csr_array:
        """Return the squared distances from each point to its nearest states."""
        n_states = len(gallery.points)
        if isinstance(metric, EmbeddedMetric):
            index = tiles(gallery)
            return index.within(points, index.radii(points, self.count(n_states)))
        found = metric.nearest(points, gallery, min(self.count(n_states), n_states))
        return compressed(*found, n_states)

    def weigh(self, D: csr_array, seen: Observations, own: Array) -> Weights:
        """Overwrite squared distances with weights. Query i is the state ``own[i]``, or -1."""

        def describe() -> tuple[Array, Array, Array]:
            damping = seen.damping() if self.damped else 1
            is_outlier = np.bincount(seen.state, seen.outlying[seen.level]) > 0
            return np.bincount(seen.state, seen.mass) * damping, seen.visits, is_outlier

        if not self.squared:
            np.sqrt(D.data, out=D.data)
        states = cached(seen, self.damped, describe)
        numbers: Any = self.rate, self.prior, self.floor, self.credibility, 2 * tuned.EXTREME
        numbers = tuple(map(float, numbers))
        return Weights(D, *weigh_lists((D.indptr, D.indices, D.data), states, own, numbers))


class NearestStates(Kernel):
    """Equal weights on the visits of the `most` nearest states, and of all that tie with them."""

    def neighbours(self, metric: Metric, gallery: Gallery, points: Array) -> csr_array:
        k = min(self.count(0), len(gallery.points))
        radii = metric.nearest(points, gallery, k)[0][:, -1]
        return tiles(gallery).within(points, radii)


class NearestRows(Kernel):
    """A plain vote of the `most` nearest rows, in which the nearest settles a tie."""

    def neighbours(self, metric: Metric, gallery: Gallery, points: Array) -> csr_array:
        k = min(self.count(0), len(gallery.rows))
        D, rows = nearest(metric, gallery, points, k)
        return compressed(D, gallery.point_of_row[rows], len(gallery.points))

    def weigh(self, D: csr_array, seen: Observations, own: Array) -> Weights:
        n, k = len(own), D.indptr[1]
        votes = 1 + 1e-12 * 0.5 ** np.arange(k)
        D.data[:] = np.tile(votes / votes.sum(), n)
        return Weights(D, np.zeros(n), np.full(n, float(k)), np.zeros(n))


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
        whole = sum(np.bincount(states, column) ** 2 for column in residuals.T)
        n, square = np.bincount(states, visits), visits**2 * bias
        pairs = n**2 - np.bincount(states, visits**2)
        squares, fourths = np.bincount(states, square), np.bincount(states, square**2)
    repeated = pairs > 1e-12 * n**2
    if not repeated.any():
        return np.inf
    n, whole, pairs, squares, fourths = np.array([n, whole, pairs, squares, fourths])[:, repeated]
    repeats, error = pairs / n, (whole - squares) / pairs
    variance = max(repeats @ (whole / n - n * error), 0.0)
    # A few repeats may agree by chance, so some states are added whose errors are all noise.
    typical_repeats = repeats @ repeats / repeats.sum()
    variance += tuned.EXTREME * brier.mean() * typical_repeats
    cross_terms = np.maximum(squares**2 - fourths, 0) / n**2
    evidence = repeats @ error - np.sqrt(2 * cross_terms.sum())
    return float(variance / evidence) if evidence > 1e-9 * variance else np.inf
