"""Long experiments that run through joblib and resume where they stopped.

The results live in one CSV file: the task's columns, then ``settings``, then what the function
returned. While a run lasts, each finished task is one appended line of a journal beside that
file, so a task is stored whole or not at all. The journal is folded into the CSV file at the end.
"""

import csv
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from tqdm import tqdm

Row = dict[str, Any]
_Cells = dict[str, str]
_Key = tuple[str, ...]
_WORDS = {"": None, "True": True, "False": False}


def run_experiment(
    function: Callable[..., Row | list[Row]],
    tasks: Iterable[Mapping[str, Any]],
    path: str | os.PathLike[str] | None,
    *,
    settings: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> list[Row]:
    """Call ``function(**task)`` for each task that the file does not hold yet.

    A run that is interrupted, fails or is killed keeps every task that had finished, and the same
    call carries on from there.

    Parameters
    ----------
    function : callable
        Returns a dict of scalars (numbers, booleans, strings or None), or a list of such dicts.
    tasks : iterable of dict
        Dicts of scalars, all with the same keys.
    path : path or None
        The CSV file. Rows of other tasks in it are kept. None stores nothing. Text that would be
        read as a number or a formula is stored behind an apostrophe.
    settings : dict, optional
        Whatever else determines the results, as JSON can hold it. It is stored with every row,
        and a file made with other settings is refused.
    n_jobs : int, optional
        Workers of the active joblib backend; -1 means all.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    list of dict
        Each task's items joined with its results, in the order of `tasks`.

    Examples
    --------
    >>> run_experiment(lambda x: {"square": x * x}, [{"x": 2}, {"x": 3}], None)
    [{'x': 2, 'square': 4}, {'x': 3, 'square': 9}]
    """
    tasks = list(tasks)
    if not tasks:
        return []
    store = _Store(path, list(tasks[0]), settings or {})
    if any(task.keys() != tasks[0].keys() or "settings" in task for task in tasks):
        raise ValueError("Every task must have the same keys, and none may be called 'settings'.")
    wanted = {store.key(_encode_row(task)): task for task in tasks}
    if len(wanted) < len(tasks):
        raise ValueError("The same task is listed twice.")

    store.read()
    todo = [task for key, task in wanted.items() if key not in store.done]
    store.write(wanted)
    name = None if path is None else Path(path).stem
    try:
        with tqdm(desc=name, total=len(tasks), initial=len(tasks) - len(todo),
                  disable=not verbose) as bar:  # fmt: skip
            for rows in _finished(function, todo, n_jobs):
                store.add(rows)
                bar.update()
    finally:
        store.write(wanted)

    rows = [row for key in wanted for row in store.done.get(key, [])]
    columns = [name for name in _columns(rows) if name != "settings"]
    return [{name: _decode(row.get(name, "")) for name in columns} for row in rows]


def _finished(
    function: Callable[..., Any], tasks: list[Mapping[str, Any]], n_jobs: int | None
) -> Iterator[list[_Cells]]:
    """Yield each task's rows as soon as the backend hands them over."""
    if not tasks:
        return
    calls = [delayed(_run_task)(function, task) for task in tasks]
    if get_active_backend()[0].supports_return_generator:
        yield from Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(calls)
        return
    size = effective_n_jobs(n_jobs)
    with Parallel(n_jobs) as parallel:
        for start in range(0, len(calls), size):
            yield from parallel(calls[start : start + size])


def _run_task(function: Callable[..., Any], task: Mapping[str, Any]) -> list[_Cells]:
    try:
        result = function(**task)
    except Exception as error:
        error.add_note(f"Raised by the task {dict(task)}.")
        raise
    results = result if isinstance(result, list) else [result]
    if not all(isinstance(row, Mapping) for row in results):
        raise TypeError(f"The function must return a dict or a list of dicts, not {result!r}.")
    for row in results:
        for name, value in row.items():
            if name == "settings" or (name in task and value != task[name]):
                raise ValueError(f"The result {name!r} would overwrite a column of that name.")
    return [_encode_row({**task, **row, **task}) for row in results]


def _encode_row(row: Mapping[str, Any]) -> _Cells:
    """Turn scalars into the text from which `_decode` restores them exactly."""
    cells = {}
    for name, value in row.items():
        value = _plain(value) if isinstance(value, np.generic) else value
        if isinstance(value, str):
            safe = _decode(value) == value and value[0] not in "=+-@\t\r"
            cells[name] = value if safe else "'" + value
        elif value is None or isinstance(value, int | float):
            cells[name] = "" if value is None else repr(value)
        else:
            raise TypeError(f"{name!r} must be a scalar, not a {type(value).__name__}.")
    return cells


def _decode(cell: str) -> Any:
    if cell in _WORDS:
        return _WORDS[cell]
    for number in (int, float):
        with suppress(ValueError):
            return number(cell)
    return cell.removeprefix("'")


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"Settings must be what JSON can hold, not a {type(value).__name__}.")


