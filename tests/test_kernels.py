import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from mmlbook.core.likelihood import Likelihood
from mmlbook.equations import nca_objective
from mmlbook.kernels.blocks import threads
from mmlbook.kernels.dense import all_pairs_objective, gram, matmul, squared_distances
from mmlbook.kernels.hinge import smooth_hinge
from mmlbook.kernels.pairs import PairList
from mmlbook.kernels.softmax import softmin_rows

seeds = st.integers(0, 2**31)


def local_distances(Q, X, maps, owner):
    return (np.einsum("jrd,ijd->ijr", maps[owner], Q[:, None] - X) ** 2).sum(axis=2)


def test_distances_are_accurate_far_from_the_origin_and_zero_for_equal_points():
    X = np.random.default_rng(0).normal(size=(70, 4)) + 1e6
    np.testing.assert_allclose(squared_distances(X, X), cdist(X, X, "sqeuclidean"), rtol=1e-9)


FORMS = [np.asarray, lambda X: X.astype(np.float32), csr_array]


def quarters(rng, *shape):
    """Return numbers that float32 holds exactly."""
    return rng.integers(-8, 9, shape) / 4


def peak_bytes(job):
    job()  # Compile first.
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@given(seeds, st.integers(0, 60), st.integers(1, 4), st.integers(1, 4), st.sampled_from(FORMS))
def test_pair_list_equals_numpy(seed, m, n_maps, rank, form):
    rng = np.random.default_rng(seed)
    X, maps = quarters(rng, 15, 3), rng.normal(size=(n_maps, rank, 3))
    (i, j), owner, w = rng.integers(0, 15, (2, m)), rng.integers(0, n_maps, m), rng.normal(size=m)
    pairs, single, V = PairList(form(X), i, j, owner, n_maps), PairList(form(X), i, j), X[i] - X[j]
    D = (np.einsum("trd,td->tr", maps[owner], V) ** 2).sum(axis=1)
    S = [(V.T * w * (owner == g)) @ V for g in range(n_maps)]
    np.testing.assert_allclose(pairs.distances(maps), D, atol=1e-10)
    np.testing.assert_allclose(pairs.scatter(w), S, atol=1e-10)
    np.testing.assert_allclose(pairs.gradient(maps, w), 2 * maps @ S, atol=1e-10)
    np.testing.assert_allclose(single.distances(maps[0]), ((V @ maps[0].T) ** 2).sum(1), atol=1e-10)
    np.testing.assert_allclose(single.scatter(w), sum(S), atol=1e-10)
    np.testing.assert_allclose(single.gradient(maps[0], w), 2 * maps[0] @ sum(S), atol=1e-10)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rank", [2, 3])
def test_dense_gradient_equals_the_sum_over_pairs(form, rank):
    rng = np.random.default_rng(0)
    X, L, W = quarters(rng, 400, 3) + 100, rng.normal(size=(rank, 3)), quarters(rng, 400, 400)
    np.fill_diagonal(W, 0)
    V = X[:, None] - X

    def weigh(D, a, b):
        return (np.where(np.isinf(D), 0, D) * W[a:b]).sum(), W[a:b]

    loss, gradient = all_pairs_objective(L, form(X), weigh)
    assert loss == pytest.approx((W * ((V @ L.T) ** 2).sum(axis=2)).sum())
    np.testing.assert_allclose(gradient, 2 * L @ np.einsum("ij,ija,ijb->ab", W, V, V))


@pytest.mark.parametrize("dtype", ["float64", "float32", "sparse"])
def test_low_rank_gradients_copy_no_wide_data(dtype):
    rng = np.random.default_rng(0)
    X = random_array((300, 20_000), density=0.01, format="csr", rng=rng)
    X = X if dtype == "sparse" else X.toarray().astype(dtype)
    L, (i, j) = rng.normal(size=(5, 20_000)), rng.integers(0, 300, (2, 900))

    def gradients():
        pairs = PairList(X, i, j)
        pairs.gradient(L, pairs.distances(L))
        all_pairs_objective(L, X, lambda D, a, b: (0.0, np.exp(-D)))

    assert peak_bytes(gradients) < 300 * 20_000 * 2


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(0, 3), (5, 0), (7, 3), (40_000, 9), (9, 40_000), (30, 1100)])
def test_products_equal_numpy(form, shape):
    rng = np.random.default_rng(0)
    X, B, A = quarters(rng, *shape), quarters(rng, shape[1], 4), quarters(rng, 4, shape[0])
    with threads(3):
        np.testing.assert_array_equal(matmul(form(X), B), X @ B)
        np.testing.assert_array_equal(matmul(A, form(X)), A @ X)
        if shape[1] < 2000:
            np.testing.assert_array_equal(gram(form(X)), X.T @ X)


