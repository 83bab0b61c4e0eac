"""LFDA and MLKR, against their papers' formulas written over all pairs."""

import numpy as np
import pytest
from gradients import assert_gradient
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import X, y
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import make_friedman1
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from mmlbook import LFDA, MLKR, OutlierWarning
from mmlbook.single.lfda import local_scatters
from mmlbook.single.mlkr import mlkr_objective

Z = (X - X.mean(axis=0)) / X.std(axis=0)


def scatters(X, y, k):
    n, same = len(X), y[:, None] == y
    size, D = same.sum(axis=1), cdist(X, X, "sqeuclidean")
    scale = np.sqrt(np.sort(np.where(same, D, np.inf))[np.arange(n), np.minimum(k, size - 1)])
    A, V = np.exp(-D / (np.outer(scale, scale) + 1e-200)), X[:, None] - X
    weights = same * A / size, np.where(same, A * (1 / n - 1 / size), 1 / n)
    return [np.einsum("ij,ija,ijb->ab", W, V, V, optimize=True) / (2 * n) for W in weights]


@settings(max_examples=10)
@given(
    st.integers(0, 2**31), st.lists(st.integers(1, 20), min_size=2, max_size=4), st.integers(1, 9)
)
def test_local_scatters(seed, sizes, k):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = 5 + rng.normal(size=(len(labels), 3))
    assert_allclose(local_scatters(points, labels, k), scatters(points, labels, k), atol=1e-10)


def test_local_scatters_of_a_class_that_needs_several_blocks():
    points, labels = np.random.default_rng(0).normal(size=(450, 2)), np.arange(450) // 420
    assert_allclose(local_scatters(points, labels, 7), scatters(points, labels, 7), atol=1e-10)


@pytest.mark.parametrize("embedding", ["weighted", "plain", "orthonormalized"])
def test_lfda_embeddings(embedding):
    values, vectors = eigh(*scatters(Z, y, 5)[::-1], subset_by_index=[4, 6])
    expected = {
        "weighted": vectors * np.sqrt(values),
        "plain": vectors,
        "orthonormalized": np.linalg.qr(vectors)[0],
    }[embedding]
    M = LFDA(3, k=5, embedding=embedding, ridge=1e-12).fit(Z, y).get_mahalanobis_matrix()
    assert_allclose(M, expected @ expected.T, rtol=1e-6)


def test_lfda_parts_classes_that_share_a_mean():
    rng = np.random.default_rng(0)
    layer = rng.choice([-1, 0, 0, 1], 400)
    points = np.c_[layer + 0.1 * rng.normal(size=400), rng.normal(size=(400, 2))]
    train, test = (points[:200], layer[:200] == 0), (points[200:], layer[200:] == 0)
    assert LFDA(1).fit(*train).score(*test) > 0.98
    assert LinearDiscriminantAnalysis().fit(*train).score(*test) < 0.75


def test_lfda_learns_from_rows_with_many_copies():
    within = local_scatters(np.repeat(Z, 9, axis=0), np.repeat(y, 9), 7)[0]
    assert_allclose(within, scatters(Z, y, 1)[0], atol=1e-10)


@pytest.mark.parametrize("rank", [2, 7])
def test_mlkr_loss_and_gradient(rank):
    L, target = np.random.default_rng(0).normal(size=(rank, 7)) / 3, Z[:, 0] * Z[:, 1]
    P = softmax(-cdist(Z @ L.T, Z @ L.T, "sqeuclidean") - np.diag(np.full(len(Z), np.inf)), axis=1)
    expected = (((P @ target - target) ** 2).sum() + 0.5 * (L**2).sum()) / len(Z)
    assert mlkr_objective(L, Z, target, 0.5)[0] == pytest.approx(expected)
    assert_gradient(lambda L: mlkr_objective(L, Z, target, 0.5), L)


def test_mlkr_predicts_the_kernel_mean_in_the_targets_units():
    points, target = make_friedman1(400, random_state=0)
    old, new = points[:200], points[200:]
    model = MLKR().fit(old, target[:200])
    weights = softmax(-(model.pairwise_distances(new) ** 2), axis=1)
    assert_allclose(model.predict(new), weights @ target[:200])
    assert model.score(new, target[200:]) > 0.8
    assert_allclose(
        MLKR().fit(old, target[:200] * 2.0**600).predict(new) / 2.0**600, model.predict(new)
    )
    assert_allclose(model.with_gallery(old, -target[:200]).predict(new), -model.predict(new))
    assert np.isfinite(model.predict(1e6 * new)).all()


def test_a_thin_mlkr_finds_a_signal_beside_correlated_noise():
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(400, 1))
    points = np.c_[signal, rng.normal(size=(400, 1)) + 0.3 * rng.normal(size=(400, 12))]
    target = np.tanh(2 * signal[:, 0])
    assert MLKR(1).fit(points[:200], target[:200]).score(points[200:], target[200:]) > 0.95


def test_mlkr_names_a_target_that_is_not_numeric():
    with pytest.raises(ValueError, match="not numeric"):
        MLKR().fit(X, np.array(["a", "b", "c"])[y])


def test_mlkr_warns_of_a_code_for_a_missing_target():
    with pytest.warns(OutlierWarning, match="y has 1 value"):
        MLKR().fit(X, np.r_[-999, X[1:, 0]])
