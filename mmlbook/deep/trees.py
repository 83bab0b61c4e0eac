"""Boosted trees as coordinates of a map (Kedem et al. 2012). They find sharp thresholds."""

from typing import Self

import numpy as np
from scipy.special import expit, softmax

from ..forecast import tuned
from ..forecast.sample import Sample
from ..forecast.validation import Validation
from ..inputs.parts import part
from ..kernels.blocks import map_items
from ..kernels.boosting import BINS, add_leaves, grow_tree, sum_trees
from ..kernels.types import Array

#: Nearly a half. A cut that far between two values lies on no grid, so rounding cannot cross it.
OFF_GRID = 0.4871
#: The trees between two looks at the held-out error.
_ROUND = 20
#: Bounds on time: the trees of a fold, and the rows and the cells that they are grown on. Of
#: California's 10,800 rows, taking 8,192 raised the trees' error by 1%.
_MOST_TREES, _MOST_ROWS, _MOST_CELLS = 1200, 20_000, 2**22
#: The fewest and the most features that a level chooses among.
_TRIED = 4, 32


@part("trees")
class Trees:
    """A sum of oblivious trees over scaled features."""

    #: Of shape (n_trees, depth): each level's feature, and the value above which a row goes right.
    features: Array
    cuts: Array
    #: Of shape (n_trees, 2 ** depth, n_outputs).
    leaves: Array

    @classmethod
    def mean_of(cls, sums: list[Self]) -> Self:
        """Return the trees whose sum is the mean of these `sums`."""
        features = np.concatenate([trees.features for trees in sums])
        cuts = np.concatenate([trees.cuts for trees in sums])
        leaves = np.concatenate([trees.leaves for trees in sums])
        return cls(features, cuts, leaves / len(sums))

    def __call__(self, Z: Array) -> Array:
        return sum_trees(Z, self.features, self.cuts, self.leaves)


def _edges(values: Array) -> Array:
    """Return cuts between a feature's values: half by their frequency, and half by their number."""
    distinct, counts = np.unique(np.round(values, 9), return_counts=True)
    after = np.arange(len(distinct) - 1)
    if len(distinct) > BINS:
        shares = np.cumsum(counts / len(values) + 1 / len(distinct))[:-1] / 2
        after = np.unique(np.floor(shares * (BINS - 1)), return_index=True)[1]
    return distinct[after] + OFF_GRID * np.diff(distinct)[after]


def _targets(train: Sample, held: Sample) -> tuple[Array, Array]:
    """Return the targets of both, with a row for each output, and the scores to start from.

    A number is standardised, and two classes need only the log odds of the second.
    """
    targets = np.vstack([train.means, held.means]).T
    if train.scales is not None:
        deviation = np.sqrt(np.cov(train.means.T, aweights=train.mass, ddof=0))
        return (targets - train.overall[-1]) / (deviation or 1.0), np.zeros(1)
    logs = np.log(train.overall + 1e-6)
    return (targets[1:], np.diff(logs)) if len(logs) == 2 else (targets, logs)


class Booster:
    """Newton boosting on the `train` points, of the classes' log odds or of a number's mean.

    Each array has the training points first, and then the `held` ones, which are only scored.
    """

    def __init__(self, train: Sample, held: Sample, rng: np.random.Generator) -> None:
        train = train.draw(min(_MOST_ROWS, _MOST_CELLS // train.Z.shape[1]), rng)
        self.rng, self.n, self.numeric = rng, len(train), train.scales is not None
        columns = np.vstack([train.Z[:], held.Z[:]]).T
        self.edges = [_edges(values[: self.n]) for values in columns]
        self.bins = np.array(list(map(np.searchsorted, self.edges, columns)), np.uint8)
        self.n_bins = np.array([max(len(edges), 1) + 1 for edges in self.edges])
        weights = train.mass * np.sqrt(train.visits.mean()) / train.mass.mean()
        self.weights, self.held_mass = np.array([weights], np.float32), held.mass
        targets, start = _targets(train, held)
        self.targets = np.ascontiguousarray(targets, np.float32)
        self.scores = np.full(targets.shape, start[:, None], np.float32)
        self.splits: list[Array] = []
        self.leaves: list[Array] = []

    def _forecasts(self, scores: Array) -> Array:
        if self.numeric:
            return scores
        return expit(scores) if len(scores) == 1 else softmax(scores, axis=0)

    def _grow(self, features: Array) -> None:
        """Add a tree, each of whose levels chooses among its row of `features`."""
        predicted = self._forecasts(self.scores[:, : self.n])
        G = self.weights * (predicted - self.targets[:, : self.n])
        H = self.weights if self.numeric else self.weights * predicted * (1 - predicted)
        output = len(self.leaves) % len(G)  # The outputs take turns to choose the splits.
        splits, leaf = grow_tree(self.bins, self.n_bins, G[output], H[output], features)
        self.splits.append(splits)
        self.leaves.append(add_leaves(leaf, 2 ** len(features), G, H, tuned.TREE_RATE, self.scores))

    def advance(self) -> float:
        """Grow a round of trees; return the sum of the held-out squared errors."""
        n_features = len(self.edges)
        n_tried = np.clip(round(tuned.TREE_FEATURES * n_features), *_TRIED)
        orders = self.rng.random((_ROUND, tuned.TREE_DEPTH, n_features)).argsort()
        for features in orders[..., :n_tried].copy():
            self._grow(features)
        errors = self._forecasts(self.scores) - self.targets
        return float(np.sum(errors[:, self.n :] ** 2 @ self.held_mass))

    def trees(self, n_trees: int) -> Trees:
        """Return the first trees."""
        table = np.array([np.append(e, np.full(BINS - len(e), np.inf)) for e in self.edges])
        features, bins = np.stack(self.splits[:n_trees], axis=1)
        return Trees(features, table[features, bins], np.array(self.leaves[:n_trees]))


def boost(validation: Validation, most: int, rng: np.random.Generator) -> list[Trees]:
    """Grow each fold's trees, all equally many, until the held-out error stops falling."""
    train = [fold.train for fold in validation.folds]
    boosters = map_items(Booster, train, validation.held, rng.spawn(len(train)))
    errors: list[float] = []
    while len(errors) * _ROUND < min(most, _MOST_TREES):
        errors.append(sum(map_items(Booster.advance, boosters)))
        patience = 1 + len(errors) // 4
        earlier = min(errors[:-patience], default=np.inf)
        if min(errors[-patience:]) > earlier * (1 - 2 * tuned.TOLERANCE):
            break
    n_trees = _ROUND * (1 + errors.index(min(errors)))
    return [booster.trees(n_trees) for booster in boosters]
