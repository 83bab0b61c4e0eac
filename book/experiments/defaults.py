"""Accuracy of every rival method with its defaults, on the sets that the defaults were chosen on.

Run ``python -m experiments.defaults [method ...]``. Since the defaults were chosen here, the
figures flatter them a little; Table 1 is the fair test. When a default changes, only that
method is run again.
"""

import sys
from pathlib import Path

import joblib
import pandas as pd

import mmlbook
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split, run_experiment

PATH = Path(__file__).parents[1] / "results" / "defaults.csv"
SINGLE = ["NCA", "LMNN", "ANML", "GMML", "ITML", "KISSME", "XQDA", "SCML", "CDML"]
SEVERAL = ["MMLMNN", "LocalSCML", "CMML", "LIFT", "GNSML"]
METHODS = {"Euclidean": mmlbook.Mahalanobis}
METHODS |= {name: getattr(mmlbook, name) for name in SINGLE + SEVERAL}


def setup(method):
    """Return the method's name with a digest of its default arguments."""
    return f"{method}-{joblib.hash(repr(sorted(METHODS[method]().get_params().items())))[:8]}"


def trial(method, dataset, seed, setup=None):
    """Fit one method on one split and score its 3-NN vote."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    return {"accuracy": METHODS[method]().fit(X_train, y_train).score(X_test, y_test)}


def stored():
    """Return the stored rows that were made with today's defaults."""
    rows = pd.read_csv(PATH)
    return rows[rows.setup.isin([setup(method) for method in METHODS])]


def main(methods):
    if unknown := set(methods) - set(METHODS):
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(METHODS)}.")
    tasks = [
        {"method": method, "dataset": dataset, "seed": seed, "setup": setup(method)}
        for method in methods or METHODS
        for dataset in DEVELOPMENT_SETS
        for seed in range(3)
    ]
    run_experiment(trial, tasks, PATH, n_jobs=-1, verbose=True)
    rows = stored()
    rows.to_csv(PATH, index=False)
    print(rows.groupby("method").accuracy.mean().sort_values().round(3).to_string())


if __name__ == "__main__":
    main(sys.argv[1:])
