"""The log helpers, against slow replays and on times as users have them."""

import warnings
from datetime import timedelta
from fractions import Fraction

import ciw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mmlbook.simulation import (
    CallCentre,
    reached_within,
    simulate_wafer_fab,
    states_on_arrival,
    wait_on_arrival,
)

TIMES, EPOCH = ["arrival", "start", "end"], 1_700_000_000_000_000_001
SMALL = st.integers(0, 4)
VISITS = st.lists(
    st.tuples(SMALL, SMALL, SMALL, st.booleans(), st.booleans(), st.sampled_from("ab"), SMALL),
    min_size=1,
    max_size=12,
)


def frame(visits):
    rows = [
        (2 * t, 2 * t + wait if served else np.nan, 2 * t + wait + work if left else np.nan, *rest)
        for t, wait, work, served, left, *rest in visits
    ]
    return pd.DataFrame(rows, columns=[*TIMES, "kind", "cpus"])


def replay(records, now):
    """Play the events before `now` one by one."""
    events = [
        (time, stage, visit.arrival, i)
        for i, visit in enumerate(records.itertuples())
        for stage, time in enumerate((visit.arrival, visit.start, visit.end))
        if time < now
    ]
    waiting, serving, last = set(), set(), 0
    for time, stage, came, i in sorted(events):
        waiting.discard(i)
        serving.discard(i)
        if stage == 0:
            waiting.add(i)
        if stage == 1:
            serving.add(i)
            last = time - came
    cpus, arrivals = records.cpus.tolist(), records.arrival.tolist()
    return {
        "waiting": len(waiting),
        "in_service": len(serving),
        "waiting_cpus": sum(cpus[i] for i in waiting),
        "in_service_cpus": sum(cpus[i] for i in serving),
        "last_wait": last,
        "head_of_line": now - min((arrivals[i] for i in waiting), default=now),
    }


@settings(max_examples=50)
@given(VISITS)
def test_states_equal_a_slow_replay_with_ties(visits):
    records = frame(visits)
    states = states_on_arrival(records, by="kind", size="cpus")
    classes = dict(list(records.groupby("kind")))
    for visit, found in zip(records.itertuples(), states.to_dict("records"), strict=True):
        expected = replay(records, visit.arrival)
        for kind, theirs in classes.items():
            for name, value in replay(theirs, visit.arrival).items():
                if kind == visit.kind:
                    expected[f"own_{name}"] = value
                if name not in ("last_wait", "head_of_line"):
                    expected[f"{name}_{kind}"] = value
        assert found == expected


@given(VISITS)
def test_a_log_cut_at_an_arrival_gives_that_arrival_the_same_state(visits):
    records = frame(visits).astype({"kind": pd.CategoricalDtype(["a", "b"])})
    now = records.arrival[0]
    past = records[(records.arrival < now) | (records.index == 0)].copy()
    past[["start", "end"]] = past[["start", "end"]].where(past[["start", "end"]] < now)
    whole, cut = (states_on_arrival(log, by="kind", size="cpus") for log in (records, past))
    pd.testing.assert_series_equal(whole.loc[0], cut.loc[0])


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_class_is_one_however_it_is_typed(library):
    times = {"arrival": [0, 1, 2, 3, 4, 5], "start": [9] * 6, "end": [10] * 6}
    kinds = ["VIP ", "Vip", "other", "Vip", "ＶＩＰ", "other"]
    states = states_on_arrival(library(times | {"kind": kinds}), by="kind")
    assert list(states["own_waiting"]) == [0, 1, 0, 2, 3, 1]
    assert list(states["waiting_Vip"]) == [0, 1, 2, 2, 3, 4]
    assert [name for name in states.columns if name.startswith("waiting_")] == [
        "waiting_Vip",
        "waiting_other",
    ]


