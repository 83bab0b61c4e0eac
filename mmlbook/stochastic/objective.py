"""Stochastic NCA's penalised loss, and its minimisation."""

from dataclasses import dataclass, replace
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np

from ..core.likelihood import Likelihood
from ..core.optimise import add_penalty, lbfgs
from ..forecast import tuned
from ..forecast.sample import Sample
from ..forecast.search import climb
from ..kernels.blocks import map_items
from ..kernels.types import Array, Objective
from .directions import principal

#: Added to each probability inside the logarithm, since an outcome may be seen in only one state.
FLOOR = 1e-6
#: The runs of points that each batch is dealt.
_RUNS = 16
#: The most ranks that are tried.
_N_RANKS = 10
#: The steps after which starts are compared.
_TRIAL_STEPS = 10
#: Starts that reach the same minimum differ by rounding, beyond this many decimals of the loss.
_DECIMALS = 5
#: A diagonal map drops a feature with less than this share of the largest weight.
_NEGLIGIBLE = 0.1


class Map(NamedTuple):
    """The map ``weights @ basis``, where each row of the basis makes a feature."""

    basis: Array
    weights: Array
    #: The loss at each step towards it.
    history: Array = np.empty(0)
    #: Its last loss, by which maps are compared.
    loss: float = np.inf

    @property
    def L(self) -> Array:
        """The map of the scaled features."""
        return self.weights @ self.basis

    def leading(self, points: Sample, rank: int | None) -> "Map":
        """Return the `rank` directions along which the map spreads the `points` most."""
        features = replace(points, Z=points.Z @ self.basis.T)
        return Map(self.basis, principal(features, self.weights)[:rank])


def ranks(most: int) -> list[int]:
    """Return a ladder of ranks from `most` down to 1, with longer steps at the top."""
    return sorted({round(rank) for rank in np.geomspace(1, most, _N_RANKS)}, reverse=True)


def penalised_loss(points: Sample, basis: Array, penalty: float, batch_size: int) -> Objective:
    """Return the loss of a map's weights. Points pick neighbours within fixed batches.

    Short runs of points are dealt to the batches in turn, so that a small class stays together
    if the points are sorted by class. Neither a state nor a group picks itself.
    """
    n = len(points)
    n_batches = ceil(n / batch_size)
    runs = np.linspace(0, n_batches * _RUNS, n, endpoint=False, dtype=int)
    points = points.take(np.argsort(runs % n_batches, kind="stable"))
    apart = [points.states, points.exclusions] if points.grouped else []
    likelihood = Likelihood(points.Z @ basis.T, points.counts, FLOOR, apart, n_batches)
    n_states = len(np.unique(points.states))
    evidence = min(max(points.visits.sum(), n), tuned.MOST_VISITS * n_states)

    def objective(weights: Array) -> tuple[float, Array]:
        return add_penalty(*likelihood(weights), penalty / evidence, weights)

    return objective


@dataclass(frozen=True)
class MapFitter:
    """Fits maps by L-BFGS."""

    batch_size: int
    max_iter: int
    tol: float
    #: The title of a progress bar.
    title: str | None = None

    def full(self, points: Sample, penalty: float, start: Map) -> Map:
        """Fit all the weights of a map."""
        objective = penalised_loss(points, start.basis, penalty, self.batch_size)
        weights, history = lbfgs(
            objective, start.weights, max_iter=self.max_iter, tol=self.tol, progress=self.title
        )
        return Map(start.basis, weights, history, history[-1])

    def diagonal(self, points: Sample, penalty: float, start: Map) -> Map:
        """Fit a weight for each feature, and keep the heavy features, the heaviest first.

        The penalty is then a lasso on M, and drops most of them.
        """
        objective = penalised_loss(points, start.basis, penalty, self.batch_size)

        def on_diagonal(weights: Array) -> tuple[float, Array]:
            loss, gradient = objective(np.diag(weights))
            return loss, gradient.diagonal()

        found, _ = lbfgs(
            on_diagonal, start.weights.diagonal(), max_iter=self.max_iter, tol=self.tol
        )
        sizes = abs(found)
        n_kept = np.count_nonzero(sizes >= _NEGLIGIBLE * sizes.max())
        kept = np.argsort(-sizes, kind="stable")[:n_kept]
        return Map(start.basis[kept], np.diag(sizes[kept]))

    def best_start(self, points: Sample, penalty: float, starts: list[Map]) -> Map:
        """Return the start whose loss is lowest after a few steps."""
        if len(starts) == 1:
            return starts[0]
        brief = MapFitter(self.batch_size, min(_TRIAL_STEPS, self.max_iter), self.tol)
        trials = map_items(partial(brief.full, points, penalty), starts)
        losses = np.round([trial.loss for trial in trials], _DECIMALS)
        return starts[losses.argmin()]

    def thinnest(self, points: Sample, penalty: float, square: Map) -> Map:
        """Drop rows of a map until the next is worth its price, with nothing held out."""
        n = max(points.visits.sum(), len(points))
        price = (len(square.basis) + np.log(n)) / (2 * n)

        def with_rank(rank: int) -> Map:
            thin = self.full(points, penalty, square.leading(points, rank))
            return thin._replace(loss=thin.loss + price * rank)

        return climb(with_rank, ranks(len(square.weights)))[1]
