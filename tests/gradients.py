"""The finite-difference check of an objective's gradient."""

import numpy as np
from numpy.testing import assert_allclose


def assert_gradient(objective, point, step=1e-6):
    """Compare every entry of the gradient at `point` with a central difference of the loss."""
    moves = step * np.eye(point.size).reshape(-1, *point.shape)
    slopes = [(objective(point + m)[0] - objective(point - m)[0]) / (2 * step) for m in moves]
    gradient = objective(point)[1]
    assert gradient.shape == point.shape
    assert gradient.any()
    assert_allclose(gradient.ravel(), slopes, atol=1e-6 * abs(gradient).max())
