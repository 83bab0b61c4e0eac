"""What a map is learned from: a *point* for each state, or for each state and group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..inputs.parameters import require_memory
from ..kernels.types import Array
from .groups import MOST_GROUPS, merge_groups, positions, stretches
from .observations import Observations
from .targets import class_order, numeric_targets

#: The variance of a number's mean among its targets, beside 1 for all its thresholds.
_MEAN_VARIANCE = 0.35
_PER_POINT = "targets", "mass", "visits", "evidence", "states", "groups", "positions"


@dataclass(frozen=True, eq=False)
class Sample:
    """Points with their outcomes. Two of one state, or of one group, never vouch for each other."""

    #: The scaled features: an array, or something that gives one for any row numbers.
    Z: Any
    #: Each class's share, or for a number the chance of at most each threshold, and then the mean.
    targets: Array
    #: What a number's targets are multiplied by in a squared error; None for classes.
    scales: Array | None
    #: A point's weight, and its visits. Both are damped if its state is very common.
    mass: Array
    visits: Array
    #: Its visits in full.
    evidence: Array
    states: Array
    #: Without groups, each state is a group of its own.
    groups: Array
    #: From 0 to 1. Equal ranges make folds, which hold whole groups and a share of every stratum.
    positions: Array
    #: The mean number of points in one of the user's groups; 1 without groups.
    group_size: float = 1.0
    grouped: bool = False
    #: The user's column that each feature comes from.
    sources: Any = None

    @classmethod
    def of(cls, seen: Observations, n_bins: int, damped: bool, rng: np.random.Generator) -> Self:
        """Gather the observations into points. Their `Z` is left to the caller."""
        order = None if seen.numeric else class_order(seen)
        groups: Any = seen.groups
        classes = None
        if np.ptp(groups) == 0:
            tallied = (
                seen.counts.max() > 1 and (np.diff(seen.state) >= 0).all()
            )  # In no time order.
            groups = (
                None if tallied else stretches(seen.states, seen.state, seen.level, seen.numeric)
            )
        else:  # Rows that were given no group are cut into stretches.
            runs = np.arange(len(groups)) * MOST_GROUPS // len(groups) - MOST_GROUPS
            groups = np.where(groups < 0, runs, groups)
            if order is not None:
                classes = np.argsort(order)[np.sort(order).searchsorted(seen.level)]
        merged = 0 if groups is None else merge_groups(groups, classes)
        keys, owner = np.unique(seen.state * MOST_GROUPS + merged, return_inverse=True)
        states, blocks = np.divmod(keys, MOST_GROUPS)
        table = seen.table(owner)
        mass, width = table.sum(axis=1), n_bins if order is None else len(order)
        what = f"A table of {len(mass):,} states by {width:,} outcomes"
        require_memory(3.0 * width * max(len(mass), 10_000), what, "Use fewer, or EmbeddingAdapter")
        table.data /= np.repeat(mass, np.diff(table.indptr))
        if order is None:
            outcomes = numeric_targets(seen, n_bins)
            targets = table.astype(outcomes.dtype) @ outcomes
            strata = np.round(targets[:, :-1].sum(axis=1)).astype(np.int64)
        else:
            targets = table[:, order].toarray()
            strata = (targets / np.sqrt(mass @ targets)).argmax(axis=1)
        damping, evidence = seen.damping()[states] if damped else 1.0, seen.evidence(owner)
        about = mass * damping, evidence * damping, evidence, states
        scales = None if order is not None else _scales(targets, about[0])
        if groups is not None:
            size = max(len(keys) / len(np.unique(groups)), 1.0)
            return cls(
                None, targets, scales, *about, blocks, blocks / (blocks.max() + 1), size, True
            )
        shuffled = rng.permutation(len(keys))
        places = positions(strata[shuffled])[np.argsort(shuffled)]
        return cls(None, targets, scales, *about, states, places)

    def __len__(self) -> int:
        return len(self.mass)

    @cached_property
    def overall(self) -> Array:
        """The mean of the targets."""
        return self.mass @ self.targets / self.mass.sum()

    @cached_property
    def rarity(self) -> Array:
        """Each point's squared distance from the overall outcome, with a mean of 1."""
        scales = 1.0 if self.scales is None else self.scales
        squares = np.square((self.targets - self.overall) * scales).sum(axis=1)
        return squares / (np.average(squares, weights=self.mass) or 1.0)

    @property
    def scaled_targets(self) -> Array:
        """The targets, in the units of the squared error."""
        return self.targets if self.scales is None else self.targets * self.scales

    @property
    def events(self) -> Array:
        """The targets that are chances."""
        return self.targets if self.scales is None else self.targets[:, :-1]

    @property
    def counts(self) -> Array:
        """The mass of each class, or of each bin of a number."""
        shares = self.events if self.scales is None else np.diff(self.events, prepend=0, append=1)
        return self.mass[:, None] * np.maximum(shares, 0)

    @property
    def rivals(self) -> Array:
        """Labels that differ between points that may vouch for each other in a loss."""
        return self.groups if np.ptp(self.groups) else self.states

    def folds(self, n_folds: int) -> Array:
        """Return each point's fold."""
        return (self.positions * n_folds + 1e-9).astype(np.int64)

    def take(self, rows: Array, mass: Array | None = None) -> Self:
        """Return these points, with another `mass` if they stand for others too."""
        fields: Any = {name: vars(self)[name][rows] for name in _PER_POINT}
        return replace(
            self, Z=self.Z.take(rows, axis=0), **fields | ({} if mass is None else {"mass": mass})
        )

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Yield, without end, about `size` points in random order, and the mass they stand for.

        Half of a point's chance to be drawn follows its mass alone, and half also its `rarity`.
        So every batch sees the rare outcomes.
        """
        chances = self.mass * (1 + self.rarity)
        for _ in range(8):  # What a certain point cannot use goes to the others.
            chances = np.minimum(chances * size / chances.sum(), 1)
        chances = np.ones(len(self)) if size >= len(self) else chances
        while True:
            order = rng.permutation(len(self))
            ends = np.cumsum(chances[order])
            for start in rng.random(max(8, len(self) // size)):
                rows = rng.permutation(order[ends.searchsorted(np.arange(start, ends[-1]))])
                yield rows, self.mass[rows] / chances[rows]

    def draw(self, size: int, rng: np.random.Generator) -> Self:
        """Return about `size` points that stand for all, or all if there are no more."""
        return self if size >= len(self) else self.take(*next(self.batches(size, rng)))


def _scales(targets: Array, mass: Array) -> Array:
    """Return a factor for each of a number's targets. A rare event gets a larger one."""
    overall = mass @ targets / mass.sum()
    variances = np.maximum(overall * (1 - overall), 1e-12)
    spread = np.average(np.square(targets[:, -1] - overall[-1]), weights=mass)
    squares = variances**-0.5 / max(np.sqrt(variances[:-1]).sum(), 1e-3)
    squares[-1] = _MEAN_VARIANCE / max(spread, 1e-12)
    return np.sqrt(squares)
