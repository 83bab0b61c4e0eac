"""CDML: nearest points, arc lengths, the gradient and the solver."""

import numpy as np
import pytest
from gradients import assert_gradient
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose

from mmlbook import CDML
from mmlbook.core.constraints import class_pairs
from mmlbook.single.cdml import Curve, cdml_objective

rng = np.random.default_rng(0)
y = np.arange(36) % 3
X = rng.normal(size=(36, 4)) + np.eye(4)[y]
X = (X - X.mean(axis=0)) / X.std(axis=0)
PAIRS, SAME = class_pairs(X, y, "nearest", 3)


@pytest.mark.parametrize("degree", [1, 3])
def test_a_straight_curve_is_a_linear_map(degree):
    P = np.zeros((4, degree))
    P[:, 0] = [1, -2, 0.5, 0]
    assert_allclose(Curve(P, X).coordinate, X @ P[:, 0])
    assert not Curve(0 * P, X).coordinate.any()


def test_the_parabola_has_its_known_length_and_a_tie_goes_to_the_smaller_end():
    curve = Curve(np.eye(2), np.array([[1.0, 1], [-1, 1], [0, 1.5], [0, 0]]))
    length = (2 * np.sqrt(5) + np.arcsinh(2)) / 4
    assert curve.unit == pytest.approx(length, rel=1e-12)
    assert_allclose(curve.coordinate, length**2 * np.array([1, -1, -1, 0]), atol=1e-12)


@settings(max_examples=60)
@given(st.integers(1, 8), st.integers(1, 4), st.sampled_from([1, 0.2, 1e-3]), st.integers(0, 999))
def test_no_point_of_the_curve_is_nearer_than_the_one_found(degree, d, decay, seed):
    P = np.random.default_rng(seed).normal(size=(d, degree)) * decay ** np.arange(degree)
    points, powers = 2 * X[:8, :d], np.arange(1, degree + 1)
    for x, T in zip(points, Curve(P, points).T):
        squared = sum(Polynomial([-a, *row]) ** 2 for a, row in zip(x, P))
        t = np.r_[T, squared.deriv().roots().real, np.linspace(-10, 10, 2001)]
        gaps = ((t[:, None] ** powers @ P.T - x) ** 2).sum(axis=1)
        assert gaps[0] <= gaps.min() + 1e-7


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_gradient(degree):
    P = np.random.default_rng(1).normal(size=(3, 4, degree)) * 0.1 ** np.arange(degree)
    assert_gradient(cdml_objective(X, PAIRS, SAME, 0.01), P)


def test_the_curves_with_the_lowest_loss_are_kept():
    model = CDML(learning_rate=1, penalty=0).fit(X, y)
    V = np.subtract(*model.transform(X)[PAIRS.T])
    D = (V**2).sum(axis=1)
    loss = np.mean(np.maximum(np.where(SAME, D - 2, 8 - D), 0) ** 2)
    assert loss == pytest.approx(model.loss_history_.min())
    assert loss < model.loss_history_[-1]


def test_a_bent_curve_unrolls_classes_that_a_straight_one_cannot():
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(-2.4, 2.4, 400), rng.uniform(0.85, 1.15, (400, 1))
    points = radius * np.column_stack([np.sin(angle), np.cos(angle)])
    labels = np.digitize(angle, np.linspace(-2.4, 2.4, 6)[1:-1])
    settings = {"partners": "random", "standardize": False, "max_iter": 200}
    straight, bent = (CDML(1, degree=c, **settings).fit(points[:200], labels[:200]) for c in (1, 2))
    assert bent.loss_history_.min() < 0.6 * straight.loss_history_.min()
    assert straight.score(points[200:], labels[200:]) < 0.8 < bent.score(points[200:], labels[200:])
