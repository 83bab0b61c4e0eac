import csv
import enum
import os
import subprocess
import sys
import time
from contextlib import suppress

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
    with pytest.raises(ValueError, match="settings"):
        run_experiment(never, TASKS, tmp_path / "a.csv", settings={"other": True})
    called = []
    rows = run_experiment(lambda x: called.append(x) or powers(x), TASKS, tmp_path / "a.csv")
    assert rows == EXPECTED and called == [3, 4, 5]
    run_experiment(powers, TASKS, tmp_path / "unbroken.csv")
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "unbroken.csv").read_text()


def test_a_task_whose_rows_were_cut_short_runs_again(tmp_path):
    path = tmp_path / "a.csv"
    run_experiment(powers, TASKS[:4], path)
    path.write_bytes(path.read_bytes()[:-4])
    called = []
    assert run_experiment(lambda x: called.append(x) or powers(x), TASKS, path) == EXPECTED
    assert called == [3, 4, 5] and run_experiment(never, TASKS, path) == EXPECTED


def test_the_bar_counts_stored_tasks_too(tmp_path, capsys):
    run_experiment(powers, TASKS[:2], tmp_path / "a.csv")
    assert capsys.readouterr().err == ""
    run_experiment(powers, TASKS, tmp_path / "a.csv", verbose=True)
    assert "6/6" in capsys.readouterr().err


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text()
NAMES = st.sampled_from(
    ["=1+1", "'=1", "'a", "-", "", "7", "\ufeffa", "a\nb", None, 0.5, -1, 1, 10]
) | st.text(min_size=2, max_size=4).filter(lambda name: not name[-1].isdigit() and name != "None")
RESULTS = st.lists(st.lists(st.dictionaries(NAMES, SCALARS, max_size=3), max_size=2), max_size=5)


def exactly(rows):
    """Tell 1 from 1.0, True and "1", and let NaN equal itself."""
    return [{repr(name): repr(value) for name, value in row.items()} for row in rows]


@given(RESULTS, st.sets(st.integers(0, 4)))
def test_a_resumed_experiment_equals_an_uninterrupted_one(tmp_path_factory, results, stops):
    path = tmp_path_factory.mktemp("resumed") / "a.csv"
    tasks = [{"x": x} for x in range(len(results))]
    calls = []

    def function(x):
        if x in stops:
            stops.remove(x)
            raise KeyboardInterrupt
        calls.append(x)
        return results[x]

    for _ in range(len(stops) + 2):
        with suppress(KeyboardInterrupt):
            rows = run_experiment(function, tasks, path)

    names = [name for result in results for row in result for name in row]
    truth = [{"x": x} | dict.fromkeys(names) | row for x, r in enumerate(results) for row in r]
    assert exactly(rows) == exactly(truth)
    assert exactly(run_experiment(lambda x: results[x], tasks, None)) == exactly(truth)
    assert [x for x in calls if results[x]] == [x for x, result in enumerate(results) if result]


def test_integer_names_keep_one_column_each(tmp_path):
    path = tmp_path / "a.csv"
    for n in (1, 2, 3, 3):
        rows = run_experiment(lambda x: {1: x, np.int64(5): -x}, TASKS[:n], path)
        assert rows == [{"x": x, 1: x, 5: -x} for x in range(n)]
    assert path.read_text().splitlines()[0] == "x,settings,1,5"
    run_experiment(lambda x: {1: x, "1": -x}, TASKS[3:4], path)
    assert run_experiment(never, TASKS[3:4], path) == [{"x": 3, 1: 3, 5: None, "1": -3}]


@pytest.mark.parametrize("text", ["word, " * 50_000, "file\udcff", "\0"], ids=range(3))
def test_awkward_text_resumes(tmp_path, text):
    for function in (lambda x: {text: text}, never):
        rows = run_experiment(function, [{"x": text}], tmp_path / "a.csv", settings={"a": text})
        assert rows == [{"x": text, text: text}]


def test_a_column_name_is_no_formula(tmp_path):
    run_experiment(lambda **task: {"=1+1": 1, "@a": 2}, [{"-x": 0}], tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text().splitlines()[0] == "'-x,settings,'=1+1,'@a"


def test_members_of_an_enum_are_stored_as_their_values(tmp_path):
    size, colour = enum.IntEnum("Size", "S")(1), enum.Enum("Colour", {"R": "red"}, type=str).R
    for function in (lambda x: {colour: colour, "y": np.longdouble(2)}, never):
        rows = run_experiment(function, [{"x": size}], tmp_path / "a.csv")
        assert repr(rows) == "[{'x': 1, 'red': 'red', 'y': 2.0}]"
    with pytest.raises(TypeError, match="'day' must be a scalar"):
        run_experiment(lambda: {"day": np.datetime64(0, "ns")}, [{}], None)


def test_a_file_that_a_spreadsheet_saved_resumes(tmp_path):
    (tmp_path / "a.csv").write_text("\ufeffx,settings,a\n0,{},0\n1,{},1\n\n")
    for function in (lambda x: {"a": x} if x == 2 else never(), never):
        rows = run_experiment(function, TASKS[:3], tmp_path / "a.csv")
        assert rows == [{"x": x, "a": x} for x in range(3)]


def test_only_the_rows_asked_for_are_retried(tmp_path):
    path = tmp_path / "a.csv"
    run_experiment(lambda x: {"failed": x == 1}, TASKS[:3], path)
    for function in (lambda x: {"failed": False} if x == 1 else never(), never):
        rows = run_experiment(function, TASKS[:3], path, retry=lambda row: row["failed"])
        assert rows == [{"x": x, "failed": False} for x in range(3)]


def test_the_file_keeps_its_mode_its_link_and_its_place(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_experiment(powers, TASKS[:1], "real.csv")
    os.chmod("real.csv", 0o600)
    os.symlink("real.csv", "link.csv")
    os.mkdir("elsewhere")
    run_experiment(lambda x: os.chdir(tmp_path / "elsewhere") or powers(x), TASKS, "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "real.csv").stat().st_mode & 0o777 == 0o600
    assert run_experiment(never, TASKS, tmp_path / "real.csv") == EXPECTED


def test_two_runs_may_share_a_file(tmp_path):
    def after_another_run(x):
        run_experiment(powers, TASKS[3:], tmp_path / "a.csv")
        return powers(x)

    run_experiment(after_another_run, TASKS[:3], tmp_path / "a.csv")
    assert run_experiment(never, TASKS, tmp_path / "a.csv") == EXPECTED


def test_a_path_that_cannot_be_written_fails_before_any_task(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        run_experiment(never, TASKS, tmp_path / "file" / "a.csv")
