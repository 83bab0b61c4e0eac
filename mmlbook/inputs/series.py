"""One column of pandas, Polars or Arrow as a NumPy array, with no value changed on the way."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import count
from numbers import Number
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

import narwhals.stable.v2 as nw
import numpy as np

from ..kernels.types import Array

#: The dtypes that each library's own ``to_numpy`` converts safely, gaps included.
_NATIVE = re.compile(r"(?i)u?int(8|16|32|64)|float|double|timestamp|date|duration")
#: The dtypes whose distinct values pandas finds without making an object of every row.
_FACTORIZED = "StringDtype", "CategoricalDtype"
#: What surrounds a zone's name when dateutil prints it.
_AROUND_ZONE = re.compile(r"^.*zoneinfo/|^tzfile\('|'\)$")
#: The kind of a value is that of the first type here that it is.
_TYPES = [
    ((list, dict, set, np.ndarray), "lists"),
    ((complex, np.complexfloating), "complex numbers"),
    ((bool, np.bool_), "category"),
    ((datetime.timedelta, np.timedelta64), "duration"),
    ((datetime.date, np.datetime64), "date"),
    ((datetime.time,), "time"),
    ((Number,), "number"),
    ((object,), "text"),
]


@cache
def kind_of_type(own: Any) -> str:
    """Return the kind of column that holds values of this type."""
    if own.__name__ == "Period":
        return "date"
    return next(kind for base, kind in _TYPES if issubclass(own, base))


def kinds_of(values: Any) -> set[str]:
    """Return the kinds of the types among `values`."""
    return {kind_of_type(own) for own in set(map(type, values))}


def batch_as_table(X: Any) -> Any:
    """Return an Arrow ``RecordBatch`` as a ``Table``, and anything else as it is."""
    arrow = nw.dependencies.get_pyarrow()
    if arrow and isinstance(X, arrow.RecordBatch):
        return arrow.Table.from_batches([X])
    return X


def dtype_of(series: Any) -> Any:
    """Return a column's dtype, which is Arrow's if Arrow holds the values; None for a list."""
    dtype = series.dtype if hasattr(series, "dtype") else getattr(series, "type", None)
    return getattr(dtype, "pyarrow_dtype", dtype)


def to_objects(series: Any) -> Array:
    """Return a column's values as Python objects. An integer beside a gap stays an integer."""
    if isinstance(series, np.ndarray):
        return series
    if hasattr(series, "iloc"):
        return np.asarray(series.array.astype(object))
    items = series.to_pylist() if hasattr(series, "to_pylist") else series.to_list()
    return np.fromiter(items, object)


def factorize(values: Iterable[Any]) -> tuple[list[Any], Array]:
    """Return the distinct `values`, in order of appearance, and the place of each among those."""
    place: dict[Any, int] = defaultdict(count().__next__)  # A new value gets the next number.
    places = np.fromiter(map(place.__getitem__, values), np.intp)
    return list(place), places


def distinct_values(series: Any, name: Any) -> tuple[list[Any], Array]:
    """Return what `factorize` does for a column, whose `name` is for messages."""
    if type(dtype_of(series)).__name__ in _FACTORIZED:
        places, distinct = np.zeros(1, np.intp), series.array
        if len(distinct) != 1:  # For one row, this would take longer than all else.
            places, distinct = distinct.factorize(use_na_sentinel=False)
        return distinct.tolist(), places
    values = to_objects(series)
    if refused := kinds_of(values) & {"lists", "complex numbers"}:
        raise ValueError(f"Column {name!r} holds {min(refused)}. Give each part a column.")
    return factorize(values)


def decode_dictionary(values: Any) -> Any:
    """Return a column of Arrow's categories as objects. NumPy would fill its nulls with a value."""
    if hasattr(values, "itercolumns") and values.num_columns == 1:
        values = values[0]
    return to_objects(values) if hasattr(dtype_of(values), "index_type") else values


def _zone_name(zone: Any, column: Any) -> str:
    """Return the IANA name of a time zone, or "UTC" for a fixed offset."""
    name = _AROUND_ZONE.sub("", str(zone))
    if name in available_timezones():
        return name
    if name.startswith(("+", "-")) if isinstance(zone, str) else zone.utcoffset(None) is not None:
        return "UTC"
    raise ValueError(
        f"Column {column!r} cannot be read. Its time zone, {name}, is not known by name. Convert "
        "it to one that is, as with Series.dt.tz_convert('Europe/Paris'), or install tzdata."
    )


def to_local(series: Any, name: Any, zone: str | None) -> tuple[Array, str | None]:
    """Return a column in NumPy, and the time zone whose clocks its dates are read on.

    That is `zone` if one is given, or else the column's own. It is None if the column has none.
    """
    dtype = dtype_of(series)
    if isinstance(dtype, np.dtype) and dtype.kind not in "Oc":
        return series.to_numpy(), None
    if own := getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None):
        zone = zone or _zone_name(own, name)
        if hasattr(series, "iloc"):
            return series.dt.tz_convert(zone).dt.tz_localize(None).to_numpy(), zone
        dates = nw.from_native(series, series_only=True).dt.convert_time_zone(zone)
        return dates.dt.replace_time_zone(None).to_numpy(), zone
    if hasattr(dtype, "freq"):
        return series.dt.to_timestamp().to_numpy(), None
    if _NATIVE.match(str(dtype)):
        return series.to_numpy(), None
    values, places = distinct_values(series, name)
    zoned = {i: v for i, v in enumerate(values) if isinstance(v, datetime.datetime) and v.tzinfo}
    if not zoned:
        zone = None
    elif zone is None:
        first, *others = {str(date.tzinfo): date.tzinfo for date in zoned.values()}.values()
        zone = "UTC" if others else _zone_name(first, name)
    for i, date in zoned.items():
        values[i] = date.astimezone(ZoneInfo(str(zone))).replace(tzinfo=None)
    return np.fromiter(values, object)[places], zone
