"""SCML, global and local."""

import numpy as np
import pytest
from gradients import assert_gradient
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from scipy.optimize import linprog

from mmlbook import SCML, LocalSCML
from mmlbook.core.constraints import Triplets
from mmlbook.kernels.pairs import PairList
from mmlbook.multi.local_scml import local_scml_objective
from mmlbook.single.scml import fisher_basis, scml_objective

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X = rng.normal(size=(60, 4)) + np.eye(4)[y] * 1.5
X = (X - X.mean(axis=0)) / X.std(axis=0)
BASIS, TRIPLETS = fisher_basis(X, y, 12), Triplets(X, y)
PAIRS = PairList(X, TRIPLETS.anchors, TRIPLETS.ends)


def test_the_basis_of_small_classes_is_fishers_taken_once():
    A, labels = X[:24], y[:24]
    means = np.array([A[labels == c].mean(axis=0) for c in range(3)])[labels]
    within, between = (part.T @ part for part in (A - means, means - A.mean(axis=0)))
    expected = eigh(between, within + 1e-3 * np.trace(within) / 4 * np.eye(4))[1].T[:1:-1]
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    assert_allclose(abs((fisher_basis(A, labels, 40) * expected).sum(axis=1)), [1, 1])


def test_classes_with_one_mean_get_the_axes():
    corners = np.array([[1.0, 1], [-1, -1], [1, -1], [-1, 1]])
    assert_allclose(fisher_basis(corners, np.array([0, 0, 1, 1]), 10), np.eye(2))


def test_the_global_gradient():
    w = rng.uniform(0.1, 1, len(BASIS))
    assert_gradient(lambda w: scml_objective(w, BASIS, TRIPLETS, PAIRS, 0.01), w)


def test_the_fit_reaches_the_optimum_of_the_linear_programme():
    model = SCML(n_bases=12, penalty=0.02, n_targets=1, n_impostors=2, tol=1e-12).fit(X, y)
    triplets = Triplets(X, y, 1, 2)
    squares = ((X[triplets.anchors] - X[triplets.ends]) @ model.basis_.T) ** 2
    gaps = (squares[:, :1] - squares[:, 1:]).reshape(120, -1)
    costs = np.r_[np.full(gaps.shape[1], 0.02), np.full(120, 1 / 120)]
    # The rounded hinge is at least the plain one moved by 0.05, and at most 0.0125 more.
    best = linprog(costs, np.hstack([gaps, -np.eye(120)]), np.full(120, -0.95)).fun
    assert best <= model.loss_history_[-1] <= best + 0.0125


def test_the_metric_is_a_sparse_non_negative_sum():
    model = SCML().fit(X * [1, 10, 100, 0.1], y)
    assert model.weights_.min() == 0
    assert 0 < np.count_nonzero(model.weights_) < len(model.weights_) / 2
    M = (model.basis_.T * model.weights_) @ model.basis_
    assert_allclose(model.get_mahalanobis_matrix(), M, atol=1e-10)


def test_the_metric_vanishes_just_past_the_critical_penalty():
    basis = SCML(n_bases=12).fit(X, y).basis_
    critical = -scml_objective(np.zeros(len(basis)), basis, TRIPLETS, PAIRS, 0)[1].min()
    assert SCML(n_bases=12, penalty=0.95 * critical).fit(X, y).weights_.any()
    for learner in (SCML, LocalSCML):
        with pytest.warns(UserWarning, match="zero metric"):
            learner(n_bases=12, penalty=1.05 * critical).fit(X, y)


def test_the_local_gradient():
    places, A = rng.normal(size=(60, 3)), rng.normal(size=(3, len(BASIS))) / 3
    assert_gradient(lambda A: local_scml_objective(A, X @ BASIS.T, places, TRIPLETS, 0.01), A)


def test_constant_local_weights_give_the_global_loss():
    w, A = rng.uniform(size=len(BASIS)), np.zeros((3, len(BASIS)))
    A[-1], places = np.sqrt(w), np.column_stack([X[:, :2], np.ones(60)])
    local = local_scml_objective(A, X @ BASIS.T, places, TRIPLETS, 0)[0]
    assert local == pytest.approx(scml_objective(w, BASIS, TRIPLETS, PAIRS, 0)[0])


def test_the_query_brings_the_weights():
    model, queries = LocalSCML().fit(X, y), rng.normal(size=(5, 4))
    w, squares = model.local_weights(queries), ((queries[:, None] - X) @ model.basis_.T) ** 2
    assert np.ptp(w, axis=0).max() > 0.01
    assert_allclose(model.pairwise_distances(queries) ** 2, np.einsum("qk,qjk->qj", w, squares))
