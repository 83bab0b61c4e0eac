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
    tried, v = np.full(len(maps), -1), np.empty(X.shape[1])
    for p in range(len(out)):
        mixed = False
        for s in range(starts[p], starts[p + 1]):
            out[p] = map_of[held[s]]
            mixed |= out[p] != map_of[held[starts[p]]]
        if not mixed:
            continue
        least = np.inf
        for s in range(starts[p], starts[p + 1]):
            g, loss = map_of[held[s]], 0.0
            if tried[g] == p:
                continue
            tried[g] = p
            for u in range(starts[p], starts[p + 1]):
                t = held[u]
                excess = -offsets[t]
                for a in range(ends.shape[1]):
                    i, j = ends[t, a, 0], ends[t, a, 1]
                    for f in range(len(v)):
                        v[f] = X[i, f] - X[j, f]
                    for row in range(maps.shape[1]):
                        image = 0.0
                        for f in range(len(v)):
                            image += maps[g, row, f] * v[f]
                        excess += signs[t, a] * image * image
                loss += excess if excess > 1.0 else 1.0
            if loss < least * (1 - 1e-9) or (loss <= least * (1 + 1e-9) and g < out[p]):
                least, out[p] = loss, g
