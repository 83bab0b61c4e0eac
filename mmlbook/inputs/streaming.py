"""Reading a large table a batch at a time, so that it is never copied or loaded whole."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from ..kernels.types import Array, Seed
from .scaling import Scaling

#: The most numbers of a table that are scaled at once.
MOST_CELLS = 2**23


def generator(random_state: Seed) -> np.random.Generator:
    """Return a generator, which unlike a RandomState draws a batch without shuffling all rows."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


def sample(rows: Array, size: int, rng: np.random.Generator) -> Array:
    """Return at most `size` of `rows`, in random order."""
    return rng.choice(rows, min(size, len(rows)), replace=False)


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

    def take(self, rows: Array, axis: int = 0) -> "ScaledRows":
        """Return these rows, still unread."""
        return ScaledRows(self.X, self.rows[rows], self.scaling)


def _extreme_rows(X: Array, rows: Array) -> Array:
    """Return those of `rows` that hold each column's least and largest value."""
    found = rows[:0]
    for start in range(0, len(rows), 16_384):
        some = np.append(found, rows[start : start + 16_384])
        values = X[some]
        extremes = [values.argmin(axis=0), values.argmax(axis=0)]
        found = np.unique(some.take(extremes))
    return found


def scaling_rows(X: Array, rows: Array) -> Array:
    """Return a sample of `rows` to fit a scaling on. It has each column's extremes in it."""
    stride = 1 + len(rows) * X.shape[1] // MOST_CELLS
    return np.union1d(rows[::stride], _extreme_rows(X, rows))
