"""The column that orders the rows in time."""

from typing import Any

import numpy as np

from ..inputs.columns import Column, key_of
from ..kernels.types import Array

#: The columns that an error names.
_SHOWN = 5


def _orders_rows(dates: Array) -> np.bool_:
    """Say whether no one date, nor the gap, fills half of the rows, as "cancelled on" would."""
    _, counts = np.unique(dates, return_counts=True)
    return 2 * counts.max() < len(dates)


def _latest_dates(columns: list[Column], states: Array) -> Any:
    """Return the name of the latest column of dates: an order's date, and not a date of birth."""
    medians = {
        column.name: np.nanmedian(values)
        for column, values in zip(columns, states.T)
        if column.kind == "date" and _orders_rows(values)
    }
    return max(medians, key=medians.__getitem__, default=None)


def _find(time: Any, columns: list[Column]) -> Column:
    """Return the column with this name, or else in this place, or else with this name respelled."""
    names = [column.name for column in columns]
    if time in names:
        return columns[names.index(time)]
    width = len(names)
    if time in range(-width, width):
        return columns[time]
    for column in columns:
        if key_of(column.name) == key_of(time):
            return column
    raise ValueError(f"time={time!r} is not a column of X, whose first are {names[:_SHOWN]}.")


def time_column(time: Any, columns: list[Column], states: Array) -> Any:
    """Return the name of the column that the argument `time` stands for, or None."""
    if time is None:
        return None
    if time == "auto":
        return _latest_dates(columns, states)
    column = _find(time, columns)
    if column.kind not in ("date", "number"):
        raise ValueError(
            f"time={time!r} must be a column of dates or numbers, and it was read as "
            f"{column}. Convert it, as with pandas.to_datetime."
        )
    return column.name


def times_of(cells: Array, column: int | None, rows: Any = ...) -> Array | None:
    """Return the times of some `rows`, or None if all are equal. A gap is the earliest time."""
    if column is None:
        return None
    times = cells[rows, column].astype(float)
    times = np.fmax(times, np.fmin.reduce(times))
    return times if np.ptp(times) > 0 else None
