"""The vote of the nearest rows, with one rule for ties."""

from typing import Any, Self

import numpy as np

from ..inputs.parts import part
from ..kernels.types import Array


def vote(labels: Array, n_classes: int) -> Array:
    """Return class shares among neighbours listed nearest first.

    Of tied classes, the one with the nearest member gains 1e-12, so that the largest share is
    always the prediction.
    """
    n, k = labels.shape
    rows = np.arange(n)
    cells = labels + n_classes * rows[:, None]
    shares = np.bincount(cells.ravel(), minlength=n * n_classes).reshape(n, n_classes) / k
    support = np.take_along_axis(shares, labels, axis=1)
    winner = labels[rows, support.argmax(axis=1)]
    tied = (shares == shares[rows, winner, None]).sum(axis=1) > 1
    shares[rows, winner] += 1e-12 * tied
    return shares / shares.sum(axis=1, keepdims=True)


@part("vote")
class Vote:
    """The gallery's classes, numbered so that their spelling cannot matter."""

    #: ``classes_[c]`` has the number ``codes[c]``.
    codes: Array
    #: The number of each sorted row's class; None only in an old file of a forecaster.
    labels: Any = None

    @classmethod
    def among(cls, classes: Array, n_classes: int) -> Self:
        """Number the `classes` of the sorted rows, places in ``classes_``, by first appearance."""
        first_row = np.full(n_classes, len(classes))
        np.minimum.at(first_row, classes, np.arange(len(classes)))
        codes = np.argsort(np.argsort(first_row, kind="stable"))
        return cls(codes, codes[classes])

    def shares(self, neighbours: Array) -> Array:
        """Return each class's share of the sorted rows listed, with a column for each number."""
        return vote(self.labels[neighbours], len(self.codes))
