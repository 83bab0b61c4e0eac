"""Time and peak memory of default fits on large synthetic tables, each in a process of its own.

    OMP_NUM_THREADS=1 python -m mmlbook.book.experiments.deep_scale

The peak is that of the whole process, with the float32 table and the interpreter. Linux only.
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np

import mmlbook
from mmlbook.book import RESULTS
from mmlbook.book.experiments._fingerprint import Stored, main

PATH = RESULTS / "deep_scale.csv"


def measure(learner, rows, columns):
    """Fit on 50 Gaussian classes that differ in 8 columns, or on a noisy function of three."""
    rng = np.random.default_rng(0)
    centres = 1.5 * rng.normal(size=(50, 8))
    X = rng.standard_normal((rows + 300, columns), np.float32)
    if learner == "DeepNCARegressor":
        y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=len(X))
    else:
        y = rng.integers(50, size=len(X))
        X[:, :8] += centres[y]
    model = getattr(mmlbook, learner)(n_jobs=1)
    model.fit(X[:100, :8], y[:100]).predict(X[:1, :8])  # Loads the compiled kernels.
    start = time.process_time()
    model.fit(X[:rows], y[:rows])
    fitted, peak = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    score = model.score(X[rows:], y[rows:])
    return {
        "seconds": round(fitted - start, 1),
        "peak_gb": round(peak * 1024 / 1e9, 2),
        "steps": model.n_iter_,
        "score": round(score, 3),
        "ms_per_query": round((time.process_time() - fitted) / 0.3, 2),
    }


def run(**task):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(measure, **task).result()


CASES = [("DeepNCARegressor", 10**6, 16), ("EmbeddingAdapter", 200_000, 768)]
TASKS = [
    {"learner": learner, "rows": rows // part, "columns": columns}
    for learner, rows, columns in CASES
    for part in (1, 10)
]

STORED = [
    Stored("deep_scale", run, TASKS, lambda learner, **_: getattr(mmlbook, learner)(), n_jobs=1)
]

if __name__ == "__main__":
    main(STORED)
