"""A sparse linear model, by adaptive ridge regression. It gives the trend, and a linear map.

Each pass is a ridge regression whose penalty is chosen on held-out rows. The next pass scales each
feature by the size of its last coefficient, so that features with small ones fade away.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels.blocks import map_items
from ..kernels.types import Array
from . import tuned
from .observations import TINY
from .search import climb

#: The learners fit a linear model for a number, and for up to this many classes.
MOST_CLASSES = 10
#: The penalties that each pass tries, for features of variance about 1, and the most passes.
_PENALTIES = 4.0 ** np.arange(-14, 3)
_PASSES = range(5)
#: Of more features than this, a pass keeps those that are most correlated with the targets.
_MOST_FEATURES = 400
#: A feature whose coefficient is less than this share of the largest is left out of later passes.
_LEAST_SCALE = 1e-4


class Rows(NamedTuple):
    """Features, targets with a column for each output, and the weight of each row."""

    X: Array
    Y: Array
    weights: Array


@dataclass
class LinearFit:
    """For each training set, coefficients of shape (features, outputs); and how they were found."""

    coefficients: list[Array]
    #: The penalty of each pass. With them, `refit` needs no held-out rows.
    penalties: tuple[float, ...]
    #: The held-out squared error.
    loss: float


class _Regression:
    """One training set, reduced to the moments of its features."""

    def __init__(self, rows: Rows) -> None:
        shares = rows.weights / rows.weights.sum()
        self.centre, self.mean = shares @ rows.X, shares @ rows.Y
        roots = np.sqrt(shares)[:, None]
        X = (rows.X - self.centre) * roots
        moments = X.T @ ((rows.Y - self.mean) * roots)
        self.shape = moments.shape
        self.used = np.argsort(-np.vecdot(moments, moments), kind="stable")[:_MOST_FEATURES]
        X = X[:, self.used]
        self.gram, self.moments = X.T @ X, moments[self.used]
        self.scales = np.ones(len(self.used))

    def path(self, penalties: Array) -> Array:
        """Return the coefficients for each penalty, with shape (penalties, features, outputs)."""
        active = np.flatnonzero(self.scales > _LEAST_SCALE)
        scales = self.scales[active, None]
        variances, axes = np.linalg.eigh(scales * self.gram[np.ix_(active, active)] * scales.T)
        axes *= scales
        factors = 1 / (np.maximum(variances, 0) + penalties[:, None])
        path = np.zeros((len(penalties), *self.shape))
        path[:, self.used[active]] = axes @ (factors[:, :, None] * (axes.T @ self.moments[active]))
        return path

    def reweigh(self, coefficients: Array) -> Array:
        """Scale the features for the next pass by these `coefficients`, and return them."""
        sizes = np.linalg.norm(coefficients[self.used], axis=1)
        self.scales = sizes / (sizes.max() + TINY)
        return coefficients

    def errors(self, path: Array, rows: Rows) -> Array:
        """Return the weighted sum of squared errors on some `rows`, for each step of a `path`."""
        residuals = (rows.X - self.centre) @ path - (rows.Y - self.mean)
        return np.vecdot(residuals, residuals) @ rows.weights


def fit_linear(train: Sequence[Rows], held: Sequence[Rows]) -> LinearFit:
    """Fit each training set, with the passes and penalties that do best on its `held` rows."""
    regressions = map_items(_Regression, train)
    penalties: tuple[float, ...] = ()

    def one_pass(_: int) -> LinearFit:
        nonlocal penalties
        paths = map_items(lambda regression: regression.path(_PENALTIES), regressions)
        losses = sum(map_items(_Regression.errors, regressions, paths, held))
        best = np.argmin(losses)
        penalties += (_PENALTIES[best],)
        coefficients = [each.reweigh(path[best]) for each, path in zip(regressions, paths)]
        return LinearFit(coefficients, penalties, np.min(losses))

    _, fit = climb(one_pass, _PASSES, slack=-tuned.TOLERANCE)
    return fit


def refit(rows: Rows, penalties: Sequence[float]) -> Array:
    """Return the coefficients that these `penalties`, one for each pass, give on some `rows`."""
    regression = _Regression(rows)
    for penalty in penalties:
        (coefficients,) = regression.path(np.array([penalty]))
        regression.reweigh(coefficients)
    return coefficients
