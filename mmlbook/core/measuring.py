"""Distances and neighbours under any fitted metric."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ..inputs.parameters import require_memory
from ..inputs.parts import cached
from ..inputs.scaling import Scaling
from ..kernels.dense import spaced_rows
from ..kernels.search import smallest_unordered
from ..kernels.types import Array
from ..kernels.within import compressed
from .gallery import Gallery
from .metrics import EmbeddedMetric, Metric

#: The radius of a neighbourhood is the distance to this neighbour in an even sample of the points.
_PROBES = 32
#: Measuring every point is quicker than an `Index` if one in this many is wanted, or more.
_ONE_IN = 32


def distance(scaling: Scaling, metric: Metric, u: Any, v: Any, squared: bool = False) -> float:
    """Return the distance between two vectors of raw features."""
    X = np.array([np.ravel(u), np.ravel(v)], dtype=float)
    _, d = X.shape
    if d != scaling.n_features:
        raise ValueError(f"The metric has {scaling.n_features} features, not {d}.")
    (D,) = metric.paired(scaling.apply(X), np.array([[0, 1]]))
    D = max(float(D), 0.0)
    return D if squared else D**0.5


def nearest(metric: Metric, gallery: Gallery, points: Array, k: int) -> tuple[Array, Array]:
    """Return squared distances to the `k` nearest sorted rows of the gallery, and those."""
    D, found = metric.nearest(points, gallery, min(k, len(gallery.points)))
    return gallery.nearest_rows(D, found, k)


def nearest_others(metric: Metric, gallery: Gallery, k: int) -> tuple[Array, Array]:
    """Do as `nearest` for the gallery's own rows, in the user's order, leaving each out."""
    D, found = nearest(metric, gallery, gallery.points, k + 1)
    points = gallery.user_points
    D, found = D[points], found[points]
    itself = found == gallery.user_order[:, None]
    itself[~itself.any(axis=1), -1] = True  # Copies of the row crowded it out.
    return D[~itself].reshape(-1, k), found[~itself].reshape(-1, k)


def neighbourhoods(metric: Metric, gallery: Gallery, points: Array, count: int) -> csr_array:
    """Return squared distances to the `count` nearest points of the gallery, in any order.

    Under an embedding, they are those within a radius that holds about so many, which is quicker.
    """
    n = len(gallery.points)
    if count >= n:
        return compressed(metric.distances(points, gallery), np.arange(n), n)
    if isinstance(metric, EmbeddedMetric):
        tiles, step = gallery.tiles, count // _PROBES
        sample = cached(gallery, ("sample", step), lambda: gallery.take(tiles.order[::step]))
        D = metric.distances(points, sample)
        last = _PROBES - 1
        D.partition(last)
        return tiles.within(points, D[:, last])
    if n <= min(_ONE_IN * count, 2**16):
        D, found = smallest_unordered(metric.distances(points, gallery), count)
    else:
        D, found = metric.nearest(points, gallery, count)
    return compressed(D, found, n)


def distance_matrix(metric: Metric, Z: Array, gallery: Gallery) -> Array:
    """Return the unsquared distances from scaled rows to the gallery's, in the user's order."""
    n = Z.shape[0]
    width = len(gallery.rows)
    what = f"A {n:,} by {width:,} matrix of distances"
    require_memory(2.0 * n * width, what, "Use kneighbors, pass X in parts")
    D = metric.distances(metric.place(Z), gallery)
    columns = gallery.user_points
    if not np.array_equal(columns, np.arange(width)):
        D = D[:, columns]
    if n == width:
        rounding = 1e-13 * np.median(spaced_rows(D, 16))
        if D.diagonal().max() <= rounding:  # The same rows, so that only rounding is removed.
            np.fill_diagonal(D, 0)
            D = np.minimum(D, D.T) if metric.symmetric else D
    return np.sqrt(np.maximum(D, 0, out=D), out=D)
