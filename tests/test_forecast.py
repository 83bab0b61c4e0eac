import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mmlbook.forecast import distributions as forecast
from mmlbook.forecast.distributions import Outcomes


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.4]))
def test_weights_act_as_repeats_in_scipys_kaplan_meier(seed, rate):
    rng = np.random.default_rng(seed)
    y, censored = rng.integers(0, 8, 30).astype(float), rng.random(30) < rate
    repeats = rng.integers(0, 4, 30)
    y[0], censored[0], repeats[0] = 9, False, 1
    data = stats.CensoredData.right_censored(y.repeat(repeats), censored.repeat(repeats))
    grid, P = np.arange(10.0), repeats[None] / repeats.sum()
    truth, outcomes = stats.ecdf(data).cdf.evaluate(grid), Outcomes.collect(y, censored)
    assert_allclose(outcomes.cdf(P, grid[::-1])[0], truth[::-1], atol=1e-12)
    assert_allclose(outcomes.mean(P), (1 - truth).sum())
    levels = np.append(rng.random(5), 1)
    expected = grid[np.argmax(truth >= levels[:, None] - 1e-12, axis=1)]
    assert_array_equal(outcomes.quantiles(P, levels)[0], expected)


def test_a_censored_largest_outcome_keeps_what_is_left():
    outcomes = forecast.overall(np.array([1.0, 2, 3]), np.array([0, 1, 1]))
    assert_allclose(outcomes.cdf(np.ones((1, 1)), [0, 1, 2, 3]), [[0, 1 / 3, 1 / 3, 1]])


def test_shrinking_counts_the_prior_as_observations():
    visits, P = np.array([1.0, 9.0]), np.array([[1.0, 0], [0, 1], [0.1, 0.9]])
    assert_allclose(forecast.effective_size(P, visits), [1, 9, 10])
    assert_allclose(forecast.shrink(P.copy(), visits), [[0.55, 0.45], [0.01, 0.99], [0.1, 0.9]])
    assert_allclose(forecast.shrink(P, visits, np.inf), [[0.1, 0.9]] * 3)


def test_targets_of_a_censored_row_are_conditional_chances():
    y, censored = np.array([1.0, 2, 3, 4]), np.array([False, True, False, False])
    targets = forecast.threshold_targets(y, np.array([1.0, 2, 3, 4]), censored)
    assert_allclose(targets, [[1, 1, 1, 1], [0, 0, 0.5, 1], [0, 0, 1, 1], [0, 0, 0, 1]])


@pytest.mark.parametrize(
    "flags", [["no", "yes"], [0, 2], [1, np.nan], pd.array([True, None]), [True]]
)
def test_unclear_censoring_is_refused(flags):
    with pytest.raises(ValueError, match="censored"):
        forecast.read_censored(flags, 2)


@pytest.mark.parametrize("grouped", [False, True])
def test_credibility_recovers_the_strength_of_a_beta_prior(grouped):
    rng = np.random.default_rng(0)
    chances, states = rng.beta(6, 14, 2000), np.arange(2000).repeat(5 if grouped else 1)
    visits = np.full(len(states), 4 if grouped else 20)
    observed = (rng.binomial(visits, chances[states]) / visits)[:, None]
    kappa = forecast.credibility(observed, 0 * observed + 0.3, visits, states if grouped else None)
    assert kappa == pytest.approx(20, rel=0.2)


def test_a_few_repeats_that_agree_are_weak_evidence():
    observed, predicted = np.eye(2)[np.arange(100) % 2], np.full((100, 2), 0.5)
    kappa = [
        forecast.credibility(observed, predicted, np.where(np.arange(100) < k, 2.0, 1.0))
        for k in (1, 4, 100)
    ]
    assert kappa[0] == np.inf and kappa[1] > 4 and 0 < kappa[2] < 0.2
    assert forecast.credibility(observed, predicted, np.full(100, 50.0), np.arange(100)) == np.inf
