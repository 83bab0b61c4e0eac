"""Whitening and Fisher's directions, for features that may be collinear or outnumber the rows."""

import numpy as np

from ..core.linalg import discriminant_directions, pad_rows, spectrum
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
    d = len(total)
    return np.pad(ratios.clip(0), (0, d - len(span))), pad_rows(rows @ span, d)


def ridge_for(
    ridge: float | str, groups: Array, d: int, plenty: float = 0.25, least: float = 1e-9
) -> float:
    """Return `ridge`, or for "auto" one that grows as differences within `groups` become few.

    With few, the directions that happen not to have varied would be trusted without limit. It is
    `least` while there are at most `plenty` features for each independent difference.
    """
    if not isinstance(ridge, str):
        return ridge
    n_groups = len(np.unique(groups))
    differences = max(1, len(groups) - n_groups)
    return np.clip(0.3 * (d / differences - plenty), least, 0.5)
