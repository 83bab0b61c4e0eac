"""Reading a raw table into one array of *cells*, with a column for each of the user's.

A cell is a number, the code of a category, the seconds of a date or a duration, or NaN for a gap.
A column's dtype decides its kind. Nothing is parsed.
"""

import datetime
import re
import unicodedata
from collections import Counter
from dataclasses import replace
from numbers import Number
from typing import Any, Self
from zoneinfo import ZoneInfo, available_timezones

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import validate_data

from ..kernels.types import Array
from .parts import cached, part
from .reading import read_table
from .warning import warn

_NUMBER = r"[-+(]?[$€£]? ?[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?[%$€£)]?"
_DATE = r"(\d{1,4}[-/. ]+(\d\d?|[a-z]{3,9})|[a-z]{3,9}\.? \d\d?),?[-/. ]+\d{2,4}.*|\d\d?:\d\d.*"
_KINDS = dict.fromkeys("fiu", "number") | {"b": "category", "M": "date", "m": "duration"}
_TYPES = [
    (bool | np.bool_, "category"),
    (datetime.timedelta | np.timedelta64, "duration"),
    (datetime.date | np.datetime64, "date"),
    (Number, "number"),
    (object, "text"),
]


def key_of(value: Any) -> str:
    """Return what all spellings of a category share, or "" for a gap."""
    if value is None or type(value).__name__ in ("NAType", "NaTType") or value != value:
        return ""
    if isinstance(value, float | np.floating):
        value = int(value) if value.is_integer() else np.float32(value)
    text = " ".join(unicodedata.normalize("NFKC", str(value)).casefold().split())
    code = re.fullmatch(r"0*(\d+)(\.0+)?", text)  # Files spell one code as 7, 007 and 7.0.
    return code[1] if code else {"true": "1", "false": "0"}.get(text, text)


def _dtype(series: Any) -> Any:
    dtype = series.dtype if hasattr(series, "dtype") else series.type
    return getattr(dtype, "pyarrow_dtype", dtype)


def _kind(values: Array) -> str:
    """Return "number", "category", "date", "duration" or "text"; "empty" if all are gaps."""
    if values.dtype.kind in _KINDS:
        return _KINDS[values.dtype.kind] if (values == values).any() else "empty"
    types = {type(value) for value in set(values.tolist()) if key_of(value)}
    kinds = {next(kind for base, kind in _TYPES if issubclass(own, base)) for own in types}
    return "text" if len(kinds) > 1 else kinds.pop() if kinds else "empty"


