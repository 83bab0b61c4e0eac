"""The trend, the spread and the column of time, on both regressors with their default settings."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from learners import CLASSIFIERS, FORECASTERS, REGRESSORS
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.base import is_regressor
from sklearn.linear_model import LinearRegression

import mmlbook
from mmlbook.forecast.trend import Trend

regressors = pytest.mark.parametrize("learner", REGRESSORS)
LEVELS = np.linspace(0.05, 0.95, 19)


def coverage(model, X, y):
    low, high = model.predict_quantiles(X, [0.05, 0.95]).T
    return np.mean((low <= y) & (y <= high))


def fares(years, seed=0):
    """Return 40 routes, each with a level of its own, whose fares grow by 4% a year."""
    rng = np.random.default_rng(seed)
    route, year = (values.ravel() for values in np.meshgrid(np.arange(40), years))
    levels = np.random.default_rng(0).normal(5, 0.4, 40)
    frame = pd.DataFrame({"route": [f"r{r}" for r in route], "year": year})
    return frame, np.exp(levels[route] + 0.04 * (year - 2000) + rng.normal(0, 0.03, len(year)))


@cache
def on_fares(learner):
    return learner(time="year").fit(*fares(range(2000, 2008)))


def queue(n, seed=0):
    """Return queues of up to 15, and waits to which each customer ahead adds 2."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.minimum(rng.geometric(0.18, n) - 1, 15), rng.normal(size=n)])
    return X, rng.gamma(4 * X[:, 0], 0.5)


@cache
def on_queue(learner):
    return learner().fit(*queue(700))


@regressors
def test_next_years_fares_on_known_routes(learner):
    model, (X, y) = on_fares(learner), fares([2008, 2009], 1)
    last_fare = np.tile(fares(range(2000, 2008))[1][-40:], 2)
    assert model.time_ == "year" and model.trend_ > 0
    assert np.std(np.log(model.predict(X) / y)) < 0.06
    assert np.mean(np.log(model.predict(X) / y) ** 2) < np.mean(np.log(last_fare / y) ** 2)
    assert coverage(model, X, y) > 0.8


@regressors
def test_the_weights_and_the_adjusted_outcomes_give_the_forecast(learner):
    for model, X in (on_fares(learner), fares([2009])[0][:3]), (on_queue(learner), queue(3, 1)[0]):
        W = model.neighbor_weights(X).toarray()
        for row, why, mean in zip(W, model.explain(X), model.predict(X), strict=True):
            assert why.adjustments.any()
            assert_allclose(row[why.rows], why.weights, atol=1e-12)
            assert why.weights @ (why.labels + why.adjustments) == pytest.approx(mean, abs=1e-7)


@regressors
def test_with_no_trend_a_forecast_is_a_plain_share_of_outcomes(learner):
    X, y = queue(150)
    model, queries = learner(trend=0).fit(X, y), [[24, 0], [3, 1]]
    W = model.neighbor_weights(queries)
    assert_allclose(model.predict(queries), W @ y + (1 - W.sum(axis=1)) * y.mean())
    assert model.trend_ == 0 and learner(trend=0.3).fit(X, y).trend_ == 0.3


@regressors
def test_a_longer_queue_than_any_seen_waits_longer_and_an_empty_one_not_at_all(learner):
    model = on_queue(learner)
    assert model.predict([[24, 0]]) == pytest.approx(48, rel=0.1)
    assert model.predict_cdf([[0, 0]], 0) > 0.85 and model.predict_cdf([[6, 0]], 0) < 0.02


@regressors
def test_a_code_for_a_gap_gets_no_wild_forecast_and_nothing_is_negative(learner):
    model, waits = on_queue(learner), queue(700)[1]
    queries = [[-999, 0], [3, -999], [99999, 0], [-2, 0]]
    assert 0 <= model.predict(queries).min() <= model.predict(queries).max() <= waits.max()
    assert model.predict_quantiles(queries, [0, 0.01]).min() >= 0
    assert not model.predict_cdf(queries, -1e-6).any()


