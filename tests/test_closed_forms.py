"""GMML, KISSME, XQDA and ITML against double loops, SciPy and their optimality conditions."""

import tracemalloc
from itertools import combinations

import numpy as np
import pytest
from gradients import assert_gradient
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import inv
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import eigh
from scipy.optimize import approx_fprime
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from mmlbook import GMML, ITML, KISSME, XQDA
from mmlbook.core.constraints import random_pairs
from mmlbook.core.linalg import class_covariances, discriminant_directions, starting_map
from mmlbook.single.gmml import gmml_map
from mmlbook.single.itml import itml_solve
from mmlbook.single.kissme import kissme_map

seeds = st.integers(0, 2**31)


def people(seed, n=20, d=4):
    """Return two noisy views of each of `n` identities, the identities, and the cameras."""
    rng, y = np.random.default_rng(seed), np.arange(2 * n) // 2
    noise = rng.normal(size=(2 * n, d)) * np.geomspace(0.2, 3, d)
    return rng.normal(size=(n, d))[y] + noise, y, np.arange(2 * n) % 2


def looped_covariances(X, y, cameras=None):
    outer = {True: [], False: []}
    for i, j in combinations(range(len(X)), 2):
        if cameras is None or cameras[i] != cameras[j]:
            outer[y[i] == y[j]].append(np.outer(X[i] - X[j], X[i] - X[j]))
    return np.mean(outer[True], axis=0), np.mean(outer[False], axis=0)


def metric(L):
    return L.T @ L


@given(seeds, st.sampled_from([None, 2, 3]))
def test_covariances_equal_a_double_loop(seed, n_cameras):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(17, 3)) + 100, np.r_[0, 0, 1, rng.integers(2, 6, 14)]
    cameras = n_cameras and np.r_[0, 1, 0, rng.integers(0, n_cameras, 14)]  # 1 is seen once.
    assert_allclose(class_covariances(X, y, cameras), looped_covariances(X, y, cameras), atol=1e-9)