@given(seeds, st.floats(0.01, 1e4))
def test_softmin_equals_scipy(seed, scale):
    D = np.random.default_rng(seed).normal(size=(5, 37)) * scale
    D[:, 3] = D[4] = np.inf
    P = D.copy()
    lowest = softmin_rows(P)
    np.testing.assert_allclose(P[:4], softmax(-D[:4], axis=1), rtol=1e-11, atol=1e-20)
    np.testing.assert_allclose(lowest[:4], -logsumexp(-D[:4], axis=1), atol=1e-11)
    assert not P[4].any()


@pytest.mark.parametrize("form", ["all pairs", "candidates", "local"])
def test_likelihood_equals_its_definition_and_finite_differences(form):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(30, 3)), rng.poisson(0.7, (30, 4)) + np.eye(4)[np.arange(30) % 4]
    owner = rng.integers(0, 2, 30) * (form == "local")
    maps = rng.normal(size=(2, 2, 3) if form == "local" else (2, 3))

    def plain(maps):
        D = local_distances(X, X, maps.reshape(-1, 2, 3), owner)
        K = counts.sum(axis=1) * np.exp(-D) * (1 - np.eye(30))
        p = K @ (counts / counts.sum(axis=1, keepdims=True)) / K.sum(axis=1, keepdims=True)
        return -(counts * np.log(p + 1e-3)).sum() / counts.sum()

    likelihood = Likelihood(X, counts, floor=1e-3)
    if form != "all pairs":
        likelihood.use_candidates(maps, 29, owner if form == "local" else None)
    loss, gradient = likelihood(maps)
    steps = 1e-6 * np.eye(maps.size).reshape(-1, *maps.shape)
    assert loss == pytest.approx(plain(maps))
    slopes = [(plain(maps + h) - plain(maps - h)) / 2e-6 for h in steps]
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-7)


@pytest.mark.parametrize("candidates", [False, True])
def test_threads_do_not_change_a_single_bit(candidates):
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(3000, 4)), np.eye(3)[rng.integers(0, 3, 3000)]
    results = []
    for n_jobs in (1, 3):
        with threads(n_jobs):
            likelihood = Likelihood(X, counts)
            if candidates:
                likelihood.use_candidates(np.eye(4), 50)
            results.append(likelihood(np.eye(4)))
    assert results[0][0] == results[1][0]
    np.testing.assert_array_equal(results[0][1], results[1][1])


def test_the_hinge_is_flat_then_quadratic_then_straight():
    z = np.array([[-np.inf, -1, 0], [0.25, 0.5, 2]]).T
    values, slopes = smooth_hinge(z, 0.5)
    np.testing.assert_allclose(values.T, [[0, 0, 0], [0.0625, 0.25, 1.75]])
    np.testing.assert_allclose(slopes.T, [[0, 0, 0], [0.5, 1, 1]])
    assert smooth_hinge(2, 1) == (1.5, 1)
    assert np.isnan(smooth_hinge(np.nan, 1)[0])


@pytest.mark.parametrize("scale, single", [(0.5, False), (0.5, True), (12, True), (2000, True)])
@pytest.mark.parametrize("form", FORMS)
def test_nca_equals_its_definition_in_either_precision(scale, single, form):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(700, 4)).astype(np.float32).astype(float), np.arange(700) // 300
    L = scale * np.eye(3, 4)
    V, same = X[:, None] - X, y[:, None] == y
    P = softmax(-((V @ L.T) ** 2).sum(axis=2) - np.diag(np.full(700, np.inf)), axis=1)
    right = (P * same).sum(axis=1, keepdims=True)
    expected = 2 * L @ np.tensordot(V.T * (P * (same - right)).T, V, ([2, 1], [0, 1]))
    shuffled = rng.permutation(700)
    with threads(3):
        loss, gradient = nca_objective(L, form(X[shuffled]), y[shuffled], single=single)
    error = 1e-4 if single and scale < 2000 else 1e-9  # Too large a map falls back on float64.
    assert 700 * loss == pytest.approx((1 - right).sum(), rel=error)
    np.testing.assert_allclose(700 * gradient, expected, atol=100 * error)
