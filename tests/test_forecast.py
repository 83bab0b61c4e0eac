"""The parts that all forecasters share, against independent truth."""

from dataclasses import replace
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import REGRESSORS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import logit, softmax
from sklearn.linear_model import Ridge

from mmlbook.core.gallery import Gallery
from mmlbook.core.measuring import neighbourhoods
from mmlbook.core.metrics import EmbeddedMetric, ReferenceMetric
from mmlbook.forecast.censoring import read_censored, survival
from mmlbook.forecast.distributions import Adjustment, Outcomes, resample
from mmlbook.forecast.linear import Rows, fit_linear, refit
from mmlbook.forecast.observations import Observations
from mmlbook.forecast.sample import gather
from mmlbook.forecast.search import climb
from mmlbook.forecast.spread import Spread
from mmlbook.forecast.targets import numeric_targets
from mmlbook.forecast.weights import Kernel, credibility
from mmlbook.kernels.within import Tiles, compressed, drop_outliers, weighted_sums
from mmlbook.simulation import CallCentre, states_on_arrival

SEEDS = st.integers(0, 10**6)


def observe(state, y, numeric=True, **about):
    return Observations.read(None, np.asarray(state, float)[:, None], y, numeric, **about)


def sample_of(seen, times=None):
    sample = gather(seen, np.arange(len(seen.states)), times, 4, False, np.random.default_rng(0))
    return replace(sample, Z=seen.states[sample.states])


def kaplan_meier(y, censored, repeats):
    data = stats.CensoredData.right_censored(y.repeat(repeats), censored.repeat(repeats))
    return stats.ecdf(data).sf.evaluate


