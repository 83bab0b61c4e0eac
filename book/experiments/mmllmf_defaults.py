"""MMLLMF with its defaults and our variant of it, beside Euclidean 3-NN and their global metrics.

The development sets have ten splits. The paper's have one, for the times and the saddles.
"""

import time

from mmlbook import MMLLMF, Mahalanobis
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.datasets import DEVELOPMENT_SETS, PAPER_SETS
from mmlbook.evaluation import benchmark_split

SPLITS = dict.fromkeys(DEVELOPMENT_SETS, 10) | dict.fromkeys(PAPER_SETS, 1)
TASKS = [{"dataset": name, "seed": seed} for name, n in SPLITS.items() for seed in range(n)]
MODELS = {"mmllmf": MMLLMF(n_jobs=1), "variant": MMLLMF(prior="auto", constraints="auto", n_jobs=1)}


def trial(dataset, seed):
    """Fit and time both on one split; also return how often the closed forms were saddles."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    with quietly():
        row = {"euclidean": Mahalanobis().fit(X_train, y_train).score(X_test, y_test)}
        for name, model in MODELS.items():
            start = time.process_time()
            model.fit(X_train, y_train)
            row[f"{name}_seconds"] = round(time.process_time() - start, 3)
            row[f"{name}_global"] = model.at_step(-1).score(X_test, y_test)
            row[name] = model.score(X_test, y_test)
    paper = MODELS["mmllmf"]
    chosen = {f"chosen_{name}": value for name, value in MODELS["variant"].chosen_.items()}
    return row | chosen | {"n_metrics": paper.n_metrics_} | paper.counts_


def depends(**_):
    return MODELS, Mahalanobis()


def compile_kernels():
    trial("pima", 0)


STORED = [Stored("mmllmf_defaults", trial, TASKS, depends, n_jobs=1, prepare=compile_kernels)]

if __name__ == "__main__":
    main(STORED)
