"""Minimising stochastic NCA's loss: several starts, the dimension, and many states."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from ..core.likelihood import Likelihood
from ..core.optimise import lbfgs
from ..core.types import Array, Objective
from .smoothing import smooth

#: Added to each probability inside the logarithm.
FLOOR = 1e-6
#: Steps given to every start before the best one carries on alone.
_TRIAL_STEPS = 12
#: Nearest candidates per state, and the share of the kernel's weight that they must hold.
_CANDIDATES, _COVERAGE = 100, 0.9
#: However long the log, a dimension must earn this share of what the square map explains.
_SHARE = 0.005
#: Visits per state beyond which the penalty stops fading: a map can overfit a few exact states.
_VISITS = 300

#: A map, and the loss at each step towards it.
Run = tuple[Array, Array]


@dataclass
class MapSearch:
    """The search for the map of centred `states`, given their (m, C) table of `counts`."""

    states: Array
    counts: Array
    penalty: float
    n_init: int
    max_states: int
    max_iter: int
    tol: float
    rng: np.random.RandomState
    verbose: bool

    def run(self, rank: int | None) -> tuple[Array, list[Array]]:
        """Return a map of `rank` rows, or of as many as earn their place, and each stage's loss."""
        self.visits = self.counts.sum(axis=1)
        spread = np.sqrt(np.average(self.states**2, axis=0, weights=self.visits).mean())
        self.Z = self.states / spread
        m = len(self.Z)
        if m <= self.max_states:
            stages = self._explore([np.arange(m)], rank)
        else:
            order = np.argsort(self.rng.exponential(size=m) / self.visits)  # Common ones first.
            stages = self._explore(self._deal(order[: 2 * self.max_states]), rank)
            stages.append(self._refine(stages[-1][0], order))
        return self._principal(stages[-1][0]) / spread, [history for _, history in stages]

    def _deal(self, states: Array) -> list[Array]:
        """Deal states into groups of about half `max_states`."""
        n_groups = -(-2 * len(states) // self.max_states)
        return [states[g::n_groups] for g in range(n_groups)]

    def _likelihoods(self, groups: list[Array]) -> list[Likelihood]:
        return [Likelihood(self.Z[rows], self.counts[rows], FLOOR) for rows in groups]

    def _observations(self, groups: list[Array]) -> float:
        """Count the observations: no fewer than the filled cells, should the weights be tiny."""
        counts = self.counts[np.concatenate(groups)]
        return float(max(counts.sum(), np.count_nonzero(counts)))

    def _objective(self, groups: list[Array], parts: list[Likelihood]) -> Objective:
        """Return the penalised loss, when each state looks for neighbours in its own group."""
        mass = np.array([self.visits[rows].sum() for rows in groups])
        mass /= mass.sum()
        # With two states or one class the loss is flat, and a penalty would only erase the map.
        flat = len(self.counts) == 2 or self.counts.shape[1] == 1
        evidence = min(self._observations(groups), _VISITS * sum(map(len, groups)))
        ridge = 0.0 if flat else self.penalty / evidence

        def objective(L: Array) -> tuple[float, Array]:
            loss, gradient = ridge * float(np.vdot(L, L)), 2 * ridge * L
            for share, part in zip(mass, parts, strict=True):
                value, slope = part(L)
                loss, gradient = loss + share * value, gradient + share * slope
            return loss, gradient

        return objective

    def _descend(self, objective: Objective, starts: list[Array]) -> Run:
        """Give each start a few steps, then take the best to the end."""
        steps = min(_TRIAL_STEPS, self.max_iter) if len(starts) > 1 else 0
        L, early = starts[0], np.empty(0)
        if steps:
            trials = [lbfgs(objective, L, max_iter=steps, tol=self.tol) for L in starts]
            # Starts that reach the same minimum differ by rounding, which must not decide.
            losses = np.array([history[-1] for _, history in trials])
            L, early = trials[int(np.argmax(losses <= losses.min() + 1e-6))]
        left = self.max_iter - len(early[1:])
        if not left:
            return L, early
        title = f"Stochastic NCA, dimension {len(L)}" if self.verbose else None
        L, late = lbfgs(objective, L, max_iter=left, tol=self.tol, progress=title)
        return L, np.concatenate([early[:-1], late])

    def _explore(self, groups: list[Array], rank: int | None) -> list[Run]:
        """Return a square map, then any better thin one, started from its rows or at random."""
        objective, d = self._objective(groups, self._likelihoods(groups)), self.Z.shape[1]

        def fit(first: Array) -> Run:
            others = self.rng.normal(size=(self.n_init - 1, *first.shape))
            return self._descend(objective, [first, *others * (2 / np.sqrt(first.size))])

        best = full = fit(np.eye(d) * (2 / np.sqrt(d)))
        leading = self._principal(full[0])
        if rank is not None:
            return [full] if rank == d else [full, fit(leading[:rank])]
        explained = objective(np.zeros((1, d)))[0] - full[1][-1]
        n = self._observations(groups)
        price = max(_SHARE * explained, (d + np.log(n)) / (2 * n))
        least = full[1][-1] + price * d
        for r in range(1, d):
            if full[1][-1] + price * r >= least:  # Even the full map's loss would not repay it.
                break
            run = fit(leading[:r])
            if run[1][-1] + price * r < least:
                best, least = run, run[1][-1] + price * r
        return [full] if best is full else [full, best]

    def _principal(self, L: Array) -> Array:
        """Rotate the rows, which changes no distance, so that the widest spread comes first."""
        points = self.Z @ L.T
        L = np.linalg.eigh((points.T * self.visits) @ points)[1].T[::-1] @ L
        largest = L[np.arange(len(L)), abs(L).argmax(axis=1)]
        return np.where(largest[:, None] < 0, -L, L)

    def _refine(self, L: Array, order: Array) -> Run:
        """Carry on with every state, at a cost per step that is linear in the states.

        Nearest candidates serve if they hold nearly all of the kernel's weight. With noisy
        outcomes the kernel spans far more states, and such lists would do the smoothing in the
        map's place. Then a state's candidates are a random group, and the scale is set afterwards.
        """
        m = len(self.Z)
        probes = self.rng.choice(m, 2 * self.max_states, p=self.visits / self.visits.sum())
        k, points, few = min(_CANDIDATES, self.max_states // 2), self.Z @ L.T, probes[:200]
        lists = self._likelihoods([np.arange(m)])
        lists[0].use_candidates(L, k)
        P = smooth(points[few], points, self.visits, lambda P: P, own=few)
        if np.take_along_axis(P, lists[0].candidates[few], axis=1).sum(axis=1).mean() >= _COVERAGE:
            objective = self._objective([order], lists)
            L, _ = lbfgs(objective, L, max_iter=_TRIAL_STEPS, tol=self.tol)
            lists[0].use_candidates(L, k)
            return self._descend(objective, [L])
        groups = self._deal(order)
        L, history = self._descend(self._objective(groups, self._likelihoods(groups)), [L])
        return L * self._best_scale(L, probes), history

    def _best_scale(self, L: Array, probes: Array) -> float:
        """Return the factor for L that best predicts the `probes` from all other states."""
        shares, embedded = self.counts / self.visits[:, None], self.Z @ L.T
        rows, repeats = np.unique(probes, return_counts=True)

        def loss(log_scale: float) -> float:
            points = np.exp(log_scale) * embedded
            p = smooth(points[rows], points, self.visits, lambda P: P @ shares, own=rows)
            return -float(repeats @ (shares[rows] * np.log(p + FLOOR)).sum(axis=1))

        # The best bandwidth shrinks as the fifth root of the sample, or more slowly.
        bounds = 0, np.log(2 * len(embedded) / self.max_states) / 4
        return float(np.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.1}).x))
