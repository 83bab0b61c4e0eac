"""The inner loops of ANML, LMNN and ITML."""

from math import log

import numpy as np

from .hinge import hinge
from .jit import jit_simd
from .quadratic import quadratic_form
from .softmax import exponentiate
from .types import Array

_WIDTH = 0.1  # Of the rounded corner of a hinge.


@jit_simd
def _least(distances: Array) -> float:
    """Return the least distance, up to rounding below zero.

    Positive floats are ordered as their bits are, and a minimum of integers vectorises.
    """
    low = distances.view(np.int64).min()
    return np.int64(low).view(np.float64)  # type: ignore[return-value]


@jit_simd
def _times(row: Array, factor: float) -> None:
    for j in range(len(row)):
        row[j] *= factor


@jit_simd
def soft_radius(distances: Array, gamma: float) -> float:
    """Return ``-log(mean(exp(-gamma distances))) / gamma``; overwrite them with its slopes."""
    n = len(distances)
    if abs(gamma) < 1e-6:
        mean = distances.mean()
        distances[:] = 1 / n
        return mean
    edge = _least(distances) if gamma > 0 else distances.max()
    total = exponentiate(distances, edge, gamma)
    _times(distances, 1 / total)
    return edge - log(total / n) / gamma


@jit_simd
def _copy(source: Array, target: Array, factor: float, shift: float) -> None:
    """Fill `target` with ``factor * source + shift``. `source` may be longer."""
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
    n_rows, n = D.shape
    _, n_targets = targets.shape
    loss = 0.0
    gamma_same, gamma_other = gammas
    inner = np.empty(n)
    outer = np.empty(n)
    for i in range(n_rows):
        row = D[i]
        a, b = runs[i]
        me = start + i
        before = me - a  # Rows of its class that come before it.
        size = b - a - 1
        if n_targets:
            size = min(n_targets, size)
        if size == 0:
            row[:] = 0.0
            continue
        near = inner[:size]
        far = outer[: n - b + a]
        total = 0.0
        if n_targets:
            for k in range(size):
                near[k] = row[targets[i, k]]
        else:
            _copy(row[a:], near[:before], 1.0, 0.0)
            _copy(row[me + 1 :], near[before:], 1.0, 0.0)
        _copy(row, far[:a], 1.0, 0.0)
        _copy(row[b:], far[a:], 1.0, 0.0)
        for k in range(size):
            total += near[k]
        excess = 1 + soft_radius(near, gamma_same) - soft_radius(far, gamma_other)
        value, slope = hinge(excess, _WIDTH)
        loss += value + pull * total / size
        share = pull / size
        _copy(far, row[:a], -slope, 0.0)
        _copy(far[a:], row[b:], -slope, 0.0)
        if n_targets:
            row[a:b] = 0.0
            for k in range(size):
                row[targets[i, k]] = slope * near[k] + share
        else:
            _copy(near, row[a:me], slope, share)
            _copy(near[before:], row[me + 1 : b], slope, share)
            row[me] = 0.0
    return loss


@jit_simd
def margin_hinges(near: Array, anchors: Array, far: Array, slopes: Array) -> float:
    """Return the sum of ``h(1 + near[anchors[t], j] - far[t])`` over all t and j.

    `h` is the smoothed hinge. `far` is overwritten with the sum's derivatives in
    it, and those in `near` are added to `slopes`. Minus infinity in `near` marks a gap.
    """
    _, n_targets = near.shape
    total = 0.0
    for t in range(len(far)):
        i = anchors[t]
        push = 0.0
        for j in range(n_targets):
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
    for t, q in enumerate(signs):
        p = quadratic_form(M, V, t, g)
        if p <= 0.0:
            continue
        inverse_bound = 1 / bounds[t]
        projection = q / (1 + 1 / gamma) * (1 / p - inverse_bound)
        step = min(duals[t], projection)
        if step == 0.0:
            continue
        duals[t] -= step
        signed_step = q * step
        bounds[t] = 1 / (inverse_bound + signed_step / gamma)
        scale = signed_step / (1 - signed_step * p)
        for a in range(d):
            factor = scale * g[a]
            for b in range(d):
                M[a, b] += factor * g[b]