@settings(max_examples=60)
@given(SEEDS, st.sampled_from([0, 0.4]), st.sampled_from([6, 200]), st.booleans(), st.booleans())
def test_summaries_are_those_of_scipys_kaplan_meier(seed, rate, top, shrunk, under_way):
    rng, state = np.random.default_rng(seed), np.arange(150) % 5
    y, censored = rng.integers(1, top, 150).astype(float), rng.random(150) < rate
    counts = rng.integers(1, 4, 150)
    outcomes = Outcomes(state, y, censored, counts, counts)
    # Whole factors, for each state and for all, so that SciPy can take weights as repeats.
    factors, extra = rng.integers(0, 3, (3, 5)) + np.eye(3, 5, dtype=int), shrunk * np.arange(3)
    repeats = (factors[:, state] + extra[:, None]) * counts
    totals = repeats.sum(axis=1)
    W = csr_array(factors * np.bincount(state, counts) / totals[:, None])
    elapsed = rng.integers(0, top // 2, 3) * 1.0 * under_way
    grid, levels = np.arange(top + 1.0), np.append(rng.random(4), 1)
    rests, given_that = extra * counts.sum() / totals, elapsed if under_way else -np.inf
    found = outcomes.summarise(W, rests, Adjustment(), given_that, grid, levels)
    means = outcomes.summarise(W, rests, Adjustment(), given_that)[:, 0]
    for q, (mean, cdf, quantiles) in enumerate(zip(*np.split(found, [1, 2 + top], axis=1))):
        curve = kaplan_meier(y, censored, repeats[q])
        beyond = np.minimum(curve(grid) / curve(elapsed[q]), 1)
        assert_allclose(cdf, 1 - beyond, atol=1e-9)
        assert_allclose([*mean, means[q]], beyond[grid < y[repeats[q] > 0].max()].sum())
        reached = [grid[beyond <= 1 - level + 1e-12].min(initial=np.inf) for level in levels]
        assert_array_equal(quantiles, reached)
    expected = kaplan_meier(y, censored, counts)(grid)
    assert_allclose(survival(grid, y, censored, counts / 7), expected, atol=1e-12)


def test_targets_of_a_censored_row_are_conditional_chances_and_the_mean_beyond_it():
    seen = observe(range(4), np.array([1.0, 2, 3, 7]), censored=np.arange(4) == 1)
    targets = seen.table(seen.state) @ numeric_targets(seen, 4)
    assert_allclose(targets[:, :-1], [[1, 1, 1], [0, 0, 0.5], [0, 0, 1], [0, 0, 0]])
    assert_allclose(1 + 6 * targets[:, -1], [1, 5, 3, 7])


@given(SEEDS, st.integers(1, 400), st.integers(1, 9), st.booleans())
def test_tiles_find_every_point_within_a_radius_ties_included(seed, n, d, on_grid):
    rng = np.random.default_rng(seed)
    points, Q = np.split(np.round(3 * rng.normal(size=(n + 6, d)), 0 if on_grid else 12), [n])
    D = cdist(Q, points, "sqeuclidean")
    radii = np.append(D[np.arange(4), rng.integers(n, size=4)], [0, np.inf])
    found = Tiles(points).within(Q, radii)
    for q, (a, b) in enumerate(zip(found.indptr, found.indptr[1:])):
        assert sorted(found.indices[a:b]) == np.flatnonzero(D[q] <= radii[q]).tolist()
        assert_allclose(found.data[a:b], D[q, found.indices[a:b]])


def test_a_radius_holds_about_as_many_points_as_were_asked_for():
    points, Q = np.split(np.random.default_rng(0).normal(size=(5040, 3)), [5000])
    gallery = Gallery(points, np.arange(5000))
    held = np.diff(neighbourhoods(EmbeddedMetric(), gallery, Q, 640).indptr)
    assert held.min() > 400 and held.max() < 900
    everything = neighbourhoods(EmbeddedMetric(), gallery, Q, 5000)
    assert_allclose(everything.toarray(), cdist(Q, points, "sqeuclidean"))


@pytest.mark.parametrize("count", [9, 10, 200])
def test_local_neighbourhoods_are_the_nearest_with_ties_to_the_lower_row(count):
    rng = np.random.default_rng(0)
    points, Q = np.split(rng.integers(0, 5, (340, 3)), [320])
    maps, owner = rng.integers(-2, 3, (4, 2, 3)), rng.integers(1, 4, 320)
    exact = np.square(np.einsum("jrd,ijd->ijr", maps[owner], Q[:, None] - points)).sum(axis=2)
    metric = ReferenceMetric(maps / 3, points / 7, owner)
    gallery = metric.training_gallery(points / 7, np.arange(320))
    found = neighbourhoods(metric, gallery, Q / 7, count).sorted_indices()
    rows = np.sort(exact.argsort(kind="stable")[:, :count])
    assert_array_equal(found.indices, rows.ravel())
    assert_allclose(found.data, np.take_along_axis(exact, rows, 1).ravel() / 21**2, atol=1e-9)


def test_an_outlier_is_dropped_once_enough_visits_are_nearer():
    D = compressed(np.array([[3.0, 1, 2], [3, 4, 2]]), np.arange(3), 3)
    drop_outliers((D.indptr, D.indices, D.data), np.arange(3) == 0, np.array([1.0, 1, 4]), 5)
    assert_array_equal(D.toarray(), [[np.inf, 1, 2], [3, 4, 2]])


@pytest.mark.parametrize("columns", [[0, 1, 2], [2, 0, 1], [0, 0, 2], [0, 2]])
def test_weighted_sums_are_a_product_whatever_the_lists_hold(columns):
    rng = np.random.default_rng(0)
    W, table = compressed(rng.random((4, len(columns))), columns, 3), rng.random((3, 2))
    assert_allclose(weighted_sums(W, table), W.toarray() @ table)


@given(SEEDS, st.booleans(), st.sampled_from([0.5, 30, np.inf]))
def test_the_kernels_weights_are_plain_numpys(seed, squared, worth):
    rng, state = np.random.default_rng(seed), np.arange(36) % 12
    counts, importance = rng.integers(1, 5, 36), rng.integers(1, 5, 36)
    seen = observe(state, np.arange(36) % 2, False, counts=counts, sample_weight=importance)
    mass = np.bincount(state, counts * importance)
    visits = mass**2 / np.bincount(state, counts * importance**2)
    D, own = rng.uniform(0.1, 9, (4, 12)), np.array([-1, -1, 3, 7])
    D[1] += 1e5
    D[[2, 3], own[2:]] = 0
    P = softmax(np.log(mass) - 0.7 * (D if squared else np.sqrt(D)), axis=1)
    sizes = 1 / (P**2 / visits).sum(axis=1)
    W = P * (0.9 * sizes / (sizes + 2))[:, None]
    for q in 2, 3:  # What a seen state is short of its share, it takes from everything else.
        share = max(visits[own[q]] / (visits[own[q]] + worth), W[q, own[q]])
        W[q] *= (1 - share) / (1 - W[q, own[q]])
        W[q, own[q]] = share
    order = rng.random(D.shape).argsort()
    lists = compressed(np.take_along_axis(D, order, axis=1), order, 12)
    found = Kernel(squared, 0.7, 2.0, 0.1, worth).weigh(lists, seen, own)
    assert_allclose(found.on_states.toarray(), W, atol=1e-9)
    assert_allclose(found.rests, 1 - W.sum(axis=1), atol=1e-9)
    assert_allclose(found.sizes, W.sum(axis=1) ** 2 / (W**2 / visits).sum(axis=1))


def test_batches_are_unbiased_and_each_sees_the_rare_class():
    rng, y = np.random.default_rng(0), np.arange(300) % 100 == 50
    sample = sample_of(observe(rng.permutation(300), y, False, counts=rng.integers(1, 9, 300)))
    rare, sums = sample.targets[:, sample.overall.argmin()] > 0, np.zeros((3000, 300))
    for row, (batch, mass) in zip(sums, islice(sample.batches(30, rng), len(sums))):
        assert abs(len(batch) - 30) <= 1 and len(set(batch)) == len(batch)
        row[batch] = mass
    assert sums[:, rare].any(axis=1).all()
    errors = (sums.mean(axis=0) - sample.mass) / (sums.std(axis=0) / np.sqrt(len(sums)) + 1e-9)
    assert abs(errors).max() < 4.5
    assert sums.sum(axis=1).mean() == pytest.approx(sample.mass.sum(), rel=0.01)


def test_folds_hold_whole_groups_from_every_class_or_whole_periods_in_order():
    days = np.repeat(np.arange(20), 3)
    for y in np.arange(60) % 2, days // 10:
        folds = sample_of(observe(range(60), y, False, groups=days)).fold_numbers(5)
        assert not np.ptp(folds.reshape(20, 3), axis=1).any()
        assert_array_equal(pd.crosstab(folds, y).sum(axis=1), 12)
        assert pd.crosstab(folds, y).to_numpy().min() >= 4
    for about in {}, {"groups": -days}:
        timed = sample_of(observe(range(60), np.arange(60) % 2, False, **about), days)
        assert_array_equal(timed.fold_numbers(5), days // 4)


@given(SEEDS, st.booleans())
def test_adjusted_and_widened_summaries_are_plain_numpys(seed, logarithmic):
    rng, levels = np.random.default_rng(seed), np.array([0.1, 0.45, 0.8])
    v, w = rng.uniform(1, 9, 30), rng.dirichlet(np.ones(30))
    shift, factor = (0.0, 1.7) if logarithmic else (-3.0, 1.0)
    outcomes = Outcomes(np.arange(30), v, np.zeros(30, bool), np.ones(30), np.ones(30))
    asked = csr_array(w[None]), np.zeros(1), Adjustment(shift, factor, 0.2, logarithmic, lower=0.0)
    plain, push = np.quantile(v, levels, weights=w, method="inverted_cdf"), 0.2 * logit(levels)
    expected = np.maximum(factor * plain * np.exp(push) if logarithmic else plain + push + shift, 0)
    (found,) = outcomes.summarise(*asked, at=expected, levels=levels)
    assert found[0] == pytest.approx(w @ np.maximum(shift + factor * v, 0))
    assert_allclose(found[4:], expected)
    assert_allclose(found[1:4][expected > 0], levels[expected > 0])


def test_the_highest_level_is_widened_too_so_that_quantiles_never_cross():
    outcomes = Outcomes(np.arange(3), np.arange(3.0), np.zeros(3, bool), np.ones(3), np.ones(3))
    asked = csr_array(np.full((1, 3), 1 / 3)), np.zeros(1)
    levels = [0, 0.01, 0.5, 0.99, 1]
    (widened,) = outcomes.summarise(*asked, Adjustment(spreads=0.1), levels=levels)[:, 1:]
    (plain,) = outcomes.summarise(*asked, Adjustment(), levels=levels)[:, 1:]
    assert np.isfinite(widened).all() and (np.diff(widened) > 0).all()
    assert_array_equal(plain, [0, 0, 1, 2, 2])


def test_rows_are_resampled_as_often_as_their_weights_say():
    weights = np.array([0, 2.5, 0, 40, 7.5, 0])
    assert_array_equal(np.bincount(resample(weights, 100), minlength=6), 2 * weights)
    assert_array_equal(resample(np.ones(50), 50), np.arange(50))


def test_the_spread_is_the_conformal_score_and_grows_with_the_horizon():
    scores, horizons = np.tile(np.arange(1.0, 20), 2), np.repeat([0.0, 2.0], 19)
    spread = Spread().updated(scores * (1 + horizons), horizons, np.ones(38))
    found = spread(np.array([0, 1, 0, 0]), np.array([0, 0, 2, 6.0]), np.zeros(4))
    assert_array_equal(found, [18, 0, 54, 162])  # The 18th of 19 scores covers 18 / 20.


def test_the_linear_model_starts_as_ridge_regression_and_ends_sparse():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 30)), rng.uniform(1, 2, 200)
    rows = Rows(X, (2 * X[:, 0] - X[:, 1] + rng.normal(0, 0.5, 200))[:, None], weights)
    ridge = Ridge(0.1 * weights.sum()).fit(X, rows.Y[:, 0], weights)
    assert_allclose(refit(rows, [0.1])[:, 0], ridge.coef_, atol=1e-10)
    train, held = (Rows(*(field[half] for field in rows)) for half in (slice(100), slice(100, 200)))
    fit = fit_linear([train], [held])
    assert_allclose(fit.coefficients[0][:, 0], np.pad([2, -1], (0, 28)), atol=0.12)
    assert np.median(abs(fit.coefficients[0])) < 1e-3