def test_counts_agree_with_ciws_own_in_a_network_with_reneging_and_blocking():
    exponential = ciw.dists.Exponential
    network = ciw.create_network(
        arrival_distributions=[exponential(2), exponential(0.3)],
        service_distributions=[exponential(1), exponential(1.8)],
        reneging_time_distributions=[exponential(0.3), None],
        routing=[[0.0, 0.7], [0.0, 0.0]],
        number_of_servers=[2, 1],
        queue_capacities=[np.inf, 3],
    )
    ciw.seed(0)
    simulation = ciw.Simulation(network)
    simulation.simulate_until_max_time(300)
    log = pd.DataFrame(simulation.get_all_records(include_incomplete=True))
    states = states_on_arrival(log, "arrival_date", "service_start_date", "exit_date", by="node")
    # Ciw counts a blocked customer's move after the departure that made room, at the same time.
    tied = np.isin(log.arrival_date, log.exit_date[log.node == 2]) & (log.node == 2)
    clear = log.record_type.isin(["service", "renege"]) & ~tied
    assert clear.sum() > 800 and (log.record_type == "renege").sum() > 50
    found = states.own_waiting + states.own_in_service
    assert_array_equal(found[clear], log.queue_size_at_arrival[clear])


def dates(column, unit="ns", zone=None):
    # Summer time begins in London three seconds in.
    stamps = pd.Timestamp("2024-03-31 00:59:57") + pd.to_timedelta(column, unit="s")
    stamps = stamps.dt.as_unit(unit)
    return stamps.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else stamps


CLOCKS = {
    "nanoseconds": lambda column: column.astype("Int64") + EPOCH,
    "unsigned": lambda column: column.astype("UInt8"),
    "float32": lambda column: column.astype("float32"),
    "objects": lambda column: column.astype(object).where(column.notna(), None),
    "arrow": lambda column: column.astype("int64[pyarrow]"),
    "dates": dates,
    "mixed units": lambda column: dates(column, "s" if column.name == "start" else "us"),
    "zones": lambda column: dates(column, zone="UTC" if column.name == "end" else "Europe/London"),
    "date objects": lambda column: dates(column, zone="Europe/London").astype(object),
    "durations": lambda column: pd.to_timedelta(column, unit="s"),
}
CALLS = pd.DataFrame(
    {"arrival": [6, 1, 3, 0, 8], "start": [9, 5, None, 0, None], "end": [11, 9, 7, 5, None]},
    index=list("vwxxz"),
)


@pytest.mark.parametrize("clock", CLOCKS)
def test_every_kind_of_time_gives_the_same_answers(clock):
    calls = pd.DataFrame({name: CLOCKS[clock](CALLS[name]) for name in TIMES})
    expected = states_on_arrival(CALLS)
    assert expected.index.equals(CALLS.index)
    pd.testing.assert_frame_equal(states_on_arrival(calls), expected)
    if "objects" not in clock:
        assert_array_equal(states_on_arrival(pl.from_pandas(calls)).to_numpy(), expected)
    times = CLOCKS[clock](pd.Series(range(13)))
    for columns in (calls.arrival, calls.end), (calls.arrival.tolist(), calls.end.tolist()):
        X, wait, censored = wait_on_arrival(times, np.arange(13), *columns, return_censored=True)
        assert (X.tolist(), wait.tolist()) == ([5, 0, 2, 7], [5, 8, 4, 4])
        assert censored.tolist() == [False, False, False, True]
    horizon = 2 if clock in list(CLOCKS)[:5] else timedelta(seconds=2)
    _, reached = reached_within(times, np.arange(13), np.arange(13) == 5, horizon)
    assert np.flatnonzero(reached).tolist() == [3, 4, 5] and len(reached) == 11


