"""One timed job in a process of its own, so that its peak memory is its own too. Linux only.

It also runs in metric-learn's environment, so it imports mmlbook only when asked to.
"""

import importlib
import json
import resource
import sys
import time
import warnings
import zlib
from pathlib import Path

import numpy as np

PEER_MEMORY_CAP = 6 * 2**30


def timed(job):
    wall, cpu = time.perf_counter(), time.process_time()
    result = job()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def products(X):
    """The two matrix products that any all-pairs gradient needs, and nothing else."""
    for start in range(0, len(X), 64):
        (X[start : start + 64] @ X.T) @ X


def fit(library, method, X, y, X_test, y_test, warm):
    """Time one fit with defaults, and one prediction."""
    from sklearn.neighbors import KNeighborsClassifier

    if library == "mmlbook":
        make = getattr(importlib.import_module(library), method)
    else:
        resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY_CAP, PEER_MEMORY_CAP))
        X, X_test = ((A - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-12) for A in (X, X_test))
        module = importlib.import_module(library.replace("sklearn", "sklearn.neighbors"))
        make = getattr(module, method)
    if warm and library == "mmlbook":  # Load the compiled kernels first.
        every = 1 + len(X) // (1200 if method == "NCA" else 250)
        make().fit(X[::every], y[::every]).predict(X_test[:10])
    model = make(3, algorithm="brute") if make is KNeighborsClassifier else make()
    _, seconds, cpu = timed(lambda: model.fit(X, y))
    row = {"seconds": seconds, "cpu_seconds": cpu, "iterations": getattr(model, "n_iter_", None)}
    if not hasattr(model, "predict"):
        X_test, model = model.transform(X_test), KNeighborsClassifier(3).fit(model.transform(X), y)
    runs = [timed(lambda: model.predict(X_test)) for _ in range(3)]
    return row | {
        "predict_cpu_seconds": min(run[2] for run in runs),
        "accuracy": float(np.mean(runs[0][0] == y_test)),
        "checksum": zlib.crc32(model.predict_proba(X_test[:500]).tobytes()),
    }


def measure(library, method, path, warm):
    if method == "GOG":
        from experiments import speed_gog

        images = speed_gog.workload(30)
        run = speed_gog.compiled if library == "mmlbook" else speed_gog.reference
        run(images[:2])
        return dict(zip(("seconds", "cpu_seconds"), timed(lambda: run(images))[1:]))
    data = np.load(path)
    if method == "products":
        X = data["X"]
        runs = [timed(lambda: products(X))[1:] for _ in range(5)]
        return dict(zip(("seconds", "cpu_seconds"), min(runs)))
    try:
        return fit(library, method, **data, warm=warm)
    except MemoryError:
        return {"out_of_memory": True}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    row = measure(*json.loads(sys.argv[1]))
    # getrusage would count the memory of the process that started this one.
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    row["peak_mb"] = round(int(peak) * 1024 / 1e6)
    print(json.dumps({k: round(v, 4) if isinstance(v, float) else v for k, v in row.items()}))
