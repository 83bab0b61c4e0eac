"""What the adapter learns from, classes or comparisons: batches of it, and a held-out test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...core.constraints import chains, random_partners
from ...core.linalg import class_runs
from ...core.ranking import average_precision_at_r, ranked
from ...inputs.streaming import sample
from ...kernels.types import Array
from .objectives import comparison_loss, contrastive_loss
from .settings import ANCHORS, MOST_CASES, Holdout, Samples

#: Rows to embed, and the loss and its gradient as a function of their unit vectors.
Batch = tuple[Array, Callable[[Array], tuple[float, Array]]]


class Test(NamedTuple):
    """Held-out cases: the `rows` to embed, and each case's `score` given their unit vectors."""

    n_cases: int
    rows: Array
    score: Callable[[Array], Array]


def _n_held_out(units: Array, whole_classes: bool) -> int:
    """Return how many of these classes, or of these rows or pairs, to hold out."""
    if whole_classes:
        return Holdout.tenths_of_classes * len(units) // 10
    return min(MOST_CASES, len(units) // Holdout.one_row_in)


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
        return order, spans, np.flatnonzero(np.diff(spans) > 1)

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
        places = np.unique(self._matches(ANCHORS, rng)).astype(np.int32)
        labels = self.labels[places].astype(np.int32)
        return self.rows[places], lambda U: contrastive_loss(U, labels, places, temperature)

    def split(self, new_classes: bool, rng: np.random.Generator) -> tuple[Self, Test]:
        """Hold out rows, or whole classes. The test is each one's average precision at R."""
        if new_classes:
            classes = np.flatnonzero(np.bincount(self.labels) > 1)
            if len(classes) < Holdout.fewest_classes:
                raise ValueError(
                    "new_classes=True holds out whole classes, so it needs at least four with two "
                    f"rows or more, and y has {len(classes)}."
                )
            count = max(2, _n_held_out(classes, whole_classes=True))
            held = np.isin(self.labels, sample(classes, count, rng))
            others = np.flatnonzero(held)
            pairs = Classes(others, self.labels[held]).matched_pairs(MOST_CASES, rng)
        else:
            _, _, matched = self._runs
            pairs = self._matches(_n_held_out(matched, whole_classes=False), rng)
            held = np.isin(np.arange(len(self)), pairs[:, 0])
            others = np.flatnonzero(~held)
        places = np.union1d(pairs, sample(others, Samples.gallery, rng))
        queries = np.searchsorted(places, pairs[:, 0])
        labels = self.labels[places]
        wanted = labels[queries]
        relevant = np.bincount(labels)[wanted] - 1

        def score(U: Array) -> Array:
            D = -U[queries] @ U.T
            D[np.arange(len(queries)), queries] = np.inf
            found = ranked(D, relevant.max())
            return average_precision_at_r(labels[found] == wanted[:, None], relevant)

        kept = type(self)(self.rows[~held], self.labels[~held])
        return kept, Test(len(queries), self.rows[places], score)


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
    def _one_chain(self) -> bool:
        """Whether one chain links most of the pairs, so that nearness is not transitive."""
        return np.bincount(self._chains).max() > len(self.near) / 2

    @cached_property
    def _groups(self) -> Array:
        """Number the near pairs, with one number for those whose rows all match."""
        return np.arange(len(self.near)) if self._one_chain else self._chains

    @property
    def n_classes(self) -> int:
        return len(np.unique(self._groups))

    @cached_property
    def _relative(self) -> bool:
        """Whether these are triplets in which the nearer row is only nearer, and not a match."""
        return self.aligned and self._one_chain

    def matched_pairs(self, count: int, rng: np.random.Generator) -> Array:
        """Return up to `count` of the near pairs."""
        return sample(self.near, count, rng)

    def batch(self, temperature: float, rng: np.random.Generator) -> Batch:
        """Draw near pairs, which serve as each other's negatives, and a far pair for each."""
        chosen = sample(np.arange(len(self.near)), ANCHORS, rng)
        m = len(chosen)
        rows = self.near[chosen].T.ravel().astype(np.int32)
        labels = np.tile(self._groups[chosen], 2).astype(np.int32)
        if not len(self.far):
            return rows, lambda U: contrastive_loss(U, labels, rows, temperature)
        far = self.far[chosen if self.aligned else rng.integers(len(self.far), size=m)]

        def loss(U: Array) -> tuple[float, Array]:
            value, gradient = comparison_loss(U.reshape(4, m, -1), temperature)
            if not self._relative:
                contrasted, slopes = contrastive_loss(U[: 2 * m], labels, rows, temperature)
                value += contrasted
                gradient[:2] += slopes.reshape(2, m, -1)
            return value, gradient.reshape(U.shape)

        return np.concatenate([rows, far.T.ravel()]), loss

    def split(self, new_classes: bool, rng: np.random.Generator) -> tuple[Self, Test]:
        """Hold out near pairs, or whole groups of them.

        A pair scores the reciprocal of its second row's rank as a neighbour of its first. If
        there are far pairs, half of its score is instead the share of them that it beats.
        """
        units = self._groups if new_classes else np.arange(len(self.near))
        distinct = np.unique(units)
        held = np.isin(units, sample(distinct, _n_held_out(distinct, new_classes), rng))
        held_near = self.near[held]
        held_far: Any = held
        if not self.aligned:
            held_far = rng.random(len(self.far)) < held.mean()
            if new_classes:
                held_far = np.isin(self.far, held_near).any(axis=1)
        cases = sample(np.flatnonzero(held), MOST_CASES, rng)
        near = self.near[cases]
        far = self.far[cases] if self.aligned else sample(self.far[held_far], MOST_CASES, rng)
        _, answers = (held_near if new_classes else self.near).T
        negatives = sample(np.unique(answers), Samples.negatives, rng)
        rows = np.unique(np.concatenate([near, far, negatives], axis=None))
        near, far, negatives = (np.searchsorted(rows, part) for part in (near, far, negatives))

        def score(U: Array) -> Array:
            close, distant = (np.einsum("ij,ij->i", *U[pairs.T]) for pairs in (near, far))
            ahead = U[near[:, 0]] @ U[negatives].T > close[:, None]
            ahead &= (negatives != near[:, :, None]).all(axis=1)
            scores = 1 / (1 + ahead.sum(axis=1))
            if not len(far):
                return scores
            won = close > distant if self.aligned else (close[:, None] > distant).mean(axis=1)
            return 1.0 * won if self._relative else (scores + won) / 2

        kept = type(self)(self.near[~held], self.far[~held_far], self.aligned)
        return kept, Test(len(cases), rows, score)
