"""MMLLMF with its defaults, against Euclidean 3-NN and against its own global metric."""

from pathlib import Path

import joblib

from mmlbook import MMLLMF
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split, run_experiment
from mmlbook.lineup import _Euclidean

RESULTS = Path(__file__).parents[1] / "results"
SPLITS = dict.fromkeys(DEVELOPMENT_SETS, 10) | {"balance": 20, "letter": 1}


def trial(dataset, seed):
    """Fit on one split; also return how often the closed forms were saddles."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    model = MMLLMF().fit(X_train, y_train)
    return {
        "euclidean": _Euclidean().fit(X_train, y_train).score(X_test, y_test),
        "global_metric": model.at_step(-1).score(X_test, y_test),
        "mmllmf": model.score(X_test, y_test),
        "n_metrics": model.n_metrics_,
        **model.counts_,
    }


if __name__ == "__main__":
    tasks = [{"dataset": name, "seed": seed} for name, n in SPLITS.items() for seed in range(n)]
    settings = {"setup": joblib.hash(repr(MMLLMF().get_params()))[:12]}
    path = RESULTS / "mmllmf_defaults.csv"
    run_experiment(trial, tasks, path, settings=settings, n_jobs=-1, verbose=True)
