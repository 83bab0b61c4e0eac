"""Algorithm 1 of Guo et al. (2023): the global metric, then the loop of updates and fusions."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from ...core.constraints import Constraints
from ...core.fusion import fuse, merge, nearest_groups
from ...inputs.parameters import require_memory
from ...kernels.blocks import stack_blocks, sum_blocks
from ...kernels.dense import squared_distances
from ...kernels.hinge import smooth_hinge
from ...kernels.search import Index, group_rows
from ...kernels.types import Array, Objective
from . import equations

_LANDMARKS = 1024  # Up to this many violated constraints, the summed weights are exact.
_LITERAL_LIMIT = 2000
_KEPT_PER_ROUND = 0.75
_VOTERS = 20  # The neighbours of each row that count toward a stretch.
_STRETCH = 3.0  # The log of the factor on squared distances to a row that only other classes find.


def fit_global_map(
    constraints: Constraints,
    lambda1: float,
    pull: float,
    minimise: Callable[[Objective, Array], Array],
    start: Array | None = None,
) -> Array:
    """Minimise (10) per constraint, by default from the multiple c of the identity that fits best.

    `pull` adds ``pull * |L / c - I|^2 / d``, which does not depend on the size of the data.
    """
    m = max(len(constraints), 1)
    _, d = constraints.X.shape
    identity = np.eye(d)
    signed = constraints.signed_lengths(identity)
    typical = np.abs(signed).sum() / m or 1.0

    def loss(log_scale: float) -> float:
        excess = 1 - constraints.offsets + np.exp(log_scale) * signed / typical
        losses, _ = smooth_hinge(excess, 1.0)
        return losses.sum()

    best = minimize_scalar(loss, bounds=(-1.0, 4.0), method="bounded", options={"xatol": 0.01}).x
    c = np.sqrt(np.exp(round(best, 1)) / typical)
    prior = c * identity
    toward_identity = pull * m / (c * c * d)
    unit = 2.0 ** (16 * round(np.log2(c) / 16))  # L-BFGS expects steps near 1.

    def objective(in_units: Array) -> tuple[float, Array]:
        L = unit * in_units
        value, gradient = equations.global_objective(L, constraints, lambda1)
        gap = L - prior
        value += toward_identity * (gap**2).sum()
        return value / m, unit * (gradient + 2 * toward_identity * gap) / m

    return unit * minimise(objective, (prior if start is None else start) / unit)


def stretch_steps(Z: Array, y: Array, L0: Array, sizes: list[int]) -> Iterator[tuple[Array, Array]]:
    """Yield multiples of `L0`, and each row's choice, for each number of metrics in `sizes`.

    Take the rows that have a given row among their nearest. The more of them are of other classes,
    the more that row's metric is stretched: see :eq:`eq-benchmarks-stretch`.
    """
    n = len(Z)
    _, found = Index(Z, L0).nearest(Z, min(_VOTERS, n - 1), own=True)
    by_other_classes = np.bincount(found[y[found] != y[:, None]], minlength=n)
    by_all = np.bincount(found.ravel(), minlength=n)
    for size in sizes:
        factors = np.exp(_STRETCH * np.arange(size) / size / 2)
        yield factors[:, None, None] * L0, size * by_other_classes // (by_all + 1)


def _spread(m: int, n: int) -> Array:
    """Return at most `n` evenly spaced numbers below `m`."""
    n = min(m, n)
    return np.arange(n) * m // n


def _first_groups(U: Array, V: Array, most: int, delta: float) -> tuple[Array, Array]:
    """Put the biases ``(U, V)`` into at most `most` groups; return those and their summed weights.

    Each bias joins the nearest of `most` seeds. Weights are summed from every bias to a sample of
    landmarks, which stand for their groups; so time is linear in the biases.
    """
    m = len(V)
    marks = _spread(m, max(most, _LANDMARKS))
    seeds = marks[_spread(len(marks), most)]

    def distances(a: int, b: int, to: Array) -> Array:
        return equations.bias_distances((U[a:b], V[a:b]), (U[to], V[to]))

    def nearest_seed(a: int, b: int) -> Array:
        return distances(a, b, seeds).astype(np.float32).argmin(axis=1)

    groups = stack_blocks(nearest_seed, m)
    numbers = np.arange(len(seeds))
    groups[seeds] = numbers
    marks = marks[np.argsort(groups[marks], kind="stable")]
    of_marks = groups[marks]
    starts = np.searchsorted(of_marks, numbers)

    def summed(a: int, b: int) -> tuple[Array]:
        w = np.add.reduceat(equations.fusion_weights(distances(a, b, marks), delta), starts, axis=1)
        return ((groups[a:b] == numbers[:, None]) @ w,)

    (weights,) = sum_blocks(summed, m)
    weights = weights * np.bincount(groups) / np.bincount(of_marks)
    return groups, (weights + weights.T) / 2


def violated_by(L0: Array, constraints: Constraints) -> Array:
    """Return the numbers of the constraints that the global map violates."""
    return np.flatnonzero(constraints.margins(L0) < -1)


def fusion_steps(
    constraints: Constraints, L0: Array, model: Any, most: int, counts: Counter[str]
) -> Iterator[tuple[Array, Array]]:
    """Yield the maps and each point's choice of map, from at most `most` metrics down to one.

    Map 0 is always `L0`. The schedule and penalties are the `model`'s, and the path does not jump
    over its `n_metrics`. `counts` gains how many closed forms were evaluated and were saddles.
    """
    violated = violated_by(L0, constraints)
    m = len(violated)
    global_only = L0[None]
    most_biases = _literal_size(m, L0.size) if model.schedule == "literal" else most - 1
    if m and most_biases:
        V = constraints.differences(violated)
        signs = constraints.signs[violated]
        map_of = np.zeros(len(constraints), np.int64)
        for biases, groups in _fused_biases(L0, V, signs, model, most_biases, counts):
            maps = np.concatenate([global_only, L0 + biases])
            map_of[violated] = groups + 1
            yield maps, equations.choose_metrics(constraints, maps, map_of)
    yield global_only, np.zeros(len(constraints.X), np.int64)


def _by_group(V: Array, signs: Array, groups: Array) -> list[tuple[Array, Array]]:
    """Return each group's vectors, as rows, with their signs."""
    _, _, d = V.shape
    return [(V[rows].reshape(-1, d), signs[rows].ravel()) for _, rows in group_rows(groups)]


