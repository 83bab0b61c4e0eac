"""What a map is learned from: a *point* for each state, or for each state and block."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from ..inputs.parameters import require_memory
from ..kernels.types import Array
from . import tuned
from .groups import blocks_of_groups, consecutive_blocks, interleave
from .observations import TINY, Observations
from .series import stretches
from .targets import capped_shares, class_numbers, numeric_targets, target_scales, weighted_mean

_PER_POINT = "ids", "targets", "mass", "visits", "evidence", "states", "copies", "groups"
#: The most points that are cut into folds. More are represented by a draw of this many.
MOST_POINTS = 2**17
#: The fewest batches that are drawn from one shuffle of the points.
_BATCHES_PER_SHUFFLE = 8
#: One held-out rare outcome is as informative as this many points with common outcomes.
_POINTS_PER_RARE = 8
#: A fit holds this many tables of classes at once. Each has a row for every point, or for every
#: held-out point and batch, which are about this many.
_TABLES = 3.0
_FEWEST_TABLE_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Sample:
    """Points with their outcomes. Two that share `copies` or `groups` never forecast each other."""

    #: Each point's number in the whole sample, and the number of each observation's point.
    ids: Array
    point_of_row: Array
    #: Each class's share, or for a number the chance of at most each threshold, and then the mean.
    targets: Array
    #: What a number's targets are multiplied by in a squared error; None for classes.
    scales: Array | None
    #: A point's weight, and its visits. Both are damped if its state is very common.
    mass: Array
    visits: Array
    #: Its visits, undamped, and its state.
    evidence: Array
    states: Array
    #: A label that a state shares only with its near copies.
    copies: Array
    #: Its block if the sample is `grouped`, and otherwise its state.
    groups: Array
    grouped: bool
    #: For each of `ids`, a whole number. A range of these holds whole blocks, and a share
    #: of every kind of outcome.
    positions: Array
    #: The scaled features: an array, or something that gives one for any row numbers.
    Z: Any = None
    #: The user's column that each feature comes from.
    sources: Any = None

    def __len__(self) -> int:
        return len(self.mass)

    @property
    def numeric(self) -> bool:
        """Whether the outcomes are numbers."""
        return self.scales is not None

    @cached_property
    def overall(self) -> Array:
        """The mean of the targets."""
        return weighted_mean(self.targets, self.mass)

    @cached_property
    def rarity(self) -> Array:
        """Each point's squared distance from the overall outcome, with a mean of 1."""
        factors = None if self.scales is None else self.scales**2
        (squares,) = cdist([self.overall], self.targets, "sqeuclidean", w=factors)
        return squares / (np.average(squares, weights=self.mass) or 1.0)

    @property
    def scaled_targets(self) -> Array:
        """The targets, in the units of the squared error."""
        return self.targets if self.scales is None else self.targets * self.scales

    @property
    def means(self) -> Array:
        """What a linear model is fitted to: each class's share, or a number's mean."""
        return self.targets[:, -1:] if self.numeric else self.targets

    @property
    def events(self) -> Array:
        """The targets that are chances."""
        return self.targets[:, :-1] if self.numeric else self.targets

    @property
    def counts(self) -> Array:
        """The mass of each class, or of each bin of a number."""
        shares = np.diff(self.events, prepend=0, append=1) if self.numeric else self.events
        return self.mass[:, None] * np.maximum(shares, 0)

    @property
    def exclusions(self) -> Array:
        """Labels that must differ for one point to be another's neighbour in a training loss."""
        return self.groups if np.ptp(self.groups) else self.copies

    def fold_numbers(self, n_folds: int = tuned.FOLDS) -> Array:
        """Return each point's fold."""
        return self.positions[self.ids] * n_folds // (self.positions.max() + 1)

    def take(self, rows: Array) -> Self:
        """Return these points."""
        fields: Any = {name: getattr(self, name)[rows] for name in _PER_POINT}
        return replace(self, Z=self.Z.take(rows, axis=0), **fields)

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array]]:
        """Yield, without end, about `size` points in random order, and the mass they stand for.

        Half of a point's chance to be drawn follows its mass alone, and half also its `rarity`.
        So every batch has the rare outcomes.
        """
        n_points = len(self)
        chances = capped_shares(self.mass * (1 + self.rarity), size)
        stands_for = self.mass / chances
        while True:
            order = rng.permutation(n_points)
            ends = np.cumsum(chances[order])
            for start in rng.random(max(_BATCHES_PER_SHUFFLE, n_points // size)):
                rows = order[ends.searchsorted(np.arange(start, ends[-1]))]
                yield rows, stands_for[rows]

    def draw(self, size: int, rng: np.random.Generator) -> Self:
        """Return about `size` points that stand for all, or all if there are no more."""
        if size >= len(self):
            return self
        rows, mass = next(self.batches(size, rng))
        return replace(self.take(rows), mass=mass)


class Fold(NamedTuple):
    """The points that one map is trained on, and those that are held out to score it."""

    train: Sample
    held: Sample


def split(sample: Sample, rng: np.random.Generator) -> list[Fold]:
    """Return the folds of a sample. With a time, the first holds out the latest rows."""
    sample = sample.draw(MOST_POINTS, rng)
    numbers = sample.fold_numbers()
    folds = []
    for number in np.unique(numbers)[::-1]:
        is_held = numbers == number
        train = sample.take(np.flatnonzero(~is_held))
        folds.append(Fold(train or sample, sample.take(np.flatnonzero(is_held))))
    return folds


def enough_folds(folds: list[Fold], n_points: float) -> list[Fold]:
    """Return the first folds that hold out so many points, and an eighth as many rare outcomes.

    Of grouped points, at least half of the folds are taken.
    """
    held = folds[0].held
    rarity = held.mass * held.rarity
    n_rare = rarity.sum() ** 2 / (rarity @ (rarity / held.visits) + TINY)
    wanted = n_points / min(len(held), _POINTS_PER_RARE * n_rare + TINY)
    return folds[: max(ceil(wanted), 1 + held.grouped)]


def _blocks(
    seen: Observations, classes: Array, copies: Array, times: Array | None, rng: np.random.Generator
) -> Array | None:
    """Return each observation's block, or None if the rows are independent."""
    if np.ptp(seen.groups):
        stretch = consecutive_blocks(seen.rows)  # For rows that were given no group.
        groups = np.where(seen.groups < 0, -1 - stretch, seen.groups)
    elif times is not None or (times := stretches(seen)) is not None:
        return consecutive_blocks(times)
    elif copies.max() + 1 < seen.n_states:
        groups = copies[seen.state]
    else:
        return None
    outcomes = seen.level if seen.numeric else classes
    contents = np.sqrt(seen.state + 2) * np.sqrt(outcomes + 2)  # A hash of each row.
    return blocks_of_groups(groups, contents, classes, times, rng)


def _number_targets(seen: Observations, point_of_row: Array, n_bins: int) -> tuple[Array, Array]:
    """Return each point's targets, and as its stratum the bin that they point to."""
    outcomes = numeric_targets(seen, n_bins)
    shares = normalize(seen.table(point_of_row), "l1")
    targets = shares.astype(outcomes.dtype) @ outcomes
    return targets, targets[:, :-1].sum(axis=1).round().astype(np.int64)


def _class_targets(seen: Observations, point_of_row: Array, classes: Array) -> tuple[Array, Array]:
    """Return each point's shares of the classes, and as its stratum the class that stands out."""
    table = csr_array((seen.mass, (point_of_row, classes)))
    n_points, n_classes = table.shape
    floats = _TABLES * n_classes * max(n_points, _FEWEST_TABLE_ROWS)
    what = f"A table of {n_points:,} states by {n_classes:,} outcomes"
    require_memory(floats, what, "Use fewer, or EmbeddingAdapter")
    targets = normalize(table, "l1").toarray()
    return targets, np.argmax(targets / np.sqrt(table.sum(axis=0)), axis=1)


def gather(
    seen: Observations,
    copies: Array,
    times: Array | None,
    n_bins: int,
    damped: bool,
    rng: np.random.Generator,
) -> Sample:
    """Gather observations into points, given each state's `copies` and each observation's time."""
    classes = 0 * seen.level if seen.numeric else class_numbers(seen)
    blocks = _blocks(seen, classes, copies, times, rng)
    if blocks is None:
        point_of_row, grouped = seen.state, False
        ids = states = groups = np.arange(seen.n_states)
    else:
        keys, point_of_row = np.unique(seen.state * tuned.BLOCKS + blocks, return_inverse=True)
        states, groups = np.divmod(keys, tuned.BLOCKS)
        ids, grouped = np.arange(len(keys)), True
    damping = seen.damping[states] if damped else 1.0
    mass = np.bincount(point_of_row, seen.mass) * damping
    evidence = seen.evidence(point_of_row)
    if seen.numeric:
        targets, strata = _number_targets(seen, point_of_row, n_bins)
        scales = target_scales(targets, mass)
    else:
        targets, strata = _class_targets(seen, point_of_row, classes)
        scales = None
    positions = groups if grouped else interleave(rng.permutation(ids), strata)
    return Sample(
        ids=ids,
        point_of_row=point_of_row,
        targets=targets,
        scales=scales,
        mass=mass,
        visits=evidence * damping,
        evidence=evidence,
        states=states,
        copies=copies[states],
        groups=groups,
        grouped=grouped,
        positions=positions,
    )
