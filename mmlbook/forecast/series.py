"""Noticing that rows with no `time` and no `groups` are a time series, from their order alone.

A row gives away the outcome of the next if the outcome and some column both change slowly. Rows
that were merely sorted look much the same, and most of this file tells the two apart.
"""

from typing import Any

import numpy as np
from scipy.stats import hmean

from ..inputs.warning import warn
from ..kernels.dense import spaced_rows
from ..kernels.types import Array
from . import tuned
from .observations import Observations

#: The pairs of rows that are compared: at least, at most, and their most cells.
_FEWEST_PAIRS = 20
_MOST_PAIRS = 4096
_MOST_CELLS = 2**22
#: A change is smaller than another if it is under this share of it, less what could be chance.
_SMALLER = 0.9
#: A long lag is this many runs, or this share of the rows if that is more.
_LONG_LAG_RUNS = 10
_LONG_LAG_SHARE = 1 / 40
#: Two rows are unrelated if their outcomes differ by this share of a random pair's difference.
_UNRELATED = 0.85
#: If a typical state recurs in this many stretches, no one visit to it gives much away.
_MANY_STRETCHES = 50


def _outcome_change(seen: Observations, rows: Array, others: Array) -> float:
    steps = seen.level[others] - seen.level[rows]
    return np.mean(abs(steps) if seen.numeric else steps != 0)


def _is_monotone(steps: Array) -> Array:
    return steps.min(axis=0) * steps.max(axis=0) >= 0


def _leaks(seen: Observations, rows: Array, near: Array, far: Array) -> bool | np.bool_:
    """Say whether the `near` rows give away the outcomes of `rows`, more than the `far` ones do.

    They must be more alike in outcome, and in some column. A column in order does not count, nor
    does the likeness that rows with the same outcome have anyway.
    """
    clearly_less = _SMALLER - tuned.STANDARD_ERRORS / np.sqrt(len(rows))
    if _outcome_change(seen, rows, near) >= clearly_less * _outcome_change(seen, rows, far):
        return False
    ties = np.random.default_rng(0).random(seen.n_observations)
    by_outcome = np.lexsort((ties, seen.level))
    same_outcome = by_outcome[np.argsort(by_outcome)[rows] - 1]
    steps = np.nan_to_num(seen.cells_of([near, far, same_outcome]) - seen.cells_of(rows))
    to_near, *to_others = abs(steps).mean(axis=1)
    is_slow = to_near < clearly_less * np.minimum(*to_others)
    return np.any(is_slow & ~_is_monotone(np.sign(steps[0])))


def _runs(values: Array) -> tuple[Array, int]:
    """Number the runs of equal values, and count them. If a value has several, the count is 0."""
    is_first = np.append(True, values[1:] != values[:-1])
    n_runs = is_first.sum()
    is_sorted = len(np.unique(values[is_first])) == n_runs
    return np.cumsum(is_first), is_sorted * n_runs


def _is_sorted(seen: Observations, state_steps: Array) -> Any:
    """Say whether the rows are in the order of their outcomes, or are a sorted table of counts."""
    if seen.counts.max() > 1 and _is_monotone(state_steps):
        return True
    if seen.numeric:
        return _is_monotone(np.diff(seen.level))
    _, n_runs = _runs(seen.level)
    return n_runs > 0


def _entities(seen: Observations) -> tuple[Array, int]:
    """Return each row's run in the sorting column that has the most runs, and their number.

    A run may be a customer, or a day. If no such column has three runs, each row is a run.
    """
    head = np.nan_to_num(seen.cells_of(slice(_MOST_PAIRS)))
    changes = np.mean(head[1:] != head[:-1], axis=0)
    most, found = 2, (np.arange(seen.n_observations), seen.n_observations)
    for column in np.flatnonzero(changes < 0.5):
        runs, n_runs = _runs(np.nan_to_num(seen.states[seen.state, column]))
        if n_runs > most:
            most, found = n_runs, (runs, n_runs)
    return found


def _decorrelation_lag(seen: Observations, rows: Array, rng: np.random.Generator) -> int:
    """Return the lag, a power of two, at which outcomes are all but unrelated to the `rows`'."""
    n = seen.n_observations
    unrelated = _UNRELATED * _outcome_change(seen, rows, rng.integers(n, size=len(rows)))
    lag = 1
    while lag < n:
        if _outcome_change(seen, rows, (rows + lag) % n) >= unrelated:
            break
        lag *= 2
    return lag


def stretches(seen: Observations) -> Array | None:
    """Number the stretches of a series; return None if the order of the rows gives nothing away.

    If the rows are sorted into runs that are unrelated to each other, such as one customer's
    orders, each run is a series of its own, or none.
    """
    n = seen.n_observations
    _, n_columns = seen.states.shape
    state_steps = np.diff(seen.state)
    rows = spaced_rows(np.flatnonzero(state_steps), min(_MOST_PAIRS, _MOST_CELLS // n_columns))
    if len(rows) < _FEWEST_PAIRS or _is_sorted(seen, state_steps):
        return None
    rng = np.random.default_rng(0)
    runs, n_runs = _entities(seen)
    starts: Any = runs.searchsorted(runs)  # Where each row's run starts, and its number of rows.
    sizes: Any = np.bincount(runs)[runs]
    length = n / n_runs
    lag = np.clip(_LONG_LAG_RUNS * length, _LONG_LAG_SHARE * n, n / 2).astype(int)
    own_sizes = sizes[rows]
    next_run = (rows + own_sizes) % n
    same_run = starts[rows] + rng.integers(own_sizes)
    if _leaks(seen, rows, next_run, (rows + lag) % n):  # The whole table is one series.
        starts, sizes, length = 0, n, n
    elif not _leaks(seen, rows, rows + 1, same_run):
        return None
    stretch_length = 2 * _decorrelation_lag(seen, rows, rng)
    count = max(int(length / stretch_length), 2 * tuned.FOLDS)  # At least two to a fold.
    stretch = (np.arange(n) - starts) * count // sizes
    recurrences = np.bincount(np.unique(seen.state * count + stretch) // count)
    if hmean(recurrences[seen.state]) > _MANY_STRETCHES:
        return None
    warn(
        "Successive rows are alike in their columns and outcome, as in a time series, so whole "
        "stretches of rows were held out together. Pass time or groups to choose the stretches."
    )
    return stretch