def _fused_biases(
    L0: Array, V: Array, signs: Array, model: Any, most: int, counts: Counter[str]
) -> Iterator[tuple[Array, Array]]:
    """Yield the biases and each violated constraint's group, from at most `most` down to one."""
    literal = model.schedule == "literal"
    wanted = 0 if model.n_metrics == "auto" else model.n_metrics
    U, saddles = equations.bias_factors(L0, V, signs, model.lambda2)
    counts.update(initial_saddles=int(saddles.sum()))
    groups, weights = _first_groups(U, V, most, model.delta)
    sizes = np.bincount(groups)
    terms = _by_group(V, signs, groups)
    factors = _by_group(U, signs, groups)
    biases = np.array([u.T @ v for (u, _), (v, _) in zip(factors, terms)])
    biases /= sizes[:, None, None]
    scatters = np.array([(v.T * q) @ v for v, q in terms])
    yield biases, groups

    while (n := len(biases)) > 1:
        for_lemma1 = _by_group(V, signs, groups) if literal else None
        biases, saddles = equations.update_biases(
            L0, biases, scatters, sizes, weights, model.lambda2, model.lambda3, for_lemma1
        )
        counts.update(updates=n, update_saddles=int(saddles.sum()))
        flat = biases.reshape(n, -1)
        fewest = wanted - 1 if 1 < wanted <= n else 1
        keep = n if literal else int(n * _KEPT_PER_ROUND)
        joined = nearest_groups(squared_distances(flat, flat), fewest, keep)
        biases, sizes = fuse(biases, sizes, joined)
        scatters = merge(joined, scatters)
        weights = merge(joined, merge(joined, weights).T)
        groups = joined[groups]
        yield biases, groups


def _literal_size(m: int, floats_per_map: int) -> int:
    """Return `m`, as the literal schedule starts from one bias for each; or refuse so many."""
    remedy = 'Use schedule="fast"'
    if m > _LITERAL_LIMIT:
        raise ValueError(
            f"The literal schedule takes time cubic in the violated constraints, and is limited "
            f"to {_LITERAL_LIMIT:,}; there are {m:,}. {remedy}."
        )
    require_memory(m * m * floats_per_map / 2, f"The literal path of {m:,} metrics", remedy)
    return m
