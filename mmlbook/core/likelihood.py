"""The neighbourhood likelihood on counts (Laidler et al.), shared by the kernel learners.

State l picks another state h with probability ``p_lh``, proportional to ``C_h exp(-D_lh)``, and
predicts ``p_ly = sum_h p_lh q_hy``. The loss is ``-sum_l w_l sum_y q_ly log(p_ly + floor)``,
where C is a state's count, w its share of all counts and q its observed outcome frequencies.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import issparse

from ..kernels.blocks import block_rows, sum_blocks
from ..kernels.pairs import PairList
from ..kernels.search import Index
from ..kernels.softmax import exclude_pairs, likelihood_rows
from ..kernels.types import Array

#: The pairs in one block, and the blocks in one task: about a millisecond's work, which repays
#: handing it to a thread.
_BLOCK = 2**18
_BLOCKS_PER_TASK = 2


class Likelihood:
    """The loss as a function of the map: calling it returns the loss and its gradient.

    It sums over all pairs of states until `use_candidates` is called.

    Parameters
    ----------
    states : array of shape (m, d)
        At least two.
    counts : dense or sparse array of shape (m, n_classes)
        Every row has a positive sum.
    floor : float
        Added to each probability inside the logarithm, since an outcome seen in only one state
        has probability 0. It bounds the loss of any one observation by ``-log(floor)``.
    apart : sequence of arrays of shape (m,)
        Labels, such as the day. States that share one may not pick each other. Only the last
        applies to candidates.
    n_batches : int
        The states are cut, in order, into so many batches, and pick only within their own. It does
        not apply to candidates.
    """

    def __init__(
        self,
        states: Array,
        counts: Any,
        floor: float = 1e-12,
        apart: Sequence[Array] = (),
        n_batches: int = 1,
    ) -> None:
        counts = np.asarray(counts.toarray() if issparse(counts) else counts, float, order="C")
        totals = counts.sum(axis=1)
        self.states = states
        self.floor = float(floor)
        self.apart = apart
        self._targets = counts / totals.sum()
        self._shares = np.ascontiguousarray(counts.T / totals)
        self._offset = np.log(totals.max() / totals)
        self._pairs: PairList | None = None

        m = len(states)
        self._labels = np.array([np.arange(m), *apart])
        self._padded = np.column_stack([states - np.mean(states, axis=0), np.ones(m)])
        self._blocks = []
        for start, stop in pairwise(np.linspace(0, m, n_batches + 1, dtype=int).tolist()):
            height = block_rows(stop - start, _BLOCK)
            for top in range(start, stop, height):
                self._blocks.append((slice(top, min(top + height, stop)), slice(start, stop)))

    def use_candidates(self, maps: Array, k: int, owner: Array | None = None) -> None:
        """From now on sum only over each state's `k` nearest under `maps`: linear in the states.

        With `owner`, `maps` is a stack, and state h is measured by ``maps[owner[h]]``.
        """
        self._pairs = None
        index = Index(self.states, maps, owner)
        n_barred = 1  # The most states that any one may not pick, itself included.
        labels = None
        if len(self.apart):
            labels = self.apart[-1]
            n_barred = np.bincount(labels).max()
        k = min(k, len(self.states) - n_barred)
        _, found = index.nearest(self.states, k, own=True, labels=labels, same=False)
        self.candidates = found.astype(np.uint32)
        self.share_maps(owner, len(maps))

    def share_maps(self, owner: Array | None, n_maps: int) -> None:
        """Keep the candidates, and change which map each state brings."""
        self._pairs = None  # Frees the old list before the new one is built.
        rows = np.arange(len(self.states))[:, None]
        if owner is None:
            self._pairs = PairList(self.states, rows, self.candidates)
        else:
            pair_owner = owner.astype(np.uint32)[self.candidates]
            self._pairs = PairList(self.states, rows, self.candidates, pair_owner, n_maps)

    def slopes(self, maps: Array) -> tuple[float, Array]:
        """Return the loss, and ``W = df/dD`` for each state's candidates."""
        assert self._pairs is not None
        W = self._pairs.distances(maps)
        weighted = self._offset.any()

        def block(a: int, b: int) -> tuple[float]:
            rows = slice(a, b)
            D, candidates = W[rows], self.candidates[rows]
            if weighted:
                D += self._offset[candidates]
            return (self._to_slopes(D, rows, 0, candidates),)

        n, k = W.shape
        (loss,) = sum_blocks(block, n, block_rows(k))
        return loss, W

    def _to_slopes(self, D: Array, rows: slice, first: int, candidates: Array | None) -> float:
        """Overwrite some `rows` of distances with df/dD, and return their loss."""
        lowest = D.min(axis=1, initial=np.inf)
        targets = self._targets[rows]
        return likelihood_rows(D, lowest, targets, self._shares, self.floor, first, candidates)

    def _all_pairs(self, L: Array) -> tuple[float, Array]:
        """Return the loss over all pairs within each batch, and its gradient ``2 L S(W)``.

        A constant in a row of D changes no probability. So the row's own squared length is left
        out of D, and each row of W sums to 0, which leaves S(W) only one product with W.
        """
        X, ones = self._padded[:, :-1], self._padded[:, -1]
        Z = X @ L.T
        left = np.column_stack([-2 * Z, ones])
        right = np.column_stack([Z, np.vecdot(Z, Z) + self._offset])

        def task(a: int, b: int) -> tuple[float, Array]:
            loss, sums = 0.0, np.zeros_like(self._padded)
            for rows, columns in self._blocks[a:b]:
                W = left[rows] @ right[columns].T
                exclude_pairs(W, self._labels, rows.start, columns.start)
                loss += self._to_slopes(W, rows, columns.start, None)
                sums[columns] += W.T @ self._padded[rows]
                del W  # The next block then reuses its memory, which is twice as fast.
            return loss, sums

        loss, sums = sum_blocks(task, len(self._blocks), _BLOCKS_PER_TASK)
        pulls, totals = sums[:, :-1], sums[:, -1:]
        half = (totals * Z - pulls @ L.T).T @ X - Z.T @ pulls
        return loss, 2 * half

    def __call__(self, maps: Array) -> tuple[float, Array]:
        """Return the loss and its gradient, which has the shape of `maps`."""
        if self._pairs is None:
            return self._all_pairs(maps)
        loss, W = self.slopes(maps)
        return loss, self._pairs.gradient(maps, W)
