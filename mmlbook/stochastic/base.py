"""What the classifier and the regressor share: from counts to a map, and back to estimates."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..core.gallery import Gallery
from ..core.inputs import read_features, read_target, read_weights
from ..core.learner import MetricLearner
from ..core.maps import LinearMap
from ..core.optimise import warn_if_cut_short
from ..core.parameters import AUTO, COUNT, NON_NEGATIVE, NONE, number, require_memory
from ..core.types import Array, Seed
from ..kernels.blocks import threads
from .counts import StateCounts, distinct_states
from .search import MapSearch
from .smoothing import credibility, find_rows, smooth


@dataclass(eq=False, repr=False)
class StateLearner(LinearMap, MetricLearner):
    """Stochastic NCA on distinct states, which are the points of its gallery."""

    _rules = {
        "n_components": COUNT | AUTO | NONE,
        "n_neighbors": COUNT | NONE,
        "n_init": COUNT,
        "n_bins": number(lambda v: v >= 2, "an integer of at least 2", Integral),
        "penalty": NON_NEGATIVE,
        "max_states": number(lambda v: v >= 20, "an integer of at least 20", Integral),
    }
    _of_gallery: ClassVar[tuple[str, ...]] = (
        "_gallery", "_vote", "_outcomes", "classes_", "states_", "counts_"
    )

    n_components: int | str | None = "auto"
    _: KW_ONLY
    n_neighbors: int | None = None
    n_init: int = 4
    penalty: float = 1.0
    max_states: int = 2000
    standardize: bool = True
    max_iter: int = 100
    tol: float = 1e-5
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def _read_outcomes(self, counts: StateCounts) -> Array:
        """Keep what prediction needs; return each outcome's class, numbered from 0."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from observed states `X`, of shape (n, d), and their outcomes `y`.

        `sample_weight` says how many times each row was observed, so do not normalise it. Rows of
        weight zero are no part of the training set. If the call fails or is interrupted, an
        earlier fit stays as it was.
        """
        with self._fitting() as model:
            X = model._read(X)
            y, weights = read_target(y, len(X)), read_weights(sample_weight, len(X))
            model._learn_counts(StateCounts(X, y, weights))
            model._number_rows(X, np.flatnonzero(weights))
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
            model._learn_counts(counts)
        return self

    def with_gallery(self, X: Any, y: Any = None) -> Self:
        """Return a copy that keeps the learned metric, but searches the rows of `X`.

        With their outcomes `y`, the copy predicts from these rows alone.
        """
        if y is None:
            return super().with_gallery(X)
        check_is_fitted(self)
        X, twin = read_features(self, X, reset=False), self._without(self._of_gallery)
        with threads(self.n_jobs):
            twin._tabulate(StateCounts(X, y))
            twin._keep_states()
        twin._number_rows(X, np.arange(len(X)))
        return twin

    def _number_rows(self, X: Array, rows: Array) -> None:
        """Tell the gallery which of the user's `rows` each state stands for."""
        state = distinct_states(X[rows])[1]
        rows = rows[np.argsort(state, kind="stable")]
        self._gallery = Gallery(self._gallery.points, rows, repeats=np.bincount(state))

    def _tabulate(self, counts: StateCounts) -> None:
        classes = self._read_outcomes(counts)
        m, n_classes = len(counts.states), classes.max() + 1
        what = f"A table of {m:,} states by {n_classes:,} outcomes"
        require_memory(6.0 * m * n_classes, what, "Group the outcomes into fewer classes")
        cells = counts.table.tocoo()
        self.states_, self.counts_ = counts.states.copy(), np.zeros((m, n_classes))
        np.add.at(self.counts_, (cells.row, classes[cells.col]), cells.data)

    def _learn_counts(self, counts: StateCounts) -> None:
        self._tabulate(counts)
        Z = self._fit_scaling(self.states_, counts.visits).Z  # The states are sorted already.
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
        rank = None if self.n_components == "auto" else self._rank(Z.shape[1])
        L, stages = search.run(rank)
        self._metric = self._linear(L)
        self.n_components_ = len(self._metric.map)
        self._keep_states()
        self.loss_history_, self.n_iter_ = np.concatenate(stages), max(1, len(stages[-1]) - 1)
        warn_if_cut_short(type(self).__name__, stages[-1], self.max_iter)

    def _class_order(self) -> Array:
        """Order the classes by their counts, so that their names cannot matter."""
        return np.array(
            sorted(range(self.counts_.shape[1]), key=lambda c: self.counts_[:, c].tobytes())
        )

    def _keep_states(self) -> None:
        Z = self._scaling.apply(self.states_)
        self._gallery = self._metric.gallery(Z, np.arange(len(Z)))
        self.prior_visits_ = credibility(self._gallery.points, self.counts_, self.max_states)

    def _smooth(self, Z: Array, summarise: Callable[[Array], Array]) -> Array:
        """Summarise the weights that each scaled row gives to the training states."""
        self._rules["n_neighbors"].check("n_neighbors", self.n_neighbors)
        queries, place = distinct_states(Z)
        visits = self.counts_.sum(axis=1)
        parts = self._metric.place(queries), self._gallery.points, visits, summarise
        if self.n_neighbors is not None:
            return smooth(*parts, k=self.n_neighbors)[place]
        own = find_rows(queries, self._scaling.apply(self.states_))
        return smooth(*parts, own=own, prior_visits=self.prior_visits_)[place]
