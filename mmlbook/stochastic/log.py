"""The observations that a fitted model keeps, with equal ones merged."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from ..forecast.distributions import Outcomes, read_censored
from ..inputs.parts import cached, part
from ..inputs.reading import read_target, read_weights
from ..inputs.warning import warn
from ..kernels.types import Array
from .counts import distinct_states
from .groups import MOST_GROUPS, is_time_series, merge_groups, read_groups


@part("log")
class Log:
    """An entry for each distinct (outcome, censored, state, group), in that order."""

    #: The distinct states and outcomes, sorted.
    states: Array
    levels: Array
    #: Each entry's place in those, and how often it was observed.
    state: Array
    level: Array
    weights: Array
    censored: Array
    groups: Array | None = None
    #: The rows that the user has passed, those of weight zero included.
    n_rows: int = 0
    #: The observations from which the map was learned.
    learned_from: float = np.inf

    def merged(self) -> Self:
        """Return the log with its entries sorted, and equal ones made one."""
        key = (2 * self.level + self.censored) * len(self.states) + self.state
        if self.groups is not None:
            key = key * (self.groups.max() + 1) + self.groups
        _, first, entry = np.unique(key, return_index=True, return_inverse=True)
        return replace(
            self,
            state=self.state[first],
            level=self.level[first],
            weights=np.bincount(entry, self.weights),
            censored=self.censored[first],
            groups=None if self.groups is None else self.groups[first],
        )

    def join(self, later: Self) -> tuple[Self, Array]:
        """Add a `later` log, whose groups are new. Also return where both logs' states went."""
        kinds = [type(log.levels.tolist()[0]) for log in (self, later)]
        if kinds[0] is not kinds[1] and not {*kinds} <= {bool, int, float}:
            raise ValueError(f"y held {kinds[0].__name__} before, and now {kinds[1].__name__}.")
        states, place = distinct_states(np.vstack([self.states, later.states]))
        levels, rank = np.unique(np.concatenate([self.levels, later.levels]), return_inverse=True)
        groups = None
        if self.groups is not None or later.groups is not None:  # A log without any is one group.
            old, new = (
                0 * log.state if log.groups is None else log.groups for log in (self, later)
            )
            groups = np.concatenate([old, old.max() + 1 + new])
        joined = type(self)(
            states,
            levels,
            place[np.concatenate([self.state, len(self.states) + later.state])],
            rank[np.concatenate([self.level, len(self.levels) + later.level])],
            np.concatenate([self.weights, later.weights]),
            np.concatenate([self.censored, later.censored]),
            groups,
            self.n_rows + later.n_rows,
            self.learned_from,
        )
        return joined.merged(), place

    @property
    def visits(self) -> Array:
        """How often each state was seen."""
        return cached(self, "visits", lambda: np.bincount(self.state, self.weights))

    @property
    def outcomes(self) -> Outcomes:
        """The outcomes, if they are numbers, with the states as their points."""

        def build() -> Outcomes:
            values, shares = self.levels[self.level], self.weights / self.visits[self.state]
            return Outcomes(values.astype(np.float64), self.state, shares, self.censored)

        return cached(self, "outcomes", build)


def read_log(
    X: Array,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    censored: Any = None,
    find_stretches: bool = False,
) -> tuple[Log, Array, Array]:
    """Return the log of checked features, the rows of positive weight, and their states' numbers.

    With `find_stretches`, rows that are plainly a time series are cut into groups.
    """
    n = len(X)
    y, weights = read_target(y, n), read_weights(sample_weight, n)
    rows = np.flatnonzero(weights)
    X = X if len(rows) == n else X[rows]
    flags, numbers = read_censored(censored, n)[rows], read_groups(groups, n, rows)
    states, state = distinct_states(X.astype(np.float64, copy=False))
    levels, level = np.unique(y[rows], return_inverse=True)
    coarse = level * 8 // len(levels) if levels.dtype.kind in "iuf" and len(levels) > 8 else level
    if find_stretches and is_time_series(X, coarse):
        numbers = merge_groups(np.arange(len(rows)))
        warn(
            "Successive rows are alike in state and outcome, as in a time series, so "
            f"{MOST_GROUPS} stretches of rows were kept from vouching for each other. Pass groups "
            "(days or runs) to choose them yourself.",
        )
    return Log(states, levels, state, level, weights[rows], flags, numbers, n).merged(), rows, state
