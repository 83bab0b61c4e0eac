"""MMLLMF with its defaults, against Euclidean 3-NN and against its own global metric."""

from pathlib import Path

from mmlbook import MMLLMF, Mahalanobis
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split

PATH = Path(__file__).parents[1] / "results" / "mmllmf_defaults.csv"
SPLITS = dict.fromkeys(DEVELOPMENT_SETS, 10) | {"balance": 20, "letter": 1}
TASKS = [{"dataset": name, "seed": seed} for name, n in SPLITS.items() for seed in range(n)]


def trial(dataset, seed):
    """Fit on one split; also return how often the closed forms were saddles."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    with quietly():
        plain = Mahalanobis().fit(X_train, y_train)
        model = MMLLMF().fit(X_train, y_train)
    return {
        "euclidean": plain.score(X_test, y_test),
        "global_metric": model.at_step(-1).score(X_test, y_test),
        "mmllmf": model.score(X_test, y_test),
        "n_metrics": model.n_metrics_,
        **model.counts_,
    }


STORED = [Stored("mmllmf_defaults", trial, TASKS, lambda **_: (MMLLMF(), Mahalanobis()))]

if __name__ == "__main__":
    main(STORED)
