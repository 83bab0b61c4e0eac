"""Long experiments that run through joblib and resume where they stopped."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend
from tqdm import tqdm

from mmlbook.evaluation._store import Row, Store, column_text, encode, plain_scalar

__all__ = ["Row", "run_experiment"]


def run_experiment(
    function: Callable[..., Row | list[Row]],
    tasks: Iterable[Mapping[str, Any]],
    path: str | os.PathLike[str] | None,
    *,
    settings: Mapping[str, Any] | None = None,
    retry: Callable[[Row], bool] | None = None,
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
    if not tasks:
        return []
    if any(task.keys() != tasks[0].keys() or "settings" in task for task in tasks):
        raise ValueError("Every task must have the same keys, and none may be called 'settings'.")
    store = Store(path, list(tasks[0]), settings or {})
    wanted = {store.key(task): task for task in tasks}
    if len(wanted) < len(tasks):
        raise ValueError("The same task is listed twice.")

    stored = store.rows(wanted)
    done = {store.key(row) for row in stored}
    if retry is not None:
        done -= {store.key(row) for row in stored if retry(row)}
    todo = [task for key, task in wanted.items() if key not in done]
    store.fold_journal(wanted)
    if todo:
        store.open_journal()
    name = None if path is None else Path(path).stem
    try:
        with tqdm(desc=name, total=len(tasks), initial=len(done), disable=not verbose) as bar:
            for rows in _finished(function, todo, n_jobs):
                store.add(rows)
                bar.update()
    finally:
        store.fold_journal(wanted)
    return store.rows(wanted)


def _finished(
    function: Callable[..., Any], tasks: list[Mapping[str, Any]], n_jobs: int | None
) -> Iterator[list[Row]]:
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


def _run_task(function: Callable[..., Any], task: Mapping[str, Any]) -> list[Row]:
    try:
        result = function(**task)
        results = result if isinstance(result, list) else [result]
        if not all(isinstance(row, Mapping) for row in results):
            raise TypeError(f"The function must return a dict or a list of dicts, not {result!r}.")
        return [_joined(task, row) for row in results]
    except Exception as error:
        error.add_note(f"Raised by the task {dict(task)}.")
        raise


def _joined(task: Mapping[str, Any], result: Mapping[Any, Any]) -> Row:
    """Return the task's items and then the result's, as built-in scalars."""
    row = {name: plain_scalar(value, name) for name, value in task.items()}
    taken = {"settings", *task}
    for name, value in result.items():
        value = plain_scalar(value, name)
        if name in task and (value == row[name] or encode(value) == encode(row[name])):
            continue
        if column_text(name) in taken:
            raise ValueError(f"The result {name!r} would overwrite a column of that name.")
        taken.add(column_text(name))
        row[name] = value
    return row
