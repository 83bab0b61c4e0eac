"""What makes the stochastic learners' forecasts trustworthy."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.signal import lfilter
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.datasets import load_iris

import mmlbook
from mmlbook import StochasticNCA, StochasticNCARegressor
from mmlbook.core.likelihood import Likelihood
from mmlbook.simulation import CallCentre, states_on_arrival

LEARNERS = [StochasticNCA, StochasticNCARegressor]


def skill(model, y_train, X, y):
    """Return R squared against the training mean, and the coverage of the 10-90% interval."""
    low, high = model.predict_quantiles(X, [0.1, 0.9]).T
    r2 = 1 - np.mean((y - model.predict(X)) ** 2) / np.mean((y - y_train.mean()) ** 2)
    return r2, np.mean((low <= y) & (y <= high))


def calls(days, seed):
    log = pd.DataFrame(CallCentre().simulate(days * 36_000, seed))
    states = states_on_arrival(log)
    log["wait"] = log.start.fillna(log.end) - log.arrival
    queued = states.in_service == 5
    return states.loc[queued, ["waiting"]].assign(coin=log.index[queued] % 3), log[queued]


def test_cells_that_share_a_label_never_pick_each_other():
    rng = np.random.default_rng(0)
    Z, counts, day = rng.normal(size=(12, 2)), rng.integers(1, 9, (12, 3)), np.arange(12) % 4
    visits = counts.sum(axis=1)

    def plain(a):
        D = cdist(Z @ a.reshape(2, 2).T, Z @ a.reshape(2, 2).T, "sqeuclidean")
        P = softmax(np.where(day[:, None] == day, -np.inf, np.log(visits) - D), axis=1)
        return -np.sum(counts * np.log(P @ (counts / visits[:, None]))) / visits.sum()

    L = rng.normal(size=(2, 2))
    loss, gradient = Likelihood(Z, counts, 0, [day])(L)
    assert loss == pytest.approx(plain(L.ravel()))
    assert_allclose(gradient.ravel(), approx_fprime(L.ravel(), plain), atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*max_iter")
def test_noise_columns_give_the_overall_distribution():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1300, 50)), rng.normal(size=1300)
    r2, coverage = skill(StochasticNCARegressor().fit(X[:300], y[:300]), y[:300], X[300:], y[300:])
    assert r2 > -0.03 and 0.72 < coverage < 0.88
    plain = StochasticNCARegressor(3, penalty=1.0, n_init=1, max_iter=30).fit(X[:300], y[:300])
    assert skill(plain, y[:300], X[300:], y[300:])[0] < -0.2


def test_neighbours_in_time_do_not_vouch_for_each_other():
    series = lfilter([1], [1, -0.97], np.random.default_rng(0).normal(size=(700, 9)), axis=0)
    X, y = series[100:500, 1:], series[100:500, 0]
    model = StochasticNCARegressor().fit(X, y, groups=np.arange(400) // 50)
    assert (model.width_, model.held_out_gain_) == (np.inf, 0)
    assert_allclose(model.predict(series[500:, 1:]), y.mean(), atol=1e-6)
    with pytest.warns(UserWarning, match="time series.*groups"):
        assert StochasticNCARegressor().fit(X, y).width_ == np.inf


def test_rows_that_are_only_sorted_are_no_time_series():
    X, y = load_iris(return_X_y=True)
    X = np.c_[X, X[:, 0] * X[:, 1]]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert StochasticNCA().fit(X, y).score(X, y) > 0.95


def test_repeats_within_a_group_are_no_evidence_for_a_state():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 6, (120, 2)).repeat(20, axis=0), rng.integers(0, 2, 120).repeat(20)
    days = np.arange(len(y)) // 200
    grouped, naive = (StochasticNCA().fit(X, y, groups=g).predict_proba(X) for g in (days, None))
    assert grouped[:, 1].std() < naive[:, 1].std() / 2


def test_groups_in_any_spelling_or_order_give_one_model():
    X, log = calls(3, 0)
    hour, order = (log.arrival // 3600).astype(int), np.random.default_rng(0).permutation(len(X))
    expected = StochasticNCARegressor().fit(X, log.wait, groups=hour).predict(X)
    for rows, groups in (order, hour), (np.arange(len(X)), "hour " + hour.astype(str)):
        model = StochasticNCARegressor().fit(
            X.iloc[rows], log.wait.iloc[rows], groups=groups.iloc[rows]
        )
        assert_allclose(model.predict(X), expected)


def test_two_useful_columns_are_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 30))
    y = np.sin(2 * X[:, 3]) + X[:, 7] ** 2 / 2 + 0.5 * rng.normal(size=1500)
    model = StochasticNCARegressor().fit(X[:500], y[:500])
    assert set(np.argsort(np.linalg.norm(model.components_, axis=0))[-2:]) == {3, 7}
    assert skill(model, y[:500], X[500:], y[500:])[0] > 0.62  # The noise allows 0.8.


def test_a_far_query_is_uncertain_and_says_so():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 10, (3000, 1))
    y = np.where(X[:, 0] == 9, 478, X[:, 0] * 20 + rng.exponential(30, 3000))
    model = StochasticNCARegressor().fit(X, y)
    near, far = model.effective_size([[5], [30]])
    assert near > 100 and far < 3
    low, high = model.predict_quantiles([[30]], [0.1, 0.9])[0]
    assert low < 200 and high == 478
    assert StochasticNCA().fit(X, y > 400).predict_proba([[30]]).min() > 0.1


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("n_idle", [1, 5])
def test_idle_states_do_not_drown_the_rare_ones(learner, n_idle):
    X = np.random.default_rng(0).normal(size=(800, 4))
    y = X[:, 0] + X[:, 1] > 0 if learner is StochasticNCA else X[:, 0] + X[:, 1]
    weights = np.where(np.arange(300) < n_idle, 1e6, 1)
    assert learner().fit(X[:300], y[:300], weights).score(X[300:], y[300:]) > 0.93


def test_one_duplicated_row_makes_no_state_certain():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + rng.normal(size=200)
    rows = np.r_[0, np.arange(200)]
    plain, doubled = (
        StochasticNCARegressor().fit(X, y),
        StochasticNCARegressor().fit(X[rows], y[rows]),
    )
    assert doubled.score(X, y) == pytest.approx(plain.score(X, y), abs=0.05)


def test_a_short_discrete_log_gives_no_probability_of_0():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 8, (120, 3))
    y = rng.random(120) < expit((X[:, 0] - 3.5) / 3)
    y = pd.Series(y).groupby(list(X.T)).transform("first")  # Its repeats happen to agree.
    assert StochasticNCA().fit(X, y).predict_proba(X).min() > 0.05


def test_callers_who_hang_up_count_for_what_is_known():
    X, log = calls(10, 0)
    model = StochasticNCARegressor().fit(X, log.wait, censored=log.start.isna())
    naive = StochasticNCARegressor().fit(X, log.wait)
    for t in 30, 90, 180:
        exact = CallCentre().exact_wait_cdf(X.waiting, 5, t)
        assert np.abs(model.predict_cdf(X, t) - exact).mean() < 0.03
    assert (naive.predict_cdf(X, 180) - exact).mean() > 0.05
    levels, few = np.array([0.1, 0.5, 0.9]), X[:1]
    quantiles = model.predict_quantiles(few, levels)[0]
    assert (model.predict_cdf(few, quantiles) >= levels - 1e-9).all()
    assert (model.predict_cdf(few, quantiles - 1e-9) < levels).all()
    values = np.unique(log.wait)
    assert_allclose(np.diff(model.predict_cdf(few, values), prepend=0) @ values, model.predict(few))


@pytest.mark.parametrize("learner", LEARNERS)
def test_partial_fit_adds_rows_and_learns_again_only_once_they_have_tripled(learner, tmp_path):
    X, log = calls(4, 0)
    y = (
        log.wait
        if learner is StochasticNCARegressor
        else (log.wait > 60).map({True: "a", False: "b"})
    )
    model = learner().partial_fit(X[:600], y[:600])
    before = model.components_
    mmlbook.save(model, tmp_path / "model.npz")
    model = mmlbook.load(tmp_path / "model.npz").partial_fit(X[600:900], y[600:900])
    assert_array_equal(model.components_, before)
    whole = model.with_gallery(X[:900], y[:900])
    whole.prior_visits_, whole.shrinkage_ = model.prior_visits_, model.shrinkage_
    for method in "predict_proba" if learner is StochasticNCA else "predict", "pairwise_distances":
        assert_allclose(getattr(model, method)(X[:50]), getattr(whole, method)(X[:50]))
    with pytest.raises(ValueError, match="y held"):
        model.partial_fit(X[:2], [1.0, 2.0] if learner is StochasticNCA else ["a", "b"])
    assert_array_equal(
        model.partial_fit(X[900:], y[900:]).components_, learner().fit(X, y).components_
    )


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"groups": [1, 1, 1, 1]}, "one value"),
        ({"groups": [1, 2]}, "groups have inconsistent"),
        ({"groups": [1, 2, np.nan, 1]}, "groups contains NaN"),
        ({"censored": [True] * 4}, "Every outcome is censored"),
        ({"censored": ["no", "yes"] * 2}, "censored must be"),
    ],
)
def test_refusals_name_the_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        StochasticNCARegressor().fit([[0], [1], [2], [3]], [1, 2, 3, 4], **options)


def test_dates_as_labels_and_a_class_that_comes_later():
    days = np.datetime64("2024-01-01") + np.array([0, 0, 1, 1, 2, 2])
    model = StochasticNCA(n_neighbors=1).fit([[0], [1], [5], [6]], days[:4])
    assert_array_equal(
        model.partial_fit([[10], [11]], days[4:]).predict([[0], [6], [11]]), days[::2]
    )


def test_a_code_among_the_outcomes_is_reported():
    X = np.random.default_rng(0).normal(size=(60, 2))
    with pytest.warns(mmlbook.OutlierWarning, match="y has 1 .*far outside"):
        StochasticNCARegressor(penalty=1.0).fit(X, np.r_[-999, X[1:, 0]])
