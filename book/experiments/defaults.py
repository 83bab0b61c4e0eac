"""Accuracy of every rival method with its defaults, on the sets that the defaults were chosen on.

Run ``python -m experiments.defaults``. Since the defaults were chosen here, the
figures flatter them a little; Table 1 is the fair test.
"""

from pathlib import Path

import pandas as pd

import mmlbook
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split

PATH = Path(__file__).parents[1] / "results" / "defaults.csv"
SINGLE = ["NCA", "LMNN", "ANML", "GMML", "ITML", "KISSME", "XQDA", "LFDA", "SCML", "CDML"]
SEVERAL = ["MMLMNN", "LocalSCML", "CMML", "LIFT", "GNSML"]
METHODS = {"Euclidean": mmlbook.Mahalanobis}
METHODS |= {name: getattr(mmlbook, name) for name in SINGLE + SEVERAL}
TASKS = [
    {"dataset": name, "seed": seed, "method": method}
    for name in DEVELOPMENT_SETS
    for seed in range(3)
    for method in METHODS
]


def trial(method, dataset, seed):
    """Fit one method on one split and score its 3-NN vote."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    with quietly():
        return {"accuracy": METHODS[method]().fit(X_train, y_train).score(X_test, y_test)}


def stored():
    """Return the stored rows."""
    return pd.read_csv(PATH)


def is_current():
    """Say whether the stored rows were made with today's defaults and constants."""
    return not STORED[0].stale()


STORED = [Stored("defaults", trial, TASKS, lambda method, **_: METHODS[method]())]

if __name__ == "__main__":
    main(STORED)
