"""The weight that a query gives to each training state."""

import numpy as np

from ..forecast.distributions import credibility, effective_size, shrink
from ..inputs.parts import cached, part
from ..kernels.blocks import block_rows, map_blocks
from ..kernels.dense import distance_factors, squared_distances
from ..kernels.softmax import softmin_rows
from ..kernels.types import Array
from .cells import Cells

#: A state counts for at most this many times the geometric mean of the states' visits.
_MOST_VISITS = 10
#: What the overall distribution may be worth, in observations.
_SHRINKAGES = 4.0 ** np.array([0, -1, 1, -2, 2, -3, 3, -4])


def visit_cap(visits: Array) -> float:
    """Return the most visits that a state counts for, so that an idle one cannot drown the rest."""
    return _MOST_VISITS * float(np.exp(np.log(visits).mean()))


def nearest_weights(D: Array, visits: Array, k: int, spread: float) -> Array:
    """Weigh by their visits the `k` nearest states, and all that tie with the last of them."""
    last = min(k, D.shape[1]) - 1
    reach = np.partition(D, last, axis=1)[:, last, None] * (1 + 1e-9) + 1e-18 * spread
    P = (np.isfinite(D) & (reach >= D)) * visits
    return P / P.sum(axis=1, keepdims=True)


@part("smoother")
class Smoother:
    """The Gaussian kernel over the training states, which stand at `points`."""

    points: Array
    visits: Array
    #: The most visits that a state counts for as the neighbour of another.
    cap: float = np.inf
    #: The squared distance to the nearest state beyond which a query counts as far.
    reach: float = np.inf

    def nearest(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Return the weights that pool the `k` nearest states, and their effective sizes."""
        spread = cached(self, "spread", lambda: np.median(np.square(self.points).sum(axis=1)))
        P = nearest_weights(squared_distances(queries, self.points), self.visits, k, spread)
        return P, effective_size(P, self.visits)

    def weights(
        self, queries: Array, own: Array, prior_visits: float, shrinkage: float
    ) -> tuple[Array, Array]:
        """Return each query's weights on the states, and their effective size before shrinking.

        Query i is the state ``own[i]``, unless that is -1. It then counts all other states
        together as at most `prior_visits` visits.
        """
        capped, offset, right = cached(self, "kernel", self._prepare)
        P = distance_factors(queries, queries[:0])[0] @ right
        nearness = (
            self.reach / np.maximum(P.min(axis=1), self.reach)
            if shrinkage and self.reach < np.inf
            else 1.0
        )
        rows = np.flatnonzero(own >= 0)
        mine, my_visits = own[rows], self.visits[own[rows]]
        P += offset
        P[rows, mine] = np.inf
        others = np.minimum(np.exp(-softmin_rows(P)[rows]), prior_visits)
        P[rows] *= (others / (others + my_visits))[:, None]
        P[rows, mine] = my_visits / (others + my_visits)
        # Far from all states, the nearest are worth one observation, and so is the overall law.
        size = effective_size(P, self.visits)
        size = np.minimum(size, size**nearness)
        prior = np.where(own < 0, shrinkage, min(shrinkage, 1)) * nearness + 1 - nearness
        return shrink(P, capped, prior, size), size

    def _prepare(self) -> tuple[Array, Array, Array]:
        capped = np.minimum(self.visits, self.cap)
        return capped, -np.log(capped), distance_factors(self.points[:0], self.points)[1]


def predict_cells(cells: Cells, queries: Cells, L: Array) -> tuple[Array, Array, Array]:
    """Return the queries' kernel estimates, effective sizes, and least squared distances."""
    shares, visits = cells.shares, cells.visits

    def block(a: int, b: int) -> Array:
        P = cells.distances(queries.take(np.arange(a, b)), L)
        nearest = P.min(axis=1)
        P -= np.log(visits)
        softmin_rows(P)
        with np.errstate(divide="ignore"):  # A cell may be kept apart from all others.
            size = np.where(nearest < np.inf, effective_size(P, visits), 0)
        return np.column_stack([P @ shares, size, nearest])

    found = np.vstack(list(map_blocks(block, len(queries), block_rows(len(cells), 2**20))))
    return found[:, :-2], found[:, -2], found[:, -1]


def best_shrinkage(
    counts: Array, predicted: Array, size: Array, overall: Array, most: float
) -> float:
    """Return the worth of the `overall` frequencies that makes the `counts` likeliest.

    Of those that do about as well, it takes the nearest to one observation.
    """
    priors = _SHRINKAGES[most >= _SHRINKAGES]
    shrunk = [(size[:, None] * predicted + a * overall) / (size[:, None] + a) for a in priors]
    losses = np.array([-np.sum(counts * np.log(p + 1e-300)) for p in shrunk]) / counts.sum()
    return float(priors[np.argmax(losses <= losses.min() + 1e-3)])


def calibrate(cells: Cells, visits: Array, n_probes: int) -> tuple[float, float, float]:
    """Return ``prior_visits, shrinkage, reach``, by predicting some cells from the others.

    The features of the `cells` are the learned points. `visits` are theirs before any cap.
    """
    order = np.random.default_rng(0).permutation(cells.states.max() + 1)
    n_states = max(1, n_probes * len(order) // (2 * len(cells)))
    common = order[np.argsort(-np.bincount(cells.states, visits)[order], kind="stable")]
    chosen = np.concatenate([common[:n_states], order[:n_states]])
    rows = np.flatnonzero(np.isin(cells.states, chosen) | (len(cells) <= n_probes))
    probes, identity = cells.take(rows), np.eye(cells.Z.shape[1])
    predicted, size, nearest = predict_cells(cells, probes, identity)
    states = None if cells.groups is None else probes.states
    prior_visits = credibility(probes.shares, predicted, visits[rows], states)
    usual = np.quantile(np.where(size > 0, nearest, 0), 0.95)
    reach = max(1.0, 4 * usual, np.median(np.square(cells.Z).sum(axis=1)))
    shrinkage = best_shrinkage(probes.counts, predicted, size, cells.overall, 1.0)
    return prior_visits, shrinkage, float(reach)
