"""Table 1 of Guo et al. (2023), with nothing chosen on test data.

Run ``python -m experiments.table1 [method ...]``. Each method has a file of its own in
``results/``; delete it to run that method again. The protocol is that of ``mmlbook.compare``.
"""

import sys
import warnings
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.stats import mode
from sklearn.exceptions import ConvergenceWarning

from mmlbook.datasets import PAPER_SETS, load_benchmark
from mmlbook.evaluation import benchmark_split, repeated_splits, run_experiment
from mmlbook.evaluation.comparison import _tune_and_fit
from mmlbook.lineup import _METHODS, _Euclidean

RESULTS = Path(__file__).parents[1] / "results"
LABELS = {key: method.label for key, method in _METHODS.items()}
# One fit of FusedNCA serves both of its columns.
RUNS = [key for key in _METHODS if key != "fusednca_3nn"]
TASKS = [
    {"dataset": name, "seed": seed}
    for name in PAPER_SETS
    for seed in range(1 if name in ("letter", "wilt") else 20)
]


def trial(key, dataset, seed):
    """Tune, fit and score one method on one split."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    _, estimator, grid = _METHODS[key]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        model, row = _tune_and_fit(estimator, grid, X_train, y_train, seed)
    row["n_metrics"] = getattr(model, "n_metrics_", None)
    rows = [{"method": key, "accuracy": model.score(X_test, y_test), **row}]
    if key == "fusednca":
        rows[0]["one_metric_accuracy"] = model.at_step(-1).score(X_test, y_test)
        rows[0]["all_groups_accuracy"] = model.at_step(0).score(X_test, y_test)
        accuracy = model.set_params(n_neighbors=3).score(X_test, y_test)
        rows.append({"method": "fusednca_3nn", "accuracy": accuracy, **row})
    return rows


def coded_split(dataset, seed):
    """Return a split with missing values left as the number -99999, as the authors' code does."""
    X, y = load_benchmark(dataset)
    if not np.isnan(X).any():
        return benchmark_split(dataset, seed)
    return next(repeated_splits(np.nan_to_num(X, nan=-99999), y, 1, random_state=seed))


def authors_score(model, y_train, X_test, y_test):
    """Score a 3-NN vote that gives ties to the lowest class, as the authors' code does."""
    votes = y_train[model.kneighbors(X_test, return_distance=False)]
    return np.mean(mode(votes, axis=1).mode == y_test)


def euclidean_variants(dataset, seed):
    """Score Euclidean 3-NN with the codes left in, and then with the authors' tie rule too."""
    X_train, X_test, y_train, y_test = coded_split(dataset, seed)
    model = _Euclidean().fit(X_train, y_train)
    return {
        "codes": model.score(X_test, y_test),
        "codes_and_ties": authors_score(model, y_train, X_test, y_test),
    }


def fingerprint(key):
    """Return a digest of every argument of a method, defaults included, and of its grid."""
    _, estimator, grid = _METHODS[key]
    return joblib.hash(repr((sorted(estimator.get_params().items()), grid)))[:12]


def grids():
    """Return a line of text for each method that is tuned, listing its settings."""
    lines = []
    for label, _, grid in _METHODS.values():
        parts = [
            ", ".join(f"{name} in {values}" for name, values in part.items()) or "the defaults"
            for part in ([grid] if isinstance(grid, dict) else grid or [])
        ]
        if parts:
            lines.append(f"{label}: " + "; or ".join(parts))
    return lines


def stored():
    """Return the stored rows of every method, as one data frame."""
    return pd.concat(
        [pd.read_csv(RESULTS / f"table1_{key}.csv") for key in RUNS], ignore_index=True
    )


def published():
    """Return the paper's means and deviations, with a row per set and method."""
    return pd.read_csv(RESULTS / "guo2023_table1.csv", comment="#")


def main(keys):
    if unknown := set(keys) - {*RUNS, "variants"}:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(RUNS)}, variants.")
    for name in PAPER_SETS:
        load_benchmark(name)  # Download once, or fail, before any work starts.
    for key in keys or [*RUNS, "variants"]:
        run_experiment(
            euclidean_variants if key == "variants" else partial(trial, key),
            TASKS,
            RESULTS / f"table1_{key}.csv",
            settings={"setup": fingerprint("euclidean" if key == "variants" else key)},
            n_jobs=-1,
            verbose=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
