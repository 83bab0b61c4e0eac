import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from mmlbook import MMLLMF
from mmlbook.core.constraints import Constraints
from mmlbook.core.fusion import fuse
from mmlbook.core.validation import simplest_good
from mmlbook.datasets import make_regions
from mmlbook.evaluation import benchmark_split
from mmlbook.multi.mmllmf import equations as eq
from mmlbook.multi.mmllmf.path import _first_groups, fit_global_map
from mmlbook.multi.mmllmf.supervision import Labels

KINDS = ["pairs", "triplets", "quadruplets"]
seeds = st.integers(0, 2**31)


def slopes(f, A, h=1e-5):
    steps = h * np.eye(A.size).reshape(-1, *A.shape)
    return np.reshape([(f(A + s) - f(A - s)) / (2 * h) for s in steps], A.shape)


def noisy(n=40, d=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X[np.argsort(X[:, 0])], rng.integers(0, 2, n)


def signed_lengths(L, V, signs):
    return (signs * ((V @ L.T) ** 2).sum(axis=-1)).sum()


@pytest.mark.parametrize("kind", KINDS)
def test_equation_10_and_its_gradient(kind):
    c, L = Constraints.from_labels(*noisy(), 2, 3, kind), np.random.default_rng(1).random((3, 3))

    def plain(L):
        z = c.offsets - (c.signs * ((c.differences() @ L.T) ** 2).sum(axis=2)).sum(axis=1)
        hinge = np.where(z > 1, 0, np.where(z >= 0, (z - 1) ** 2 / 2, 0.5 - z))
        return hinge.sum() + 0.7 * (L**2).sum()

    loss, gradient = eq.global_objective(L, c, 0.7)
    assert len(c) == 40 * (5 if kind == "pairs" else 6)
    assert loss == pytest.approx(plain(L))
    assert_allclose(gradient, slopes(plain, L), atol=1e-4)

    def check(pulled, start):
        assert_allclose(pulled(L)[1], slopes(lambda A: pulled(A)[0], L), atol=1e-6)
        return L

    assert_array_equal(fit_global_map(c, 0.7, 2.0, check), L)


@pytest.mark.parametrize("kind", KINDS)
def test_constraints_join_the_right_classes(kind):
    X, y = noisy()
    c = Constraints.from_labels(X, y, 2, 2, kind)
    assert_array_equal(y[c.ends[..., 0]] == y[c.ends[..., 1]], c.signs > 0)
    assert (c.ends[..., 0] != c.ends[..., 1]).all()


@pytest.mark.parametrize("signs", [[1.0], [-1.0], [1.0, -1.0]])
@pytest.mark.parametrize("lambda2", [0.1, 30.0])
def test_equations_5_and_6_are_stationary_points_of_4(signs, lambda2):
    rng, signs = np.random.default_rng(0), np.array(signs)
    L0, V = rng.normal(size=(3, 3)), rng.normal(size=(len(signs), 3))
    bias = eq.initial_biases(L0, V[None], signs[None], lambda2)[0]
    curvature = lambda2 * np.eye(3) + (V.T * signs) @ V
    gradient = slopes(lambda B: signed_lengths(L0 + B, V, signs) + lambda2 * (B**2).sum(), bias)
    assert_allclose(gradient, 0, atol=1e-7)
    assert_allclose(bias, -L0 @ (V.T * signs) @ V @ np.linalg.inv(curvature), atol=1e-12)
    saddle = eq.bias_factors(L0, V[None], signs[None], lambda2)[1][0]
    assert saddle == (np.linalg.eigvalsh(curvature)[0] < 0)


def test_the_pole_is_guarded():
    bias = eq.initial_biases(np.eye(2), np.array([[[1.0, 0.0]]]), np.array([[-1.0]]), 1.0)
    assert abs(bias).max() == pytest.approx(1 / eq.POLE_GUARD)


@pytest.mark.parametrize("size", [1, 4], ids=["equation 7", "equation 8"])
@pytest.mark.parametrize("lambda2", [0.01, 20.0])
def test_each_update_is_a_stationary_point_of_3(size, lambda2):
    rng = np.random.default_rng(0)
    L0, old = rng.normal(size=(3, 3)), rng.normal(size=(5, 3, 3))
    V, q = rng.normal(size=(5, size, 3)), rng.choice([-1.0, 1.0], (5, size))
    w, scatters = rng.random((5, 5)), np.einsum("gt,gta,gtb->gab", q, V, V)
    given = L0, old, scatters, np.full(5, size), w, lambda2, 0.5
    new, saddles = eq.update_biases(*given)
    assert saddles.any() == (lambda2 < 1)
    assert_allclose(eq.update_biases(*given, list(zip(V, q, strict=True)))[0], new, atol=1e-9)
    for g in range(5):
        others = [(w[g, h], new[h] if h < g else old[h]) for h in range(5) if h != g]

        def objective(B, g=g, others=others):
            fusion = sum(weight * ((B - other) ** 2).sum() for weight, other in others)
            return signed_lengths(L0 + B, V[g], q[g]) + lambda2 * size * (B**2).sum() + fusion / 2

        assert_allclose(slopes(objective, new[g]), 0, atol=1e-5)


@given(seeds, st.integers(1, 12))
def test_lemma_1_equals_the_direct_inverse(seed, m):
    rng = np.random.default_rng(seed)
    V, q = rng.normal(size=(m, 4)), rng.choice([-1.0, 1.0], m)
    alpha = 1 + (V**2).sum()
    assert_allclose(
        eq.lemma1_inverse(alpha, V, q), np.linalg.inv(alpha * np.eye(4) + (V.T * q) @ V), atol=1e-12
    )


def test_equation_9_minimises_the_distance_to_the_fused_biases():
    biases, sizes = np.random.default_rng(0).normal(size=(3, 2, 2)), np.array([1.0, 5.0, 3.0])
    fused, totals = fuse(biases, sizes, np.array([0, 1, 0]))
    assert_allclose(fused, [(biases[0] + 3 * biases[2]) / 4, biases[1]])
    assert totals.tolist() == [4, 5]


@pytest.mark.parametrize("kind", KINDS)
def test_equation_11_picks_each_points_best_metric(kind):
    rng, c = np.random.default_rng(0), Constraints.from_labels(*noisy(), 2, 2, kind)
    maps, map_of = 2 * rng.normal(size=(6, 3, 3)), rng.integers(0, 6, len(c))
    losses = np.array([np.maximum(1, -c.margins(L)) for L in maps])
    for point, chosen in enumerate(eq.choose_metrics(c, maps, map_of)):
        own = c.holders[:, 0] == point
        assert chosen == min(sorted(map_of[own]), key=lambda g, own=own: losses[g, own].sum())


@pytest.mark.parametrize(("m", "tolerance"), [(300, 1e-9), (2500, 0.15)])
def test_grouped_weights_keep_each_groups_total(m, tolerance):
    U, V = 0.5 * np.random.default_rng(0).normal(size=(2, m, 2, 3))
    flat = (U.swapaxes(1, 2) @ V).reshape(m, -1)
    groups, weights = _first_groups(U, V, 10, 1.0)
    exact = np.bincount(groups, np.exp(-cdist(flat, flat, "sqeuclidean")).sum(axis=1))
    assert_allclose(weights.sum(axis=1), exact, rtol=tolerance)


def algorithm_1(c, L0, lambda2):
    """Algorithm 1 in plain NumPy, with one bias per violated constraint throughout."""
    bad = c.margins(L0) < -1
    S = np.einsum("ta,tai,taj->tij", c.signs[bad], c.differences()[bad], c.differences()[bad])
    B = -L0 @ S @ np.linalg.inv(lambda2 * np.eye(3) + S)
    w = np.exp(-((B[:, None] - B) ** 2).sum(axis=(2, 3)))
    group = np.arange(len(B))
    while group.max() > 0:
        members = [group == g for g in range(group.max() + 1)]
        for G in members:
            pull = w[G][:, ~G].sum(axis=0)
            A = (lambda2 * G.sum() + pull.sum()) * np.eye(3) + S[G].sum(axis=0)
            B[G] = (np.tensordot(pull, B[~G], 1) - L0 @ S[G].sum(axis=0)) @ np.linalg.inv(A)
        each = np.array([B[G][0].ravel() for G in members])
        D = cdist(each, each, "sqeuclidean") + np.diag(np.full(len(each), np.inf))
        group = connected_components(1.05 * D.min() >= D)[1][group]
        for g in range(group.max() + 1):
            B[group == g] = B[group == g].mean(axis=0)
        yield L0 + B[np.unique(group, return_index=True)[1]]


@pytest.mark.parametrize("kind", KINDS)
def test_the_literal_schedule_is_algorithm_1(kind):
    X, y = noisy(24)
    model = MMLLMF(1, constraints=kind, k1=2, k2=1, lambda2=3, schedule="literal")
    model.set_params(standardize=False).fit(X, y)
    c = Constraints.from_labels(X, y, 2, 1, kind)
    expected = list(algorithm_1(c, model.local_components_[0], 3))
    assert len(expected) == len(model.path_) - 2 > 5
    for step, maps in enumerate(expected, start=1):
        assert_allclose(model.at_step(step).local_components_[1:], maps, atol=1e-7)


def test_the_fast_schedule_follows_the_literal_one():
    X, X_test, y, y_test = benchmark_split("heart", 0)
    fast, literal = (MMLLMF(1, k1=2, k2=2, schedule=s).fit(X, y) for s in ("fast", "literal"))
    assert len(fast.path_) < len(literal.path_) / 2
    assert_allclose(fast.at_step(0).local_components_, literal.at_step(0).local_components_)
    for step, n in enumerate(fast.path_.n_metrics):
        twin = literal.at_step(abs(literal.path_.n_metrics - n).argmin())
        assert np.mean(fast.at_step(step).predict(X_test) == twin.predict(X_test)) > 0.85
    gap = fast.score_path(X_test, y_test).mean() - literal.score_path(X_test, y_test).mean()
    assert abs(gap) < 0.03


@pytest.mark.parametrize("n_metrics", [1, 2, 7, 23])
def test_a_given_number_of_metrics_is_met(n_metrics):
    model = MMLLMF(n_metrics, max_metrics=16).fit(*noisy(80))
    assert model.n_metrics_ == len(model.local_components_) == n_metrics


def test_the_path_is_scored_without_changing_the_model():
    (X, y), (X_new, y_new) = noisy(80), noisy(50, seed=1)
    model = MMLLMF().fit(X, y)
    before, scores = model.pairwise_distances(X_new), model.score_path(X_new, y_new)
    assert scores[model.path_.step] == model.score(X_new, y_new)
    assert scores[-1] == MMLLMF(1).fit(X, y).score(X_new, y_new)
    assert np.isfinite(model.path_.validation_scores).all()
    assert_array_equal(model.pairwise_distances(X_new), before)


def test_the_training_point_brings_the_metric():
    (X, y), X_new = noisy(80), noisy(9, seed=1)[0]
    model = MMLLMF(6).fit(X[::-1], y[::-1])
    maps = model.local_components_[model.assign_metrics()]
    expected = np.linalg.norm(np.einsum("jrd,ijd->ijr", maps, X_new[:, None] - X[::-1]), axis=2)
    assert_allclose(model.pairwise_distances(X_new), expected)
    assert_array_equal(model.assign_metrics(X_new), model.assign_metrics()[expected.argmin(axis=1)])


def test_saddles_that_amplify_each_other_stay_bounded():
    X, y, _ = make_regions(200, 2, 2, n_stripes=4, random_state=0)
    model = MMLLMF(constraints="triplets", lambda2=0.1).fit(X, y)
    sizes = [abs(model.at_step(s).local_components_).max() for s in range(len(model.path_))]
    assert model.counts_["update_saddles"] > 0
    assert max(sizes) < 1e5 * sizes[-1]


def test_no_violated_constraint_gives_one_metric():
    X, y = noisy()
    model = MMLLMF(5).fit(X + 100 * y[:, None], y)
    assert (model.counts_["violated"], model.n_metrics_) == (0, 1)


def test_fewer_metrics_win_unless_clearly_behind():
    best = np.r_[np.ones(90), np.zeros(10)]
    assert simplest_good(np.array([best, np.r_[0, 0, best[:-2]] * (np.arange(100) != 5)])) == 1
    assert simplest_good(np.array([best, best * (np.arange(100) > 20)])) == 0


def test_limits_are_reported():
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        MMLLMF(max_iter=1).fit(*noisy())
    with pytest.raises(ValueError, match=r"2,000.*fast"):
        MMLLMF(schedule="literal").fit(*noisy(3000))


@pytest.mark.parametrize("kind", [*KINDS, "ranked"])
def test_later_rounds_choose_neighbours_under_the_map(kind):
    (X, y), L = noisy(), np.random.default_rng(1).normal(size=(3, 3))
    c = Labels(X, y).constraints(MMLLMF(constraints=kind, k1=1, k2=1), X, L)
    D = cdist(X @ L.T, X @ L.T) + np.diag(np.full(len(X), np.inf))
    friends = np.where(y[:, None] == y, D, np.inf).argmin(axis=1)
    assert_array_equal(c.differences()[c.signs > 0], X - X[friends])


def test_more_rounds_see_through_noise_features():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(1200, 6))
    y = (6 * X[:, 0]).astype(int) % 2
    once, again = (
        MMLLMF(1, constraints="triplets", n_rounds=n).fit(X[:300], y[:300]).score(X[300:], y[300:])
        for n in (1, 8)
    )
    assert again > once + 0.15


