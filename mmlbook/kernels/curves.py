"""Nearest points and arc lengths on polynomial curves."""

import numpy as np

from .jit import jit, jit_simd
from .types import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


@jit
def _horner(table: Array, row: int, degree: int, t: float) -> tuple[float, float]:
    """Return the value and slope at `t` of the polynomial in a row, constant term first."""
    value, slope = table[row, degree], 0.0
    for k in range(degree - 1, -1, -1):
        value, slope = value * t + table[row, k], slope * t + value
    return value, slope


@jit
def _root(table: Array, row: int, degree: int, below: float, above: float) -> float:
    """Return the root between a negative and a positive value: Newton's method, or bisection."""
    t = 0.0 if below * above < 0 else (below + above) / 2
    for _ in range(200):
        value, slope = _horner(table, row, degree, t)
        step = value / slope
        if value == 0 or abs(step) <= 1e-9 * abs(t):
            return t - step if value else t
        below, above = (t, above) if value < 0 else (below, t)
        t -= step
        if not (t - below) * (t - above) < 0:
            t = (below + above) / 2
            if t in (below, above):
                break
    return t


@jit
def nearest_on_curve(square: Array, products: Array) -> Array:
    """Return where ``square(t) - 2 products[i] . (t, t^2, ...)`` is least, and half its curvature.

    These are the two rows of the result. `square` holds the coefficients of ``|theta(t)|^2``,
    constant term first. The roots of each derivative bracket those of the one before, so every
    local minimum is found. Ties go to the smallest t.
    """
    top = len(square) - 1
    while top > 0 and square[top] <= 1e-200:
        top -= 2
    out = np.zeros((2, len(products)))
    best, curvature = out[0], out[1]
    table, fences = np.zeros((top + 1, top + 1)), np.empty(top + 2)  # Row r: derivative r.
    for i in range(len(products) if top else 0):
        for k in range(top + 1):
            table[0, k] = square[k] - (2 * products[i, k - 1] if 0 < k <= top // 2 else 0.0)
        for row in range(1, top):
            for k in range(top - row + 1):
                table[row, k] = (k + 1) * table[row - 1, k + 1]
        bound = 1e-9  # Fujiwara's, on the roots of the first derivative and so of the rest.
        for k in range(1, top):
            bound = max(bound, 2.1 * abs(table[1, top - 1 - k] / table[1, top - 1]) ** (1 / k))
        count = 0
        for row in range(top - 1, 0, -1):
            degree, left, found = top - row, -bound, 0
            fences[count], negative = bound, degree % 2 == 1
            for s in range(count + 1):
                right = fences[s]
                if (_horner(table, row, degree, right)[0] < 0) != negative:
                    below, above = (left, right) if negative else (right, left)
                    fences[found] = _root(table, row, degree, below, above)
                    found, negative = found + 1, not negative
                left = right
            count = found
        lowest = np.inf
        for s in range(0, count, 2):  # Minima and maxima alternate.
            value = _horner(table, 0, top, fences[s])[0]
            if value + 1e-12 * abs(value) < lowest:
                lowest, best[i] = value, fences[s]
        curvature[i] = _horner(table, 1, top - 1, best[i])[1] / 2
    return out


@jit_simd
def speed_moments(squared_speed: Array, ends: Array) -> Array:
    """Return the integral of ``t^k / speed(t)`` from 0 to each of `ends`, a column for each k.

    `squared_speed` is a polynomial, constant term first, and k runs over its powers. So the
    result times `squared_speed` is the signed arc length. The rule is 32-point Gauss-Legendre.
    """
    out = np.empty((len(ends), len(squared_speed)))
    t, terms = np.empty(32), np.empty(32)
    for i in range(len(ends)):
        half = ends[i] / 2
        for s in range(32):
            t[s], terms[s] = half * (1 + _NODES[s]), 0.0
        for k in range(len(squared_speed) - 1, -1, -1):
            for s in range(32):
                terms[s] = terms[s] * t[s] + squared_speed[k]
        for s in range(32):
            terms[s] = half * _WEIGHTS[s] / np.sqrt(max(terms[s], 1e-16))
        for k in range(len(squared_speed)):
            total = 0.0
            for s in range(32):
                total += terms[s]
                terms[s] *= t[s]
            out[i, k] = total
    return out
