"""The file in which an experiment keeps its finished tasks.

It is a CSV file: the task's columns, then ``settings``, then what the function returned. While a
run lasts, each finished task is one appended line of a journal beside that file, so a task is
stored whole or not at all. The journal is folded into the CSV file at the end.

A header holds only text. So a row whose results have other names, such as the ranks 1 and 5,
lists those names in its ``settings`` cell, after the settings and a tab.
"""

import csv
import io
import json
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

Row = dict[Any, Any]
Key = tuple[str, ...]
_Cells = dict[str, str]

_WORDS = {"": None, "True": True, "False": False}
_FORMULA_STARTS = tuple("=+-@\t\r\ufeff")  # The last would be read as a byte order mark.
_REMEDY = "Give another path, or delete the file to start again."
_FIELD_LIMIT_LOCK = threading.Lock()


def column_text(name: Any) -> str:
    """Return ``str(name)``, but the value of a member of a string Enum."""
    return str.__str__(name) if isinstance(name, str) else str(name)


def plain_scalar(value: Any, name: Any) -> Any:
    """Return `value` as the built-in scalar that the file would give back."""
    if value is None:
        return None
    if isinstance(value, str):
        return column_text(value)
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, float | np.floating):
        return float(value)
    raise TypeError(
        f"{name!r} must be a scalar (a number, boolean, string or None), "
        f"not a {type(value).__name__}."
    )


def encode(value: Any) -> str:
    """Turn a built-in scalar into the text from which `_decode` restores it exactly."""
    if isinstance(value, str):
        safe = _decode(value) == value and not value.startswith(_FORMULA_STARTS)
        return value if safe else "'" + value
    return "" if value is None else repr(value)


def _decode(cell: str) -> Any:
    if cell in _WORDS:
        return _WORDS[cell]
    for number in (int, float):
        with suppress(ValueError):
            return number(cell)
    return cell.removeprefix("'")


def _escape_name(name: str) -> str:
    return "'" + name if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def _unescape_name(name: str) -> str:
    return name.removeprefix("'") if name.lstrip("'").startswith(_FORMULA_STARTS) else name


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"Settings must be what JSON can hold, not a {type(value).__name__}.")


