"""One distance from four: a network's, a linear model's, the trees', and plain likeness.

Their squares add. Each part is a list with a map for every fold, and last the map that is kept.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..forecast import tuned
from ..forecast.linear import Rows, fit_linear
from ..forecast.observations import TINY
from ..forecast.sample import Sample
from ..forecast.search import climb
from ..forecast.validation import Trial, Validation
from ..kernels.blocks import map_items
from ..kernels.types import Array
from .network import Encoding, Network, NetworkMetric, side_by_side
from .trees import Trees, boost

#: As the arguments promise: likeness may raise the held-out loss by this share of it; and
#: n_components="auto" keeps the axes that hold this share of the variance, but no more than these.
_PRICE, _VARIANCE, _MOST_AXES = 0.01, 0.997, 48
#: The shares of the squared distance that are tried for likeness, and for the other parts.
_SMALL_SHARES = 0.0, 0.03, 0.1, 0.25, 0.5
_SHARES = *_SMALL_SHARES, 0.75, 0.9, 0.97, 1.0
#: The most features that likeness compares, each of which costs a coordinate.
_MOST_COMPARED = 256


@dataclass(frozen=True, eq=False)
class Blend:
    """A map for each fold and one to keep, with the folds' squared distances and their trial."""

    validation: Validation
    maps: list[NetworkMetric]
    distances: list[Array]
    trial: Trial

    @classmethod
    def of(cls, validation: Validation, maps: list[NetworkMetric], rate: float) -> Self:
        """Score the folds' `maps`. The map to keep has the mean of their squared distances."""
        distances = validation.measure(maps)
        trial = validation.tune(map_items(np.copy, distances), rate)
        return cls(validation, [*maps, side_by_side(maps, 1 / len(maps))], distances, trial)

    @property
    def loss(self) -> float:
        """The held-out loss."""
        return self.trial.loss

    @property
    def rate(self) -> float:
        """The best rate of the kernel."""
        return self.trial.kernel.rate

    def mixed(self, others: list[NetworkMetric], margin: float) -> tuple[float, Self]:
        """Give the `others`, if any, the best share of the squared distance; return it and all.

        They must lower the loss by the share `margin`, since the networks will gain more than they
        when the folds' maps are joined.
        """
        if not others:
            return 0.0, self
        share, blend = climb(self._mixer(others), _SHARES, _SHARES.index(0.25), -margin)
        return (share, blend) if blend.loss < self.loss * (1 - margin) else (0.0, self)

    def with_likeness(self, plain: list[NetworkMetric], share: float | str) -> tuple[float, Self]:
        """Mix in a `share` of likeness; for "auto" the most, up to half, that costs little."""
        if not plain:
            return 0.0, self
        shares = _SMALL_SHARES if isinstance(share, str) else (share,)
        blends = list(map(self._mixer(plain), shares))
        losses = np.array([blend.loss for blend in blends])
        gain = self.validation.constant.loss / self.loss - 1
        price = _PRICE * np.clip(2 * gain, 0, 1)  # A map of little skill can spare little.
        most = np.flatnonzero(losses <= losses.min() * (1 + price))[-1]
        return shares[most], blends[most]

    def _mixer(self, others: list[NetworkMetric]) -> Callable[[float], Self]:
        """Return the function that gives the `others` a share of the mean squared distance."""
        theirs = self.validation.measure(others[:-1])
        unit = _total(self.distances) / (_total(theirs) or 1.0)
        rate = self.rate

        def mixture(share: float) -> Any:
            nonlocal rate
            if share == 0:
                return self
            factors = 1 - share, share * unit
            distances = map_items(partial(_weighted_sum, factors), self.distances, theirs)
            trial = self.validation.tune(map_items(np.copy, distances), rate, np.sqrt(2))
            rate = trial.kernel.rate
            maps = [side_by_side(two, factors) for two in zip(self.maps, others)]
            return replace(self, maps=maps, distances=distances, trial=trial)

        return mixture


