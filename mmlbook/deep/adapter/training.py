"""Training the adapter, and choosing how far it may move from cosine distance."""

from typing import Any

import numpy as np
from tqdm import trange

from ...core.validation import simplest_good
from ...inputs.streaming import MOST_CELLS, sample
from ...kernels.types import Array
from ..descent import Adam
from ..objectives import through_unit_rows, unit_rows
from .supervision import Classes, Comparisons

#: The shares of the learned metric that are tried. The rest is the identity's.
SHARES = (0.99, 0.9, 0.8, 0.65, 0.5, 0.3, 0.1, 0.0)
_LEAST_SPARED, _MOST_SPARED = 0.03, 0.25
_NOISE = 0.3


def read_unit(Z: Any, rows: Array) -> Array:
    """Return some rows at unit length, in float32."""
    return unit_rows(Z[rows])[0].astype(np.float32)


def whitening(first: Array, second: Array) -> Array:
    """Return a d by d basis that partly whitens the differences of these matched rows.

    Its columns are in order of how well matched rows agree along them. Few pairs whiten little.
    """
    (m, d), differences = first.shape, first - second
    variances, axes = np.linalg.eigh((differences.T @ differences).astype(float))
    relative = np.maximum(variances, 0) / (variances.mean() + 1e-30)
    basis = (axes * (relative + 0.2 + d / m) ** -0.4) @ axes.T
    agreement = basis @ (first.T @ second) @ basis
    basis = basis @ np.linalg.eigh(agreement + agreement.T)[1][:, ::-1]
    basis *= np.sign(basis[abs(basis).argmax(axis=0), np.arange(d)])
    return basis.astype(np.float32)


class Descent:
    """A map of some `rank`, trained in the coordinates of `basis`, from its leading columns."""

    def __init__(
        self, Z: Any, basis: Array, rank: int, temperature: float, rng: np.random.Generator
    ) -> None:
        self.Z, self.basis, self.temperature, self.rng = Z, basis, temperature, rng
        n, d = Z.shape
        self.whitened = read_unit(Z, np.arange(n)) @ basis if n * d <= MOST_CELLS else None
        self.adam = Adam(np.eye(d, rank), rate=0.1 / np.sqrt(d))
        # Noise on the inputs keeps the map from fitting single rows. Batches share one supply.
        spread = np.sqrt(np.mean(self._read(sample(np.arange(n), 1024, rng)) ** 2))
        self.noise = _NOISE * spread * rng.standard_normal((min(4 * n, 2048) + 1024, d), np.float32)
        self.losses: list[float] = []

    def _read(self, rows: Array) -> Array:
        return (
            read_unit(self.Z, rows) @ self.basis if self.whitened is None else self.whitened[rows]
        )

    def advance(self, told: Classes | Comparisons, steps: int, verbose: bool = False) -> Array:
        """Take so many more steps; return the averaged map, with a column per dimension."""
        shape = len(self.basis), -1
        for _ in trange(steps, desc="EmbeddingAdapter", unit="step", disable=not verbose):
            rows, objective = told.batch(self.temperature, self.rng)
            F, start = self._read(rows), self.rng.integers(len(self.noise) - len(rows))
            F += self.noise[start : start + len(rows)]
            U, factors = unit_rows(F @ self.adam.values.reshape(shape))
            loss, slopes = objective(U)
            self.adam.step(F.T @ through_unit_rows(slopes, U, factors))
            self.losses.append(loss)
        return (self.basis @ self.adam.average.reshape(shape)).astype(float)


def blend(learned: Array, share: float, moments: Array, k: int) -> Array:
    """Return a map of `k` rows for the metric that is `share` learned, and the rest identity.

    `moments` is the mean of ``x x^T``. It makes the two equally large, and picks the `k` axes.
    """
    d = len(learned)
    axes, lengths, _ = np.linalg.svd(learned, full_matrices=False)
    variances = lengths**2 / (np.sum(learned * (moments @ learned)) + 1e-30)
    rest = np.sqrt(1 - share)
    root = rest * np.eye(d) + (axes * (np.sqrt(share * variances + rest**2) - rest)) @ axes.T
    return root if k == d else np.linalg.eigh(root @ moments @ root)[1][:, ::-1][:, :k].T @ root


def modest_share(scores: Array, n_classes: int, new_classes: bool) -> int:
    """Return the least of `SHARES` whose held-out `scores`, a row each, are about the best.

    The last of the gain on known classes costs the most on new ones, so a part of it is given up:
    more, the fewer the classes. If the scores are of new classes already, the share is capped
    instead, since two or three held-out classes cannot vouch for all others.
    """
    gains = scores.mean(axis=1) - scores[-1].mean()
    if new_classes:
        modest = np.argmax(np.array(SHARES) <= max(1 - 4 / n_classes, SHARES[-2]))
    else:
        spared = min(_MOST_SPARED, _LEAST_SPARED + 1 / n_classes)
        modest = np.flatnonzero(gains >= (1 - spared) * gains.max())[-1]
    return max(simplest_good(scores), int(modest))
