"""FusedNCA's search for its penalties and its path, run alike on the folds and on all states."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils import check_random_state

from ...core.validation import holdouts
from ...kernels.types import Array, Seed
from .path import Descent, commonest
from .vote import Fold, Verdict, judge

_ENOUGH_CASES = 1000  # Folds are held out in turn until this many states have been scored.
MOST_STATES = 8000  # Of more states than this, the search sees a sample.


@dataclass
class Step:
    """One model on the path: its parameters, each state's group, and its held-out score."""

    parameters: Array
    owner: Array
    verdict: Verdict


class Search:
    """Fits on held-out folds, which make the choices, and `final`, which follows them."""

    def __init__(
        self,
        states: Array,
        counts: csr_array,
        start: Callable[[Array, csr_array], Descent],
        temperatures: Array,
        random_state: Seed,
    ) -> None:
        self.states, self.classes, self.temperatures = states, commonest(counts), temperatures
        self.prior, generator = counts.sum(axis=0) / counts.sum(), check_random_state(random_state)
        self.sample = np.sort(generator.permutation(len(states))[:MOST_STATES])
        states, counts = states[self.sample], counts[self.sample]
        self.final = start(states, counts)
        _, first, strata = np.unique(self.final.classes, return_index=True, return_inverse=True)
        splits = holdouts(first[strata], 3, generator) if len(states) >= 12 else []
        self.folds = [
            Fold(start(states[kept], counts[kept]), states[held], counts[held])
            for kept, held in splits[: -(-3 * _ENOUGH_CASES // len(states))]
        ]
        self.local_penalty = np.nan
        self._trials = [fold.descent for fold in self.folds]

    def _judge(self) -> Verdict:
        return judge(self.folds, self.temperatures, self.prior)

    def _descend_while_better(
        self, values: Sequence[float], fit: Callable[[Descent, float], None], bar: float = -np.inf
    ) -> tuple[float, Verdict]:
        """Try ever weaker penalties until one fails to beat the last, or the first to beat `bar`.

        The folds are left at the best.
        """
        best = None
        for value in values:
            for trial in self._trials:
                fit(trial, value)
            verdict = self._judge()
            if best is not None and verdict.scores.mean() <= best[1].scores.mean() + 1e-6:
                for trial, parameters in zip(self._trials, best[2], strict=True):
                    trial.move(parameters)
                break
            best = value, verdict, [trial.parameters for trial in self._trials]
            if verdict.scores.mean() <= bar:
                break
        assert best is not None
        return best[:2]

    def one_metric(self, penalties: Sequence[float]) -> Step:
        """Choose `penalty` among `penalties`, strongest first, and fit the global map with it."""

        def fit(descent: Descent, penalty: float) -> None:
            rounds = 1 if penalty != penalties[0] else 2 if len(penalties) > 1 else 4
            descent.descend(penalty, rounds=rounds)

        self.penalty, verdict = self._descend_while_better(penalties, fit)
        for penalty in penalties[: penalties.index(self.penalty) + 1]:
            fit(self.final, penalty)
        return Step(self.final.parameters, np.zeros(len(self.states), np.int64), verdict)

    def several_metrics(
        self, one: Step, penalties: Sequence[float], most: int, visit: int
    ) -> Iterator[Step]:
        """Choose `local_penalty`, and yield the path from `most` groups, by `visit`, to two."""
        groups = self.final.regions(most)(self.states, self.classes)
        if not groups.any():
            return
        for descent in self._trials:
            own = descent.regions(most)(descent.likelihood.states, descent.classes)
            descent.split(own)
        self.final.split(groups[self.sample])

        def fit(descent: Descent, penalty: float, rounds: int = 2) -> None:
            descent.descend(self.penalty, penalty, rounds)

        bar = one.verdict.scores.mean()
        self.local_penalty, verdict = self._descend_while_better(penalties, fit, bar)
        for penalty in penalties[: penalties.index(self.local_penalty) + 1]:
            fit(self.final, penalty)
        while True:
            yield Step(self.final.parameters, self.final.merged[groups], verdict)
            if (n := len(self.final.maps)) == 2:
                return
            for descent in (*self._trials, self.final):
                descent.fuse(max(n * 3 // 4, visit if visit < n else 2, 2))
                fit(descent, self.local_penalty, rounds=1)
            verdict = self._judge()
