"""A race between three kinds of map, which held-out rows judge.

They choose the kind, the step at which to stop, the kernel's width, and how far to shrink toward
the overall distribution.
"""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ..kernels.types import Array
from .network import Encoding, Network, NetworkMetric
from .streaming import sample
from .training import Run, Table, random_start, regression_start
from .validation import Trial, Validation

_RATES = 2.0 ** np.arange(-1.5, 1.6, 0.5)
_PRIORS = np.array([0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100])


class Candidate:
    """One kind of map, trained once for each fold, and the best that it has been."""

    def __init__(self, kind: str, runs: list[Run], validation: Validation) -> None:
        self.kind, self.runs, self.validation = kind, runs, validation
        self.best = self.latest = self._try(0)
        self.best_steps, self.stalls, self.fall = 0, 0, np.inf

    def _try(self, steps: int) -> Trial:
        metrics = [run.advance(steps) for run in self.runs]
        return self.validation.tune(metrics, 3072, _RATES[1::2] * 1.4, _PRIORS[1:8:3])

    def advance(self, steps: int) -> None:
        """Train up to step `steps`, and see what that has gained."""
        trial = self._try(steps)
        gained = self.validation.beats(trial.losses, self.best.losses, errors=1.0)
        self.stalls = 0 if gained else self.stalls + 1
        self.fall, self.latest = self.latest.loss - trial.loss, trial
        if trial.loss < self.best.loss:
            self.best, self.best_steps = trial, steps

    def goes_on(self, steps: int, leader: "Candidate") -> bool:
        """Say whether it is worth twice as many steps."""
        if steps < (100 if self.kind == "sparse" else 50):  # Dropping columns takes a while.
            return True
        if self.stalls >= (1 if steps >= 400 else 2) and (steps >= 400 or self.best_steps < steps):
            return False
        if self is leader:
            return True
        could_catch_up = self.latest.loss - 2 * self.fall < leader.best.loss
        return could_catch_up and (steps < 100 or leader.kind == "linear")


@dataclass(frozen=True, eq=False)
class Choice:
    """The winning map, scaled so that its kernel is ``exp(-distance)``, and how it was found."""

    metric: NetworkMetric
    kind: str
    #: The batches' losses, up to the step that was kept.
    losses: list[float]
    #: Infinite if the map did not clearly beat the overall distribution.
    prior: float
    reach: float
    #: The share of the overall distribution's held-out loss that the map removes.
    skill: float
    n_steps: int


def _enter(
    validation: Validation, k: int, n_hidden: int, rng: np.random.Generator
) -> list[Candidate]:
    """Return the linear map, the network, and the network that drops columns."""
    table = validation.table
    n, d = table.Z.shape
    Z, seed = table.Z[sample(np.arange(n), 4096, rng)], int(rng.integers(2**31))
    plain, runs = Encoding.fit(Z, 0), []
    nudge = 0.01 * random_start(plain, k, 0, rng).linear  # A column of zeros would never move.
    for rows in validation.known:
        network = regression_start(plain(table.Z[rows[:8192]]), table.targets(rows[:8192]), k)
        network.linear += nudge
        runs.append(Run(table, rows, NetworkMetric(plain, network), 0.0, seed))
    candidates = [Candidate("linear", runs, validation)]
    if n_hidden:
        ramps = Encoding.fit(Z, min(8, 512 // d))
        start = NetworkMetric(ramps, random_start(ramps, k, n_hidden, rng))
        penalties = {"hidden": 0.0, "sparse": 0.9 / np.sqrt(n)} if d > 4 else {"hidden": 0.0}
        for kind, penalty in penalties.items():
            runs = [Run(table, rows, start, penalty, seed) for rows in validation.known]
            candidates.append(Candidate(kind, runs, validation))
    return candidates


def _join(metrics: list[NetworkMetric], Z: Array, k: int, scale: float) -> NetworkMetric:
    """Average the folds' squared distances, and keep the `k` principal axes of the result."""
    networks = [m.network.over(m.network.flatten().astype(np.float64)) for m in metrics]
    joined = NetworkMetric(metrics[0].encoding, Network.side_by_side(networks))
    E = joined.place(Z)
    E -= E.mean(axis=0)
    axes = np.linalg.eigh(E.T @ E)[1][:, ::-1][:, :k]
    axes *= np.sign(axes[abs(axes).argmax(axis=0), np.arange(k)])
    return NetworkMetric(joined.encoding, joined.network.then(scale * axes))


def choose_map(
    table: Table,
    folds: Array,
    n_components: int,
    n_hidden: int,
    max_iter: int,
    rng: np.random.Generator,
    progress: str | None = None,
) -> Choice:
    """Train the candidates for twice as many steps each round, while any is still gaining."""
    n = len(folds)
    validation = Validation(table, folds, rng)
    candidates = racing = _enter(validation, n_components, n_hidden, rng)
    steps, last = 0, min(max_iter, n if n > 100 else min(n, 25))
    with tqdm(total=last, desc=progress, unit="step", disable=progress is None) as bar:
        while racing and steps < last:
            steps = min(max(2 * steps, 25 if n < 5000 else 50), last)
            for candidate in racing:
                candidate.advance(steps)
            leader = min(candidates, key=lambda candidate: candidate.best.loss)
            racing = [candidate for candidate in racing if candidate.goes_on(steps, leader)]
            bar.update(steps - bar.n)
        bar.total = steps
    trial = validation.tune(leader.best.metrics, 2**15, leader.best.rate * _RATES, _PRIORS)
    useful = validation.beats(trial.losses, validation.constant, errors=1.5)
    losses = np.mean([run.losses for run in leader.runs], axis=0)[: leader.best_steps]
    metrics = trial.metrics
    if len(metrics) == 1:  # Several folds have seen every row between them, but one has not.
        metrics = [leader.runs[0].finish(metrics[0], leader.best_steps)]
    Z = table.Z[rng.integers(n, size=min(4096, 256 + 2 * n))]
    Z = Z + 0.1 * rng.normal(size=Z.shape)  # So that a few rows still fix every axis.
    return Choice(
        metric=_join(metrics, Z, n_components, trial.rate),
        kind=leader.kind,
        losses=losses.tolist(),
        prior=float(trial.prior) if useful else np.inf,
        reach=float(trial.rate * trial.reach),
        skill=float(1 - trial.loss / (validation.shares @ validation.constant + 1e-30)),
        n_steps=steps,
    )