@pytest.mark.parametrize(
    "start, slack, best", [(0, 0, 2), (4, 0, 5), (3, 0, 2), (0, 0.1, 3), (0, -0.3, 1)]
)
def test_the_tuner_walks_downhill_with_its_slack(start, slack, best):
    losses = [9, 5, 4, 4.2, 6, 1]
    assert climb(lambda i: SimpleNamespace(loss=losses[i]), range(6), start, slack)[0] == best


@pytest.mark.parametrize("learner", REGRESSORS)
def test_callers_who_hang_up_count_for_what_is_known_in_one_distribution(learner):
    log = pd.DataFrame(CallCentre().simulate(360_000, 0))
    queued = log.start != log.arrival
    X, log = states_on_arrival(log).loc[queued, ["waiting"]], log[queued]
    wait = log.start.fillna(log.end) - log.arrival
    model = learner().fit(X, wait, censored=log.start.isna())
    for t in 30, 90, 180:
        exact = CallCentre().exact_wait_cdf(X.waiting, 5, t)
        assert np.abs(model.predict_cdf(X, t) - exact).mean() < 0.03
    assert (model.with_gallery(X, wait).predict_cdf(X, 180) - exact).mean() > 0.05
    levels, query = np.array([0.1, 0.5, 0.9]), X[:1]
    quantiles = model.predict_quantiles(query, levels)[0]
    assert (model.predict_cdf(query, quantiles) >= levels - 1e-9).all()
    assert (model.predict_cdf(query, quantiles - 1e-9) < levels).all()
    values = np.linspace(0, wait.max(), 200_000)
    assert_allclose(
        (1 - model.predict_cdf(query, values[:-1])) @ np.diff(values),
        model.predict(query),
        rtol=1e-3,
    )
    with pytest.raises(ValueError, match="Every outcome is censored"):
        model.fit(X, wait, censored=wait >= 0)


