"""NCA, LMNN, MMLMNN and ANML against plain loops, finite differences and scikit-learn."""

import numpy as np
import pytest
from gradients import assert_gradient
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from mmlbook import ANML, LMNN, MMLMNN, NCA
from mmlbook.core.linalg import class_runs
from mmlbook.kernels.losses import soft_radius
from mmlbook.kernels.nca import nca_rows
from mmlbook.single.anml import anml_objective
from mmlbook.single.lmnn import MarginLoss, lmnn_objective
from mmlbook.single.nca import nca_objective

seeds = st.integers(0, 2**31)
GAMMAS = [-3, -1e-9, 0, 1, 4]


def problem(seed=0, n=36, rows=3):
    """Return a map, rows, and labels that include a class of one and a class of two."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(np.r_[3, 4, 4, np.arange(n - 3) % 3])
    return 0.7 * rng.normal(size=(rows, 4)), rng.normal(size=(n, 4)) + y[:, None] / 2, y


def distances(L, X):
    return cdist(X @ L.T, X @ L.T, "sqeuclidean") + np.diag(np.full(len(X), np.inf))


def friends(X, y, i, k=None):
    return [j for j in np.argsort(((X - X[i]) ** 2).sum(axis=1)) if y[j] == y[i] and j != i][:k]


def hinge(z):
    return np.select([z <= 0, z < 0.1], [0, z**2 / 0.2], z - 0.05)


@pytest.mark.parametrize(("n", "rows", "scale"), [(36, 4, 1), (1001, 2, 1), (1001, 3, 12)])
def test_nca_equals_scikit_learn(n, rows, scale):  # One block; several; sparse ones.
    L, X, y = problem(n=n, rows=rows)
    L *= scale
    peer = NeighborhoodComponentsAnalysis()
    peer.n_iter_ = 1
    right, slope = peer._loss_grad_lbfgs(L.ravel(), X, y[:, None] == y)
    loss, gradient = nca_objective(L, X, y)
    assert loss == pytest.approx(1 - right / n, rel=1e-11)
    assert_allclose(gradient.ravel(), -slope / n, atol=1e-11)


@given(seeds, st.sampled_from([0, 1, 1e3]))
def test_ncas_weights_equal_numpy_and_sum_to_zero(seed, scale):
    L, X, y = problem(seed)
    order, runs = class_runs(y)
    D, same = distances(scale * L, X[order]), y[order, None] == y[order]
    P = softmax(-D, axis=1)
    nca_rows(D, runs)
    assert_allclose(D, P * (same - (P * same).sum(axis=1, keepdims=True)), atol=1e-12)
    assert_allclose(D.sum(axis=1), 0, atol=1e-12)


def test_nca_guesses_under_a_zero_map_and_ignores_rotations():
    L, X, y = problem()
    assert nca_objective(0 * L, X, y)[0] == pytest.approx(1 - (np.bincount(y)[y] - 1).mean() / 35)
    Q = np.linalg.qr(X[:3, :3])[0]
    assert nca_objective(Q @ L, X, y, 2)[0] == pytest.approx(nca_objective(L, X, y, 2)[0])


def test_nca_finds_fine_stripes():
    X = np.random.default_rng(0).uniform(-0.5, 0.5, (650, 2))
    y = np.floor(7 * X @ [0.866, 0.5]) % 2
    assert NCA().fit(X[:150], y[:150]).score(X[150:], y[150:]) > 0.88


def looped_lmnn(maps, X, y, k, push):
    D, terms = np.array([distances(L, X) for L in maps]), []
    for i in range(len(X)):
        far = np.array([D[y[l], i, l] for l in np.flatnonzero(y != y[i])])
        for j in friends(X, y, i, k):
            terms.append((1 - push) * D[y[j], i, j] + push * hinge(1 + D[y[j], i, j] - far).sum())
    return np.mean(terms)


@given(seeds, st.integers(1, 4), st.floats(0.1, 1))
def test_the_margin_loss_equals_a_triple_loop(seed, k, push):
    L, X, y = problem(seed)
    maps = L + np.random.default_rng(seed).normal(size=(5, *L.shape)) / 3
    for given_maps, stack in [(L, [L] * 5), (maps, maps)]:
        expected = looped_lmnn(stack, X, y, k, push)
        assert lmnn_objective(given_maps, X, y, k, push)[0] == pytest.approx(expected)


@given(seeds)
def test_lmnn_is_convex_in_the_metric(seed):
    (A, X, y), B = problem(seed, rows=4), problem(seed + 1, rows=4)[0]
    a, b, middle = (lmnn_objective(L, X, y)[0] for L in (A, B, sqrtm((A.T @ A + B.T @ B) / 2).real))
    assert middle <= (a + b) / 2


def test_equal_class_maps_give_lmnn():
    L, X, y = problem(n=500)
    (loss, gradient), (several, parts) = (lmnn_objective(m, X, y) for m in (L, np.stack([L] * 5)))
    assert several == pytest.approx(loss) == looped_lmnn([L] * 5, X, y, 3, 0.5)
    assert_allclose(parts.sum(axis=0), gradient)


def test_the_working_list_ends_at_the_optimum_over_all_triplets():
    _, X, y = problem(n=120)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    model = LMNN(tol=1e-12, max_iter=500).fit(X, y)
    loss, gradient = lmnn_objective(model.components_, X, y)
    assert loss == pytest.approx(model.loss_history_[-1])
    assert loss == pytest.approx(looped_lmnn([model.components_] * 5, X, y, 3, 0.5))
    assert abs(gradient).max() < 1e-4


def test_crowded_margins_keep_the_worst_pairs_within_the_limit(monkeypatch):
    L, X, y = problem(n=60)
    monkeypatch.setattr("mmlbook.single.lmnn.MOST_IMPOSTORS", 100)
    loss = MarginLoss(X, y, 3, 0.5)
    loss.scan(L)
    D = distances(L, X)
    reach = [1 + max(D[i, friends(X, y, i, 3)], default=-1 + 1e-9) for i in range(60)]
    ratios = np.where(y[:, None] == y, np.inf, D / np.c_[reach])
    assert_array_equal(loss.impostors, np.sort(np.argsort(ratios, axis=None)[:101]))
    for seed in range(1, 9):
        loss.scan(problem(seed)[0])
        assert len(loss.impostors) <= 200


def test_mmlmnn_improves_on_the_global_map_unless_the_penalty_forbids():
    _, X, y = problem(n=90)
    shared, free, tied = LMNN().fit(X, y), MMLMNN().fit(X, y), MMLMNN(penalty=1e7).fit(X, y)
    assert free.loss_history_[0] == pytest.approx(shared.loss_history_[-1])
    assert free.loss_history_[-1] < 0.95 * free.loss_history_[0]
    assert_allclose(tied.local_components_, [shared.components_] * 5, atol=1e-3)


def test_in_mmlmnn_the_training_row_brings_the_map_of_its_class():
    (_, X, y), new = problem(), problem(1)[1]
    model = MMLMNN().fit(X, y)
    owner = model.assign_metrics()
    assert_array_equal(owner[:, None] == owner, y[:, None] == y)
    expected = np.einsum("jrd,ijd->ijr", model.local_components_[owner], new[:, None] - X)
    assert_allclose(model.pairwise_distances(new), np.linalg.norm(expected, axis=2))


@given(seeds)
def test_the_soft_radius_runs_from_the_maximum_to_the_minimum(seed):
    a, gammas = np.random.default_rng(seed).uniform(0, 9, 7), [-1e9, *GAMMAS, 1e9]
    radii, shifted = (np.array([soft_radius(a + c, float(g)) for g in gammas]) for c in (0, 5))
    assert (np.diff(radii) <= 0).all()
    assert_allclose(radii[[0, 3, -1]], [a.max(), a.mean(), a.min()], atol=1e-7)
    assert_allclose(shifted, radii + 5)


@pytest.mark.parametrize("gamma", GAMMAS)
def test_anml_equals_a_loop(gamma):
    L, X, y = problem(n=400)
    D, total = distances(L, X), 0

    def radius(a, g):
        return a.mean() if abs(g) < 1e-6 else -logsumexp(-g * a, b=1 / len(a)) / g

    for i in np.flatnonzero(y != 3):
        near = D[i, friends(X, y, i, 10 if gamma < 0 else None)]
        total += hinge(1 + radius(near, gamma) - radius(D[i, y != y[i]], 2)) + 0.3 * near.mean()
    assert anml_objective(X, y, gamma, 2, 0.3)(L)[0] == pytest.approx(total / 400)


def test_anml_with_unit_gammas_is_a_hinge_on_ncas_log_odds():
    L, X, _ = problem()
    y = np.arange(36) % 3
    p = (softmax(-distances(L, X), axis=1) * (y[:, None] == y)).sum(axis=1)
    expected = hinge(1 + np.log((1 - p) / p) + np.log(11 / 24)).mean()
    assert anml_objective(X, y, 1, 1, 0)(L)[0] == pytest.approx(expected)


def test_gradients_equal_finite_differences():
    L, X, y = problem()
    assert_gradient(lambda L: nca_objective(L, X, y, 0.7), L)
    assert_gradient(lambda L: lmnn_objective(L, X, y, 3, 0.3), L)
    maps = np.stack([problem(seed, rows=1)[0] for seed in range(5)])
    assert_gradient(lambda maps: lmnn_objective(maps, X, y), maps)
    for gamma in GAMMAS:
        assert_gradient(anml_objective(X, y, gamma, 2, 0.3), L)


@pytest.mark.parametrize("learner", [NCA, LMNN, ANML])
@pytest.mark.parametrize("n_components", [None, 2])
def test_the_one_useful_feature_is_found_at_any_overall_scale(learner, n_components):
    X, y = np.random.default_rng(0).normal(size=(100, 5)), np.arange(100) % 2
    X[:, 3] = X[:, 3] / 5 + y
    M, tiny = (
        learner(n_components, standardize=False).fit(X * c, y).get_mahalanobis_matrix() * c**2
        for c in (1, 2.0**-30)
    )
    assert np.diag(M).argmax() == 3
    assert_allclose(tiny, M)


@pytest.mark.parametrize("learner", [NCA, LMNN, ANML, MMLMNN])
def test_hundreds_of_classes_of_two(learner):
    rng, y = np.random.default_rng(0), np.arange(600) // 2
    X = rng.normal(size=(300, 6))[y] + rng.normal(size=(600, 6)) * np.geomspace(0.1, 2, 6)
    probes, gallery = X[400::2], X[401::2]
    learned = learner().fit(X[:400], y[:400]).pairwise_distances(probes, gallery)
    hits = [(D.argmin(axis=1) == np.arange(100)).mean() for D in (learned, cdist(probes, gallery))]
    assert hits[0] > hits[1] + 0.2


@pytest.mark.parametrize("learner", [LMNN, ANML, MMLMNN])
def test_classes_of_one_row_only_are_refused(learner):
    with pytest.raises(ValueError, match="Every class has one row"):
        learner().fit(problem()[1], np.arange(36))


@pytest.mark.parametrize("learner", [NCA, LMNN, ANML])
def test_a_fit_cut_short_says_so(learner, capsys):
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = learner(max_iter=2, verbose=True).fit(*problem()[1:])
    assert model.n_iter_ == len(model.loss_history_) - 1 == 2
    assert learner.__name__ in capsys.readouterr().err
