"""Reading columns of times onto one clock, without losing a digit."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from ..inputs.parameters import one_of
from ..inputs.warning import warn
from ..kernels.types import Array

_NUMBERS, _ZONED = "numbers", "dates with a time zone"
_TEMPORAL = {"M": "dates", "m": "durations"}
_PASSED_BY = 30  # A record is overdue only if so many that began later have finished.
_LARGEST = np.iinfo(np.int64).max


@dataclass(frozen=True)
class Clock:
    """How times are held: as int64 if all are whole or dates, in nanoseconds; else as float64."""

    whole: bool
    temporal: bool

    @property
    def never(self) -> Any:
        """The value of a missing time, later than any other."""
        return _LARGEST if self.whole else np.inf

    def lengths(self, ticks: Array) -> Array:
        """Return differences of times as floats: in seconds, if the times were not numbers."""
        return ticks / 1e9 if self.temporal else ticks.astype(np.float64)


def refuse_rows(wrong: Array, problem: str) -> None:
    """Raise a ValueError that names the first of the `wrong` rows, if there is one."""
    if wrong.any():
        raise ValueError(f"{problem} in row {wrong.argmax()}.")


def read_times(columns: dict[str, Any], may_lack: Sequence[str] = ()) -> tuple[Clock, list[Array]]:
    """Return the clock and the named `columns` on it. Only those in `may_lack` may have gaps."""
    read = {name: _read_column(values, name) for name, values in columns.items()}
    found = {name: kind for name, (kind, known, _) in read.items() if len(known)}
    kinds = set(found.values())
    if len(kinds) > 1:
        listed = ", ".join(f"{name} holds {kind}" for name, kind in found.items())
        raise ValueError(f"All times must be of one kind, but {listed}.")
    whole = all(_is_whole(known) for _, known, _ in read.values())
    clock = Clock(whole, temporal=not kinds <= {_NUMBERS})
    times = []
    for name, (_, known, missing) in read.items():
        if name not in may_lack:
            refuse_rows(missing, f"{name} is missing (NaN)")
        column = np.full(len(missing), clock.never)
        column[~missing] = known
        times.append(column)
    return clock, times


def lost_rows(
    began: Array, ended: Array, rows: Array, last: Any, clock: Clock, unfinished: str
) -> Array:
    """Return those of `rows` whose end is to be taken as lost, in a log that stops at `last`."""
    one_of("auto", "present", "lost").check("unfinished", unfinished)
    has_finished = (began != clock.never) & (ended != clock.never)
    finished = began[has_finished]
    is_done = has_finished[rows]
    done, open_ = rows[is_done], rows[~is_done]
    if unfinished == "present" or len(finished) < _PASSED_BY or not len(done):
        return rows[:0]
    starts, since = began[done], began[open_]
    passed_before = min(np.sort(finished)[-_PASSED_BY], starts.max())
    longest = (ended[done] - starts).max()
    overdue = open_[(since < passed_before) & ((last - since) / 2 > longest)]
    n_overdue = len(overdue)
    if n_overdue and unfinished == "auto":
        raise ValueError(
            f"{n_overdue} of the records, in rows {overdue[:10].tolist()}, never end, though "
            "later ones do and none of those took half as long. Pass unfinished='lost' if their "
            "ends were not logged, or unfinished='present' if they are really still there."
        )
    return overdue


def _is_whole(known: Array) -> bool | np.bool_:
    if known.dtype.kind == "i":
        return True
    exact = (known % 1 == 0) & (abs(known) <= 2**53)
    return exact.all()


def _read_column(values: Any, name: str) -> tuple[str, Array, Array]:
    """Return the kind of time, the times that are there, and which rows have none."""
    if nw.dependencies.is_into_series(values):
        series = nw.from_native(values, series_only=True)
        missing = series.is_null().to_numpy().copy()
        known = series.drop_nulls()
        if zoned := getattr(known.dtype, "time_zone", None):
            known = known.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        kind, times, are_nan = _read_column(known.to_numpy(), name)
        missing[~missing] = are_nan
        return _ZONED if zoned else kind, times, missing
    if np.ma.is_masked(values):
        values = values.tolist()
    # As objects, whole numbers keep their digits beside a NaN.
    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one column, but has shape {array.shape}.")
    if array.dtype != object:
        missing = array != array
        kind, times = _ticks(array[~missing], name)
        return kind, times, missing
    # Comparing pandas's NA gives NA, which is neither true nor false.
    gaps = [value is None or str(value != value) != "False" for value in array]
    missing = np.array(gaps, bool)
    present = array[~missing]
    zoned_rows = {getattr(value, "tzinfo", None) is not None for value in present}
    if len(zoned_rows) > 1:
        raise ValueError(f"{name} mixes dates with a time zone and times without one.")
    kind, times = _ticks(np.array([_to_numpy(value) for value in present]), name)
    return _ZONED if True in zoned_rows else kind, times, missing


def _to_numpy(value: Any) -> Any:
    if hasattr(value, "to_numpy"):  # pandas's own scalars hold nanoseconds.
        return value.to_numpy()
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date):
        return np.datetime64(value)
    if isinstance(value, timedelta):
        return np.timedelta64(value)
    return value


def _ticks(known: Array, name: str) -> tuple[str, Array]:
    """Return times with no gaps as int64 or float64, and their kind."""
    kind = known.dtype.kind
    if kind in _TEMPORAL:
        fine = known.astype(f"{kind}8[ns]")
        if (fine.astype(known.dtype) != known).any():
            raise ValueError(f"{name} must lie in the years 1678 to 2261: leave 'never' empty.")
        return _TEMPORAL[kind], fine.astype(np.int64)
    if kind in "iu" and known.max(initial=0) < _LARGEST:
        return _NUMBERS, known.astype(np.int64)
    if kind == "f" and known.itemsize < 8:
        known = known.astype(str)  # So that a float32 0.7 is 0.7.
    try:
        times = known.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be numbers or dates ({error}). Convert text with pandas.to_datetime, "
            "or give read_csv its parse_dates, decimal or na_values."
        ) from None
    if not np.isfinite(times).all():
        raise ValueError(f"{name} contains NaN or infinity. Leave a time that is not known empty.")
    if (abs(times) > 2**53).any():
        warn(
            f"{name} holds floats too large for their last digits to be exact. Read the column as "
            "integers (dtype 'Int64' allows gaps) or as dates."
        )
    return _NUMBERS, times
