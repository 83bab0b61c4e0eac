"""The gallery: the rows that a model searches, which are at first its training rows."""

from collections.abc import Hashable

import numpy as np

from ..inputs.parts import cached, part
from ..kernels.search import Index
from ..kernels.types import Array
from ..kernels.within import Tiles


@part("gallery")
class Gallery:
    """Sorted rows, in the coordinates of the metric that made the gallery."""

    points: Array
    #: The user's number for each sorted row.
    rows: Array
    #: The number of each point's map, if distances use the reference point's map.
    owner: Array | None = None
    #: How many rows each point stands for, if equal rows are kept once.
    repeats: Array | None = None

    def take(self, points: Array) -> "Gallery":
        """Return a gallery of these points, as rows of their own."""
        return Gallery(
            self.points[points], points, None if self.owner is None else self.owner[points]
        )

    def joined(self, other: "Gallery") -> "Gallery":
        """Return a gallery of these points and then the `other` ones, as rows of their own."""
        points = np.vstack([self.points, other.points])
        owner = None if self.owner is None else np.r_[self.owner, other.owner]
        return Gallery(points, np.arange(len(points)), owner)

    def index(self, maps: Array | None = None, key: Hashable = None) -> Index:
        """Return the neighbour index under `maps`. It is built once for each `key`."""
        return cached(self, key, lambda: Index(self.points, maps, self.owner))

    @property
    def tiles(self) -> Tiles:
        """The points, ready to be searched by Euclidean radius."""
        return cached(self, "tiles", lambda: Tiles(self.points))

    @property
    def user_order(self) -> Array:
        """The sorted rows in the order in which the user gave them."""
        return cached(self, "user order", lambda: np.argsort(self.rows))

    @property
    def point_of_row(self) -> Array:
        """The point that stands for each sorted row."""
        points = np.arange(len(self.points))
        return points if self.repeats is None else np.repeat(points, self.repeats)

    @property
    def user_points(self) -> Array:
        """The point that stands for each row, in the order in which the user gave them."""
        return self.point_of_row[self.user_order]

    def nearest_rows(self, D: Array, points: Array, k: int) -> tuple[Array, Array]:
        """Turn lists of nearest `points` into lists of the `k` nearest sorted rows."""
        repeats = self.repeats
        if repeats is None:
            return D, points
        sizes = repeats[points]
        before = np.cumsum(sizes, axis=1) - sizes
        taken = np.clip(k - before, 0, sizes)
        source = np.repeat(np.arange(taken.size), taken.ravel()).reshape(len(D), k)
        first_row = cached(self, "first row", lambda: np.cumsum(repeats) - repeats)
        return D.take(source), (first_row[points] - before).take(source) + np.arange(k)
