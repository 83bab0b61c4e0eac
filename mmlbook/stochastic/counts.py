"""How often each outcome followed each state: all that stochastic NCA needs from a log."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator

from ..forecast.observations import distinct_states
from ..inputs.labels import read_target, read_weights
from ..inputs.parameters import NONE, POSITIVE
from ..inputs.reading import read_features
from ..kernels.types import Array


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
    >>> from mmlbook import StateCounts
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
        (POSITIVE | NONE).check("resolution", resolution)
        if (X is None) != (y is None):
            raise ValueError("Give both the states X and the outcomes y, or neither.")
        self.resolution = resolution
        self.feature_names: Array | None = None
        self.states: Array = np.empty((0, 0))
        self.outcomes: Array = np.empty(0)
        self.table = sparse.csr_array((0, 0))
        if X is None or np.size(y) == len(X) == 0:  # type: ignore[arg-type]
            return
        reader = BaseEstimator()
        X = read_features(reader, X, reset=True).astype(float, copy=False)
        self.feature_names = getattr(reader, "feature_names_in_", None)
        outcomes = read_target(y, len(X))
        if outcomes.dtype.kind in "mM":
            raise ValueError("y holds dates or durations: convert them to numbers, such as hours.")
        if sample_weight is not None and not np.any(sample_weight):
            return
        weights = read_weights(sample_weight, len(X))
        if resolution is not None:
            if outcomes.dtype.kind not in "iuf":
                raise ValueError("resolution rounds numbers, but y holds labels: leave it out.")
            outcomes = np.round(outcomes / resolution) * resolution + 0.0
        seen = weights > 0
        self._tabulate(X[seen], outcomes[seen], weights[seen])

    def _tabulate(self, X: Array, y: Array, weights: Array) -> None:
        self.states, row = distinct_states(X + 0.0)
        self.outcomes, column = np.unique(y, return_inverse=True)
        shape = len(self.states), len(self.outcomes)
        self.table = sparse.csr_array((weights, (row, column)), shape=shape)

    @property
    def visits(self) -> Array:
        """How often each state was seen: :math:`C_l`, of shape (m,)."""
        return self.table.sum(axis=1)

    def to_rows(self) -> tuple[Array, Array, Array]:
        """Return ``X, y, counts``, a row per distinct pair, for any other estimator."""
        cells = self.table.tocoo()
        return self.states[cells.row], self.outcomes[cells.col], cells.data.copy()

    def __add__(self, other: StateCounts) -> StateCounts:
        if not isinstance(other, StateCounts):
            return NotImplemented
        if not self.table.nnz:
            return copy.deepcopy(other)
        if not other.table.nnz:
            return copy.deepcopy(self)
        for (what, mine), theirs in zip(self._layout().items(), other._layout().values()):
            if mine != theirs:
                raise ValueError(
                    f"Cannot merge counts that differ in their {what}: {mine} and {theirs}."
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
        same_rows = map(np.array_equal, self.to_rows(), other.to_rows())
        return all(same_rows) and (not self.table.nnz or self._layout() == other._layout())

    def __repr__(self) -> str:
        m, n_outcomes = self.table.shape
        return (
            f"<StateCounts: {self.table.sum():,.10g} observations, {m:,} states, "
            f"{n_outcomes:,} outcomes>"
        )
