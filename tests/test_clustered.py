"""CMML, LIFT and GNSML: the learners with a map for each k-means cluster."""

import numpy as np
import pytest
from gradients import assert_gradient
from numpy.testing import assert_allclose, assert_array_equal

from mmlbook import CMML, GNSML, LIFT
from mmlbook.core.constraints import Triplets, class_pairs
from mmlbook.datasets import make_regions
from mmlbook.multi.cmml import cmml_objective, shared_metric
from mmlbook.multi.gnsml import gnsml_objective, whitening_map
from mmlbook.multi.lift import lift_objective

rng = np.random.default_rng(0)
y = np.arange(36) % 3
X = rng.normal(size=(36, 4)) + np.eye(4)[y]
X = (X - X.mean(axis=0)) / X.std(axis=0)
CLUSTER, TRIPLETS = (X[:, 0] > 0) * 1, Triplets(X, y, 3, 3)
MAPS = rng.normal(size=(3, 3, 4)) / 2  # The third cluster is empty.
PAIRS, SAME = class_pairs(X, y, "nearest", 3)
LIFT_SETTINGS = {"threshold": 2, "local_weight": 0.7, "penalty": 0.01, "bias_penalty": 0.1}


@pytest.mark.parametrize("penalty", [0, 0.05, 10])
def test_cmml_gradient_with_the_shared_metric_whole_clipped_or_zero(penalty):
    assert_gradient(cmml_objective(X, TRIPLETS, CLUSTER, 3, penalty, 0.1), MAPS)


def test_no_other_shared_metric_lowers_the_cmml_loss():
    metrics = MAPS.mT @ MAPS

    def loss(M):
        return 0.05 * np.trace(M) + 0.1 / 2 * ((metrics - M) ** 2).sum() / 3

    best = shared_metric(metrics, 0.05 / 0.1)
    assert 0 < np.linalg.matrix_rank(best) < 4
    for root in rng.normal(size=(200, 4, 4)) * rng.uniform(size=(200, 1, 1)):
        assert loss(0.99 * best + 0.01 * root @ root.T) > loss(best)
    assert_allclose(shared_metric(metrics, 0), metrics.mean(axis=0))


def test_coupling_draws_cmml_metrics_together():
    maps = [CMML(penalty=0, coupling=b).fit(X, y).local_components_ for b in (0.01, 1, 100)]
    loose, middling, tight = ((L.mT @ L).std(axis=0).sum() for L in maps)
    assert loose > 2 * middling > 4 * tight


def test_renumbering_classes_leaves_cmml_as_it_was():
    first, second = (CMML().fit(X, v).local_components_ for v in (y, np.array([2, 0, 1])[y]))
    assert_array_equal(first, second)


@pytest.mark.parametrize("learner", [CMML, LIFT, GNSML])
def test_each_region_learns_its_own_direction(learner):
    points, labels, region = make_regions(400, 2, 2, gap=4, random_state=0)
    model = learner(n_metrics=2, standardize=False)
    if learner is LIFT:  # Its default penalties suit neighbours about one unit apart.
        model.set_params(penalty=1e-6, bias_penalty=1e-6)
    if learner is CMML:
        model.set_params(penalty=0, coupling=1e-7)
    if learner is GNSML:
        model.set_params(penalty=1e-6)
    M = model.fit(points, labels).local_metrics(points)
    assert_array_equal(np.diagonal(M, axis1=1, axis2=2).argmax(axis=1), region)


def test_lift_gradient():
    parts = np.concatenate([MAPS[:1], MAPS / 3])
    assert_gradient(lift_objective(X, PAIRS, SAME, CLUSTER, 3, **LIFT_SETTINGS), parts)


def test_lift_loss_equals_a_loop_over_pairs():
    def hinge(L, i, j):
        z = 1 - (1 if y[i] == y[j] else -1) * (2 - np.sum((L @ (X[i] - X[j])) ** 2))
        return 0 if z < 0 else z * z / 2 if z < 1 else z - 0.5

    total = 0
    for i, j in PAIRS:
        local = hinge(MAPS[0] + MAPS[1 + CLUSTER[i]], i, j) * (CLUSTER[i] == CLUSTER[j])
        total += (hinge(MAPS[0], i, j) + 0.7 * local) / len(PAIRS)
    total += 0.01 * (MAPS[0] ** 2).sum() + 0.1 * (MAPS[1:] ** 2).sum()
    loss, _ = lift_objective(X, PAIRS, SAME, CLUSTER, 2, **LIFT_SETTINGS)(MAPS)
    assert loss == pytest.approx(total)