def test_nanoseconds_are_exact_beside_a_nan_and_floats_of_that_size_are_reported():
    times = EPOCH + np.array([0, 10, 20, 200, 300])
    X, wait = wait_on_arrival(times, np.arange(5), [EPOCH + 15, EPOCH + 290], [EPOCH + 65, np.nan])
    assert (X.tolist(), wait.tolist()) == ([1], [50])
    with pytest.warns(UserWarning, match="departures holds floats too large"):
        wait_on_arrival(times, np.arange(5), [EPOCH + 15], np.array([EPOCH + 9000.0]))


@settings(max_examples=100)
@given(
    st.lists(st.tuples(SMALL, st.booleans()), min_size=2, max_size=12),
    st.integers(0, 9),
    st.sampled_from([Fraction(1, 10), Fraction(1, 100), Fraction(1, 3), Fraction(1, 60)]),
    st.sampled_from([0, -7, 17_000_000_000]),
)
def test_reached_within_does_not_hang_on_the_unit_of_time(events, horizon, unit, origin):
    ticks = origin + np.cumsum([gap for gap, _ in events])
    holds, rows = [flag for _, flag in events], np.arange(len(events))
    horizon, at = min(horizon, ticks[-1] - ticks[0]), np.arange(ticks[0] - 1, ticks[-1] + 2)
    times = [float(int(tick) * unit) for tick in ticks]
    for asked, scaled in (None, None), (at, at * float(unit)):
        expected = reached_within(ticks, rows, holds, horizon, at=asked, return_rows=True)
        found = reached_within(
            times, rows, holds, horizon * float(unit), at=scaled, return_rows=True
        )
        assert_array_equal(found, expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_event_exactly_at_the_horizon_counts(dtype):
    _, reached = reached_within(np.array([0, 0.7, 0.8], dtype), [[0]] * 3, [0, 0, 1], 0.1)
    assert reached.tolist() == [False, True]


def test_the_guard_counts_a_wait_that_has_not_ended():
    log = np.arange(11.0), np.arange(11)[:, None], [1, 2, 3, 8], [2, np.nan, 4, 9]
    with pytest.warns(UserWarning, match="Only 1 of 4.*return_censored"):
        _, wait, rows = wait_on_arrival(*log, return_rows=True)
    assert (wait.tolist(), rows.tolist()) == ([1], [0])
    _, wait, censored = wait_on_arrival(*log, return_censored=True)
    assert (wait.tolist(), censored.tolist()) == ([1, 8, 1, 1], [False, True, False, False])


@given(VISITS)
def test_nobody_is_kept_whose_wait_could_have_gone_unseen(visits):
    records, times = frame(visits), np.arange(-1, 17)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        X, wait, rows = wait_on_arrival(
            times, times, records.arrival, records.end, return_rows=True
        )
    waits = records.end.fillna(16) - records.arrival
    longest = waits.max() if records.end.isna().any() else 0
    assert_array_equal(
        rows, np.flatnonzero(records.end.notna() & (records.arrival + longest <= 16))
    )
    assert_array_equal([X + 1, wait], [records.arrival[rows], waits[rows]])


def test_an_empty_log_and_a_polars_state_keep_their_columns():
    empty = states_on_arrival(frame([(0, 0, 0, 1, 1, "a", 1)])[:0], by="kind", size="cpus")
    assert empty.shape == (0, 12)
    X, _ = wait_on_arrival([0, 5], pl.DataFrame({"inside": [0, 1]}), [3], [4])
    assert X.to_dict(as_series=False) == {"inside": [0]}


@pytest.mark.parametrize(
    "change, options, cause",
    [
        ({}, {"start": "begin"}, "no column 'begin'"),
        (
            {"start": [9, 5, -1, 0, -1]},
            {},
            "start='start' is before arrival='arrival' in 2 .* row 2",
        ),
        ({"end": 4}, {}, "end='end' is before start"),
        ({"arrival": [6, None, 3, 0, 8]}, {}, "arrival='arrival' is missing .* row 1"),
        ({"end": "2024-01-01"}, {}, "end='end' must be numbers or dates"),
        ({"end": np.inf}, {}, "infinity"),
        ({"end": pd.Timestamp("2024")}, {}, "one kind"),
        ({"end": np.datetime64("9999-12-31", "s")}, {}, "years 1678 to 2261"),
        ({"kind": ["a", None, "a", "a", "a"]}, {"by": "kind"}, "'kind' is missing in row 1"),
        ({"kind": pd.Categorical(range(5), range(600))}, {"by": "kind"}, "at most 500"),
        ({"cpus": [1, 1, -1, 1, 1]}, {"size": "cpus"}, "'cpus' is missing or negative in row 2"),
        ({"cpus": "many"}, {"size": "cpus"}, "'cpus' is not numeric"),
        ({"cpus": 1, "kind": "cpus"}, {"size": "cpus", "by": "kind"}, "one name"),
    ],
)
def test_refusals_name_the_column(change, options, cause):
    with pytest.raises(ValueError, match=cause):
        states_on_arrival(CALLS.assign(**change), **options)


def test_the_call_centre_follows_its_exact_law():
    centre = CallCentre()
    calls = pd.DataFrame(centre.simulate(1_000_000, 0))
    states = states_on_arrival(calls)
    exact = pd.Series(centre.exact_wait_cdf(states.waiting, states.in_service, 60))
    # A caller is answered after w only if their patience outlasts it, so weigh them up by that.
    wait = calls.start - calls.arrival
    answered = ((wait <= 60) * np.exp(wait / centre.mean_patience)).fillna(0)
    ahead = (states.waiting + states.in_service).clip(4, 9)
    assert_allclose(answered.groupby(ahead).mean(), exact.groupby(ahead).mean(), atol=0.025)


def test_a_fab_of_several_areas_loses_no_lot():
    run = simulate_wafer_fab(300, 0, n_areas=3)
    assert run.states.shape[1] == len(set(run.feature_names)) == 33
    inside = run.states[-1] @ np.tile([1] * 6 + [3, 1, 1, 0, 0], 3)
    assert inside == np.isnan(run.departures).sum() < len(run.arrivals) / 3


@pytest.mark.parametrize("columns", [["start", "end"], ["end"]])
def test_a_lost_record_is_refused_and_then_spoils_nothing(columns):
    calls = pd.DataFrame(CallCentre().simulate(50_000, random_state=0))
    row = calls.start[100:].first_valid_index()
    whole, broken = states_on_arrival(calls), calls.copy()
    broken.loc[row, columns] = np.nan
    with pytest.raises(ValueError, match=rf"rows \[{row}\].*unfinished='lost'"):
        states_on_arrival(broken)
    assert (states_on_arrival(broken, unfinished="lost") != whole).any(axis=1).mean() < 0.02
    assert (states_on_arrival(broken, unfinished="present") != whole).any(axis=1).mean() > 0.9


@pytest.mark.parametrize("patience", [300, 1e9])
def test_those_still_there_at_the_end_are_believed_even_if_the_queue_is_swamped(patience):
    calls = pd.DataFrame(CallCentre(3, mean_patience=patience).simulate(20_000, random_state=0))
    for end in 2000, 9000, 20_000:
        cut = calls.where(calls < end).dropna(subset="arrival")
        assert cut.end.isna().any()
        pd.testing.assert_frame_equal(states_on_arrival(cut), states_on_arrival(calls)[: len(cut)])


def test_a_lost_departure_costs_only_its_own_wait():
    arrivals = np.arange(1.0, 101)
    log = [0, 200], [[0], [0]], arrivals, np.where(arrivals == 4, np.nan, arrivals + 2)
    with pytest.raises(ValueError, match=r"rows \[3\]"):
        wait_on_arrival(*log)
    for censored in False, True:
        waits = wait_on_arrival(*log, unfinished="lost", return_censored=censored)[1]
        assert waits.tolist() == [2] * 99
