"""From a record per customer to the state that each customer found."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..inputs.categories import key_of
from ..inputs.parameters import require_memory
from ..inputs.reading import read_table
from ..kernels.types import Array
from ._clock import Clock, lost_rows, read_times, refuse_rows

_MAX_CLASSES = 500


def states_on_arrival(
    records: Any,
    arrival: str = "arrival",
    start: str = "start",
    end: str = "end",
    *,
    by: str | None = None,
    size: str | Sequence[str] = (),
    unfinished: str = "auto",
) -> Any:
    """Return what each arrival could know of the queue, from a record per customer or visit.

    Only events *strictly before* an arrival count. So customers who come together do not see one
    another, and one who leaves at that very moment is still there.

    Parameters
    ----------
    records : pandas or Polars DataFrame
        One run or one continuous log, in any order. Include the customers whose wait you will not
        forecast, since they hold up the others.
    arrival, start, end : str
        The columns that say when each joined the queue, entered service and left: all numbers,
        or all date-times. With no `start`, a customer gave up at `end`, or is still waiting if
        that is missing too. With a `start` and no `end`, they are still in service.
    by : str, optional
        A column of classes or stations, with at most 500 values. Make it categorical to get the
        same columns from logs that lack some of them. Values that differ only in letter case or
        spacing are one class, named by the commonest.
    size : str or list of str, optional
        Columns to add up over the customers present, such as the processors that a job asks for.
        They must be known on arrival: a job's true run time would give the future away.
    unfinished : {"auto", "present", "lost"}, default="auto"
        A record with no `end` is overdue if it has waited, or been served, over twice as long as
        any other of its class, and 30 who came later, one of its class, have finished that stage.
        Its end may have been lost, and it would then stand in every later state. "auto" refuses
        such records, "present" keeps them, and "lost" takes that stage to have had no length.

    Returns
    -------
    DataFrame
        Of the same library, order and index as `records`, so that your own columns join.

        ``waiting``, ``in_service``
            How many customers are.
        ``waiting_<size>``, ``in_service_<size>``
            The sum of each `size` over them.
        ``last_wait``
            The wait of the last to enter service (the shortest, if they tie); 0 before the first.
        ``head_of_line``
            How long the oldest of those waiting has waited; 0 if nobody is.

        With `by`, each of these comes again as ``own_<column>``, among the arrival's own class,
        and the counts and sums come for every class, as ``<column>_<class>``.
        Durations are in the units of the times, or in seconds for date-times.

    Examples
    --------
    >>> from mmlbook.simulation import states_on_arrival
    >>> import pandas as pd
    >>> calls = {"arrival": [0, 1, 3, 6], "start": [0, 5, None, 9], "end": [5, 9, 7, 11]}
    >>> states_on_arrival(pd.DataFrame(calls))
       waiting  in_service  last_wait  head_of_line
    0        0           0        0.0           0.0
    1        0           1        0.0           0.0
    2        1           1        0.0           2.0
    3        1           1        4.0           3.0
    """
    if not nw.dependencies.is_into_dataframe(records):
        raise TypeError("records must be a DataFrame. Make one with pandas.DataFrame(records).")
    frame = nw.from_native(records, eager_only=True)
    sizes = [size] if isinstance(size, str) else list(size)
    for name in arrival, start, end, *sizes, *([] if by is None else [by]):
        if name not in frame.columns:
            raise ValueError(
                f"records has no column {name!r}, only {frame.columns}. Name yours with arrival=, "
                "start= and end=. If these are not the file's columns, set read_csv's sep or "
                "skiprows."
            )
    clock, times = _read_visits(frame, arrival, start, end)
    n = len(frame)
    classes = {} if by is None else _read_classes(frame.get_column(by))
    now, began, ended = times
    last = times[times != clock.never].max(initial=-clock.never)
    for first, second in (now, np.minimum(began, ended)), (began, ended):
        for rows in classes.values() or [np.arange(n)]:
            lost = lost_rows(first, second, rows, last, clock, unfinished)
            ended[lost] = first[lost]
    weights = {f"_{name}": _read_size(frame, name) for name in sizes}
    weights = {"": np.ones(n, np.int64), **weights}  # By the suffix of their columns.
    everyone = _present(now, times, weights) | _delays(now, times, clock)
    columns = list(everyone.items())
    if by is not None:
        cells = 2.0 * n * len(weights) * len(classes)
        require_memory(3 * cells, f"The state by {by!r}", "Merge some classes, or cut the log")
        own = {f"own_{name}": np.zeros_like(values) for name, values in columns}
        columns += own.items()
        for label, rows in classes.items():
            theirs = times[:, rows]
            present = _present(now, theirs, {name: w[rows] for name, w in weights.items()})
            for name, values in present.items():
                own[f"own_{name}"][rows] = values[rows]
                columns.append((f"{name}_{label}", values))
            for name, values in _delays(now[rows], theirs, clock).items():
                own[f"own_{name}"][rows] = values
    by_name = dict(columns)
    if len(by_name) < len(columns):
        raise ValueError("Two columns would get one name: rename the class or the size.")
    states = nw.from_dict(by_name, backend=frame.implementation).to_native()
    if nw.dependencies.is_pandas_like_dataframe(records):
        states.index = records.index
    return states


def _read_visits(frame: nw.DataFrame, arrival: str, start: str, end: str) -> tuple[Clock, Array]:
    """Return the clock, and the three times as the rows of one array."""
    roles = {"arrival": arrival, "start": start, "end": end}
    given = {f"{role}={name!r}": frame.get_column(name).to_native() for role, name in roles.items()}
    _, *may_lack = given
    clock, columns = read_times(given, may_lack)
    arrived, began, ended = zip(given, columns)
    in_order = (arrived, began), (began, ended), (arrived, ended)
    for (early, early_times), (late, late_times) in in_order:
        wrong = (late_times < early_times) & (early_times != clock.never)
        if wrong.any():
            raise ValueError(
                f"{late} is before {early} in {wrong.sum()} of the records, first in row "
                f"{wrong.argmax()}. Leave a time empty if it never came. Did the clock wrap at "
                "midnight, or change for summer time?"
            )
    return clock, np.array(columns)


def _read_size(frame: nw.DataFrame, name: str) -> Array:
    if not len(frame):
        return np.zeros(0)
    values = read_table(frame.select(nw.col(name)).to_native()).ravel().astype(np.float64)
    refuse_rows(~np.isfinite(values) | (values < 0), f"Column {name!r} is missing or negative")
    return values


def _read_classes(column: nw.Series) -> dict[Any, Array]:
    """Return the rows of each class."""
    refuse_rows(column.is_null().to_numpy(), f"Column {column.name!r} is missing")
    declared = getattr(column.to_native().dtype, "categories", ())
    labels = column.to_list()
    spellings = Counter([*labels, *(declared.to_list() if hasattr(declared, "to_list") else ())])
    classes: dict[str, Any] = {}  # The first spelling of each key, which is its commonest.
    named = {word: classes.setdefault(key_of(word), word) for word, _ in spellings.most_common()}
    if (n_classes := len(classes)) > _MAX_CLASSES:
        raise ValueError(
            f"Column {column.name!r} has {n_classes:,} values, and by= takes at most "
            f"{_MAX_CLASSES} classes or stations."
        )
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[named[label]].append(row)
    in_order = sorted(classes.values(), key=str)
    return {_class_name(label): np.array(rows[label], np.intp) for label in in_order}


def _class_name(label: Any) -> Any:
    """Name the class 3.0 as 3."""
    return int(label) if isinstance(label, float) and label.is_integer() else label


def _present(now: Array, times: Array, weights: dict[str, Array]) -> dict[str, Array]:
    """Sum each weight over those waiting, and over those in service, just before `now`."""
    arrival, start, end = times
    stages = {"waiting": (arrival, np.minimum(start, end)), "in_service": (start, end)}
    sums = {}
    for stage, (enter, leave) in stages.items():
        stays = enter < leave
        events = np.concatenate([enter[stays], leave[stays]])
        order = np.argsort(events, kind="stable")
        past = np.searchsorted(events[order], now)
        for suffix, weight in weights.items():
            added = weight[stays]
            steps = np.concatenate([added, -added])[order]
            total = sums[stage + suffix] = np.append(0, steps.cumsum())[past]
            total[sums[stage] == 0] = 0  # An empty queue keeps no rounding error.
    return sums


def _delays(now: Array, times: Array, clock: Clock) -> dict[str, Array]:
    """Return the two standard predictors of delay (Ibrahim and Whitt 2009), just before `now`."""
    arrival, start, end = times
    served = np.lexsort((arrival, start))  # Those who never start come last, after any `now`.
    starts = start[served]
    last_wait = np.append(0, starts - arrival[served])[starts.searchsorted(now)]
    order = np.argsort(arrival)
    all_gone = np.maximum.accumulate(np.minimum(start, end)[order])
    oldest = np.append(arrival[order], clock.never)[np.searchsorted(all_gone, now)]
    age = now - np.minimum(oldest, now)
    return {"last_wait": clock.lengths(last_wait), "head_of_line": clock.lengths(age)}
