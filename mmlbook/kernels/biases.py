"""The loops of MML-LMF's update: Lemma 1, and one sweep over the groups."""

import numpy as np

from .jit import jit_simd
from .types import Array


@jit_simd
def lemma1_inverses(alpha: Array, V: Array, signs: Array, groups: Array, K: Array) -> Array:
    """Invert ``alpha[g] I + sum q v v^T``, summed over the rows of `V` in group g, into ``K[g]``.

    Each row is one Sherman-Morrison step, whose denominator is returned. Positive terms go
    first, so a matrix is positive definite exactly if all its denominators are positive.
    """
    d = V.shape[1]
    denominators, u = np.empty(len(V)), np.empty(d)
    for g in range(len(alpha)):
        for a in range(d):
            for b in range(d):
                K[g, a, b] = (a == b) / alpha[g]
    for sign in (1.0, -1.0):
        for t in range(len(V)):
            if signs[t] != sign:
                continue
            inverse, length = K[groups[t]], 0.0
            for a in range(d):
                total = 0.0
                for b in range(d):
                    total += inverse[a, b] * V[t, b]
                u[a] = total
                length += total * V[t, a]
            denominators[t] = 1 + sign * length
            for a in range(d):
                step = sign * u[a] / denominators[t]
                for b in range(d):
                    inverse[a, b] -= step * u[b]
    return denominators


@jit_simd
def sweep_biases(known: Array, coupling: Array, K: Array, limits: Array) -> Array:
    """Return ``biases[g] = (known[g] + sum_{h < g} coupling[g, h] biases[h]) @ K[g]``, in order.

    A bias whose norm would exceed ``limits[g]`` is scaled down to it.
    """
    n, r, d = known.shape
    biases, total = np.zeros((n, r * d)), np.empty(r * d)
    for g in range(n):
        for f in range(r * d):
            total[f] = known[g, f // d, f % d]
        for h in range(g):
            for f in range(r * d):
                total[f] += coupling[g, h] * biases[h, f]
        squared_norm = 0.0
        for a in range(r):
            row = biases[g, a * d : (a + 1) * d]
            for b in range(d):
                for c in range(d):
                    row[c] += total[a * d + b] * K[g, b, c]
            for c in range(d):
                squared_norm += row[c] * row[c]
        if np.sqrt(squared_norm) > limits[g]:
            for f in range(r * d):
                biases[g, f] *= limits[g] / np.sqrt(squared_norm)
    return biases.reshape(n, r, d)
