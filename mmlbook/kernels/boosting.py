"""Oblivious trees: each level asks all its nodes the same question, so a leaf is a few bits.

Each loop gets its arrays from a plain function, since allocating them would double the time that
it takes to compile.
"""

import numpy as np

from .jit import jit, jit_simd
from .types import Array

#: The most values that a feature is binned into.
BINS = 128
#: Added to the curvature of a leaf, so that one of few rows stays small.
RIDGE = 2.0


def grow_tree(
    bins: Array, n_bins: Array, G: Array, H: Array, features: Array
) -> tuple[Array, Array]:
    """Return a tree's splits, each level's feature and last bin on the left; and each row's leaf.

    `bins` has a row for each feature. Its first columns have the gradients `G` and curvatures `H`.
    Level l chooses among ``features[l]`` the cut that suits Newton's step best.
    """
    splits, leaf = np.empty((2, len(features)), int), np.zeros(bins.shape[1], np.uint8)
    scratch = np.empty(len(G), int), np.empty(BINS << len(features), int), np.empty(BINS, G.dtype)
    _grow_tree(bins, n_bins, G, H, features, scratch, splits, leaf)
    return splits, leaf


@jit_simd
def _grow_tree(
    bins: Array,
    n_bins: Array,
    G: Array,
    H: Array,
    features: Array,
    scratch: tuple[Array, Array, Array],
    splits: Array,
    leaf: Array,
) -> None:
    packed, sums, gains = scratch
    # A row's gradient and curvature become the two halves of an integer. One addition then sums
    # both, which halves the time of a histogram. No sum overflows its half at this scale.
    bound = RIDGE
    for i in range(len(G)):
        bound += abs(G[i]) + H[i]
    scale = 2**30 / bound
    for i in range(len(G)):
        packed[i] = (int(scale * G[i]) << 32) + int(scale * H[i])
    ridge = np.float32(scale * RIDGE)

    for level in range(len(features)):
        best = -np.inf
        for feature in features[level]:
            size, values = n_bins[feature], bins[feature]
            for j in range(size << level):
                sums[j] = 0
            for i in range(len(packed)):
                sums[np.uint64(leaf[i] * size + values[i])] += packed[i]
            for b in range(size):
                gains[b] = 0
            for node in range(1 << level):
                left, total = sums[node * size :], 0
                for b in range(size):
                    total += left[b]
                    left[b] = total
                for b in range(size):
                    gains[b] += _gain(left[b], ridge) + _gain(total - left[b], ridge)
            for cut in range(size - 1):
                gain = gains[cut] - gains[size - 1]
                if gain > best:
                    best, splits[0, level], splits[1, level] = gain, feature, cut
        values, last = bins[splits[0, level]], np.uint8(splits[1, level])
        for i in range(len(leaf)):
            leaf[i] |= np.uint8(values[i] > last) << np.uint8(level)


@jit_simd
def _gain(packed: int, ridge: np.float32) -> np.float32:
    """Return twice the loss that Newton's step saves in a leaf with this `packed` sum."""
    gradient = np.float32(np.int32(packed >> 32))
    curvature = np.float32(np.int32(packed))
    return gradient * gradient / (curvature + ridge)


def add_leaves(leaf: Array, n_leaves: int, G: Array, H: Array, rate: float, scores: Array) -> Array:
    """Return a tree's leaves, by Newton's step, and add to each row's `scores` those of its `leaf`.

    The gradients `G`, the curvatures `H` and the scores have a row for each output. Only the first
    rows of the data have gradients.
    """
    leaves, curvatures = np.zeros((2, n_leaves, len(G)), np.float32)
    _add_leaves(leaf, G, H, rate, curvatures, leaves, scores)
    return leaves


@jit
def _add_leaves(
    leaf: Array, G: Array, H: Array, rate: float, curvatures: Array, leaves: Array, scores: Array
) -> None:
    for output in range(len(G)):
        for i in range(G.shape[1]):
            leaves[leaf[i], output] += G[output, i]
            curvatures[leaf[i], output] += H[output, i]
        for j in range(len(leaves)):
            leaves[j, output] *= -rate / (curvatures[j, output] + RIDGE)
        for i in range(len(leaf)):
            scores[output, i] += leaves[leaf[i], output]


def sum_trees(Z: Array, features: Array, cuts: Array, leaves: Array) -> Array:
    """Return the sum of the trees' leaves for each row of `Z`, with a column for each output."""
    columns = np.ascontiguousarray(Z.T, float)
    sums = np.zeros((leaves.shape[2], len(Z)))
    _sum_trees(columns, features, cuts, leaves, np.empty(len(Z), np.uint8), sums)
    return sums.T


@jit
def _sum_trees(
    columns: Array, features: Array, cuts: Array, leaves: Array, leaf: Array, sums: Array
) -> None:
    for tree in range(len(leaves)):
        for i in range(len(leaf)):
            leaf[i] = 0
        for level in range(features.shape[1]):
            values, cut = columns[features[tree, level]], cuts[tree, level]
            for i in range(len(leaf)):
                leaf[i] |= np.uint8(values[i] > cut) << np.uint8(level)
        for output in range(len(sums)):
            for i in range(len(leaf)):
                sums[output, i] += leaves[tree, leaf[i], output]
