"""Target encoding: each category's mean outcome, shrunk toward the overall mean."""

import numpy as np

from ..kernels.dense import spaced_rows
from ..kernels.types import Array

#: About this many rows give a column's typical value, and the outcomes' principal axes.
SAMPLE_ROWS = 4096
#: The most mean outcomes of a category. Those of more classes are projected on principal axes.
_MOST_MEANS = 3
#: The least share of the outcomes' variance that is put down to the categories.
_LEAST_EXPLAINED = 1e-3
_TINY = 1e-300


def _principal_targets(targets: Array, weights: Array) -> Array:
    """Return the centred targets on their first principal axes, whose signs are fixed."""
    centred = targets - np.average(targets, axis=0, weights=weights)
    some = spaced_rows(centred, SAMPLE_ROWS)
    _, _, axes = np.linalg.svd(some, full_matrices=False)
    width = centred.shape[1]
    axes = axes[: np.clip(width - 1, 1, _MOST_MEANS)]
    signs = np.sign(axes @ np.sqrt(np.arange(width) + 2))
    return centred @ (axes.T * signs)


class LevelMeans:
    """The means of some rows' centred `targets`, by the categories of any of their columns."""

    def __init__(self, targets: Array, weights: Array) -> None:
        self.weights = weights
        self.weighted = np.multiply(weights, targets.T, order="C")
        self.total = weights @ np.square(targets).sum(axis=1) + _TINY

    def sums(self, codes: Array, n_levels: int) -> tuple[Array, Array, float]:
        """Return each category's weight and sum of the targets; the gap's are last.

        Also return the variance within categories over that between them: the number of rows that
        a category needs before its own mean says more than the overall mean.
        """
        n_rows, length = len(codes), n_levels + 1
        sizes = np.bincount(codes, self.weights, length)
        sums = np.column_stack([np.bincount(codes, values, length) for values in self.weighted])
        n_seen = np.count_nonzero(sizes)
        explained = np.square(sums).sum(axis=1) @ (1 / np.maximum(sizes, _TINY))
        within = (self.total - explained) / max(n_rows - n_seen, 1)
        between = max(explained - (n_seen - 1) * within, _LEAST_EXPLAINED * self.total)
        return sizes, sums, within / (between / max(n_rows, 1))

    def means(self, codes: Array, n_levels: int) -> Array:
        """Return each category's mean, shrunk toward 0; the gap's is last."""
        sizes, sums, prior_rows = self.sums(codes, n_levels)
        return sums / (sizes + 1 + prior_rows)[:, None]


class FoldMeans:
    """Encodes columns by their mean `targets`, so that no row's own outcome is in its features."""

    def __init__(self, targets: Array, weights: Array, folds: Array) -> None:
        weights = weights / weights.mean()
        self.targets = _principal_targets(targets, weights)
        self.everyone = LevelMeans(self.targets, weights)
        self.folds = []
        for fold in np.unique(folds):
            is_held = folds == fold
            held, kept = np.flatnonzero(is_held), np.flatnonzero(~is_held)
            self.folds.append((held, kept, LevelMeans(self.targets[kept], weights[kept])))

    def encode(self, codes: Array, n_levels: int, fewest_rows: int) -> tuple[Array, Array]:
        """Return each category's means, and each row's from the other folds; 0 if it is rare."""
        means = self.everyone.means(codes, n_levels)
        out_of_fold = np.empty_like(self.targets)
        for held, kept, others in self.folds:
            out_of_fold[held] = others.means(codes[kept], n_levels)[codes[held]]
        is_rare = np.bincount(codes, minlength=len(means)) < fewest_rows
        means[is_rare] = out_of_fold[is_rare[codes]] = 0
        return means, out_of_fold
