"""Ways of choosing MML-LMF's constraints, compared on the development sets.

The score is that of the global metric. The best selection gets a column in Table 1.
"""

from pathlib import Path

import numpy as np

from mmlbook import MMLLMF
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.core.constraints import class_neighbours, class_pairs
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split

PATH = Path(__file__).parents[1] / "results" / "selections.csv"
TASKS = [{"dataset": name, "seed": seed} for name in DEVELOPMENT_SETS for seed in range(10, 15)]


def every_triplet(friends, rivals):
    """Compare each of a row's friends with each of its rivals."""
    row = np.arange(len(friends))[:, None, None]
    triplets = np.stack(np.broadcast_arrays(row, friends[:, :, None], rivals[:, None]), axis=-1)
    return triplets[(triplets >= 0).all(axis=-1)]


def random_triplets(Z, y):
    """Take three friends and three rivals at random."""
    pairs, same = class_pairs(Z, y, "random", 3)
    return every_triplet(*(pairs[kind, 1].reshape(len(y), -1) for kind in (same, ~same)))


def semi_hard_triplets(Z, y):
    """Pass over the rivals that are nearer than every friend."""
    friends, rivals = class_neighbours(Z, y, 3, 20)
    to_friend = np.linalg.norm(Z - Z[friends[:, 0]], axis=1)
    to_rivals = np.linalg.norm(Z[:, None] - Z[rivals], axis=2)
    first = np.minimum((to_rivals < to_friend[:, None]).sum(axis=1), 20 - 3)
    return every_triplet(friends, np.take_along_axis(rivals, first[:, None] + np.arange(3), axis=1))


GLOBAL = {"n_metrics": 1, "max_metrics": 1}
TRIPLETS = GLOBAL | {"constraints": "triplets"}
RANKED = GLOBAL | {"constraints": "ranked", "k1": 10, "k2": 10}
SELECTIONS = {
    "pairs (the paper's)": MMLLMF(**GLOBAL),
    "triplets": MMLLMF(**TRIPLETS),
    "quadruplets": MMLLMF(**GLOBAL, constraints="quadruplets"),
    "random triplets": MMLLMF(**GLOBAL, constraints=random_triplets),
    "pairs, 8 rounds": MMLLMF(**GLOBAL, n_rounds=8),
    "triplets, 8 rounds": MMLLMF(**TRIPLETS, n_rounds=8),
    "triplets, 8 rounds, semi-hard rivals": MMLLMF(
        **GLOBAL, constraints=semi_hard_triplets, n_rounds=8
    ),
    "ranked": MMLLMF(**RANKED),
    "ranked, 8 rounds": MMLLMF(**RANKED, n_rounds=8),
    "ranked, 8 rounds, pull 0.01": MMLLMF(**RANKED, n_rounds=8, pull=0.01),
    "ranked to 20, 8 rounds, pull 0.01": MMLLMF(
        **RANKED | {"k1": 20, "k2": 20}, n_rounds=8, pull=0.01
    ),
}


def trial(dataset, seed):
    """Score every selection on one split."""
    X_train, X_test, y_train, y_test = benchmark_split(dataset, seed)
    with quietly():
        return [
            {"selection": name, "accuracy": model.fit(X_train, y_train).score(X_test, y_test)}
            for name, model in SELECTIONS.items()
        ]


STORED = [Stored("selections", trial, TASKS, lambda **_: SELECTIONS)]

if __name__ == "__main__":
    main(STORED)
