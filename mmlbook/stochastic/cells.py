"""What the map is learned from: a row of counts per state, or per state and group."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..kernels.dense import distance_factors
from ..kernels.types import Array


@dataclass(frozen=True)
class Cells:
    """Scaled states with their counts. Cells of one state, or of one group, never meet."""

    Z: Array
    counts: Array
    states: Array
    groups: Array | None = None

    def __len__(self) -> int:
        return len(self.Z)

    @property
    def visits(self) -> Array:
        return self.counts.sum(axis=1)

    @property
    def shares(self) -> Array:
        return self.counts / self.counts.sum(axis=1, keepdims=True)

    @property
    def overall(self) -> Array:
        return self.counts.sum(axis=0) / self.counts.sum()

    @property
    def apart(self) -> list[Array]:
        """The labels that keep cells apart, beyond each from itself."""
        if self.groups is None:
            return []
        several = self.groups.min() < self.groups.max()
        return [self.states, self.groups] if several else [self.states]

    @property
    def observations(self) -> float:
        """How many observations there are: at least one a cell, should the weights be tiny."""
        return float(max(self.counts.sum(), len(self)))

    def take(self, rows: Array) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(self.Z[rows], self.counts[rows], self.states[rows], groups)

    def columns(self, used: Array) -> Self:
        return replace(self, Z=self.Z[:, used])

    def spread(self, L: Array) -> float:
        """Return the root mean square length of the states under `L`."""
        return float(np.sqrt(np.average(np.square(self.Z @ L.T).sum(axis=1), weights=self.visits)))

    def deal(self, size: int) -> list[Self]:
        """Deal the cells into hands of at most `size`."""
        n_hands = -(-len(self) // size)
        return [self.take(np.arange(hand, len(self), n_hands)) for hand in range(n_hands)]

    def distances(self, queries: "Cells", L: Array) -> Array:
        """Return squared distances under `L` from the `queries`; infinity where cells are apart."""
        left, right = distance_factors(queries.Z @ L.T, self.Z @ L.T)
        D = left @ right
        np.putmask(D, queries.states[:, None] == self.states, np.inf)
        if self.groups is not None and queries.groups is not None:
            np.putmask(D, queries.groups[:, None] == self.groups, np.inf)
        return D

    def principal(self, L: Array) -> Array:
        """Rotate the rows, which changes no distance, so that the widest spread comes first."""
        points = self.Z @ L.T
        points -= np.average(points, axis=0, weights=self.visits)
        L = np.linalg.eigh((points.T * self.visits) @ points)[1].T[::-1] @ L
        largest = L[np.arange(len(L)), abs(L).argmax(axis=1)]
        return np.where(largest[:, None] < 0, -L, L)
