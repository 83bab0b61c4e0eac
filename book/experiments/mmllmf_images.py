"""Why the paper's MML-LMF trails the closed forms in re-identification: one change at a time.

Features and splits are those of Figure 5, at PCA 50, and the first five splits are used.
"""

import numpy as np
from sklearn.model_selection import ParameterGrid

from mmlbook import KISSME, MMLLMF
from mmlbook.book.experiments import reidentification
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.evaluation import ranking_scores

PAPER = {"n_metrics": 1, "gamma": 4, "k1": 1, "pull": 0}
GRID = {"k2": [1, 2, 3], "lambda2": [0.001, 0.01, 0.1, 1.0]}
GLOBAL = PAPER | {"max_metrics": 1}
CHANGES = {
    "100 rivals": MMLLMF(**GLOBAL, k2=100),
    "Three iterations": MMLLMF(**GLOBAL, max_iter=3),
    "From KISSME": MMLLMF(**GLOBAL | {"pull": 10}, prior=KISSME()),
    "KISSME": KISSME(),
}
TASKS = [{"dataset": name, "split": s} for name in reidentification.DATASETS for s in range(5)]


def run(dataset, split):
    """Return a row for each variant: its rank 1 on the training and on the test people."""
    _, people, cameras, splits = reidentification.load(dataset)
    X = reidentification.principal(dataset, split)[:, :50]
    train, test = splits[split][0], np.concatenate(splits[split][1:])

    def fit(learner):
        with quietly():
            return learner.fit(X[train], people[train])

    def rank1(model, rows=test):
        a, b = (rows[cameras[rows] == camera] for camera in (0, 1))
        return ranking_scores(model.pairwise_distances(X[a], X[b]), people[a], people[b])[0][0]

    paper = fit(MMLLMF(**PAPER))
    paths = (fit(MMLLMF(**PAPER, **setting)) for setting in ParameterGrid(GRID))
    steps = (model.at_step(step) for model in paths for step in range(len(model.path_)))
    models = {"Global map": paper, "Local metrics": paper.at_step(0)}
    models["Best on test"] = max(steps, key=rank1)
    models |= {name: fit(learner) for name, learner in CHANGES.items()}
    return [
        {
            "variant": name,
            "train": round(rank1(model, train), 4),
            "test": round(rank1(model), 4),
            "constraints": getattr(model, "counts_", {}).get("constraints"),
            "violated": getattr(model, "counts_", {}).get("violated"),
        }
        for name, model in models.items()
    ]


def depends(dataset, split):
    return reidentification.gog, PAPER, GRID, CHANGES


STORED = [Stored("mmllmf_images", run, TASKS, depends)]

if __name__ == "__main__":
    main(STORED)
