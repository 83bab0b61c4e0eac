"""The loops of MML-LMF's update: Lemma 1, and one sweep over the groups."""

import numpy as np

from .jit import jit_simd
from .quadratic import quadratic_form
from .types import Array


@jit_simd
def lemma1_inverses(V: Array, signs: Array, groups: Array, K: Array) -> Array:
    """Update each inverse ``K[g]`` in place, for adding ``q v v^T`` for the rows `V` of group g.

    Each row is one Sherman-Morrison step, whose denominator is returned. Positive terms go
    first, so a matrix is positive definite exactly if all its denominators are positive.
    """
    m, d = V.shape
    denominators = np.empty(m)
    u = np.empty(d)
    for sign in (1.0, -1.0):
        for t, g in enumerate(groups):
            if signs[t] != sign:
                continue
            inverse = K[g]
            denominator = 1 + sign * quadratic_form(inverse, V, t, u)
            denominators[t] = denominator
            for a in range(d):
                step = sign * u[a] / denominator
                for b in range(d):
                    inverse[a, b] -= step * u[b]
    return denominators


@jit_simd
def sweep_biases(known: Array, coupling: Array, K: Array, limits: Array) -> Array:
    """Return ``biases[g] = (known[g] + sum_{h < g} coupling[g, h] biases[h]) @ K[g]``, in order.

    A bias whose norm would exceed ``limits[g]`` is scaled down to it.
    """
    n, r, d = known.shape
    size = r * d
    biases = np.zeros((n, size))
    for g, limit in enumerate(limits):
        total = known[g].flatten()
        for h in range(g):
            for f in range(size):
                total[f] += coupling[g, h] * biases[h, f]
        squared_norm = 0.0
        for first in range(0, size, d):
            row = biases[g, first : first + d]
            for b in range(d):
                for c in range(d):
                    row[c] += total[first + b] * K[g, b, c]
            for entry in row:
                squared_norm += entry * entry
        norm = np.sqrt(squared_norm)
        if norm > limit:
            for f in range(size):
                biases[g, f] *= limit / norm
    return biases.reshape(n, r, d)
