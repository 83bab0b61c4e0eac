"""The fusion path: many local metrics merged, step by step, into one."""

import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..kernels.blocks import threads
from .base import MetricClassifier
from .geometry import ReferenceMaps
from .inputs import read_target
from .saving import record
from .types import Array, Seed


@record
@dataclass(repr=False, eq=False)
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
    return (members @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])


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
    rounded = squareform(distances, checks=False)
    mantissa, exponent = np.frexp(rounded)
    rounded = np.ldexp(mantissa.astype(np.float32).astype(float), exponent)  # Ties stay ties.
    joins = linkage(rounded, "single")
    close = int((joins[:, 2] <= slack * joins[0, 2]).sum())
    root = np.arange(2 * n - 1)
    for t in reversed(range(min(max(close, n - most), n - fewest))):
        root[joins[t, :2].astype(int)] = root[n + t]
    _, first, groups = np.unique(root[:n], return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[groups]


def holdouts(y: Array, n_folds: int, random_state: Seed) -> list[tuple[Array, Array]]:
    """Deal rows into folds, class by class; return (kept, held-out) row numbers for each."""
    order = np.lexsort((check_random_state(random_state).permutation(len(y)), y))
    fold = np.argsort(order) % n_folds
    return [(np.flatnonzero(fold != f), np.flatnonzero(fold == f)) for f in range(n_folds)]


def simplest_good(scores: Array, errors: float = 1.0) -> int:
    """Return the last row of `scores`, one column per held-out case, that rivals the best.

    A row rivals the best if it trails by at most `errors` standard errors of their difference.
    """
    behind = scores[scores.mean(axis=1).argmax()] - scores
    noise = errors * behind.std(axis=1) / np.sqrt(scores.shape[1])
    return int(np.flatnonzero(behind.mean(axis=1) <= noise + 1e-12)[-1])


class FusionClassifier(ReferenceMaps, MetricClassifier):
    """A classifier that keeps its whole fusion path, and stands at one step of it."""

    n_metrics: int | str
    path_: FusionPath

    @property
    def _wanted(self) -> int:
        """The number of metrics asked for, or 0 for a choice on held-out rows."""
        return 0 if isinstance(self.n_metrics, str) else self.n_metrics

    def _stand_at(self, step: int) -> None:
        self.path_.step = step
        self._maps, self._owner = self.path_._maps[step], self.path_._owners[step]
        self.n_metrics_ = len(self._maps)

    def at_step(self, step: int) -> Self:
        """Return a copy of the model at another step of `path_`, without refitting.

        Step 0 has the most metrics, and step -1 has one.
        """
        check_is_fitted(self)
        if not -len(self.path_) <= step < len(self.path_):
            raise ValueError(f"There is no step {step}: the path has {len(self.path_)} steps.")
        twin = copy.copy(self)
        twin.path_ = copy.copy(self.path_)
        twin._stand_at(int(step) % len(self.path_))
        with threads(self.n_jobs):
            twin._build_index()
        return twin

    def score_path(self, X: Any, y: Any) -> Array:
        """Return the accuracy on `X` and `y` at every step of `path_`, without refitting.

        Look, but do not choose: the best of these on test data is an optimistic score.
        """
        Z = self._labelled(X)
        truth = read_target(y, len(Z))
        with threads(self.n_jobs):
            models = map(self.at_step, range(len(self.path_)))
            return np.array([np.mean(model._classify(Z) == truth) for model in models])
