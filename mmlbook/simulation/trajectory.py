"""From the time-stamped log of one run to the two questions of Laidler et al."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.types import Array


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
        When each admitted customer came and left. NaN marks one still inside at the end.
    """

    times: Array
    states: Array
    feature_names: tuple[str, ...]
    arrivals: Array
    departures: Array


def wait_on_arrival(
    times: ArrayLike, states: Any, arrivals: ArrayLike, departures: ArrayLike
) -> tuple[Any, Array]:
    """Pair the state that each customer found on arrival with the time that they then waited.

    Parameters
    ----------
    times : array-like of shape (n_events,)
        The times of one run's log, in order.
    states : array-like or DataFrame of shape (n_events, d)
        The state from each time until the next.
    arrivals, departures : array-like of shape (n_customers,)
        When each wait began and ended; NaN if it had not ended when the log did. The end may be
        whatever you care about, such as the start of service.

    Returns
    -------
    X : array or DataFrame of shape (n, d)
        The last state logged strictly before each arrival, so without the newcomer.
    wait : ndarray of shape (n,)

    Notes
    -----
    Customers who arrive at or before the first logged time found no known state, and are left out.
    So are unfinished ones. Those tend to be the slow ones, and dropping them alone would make
    waits look short. So if there are any, everybody who arrived within the longest observed wait
    of the end of the log is left out too.
    """
    times = _log_times(times, states)
    arrivals = _numbers(arrivals, "arrivals")
    departures = _numbers(departures, "departures", missing=True)
    if len(arrivals) != len(departures):
        raise ValueError(f"There are {len(arrivals)} arrivals but {len(departures)} departures.")
    wait = departures - arrivals
    if (wait < 0).any():
        raise ValueError(f"Customer {np.argmax(wait < 0)} departs before arriving.")
    if (arrivals > times[-1]).any():
        raise ValueError("Some arrivals come after the log ends: are both on the same clock?")
    row = np.searchsorted(times, arrivals, side="left") - 1
    finished = ~np.isnan(wait)
    keep = finished & (row >= 0)
    if not finished.all():
        keep &= arrivals + wait[finished].max(initial=0) <= times[-1]
    return _rows(states, row[keep]), wait[keep]


def reached_within(
    times: ArrayLike,
    states: Any,
    condition: ArrayLike,
    horizon: float,
    *,
    at: ArrayLike | None = None,
) -> tuple[Any, Array]:
    """Pair the state at each moment t with whether a condition holds at some time in [t, t + T].

    Parameters
    ----------
    times : array-like of shape (n_events,)
        The times of one run's log, in order. The last is taken as the end of the run.
    states : array-like or DataFrame of shape (n_events, d)
        The state from each time until the next.
    condition : array-like of bool, of shape (n_events,)
        Whether the condition holds in each row, such as ``log["queue"] >= 5``.
    horizon : float
        T, in the units of `times`.
    at : array-like, optional
        The moments at which to ask. By default, each distinct time of the log.

    Returns
    -------
    X : array or DataFrame of shape (n, d)
        The state at each moment, after any events at that very time.
    reached : ndarray of bool, of shape (n,)

    Notes
    -----
    A moment whose horizon runs past the end of the log is left out, as is one before its start.
    That goes for those already known to be "yes" too: keeping only them would favour "yes".
    """
    times = _log_times(times, states)
    holds = np.asarray(condition)
    if holds.shape != times.shape or not np.isin(holds, (0, 1)).all():
        raise ValueError(f"condition must be True or False for each of the {len(times)} rows.")
    if isinstance(horizon, np.timedelta64) or not 0 <= horizon <= times[-1] - times[0]:
        raise ValueError(
            f"horizon must be a number from 0 to the length of the log, {times[-1] - times[0]:g}, "
            f"not {horizon!r}."
        )
    moments = np.unique(times) if at is None else _numbers(at, "at")
    moments = moments[(moments >= times[0]) & (moments + horizon <= times[-1])]
    row = np.searchsorted(times, moments, side="right") - 1
    stop = np.searchsorted(times, moments + horizon, side="right")
    so_far = np.concatenate([[0], np.cumsum(holds.astype(bool))])
    return _rows(states, row), so_far[stop] > so_far[row]


def _numbers(values: ArrayLike, name: str, missing: bool = False) -> Array:
    array = np.asarray(values)
    advice = f"{name} must be numbers. Convert dates first: (t - start).dt.total_seconds()."
    if array.dtype.kind in "mM":
        raise ValueError(advice)
    try:
        array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(advice) from error
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column, but has shape {array.shape}.")
    if np.isinf(array).any() or (not missing and np.isnan(array).any()):
        raise ValueError(f"{name} contains {'' if missing else 'NaN or '}infinity.")
    return array


def _log_times(times: ArrayLike, states: Any) -> Array:
    clock = _numbers(times, "times")
    if len(clock) != len(states) or not len(clock):
        raise ValueError(f"Need a state per time, but got {len(states)} for {len(clock)} times.")
    backwards = np.flatnonzero(np.diff(clock) < 0)
    if len(backwards):
        raise ValueError(
            f"times go backwards at row {backwards[0] + 1}: sort the log by time, and pass one "
            "replication at a time."
        )
    return clock


def _rows(states: Any, rows: Array) -> Any:
    if hasattr(states, "iloc"):  # A fresh index lines up with the outcomes returned beside it.
        return states.iloc[rows].reset_index(drop=True)
    return np.asarray(states)[rows]
