"""Nearest points and arc lengths on polynomial curves."""

import numpy as np

from .jit import jit, jit_simd
from .types import Array

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)


@jit
def _horner(table: Array, row: int, degree: int, t: float) -> tuple[float, float]:
    """Return the value and slope at `t` of the polynomial in a row, constant term first."""
    value = table[row, degree]
    slope = 0.0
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
        if value == 0:
            return t
        if abs(step) <= 1e-9 * abs(t):
            return t - step
        if value < 0:
            below = t
        else:
            above = t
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
    n = len(products)
    out = np.zeros((2, n))
    if not top:
        return out
    best, curvature = out
    n_terms = top + 1
    degree_of_slope = top - 1
    table = np.zeros((n_terms, n_terms))  # Row r holds derivative r.
    fences = np.empty(n_terms)  # One derivative's roots, which bracket those of the one before.
    for i in range(n):
        for k in range(n_terms):
            table[0, k] = square[k]
        for k in range(top // 2):
            table[0, k + 1] -= 2 * products[i, k]
        for row in range(degree_of_slope):
            for k in range(1, n_terms - row):
                table[row + 1, k - 1] = k * table[row, k]
        bound = 1e-9  # Fujiwara's, on the roots of the first derivative and so of the rest.
        for k in range(1, top):
            ratio = table[1, degree_of_slope - k] / table[1, degree_of_slope]
            bound = max(bound, 2.1 * abs(ratio) ** (1 / k))
        count = 0
        for row in range(degree_of_slope, 0, -1):
            degree = top - row
            left = -bound
            found = 0
            fences[count] = bound
            negative = degree % 2 == 1
            for s in range(count + 1):
                right = fences[s]
                value, _ = _horner(table, row, degree, right)
                if (value < 0) != negative:
                    below, above = (left, right) if negative else (right, left)
                    fences[found] = _root(table, row, degree, below, above)
                    found += 1
                    negative = not negative
                left = right
            count = found
        lowest, nearest = np.inf, 0.0
        for s in range(0, count, 2):  # Minima and maxima alternate.
            t = fences[s]
            value, _ = _horner(table, 0, top, t)
            if value + 1e-12 * abs(value) < lowest:
                lowest, nearest = value, t
        _, second_derivative = _horner(table, 1, degree_of_slope, nearest)
        best[i] = nearest
        curvature[i] = second_derivative / 2
    return out


@jit_simd
def speed_moments(squared_speed: Array, ends: Array) -> Array:
    """Return the integral of ``t^k / speed(t)`` from 0 to each of `ends`, a column for each k.

    `squared_speed` is a polynomial, constant term first, and k runs over its powers. So the
    result times `squared_speed` is the signed arc length. The rule is 32-point Gauss-Legendre.
    """
    n, n_terms = len(ends), len(squared_speed)
    out = np.empty((n, n_terms))
    nodes = range(32)
    t = np.empty(32)
    terms = np.empty(32)
    highest_first = squared_speed[::-1]
    for i, end in enumerate(ends):
        half = end / 2
        for s in nodes:
            t[s] = half * (1 + _NODES[s])
            terms[s] = 0.0
        for coefficient in highest_first:
            for s in nodes:
                terms[s] = terms[s] * t[s] + coefficient
        for s in nodes:
            speed = np.sqrt(max(terms[s], 1e-16))
            terms[s] = half * _WEIGHTS[s] / speed
        for k in range(n_terms):
            total = 0.0
            for s in nodes:
                total += terms[s]
                terms[s] *= t[s]
            out[i, k] = total
    return out
