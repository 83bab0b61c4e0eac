"""Reading a large table a batch at a time, so that it is never copied or loaded whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..core.learner import MetricLearner
from ..inputs.rows import sort_rows
from ..inputs.scaling import Scaling, Training
from ..kernels.blocks import block_rows, map_blocks
from ..kernels.types import Array, Seed

#: The most numbers of a table that are scaled at once.
MOST_CELLS = 2**23


def generator(random_state: Seed) -> np.random.Generator:
    """Return a generator, which unlike a RandomState draws a batch without shuffling all rows."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def sample(rows: Array, size: int, rng: np.random.Generator) -> Array:
    """Return at most `size` of `rows`, in random order."""
    return rows[rng.choice(len(rows), min(size, len(rows)), replace=False)]


@dataclass(frozen=True, eq=False)
class ScaledRows:
    """Stands for ``scaling.apply(X, rows)``, and scales only the rows that are asked for."""

    X: Array
    rows: Array
    scaling: Scaling

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.scaling.columns)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Any) -> Array:
        return self.scaling.apply(self.X, self.rows[chosen])


def subset(Z: Any, rows: Array) -> Any:
    """Return ``Z[rows]``, still unread if `Z` is."""
    return ScaledRows(Z.X, Z.rows[rows], Z.scaling) if isinstance(Z, ScaledRows) else Z[rows]


def starts_a_state(Z: Any) -> Array:
    """Say which sorted rows differ from the one before, by more than rounding."""

    def block(a: int, b: int) -> Array:
        return (abs(np.diff(Z[a : b + 1], axis=0)) > 1e-12).any(axis=1)

    return np.concatenate([[True], *map_blocks(block, len(Z) - 1, 4 * block_rows(Z.shape[1]))])


def _extreme_rows(X: Array, rows: Array) -> Array:
    """Return those of `rows` that hold each column's least and largest value."""

    def extremes(some: Array) -> Array:
        values = X[some]
        return some[np.concatenate([values.argmin(axis=0), values.argmax(axis=0)])]

    found = rows[:0]
    for start in range(0, len(rows), 16_384):
        found = np.unique(extremes(np.concatenate([found, rows[start : start + 16_384]])))
    return found


class Streams(MetricLearner):
    """A learner that takes `ScaledRows` for `Z`. A large table's scaling comes from a sample.

    The sample includes each column's extremes, so that an outlier anywhere is still named.
    """

    def _fit_scaling(self, X: Array, weights: Array | None = None) -> Training:
        if X.size <= MOST_CELLS:
            return super()._fit_scaling(X, weights)
        rows = sort_rows(X, steady=True)[0]
        rows = rows if weights is None else rows[weights[rows] > 0]
        some = rows[:: 1 + len(rows) * X.shape[1] // MOST_CELLS]
        some = np.union1d(some, _extreme_rows(X, rows))
        super()._fit_scaling(X[some], None if weights is None else weights[some])
        Z = ScaledRows(X, rows, self._scaling)
        return Training(Z, Z, rows, None if weights is None else weights[rows])
