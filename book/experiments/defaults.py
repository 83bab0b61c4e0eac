"""Accuracy of every rival method with its defaults, on the sets that the defaults were chosen on.

Run ``python -m experiments.defaults [--verify]``. Since the defaults were chosen here, the
figures flatter them a little; Table 1 is the fair test.
"""

import json
from pathlib import Path

import pandas as pd

import mmlbook
from mmlbook.book.experiments._fingerprint import fingerprint, quietly, run_stored
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split

PATH = Path(__file__).parents[1] / "results" / "defaults.csv"
SINGLE = ["NCA", "LMNN", "ANML", "GMML", "ITML", "KISSME", "XQDA", "LFDA", "SCML", "CDML"]
SEVERAL = ["MMLMNN", "LocalSCML", "CMML", "LIFT", "GNSML"]
METHODS = {"Euclidean": mmlbook.Mahalanobis}
METHODS |= {name: getattr(mmlbook, name) for name in SINGLE + SEVERAL}
TASKS = [{"dataset": name, "seed": seed} for name in DEVELOPMENT_SETS for seed in range(3)]


def setup():
    """Return a digest of the methods' default arguments and constants."""
    return fingerprint(*(method() for method in METHODS.values()))


def trial(method, dataset, seed):
    """Fit one method on one split and score its 3-NN vote."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    with quietly():
        return {"accuracy": METHODS[method]().fit(X_train, y_train).score(X_test, y_test)}


def every_method(dataset, seed):
    """Return a row for each method on one split."""
    return [{"method": method, **trial(method, dataset, seed)} for method in METHODS]


def stored():
    """Return the stored rows."""
    return pd.read_csv(PATH)


def is_current():
    """Say whether the stored rows were made with today's defaults and constants."""
    return set(stored().settings) == {json.dumps({"setup": setup()})}


if __name__ == "__main__":
    run_stored(every_method, TASKS, PATH, setup())
    print(stored().groupby("method").accuracy.mean().sort_values().round(3).to_string())
