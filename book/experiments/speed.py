"""Time and peak memory against rows, features and threads, beside the peers in the same run.

Run it on an idle Linux machine with two cores or more. It installs metric-learn, which needs an
older scikit-learn, into an environment of its own under ``_build``. Delete ``results/speed.csv``
to measure afresh, since ratios mean something only within one machine.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import mmlbook
from mmlbook.book.experiments import speed_stochastic
from mmlbook.evaluation import benchmark_split, run_experiment

BOOK = Path(__file__).parents[1]
PEER = ["metric-learn==0.7.0", "scikit-learn==1.7.2"]
SKLEARN_NCA = "NeighborhoodComponentsAnalysis"
FUSING = ["MMLLMF", "FusedNCA"]
LEARNERS = [n for n in mmlbook.__all__ if hasattr(getattr(mmlbook, n), "predict_proba")]


def job(library, method, data, rows, features=16, threads=1, cold=False):
    return dict(locals())


TASKS = [
    *(job("mmlbook", m, "letter", 500, cold=True) for m in [*FUSING, "NCA", "LMNN"]),
    job("sklearn", "KNeighborsClassifier", "letter", 14_000),
    *(job("mmlbook", m, "letter", 14_000) for m in LEARNERS),
    *(job("mmlbook", m, "letter", n) for m in ["NCA", *FUSING] for n in (1000, 4000)),
    *(job("sklearn", SKLEARN_NCA, "letter", n) for n in (1000, 2000, 4000, 14_000)),
    *(job("metric_learn", "NCA", "letter", n) for n in (1000, 14_000)),
    job("numpy", "products", "letter", 4000),
    *(job(library, "LMNN", "segment", 1617, 19) for library in ("mmlbook", "metric_learn")),
    job("numpy", "products", "segment", 1617, 19),
    job("mmlbook", "StochasticNCA", "million_observations", 1_000_000, 8),
    job("mmlbook", "StochasticNCA", "many_states", 50_000, 8),
    *(job(library, "GOG", "images", 30, 27_622) for library in ("mmlbook", "numpy")),
    *(job("mmlbook", m, "letter", 1000, d) for m in ["NCA", *FUSING] for d in (32, 64)),
    *(job("sklearn", SKLEARN_NCA, "letter", 1000, d) for d in (32, 64)),
    *(job("mmlbook", m, "gaussians", 14_000) for m in FUSING),
    *(job("mmlbook", m, "gaussians", 140_000, threads=t) for m in FUSING for t in (1, 2)),
    *(job("mmlbook", "NCA", "gaussians", 8000, threads=t) for t in (1, 2)),
]


def dataset(name, rows, features):
    """Return training and test data. Features past a real set's own are noise."""
    rng = np.random.default_rng(0)
    if hasattr(speed_stochastic, name):
        X, y = getattr(speed_stochastic, name)()
        return X, X[:1000], y, y[:1000]  # Only the fit's time and memory are of interest.
    X, X_test, y, y_test = benchmark_split("segment" if name == "segment" else "letter", 0)
    if name == "gaussians":  # Synthetic: a Gaussian for each class, fitted to Letter.
        labels = rng.integers(0, 26, rows + 6000)
        points = np.empty((len(labels), 16))
        for c in range(26):
            law = X[y == c].mean(axis=0), np.cov(X[y == c].T)
            points[labels == c] = rng.multivariate_normal(*law, (labels == c).sum())
        return points[:rows], points[rows:], labels[:rows], labels[rows:]
    extra = features - X.shape[1] if name == "letter" else 0
    X, X_test = (np.hstack([A, rng.normal(size=(len(A), extra))]) for A in (X[:rows], X_test))
    return X, X_test, y[:rows], y_test


@cache
def peer_python():
    python = BOOK.parent / "_build/metric-learn/bin/python"
    subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PEER], check=True)
    return python


def measure(library, method, data, rows, features, threads, cold):
    """Run one job in a new process. A `cold` one has no compiled kernels to load."""
    python = peer_python() if library == "metric_learn" else sys.executable
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/data.npz"
        if method != "GOG":
            X, X_test, y, y_test = dataset(data, rows, features)
            np.savez(path, X=X, X_test=X_test, y=y, y_test=y_test)
        environment = os.environ | limits | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        arguments = json.dumps([library, method, path, not cold])
        command = [python, "-m", "experiments.speed_worker", arguments]
        return json.loads(subprocess.check_output(command, cwd=BOOK, env=environment))


if __name__ == "__main__":
    run_experiment(measure, TASKS, BOOK / "results/speed.csv", verbose=True)
