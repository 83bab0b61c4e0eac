import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from mmlbook.simulation import TandemQueue, reached_within, simulate_wafer_fab, wait_on_arrival

QUEUES = [TandemQueue(), TandemQueue(1.0, (1.5, 0.9, 1.2), servers=1, buffer=1)]


def waits(run):
    return wait_on_arrival(run.times, run.states, run.arrivals, run.departures)


def z_scores(samples, exact):
    """Each state's error in standard errors, which come from independent replications."""
    states = np.unique(samples[0][0], axis=0)
    truth = exact(states)
    errors = np.array(
        [
            [
                (y[(state == X).all(axis=1)] - p).sum()
                for state, p in zip(states, truth, strict=True)
            ]
            for X, y in samples
        ]
    )
    return errors.mean(axis=0) / (stats.sem(errors) + 1e-6)


@pytest.fixture(scope="module", params=QUEUES, ids=["two stations", "three stations"])
def replications(request):
    return request.param, [request.param.simulate(3000, seed) for seed in range(30)]


def test_waits_agree_with_the_exact_chain(replications):
    queue, runs = replications
    samples = [waits(run) for run in runs]
    assert np.abs(z_scores(samples, queue.exact_mean_wait)).max() < 4
    short = [(X, wait <= 4) for X, wait in samples]
    assert np.abs(z_scores(short, lambda X: queue.exact_wait_cdf(X, 4))).max() < 4
    # The comparison is sharp enough to see an error of 5%.
    assert np.abs(z_scores(samples, lambda X: 1.05 * queue.exact_mean_wait(X))).max() > 6


def test_full_buffer_agrees_with_the_exact_chain(replications):
    queue, runs = replications
    samples = [reached_within(r.times, r.states, r.states[:, 2] == queue.buffer, 2) for r in runs]
    full = queue.states[:, 2] == queue.buffer
    assert np.abs(z_scores(samples, lambda X: queue.exact_reached_within(X, full, 2))).max() < 4
    assert np.abs(z_scores(samples, lambda X: queue.exact_reached_within(X, full, 2.3))).max() > 6


def test_exact_answers_for_one_server_are_the_textbook_ones():
    queue = TandemQueue(0.7, (2.0,), servers=1, buffer=4)
    X = queue.states[:-1]
    services = X.sum(axis=1) + 1
    assert_allclose(queue.exact_mean_wait(X), services / 2)
    assert_allclose(queue.exact_wait_cdf(X, 1.5), stats.gamma.cdf(1.5, services, scale=0.5))
    busy = queue.states[:, 1] == 1
    assert_allclose(queue.exact_reached_within([[0, 0], [2, 1]], busy, 2), [1 - np.exp(-1.4), 1])


@pytest.mark.parametrize("simulate", [TandemQueue().simulate, simulate_wafer_fab])
def test_a_seed_fixes_the_run(simulate):
    first, again, other = simulate(200, 1), simulate(200, 1), simulate(200, 2)
    assert_array_equal(first.states, again.states)
    assert_array_equal(first.departures, again.departures)
    assert not np.array_equal(first.arrivals, other.arrivals)
    assert (first.times[0], first.times[-1]) == (0, 200)
    assert first.states.shape == (len(first.times), len(first.feature_names))
    assert len(waits(simulate(1e-6, 0))[1]) == 0


@pytest.mark.parametrize(
    "simulate, customers",
    [(TandemQueue().simulate, [1] * 4), (simulate_wafer_fab, [1] * 6 + [3, 1, 1, 0, 0])],
)
def test_no_customer_is_lost_or_doubled(simulate, customers):
    run = simulate(500, 0)
    came = np.searchsorted(run.arrivals, run.times, side="right")
    left = np.searchsorted(np.sort(run.departures), run.times, side="right")
    assert_array_equal(run.states @ customers, came - left)


