"""Fitting in other processes and threads, and where nothing can be cached."""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from joblib import Parallel, delayed
from learners import LEARNERS, X_NEW, X, y
from numpy.testing import assert_allclose
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import mmlbook

MODELS = [learner(n_jobs=2) for learner in LEARNERS]


def distances(model):
    return clone(model).fit(X, y).pairwise_distances(X_NEW)


@pytest.fixture(scope="module")
def expected():
    return [distances(model) for model in MODELS]


def test_joblib_processes_give_the_same_models(expected):
    fitted = Parallel(2)(delayed(model.fit)(X, y) for model in MODELS)
    for model, wanted in zip(fitted, expected):
        # The deep learners train in float32, whose rounding differs once a kernel is cached.
        rtol = 1e-3 if type(model).__module__.startswith("mmlbook.deep") else 1e-7
        assert_allclose(model.pairwise_distances(X_NEW), wanted, rtol=rtol, atol=1e-9)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
def test_a_fork_after_fitting_gives_the_same_models(expected):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_allclose(pool.map_async(distances, MODELS).get(300), expected, atol=1e-9)


def test_fits_in_threads_agree_and_leave_blas_as_it_was(expected):
    with threadpool_limits(2, user_api="blas"), ThreadPoolExecutor(3) as pool:
        before = threadpool_info()
        assert_allclose(list(pool.map(distances, MODELS)), expected, atol=1e-9)
        assert threadpool_info() == before


def test_an_install_with_nowhere_to_cache_still_runs(tmp_path):
    package = tmp_path / "mmlbook"
    shutil.copytree(Path(mmlbook.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for module in package.rglob("__init__.py"):  # A file in the way stops root too.
        (module.parent / "__pycache__").touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{os.devnull}/none")
    script = (
        "import mmlbook; model = mmlbook.GMML().fit([[0], [1], [8], [9]], list('aabb'));"
        "print(mmlbook.__file__, model.predict([[7]])[0])"
    )
    options = {"cwd": tmp_path, "env": os.environ | nowhere, "text": True}
    printed = subprocess.check_output([sys.executable, "-c", script], **options)
    assert printed.split() == [str(package / "__init__.py"), "b"]
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_kernel_gives_the_same_digits_when_it_is_compiled_and_when_it_is_loaded(tmp_path):
    script = (
        "import numpy as np; from mmlbook.equations import nca_objective;"
        "X = np.random.default_rng(0).normal(size=(300, 3));"
        "print(nca_objective(np.eye(3), X, 1 * (X[:, 0] > 0), single=True)[1].tolist())"
    )
    options = {"env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}}
    command = [sys.executable, "-c", script]
    compiled = subprocess.check_output(command, **options)
    assert subprocess.check_output(command, **options) == compiled
