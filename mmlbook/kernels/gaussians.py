"""Moments and matrix logarithms of many small Gaussians at once.

The last axis of every array runs over the Gaussians and is the innermost loop, so that one
vector instruction serves several of them. LAPACK, called once per 9-by-9 matrix, cannot do that.
Nor can an eigensolver, whose steps depend on the matrix. So the logarithm is taken from

    log P = integral over t > 0 of  I / (1 + t) - inv(P + t I),

with the same steps for every matrix: reflect P to tridiagonal form, where an inverse is cheap,
sum the inverses at the nodes of a quadrature rule, and reflect back.
Symmetric matrices are held in their lower triangles. What depends on the condition number is done
in double precision; the sum, whose entries are of order ten, is kept in single.
"""

from functools import cache

import numpy as np

from .jit import jit_simd

Scratch = tuple[np.ndarray, ...]

_LANES = 288  # Gaussians worked on together: enough to fill a loop, few enough for the cache.


def patch_gaussians(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return means (d, n) and sample covariances (d, d, n) of 5-by-5 patches, every 2 pixels.

    `values` is (d, height, width), of order one. Patches are in reading order.
    """
    d, height, width = values.shape
    rows, columns = (height - 3) // 2, (width - 3) // 2
    n = rows * columns
    mean = np.empty((d, n))
    covariance = np.empty((d, d, n))
    _patch_moments(values, np.ones((height, width)), mean, covariance, np.empty(width))
    return mean, covariance


def flatten_gaussians(mean: np.ndarray, covariance: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """Return the log-Euclidean vector of each Gaussian, as a column, to about four decimals.

    With S = covariance + ridge I, that is the upper triangle, row by row and with off-diagonal
    entries times sqrt(2), of the logarithm of [[S + m m', m], [m', 1]] scaled to determinant 1.
    Shapes are (d, n), (d, d, n) and (n,); `ridge` must be positive.
    """
    n_features, n = mean.shape
    d = n_features + 1
    extra = 1 + np.einsum("pi,pi->i", mean, mean) + ridge
    lowest = np.floor(np.log((ridge / extra).min()))  # Bounds on the eigenvalues, as logarithms.
    highest = np.ceil(np.log((np.trace(covariance) + extra).max()))
    shifts, weights = _quadrature(lowest, highest)
    out = np.empty((d * (d + 1) // 2, n))
    n_lanes = min(-(-n // 32) * 32, _LANES)  # Whole vectors: a loop's remainder is slow.
    P = np.empty((d, d, n_lanes))
    logarithm, mirrors = np.empty((2, d, d, n_lanes), dtype=np.float32)
    double = _scratch(d, n_lanes, np.float64)
    single = _scratch(d, n_lanes, np.float32)
    for start in range(0, n, n_lanes):
        m = min(n_lanes, n - start)
        _embed(mean, covariance, ridge, start, m, P)
        P[:, :, m:] = 0.0  # Spare lanes, whose results are not used.
        _tridiagonalise(P, mirrors, double)
        logarithm.fill(0.0)
        _subtract_inverses(P, shifts, weights, logarithm, double, single)
        _reflect_back(logarithm, mirrors, single, start, m, out)
    return out


def _scratch(d: int, n_lanes: int, dtype: type) -> Scratch:
    """Return room for three vectors and one number in each lane."""
    return *np.empty((3, d, n_lanes), dtype), np.empty(n_lanes, dtype)


@cache
def _quadrature(lowest: float, highest: float) -> tuple[np.ndarray, np.ndarray]:
    """Return t and w with log x = constant - sum(w / (x + t)) for lowest <= log x <= highest.

    This is Gauss-Legendre in u = log((t + a) / (t + b)), where a and b are the bounds on x.
    Every pole then lies a distance pi from the real axis, whatever the condition number.
    """
    a, b = np.exp([lowest, highest])
    length = highest - lowest
    half = length / 2
    nodes, weights = np.polynomial.legendre.leggauss(int(length) + 3)
    z = np.exp((nodes - 1) * half)
    gap = 1 - z
    shifts = (b * z - a) / gap
    scaled = weights * half * (b - a)
    return shifts, scaled * z / gap**2


@jit_simd
def _patch_products(a: np.ndarray, b: np.ndarray, out: np.ndarray, stacks: np.ndarray) -> None:
    """Average a * b over each patch: down five rows, into `stacks`, then across five columns."""
    height, width = a.shape
    patch = 0
    for top in range(0, height - 4, 2):
        for x in range(width):
            total = 0.0
            for k in range(5):
                y = np.uintp(top + k)
                total += a[y, x] * b[y, x]
            stacks[x] = total
        for left in range(0, width - 4, 2):
            total = 0.0
            for k in range(5):
                total += stacks[np.uintp(left + k)]
            out[np.uintp(patch)] = total * (1 / 25)
            patch += 1


@jit_simd
def _patch_moments(
    values: np.ndarray,
    ones: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    stacks: np.ndarray,
) -> None:
    d, n = mean.shape
    for p in range(d):
        channel = values[p]
        _patch_products(channel, ones, mean[p], stacks)
        for q in range(p + 1):
            entry = covariance[p, q]
            _patch_products(channel, values[q], entry, stacks)
            for i in range(n):
                centred = entry[i] - mean[p, i] * mean[q, i]
                entry[i] = centred * (25 / 24)


@jit_simd
def _embed(
    mean: np.ndarray, covariance: np.ndarray, ridge: np.ndarray, start: int, m: int, P: np.ndarray
) -> None:
    """Write ``[[S + mean mean', mean], [mean', 1]]`` into `P`, for `m` Gaussians from `start`."""
    d = len(mean)
    lanes = range(m)
    extra = ridge[start:]
    for p in range(d):
        left = mean[p, start:]
        for q in range(p + 1):
            right = mean[q, start:]
            spread = covariance[p, q, start:]
            for i in lanes:
                P[p, q, i] = spread[i] + left[i] * right[i]
        for i in lanes:
            P[p, p, i] += extra[i]
            P[d, p, i] = left[i]
    P[d, d] = 1.0


@jit_simd
def _dot(a: np.ndarray, b: np.ndarray, k: int, out: np.ndarray) -> None:
    """Write the dot product of the first `k` coordinates of `a` and `b`, for each Gaussian."""
    out.fill(0.0)
    for p in range(k):
        for i in range(out.size):
            out[i] += a[p, i] * b[p, i]


@jit_simd
def _reflect(A: np.ndarray, v: np.ndarray, k: int, rows: int, work: Scratch) -> None:
    """Replace the first `rows` rows of A by those of H A H, with H = I - v v' on k coordinates."""
    w, _, _, dot = work
    lanes = range(dot.size)
    for p in range(k):
        for i in lanes:
            w[p, i] = A[p, p, i] * v[p, i]
        for q in range(p):
            for i in lanes:
                entry = A[p, q, i]
                w[p, i] += entry * v[q, i]
                w[q, i] += entry * v[p, i]
    _dot(w, v, k, dot)
    for p in range(k):
        for i in lanes:
            w[p, i] -= np.float32(0.5) * dot[i] * v[p, i]
        for q in range(p + 1):
            for i in lanes:
                A[p, q, i] -= v[p, i] * w[q, i] + w[p, i] * v[q, i]
    for p in range(k, rows):
        _dot(A[p], v, k, dot)
        for q in range(k):
            for i in lanes:
                A[p, q, i] -= dot[i] * v[q, i]


@jit_simd
def _tridiagonalise(P: np.ndarray, mirrors: np.ndarray, work: Scratch) -> None:
    """Householder's reduction from the last row up; ``mirrors[k]`` keeps row k's reflection."""
    _, v, _, scale = work
    d, _, m = P.shape
    lanes = range(m)
    for k in range(d - 1, 1, -1):
        last = k - 1
        for p in range(k):
            for i in lanes:
                v[p, i] = P[k, p, i]
        _dot(v, v, k, scale)
        for i in lanes:
            beside = v[last, i]
            length = np.copysign(np.sqrt(scale[i]), beside)
            P[k, last, i] = -length
            v[last, i] = moved = beside + length
            scale[i] = 1 / np.sqrt(length * moved + 1e-300)  # A zero row is left alone.
        for p in range(k):
            for i in lanes:
                v[p, i] *= scale[i]
                mirrors[k, p, i] = v[p, i]
        _reflect(P, v, k, k, work)


@jit_simd
def _subtract_inverses(
    T: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    F: np.ndarray,
    double: Scratch,
    single: Scratch,
) -> None:
    """Subtract w inv(T + t I) from F at each node. Each row of an inverse scales the one above."""
    d, _, m = T.shape
    lanes = range(m)
    last = d - 1
    _, _, _, pivot = double
    own, ratio, row, _ = single
    for t, w in zip(shifts, weights):
        for i in lanes:
            pivot[i] = T[last, last, i] + t
        for p in range(last, 0, -1):
            above = p - 1
            for i in lanes:
                inverse = 1 / pivot[i]
                beside = T[p, above, i]
                pivot[i] = T[above, above, i] + t - beside * beside * inverse
                own[p, i] = w * inverse
                ratio[p, i] = -beside * inverse
        for i in lanes:
            row[0, i] = w / pivot[i]
            F[0, 0, i] -= row[0, i]
        for p in range(1, d):
            for q in range(p):
                for i in lanes:
                    entry = row[q, i] * ratio[p, i] + np.float32(1e-20)  # Subnormals are slow.
                    row[q, i] = entry
                    F[p, q, i] -= entry
            for i in lanes:
                entry = own[p, i] + ratio[p, i] * row[p - 1, i]
                row[p, i] = entry
                F[p, p, i] -= entry


@jit_simd
def _reflect_back(
    F: np.ndarray, mirrors: np.ndarray, work: Scratch, start: int, m: int, out: np.ndarray
) -> None:
    """Undo the reflections and store F less its mean diagonal: determinant 1 is trace 0."""
    d = len(F)
    lanes = range(m)
    for k in range(2, d):
        _reflect(F, mirrors[k], k, d, work)
    _, _, _, level = work
    level.fill(0.0)
    for p in range(d):
        for i in lanes:
            level[i] += F[p, p, i] * (1 / d)
    entry = 0
    for q in range(d):
        for p in range(q, d):
            column = out[entry, start:]
            for i in lanes:
                value = F[p, q, i]
                column[i] = value - level[i] if p == q else np.sqrt(2.0) * value
            entry += 1
