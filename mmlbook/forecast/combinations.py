"""Values that are common by themselves, but rare given the rest of their row."""

from functools import partial

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from ..kernels.blocks import map_items
from ..kernels.types import Array
from . import tuned
from .observations import TINY

#: A value that has a tenth of its expected count was tried often enough: none scores less.
_LEAST_SCORE = np.log(10)


class _ColumnTree:
    """A decision tree that predicts the column at `place` from the others.

    At each leaf, a value's score is the logarithm of its expected count over its observed count.
    The expected count is what the leaf would hold if the column were independent of the others.
    """

    def __init__(self, ranks: Array, grown: Array, counted: Array, place: int) -> None:
        inputs, values = ranks.copy(), ranks[:, place].astype(int)
        inputs[:, place] = 0
        n_rows = grown.sum()
        least_gain = np.log2(n_rows + 1) / n_rows  # A split must save the bits that describe it.
        learner = DecisionTreeClassifier(
            criterion="entropy", min_impurity_decrease=least_gain, random_state=0
        )
        self.place, self.tree = place, learner.fit(inputs, values, grown, check_input=False).tree_
        _, n_counts = counted.shape
        # The axes are the node, the value, and the column of `counted`.
        observed = np.zeros((self.tree.node_count, learner.n_classes_, n_counts))
        np.add.at(observed, (self.tree.apply(inputs), values), counted)
        shares = observed.sum(axis=0) / counted.sum(axis=0)
        expected = observed.sum(axis=1, keepdims=True) * shares
        self.scores = np.log1p(expected) - np.log1p(observed)

    def __call__(self, ranks: Array, fold: int) -> Array:
        values = ranks[:, self.place].astype(int)
        return self.scores[self.tree.apply(ranks), values, fold]

    def partner(self, ranks: Array) -> int:
        """Return the place of the column whose split most lowers the share of one row's value."""
        path, value = self.tree.decision_path(ranks).indices, int(ranks[0, self.place])
        shares = self.tree.value[path, 0, value] + TINY
        return self.tree.feature[path[np.diff(np.log(shares)).argmin()]]


class Combinations:
    """A tree for each of these `columns` of the `states` that has few values.

    The trees are grown with each state's number of rows in `grown`. Their leaves are counted once
    for each column of `counted`: without each fold in turn, and last with all the rows.
    """

    def __init__(self, states: Array, columns: Array, grown: Array, counted: Array) -> None:
        self.columns = columns
        distinct = map(np.unique, states.T[columns])
        self.edges = [values[:-1] / 2 + values[1:] / 2 for values in distinct]
        few = [c for c, edges in enumerate(self.edges) if 0 < edges.size < tuned.FEW_VALUES]
        trees = map_items(partial(_ColumnTree, self._ranks(states), grown, counted), few)
        self.trees = {columns[tree.place]: tree for tree in trees}

    def _ranks(self, cells: Array) -> Array:
        """Return the rank of the nearest training value in each column. A gap is last."""
        ranks = np.empty((len(cells), self.columns.size), np.float32)
        for place, values in enumerate(cells.T[self.columns]):
            ranks[:, place] = self.edges[place].searchsorted(values, "right")
        return ranks

    def __call__(self, cells: Array, fold: int) -> Array:
        """Score each cell without the rows of one `fold`, or with all if that is -1."""
        ranks, scores = self._ranks(cells), np.zeros(cells.shape)
        for column, tree in self.trees.items():
            scores[:, column] = tree(ranks, fold)
        return np.maximum(scores, _LEAST_SCORE)

    def partner(self, cells: Array, column: int) -> int:
        """Return the column that does most to make the value in `column` rare, in one row."""
        return self.columns[self.trees[column].partner(self._ranks(cells))]
