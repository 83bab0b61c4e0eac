import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from mmlbook.kernels import search
from mmlbook.kernels.blocks import threads
from mmlbook.kernels.copies import next_copies
from mmlbook.kernels.dense import squared_distances
from mmlbook.kernels.search import Index, smallest

seeds = st.integers(0, 2**31)


def local_distances(Q, X, maps, owner):
    return (np.einsum("jrd,ijd->ijr", maps[owner], Q[:, None] - X) ** 2).sum(axis=2)


@given(seeds, st.integers(1, 400), st.integers(1, 9), st.integers(1, 30), st.integers(1, 12))
def test_search_is_exact_and_breaks_ties_by_index(seed, n, d, n_maps, k):
    rng = np.random.default_rng(seed)
    X, Q = rng.integers(0, 4, (n, d)), rng.integers(0, 4, (20, d))
    maps, owner = rng.integers(-2, 3, (n_maps, d, d)), rng.integers(0, n_maps, n)
    D, k = local_distances(Q, X, maps, owner), min(k, n)
    expected = np.argsort(D, axis=1, kind="stable")[:, :k]
    best, found = Index(X / 7, maps * 7.0, owner).nearest(Q / 7, k)
    if n > 20:  # Fewer points may have no spread to round against.
        assert_array_equal(found, expected)
    assert_allclose(best, np.sort(D)[:, :k], atol=1e-8)
    assert_array_equal(smallest(D / 7, k)[1], expected)


@pytest.mark.parametrize("d", [128, 129, 400])
@pytest.mark.parametrize("n_queries", [1, 2, 67])
def test_wide_rows_in_clusters_have_exact_neighbours(d, n_queries):
    rng = np.random.default_rng(d)
    rows = 5 * rng.integers(0, 3, (6, d))[rng.integers(0, 6, 700)] + rng.integers(0, 2, (700, d))
    Q, X = np.split(rows.astype(float), [n_queries])
    D = ((Q[:, None] - X) ** 2).sum(axis=2)
    found = Index(X).nearest(Q, 5)[1]
    assert np.array_equal(found, np.argsort(D, axis=1, kind="stable")[:, :5])


def test_search_of_a_large_set_by_class():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 6, (2500, 5)).astype(float), rng.integers(0, 3, 2500)
    y[0] = 3
    D = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(D, np.inf)
    Z = X * 0.3 + 5
    same = Index(Z).nearest(Z, 2, own=True, labels=y)[1]
    other = Index(Z).nearest(Z, 3, own=True, labels=y, same=False)[1]
    for found, barred in ((same, y[:, None] != y), (other, y[:, None] == y)):
        expected = np.argsort(np.where(barred, np.inf, D), axis=1, kind="stable")
        assert_array_equal(found[1:], expected[1:, : found.shape[1]])
    assert same[0].tolist() == [-1, -1]


@given(seeds, st.integers(2, 300), st.integers(1, 8), st.sampled_from([None, True, False]))
def test_repeated_rows_are_all_found_in_order(seed, n, k, same):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(0, 2, (n, 3)).astype(float), rng.geometric(0.6, n)
    D = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(D, np.inf)
    rule = {} if same is None else {"labels": y, "same": same}
    if rule:
        D[(y[:, None] == y) != same] = np.inf
    expected = np.where(np.sort(D) < np.inf, np.argsort(D, kind="stable"), -1)[:, :k]
    assert_array_equal(Index(X).nearest(X, min(k, n), own=True, **rule)[1], expected)


def test_repeated_rows_cost_a_search_no_more_than_their_first_few():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 2, (40_000, 3)).astype(float), rng.integers(0, 2, 40_000)
    index = Index(X)
    assert np.count_nonzero(index._forest[2] >= 0) == 8
    assert np.count_nonzero(next_copies(index._first, y, 4) >= 0) == 8 * (2 * 4 - 1)


@pytest.mark.parametrize("d", [2, 40, 384])
@pytest.mark.parametrize("unit", [1e-60, 1.0, 1e60])
def test_differences_that_float32_cannot_see_are_kept(d, unit):
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(3, d))
    X = centres[rng.integers(0, 3, 700)] + 1e-7 * rng.normal(size=(700, d))
    Q = np.vstack([centres + 1e-4 * rng.normal(size=(3, d)), rng.normal(size=(3, d))])
    best, found = Index(X * unit).nearest(Q * unit, 5)
    D = cdist(Q, X, "sqeuclidean")
    assert_allclose(best / unit**2, np.sort(D)[:, :5], rtol=1e-8)
    assert_allclose(np.take_along_axis(D, found, 1), np.sort(D)[:, :5], rtol=1e-9)


@pytest.mark.parametrize("form", [lambda X: X.astype(np.float32), csr_array])
@pytest.mark.parametrize("same", [False, True])
def test_products_find_the_neighbours_that_the_index_does(form, same):
    rng = np.random.default_rng(0)
    X, y = (rng.random((600, 150)) < 0.02) * np.float32(0.3), rng.geometric(0.5, 600)
    expected = Index(X).nearest(X, 4, own=True, labels=y, same=same)[1]
    assert search.is_bulky(form(X)) and not search.is_bulky(X + 100)
    assert_array_equal(search.nearest_by_products(form(X), 4, y, same), expected)


@pytest.mark.parametrize("n", [200, 2100])
@pytest.mark.parametrize("outlier", [1e12, 1e20, 9.97e36, 1e100])
def test_outliers_are_found_and_change_no_other_neighbours(n, outlier):
    X = np.random.default_rng(0).normal(size=(n, 3))
    X[0, 0], X[1, :2] = outlier, 3 * outlier
    D = cdist(X[:50], X, "sqeuclidean")
    found = Index(X).nearest(X[:50], 3)[1]
    assert found[:2, 0].tolist() == [0, 1]
    assert_array_equal(found[2:], np.argsort(D[2:])[:, :3])
    assert_allclose(squared_distances(X[:50], X), D, rtol=1e-9)
    assert_array_equal(Index(X[1:4]).nearest(X[2:4], 2)[1], [[1, 2], [2, 1]])


@pytest.mark.parametrize("form", [lambda X: X.astype(np.float32), csr_array, np.asfortranarray])
@pytest.mark.parametrize("mapped", [False, True])
def test_every_form_of_rows_has_the_same_neighbours(form, mapped):
    rng = np.random.default_rng(0)
    X, Q = np.split(rng.integers(-4, 5, (2400, 6)) / 4, [2200])
    L = rng.integers(-3, 4, (4, 6)) if mapped else np.eye(6)
    expected = np.argsort(cdist(Q @ L.T, X @ L.T, "sqeuclidean"), kind="stable")[:, :4]
    with threads(3):
        index = pickle.loads(pickle.dumps(Index(form(X), L if mapped else None)))
        assert_array_equal(index.nearest(form(Q), 4)[1], expected)
        assert_array_equal(index.nearest(form(Q[:1]), 4)[1], expected[:1])
