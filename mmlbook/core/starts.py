"""Where a fit starts: `init`, `warm_start` and `prior`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils.extmath import randomized_svd

from ..inputs.rows import distinct_rows
from ..inputs.scaling import Scaling
from ..kernels.dense import centred_image, gram, matmul, spaced_rows
from ..kernels.search import Index
from ..kernels.types import Array
from .linalg import (
    class_covariances,
    covariance,
    discriminant_directions,
    group_means,
    matrix_power,
    pad_rows,
    spectrum,
    spread,
    starting_map,
)

_WIDE = 1000  # Above this many features, directions are sought in a subspace.


def _subspace(Z: Any, rank: int, y: Array | None) -> Array:
    """Return orthonormal rows that span the leading principal axes, and those of the means."""
    _, _, rows = randomized_svd(Z, rank + 10, random_state=0)
    if y is not None:
        _, _, of_means = randomized_svd(group_means(Z, y), rank + 1, random_state=0)
        rows = np.vstack([rows, of_means])
    _, sizes, basis = np.linalg.svd(rows.astype(float), full_matrices=False)
    return basis[sizes > 1e-5]


def discriminant_axes(matched: Array, mismatched: Array, rank: int) -> Array:
    """Return `rank` rows along which mismatched pairs differ most, beside matched ones.

    The ridge ranks directions that tell nothing apart by their variance, as PCA would. The rows
    are scaled so that mismatched pairs differ as much along them as along a typical feature.
    """
    d = len(matched)
    typical = np.trace(mismatched) / d or 1.0
    _, rows = discriminant_directions(matched + 0.01 * typical * np.eye(d), mismatched)
    rows = rows[:rank]
    variance = np.vdot(rows @ mismatched, rows) or 1.0
    return rows * np.sqrt(typical * len(rows) / variance)


def leading_axes(Z: Any, rank: int, y: Array | None = None) -> Array:
    """Return `rank` discriminant directions of the classes `y`, or else principal axes."""
    _, d = Z.shape
    wide = issparse(Z) or d > max(_WIDE, rank + 10)
    basis = _subspace(Z, rank, y) if wide else np.eye(d)
    points = centred_image(Z, basis)
    if y is None:
        _, axes = spectrum(gram(points))
        axes = axes[:rank]
    else:
        axes = discriminant_axes(*class_covariances(points, y), rank)
        axes /= spread(points) if wide else 1.0
    return pad_rows(matmul(axes, basis), rank)


def thin_start(rank: int, d: int, covariances: Callable[[], tuple[Array, Array]]) -> Array:
    """Return the identity, or for fewer rows the discriminant axes of a learner's own pairs."""
    return np.eye(d) if rank == d else discriminant_axes(*covariances(), rank)


def given_map(matrix: Any, name: str, n_rows: int | None, scaling: Scaling) -> Array:
    """Check a starting map of raw features, with `n_rows` rows if that is given, and scale it."""
    L = check_array(matrix, dtype=float, input_name=name)
    width = scaling.n_features
    shape = n_rows or min(len(L), width), width
    if L.shape != shape:
        raise ValueError(f"{name} has shape {L.shape}, and this fit needs {shape}.")
    L = scaling.from_raw(L)
    if not L.any():
        raise ValueError(f"{name} is zero, where every gradient is zero too.")
    return L


def named_map(init: Any, Z: Any, rank: int, y: Array | None = None) -> Array:
    """Return the start called `init`. "auto" is the identity, or with fewer rows "lda"."""
    d = Z.shape[1]
    if init == "lda" and y is None:
        raise ValueError('init="lda" needs class labels.')
    if init == "identity" or (init == "auto" and rank == d):
        return np.eye(rank, d)
    small = not issparse(Z) and min(Z.shape) <= _WIDE
    if init == "pca" and rank < d and small:
        return starting_map(np.asarray(Z, float), rank)
    return leading_axes(Z, rank, None if init == "pca" else y)


def focused_map(L: Array, X: Array, penalised: bool = True) -> Array:
    """Scale `L` so that a row's fifth neighbour is typically at squared distance 2.

    A much smaller map blurs fine structure away, and a much larger one saturates the softmax.
    With no penalty the map only grows, and so it starts half as large.
    """
    points = centred_image(X, L)
    distinct, _ = distinct_rows(X)
    if len(distinct) < len(points) / 3:  # Mostly repeats, whose neighbours are their own copies.
        points = points[distinct]
    probes = spaced_rows(points, 500)
    D, _ = Index(points).nearest(probes, min(6, len(points)))  # The first is itself.
    typical = max(D[:, -1].mean(), 0.01)
    wanted = 2 if penalised else 0.5
    return L * np.sqrt(wanted / typical)


def root_of(matrix: Any, d: int, name: str) -> Array:
    """Return L such that ``L.T @ L`` is the user's positive semidefinite `matrix`."""
    M = check_array(matrix, dtype=float, input_name=name)
    if M.shape != (d, d):
        raise ValueError(f"{name} has shape {M.shape}, and X has {d} features.")
    diagonal = M.diagonal()
    units = np.sqrt(np.where(diagonal > 0, diagonal, 1))  # So that units cost no accuracy.
    M = M / np.outer(units, units)
    values, vectors = np.linalg.eigh(M)
    indefinite = values[0] < -1e-6 * abs(values).max()
    if indefinite or not np.allclose(M, M.T, atol=1e-6):
        raise ValueError(f"{name} must be symmetric and positive semidefinite.")
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T * units


def prior_map(prior: Any, Z: Array, scaling: Scaling) -> Array:
    """Return a square map, in scaled units, whose metric is the `prior`."""
    d = Z.shape[1]
    if not isinstance(prior, str):
        L = scaling.from_raw(root_of(prior, scaling.n_features, "prior"))
        lengths = np.linalg.norm(L, axis=0)
        if not lengths.all() or np.linalg.matrix_rank(L / lengths, 1e-7) < d:
            raise ValueError("prior must be positive definite.")
        return np.asarray(np.linalg.qr(L, mode="r"))
    identity = np.eye(d)
    if prior == "covariance":
        return matrix_power(covariance(Z) * (1 + 1e-8 * identity), -0.5)
    return identity
