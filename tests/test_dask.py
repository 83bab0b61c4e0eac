"""Work on a cluster of two local worker processes equals serial work, even if a worker dies."""

import os
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mmlbook import GMML, NCA, StateCounts
from mmlbook.datasets import load_benchmark
from mmlbook.evaluation import compare
from mmlbook.simulation import TandemQueue, wait_on_arrival

X, y = load_benchmark("heart")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path_factory.mktemp("dask"),
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def watch(client, tmp_path):
    """Make a pass-through function that notes who calls it, and kills its `fatal`-th caller.

    It kills only its own process, and only if that is a worker of this cluster. Afterwards the
    fixture checks that both workers took part, and that a kill which was asked for did happen.
    """
    client.wait_for_workers(2, timeout=120)
    client.run(lambda: GMML().fit(X, y).score(X, y))  # Neither is left behind, importing.
    workers = set(client.run(os.getpid).values())
    log, killed = tmp_path / "callers", tmp_path / "killed"
    asked = []

    def make(fatal=None):
        asked.append(fatal)

        def passing(value):
            if os.getpid() in workers:
                with log.open("a") as file:
                    print(os.getpid(), file=file)
                if fatal and len(log.read_text().split()) >= fatal:
                    try:
                        killed.touch(exist_ok=False)
                    except FileExistsError:
                        return value
                    os.kill(os.getpid(), signal.SIGKILL)
            return value

        return passing

    yield make
    assert set(map(int, log.read_text().split())) == workers
    assert killed.exists() == any(asked)


def test_log_partitions_reduce_to_the_counts_of_the_whole_log(client, watch, tmp_path):
    log = np.random.default_rng(0).integers(3, size=(4000, 4))
    paths = [tmp_path / f"part{i}.csv" for i in range(8)]
    for path, part in zip(paths, np.array_split(log, 8)):
        np.savetxt(path, part, fmt="%d", delimiter=",")
    passing = watch()

    def count(path):
        part = np.loadtxt(passing(path), dtype=int, delimiter=",")
        return StateCounts(part[:, :3], part[:, 3])

    merged = client.submit(sum, client.map(count, paths)).result(timeout=120)
    assert merged == StateCounts(log[:, :3], log[:, 3])


@pytest.mark.parametrize("fatal", [None, 15])
def test_a_comparison_equals_the_serial_one(watch, tmp_path, fatal):
    models = {"NCA": NCA(), "GMML": make_pipeline(FunctionTransformer(watch(fatal)), GMML())}
    options = {"grids": {"GMML": {"gmml__t": [0.1, 0.9]}}, "n_splits": 8}
    with parallel_config(backend="dask"):
        result = compare(models, X, y, **options)
    serial = compare(models, X, y, **options)
    assert_array_equal(result.scores, serial.scores)
    assert [row["chosen"] for row in result.rows] == [row["chosen"] for row in serial.rows]


def test_a_grid_search_equals_the_serial_one_when_a_worker_is_killed(watch):
    # joblib leaves each array on one worker, to die with it. So give every worker the data, and
    # give the folds as lists.
    folds = [(train.tolist(), test.tolist()) for train, test in StratifiedKFold(4).split(X, y)]
    model = make_pipeline(FunctionTransformer(watch(12)), GMML())
    search = GridSearchCV(model, {"gmml__t": [0.1, 0.3, 0.5, 0.7, 0.9]}, cv=folds)
    serial = search.fit(X, y).cv_results_
    with parallel_config(backend="dask", scatter=[X, y]):
        result = search.fit(X, y).cv_results_
    for fold in range(4):
        assert_array_equal(result[f"split{fold}_test_score"], serial[f"split{fold}_test_score"])


def test_replications_reduce_to_the_serial_counts_when_a_worker_is_killed(client, watch):
    passing = watch(5)

    def replicate(seed):
        run = TandemQueue().simulate(500, passing(seed))
        states, wait = wait_on_arrival(run.times, run.states, run.arrivals, run.departures)
        return StateCounts(states, wait > 4)

    merged = client.submit(sum, client.map(replicate, range(12))).result(timeout=120)
    assert merged == sum(map(replicate, range(12))) and merged.visits.sum() > 5000
