import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.base import clone

import mmlbook
from mmlbook import StateCounts, StochasticNCA, StochasticNCARegressor
from mmlbook.core.likelihood import Likelihood
from mmlbook.kernels.softmax import exclude_pairs
from mmlbook.simulation import TandemQueue, wait_on_arrival
from mmlbook.stochastic.objective import FLOOR

LEARNERS = [StochasticNCA, StochasticNCARegressor]


def law(X):
    return expit(2 - 0.5 * (X[:, 0] - 2) ** 2 + 0.9 * (X[:, 1] - 3))


def sample(n, levels=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, levels, (n, 4)) * (4 / (levels - 1))
    return X, rng.random(n) < law(X)


def posters_loss(L, states, counts, floor=0.0):
    visits = counts.sum(axis=1)
    q = counts / visits[:, None]
    D = cdist(states @ L.T, states @ L.T, "sqeuclidean") + np.diag([np.inf] * len(states))
    p = softmax(np.log(visits) - D, axis=1) @ q
    return -(visits / visits.sum()) @ (q * np.log(p + floor)).sum(axis=1)


@pytest.fixture(scope="module")
def waits():
    run = TandemQueue().simulate(15_000, 0)
    return wait_on_arrival(run.times, run.states, run.arrivals, run.departures)


def test_loss_is_the_posters_and_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    states, counts = rng.normal(size=(12, 3)), rng.integers(1, 9, (12, 4))
    L = rng.normal(size=(2, 3))
    loss, gradient = Likelihood(states, counts, 0)(L)
    assert loss == pytest.approx(posters_loss(L, states, counts))
    slopes = approx_fprime(L.ravel(), lambda a: posters_loss(a.reshape(2, 3), states, counts))
    assert_allclose(gradient.ravel(), slopes, atol=1e-6)


def test_the_loss_in_batches_is_the_weighted_mean_of_their_losses():
    rng = np.random.default_rng(0)
    states, counts = rng.normal(size=(800, 3)), rng.integers(1, 9, (800, 4))
    L, step = rng.normal(size=(2, 2, 3))
    halves = list(zip(np.split(states, 2), np.split(counts, 2), strict=True))

    def plain(L):
        return sum(posters_loss(L, *half) * half[1].sum() for half in halves) / counts.sum()

    loss, gradient = Likelihood(states, counts, 0, n_batches=2)(L)
    assert loss == pytest.approx(plain(L))
    slope = (plain(L + 1e-5 * step) - plain(L - 1e-5 * step)) / 2e-5
    assert np.vdot(gradient, step) == pytest.approx(slope, abs=1e-8)


def test_one_observation_per_state_gives_the_log_objective_of_nca():
    rng = np.random.default_rng(0)
    X, y, L = rng.normal(size=(30, 3)), np.arange(30) % 3, rng.normal(size=(2, 3))
    P = softmax(-cdist(X @ L.T, X @ L.T, "sqeuclidean") - 1e9 * np.eye(30), axis=1)
    expected = -np.log((P * (y[:, None] == y)).sum(axis=1)).mean()
    assert Likelihood(X, np.eye(3)[y], 0)(L)[0] == pytest.approx(expected)


def test_without_the_penalty_fit_minimises_the_posters_loss():
    model = StochasticNCA(2, penalty=0, tol=1e-12).fit(*sample(3000, levels=3))

    def loss(a):
        return posters_loss(a.reshape(2, 4), model.states_, model.counts_, FLOOR)

    assert model.loss_history_[-1] == pytest.approx(loss(model.components_))
    assert np.abs(approx_fprime(model.components_.ravel(), loss)).max() < 1e-4
    assert model.loss_history_[-1] < model.loss_history_[0]
    assert model.loss_history_[-1] < loss(np.eye(2, 4)[:, ::-1]) - 0.01


@pytest.mark.parametrize("seed", range(3))
def test_two_directions_of_four_are_found(seed):
    model = StochasticNCA().fit(*sample(20_000, seed=seed))
    L = model.components_
    assert model.n_components_ == 2
    assert np.linalg.norm(L[:, 2:]) < 0.1 * np.linalg.norm(L)
    unseen = sample(500, levels=9)[0]
    assert np.abs(model.predict_proba(unseen)[:, 1] - law(unseen)).mean() < 0.04


def test_a_law_of_one_direction_gets_one_row_unless_more_are_asked():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (5000, 4))
    y = rng.random(5000) < expit(X[:, 0] - X[:, 1])
    rows = [StochasticNCA(n).fit(X, y).components_.shape[0] for n in ("auto", 3, None)]
    assert rows == [1, 3, 4]


def test_more_starts_escape_a_poor_minimum():
    X = np.random.default_rng(2).uniform(-0.5, 0.5, (900, 2))
    stripes = np.floor(12 * X @ [np.sqrt(0.75), 0.5]) % 2
    one, several = (StochasticNCA(n_init=n).fit(X[:400], stripes[:400]) for n in (1, 4))
    assert several.loss_history_[-1] < one.loss_history_[-1] - 0.1
    assert several.score(X[400:], stripes[400:]) > 0.85


