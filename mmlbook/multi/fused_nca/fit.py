"""One fit of FusedNCA, as it moves from one metric to several, and fuses them again."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.stats import entropy
from sklearn.utils.extmath import randomized_svd

from ...core.fusion import fuse, nearest_groups
from ...core.likelihood import Likelihood
from ...core.metrics import LinearMetric, Metric, ReferenceMetric
from ...core.optimise import lbfgs
from ...forecast import tuned
from ...forecast.sample import Sample
from ...forecast.search import climb
from ...forecast.validation import Trial, Validation
from ...kernels.blocks import map_items
from ...kernels.types import Array
from ...stochastic.directions import centred, linear_directions, spread, strongest_columns
from .groups import GroupTree
from .path import fused_objective, fusion_costs, maps_of, penalty_table

#: The multiples of the identity that a fit may start from.
_SCALES = np.sqrt(2.0 ** np.arange(-1, 13))
#: A round, or a sharper start, must gain this many times the `tol` of one step.
_ROUND_GAIN = 10
#: The lengths that are tried for a linear direction, beside 1 for a feature.
_LENGTHS = 1.0, 4.0, 16.0, 64.0, 256.0


class Position(NamedTuple):
    """Where a fit stands."""

    #: The global map's departure from the identity, and then the biases.
    parameters: Array
    #: The group that each first group is now in. Before the split, a single 0.
    merged: Array
    #: The loss at the start, and after each round on the way here.
    history: tuple[float, ...] = ()

    def owners(self, first_groups: Array) -> Array:
        """Return the present group of points, given their first."""
        return self.merged.take(first_groups, mode="clip")


def balance(points: Sample) -> float:
    """Return the entropy of the classes in bits, but at most 1. A rare class makes it small."""
    return float(np.clip(entropy(points.overall, base=2), tuned.TOLERANCE, 1))


def plain_features(points: Sample) -> Array:
    """Return the identity, or of very many features the strongest, and the principal axes."""
    most = tuned.MOST_FEATURES
    if points.Z.shape[1] <= 2 * most:
        return np.eye(points.Z.shape[1])
    *_, axes = randomized_svd(centred(points, points.Z), most, n_iter=2, random_state=0)
    return np.vstack([strongest_columns(points, most), axes])


def feature_bases(validation: Validation, fitted: list[Sample]) -> list[Array]:
    """Return, for the points of each fit, the rows that make its features, of total variance 1.

    A linear model's directions join the plain features. Beside very many, which fit the training
    points by chance, they are lengthened for as long as that helps on held-out points. They
    are longer too for a rare class, whose few rows fix a direction but not a whole map.
    """
    directions = linear_directions(validation.known, validation.held)
    plain = map_items(plain_features, fitted)

    def bases(length: float) -> list[Array]:
        stacks = [np.vstack([rows, length * linear]) for rows, linear in zip(plain, directions)]
        return [basis / spread(points, basis) for points, basis in zip(fitted, stacks)]

    def score(length: float) -> Trial:
        metrics = list(map(LinearMetric, bases(length)[:-1]))
        return validation.tune(validation.measure(metrics))

    n_rows, n_features = plain[0].shape
    return bases(climb(score, _LENGTHS)[0] if n_rows < n_features else 1 / balance(fitted[-1]))


class PathFit:
    """The maps of some `points`, their groups, and each point's `k` candidate neighbours."""

    def __init__(self, points: Sample, basis: Array, k: int, max_iter: int, tol: float) -> None:
        self.points, self.basis = points, basis
        self.k, self.max_iter = k, max_iter
        unit = balance(points)  # A rare class has a small loss.
        self.tol = tol * unit
        self.least_gain = _ROUND_GAIN * self.tol
        apart = [points.exclusions] if points.grouped else []
        floor = tuned.LIKELIHOOD_FLOOR * unit
        self.likelihood = Likelihood(points.Z @ basis.T, points.counts, floor, apart)
        self.first_groups = np.zeros_like(points.ids)
        self.scale = 1.0

    @property
    def maps(self) -> Array:
        """The map of each group, for the features that the basis makes."""
        return maps_of(self.position.parameters, self.scale)

    @property
    def owner(self) -> Array:
        """The group of each point."""
        return self.position.owners(self.first_groups)

    def metric(self) -> Metric:
        """Return the present metric, for the scaled features."""
        maps = self.maps @ self.basis
        if len(maps) == 1:
            return LinearMetric(*maps)
        return ReferenceMetric(maps, self.points.Z, self.owner)

    def move(self, position: Position) -> None:
        """Go to a position, and find the candidates there."""
        self.position = position
        self.likelihood.use_candidates(self.maps, self.k, self.owner)

    def start(self) -> None:
        """Go to the best multiple of the identity."""
        d = len(self.basis)
        self.move(Position(np.zeros((1, d, d)), np.zeros(1, int)))
        losses = [self.likelihood.slopes(scale * self.maps)[0] for scale in _SCALES]
        # A sharper kernel must earn its place: on separable data the loss falls for ever.
        self.scale = _SCALES[np.argmax(losses <= np.min(losses) + self.least_gain)]

    def descend(self, penalty: float, local_penalty: float, rounds: int) -> None:
        """Lower the loss by rounds of L-BFGS, each on fixed candidates.

        A map can look good on fixed candidates only because it draws in points that are not among
        them. So a round counts only if the loss is still lower on fresh candidates. A round that
        gains next to nothing is the last, and is not worth a search.
        """
        penalties = penalty_table(self.position.parameters.shape, penalty, local_penalty)
        objective = partial(
            fused_objective, likelihood=self.likelihood, scale=self.scale, penalties=penalties
        )
        for _ in range(rounds):
            start, merged, history = self.position
            end, losses = lbfgs(objective, start, max_iter=self.max_iter, tol=self.tol)
            before, loss = losses[0], losses[-1]
            if before - loss >= self.least_gain:
                self.move(Position(end, merged))
                loss, _ = objective(end)
            if loss > before:
                end, loss = start, before
                self.move(Position(start, merged))
            history = history or (before,)
            self.position = Position(end, merged, (*history, loss))
            if before - loss < self.least_gain:
                break

    def groups_of(self, points: Sample) -> Array:
        """Return the first group of any points."""
        return self.tree(points.Z @ self.basis.T, points.targets)

    def split(self, most: int) -> int:
        """Find at most so many groups, and return how many.

        Each has a bias of zero, so the candidates stay.
        """
        self.tree = GroupTree(self.likelihood, self.maps[0], self.points.targets, most)
        self.first_groups = self.groups_of(self.points)
        n_groups = self.first_groups.max() + 1
        parameters = np.pad(self.position.parameters, ((0, n_groups), (0, 0), (0, 0)))
        self.position = Position(parameters, np.arange(n_groups), self.position.history)
        self.likelihood.share_maps(self.first_groups, n_groups)
        return n_groups

    def fuse(self, target: int) -> None:
        """Fuse the cheapest groups into their means, (9) of Guo et al., down to `target`.

        Their metrics were alike, so the candidates stay.
        """
        parameters, merged, history = self.position
        sizes = np.bincount(self.owner)
        if len(sizes) > target:
            joined = nearest_groups(fusion_costs(self.maps, sizes), target, target)
            shared, *_ = parameters
            biases, _ = fuse(parameters[1:], sizes, joined)
            self.position = Position(np.array([shared, *biases]), joined[merged], history)
            self.likelihood.share_maps(self.owner, target)
