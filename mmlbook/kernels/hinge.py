"""The smoothed hinge that every margin loss uses."""

import numpy as np
from numpy.typing import ArrayLike

from .jit import jit_simd
from .types import Array


@jit_simd
def hinge(z: float, width: float) -> tuple[float, float]:
    """Return ``max(0, z)``, with its corner rounded over (0, `width`), and its slope."""
    z = 0.0 if z < 0.0 else z
    slope = 1.0 if z > width else z / width
    return slope * (z - slope * (width / 2)), slope


@jit_simd
def _each(z: Array, width: float, values: Array, slopes: Array) -> None:
    for t in range(len(z)):
        values[t], slopes[t] = hinge(z[t], width)


def smooth_hinge(z: ArrayLike, width: float) -> tuple[Array, Array]:
    """Return the values and slopes of `hinge` for an array of any shape."""
    z = np.asarray(z, dtype=float)
    values, slopes = np.empty(z.shape), np.empty(z.shape)
    _each(z.ravel(), float(width), values.ravel(), slopes.ravel())
    return values, slopes
