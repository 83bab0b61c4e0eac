"""What the classifier and the regressor share: from counts to a map, and back to estimates."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from ..core.geometry import LinearMap
from ..core.inputs import read_features, read_target, read_weights
from ..core.optimise import warn_if_cut_short
from ..core.parameters import AUTO, COUNT, NON_NEGATIVE, NONE, Rule, number, require_memory
from ..core.types import Array, Seed
from .counts import StateCounts, distinct_states
from .search import MapSearch
from .smoothing import credibility, find_rows, smooth


class StateLearner(LinearMap):
    """Stochastic NCA on distinct states. `_points` holds the states, and `_rows` the user's rows.

    `_rows` lists the rows state by state, with `_repeats` of them for each state.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_components": COUNT | AUTO | NONE,
        "n_neighbors": COUNT | NONE,
        "n_init": COUNT,
        "n_bins": number(lambda v: v >= 2, "an integer of at least 2", Integral),
        "penalty": NON_NEGATIVE,
        "max_states": number(lambda v: v >= 20, "an integer of at least 20", Integral),
    }

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        n_neighbors: int | None = None,
        n_init: int = 4,
        penalty: float = 1.0,
        max_states: int = 2000,
        standardize: bool = True,
        max_iter: int = 100,
        tol: float = 1e-5,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.n_init = n_init
        self.penalty = penalty
        self.max_states = max_states
        self.standardize = standardize
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _read_outcomes(self, counts: StateCounts) -> Array:
        """Keep what prediction needs; return each outcome's class, numbered from 0."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from observed states `X`, of shape (n, d), and their outcomes `y`.

        `sample_weight` says how many times each row was observed, so do not normalise it. Rows of
        weight zero are no part of the training set. If the call fails or is interrupted, an
        earlier fit stays as it was.
        """
        with self._fitting() as model:
            X = read_features(model, X, reset=True)
            y, weights = read_target(y, len(X)), read_weights(sample_weight, len(X))
            model._learn(StateCounts(X, y, weights))
            rows = np.flatnonzero(weights)
            state = distinct_states(X[rows])[1]
            model._rows, model._repeats = rows[np.argsort(state, kind="stable")], np.bincount(state)
        return self

    def fit_counts(self, counts: StateCounts) -> Self:
        """Learn from merged counts, exactly as `fit` would from the whole log.

        The training rows, to which `kneighbors` refers, are then those of `states_`.
        """
        if not isinstance(counts, StateCounts):
            raise TypeError("fit_counts takes a StateCounts. For arrays, use fit(X, y, weights).")
        if not len(counts.states):
            raise ValueError("The counts are empty: add at least one observation.")
        with self._fitting() as model:
            model.n_features_in_ = counts.states.shape[1]
            if counts.feature_names is not None:
                model.feature_names_in_ = counts.feature_names.copy()
            model._learn(counts)
        return self

    def _learn(self, counts: StateCounts) -> None:
        classes = self._read_outcomes(counts)
        m, n_classes = len(counts.states), classes.max() + 1
        what = f"A table of {m:,} states by {n_classes:,} outcomes"
        require_memory(6.0 * m * n_classes, what, "Group the outcomes into fewer classes")
        cells = counts.table.tocoo()
        self.states_, self.counts_ = counts.states.copy(), np.zeros((m, n_classes))
        np.add.at(self.counts_, (cells.row, classes[cells.col]), cells.data)
        self._repeats = np.ones(m, np.int64)
        Z = self._adopt(self.states_, counts.visits)  # The states are sorted already.
        search = MapSearch(
            Z,
            self.counts_[:, self._class_order()],
            penalty=self.penalty,
            n_init=self.n_init,
            max_states=self.max_states,
            max_iter=self.max_iter,
            tol=self.tol,
            rng=check_random_state(self.random_state),
            verbose=self.verbose,
        )
        rank = None if self.n_components == "auto" else self._n_rows(Z.shape[1])
        self._map, stages = search.run(rank)
        self.loss_history_, self.n_iter_ = np.concatenate(stages), max(1, len(stages[-1]) - 1)
        warn_if_cut_short(type(self).__name__, stages[-1], self.max_iter)

    def _class_order(self) -> Array:
        """Order the classes by their counts, so that their names cannot matter."""
        return np.array(
            sorted(range(self.counts_.shape[1]), key=lambda c: self.counts_[:, c].tobytes())
        )

    def _finish(self) -> None:
        super()._finish()
        self.n_components_ = len(self._map)
        self.prior_visits_ = credibility(self._points, self.counts_, self.max_states)

    def _smooth(self, Z: Array, summarise: Callable[[Array], Array]) -> Array:
        """Summarise the weights that each scaled row gives to the training states."""
        self._rules["n_neighbors"].check("n_neighbors", self.n_neighbors)
        queries, place = distinct_states(Z)
        parts = self._embed(queries), self._points, self.counts_.sum(axis=1), summarise
        if self.n_neighbors is not None:
            return smooth(*parts, k=self.n_neighbors)[place]
        own = find_rows(queries, (self.states_[:, self._columns] - self._centre) / self._scale)
        return smooth(*parts, own=own, prior_visits=self.prior_visits_)[place]

    def _distances(self, Z: Array, others: Array | None) -> Array:
        D = super()._distances(Z, others)
        return np.repeat(D, self._repeats, axis=1) if others is None else D

    def _nearest(self, Z: Array, k: int) -> tuple[Array, Array]:
        D, states = super()._nearest(Z, min(k, len(self._points)))
        sizes = self._repeats[states]
        before = np.cumsum(sizes, axis=1) - sizes
        taken = np.clip(k - before, 0, sizes)
        source = np.repeat(np.arange(taken.size), taken.ravel()).reshape(len(Z), k)
        first_row = np.cumsum(self._repeats) - self._repeats
        return D.take(source), (first_row[states] - before).take(source) + np.arange(k)
