"""RCA, MMC, SDML, LSML and Covariance, against their papers' formulas and optimality conditions."""

import numpy as np
import pytest
from gradients import assert_gradient
from learners import X_NEW, X, y
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from mmlbook import LSML, MMC, RCA, SDML, Covariance
from mmlbook.single.lsml import lsml_objective
from mmlbook.single.mmc import mmc_objective

rng = np.random.default_rng(0)
Z = (X - X.mean(axis=0)) / X.std(axis=0)
D = Z.shape[1]
PAIRS = np.array([rng.choice(len(X), 2, replace=False) for _ in range(300)])
SAME = y[PAIRS[:, 0]] == y[PAIRS[:, 1]]
QUADRUPLETS = np.hstack([PAIRS[SAME], PAIRS[~SAME][: SAME.sum()]])
V = Z[PAIRS[:, 0]] - Z[PAIRS[:, 1]]
MATCHED, MISMATCHED = (V[kind].T @ V[kind] / kind.sum() for kind in (SAME, ~SAME))
START = np.eye(D) + 0.2 * rng.normal(size=(D, D))


def assert_proportional(found, expected, rtol=1e-4):
    assert_allclose(found / found.sum(), expected / expected.sum(), rtol=rtol)


def test_covariance_is_scipys_mahalanobis_distance():
    expected = cdist(X_NEW, X, "mahalanobis", VI=inv(np.cov(X.T)))
    assert_allclose(Covariance().fit(X).pairwise_distances(X_NEW), expected)


@pytest.mark.parametrize("learner", [Covariance, RCA])
@pytest.mark.parametrize("standardize", [True, False])
def test_whitening_ignores_mixing_units_and_collinear_columns(learner, standardize):
    mix = np.column_stack([START, START[:, 0] + START[:, 1]]) * np.logspace(-6, 6, D + 1)
    model = learner(standardize=standardize).fit(Z @ mix, y)
    assert model.components_.shape == (D + 1, D + 1)
    expected = learner().fit(Z, y).transform(Z)
    assert_allclose(pdist(model.transform(Z @ mix)), pdist(expected), rtol=1e-3)


