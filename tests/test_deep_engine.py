"""The losses, the network, the trees and the optimiser of deep NCA, against plain NumPy."""

import numpy as np
import pytest
from gradients import assert_gradient
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

from mmlbook.deep.descent import Adam
from mmlbook.deep.network import Encoding, Network, NetworkMetric
from mmlbook.deep.objectives import (
    log_score,
    neighbour_loss,
    squared_score,
)
from mmlbook.deep.training import near_parts, random_start
from mmlbook.deep.trees import Trees
from mmlbook.kernels.boosting import RIDGE, add_leaves, grow_tree


def batch(n, seed):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(n).astype(np.int32) // 2
    return rng.normal(size=(n, 3)), np.eye(3)[rng.integers(3, size=n)], rng.uniform(1, 3, n), groups


@given(st.integers(4, 300), st.sampled_from([np.float32, np.float64]), st.floats(0.1, 30))
def test_the_neighbour_loss_is_plain_numpys(n, dtype, scale):
    E, targets, weights, groups = batch(n, n)
    E, q = scale * E, n - n // 3
    D = np.sqrt(cdist(E[:q], E, "sqeuclidean") + 1e-4)
    P = softmax(np.where(groups[:q, None] == groups, -np.inf, np.log(weights) - D), axis=1)
    expected = np.average(((P @ targets - targets[:q]) ** 2).sum(axis=1), weights=weights[:q])
    cast = [a.astype(dtype) for a in (E, targets, weights)]
    loss, gradient = neighbour_loss(*cast, groups, squared_score, q)
    assert loss == pytest.approx(expected, rel=1e-3 if dtype is np.float32 else 1e-6)
    assert gradient.dtype == dtype


@pytest.mark.parametrize("score", [log_score, squared_score])
def test_the_gradient_reaches_every_weight_of_the_network(score):
    Z, targets, weights, groups = batch(140, 0)
    encoding = Encoding.fit(Z, ramps=True)
    F, shape = encoding(Z), random_start(encoding, 2, 4, np.random.default_rng(0))

    def objective(vector):
        network = shape.over(vector)
        E, hidden = network.forward(F)
        loss, slopes = neighbour_loss(E, targets, weights, groups, score, 135)
        return loss, network.backward(F, hidden, slopes).flatten()

    assert_gradient(objective, shape.flatten())


def test_class_numbers_give_the_same_loss_and_gradient():
    E, targets, weights, groups = batch(12, 0)
    loss, gradient = neighbour_loss(E, targets, weights, groups, log_score, 12)
    found = neighbour_loss(E, targets.argmax(axis=1), weights, groups, log_score, 12)
    assert found[0] == pytest.approx(loss)
    assert_allclose(found[1], gradient, atol=1e-12)


def test_a_batch_of_one_group_has_no_gradient():
    E, targets, weights, groups = batch(10, 0)
    loss, gradient = neighbour_loss(E, targets, weights, 0 * groups, log_score, 10)
    assert np.isfinite(loss)
    assert not gradient.any()


def test_local_metrics_are_those_of_finite_differences_in_the_tails_too():
    rng = np.random.default_rng(0)
    encoding = Encoding.fit(np.column_stack([rng.normal(size=(99, 2)), np.arange(99) % 2]), True)
    assert set(encoding.columns) == {0, 1}
    metric = NetworkMetric(encoding, random_start(encoding, 4, 9, rng))
    Z = 4 * rng.normal(size=(30, 3))
    J = np.stack([metric.place(Z + h) - metric.place(Z - h) for h in 1e-7 * np.eye(3)], 1) / 2e-7
    assert_allclose(metric.matrices(Z), J @ J.mT, atol=1e-5)


def test_networks_side_by_side_add_their_squared_distances():
    Z, rng = batch(9, 0)[0], np.random.default_rng(0)
    networks = [random_start(Encoding.fit(Z, False), 2, size, rng) for size in (0, 3, 5)]
    *each, joint = (n.forward(Z)[0] for n in [*networks, Network.side_by_side(networks)])
    assert_allclose(cdist(joint, joint) ** 2, np.sum([cdist(E, E) ** 2 for E in each], axis=0))