def _columns(rows: Iterable[_Cells]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _read_csv(path: Path) -> list[list[str]]:
    """Return the lines of a CSV file, however long its cells are."""
    text = path.read_bytes().decode("utf-8-sig", errors="surrogatepass")
    with _FIELD_LIMIT_LOCK:  # The csv module has one limit for the whole process.
        limit = csv.field_size_limit(2**31 - 1)
        try:
            return [line for line in csv.reader(io.StringIO(text, newline="")) if line]
        finally:
            csv.field_size_limit(limit)


def _write_csv(path: Path, rows: list[_Cells]) -> None:
    """Replace a CSV file in one step, keeping its permissions and any link to it."""
    path = path.resolve()
    draft = Path(f"{path}.{os.getpid()}-{threading.get_ident()}.partial")
    columns = _columns(rows)
    try:
        with draft.open("w", newline="", encoding="utf-8", errors="surrogatepass") as file:
            if path.exists():
                shutil.copymode(path, draft)
            writer = csv.writer(file)
            writer.writerow(map(_escape_name, columns))
            writer.writerows([row.get(name, "") for name in columns] for row in rows)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class Store:
    """The rows of the finished tasks, in memory and, if there is a `path`, on disk."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        task_names: list[str],
        settings: Mapping[str, Any],
    ) -> None:
        self._path = None if path is None else Path(path).absolute()
        self._journal = Path(f"{self._path}.partial")
        self._task_names = task_names
        self._settings = json.dumps(dict(settings), sort_keys=True, default=_jsonable)
        self._names: dict[str, Any] = {}  # The results' names that are not text, by their text.
        self._added: dict[Key, list[_Cells]] = {}
        self._done = self._read()

    def key(self, task: Mapping[str, Any]) -> Key:
        """Return what tells a task from the others."""
        return tuple(encode(plain_scalar(task[name], name)) for name in self._task_names)

    def rows(self, keys: Iterable[Key]) -> list[Row]:
        """Return the rows of these tasks, with None where a row lacks a column."""
        rows = [row for key in keys for row in self._done.get(key, [])]
        for row in rows:
            others = json.loads(row["settings"].partition("\t")[2] or "[]")
            self._names |= {column_text(name): name for name in others}
        columns = [name for name in _columns(rows) if name != "settings"]
        return [
            {self._names.get(name, name): _decode(row.get(name, "")) for name in columns}
            for row in rows
        ]

    def add(self, rows: list[Row]) -> None:
        """Keep the rows of one finished task, in place of any that it had."""
        if not rows:
            return
        key = self.key(rows[0])
        cells = self._done[key] = self._added[key] = [self._cells(row) for row in rows]
        if self._path is not None:
            with self._journal.open("a", encoding="utf-8") as file:
                file.write(json.dumps(cells) + "\n")

    def open_journal(self) -> None:
        """Fail now, rather than after the first task, if the results cannot be written."""
        if self._path is not None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            private = self._path.exists() and not self._path.stat().st_mode & 0o077
            self._journal.touch(0o600 if private else 0o666)

    def fold_journal(self, order: Iterable[Key]) -> None:
        """Move the journal's rows into the CSV file, with the tasks of `order` first."""
        if self._path is None or not (self._added or self._journal.exists()):
            return
        self._done |= self._read() | self._added  # Another run may have stored tasks meanwhile.
        keys = dict.fromkeys(order) | self._done
        if rows := [row for key in keys for row in self._done.get(key, [])]:
            _write_csv(self._path, rows)
        self._journal.unlink(missing_ok=True)

    def _cells(self, row: Row) -> _Cells:
        others = [name for name in row if not isinstance(name, str)]
        self._names |= {column_text(name): name for name in others}
        settings = self._settings
        if others and self._path is not None:
            settings += "\t" + json.dumps([plain_scalar(name, name) for name in others])
        head = dict(zip(self._task_names, self.key(row))) | {"settings": settings}
        return head | {column_text(name): encode(value) for name, value in row.items()}

    def _read(self) -> dict[Key, list[_Cells]]:
        stored: dict[Key, list[_Cells]] = {}
        if self._path is None:
            return stored
        if self._path.exists():
            for row in self._csv_rows(self._path):
                stored.setdefault(self._checked_key(row, self._path), []).append(row)
        if self._journal.exists():
            # What follows the last newline was cut short by a kill.
            for line in self._journal.read_bytes().split(b"\n")[:-1]:
                with suppress(json.JSONDecodeError, UnicodeDecodeError):  # That task runs again.
                    rows = json.loads(line)
                    stored[self._checked_key(rows[0], self._journal)] = rows
        return stored

    def _csv_rows(self, path: Path) -> Iterator[_Cells]:
        try:
            lines = _read_csv(path)
        except UnicodeDecodeError:
            raise ValueError(f"{path} is not a CSV file in UTF-8. {_REMEDY}") from None
        if not lines:
            return
        header = [_unescape_name(name) for name in lines[0]]
        self._checked_key(dict.fromkeys(header, self._settings), path)
        for line in lines[1:]:
            if len(line) != len(header):
                raise ValueError(f"{path} is damaged: a row does not match the header. {_REMEDY}")
            row: _Cells = {}
            for name, cell in zip(header, line):
                row[name] = row.get(name) or cell  # Of two columns with one name, the filled one.
            yield row

    def _checked_key(self, row: _Cells, path: Path) -> Key:
        names = self._task_names
        if "settings" not in row or set(takewhile("settings".__ne__, row)) != set(names):
            raise ValueError(f"{path} does not hold tasks with the keys {names}. {_REMEDY}")
        settings = row["settings"].partition("\t")[0]
        if settings != self._settings:
            raise ValueError(
                f"{path} was made with the settings {settings}, not {self._settings}. {_REMEDY}"
            )
        return tuple(row[name] for name in names)
