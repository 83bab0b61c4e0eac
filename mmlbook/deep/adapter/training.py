"""Training the adapter, and choosing how far it may move from cosine distance."""

from typing import Any

import numpy as np
from tqdm import trange

from ...core.validation import simplest_good
from ...inputs.streaming import MOST_CELLS, sample
from ...kernels.types import Array
from ..descent import Adam
from .objectives import through_unit_rows, unit_rows
from .settings import (
    ANCHORS,
    LEAST_GIVEN_UP,
    MOST_GIVEN_UP,
    NOISE,
    SHARES,
    Holdout,
    Samples,
    Schedule,
)
from .supervision import Classes, Comparisons


def unit(X: Array) -> Array:
    """Return the rows at unit length."""
    U, _ = unit_rows(X)
    return U


def read_unit(Z: Any, rows: Array) -> Array:
    """Return some rows at unit length, in float32."""
    return unit(Z[rows]).astype(np.float32)


def _eigenvectors(A: Array) -> Array:
    """Return those of a symmetric matrix as columns, from the largest eigenvalue down."""
    _, vectors = np.linalg.eigh(A)
    return vectors[:, ::-1]


def whitening(first: Array, second: Array) -> Array:
    """Return a d by d basis that partly whitens the differences of these matched rows.

    Its columns are in order of how well matched rows agree along them. Few pairs whiten little.
    """
    m, d = first.shape
    differences = first - second
    variances, axes = np.linalg.eigh((differences.T @ differences).astype(float))
    relative = np.maximum(variances, 0) / (variances.mean() + 1e-30)
    basis = (axes * (relative + Schedule.ridge + d / m) ** Schedule.power) @ axes.T
    agreement = basis @ (first.T @ second) @ basis
    basis = basis @ _eigenvectors(agreement + agreement.T)
    basis *= np.sign(basis[abs(basis).argmax(axis=0), np.arange(d)])
    return basis.astype(np.float32)


class Descent:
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
        n_starts = min(Samples.noise_per_row * n, Samples.noise)
        largest_batch = 4 * ANCHORS
        self.noise = NOISE * spread * rng.standard_normal((n_starts + largest_batch, d), np.float32)
        self.losses: list[float] = []

    def _read(self, rows: Array) -> Array:
        if self.whitened is None:
            return read_unit(self.Z, rows) @ self.basis
        return self.whitened[rows]

    def advance(
        self, supervision: Classes | Comparisons, steps: int, verbose: bool = False
    ) -> Array:
        """Take so many more steps; return the averaged map, with a column per dimension."""
        for _ in trange(steps, desc="EmbeddingAdapter", unit="step", disable=not verbose):
            rows, objective = supervision.batch(self.temperature, self.rng)
            F = self._read(rows)
            start = self.rng.integers(len(self.noise) - len(rows))
            F += self.noise[start : start + len(rows)]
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
    variances = lengths**2 / (np.sum(learned * (moments @ learned)) + 1e-30)
    rest = np.sqrt(1 - share)
    stretches = np.sqrt(share * variances + rest**2) - rest
    root = rest * np.eye(d) + (axes * stretches) @ axes.T
    if k == d:
        return root
    return _eigenvectors(root @ moments @ root)[:, :k].T @ root


def choose_share(scores: Array, n_classes: int, new_classes: bool) -> int:
    """Return the least of `SHARES` whose held-out `scores`, a row each, are about the best.

    The last of the gain on known classes costs the most on new ones, so a part of it is given up:
    more, the fewer the classes. If the scores are of new classes already, the share is capped
    instead, since two or three held-out classes say little about all the others.
    """
    if new_classes:
        cap = max(1 - Holdout.fewest_classes / n_classes, SHARES[-2])
        cautious = np.argmax(np.array(SHARES) <= cap)
    else:
        gains = scores.mean(axis=1) - scores[-1].mean()
        given_up = min(MOST_GIVEN_UP, LEAST_GIVEN_UP + 1 / n_classes)
        cautious = np.flatnonzero(gains >= (1 - given_up) * gains.max())[-1]
    return max(simplest_good(scores), int(cautious))