@part("column")
class Column:
    """How one of the user's columns is read."""

    name: Any
    #: "number", "category", "date" or "duration". An "identifier" or "empty" one is not used.
    kind: str = "empty"
    #: The categories, as first spelt.
    levels: tuple[Any, ...] = ()
    #: The time zone whose clocks a date is read on.
    zone: str | None = None

    def __str__(self) -> str:
        unused = {"identifier": "left out: identifiers", "empty": "left out: empty"}
        return (unused | {"category": f"{len(self.levels)} categories"}).get(self.kind, self.kind)

    def _values(self, series: Any) -> tuple[Array, str | None]:
        """Return a column of any library in NumPy, and its time zone."""
        dtype = _dtype(series)
        if zone := getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None):
            zone = self.zone or (str(zone) if str(zone) in available_timezones() else "UTC")
            dates = nw.from_native(series, series_only=True).dt.convert_time_zone(zone)
            return dates.dt.replace_time_zone(None).to_numpy(), zone
        if hasattr(dtype, "index_type"):  # NumPy would fill the gaps in Arrow's categories.
            return np.array(nw.from_native(series, series_only=True).to_list(), object), None
        values = series if isinstance(series, np.ndarray) else series.to_numpy()
        types = set(map(type, values)) if values.dtype == object else set()
        if values.ndim > 1 or types & {list, dict, set, np.ndarray}:
            raise ValueError(f"Column {self.name!r} holds lists. Give each item a column.")
        if types - {str} and any(getattr(value, "tzinfo", None) for value in values):
            zone = ZoneInfo(self.zone or "UTC")
            local = [v.astimezone(zone).replace(tzinfo=None) if key_of(v) else None for v in values]
            return np.array(local), zone.key
        return values, None

    def learn(self, series: Any) -> Self:
        """Return the column with its kind decided, and with any new categories."""
        if self.kind not in ("empty", "category"):
            return self
        values, zone = self._values(series)
        declared = self.levels or re.match("(?i)categor|enum|dict", str(_dtype(series)))
        if (kind := _kind(values)) == "empty":
            return self
        kind = "category" if declared else kind
        if kind not in ("category", "text"):
            return replace(self, kind=kind, zone=zone)
        spelt: dict[str, Any] = {}
        counts: Counter[str] = Counter()
        for value, count in Counter(values.tolist()).items():
            if key := key_of(value):
                spelt.setdefault(key, value if isinstance(value, int | float) else str(value))
                counts[key] += count
        if kind == "text":
            self._refuse_unparsed(counts)
        if not self.levels and len(counts) >= max(20, 0.9 * counts.total()):
            warn(f"Column {self.name!r} is left out: its values are nearly unique, as names are.")
            return replace(self, kind="identifier")
        new = sorted(spelt.keys() - self._codes.keys())
        return replace(self, kind="category", levels=(*self.levels, *map(spelt.get, new)))

    def _refuse_unparsed(self, counts: Counter[str]) -> None:
        """Refuse text that is mostly numbers or dates. A few that recur are sound categories."""
        if len(counts) <= min(12, counts.total() / 5):
            return
        number = _NUMBER + (r" ?[a-z°²]{0,3}" if len(counts) > 20 else "")  # With a unit.
        for what, pattern, remedy in ("dates", _DATE, "datetime"), ("numbers", number, "numeric"):
            alike = [key for key in counts if re.fullmatch(pattern, key)]
            if 2 * sum(counts[key] for key in alike) > counts.total():
                example, odd = max(alike, key=len), sorted(counts.keys() - alike)[:3]
                raise ValueError(
                    f"Column {self.name!r} is text, but mostly {what}, such as {example!r}"
                    f"{f', beside {odd}' if odd else ''}. Convert it, as with pandas.to_{remedy}, "
                    "or if these are categories, give it the dtype 'category'."
                )

    @property
    def _codes(self) -> dict[str, int]:
        return cached(self, "codes", lambda: {key_of(v): i for i, v in enumerate(self.levels)})

    def read(self, series: Any) -> Any:
        """Return the cells of this column. A category that was never seen is a gap."""
        values, zone = self._values(series)
        if self.kind == "category":
            return self._read_categories(values.tolist())
        if (kind := _kind(values)) == "empty":
            return np.nan
        if kind != self.kind and (kind, self.kind) != ("category", "number"):
            odd = min(filter(key_of, values), key=lambda v: bool(re.fullmatch(r"[-\d.]+", str(v))))
            raise ValueError(
                f"Column {self.name!r} held {self.kind}s in fit, and now holds {kind} values, such "
                f"as {str(odd)!r}. Convert it as the training table was: nothing is parsed."
            )
        if zone != self.zone:
            raise ValueError(
                f"Column {self.name!r} had {'a' if self.zone else 'no'} time zone in fit, and now "
                f"has {'one' if zone else 'none'}. Make them agree, as with Series.dt.tz_localize."
            )
        if values.dtype == object:
            values = np.array([value if key_of(value) else None for value in values])
        if self.kind == "number":
            return values.astype(float) if values.dtype == object else values
        clock = "M8[us]" if kind == "date" else "m8[us]"
        return (values.astype(clock) - np.zeros((), clock)) / np.timedelta64(1, "s")

    def _read_categories(self, values: list[Any]) -> list[float]:
        counts, known = Counter(values), self._codes
        keys = {value: key for value in counts if (key := key_of(value))}
        new = [value for value, key in keys.items() if key not in known]
        if 2 * sum(counts[value] for value in new) > sum(counts[value] for value in keys):
            warn(
                f"Most of column {self.name!r} is new, as {new[0]!r} is, and is read as gaps. "
                f"Its categories in fit were such as {list(self.levels[:3])}."
            )
        codes = {value: known.get(key, np.nan) for value, key in keys.items()}
        return [codes.get(value, np.nan) for value in values]

    def show(self, cell: float) -> Any:
        """Return the value that a cell stands for, or None for a gap."""
        if np.isnan(cell):
            return "(not kept)" if self.kind == "identifier" else None
        if self.kind in ("date", "duration"):
            span = datetime.timedelta(seconds=cell)
            epoch = datetime.datetime(1970, 1, 1, tzinfo=ZoneInfo(self.zone) if self.zone else None)
            return span if self.kind == "duration" else epoch + span
        return self.levels[int(cell)] if self.kind == "category" else cell