@regressors
def test_quantiles_never_cross_and_agree_with_the_cdf_and_with_elapsed(learner):
    for model, X in (on_fares(learner), fares([2010])[0][:1]), (on_queue(learner), [[20, 0.5]]):
        (quantiles,) = model.predict_quantiles(X, LEVELS)
        assert (np.diff(quantiles) > 0).all()
        assert_allclose(model.predict_cdf(X, quantiles)[0], LEVELS, atol=1e-6)
        median = quantiles[9]
        assert model.predict_quantiles(X, 0.5, elapsed=median) == pytest.approx(quantiles[14])
        assert model.predict_cdf(X, quantiles[14], elapsed=median) == pytest.approx(0.5)
        assert model.predict(X, elapsed=median) > max(median, model.predict(X)[0])


@regressors
def test_a_hotels_bill_from_two_dates(learner):
    rng = np.random.default_rng(0)
    arrival = pd.Timestamp("2023-01-01") + pd.to_timedelta(np.sort(rng.integers(0, 545, 450)), "D")
    nights = rng.integers(1, 15, 450)
    X = pd.DataFrame({"in": arrival, "out": arrival + pd.to_timedelta(nights, "D")})
    y, past = 120 * nights + rng.normal(0, 20, 450), arrival < "2024-01-01"
    later = arrival >= "2024-04-01"
    assert learner().fit(X[past], y[past]).score(X[later], y[later]) > 0.99


@pytest.mark.parametrize("learner", FORECASTERS)
def test_the_difference_of_two_collinear_columns(learner):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 1)) + 0.014 * rng.normal(size=(700, 2))
    y = 50 * (X[:, 0] - X[:, 1]) + rng.normal(0, 0.2, 700)
    linear = LinearRegression().fit(X[:300], y[:300])
    if is_regressor(learner()):
        peer = linear.score(X[300:], y[300:])
    else:
        y, peer = y > 0, np.mean((linear.predict(X[300:]) > 0) == (y[300:] > 0))
    assert learner().fit(X[:300], y[:300]).score(X[300:], y[300:]) > peer - 0.025


@regressors
@pytest.mark.filterwarnings("ignore::mmlbook.OutlierWarning")
def test_a_few_rows_far_out_in_one_column(learner):
    rng = np.random.default_rng(0)
    X, far = rng.normal(size=(2400, 3)), np.arange(2400) % 25 == 0
    X[far, 0] = rng.uniform(30, 100, far.sum())
    y = X[:, 0] + X[:, 1] + rng.normal(0, 0.5, 2400)
    far[:600] = False
    assert learner().fit(X[:600], y[:600]).score(X[far], y[far]) > 0.9


@regressors
def test_unrelated_slow_series_give_no_trend(learner):
    skills = []
    for rng in map(np.random.default_rng, range(2)):
        series = lfilter([1], [1, -0.995], rng.normal(size=(3000, 5)), axis=0)[1000:]
        X, y = np.column_stack([np.arange(2000), series[:, 1:]]), series[:, 0]
        errors = learner(time=0).fit(X[:800], y[:800]).predict(X[800:]) - y[800:]
        skills.append(1 - np.mean(errors**2) / np.mean((y[:800].mean() - y[800:]) ** 2))
    assert min(skills) > -0.15


@regressors
def test_weights_counts_and_censoring_work_with_a_trend(learner):
    (X, y), rng = queue(500), np.random.default_rng(1)
    patience, counts = rng.exponential(40, 500), rng.integers(1, 4, 500)
    rows = X, np.minimum(y, patience), rng.uniform(1, 2, 500), patience < y
    counted = learner(trend=1).fit(*rows[:3], censored=rows[3], counts=counts)
    *repeated, censored = (values.repeat(counts, axis=0) for values in rows)
    queries = [[4, 0], [10, 0]]
    assert_allclose(counted.predict(queries), [8, 20], rtol=0.12)
    repeated = learner(trend=1).fit(*repeated, censored=censored)
    assert_allclose(counted.predict_quantiles(queries), repeated.predict_quantiles(queries))