def test_the_posters_plain_estimate_is_available():
    X, y = sample(1000, levels=3)
    model = StochasticNCA(penalty=0).fit(
        X, np.where(y, "yes", np.where(X[:, 2] > 0, "no", "unsure"))
    )
    model.prior_visits_, model.shrinkage_ = np.inf, 0
    queries = np.vstack([X[:20], X[:20] + 0.3, [[1e3] * 4]])
    D = cdist(model.transform(queries), model.transform(model.states_), "sqeuclidean")
    pooled = softmax(-D, axis=1) @ model.counts_
    assert_allclose(model.predict_proba(queries), pooled / pooled.sum(1, keepdims=True), atol=1e-8)


@pytest.mark.parametrize("chances", [[0.1, 0.9], [0.1, 0.9, 0.1], [0.2, 0.7, 0.3, 0.9, 0.1]])
def test_a_much_visited_state_outvotes_neighbours_that_mislead(chances):
    states, p = np.arange(len(chances))[:, None], np.array(chances)
    model = StochasticNCA().fit(
        states.repeat(2, 0), [0, 1] * len(p), counts=1e4 * np.c_[1 - p, p].ravel()
    )
    assert_allclose(model.predict_proba(states)[:, 1], p, atol=0.01)


def test_prior_visits_recovers_the_strength_of_a_beta_prior():
    rng = np.random.default_rng(0)
    yes = rng.binomial(10, rng.beta(6, 14, 500))
    X = np.arange(500).repeat(2)[:, None]
    model = StochasticNCA().fit(X, [0, 1] * 500, counts=np.c_[10 - yes, yes].ravel())
    assert model.prior_visits_ == pytest.approx(20, rel=0.3)


def test_nearest_states_pool_counts_and_ties():
    X, y = np.repeat([[0.1], [0.2], [0.3], [0.9]], 2, axis=0), [0, 1] * 4
    model = StochasticNCA().fit(X, y, counts=[9, 1, 2, 2, 1, 5, 0, 20])
    for k, query, expected in [(1, 0.2, 2 / 4), (1, 0.15, 3 / 14), (2, 0.2, 8 / 20), (9, 0, 0.7)]:
        model.set_params(n_neighbors=k)
        assert model.predict_proba([[query]])[0, 1] == pytest.approx(expected)


def test_neighbours_are_the_users_rows():
    X, y = sample(60, levels=2)
    model, queries = StochasticNCA(4).fit(X, y), sample(10, levels=7)[0]
    D = cdist(model.transform(queries), model.transform(X))
    assert_allclose(model.pairwise_distances(queries), D, atol=1e-9)
    distances, rows = model.kneighbors(queries, 25)
    assert_allclose(distances, np.sort(D, axis=1)[:, :25], atol=1e-7)
    assert_allclose(np.take_along_axis(D, rows, axis=1), distances, atol=1e-7)
    assert all(len(set(found)) == 25 for found in rows)


@pytest.mark.parametrize("learner", LEARNERS)
def test_rows_counts_and_merged_chunks_give_exactly_one_model(learner, waits, tmp_path):
    X = pd.DataFrame(waits[0], columns=TandemQueue().feature_names)
    y = waits[1] if learner is StochasticNCARegressor else np.digitize(waits[1], [2, 4])
    whole = learner().fit(X, y)
    chunks = np.array_split(np.random.default_rng(0).permutation(len(y)), 5)
    counts = sum(StateCounts(X.iloc[rows], y[rows]) for rows in chunks)
    states, outcomes, repeats = counts.to_rows()
    mmlbook.save(learner().fit_counts(counts), tmp_path / "model.npz")
    merged = mmlbook.load(tmp_path / "model.npz")
    counted = learner().fit(pd.DataFrame(states, columns=X.columns), outcomes, counts=repeats)
    for model in merged, counted:
        assert_array_equal(model.components_, whole.components_)
        assert_array_equal(model.predict(X[:500]), whole.predict(X[:500]))
    assert_array_equal(merged.predict(X[X.columns[::-1]][:500]), whole.predict(X[:500]))


def test_regressor_approaches_the_exact_mean_and_quantiles(waits):
    queue, model = TandemQueue(), StochasticNCARegressor().fit(*waits)
    states, visits = model.states_, model.counts_.sum(axis=1)
    error = model.predict(states) - queue.exact_mean_wait(states)
    assert np.average(abs(error), weights=visits) < 0.15
    some = states[::6]
    for level, found in zip([0.9, 0.5], model.predict_quantiles(some, [0.9, 0.5]).T, strict=True):
        reached = [queue.exact_wait_cdf([x], t)[0] for x, t in zip(some, found, strict=True)]
        assert_allclose(reached, level, atol=0.06)


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=1, max_size=12))
def test_quantiles_of_one_state_are_numpys(cells):
    values, weights = np.transpose(cells)
    X = np.r_[np.zeros(len(values)), 1.0][:, None]
    model = StochasticNCARegressor(n_neighbors=1, n_init=1)
    model.fit(X, np.r_[values, 10], counts=np.r_[weights, 1])
    levels = [1, 0, 0.25, 0.5, 0.25]
    expected = np.quantile(np.repeat(values, weights), levels, method="inverted_cdf")
    assert_array_equal(model.predict_quantiles([[0]], levels), [expected])
    assert model.predict_quantiles([[0], [1]], 0.5).tolist() == [expected[3], 10]
    assert model.predict([[0]]) == pytest.approx(np.average(values, weights=weights))


