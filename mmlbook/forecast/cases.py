"""The past cases of a fitted forecaster, and the weight that a query gives to each of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree
from sklearn.preprocessing import normalize

from ..core.gallery import Gallery
from ..core.metrics import EmbeddedMetric, Metric
from ..inputs.columns import Column
from ..inputs.features import Features
from ..inputs.parts import cached
from ..inputs.scaling import Scaling
from ..kernels.blocks import block_rows, map_rows, run_blocks
from ..kernels.dense import spaced_rows
from ..kernels.types import Array
from . import tuned
from .extremes import to_edge
from .observations import Observations
from .time import times_of
from .weights import Kernel, Weights

#: Added to the squared distance of a case that must get no weight while any other can.
_APART = 1e6
#: The relative error of a number that was float32, and the squared distance that it may cause.
_FLOAT32_ERROR = 2e-7
_FLOAT32_DISTANCE = 1e-6
#: The squared distance that rounding in float64 may cause.
_FLOAT64_DISTANCE = 1e-18
#: From this many gaps in a training column, the map learns what a gap means.
MANY_GAPS = 10
#: The states whose values may fill a gap.
_DONORS = 2048
#: Beyond about this many deviations, a value counts by its logarithm in the choice of donors.
_LINEAR_UP_TO = 3
#: Donors whose distances agree to this many decimals tie, and the first is taken.
_DECIMALS = 9


@dataclass(frozen=True, eq=False)
class Encoder:
    """From the cells of the user's `columns` to features, and on to scaled features."""

    columns: list[Column]
    features: Features
    scaling: Scaling
    #: The place of the column of time, if there is one.
    time: int | None = None

    def __call__(self, cells: Array) -> Array:
        return self.scaling.apply(self.features.apply(cells))

    def times(self, cells: Array) -> Array | None:
        """Return each row's time, or None if all are equal. A gap is the earliest time."""
        return times_of(cells, self.time)

    @cached_property
    def names(self) -> list[str]:
        """The name of each of the user's columns, as text."""
        return [str(column.name) for column in self.columns]

    @cached_property
    def kinds(self) -> Array:
        """The kind of each of the user's columns."""
        return np.array([column.kind for column in self.columns])

    @property
    def n_columns(self) -> int:
        """The number of the user's columns."""
        return len(self.columns)

    @property
    def places(self) -> Array:
        """The place of each of the user's columns: 0, 1, 2 and so on."""
        return np.arange(self.n_columns)

    @cached_property
    def sources(self) -> Array:
        """The user's column that each scaled feature comes from."""
        return self.features.sources[self.scaling.columns]

    @property
    def idle_columns(self) -> Array:
        """The columns that were constant when the map was learned."""
        return np.setdiff1d(self.places, self.sources)


def embed(encoder: Encoder, metric: Metric, states: Array) -> Gallery:
    """Return a gallery with a point for each state."""
    n_states = len(states)
    rows = np.arange(n_states)
    if not isinstance(metric, EmbeddedMetric):
        return metric.gallery(encoder(states), rows)
    first = metric.place(encoder(states[:1]))
    points = np.empty((n_states, first.size), first.dtype)  # Filled in place, to save memory.

    def fill(start: int, stop: int) -> None:
        points[start:stop] = metric.place(encoder(states[start:stop]))

    run_blocks(fill, n_states, block_rows(len(encoder.sources)))
    return Gallery(points, rows)


class Queries(NamedTuple):
    """The cells of some queries, and the same with each gap filled in several ways."""

    cells: Array
    filled: Array
    #: The matrix that averages over each query's fillings; None if no gap was filled.
    mixture: csr_array | None


