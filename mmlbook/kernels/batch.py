"""The loops of a mini-batch step. Each works in the precision of its arrays, float32 or float64."""

from math import copysign, exp, factorial, log, log1p

import numpy as np

from .jit import jit, jit_no_nan, jit_simd
from .types import Array

#: The distance of a candidate that may not be picked.
BARRED = 1e18
#: Added under the square root, so that the distance of equal points has a gradient.
SOFTENING = 1e-4
#: Standard deviations from the centre beyond which a feature grows only as its logarithm.
TAIL = 4.0
#: The height of a ramp.
RAMP = 0.5

_CUTOFF = 32.0  # exp(-32) is 1e-14. Smaller terms count as 0, so no product is subnormal.
_TAYLOR = tuple(exp(-0.5) / factorial(power) for power in range(8, -1, -1))


@jit_simd
def _decay(row: Array, low: float, rate: float, weights: Array, out: Array) -> float:
    """Set ``out = weights exp(-rate (row - low))``, to six digits; return its sum.

    `out` must not be `row`, or the loop runs one number at a time.
    """
    real = row.dtype.type
    total, start, slope = real(0), real(low), real(rate / _CUTOFF)
    for j in range(len(row)):
        x = (row[j] - start) * slope  # exp(-32 x) = exp(-x)^32, and a polynomial vectorises.
        near = x < real(1)
        t = real(0.5) - (x if near else real(0))
        e = real(_TAYLOR[0])
        for power in range(1, 9):
            e = e * t + real(_TAYLOR[power])
        for _ in range(5):
            e *= e
        e = e * weights[j] if near else real(0)
        out[j] = e
        total += e
    return total


@jit_simd
def products_to_distances(G: Array, norms: Array, groups: Array) -> None:
    """Overwrite the first rows' inner products with distances, given all rows' squared `norms`.

    A candidate is barred to the queries of its own group.
    """
    real = G.dtype.type
    for i in range(len(G)):
        row, norm, group = G[i], norms[i], groups[i]
        for j in range(len(row)):
            squared = norm + norms[j] - real(2) * row[j]
            distance = np.sqrt((squared if squared > real(0) else real(0)) + real(SOFTENING))
            row[j] = real(BARRED) if groups[j] == group else distance


@jit_simd
def bar_pairs(
    D: Array, state: Array, states: Array, group: Array, groups: Array, out: Array
) -> None:
    """Copy squared distances, with infinity where query i shares its state or its group with j."""
    for i in range(D.shape[0]):
        for j in range(D.shape[1]):
            barred = (states[j] == state[i]) | (groups[j] == group[i])
            out[i, j] = np.inf if barred else D[i, j] if D[i, j] > 0 else 0.0


@jit_no_nan
def pick_probabilities(D: Array, rate: float, weights: Array, P: Array) -> None:
    """Fill `P` with rows proportional to ``weights exp(-rate D)``; zeros if all are barred."""
    real = D.dtype.type
    for i in range(len(D)):
        distances, row, least = D[i], P[i], real(BARRED)
        for j in range(len(row)):
            least = distances[j] if distances[j] < least else least
        total = _decay(distances, least, rate, weights, row)
        scale = real(1 / total if least < real(BARRED) else 0)
        for j in range(len(row)):
            row[j] *= scale


@jit_simd
def pair_weights(A: Array, P: Array, D: Array, shares: Array, sums: Array) -> None:
    """Overwrite each row of ``A = df/dP`` with its share of ``-(df/dD) / D``.

    The diagonal then gets minus half the sum of each point's weights, which are added up in `sums`.
    So if all the points E are queries, their gradient is ``A @ E + A.T @ E``.
    """
    real = A.dtype.type
    for i in range(len(A)):
        a, p, d, share = A[i], P[i], D[i], shares[i]
        mean, total = real(0), real(0)
        for j in range(len(a)):
            mean += a[j] * p[j]
        for j in range(len(a)):
            w = share * p[j] * (a[j] - mean) / d[j]
            a[j] = w
            total += w
            sums[j] += w
        sums[i] += total
    for i in range(len(A)):
        A[i, i] = -sums[i] / 2