def test_lift_without_local_losses_has_no_biases():
    model = LIFT(local_weight=0).fit(X, y)
    assert not (model.local_components_ - model.global_components_).any()


def test_lift_biases_balance_their_clusters_gradients():
    model = LIFT(tol=0, max_iter=500, **LIFT_SETTINGS).fit(X, y)
    biases = model.local_components_ - model.global_components_
    unpenalised = LIFT_SETTINGS | {"local_weight": 1, "bias_penalty": 0}
    objective = lift_objective(X, PAIRS, SAME, model.assign_metrics(), 3, **unpenalised)
    G = objective(np.concatenate([[model.global_components_], biases]))[1][1:]
    assert abs(biases).max() > 0.01
    assert_allclose(biases, -0.7 * G / (2 * 0.1), atol=1e-6)


def test_a_lift_cluster_of_one_point_keeps_the_global_map():
    # So few rows that the far one is not clipped as an outlier.
    rows, labels = np.vstack([X[:18], [40, 0, 0, 0]]), np.r_[y[:18], 0]
    model = LIFT(n_metrics=2, standardize=False).fit(rows, labels)
    *crowd, alone = model.assign_metrics()
    assert alone not in crowd
    assert_array_equal(model.local_components_[alone], model.global_components_)


def test_lift_can_assign_by_the_nearest_training_row():
    queries, model = rng.normal(size=(200, 4)), LIFT(assign="neighbour").fit(X, y)
    nearest = ((queries[:, None] - X) ** 2).sum(axis=2).argmin(axis=1)
    assert_array_equal(model.assign_metrics(queries), model.assign_metrics()[nearest])
    assert (model.assign_metrics(queries) != LIFT().fit(X, y).assign_metrics(queries)).any()


def test_gnsml_gradient():
    shares = rng.dirichlet(np.ones(3), 36).T
    assert_gradient(gnsml_objective(X, TRIPLETS, shares, MAPS[::-1], 0.6, 0.01), MAPS)


def test_gnsml_starts_from_the_shrunk_inverse_covariance():
    covariance = np.cov(X.T)
    inverse = np.linalg.inv(covariance + 0.1 * np.trace(covariance) / 4 * np.eye(4))
    assert_allclose(whitening_map(X) @ whitening_map(X), inverse * 4 / np.trace(inverse))
    assert_array_equal(whitening_map(np.ones((3, 2))), np.eye(2))


def test_gnsml_shares_sum_to_one_far_from_the_data():
    shares = GNSML().fit(X, y)._metric.shares(np.vstack([X, 1e8 * X]))
    assert shares.min() >= 0
    assert_allclose(shares.sum(axis=0), 1)


@pytest.mark.parametrize("n_metrics", [1, 3])
def test_gnsml_averages_the_metrics_at_both_ends(n_metrics):
    model = GNSML(n_metrics=n_metrics).fit(X, y)
    M, V = model.local_metrics(X), X[:, None] - X
    one_way = np.einsum("ija,iab,ijb->ij", V, M, V)
    assert_allclose(model.pairwise_distances(X) ** 2, (one_way + one_way.T) / 2, atol=1e-12)
    assert np.allclose(M, M[0]) == (n_metrics == 1)


def test_gnsml_has_no_jump_between_clusters_where_cmml_has():
    line = np.linspace(X[X[:, 0].argmin()], X[X[:, 0].argmax()], 4000)
    smooth, hard = (m().fit(X, y).pairwise_distances(line, X[:5]) for m in (GNSML, CMML))
    assert abs(np.diff(smooth, axis=0)).max() < 0.002 * smooth.max()
    assert abs(np.diff(hard, axis=0)).max() > 0.02 * hard.max()
