"""Local metric fusion on the neighbourhood likelihood."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array
from tqdm import tqdm

from ..core.fusion import FusionClassifier, FusionPath, simplest_good
from ..core.inputs import distinct_rows, read_target, read_weights
from ..core.parameters import AUTO, COUNT, NON_NEGATIVE, NONE, POSITIVE, Rule, one_of
from ..core.types import Array, Seed
from ..kernels.blocks import threads
from ..kernels.search import Index
from .explanation import Explanation
from .fused_path import Descent, commonest, maps_of
from .fused_search import Search
from .fused_vote import kernel_vote, kernel_weights


def _tried(value: float | str, *grid: float) -> tuple[float, ...]:
    return grid if isinstance(value, str) else (value,)


class FusedNCA(FusionClassifier):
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
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_metrics": COUNT | AUTO,
        "penalty": NON_NEGATIVE | AUTO,
        "local_penalty": NON_NEGATIVE | AUTO,
        "temperature": POSITIVE | AUTO,
        "max_metrics": COUNT,
        "n_candidates": COUNT,
        "n_neighbors": COUNT | NONE,
        "class_weight": Rule(lambda v: isinstance(v, dict), "a dict") | one_of("balanced", None),
    }

    def __init__(
        self,
        n_metrics: int | str = "auto",
        *,
        penalty: float | str = "auto",
        local_penalty: float | str = "auto",
        temperature: float | str = "auto",
        max_metrics: int = 8,
        n_candidates: int = 64,
        n_neighbors: int | None = None,
        class_weight: dict[Any, float] | str | None = None,
        max_iter: int = 12,
        tol: float = 1e-4,
        standardize: bool = True,
        random_state: Seed = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_metrics = n_metrics
        self.penalty = penalty
        self.local_penalty = local_penalty
        self.temperature = temperature
        self.max_metrics = max_metrics
        self.n_candidates = n_candidates
        self.n_neighbors = n_neighbors
        self.class_weight = class_weight
        self.max_iter = max_iter
        self.tol = tol
        self.standardize = standardize
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @property
    def _most(self) -> int:
        return 1 if self._wanted == 1 else max(self.max_metrics, self._wanted)

    def _floats_needed(self, n: int, d: int) -> float:
        return 60.0 * (1 + self._most) * d * d + n * (8.0 * min(self.n_candidates, n) + 8 * d)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from features `X` of shape (n, d) and class labels `y`.

        `sample_weight` counts how often each row was seen; only its proportions matter. If the
        call fails or is interrupted, an earlier fit stays as it was.
        """
        with self._fitting() as model:
            weights = read_weights(sample_weight, len(read_target(y)))
            Z, codes = model._adopt_labelled(X, y, weights)
            model._learn(Z, model._count(Z, codes, weights[model._rows]))
        return self

    def _class_factors(self, totals: Array) -> Array:
        if not isinstance(self.class_weight, dict):
            return (
                1 / np.where(totals > 0, totals, 1) if self.class_weight else np.ones(len(totals))
            )
        if unknown := self.class_weight.keys() - set(self.classes_.tolist()):
            raise ValueError(f"class_weight names {list(unknown)}, which are not classes of y.")
        factors = np.empty(len(totals))
        for label, code in zip(self.classes_.tolist(), self._class_codes, strict=True):
            factors[code] = self.class_weight.get(label, 1.0)
            NON_NEGATIVE.check(f"class_weight[{label!r}]", factors[code])
        return factors

    def _count(self, Z: Array, y: Array, weights: Array) -> Array:
        """Turn equal rows into states with counts; return each row's state, or its nearest.

        `_states` holds a row for each state. Rows of weight zero make none.
        """
        weights = weights * self._class_factors(np.bincount(y, weights))[y]
        used = np.flatnonzero(weights)
        first, state = distinct_rows(Z[used])
        if len(first) < 2:
            raise ValueError("The weights leave fewer than two distinct rows.")
        cells = weights[used] / weights.max(), (state, y[used])
        counts = csr_array(cells, shape=(len(first), len(self.classes_)))
        self._states, self._cells = used[first], (counts.data, counts.indices, counts.indptr)
        state_of = np.empty(len(Z), np.int64)
        state_of[used] = state
        if len(used) < len(Z):
            state_of[weights == 0] = Index(Z[self._states]).nearest(Z[weights == 0], 1)[1][:, 0]
        return state_of

    @property
    def _counts(self) -> csr_array:
        return csr_array(self._cells, shape=(len(self._states), len(self.classes_)))

    def _learn(self, Z: Array, state_of: Array) -> None:
        states, counts = Z[self._states], self._counts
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
        self._votes = [(step.verdict.temperature, step.verdict.smoothing) for step in steps]
        self._voters = min(self.n_candidates, len(states))
        self.loss_history_, self.n_iter_ = np.array(final.history), len(final.history) - 1
        self._stand_at(chosen)

    def _stand_at(self, step: int) -> None:
        super()._stand_at(step)
        self.temperature_, self._smoothing = self._votes[step]

    def _build_index(self) -> None:
        super()._build_index()
        self._state_index, rows = self._index, self._states
        if not np.array_equal(rows, np.arange(len(self._points))):
            self._state_index = Index(self._points[rows], self._maps, self._owner[rows])

    def _neighbourhood(self, Z: Array) -> tuple[Array, Array, Array]:
        """Return the voting states' weights, squared distances and numbers."""
        D, found = self._state_index.nearest(Z, self._voters)
        return kernel_weights(D, found, self._counts.sum(axis=1), self.temperature_), D, found

    def _probabilities(self, Z: Array) -> Array:
        if self.n_neighbors is not None:
            return super()._probabilities(Z)
        (weights, _, found), counts = self._neighbourhood(Z), self._counts
        P = kernel_vote(weights, found, csr_array(counts / counts.sum(axis=1)[:, None]))
        return P + self._smoothing * (counts.sum(axis=0) / counts.sum() - P)

    def explain(self, X: Any) -> list[Explanation]:
        """Return, for each row of `X`, the neighbours that voted and the metrics they brought."""
        Z, by_code = self._labelled(X), self.classes_[np.argsort(self._class_codes)]
        with threads(self.n_jobs):
            P = self._probabilities(Z)
            if self.n_neighbors is None:
                weights, D, found = self._neighbourhood(Z)
                rows, codes = self._states[found], commonest(self._counts)[found]
            else:
                D, rows = self._nearest(Z, min(self.n_neighbors, len(self._rows)))
                weights, codes = np.full(D.shape, 1 / D.shape[1]), self._labels[rows]
        stress = np.zeros((self.n_metrics_, self.n_features_in_))
        stress[:, self._columns] = (self._maps**2).sum(axis=1) * self._points.var(axis=0)
        stress /= stress.sum(axis=1, keepdims=True)
        names = list(getattr(self, "feature_names_in_", [f"x{f}" for f in range(stress.shape[1])]))
        columns = self._rows[rows], by_code[codes], weights, np.sqrt(D), self._owner[rows]
        heaviest = np.argsort(-weights, axis=1, kind="stable")
        ranked = [np.take_along_axis(column, heaviest, axis=1) for column in columns]
        return [
            Explanation(by_code[p.argmax()], float(p.max()), a, b, c, d, e, stress, names)
            for p, a, b, c, d, e in zip(P, *ranked, strict=True)
        ]
