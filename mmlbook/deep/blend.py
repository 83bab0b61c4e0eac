"""One distance from three: the network's, the trees', and plain likeness. Their squares add."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..forecast.held_out import HeldOut, Trial
from ..inputs.features import is_graded
from ..kernels.blocks import map_items
from ..kernels.types import Array
from .network import Network, NetworkMetric
from .trees import Booster, Trees

#: The shares of the squared distance that are tried, for the trees and for likeness.
TREE_SHARES = 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97
LIKENESSES = 0.02, 0.05, 0.1, 0.2, 0.35, 0.5
#: Likeness may raise the held-out loss by this share of it.
PRICE = 0.01
#: As in Gower's distance, another category is farther away than a usual difference in a number.
_MISMATCH = 2.2
_TREES_A_ROUND, _MOST_TREES = 20, 1200
#: With n_components="auto", the axes that hold this share of the variance, and no more than these.
_VARIANCE, _MOST_AXES = 0.997, 48


def boost(held: HeldOut, most: int, rng: np.random.Generator) -> list[Trees]:
    """Grow each fold's trees, all equally many, until the held-out error stops falling."""
    boosters = [Booster(*fold, int(rng.integers(2**31))) for fold in zip(held.kept, held.held)]
    errors: list[float] = []
    while len(errors) * _TREES_A_ROUND < min(most, _MOST_TREES):
        errors.append(sum(map_items(lambda booster: booster.advance(_TREES_A_ROUND), boosters)))
        patience = 1 + len(errors) // 4
        if len(errors) > patience and min(errors[-patience:]) > 0.997 * min(errors[:-patience]):
            break
    return [booster.trees(_TREES_A_ROUND * (1 + int(np.argmin(errors)))) for booster in boosters]


def tree_map(like: NetworkMetric, trees: Trees) -> NetworkMetric:
    """Return the map whose coordinates are the trees' outputs."""
    k = trees.leaves.shape[2]
    network = Network.from_linear(np.zeros((len(like.encoding.means), k)))
    return NetworkMetric(like.encoding, network, trees, np.eye(k))


def likeness_map(
    like: NetworkMetric, Z: Array, sources: Array, importances: Array
) -> NetworkMetric:
    """Return plain resemblance, in which a column counts as the root of its importance."""
    variances = np.bincount(sources, like.encoding(Z)[:, : len(sources)].var(axis=0))
    factors = np.sqrt(np.sqrt(importances) / np.maximum(variances, 0.25))[sources]
    factors *= np.where(is_graded(Z), 1, _MISMATCH)
    linear = np.eye(len(like.encoding.means), len(sources)) * factors
    used = np.argsort(-factors, kind="stable")[: min(np.count_nonzero(factors), 256)]
    return NetworkMetric(like.encoding, Network.from_linear(linear[:, used]))


def side_by_side(maps: list[NetworkMetric], factors: list[float]) -> NetworkMetric:
    """Return the map whose squared distance is the sum of those of `maps`, times `factors`."""
    maps = [m.then(np.sqrt(f) * np.eye(m.width)) for m, f in zip(maps, factors) if f]
    joined = NetworkMetric(maps[0].encoding, Network.side_by_side([m.network for m in maps]))
    for m, end in zip(maps, np.cumsum([m.width for m in maps])):
        if m.trees is not None:
            columns = np.pad(m.tree_axes, ((0, 0), (end - m.width, joined.width - end)))
            joined = replace(joined, trees=m.trees, tree_axes=columns)
    return joined


def mix(
    held: HeldOut,
    ours: list[NetworkMetric],
    others: list[NetworkMetric],
    rate: float,
    shares: tuple[float, ...],
    price: float,
) -> tuple[float, list[float], Trial]:
    """Give `others` a share of each fold's squared distance, at equal spread.

    It takes the largest share that costs at most `price` of the best loss, or of twice its
    gain over a constant. Returns that share, the factors for both maps, and its trial.
    """
    first, second = held.measure(ours), held.measure(others)
    spreads = [
        np.mean([m.place(known.Z[:512]).var(axis=0).sum() for m, known in zip(maps, held.known)])
        for maps in (ours, others)
    ]
    found: list[tuple[float, list[float], Trial]] = []
    for share in shares:
        factors = [1 - share, float(share * spreads[0] / max(spreads[1], 1e-12))]
        parts = [(f, distances) for f, distances in zip(factors, (first, second)) if f]
        D: Any = [
            sum(np.float32(f) * part[fold] for f, part in parts) for fold in range(len(first))
        ]
        found.append((share, factors, held.tune(D, rate, [2**0.5])))
        rate, least = found[-1][2].kernel.rate, min(trial.loss for *_, trial in found)
        bar = least + price * np.clip(2 * (held.shares @ held.constant - least), 0, least)
        if found[-1][2].loss > bar:
            break
    return [choice for choice in found if choice[2].loss <= bar][-1]


def principal_axes(metric: NetworkMetric, Z: Array, k: int | None) -> NetworkMetric:
    """Keep the map's `k` principal axes over the rows `Z`, or those that hold nearly all."""
    E = metric.place(Z)
    E -= E.mean(axis=0)
    variances, axes = (values[..., ::-1] for values in np.linalg.eigh(E.T @ E))
    k = k or min(_MOST_AXES, np.cumsum(variances).searchsorted(_VARIANCE * variances.sum()) + 1)
    axes = axes[:, :k] * np.where(np.sqrt(np.arange(len(axes)) + 2) @ axes[:, :k] < 0, -1, 1)
    return metric.then(np.pad(axes, ((0, 0), (0, k - axes.shape[1]))))
