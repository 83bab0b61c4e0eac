"""Whitening and Fisher's directions, for features that may be collinear or outnumber the rows."""

import numpy as np

from ..core.linalg import discriminant_directions, spectrum
from ..inputs.warning import warn
from ..kernels.types import Array


def whitening_map(covariance: Array) -> Array:
    """Return rows L with ``L @ covariance @ L.T = I``, one for each direction that varies."""
    scale = np.sqrt(covariance.diagonal())  # Taken out first, so that units cost no accuracy.
    values, rows = spectrum(covariance / np.outer(scale, scale))
    varies = values > 1e-12 * values[0]
    return rows[varies] / np.sqrt(values[varies, None]) / scale


def fisher_directions(
    within: Array, between: Array, total: Array, ridge: float
) -> tuple[Array, Array]:
    """Solve ``between @ u = ratio * within @ u``, with ``u @ within @ u = 1``.

    `total` is the covariance of the data, and `ridge` times its diagonal is added to `within`.
    Returns the ratios, largest first, and the directions as rows. A direction in which the data
    do not vary comes last, as a row of zeros.
    """
    span = whitening_map(total)
    within = within + ridge * np.diag(total.diagonal())
    ratios, rows = discriminant_directions(span @ within @ span.T, span @ between @ span.T)
    lacking = len(total) - len(span)
    return np.pad(ratios.clip(0), (0, lacking)), np.pad(rows @ span, ((0, lacking), (0, 0)))


def warn_if_few_rows(name: str, groups: Array, Z: Array, ridge: float) -> None:
    """Warn if the rows of the `groups` are too few to differ in every direction of `Z`."""
    differences = len(groups) - len(np.unique(groups))
    if ridge < 1e-3 and differences < min(Z.shape[1], len(Z) - 1):
        warn(
            f"{name} has {differences} independent differences within groups for {Z.shape[1]} "
            "features, so it will trust directions that it has not seen vary. Raise ridge, to "
            "0.1 or so, or reduce the features with PCA.",
        )
