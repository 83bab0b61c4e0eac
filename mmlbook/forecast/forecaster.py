"""The forecaster: what all five learners do around the search for their map.

`Forecaster._fit_map` lists the stages of a fit. A forecast is then the `Weights` that `Cases`
gives a query, which a classifier or a regressor summarises.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from ..core.gallery import Gallery
from ..core.learner import MetricLearner
from ..inputs.cells import read_cells
from ..inputs.columns import Column
from ..inputs.features import Features, forget_rare, is_graded
from ..inputs.parameters import COUNT, NONE, Rule
from ..inputs.parts import cached
from ..inputs.raw import given_values, read_texts, reconsider
from ..inputs.streaming import generator
from ..kernels.blocks import threads
from ..kernels.dense import spaced_rows
from ..kernels.types import Array
from . import tuned
from .calibration import Maps, column_importances, with_credibility
from .cases import Cases, Encoder, Queries, embed
from .comparables import find_comparables
from .drift import Drift
from .explanation import Explanation
from .familiarity import Familiarity
from .forecasts import Forecast
from .near_copies import near_copies
from .observations import Observations, distinct_states, name_of
from .queries import summaries, weights_on_rows
from .sample import MOST_POINTS, Fold, Sample, gather, split
from .time import time_column, times_of
from .validation import Trial
from .weights import Kernel, Weights

T = TypeVar("T")

#: The rule for the argument `time`.
TIME = Rule(lambda v: isinstance(v, str | Integral | None), 'a column, "auto" or None')
#: With fewer states, held-out skill proves nothing either way, and no forecast is shrunk for it.
_FEWEST_TO_SHRINK = 6
#: The cells in which indicators are told from graded features.
_SAMPLE_CELLS = 2**22
#: The new rows whose forecasts `partial_fit` checks.
_CHECKED_ROWS = 512


class Forecaster(MetricLearner):
    """A learner whose forecast is a weighted share of the training outcomes."""

    random_state: Any
    time: Any
    _columns: list[Column]
    _features: Features
    _seen: Observations
    _kernel: Kernel
    _drift: Drift

    __metadata_request__fit = {"groups": True}
    __metadata_request__partial_fit = {"groups": True}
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
    #: The attribute that holds the held-out skill, if the learner has one.
    _skill_name: ClassVar[str | None] = None

    # What each learner defines.

    def _learn_maps(self, sample: Sample, folds: list[Fold], rng: np.random.Generator) -> Maps:
        raise NotImplementedError

    def _sampling(self) -> tuple[int, bool]:
        """Return the number of bins of a numeric outcome, and whether common states are damped."""
        return tuned.BINS, True

    def _kernel_in_use(self) -> Kernel:
        """Return the fitted kernel, or another if the user asked for a plain estimate."""
        return self._kernel

    # What a classifier or a regressor defines.

    def _observe(self, X: Any, cells: Array, y: Any, **about: Any) -> Observations:
        """Check the outcomes `y` of the user's `X`, and the other arguments of `fit`."""
        raise NotImplementedError

    def _check_forecasts(
        self, forecast: Any, queries: Queries, weights: Weights, new: Observations, rows: Array
    ) -> Array:
        """Return the squared errors on some `new` rows, over that of the overall distribution."""
        raise NotImplementedError

    def _fit_trend(self, sample: Sample, maps: Maps, kernel: Kernel) -> None:
        """Choose how the cases are adjusted. Classes are not."""

    def _forecast(self) -> Forecast:
        """Return what turns a query's weights into its forecast."""
        return Forecast(self._cases())

    # Fitting.

    def _read_rows(self, X: Any, y: Any, counts: Any, **about: Any) -> Observations:
        cells = read_cells(self, X, learn=True, counts=counts)
        seen = self._observe(X, cells, y, counts=counts, **about)
        texts = {c: values[seen.rows] for c, values in read_texts(self, X).items()}
        return replace(seen, texts=texts, name=name_of(y))

    def _fit(self, X: Any, y: Any, **about: Any) -> Self:
        with self._fitting() as model:
            model._learn_from(model._read_rows(X, y, **about))
        return self

    def _learn_from(self, seen: Observations) -> None:
        self._seen = seen
        self._fit_map(generator(self.random_state))
        self._keep_rows(seen)

    def _fit_map(self, rng: np.random.Generator) -> None:
        """Run the stages of a fit. What they hold is freed before the gallery is made."""
        sample, copy_radius = self._encode(rng)
        if self._streams:  # A learner of batches needs no more points than its folds hold.
            sample = sample.draw(MOST_POINTS, rng)
        folds = split(sample, rng)
        maps = self._learn_maps(sample, folds, rng)
        trial = self._calibrate(sample, maps, copy_radius, rng)
        self._report(maps, trial, rng)

    def _encode(self, rng: np.random.Generator) -> tuple[Sample, float]:
        """Fit the features and their scaling; return the points, and how near their copies are."""
        seen = self._seen
        self.time_ = time_column(self.time, self._columns, seen.states)
        features = self._features = Features.fit(seen.states, self._columns, seen.state_counts)
        copies, copy_radius = near_copies(seen.states, features.apply)
        sample = self._gather(copies, rng)
        cells = seen.states if len(sample) == seen.n_states else seen.states[sample.states]
        folds = sample.fold_numbers(tuned.FOLDS + 1)
        F = features.fit_means(cells, self._columns, sample.means, sample.mass, folds)
        Z = self._scale(F, sample.mass)
        return replace(sample, Z=Z, sources=self._encoder.sources), copy_radius

    def _scale(self, F: Array, mass: Array) -> Any:
        """Fit the scaling; return the scaled features, which may be read only on demand."""
        training = self._fit_scaling(F, mass)
        Z = training.unclipped if self._streams else training.Z  # A network has tails of its own.
        Z = Z.take(np.argsort(training.rows), axis=0)
        # Standardised, a rare indicator would put its rows far from all others. That cost
        # StochasticNCA 1% to 6% on four tables.
        _, n_features = Z.shape
        some = spaced_rows(Z, _SAMPLE_CELLS // n_features)
        factors = np.where(is_graded(some), 1, np.maximum(np.ptp(some, axis=0) / 2, 1))
        self._scaling.scale = self._scaling.scale * factors
        return Z / factors if isinstance(Z, np.ndarray) else Z

    def _gather(self, copies: Array, rng: np.random.Generator) -> Sample:
        times = times_of(self._seen.states, self._time, self._seen.state)
        return gather(self._seen, copies, times, *self._sampling(), rng)

    def _calibrate(
        self, sample: Sample, maps: Maps, copy_radius: float, rng: np.random.Generator
    ) -> Trial:
        """Keep the map, and set its kernel's shrinkage and the trend, by the held-out forecasts."""
        trial = maps.trial
        if self._seen.n_states >= _FEWEST_TO_SHRINK:
            trial = maps.validation.shrink(trial)
        _, damped = self._sampling()
        self._metric = maps.metric
        self._kernel = replace(trial.kernel, rate=maps.rate, damped=damped, copy_radius=copy_radius)
        if self._seen.has_repeats or copy_radius:
            self._kernel = with_credibility(self._kernel, self._metric, sample, rng)
        self._fit_trend(sample, maps, trial.kernel)
        return trial

    def _report(self, maps: Maps, trial: Trial, rng: np.random.Generator) -> None:
        """Set the importances, and the held-out skill against which new rows are checked."""
        self.feature_importances_ = column_importances(maps, trial.kernel, self.n_features_in_, rng)
        if self._skill_name:
            setattr(self, self._skill_name, maps.validation.skill(trial))
        checked = slice(-1 if self._numeric else None, None)  # Of a number's targets, the mean.
        skill = maps.validation.skill(trial, checked)
        self._drift = Drift(self._seen.total_count, 1 - skill)

    def _keep_rows(self, seen: Observations, gallery: Gallery | None = None) -> None:
        """Keep observations, and a gallery with a point for each of their states."""
        if gallery is None:
            gallery = embed(self._encoder, self._metric, seen.states)
        state, rows = np.divmod(np.unique(seen.state * seen.n_rows + seen.rows), seen.n_rows)
        self._seen = seen
        self._gallery = replace(gallery, rows=rows, repeats=np.bincount(state))
        self.columns_ = {column.name: str(column) for column in self._columns}

    def _partial_fit(self, X: Any, y: Any, **about: Any) -> Self:
        if not hasattr(self, "_metric"):
            return self._fit(X, y, **about)
        forecast = self._forecast()
        with self._fitting(afresh=False) as model:
            model._add_rows(forecast, model._read_rows(X, y, **about))
        return self

    def _add_rows(self, forecast: Forecast, new: Observations) -> None:
        """Check the forecasts of `new` rows, add them, and learn again if the map is stale."""
        cases = forecast.cases
        seen, place = cases.seen.followed_by(new)
        rows = spaced_rows(np.argsort(new.state, kind="stable"), _CHECKED_ROWS)
        counts = new.counts[rows]
        counts *= new.total_count / counts.sum()
        queries = cases.fill_gaps(new.cells_of(rows))
        errors = self._check_forecasts(forecast, queries, cases.weigh(queries), new, rows)
        self._drift = self._drift.after(errors, counts)
        if self._drift.is_stale(seen, self._encoder.idle_columns):
            cells = seen.states[seen.state]
            self._columns, cells, texts = reconsider(self._columns, cells, seen.texts, seen.counts)
            states, state = distinct_states(cells)
            self._learn_from(replace(seen, states=states, state=state, texts=texts))
        else:
            self._note_new_categories(seen)
            added = embed(self._encoder, self._metric, new.states)
            _, first = np.unique(place, return_index=True)
            self._keep_rows(seen, self._gallery.joined(added).take(first))

    def _note_new_categories(self, seen: Observations) -> None:
        if self._features.counts:
            classes = np.arange(seen.n_levels)
            targets = seen.outcomes[:, None] if self._numeric else seen.level[:, None] == classes
            cells = seen.states[seen.state]
            self._features = self._features.with_new_categories(cells, targets, seen.counts)

    def _without_rare(self) -> Self:
        """Return a copy that holds nothing which rests on a few rows, but for its gallery."""
        check_is_fitted(self)
        twin = self._without(())
        twin._columns, twin._features = forget_rare(self._columns, self._features)
        return twin

    def without_gallery(self) -> Self:
        """Return a copy that holds no training row, to save or to share.

        It still transforms rows and measures between them. A category of under five training rows
        loses its name and its mean outcome, and is read as a gap. `FusedNCA` is refused if it has
        several metrics, since its training rows bring them.
        """
        return MetricLearner.without_gallery(self._without_rare())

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
        never changes the map. The other arguments are those of `fit`. The map still reflects the
        rows that it was learned from: to erase a person's influence, fit again without their rows.
        """
        if y is None:
            return MetricLearner.with_gallery(self._without_rare(), X)
        check_is_fitted(self)
        about = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
        twin = self._without(self._of_gallery)
        with threads(self.n_jobs):
            twin._replace_rows(X, y, censored=censored, **about)
        return twin

    def _replace_rows(self, X: Any, y: Any, **about: Any) -> None:
        """Forecast from these rows alone, by a map that is never learned again."""
        seen = self._read_rows(X, y, **about)
        self._columns, self._features = forget_rare(
            self._columns, self._features, seen.states, seen.state_counts
        )
        self._note_new_categories(seen)
        self._keep_rows(seen)
        self._drift = Drift(learned_from=np.inf)
        if seen.has_repeats:
            rng = np.random.default_rng(0)
            sample = self._gather(np.arange(seen.n_states), rng)
            sample = replace(sample, Z=self._encoder(seen.states[sample.states]))
            self._kernel = with_credibility(self._kernel, self._metric, sample, rng)

    # Forecasting.

    @property
    def _encoder(self) -> Encoder:
        return Encoder(self._columns, self._features, self._scaling, self._time)

    @property
    def _time(self) -> int | None:
        """The place of the column of time."""
        names = [column.name for column in self._columns]
        return None if self.time_ is None else names.index(self.time_)

    def _cases(self) -> Cases:
        gallery = self._searched()
        if not hasattr(self, "_seen"):
            raise ValueError("This model's rows have no outcomes. Call with_gallery(X, y).")
        (COUNT | NONE).check("n_neighbors", getattr(self, "n_neighbors", None))
        return Cases(self._encoder, self._metric, gallery, self._seen, self._kernel_in_use())

    def _feature_names(self) -> list[Any]:
        own = {column.name for column in self._columns}
        return [name if name in own else None for name in self._features.names(self._columns)]

    def _read_query(self, X: Any) -> Array:
        return self._features.apply(read_cells(self, X))

    def _ask(self, X: Any, answer: Callable[..., T], *arguments: Any) -> T:
        """Read the queries `X`; return ``answer(forecast, cells, *arguments)``, on the threads."""
        forecast, cells = self._forecast(), read_cells(self, X)
        with threads(self.n_jobs):
            return answer(forecast, cells, *arguments)

    def effective_size(self, X: Any) -> Array:
        """Return how many observations each row's forecast rests on, :eq:`eq-snca-size`.

        A forecast of small size is shrunk further toward the overall distribution. Correlated
        observations count in full.
        """
        return self._ask(X, summaries, lambda forecast, queries, weights: weights.sizes)

    def neighbor_weights(self, X: Any) -> csr_array:
        """Return the exact weight of each training row in the forecast for each row of `X`.

        The result is a sparse array of shape (queries, training rows), in the order in which the
        rows were given. What a row lacks of 1 goes to the overall distribution. So for classes, or
        with ``trend=0``, the mean is
        ``W @ y + (1 - W.sum(axis=1)) * np.average(y, weights=sample_weight * counts)``.
        With a trend, each row sums to 1, and the weights apply to the adjusted outcomes: see
        `Explanation`.
        """
        return self._ask(X, weights_on_rows)

    def _familiarity(self) -> Callable[[], Familiarity]:
        """Return a function that calibrates familiarity for the present fit, at its first call."""
        cases = self._cases()
        unknown = np.zeros(cases.encoder.n_columns)  # A file of format 2 has no importances.
        importances = getattr(self, "feature_importances_", unknown)
        calibrate = partial(Familiarity, cases, importances)
        return partial(cached, cases.seen, "familiarity", calibrate)

    def explain(self, X: Any, n_cases: int = 5) -> list[Explanation]:
        """Return an `Explanation` of each row's forecast, to print or to show.

        It gives the forecast in words, what happened in the similar past cases, and a warning if
        the row is unusual. The `n_cases` of most weight are shown beside the query.
        See :doc:`/book/explaining`.
        """
        COUNT.check("n_cases", n_cases)
        found = self._ask(X, find_comparables, n_cases)
        given, familiarity = given_values(self, X), self._familiarity()
        return [Explanation(each, values, familiarity) for each, values in zip(found, given)]

    def familiarity(self, X: Any) -> Array:
        """Return the share of held-out training rows that are at least as unusual as each row.

        About 2% of ordinary rows score .02 or less. Near 0, do not trust the forecast. A row is
        unusual if one value is unlike any in its column, if a value is rare given the others, as a
        treatment that such patients never had, or if no training row is near it. A later date alone
        is not unusual. `Explanation.unusual` names the columns.
        """
        calibrated = self._familiarity()
        return self._ask(X, lambda _, cells: calibrated()(cells))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
