"""The forecaster: what all five learners do around the search for their map.

A fit reads the rows into `Observations`, gathers those into a `Sample`, and asks the learner's
`_learn` for a metric and a `Kernel`. A forecast is the kernel's `Weights` on the training states,
which a classifier or a regressor then summarises.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array, vstack
from sklearn.utils.validation import check_is_fitted

from ..core.learner import MetricLearner
from ..core.metrics import Metric
from ..inputs.columns import Column, read_cells
from ..inputs.features import Features
from ..inputs.parameters import COUNT, NONE, require_memory
from ..inputs.parts import cached
from ..inputs.streaming import generator
from ..kernels.blocks import map_blocks, threads
from ..kernels.types import Array
from . import queries
from .drift import Drift
from .explanation import Explanation, explain
from .familiarity import Familiarity
from .held_out import HeldOut, Trial
from .observations import Observations, distinct_states
from .sample import Sample
from .weights import Kernel, Weights, credibility

#: Of fewer states, none is held out, and the kernel stays as the learner gave it.
_FEWEST_STATES = 6


class Learned(NamedTuple):
    """What a learner returns. Without a `trial`, the forecaster finds the shrinkage itself."""

    metric: Metric
    kernel: Kernel
    held: HeldOut | None = None
    trial: Trial | None = None
    #: `HeldOut.importances`.
    importances: Array | None = None


class Forecaster(MetricLearner):
    """A learner whose forecast is a weighted share of the training outcomes."""

    random_state: Any
    _columns: list[Column]
    _features: Features
    _seen: Observations
    _kernel: Kernel
    _drift: Drift

    _saved = MetricLearner._saved | {
        "columns": "_columns",
        "features": "_features",
        "cases": "_seen",
        "weighting": "_kernel",
        "drift": "_drift",
    }
    _of_gallery: ClassVar[tuple[str, ...]] = ("_gallery", "_seen", "_drift", "classes_")
    #: Whether the outcomes are numbers.
    _numeric: ClassVar[bool]

    def _learn(self, sample: Sample, rng: np.random.Generator) -> Learned:
        """Learn the map. This is all that a learner must give."""
        raise NotImplementedError

    def _sample(self, rng: np.random.Generator) -> Sample:
        return Sample.of(self._seen, 12, True, rng)

    def _observe(self, X: Any, cells: Array, y: Any, **about: Any) -> Observations:
        """Check the outcomes `y` of the user's `X`, and the other arguments of `fit`."""
        raise NotImplementedError

    def _errors(self, weights: Weights, new: Observations, rows: Array) -> tuple[Array, float]:
        """Return the squared errors of forecasts of some `new` rows, and the overall outcome's."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Any, classes: Any = None, **about: Any) -> Self:
        with self._fitting() as model:
            seen = model._observe(X, read_cells(model, X, learn=True), y, **about)
            model._learn_from(seen if classes is None else seen.with_levels(classes))
        return self

    def _partial_fit(self, X: Any, y: Any, classes: Any = None, **about: Any) -> Self:
        if not hasattr(self, "_metric"):
            return self._fit(X, y, classes, **about)
        old = self._observations()
        with self._fitting(afresh=False) as model:
            new = model._observe(X, read_cells(model, X, learn=True), y, **about)
            if old.states is not None and new.states.dtype != old.states.dtype:
                own = queries.own_states(self, self._features.apply(new.states))[:, None]
                new = replace(new, states=np.where(own < 0, new.states, old.states[own[:, 0]]))
            seen, place = old.followed_by(new if classes is None else new.with_levels(classes))
            rows = np.argsort(new.state, kind="stable")[:: 1 + len(new.state) // 500]
            errors = self._errors(self._weights(new.states[new.state[rows]]), new, rows)
            model._drift = self._drift.after(*errors, new.counts[rows], new.counts.sum())
            if seen.states is not None and model._drift.is_stale(seen, self._idle_columns()):
                model._learn_from(seen)
            else:
                added = self._metric.gallery(self._scaled_cells(new.states), new.rows)
                first = np.unique(place, return_index=True)[1]
                model._keep_rows(seen, self._gallery.joined(added).take(first))
        return self

    def _learn_from(self, seen: Observations) -> None:
        self._seen, rng = seen, generator(self.random_state)
        self._features, sample = Features.fit(seen.states, self._columns), self._sample(rng)
        sample = replace(sample, Z=self._fit_features(sample), sources=self._sources)
        self._metric, self._kernel, held, trial, importances = self._learn(sample, rng)
        self._keep_rows(seen)
        if trial is None and len(seen.states) >= _FEWEST_STATES:
            held = HeldOut(sample, 1, self._kernel, rng, n_held=1000)
            trial = held.trusted(held.tune(held.measure([self._metric]), self._kernel.rate, ()))
            importances = held.importances([self._metric], trial.kernel, rng)
            self._kernel = trial.kernel
        self._calibrate(sample, rng)
        shares = np.zeros(len(self._columns))
        if importances is None or not importances.any():  # Nothing tells the columns apart.
            importances = np.bincount(self._sources) > 0
        shares[: len(importances)] = importances
        self.feature_importances_ = shares / shares.sum()
        columns = slice(-1 if self._numeric else None, None)
        skill = np.nan if held is None or trial is None else held.skill(trial, columns)
        self._drift = Drift(float(seen.counts.sum()), 1 - skill)

    def _fit_features(self, sample: Sample) -> Any:
        """Finish the features and fit their scaling; return them for each point, scaled."""
        cells = self._seen.states
        cells = cells if len(sample) == len(cells) else cells[sample.states]
        targets = sample.targets[:, -1:] if self._numeric else sample.targets
        F = self._features.fit_means(cells, self._columns, targets, sample.mass, sample.folds(5))
        training = self._fit_scaling(F, sample.mass)
        Z = training.unclipped if self._streams else training.Z  # A network has tails of its own.
        return queries.with_mild_indicators(
            self._scaling, Z.take(np.argsort(training.rows), axis=0)
        )

    def _feature_names(self) -> list[Any]:
        own = {column.name for column in self._columns}
        return [name if name in own else None for name in self._features.names(self._columns)]

    @property
    def _sources(self) -> Array:
        """The user's column that each scaled feature comes from."""
        return self._features.sources[self._scaling.columns]

    def _idle_columns(self) -> Array:
        """Return the columns that were constant when the map was learned."""
        return np.setdiff1d(np.arange(len(self._columns)), self._sources)

    def _calibrate(self, sample: Sample, rng: np.random.Generator) -> None:
        """Find how many of a state's own visits the forecast from other states is worth."""
        worth = np.inf
        if self._seen.visits.max() > 1 + 1e-9:
            held = HeldOut(sample, 1, self._kernel, rng, n_held=1500, n_known=8192)
            forecasts = held.forecast(held.measure([self._metric]), self._kernel)
            (points,) = held.held
            events = forecasts[:, : points.events.shape[1]]
            states = points.states if points.grouped else None
            worth = credibility(points.events, events, points.evidence, states)
        self._kernel = replace(self._kernel, credibility=worth)

    def _keep_rows(self, seen: Observations, gallery: Any = None) -> None:
        """Keep observations, and a gallery with a point for each of their states."""
        if gallery is None:
            gallery = queries.embed_states(self, seen.states)
        state, rows = np.divmod(np.unique(seen.state * seen.n_rows + seen.rows), seen.n_rows)
        self._seen, self._gallery = seen, replace(gallery, rows=rows, repeats=np.bincount(state))
        self.columns_ = {column.name: str(column) for column in self._columns}
        if not self._numeric:
            self.classes_ = seen.levels

    def with_gallery(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        counts: Any = None,
        groups: Any = None,
        censored: Any = None,
    ) -> Self:
        """Return a copy that keeps the learned metric, but searches the rows of `X`.

        With their outcomes `y`, the copy forecasts from these rows alone, and its `partial_fit`
        never changes the map. The other arguments are those of `fit`.
        """
        if y is None:
            return super().with_gallery(X)
        check_is_fitted(self)
        about = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
        twin, rng = self._without(self._of_gallery), np.random.default_rng(0)
        with threads(self.n_jobs):
            cells = read_cells(twin, X, learn=True)
            twin._keep_rows(twin._observe(X, cells, y, censored=censored, **about))
            if twin._seen.visits.max() > 1:
                sample = twin._sample(rng)
                Z = twin._scaled_cells(twin._seen.states[sample.states])
                twin._calibrate(replace(sample, Z=Z), rng)
        twin._drift = Drift(np.inf)
        return twin

    def _observations(self) -> Observations:
        self._searched()
        if not hasattr(self, "_seen"):
            raise ValueError("This model's rows have no outcomes. Call with_gallery(X, y).")
        return self._seen

    def _read_query(self, X: Any) -> Array:
        return self._features.apply(read_cells(self, X))

    def _scaled_cells(self, cells: Array) -> Array:
        return self._scaling.apply(self._features.apply(cells))

    def _query_cells(self, X: Any) -> Array:
        self._observations()
        (COUNT | NONE).check("n_neighbors", getattr(self, "n_neighbors", None))
        return read_cells(self, X)

    def _kernel_in_use(self) -> Kernel:
        return self._kernel

    def _weigh(self, points: Array, own: Array, kernel: Kernel) -> Weights:
        """Return the weights of placed queries, of which some are their `own` training state."""
        return kernel.weigh(kernel.neighbours(self._metric, self._gallery, points), self._seen, own)

    def _weights(self, cells: Array) -> Weights:
        """Return the weights of some queries. Those with a gap average over its fillings."""
        kernel, (filled, mixture) = self._kernel_in_use(), queries.fill_gaps(self, cells)
        F = queries.to_edge(self, self._features.apply(filled), kernel.margin)
        own = queries.own_states(self, F) if kernel.credibility < np.inf else np.full(len(F), -1)
        weights = self._weigh(self._metric.place(self._scaling.apply(F)), own, kernel)
        if mixture is None:
            return weights
        return Weights(*(mixture @ field for field in weights))

    def _forecast(self, cells: Array, summarise: Callable[[Weights, slice], Any]) -> list[Any]:
        """Return ``summarise(weights, rows)`` for each block of queries."""

        def block(a: int, b: int) -> Any:
            return summarise(self._weights(cells[a:b]), slice(a, b))

        with threads(self.n_jobs):
            first = block(0, 1)  # Builds what the threads then share.
            size = 16 if np.isnan(cells.min()) and len(self._gallery.points) > 10_000 else 128
            return [first, *map_blocks(lambda a, b: block(a + 1, b + 1), len(cells) - 1, size)]

    def _summary(self, X: Any, summarise: Callable[[Weights], Array]) -> Array:
        """Return a summary of each query's weights, computed once for equal queries."""
        cells, place = self._query_cells(X), slice(None)
        if len(cells) > 128:
            cells, place = distinct_states(cells)  # type: ignore[assignment]
        return np.concatenate(self._forecast(cells, lambda weights, _: summarise(weights)))[place]

    def _on_observations(self, weights: Weights) -> csr_array:
        """Share each state's weight among its observations."""
        seen = self._seen

        def shares() -> csr_array:
            within = seen.mass / np.bincount(seen.state, seen.mass)[seen.state]
            return csr_array((within, (seen.state, np.arange(len(within)))))

        return weights.on_states @ cached(seen, "shares", shares)

    def effective_size(self, X: Any) -> Array:
        """Return how many observations each row's forecast rests on, :eq:`eq-snca-size`.

        A forecast of small size is shrunk further toward the overall distribution. Correlated
        observations count in full.
        """
        return self._summary(X, lambda weights: weights.sizes)

    def neighbor_weights(self, X: Any) -> csr_array:
        """Return the exact weight of each training row in the forecast for each row of `X`.

        The result is a sparse array of shape (queries, training rows), in the order in which the
        rows were given. What a row lacks of 1 goes to the overall distribution. So the mean is
        ``W @ y + (1 - W.sum(axis=1)) * np.average(y, weights=sample_weight * counts)``.
        """
        cells, seen = self._query_cells(X), self._seen
        heard = len(seen.rows) * min(
            1, self._kernel_in_use().count(len(seen.visits)) / len(seen.visits)
        )
        spread = not np.allclose(seen.overall, seen.stated / seen.stated.sum(), rtol=1e-6, atol=0)
        floats = 3.0 * len(cells) * (len(seen.rows) if spread else heard)
        require_memory(floats, f"The weights of {len(cells):,} queries", "Pass fewer")
        rows = csr_array((np.ones(len(seen.rows)), (np.arange(len(seen.rows)), seen.rows)))

        def block(weights: Weights, _: slice) -> csr_array:
            W = self._on_observations(weights)
            if spread:  # Our overall distribution is not the plain one, so it is written out.
                W = W + csr_array(np.outer(weights.rests, seen.overall))
            return W @ rows

        W = csr_array(vstack(self._forecast(cells, block)))
        W.resize(len(cells), seen.n_rows)
        W.sort_indices()
        return W

    def explain(self, X: Any, n_cases: int = 5) -> list[Explanation]:
        """Return, for each row of `X`, the past cases behind its forecast, heaviest first.

        The `n_cases` heaviest are shown beside the query, with the columns that make each near or
        far. See :doc:`/book/explaining`.
        """
        COUNT.check("n_cases", n_cases)
        cells = self._query_cells(X)
        blocks = self._forecast(cells, lambda w, rows: explain(self, cells[rows], w, n_cases))
        return [explanation for block in blocks for explanation in block]

    def familiarity(self, X: Any) -> Array:
        """Return the share of held-out training rows that are at least as strange as each row.

        About 2% of ordinary rows score .02 or less. Near 0, do not trust the forecast. Strangeness
        is measured before the map, in each column alone and in all of them together.
        """
        cells = self._query_cells(X)
        with threads(self.n_jobs):
            return cached(self._seen, "familiarity", lambda: Familiarity(self))(cells)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
