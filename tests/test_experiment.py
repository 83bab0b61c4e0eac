import csv
import subprocess
import sys
import time

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from joblib import parallel_config

from mmlbook.evaluation import run_experiment

TASKS = [{"x": x} for x in range(6)]


def powers(x):
    return [{"power": p, "value": np.float64(x) ** p} for p in (1, 2)]


def never(**task):
    raise AssertionError(f"{task} was run again")


EXPECTED = [{"x": x, "power": p, "value": x**p} for x in range(6) for p in (1, 2)]


@pytest.mark.parametrize("backend", ["sequential", "threading", "multiprocessing"])
def test_rows_come_in_task_order_and_are_not_computed_twice(tmp_path, backend):
    path = tmp_path / "new" / "results.csv"
    with parallel_config(backend=backend):
        assert run_experiment(powers, TASKS[3:], path, n_jobs=2) == EXPECTED[6:]
        assert run_experiment(powers, TASKS[:4], path, n_jobs=2) == EXPECTED[:8]
    before = path.read_bytes()
    assert run_experiment(never, TASKS, path) == EXPECTED
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@given(st.none() | st.booleans() | st.integers() | st.floats() | st.text())
@example("007")
@example("nan")
@example("")
@example("'True")
@example("=1+1")
@example('a,"b"\r\nc\rd')
@example("a\rb")
def test_any_scalar_survives_the_file(tmp_path_factory, value):
    path = tmp_path_factory.mktemp("scalars") / "results.csv"
    for function in (lambda x: {"same": x}, never):
        rows = run_experiment(function, [{"x": value}], path)
        assert repr(rows) == repr([{"x": value, "same": value}])


def test_text_is_no_formula_in_a_spreadsheet(tmp_path):
    run_experiment(lambda: {"name": "=1+1", "score": -1}, [{}], tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    assert (row["name"], row["score"]) == ("'=1+1", "-1")


def test_other_settings_other_keys_and_other_files_are_refused(tmp_path):
    path = tmp_path / "results.csv"
    run_experiment(powers, TASKS[:2], path, settings={"a": (1, 2), "b": np.int64(3)})
    same = {"b": 3, "a": [1, 2]}
    assert run_experiment(never, TASKS[:2], path, settings=same) == EXPECTED[:4]
    before = path.read_text()
    with pytest.raises(ValueError, match='results.csv was made with .*"b": 3.*"b": 4'):
        run_experiment(never, TASKS, path, settings={"a": (1, 2), "b": 4})
    with pytest.raises(ValueError, match="results.csv does not hold tasks"):
        run_experiment(never, [{"x": 0, "power": 1}], path, settings=same)
    assert path.read_text() == before
    path.write_text(before + "5\n")
    with pytest.raises(ValueError, match="results.csv is damaged"):
        run_experiment(never, TASKS, path, settings=same)
    path.write_text("a shopping list\n")
    with pytest.raises(ValueError, match="results.csv does not hold tasks"):
        run_experiment(never, TASKS, path)


@pytest.mark.parametrize(
    ("function", "tasks", "message"),
    [
        (powers, [{"x": 1}, {"x": 1}], "twice"),
        (powers, [{"x": 1}, {"y": 1}], "same keys"),
        (powers, [{"x": [1]}], "'x' must be a scalar"),
        (lambda x: x, TASKS, "must return a dict"),
        (lambda x: {"x": x + 1}, TASKS, "overwrite"),
    ],
)
def test_mistakes_are_named(function, tasks, message):
    with pytest.raises((ValueError, TypeError), match=message):
        run_experiment(function, tasks, None)


def test_a_failure_keeps_the_finished_tasks(tmp_path):
    with pytest.raises(AssertionError, match="task {'x': 3}"):
        run_experiment(lambda x: powers(x) if x < 3 else never(), TASKS, tmp_path / "a.csv")
    assert run_experiment(never, TASKS[:3], tmp_path / "a.csv") == EXPECTED[:6]


def test_a_killed_run_resumes_without_losing_or_doubling_a_row(tmp_path):
    script = """
import pathlib, time
from mmlbook.evaluation import run_experiment
def powers(x):
    if x == 3:
        pathlib.Path("reached").touch()
        time.sleep(600)
    return [{"power": p, "value": float(x**p)} for p in (1, 2)]
run_experiment(powers, [{"x": x} for x in range(6)], "a.csv")
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path) as process:
        try:
            while not (tmp_path / "reached").exists():
                assert process.poll() is None
                time.sleep(0.05)
        finally:
            process.kill()
    with (tmp_path / "a.csv.partial").open("a") as journal:
        journal.write('[{"x": "3", "settings": "{}", "power": "1"}, {"x"')  # A write cut short.

    with pytest.raises(ValueError, match="settings"):
        run_experiment(never, TASKS, tmp_path / "a.csv", settings={"other": True})
    called = []
    rows = run_experiment(lambda x: called.append(x) or powers(x), TASKS, tmp_path / "a.csv")
    assert rows == EXPECTED and called == [3, 4, 5]
    run_experiment(powers, TASKS, tmp_path / "unbroken.csv")
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "unbroken.csv").read_text()


def test_the_bar_counts_stored_tasks_too(tmp_path, capsys):
    run_experiment(powers, TASKS[:2], tmp_path / "a.csv")
    assert capsys.readouterr().err == ""
    run_experiment(powers, TASKS, tmp_path / "a.csv", verbose=True)
    assert "6/6" in capsys.readouterr().err
