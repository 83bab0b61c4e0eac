"""Using any fitted metric elsewhere: on other rows, in other libraries, with no training rows."""

import pickle

import numpy as np
import pytest
from learners import X_NEW, Y_NEW, X, fitted, learners, output, y
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import is_classifier
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

import mmlbook
from mmlbook import LIFT, MMLLMF, NCA, Mahalanobis

every = learners()


@every
def test_listed_pairs_and_the_callable_agree_with_the_matrix(learner):
    model, pairs = fitted(learner), np.random.default_rng(0).integers(0, len(X_NEW), (200, 2))
    D = model.pairwise_distances(X_NEW, X_NEW)
    assert_allclose(model.pair_distances(X_NEW, pairs), D[*pairs.T], atol=1e-6)
    distance = pickle.loads(pickle.dumps(model.get_metric()))
    assert_allclose(cdist(X_NEW[:3], X_NEW[-4:], distance), D[:3, -4:], atol=1e-6)
    assert distance(X_NEW[0], X_NEW[-1], squared=True) == pytest.approx(D[0, -1] ** 2, rel=1e-5)


@every
def test_the_own_matrix_has_a_zero_diagonal_and_is_symmetric_if_the_metric_is(learner):
    model = fitted(learner)
    for D in (model.pairwise_distances(X), model.pairwise_distances(X_NEW, X_NEW)):
        assert not D.diagonal().any()
        if hasattr(model, "transform") or learner is mmlbook.GNSML:
            assert_array_equal(D, D.T)


@every
def test_no_row_is_its_own_neighbour_even_among_copies(learner):
    rows = np.r_[np.arange(len(X)), [5] * 6]
    model = learner(standardize=True).fit(X[rows], y[rows])
    D = model.pairwise_distances(X[rows]) + np.diag(np.full(len(rows), np.inf))
    distances, found = model.kneighbors(n_neighbors=4)
    assert_allclose(distances, np.sort(D)[:, :4], atol=1e-6)
    assert_allclose(distances, np.take_along_axis(D, found, axis=1), atol=1e-6)
    graph = model.kneighbors_graph(n_neighbors=4)
    assert_array_equal(graph.indices.reshape(-1, 4), found)
    assert_array_equal(graph.data.reshape(-1, 4), distances)


@every
def test_another_gallery_is_searched_by_the_same_metric(learner):
    model = fitted(learner)
    other = model.with_gallery(X_NEW)
    D = model.pairwise_distances(X, X_NEW)
    assert_allclose(other.pairwise_distances(X), D, atol=1e-6)
    assert_allclose(other.kneighbors(X)[0], np.sort(D)[:, :3], atol=1e-6)
    assert model.pairwise_distances(X_NEW).shape[1] == len(X)
    with pytest.raises(ValueError, match="with_gallery"):
        other.predict(X)
    labels = np.array(list("xyz"))[Y_NEW] if is_classifier(model) else Y_NEW + 10
    truth = np.array(list("xyz"))[y] if is_classifier(model) else y + 10
    assert model.with_gallery(X_NEW, labels).score(X, truth) > (
        0.7 if is_classifier(model) else 0.3
    )


@every
def test_a_metric_is_saved_without_its_rows_or_says_why_not(learner, tmp_path):
    model = fitted(learner)
    brought_by_rows = isinstance(model, mmlbook.MMLMNN | MMLLMF | mmlbook.FusedNCA)
    if learner is mmlbook.LocalSCML or (brought_by_rows and len(model.local_components_) > 1):
        with pytest.raises(ValueError, match="defined by its training rows"):
            model.without_gallery()
        return
    mmlbook.save(model.without_gallery(), tmp_path / "metric.npz")
    with np.load(tmp_path / "metric.npz") as arrays:
        assert not [a for a in arrays.values() if a.ndim == 2 and len(a) == len(X)]
    bare = mmlbook.load(tmp_path / "metric.npz")
    assert_allclose(bare.pairwise_distances(X_NEW, X), model.pairwise_distances(X_NEW), atol=1e-6)
    with pytest.raises(ValueError, match="with_gallery"):
        bare.kneighbors(X_NEW)
    assert_allclose(output(bare.with_gallery(X, y)), output(model), atol=0.05)


def test_the_graph_and_the_callable_serve_scikit_learn():
    model = fitted(NCA)
    eps = np.median(model.kneighbors()[0])
    graph = model.kneighbors_graph(n_neighbors=len(X) - 1)
    expected = DBSCAN(eps, min_samples=3).fit_predict(model.transform(X))
    assert_array_equal(
        DBSCAN(eps, min_samples=3, metric="precomputed").fit_predict(graph), expected
    )
    peer = KNeighborsClassifier(3, metric=model.get_metric()).fit(X, y)
    assert_array_equal(peer.kneighbors(X_NEW)[1], model.kneighbors(X_NEW)[1])


def test_a_step_of_the_path_reassigns_another_gallery():
    model = fitted(MMLLMF)
    found = model.with_gallery(X_NEW).at_step(0).pairwise_distances(X)
    assert_allclose(found, model.at_step(0).pairwise_distances(X, X_NEW), atol=1e-9)


def test_lift_can_change_its_assignment_after_the_fit():
    queries = X.mean(axis=0) + X.std(axis=0) * np.random.default_rng(0).normal(size=(200, 7))
    expected = LIFT(assign="neighbour").fit(X, y).assign_metrics(queries)
    model = LIFT().fit(X, y)
    assert (model.assign_metrics(queries) != expected).any()
    assert_array_equal(model.set_params(assign="neighbour").assign_metrics(queries), expected)


def test_mahalanobis_measures_by_the_given_matrix():
    M = np.linalg.inv(np.cov(X.T))
    gallery = np.c_[np.ones(len(X)), X[:, 1:]]  # A constant column counts like any other.
    model = Mahalanobis(M).fit(gallery)
    assert_allclose(model.pairwise_distances(X_NEW), cdist(X_NEW, gallery, "mahalanobis", VI=M))
    assert_allclose(model.get_mahalanobis_matrix(), M, atol=1e-9)
    plain = Mahalanobis(standardize=False).fit(gallery)
    assert_allclose(plain.pairwise_distances(X_NEW), cdist(X_NEW, gallery))
    for matrix, message in [(M[1:], "shape"), (-M, "semidefinite"), (np.triu(M), "symmetric")]:
        with pytest.raises(ValueError, match=message):
            Mahalanobis(matrix).fit(X)


@pytest.mark.parametrize("learner", [mmlbook.NCA, mmlbook.MMLMNN])
def test_the_recipes_for_other_tools_run(learner):
    rows, blob = make_blobs(150, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    model = learner().fit(rows, blob)
    D = model.pairwise_distances(rows)
    clusters = HDBSCAN(20, metric="precomputed", copy=True).fit_predict((D + D.T) / 2)
    assert adjusted_rand_score(blob, clusters) > 0.95
    G = model.kneighbors_graph(n_neighbors=30)
    G = G.maximum(G.T)  # UMAP asks for these three things.
    assert not (G != G.T).nnz and not G.diagonal().any() and np.diff(G.indptr).min() >= 15
