"""FusedNCA's search for its penalties and its path, run alike on the folds and on all states."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from ...core.metrics import Metric
from ...forecast.search import climb
from ...forecast.validation import Trial, Validation
from ...kernels.blocks import map_items, together
from .fit import PathFit, Position

#: The share of the groups that is left after each step of the path.
_KEPT = 0.75
#: The rounds of descent for a given penalty, which no stronger one has led up to.
_ROUNDS_IF_GIVEN = 4


class Step(NamedTuple):
    """One model on the path: the position of each fit, and how the folds' metrics did."""

    positions: list[Position]
    metrics: list[Metric]
    trial: Trial
    loss: float


@dataclass
class PathSearch:
    """A fit for each fold of the `validation`, which make the choices, and a last for all states.

    All the `fits` take each step together, as independent tasks.
    """

    validation: Validation
    fits: list[PathFit]
    #: The kernel's latest rate, and the factor by which it is tuned; 1 leaves it alone.
    rate: float
    rate_step: float

    def _step(self, penalty: float, local_penalty: float, rounds: int) -> Step:
        """Descend, and score the folds while the last fit, which is the largest, still descends."""
        *folds, final = self.fits

        def descend(fit: PathFit) -> Metric:
            fit.descend(penalty, local_penalty, rounds)
            return fit.metric()

        def score_folds() -> tuple[list[Metric], Trial]:
            metrics = map_items(descend, folds)
            distances = self.validation.measure(metrics)
            return metrics, self.validation.tune(distances, self.rate, self.rate_step)

        (metrics, trial), _ = together(score_folds, partial(descend, final))
        self.rate = trial.kernel.rate
        return Step([fit.position for fit in self.fits], metrics, trial, trial.loss)

    def _choose(self, step: Callable[[float], Step], ladder: Sequence[float]) -> tuple[float, Step]:
        """Try ever weaker penalties, and leave the fits at the best."""
        penalty, best = climb(step, ladder)
        if penalty != ladder[-1]:
            map_items(PathFit.move, self.fits, best.positions)
        return penalty, best

    def one_metric(self, penalties: Sequence[float]) -> tuple[float, Step]:
        """Choose the global map's penalty, and fit that map."""
        strongest, *weaker = penalties
        first_rounds = 2 if weaker else _ROUNDS_IF_GIVEN

        def step(penalty: float) -> Step:
            return self._step(penalty, 0.0, first_rounds if penalty == strongest else 1)

        return self._choose(step, penalties)

    def split(self, most: int) -> int:
        """Give each fit at most so many groups; return how many the last has."""
        return map_items(partial(PathFit.split, most=most), self.fits)[-1]

    def all_groups(self, penalty: float, local_penalties: Sequence[float]) -> tuple[float, Step]:
        """Choose the biases' penalty, and fit a bias for each first group."""
        return self._choose(partial(self._step, penalty, rounds=2), local_penalties)

    def fusions(
        self, penalty: float, local_penalty: float, n_groups: int, wanted: int
    ) -> Iterator[Step]:
        """Yield the steps from `n_groups` down to two. One has the number that is `wanted`."""
        while n_groups > 2:
            n_groups = max(int(_KEPT * n_groups), wanted if wanted < n_groups else 0)
            map_items(partial(PathFit.fuse, target=n_groups), self.fits)
            yield self._step(penalty, local_penalty, 1)
