"""Ways of choosing MML-LMF's constraints, compared on the development sets.

The score is that of the global metric. The best selection gets a column in Table 1.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmlbook import MMLLMF
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.core.constraints import Constraints, class_neighbours, class_pairs
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split

PATH = Path(__file__).parents[1] / "results" / "selections.csv"
TASKS = [{"dataset": name, "seed": seed} for name in DEVELOPMENT_SETS for seed in range(10, 15)]


@dataclass(eq=False, repr=False)
class OtherSelection(MMLLMF):
    """MML-LMF on triplets that are chosen by a `rule` which the library does not offer."""

    rule: str = "random"

    def _select(self, Z, y, L):
        mapped = Z if L is None else Z @ L.T
        if self.rule == "random":
            pairs, same = class_pairs(Z, y, "random", self.k1)
            friends, rivals = (pairs[kind, 1].reshape(len(y), -1) for kind in (same, ~same))
        elif self.rule == "friends only":
            friends = class_neighbours(mapped, y, self.k1, 0)[0]
            rivals = class_neighbours(Z, y, 0, self.k2)[1]
        elif self.rule == "semi-hard":  # Pass over the rivals that are nearer than every friend.
            friends, rivals = class_neighbours(mapped, y, self.k1, 20)
            to_friend = np.linalg.norm(mapped - mapped[friends[:, 0]], axis=1)
            to_rivals = np.linalg.norm(mapped[:, None] - mapped[rivals], axis=2)
            first = np.minimum((to_rivals < to_friend[:, None]).sum(axis=1), 20 - self.k2)
            rivals = np.take_along_axis(rivals, first[:, None] + np.arange(self.k2), axis=1)
        row = np.arange(len(y))[:, None, None]
        columns = np.broadcast_arrays(row, friends[:, :, None], row, rivals[:, None, : self.k2])
        return Constraints.from_quadruplets(Z, np.stack(columns, axis=-1), self.gamma)


GLOBAL = {"n_metrics": 1, "max_metrics": 1}
TRIPLETS = GLOBAL | {"constraints": "triplets"}
AGAIN = TRIPLETS | {"n_rounds": 8}
RANKED = GLOBAL | {"constraints": "ranked", "k1": 10, "k2": 10}
SELECTIONS = {
    "pairs (the paper's)": MMLLMF(**GLOBAL),
    "triplets": MMLLMF(**TRIPLETS),
    "quadruplets": MMLLMF(**GLOBAL, constraints="quadruplets"),
    "random triplets": OtherSelection(**TRIPLETS, rule="random"),
    "pairs, 8 rounds": MMLLMF(**GLOBAL, n_rounds=8),
    "triplets, 8 rounds": MMLLMF(**AGAIN),
    "triplets, 8 rounds, new friends only": OtherSelection(**AGAIN, rule="friends only"),
    "triplets, 8 rounds, semi-hard rivals": OtherSelection(**AGAIN, rule="semi-hard"),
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


STORED = [Stored("selections", trial, TASKS, lambda **_: (SELECTIONS, MMLLMF()))]

if __name__ == "__main__":
    main(STORED)
