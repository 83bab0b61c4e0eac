"""What is particular to `DeepNCA` and `DeepNCARegressor`."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.datasets import make_circles
from sklearn.linear_model import RidgeCV

import mmlbook
from mmlbook import DeepNCA, DeepNCARegressor, OutlierWarning
from mmlbook.deep import streaming
from mmlbook.simulation import CallCentre, states_on_arrival


def skill_and_coverage(model, X, y, training_mean):
    low, high = model.predict_quantiles(X, [0.1, 0.9]).T
    skill = 1 - np.mean((model.predict(X) - y) ** 2) / np.mean((training_mean - y) ** 2)
    return skill, np.mean((low <= y) & (y <= high))


def curve(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, 2))
    return X, X[:, 0] ** 2 + 0.3 * rng.normal(size=n)


def test_noise_gives_the_overall_distribution():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1600, 100)), rng.normal(size=1600)
    model = DeepNCARegressor(n_hidden=32).fit(X[:800], y[:800])
    skill, coverage = skill_and_coverage(model, X[800:], y[800:], y[:800].mean())
    assert skill > -0.05
    assert 0.7 < coverage < 0.9


def test_groups_keep_neighbours_in_time_from_vouching_for_each_other():
    series = lfilter([1], [1, -0.99], np.random.default_rng(0).normal(size=(8000, 11)), axis=0)
    X, y = series[:, 1:], series[:, 0]
    model = DeepNCARegressor().fit(X[:3000], y[:3000], groups=np.arange(3000) // 100)
    skill, coverage = skill_and_coverage(model, X[3000:], y[3000:], y[:3000].mean())
    assert skill > -0.05
    low, high = np.quantile(y[:3000], [0.1, 0.9])  # So slow a series fixes even these poorly.
    assert coverage == pytest.approx(np.mean((low <= y[3000:]) & (y[3000:] <= high)), abs=0.02)
    with pytest.warns(UserWarning, match="time series"):
        model.set_params(n_hidden=16, max_iter=25).fit(X[:3000], y[:3000])
    assert skill_and_coverage(model, X[3000:], y[3000:], y[:3000].mean())[0] > -0.05
    with pytest.raises(ValueError, match="two groups"):
        model.fit(X, y, groups=["monday"] * len(y))


def test_two_useful_columns_are_found_among_eighty():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 80))
    signal = np.sin(2 * X[:, 0]) + 0.7 * X[:, 1] ** 2
    y = signal + 0.5 * rng.normal(size=2000)
    model = DeepNCARegressor(n_hidden=32, max_iter=200).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.8 * signal.var() / y.var()
    assert set(np.argsort(model.local_metrics(X[:50]).mean(axis=0).diagonal())[-2:]) == {0, 1}


def test_collinear_columns_get_the_linear_map():
    rng = np.random.default_rng(0)
    peaks = np.exp(-((np.linspace(0, 1, 60) - np.linspace(0, 1, 6)[:, None]) ** 2) / 0.1)
    amounts = rng.normal(size=(400, 6)) * [9, 3, 1, 0.02, 1, 3]
    X, y = amounts @ peaks, amounts[:, 3] / 0.02 + 0.3 * rng.normal(size=400)
    model, ridge = DeepNCARegressor(), RidgeCV(np.logspace(-8, 2, 11))
    ours, theirs = (m.fit(X[:150], y[:150]).score(X[150:], y[150:]) for m in (model, ridge))
    assert model.kind_ == "linear"
    assert ours > theirs - 0.05 > 0.8


def test_impatient_callers_count_for_what_is_known_of_them():
    centre = CallCentre()
    log = pd.DataFrame(centre.simulate(4 * 86400, random_state=0))
    states = states_on_arrival(log)
    queued = (log.start != log.arrival).to_numpy()
    X, log = states.loc[queued, ["waiting"]], log[queued]
    wait, hung_up = log.start.fillna(log.end) - log.arrival, log.start.isna()
    model = DeepNCARegressor().fit(X, wait, censored=hung_up)
    for t in 30, 90, 180:
        exact = centre.exact_wait_cdf(X.waiting, 5, t)
        assert np.abs(model.predict_cdf(X, t) - exact).mean() < 0.03
    assert (model.fit(X, wait).predict_cdf(X, 180) - exact).mean() > 0.05
    with pytest.raises(ValueError, match="Every outcome is censored"):
        model.fit(X, wait, censored=hung_up | True)


def test_the_mean_the_quantiles_and_the_cdf_are_of_one_distribution():
    X, y = curve(100)
    model, query, levels = DeepNCARegressor().fit(X, y), [[1.0, 0.5]], np.array([0.1, 0.5, 0.9])
    quantiles = model.predict_quantiles(query, levels)[0]
    assert (model.predict_cdf(query, quantiles) >= levels - 1e-9).all()
    assert (model.predict_cdf(query, quantiles - 1e-9) < levels).all()
    masses = np.diff(model.predict_cdf(query, np.sort(y)), prepend=0)
    assert masses.min() > 0
    assert_allclose(masses @ np.sort(y), model.predict(query))
    weights = np.exp(-model.pairwise_distances(query))
    assert_allclose(model.effective_size(query), weights.sum() ** 2 / (weights**2).sum())


def test_a_far_query_gets_a_wide_interval():
    X = np.append(np.repeat(np.arange(9.0), 30), 9)[:, None]
    y = 50 * X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    model = DeepNCARegressor().fit(X, y)
    near, far = np.ptp(model.predict_quantiles([[4], [15]], [0.1, 0.9]), axis=1)
    assert far > 10 * near > 0
    assert model.effective_size([[15]]) < model.effective_size([[4]])


def test_a_few_states_seen_often_are_forecast_by_their_own_visits():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(4000, 2))
    y = rng.random(4000) < np.where(X[:, 0] != X[:, 1], 0.9, 0.1)
    found = DeepNCA().fit(X, y).predict_proba([[0, 0], [0, 1], [1, 0], [1, 1]])[:, 1]
    assert_allclose(found, [0.1, 0.9, 0.9, 0.1], atol=0.04)


def test_one_heavy_row_hides_no_other_and_weights_may_sum_to_one():
    X, y = curve(400)
    for weights in np.r_[1e6, np.ones(199)], np.full(200, 1 / 200):
        model = DeepNCARegressor().fit(X[:200], y[:200], weights)
        assert model.score(X[200:], y[200:]) > 0.8


def test_the_hidden_layer_separates_rings_and_a_class_of_weight_zero_is_gone():
    X, y = make_circles(400, noise=0.08, factor=0.5, random_state=0)
    y[:20] = 2
    model = DeepNCA().fit(X[:200], y[:200], y[:200] < 2)
    assert model.classes_.tolist() == [0, 1]
    assert model.kneighbors(X)[1].min() >= 20
    assert model.score(X[200:], y[200:]) > 0.95
    assert DeepNCA(n_hidden=0).fit(X[20:100], y[20:100]).kind_ == "linear"
    with pytest.raises(ValueError, match="one row"):
        model.fit(X[:12], np.arange(12))


def test_partial_fit_adds_rows_and_learns_again_once_they_have_doubled(tmp_path):
    X, y = curve(100)
    model = DeepNCARegressor().partial_fit(X[:50], y[:50])
    mmlbook.save(model, tmp_path / "model.npz")
    later = mmlbook.load(tmp_path / "model.npz").partial_fit(X[50:80], y[50:80])
    assert_array_equal(later.transform(X), model.transform(X))
    assert_allclose(later.predict(X), model.with_gallery(X[:80], y[:80]).predict(X))
    assert later.kneighbors(X[79:80], 1)[1] == 79
    before = later.predict(X)
    with pytest.raises(ValueError, match="NaN"):
        later.partial_fit(X[80:], y[80:] * np.nan)
    assert_array_equal(later.predict(X), before)
    later.partial_fit(X[80:], y[80:])
    assert_allclose(later.predict(X), DeepNCARegressor().fit(X, y).predict(X))


def test_partial_fit_takes_in_a_new_class():
    X = np.random.default_rng(0).normal(size=(90, 2)) + 8 * np.repeat([[0], [1], [2]], 30, axis=0)
    y = np.repeat(["b", "c", "a"], 30)
    model = DeepNCA().partial_fit(X[:60], y[:60], classes=["b", "c", "z"])
    model.partial_fit(X[60:], y[60:])
    assert model.classes_.tolist() == ["a", "b", "c", "z"]
    assert model.score(X, y) > 0.95
    with pytest.raises(ValueError, match="labels like"):
        model.partial_fit(X[:1], [3])


def test_a_large_table_is_streamed_and_its_outlier_named(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "MOST_CELLS", 2**16)
    X = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", np.float32, (90_000, 200))
    np.random.default_rng(0).standard_normal(dtype=np.float32, out=X)
    X[777, 5] = -99999
    y, model = X[:, 0] > 0, DeepNCA(2, n_hidden=0, max_iter=5, n_jobs=1)
    model.fit(X[:50, :3], y[:50])
    tracemalloc.start()
    with pytest.warns(OutlierWarning, match="column 5"):
        model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes
    assert model.score(X[:100], y[:100]) > 0.9


def test_progress_is_shown_when_asked(capsys):
    DeepNCARegressor(verbose=True).fit(*curve(40))
    assert "DeepNCARegressor" in capsys.readouterr().err
