"""Algorithm 1 of Guo et al. (2023): the global metric, then the loop of updates and fusions."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from scipy.optimize import minimize_scalar

from ...core.constraints import Constraints
from ...core.fusion import fuse, merge, nearest_groups
from ...inputs.parameters import require_memory
from ...kernels.blocks import map_blocks, sum_blocks
from ...kernels.dense import squared_distances
from ...kernels.hinge import smooth_hinge
from ...kernels.search import group_rows
from ...kernels.types import Array, Objective
from . import equations

_LANDMARKS = 1024  # Up to this many violated constraints, the summed weights are exact.
_LITERAL_LIMIT = 2000
_KEPT_PER_ROUND = 0.75


def global_problem(
    constraints: Constraints, lambda1: float, pull: float
) -> tuple[Objective, Array]:
    """Return (10) per constraint, and its start: the multiple c of the identity that fits best.

    `pull` adds ``pull * |L / c - I|^2 / d``, which does not depend on the size of the data.
    """
    m, identity = max(len(constraints), 1), np.eye(constraints.X.shape[1])
    signed = constraints.signed_lengths(identity)
    typical = np.abs(signed).sum() / m or 1.0

    def loss(log_scale: float) -> float:
        excess = 1 - constraints.offsets + np.exp(log_scale) * signed / typical
        return float(smooth_hinge(excess, 1.0)[0].sum())

    best = minimize_scalar(loss, bounds=(-1.0, 4.0), method="bounded", options={"xatol": 0.01}).x
    c = np.sqrt(np.exp(round(best, 1)) / typical)
    toward_identity = pull * m / (c * c * len(identity))

    def objective(L: Array) -> tuple[float, Array]:
        value, gradient = equations.global_objective(L, constraints, lambda1)
        gap = L - c * identity
        value += toward_identity * float((gap**2).sum())
        return value / m, (gradient + 2 * toward_identity * gap) / m

    return objective, c * identity


def _spread(m: int, n: int) -> Array:
    """Return at most `n` evenly spaced numbers below `m`."""
    return np.arange(min(m, n)) * m // min(m, n)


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

    groups = np.concatenate(list(map_blocks(nearest_seed, m)))
    groups[seeds] = np.arange(len(seeds))
    marks = marks[np.argsort(groups[marks], kind="stable")]
    starts = np.searchsorted(groups[marks], np.arange(len(seeds)))

    def summed(a: int, b: int) -> tuple[Array]:
        w = np.add.reduceat(equations.fusion_weights(distances(a, b, marks), delta), starts, axis=1)
        return ((groups[a:b] == np.arange(len(seeds))[:, None]) @ w,)

    weights = sum_blocks(summed, m)[0] * np.bincount(groups) / np.bincount(groups[marks])
    return groups, (weights + weights.T) / 2


def fusion_steps(
    constraints: Constraints,
    L0: Array,
    *,
    lambda2: float,
    lambda3: float,
    delta: float,
    literal: bool,
    most: int,
    visit: int,
    counts: Counter[str],
) -> Iterator[tuple[Array, Array]]:
    """Yield the maps and each point's choice of map, from at most `most` metrics down to one.

    Map 0 is always `L0`. The path does not jump over `visit` metrics. `counts` gains how many
    constraints are violated, and how many closed forms were evaluated and were saddles.
    """
    violated = np.flatnonzero(constraints.margins(L0) < -1)
    counts["violated"] += len(violated)
    if literal:
        most = _literal_size(len(violated), L0.size) + 1
    if len(violated) and most > 1:
        V, signs = constraints.differences(violated), constraints.signs[violated]
        U, saddles = equations.bias_factors(L0, V, signs, lambda2)
        counts["initial_saddles"] += int(saddles.sum())
        groups, weights = _first_groups(U, V, most - 1, delta)

        members = group_rows(groups)

        def stacked(A: Array) -> list[Array]:
            return [A[rows].reshape(-1, *A.shape[2:]) for _, rows in members]

        sizes, vectors = np.bincount(groups).astype(float), stacked(V)
        biases = np.array([u.T @ v for u, v in zip(stacked(U), vectors, strict=True)])
        biases /= sizes[:, None, None]
        scatters = np.array([(v.T * q) @ v for q, v in zip(stacked(signs), vectors, strict=True)])
        map_of = np.zeros(len(constraints), np.int64)
        while True:
            maps, map_of[violated] = np.concatenate([L0[None], L0 + biases]), groups + 1
            yield maps, equations.choose_metrics(constraints, maps, map_of)
            n = len(biases)
            if n == 1:
                break
            terms = list(zip(stacked(V), stacked(signs), strict=True)) if literal else None
            biases, saddles = equations.update_biases(
                L0, biases, scatters, sizes, weights, lambda2, lambda3, terms
            )
            counts["updates"] += n
            counts["update_saddles"] += int(saddles.sum())
            flat = biases.reshape(n, -1)
            fewest = visit - 1 if 1 < visit <= n else 1
            keep = n if literal else int(n * _KEPT_PER_ROUND)
            joined = nearest_groups(squared_distances(flat, flat), fewest, keep)
            biases, sizes = fuse(biases, sizes, joined)
            scatters, weights = merge(joined, scatters), merge(joined, merge(joined, weights).T)
            groups = joined[groups]
            members = group_rows(groups) if literal else []
    yield L0[None], np.zeros(len(constraints.X), np.int64)


def _literal_size(m: int, floats_per_map: int) -> int:
    remedy = 'Use schedule="fast"'
    if m > _LITERAL_LIMIT:
        raise ValueError(
            f"The literal schedule takes time cubic in the violated constraints, and is limited "
            f"to {_LITERAL_LIMIT:,}; there are {m:,}. {remedy}."
        )
    require_memory(m * m * floats_per_map / 2, f"The literal path of {m:,} metrics", remedy)
    return m