def test_rca_inverts_the_covariance_within_chunks():
    chunks = np.where(np.arange(len(X)) < 48, np.arange(len(X)) // 4, -1)
    rest = (X[:48].reshape(12, 4, D) - X[:48].reshape(12, 4, D).mean(1)[:, None]).reshape(48, D)
    for spelling in (chunks, chunks * 1.0, chunks.astype(str)):
        M = RCA(ridge=1e-12).fit_chunks(X, spelling).get_mahalanobis_matrix()
        assert_allclose(M, inv(rest.T @ rest / 48), rtol=1e-6)
    chains = [[i, i + 1] for i in range(48) if i % 4 < 3]
    joined = RCA(ridge=1e-12).fit_pairs(X, [*chains, [0, 59]], np.arange(37) < 36)
    assert_allclose(joined.get_mahalanobis_matrix(), M, rtol=1e-6)


def test_reduced_rca_on_classes_is_fishers_discriminant():
    expected = LinearDiscriminantAnalysis().fit(X, y).transform(X)
    assert_proportional(pdist(RCA(2, ridge=1e-12).fit_transform(X, y)), pdist(expected))


def test_rca_names_useless_chunks():
    for chunks in (np.arange(len(X)), np.full(len(X), -1)):
        with pytest.raises(ValueError, match="No chunk has two rows"):
            RCA().fit_chunks(X, chunks)
    with pytest.warns(UserWarning, match="-1 as a class.*fit_chunks"):
        RCA().fit(X, np.r_[np.arange(20) // 2, np.full(len(X) - 20, -1)])


@pytest.mark.parametrize("penalty", [0, 0.7])
def test_mmc_gradient(penalty):
    assert_gradient(mmc_objective(Z, MATCHED, PAIRS[~SAME], penalty), START)


def test_unpenalised_mmc_meets_the_conditions_of_the_papers_problem():
    M = MMC(penalty=0, tol=1e-14, max_iter=2000).fit_pairs(Z, PAIRS, SAME).get_mahalanobis_matrix()
    W = V[~SAME]
    lengths = np.sqrt((W @ M * W).sum(axis=1))
    push = (W.T / lengths) @ W
    multiplier = MATCHED - push * np.vdot(MATCHED, M) / np.vdot(push, M)
    assert np.linalg.eigvalsh(multiplier)[0] > -1e-4
    assert abs(multiplier @ M).max() < 1e-3
    assert np.linalg.matrix_rank(M, 1e-3) < D


def test_diagonal_mmc_agrees_with_a_constrained_solver():
    def spread(w):
        return np.sqrt(V[~SAME] ** 2 @ w).mean() - 1

    expected = minimize(
        lambda w: MATCHED.diagonal() @ w,
        np.ones(D),
        bounds=[(1e-12, None)] * D,
        constraints={"type": "ineq", "fun": spread},
        tol=1e-12,
    ).x
    M = MMC(penalty=0, diagonal=True, tol=1e-14).fit_pairs(Z, PAIRS, SAME).get_mahalanobis_matrix()
    assert_allclose(M / np.trace(M), np.diag(expected / expected.sum()), atol=1e-3)


def test_sdml_meets_the_conditions_of_the_lasso():
    M = SDML(balance=0.8, sparsity=0.03).fit_pairs(Z, PAIRS, SAME).get_mahalanobis_matrix()
    gap = MISMATCHED - MATCHED
    slope = inv(M) - (np.eye(D) - 0.8 * gap / np.linalg.eigvalsh(gap)[-1])
    off, zero = ~np.eye(D, dtype=bool), abs(M) < 1e-9
    assert 0 < zero.sum() < off.sum()
    assert_allclose(slope[~zero], 0.03 * (np.sign(M) * off)[~zero], atol=1e-3)
    assert abs(slope[zero]).max() < 0.031


def test_lsml_gradient():
    weights = np.linspace(0, 2, len(QUADRUPLETS))
    assert_gradient(lsml_objective(Z, QUADRUPLETS, 0.3, weights), START)


def test_lsml_is_stationary_for_the_papers_loss():
    prior = START.T @ START
    model = LSML(penalty=2, prior=prior, tol=1e-14).fit_quadruplets(Z, QUADRUPLETS)
    M = model.get_mahalanobis_matrix()
    U, W = (Z[QUADRUPLETS[:, a]] - Z[QUADRUPLETS[:, a + 1]] for a in (0, 2))
    near, far = (np.sqrt((A @ M * A).sum(axis=1)) for A in (U, W))
    wrong = np.maximum(near - far, 0)
    assert wrong.any()
    slope = (U.T * wrong / near) @ U - (W.T * wrong / far) @ W
    assert_allclose(slope, 2 * (inv(M) - inv(prior)), atol=1e-3)


def test_a_weight_on_a_quadruplet_is_a_count():
    counts = np.arange(len(QUADRUPLETS)) % 3
    weighted = LSML(tol=1e-14).fit_quadruplets(Z, QUADRUPLETS, counts)
    repeated = LSML(tol=1e-14).fit_quadruplets(Z, np.repeat(QUADRUPLETS, counts, axis=0))
    assert_allclose(weighted.get_mahalanobis_matrix(), repeated.get_mahalanobis_matrix(), atol=1e-5)
    with pytest.raises(ValueError, match="sample_weight needs"):
        weighted.fit_quadruplets(Z, QUADRUPLETS, counts[1:])


@pytest.mark.parametrize(
    "model", [MMC(penalty=1e8), LSML(penalty=1e9), SDML(balance=0, sparsity=0)]
)
def test_a_strong_prior_is_the_answer_in_raw_units(model):
    prior = START.T @ START / np.outer(X.std(axis=0), X.std(axis=0))
    M = model.set_params(prior=prior).fit(X, y).get_mahalanobis_matrix()
    assert_allclose(M, prior, rtol=1e-3)
    M = model.set_params(prior="covariance").fit(X, y).get_mahalanobis_matrix()
    assert_allclose(M, inv(np.cov(X.T, ddof=0)), rtol=1e-3)


@pytest.mark.parametrize("learner", [MMC, LSML])
def test_the_start_of_a_convex_learner_does_not_matter(learner):
    starts = ["auto", "pca", "lda", START, START * (np.arange(D) < 2)[:, None]]
    found = [learner(init=init, tol=1e-13).fit(Z, y).get_mahalanobis_matrix() for init in starts]
    assert_allclose(found, [found[0]] * 5, atol=1e-3)


@pytest.mark.parametrize("learner", [MMC, SDML, LSML])
@pytest.mark.parametrize("prior", ["identity", "covariance"])
@pytest.mark.filterwarnings("error")
def test_collinear_features_cost_little(learner, prior):
    mix = np.hstack([np.eye(D), np.eye(D)[:, :2], np.ones((D, 1))])
    clean = learner(prior=prior).fit(X, y).predict(X_NEW)
    assert np.mean(learner(prior=prior).fit(X @ mix, y).predict(X_NEW @ mix) == clean) > 0.85
