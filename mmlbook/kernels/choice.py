"""Each point's choice among the metrics of its own constraints."""

import numpy as np

from .jit import jit_simd
from .types import Array


@jit_simd
def best_maps(
    X: Array, constraints: tuple[Array, ...], maps: Array, starts: Array, held: Array, out: Array
) -> None:
    """Give each point the map, among its constraints', with the least ``sum max(1, -margin)``.

    Point p holds the constraints ``held[starts[p]:starts[p + 1]]``. Ties go to the lower number.
    """
    ends, signs, offsets, map_of = constraints
    n_maps, r, d = maps.shape
    _, n_terms = signs.shape
    tried = np.full(n_maps, -1)  # The last point that tried each map.
    v = np.empty(d)
    for p, best in enumerate(out):
        own = held[starts[p] : starts[p + 1]]
        mixed = False  # Whether there is anything to choose.
        for t in own:
            best = map_of[t]
            mixed |= best != map_of[own[0]]
        least = np.inf
        for candidate in own:
            g = map_of[candidate]
            if not mixed or tried[g] == p:
                continue
            tried[g] = p
            loss = 0.0
            for t in own:
                excess = -offsets[t]
                for a in range(n_terms):
                    i, j = ends[t, a, 0], ends[t, a, 1]
                    for f in range(d):
                        v[f] = X[i, f] - X[j, f]
                    for row in range(r):
                        image = 0.0
                        for f in range(d):
                            image += maps[g, row, f] * v[f]
                        excess += signs[t, a] * image * image
                loss += max(1.0, excess)
            better = loss < least * (1 - 1e-9)
            tied = loss <= least * (1 + 1e-9)
            if better or (tied and g < best):
                least = loss
                best = g
        out[p] = best
