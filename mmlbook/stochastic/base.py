"""What is particular to `StochasticNCA` and its regressor: a linear map, and a Gaussian kernel."""

from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Self

import numpy as np

from ..core.linalg import pad_rows
from ..core.metrics import LinearMetric
from ..core.optimise import warn_if_cut_short
from ..forecast import tuned
from ..forecast.forecaster import TIME, Forecaster, Maps
from ..forecast.sample import Fold, Sample, enough_folds
from ..forecast.targets import bin_counts
from ..forecast.validation import Validation
from ..forecast.weights import Kernel, NearestStates
from ..inputs.columns import Column
from ..inputs.parameters import AUTO, COUNT, FRACTION, NON_NEGATIVE, NONE, number
from ..inputs.reading import column_names
from ..kernels.types import Array, Seed
from .counts import StateCounts
from .directions import principal, spread
from .objective import MapFitter
from .search import Candidate, MapSearch

#: With fewer distinct states, too few could be held out to choose anything.
_FEWEST_STATES = 3 * tuned.FOLDS
#: The penalties that "auto" tries, weakest first.
_PENALTIES = tuple(4.0**power for power in range(7))
#: `max_states` are this many batches, and the final fit sees this many times `max_states`.
_BATCHES = 4
#: A batch holds the points of at most so many average classes, so that ten times the classes cost
#: about ten times as much.
_CLASSES_PER_BATCH = 32
#: A state counts as often visited beyond this many visits.
_OFTEN = 10
#: The most points from which the final bandwidth is tuned. It should narrow as they grow.
_BANDWIDTH_POINTS = 4 * tuned.SAMPLE_SIZE
#: The arrays of a map's size that L-BFGS holds, with some to spare.
_COPIES = 40.0


def _draw_by_class(points: Sample, size: int, rng: np.random.Generator) -> Sample:
    """Draw about `size` points; sort them by their likeliest class, and within it at random."""
    points = points.draw(size, rng)
    return points.take(np.lexsort((rng.random(len(points)), points.counts.argmax(axis=1))))


def _width(points: Sample, L: Array, metrics: list[LinearMetric], rate: float) -> float:
    """Return what to divide `L` by, to spread the points as the `metrics` do at this `rate`."""
    wanted = np.mean([spread(points, metric.map) for metric in metrics]) * np.sqrt(rate)
    return float(spread(points, L) / wanted)