def test_fab_machines_are_as_busy_as_their_load_says():
    run = simulate_wafer_fab(8000, 0)
    means = np.average(run.states[:-1], axis=0, weights=np.diff(run.times))
    assert_allclose(means[6:9], 0.9 * np.array([4.7 / 3, 1.4, 0.75]), rtol=0.04)
    assert_allclose(means[9:], means[7:9] * [4 / 25, 3 / 40], rtol=0.3)
    assert (run.states[:, 7] + run.states[:, 9]).max() == 2


@pytest.mark.parametrize(
    "call, cause",
    [
        (lambda: TandemQueue(arrival_rate=0), "positive"),
        (lambda: TandemQueue(service_rates=()), "each station"),
        (lambda: TandemQueue(servers=1.5), "servers"),
        (lambda: TandemQueue().simulate(-1), "duration"),
        (lambda: TandemQueue(service_rates=(1,) * 30).states, "fewer stations"),
        (lambda: TandemQueue().exact_mean_wait([[3, 2, 0, 0]]), "lost"),
        (lambda: TandemQueue().exact_mean_wait([[1, 0, 0, 0]]), "states of this queue"),
        (lambda: simulate_wafer_fab(np.inf), "duration"),
        (lambda: reached_within([0, 2, 1], [[0]] * 3, [0, 0, 1], 1), "one replication"),
        (lambda: reached_within([0, 1], [[0]] * 2, [0, 3], 1), "True or False"),
        (lambda: reached_within([0, 1], [[0]] * 2, [0, 1], 5), "length of the log"),
        (lambda: reached_within([0, 1], [[0]] * 3, [0, 1], 1), "a state per time"),
        (lambda: reached_within(pd.date_range("2020", periods=2), [[0]] * 2, [0, 1], 1), "dates"),
        (lambda: wait_on_arrival([0, 5], [[0]] * 2, [3], [2]), "departs before"),
        (lambda: wait_on_arrival([0, 5], [[0]] * 2, [9], [10]), "same clock"),
        (lambda: wait_on_arrival([0, 5], [[0]] * 2, [np.nan], [2]), "NaN"),
    ],
)
def test_refusals_name_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_an_arrival_sees_the_state_without_itself():
    log = pd.DataFrame({"inside": [0, 1, 2, 1, 0]}, index=list("abcde"))
    X, wait = wait_on_arrival([0, 1, 2, 4, 7], log, [0, 1, 2], [0, 4, 7])
    pd.testing.assert_frame_equal(X, pd.DataFrame({"inside": [0, 1]}))
    assert_array_equal(wait, [3, 5])


def test_a_quick_customer_near_the_end_goes_with_the_unfinished_one():
    _, wait = wait_on_arrival([0, 10], [[0], [1]], [1, 6, 8, 9], [4, 8, np.nan, 9.5])
    assert_array_equal(wait, [3, 2])


def test_a_horizon_past_the_end_is_neither_yes_nor_no():
    X, y = reached_within([0, 1, 5, 6, 7], np.arange(5)[:, None], [0, 0, 1, 0, 0], 4)
    assert_array_equal(X[:, 0], [0, 1])
    assert_array_equal(y, [False, True])


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), min_size=1), st.integers(0, 9))
def test_reached_within_equals_a_plain_search(events, horizon):
    times = np.cumsum([gap for gap, _ in events])
    holds = [flag for _, flag in events]
    horizon = min(horizon, times[-1] - times[0])
    at = np.arange(-1, times[-1] + 2, 0.5)
    expected = []
    for t in at[(at >= times[0]) & (at + horizon <= times[-1])]:
        now = max(i for i in range(len(times)) if times[i] <= t)
        seen = [holds[i] for i in range(now, len(times)) if times[i] <= t + horizon]
        expected.append((now, any(seen)))
    X, y = reached_within(times, np.arange(len(times)), holds, horizon, at=at)
    assert list(zip(X, y, strict=True)) == expected
