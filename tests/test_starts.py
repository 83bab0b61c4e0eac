"""Starting points and priors, and thin maps of wide or sparse rows."""

import tracemalloc

import numpy as np
import pytest
from learners import X_NEW, X, learners, y
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import mmlbook
from mmlbook import ITML, LMNN, NCA
from mmlbook.core.starts import leading_axes

started = learners(lambda model: hasattr(model, "init"))
thin = pytest.mark.parametrize("learner", [NCA, LMNN])


@started
def test_every_named_start_fits(learner):
    for init in ("identity", "pca", "lda"):
        assert learner(init=init).fit(X, y).score(X, y) > 0.8
    for init, message in [("best", "init must be"), (np.eye(3), "init has shape")]:
        with pytest.raises(ValueError, match=message):
            learner(init=init).fit(X, y)


@started
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_fit_carries_on_from_an_array_or_from_the_last_fit(learner):
    model = learner(max_iter=3, warm_start=True).fit(X, y)
    first, last = model.loss_history_[[0, -1]]
    given = learner(max_iter=3, init=model.components_).fit(X, y)
    assert last < first
    assert given.loss_history_[0] == pytest.approx(last, rel=1e-3)
    assert_allclose(model.fit(X, y).components_, given.components_)
    with pytest.raises(ValueError, match="warm_start"):
        model.fit(X[:, :3], y)


def test_the_first_discriminant_axis_is_fishers():
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    ours, peer = leading_axes(Z, 1, y // 2)[0], LinearDiscriminantAnalysis().fit(Z, y // 2).coef_[0]
    assert abs(ours @ peer) / np.linalg.norm(ours) / np.linalg.norm(peer) > 0.99


@pytest.mark.parametrize(("directions", "least"), [(2, 0.94), (3, 0.9)])
@pytest.mark.parametrize("learner", [LMNN, NCA, mmlbook.ANML])
def test_a_thin_map_finds_the_signal_behind_correlated_noise(learner, directions, least):
    rng, angles = np.random.default_rng(0), 2 * np.pi * np.arange(directions) / directions
    signal = rng.normal(size=(900, 2))
    noise = rng.normal(size=(900, 2)) @ rng.normal(size=(2, 12)) + 0.3 * rng.normal(size=(900, 12))
    features = np.hstack([signal, noise])
    labels = (signal @ [np.cos(angles + 1), np.sin(angles + 1)]).argmax(axis=1)
    model = learner(2).fit(features[:400], labels[:400])
    assert model.score(features[400:], labels[400:]) >= least


def test_itml_stays_at_a_prior_that_meets_its_bounds():
    M = np.linalg.inv(np.cov(X.T, bias=True))
    for prior in (M, "covariance"):
        model = ITML(prior=prior, bounds=(1e6, 1e-6)).fit(X, y)
        assert_allclose(model.get_mahalanobis_matrix(), M, rtol=1e-5)
    with pytest.raises(ValueError, match="positive definite"):
        ITML(prior=np.ones((7, 7))).fit(X, y)


def test_itml_meets_the_bounds_it_is_given():
    model = ITML(gamma=1e6, bounds=(0.5, 50), tol=1e-9).fit_pairs(X, [[0, 9], [0, 50]], [1, 0])
    assert_allclose(model.pair_distances(X, [[0, 9], [0, 50]]) ** 2, [0.5, 50], rtol=1e-3)


@thin
def test_sparse_rows_give_the_dense_result(learner):
    start = np.eye(2, 7) / X.std(axis=0)
    dense = learner(2, init=start).fit(X, y)
    model = learner(2, init=start).fit(sparse.csc_matrix(X), y)
    assert_allclose(model.components_, dense.components_, rtol=1e-3, atol=1e-6)
    for fitted in (model, dense):
        found = fitted.pairwise_distances(sparse.csr_array(X_NEW))
        assert_allclose(found, fitted.pairwise_distances(X_NEW), atol=1e-9)
    with pytest.raises(TypeError, match="n_components"):
        learner().fit(sparse.csr_array(X), y)


def peak_bytes(model, features, labels):
    model.fit(features[:20, :50], labels[:20])  # Compiling takes memory too.
    tracemalloc.start()
    model.fit(features, labels).predict(features[:10])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@thin
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_wide_rows_are_neither_squared_nor_made_dense(learner):
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    wide = rng.normal(size=(60, 10_000))
    assert peak_bytes(learner(3, max_iter=3), wide, labels[:60]) < 20 * wide.nbytes
    words = sparse.random_array((600, 50_000), density=1e-3, rng=rng, format="lil")
    words[:, :3] = np.eye(3)[labels]
    assert peak_bytes(learner(3, max_iter=3), words.tocsr(), labels) < 600 * 50_000 * 8 / 4
