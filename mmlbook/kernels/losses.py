"""The inner loops of ANML, LMNN and ITML."""

from math import log

import numpy as np

from .hinge import hinge
from .jit import jit_simd
from .softmax import exponentiate
from .types import Array

_WIDTH = 0.1  # Of the rounded corner of a hinge.


@jit_simd
def _least(distances: Array) -> float:
    """Return the least distance, up to rounding below zero.

    Positive floats are ordered as their bits are, and a minimum of integers vectorises.
    """
    bits = distances.view(np.int64)
    low = bits[0]
    for j in range(len(bits)):
        low = min(low, bits[j])
    return np.int64(low).view(np.float64)  # type: ignore[return-value]


@jit_simd
def _times(row: Array, factor: float) -> None:
    for j in range(len(row)):
        row[j] *= factor


@jit_simd
def soft_radius(distances: Array, gamma: float) -> float:
    """Return ``-log(mean(exp(-gamma distances))) / gamma``; overwrite them with its slopes."""
    if abs(gamma) < 1e-6:
        mean = distances.mean()
        distances[:] = 1 / len(distances)
        return mean
    edge = _least(distances) if gamma > 0 else distances.max()
    total = exponentiate(distances, edge, gamma)
    _times(distances, 1 / total)
    return edge - log(total / len(distances)) / gamma


@jit_simd
def _copy(source: Array, target: Array, factor: float, shift: float) -> None:
    for j in range(len(target)):
        target[j] = factor * source[j] + shift


@jit_simd
def anml_rows(
    D: Array, start: int, runs: Array, targets: Array, gammas: tuple[float, float], pull: float
) -> float:
    """Overwrite the distances of rows `start` on with ANML's df/dD; return their loss.

    `runs` is as for ``nca_rows``. The inner radius is over a row's `targets`, with any gaps last,
    or over its whole class if `targets` has no columns.
    """
    n, loss = D.shape[1], 0.0
    inner, outer = np.empty(n), np.empty(n)
    for i in range(len(D)):
        row, a, b, me = D[i], runs[i, 0], runs[i, 1], start + i
        size = min(targets.shape[1], b - a - 1) if targets.shape[1] else b - a - 1
        if size == 0:
            row[:] = 0.0
            continue
        near, far, total = inner[:size], outer[: n - b + a], 0.0
        if targets.shape[1]:
            for k in range(size):
                near[k] = row[targets[i, k]]
        else:
            _copy(row[a:], near[: me - a], 1.0, 0.0)
            _copy(row[me + 1 :], near[me - a :], 1.0, 0.0)
        _copy(row, far[:a], 1.0, 0.0)
        _copy(row[b:], far[a:], 1.0, 0.0)
        for k in range(size):
            total += near[k]
        excess = 1 + soft_radius(near, gammas[0]) - soft_radius(far, gammas[1])
        value, slope = hinge(excess, _WIDTH)
        loss += value + pull * total / size
        _copy(far, row[:a], -slope, 0.0)
        _copy(far[a:], row[b:], -slope, 0.0)
        if targets.shape[1]:
            row[a:b] = 0.0
            for k in range(size):
                row[targets[i, k]] = slope * near[k] + pull / size
        else:
            _copy(near, row[a:me], slope, pull / size)
            _copy(near[me - a :], row[me + 1 : b], slope, pull / size)
            row[me] = 0.0
    return loss


@jit_simd
def margin_hinges(near: Array, anchors: Array, far: Array, slopes: Array) -> float:
    """Return the sum of ``h(1 + near[anchors[t], j] - far[t])`` over all t and j.

    `h` is the smoothed hinge. `far` is overwritten with the sum's derivatives in
    it, and those in `near` are added to `slopes`. Minus infinity in `near` marks a gap.
    """
    total = 0.0
    for t in range(len(far)):
        i, push = anchors[t], 0.0
        for j in range(near.shape[1]):
            value, slope = hinge(1.0 + near[i, j] - far[t], _WIDTH)
            total += value
            slopes[i, j] += slope
            push += slope
        far[t] = -push
    return total


@jit_simd
def bregman_sweep(
    M: Array, V: Array, signs: Array, bounds: Array, duals: Array, gamma: float
) -> None:
    """Project `M` and the slack `bounds` onto each pair's constraint in turn, in place."""
    d = len(M)
    g = np.empty(d)
    for t in range(len(V)):
        p = 0.0
        for a in range(d):
            total = 0.0
            for b in range(d):
                total += M[a, b] * V[t, b]
            g[a] = total
            p += total * V[t, a]
        if p <= 0.0:
            continue
        q = signs[t]
        step = min(duals[t], q / (1 + 1 / gamma) * (1 / p - 1 / bounds[t]))
        if step == 0.0:
            continue
        duals[t] -= step
        bounds[t] = 1 / (1 / bounds[t] + q * step / gamma)
        scale = q * step / (1 - q * step * p)
        for a in range(d):
            factor = scale * g[a]
            for b in range(d):
                M[a, b] += factor * g[b]
