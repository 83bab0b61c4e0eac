"""Boosted trees as coordinates of a map (Kedem et al. 2012). They find sharp thresholds."""

from typing import Self

import numpy as np
from scipy.special import expit, softmax

from ..forecast.sample import Sample
from ..inputs.parts import part
from ..kernels.boosting import BINS, find_leaves, grow_tree, newton_step, sum_trees
from ..kernels.types import Array

_DEPTH, _RATE, _RIDGE = 5, 0.1, 2.0
#: The features that each level of a tree chooses among: a share of them, within these bounds.
_SHARE, _FEWEST, _MOST = 0.35, 4, 32
_MOST_ROWS = 20_000
_LUCK, _ROWS = 0.3, 0.8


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
        features, cuts, leaves = (
            np.concatenate(v) for v in zip(*((s.features, s.cuts, s.leaves) for s in sums))
        )
        return cls(features, cuts, leaves / len(sums))

    def __call__(self, Z: Array) -> Array:
        return sum_trees(np.ascontiguousarray(Z.T, float), self.features, self.cuts, self.leaves).T


def _single(values: Array) -> Array:
    return values.astype(np.float32)


def _edges(values: Array) -> Array:
    """Return cuts between a feature's values: half by their frequency, and half by their number."""
    distinct, counts = np.unique(np.round(values, 9), return_counts=True)
    shares = np.cumsum(counts / len(values) + 1 / len(distinct))[:-1] / 2
    after = np.unique(np.floor(shares * (BINS - 1)), return_index=True)[1]
    after = np.arange(len(distinct) - 1) if len(distinct) <= BINS else after
    return distinct[after] + 0.4871 * (distinct[after + 1] - distinct[after])  # Never on a grid.


class Booster:
    """Newton boosting on the `kept` points, of the classes' log odds or of a number's mean."""

    def __init__(self, kept: Sample, held: Sample, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        kept = kept.draw(min(_MOST_ROWS, 2**22 // kept.Z.shape[1]), self.rng)
        columns, self.n = np.vstack([kept.Z[:], held.Z[:]]).T, len(kept)
        self.edges = [_edges(values[: self.n]) for values in columns]
        self.binned = np.array([e.searchsorted(v) for e, v in zip(self.edges, columns)], np.uint8)
        self.n_bins = np.array([max(len(edges), 1) + 1 for edges in self.edges])
        self.weights = _single(kept.mass * np.sqrt(kept.visits.mean()) / kept.mass.mean())[:, None]
        self.held_mass, self.numeric = held.mass, kept.scales is not None
        targets, overall = np.vstack([kept.targets, held.targets]), kept.overall
        if self.numeric:
            spread = np.sqrt(
                np.average((kept.targets[:, -1] - overall[-1]) ** 2, weights=kept.mass)
            )
            targets, start = (targets[:, -1:] - overall[-1]) / (spread or 1.0), np.zeros(1)
        else:
            start = np.log(overall + 1e-6)
            targets, start = (
                (targets[:, 1:], np.diff(start)) if len(start) == 2 else (targets, start)
            )
        self.targets, self.scores = (
            _single(targets),
            np.tile(_single(start), (len(targets), 1)),
        )
        self.splits: list[Array] = []
        self.leaves: list[Array] = []

    def _forecasts(self, scores: Array) -> Array:
        if self.numeric:
            return scores
        return expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)

    def advance(self, n_trees: int) -> float:
        """Grow more trees; return the sum of the held-out squared errors."""
        n, p, rng = self.n, len(self.binned), self.rng
        tried = min(p, np.clip(round(_SHARE * p), _FEWEST, _MOST))
        features = rng.random((n_trees, _DEPTH, p)).argsort(axis=2)[..., :tried].copy()
        luck = np.exp(_LUCK * rng.normal(size=features.shape))
        for t in range(n_trees):
            said = self._forecasts(self.scores[:n])
            G = self.weights * (said - self.targets[:n])
            H = self.weights if self.numeric else self.weights * said * (1 - said)
            rows = np.flatnonzero(rng.random(n, np.float32) < _ROWS).astype(np.uint32)
            output = len(self.leaves) % G.shape[1]  # The outputs take turns to choose the splits.
            slopes = np.column_stack([G[:, output], H[:, output]]).take(rows, axis=0)
            splits = np.empty((_DEPTH, 2), int)
            grow_tree(self.binned, self.n_bins, rows, slopes, features[t], luck[t], _RIDGE, splits)
            leaf = find_leaves(self.binned, splits[:, 0].copy(), splits[:, 1].astype(np.uint8))
            leaves = np.empty((2**_DEPTH, G.shape[1]), np.float32)
            newton_step(leaf, G, H, _RIDGE, _RATE, leaves)
            self.scores += leaves.take(leaf, axis=0)
            self.splits.append(splits)
            self.leaves.append(leaves)
        errors = np.square(self._forecasts(self.scores[n:]) - self.targets[n:]).sum(axis=1)
        return float(self.held_mass @ errors)

    def trees(self, n_trees: int) -> Trees:
        """Return the first trees."""
        table = np.array([np.append(e, np.full(BINS - len(e), np.inf)) for e in self.edges])
        features, bins = np.array(self.splits[:n_trees]).transpose(2, 0, 1)
        return Trees(features.copy(), table[features, bins], np.array(self.leaves[:n_trees]))
