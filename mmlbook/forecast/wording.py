"""Single values as text."""

import re
from math import isclose
from typing import Any

import numpy as np

#: A value has seven significant digits, but between these sizes it keeps all its whole digits.
_LARGE, _HUGE = 1e7, 1e15
#: A share that is further than this from 0 or 1 is never rounded to it.
_ROUNDING_ERROR = 1e-8
_NEARLY = {"0%": "under 1%", "100%": "over 99%"}


def json_value(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, and what JSON lacks, such as a date, as text."""
    if isinstance(value, (np.datetime64, np.timedelta64)):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, (float, int, str)) else str(value).removesuffix(" 00:00:00")


def as_text(value: object) -> str:
    """Return a user's value on one line."""
    if value is None:
        return "(missing)"
    value = json_value(value)
    if isinstance(value, float):
        return f"{value:.0f}" if _LARGE <= abs(value) < _HUGE else f"{value:.7g}"
    return re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", str(value))


def column_name(column: str) -> str:
    """Return a column's name, which for an array is only its number."""
    return f"column {column}" if column.isdigit() else as_text(column)


def assignment(column: str, value: object) -> str:
    """Return "column = value"."""
    return f"{column_name(column)} = {as_text(value)}"


def percent(share: float) -> str:
    """Return a share in whole percents, but never round it to none or to all."""
    text = f"{share:z.0%}"
    is_none_or_all = isclose(share, round(share), abs_tol=_ROUNDING_ERROR)
    return text if is_none_or_all else _NEARLY.get(text, text)
