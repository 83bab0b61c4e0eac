"""What the adapter is told, as classes or as comparisons: batches of it, and a held-out test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ...core.constraints import chains, random_partners
from ...core.linalg import class_runs
from ...core.ranking import average_precision_at_r, ranked
from ...inputs.streaming import sample
from ...kernels.types import Array
from ..objectives import comparison_loss, contrastive_loss

#: Rows to embed, and the loss and its gradient as a function of their unit vectors.
Batch = tuple[Array, Callable[[Array], tuple[float, Array]]]
#: Rows to embed, and a score for each held-out case as a function of their unit vectors.
Test = tuple[Array, Callable[[Array], Array]]

_ANCHORS = 256
_CASES = 600


@dataclass(frozen=True, eq=False)
class Classes:
    """Some `rows`, which match where their `labels` are equal."""

    rows: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.labels))

    @cached_property
    def _runs(self) -> tuple[Array, Array, Array]:
        order, spans = class_runs(self.labels)
        return order, spans, np.flatnonzero(spans[:, 1] - spans[:, 0] > 1)

    def _matches(self, count: int, rng: np.random.Generator) -> Array:
        """Return up to `count` places in `rows`, each beside another of its class."""
        order, spans, matched = self._runs
        anchors = sample(matched, count, rng)
        mates = random_partners(spans, anchors, rng.random(len(anchors)))
        return order[np.column_stack([anchors, mates])]

    def matched_pairs(self, count: int, rng: np.random.Generator) -> Array:
        """Return up to `count` pairs of rows that match."""
        return self.rows[self._matches(count, rng)]

    def batch(self, temperature: float, rng: np.random.Generator) -> Batch:
        """Draw rows in pairs, so that each has a match however small its class."""
        places = np.unique(self._matches(_ANCHORS, rng)).astype(np.int32)
        labels = self.labels[places].astype(np.int32)
        return self.rows[places], lambda U: contrastive_loss(U, labels, places, temperature)

    def split(self, new_classes: bool, rng: np.random.Generator) -> tuple[Self, Test]:
        """Hold out rows, or whole classes. The test is each one's average precision at R."""
        if new_classes:
            classes = np.flatnonzero(np.bincount(self.labels) > 1)
            if len(classes) < 4:
                raise ValueError(
                    "new_classes=True holds out whole classes, so it needs at least four with two "
                    f"rows or more, and y has {len(classes)}."
                )
            held = np.isin(self.labels, sample(classes, max(2, 3 * len(classes) // 10), rng))
            pairs = Classes(np.flatnonzero(held), self.labels[held]).matched_pairs(_CASES, rng)
            others = np.flatnonzero(held)
        else:
            pairs = self._matches(min(_CASES, len(self._runs[2]) // 5), rng)
            held = np.isin(np.arange(len(self)), pairs[:, 0])
            others = np.flatnonzero(~held)
        places = np.union1d(pairs, sample(others, 3000, rng))
        queries, labels = np.searchsorted(places, pairs[:, 0]), self.labels[places]
        relevant = np.bincount(labels)[labels[queries]] - 1

        def test(U: Array) -> Array:
            if not len(queries):
                return np.empty(0)
            D = -U[queries] @ U.T
            D[np.arange(len(queries)), queries] = np.inf
            found = ranked(D, relevant.max())
            return average_precision_at_r(labels[found] == labels[queries, None], relevant)

        return type(self)(self.rows[~held], self.labels[~held]), (self.rows[places], test)


@dataclass(frozen=True, eq=False)
class Comparisons:
    """Pairs of rows that should be `near`, and pairs, perhaps none, that should be `far`."""

    near: Array
    far: Array
    #: Whether near pair i is compared with far pair i only, as in a triplet.
    aligned: bool

    def __len__(self) -> int:
        return 2 * len(self.near)

    @cached_property
    def _chains(self) -> Array:
        """Number the near pairs, with one number for those that a chain of others links."""
        return chains(self.near, self.near.max() + 1)[self.near[:, 0]]

    @cached_property
    def _families(self) -> Array:
        """Number the pairs that match. If one chain links most, nearness is not transitive."""
        m = len(self.near)
        return self._chains if np.bincount(self._chains).max() <= m / 2 else np.arange(m)

    @property
    def n_classes(self) -> int:
        return len(np.unique(self._families))

    @cached_property
    def _relative(self) -> bool:
        """Whether these are triplets in which the nearer row is only nearer, and not a match."""
        return self.aligned and np.bincount(self._chains).max() > len(self.near) / 2

    def matched_pairs(self, count: int, rng: np.random.Generator) -> Array:
        """Return up to `count` of the near pairs."""
        return sample(self.near, count, rng)

    def batch(self, temperature: float, rng: np.random.Generator) -> Batch:
        """Draw near pairs, which are each other's rivals, and a far pair to compare with each."""
        chosen = sample(np.arange(len(self.near)), _ANCHORS, rng)
        m, rows = len(chosen), self.near[chosen].T.ravel().astype(np.int32)
        labels = np.tile(self._families[chosen], 2).astype(np.int32)
        if not len(self.far):
            return rows, lambda U: contrastive_loss(U, labels, rows, temperature)
        far = self.far[chosen if self.aligned else rng.integers(len(self.far), size=m)]

        def loss(U: Array) -> tuple[float, Array]:
            compared, gradient = comparison_loss(U.reshape(4, m, -1), temperature)
            if self._relative:
                return compared, gradient.reshape(U.shape)
            contrasted, slopes = contrastive_loss(U[: 2 * m], labels, rows, temperature)
            gradient[:2] += slopes.reshape(2, m, -1)
            return compared + contrasted, gradient.reshape(U.shape)

        return np.concatenate([rows, far.T.ravel()]), loss

    def split(self, new_classes: bool, rng: np.random.Generator) -> tuple[Self, Test]:
        """Hold out near pairs, or whole families of them.

        A pair scores the reciprocal of its second row's rank as a neighbour of its first. If
        there are far pairs, half of its score is instead the share of them that it beats.
        """
        units = self._families if new_classes else np.arange(len(self.near))
        distinct = np.unique(units)
        count = 3 * len(distinct) // 10 if new_classes else min(_CASES, len(distinct) // 5)
        held = np.isin(units, sample(distinct, count, rng))
        held_far = held if self.aligned else rng.random(len(self.far)) < held.mean()
        if new_classes and not self.aligned:
            held_far = np.isin(self.far, self.near[held]).any(axis=1)
        cases = sample(np.flatnonzero(held), _CASES, rng)
        far = self.far[cases] if self.aligned else sample(self.far[held_far], _CASES, rng)
        rivals = sample(np.unique(self.near[held if new_classes else slice(None), 1]), 2000, rng)
        rows = np.unique(np.concatenate([self.near[cases].ravel(), far.ravel(), rivals]))
        near, far, rivals = (
            np.searchsorted(rows, part) for part in (self.near[cases], far, rivals)
        )

        def test(U: Array) -> Array:
            close, distant = (np.einsum("ij,ij->i", *U[pairs.T]) for pairs in (near, far))
            ahead = U[near[:, 0]] @ U[rivals].T > close[:, None]
            ahead &= (rivals != near[:, :1]) & (rivals != near[:, 1:])
            scores = 1 / (1 + ahead.sum(axis=1))
            if not len(far):
                return scores
            won = close > distant if self.aligned else (close[:, None] > distant).mean(axis=1)
            return 1.0 * won if self._relative else (scores + won) / 2

        return type(self)(self.near[~held], self.far[~held_far], self.aligned), (rows, test)