def _series_by_name(X: Any, columns: list[Column], names: list[Any]) -> list[Any]:
    """Return the frame's series for each column, or None for an unused one that it lacks."""
    exact, own = set(names), {column.name for column in columns}
    spelt = {key_of(name): name for name in names if name not in own}
    found = [c.name if c.name in exact else spelt.get(key_of(c.name)) for c in columns]
    lacking = [c for c, name in zip(columns, found) if name is None]
    if missing := [c.name for c in lacking if c.kind not in ("identifier", "empty")]:
        raise ValueError(
            f"X lacks the columns {missing}; its first are {names[:3]}. If it is from a file, "
            "check the separator and the header's row. For values that are unknown, pass NaN."
        )
    return [None if name is None else X[name] for name in found]


def read_cells(model: Any, X: Any, *, learn: bool = False) -> Array:
    """Return the cells of `X`. With `learn`, set or extend the model's `_columns` first."""
    first = not hasattr(model, "_columns")
    if nw.dependencies.is_into_dataframe(X):
        names = list(nw.from_native(X, eager_only=True).columns)
        if first:
            model._columns, model.n_features_in_ = [Column(name) for name in names], len(names)
            if all(isinstance(name, str) for name in names):
                model.feature_names_in_ = np.array(names, object)
        own = [column.name for column in model._columns]
        if own == list(range(len(own))) and set(own) != set(names):  # Only places are known.
            validate_data(model, X, reset=False, skip_check_array=True)
            series = [X[name] for name in names]
        else:
            series = _series_by_name(X, model._columns, names)
    elif not first and any(column.kind not in ("number", "empty") for column in model._columns):
        if (X := np.array(X, dtype=object)).ndim != 2:
            raise ValueError("X must be a table. For one row, pass pandas.DataFrame([row]).")
        validate_data(model, X, reset=False, skip_check_array=True)
        series = list(X.T)
    else:
        cells = read_table(X)
        validate_data(model, cells, reset=first, skip_check_array=True)
        if first:
            model._columns = [Column(name, "number") for name in range(cells.shape[1])]
        return _finite(cells, model._columns)
    if not len(X) or not series:
        raise ValueError("X is empty: at least one row and one column are needed.")
    if learn:
        pairs = zip(model._columns, series)
        model._columns = [c if values is None else c.learn(values) for c, values in pairs]
    read = [
        np.nan if column.kind in ("identifier", "empty") else column.read(values)
        for column, values in zip(model._columns, series)
    ]
    narrow = all(getattr(values, "dtype", None) == np.float32 for values in read)
    cells = np.empty((len(X), len(read)), np.float32 if narrow else float)
    for place, values in enumerate(read):
        cells[:, place] = values
    return _finite(cells, model._columns)


def _finite(cells: Array, columns: list[Column]) -> Array:
    if np.isinf([np.fmin.reduce(cells, None), np.fmax.reduce(cells, None)]).any():
        row, place = np.argwhere(np.isinf(cells))[0]
        raise ValueError(
            f"Column {columns[place].name!r} contains infinity, first in row {row}. "
            "If the value is unknown, mark it as NaN."
        )
    return cells
