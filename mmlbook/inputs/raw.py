"""The values that cells do not hold: identifiers, free text, and a query as the user gave it."""

from typing import Any

import numpy as np

from ..kernels.types import Array
from .categories import is_gap
from .cells import split_columns, stack_cells
from .columns import FEWEST_IDENTIFIERS, Column, to_strings
from .series import to_objects

#: By the place of a column of identifiers or free text, a string or None for each row.
Texts = dict[int, Array]


def _text_places(columns: list[Column]) -> list[int]:
    return [place for place, column in enumerate(columns) if column.kind in ("identifier", "text")]


def read_texts(model: Any, X: Any) -> Texts:
    """Return the identifiers and the free text of `X`, whose cells the model has read."""
    places = _text_places(model._columns)
    series = split_columns(model, X) if places else []
    return {c: to_strings(series[c], c) for c in places if series[c] is not None}


def join_texts(first: Texts, n_first: int, second: Texts, n_second: int) -> Texts:
    """Return the texts of one table's rows and then another's. A column that one lacks has gaps."""
    joined = {}
    for place in first | second:
        above = first.get(place, [None] * n_first)
        below = second.get(place, [None] * n_second)
        joined[place] = np.concatenate([above, below])
    return joined


def given_values(model: Any, X: Any) -> list[list[Any]]:
    """Return each row of `X` as given, in the order of the model's columns; None for gaps."""
    series = split_columns(model, X)
    values = [[None] * len(X) if each is None else to_objects(each) for each in series]
    return [[None if is_gap(value) else value for value in row] for row in zip(*values)]


def reconsider(
    columns: list[Column], cells: Array, texts: Texts, counts: Any = 1
) -> tuple[list[Column], Array, Texts]:
    """Decide again, from all rows so far, which columns are identifiers, free text or categories.

    In a first small batch, products look like identifiers, and names like categories. The codes and
    the width of the cells may change, so a new map must follow.
    """
    labels = dict(texts)
    for place, column in enumerate(columns):
        if len(column.levels) >= FEWEST_IDENTIFIERS:
            codes = np.nan_to_num(cells[:, place], nan=-1).astype(np.int64)
            labels[place] = np.array([*column.levels, None], object)[codes]
    if not labels:
        return columns, cells, texts
    columns = list(columns)
    read: list[tuple[Any, Any]] = [(values, ()) for values in cells.T[: len(columns)]]
    for place, values in labels.items():
        column = columns[place] = columns[place].learn_labels(values, counts)
        read[place] = column.read(values)
    texts = {c: to_strings(labels[c], c) for c in _text_places(columns) if c in labels}
    return columns, stack_cells(read, len(cells)), texts
