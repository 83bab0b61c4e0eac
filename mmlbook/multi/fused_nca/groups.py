"""FusedNCA's first groups: points that ask for different biases."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.extmath import randomized_svd

from ...core.likelihood import Likelihood
from ...forecast import tuned
from ...forecast.observations import TINY
from ...kernels.dense import spaced_rows
from ...kernels.search import Index
from ...kernels.types import Array
from ...kernels.within import compressed
from .path import point_gradients

#: The most numbers in the points' gradients. Of more, some points are left out.
_GRADIENT_BLOCK = 2**23
#: The most neighbourhoods whose summed gradients give the directions that the tree predicts.
_PROBES = 256


def _gradient_summaries(likelihood: Likelihood, L: Array, rows: Array, width: int) -> Array:
    """Return `width` coordinates of the gradient in a map that each of `rows` alone brings."""
    states = likelihood.states
    _, slopes = likelihood.slopes(L[None])
    W = compressed(slopes, likelihood.candidates, len(states))
    G = point_gradients(states, W, L, rows).reshape(len(rows), -1)
    sizes = np.linalg.norm(G, axis=1, keepdims=True)
    G /= sizes + sizes.mean() + TINY  # A few outliers would otherwise own every split.
    G -= G.mean(axis=0)
    # Keep the directions in which gradients still differ after averaging over neighbours.
    probes = spaced_rows(states[rows], _PROBES)
    _, near = Index(states[rows], L).nearest(probes, min(tuned.SMALLEST_GROUP, len(rows)))
    smooth = sum(G[column] for column in near.T)
    *_, axes = randomized_svd(smooth, width, n_iter=2, random_state=0)
    return G @ axes.T


class GroupTree:
    """At most `most` groups of the states of a `likelihood`, whose global map is `L`.

    A point's first bias is its own gradient, which is too noisy to group by. So a regression tree
    predicts it from the point's position and class, and each leaf is a group.
    """

    def __init__(self, likelihood: Likelihood, L: Array, classes: Array, most: int) -> None:
        """Grow the tree, given each state's share of each of the `classes`."""
        rows = spaced_rows(np.arange(len(classes)), _GRADIENT_BLOCK // L.size)
        targets = _gradient_summaries(likelihood, L, rows, most)
        classes = classes[rows]
        # A class is described by its mean gradient, if it is large enough to be a group.
        members = classes.sum(axis=0)
        members[members < tuned.SMALLEST_GROUP] = np.inf
        self.class_means = targets.T @ classes / members
        self.tree = DecisionTreeRegressor(
            max_leaf_nodes=most, min_samples_leaf=tuned.SMALLEST_GROUP, random_state=0
        )
        features = self._features(likelihood.states[rows], classes)
        self.tree.fit(features, targets / (targets.std() + TINY))

    def _features(self, states: Array, classes: Array) -> Array:
        return np.hstack([states, classes @ self.class_means.T])

    def __call__(self, states: Array, classes: Array) -> Array:
        """Return the group of each state, counted from 0."""
        group_of_node = np.cumsum(self.tree.tree_.children_left < 0) - 1
        return group_of_node[self.tree.apply(self._features(states, classes))]