def test_regressor_sees_a_change_of_spread_alone():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (6000, 3))
    model = StochasticNCARegressor().fit(X, rng.normal(size=6000) * (1 + X[:, 1]))
    upper = model.predict_quantiles([[0, 0, 0], [0, 3, 0]], 0.9)
    assert_allclose(upper, [1.28, 4 * 1.28], rtol=0.1)


@pytest.mark.parametrize("noisy", [True, False])
def test_batches_come_near_to_all_pairs(noisy, monkeypatch):
    X, y = sample(1500, levels=40)
    test = sample(1000, levels=40, seed=1)[0]
    y, truth = (y, law(test)) if noisy else (law(X) > 0.5, law(test) > 0.5)

    def error(models):
        return np.mean([(m.predict_proba(test)[:, 1] - truth) ** 2 for m in models])

    dense = [StochasticNCA(2, n_init=1, random_state=seed).fit(X, y) for seed in (0, 1)]
    sizes = []

    def counted(D, *labels):
        sizes.append(D.shape[1])
        exclude_pairs(D, *labels)

    monkeypatch.setattr("mmlbook.core.likelihood.exclude_pairs", counted)
    batched = [clone(each).set_params(max_states=400).fit(X, y) for each in dense]
    assert error(batched) < 2 * error(dense) < 0.2 * truth.var()
    model = batched[0]
    assert max(sizes) <= 120
    assert_array_equal(clone(model).set_params(n_jobs=2).fit(X, y).components_, model.components_)


def test_memory_stays_far_below_a_matrix_of_all_pairs():
    X, y = sample(24_000, levels=40)
    model = StochasticNCA(2, n_init=1, max_states=200, n_jobs=1)
    model.fit(X[:500], y[:500])
    tracemalloc.start()
    model.fit(X, y).predict(X[:2000])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.04 * 8 * len(model.states_) ** 2


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    "X, y, weights",
    [
        ([[0], [1]], [0, 1], None),
        ([[0], [0], [1], [1], [7]], [0, 1, 0, 1, 2], None),
        ([[0, 1], [1, 1], [2, 0], [3, 0]], [0, 1, 0, 1], [1e-9, 1e12, 0, 1]),
    ],
)
def test_rare_states_and_outcomes_give_finite_answers(learner, X, y, weights):
    model = learner().fit(X, y, weights)
    assert np.isfinite(model.components_).all()
    assert np.isfinite(getattr(model, "predict_proba", model.predict)(X)).all()


def test_most_classes_may_have_one_row():
    rng = np.random.default_rng(0)
    y = np.r_[np.arange(60), np.repeat([60, 61], 10)]
    X = rng.normal(size=(80, 3)) + np.outer(y == 60, [9, 0, 0]) + np.outer(y == 61, [0, 9, 0])
    assert StochasticNCA().fit(X, y).predict([[9, 0, 0], [0, 9, 0]]).tolist() == [60, 61]


def test_a_constant_wait_is_predicted():
    assert_allclose(StochasticNCARegressor().fit([[0], [1], [2]], [3, 3, 3]).predict([[9]]), 3)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda m: m.fit([[1, 2]] * 4, [0, 1, 0, 1]), "only one distinct row"),
        (lambda m: m.fit([[0], [1]], [0, 1], [1, -1]), "negative"),
        (lambda m: m.fit([[0], [1]], [0, 1], [0, 0]), "zero"),
        (lambda m: m.fit_counts(StateCounts()), "empty"),
        (lambda m: m.set_params(n_components=5).fit([[0], [1]], [0, 1]), "exceeds"),
        (lambda m: m.set_params(max_states=1).fit([[0], [1]], [0, 1]), "max_states"),
    ],
)
def test_a_refusal_names_the_cause_and_keeps_the_model(learner, call, cause):
    X, y = sample(50, levels=2)
    model = learner(n_init=1).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match=cause):
        call(model)
    assert_array_equal(model.predict(X), before)


def test_the_wrong_kind_of_outcome_points_to_the_other_learner():
    with pytest.raises(ValueError, match="StochasticNCARegressor"):
        StochasticNCA().fit([[0], [1]], [0.5, 1.7])
    with pytest.raises(ValueError, match="A classifier takes classes"):
        StochasticNCARegressor().fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="from 0 to 1"):
        StochasticNCARegressor().fit([[0], [1]], [0, 1]).predict_quantiles([[0]], 90)
