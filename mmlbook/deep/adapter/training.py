"""The adapter's start, its training, and its mixture with the identity."""

from typing import Any

import numpy as np
from tqdm import trange

from ...core.linalg import spectrum
from ...inputs.streaming import MOST_CELLS, sample
from ...kernels.types import Array
from ..descent import Adam
from .objectives import read_unit, through_unit_rows, unit_rows
from .settings import ANCHORS, NOISE, Samples, Schedule
from .supervision import Supervision


def whitening(first: Array, second: Array) -> Array:
    """Return a d by d basis that partly whitens the differences of these matched rows.

    Its columns are in order of how well matched rows agree along them. Few pairs whiten little.
    """
    m, d = first.shape
    differences = first - second
    variances, axes = np.linalg.eigh((differences.T @ differences).astype(float))
    relative = variances / (variances.mean() + 1e-30)
    ridge = Schedule.ridge + d / m
    root = (axes * (relative + ridge) ** Schedule.power) @ axes.T
    agreement = root @ (first.T @ second) @ root
    _, directions = spectrum(agreement + agreement.T)
    return (root @ directions.T).astype(np.float32)


class Trainer:
    """A map of some `rank`, trained in the coordinates of `basis`, from its leading columns."""

    def __init__(
        self, Z: Any, basis: Array, rank: int, temperature: float, rng: np.random.Generator
    ) -> None:
        self.Z = Z
        self.basis = basis
        self.temperature = temperature
        self.rng = rng
        n, d = Z.shape
        rows = np.arange(n)
        self.whitened = read_unit(Z, rows) @ basis if n * d <= MOST_CELLS else None
        self.shape = d, rank
        self.adam = Adam(np.eye(d, rank), rate=Schedule.rate / np.sqrt(d))
        # Noise on the inputs keeps the map from fitting single rows. Batches share one supply.
        some = self._read(sample(rows, Samples.spread, rng))
        spread = np.sqrt(np.mean(some**2))
        self.n_starts = min(Samples.noise_per_row * n, Samples.noise)
        largest_batch = 4 * ANCHORS
        self.noise = rng.standard_normal((self.n_starts + largest_batch, d), np.float32)
        self.noise *= NOISE * spread
        self.losses: list[float] = []

    def _read(self, rows: Array) -> Array:
        if self.whitened is None:
            return read_unit(self.Z, rows) @ self.basis
        return self.whitened[rows]

    def advance(self, supervision: Supervision, steps: int, verbose: bool = False) -> Array:
        """Take so many more steps; return the averaged map, with a column per dimension."""
        for _ in trange(steps, desc="EmbeddingAdapter", unit="step", disable=not verbose):
            rows, objective = supervision.batch(self.temperature, self.rng)
            F = self._read(rows)
            start = self.rng.integers(self.n_starts)
            F += self.noise[start : start + rows.size]
            U, factors = unit_rows(F @ self.adam.values.reshape(self.shape))
            loss, slopes = objective(U)
            self.adam.step(F.T @ through_unit_rows(slopes, U, factors))
            self.losses.append(loss)
        return (self.basis @ self.adam.average.reshape(self.shape)).astype(float)


def blend(learned: Array, share: float, moments: Array, k: int) -> Array:
    """Return a map of `k` rows for the metric that is `share` learned, and the rest identity.

    `moments` is the mean of ``x x^T``. It makes the two equally large, and picks the `k` axes.
    """
    d = len(learned)
    axes, lengths, _ = np.linalg.svd(learned, full_matrices=False)
    variances = lengths**2 / (np.vdot(learned, moments @ learned) + 1e-30)
    rest = np.sqrt(1 - share)
    stretches = np.sqrt(share * variances + rest**2) - rest
    root = rest * np.eye(d) + (axes * stretches) @ axes.T
    if k == d:
        return root
    _, principal_axes = spectrum(root @ moments @ root)
    return principal_axes[:k] @ root
