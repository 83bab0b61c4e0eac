"""Thread limits, forks, interrupts and the cache of compiled kernels."""

import ast
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from numba.core.compiler_lock import global_compiler_lock
from threadpoolctl import threadpool_info, threadpool_limits

from mmlbook import CDML, NCA, kernels
from mmlbook.kernels import blas_threads, blocks
from mmlbook.kernels.blocks import map_blocks, threads, together
from mmlbook.kernels.jit import jit

X = np.random.default_rng(0).normal(size=(700, 4))
y = (X[:, 0] > 0).astype(int)

linux = pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")


def blas_limits():
    """The limits of the whole process. The BLAS that FAISS brings has one for each thread."""
    libraries = [info for info in threadpool_info() if info["user_api"] == "blas"]
    return {info["num_threads"] for info in libraries if info.get("threading_layer") != "openmp"}


@pytest.fixture
def two_blas_threads():
    with threadpool_limits(2, user_api="blas"):
        if blas_limits() != {2}:
            pytest.skip("no BLAS whose limit can be set")
        yield


@pytest.fixture
def other_caller():
    """Return functions that send another thread into `threads`, and out again."""
    with ThreadPoolExecutor(1) as pool:
        context = threads(2)
        yield (
            lambda: pool.submit(context.__enter__).result(),
            lambda: pool.submit(context.__exit__, None, None, None).result(),
        )


def test_the_last_caller_restores_a_limit_that_the_first_lowered(two_blas_threads, other_caller):
    enter, leave = other_caller
    with threads(1):
        enter()
    assert blas_limits() == {1}
    leave()
    assert blas_limits() == {2}


def test_racing_callers_leave_the_limit_as_it_was(two_blas_threads):
    def calls(_):
        for _ in range(5):
            with threads(1):
                pass

    with ThreadPoolExecutor(4) as pool:
        for _ in range(100):
            list(pool.map(calls, range(4)))
            assert {
                lib.num_threads for lib in blas_threads._libraries() if lib.user_api == "blas"
            } == {2}


def in_a_fork(function):
    child = get_context("fork").Process(target=function)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


@linux
def test_a_fork_while_other_threads_predict_runs_with_its_limit_restored(two_blas_threads):
    model, done = NCA(n_jobs=2).fit(X, y), threading.Event()
    expected = model.predict(X)

    def serve():
        while not done.is_set():
            model.predict(X[:1])

    def child():
        assert (model.predict(X) == expected).all()

    with ThreadPoolExecutor(2) as pool:
        servers = [pool.submit(serve) for _ in range(2)]
        try:
            assert [in_a_fork(child) for _ in range(10)] == [0] * 10
        finally:
            done.set()
    assert [server.result() for server in servers] == [None, None]


@linux
def test_a_child_forgets_its_parents_callers_and_workers(two_blas_threads, other_caller):
    def restored():
        assert blas_limits() == {2}

    def works():
        assert list(map_blocks(max, 4, 2)) == [2, 4]

    enter, leave = other_caller
    enter()
    code = in_a_fork(restored)
    leave()
    assert code == 0
    with threads(2):
        works()
        assert in_a_fork(works) == 0


@linux
def test_a_fork_while_another_thread_compiles_can_compile():
    held = threading.Event()

    def compiling():
        with global_compiler_lock:
            held.set()
            threading.Event().wait(0.2)

    def child():
        assert jit(lambda x: x + 1)(1) == 2

    with ThreadPoolExecutor(1) as pool:
        pool.submit(compiling)
        held.wait()
        assert in_a_fork(child) == 0


@pytest.mark.parametrize("n_jobs", [2, 3])
def test_nested_blocks_use_the_threads_of_the_outer_call_and_no_others(n_jobs):
    used = set()

    def nest(depth):
        used.add(threading.get_ident())
        with threads(8):
            return sum(map_blocks(lambda *_: nest(depth - 1), 12, 1)) if depth else 1

    with threads(n_jobs):
        assert nest(3) == 12**3
    assert len(used - {threading.get_ident()}) <= n_jobs


def test_a_free_thread_helps_with_the_blocks_nested_in_another():
    meeting = threading.Barrier(2, timeout=30)  # Passed only by two blocks at once.

    def meet():
        while not blocks._has_free_thread():
            time.sleep(0.001)
        return together(meeting.wait, meeting.wait)

    with threads(2):
        _, arrivals = together(int, meet)
    assert sorted(arrivals) == [0, 1]


def test_an_error_in_a_nested_block_reaches_the_caller():
    with threads(2), pytest.raises(ZeroDivisionError):
        together(int, lambda: together(int, lambda: 1 / 0, int))


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"])
@pytest.mark.parametrize("told, count", [("1", 1), ("3,2", 3), ("", 8), ("0", 8), ("99", 8)])
def test_a_limit_is_kept_when_no_blas_is_visible(monkeypatch, name, told, count):
    monkeypatch.setattr(blas_threads, "_libraries", list)
    monkeypatch.setattr(blas_threads, "cores", lambda: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setenv(name, told)
    with threads(None):
        assert blocks._state.count == count


@linux
@pytest.mark.parametrize("model", [CDML(n_jobs=1), NCA(n_jobs=1), NCA(n_jobs=2)], ids=repr)
def test_ctrl_c_is_a_keyboard_interrupt(two_blas_threads, model):
    model.fit(X, y)  # Compile first.
    handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for delay in np.linspace(0.005, 0.04, 15):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_VIRTUAL, delay, 1.0)  # Again, if one is swallowed.
                while True:
                    model.fit(X, y)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, handler)
    assert blas_limits() == {2}


def test_an_edit_to_one_file_recompiles_the_kernels_of_others(tmp_path):
    package = tmp_path / "copied"
    package.mkdir()
    shutil.copy(Path(kernels.__file__).with_name("jit.py"), package)
    (package / "middle.py").write_text("from .inner import STEP\n")
    (package / "outer.py").write_text(
        "from .jit import jit\nfrom .middle import STEP\n@jit\ndef f():\n    return STEP\n"
        "print(f(), len(f.stats.cache_hits))"
    )

    def run(step):
        (package / "inner.py").write_text(f"STEP = {step}\n")
        command = [sys.executable, "-B", "-m", "copied.outer"]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [run(1), run(1), run(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]


def test_no_kernel_returns_a_tuple_of_arrays():
    """numba would turn a Ctrl-C during such a kernel into SystemError."""
    returns = {
        f"{file.stem}.{node.name}": ast.unparse(node.returns)
        for file in Path(kernels.__file__).parents[1].rglob("*.py")
        for node in ast.parse(file.read_text(encoding="utf-8")).body
        if isinstance(node, ast.FunctionDef)
        and any(re.fullmatch("jit(_simd)?", ast.unparse(d)) for d in node.decorator_list)
    }
    assert "walk.walk" in returns
    assert not [name for name, kind in returns.items() if re.match(r"tuple\[.*rray", kind)]
