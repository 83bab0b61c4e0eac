"""From the time-stamped log of one run to the two questions of Laidler et al."""

import math
from dataclasses import dataclass
from datetime import date
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike

from ..inputs.labels import read_target
from ..inputs.warning import warn
from ..kernels.types import Array
from ._clock import lost_rows, read_times, refuse_rows


@dataclass(frozen=True, eq=False)
class Trajectory:
    """The log of one run of a simulator.

    Attributes
    ----------
    times : ndarray of shape (n_events,)
        When the state changed. The first row is the empty system, and the last the end of the run.
    states : ndarray of shape (n_events, d)
        The state from each of those times until the next.
    feature_names : tuple of str
        What each column of `states` counts.
    arrivals, departures : ndarray of shape (n_customers,)
        When each admitted customer arrived and left. NaN marks one still inside at the end.

    Examples
    --------
    >>> from mmlbook.simulation import TandemQueue
    >>> run = TandemQueue().simulate(10, random_state=0)
    >>> run.feature_names, run.states[0].tolist()
    (('queue_1', 'busy_1', 'queue_2', 'busy_2'), [0, 0, 0, 0])
    """

    times: Array
    states: Array
    feature_names: tuple[str, ...]
    arrivals: Array
    departures: Array


def wait_on_arrival(
    times: ArrayLike,
    states: Any,
    arrivals: ArrayLike,
    departures: ArrayLike,
    *,
    return_censored: bool = False,
    return_rows: bool = False,
    unfinished: str = "auto",
) -> tuple[Any, ...]:
    """Pair the state that each customer found on arrival with the time that they then waited.

    Parameters
    ----------
    times : array-like of shape (n_events,)
        The times of one run's log, in order: numbers or date-times.
    states : array-like or DataFrame of shape (n_events, d)
        The state from each time until the next.
    arrivals, departures : array-like of shape (n_customers,)
        When each wait began and ended; missing if it had not ended when the log did. The end may
        be whatever you care about, such as the start of service.
    return_censored : bool, default=False
        Keep the unfinished customers, with their wait so far, and say which they are.
    return_rows : bool, default=False
        Also say which customers were kept.
    unfinished : {"auto", "present", "lost"}, default="auto"
        As for `states_on_arrival`. Customers whose departure is lost are left out.

    Returns
    -------
    X : array or DataFrame of shape (n, d)
        The last state logged strictly before each arrival, so without the newcomer.
    wait : ndarray of shape (n,)
        In the units of the times, or in seconds for date-times.
    censored : ndarray of bool, of shape (n,)
        If `return_censored`: true where `wait` is only a lower bound. The regressors take it.
    rows : ndarray of shape (n,)
        If `return_rows`: the place of each in `arrivals`.

    Notes
    -----
    Customers who arrive at or before the first logged time found no known state, and are left out.
    By default so are unfinished ones. Those tend to be the slow ones, and dropping them alone would
    make waits look short. So if there are any, everybody who arrived within the longest wait,
    finished or not, of the end of the log is left out too. A warning says if that is most of them.
    """
    given = {"times": times, "arrivals": arrivals, "departures": departures}
    clock, (logged, arrived, left) = read_times(given, may_lack=["departures"])
    _, end = _check_log(logged, states)
    n, n_departures = len(arrived), len(left)
    if n != n_departures:
        raise ValueError(f"There are {n} arrivals but {n_departures} departures.")
    refuse_rows(left < arrived, "A customer departs before arriving,")
    if (arrived > end).any():
        raise ValueError("Some arrivals come after the log ends: are both on the same clock?")
    censored = left == clock.never
    wait = np.where(censored, end, left) - arrived
    row = np.searchsorted(logged, arrived, side="left") - 1
    lost = lost_rows(arrived, left, np.arange(n), end, clock, unfinished)
    keep = row >= 0
    keep[lost] = censored[lost] = False
    wait[lost] = 0
    if censored.any() and not return_censored:
        n_known, longest = keep.sum(), wait.max()
        keep &= ~censored & (end - arrived >= longest)
        n_kept = keep.sum()
        if 2 * n_kept < n_known:
            warn(
                f"Only {n_kept} of {n_known} customers arrived early enough for the longest wait "
                f"({clock.lengths(longest):g}) to be seen. Keep all with return_censored=True."
            )
    result = [_rows(states, row[keep]), clock.lengths(wait[keep])]
    if return_censored:
        result.append(censored[keep])
    if return_rows:
        result.append(np.flatnonzero(keep))
    return tuple(result)


