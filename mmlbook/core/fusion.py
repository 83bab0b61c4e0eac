"""The fusion path: many local metrics merged, step by step, into one."""

import copy
from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn.utils.validation import check_is_fitted

from ..inputs.parts import part
from ..kernels.blocks import threads
from ..kernels.types import Array
from .learner import MetricLearner
from .linalg import number_by_appearance
from .metrics import NEEDS_ROWS, ReferenceMetric


@part("path")
class FusionPath:
    """The steps of a fusion, from the most metrics to one. See also the model's ``at_step``.

    Attributes
    ----------
    n_metrics : int array of shape (n_steps,)
    validation_scores : array of shape (n_steps,)
        Each step's score on rows held out of the training set; NaN if no choice was made.
    step : int
        The step that the model uses.
    """

    validation_scores: Array = field(default_factory=lambda: np.empty(0))
    step: int = 0
    _maps: list[Array] = field(default_factory=list)
    _owners: list[Array] = field(default_factory=list)

    @property
    def n_metrics(self) -> Array:
        """The number of metrics at each step."""
        return np.array([len(maps) for maps in self._maps])

    def _add(self, maps: Array, owner: Array) -> None:
        self._maps.append(maps)
        self._owners.append(owner.astype(np.int32))
        self.validation_scores = np.full(len(self._maps), np.nan)

    def __len__(self) -> int:
        return len(self._maps)

    def __repr__(self) -> str:
        return f"FusionPath(n_metrics={self.n_metrics.tolist()}, step={self.step})"


def merge(groups: Array, values: Array) -> Array:
    """Add up the rows of `values` that `groups` gives the same number, counted from 0."""
    members = groups == np.arange(groups.max() + 1)[:, None]
    return np.tensordot(members, values, 1)


def fuse(biases: Array, sizes: Array, groups: Array) -> tuple[Array, Array]:
    """Return the size-weighted mean bias of each new group, (9) of Guo et al., and its size."""
    totals = merge(groups, sizes)
    return merge(groups, biases * (sizes / totals[groups])[:, None, None]), totals


def nearest_groups(distances: Array, fewest: int, most: int, slack: float = 1.05) -> Array:
    """Join the items that are nearest in a matrix of `distances`; return their new numbers.

    Every pair within `slack` times the smallest distance is joined, by connected components.
    Joining goes on, nearest first, until `most` groups are left, and never passes `fewest`.
    """
    n = len(distances)
    # Only the digits of a float32 are kept, so that rounding noise cannot break a tie.
    mantissa, exponent = np.frexp(squareform(distances, checks=False))
    rounded = np.ldexp(mantissa.astype(np.float32), exponent, dtype=float)
    joins = linkage(rounded, "single")
    heights = joins[:, 2]
    close = int(np.count_nonzero(heights <= slack * heights[0]))
    root = np.arange(2 * n - 1)
    n_joins = min(max(close, n - most), n - fewest)
    for t in reversed(range(n_joins)):
        root[joins[t, :2].astype(int)] = root[n + t]
    return number_by_appearance(root[:n])


class KeepsPath(MetricLearner):
    """For a classifier that keeps its whole fusion path, and uses one step of it."""

    _metric_kind = ReferenceMetric

    n_metrics: int | str
    path_: FusionPath
    _metric: ReferenceMetric

    @property
    def _wanted(self) -> int:
        """The number of metrics asked for, or 0 for a choice on held-out rows."""
        return 0 if isinstance(self.n_metrics, str) else self.n_metrics

    def _use_step(self, step: int, anchors: Array) -> ReferenceMetric:
        """Record `step` as the one in use; return its metric, given the training rows."""
        self.path_.step = step
        maps = self.path_._maps[step]
        self.n_metrics_ = len(maps)
        if self.n_metrics_ > 1 and not len(anchors):
            raise ValueError(NEEDS_ROWS)
        return ReferenceMetric(maps, anchors, self.path_._owners[step])

    def at_step(self, step: int) -> Self:
        """Return a copy of the model at another step of `path_`, without refitting.

        Step 0 has the most metrics, and step -1 has one.
        """
        check_is_fitted(self)
        n_steps = len(self.path_)
        if not -n_steps <= step < n_steps:
            raise ValueError(f"There is no step {step}: the path has {n_steps} steps.")
        twin = self._without(())
        twin.path_ = copy.copy(self.path_)
        metric = twin._use_step(int(step) % n_steps, self._metric.anchors)
        twin._metric = metric
        gallery = getattr(self, "_gallery", None)
        if gallery:
            is_training_set = gallery.owner is self._metric.owner
            build = metric.training_gallery if is_training_set else metric.gallery
            with threads(self.n_jobs):
                twin._gallery = replace(gallery, owner=build(gallery.points, gallery.rows).owner)
        return twin

    def score_path(self, X: Any, y: Any) -> Array:
        """Return the accuracy on `X` and `y` at every step of `path_`, without refitting.

        Do not choose a step by these scores: the best of them on test data is optimistic.
        """
        check_is_fitted(self)
        return np.array([self.at_step(step).score(X, y) for step in range(len(self.path_))])
