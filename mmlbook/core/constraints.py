"""Pair, triplet and quadruplet constraints in one form."""

from functools import cached_property
from typing import Self

import numpy as np

from ..kernels.pairs import PairList
from .inputs import distinct_rows
from .neighbours import class_neighbours
from .types import Array


class Constraints:
    """Constraints on the rows of `X`, each a signed sum of one or two squared distances.

    The margin of constraint t is ``offsets[t] - sum_a signs[t, a] D(ends[t, a])``. Above 1 it is
    met with room to spare, and below -1 it is violated.

    Attributes
    ----------
    X : array of shape (n, d)
    ends : int array of shape (m, 1 or 2, 2)
    signs : array of shape (m, 1 or 2)
        +1 for a distance that should be short, -1 for one that should be long.
    offsets : array of shape (m,)
    holders : int array of shape (m, 1 or 2)
        The rows that each constraint belongs to when they choose a metric.
    """

    def __init__(self, X: Array, ends: Array, signs: Array, offsets: Array, holders: Array) -> None:
        state = distinct_rows(X)[1]
        keep = (ends >= 0).all(axis=(1, 2)) & (state[ends[..., 0]] != state[ends[..., 1]]).any(1)
        self.X, self.ends, self.signs = X, ends[keep], signs[keep]
        self.offsets, self.holders = offsets[keep], holders[keep]

    @classmethod
    def from_pairs(cls, X: Array, pairs: Array, same: Array, gamma: float = 2.0) -> Self:
        """Ask for matched pairs nearer, and mismatched ones farther, than squared distance `gamma`.

        Both ends hold the pair. A pair of equal points is skipped.
        """
        q = np.where(same, 1.0, -1.0)
        return cls(X, pairs[:, None], q[:, None], q * gamma, pairs)

    @classmethod
    def from_labels(
        cls, X: Array, y: Array, k1: int = 3, k2: int = 3, kind: str = "pairs", gamma: float = 2.0
    ) -> Self:
        """Build constraints from each row's `k1` nearest friends and `k2` nearest rivals.

        A friend is of the row's own class and a rival of another; `y` holds integers.

        - ``"pairs"``: each friend is nearer than `gamma`, and each rival farther.
        - ``"triplets"``: each friend is nearer than each rival, by ``gamma / 2``.
        - ``"quadruplets"``: each friend is nearer, by as much, than each rival is to its own
          nearest rival.
        """
        friends, rivals = class_neighbours(X, y, k1, k2)
        row = np.arange(len(X))[:, None]
        if kind == "pairs":
            ends = np.stack(np.broadcast_arrays(row, np.hstack([friends, rivals])), axis=-1)
            ends = ends.reshape(-1, 1, 2)
            q = np.tile(np.repeat([1.0, -1.0], [k1, k2]), len(X))
            return cls(X, ends, q[:, None], q * gamma, ends[:, 0, :1])
        far = row if kind == "triplets" else rivals[rivals, 0]
        columns = row[:, None], friends[:, :, None], far[:, None], rivals[:, None]
        ends = np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, 2, 2)
        signs = np.tile([1.0, -1.0], (len(ends), 1))
        return cls(X, ends, signs, np.full(len(ends), -gamma / 2), ends[:, 0, :1])

    def __len__(self) -> int:
        return len(self.ends)

    @cached_property
    def _pairs(self) -> PairList:
        return PairList(self.X, self.ends[..., 0], self.ends[..., 1])

    @cached_property
    def by_holder(self) -> tuple[Array, Array]:
        """``(starts, held)``: row p holds the constraints ``held[starts[p]:starts[p + 1]]``."""
        rows = self.holders.ravel()
        starts = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=len(self.X)))])
        return starts, np.argsort(rows, kind="stable") // self.holders.shape[1]

    def differences(self, which: Array | slice = slice(None)) -> Array:
        """Return the vectors v of the chosen constraints, of shape (m, 1 or 2, d)."""
        return self.X[self.ends[which, :, 0]] - self.X[self.ends[which, :, 1]]

    def signed_lengths(self, L: Array) -> Array:
        """Return every constraint's signed sum of squared distances under the map `L`."""
        return np.einsum("ta,ta->t", self.signs, self._pairs.distances(L))

    def margins(self, L: Array) -> Array:
        """Return every constraint's margin under the map `L`."""
        return self.offsets - self.signed_lengths(L)

    def scatter(self, weights: Array) -> Array:
        """Return the weighted sum of the constraints' signed scatter matrices."""
        return self._pairs.scatter(weights[:, None] * self.signs)
