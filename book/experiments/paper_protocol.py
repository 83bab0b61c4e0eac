"""MML-LMF under the protocol of Guo et al. (2023), which chooses on the test data.

A row is one split and one of the paper's 36 settings. ``best_accuracy`` is the best test accuracy
along the fusion path, so it is optimistic. The control cuts the test rows into halves a and b:
``best_a`` is the best accuracy on half a, and ``then_b`` is that same step's accuracy on half b.
"""

from itertools import product
from pathlib import Path

import numpy as np

from mmlbook import MMLLMF
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.book.experiments.table1 import TASKS
from mmlbook.evaluation import benchmark_split

PATH = Path(__file__).parents[1] / "results" / "paper_protocol.csv"
GRID = list(product([1, 2, 3], [1, 2, 3], [0.001, 0.01, 0.1, 1.0]))


def trial(dataset, seed, split=benchmark_split, grid=GRID):
    """Score every step of the path of every setting on one split's test rows."""
    X_train, X_test, y_train, y_test = split(dataset, seed)
    rows = []
    for k1, k2, lambda2 in grid:
        with quietly():
            model = MMLLMF(1, k1=k1, k2=k2, lambda2=lambda2).fit(X_train, y_train)
        steps = map(model.at_step, range(len(model.path_)))
        right = np.array([step.predict(X_test) == y_test for step in steps])[::-1]
        whole, a, b = (part.mean(axis=1) for part in (right, right[:, ::2], right[:, 1::2]))
        scores = {
            "best_accuracy": whole.max(),
            "global_accuracy": whole[0],
            "best_a": a.max(),
            "then_b": b[a.argmax()],
            "best_b": b.max(),
            "then_a": a[b.argmax()],
        }
        rows.append(
            {"k1": k1, "k2": k2, "lambda2": lambda2}
            | {"best_n_metrics": model.path_.n_metrics[::-1][whole.argmax()]}
            | {name: round(score, 4) for name, score in scores.items()}
        )
    return rows


STORED = [Stored("paper_protocol", trial, TASKS, lambda **_: (MMLLMF(1), GRID))]

if __name__ == "__main__":
    main(STORED)
