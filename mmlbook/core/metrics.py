"""The kinds of learned metric. All take scaled rows, and give squared distances."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..inputs.parts import cached, part
from ..kernels.blocks import block_rows, map_rows, run_blocks
from ..kernels.dense import distances_to, matmul
from ..kernels.search import Index, empty_neighbours, group_rows, smallest
from ..kernels.types import Array
from .gallery import Gallery

NEEDS_ROWS = "This metric is defined by its training rows, so it cannot do without them."


class Metric:
    """What a learner learns. A new kind must give at least `distances` and `matrices`."""

    @property
    def symmetric(self) -> bool:
        """Whether the distance from a to b is always that from b to a."""
        return True

    def place(self, Z: Array) -> Array:
        """Return scaled rows as points, in the coordinates that the metric measures in."""
        return Z

    def gallery(self, Z: Array, rows: Array) -> Gallery:
        """Make any scaled rows ready to be searched."""
        return Gallery(self.place(Z), rows)

    def training_gallery(self, Z: Array, rows: Array) -> Gallery:
        """Make the rows that the metric was learned from ready to be searched."""
        return self.gallery(Z, rows)

    def distances(self, points: Array, gallery: Gallery) -> Array:
        """Return the distance from each point to each point of the gallery."""
        raise NotImplementedError

    def nearest(self, points: Array, gallery: Gallery, k: int) -> tuple[Array, Array]:
        """Return the distances to the `k` nearest points of the gallery, and their numbers."""
        n = len(points)
        best, found = empty_neighbours(n, k)

        def search(a: int, b: int) -> None:
            best[a:b], found[a:b] = smallest(self.distances(points[a:b], gallery), k)

        run_blocks(search, n, block_rows(len(gallery.points), 2**21))
        return best, found

    def paired(self, Z: Array, pairs: Array) -> Array:
        """Return the distance from the first row of each pair to the second."""

        def measure(block: Array) -> Array:
            first, second = block.T
            D = self.distances(self.place(Z[first]), self.gallery(Z[second], second))
            return D.diagonal().copy()

        return map_rows(measure, pairs, 128)

    def matrices(self, Z: Array) -> Array:
        """Return the matrix M in force at each row."""
        raise NotImplementedError

    def without_rows(self) -> Self:
        """Return the same metric with no training row in it, or raise a ValueError."""
        return self


@part("euclidean")
class EmbeddedMetric(Metric):
    """Euclidean distance after `place`, which a subclass makes its embedding."""

    def distances(self, points: Array, gallery: Gallery) -> Array:
        measure = cached(gallery, "distances", lambda: distances_to(gallery.points))
        return measure(points)

    def nearest(self, points: Array, gallery: Gallery, k: int) -> tuple[Array, Array]:
        return gallery.index().nearest(points, k)

    def paired(self, Z: Array, pairs: Array) -> Array:
        points = self.place(Z)

        def measure(block: Array) -> Array:
            first, second = block.T
            return np.square(points[first] - points[second]).sum(axis=1)

        return map_rows(measure, pairs, block_rows(points.shape[1]))

    def matrices(self, Z: Array) -> Array:
        steps = 1e-5 * np.eye(Z.shape[1])
        changes = [self.place(Z + h) - self.place(Z - h) for h in steps]
        slopes = np.stack(changes, axis=1) / 2e-5
        return slopes @ slopes.mT


@part("linear")
class LinearMetric(EmbeddedMetric):
    """One Mahalanobis metric, given by a `map` of shape (r, d)."""

    map: Array

    def place(self, Z: Array) -> Array:
        return matmul(Z, self.map.T)

    def matrices(self, Z: Array) -> Array:
        return np.tile(self.map.T @ self.map, (Z.shape[0], 1, 1))


@part("local")
class LocalMetric(Metric):
    """Several `maps`, of shape (n_maps, r, d), of which each point takes one."""

    maps: Array

    @property
    def symmetric(self) -> bool:
        return len(self.maps) == 1

    def assign(self, Z: Array) -> Array:
        """Return the number of the map that each row takes."""
        raise NotImplementedError

    def matrices(self, Z: Array) -> Array:
        return (self.maps.mT @ self.maps)[self.assign(Z)]

    def _by_owner(self, points: Array, gallery: Gallery) -> Array:
        """Return the distances to the gallery's points, each under the map of its owner."""

        def prepare() -> list[Any]:
            assert gallery.owner is not None
            groups = [(self.maps[g], rows) for g, rows in group_rows(gallery.owner)]
            return [(L, rows, distances_to(gallery.points[rows] @ L.T)) for L, rows in groups]

        D = np.empty((len(points), len(gallery.points)))
        for L, rows, measure in cached(gallery, "distances", prepare):
            columns = measure(points @ L.T)
            if columns.shape == D.shape:  # One map serves all, and the columns are in order.
                return columns
            D[:, rows] = columns
        return D


@part("reference")
class ReferenceMetric(LocalMetric):
    """The distance from a query to a reference point uses the reference point's map.

    Training row ``anchors[i]`` has map ``owner[i]``, and any other point that of its nearest
    training row.
    """

    anchors: Array
    owner: Array

    def assign(self, Z: Array) -> Array:
        if len(self.maps) == 1:
            return np.zeros(len(Z), np.int64)
        index = cached(self, "anchors", lambda: Index(self.anchors, self.maps, self.owner))
        return self.owner[index.closest(Z)]

    def gallery(self, Z: Array, rows: Array) -> Gallery:
        return Gallery(Z, rows, self.assign(Z))

    def training_gallery(self, Z: Array, rows: Array) -> Gallery:
        return Gallery(Z, rows, self.owner)

    def distances(self, points: Array, gallery: Gallery) -> Array:
        return self._by_owner(points, gallery)

    def nearest(self, points: Array, gallery: Gallery, k: int) -> tuple[Array, Array]:
        return gallery.index(self.maps).nearest(points, k)

    def without_rows(self) -> Self:
        if len(self.maps) > 1:
            raise ValueError(NEEDS_ROWS)
        return replace(self, anchors=self.anchors[:0].copy(), owner=self.owner[:0].copy())


@part("cluster")
class ClusterMetric(LocalMetric):
    """Distances from a query use the map of its nearest centre.

    With `by_anchor`, it takes the map of its nearest training row, one of `anchors`.
    """

    centres: Array
    anchors: Array | None = None
    by_anchor: bool = False

    def assign(self, Z: Array) -> Array:
        if self.by_anchor:
            anchors = self.anchors
            if anchors is None:
                raise ValueError(NEEDS_ROWS)
            Z = anchors[cached(self, "anchors", lambda: Index(anchors)).closest(Z)]
        return cached(self, "centres", lambda: Index(self.centres)).closest(Z)

    def distances(self, points: Array, gallery: Gallery) -> Array:
        queries = Gallery(points, np.arange(len(points)), self.assign(points))
        return self._by_owner(gallery.points, queries).T

    def nearest(self, points: Array, gallery: Gallery, k: int) -> tuple[Array, Array]:
        best, found = empty_neighbours(len(points), k)
        for g, rows in group_rows(self.assign(points)):
            best[rows], found[rows] = gallery.index(self.maps[g], key=g).nearest(points[rows], k)
        return best, found

    def without_rows(self) -> Self:
        if self.by_anchor:
            raise ValueError(NEEDS_ROWS)
        return replace(self, anchors=None)
