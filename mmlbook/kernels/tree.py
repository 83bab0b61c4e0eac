"""Building the k-d trees that the neighbour search walks. Equal points are stored once."""

from math import prod
from typing import Any

import numpy as np

from .blocks import run_blocks
from .dense import spaced_rows
from .lanes import LANES
from .types import Array
from .walk import LARGEST


def aligned(*shape: int) -> Array:
    """Return float32 zeros that start on a cache line, where vector loads are fastest."""
    size = prod(shape)
    room = np.zeros(size + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    return room[start : start + size].reshape(shape)


def _split(Z: Array, rows: Array, nodes: list[Any], leaves: list[Array]) -> int:
    """Append the tree over these `rows` to `nodes` and `leaves`; return its root.

    A node is its range of leaves, its second child (the first comes next), and the feature and
    the row at which it is cut.
    """
    n = len(rows)
    node = len(nodes)
    first_leaf = len(leaves)
    fork = (0, 0, 0)
    nodes.append(None)
    if n <= LANES:
        leaves.append(rows)
    else:
        sample = Z.take(spaced_rows(rows, 64), axis=0)
        sample -= sample.sum(axis=0) / len(sample)
        widest = np.einsum("ij,ij->j", sample, sample).argmax()
        half = -(-n // LANES) // 2 * LANES  # The rows of half the leaves, all of them full.
        rows = rows[Z[rows, widest].argpartition(half)]
        _split(Z, rows[:half], nodes, leaves)
        fork = _split(Z, rows[half:], nodes, leaves), widest, rows[half]
    nodes[node] = first_leaf, len(leaves), *fork
    return node


def split_groups(points: Array, groups: list[Array]) -> tuple[Array, Array, Array]:
    """Make a tree of each group of rows; return the roots, the nodes, and the rows of each leaf.

    The leaves are in the order of the groups, and are filled up with -1.
    """
    nodes: list[Any] = []
    leaves: list[Array] = []
    roots = [_split(points, rows, nodes, leaves) for rows in groups]
    members = np.full((len(leaves), LANES), -1)
    for leaf, rows in enumerate(leaves):
        members[leaf, : len(rows)] = rows
    return np.array(roots), np.array(nodes), members


def build_forest(points: Array, groups: list[Array], scale: float) -> tuple[Array, ...]:
    """Return one tree for each group of rows, in the arrays that ``walk`` takes.

    Tiles, cuts and boxes are in float32, multiplied by `scale`.
    """
    roots, nodes, members = split_groups(points, groups)
    n_leaves = len(members)
    _, r = points.shape
    padded = np.where(members < 0, members[:, :1], members)
    tiles = aligned(n_leaves, r, LANES)
    lows, highs = aligned(2, n_leaves + 1, r)

    def screened(values: Array) -> Array:
        return (values * scale).clip(-LARGEST, LARGEST).astype(np.float32)

    def fill(a: int, b: int) -> None:
        block = screened(points[padded[a:b].T])
        tiles[a:b] = block.transpose(1, 2, 0)
        lows[a:b] = block.min(axis=0)
        highs[a:b] = block.max(axis=0)

    run_blocks(fill, n_leaves, 1 + 1024 // r)
    ranges = nodes[:, :2].ravel()
    low = np.minimum.reduceat(lows, ranges)[::2]
    high = np.maximum.reduceat(highs, ranges)[::2]
    *_, cut_features, cut_rows = nodes.T
    cuts = screened(points[cut_rows, cut_features])
    return points, tiles, members, nodes, cuts, np.dstack([low, high]), roots