@regressors
def test_partial_fit_keeps_the_trend_and_the_spread_current(learner, tmp_path):
    def sales(days, seed):
        rng, level = np.random.default_rng(seed), 0.1 * days + 3 * (days >= 300)
        X = np.column_stack([days, rng.normal(size=len(days))])
        return X, level + 4 * X[:, 1] + rng.normal(0, np.where(days < 300, 1, 2))

    model = learner(time=0).fit(*sales(np.arange(300), 0))
    mmlbook.save(model, tmp_path / "model.npz")
    frozen = mmlbook.load(tmp_path / "model.npz")
    for start in range(300, 320, 5):
        model.partial_fit(*sales(np.arange(start, start + 5).repeat(2), start))
    X, y = sales(np.arange(320, 325).repeat(30), 1)
    assert coverage(model, X, y) > max(0.85, coverage(frozen, X, y) + 0.05)
    assert abs(np.mean(model.predict(X) - y)) < abs(np.mean(frozen.predict(X) - y))


@regressors
def test_a_saved_model_keeps_its_trend_and_a_shared_one_finds_it_again(learner, tmp_path):
    model, X = on_fares(learner), fares([2009])[0]
    mmlbook.save(model, tmp_path / "whole.npz")
    mmlbook.save(model.without_gallery(), tmp_path / "bare.npz")
    whole, bare = (mmlbook.load(tmp_path / f"{name}.npz") for name in ("whole", "bare"))
    assert_array_equal(whole.predict_quantiles(X), model.predict_quantiles(X))
    again = bare.with_gallery(*fares(range(2000, 2008)))
    assert_allclose(again.predict_quantiles(X), model.predict_quantiles(X), rtol=1e-6)


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_time_shapes_a_classifiers_folds(learner):
    """Each day has a chance of its own, which only that day's rows give away."""
    rng = np.random.default_rng(0)
    day = rng.permutation(np.arange(60).repeat(10))
    X = pd.DataFrame({"day": pd.Timestamp(0) + pd.to_timedelta(day, "D")})
    X["noise"] = rng.normal(size=600)
    y, past = rng.random(60)[day] < 0.5, day < 40
    timed, shuffled = (learner(time=time).fit(X[past], y[past]) for time in ("auto", None))
    assert (timed.time_, shuffled.time_) == ("day", None)
    errors = [np.mean((m.predict_proba(X[~past])[:, 1] - y[~past]) ** 2) for m in (timed, shuffled)]
    assert errors[0] < 0.29 and errors[0] < errors[1]


@pytest.mark.parametrize("learner", FORECASTERS)
def test_a_time_is_found_by_name_or_place_or_refused_by_name(learner):
    X, y = fares([2000, 2001, 2002])
    X, y = X[::6], y[::6] > 150
    assert [learner(time=t).fit(X, y).time_ for t in (1, "Year", "auto")] == ["year", "year", None]
    with pytest.raises(ValueError, match="time='month' is not a column"):
        learner(time="month").fit(X, y)
    with pytest.raises(ValueError, match="time='route' must be a column of dates or numbers"):
        learner(time="route").fit(X.assign(route=[*"ab"] * 10), y)


@pytest.mark.parametrize("learner", [mmlbook.DeepNCA, mmlbook.StochasticNCARegressor])
def test_the_latest_date_orders_the_rows_unless_it_is_mostly_missing(learner):
    rng = np.random.default_rng(0)
    days = pd.to_timedelta(rng.integers(0, 300, (3, 120)).ravel(), "D").to_numpy().reshape(3, 120)
    starts = np.array(["1970-01-01", "2020-01-01", "2021-01-01"], "M8[D]")[:, None]
    X = pd.DataFrame(dict(zip(["born", "ordered", "cancelled"], starts + days)))
    X = X.assign(cancelled=X["cancelled"].where(X.index < 20), size=rng.normal(size=120))
    model = learner().fit(X, X["size"] > 0)
    assert model.time_ == "ordered" and model.score(X, X["size"] > 0) > 0.7


