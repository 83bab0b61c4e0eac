"""How often each outcome followed each state: all that stochastic NCA needs from a log."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.utils import check_array, check_consistent_length, column_or_1d


def distinct_rows(X: NDArray) -> tuple[NDArray, NDArray]:
    """Return the sorted distinct rows and each row's place among them.

    This is ``np.unique(X, axis=0, return_inverse=True)``, done on one integer key per row.
    """
    key, size = np.zeros(len(X), dtype=np.int64), 1
    for column in X.T:
        levels = np.unique(column)
        if size * len(levels) >= 2**62:
            key, size = np.unique(key, return_inverse=True)[1], len(X)
        key = key * len(levels) + np.searchsorted(levels, column)
        size *= len(levels)
    keys = np.unique(key)
    place = np.searchsorted(keys, key)
    example = np.empty(len(keys), dtype=np.intp)
    example[place] = np.arange(len(X))
    return X[example] + 0.0, place  # Adding zero turns -0.0 into 0.0.


class StateCounts:
    """The counts :math:`C_l^y` of Laidler et al., gathered chunk by chunk and merged with ``+``.

    The table is kept sorted, so it does not depend on how the log was cut, nor on the order in
    which the pieces were added. Neither, then, does the model that ``fit_counts`` makes from it.
    With fractional weights this holds up to rounding. Counts can be pickled, and ``+`` changes
    neither operand.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n, d), optional
        The observed states. Without it, or with no rows, the counts are empty.
    y : array-like of shape (n,)
        The outcomes: class labels, or numbers for the regressor.
    sample_weight : array-like of shape (n,), optional
        How many times each row was observed. Rows of weight zero are left out.
    resolution : float, optional
        Round outcomes to multiples of this. Memory grows with the number of distinct
        (state, outcome) pairs, so a continuous outcome compresses only if it is rounded.

    Attributes
    ----------
    states : ndarray of shape (m, d)
        The distinct states, sorted.
    outcomes : ndarray of shape (C,)
        The distinct outcomes, sorted.
    table : scipy.sparse.csr_array of shape (m, C)
        How often each outcome followed each state.
    feature_names : ndarray of shape (d,) or None
        The column names, if `X` had any.

    Examples
    --------
    >>> monday = StateCounts([[0, 1], [0, 1]], ["late", "early"])
    >>> tuesday = StateCounts([[0, 1], [2, 0]], ["late", "late"])
    >>> sum([monday, tuesday]).table.toarray()
    array([[1., 2.],
           [0., 1.]])
    """

    def __init__(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        resolution: float | None = None,
    ) -> None:
        if resolution is not None and not 0 < resolution < np.inf:
            raise ValueError(f"resolution must be a positive number, not {resolution!r}.")
        if (X is None) != (y is None):
            raise ValueError("Give both the states X and the outcomes y, or neither.")
        self.resolution = resolution
        self.feature_names: NDArray | None = None
        self.states: NDArray = np.empty((0, 0))
        self.outcomes: NDArray = np.empty(0)
        self.table = sparse.csr_array((0, 0))
        check_consistent_length(X, y, sample_weight)
        if X is None or not np.size(y):  # type: ignore[arg-type]
            return
        names = list(getattr(X, "columns", []))
        if names and all(isinstance(name, str) for name in names):
            self.feature_names = np.array(names, dtype=object)
        X, outcomes = check_array(X, dtype=np.float64, input_name="X"), _check_outcomes(y)
        weights = _check_weights(sample_weight, len(X))
        if resolution is not None:
            if outcomes.dtype.kind not in "iuf":
                raise ValueError("resolution rounds numbers, but y holds labels: leave it out.")
            outcomes = np.round(outcomes / resolution) * resolution + 0.0
        if not weights.all():
            seen = weights > 0
            X, outcomes, weights = X[seen], outcomes[seen], weights[seen]
        self._tabulate(X, outcomes, weights)

    def _tabulate(self, X: NDArray, y: NDArray, weights: NDArray) -> None:
        self.states, row = distinct_rows(X)
        self.outcomes, column = np.unique(y, return_inverse=True)
        shape = len(self.states), len(self.outcomes)
        self.table = sparse.csr_array((weights, (row, column)), shape=shape)

    @property
    def visits(self) -> NDArray:
        """How often each state was seen: :math:`C_l`, of shape (m,)."""
        return self.table.sum(axis=1)

    def to_rows(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return ``X, y, sample_weight``, a row per distinct pair, for any other estimator."""
        cells = self.table.tocoo()
        return self.states[cells.row], self.outcomes[cells.col], cells.data.copy()

    def __add__(self, other: StateCounts) -> StateCounts:
        if not isinstance(other, StateCounts):
            return NotImplemented
        if not (len(self.states) and len(other.states)):
            return copy.deepcopy(self if len(self.states) else other)
        mine, theirs = self._layout(), other._layout()
        for what in mine:
            if mine[what] != theirs[what]:
                raise ValueError(
                    f"Cannot merge counts that differ in their {what}: "
                    f"{mine[what]} and {theirs[what]}."
                )
        merged = copy.copy(self)
        merged._tabulate(*map(np.concatenate, zip(self.to_rows(), other.to_rows(), strict=True)))
        return merged

    def __radd__(self, other: int) -> StateCounts:
        return copy.deepcopy(self) if other == 0 else NotImplemented  # `sum` starts from 0.

    def _layout(self) -> dict[str, Any]:
        names = self.feature_names
        return {
            "number of columns": self.states.shape[1],
            "column names or their order": None if names is None else list(names),
            "kind of outcome": "text" if isinstance(self.outcomes[0], str) else "numbers",
            "resolution": self.resolution,
        }

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StateCounts):
            return NotImplemented
        if not (len(self.states) and len(other.states)):
            return len(self.states) == len(other.states)
        same_rows = map(np.array_equal, self.to_rows(), other.to_rows())
        return self._layout() == other._layout() and all(same_rows)

    def __repr__(self) -> str:
        m, n_outcomes = self.table.shape
        return (
            f"<StateCounts: {self.table.sum():,.10g} observations, {m:,} states, "
            f"{n_outcomes:,} outcomes>"
        )


def _check_outcomes(y: Any) -> NDArray:
    outcomes = column_or_1d(y, warn=True)
    if outcomes.dtype == object:
        kinds = {isinstance(value, str) for value in set(outcomes)}
        if len(kinds) > 1:
            raise ValueError("y mixes text with numbers or missing values: clean or drop them.")
        outcomes = np.array(outcomes.tolist())
    if outcomes.dtype.kind in "mM":
        raise ValueError("y holds dates or durations: convert them to numbers, such as seconds.")
    if outcomes.dtype == object or (outcomes.dtype.kind == "f" and not np.isfinite(outcomes).all()):
        raise ValueError("y contains NaN, infinity or missing values: drop those rows.")
    return outcomes


def _check_weights(sample_weight: ArrayLike | None, n: int) -> NDArray:
    if sample_weight is None:
        return np.ones(n)
    weights = np.asarray(sample_weight, dtype=np.float64)
    if weights.shape != (n,) or not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must hold a count per row: finite, and not negative.")
    return weights
