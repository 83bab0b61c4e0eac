"""Loops over each anchor's short list of neighbours."""

import numpy as np

from .hinge import hinge
from .jit import jit_simd
from .types import Array


@jit_simd
def triplet_hinge(D: Array, split: int, sizes: Array, weights: Array, W: Array) -> float:
    """Return the sum of ``weights[i] * h(1 + D[i, j] - D[i, l])``; add its slopes to `W`.

    Row i has ``sizes[i, 0]`` targets j from column 0 on, and ``sizes[i, 1]`` impostors l from
    column `split` on. The hinge h is rounded over (0, 0.1).
    """
    loss = 0.0
    for i in range(len(D)):
        for j in range(sizes[i, 0]):
            for l in range(split, split + sizes[i, 1]):
                value, slope = hinge(1 + D[i, j] - D[i, l], 0.1)
                loss += weights[i] * value
                W[i, j] += weights[i] * slope
                W[i, l] -= weights[i] * slope
    return loss


@jit_simd
def weighted_lengths(Y: Array, anchors: Array, ends: Array, w: Array) -> Array:
    """Return ``D[i, t] = sum_k w[i, k] (Y[anchors[i], k] - Y[ends[i, t], k])^2``."""
    n, n_ends = ends.shape
    _, n_bases = Y.shape
    D = np.empty((n, n_ends))
    for i, a in enumerate(anchors):
        for t in range(n_ends):
            b = ends[i, t]
            total = 0.0
            for k in range(n_bases):
                step = Y[a, k] - Y[b, k]
                total += w[i, k] * step**2
            D[i, t] = total
    return D


@jit_simd
def weight_slopes(Y: Array, anchors: Array, ends: Array, W: Array) -> Array:
    """Return the slopes in `w` of a loss whose slopes in `weighted_lengths` are `W`."""
    n, n_ends = ends.shape
    _, n_bases = Y.shape
    G = np.zeros((n, n_bases))
    for i, a in enumerate(anchors):
        for t in range(n_ends):
            b = ends[i, t]
            slope = W[i, t]
            if slope != 0.0:
                for k in range(n_bases):
                    step = Y[a, k] - Y[b, k]
                    G[i, k] += slope * step**2
    return G
