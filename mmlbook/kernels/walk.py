"""The compiled half of the neighbour search: 64 queries at a time walk down a k-d tree.

Boxes and tiles of points are screened in float32, which is twice as fast. The screen allows for
its own rounding, and whatever passes is measured again in float64. So the result is exact.
"""

from math import sqrt

import numpy as np

from .jit import jit
from .lanes import (
    LANES,
    add_square,
    below,
    clip,
    first_lane,
    halves,
    load,
    load_twice,
    store_halves,
)
from .types import Array

LARGEST = 1e15  # The screen clips coordinates here, so that their squares fit in float32.
_ZERO = np.float32(0)
_NARROW = 128


@jit
def _offer(distance: float, index: int, tiny: float, best: Array, found: Array, q: int) -> bool:
    """Put a candidate into row `q`'s heap, whose worst entry is first; say whether it belonged."""
    shifted = distance + tiny  # Rounding noise around zero must not order duplicates.
    split = shifted * (2.0**20 + 1.0)
    key = split - (split - shifted)  # Rounded to about ten digits.
    k = best.shape[1]
    place = -1
    child = 0
    while child < k:
        value, row = best[q, child], found[q, child]
        if not (key, index) < (value, row):
            break
        if child:
            best[q, place] = value
            found[q, place] = row
        place = child
        child = 2 * child + 1
        sibling = child + 1
        if sibling < k:
            a, b = best[q, child], best[q, sibling]
            earlier = found[q, child] < found[q, sibling]
            child += (a < b) | ((a == b) & earlier)
    belongs = place >= 0
    if belongs:
        best[q, place] = key
        found[q, place] = index
    return belongs


@jit
def select(D: Array, tiny: float, best: Array, found: Array) -> None:
    """Offer every finite entry of `D` to its row's heap."""
    n_rows, n_columns = D.shape
    for q in range(n_rows):
        for j in range(n_columns):
            distance = D[q, j]
            if distance <= best[q, 0] * (1 + 1e-9):
                _offer(distance, j, tiny, best, found, q)


@jit
def walk(
    Z: Array,
    forest: tuple[Array, ...],
    rules: tuple[Array, Array, Array, int],
    scale: float,
    tiny: float,
    best: Array,
    found: Array,
    scratch: tuple[Array, ...],
) -> None:
    """Fill the heaps `best` and `found` of each query; ``Z[q, t]`` is query q under tree t's map.

    The stack holds a node, a bit for each query that visits it, and whether they are still on the
    way to their home leaves. Those part at a fork, so that each meets near points first. Others
    stay together, so that a tile is fetched once for them all. Queries wider than `_NARROW` never
    part: their boxes skip little, and each party would test them all again.
    """
    points, tiles, members, nodes, cuts, boxes, roots = forest
    next_copy, own_rows, labels, relation = rules
    packet, queries, sums, reach, slack, stack = scratch
    n_queries, n_trees, width = Z.shape
    features = range(width)
    stretch = scale * (1 + 1e-7 * (width + 8))  # Covers the rounding of the screen's sums.
    n_packets = (n_queries + LANES - 1) // LANES
    zeros = add_square(_ZERO, _ZERO, _ZERO)

    def update_reach(lane: int, q: int) -> None:
        """Set the squared distance in the screen beyond which no point can enter q's heap."""
        radius = sqrt(best[q, 0]) * stretch + slack[lane]
        reach[lane] = radius * radius

    for packet_number, tree in np.ndindex(n_packets, n_trees):
        start = packet_number * LANES
        visitors = 0
        for lane in range(LANES):
            q = start + lane
            norm = 1e-16
            if q == n_queries:
                break
            for f in features:
                x = Z[q, tree, f] * scale
                x = max(min(x, LARGEST), -LARGEST)
                packet[f, lane] = queries[lane, f] = x
                norm += x * x
            slack[lane] = 2e-7 * sqrt(norm)  # Covers the rounding of its coordinates.
            update_reach(lane, q)
            visitors |= 1 << lane
        stack[0, 0] = roots[tree]
        stack[0, 1] = visitors
        stack[0, 2] = width <= _NARROW
        top = 1
        while top:
            top -= 1
            node, visitors, homeward = stack[top, 0], stack[top, 1], stack[top, 2]
            gaps = zeros
            for f in features:
                xs = load(packet, f)
                gaps = add_square(gaps, xs, clip(xs, boxes[node, f, 0], boxes[node, f, 1]))
            visitors &= below(gaps, load(reach, 0))
            leaf, second = nodes[node, 0], nodes[node, 2]
            if visitors and second:
                left = below(load(packet, nodes[node, 3]), cuts[node])
                if not homeward:  # All follow the first visitor.
                    left = -((left >> first_lane(visitors)) & 1)
                first, right = node + 1, ~left
                for child, party, still_homeward in (
                    (second, left, 0),  # The far children go in first, and come out last.
                    (first, right, 0),
                    (second, right, homeward),
                    (first, left, homeward),
                ):
                    going = visitors & party
                    stack[top, 0] = child
                    stack[top, 1] = going
                    stack[top, 2] = still_homeward
                    top += going != 0
                continue
            side = 1
            while visitors:
                lane = first_lane(visitors)
                visitors &= visitors - 1
                q = start + lane
                side = 1 - side
                if side == 0:  # Two queries share each load of the tile.
                    partner = first_lane(visitors) % LANES
                    for half in range(2):  # All the sums at once would overflow AVX2's registers.
                        total = zeros
                        for f in features:
                            xs = load_twice(tiles, 2 * (leaf * width + f) + half)
                            both = halves(queries[lane, f], queries[partner, f])
                            total = add_square(total, xs, both)
                        store_halves(sums, half, total)
                hits = below(load(sums, side), reach[lane])
                while hits:
                    index = members[leaf, first_lane(hits)]
                    distance = -1.0
                    hits &= hits - 1
                    while index >= 0:
                        me = own_rows[q]
                        allowed = not relation or (labels[index] == labels[me]) == (relation > 0)
                        if allowed and index != me:
                            if distance < 0:
                                distance = 0.0
                                for f in features:
                                    step = Z[q, tree, f] - points[index, f]
                                    distance += step * step
                            if not _offer(distance, index, tiny, best, found, q):
                                break
                            update_reach(lane, q)
                            hits &= below(load(sums, side), reach[lane])
                        index = next_copy[index]
