"""Fit one learner of either library to some training sets, in a process of its own. Linux only.

It also runs in metric-learn's environment, so it imports a library only when asked to.
"""

import importlib
import inspect
import json
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import sklearn.covariance


def revive_sdml():
    """Drop an argument that metric-learn's SDML passes and scikit-learn 1.5 removed."""
    solve = sklearn.covariance.graphical_lasso
    sklearn.covariance.graphical_lasso = lambda *args, cov_init, **options: solve(*args, **options)


def settings_to_try(name, y):
    """Return the defaults, and milder settings for the two classes whose defaults can fail."""
    if name == "SDML_Supervised":
        return [{}, *({"balance_param": 0.5 / 10**power} for power in range(1, 8))]
    if name == "RCA_Supervised":
        return [{}, {"n_chunks": int((np.bincount(y) // 2).sum())}]
    return [{}]


def fit(make, arguments, X, y):
    """Return the first map that a fit gives, its CPU time, and how many tries failed before."""
    if "random_state" in inspect.signature(make).parameters:
        arguments = arguments | {"random_state": 0}
    for failures, settings in enumerate(settings_to_try(make.__name__, y)):
        start = time.process_time()
        try:
            model = make(**arguments, **settings).fit(X, y)
        except (RuntimeError, ValueError):
            continue
        seconds = time.process_time() - start
        if np.isfinite(model.components_).all():
            L, iterations = model.components_.real.tolist(), int(getattr(model, "n_iter_", 0))
            return {"map": L, "cpu": seconds, "iterations": iterations, "failures": failures}
    return {"map": None, "cpu": None, "failures": failures + 1}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    library, name, arguments, path = json.loads(sys.argv[1])
    if library == "metric_learn":
        revive_sdml()
    make, arrays = getattr(importlib.import_module(library), name), list(np.load(path).values())
    fits = [fit(make, arguments, X, y) for X, y in zip(arrays[::2], arrays[1::2])]
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    print(json.dumps([row | {"peak_mb": round(int(peak) * 1024 / 1e6)} for row in fits]))
