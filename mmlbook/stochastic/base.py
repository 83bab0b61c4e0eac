"""What the classifier and the regressor share: from a log to a map, and back to forecasts."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..core.gallery import Gallery
from ..core.learner import MetricLearner
from ..core.metrics import LinearMetric
from ..core.optimise import warn_if_cut_short
from ..inputs.parameters import AUTO, COUNT, NON_NEGATIVE, NONE, number
from ..inputs.parts import cached
from ..inputs.reading import read_features
from ..kernels.blocks import block_rows, map_blocks, threads
from ..kernels.types import Array, Seed
from .cells import Cells
from .counts import StateCounts, distinct_states
from .groups import MOST_GROUPS, merge_groups
from .log import Log, read_log
from .search import MapSearch
from .smoothing import Smoother, calibrate, visit_cap
from .tuning import FEWEST_STATES, as_given, tune

#: `partial_fit` learns the map again once the log is this many times what it was learned from.
_GROWTH = 3


@dataclass(eq=False, repr=False)
class StateLearner(MetricLearner):
    """Stochastic NCA on distinct states, which are the points of its gallery."""

    _metric_kind = LinearMetric
    _rules = {
        "n_components": COUNT | AUTO | NONE,
        "n_neighbors": COUNT | NONE,
        "n_init": COUNT,
        "n_bins": number(lambda v: v >= 2, "an integer of at least 2", Integral),
        "penalty": NON_NEGATIVE | AUTO,
        "max_states": number(lambda v: v >= 20, "an integer of at least 20", Integral),
    }
    _saved = MetricLearner._saved | {"log": "_log", "smoother": "_smoother"}
    _of_gallery: ClassVar[tuple[str, ...]] = (
        *("_gallery", "_vote", "_log", "_smoother"),
        *("classes_", "states_", "counts_"),
    )
    #: Whether the classes of the outcome have an order.
    _ordered: ClassVar[bool] = False

    n_components: int | str | None = "auto"
    _: KW_ONLY
    n_neighbors: int | None = None
    n_init: int = 4
    penalty: float | str = "auto"
    max_states: int = 2000
    standardize: bool = True
    max_iter: int = 200
    tol: float = 1e-5
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def _tally(self, log: Log, owner: Array) -> Array:
        """Count each class of outcome, with a row for each `owner` of the log's entries."""
        raise NotImplementedError

    def _class_order(self) -> Array:
        """Return the order in which to learn from the classes."""
        return np.arange(self.counts_.shape[1])

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, censored: Any = None) -> Self:
        with self._fitting() as model:
            X = model._read(X)
            find_stretches = groups is None and model.penalty == "auto"
            log, rows, state = read_log(X, y, sample_weight, groups, censored, find_stretches)
            model._learn_log(log, rows, state)
        return self

    def fit_counts(self, counts: StateCounts) -> Self:
        """Learn from merged counts, as `fit` would from the whole log in random order.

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
            log, rows = read_log(*counts.to_rows())[0], np.arange(len(counts.states))
            model._learn_log(replace(log, n_rows=len(rows)), rows, rows)
        return self

    def _partial_fit(self, X: Any, y: Any, weights: Any, groups: Any, censored: Any = None) -> Self:
        if not hasattr(self, "_metric"):
            return self._fit(X, y, weights, groups, censored)
        old, gallery = self._logged(), self._gallery
        with self._fitting(afresh=False) as model:
            X = read_features(model, X, reset=False)
            new, rows, state = read_log(X, y, weights, groups, censored)
            log, place = old.join(new)
            rows = np.concatenate([gallery.rows, old.n_rows + rows])
            state = place[np.concatenate([gallery.point_of_row, len(old.states) + state])]
            if log.weights.sum() > _GROWTH * old.learned_from:
                model._learn_log(log, rows, state)
            else:
                model._count(log)
                model._place_states(rows, state)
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
            log, rows, state = read_log(X, y)
            twin._count(log)
            twin._place_states(rows, state)
            twin._calibrate()
        return twin

    def _count(self, log: Log) -> None:
        """Keep the log, and the counts of its states."""
        self._log, self.states_, self.counts_ = log, log.states, self._tally(log, log.state)

    def _cap(self) -> float:
        return np.inf if self.penalty == 0 else visit_cap(self._log.visits)

    def _cells(self, Z: Array) -> tuple[Cells, Array]:
        """Return the capped counts of the states at `Z`, and the visits before the cap."""
        log, counts = self._log, self.counts_
        states, groups = np.arange(len(Z)), None
        if log.groups is not None:
            keys = log.state * MOST_GROUPS + merge_groups(log.groups)
            keys, owner = np.unique(keys, return_inverse=True)
            (states, groups), counts = np.divmod(keys, MOST_GROUPS), self._tally(log, owner)
        factor = np.minimum(1, self._cap() / log.visits)[states, None]
        cells = Cells(Z[states], factor * counts[:, self._class_order()], states, groups)
        return cells, counts.sum(axis=1)

    def _learn_log(self, log: Log, rows: Array, state: Array) -> None:
        """Learn from scratch. The user's `rows` were in the states with the numbers `state`."""
        if log.groups is not None and not log.groups.any():
            raise ValueError(
                "groups has one value, so no row could vouch for any other. Cut a single run "
                "into stretches."
            )
        self._count(replace(log, learned_from=float(log.weights.sum())))
        weights = np.minimum(log.visits, self._cap())
        training = self._fit_scaling(log.states, weights)
        Z = training.Z[np.argsort(training.rows)]
        spread = np.sqrt(np.average(Z**2, axis=0, weights=weights).mean())
        search = MapSearch(
            self._cells(Z / spread)[0],
            n_init=self.n_init,
            max_states=self.max_states,
            max_iter=self.max_iter,
            tol=self.tol,
            rng=check_random_state(self.random_state),
            verbose=self.verbose,
        )
        rank = None if self.n_components == "auto" else self._rank(Z.shape[1])
        if self.penalty != "auto":
            choice = as_given(search, rank, float(self.penalty))
        elif len(Z) < FEWEST_STATES or self.counts_.shape[1] == 1:
            choice = as_given(search, rank, 1.0)
        else:
            choice = tune(search, rank, self._ordered)
        self._metric = self._linear(choice.L / spread)
        self.n_components_ = len(self._metric.map)
        self.penalty_, self.width_, self.held_out_gain_ = choice.penalty, choice.width, choice.gain
        histories = [history for _, history in choice.stages]
        self.loss_history_, self.n_iter_ = np.concatenate(histories), max(1, len(histories[-1]) - 1)
        warn_if_cut_short(type(self).__name__, histories[-1], self.max_iter)
        self._place_states(rows, state)
        self._calibrate(choice.shrinkage)

    def _place_states(self, rows: Array, state: Array) -> None:
        """Embed the states, and note which of the user's `rows` each stands for."""
        points = self._metric.place(self._scaling.apply(self.states_))
        self._gallery = Gallery(
            points, rows[np.argsort(state, kind="stable")], repeats=np.bincount(state)
        )
        reach = getattr(vars(self).get("_smoother"), "reach", np.inf)
        self._smoother = Smoother(points, self._log.visits, self._cap(), reach)

    def _calibrate(self, shrinkage: float | None = None) -> None:
        found = calibrate(*self._cells(self._gallery.points), self.max_states)
        self.prior_visits_, self.shrinkage_ = found[0], shrinkage or found[1]
        self._smoother = replace(self._smoother, reach=found[2])

    def _logged(self) -> Log:
        if not hasattr(self, "_log"):
            raise ValueError("This model has no outcomes to predict from: call with_gallery(X, y).")
        return self._log

    def _own_states(self, Z: Array) -> Array:
        """Return the number of the training state that each scaled row is, or -1."""

        def numbers() -> dict[bytes, int]:
            return {z.tobytes(): h for h, z in enumerate(self._scaling.apply(self.states_) + 0.0)}

        known = cached(self._smoother, "numbers", numbers)
        return np.array([known.get(z.tobytes(), -1) for z in Z + 0.0])

    def _smooth(self, Z: Array, summarise: Callable[[Array, Array], Array]) -> Array:
        """Summarise each scaled row's weights on the training states, and their effective size."""
        self._logged()
        self._rules["n_neighbors"].check("n_neighbors", self.n_neighbors)
        Z, place = distinct_states(Z) if len(Z) > 1 else (Z, [0])

        def block(a: int, b: int) -> Array:
            if self.n_neighbors is not None:
                return summarise(*self._smoother.nearest(queries[a:b], self.n_neighbors))
            options = own[a:b], self.prior_visits_, self.shrinkage_
            return summarise(*self._smoother.weights(queries[a:b], *options))

        with threads(self.n_jobs):
            queries, own = self._metric.place(Z), self._own_states(Z)
            blocks = map_blocks(block, len(Z), block_rows(len(self.states_), 2**18))
            return np.concatenate(list(blocks))[place]

    def effective_size(self, X: Any) -> Array:
        """Return how many observations each row's forecast rests on, :eq:`eq-snca-size`.

        It falls toward 1 for a row that is far from every training state. A forecast of small
        size is shrunk toward the overall distribution. Correlated observations count in full.
        """
        return self._smooth(self._scaled(X), lambda P, size: size)