@jit_simd
def contrast_rows(S: Array, labels: Array, rows: Array, temperature: float) -> tuple[float, int]:
    """Overwrite cosines with the gradient of the sum of ``-log p(a match)``.

    Returns that sum, and the number of points that have a match. Points with equal `rows` are
    copies of one another, and are neither matches nor rivals.
    """
    real = S.dtype.type
    loss, count = 0.0, 0
    allowed, gaps = np.empty(len(S), S.dtype), np.empty(len(S), S.dtype)
    rate = 1 / temperature
    for i in range(len(S)):
        s, label, row, top = S[i], labels[i], rows[i], real(1.0001)
        for j in range(len(s)):
            allowed[j] = real(rows[j] != row)
            gaps[j] = top - s[j]
        total, matched = _decay(gaps, 0.0, rate, allowed, s), real(0)
        for j in range(len(s)):
            matched += s[j] if labels[j] == label else real(0)
        rival, match = real(0), real(0)
        if matched > 0:
            loss, count = loss - log(matched / total), count + 1
            rival, match = real(rate / total), real(rate / total - rate / matched)
        for j in range(len(s)):
            s[j] *= match if labels[j] == label else rival
    return loss, count


@jit_simd
def encode_rows(Z: Array, columns: Array, starts: Array, slopes: Array, out: Array) -> None:
    """Write each row, with logarithmic tails beyond `TAIL`, and then its ramps.

    Ramp k rises from 0 at ``starts[k]`` of column ``columns[k]``, and is level from `RAMP` on.
    """
    n, d = Z.shape
    for i in range(n):
        row, ramps = out[i], out[i, d:]
        for j in range(d):
            z = Z[i, j]
            row[j] = z if abs(z) <= TAIL else copysign(TAIL + log1p(abs(z) - TAIL), z)
        for k in range(len(columns)):
            rise = (row[np.uint64(columns[k])] - starts[k]) * slopes[k]
            ramps[k] = RAMP if rise > RAMP else rise if rise > 0 else 0.0


@jit_simd
def add_group_penalty(
    weights: tuple[Array, Array],
    gradients: tuple[Array, Array],
    sources: Array,
    strength: float,
    squares: Array,
) -> None:
    """Pull all of a column's `weights` toward zero: hard while they are small, and then less.

    This is a group lasso with a logarithmic penalty, which spares the columns that matter. Row i of
    both matrices belongs to the column ``sources[i]``. Each column's `squares` start at zero.
    """
    for W in weights:
        for i in range(len(W)):
            total = np.float32(0)
            for j in range(W.shape[1]):
                total += W[i, j] * W[i, j]
            squares[sources[i]] += total
    for k in range(len(weights)):
        W, G = weights[k], gradients[k]
        for i in range(len(W)):
            length = np.sqrt(squares[sources[i]])
            pull = np.float32(strength / ((length + 0.1) * (length + 0.5)))
            for j in range(W.shape[1]):
                G[i, j] += pull * W[i, j]


@jit
def move_toward(average: Array, values: Array, share: np.float32) -> None:
    """Move a running `average` this `share` of the way to the `values`."""
    for j in range(len(values)):
        average[j] += share * (values[j] - average[j])


@jit_simd
def adam_step(
    values: Array, gradient: Array, mean: Array, square: Array, step: int, rate: float, decay: float
) -> None:
    """Take step number `step`, from 1, of AdamW (Loshchilov and Hutter 2019), in place."""
    real = values.dtype.type
    size = real(rate * np.sqrt(1 - 0.99**step) / (1 - 0.9**step))
    kept = real(1 - rate * decay)
    for j in range(len(values)):
        g = gradient[j] + real(1e-15)  # Keeps the moments of an idle weight from going subnormal.
        mean[j] = real(0.9) * mean[j] + real(0.1) * g
        square[j] = real(0.99) * square[j] + real(0.01) * g * g
        values[j] = kept * values[j] - size * mean[j] / (np.sqrt(square[j]) + real(1e-6))


@jit_simd
def add_transpose(S: Array, scale: float) -> None:
    """Overwrite `S` with ``scale (S + S.T)``, in tiles that stay in the cache."""
    n, factor = len(S), S.dtype.type(scale)
    for top in range(0, n, 8):
        for j in range(top, n):
            for i in range(top, min(top + 8, j + 1)):
                S[i, j] = S[j, i] = factor * (S[i, j] + S[j, i])
