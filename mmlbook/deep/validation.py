"""Held-out rows, and how well a map forecasts them."""

from dataclasses import dataclass

import numpy as np

from ..kernels.blocks import block_rows, run_blocks
from ..kernels.types import Array
from .network import NetworkMetric
from .objectives import batch_distances, softmin
from .streaming import sample, subset
from .training import Table


def assign_folds(groups: Array, strata: Array, n_folds: int) -> Array:
    """Return each row's fold. A fold takes a run of consecutive groups from every stratum.

    If groups are days, a fold is thus a stretch of time, and few of its days have a neighbour
    outside it. A group's stratum is that of its first row.
    """
    _, first, place = np.unique(groups, return_index=True, return_inverse=True)
    kinds = strata[first]
    order, sizes = np.argsort(kinds, kind="stable"), np.bincount(kinds)
    rank = np.empty(len(first))
    rank[order] = np.arange(len(first)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    position = np.argsort(np.argsort((rank + 0.5) / sizes[kinds], kind="stable"))
    return (position * min(n_folds, len(first)) // len(first))[place]


@dataclass(frozen=True, eq=False)
class Trial:
    """Maps, one for each fold, with the kernel ``exp(-rate distance)`` that suits them best."""

    metrics: list[NetworkMetric]
    rate: float
    #: How many observations the overall distribution counts for.
    prior: float
    #: The longest way from a held-out row to its nearest neighbour.
    reach: float
    #: Of each held-out row, and their weighted mean.
    losses: Array
    loss: float


class Validation:
    """The last folds of a table: as many as it takes to hold out 1,000 rows."""

    def __init__(self, table: Table, folds: Array, rng: np.random.Generator) -> None:
        order = np.arange(folds.max(), -1, -1)
        enough = np.searchsorted(np.cumsum(np.bincount(folds)[order]), 1000) + 1
        used, n = order[:enough], len(folds)
        self.table = table
        self.known = [sample(np.flatnonzero(folds != fold), n, rng) for fold in used]
        self.held = [sample(np.flatnonzero(folds == fold), 2000, rng) for fold in used]
        held = np.concatenate(self.held)
        self.targets = table.targets(held).astype(np.float64)
        self.shares = table.weights[held] / table.weights[held].sum(dtype=np.float64)
        self.groups = np.unique(table.groups[held], return_inverse=True)[1]
        overall = [
            np.average(table.targets(rows[: 2**14]), axis=0, weights=table.weights[rows[: 2**14]])
            for rows in self.known
        ]
        self.overall = np.repeat(overall, [len(rows) for rows in self.held], axis=0)
        #: The losses of forecasts that ignore the features.
        self.constant = table.score(self.overall, self.targets)[0]

    def _forecast(
        self, metric: NetworkMetric, held: Array, known: Array, rates: Array
    ) -> tuple[Array, Array, Array]:
        """Return forecasts and effective sizes for each rate, and distances to the nearest row."""
        table = self.table
        E = metric.place(subset(table.Z, np.concatenate([held, known])), np.float32)
        E -= E.mean(axis=0)
        candidates = np.asfortranarray(E[len(held) :])
        targets, weights, groups = table.targets(known), table.weights[known], table.groups[known]
        forecasts = np.empty((len(rates), len(held), targets.shape[1]))
        sizes, nearest = np.empty((len(rates), len(held))), np.empty(len(held))

        def block(a: int, b: int) -> None:
            D = batch_distances(E[a:b], candidates, table.groups[held[a:b]], groups)
            nearest[a:b] = D.min(axis=1)
            for r, rate in enumerate(rates):
                P = softmin(D, weights, rate)
                forecasts[r, a:b] = P @ targets
                sizes[r, a:b] = 1 / (np.square(P, out=P) @ (1 / weights))

        run_blocks(block, len(held), max(32, block_rows(len(known))))
        return forecasts, sizes, nearest

    def tune(self, metrics: list[NetworkMetric], size: int, rates: Array, priors: Array) -> Trial:
        """Forecast each fold from at most `size` other rows; keep the best rate and prior."""
        folds = zip(metrics, self.held, self.known)
        parts = [self._forecast(metric, held, known[:size], rates) for metric, held, known in folds]
        forecasts, sizes, nearest = zip(*parts)
        reach, trials = float(np.concatenate(nearest).max()), []
        for rate, forecast, effective in zip(rates, np.hstack(forecasts), np.hstack(sizes)):
            for prior in priors:
                kept = (effective / (effective + prior))[:, None]
                shrunk = self.overall + kept * (forecast - self.overall)
                losses = self.table.score(shrunk, self.targets)[0]
                trials.append(Trial(metrics, rate, prior, reach, losses, self.shares @ losses))
        return min(trials, key=lambda trial: trial.loss)

    def beats(self, losses: Array, others: Array, errors: float) -> bool:
        """Say whether `losses` are below `others` by so many standard errors, taken over groups."""
        mean = self.shares @ (others - losses)
        error = np.linalg.norm(np.bincount(self.groups, self.shares * (others - losses - mean)))
        return bool(mean > errors * error)
