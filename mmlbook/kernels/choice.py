"""Each point's choice among the metrics of its own constraints."""

import numpy as np

from .jit import loop_simd
from .types import Array


def best_maps(
    X: Array,
    ends: Array,
    signs: Array,
    offsets: Array,
    map_of: Array,
    maps: Array,
    starts: Array,
    held: Array,
    out: Array,
) -> None:
    """Give each point the map, among its constraints', with the least ``sum max(1, -margin)``.

    Point p holds the constraints ``held[starts[p]:starts[p + 1]]``. Ties go to the lower number.
    """
    constraints, scratch = (
        (ends, signs, offsets, map_of),
        (np.full(len(maps), -1), np.empty(X.shape[1])),
    )
    _best_maps(X, constraints, maps, starts, held, scratch, out)


@loop_simd
def _best_maps(
    X: Array,
    constraints: tuple[Array, ...],
    maps: Array,
    starts: Array,
    held: Array,
    scratch: tuple[Array, ...],
    out: Array,
) -> None:
    (ends, signs, offsets, map_of), (tried, v) = constraints, scratch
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