def reached_within(
    times: ArrayLike,
    states: Any,
    condition: ArrayLike,
    horizon: Any,
    *,
    at: ArrayLike | None = None,
    return_rows: bool = False,
) -> tuple[Any, ...]:
    """Pair the state at each moment t with whether a condition holds at some time in [t, t + T].

    Parameters
    ----------
    times : array-like of shape (n_events,)
        The times of one run's log, in order: numbers or date-times. The last ends the run.
    states : array-like or DataFrame of shape (n_events, d)
        The state from each time until the next.
    condition : array-like of bool, of shape (n_events,)
        Whether the condition holds in each row, such as ``log["queue"] >= 5``.
    horizon : float or timedelta
        T, in the units of `times`.
    at : array-like, optional
        The moments at which to ask. By default, each distinct time of the log.
    return_rows : bool, default=False
        Also say which moments were kept.

    Returns
    -------
    X : array or DataFrame of shape (n, d)
        The state at each moment, after any events at that very time.
    reached : ndarray of bool, of shape (n,)
    rows : ndarray of shape (n,)
        If `return_rows`: the place of each moment in `at`, or else its row of the log.

    Notes
    -----
    A moment whose horizon runs past the end of the log is left out, as is one before its start.
    That goes for those already known to be "yes" too: keeping only them would favour "yes".

    Times that differ only by rounding, such as 0.7 + 0.1 and 0.8, count as equal.
    """
    at_each_event = at is None
    clock, (logged, moments) = read_times({"times": times, "at": [] if at_each_event else at})
    begin, end = _check_log(logged, states)
    holds = read_target(condition, name="condition")
    if holds.shape != logged.shape or not np.isin(holds, [0, 1]).all():
        raise ValueError(f"condition must be True or False for each of the {len(logged)} rows.")
    if at_each_event:
        moments = np.unique(logged)
    horizon_clock, (ticks,) = read_times({"horizon": [horizon]})
    if horizon_clock.temporal != clock.temporal or isinstance(horizon, date | np.datetime64):
        wanted = "a timedelta, as the times are dates" if clock.temporal else "a number"
        raise ValueError(f"horizon must be {wanted}, not {horizon!r}.")
    ahead = ticks.item()
    if clock.whole:
        slack = 0
        error = 4 * math.ulp(ahead) if isinstance(ahead, float) else 0
        shortest = math.ceil(ahead - error)
        longest = math.floor(ahead + error)
    else:
        slack = 4 * np.spacing(abs(moments) + abs(ahead))
        shortest = longest = ahead
    span = end - begin
    longest_horizon = span.item() + np.max(slack, initial=0)
    if not (ahead >= 0 and shortest <= longest_horizon):
        length = clock.lengths(span)
        raise ValueError(
            f"horizon must be from 0 to the length of the log, {length:g}, not {horizon!r}."
        )
    late = moments + slack
    now = moments if at_each_event else late
    keep = (now >= begin) & (end - moments + slack >= shortest)
    row = np.searchsorted(logged, now[keep], side="right") - 1
    stop = np.searchsorted(logged, late[keep] + longest, side="right")
    so_far = np.append(0, holds.astype(bool).cumsum())
    X = _rows(states, row)
    reached = so_far[stop] > so_far[row]
    if not return_rows:
        return X, reached
    return X, reached, row if at_each_event else np.flatnonzero(keep)


def _check_log(times: Array, states: Any) -> tuple[Any, Any]:
    """Return the first and the last time of a log that is in order."""
    n_times, n_states = len(times), len(states)
    if n_times != n_states or not n_times:
        raise ValueError(f"Need a state per time, but got {n_states} for {n_times} times.")
    backwards = times[1:] < times[:-1]
    if backwards.any():
        raise ValueError(
            f"times go backwards at row {backwards.argmax() + 1}: sort the log by time, and pass "
            "one replication at a time."
        )
    return times[0], times[-1]


def _rows(states: Any, rows: Array) -> Any:
    if hasattr(states, "iloc"):  # A fresh index lines up with the outcomes returned beside it.
        return states.iloc[rows].reset_index(drop=True)
    if nw.dependencies.is_into_dataframe(states):
        return nw.from_native(states, eager_only=True)[rows, :].to_native()
    return np.asarray(states)[rows]
