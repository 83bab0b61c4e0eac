"""Directions among the features that are found without descent, each as a row of a matrix."""

import numpy as np

from ..forecast.linear import MOST_CLASSES, Rows, fit_linear
from ..forecast.observations import TINY
from ..forecast.sample import Sample
from ..kernels.types import Array


def centred(points: Sample, values: Array) -> Array:
    """Centre and weigh the points' `values`, so that ``V.T @ V`` is their covariance."""
    shares = points.mass / points.mass.sum()
    return (values - shares @ values) * np.sqrt(shares)[:, None]


def spread(points: Sample, L: Array) -> float:
    """Return the root of the points' total variance under the map `L`."""
    return float(np.linalg.norm(centred(points, points.Z @ L.T)) + TINY)


def principal(points: Sample, L: Array) -> Array:
    """Rotate the rows of `L`, which changes no distance, so that the widest spread comes first."""
    image = centred(points, points.Z @ L.T)
    axes = np.linalg.eigh(-image.T @ image).eigenvectors
    L = axes.T @ L
    largest = np.take_along_axis(L, abs(L).argmax(axis=1, keepdims=True), axis=1)
    return L * np.copysign(1, largest)


def strongest_columns(points: Sample, most: int) -> Array:
    """Return the `most` features that, plain or in size, covary most with the targets."""
    targets = centred(points, points.scaled_targets)
    strengths = 0
    for values in points.Z, abs(points.Z):
        moments = centred(points, values).T @ targets
        strengths += np.vecdot(moments, moments)
    columns = np.argsort(-strengths, kind="stable")[:most]
    return 1.0 * np.equal.outer(np.sort(columns), range(points.Z.shape[1]))


def linear_directions(train: list[Sample], held: list[Sample]) -> list[Array]:
    """Return the directions of a sparse linear model: for each training set, then for all.

    It finds at once what gradient steps find slowly: a few columns of many, or the small
    difference between collinear ones. The directions have a total variance of 1.
    """
    points = train[0]
    n_outputs = points.means.shape[1]
    if n_outputs > MOST_CLASSES:
        return [points.Z[:0]] * (len(train) + 1)

    def rows(samples: list[Sample]) -> list[Rows]:
        return [Rows(each.Z, each.means, each.mass) for each in samples]

    matrices = fit_linear(rows(train), rows(held)).coefficients
    rank = max(n_outputs - 1, 1)  # The shares of the classes add up to 1.
    found = [principal(points, each.T)[:rank] for each in (*matrices, np.mean(matrices, axis=0))]
    return [L / spread(points, L) for L in found]