@dataclass(eq=False, repr=False)
class StateLearner(Forecaster):
    """Stochastic NCA on distinct states."""

    _rules = {
        "n_components": COUNT | AUTO | NONE,
        "n_neighbors": COUNT | NONE,
        "n_init": COUNT,
        "n_bins": number(lambda v: v >= 2, "an integer of at least 2", Integral),
        "penalty": NON_NEGATIVE | AUTO,
        "max_states": number(lambda v: v >= 20, "an integer of at least 20", Integral),
        "time": TIME,
        "trend": FRACTION | AUTO,
    }
    _metric_kind = LinearMetric
    _skill_name = "held_out_gain_"
    _unit_spread = True

    n_components: int | str | None = "auto"
    _: KW_ONLY
    n_neighbors: int | None = None
    n_init: int = 4
    penalty: float | str = "auto"
    max_states: int = 2000
    time: int | str | None = "auto"
    standardize: bool = True
    max_iter: int = 200
    tol: float = 1e-5
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def fit_counts(self, counts: StateCounts) -> Self:
        """Learn from merged counts, as `fit` would from the whole log in random order.

        The training rows, to which `kneighbors` and `explain` refer, are then those of `states_`.
        """
        if not isinstance(counts, StateCounts):
            raise TypeError(
                "fit_counts takes a StateCounts. For arrays, use fit(X, y, counts=...)."
            )
        if not counts.table.nnz:
            raise ValueError("The counts are empty: add at least one observation.")
        with self._fitting() as model:
            X, y, repeats = counts.to_rows()
            model.n_features_in_ = X.shape[1]
            if counts.feature_names is not None:
                model.feature_names_in_ = counts.feature_names.copy()
            model._columns = [Column(name, "number") for name in column_names(model)]
            seen = model._observe(None, X, y, counts=repeats)
            model._learn_from(replace(seen, rows=seen.state, n_rows=len(seen.states)))
        return self

    @property
    def states_(self) -> Array:
        """The distinct training states, sorted, in the features that `components_` maps."""
        return self._features.apply(self._seen.states)

    @property
    def counts_(self) -> Array:
        """How often each class, or each bin of a number, followed each state."""
        return bin_counts(self._seen, getattr(self, "n_bins", 0))

    @property
    def prior_visits_(self) -> float:
        """How many of a state's own visits the other states are worth."""
        return self._kernel.credibility

    @prior_visits_.setter
    def prior_visits_(self, value: float) -> None:
        self._kernel = replace(self._kernel, credibility=value)

    @property
    def shrinkage_(self) -> float:
        """How many observations the overall distribution is worth."""
        return self._kernel.prior

    @shrinkage_.setter
    def shrinkage_(self, value: float) -> None:
        self._kernel = replace(self._kernel, prior=value)

    def _sampling(self) -> tuple[int, bool]:
        return getattr(self, "n_bins", 0), self.penalty != 0

    def _floats_needed(self, n: int, d: int) -> float:
        return _COPIES * d * (tuned.MOST_FEATURES if self.penalty == "auto" else d)

    def _learn_maps(self, sample: Sample, folds: list[Fold], rng: np.random.Generator) -> Maps:
        search = self._search(sample, folds, rng)
        rank = None if self.n_components == "auto" else self._rank(sample.Z.shape[1])
        chosen = search.choose(rank)
        points = _draw_by_class(sample, _BATCHES * self.max_states, rng)
        L = self._fit_final_map(points, chosen, drops_rows=not (search.is_tuned or rank))
        validation, trial, self.width_ = search.validation, chosen.trial, 1.0
        if search.is_tuned or len(sample) > self.max_states:
            validation = Validation(validation.folds, trial.kernel, rng, n_known=_BANDWIDTH_POINTS)
            trial = validation.tune(validation.measure(chosen.metrics), trial.kernel.rate, 2**0.5)
            self.width_ = _width(points, L, chosen.metrics, trial.kernel.rate)
        metric = self._linear(pad_rows(L / self.width_, rank or len(L)))
        self.n_components_, self.penalty_ = len(metric.map), chosen.penalty
        return Maps(metric, 1.0, validation, chosen.metrics, trial)

    def _penalties(self) -> tuple[float, ...]:
        """Return the penalties to try. With only one, nothing is chosen on held-out points."""
        n_states = len(self._seen.states)
        if n_states <= 2 or len(self._seen.levels) == 1:
            return (0.0,)  # The loss is flat, and a penalty would only erase the map.
        if not isinstance(self.penalty, str):
            return (float(self.penalty),)
        # Few states make a noisy test, and if each was often visited, a map can hardly overfit.
        is_small = n_states < tuned.FEW_STATES and self._seen.visits.mean() > _OFTEN
        return (1.0,) if is_small or n_states < _FEWEST_STATES else _PENALTIES

    def _batch_size(self, points: Sample, n_batches: int) -> int:
        """Return a share of `max_states`; less if the classes are small."""
        most = self.max_states // n_batches
        if self.penalty != "auto":
            return most
        return min(most, 1 + len(points) * _CLASSES_PER_BATCH // points.targets.shape[1])

    def _search(self, sample: Sample, folds: list[Fold], rng: np.random.Generator) -> MapSearch:
        """Set up the fits to the folds."""
        if len(self._seen.states) < _FEWEST_STATES:
            folds = [Fold(sample, sample)]
        folds = enough_folds(folds, tuned.HELD_OUT)
        validation = Validation(folds, Kernel(squared=True), rng)
        train = [_draw_by_class(fold.train, 2 * self.max_states, rng) for fold in folds]
        steps = min(tuned.FOLD_STEPS, self.max_iter)
        fitter = MapFitter(self._batch_size(train[0], _BATCHES), steps, self.tol)
        shape = self.n_init - 1, sample.Z.shape[1]
        directions = [rng.normal(size=shape) for _ in train]
        return MapSearch(validation, train, fitter, self._penalties(), directions)

    def _fit_final_map(self, points: Sample, chosen: Candidate, drops_rows: bool) -> Array:
        """Fit a map to all the `points`, from the best of the folds' maps."""
        name = type(self).__name__
        batch_size = self._batch_size(points, _BATCHES if len(points) > self.max_states else 1)
        fitter = MapFitter(batch_size, self.max_iter, self.tol, name if self.verbose else None)
        starts = [each.leading(points, chosen.rank) for each in chosen.maps[: self.n_init]]
        start = fitter.best_start(points, chosen.penalty, starts)
        final = fitter.full(points, chosen.penalty, start)
        if drops_rows:
            final = fitter.thinnest(points, chosen.penalty, final)
        self.loss_history_, self.n_iter_ = final.history, max(1, len(final.history) - 1)
        warn_if_cut_short(name, final.history, self.max_iter)
        return principal(points, final.L)

    def _kernel_in_use(self) -> Kernel:
        if self.n_neighbors is not None:
            return NearestStates(True, 0.0, 0.0, most=self.n_neighbors, damped=False, is_plain=True)
        if self._kernel.prior == 0:  # The poster's plain estimate.
            return replace(self._kernel, floor=0.0, most=len(self._gallery.points), is_plain=True)
        return self._kernel
