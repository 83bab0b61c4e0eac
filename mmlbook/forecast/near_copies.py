"""Finding rows that are nearly equal, such as one customer's orders, to hold them out together."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ..kernels.blocks import block_rows, map_rows
from ..kernels.dense import spaced_rows
from ..kernels.types import Array
from . import tuned
from .observations import TINY

#: Whether there are copies is judged around so many probes, among so many states. The states are
#: sorted, so the first of them have their copies with them.
_PROBES, _MOST_SEARCHED = 100, 2**17
#: A row's copies must be among this many nearest rows, and there must be more sets of copies than
#: this. Fewer, larger sets are clusters, or the lines of a grid.
_NEIGHBOURS = 20
#: Those rows are found along this many random directions, in which a search is quick.
_DIRECTIONS = 8
#: A relative spread, or a squared distance in standard deviations, that is only rounding.
_ROUNDING = 1e-12


def _standardiser(F: Array) -> Callable[[Array], Array]:
    """Return the function that gives features the unit variance that they would have in `F`."""
    units = abs(F).max(axis=0, initial=TINY).astype(float)  # So that no square overflows.
    F = F / units
    means, deviations = F.mean(axis=0), F.std(axis=0)
    scales = np.where(deviations > _ROUNDING, deviations, np.inf)
    return lambda F: (F / units - means) / scales


def _neighbours(
    states: Array, place: Callable[[Array], Array], rows: Array, radius: float = np.inf
) -> tuple[Array, Array]:
    """Return the states near to each of these `rows`: their squared distances and numbers.

    A row with too few others within about the squared `radius` lists itself again.
    """
    width = place(states[:1]).size
    directions, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(width, _DIRECTIONS)))
    directions *= np.sqrt(width / directions.shape[1])  # So that distances stay about the same.
    points = map_rows(lambda cells: place(cells) @ directions, states, block_rows(width))
    tree = KDTree(points, balanced_tree=False)
    _, found = tree.query(points[rows], _NEIGHBOURS, distance_upper_bound=np.sqrt(radius))
    found = np.where(found < len(states), found, rows[:, None])

    def distances(near: Array) -> Array:
        Z = place(states[near.ravel()]).reshape(*near.shape, width)
        return np.square(Z - Z[:, :1]).sum(axis=2)  # A row is its own nearest.

    return map_rows(distances, found, block_rows(_NEIGHBOURS * width)), found


def _copy_radius(D: Array) -> float:
    """Return the squared distance that parts most rows' copies from their other rows, or 0."""
    D = np.sort(D)[:, 1:].clip(_ROUNDING)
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
    if n_states < 2 * _NEIGHBOURS:
        return labels, 0.0
    standardise = _standardiser(features(spaced_rows(states, tuned.SAMPLE_SIZE)))

    def place(cells: Array) -> Array:
        return standardise(features(cells))

    probes = spaced_rows(labels[:_MOST_SEARCHED], _PROBES)
    D, _ = _neighbours(states[:_MOST_SEARCHED], place, probes)
    if radius := _copy_radius(D):
        D, found = _neighbours(states, place, labels, radius)
        rows, places = np.nonzero(D <= radius)
        links = coo_array((np.ones_like(rows), (rows, found[rows, places])), (n_states, n_states))
        n_sets, copies = connected_components(links, directed=False)
        if n_sets > _NEIGHBOURS:
            return copies, radius
    return labels, 0.0
