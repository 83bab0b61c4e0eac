"""A race between three kinds of network, which held-out points judge.

They choose the kind and the step at which to stop. The winner is then trained on every fold.
"""

from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from ..forecast.held_out import HeldOut, Trial
from ..forecast.sample import Sample
from ..inputs.streaming import sample
from ..kernels.blocks import map_items, thread_count
from .network import Encoding, NetworkMetric
from .training import Descent, random_start, regression_start


@dataclass(eq=False)
class Candidate:
    """One kind of network, trained once for each of the race's folds, and the best it has been."""

    kind: str
    #: Where it starts, but for the linear map, which starts from each fold's regression.
    start: NetworkMetric
    penalty: float
    held: HeldOut
    #: The points that each fold keeps. The race's own folds come first.
    folds: list[Sample]
    seed: int

    def __post_init__(self) -> None:
        self._begun: dict[int, Descent] = {}
        self.descents = [self.descent(fold) for fold in range(len(self.held.kept))]
        self.steps, self.stalls, self.fall = 0, 0, np.inf
        self.metrics, self.best = self._try(0, 1.0)
        self.latest = self.best

    def descent(self, fold: int) -> Descent:
        """Return the training of this kind on one fold, from a start of its own."""
        if fold in self._begun:
            return self._begun[fold]
        rng, encoding = np.random.default_rng([self.seed, fold]), self.start.encoding
        kept = self.folds[fold]
        network = random_start(encoding, self.start.width, len(self.start.network.bias), rng)
        if self.kind == "linear":
            some = kept.draw(8192, rng)
            nudge = 0.01 * network.linear  # A column of zeros would never move.
            network = regression_start(encoding(some.Z[:]), some.scaled_targets, nudge.shape[1])
            network.linear += nudge
        self._begun[fold] = Descent(kept, NetworkMetric(encoding, network), self.penalty, rng)
        return self._begun[fold]

    def _try(self, steps: int, rate: float) -> tuple[list[NetworkMetric], Trial]:
        metrics = [descent.advance(steps) for descent in self.descents]
        return metrics, self.held.tune(self.held.measure(metrics), rate)

    def advance(self, steps: int) -> None:
        """Train up to step `steps`, and see what that has gained."""
        metrics, trial = self._try(steps, self.latest.kernel.rate)
        gained = self.held.beats(trial.losses, self.best.losses, errors=1.0)
        self.stalls = 0 if gained else self.stalls + 1
        self.fall, self.latest = self.latest.loss - trial.loss, trial
        if trial.loss < 0.998 * self.best.loss:
            self.metrics, self.best, self.steps = metrics, trial, steps

    def goes_on(self, steps: int, leader: "Candidate") -> bool:
        """Say whether it is worth twice as many steps."""
        if steps < {"sparse": 100, "hidden": 50, "linear": 25}[self.kind]:
            return True  # Dropping columns takes a while.
        if self.stalls >= (1 if steps >= 400 else 2) and (steps >= 400 or self.steps < steps):
            return False
        if self is leader:
            return True
        could_catch_up = self.latest.loss - 2 * self.fall < leader.best.loss
        return could_catch_up and (steps < 100 or leader.kind == "linear")

    def on_folds(self) -> list[NetworkMetric]:
        """Return the best network for each fold."""
        others = range(len(self.metrics), len(self.folds))
        return self.metrics + map_items(lambda f: self.descent(f).advance(self.steps), others)


def race(
    held: HeldOut,
    folds: list[Sample],
    k: int,
    n_hidden: int,
    max_iter: int,
    rng: np.random.Generator,
    title: str | None,
) -> tuple[Candidate, int]:
    """Train for twice as many steps each round, while any gains; return the winner and steps."""
    kept, seed = held.kept[0], int(rng.integers(2**31))
    n, d = len(kept) + len(held.held[0]), kept.Z.shape[1]
    Z = kept.Z[sample(np.arange(len(kept)), 4096, rng)]
    kinds = {"linear": 0.0, "hidden": 0.0, "sparse": 0.9 / np.sqrt(n)}
    candidates = []
    for kind, penalty in list(kinds.items())[: 1 if not n_hidden else 3 if d > 4 else 2]:
        encoding = Encoding.fit(Z, ramps=kind != "linear")
        start = random_start(encoding, k, n_hidden * (kind != "linear"), rng)
        metric = NetworkMetric(encoding, start)
        candidates.append(Candidate(kind, metric, penalty, held, folds, seed))
    leader = candidates[0]
    racing, steps, last = candidates, 0, min(max_iter, n if n > 100 else min(n, 25))
    with tqdm(total=last, desc=title, unit="step", disable=title is None) as bar:
        while racing and steps < last:
            steps = min(max(2 * steps, 25 if n < 2000 else 50), last)
            jobs = [(descent, steps) for candidate in racing for descent in candidate.descents]
            # A thread that would be idle starts on the leader's other folds.
            others = range(len(held.kept), len(folds))[: -len(jobs) % thread_count()]
            jobs += [(leader.descent(fold), leader.steps) for fold in others if leader.steps]
            map_items(Descent.advance, *zip(*jobs))
            for candidate in racing:
                candidate.advance(steps)
            leader = min(candidates, key=lambda candidate: candidate.best.loss)
            racing = [candidate for candidate in racing if candidate.goes_on(steps, leader)]
            bar.update(steps - bar.n)
        bar.total = steps
    return leader, steps
