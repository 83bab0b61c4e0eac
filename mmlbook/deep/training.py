"""Training one map on a table: where it starts, and its steps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..kernels.types import Array
from .descent import Adam
from .network import Encoding, Network, NetworkMetric
from .objectives import Score, batch_distances, neighbour_loss, softmin
from .streaming import sample

_QUERIES = 256
#: Few candidates find the broad shape cheaply, and many are needed for the detail. So a batch
#: doubles at these steps, if its forecasts typically rest on fewer than `_AMPLE` rows.
_FIRST_BATCH, _LARGEST_BATCH, _DOUBLINGS, _AMPLE = 512, 2048, (200, 400, 800, 1600), 50


@dataclass(frozen=True, eq=False)
class Table:
    """Training rows, which are read a batch at a time."""

    #: The scaled features: an array, or `streaming.ScaledRows`.
    Z: Any
    #: From row numbers to what is forecast of those rows, as a float32 matrix.
    targets: Callable[[Array], Array]
    score: Score
    #: float32.
    weights: Array
    #: int32. Rows of one group never vouch for each other.
    groups: Array

    @cached_property
    def decay(self) -> float:
        """The weight decay. Rows of one group say less than independent ones, and get more."""
        return min(1.0, 0.1 * (len(self.groups) / len(np.unique(self.groups))) ** 0.5)


def regression_start(F: Array, targets: Array, k: int) -> Network:
    """Return a linear map onto the `k` leading directions of a ridge regression of the targets.

    Gradient steps find such directions very slowly among collinear columns. Generalised
    cross-validation sets the ridge, and the residuals set the unit of distance.
    """
    F, targets = F - F.mean(axis=0), targets - targets.mean(axis=0, dtype=np.float64)
    variances, axes = np.linalg.eigh(F.T @ F)
    variances = np.maximum(variances, 1e-12 * variances[-1] + 1e-30)
    moments, total = axes.T @ (F.T @ targets), (targets**2).sum()
    ridges = variances.mean() * 10.0 ** np.arange(-9, 2.1, 0.5)
    kept = variances / (variances + ridges[:, None])
    residuals = total - (kept * (2 - kept)) @ ((moments**2).sum(axis=1) / variances)
    residuals = np.maximum(residuals, 1e-3 * total + 1e-30)
    freedom = np.maximum(len(F) - 1 - 1.4 * kept.sum(axis=1), 1e-9)  # 1.4 curbs undersmoothing.
    best = np.argmin(residuals / freedom**2)
    coefficients = axes @ (moments / (variances + ridges[best])[:, None])
    directions = np.linalg.svd(F @ coefficients, full_matrices=False)[2][:k].T
    directions *= np.where(np.sqrt(np.arange(1, len(directions) + 1)) @ directions < 0, -1, 1)
    linear = 3 * coefficients @ directions / np.sqrt(residuals[best] / len(F))
    return Network.from_linear(np.pad(linear, [(0, 0), (0, k - linear.shape[1])]))


def random_start(encoding: Encoding, k: int, n_hidden: int, rng: np.random.Generator) -> Network:
    """Return a network near to a random projection of the columns, and so to Euclidean distance."""
    p = len(encoding.means)
    d = p - len(encoding.columns)
    return Network(
        linear=np.pad(3 * rng.normal(size=(d, k)) / np.sqrt(d * k), [(0, p - d), (0, 0)]),
        first=2 * rng.normal(size=(p, n_hidden)) / np.sqrt(p),
        bias=np.zeros(n_hidden),
        second=0.1 * rng.normal(size=(n_hidden, k)) / np.sqrt(max(n_hidden, 1)),
    )


class Run:
    """One map being trained on some `rows` of a table, with a `penalty` on each column it uses."""

    def __init__(
        self, table: Table, rows: Array, start: NetworkMetric, penalty: float, seed: int
    ) -> None:
        self.table, self.rows, self.encoding, self.penalty = table, rows, start.encoding, penalty
        self.adam = Adam(start.network.flatten(), rate=0.02, decay=table.decay)
        self.network = start.network.over(self.adam.values)
        self.rng = np.random.default_rng(seed)
        self.losses: list[float] = []
        #: The size of the batch at each step.
        self.sizes = [_FIRST_BATCH]

    def advance(self, steps: int) -> NetworkMetric:
        """Train until `steps` steps are done in all; return the averaged map, in float32."""
        while self.adam.steps < steps:
            size = self.sizes[-1]
            if self.adam.steps in _DOUBLINGS and self._is_too_small(size):
                size *= 2
            self._step(size)
            self.sizes.append(size)
        return NetworkMetric(self.encoding, self.network.over(self.adam.average.copy()))

    def finish(self, best: NetworkMetric, steps: int) -> NetworkMetric:
        """Go back to the map `best` of step `steps`, and train it a little on all the rows."""
        self.rows = np.arange(len(self.table.weights))
        self.adam.values[:] = self.adam.average[:] = best.network.flatten()
        self.adam.steps = steps
        for _ in range(min(steps, 200 + steps // 8)):
            self._step(self.sizes[steps // 2])
        return self.advance(0)

    def _is_too_small(self, size: int) -> bool:
        """Say whether a larger batch is allowed, and the forecasts in this one rest on few rows."""
        if size >= min(_LARGEST_BATCH, len(self.table.weights)):
            return False
        table, batch = self.table, self.rows[:size]
        E = self.network.forward(self.encoding(table.Z[batch], np.float32))[0]
        groups = table.groups[batch]
        P = softmin(batch_distances(E, E, groups, groups), table.weights[batch])
        return bool(np.median(np.einsum("ij,ij->i", P, P)) > 1 / _AMPLE)

    def _step(self, size: int) -> None:
        table, batch = self.table, sample(self.rows, size, self.rng)
        F = self.encoding(table.Z[batch], np.float32)
        E, hidden = self.network.forward(F)
        about = table.targets(batch), table.weights[batch], table.groups[batch]
        loss, slopes = neighbour_loss(E, *about, table.score, min(_QUERIES, len(batch)))
        gradient = self.network.backward(F, hidden, slopes)
        if self.penalty:
            self._add_penalty(gradient)
        self.adam.step(gradient.flatten())
        self.losses.append(loss)

    def _add_penalty(self, gradient: Network) -> None:
        """Pull all of a column's weights toward zero: hard while they are small, and then less.

        This is a group lasso with a logarithmic penalty, which spares the columns that matter.
        """
        linear, first, sources = self.network.linear, self.network.first, self.encoding.sources
        squares = np.einsum("ij,ij->i", linear, linear) + np.einsum("ij,ij->i", first, first)
        lengths = np.sqrt(np.bincount(sources, squares))[sources, None]
        pull = (self.penalty / ((lengths + 0.1) * (lengths + 0.5))).astype(np.float32)
        gradient.linear += pull * linear
        gradient.first += pull * first