def test_near_parts_hold_each_point_once_and_keep_far_clusters_whole():
    rng = np.random.default_rng(0)
    clusters = rng.permutation(np.arange(64) % 4)
    E = 1000 * clusters[:, None] * np.ones(3) + rng.normal(size=(64, 3))
    parts = near_parts(E, 2, rng)
    assert_array_equal(np.sort(parts, axis=None), np.arange(64))
    assert parts.shape == (4, 16) and not np.ptp(clusters[parts], axis=1).any()


def test_adam_takes_the_textbook_steps():
    adam, x, mean, square = Adam(np.ones(4), 0.05, 0.1), np.ones(4), 0, 0
    for t, g in enumerate(np.random.default_rng(0).normal(size=(30, 4)), 1):
        adam.step(g.astype(np.float32))
        mean, square = 0.9 * mean + 0.1 * g, 0.99 * square + 0.01 * g * g
        x = x - 0.05 * (0.1 * x + mean / (1 - 0.9**t) / np.sqrt(square / (1 - 0.99**t)))
    assert_allclose(adam.values, x, atol=1e-4)


@given(st.integers(0, 10**6))
def test_each_level_of_a_tree_takes_the_best_cut_and_its_leaves_newtons_step(seed):
    rng, n_bins, ridge = np.random.default_rng(seed), np.array([2, 5, 9, 4]), RIDGE
    binned = rng.integers(n_bins[:, None], size=(4, 90)).astype(np.uint8)
    G, H = np.float32([rng.normal(size=90), rng.uniform(0.1, 1, 90)])
    rows = np.arange(70)  # The others are held out.
    features = rng.random((3, 4)).argsort()[:, :3].copy()
    splits, found = grow_tree(binned, n_bins, G[rows], H[rows], features)

    def score(leaf):
        g, h = (np.bincount(leaf[rows], values[rows]) for values in (G, H))
        return np.sum(g**2 / (h + ridge))

    leaf = np.zeros(90, int)
    for level, (feature, cut) in enumerate(splits.T):
        gains = {
            (f, c): score(leaf + 2**level * (binned[f] > c)) - score(leaf)
            for f in features[level]
            for c in range(n_bins[f] - 1)
        }
        assert gains[feature, cut] == pytest.approx(max(gains.values()), abs=1e-3)
        leaf += 2**level * (binned[feature] > cut)
    assert_array_equal(found, leaf)
    scores = np.ones((1, 90), np.float32)
    values = add_leaves(found, 8, G[None, rows], H[None, rows], 0.1, scores)
    g, h = (np.bincount(leaf[rows], each[rows], 8) for each in (G, H))
    assert_allclose(values[:, 0], -0.1 * g / (h + ridge), atol=1e-6)
    assert_allclose(scores[0], 1 + values[leaf, 0], atol=1e-6)


def test_a_sum_of_trees_is_that_of_a_plain_walk_and_a_tie_goes_left():
    rng = np.random.default_rng(0)
    Z, sums = rng.integers(0, 4, (70, 5)) / 2, []
    for n in 3, 7:
        features, cuts = rng.integers(5, size=(n, 6)), rng.choice([0.5, 0.7, 1, np.inf], (n, 6))
        sums.append(Trees(features, cuts, rng.normal(size=(n, 64, 2)).astype(np.float32)))

    def walk(trees, z):
        total = np.zeros(2)
        for features, cuts, leaves in zip(trees.features, trees.cuts, trees.leaves):
            for feature, cut in zip(features, cuts):
                leaves = leaves[1::2] if z[feature] > cut else leaves[::2]
            total += leaves[0]
        return total

    expected = np.array([[walk(trees, z) for z in Z] for trees in sums])
    assert_allclose(sums[1](Z), expected[1])
    assert_allclose(Trees.mean_of(sums)(Z), expected.mean(axis=0), atol=1e-6)
