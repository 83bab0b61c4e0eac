"""The MML-LMF learner: its global map, its path, and the choices made on held-out cases."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from math import ceil
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from tqdm import tqdm

from ...core.classifier import MetricClassifier
from ...core.constraints import Constraints
from ...core.fusion import FusionPath, KeepsPath
from ...core.metrics import Metric, ReferenceMetric
from ...core.optimise import lbfgs
from ...core.validation import holdouts, simplest_good
from ...inputs.parameters import ARRAY, AUTO, COUNT, FUNCTION, NON_NEGATIVE, POSITIVE, Rule, one_of
from ...inputs.parts import cached
from ...kernels.dense import spaced_rows
from ...kernels.types import Array, Objective, Seed
from .path import fit_global_map, fusion_steps, stretch_steps, violated_by
from .priors import prior_map
from .supervision import Comparisons, Labels, Pairs, People

#: The cases to fit on, and those held out.
Folds = list[tuple[Labels, Labels]]

_ENOUGH_CASES = 2000  # Folds are held out in turn until this many cases have been scored.
_STEPS_PER_ROUND = 8  # Of L-BFGS, before the neighbours are chosen again.
_LINEAR = Rule(lambda v: hasattr(v, "get_mahalanobis_matrix"), "a linear learner of mmlbook")
#: What ``constraints="auto"`` tries.
_SELECTIONS: dict[str, dict[str, Any]] = {
    "pairs": {"constraints": "pairs", "n_rounds": 1},
    "none": {"constraints": "pairs", "n_rounds": 1, "pull": 1e6},
    "ranked": {"constraints": "ranked", "k1": 10, "k2": 10, "n_rounds": 3},
}


@dataclass(eq=False, repr=False)
class MMLLMF(KeepsPath, MetricClassifier):
    """Multiple metric learning via local metric fusion (Guo et al. 2023).

    A global map is fitted to neighbour constraints. Each constraint that it violates gets a bias
    of its own, in closed form, and similar biases are fused until one metric is left. Each
    training point then brings the metric that suits its constraints best, so the distance is
    asymmetric. The chapter :doc:`/book/fusion` derives it.

    Departures from the paper: the number of metrics is chosen on held-out training rows and not
    on test data; the global map is pulled toward the identity; the default schedule is faster.
    ``MMLLMF(prior="auto", constraints="auto")`` is our own, more accurate, variant: see
    :doc:`/book/benchmarks`.

    Parameters
    ----------
    n_metrics : int or "auto", default="auto"
        How many metrics to keep, the global one included; fewer if too few constraints are
        violated. "auto" takes the fewest whose held-out score is within one standard error of
        the best; with stretches, which are seldom harmful, it takes the best.
    prior : "identity", "auto", array of shape (d, d) or learner, default="identity"
        The metric that the global map starts from and is pulled toward, and under which the
        first neighbours are found. A direction that it ignores stays ignored. An array is a
        positive semidefinite M, in the units of the raw features. A linear learner, such as
        `KISSME`, is copied and fitted afresh, also on each fold. "auto" chooses on held-out cases
        among the identity, KISSME's metric, their mixture, and a mixture of both with NCA's.
    constraints : {"pairs", "triplets", "quadruplets", "ranked", "auto"} or callable
        What `fit` builds from each row's neighbours; by default the paper's pairs. "triplets"
        compares every neighbour of the row's own class with every one of another class. "ranked"
        compares only the r-th nearest of each kind, up to the smaller of `k1` and `k2`: see
        :eq:`eq-benchmarks-ranked`. "auto" chooses on held-out cases among one round of pairs,
        leaving the prior as it is, and three rounds of ten ranks.

        A function ``f(Z, y)`` returns row numbers: pairs of shape (m, 2), which match if their
        classes do; triplets (anchor, nearer, farther); or quadruplets (a, b, c, d), where a and
        b are the nearer pair. It is called for each round and fold, with the rows under the
        metric so far and the classes as integers. A constraint belongs to its first row.
        `save` keeps only the function's name, so set it again before refitting a loaded model.
    biases : {"auto", "closed_form", "stretch"}, default="auto"
        "closed_form" is the paper's. "stretch" lengthens all distances to a row that is often a
        near neighbour of other classes, :eq:`eq-benchmarks-stretch`; it needs class labels, and
        ignores `lambda2`, `lambda3`, `delta` and `schedule`. "auto" is "stretch" when
        ``constraints="auto"`` is fitted to class labels, and otherwise the paper's.
    k1, k2 : int, default=3
        Neighbours of the same class, and of other classes, for each row.
    n_rounds : int, default=1
        How often `fit` chooses those neighbours. The first round is under the prior, and each
        later one under the metric learned so far.
    gamma : float, default=2.0
        The squared distance that should separate matched from mismatched pairs.
    lambda1 : float, default=0.0
        The paper's penalty on the size of the global map.
    pull : float, default=0.03
        How strongly the global map is held near a multiple of the prior. 0 is the paper's (10).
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
        Seeds the held-out folds.
    n_jobs : int, optional
        Threads; by default as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False
        Show progress bars.

    Attributes
    ----------
    n_metrics_ : int
        The number of metrics kept.
    chosen_ : dict
        The names of the "prior" and the "constraints" that "auto" chose, if it was asked to.
    path_ : FusionPath
        Every step of the fusion.
    counts_ : dict
        How many "constraints" there were and how many were "violated"; how many first biases
        were saddles ("initial_saddles"); and the same for (8) ("updates", "update_saddles").
    loss_history_ : array
        The global map's loss per constraint, at the start and after each of `n_iter_` steps.

    Notes
    -----
    As `prior` or `constraints`, "auto" keeps the option that is named last above, unless another
    leads by two standard errors. If the classes look like identities (there are at least 20, and
    more than a class has rows on average), it holds out whole classes, and seeks them among each
    other. It then tries neither NCA nor ranks, nor does it on given pairs or comparisons. With
    fewer than ten cases nothing is held out, and it takes the identity and pairs.

    Examples
    --------
    >>> from mmlbook import MMLLMF
    >>> from mmlbook.evaluation import benchmark_split
    >>> X_train, X_test, y_train, y_test = benchmark_split("wine")
    >>> model = MMLLMF(prior="auto", constraints="auto")
    >>> model.fit(X_train, y_train).score(X_test, y_test) > 0.9
    True
    >>> model.at_step(-1).n_metrics_  # The path ends at the global metric.
    1
    """

    _rules = {
        "n_metrics": COUNT | AUTO,
        "prior": one_of("identity", "auto") | _LINEAR | ARRAY,
        "constraints": one_of("pairs", "triplets", "quadruplets", "ranked", "auto") | FUNCTION,
        "biases": one_of("auto", "closed_form", "stretch"),
        "schedule": one_of("fast", "literal"),
        "k1": COUNT,
        "k2": COUNT,
        "n_rounds": COUNT,
        "max_metrics": COUNT,
        "gamma": POSITIVE,
        "lambda2": POSITIVE,
        "lambda1": NON_NEGATIVE,
        "lambda3": NON_NEGATIVE,
        "delta": NON_NEGATIVE,
    }

    n_metrics: int | str = "auto"
    _: KW_ONLY
    prior: Any = "identity"
    constraints: str | Callable[[Array, Array], Any] = "pairs"
    biases: str = "auto"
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
    max_iter: int = 200
    tol: float = 1e-6
    random_state: Seed = 0
    verbose: bool = False

    @property
    def _most_metrics(self) -> int:
        return max(self.max_metrics, self._wanted)

    @property
    def _stretches(self) -> bool:
        return self.biases == "stretch"

    def _floats_needed(self, n: int, d: int) -> float:
        most = self._most_metrics
        n_matrices = 40.0 + 12 * min(most, n * self.k1 * self.k2)
        return n_matrices * d * d + 3.0 * most * most

    def without_gallery(self) -> Self:
        """Return a copy that holds no training row, nor does its `prior`. It needs one metric."""
        return super().without_gallery().set_params(prior=clone(self.prior, safe=False))

    def _learn(self, Z: Array, y: Array) -> Metric:
        chooses = AUTO.allows(self.prior) or AUTO.allows(self.constraints)
        n_classes = len(self.classes_)
        identities = n_classes >= 20 and n_classes > len(y) / n_classes
        kind = People if chooses and identities else Labels
        return self._fit_path(kind(Z, y))

    def _learn_pairs(self, Z: Array, pairs: Array, same: Array) -> Metric:
        self._refuse_without_labels(self.constraints not in ("pairs", "auto"))
        return self._fit_path(Pairs(Z, same, pairs))

    def _learn_comparisons(self, Z: Array, quadruplets: Array) -> Metric:
        self._refuse_without_labels(callable(self.constraints))
        return self._fit_path(Comparisons(Z, np.zeros(len(quadruplets)), quadruplets))

    def _refuse_without_labels(self, constraints: bool) -> None:
        needs_labels = {
            "constraints": constraints,
            "n_rounds": self.n_rounds > 1,
            "biases": self._stretches,
        }
        for name, needed in needs_labels.items():
            if needed:
                raise ValueError(f"{name}={getattr(self, name)!r} needs class labels: use fit.")

    def _fit_path(self, data: Labels) -> Metric:
        folds = self._folds(data)
        model = self._resolve_auto(data, folds)
        P, constraints, L0 = model._fit_global(data, self._minimise)
        violated = len(violated_by(L0, constraints))
        counts = Counter(initial_saddles=0, updates=0, update_saddles=0)
        self.path_ = FusionPath()
        steps = model._steps(data, constraints, L0, counts)
        for maps, owner in tqdm(steps, desc="Fusing", disable=not self.verbose):
            self.path_._add(maps @ P, owner)
        self.counts_ = {"constraints": len(constraints), "violated": violated, **counts}
        return self._use_step(self._choose_step(model, folds), data.Z)

    def _choose_step(self, model: Self, folds: Folds) -> int:
        """Return the step of `path_` that was asked for, or else the one that `folds` favour."""
        n_metrics = self.path_.n_metrics
        if self._wanted:
            return int(np.argmax(n_metrics <= self._wanted))
        last = len(n_metrics) - 1
        if not last or not folds:
            return last
        turns = tqdm(folds, desc="Choosing", disable=not self.verbose)
        scores = np.hstack([model._score_steps(kept, held, n_metrics) for kept, held in turns])
        self.path_.validation_scores = scores.mean(axis=1)
        return simplest_good(scores, errors=0 if model._stretches else 1)

    def _folds(self, data: Labels) -> Folds:
        strata = data.strata()
        if len(strata) < 10:
            return []
        folds = holdouts(strata, 4, self.random_state)
        _, first_held = folds[0]
        n_folds = ceil(_ENOUGH_CASES / len(first_held))
        return [
            (data.subset(kept), data.subset(spaced_rows(held, 2 * _ENOUGH_CASES)))
            for kept, held in folds[:n_folds]
        ]

    def _resolve_auto(self, data: Labels, folds: Folds) -> Self:
        """Return a copy whose `prior`, `constraints` and `biases` are not "auto"."""
        model = self._without(())
        votes = type(data) is Labels  # NCA and ranks serve only a vote of neighbours.
        self.chosen_ = {}
        chooses_constraints = self.constraints == "auto"
        if self.biases == "auto" and chooses_constraints and not isinstance(data, Pairs):
            model.biases = "stretch"
        if AUTO.allows(self.prior):
            names = ["identity", "kissme", "shrunk kissme"] + ["nca"] * votes
            maps = {name: [self._prior_map(name, kept) for kept, _ in folds] for name in names}
            model.prior = self.chosen_["prior"] = self._best(maps, folds)
        if chooses_constraints:
            maps = {}
            for name in ["pairs", "none"] + ["ranked"] * votes:
                candidate = model._without(()).set_params(**_SELECTIONS[name])
                fits = (candidate._fit_global(kept) for kept, _ in folds)
                maps[name] = [L0 @ P for P, _, L0 in fits]
            best = self._best(maps, folds)
            self.chosen_["constraints"] = best
            model.set_params(**_SELECTIONS[best])
        return model

    def _best(self, maps: dict[str, list[Array]], folds: Folds) -> str:
        """Return the last name whose maps (one a fold) trail the best by two errors at most."""
        scores = [
            [self._score(*fold, L[None]) for L, fold in zip(candidate, folds)]
            for candidate in maps.values()
        ]
        return list(maps)[simplest_good(np.block(scores), errors=2) if folds else 0]

    def _score(self, kept: Labels, held: Labels, maps: Array, owner: Array | int = 0) -> Array:
        metric = ReferenceMetric(maps, kept.Z, np.full(len(kept.Z), owner))
        return held.score(metric, kept.y, self.n_neighbors).astype(float)

    def _score_steps(self, kept: Labels, held: Labels, n_metrics: Array) -> Array:
        """Walk a path of the kept cases; score the held ones at the steps nearest `n_metrics`."""
        P, constraints, L0 = self._fit_global(kept)
        steps = self._steps(kept, constraints, L0, Counter())
        scored = [(len(maps), self._score(kept, held, maps @ P, owner)) for maps, owner in steps]
        sizes, scores = map(np.array, zip(*scored, strict=True))
        return scores[abs(np.log(n_metrics[:, None] / sizes)).argmin(axis=1)]

    def _prior_map(self, prior: Any, data: Labels) -> Array:
        key = prior if isinstance(prior, str) else "given"
        return cached(data, key, lambda: prior_map(prior, data, self._scaling))

    def _fit_global(
        self, data: Labels, minimise: Callable[[Objective, Array], Array] | None = None
    ) -> tuple[Array, Constraints, Array]:
        """Return the prior's map, the last constraints on the rows under it, and their map."""

        def descend(objective: Objective, start: Array, steps: int = self.max_iter) -> Array:
            L, _ = lbfgs(objective, start, max_iter=steps, tol=self.tol)
            return L

        P = self._prior_map(self.prior, data)
        Z = data.Z @ P.T
        L = None
        constraints = data.constraints(self, Z, None)
        one_round = partial(descend, steps=_STEPS_PER_ROUND)
        for _ in range(1, self.n_rounds):
            L = fit_global_map(constraints, self.lambda1, self.pull, one_round, L)
            constraints = data.constraints(self, Z, L)
        L0 = fit_global_map(constraints, self.lambda1, self.pull, minimise or descend)
        return P, constraints, L0

    def _steps(
        self, data: Labels, constraints: Constraints, L0: Array, counts: Counter[str]
    ) -> Iterator[tuple[Array, Array]]:
        most = self._most_metrics
        if self._stretches:
            sizes = {min(size, most) for size in (8, 4, 2, 1, self._wanted or 1)}
            return stretch_steps(constraints.X, data.y, L0, sorted(sizes, reverse=True))
        return fusion_steps(constraints, L0, self, most, counts)