def test_rounds_need_class_labels():
    X, _ = noisy()
    with pytest.raises(ValueError, match="n_rounds=2 needs class labels"):
        MMLLMF(n_rounds=2).fit_pairs(X, [[0, 1], [2, 3]], [True, False])
    with pytest.raises(ValueError, match="n_rounds=2 needs class labels"):
        MMLLMF(n_rounds=2).fit_triplets(X, [[0, 1, 2]])


@pytest.mark.parametrize("length", [1.0, 1 + 1e-4, 1 - 1e-9])
def test_lemma_1_gives_way_to_the_guard_at_a_pole(length):
    V, q = np.array([[length, 0.0], [0.0, 2.0]]), -np.ones(2)
    given = np.eye(2), np.zeros((1, 2, 2)), ((V.T * q) @ V)[None], np.ones(1), np.ones((1, 1)), 1, 1
    by_lemma, direct = eq.update_biases(*given, [(V, q)]), eq.update_biases(*given)
    assert_allclose(by_lemma[0], direct[0])
    assert by_lemma[1].all() and np.isfinite(direct[0]).all()


@pytest.mark.parametrize("rank", [1, 2, 4])
def test_a_ranked_triplet_is_violated_exactly_when_its_vote_is_wrong(rank):
    (X, y), L = noisy(), np.random.default_rng(1).normal(size=(3, 3))
    c = Labels(X, y).constraints(MMLLMF(constraints="ranked", k1=4, k2=6), X, L)
    voters = cdist(X @ L.T, X @ L.T).argsort(axis=1)[:, 1 : 2 * rank]
    wrong = (y[voters] == y[:, None]).sum(axis=1) < rank
    assert_array_equal(c.margins(L).reshape(len(X), 4)[:, rank - 1] < -1, wrong)


def test_ranked_triplets_stop_at_the_size_of_a_small_class():
    X, _ = noisy()
    y = np.repeat([0, 1, 2], [36, 3, 1])
    model = MMLLMF(constraints="ranked", k1=10, k2=10, n_rounds=3).fit(X, y)
    assert model.counts_["constraints"] == 36 * 4 + 3 * 2


def test_minima_that_amplify_each_other_do_not_overflow():
    biases, two_rivals = np.zeros((2, 1, 1)), (-np.ones((2, 1, 1)), np.ones(2), 1 - np.eye(2))
    terms = [(np.ones((1, 1)), -np.ones(1))] * 2
    for _ in range(600):
        biases, saddles = eq.update_biases(np.array([[0.5]]), biases, *two_rivals, 0.5, 1, terms)
    assert not saddles.any()
    assert_allclose(biases, 0.5 / eq.POLE_GUARD)