def _total(distances: list[Array]) -> float:
    """Return the sum of the first fold's squared distances, but for those within a group."""
    return float(np.sum(distances[0], where=distances[0] < np.inf))


def _weighted_sum(factors: tuple[float, float], first: Array, second: Array) -> Array:
    a, b = np.array(factors, np.float32) + TINY  # An infinite distance stays so.
    return a * first + b * second


def _linear_map(encoding: Encoding, matrix: Array) -> NetworkMetric:
    """Return the map that multiplies the columns by a `matrix`, and ignores their ramps."""
    linear = np.pad(matrix, ((0, len(encoding.columns)), (0, 0)))
    return NetworkMetric(encoding, Network.from_linear(linear))


def linear_maps(
    validation: Validation, encoding: Encoding, rng: np.random.Generator
) -> list[NetworkMetric]:
    """Return the maps whose coordinates are the forecasts of a sparse linear model.

    It finds at once what gradient steps find slowly: a few columns of many, or the small
    differences between collinear ones.
    """

    def rows(points: Sample) -> Rows:
        return Rows(plain(points.Z[:]), points.means.astype(float), points.mass)

    plain = encoding.without_ramps()
    size = np.clip(2**20 // len(plain.means), tuned.SAMPLE_SIZE, 4 * tuned.SAMPLE_SIZE)
    train = [fold.train.draw(size, rng) for fold in validation.folds]
    matrices = fit_linear(map_items(rows, train), map_items(rows, validation.held)).coefficients
    return [_linear_map(encoding, matrix) for matrix in (*matrices, np.mean(matrices, axis=0))]


def tree_maps(
    validation: Validation, encoding: Encoding, most: int, rng: np.random.Generator
) -> list[NetworkMetric]:
    """Return the maps whose coordinates are the outputs of at most so many boosted trees."""
    sums = boost(validation, most, rng)
    k = sums[0].leaves.shape[2]
    network = Network.from_linear(np.zeros((len(encoding.means), k)))
    return [NetworkMetric(encoding, network, t, np.eye(k)) for t in (*sums, Trees.mean_of(sums))]


def likeness_maps(blend: Blend, Z: Array, importances: Array) -> list[NetworkMetric]:
    """Return plain resemblance, in which a column's weight is the root of its importance."""
    encoding, sources = blend.maps[0].encoding, blend.validation.held[0].sources
    variances = np.bincount(sources, encoding(Z)[:, : len(sources)].var(axis=0))
    weights = np.sqrt(importances) / np.maximum(variances, 0.25)
    factors = np.sqrt(weights)[sources]
    used = np.argsort(-factors, kind="stable")[: min(np.count_nonzero(factors), _MOST_COMPARED)]
    matrix = (np.arange(len(factors))[:, None] == used) * factors[used]
    return [_linear_map(encoding, matrix)] * len(blend.maps) if len(used) else []


def principal_axes(
    maps: list[NetworkMetric], Z: Array, k: int | None, rng: np.random.Generator
) -> list[NetworkMetric]:
    """Keep each map's `k` principal axes over the rows `Z`, or those that hold nearly all."""
    if len(np.unique(Z @ rng.normal(size=Z.shape[1]))) < 2 * _MOST_AXES:
        Z = Z + rng.normal(0, 0.1, Z.shape)  # So that a few rows fix every axis.

    def rotate(metric: NetworkMetric) -> NetworkMetric:
        E = metric.place(Z)
        E -= E.mean(axis=0)
        negated, axes = np.linalg.eigh(-E.T @ E)  # The largest variance comes first.
        totals = np.cumsum(-negated)
        width = k or min(_MOST_AXES, int(totals.searchsorted(_VARIANCE * totals[-1])) + 1)
        signs = np.sqrt(np.arange(len(axes)) + 2) @ axes  # Rounding must not flip an axis.
        return metric.then(axes * np.copysign(1, signs) @ np.eye(len(axes), width))

    return map_items(rotate, maps)
