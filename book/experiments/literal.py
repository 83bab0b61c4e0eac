"""Algorithm 1 of Guo et al. (2023) as printed, chosen on training rows and on test rows.

There is no pull, the penalty on the global map is the paper's 1, features are scaled to unit
variance, and every step of the path is scored. A row is one split and one of the 36 settings:

- ``best_accuracy`` is the best test accuracy along the path, so it is optimistic;
- ``held_accuracy`` is the best accuracy on a quarter of the training rows, along a path fitted to
  the rest, and ``chosen_accuracy`` is the test accuracy with the number of metrics that won there.

The costliest sets skip the settings with three friends, which violate the most constraints.
Letter is left out: it violates more constraints than the literal schedule takes.
"""

from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from mmlbook import MMLLMF
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.book.experiments.paper_protocol import GRID
from mmlbook.evaluation import benchmark_split

PATH = Path(__file__).parents[1] / "results" / "literal.csv"
LITERAL = {"schedule": "literal", "pull": 0, "lambda1": 1, "standardize": False}
# A split costs seconds on the first sets, and minutes on the others.
CHEAP = ["auto", "balance", "breast", "cars", "cleve", "glass", "heart", "solar", "vote"]
COSTLY = ["chess", "ilpd", "pima", "segment", "wilt"]
TASKS = [{"dataset": name, "seed": 0} for name in CHEAP + COSTLY]


def walk(setting, X_fit, X_score, y_fit, y_score):
    """Return the number of metrics and the accuracy at each step, the global metric first."""
    with quietly():
        model = MMLLMF(1, **setting, **LITERAL).fit(X_fit, y_fit)
    return model.path_.n_metrics[::-1], model.score_path(X_score, y_score)[::-1]


def trial(dataset, seed, grid=GRID):
    """Walk the path of every setting twice: inside the training part, and on the whole of it."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    scaler = StandardScaler().fit(X_train)
    X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
    inner = train_test_split(X_train, y_train, test_size=0.25, random_state=seed)
    rows = []
    for k1, k2, lambda2 in grid:
        if k1 == 3 and dataset in COSTLY:
            continue
        setting = {"k1": k1, "k2": k2, "lambda2": lambda2}
        inner_sizes, held = walk(setting, *inner)
        sizes, test = walk(setting, X_train, X_test, y_train, y_test)
        chosen = abs(np.log(sizes / inner_sizes[held.argmax()])).argmin()
        scores = {
            "global_accuracy": test[0],
            "best_accuracy": test.max(),
            "held_accuracy": held.max(),
            "chosen_accuracy": test[chosen],
        }
        counts = {"n_steps": len(sizes), "chosen_n_metrics": sizes[chosen]}
        rows.append(setting | counts | {name: round(score, 4) for name, score in scores.items()})
    return rows


STORED = [Stored("literal", trial, TASKS, lambda **_: (MMLLMF(1, **LITERAL), GRID))]

if __name__ == "__main__":
    main(STORED)
