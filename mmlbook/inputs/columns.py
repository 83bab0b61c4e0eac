"""One column of a raw table: its kind, its categories, and how its values become `cells`."""

import datetime
import re
from dataclasses import replace
from itertools import filterfalse
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np

from ..kernels.types import Array
from .categories import (
    FEWEST_ROWS,
    REMEDIES,
    count_spellings,
    extend_levels,
    find_unparsed,
    is_gap,
    key_of,
    least_numeric,
    spelling_of,
)
from .free_text import TextEmbedding
from .parts import cached, part
from .series import distinct_values, dtype_of, kind_of_type, kinds_of, to_local
from .warning import warn

#: A column of identifiers or of free text has at least this many distinct values.
FEWEST_IDENTIFIERS = 20
#: Of identifiers, at least this share are distinct.
_UNIQUE_SHARE = 0.9
#: The kinds of column that are not used, and why.
LEFT_OUT = {"identifier": "its values are nearly unique, as names are", "empty": "it is empty"}
_DTYPES = {"number": "f8", "date": "M8[us]", "time": "M8[us]", "duration": "m8[us]"}
_EPOCH = datetime.datetime(1970, 1, 1)


class UnparsedText(ValueError):
    """Its arguments say which column holds numbers or dates as text, and how to convert it."""


def _kind(values: Array) -> str:
    """Return "number", "category", "date", "time", "duration" or "text"; "empty" for all gaps."""
    if values.dtype != object:
        scalar: Any = values.dtype.type
        return kind_of_type(scalar) if np.count_nonzero(values == values) else "empty"
    kind, *others = kinds_of(filterfalse(is_gap, set(values))) or {"empty"}
    return "text" if others else kind


def _for_numpy(value: Any) -> Any:
    """Return None for a gap, the start of a period, and a time of day as a date."""
    if isinstance(value, datetime.time):
        return datetime.datetime.combine(_EPOCH, value, None)
    return None if is_gap(value) else getattr(value, "start_time", value)


def to_strings(series: Any, name: Any) -> Array:
    """Return each value of a column as text, or None for a gap."""
    values, places = distinct_values(series, name)
    return np.array([None if is_gap(value) else str(value) for value in values], object)[places]


def _look_up(value: Any, codes: dict[str, float]) -> float:
    """Return the code of a value's spelling, or else of its key; -1 if it was never seen."""
    spelling = spelling_of(value)
    return codes.get(spelling if spelling in codes else key_of(value), -1)


