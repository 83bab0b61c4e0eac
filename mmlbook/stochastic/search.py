"""Minimising stochastic NCA's loss: several starts, the dimension, and many states."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from ..core.likelihood import Likelihood
from ..core.optimise import lbfgs
from ..kernels.softmax import softmin_rows
from ..kernels.types import Array, Objective
from .cells import Cells
from .smoothing import predict_cells

#: Added to each probability inside the logarithm.
FLOOR = 1e-6
#: However long the log, a dimension must earn this share of what the square map explains.
SHARE = 0.005
#: Steps given to every start before the best one carries on alone.
_TRIAL_STEPS = 12
#: Nearest candidates per state, and the share of the kernel's weight that they must hold.
_CANDIDATES, _COVERAGE = 100, 0.9
#: Visits per state beyond which the penalty stops fading: a map can overfit a few exact states.
_VISITS = 300

#: A map, and the loss at each step towards it.
Run = tuple[Array, Array]


def penalised(
    hands: list[Cells], penalty: float, parts: list[Likelihood] | None = None
) -> Objective:
    """Return the penalised loss, when each state looks for neighbours in its own hand."""
    losses = parts or [Likelihood(hand.Z, hand.counts, FLOOR, hand.apart) for hand in hands]
    mass = np.array([hand.counts.sum() for hand in hands])
    mass /= mass.sum()
    n_states = len(np.unique(np.concatenate([hand.states for hand in hands])))
    # With two states or one class the loss is flat, and a penalty would only erase the map.
    flat = n_states <= 2 or hands[0].counts.shape[1] == 1
    evidence = min(sum(hand.observations for hand in hands), _VISITS * n_states)
    ridge = 0.0 if flat else penalty / evidence

    def objective(L: Array) -> tuple[float, Array]:
        loss, gradient = ridge * float(np.vdot(L, L)), 2 * ridge * L
        for share, part in zip(mass, losses, strict=True):
            value, slope = part(L)
            loss, gradient = loss + share * value, gradient + share * slope
        return loss, gradient

    return objective


def plain_start(d: int) -> Array:
    """Return the multiple of the identity from which a square map starts."""
    return np.eye(d) * (2 / np.sqrt(d))


@dataclass
class MapSearch:
    """The search for the map of `cells`, whose features have a mean variance of 1."""

    cells: Cells
    n_init: int
    max_states: int
    max_iter: int
    tol: float
    rng: np.random.RandomState
    verbose: bool

    def __post_init__(self) -> None:
        self.sample = self.cells
        self.many = len(self.cells) > self.max_states
        if self.many:
            draws = self.rng.exponential(size=len(self.cells)) / self.cells.visits
            self.order = np.argsort(draws)  # Common states tend to come first.
            self.sample = self.cells.take(self.order[: 2 * self.max_states])

    def deal(self, cells: Cells) -> list[Cells]:
        """Return the cells in one hand, or with many states in hands of half `max_states`."""
        return cells.deal(self.max_states // 2) if self.many else [cells]

    def starts(self, first: Array) -> list[Array]:
        """Return `first`, and random maps of its shape to make up `n_init`."""
        others = self.rng.normal(size=(self.n_init - 1, *first.shape))
        return [first, *others * (2 / np.sqrt(first.size))]

    def descend(self, objective: Objective, starts: list[Array], max_iter: int = 0) -> Run:
        """Give each start a few steps, then take the best to the end, or to `max_iter`."""
        limit = min(max_iter or self.max_iter, self.max_iter)
        steps = min(_TRIAL_STEPS, limit) if len(starts) > 1 else 0
        L, early = starts[0], np.empty(0)
        if steps:
            trials = [lbfgs(objective, L, max_iter=steps, tol=self.tol) for L in starts]
            # Starts that reach the same minimum differ by rounding, which must not decide.
            losses = np.array([history[-1] for _, history in trials])
            L, early = trials[int(np.argmax(losses <= losses.min() + 1e-6))]
        left = limit - len(early[1:])
        if not left:
            return L, early
        title = f"Stochastic NCA, dimension {len(L)}" if self.verbose and not max_iter else None
        L, late = lbfgs(objective, L, max_iter=left, tol=self.tol, progress=title)
        return L, np.concatenate([early[:-1], late])

    def explore(self, penalty: float, rank: int | None) -> list[Run]:
        """Return a square map, then one of `rank` rows, or of as many as earn their place."""
        objective, d = penalised(self.deal(self.sample), penalty), self.cells.Z.shape[1]
        best = full = self.descend(objective, self.starts(plain_start(d)))
        leading = self.cells.principal(full[0])
        if rank is not None:
            return (
                [full]
                if rank == d
                else [full, self.descend(objective, self.starts(leading[:rank]))]
            )
        explained = objective(np.zeros((1, d)))[0] - full[1][-1]
        n = self.sample.observations
        price = max(SHARE * explained, (d + np.log(n)) / (2 * n))
        least = full[1][-1] + price * d
        for r in range(1, d):
            if full[1][-1] + price * r >= least:  # Even the full map's loss would not repay it.
                break
            run = self.descend(objective, self.starts(leading[:r]))
            if run[1][-1] + price * r < least:
                best, least = run, run[1][-1] + price * r
        return [full] if best is full else [full, best]

    def refine(self, L: Array, penalty: float, stretch: float = 1.0) -> Run:
        """Carry on with every state, at a cost per step that is linear in the states.

        Nearest candidates serve if they hold nearly all of the kernel's weight. With noisy
        outcomes the kernel spans far more states, and such lists would do the smoothing in the
        map's place. Then a state's candidates are a random hand, and the scale is set afterwards,
        near `stretch`.
        """
        cells, k = self.cells, min(_CANDIDATES, self.max_states // 2)
        probes = self.rng.choice(
            len(cells), 2 * self.max_states, p=cells.visits / cells.visits.sum()
        )
        P = cells.distances(cells.take(probes[:200]), L) - np.log(cells.visits)
        softmin_rows(P)
        if not cells.apart and np.partition(P, -k)[:, -k:].sum(axis=1).mean() >= _COVERAGE:
            lists = Likelihood(cells.Z, cells.counts, FLOOR)
            objective = penalised([cells], penalty, [lists])
            lists.use_candidates(L, k)
            L, _ = lbfgs(objective, L, max_iter=_TRIAL_STEPS, tol=self.tol)
            lists.use_candidates(L, k)
            return self.descend(objective, [L])
        L, history = self.descend(penalised(self.deal(cells.take(self.order)), penalty), [L])
        return L * stretch * self._best_scale(L * stretch, probes), history

    def _best_scale(self, L: Array, probes: Array) -> float:
        """Return the factor for L that best predicts the `probes` from all other states."""
        cells, (rows, repeats) = self.cells, np.unique(probes, return_counts=True)
        queries = cells.take(rows)

        def loss(log_scale: float) -> float:
            p = predict_cells(cells, queries, np.exp(log_scale) * L)[0]
            return -float(repeats @ (queries.shares * np.log(p + FLOOR)).sum(axis=1))

        # The best bandwidth shrinks as the fifth root of the sample, or more slowly.
        bounds = 0, np.log(2 * len(cells) / self.max_states) / 4
        return float(np.exp(minimize_scalar(loss, bounds=bounds, options={"xatol": 0.1}).x))
