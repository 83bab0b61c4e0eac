"""From the cells of a raw table to finite features, on which a distance can be learned."""

from dataclasses import field
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ..kernels.types import Array
from .columns import Column
from .parts import cached, part

#: The most categories of a column that get an indicator each, commonest first.
_MOST_INDICATORS = 32
#: A column with more categories than this also gets the mean outcome of each.
_FEW_LEVELS = 4
#: The cycles of a date, in seconds.
_PERIODS = {"day": 86_400.0, "week": 604_800.0, "year": 31_556_952.0}


def is_graded(F: Array) -> Array:
    """Say which features take more than two values."""
    return ((F.min(axis=0) < F) & (F.max(axis=0) > F)).any(axis=0)


def _level_means(codes: Array, n_levels: int, targets: Array, weights: Array) -> Array:
    """Return each category's mean of the centred `targets`, shrunk toward 0; the gap's is last.

    The zero counts for as many rows as the variance within categories over that between them.
    """
    members = csr_array((weights, (codes, np.arange(len(codes)))), (n_levels + 1, len(codes)))
    sizes, sums = members.sum(axis=1), members @ targets
    seen, total = np.count_nonzero(sizes), weights @ np.square(targets).sum(axis=1) + 1e-300
    explained = np.square(sums).sum(axis=1) @ (1 / np.maximum(sizes, 1e-300))
    within = (total - explained) / max(len(codes) - seen, 1)
    between = max(explained - (seen - 1) * within, 1e-3 * total) / len(codes)
    return sums / (sizes + 1 + within / between)[:, None]


@part("features")
class Features:
    """The features of each column, in the columns' order.

    A number is itself, with a typical value for a gap. A date is a number and its cycles. A
    category has indicators, and with many levels their mean outcomes. Where training had gaps,
    one more indicator marks them.
    """

    #: The columns that are numbers, and what stands in for a gap in each.
    numbers: Array
    fills: Array
    #: How many training rows had a gap, in every column.
    gaps: Array
    #: (column, code) for each indicator. The code of a gap is -1.
    indicators: Array = field(default_factory=lambda: np.empty((0, 2), np.int64))
    #: (column, cycle) for each sine and cosine.
    cycles: list[tuple[int, str]] = field(default_factory=list)
    #: By column, a row of mean outcomes for each category, and then one for a gap.
    means: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def fit(cls, cells: Array, columns: list[Column]) -> Self:
        """Choose the features, but for the mean outcomes."""
        numbers, fills, indicators, cycles = [], [], [], []
        gaps = np.zeros(len(columns), np.int64)
        if np.isnan(cells.min()):
            gaps = np.array([np.isnan(values).sum() for values in cells.T])
        for c, column in enumerate(columns):
            some = cells[:: 1 + len(cells) // 4096, c]
            if column.kind == "category":
                codes = cells[:, c][~np.isnan(cells[:, c])].astype(np.int64)
                counts = np.bincount(codes, minlength=len(column.levels))
                common = np.sort(np.argsort(-counts, kind="stable")[:_MOST_INDICATORS])
                indicators += [(c, code) for code in common[int(len(counts) == 2) :]]
            elif column.kind != "identifier":
                values = np.sort(some[~np.isnan(some)]).astype(float)
                middle = values[len(values) // 4 : len(values) - len(values) // 4]
                numbers.append(c)
                fills.append(middle.mean() if len(middle) else 0.0)
                if column.kind == "date":
                    cycles += [(c, k) for k, p in _PERIODS.items() if len(set(values % p)) > 1]
            if 0 < gaps[c] < len(cells):
                indicators.append((c, -1))
        pairs = np.array(indicators, np.int64).reshape(-1, 2)
        return cls(np.array(numbers, np.int64), np.array(fills), gaps, pairs, cycles)

    def fit_means(
        self, cells: Array, columns: list[Column], targets: Array, weights: Array, folds: Array
    ) -> Array:
        """Add the categories' mean `targets`; return features whose means are from other `folds`.

        So no training row has its own outcome among its features.
        """
        many = [c for c, column in enumerate(columns) if len(column.levels) > _FEW_LEVELS]
        if not many:
            return self.apply(cells)
        weights = weights / weights.mean()
        targets = targets - np.average(targets, axis=0, weights=weights)
        axes = np.linalg.svd(targets[:: 1 + len(targets) // 4096], full_matrices=False)[2]
        axes = axes[: np.clip(targets.shape[1] - 1, 1, 3)]
        targets = targets @ (axes.T * np.sign(axes @ np.sqrt(np.arange(axes.shape[1]) + 2)))
        unseen = {}
        for c in many:
            size = len(columns[c].levels)
            codes = np.nan_to_num(cells[:, c], nan=size).astype(np.int64)
            self.means[c] = _level_means(codes, size, targets, weights)
            unseen[c] = np.zeros_like(targets)
            for held in np.unique(folds)[:, None] == folds:
                if not held.all():
                    means = _level_means(codes[~held], size, targets[~held], weights[~held])
                    unseen[c][held] = means[codes[held]]
        return self.apply(cells, unseen)

    def _sources(self) -> Array:
        cycles = [c for c, _ in self.cycles]
        means = [c for c, table in self.means.items() for _ in range(table.shape[1])]
        return np.array([*self.numbers, *self.indicators[:, 0], *cycles, *cycles, *means], np.int64)

    @property
    def sources(self) -> Array:
        """The column that each feature comes from."""
        return np.sort(self._sources())

    def names(self, columns: list[Column]) -> list[Any]:
        """Return a name for each feature."""
        named = [
            *(None for _ in self.numbers),
            *("gap" if code < 0 else columns[c].levels[code] for c, code in self.indicators),
            *(f"{wave} of {cycle}" for wave in ("sine", "cosine") for _, cycle in self.cycles),
            *(f"mean {k}" for table in self.means.values() for k in range(table.shape[1])),
        ]
        whole = [
            columns[c].name if name is None else f"{columns[c].name}: {name}"
            for c, name in zip(self._sources(), named)
        ]
        return [whole[place] for place in np.argsort(self._sources(), kind="stable")]

    def apply(self, cells: Array, means: dict[int, Array] | None = None) -> Array:
        """Return the features of some cells. Plain numbers without gaps are not copied."""
        order = cached(self, len(self.means), lambda: np.argsort(self._sources(), kind="stable"))
        if len(order) == len(self.numbers) == cells.shape[1] and not np.isnan(cells.min()):
            return cells
        gaps = np.isnan(cells)
        filled = cells.astype(float)
        filled[:, self.numbers] = np.where(
            gaps[:, self.numbers], self.fills, cells[:, self.numbers]
        )
        columns, codes = self.indicators.T
        marks = np.where(codes < 0, gaps[:, columns], cells[:, columns] == codes)
        turns = [filled[:, c] / _PERIODS[cycle] % 1 for c, cycle in self.cycles]
        angles = 2 * np.pi * np.reshape(turns, (len(turns), len(cells))).T
        means = means or {
            c: table[np.fmin(cells[:, c], len(table) - 1).astype(np.int64)]
            for c, table in self.means.items()
        }
        blocks = filled[:, self.numbers], marks, np.sin(angles), np.cos(angles), *means.values()
        return np.hstack(blocks).take(order, axis=1)
