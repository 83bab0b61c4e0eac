"""The CSV file in which an experiment keeps its finished tasks.

Its columns are the task's, then ``settings``, then what the function returned. Rows are handled
here as text, in which 1, 1.0, True and "1" differ and NaN equals itself.
"""

import csv
import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from mmlbook.core.files import replacing

Cells = dict[str, str]

_WORDS = {"": None, "True": True, "False": False}
_FORMULA_STARTS = tuple("=+-@\t\r\ufeff")  # The last would be read as a byte order mark.
REMEDY = "Give another path, or delete the file to start again."


def encode(value: Any, name: Any = "A name") -> str:
    """Turn a scalar into the text from which `decode` restores it, as a built-in type."""
    if isinstance(value, str):
        text = str.__str__(value)  # The value of an Enum's member.
        return text if decode(text) == text and not text.startswith(_FORMULA_STARTS) else "'" + text
    for plain, numpy in (bool, np.bool_), (int, np.integer), (float, np.floating):
        if isinstance(value, (plain, numpy)) and not isinstance(value, np.timedelta64):
            return repr(plain(value))
    if value is None:
        return ""
    raise TypeError(
        f"{name!r} must be a scalar (a number, boolean, string or None), "
        f"not a {type(value).__name__}."
    )


def decode(cell: str) -> Any:
    """Return the scalar that `encode` was given."""
    for number in (int, float):
        with suppress(ValueError):
            return number(cell)
    return _WORDS.get(cell, cell.removeprefix("'"))


def as_cells(row: Mapping[Any, Any]) -> Cells:
    """Encode a row's names and values."""
    return {encode(name): encode(value, name) for name, value in row.items()}


def columns_of(rows: Iterable[Cells]) -> list[str]:
    """Return every name that the rows have, in order of appearance."""
    return list(dict.fromkeys(name for row in rows for name in row))


def read_rows(path: Path, names: list[str]) -> list[Cells]:
    """Return a file's rows, less a task that was cut short.

    Its first columns must be `names`, in any order that leaves the last of them last.
    """
    text = path.read_bytes().decode("utf-8-sig", "surrogateescape") if path.exists() else ""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    records = csv.reader(io.StringIO(text, newline=""))
    header, *lines = list(filter(None, records)) or [names]
    n = len(names)
    first = header[:n]
    ends_alike = first[-1:] == names[-1:]
    if set(first) != set(names) or not ends_alike:
        raise ValueError(f"{path} does not hold tasks with the columns {names}. {REMEDY}")
    if lines and not text.endswith("\n"):  # The cut line may belong with those before it.
        lines.pop()
        lines = [line for line in lines if line[:n] != lines[-1][:n]]
    try:
        return [dict(zip(header, line, strict=True)) for line in lines]
    except ValueError:
        raise ValueError(f"{path} is damaged: a row does not match the header. {REMEDY}") from None


def _lines(rows: list[Cells], columns: list[str], header: bool = False) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, columns)
    if header:
        writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode(errors="surrogateescape")


def write_rows(path: Path, rows: list[Cells]) -> None:
    """Replace the file by these rows, in one step."""
    columns = columns_of(rows)
    with replacing(path) as file:
        file.write(_lines(rows, columns, header=True))


def append_rows(path: Path, rows: list[Cells], columns: list[str]) -> bool:
    """Add rows in one write, which a kill does not divide, if the file has just these columns."""
    header = _lines([], columns, header=True)
    with path.open("ab+") as file:
        file.seek(0)
        fits = file.read(len(header)) == header
        if fits:
            file.write(_lines(rows, columns))
    return fits
