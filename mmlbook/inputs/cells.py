"""Reading a raw table into one array of *cells*, with a column for each of the user's.

A cell is a number, the code of a category, the seconds of a date, a time of day or a duration, the
logarithm of a text's length, or NaN for a gap. The components of each free text follow, at the
right. A column's dtype decides its kind. Nothing is parsed.
"""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils.validation import validate_data

from ..kernels.types import Array
from .categories import (
    key_of,
)
from .columns import LEFT_OUT, Column, UnparsedText
from .labels import read_weights
from .reading import read_table
from .series import batch_as_table
from .warning import warn


def split_columns(model: Any, X: Any) -> list[Any]:
    """Return the series of `X` for each of the model's columns; None for an unused one it lacks."""
    X = batch_as_table(X)
    if not nw.dependencies.is_into_dataframe(X):
        X = np.array(X, dtype=object)
        if X.ndim != 2:
            raise ValueError("X must be a table. For one row, pass pandas.DataFrame([row]).")
        validate_data(model, X, reset=False, skip_check_array=True)
        return list(X.T)
    names = nw.from_native(X, eager_only=True).columns
    own = [column.name for column in model._columns]
    known, present = set(own), set(names)
    has_only_places = own == list(range(len(own)))
    if has_only_places and known != present:
        validate_data(model, X, reset=False, skip_check_array=True)
        return [X[name] for name in names]
    # A column is found by its name, or else by another spelling of that.
    respelt = {key_of(name): name for name in names if name not in known}
    series: list[Any] = []
    missing = []
    for column in model._columns:
        name = column.name
        if name not in present:
            name = respelt.get(key_of(name), name)
        if name in present:
            series.append(X[name])
        elif column.kind in LEFT_OUT:
            series.append(None)
        else:
            missing.append(name)
    if missing:
        raise ValueError(
            f"X lacks the columns {missing}; its first are {names[:3]}. If it is from a file, "
            "check the separator and the header's row. For values that are unknown, pass NaN."
        )
    return series


def _learn_columns(
    columns: list[Column], series: list[Any], first: bool, counts: Any
) -> list[Column]:
    """Return the columns after learning their series. Name at once all that need parsing."""
    learned, problems, remedies = [], [], set()
    for old, values in zip(columns, series):
        try:
            column = old if values is None else old.learn(values, counts)
        except UnparsedText as error:
            problem, remedy = error.args
            problems.append(problem)
            remedies.add(remedy)
            continue
        if column.kind in LEFT_OUT and (first or column.kind != old.kind):
            warn(f"Column {column.name!r} is left out: {LEFT_OUT[column.kind]}.")
        if column.kind == "text" and old.kind == "empty" and not first:
            column = Column(old.name, "identifier")  # Cells keep their width until a new map.
        learned.append(column)
    if problems:
        otherwise = "If a column holds categories, give it the dtype 'category'."
        raise ValueError(" ".join([*problems, *sorted(remedies), otherwise]))
    return learned


def stack_cells(read: Iterable[tuple[Any, Any]], n_rows: int) -> Array:
    """Put the cells that each column has `read` side by side, and then all their components."""
    own, components = zip(*read)
    columns = [*own, *chain(*components)]
    is_single = all(getattr(values, "dtype", None) == np.float32 for values in columns)
    cells = np.empty((n_rows, len(columns)), np.float32 if is_single else float)
    for place, values in enumerate(columns):
        cells[:, place] = values
    return cells


def read_cells(model: Any, X: Any, *, learn: bool = False, counts: Any = None) -> Array:
    """Return the cells of `X`. With `learn`, set or extend the model's `_columns` first.

    A row stands for `counts` rows, so a table with one row for each category has no identifiers.
    """
    columns = getattr(model, "_columns", ())
    first = not columns
    X = batch_as_table(X)
    is_frame = nw.dependencies.is_into_dataframe(X)
    kinds = {column.kind for column in columns}
    if is_frame or kinds - {"number", "empty"}:
        if first:
            _name_columns(model, nw.from_native(X, eager_only=True).columns)
        series, n_rows = split_columns(model, X), len(X)
        if not n_rows or not series:
            raise ValueError("X is empty: at least one row and one column are needed.")
        if learn:
            counts = read_weights(counts, n_rows, "counts")
            model._columns = _learn_columns(model._columns, series, first, counts)
        cells = stack_cells(map(Column.read, model._columns, series), n_rows)
    else:
        cells = read_table(X)
        validate_data(model, cells, reset=first, skip_check_array=True)
        if first:
            model._columns = [Column(name, "number") for name in range(model.n_features_in_)]
    if (is_infinite := np.isinf(cells)).any():
        row, place = np.argwhere(is_infinite)[0]
        raise ValueError(
            f"Column {model._columns[place].name!r} contains infinity, first in row {row}. "
            "If the value is unknown, mark it as NaN."
        )
    return cells


def _name_columns(model: Any, names: list[Any]) -> None:
    model._columns = [Column(name) for name in names]
    model.n_features_in_ = len(names)
    if all(isinstance(name, str) for name in names):
        model.feature_names_in_ = np.array(names, object)
