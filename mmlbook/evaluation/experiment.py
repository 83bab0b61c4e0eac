"""Long experiments that run through joblib and resume where they stopped."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from tqdm import tqdm

from mmlbook.evaluation import _store
from mmlbook.evaluation._store import REMEDY, Cells, as_cells, columns_of, decode

Row = dict[Any, Any]


def run_experiment(
    function: Callable[..., Row | list[Row]],
    tasks: Iterable[Mapping[str, Any]],
    path: str | os.PathLike[str] | None,
    *,
    settings: Mapping[str, Any] | None = None,
    retry: Callable[[Row], object] | None = None,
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
        Their keys are scalars too. An empty list leaves no row, so that task is run again.
    tasks : iterable of dict
        Dicts of scalars, all with the same keys.
    path : path or None
        The CSV file. Rows of other tasks in it are kept. None stores nothing. Text that would be
        read as a number or a formula is stored behind an apostrophe.
    settings : dict, optional
        Whatever else determines the results, as JSON can hold it. It is stored with every row,
        and a file made with other settings is refused.
    retry : callable, optional
        Is given each stored row, and says whether to run its task again. Use it if `function`
        records its failures as rows.
    n_jobs : int, optional
        Workers of the active joblib backend; -1 means all.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    list of dict
        Each task's items joined with its results, in the order of `tasks`. A row has None for
        the results that only other rows of the file have.

    Examples
    --------
    >>> from mmlbook.evaluation import run_experiment
    >>> run_experiment(lambda x: {"square": x * x}, [{"x": 2}, {"x": 3}], None)
    [{'x': 2, 'square': 4}, {'x': 3, 'square': 9}]
    """
    tasks = list(tasks)
    n_tasks = len(tasks)
    if not n_tasks:
        return []
    first = tasks[0]
    are_alike = all(task.keys() == first.keys() for task in tasks)
    if "settings" in first or not are_alike:
        raise ValueError("Every task must have the same keys, and none may be called 'settings'.")
    names = list(as_cells(first))
    stamp = json.dumps(dict(settings or {}), sort_keys=True, default=_as_list)
    file = None if path is None else Path(path).absolute()

    def key(row: Cells) -> tuple[str, ...]:
        return tuple(row[name] for name in names)

    def read(file: Path) -> dict[tuple[str, ...], list[Cells]]:
        found: dict[tuple[str, ...], list[Cells]] = {}
        for row in _store.read_rows(file, [*names, "settings"]):
            made_with = row["settings"]
            if made_with != stamp:
                raise ValueError(
                    f"{file} was made with the settings {made_with}, not {stamp}. {REMEDY}"
                )
            found.setdefault(key(row), []).append(row)
        return found

    def rewrite(file: Path) -> list[str]:
        """Write every row in the order of the tasks, with any that another run has added."""
        found = read(file) | added
        rows = [row for k in wanted | found for row in found.get(k, [])]
        _store.write_rows(file, rows)
        return columns_of(rows)

    wanted = {key(as_cells(task)): task for task in tasks}
    if len(wanted) < n_tasks:
        raise ValueError("The same task is listed twice.")
    stored = read(file) if file else {}
    done = wanted.keys() & stored
    if retry:
        done = {k for k in done if not any(map(retry, _decoded(stored[k])))}
    todo = [task for k, task in wanted.items() if k not in done]
    added: dict[tuple[str, ...], list[Cells]] = {}
    columns: list[str] = []
    if file and todo:  # Fail now, rather than after the first task, if it cannot be written.
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    finished = finished_tasks(function, todo, {"settings": stamp}, n_jobs)
    bar = tqdm(finished, file and file.stem, n_tasks, initial=len(done), disable=not verbose)
    for rows in filter(None, bar):
        task_key = key(rows[0])
        added[task_key] = rows
        appendable = task_key not in stored and set(columns).issuperset(columns_of(rows))
        if file and not (appendable and _store.append_rows(file, rows, columns)):
            columns = rewrite(file)
    if file and added:
        rewrite(file)
    stored |= added
    return _decoded([row for k in wanted for row in stored.get(k, [])])


def _as_list(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"Settings must be what JSON can hold, not a {type(value).__name__}.")
    return value.tolist()


def _decoded(rows: list[Cells]) -> list[Row]:
    columns = [name for name in columns_of(rows) if name != "settings"]
    return [{decode(name): decode(row.get(name, "")) for name in columns} for row in rows]


def finished_tasks(
    function: Callable[..., Any], tasks: list[Mapping[str, Any]], stamp: Cells, n_jobs: int | None
) -> Iterator[list[Cells]]:
    """Yield each task's rows, with the cells of `stamp`, as soon as the backend hands them over."""
    calls = [delayed(_run_task)(function, task, stamp) for task in tasks]
    if calls and get_active_backend()[0].supports_return_generator:
        yield from Parallel(n_jobs, return_as="generator_unordered", batch_size=1)(calls)
        return
    size = effective_n_jobs(n_jobs)
    for start in range(0, len(calls), size):
        yield from Parallel(n_jobs)(calls[start : start + size])


def _run_task(function: Callable[..., Any], task: Mapping[str, Any], stamp: Cells) -> list[Cells]:
    try:
        result = function(**task)
        results = result if isinstance(result, list) else [result]
        head = as_cells(task) | stamp
        return [_joined(head, row) for row in results]
    except Exception as error:
        error.add_note(f"Raised by the task {dict(task)}.")
        raise


def _joined(head: Cells, result: Any) -> Cells:
    """Return a task's cells, followed by those of one of its results."""
    if not isinstance(result, Mapping):
        raise TypeError(f"The function must return a dict or a list of dicts, not {result!r}.")
    row = dict(head)
    for name, cell in as_cells(result).items():
        kept = row.setdefault(name, cell)
        if kept != cell and decode(kept) != decode(cell):
            raise ValueError(f"The result {name!r} would overwrite a column of that name.")
    return row