@regressors
@pytest.mark.parametrize("unit", [1e-12, 1e100])
def test_a_steady_trend_runs_on_with_narrow_intervals_in_any_unit(learner, unit):
    rng, time = np.random.default_rng(0), np.arange(120.0)
    X, y = np.column_stack([time, rng.normal(size=120)]), 2 * time + rng.normal(size=120)
    model = learner(time=0).fit(X, unit * y)
    soon, late = model.predict_quantiles([[130, 0], [500, 0]], [0.05, 0.5, 0.95]) / unit
    assert_allclose(soon, 260, atol=4)
    assert late[1] == pytest.approx(1000, abs=10) and late[0] < 1000 < late[2]


@regressors
def test_neighbours_give_way_to_the_trend_only_where_it_explains_everything(learner):
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-1, 1, (700, 2)), rng.normal(0, 0.1, 700)
    for bend, most in (0, 0.107), (1, 0.2):
        y = 5 * X.sum(axis=1) + bend * np.cos(3 * X[:, 0]) + noise
        errors = learner().fit(X[:200], y[:200]).predict(X[200:]) - y[200:]
        assert np.sqrt(np.mean(errors**2)) < most


def test_censoring_does_not_flatten_the_trend():
    rng = np.random.default_rng(0)
    x, patience = rng.uniform(0, 10, (600, 1)), rng.uniform(-15, 45, 600)
    life = 2 * x[:, 0] - 5 + rng.normal(0, 1, 600)  # With negative ones, the trend is additive.
    model = mmlbook.StochasticNCARegressor(trend=1)
    model.fit(x, np.minimum(life, patience), censored=patience < life)
    (why,) = model.explain([[10.0]])
    assert_allclose(why.adjustments, 2 * (10 - x[why.rows, 0]), rtol=0.03, atol=1e-9)


@pytest.mark.parametrize("shape, refits", [(np.positive, 1), (np.sign, 0)])
def test_partial_fit_refits_the_trend_only_if_it_adjusts_the_cases(shape, refits, monkeypatch):
    x = np.random.default_rng(0).uniform(-1, 1, (201, 1))
    y = shape(x[:, 0])
    model, calls = mmlbook.StochasticNCARegressor().fit(x[:200], y[:200]), []
    fitted = Trend.fitted
    monkeypatch.setattr(Trend, "fitted", lambda *given: calls.append(1) or fitted(*given))
    model.partial_fit(x[200:], y[200:])
    assert (len(calls), model.trend_ > 0) == (refits, bool(refits))


def test_a_few_visits_to_a_state_do_not_overrule_a_trend_that_explains_them():
    rng = np.random.default_rng(0)
    states = rng.uniform(-1, 1, (150, 3))
    X, means = states.repeat(4, axis=0), 5 * states.sum(axis=1)
    model = mmlbook.StochasticNCARegressor().fit(X, means.repeat(4) + rng.normal(0, 0.3, 600))
    assert np.std(model.predict(states) - means) < 0.07  # A state's own mean errs by 0.15.


def test_a_gallery_whose_times_are_all_gaps_gives_intervals_that_hold():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.arange(600.0), "x": rng.normal(size=600)})
    y = X.x + rng.normal(0, 0.3, 600)
    model = mmlbook.StochasticNCARegressor(time="day").fit(X[:400], y[:400])
    model = model.with_gallery(X[:400].assign(day=np.nan), y[:400])
    assert 0.8 < coverage(model, X[400:], y[400:]) < 0.99
