"""The MML-LMF learner: its constraints, its path, and the choice of a step."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata
from tqdm import tqdm

from ...core.classifier import MetricClassifier
from ...core.constraints import Constraints
from ...core.fusion import FusionPath, KeepsPath
from ...core.metrics import Metric
from ...core.optimise import lbfgs
from ...core.validation import holdouts, simplest_good
from ...core.vote import vote
from ...inputs.parameters import AUTO, COUNT, NON_NEGATIVE, POSITIVE, one_of
from ...kernels.pairs import PairList
from ...kernels.search import Index
from ...kernels.types import Array, Objective, Seed
from .path import fusion_steps, global_problem
from .selection import neighbour_constraints

#: Constraints to fit on, and a function that scores maps and owners on each held-out case.
_Trial = tuple[Constraints, Callable[[Array, Array], Array]]

_ENOUGH_CASES = 2000  # Folds are held out in turn until this many rows or pairs have been scored.
_STEPS_PER_ROUND = 8  # Of L-BFGS, before the neighbours are chosen again.


@dataclass(eq=False, repr=False)
class MMLLMF(KeepsPath, MetricClassifier):
    """Multiple metric learning via local metric fusion (Guo et al. 2023).

    A global map is fitted to neighbour constraints. Each constraint that it violates gets a bias
    of its own, in closed form, and similar biases are fused until one metric is left. Each
    training point then brings the metric that suits its constraints best, so the distance is
    asymmetric. The chapter :doc:`/book/fusion` derives it.

    Departures from the paper: the number of metrics is chosen on held-out training rows and not
    on test data; the global map is pulled toward the identity; the default schedule is faster.

    Parameters
    ----------
    n_metrics : int or "auto", default="auto"
        How many metrics to keep, the global one included; fewer if too few constraints are
        violated. "auto" takes the fewest whose held-out score is within one standard error of
        the best.
    constraints : {"pairs", "triplets", "quadruplets", "ranked"}, default="pairs"
        What `fit` builds from each row's neighbours. "triplets" compares every friend with every
        rival. "ranked" compares only the r-th nearest friend with the r-th nearest rival, up to
        the smaller of `k1` and `k2`: see :eq:`eq-benchmarks-ranked`.
    k1, k2 : int, default=3
        Neighbours of the same class, and of other classes, for each row.
    n_rounds : int, default=1
        How often `fit` chooses those neighbours. The first round is by Euclidean distance, as in
        the paper, and each later one is under the metric learned so far. The chapter
        :doc:`/book/benchmarks` measures what more rounds gain.
    gamma : float, default=2.0
        The squared distance that should part matched from mismatched pairs.
    lambda1 : float, default=0.0
        The paper's penalty on the size of the global map.
    pull : float, default=0.03
        How strongly the global map is held near a multiple of the identity. 0 is the paper's (10).
    lambda2 : float, default=1.0
        The penalty on the size of each bias.
    lambda3 : float, default=1.0
        The penalty on differences between biases.
    delta : float, default=1.0
        How fast the weight between two biases falls with their distance.
    schedule : {"fast", "literal"}, default="fast"
        "literal" is Algorithm 1 as printed: its time is cubic in the violated constraints, and
        it refuses more than 2,000. "fast" starts from at most `max_metrics` metrics and removes
        a quarter of them each round.
    max_metrics : int, default=128
        Where the fast path starts. Memory is about ``12 * max_metrics * d**2`` numbers.
    n_neighbors : int, default=3
        Neighbours that vote.
    max_iter : int, default=200
        Most L-BFGS steps for the global map.
    tol : float, default=1e-6
        The relative fall in loss at which L-BFGS stops.
    standardize : bool, default=True
        Scale each feature to unit variance inside `fit`.
    random_state : int, RandomState or None, default=0
        Deals the held-out folds.
    n_jobs : int, optional
        Threads; by default as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    n_metrics_ : int
        The number of metrics kept.
    path_ : FusionPath
        Every step of the fusion.
    counts_ : dict
        How many "constraints" there were and how many were "violated"; how many first biases
        were saddles ("initial_saddles"); and the same for (8) ("updates", "update_saddles").
    loss_history_ : array
        The global map's loss per constraint, at the start and after each of `n_iter_` steps.

    Examples
    --------
    >>> from mmlbook import MMLLMF
    >>> from mmlbook.evaluation import benchmark_split
    >>> X_train, X_test, y_train, y_test = benchmark_split("wine")
    >>> model = MMLLMF(constraints="ranked", k1=10, k2=10, n_rounds=8)
    >>> model.fit(X_train, y_train).score(X_test, y_test) > 0.9
    True
    >>> model.at_step(-1).n_metrics_  # The path ends at the global metric.
    1
    """

    _rules = {
        "n_metrics": COUNT | AUTO,
        "constraints": one_of("pairs", "triplets", "quadruplets", "ranked"),
        "schedule": one_of("fast", "literal"),
        **dict.fromkeys(["k1", "k2", "n_rounds", "max_metrics"], COUNT),
        **dict.fromkeys(["gamma", "lambda2"], POSITIVE),
        **dict.fromkeys(["lambda1", "pull", "lambda3", "delta"], NON_NEGATIVE),
    }

    n_metrics: int | str = "auto"
    _: KW_ONLY
    constraints: str = "pairs"
    k1: int = 3
    k2: int = 3
    n_rounds: int = 1
    gamma: float = 2.0
    lambda1: float = 0.0
    pull: float = 0.03
    lambda2: float = 1.0
    lambda3: float = 1.0
    delta: float = 1.0
    schedule: str = "fast"
    max_metrics: int = 128
    n_neighbors: int = 3
    max_iter: int = 200
    tol: float = 1e-6
    standardize: bool = True
    random_state: Seed = 0
    n_jobs: int | None = None
    verbose: bool = False

    def _floats_needed(self, n: int, d: int) -> float:
        most = max(self.max_metrics, self._wanted)
        return (40.0 + 12 * min(most, n * self.k1 * self.k2)) * d * d + 3.0 * most * most

    def _select(self, Z: Array, y: Array, L: Array | None) -> Constraints:
        """Return constraints between the rows that are nearest under `L`; None is the identity."""
        return neighbour_constraints(Z, y, L, self.constraints, self.k1, self.k2, self.gamma)

    def _constrain(self, Z: Array, y: Array) -> Constraints:
        """Alternate choosing neighbours with improving the global map; return the last choice."""

        def few_steps(objective: Objective, start: Array) -> Array:
            return lbfgs(objective, start, max_iter=_STEPS_PER_ROUND, tol=self.tol)[0]

        constraints, L = self._select(Z, y, None), None
        for _ in range(self.n_rounds - 1):
            L = self._global_map(constraints, few_steps, L)
            constraints = self._select(Z, y, L)
        return constraints

    def _learn(self, Z: Array, y: Array) -> Metric:
        def trial(kept: Array, held: Array) -> _Trial:
            def correct(maps: Array, owner: Array) -> Array:
                k = min(self.n_neighbors, len(kept))
                found = Index(Z[kept], maps, owner).nearest(Z[held], k)[1]
                return vote(y[kept][found], y.max() + 1).argmax(axis=1) == y[held]

            return self._constrain(Z[kept], y[kept]), correct

        return self._fuse(self._constrain(Z, y), y, trial)

    def _require_one_round(self) -> None:
        if self.n_rounds > 1:
            raise ValueError(f"n_rounds={self.n_rounds} needs class labels: use fit.")

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        self._require_one_round()
        if self.constraints != "pairs":
            raise ValueError(f"constraints={self.constraints!r} needs class labels: use fit.")

        def trial(kept: Array, held: Array) -> _Trial:
            rows, inner = np.unique(pairs[kept].ravel(), return_inverse=True)
            ends, matched = pairs[held], same[held]

            def ordered(maps: Array, owner: Array) -> Array:
                """Return the share of pairs of the other kind that each pair is ranked right of."""
                nearest = Index(Z[rows], maps, owner).nearest(Z[ends.ravel()], 1)[1]
                brings = owner[nearest].reshape(-1, 2)
                both_ways = PairList(Z, ends, ends[:, ::-1], brings, len(maps))
                D = np.sqrt(both_ways.distances(maps)).sum(axis=1)
                below = rankdata(D)
                for kind in (matched, ~matched):
                    below[kind] = (below[kind] - rankdata(D[kind])) / max((~kind).sum(), 1)
                return np.where(matched, 1 - below, below)

            fitted_on = Z[rows], inner.reshape(-1, 2), same[kept], self.gamma
            return Constraints.from_pairs(*fitted_on), ordered

        return self._fuse(Constraints.from_pairs(Z, pairs, same, self.gamma), same, trial)

    def _learn_comparisons(self, Z: Array, quadruplets: Array) -> Metric:
        self._require_one_round()

        def trial(kept: Array, held: Array) -> _Trial:
            rows, inner = np.unique(quadruplets[kept].ravel(), return_inverse=True)
            first, second = quadruplets[held][:, [0, 2]], quadruplets[held][:, [1, 3]]

            def met(maps: Array, owner: Array) -> Array:
                nearest = Index(Z[rows], maps, owner).nearest(Z[second.ravel()], 1)[1]
                brings = owner[nearest].reshape(-1, 2)
                D = PairList(Z, first, second, brings, len(maps)).distances(maps)
                return D[:, 0] < D[:, 1]

            return Constraints.from_quadruplets(Z[rows], inner, self.gamma), met

        constraints = Constraints.from_quadruplets(Z, quadruplets, self.gamma)
        return self._fuse(constraints, np.zeros(len(quadruplets)), trial)

    def _global_map(
        self,
        constraints: Constraints,
        minimise: Callable[[Objective, Array], Array],
        previous: Array | None = None,
    ) -> Array:
        objective, start = global_problem(constraints, self.lambda1, self.pull)
        unit = 2.0 ** (16 * round(np.log2(start[0, 0]) / 16))  # L-BFGS expects steps near 1.

        def in_units(L: Array) -> tuple[float, Array]:
            loss, gradient = objective(unit * L)
            return loss, unit * gradient

        return unit * minimise(in_units, (start if previous is None else previous) / unit)

    def _steps(
        self, constraints: Constraints, L0: Array, counts: Counter[str]
    ) -> Iterator[tuple[Array, Array]]:
        return fusion_steps(
            constraints,
            L0,
            lambda2=self.lambda2,
            lambda3=self.lambda3,
            delta=self.delta,
            literal=self.schedule == "literal",
            most=max(self.max_metrics, self._wanted),
            visit=self._wanted,
            counts=counts,
        )

    def _fuse(
        self, constraints: Constraints, strata: Array, trial: Callable[[Array, Array], _Trial]
    ) -> Metric:
        L0 = self._global_map(constraints, self._minimise)
        counts = Counter(constraints=len(constraints))
        self.path_ = FusionPath()
        steps = self._steps(constraints, L0, counts)
        for maps, owner in tqdm(steps, desc="Fusing", disable=not self.verbose):
            self.path_._add(maps, owner)
        names = "constraints", "violated", "initial_saddles", "updates", "update_saddles"
        self.counts_ = {name: counts[name] for name in names}
        if self._wanted:
            step = int(np.argmax(self.path_.n_metrics <= self._wanted))
        elif len(self.path_) == 1 or len(strata) < 10:
            step = len(self.path_) - 1
        else:
            scores = self._validate(strata, trial)
            self.path_.validation_scores = scores.mean(axis=1)
            step = simplest_good(scores)
        return self._use_step(step, constraints.X)

    def _validate(self, strata: Array, trial: Callable[[Array, Array], _Trial]) -> Array:
        """Refit without each fold in turn; score the held-out cases at each step of the path."""
        folds = holdouts(strata, 4, self.random_state)
        folds = folds[: -(-_ENOUGH_CASES // len(folds[0][1]))]
        limits: dict[str, Any] = {"max_iter": self.max_iter, "tol": self.tol}
        columns = []
        for kept, held in tqdm(folds, desc="Choosing", disable=not self.verbose):
            constraints, score = trial(kept, held[:: 1 + len(held) // (2 * _ENOUGH_CASES)])
            L0 = self._global_map(constraints, lambda *problem: lbfgs(*problem, **limits)[0])
            steps = [(len(s[0]), score(*s)) for s in self._steps(constraints, L0, Counter())]
            sizes, scores = map(np.array, zip(*steps, strict=True))
            alike = abs(np.log(self.path_.n_metrics[:, None] / sizes)).argmin(axis=1)
            columns.append(scores[alike].astype(float))
        return np.hstack(columns)