@pytest.mark.parametrize(
    "flags", [["no", "yes"], [0, 2], [1, np.nan], pd.array([True, None]), [True]]
)
def test_unclear_censoring_is_refused(flags):
    with pytest.raises(ValueError, match="censored"):
        read_censored(flags, 2)


@pytest.mark.parametrize("grouped", [False, True])
def test_credibility_recovers_the_strength_of_a_beta_prior(grouped):
    rng = np.random.default_rng(0)
    chances, states = rng.beta(6, 14, 2000), np.arange(2000).repeat(5 if grouped else 1)
    visits = np.full(len(states), 4 if grouped else 20)
    observed = (rng.binomial(visits, chances[states]) / visits)[:, None]
    kappa = credibility(observed, 0 * observed + 0.3, visits, states if grouped else None)
    assert kappa == pytest.approx(20, rel=0.2)


@pytest.mark.filterwarnings("error")
def test_credibility_ignores_how_the_states_are_numbered():
    rng = np.random.default_rng(0)
    chances, states, visits = rng.beta(6, 14, 200), np.arange(200).repeat(5), np.full(1000, 4)
    observed = (rng.binomial(visits, chances[states]) / visits)[:, None]
    kappa = [credibility(observed, 0 * observed + 0.3, visits, k * states) for k in (1, 3)]
    assert kappa[0] == kappa[1] < np.inf


def test_a_few_repeats_that_agree_are_weak_evidence():
    observed, predicted = np.eye(2)[np.arange(100) % 2], np.full((100, 2), 0.5)
    kappa = [
        credibility(observed, predicted, np.where(np.arange(100) < k, 2.0, 1.0))
        for k in (1, 4, 100)
    ]
    assert kappa[0] == np.inf and kappa[1] > 4 and 0 < kappa[2] < 0.2
    assert credibility(observed, predicted, np.full(100, 50.0), np.arange(100)) == np.inf
