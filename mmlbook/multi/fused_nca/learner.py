"""The FusedNCA learner: from weighted rows to a path, a kernel vote, and explanations."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from ...core.fusion import FusionPath, KeepsPath
from ...core.metrics import ReferenceMetric
from ...forecast import tuned
from ...forecast.classifier import ForecastClassifier
from ...forecast.forecaster import TIME, Maps
from ...forecast.observations import Observations
from ...forecast.sample import Fold, Sample, enough_folds
from ...forecast.validation import Validation
from ...forecast.weights import Kernel, NearestRows
from ...inputs.labels import distinct_labels, read_target, read_weights
from ...inputs.parameters import AUTO, COUNT, NON_NEGATIVE, NONE, POSITIVE, Rule, one_of
from ...kernels.blocks import map_items
from ...kernels.types import Array, Seed
from ...stochastic.search import first_good
from .fit import PathFit, balance, feature_bases
from .path import maps_of
from .search import PathSearch, Step

#: A vote counts this many times the candidates that the likelihood sums over.
_VOTERS = 4
#: Of more states than this, the search sees a sample.
MOST_STATES = 4 * tuned.SAMPLE_SIZE
#: The penalties that "auto" tries on the global map and on the biases, strongest first.
_PENALTIES = 300.0, 40.0, 6.0, 1.0
_LOCAL_PENALTIES = 20.0, 2.0
#: The numbers that a fit holds for each entry of a map, mostly in L-BFGS, and for each candidate.
_FLOATS_PER_ENTRY = 60.0
_FLOATS_PER_PAIR = 8.0


def _ladder(value: float | str, default: tuple[float, ...]) -> tuple[float, ...]:
    """Return the values to try for an argument that may be "auto"."""
    return default if isinstance(value, str) else (value,)


@dataclass(eq=False, repr=False)
class FusedNCA(KeepsPath, ForecastClassifier):
    """Local metric fusion on the neighbourhood likelihood. This method is mmlbook's own.

    It fits a global map, gives a bias to each group of points that asks for a different one, and
    fuses similar biases. The loss is stochastic NCA's likelihood, and so is the vote. Penalties,
    the number of metrics and the temperature are chosen inside `fit` by the Brier score and
    the log loss on held-out training rows.
    The training point brings the metric, so the distance is asymmetric.
    The chapter :doc:`/book/fused_nca` derives it.

    The maps act on the features and on the forecasts of a sparse linear model. Of more than 64
    features, they act on the 32 that covary most with the classes and on 32 principal axes.

    An iteration is linear in the rows. Of more than 8,192 distinct rows, the choices and the
    path use a sample, and only the chosen step is then refined on all of them.

    Parameters
    ----------
    n_metrics : int or "auto", default="auto"
        How many metrics to keep; fewer if the groups would have under 20 rows. "auto" takes the
        fewest within one standard error, and 0.2%, of the best.
    penalty : float or "auto", default="auto"
        How strongly the global map is held near a multiple of the identity. "auto" tries 300,
        40, 6 and 1.
    local_penalty : float or "auto", default="auto"
        The penalty on each bias. "auto" tries 20 and 2.
    temperature : float or "auto", default="auto"
        Squared distances are divided by it in the vote. "auto" climbs to the best.
    max_metrics : int, default=8
        The number of groups that the fusion starts from.
    n_candidates : int, default=64
        The nearest rows that the likelihood sums over. The vote counts four times as many, or
        up to 2,048 if a class is rare.
    n_neighbors : int, optional
        Use a plain, unweighted vote of this many neighbours. It can be set after `fit`.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight, in the loss and in the vote.
    time : str, int or None, default="auto"
        The column that says when each row was observed: the name or position of a column of dates
        or numbers. Rows are then held out in stretches of time. "auto" takes a column of dates if
        there is one, and None takes no column.
    max_iter : int, default=12
        Most L-BFGS steps in a round, between two searches for candidates. Rounds are meant to
        be cut short, so no warning is raised.
    tol : float, default=1e-4
        The fall in loss at which L-BFGS stops.
    standardize : bool, default=True
        Scale each feature to unit variance inside `fit`.
    random_state : int, RandomState or None, default=0
        Deals the held-out folds.
    n_jobs : int, optional
        Threads; by default as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    n_metrics_ : int
    penalty_, local_penalty_, temperature_ : float
        As chosen. `local_penalty_` is NaN if there were never several metrics.
    path_ : FusionPath
        Every step of the fusion, with its held-out accuracy.
    brier_scores_ : array
        Each step's held-out Brier score.
    time_ : str, int or None
        The column of time that was used.
    columns_, feature_importances_
        As for `DeepNCA`.
    loss_history_ : array
        The loss at the start, and after each of the `n_iter_` rounds along the path.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from mmlbook import FusedNCA
    >>> X, y = load_wine(return_X_y=True)
    >>> model = FusedNCA().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> print(model.explain(X[:1])[0])
    Forecast of the outcome: 0, with a probability of ...
    """

    _rules = {
        "n_metrics": COUNT | AUTO,
        "penalty": NON_NEGATIVE | AUTO,
        "local_penalty": NON_NEGATIVE | AUTO,
        "temperature": POSITIVE | AUTO,
        "max_metrics": COUNT,
        "time": TIME,
        "n_candidates": COUNT,
        "n_neighbors": COUNT | NONE,
        "class_weight": Rule(lambda v: isinstance(v, dict), "a dict") | one_of("balanced", None),
    }
    _saved = ForecastClassifier._saved | {"kernels": "_kernels"}
    _unit_spread = True
    _remedy = "Use DeepNCA, which takes millions of rows, or reduce the features by PCA"

    n_metrics: int | str = "auto"
    _: KW_ONLY
    penalty: float | str = "auto"
    local_penalty: float | str = "auto"
    temperature: float | str = "auto"
    max_metrics: int = 8
    n_candidates: int = 64
    n_neighbors: int | None = None
    class_weight: dict[Any, float] | str | None = None
    time: int | str | None = "auto"
    max_iter: int = 12
    tol: float = 1e-4
    standardize: bool = True
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def _floats_needed(self, n: int, d: int) -> float:
        maps = _FLOATS_PER_ENTRY * max(self.max_metrics, self._wanted) * tuned.MOST_FEATURES * d
        return maps + _FLOATS_PER_PAIR * n * (min(self.n_candidates, n) + d)

    def _observe(self, X: Any, cells: Array, y: Any, **about: Any) -> Observations:
        if not isinstance(self.class_weight, dict):
            seen = super()._observe(X, cells, y, **about)
            return replace(seen, balanced=self.class_weight == "balanced")
        classes, places = distinct_labels(read_target(y, len(cells)))
        unknown = self.class_weight.keys() - set(classes.tolist())
        if unknown and not hasattr(self, "_metric"):
            raise ValueError(f"class_weight names {list(unknown)}, which are not classes of y.")
        for label, factor in self.class_weight.items():
            NON_NEGATIVE.check(f"class_weight[{label!r}]", factor)
        factors = np.array([self.class_weight.get(c, 1.0) for c in classes.tolist()])
        weights = read_weights(about.get("sample_weight"), len(cells)) * factors[places]
        if not weights.any():
            raise ValueError("class_weight is zero for every class.")
        seen = super()._observe(X, cells, y, **about | {"sample_weight": weights})
        return seen if factors.all() else seen.with_levels(classes[factors == 0])

    def _learn_maps(self, sample: Sample, folds: list[Fold], rng: np.random.Generator) -> Maps:
        search = self._search(sample, folds, rng)
        steps = list(tqdm(self._steps(search), desc="FusedNCA", disable=not self.verbose))
        steps = steps[1:] + steps[:1]  # The path ends at the one metric that it grew from.
        best = self._choose_step(steps, search.validation)
        self._keep_path(sample, search.fits[-1], steps, best)
        self._keep_scores(search.validation, steps)
        metric = self._use_step(best, self._encoder(self._seen.states))
        chosen = steps[best]
        return Maps(metric, self._kernel.rate, search.validation, chosen.metrics, chosen.trial)

    def _path_fit(self, points: Sample, basis: Array) -> PathFit:
        return PathFit(points, basis, self.n_candidates, self.max_iter, self.tol)

    def _search(self, sample: Sample, folds: list[Fold], rng: np.random.Generator) -> PathSearch:
        """Set up a fit for each fold, and one for all the states."""
        (temperature,) = _ladder(self.temperature, (1.0,))
        n_voters = _VOTERS * self.n_candidates
        # Among few voters, a rare class would often be missing.
        n_voters = max(n_voters, min(round(n_voters / balance(sample)), tuned.SAMPLE_SIZE))
        kernel = Kernel(squared=True, rate=1 / temperature, most=n_voters)
        folds = enough_folds(folds, tuned.HELD_OUT / 2)
        validation = Validation(folds, kernel, rng, n_known=MOST_STATES)
        # A sample keeps the rows of a rare class, and needs fewer of the others.
        size = int(MOST_STATES * np.sqrt(balance(sample)))
        points = [each.draw(size, rng) for each in (*validation.known, sample)]
        fits = map_items(self._path_fit, points, feature_bases(validation, points))
        map_items(PathFit.start, fits)
        rate_step = 2**0.5 if self.temperature == "auto" else 1
        return PathSearch(validation, fits, kernel.rate, rate_step)

    def _steps(self, search: PathSearch) -> Iterator[Step]:
        """Choose the penalties; yield the step of one metric, then those from the most to two."""
        self.penalty_, one = search.one_metric(_ladder(self.penalty, _PENALTIES))
        self.local_penalty_ = np.nan
        yield one
        most = 1 if self._wanted == 1 else max(self.max_metrics, self._wanted)
        n_groups = search.split(most) if most > 1 else 1
        if n_groups > 1:
            local_penalties = _ladder(self.local_penalty, _LOCAL_PENALTIES)
            self.local_penalty_, first = search.all_groups(self.penalty_, local_penalties)
            yield first
            yield from search.fusions(self.penalty_, self.local_penalty_, n_groups, self._wanted)

    def _choose_step(self, steps: list[Step], validation: Validation) -> int:
        """Return the step that was asked for, or the last that is not clearly behind the best."""
        if self._wanted:
            fits = [step.positions[-1].merged.max() < self._wanted for step in steps]
            return fits.index(True)
        trials = [step.trial for step in reversed(steps)]
        return len(steps) - 1 - first_good(validation, trials)

    def _keep_path(self, sample: Sample, final: PathFit, steps: list[Step], best: int) -> None:
        """Set `path_`. If the `final` fit saw a sample, refine the `best` step on all states."""
        positions = [step.positions[-1] for step in steps]
        groups = final.groups_of(sample) if len(steps) > 1 else np.zeros_like(sample.ids)
        if len(sample) > MOST_STATES:
            whole = self._path_fit(sample, final.basis)
            whole.scale, whole.first_groups = final.scale, groups
            whole.move(positions[best])
            whole.descend(self.penalty_, self.local_penalty_, rounds=2)
            positions[best] = whole.position
        _, first = np.unique(sample.states, return_index=True)
        self.path_ = FusionPath()
        for position in positions:
            # The triangular factor gives the same distances, with at most one row for a feature.
            maps = np.linalg.qr(maps_of(position.parameters, final.scale) @ final.basis, mode="r")
            self.path_._add(np.asarray(maps), position.owners(groups[first]))
        self.loss_history_ = np.array(final.position.history)
        self.n_iter_ = len(self.loss_history_) - 1

    def _keep_scores(self, validation: Validation, steps: list[Step]) -> None:
        """Set each step's kernel, and its held-out scores."""
        trials = map_items(validation.shrink, [step.trial for step in steps])
        picks = np.transpose([trial.forecasts.argmax(axis=1) for trial in trials])
        right = np.take_along_axis(validation.targets, picks, axis=1)
        self.path_.validation_scores = validation.shares @ right
        self.brier_scores_ = np.array([validation.squared_error(trial) for trial in trials])
        self._kernels = np.array([(t.kernel.rate, t.kernel.prior, t.kernel.floor) for t in trials])
        self._kernel = validation.kernel

    def _use_step(self, step: int, anchors: Array) -> ReferenceMetric:
        rate, prior, floor = self._kernels[step].tolist()
        self._kernel = replace(self._kernel, rate=rate, prior=prior, floor=floor)
        self.temperature_ = 1 / rate
        return super()._use_step(step, anchors)

    def _kernel_in_use(self) -> Kernel:
        if self.n_neighbors is None:
            return self._kernel
        return NearestRows(True, most=self.n_neighbors, is_plain=True)