@part("column")
class Column:
    """How one of the user's columns is read."""

    name: Any
    #: "number", "category", "date", "time" (of day), "duration" or "text". An "identifier" or
    #: "empty" one is not used.
    kind: str = "empty"
    #: The categories, in their commonest spelling. None stands for one that was removed as rare.
    levels: tuple[Any, ...] = ()
    #: The time zone whose clocks a date is read on.
    zone: str | None = None
    #: Whether the user gave it a categorical dtype.
    declared: bool = False
    #: The components of free text.
    embedding: TextEmbedding | None = None

    def __str__(self) -> str:
        described = {
            "identifier": "left out: identifiers",
            "empty": "left out: empty",
            "category": f"{len(self.levels)} categories",
            "time": "time of day",
            "text": "free text",
        }
        return described.get(self.kind, self.kind)

    def learn(self, series: Any, counts: Any = 1) -> Self:
        """Return the column with its kind decided, and with any new categories."""
        if self.kind == "category":
            spellings = count_spellings(*distinct_values(series, self.name))
            return replace(self, levels=extend_levels(self.levels, spellings, self.declared))
        if self.kind != "empty":
            return self
        values, zone = to_local(series, self.name, None)
        kind = _kind(values)
        if kind == "empty":
            return self
        declared = bool(re.match("(?i)categor|enum|dict", str(dtype_of(series))))
        if declared or kind in ("category", "text"):
            column = replace(self, declared=declared)
            return column.learn_labels(series, counts, refuse_unparsed=not declared)
        return replace(self, kind=kind, zone=zone)

    def learn_labels(self, series: Any, counts: Any, refuse_unparsed: bool = False) -> Self:
        """Return the column as categories, free text or identifiers, judged by `series` alone.

        Each value stands for so many rows as `counts` says.
        """
        values, places = distinct_values(series, self.name)
        repeats = np.clip(counts, 1, FEWEST_ROWS).astype(np.int64)
        spellings = count_spellings(values, places.repeat(repeats))
        totals = {key: sum(rows.values()) for key, rows in spellings.items()}
        if refuse_unparsed and (unparsed := find_unparsed(totals)):
            kind, examples = unparsed
            problem = f"Column {self.name!r} is text, but mostly {kind}, such as {examples}."
            raise UnparsedText(problem, REMEDIES[kind])
        sizes = list(totals.values())
        n_distinct = len(sizes)
        if n_distinct >= FEWEST_IDENTIFIERS and np.median(sizes) < FEWEST_ROWS:
            is_unique = n_distinct >= _UNIQUE_SHARE * sum(sizes)
            texts = [min(map(str, rows)).strip() for rows in spellings.values()]
            embedding = TextEmbedding.fit(texts) if is_unique or not self.declared else None
            if embedding or is_unique:
                kind = "text" if embedding else "identifier"
                return replace(self, kind=kind, levels=(), embedding=embedding)
        levels = extend_levels((), spellings, self.declared)
        return replace(self, kind="category", levels=levels, embedding=None)

    def read(self, series: Any) -> tuple[Any, Any]:
        """Return the cells of this column, and the components of its free text, one row each.

        A category that was never seen is a gap.
        """
        if self.kind in LEFT_OUT:
            return np.nan, ()
        if self.kind == "category":
            return self._read_categories(series), ()
        if self.embedding:
            texts = to_strings(series, self.name)
            lengths = [len(text) if text else np.nan for text in texts]
            return np.log(lengths), self.embedding.transform(texts).T
        return self._read_numbers(series), ()

    def _read_numbers(self, series: Any) -> Any:
        """Return numbers as they are, and dates, times and durations in seconds."""
        values, zone = to_local(series, self.name, self.zone)
        kind = _kind(values)
        if kind == "empty":
            return np.nan
        self._check_like_training(values, kind, zone)
        dtype = _DTYPES[self.kind]
        if values.dtype == object:
            values = np.array([_for_numpy(value) for value in values], dtype)
        if self.kind == "number":
            return values
        return (values.astype(dtype) - np.zeros((), dtype)) / np.timedelta64(1, "s")

    def _check_like_training(self, values: Array, kind: str, zone: str | None) -> None:
        if kind != self.kind and (kind, self.kind) != ("category", "number"):
            example = least_numeric(filterfalse(is_gap, values))
            raise ValueError(
                f"Column {self.name!r} held {self.kind}s in fit, and now holds {kind} values, such "
                f"as {example!r}. Convert it as the training table was: nothing is parsed."
            )
        if zone != self.zone:
            raise ValueError(
                f"Column {self.name!r} had {'a' if self.zone else 'no'} time zone in fit, and now "
                f"has {'one' if zone else 'none'}. Make them agree, as with Series.dt.tz_localize."
            )

    def _code_table(self) -> dict[str, float]:
        """Return the code for each key and each exact spelling, and NaN for a gap."""
        table: dict[str, float] = {}
        for code, level in enumerate(self.levels):
            table.setdefault(key_of(level), code)
            table[spelling_of(level)] = code
        return table | {"": np.nan}

    def _read_categories(self, series: Any) -> Array:
        values, places = distinct_values(series, self.name)
        table = cached(self, "codes", self._code_table)
        codes = [table[value] if value in table else _look_up(value, table) for value in values]
        cells = np.array(codes)[places]
        if -1 not in codes:
            return cells
        is_new = cells < 0
        if is_new.sum() > (cells >= 0).sum():
            known = [level for level in self.levels if level is not None]
            warn(
                f"Most of column {self.name!r} is new, as {values[codes.index(-1)]!r} is, and is "
                f"read as gaps. Its categories in fit were such as {known[:3]}."
            )
        return np.where(is_new, np.nan, cells)

    def show(self, cell: float) -> Any:
        """Return the value that a cell stands for, or None for a gap."""
        if self.kind in ("identifier", "text"):
            return "(not kept)"
        if np.isnan(cell):
            return None
        if self.kind == "category":
            return self.levels[int(cell)]
        if self.kind == "number":
            return cell
        span = datetime.timedelta(seconds=cell)
        if self.kind == "duration":
            return span
        date = _EPOCH.replace(tzinfo=ZoneInfo(self.zone) if self.zone else None) + span
        return date.time() if self.kind == "time" else date