@dataclass(frozen=True, eq=False)
class Cases:
    """The training observations, with all that is needed to weigh them for a query."""

    encoder: Encoder
    metric: Metric
    #: A point for each state of `seen`.
    gallery: Gallery
    seen: Observations
    kernel: Kernel

    @property
    def bounds(self) -> tuple[Array, Array]:
        """The least and the largest value of each feature in the training states."""

        def extremes(cells: Array) -> Array:
            F = self.encoder.features.apply(cells)
            return np.array([F.min(axis=0), F.max(axis=0)], float)

        def find() -> tuple[Array, Array]:
            found = self.map_states(extremes)
            return found.min(axis=0), found.max(axis=0)

        return cached(self.seen, "bounds", find)

    def map_states(self, function: Callable[[Array], Array]) -> Array:
        """Apply a `function` to the training states, a block at a time, and stack the results."""
        return map_rows(function, self.seen.states, block_rows(self.encoder.n_columns))

    def weigh(self, queries: Queries) -> Weights:
        """Return the weights of some queries. Those with a gap average over its fillings."""
        kernel = self.kernel
        _, filled, mixture = queries
        F = self.encoder.features.apply(filled)
        if not kernel.is_plain:
            F = to_edge(F, *self.bounds, kernel.margin)
        points = self.metric.place(self.encoder.scaling.apply(F))
        own = self._own_states(F, points) if kernel.credibility < np.inf else np.full(len(F), -1)
        distances = kernel.neighbours(self.metric, self.gallery, points)
        if self.encoder.features.new_categories:
            self._keep_apart(filled, distances, own)
        weights = kernel.weigh(distances, self.seen, own)
        return weights if mixture is None else Weights(*(mixture @ field for field in weights))

    def _keep_apart(self, cells: Array, distances: csr_array, own: Array) -> None:
        """Put a category that the map never saw far from the others, in the squared `distances`."""
        strata = self.encoder.features.strata
        known = cached(self.seen, "strata", lambda: strata(self.seen.states))
        asked = strata(cells)
        own[known[own] != asked] = -1
        is_apart = asked.repeat(np.diff(distances.indptr)) != known[distances.indices]
        distances.data[is_apart] += _APART

    def on_observations(self, weights: Weights, with_overall: bool = False) -> csr_array:
        """Share each state's weight among its observations, and if asked the overall share too."""
        seen = self.seen

        def shares() -> csr_array:
            places = seen.state, np.arange(seen.n_observations)
            return normalize(csr_array((seen.mass, places)), "l1")

        W = weights.on_states @ cached(seen, "shares", shares)
        return W + csr_array(np.outer(weights.rests, seen.overall)) if with_overall else W

    def _own_states(self, F: Array, points: Array) -> Array:
        """Return the training state that each row of features is, to float32's precision, or -1."""
        features, scaling, states = self.encoder.features, self.encoder.scaling, self.seen.states
        if states is None:  # A file of format 2 may have only the embedded states.
            D, found = self.gallery.index().nearest(points, 1)
            return np.where(D < _FLOAT64_DISTANCE, found, -1)[:, 0]
        # Rare categories may differ only in their mean outcomes, which the map may have no use for.
        unused_means = np.isin(features.sources, list(features.means))
        unused_means[scaling.columns] = False

        def coordinates(F: Array) -> Array:
            return np.hstack([scaling.apply(F), F[:, unused_means]])

        def build() -> KDTree:
            return KDTree(coordinates(features.apply(states)), balanced_tree=False)

        radius = self.kernel.copy_radius
        bound = np.sqrt(radius + _FLOAT32_DISTANCE)
        tree = cached(self.seen, "states", build)
        distances, found = tree.query(coordinates(F), distance_upper_bound=bound)
        nearest = states.take(found, axis=0, mode="clip")  # With none in reach, any will do.
        is_close = np.isclose(F, features.apply(nearest), rtol=_FLOAT32_ERROR, atol=0)
        is_rounded = is_close[:, scaling.columns].all(axis=1)
        rounding = np.where(is_rounded, _FLOAT32_DISTANCE, _FLOAT64_DISTANCE)
        return np.where(distances**2 < radius + rounding, found, -1)

    def fill_gaps(self, cells: Array) -> Queries:
        """Return the queries with their gaps filled in several ways.

        The values are those of the training states that are most alike in the other columns. A gap
        in a column that had many stays a gap, and one in a column that had few stays so in part.
        """
        encoder = self.encoder
        to_fill = np.isnan(cells) * np.maximum(1 - encoder.features.gaps / MANY_GAPS, 0)
        if to_fill.any():
            to_fill[:, encoder.idle_columns] = 0
        has_gap = to_fill.any(axis=1)
        rows = np.flatnonzero(has_gap)
        if not rows.size:
            return Queries(cells, cells, None)
        gapped, shares = cells[rows], to_fill[rows]
        donors = self._nearest_donors(gapped, shares == 0)
        _, k, _ = donors.shape
        is_replaced = np.arange(k)[:, None] < k * shares[:, None]
        filled = np.where(is_replaced, donors, gapped[:, None])
        owner = np.append(np.flatnonzero(~has_gap), rows.repeat(k))
        mixture = csr_array((1 / np.bincount(owner)[owner], (owner, np.arange(len(owner)))))
        return Queries(cells, np.vstack([cells[~has_gap], *filled]), mixture)

    def _nearest_donors(self, cells: Array, is_known: Array) -> Array:
        """Return, for each query, the training states that are most like its known cells."""

        def describe(cells: Array) -> Array:
            return np.arcsinh(self.encoder(cells) / _LINEAR_UP_TO)

        donors = spaced_rows(self.seen.states, _DONORS)

        def describe_donors() -> tuple[Array, Array]:
            Z = describe(donors).T
            return Z, Z**2

        Z, squares = cached(self.seen, "donors", describe_donors)
        known = is_known[:, self.encoder.sources]
        products = (known * describe(cells)) @ Z
        D = known @ squares - 2 * products  # The squared distance, less a constant for each query.
        order = np.argsort(D.round(_DECIMALS), kind="stable")
        return donors[order[:, : tuned.FILLINGS]]
