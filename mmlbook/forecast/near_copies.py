"""Finding rows that are nearly equal, such as one customer's orders, to hold them out together."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..kernels.blocks import map_rows
from ..kernels.dense import distance_factors, spaced_rows
from ..kernels.search import Index
from ..kernels.types import Array
from . import tuned
from .observations import TINY

#: Copies are looked for in a table of at most this many numbers, around this many of its rows.
_MOST_CELLS = 2**20
_PROBES = 100
#: A row's copies must be among this many nearest rows, and there must be more sets of copies than
#: this. Fewer, larger sets are clusters, or the lines of a grid.
_NEIGHBOURS = 20
#: A relative spread, or a squared distance in standard deviations, that is only rounding.
_ROUNDING = 1e-12


def _standardised(F: Array) -> Array:
    F = F / abs(F).max(axis=0, initial=TINY).astype(float)  # So that no square overflows.
    return (F - F.mean(axis=0)) / (F.std(axis=0) + _ROUNDING)


def _copy_radius(Z: Array) -> float:
    """Return the squared distance that parts most rows' copies from the other rows, or 0."""
    probes, rows = distance_factors(spaced_rows(Z, _PROBES), Z)

    def nearest_others(some: Array) -> Array:
        nearest = np.partition(some @ rows, _NEIGHBOURS)[:, :_NEIGHBOURS]
        return np.sort(nearest)[:, 1:]

    D = map_rows(nearest_others, probes, _NEIGHBOURS).clip(_ROUNDING)
    nearer = D[:, :-1]
    ratios = D[:, 1:] / nearer
    widest = ratios.max(axis=1)
    if np.median(widest) < tuned.COPY_GAP**2:
        return 0.0
    last_copy = nearer[np.arange(len(D)), ratios.argmax(axis=1)]
    return float(np.median(last_copy * np.sqrt(widest)))


def near_copies(states: Array, features: Callable[[Array], Array]) -> tuple[Array, float]:
    """Label the `states` so that near copies share a label; say how near their `features` are.

    Most rows must have a few others that are far nearer than the rest. If not, each row gets a
    label of its own, and the squared radius is 0.
    """
    n_states = len(states)
    labels = np.arange(n_states)
    some = spaced_rows(labels, _MOST_CELLS // features(states[:1]).size)
    if len(some) < 2 * _NEIGHBOURS:
        return labels, 0.0
    Z = _standardised(features(states[some]))
    if radius := _copy_radius(Z):
        D, found = Index(Z).nearest(Z, _NEIGHBOURS)
        rows, places = np.nonzero(D <= radius)
        pairs = some[rows], some[found[rows, places]]
        links = coo_array((np.ones_like(rows), pairs), (n_states, n_states))
        n_sets, copies = connected_components(links, directed=False)
        if n_sets > _NEIGHBOURS:
            return copies, radius
    return labels, 0.0
