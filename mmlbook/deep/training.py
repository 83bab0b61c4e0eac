"""Training one network by mini-batches: where it starts, and its steps."""

from functools import partial

import numpy as np

from ..forecast.sample import Sample
from ..kernels.types import Array
from .descent import Adam
from .network import Encoding, Network, NetworkMetric
from .objectives import batch_distances, log_score, neighbour_loss, softmin, squared_score

_QUERIES = 256
#: Few candidates find the broad shape cheaply, and many are needed for the detail. So a batch
#: doubles at these steps, if its forecasts typically rest on fewer than `_AMPLE` rows.
_FIRST_BATCH, _LARGEST_BATCH, _DOUBLINGS, _AMPLE = 512, 2048, (200, 400, 800, 1600), 50
#: The size of a step, and the weight decay.
_STEP, _DECAY = 0.02, 0.1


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


class Descent:
    """One network being trained on some points, with a `penalty` on each feature that it uses."""

    def __init__(
        self, points: Sample, start: NetworkMetric, penalty: float, rng: np.random.Generator
    ) -> None:
        self.points, self.encoding, self.penalty, self.rng = points, start.encoding, penalty, rng
        # Points of one group say less than independent ones, and get more weight decay.
        self.adam = Adam(start.network.flatten(), _STEP, min(1.0, _DECAY * points.group_size**0.5))
        self.network = start.network.over(self.adam.values)
        self.targets, self.rivals = (
            points.scaled_targets.astype(np.float32),
            points.rivals.astype(np.int32),
        )
        floors = np.float32(np.minimum(1e-3, 0.03 * points.overall + 1e-9))
        self.score = partial(log_score, floor=floors) if points.scales is None else squared_score
        small = len(points) * len(self.encoding.means) <= 2**22
        self.encoded = self.encoding(points.Z[:], np.float32) if small else None
        self.size, self.batches = _FIRST_BATCH, points.batches(_FIRST_BATCH, rng)
        self.losses: list[float] = []

    def advance(self, steps: int) -> NetworkMetric:
        """Train until `steps` steps are done in all; return the averaged map, in float32."""
        while self.adam.steps < steps:
            self._step(*next(self.batches))
        return NetworkMetric(self.encoding, self.network.over(self.adam.average.copy()))

    def _step(self, batch: Array, mass: Array) -> None:
        if self.encoded is None:
            F = self.encoding(self.points.Z[batch], np.float32)
        else:
            F = self.encoded.take(batch, axis=0)
        E, hidden = self.network.forward(F)
        weights, rivals = np.maximum(mass / mass.max(), 1e-9).astype(np.float32), self.rivals[batch]
        n_queries = min(_QUERIES, len(batch))
        loss, slopes = neighbour_loss(
            E, self.targets[batch], weights, rivals, self.score, n_queries
        )
        gradient = self.network.backward(F, hidden, slopes)
        if self.penalty:
            self._add_penalty(gradient)
        self.adam.step(gradient.flatten())
        self.losses.append(loss)
        if self.adam.steps in _DOUBLINGS and self.size < min(_LARGEST_BATCH, len(self.points) / 4):
            P = softmin(batch_distances(E, E, rivals, rivals), weights)
            if np.median(np.einsum("ij,ij->i", P, P)) > 1 / _AMPLE:
                self.size *= 2
                self.batches = self.points.batches(self.size, self.rng)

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