def _columns(rows: Iterable[_Cells]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


class _Store:
    """The rows of the finished tasks, in memory and on disk."""

    def __init__(
        self, path: str | os.PathLike[str] | None, names: list[str], settings: Mapping[str, Any]
    ) -> None:
        self.path = None if path is None else Path(path)
        self.journal = Path(f"{path}.partial")
        self.names = names
        self.settings = json.dumps(dict(settings), sort_keys=True, default=_plain)
        self.done: dict[_Key, list[_Cells]] = {}

    def key(self, row: _Cells) -> _Key:
        return tuple(row[name] for name in self.names)

    def add(self, rows: list[_Cells]) -> None:
        if not rows:
            return
        head = {name: rows[0][name] for name in self.names} | {"settings": self.settings}
        rows = self.done[self.key(head)] = [head | row for row in rows]
        if self.path is not None:
            with self.journal.open("a", encoding="utf-8") as file:
                file.write(json.dumps(rows) + "\n")

    def read(self) -> None:
        if self.path is None:
            return
        stored: dict[_Key, list[_Cells]] = {}
        if self.path.exists():
            with self.path.open(newline="", encoding="utf-8") as file:
                reader = csv.DictReader(file)
                if reader.fieldnames:
                    self._checked(dict.fromkeys(reader.fieldnames, self.settings), self.path)
                for row in reader:
                    stored.setdefault(self.key(self._checked(row, self.path)), []).append(row)
        if self.journal.exists():
            # What follows the last newline was cut short by a kill.
            for line in self.journal.read_text(encoding="utf-8").split("\n")[:-1]:
                rows = json.loads(line)
                stored[self.key(self._checked(rows[0], self.journal))] = rows
        self.done = stored | self.done

    def write(self, order: Iterable[_Key]) -> None:
        """Fold the journal into the CSV file, which is replaced in one step."""
        if self.path is None:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if not self.journal.exists():
            return
        self.read()
        rows = [row for key in dict.fromkeys(order) | self.done for row in self.done.get(key, [])]
        if rows:
            draft = Path(f"{self.path}.new.partial")
            with draft.open("w", newline="", encoding="utf-8") as file:
                writer = csv.DictWriter(file, _columns(rows))
                writer.writeheader()
                writer.writerows(rows)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
        self.journal.unlink(missing_ok=True)

    def _checked(self, row: _Cells, path: Path) -> _Cells:
        remedy = "Give another path, or delete the file to start again."
        if "settings" not in row or set(takewhile("settings".__ne__, row)) != set(self.names):
            raise ValueError(f"{path} does not hold tasks with the keys {self.names}. {remedy}")
        if None in row or None in row.values():
            raise ValueError(f"{path} is damaged: a row does not match the header. {remedy}")
        if row["settings"] != self.settings:
            raise ValueError(
                f"{path} was made with the settings {row['settings']}, not {self.settings}. "
                + remedy
            )
        return row