@pytest.mark.parametrize("shape", [(30, 6), (6, 30)])
def test_a_low_rank_start_is_the_principal_axes(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X -= X.mean(axis=0)
    assert_allclose(abs(starting_map(X, 3)), abs(PCA(3).fit(X).components_), atol=1e-9)


@given(seeds)
def test_gmml_walks_the_geodesic(seed):
    A, B = class_covariances(*people(seed)[:2])
    start, quarter, middle, end = (metric(gmml_map(A, B, t)) for t in (0, 0.25, 0.5, 1))
    assert_allclose(start, inv(A), atol=1e-9)
    assert_allclose(end, B, atol=1e-9)
    assert_allclose(middle @ A @ middle, B, atol=1e-9)
    assert_allclose(quarter @ A @ quarter, middle, atol=1e-9)


def test_gmml_is_a_stationary_point_of_its_loss():
    X, y, _ = people(0)
    A, B = looped_covariances(X, y)

    def objective(M):
        return np.trace(M @ A + inv(M) @ B), A - (inv(M) @ B @ inv(M)).T

    assert_gradient(objective, np.eye(4))
    M = GMML(ridge=1e-12, standardize=False).fit(X, y).get_mahalanobis_matrix()
    assert_allclose(objective(M)[1], 0, atol=1e-8)


def test_worked_examples():
    assert_allclose(metric(gmml_map(np.diag([1.0, 4]), np.diag([9.0, 1]))), np.diag([3, 0.5]))
    assert_allclose(metric(kissme_map(np.diag([1.0, 4]), np.diag([4.0, 1]))), np.diag([0.75, 0]))


@pytest.mark.parametrize("d", [4, 50])
def test_kissme_is_the_positive_part_also_with_more_features_than_rows(d):
    X, y, _ = people(1, d=d)
    A, B = looped_covariances(X, y)
    shift = 0.01 * np.trace(A) / d * np.eye(d)
    values, vectors = eigh(inv(A + shift) - inv(B + shift))
    model = KISSME(ridge=0.01).fit(X, y)
    assert_allclose(metric(model.components_), (vectors * values.clip(0)) @ vectors.T, atol=1e-9)
    assert_allclose(KISSME(2, ridge=0.01).fit(X, y).components_, model.components_[:2], atol=1e-9)


@pytest.mark.parametrize("d", [4, 50])
def test_xqda_equals_the_papers_formula_whichever_camera_is_first(d):
    X, y, cameras = people(2, d=d)
    A, B = looped_covariances(X, y, cameras)
    A += 1e-3 * np.eye(d)
    ratios, U = eigh(B, A)
    U = U[:, ratios > 1]
    expected = U @ (inv(U.T @ A @ U) - inv(U.T @ B @ U)) @ U.T
    for names in (cameras, np.array(["b", "a"])[cameras]):
        model = XQDA().fit(X, y, cameras=names)
        assert len(model.components_) == U.shape[1] < d
        assert_allclose(metric(model.components_), expected, atol=1e-7 * abs(expected).max())


@given(seeds)
def test_all_of_xqdas_directions_give_kissmes_matrix_in_any_units(seed):
    A, B = class_covariances(*people(seed)[:2])
    units = np.outer(*[np.array([1e-8, 1, 1e4, 1e9])] * 2)
    ratios, U = discriminant_directions(A * units, B * units)
    assert_allclose((U.T * (1 - 1 / ratios)) @ U * units, inv(A) - inv(B), atol=1e-8)


@pytest.mark.parametrize("learner", [KISSME, XQDA])
def test_a_descriptors_unused_part_is_not_magnified(learner):
    rng, y = np.random.default_rng(0), np.arange(120) // 2
    X = rng.normal(size=(60, 500))[y] + rng.normal(size=(120, 500))
    padded = np.hstack([X, 1e-7 * rng.normal(size=(120, 200))])
    plain, found = (learner().fit(F[:60], y[:60]).pairwise_distances(F[60:]) for F in (X, padded))
    assert np.corrcoef(plain.ravel(), found.ravel())[0, 1] > 0.99


def test_xqda_needs_no_square_matrix_of_features():
    X, y, cameras = people(0, d=27_622)
    tracemalloc.start()
    try:
        model = XQDA().fit(X, y, cameras)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * X.nbytes
    assert_array_equal(model.pairwise_distances(X[::2], X[1::2]).argmin(axis=1), np.arange(20))


def test_xqda_names_what_is_wrong():
    X, y, cameras = people(0)
    with pytest.raises(ValueError, match="same class come from different cameras"):
        XQDA().fit(X, y, cameras=y % 2)
    with pytest.raises(ValueError, match="cameras have inconsistent"):
        XQDA().fit(X, y, cameras=cameras[1:])


@pytest.mark.parametrize(("learner", "message"), [(KISSME, "zero metric"), (XQDA, "no direction")])
def test_equal_covariances_warn(learner, message):
    X, pairs = people(0)[0], np.arange(40).reshape(-1, 2)
    with pytest.warns(UserWarning, match=message):
        model = learner().fit_pairs(X, np.r_[pairs, pairs], np.arange(40) < 20)
    assert model.components_.any() == (learner is XQDA)


@pytest.mark.parametrize("learner", [GMML, KISSME, XQDA])
def test_labels_equal_all_their_pairs_either_way_round(learner):
    X, y, _ = people(3)
    pairs = np.array(list(combinations(range(len(X)), 2)))
    for listed in (pairs, pairs[:, ::-1]):
        model = learner().fit_pairs(X, listed, y[pairs[:, 0]] == y[pairs[:, 1]])
        assert_allclose(model.components_, learner().fit(X, y).components_, atol=1e-9)


@pytest.mark.parametrize("learner", [GMML, KISSME, XQDA, ITML])
def test_hundreds_of_classes_of_two_and_none_of_one(learner):
    X, y, _ = people(4, n=400, d=12)
    probes, gallery = X[600::2], X[601::2]
    learned = learner(standardize=False).fit(X[:600], y[:600]).pairwise_distances(probes, gallery)
    plain = np.linalg.norm(probes[:, None] - gallery, axis=2)
    ranks = [(np.diag(D)[:, None] > D).sum(axis=1).mean() for D in (learned, plain)]
    assert ranks[0] < 0.8 * ranks[1]
    with pytest.raises(ValueError, match="Every class has one row"):
        learner().fit(X[::2], y[::2])


def itml_problem(seed):
    same = np.arange(12) < 6
    return np.random.default_rng(seed).normal(size=(12, 3)), same, np.where(same, 1, -1)


@pytest.mark.filterwarnings("ignore:ITML stopped")
@given(seeds, st.integers(1, 4), st.sampled_from([0.1, 1, 10]))
def test_itml_keeps_its_invariants_after_any_number_of_sweeps(seed, sweeps, gamma):
    V, same, q = itml_problem(seed)
    M, relaxed, duals, _ = itml_solve(V, same, (1, 4), gamma, sweeps, tol=0)
    assert np.linalg.eigvalsh(M).min() > 0
    assert duals.min() >= 0
    assert_allclose(inv(M), np.eye(3) + (V.T * q * duals) @ V, atol=1e-8)
    assert_allclose(1 / relaxed, 1 / np.where(same, 1, 4) - q * duals / gamma)


@pytest.mark.parametrize("gamma", [0.1, 3])
def test_itml_ends_at_the_optimum(gamma):
    V, same, q = itml_problem(0)
    M, relaxed, duals, history = itml_solve(V, same, (1, 4), gamma, 5000, tol=1e-12)
    excess = q * (((V @ M) * V).sum(axis=1) - relaxed)
    assert excess.max() < 1e-8
    assert_allclose(duals * excess, 0, atol=1e-8)

    def loss(flat):  # The slack is eliminated: a bound gives way just as far as it must.
        L = flat.reshape(3, 3)
        ratios = ((V @ L.T) ** 2).sum(axis=1) / np.where(same, 1, 4)
        ratios = np.r_[eigh(metric(L))[0], np.where(q * (ratios - 1) > 0, ratios, 1)]
        return np.r_[1, 1, 1, [gamma] * 12] @ (ratios - np.log(ratios) - 1)

    best = np.linalg.cholesky(M).T.ravel()
    assert loss(best) == pytest.approx(history[-1])
    assert_allclose(approx_fprime(best, loss), 0, atol=1e-4)


def test_itml_keeps_a_prior_that_meets_every_bound():
    V, same, _ = itml_problem(0)
    assert_array_equal(itml_solve(V, same, (100, 1e-3))[0], np.eye(3))


def test_itml_says_when_it_is_cut_short():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        ITML(max_iter=2).fit(*people(0)[:2])


def test_itml_can_draw_every_pair_and_labels_them_rightly():
    y = np.array([2, 0, 1, 0, 2, 2])
    pairs, same = random_pairs(y, 500, np.random.RandomState(0))
    assert_array_equal(same, y[pairs[:, 0]] == y[pairs[:, 1]])
    assert set(map(tuple, np.sort(pairs))) == set(combinations(range(6), 2))
