"""Which rows are held out together, and what keeps a few extreme rows in check."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import brentq
from scipy.signal import lfilter

from mmlbook.forecast import sample as sampling
from mmlbook.forecast.extremes import are_outlying
from mmlbook.forecast.near_copies import near_copies
from mmlbook.forecast.observations import Observations
from mmlbook.forecast.series import stretches
from mmlbook.forecast.targets import capped_shares


def observe(X, y, **about):
    return Observations.read(None, X, y, True, **about)


def slow(rng, *shape):
    return lfilter([0.2], [1, -0.98], rng.normal(size=shape), axis=0)


@pytest.mark.parametrize("total", [1, 7, 49])
def test_capped_shares_solve_their_equation(total):
    weights = np.random.default_rng(0).lognormal(0, 3, 50)
    factor = brentq(lambda c: np.minimum(c * weights, 1).sum() - total, 0, 1e9)
    assert_allclose(capped_shares(weights, total), np.minimum(factor * weights, 1), rtol=1e-6)
    assert_array_equal(capped_shares(weights, 49 + total), 1)


@pytest.mark.parametrize("unit", [1e-9, 1e200])
def test_near_copies_are_found_in_any_unit_but_not_among_independent_rows_or_on_a_grid(unit):
    rng, customer = np.random.default_rng(0), np.arange(100).repeat(3)
    orders = rng.normal(size=(100, 4))[customer] + rng.normal(0, 0.005, (300, 4))
    labels, radius = near_copies(unit * orders, np.asarray)
    assert_array_equal(labels, customer)
    assert 1e-3 < radius < 0.1
    lines = np.column_stack([np.arange(150) // 10, rng.normal(size=(150, 2))])
    lines[:, 1:] = rng.normal(size=(15, 2)).repeat(10, axis=0) + 1e-3 * lines[:, 1:]
    for X in rng.normal(size=(300, 4)), lines:
        assert near_copies(unit * X, np.asarray)[1] == 0


def test_a_panel_is_cut_by_its_days_or_within_each_store_and_not_once_shuffled():
    rng, (day, store) = np.random.default_rng(0), np.indices((300, 6))
    levels = 10 * rng.normal(size=(2, 1, 6))
    price, sales = levels + slow(rng, 300, 2, 6).swapaxes(0, 1)
    for key, order in (day, "C"), (store, "F"):
        X = np.column_stack([key.ravel(order), price.ravel(order)])
        with pytest.warns(UserWarning, match="time series"):
            found = stretches(observe(X, sales.ravel(order)))
        assert np.corrcoef(found, day.ravel(order))[0, 1] > 0.98
    shuffled = rng.permutation(len(X))
    assert stretches(observe(X[shuffled], sales.ravel("F")[shuffled])) is None


def test_a_series_is_not_cut_if_its_states_recur_all_along():
    rng = np.random.default_rng(0)
    queue, speed = lfilter([1], [1, -0.9], rng.normal(size=(2, 20_000)))
    wait = queue - speed
    with warnings.catch_warnings(action="error"):
        assert stretches(observe(queue.round()[:, None], wait)) is None
    with pytest.warns(UserWarning, match="time series"):
        stretches(observe(queue[:, None], wait))


def test_the_folds_of_a_large_sample_are_a_draw_that_stands_for_all(monkeypatch):
    monkeypatch.setattr(sampling, "MOST_POINTS", 1000)
    rng = np.random.default_rng(0)
    y = 1.0 * (np.arange(5000) % 100 == 0)
    seen = observe(rng.normal(size=(5000, 1)), y, groups=np.arange(5000) // 250)
    whole = sampling.gather(seen, np.arange(5000), None, 2, True, rng)
    folds = sampling.split(replace(whole, Z=seen.states), rng)
    assert sum(len(fold.held) for fold in folds) == pytest.approx(1000, abs=1)
    assert sum(fold.held.mass.sum() for fold in folds) == pytest.approx(5000, rel=0.01)
    assert sum(fold.held.means.sum() for fold in folds) == 50
    for train, held in folds:
        assert not np.isin(train.groups, held.groups).any()
        assert train.overall[-1] == pytest.approx(0.01, rel=0.15)


def test_a_few_far_outcomes_are_outliers_and_five_different_ones_are_real():
    def outliers(*far, each=1):
        values = np.append(np.linspace(-1, 1, 3000), far)
        return values[are_outlying(values, np.where(values > 1, each, 1))].tolist()

    assert outliers(9) == [] and outliers(11) == [11]
    assert outliers(999, each=9) == [999] and outliers(999, each=11) == []
    assert outliers(50, 51, 52, 53) == [50, 51, 52, 53]
    assert outliers(50, 51, 52, 53, 54, 1e6) == [1e6]


@pytest.mark.parametrize("first, then", [(float, np.float32), (np.float32, float)])
def test_rows_added_in_another_dtype_join_their_states(first, then):
    X, y = np.array([[0.1, np.nan], [0.2, 1], [0.3, 1]]), np.arange(3.0)
    seen, _ = observe(X[:2].astype(first), y[:2]).followed_by(observe(X.astype(then), y))
    assert_array_equal(seen.state, [0, 1, 0, 1, 2])
    assert_array_equal(seen.states[:2], X[:2].astype(first))


@pytest.mark.parametrize("n_sets, n_columns", [(1500, 300), (40_000, 3)])
def test_every_near_copy_is_found_in_a_wide_or_a_long_table(n_sets, n_columns):
    rng = np.random.default_rng(0)
    sets = np.arange(4 * n_sets) // 4
    X = rng.normal(size=(n_sets, n_columns))[sets]
    X += 1e-4 * rng.normal(size=X.shape)
    labels, _ = near_copies(X, np.asarray)
    assert not np.ptp(labels.reshape(n_sets, 4), axis=1).any()
    assert len(np.unique(labels)) > 0.99 * n_sets
