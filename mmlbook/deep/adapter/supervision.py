"""What the adapter learns from. Classes, pairs and triplets all become near and far pairs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...core.constraints import chains, random_partners
from ...core.linalg import class_runs
from ...core.validation import holdouts
from ...inputs.streaming import sample
from ...kernels.types import Array
from .objectives import comparison_loss, contrastive_loss
from .settings import ANCHORS, MOST_CASES, Holdout

#: Rows to embed, and the loss and its gradient as a function of their unit vectors.
Batch = tuple[Array, Callable[[Array], tuple[float, Array]]]


@dataclass(frozen=True, eq=False)
class Supervision:
    """Pairs (query, answer) that should be `near`, and any pairs that should be `far`."""

    near: Array
    far: Array
    #: A number for each row of the data. A query matches every row that has its answer's.
    labels: Array
    #: How many rows make one pass over the data.
    n_rows: int
    #: Whether near pair i is compared with far pair i only, as in a triplet.
    aligned: bool = False
    #: Whether these are triplets in which the nearer row is only nearer, and not a match.
    relative: bool = False

    @classmethod
    def from_pairs(cls, near: Array, far: Array, aligned: bool) -> Self:
        """Take the rows that a chain of near pairs links for a class.

        If one chain links most of the pairs, nearness is not transitive, and each row is a class.
        """
        n = near.max() + 1
        labels = chains(near, n)
        queries, _ = near.T
        one_chain = np.bincount(labels[queries]).max() > len(near) / 2
        labels = np.arange(n) if one_chain else labels
        return cls(near, far, labels, near.size, aligned, relative=aligned and one_chain)

    def classes(self, near: Array) -> Array:
        """Return the class of each of these pairs."""
        return self.labels[near[:, 1]]

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return up to `count` near pairs and, if there are any far pairs, one for each."""
        chosen = sample(np.arange(len(self.near)), count, rng)
        near = self.near[chosen]
        if not self.far.size:
            return near, self.far
        if not self.aligned:
            chosen = rng.integers(len(self.far), size=len(near))
        return near, self.far[chosen]

    def batch(self, temperature: float, rng: np.random.Generator) -> Batch:
        """Draw near pairs, which serve as each other's negatives, and a far pair for each."""
        near, far = self.draw(ANCHORS, rng)
        rows = near.T.astype(np.int32).ravel()
        labels = np.tile(self.classes(near), 2).astype(np.int32)
        if not far.size:
            return rows, lambda U: contrastive_loss(U, labels, rows, temperature)

        def loss(U: Array) -> tuple[float, Array]:
            value, gradient = comparison_loss(U, temperature)
            if not self.relative:
                contrasted, slopes = contrastive_loss(U[: rows.size], labels, rows, temperature)
                value += contrasted
                gradient[: rows.size] += slopes
            return value, gradient

        return np.append(rows, far.T), loss

    def split(self, new_classes: bool, rng: np.random.Generator) -> tuple[Self, Self]:
        """Hold out queries, or whole classes; return the pairs without those rows, and theirs."""
        queries, _ = self.near.T
        units = self.classes(self.near) if new_classes else queries
        distinct = np.unique(units)
        n_folds = Holdout.folds_of_classes if new_classes else Holdout.folds_of_queries
        (_, fold), *_ = holdouts(np.zeros_like(distinct), n_folds, int(rng.integers(2**31)))
        held = np.isin(units, sample(distinct[fold], MOST_CASES, rng))
        held_queries = queries[held]

        def has_held_query(pairs: Array) -> Any:
            return np.isin(pairs, held_queries).any(axis=1)

        kept = ~has_held_query(self.near)
        kept_far, held_far = kept, held
        if not self.aligned:
            held_far = has_held_query(self.far)
            kept_far = ~held_far
        return self._subset(kept, kept_far), self._subset(held, held_far)

    def _subset(self, of_near: Array, of_far: Array) -> Self:
        return replace(self, near=self.near[of_near], far=self.far[of_far])


class Classes(Supervision):
    """Pairs made from class labels. Each batch pairs its rows afresh."""

    @classmethod
    def from_labels(cls, y: Array, rng: np.random.Generator) -> Self:
        """Put each class in a ring, in random order, and pair each row with the next."""
        n = len(y)
        shuffled = rng.permutation(n)
        order, runs = class_runs(y[shuffled])
        places = np.flatnonzero(np.diff(runs) > 1)
        following = random_partners(runs, places, draws=np.zeros_like(places))
        near = shuffled[order][np.column_stack([places, following])]
        return cls(near, near[:0], y, n)

    @cached_property
    def _members(self) -> tuple[Array, Array]:
        """The rows in order of class, and each one's class as (start, stop)."""
        rows = np.unique(self.near).astype(np.int32)
        order, runs = class_runs(self.labels[rows])
        return rows[order], runs

    def batch(self, temperature: float, rng: np.random.Generator) -> Batch:
        """Draw rows in pairs, so that each has a match however small its class."""
        members, runs = self._members
        anchors = sample(np.arange(members.size), ANCHORS, rng)
        mates = random_partners(runs, anchors, rng.random(anchors.size))
        rows = members[np.union1d(anchors, mates)]
        labels = self.labels[rows].astype(np.int32)
        return rows, lambda U: contrastive_loss(U, labels, rows, temperature)
