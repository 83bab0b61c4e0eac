"""What a deep learner keeps of its training set, and how a query weighs it."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..forecast.distributions import effective_size, read_censored, shrink
from ..inputs.parts import part
from ..inputs.reading import read_target, read_weights
from ..inputs.warning import warn
from ..kernels.softmax import softmin_rows
from ..kernels.types import Array
from ..stochastic.groups import is_time_series

#: The most numbers of `X` that are kept, so that `partial_fit` can learn the map again.
_MOST_KEPT = 2**22
_STRETCHES = 40


@part("observations")
class Observations:
    """Everything known of each row, in the user's order."""

    y: Array
    weights: Array
    #: Numbered from 0 in sorted order; -1 for a row that was given no group.
    groups: Array
    censored: Array
    #: The features, unless they are too many to keep.
    X: Array | None

    @classmethod
    def read(cls, X: Array, y: Array, weights: Any, groups: Any, censored: Any) -> Self:
        """Check the user's arguments, given `X` and `y` that are checked already."""
        n = len(y)
        numbers = np.full(n, -1)
        if groups is not None:
            numbers = np.unique(read_target(groups, n, "groups"), return_inverse=True)[1]
        kept = np.array(X) if X.size <= _MOST_KEPT else None
        weights, censored = read_weights(weights, n), read_censored(censored, n)
        return cls(y.copy(), weights.copy(), numbers, censored, kept)

    def in_stretches_if_serial(self, X: Array) -> Self:
        """If the rows are plainly a time series, make groups of successive rows, and say so."""
        used = np.flatnonzero(self.weights)
        rows = used[: 2**21 // X.shape[1]]
        levels, level = np.unique(self.y[rows], return_inverse=True)
        if not is_time_series(X[rows], level * min(8, len(levels)) // len(levels)):
            return self
        warn(
            "Successive rows are alike in state and outcome, as in a time series, so "
            f"{_STRETCHES} stretches of rows were kept from vouching for each other. Pass groups "
            "(days or runs) to choose them yourself.",
        )
        before = np.searchsorted(used, np.arange(len(X)))
        return replace(self, groups=before * _STRETCHES // len(used))

    def followed_by(self, new: Self) -> Self:
        """Return these rows and then the `new` ones, whose groups are all new too."""
        X = None
        if self.X is not None and new.X is not None and self.X.size + new.X.size <= _MOST_KEPT:
            X = np.vstack([self.X, new.X])
        groups = np.where(new.groups < 0, -1, new.groups + self.groups.max() + 1)
        return type(self)(
            np.concatenate([self.y, new.y]),
            np.concatenate([self.weights, new.weights]),
            np.concatenate([self.groups, groups]),
            np.concatenate([self.censored, new.censored]),
            X,
        )


def as_counts(weights: Array, states: Array) -> tuple[Array, Array]:
    """Return each state's visits, and its weight as a neighbour.

    Weights that average under 1 for a state cannot be counts, and are scaled up. As a neighbour
    a state counts for at most ten typical ones, so that a very common state hides no rare one.
    """
    visits = np.bincount(states, weights)
    visits = visits / min(1.0, visits.mean())
    return visits, np.minimum(visits, 10 * np.exp(np.log(visits).mean()))


@part("kernel")
class Kernel:
    """The rule that turns a query's distances into weights on the training states."""

    #: How many observations the overall distribution counts for. Infinity ignores the distances.
    prior: float
    #: A query with no state this near is unlike anything that validation saw.
    reach: float
    #: At a state seen in training, how many of its own visits the kernel's forecast is worth.
    credibility: float = np.inf

    def weigh(self, D: Array, visits: Array, masses: Array) -> tuple[Array, Array]:
        """Overwrite squared distances with weights; return them, and their effective sizes."""
        nearest = np.sqrt(D.min(axis=1))
        seen = np.flatnonzero(nearest < 1e-9) if self.credibility < np.inf else np.empty(0, int)
        own = (D[seen] < 1e-18) * visits
        total = own.sum(axis=1, keepdims=True) + self.credibility

        def trust_own_visits(P: Array) -> Array:
            return P * (self.credibility / total) + own / total

        P = np.sqrt(D, out=D)
        if self.prior == np.inf:
            P[:] = visits / visits.sum()
        else:
            P -= np.log(masses)
            softmin_rows(P)
        sizes = effective_size(P, visits)
        sizes[seen] = effective_size(trust_own_visits(P[seen]), visits)
        shrink(P, visits, self.prior)
        far = nearest > 1.5 * self.reach
        P[far] = shrink(P[far], visits, 0.5)
        P[seen] = trust_own_visits(P[seen])
        return P, sizes
