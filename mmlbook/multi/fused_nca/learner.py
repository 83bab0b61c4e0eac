"""The FusedNCA learner: from weighted rows to a path, a kernel vote, and explanations."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from tqdm import tqdm

from ...core.classifier import MetricClassifier
from ...core.fusion import FusionPath, KeepsPath
from ...core.metrics import ReferenceMetric
from ...core.validation import simplest_good
from ...core.vote import Vote
from ...inputs.parameters import AUTO, COUNT, NON_NEGATIVE, NONE, POSITIVE, Rule, one_of
from ...inputs.reading import read_labels, read_target, read_weights
from ...kernels.blocks import threads
from ...kernels.types import Array, Seed
from .explanation import Explanation
from .path import Descent, commonest, maps_of
from .search import Search
from .vote import Voters


def _tried(value: float | str, *grid: float) -> tuple[float, ...]:
    return grid if isinstance(value, str) else (value,)


@dataclass(eq=False, repr=False)
class FusedNCA(KeepsPath, MetricClassifier):
    """Local metric fusion on the neighbourhood likelihood. This method is mmlbook's own.

    It fits a global map, gives a bias to each group of points that asks for a different one, and
    fuses similar biases. The loss is stochastic NCA's likelihood, and so is the vote. Penalties,
    the number of metrics and the temperature are chosen inside `fit` by the Brier score on
    held-out training rows. The training point brings the metric, so the distance is asymmetric.
    The chapter :doc:`/book/fused_nca` derives it.

    An iteration is linear in the rows. Of more than 8,000 distinct rows, the choices and the
    path use a sample, and only the chosen step is then refined on all of them.

    Parameters
    ----------
    n_metrics : int or "auto", default="auto"
        How many metrics to keep; fewer if the groups would have under 20 rows. "auto" takes the
        fewest within half a standard error of the best.
    penalty : float or "auto", default="auto"
        How strongly the global map is held near a multiple of the identity. "auto" tries 300,
        40, 6 and 1.
    local_penalty : float or "auto", default="auto"
        The penalty on each bias. "auto" tries 20 and 2.
    temperature : float or "auto", default="auto"
        Squared distances are divided by it in the vote. "auto" tries 0.5 to 4.
    max_metrics : int, default=8
        The number of groups that the fusion starts from.
    n_candidates : int, default=64
        The nearest rows that the likelihood and the vote sum over.
    n_neighbors : int, optional
        Use a plain, unweighted vote of this many neighbours. It can be set after `fit`.
    class_weight : dict or "balanced", optional
        Multiplies each row's weight, in the loss and in the vote.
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
        Each step's held-out Brier score, by which the step was chosen.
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
    0, with probability ...
    """

    _rules = {
        "n_metrics": COUNT | AUTO,
        "penalty": NON_NEGATIVE | AUTO,
        "local_penalty": NON_NEGATIVE | AUTO,
        "temperature": POSITIVE | AUTO,
        "max_metrics": COUNT,
        "n_candidates": COUNT,
        "n_neighbors": COUNT | NONE,
        "class_weight": Rule(lambda v: isinstance(v, dict), "a dict") | one_of("balanced", None),
    }
    _saved = MetricClassifier._saved | {"voters": "_voters", "kernels": "_kernels"}
    _of_gallery = (*MetricClassifier._of_gallery, "_voters")

    n_metrics: int | str = "auto"
    _: KW_ONLY
    penalty: float | str = "auto"
    local_penalty: float | str = "auto"
    temperature: float | str = "auto"
    max_metrics: int = 8
    n_candidates: int = 64
    n_neighbors: int | None = None
    class_weight: dict[Any, float] | str | None = None
    max_iter: int = 12
    tol: float = 1e-4
    standardize: bool = True
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    @property
    def _most(self) -> int:
        return 1 if self._wanted == 1 else max(self.max_metrics, self._wanted)

    def _floats_needed(self, n: int, d: int) -> float:
        return 60.0 * (1 + self._most) * d * d + n * (8.0 * min(self.n_candidates, n) + 8 * d)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from features `X` of shape (n, d) and class labels `y`.

        `sample_weight` counts how often each row was seen; only its proportions matter. Rows of
        weight zero are no part of the training set. If the call fails or is interrupted, an
        earlier fit stays as it was.
        """
        with self._fitting() as model:
            X = model._read(X)
            weights = read_weights(sample_weight, len(X))
            model.classes_, classes = read_labels(y, len(X), weights)
            if unknown := model._named_weights.keys() - set(read_target(y).tolist()):
                raise ValueError(f"class_weight names {list(unknown)}, which are not classes of y.")
            factors = model._class_factors(classes, weights)
            training = model._fit_scaling(X, weights * (factors > 0))
            model._vote = Vote.among(classes[training.rows], len(model.classes_))
            weights = (weights * factors)[training.rows]
            voters, state_of = model._count(training.Z, weights)
            model._keep(model._learn_path(training.Z, voters, state_of), training)
            model._voters = model._count(training.unclipped, weights)[0]
        return self

    @property
    def _named_weights(self) -> dict[Any, float]:
        return self.class_weight if isinstance(self.class_weight, dict) else {}

    def _class_factors(self, classes: Array, weights: Array) -> Array:
        """Return what `class_weight` multiplies the weight of each row by."""
        if self.class_weight == "balanced":
            return 1 / np.bincount(classes, weights)[classes]
        for label, factor in self._named_weights.items():
            NON_NEGATIVE.check(f"class_weight[{label!r}]", factor)
        factors = np.array([self._named_weights.get(c, 1.0) for c in self.classes_.tolist()])
        if not factors.any():
            raise ValueError("class_weight is zero for every class.")
        return factors[classes]

    def _count(self, Z: Array, weights: Array) -> tuple[Voters, Array]:
        assert self._vote.labels is not None
        return Voters.among(Z, self._vote.labels, weights, self.n_candidates)

    def _label_gallery(self, y: Any) -> None:
        super()._label_gallery(y)
        classes = np.argsort(self._vote.codes)[self._vote.labels]
        weights = self._class_factors(classes, np.ones(len(classes)))
        if not weights.all():
            raise ValueError("class_weight is zero for a class of y: leave its rows out.")
        self._voters = self._count(self._gallery.points, weights)[0]

    def _learn_path(self, Z: Array, voters: Voters, state_of: Array) -> ReferenceMetric:
        states, counts = Z[voters.rows], voters.table(len(self.classes_))
        start = partial(Descent, k=self.n_candidates, max_iter=self.max_iter, tol=self.tol)
        temperatures = np.array(_tried(self.temperature, *2.0 ** np.arange(-1, 2.1, 0.5)))
        with tqdm(desc="FusedNCA", unit=" steps", disable=not self.verbose) as bar:
            search = Search(states, counts, start, temperatures, self.random_state)
            steps = [search.one_metric(_tried(self.penalty, 300.0, 40.0, 6.0, 1.0))]
            bar.update()
            penalties = _tried(self.local_penalty, 20.0, 2.0)
            for step in search.several_metrics(steps[0], penalties, self._most, self._wanted):
                steps.insert(-1, step)
                bar.update()
        self.penalty_, self.local_penalty_ = search.penalty, search.local_penalty
        scores, final = np.array([step.verdict.scores for step in steps]), search.final
        sizes = np.array([step.owner.max() + 1 for step in steps])
        chosen = (
            int(np.argmax(sizes <= self._wanted)) if self._wanted else simplest_good(scores, 0.5)
        )
        if len(search.sample) < len(states):
            step = steps[chosen]
            whole = start(states, counts, at=(final.scale, step.parameters, step.owner))
            whole.descend(self.penalty_, self.local_penalty_, rounds=2)
            step.parameters = whole.parameters

        self.path_ = FusionPath()
        for step in steps:
            self.path_._add(maps_of(step.parameters, final.scale), step.owner[state_of])
        self.path_.validation_scores = np.array([step.verdict.accuracy for step in steps])
        self.brier_scores_ = -scores.mean(axis=1) if search.folds else np.full(len(steps), np.nan)
        verdicts = [step.verdict for step in steps]
        self._kernels = np.array([(v.temperature, v.smoothing) for v in verdicts])
        self.loss_history_, self.n_iter_ = np.array(final.history), len(final.history) - 1
        return self._use_step(chosen, Z)

    def _use_step(self, step: int, anchors: Array) -> ReferenceMetric:
        self.temperature_ = float(self._kernels[step, 0])
        return super()._use_step(step, anchors)

    @property
    def _smoothing(self) -> float:
        return self._kernels[self.path_.step, 1]

    def _neighbourhood(self, Z: Array) -> tuple[Array, Array, Array]:
        return self._voters.neighbourhood(Z, self._metric.maps, self._gallery, self.temperature_)

    def _probabilities(self, Z: Array) -> Array:
        if self.n_neighbors is not None:
            return super()._probabilities(Z)
        weights, _, found = self._neighbourhood(Z)
        return self._voters.vote(weights, found, len(self.classes_), self._smoothing)

    def explain(self, X: Any) -> list[Explanation]:
        """Return, for each row of `X`, the neighbours that voted and the metrics they brought."""
        Z, gallery = self._to_classify(X), self._gallery
        by_code = self.classes_[np.argsort(self._vote.codes)]
        assert gallery.owner is not None and self._vote.labels is not None
        with threads(self.n_jobs):
            P = self._probabilities(Z)
            if self.n_neighbors is None:
                weights, D, found = self._neighbourhood(Z)
                rows = self._voters.rows[found]
                codes = commonest(self._voters.table(len(by_code)))[found]
            else:
                D, rows = self._nearest(Z, min(self.n_neighbors, len(gallery.rows)))
                weights, codes = np.full(D.shape, 1 / D.shape[1]), self._vote.labels[rows]
        stress = np.zeros((self.n_metrics_, self.n_features_in_))
        variances = self._metric.anchors.var(axis=0) if len(self._metric.anchors) else 1.0
        stress[:, self._scaling.columns] = (self._metric.maps**2).sum(axis=1) * variances
        stress /= stress.sum(axis=1, keepdims=True)
        names = list(getattr(self, "feature_names_in_", [f"x{f}" for f in range(stress.shape[1])]))
        columns = gallery.rows[rows], by_code[codes], weights, np.sqrt(D), gallery.owner[rows]
        heaviest = np.argsort(-weights, axis=1, kind="stable")
        ranked = [np.take_along_axis(column, heaviest, axis=1) for column in columns]
        return [
            Explanation(by_code[p.argmax()], float(p.max()), a, b, c, d, e, stress, names)
            for p, a, b, c, d, e in zip(P, *ranked, strict=True)
        ]
