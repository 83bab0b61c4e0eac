"""Neighbour triplets, class pairs and clusters, against loops in plain NumPy."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mmlbook
from mmlbook.core.constraints import Triplets, class_pairs
from mmlbook.datasets import make_regions

LEARNERS = [getattr(mmlbook, n) for n in ("SCML", "LocalSCML", "CMML", "LIFT", "GNSML", "CDML")]
every = pytest.mark.parametrize("learner", LEARNERS)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

labels = st.lists(st.integers(1, 6), min_size=2, max_size=5).filter(lambda sizes: max(sizes) > 1)


def sample(sizes, seed):
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return rng.normal(size=(len(y), 3)), y


@given(labels, st.integers(1, 4), st.integers(1, 12), st.integers(0, 999))
def test_the_hinge_equals_a_triple_loop(sizes, k1, k2, seed):
    X, y = sample(sizes, seed)
    D = ((X[:, None] - X) ** 2).sum(axis=2)
    losses, slopes = [], np.zeros_like(D)
    for i, order in enumerate(np.argsort(D)[:, 1:]):
        for j, l in product(order[y[order] == y[i]][:k1], order[y[order] != y[i]][:k2]):
            z = 1 + D[i, j] - D[i, l]
            losses.append(0 if z <= 0 else z * z / 0.2 if z < 0.1 else z - 0.05)
            slopes[i, [j, l]] += np.clip(10 * z, 0, 1) * np.array([1, -1])
    triplets = Triplets(X, y, k1, k2)
    loss, W = triplets.hinge(D[triplets.anchors, triplets.ends])
    assert triplets.counts.sum() == len(losses)
    assert loss == pytest.approx(np.mean(losses))
    assert_allclose(W * len(losses), slopes[triplets.anchors, triplets.ends], atol=1e-12)


@given(labels, st.sampled_from(["nearest", "random"]), st.integers(0, 999))
def test_each_row_gets_partners_of_both_kinds_and_never_itself(sizes, partners, seed):
    X, y = sample(sizes, seed)
    pairs, same = class_pairs(X, y, partners, 1, seed)
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert_array_equal(same, y[pairs[:, 0]] == y[pairs[:, 1]])
    assert_array_equal(pairs[~same, 0], np.arange(len(y)))
    assert_array_equal(pairs[same, 0], np.flatnonzero(np.bincount(y)[y] > 1))


def test_random_partners_reach_every_pair():
    X, y = sample([3, 4, 1], 0)
    pairs, _ = class_pairs(X, y, "random", 200)
    assert len(np.unique(pairs, axis=0)) == 8 * 7


@every
def test_classes_of_one_alone_are_refused(learner):
    with pytest.raises(ValueError, match="Every class has one row"):
        learner().fit(np.eye(4), np.arange(4))


@every
def test_identities_of_two_rows_teach_a_metric_for_new_identities(learner):
    rng = np.random.default_rng(0)
    views = rng.normal(size=(300, 12)) + rng.normal(size=(2, 300, 12)) * np.repeat([0.1, 3], 6)
    model = learner(standardize=False).fit(np.vstack(views[:, :200]), np.tile(np.arange(200), 2))
    probes, gallery = views[:, 200:]
    euclidean = ((probes[:, None] - gallery) ** 2).sum(axis=2)
    before, after = (
        np.mean(D.argmin(axis=1) == np.arange(100))
        for D in (euclidean, model.pairwise_distances(probes, gallery))
    )
    assert before < 0.3
    assert after > 0.8


@every
def test_without_standardising_a_common_unit_does_not_matter(learner):
    X, y, _ = make_regions(60, 2, 3, random_state=0)
    small, large = (learner(standardize=False).fit(X * u, y) for u in (2.0**-20, 2.0**20))
    assert_allclose(small.pairwise_distances(X * 2.0**-20), large.pairwise_distances(X * 2.0**20))


@pytest.mark.parametrize("learner", [mmlbook.CMML, mmlbook.LIFT, mmlbook.GNSML])
def test_the_number_of_metrics_and_their_rank_are_as_asked_or_as_the_data_allow(learner):
    X, y, _ = make_regions(60, 2, 5, random_state=0)
    model = learner(2, n_metrics=1).fit(X, y)
    assert_array_equal(np.linalg.matrix_rank(model.local_metrics(X)), 2)
    assert learner(n_metrics=50).fit(np.tile(X[:8], (5, 1)), np.tile(y[:8], 5)).n_metrics_ == 4
    with pytest.raises(ValueError, match="n_components=6 exceeds"):
        learner(6).fit(X, y)
