"""Why MML-LMF trails the closed forms on images: one change at a time to the paper's settings.

Features and splits are those of Figures 5 and 6, at PCA 50; the first five splits or folds are
used. The score is rank 1 in re-identification, and AUC on LFW.
"""

import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import ParameterGrid

from mmlbook import KISSME, MMLLMF
from mmlbook.book.experiments import faces, reidentification
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.evaluation import ranking_scores, reidentification_splits

PATH = Path(__file__).parents[1] / "results" / "mmllmf_images.csv"
LAMBDA2 = [0.001, 0.01, 0.1, 1.0]
EARLY_STOPS = {"max_iter": [3, 10, 30]}
PULLS = {"pull": [0.03, 0.3, 1, 3, 10], "standardize": [True, False]}


class Ranking:
    """One split of a re-identification set. Its parts are arrays of rows."""

    paper = {"gamma": 4, "k1": 1, "pull": 0}
    grid = {"k2": [1, 2, 3], "lambda2": LAMBDA2}

    def __init__(self, dataset, split):
        _, self.people, self.cameras, splits = reidentification.load(dataset)
        self.X = reidentification.principal(dataset, split)[:, :50]
        self.train, self.test = splits[split][0], np.concatenate(splits[split][1:])
        labels = self.people[self.train], self.cameras[self.train]
        kept, *held = reidentification_splits(*labels, 1, test_size=1 / 3)[0]
        self.kept, self.held = self.train[kept], self.train[np.concatenate(held)]

    def fit(self, learner, rows):
        return learner.fit(self.X[rows], self.people[rows])

    def scores(self, model, rows, other_end=False):
        """Return rank 1, and the steadier score by which settings are chosen."""
        a, b = (rows[self.cameras[rows] == camera] for camera in (0, 1))
        if other_end:
            distances = model.pairwise_distances(self.X[b], self.X[a]).T
        else:
            distances = model.pairwise_distances(self.X[a], self.X[b])
        cmc, precision = ranking_scores(distances, self.people[a], self.people[b])
        return cmc[0], precision


class Verification:
    """One fold of LFW, with the network's features. Its parts are masks of pairs."""

    paper = {"pull": 0}
    grid = {"lambda2": LAMBDA2}

    def __init__(self, fold):
        self.data, self.X = faces.load("network"), faces.principal("network", fold)
        self.test, self.held = self.data.folds == fold, self.data.folds == fold + 1
        self.train, self.kept = ~self.test, ~self.test & ~self.held

    def fit(self, learner, part):
        rows, pairs = np.unique(self.data.pairs[part], return_inverse=True)
        return learner.fit_pairs(self.X[rows], pairs.reshape(-1, 2), self.data.same[part])

    def scores(self, model, part, other_end=False):
        """Return the AUC twice. With `other_end`, one end of a pair brings the metric, not both."""
        rows, pairs = np.unique(self.data.pairs[part], return_inverse=True)
        X, pairs = self.X[rows], pairs.reshape(-1, 2)
        distances = model.pair_distances(X, pairs)
        if not other_end:
            distances = distances + model.pair_distances(X, pairs[:, ::-1])
        return (roc_auc_score(self.data.same[part], -distances),) * 2


def chosen_on_training_people(task, grid):
    """Fit the global map with the setting that does best on the held-out training people."""

    def learner(setting):
        return MMLLMF(1, max_metrics=1, **task.paper | setting)

    def held_out(setting):
        return task.scores(task.fit(learner(setting), task.kept), task.held)[1]

    setting = max(ParameterGrid(grid), key=held_out)
    return task.fit(learner(setting), task.train), setting


def chosen_on_test_people(task):
    """Return the best model on the test data, over the paper's grid and every step of fusion."""

    def candidates():
        for setting in ParameterGrid(task.grid):
            model = task.fit(MMLLMF(1, **task.paper | setting), task.train)
            for step, n_metrics in enumerate(model.path_.n_metrics):
                yield model.at_step(step), setting | {"n_metrics": n_metrics}

    return max(candidates(), key=lambda candidate: task.scores(candidate[0], task.test)[0])


def run(dataset, split):
    """Return a row for each variant: its scores on the training and on the test people."""
    task = Verification(split) if dataset == "LFW" else Ranking(dataset, split)

    def row(variant, model, setting=None, other_end=False):
        counts = getattr(model, "counts_", {})
        chosen = " ".join(f"{name}={value}" for name, value in (setting or {}).items())
        return {
            "variant": variant,
            "train": round(task.scores(model, task.train, other_end)[0], 4),
            "test": round(task.scores(model, task.test, other_end)[0], 4),
            "constraints": counts.get("constraints"),
            "violated": counts.get("violated"),
            "chosen": chosen or None,
        }

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        paper = task.fit(MMLLMF(1, **task.paper), task.train)
        unscaled = task.fit(MMLLMF(1, standardize=False, **task.paper), task.train)
        rows = [
            row("Global map", paper),
            row("Local metrics", paper.at_step(0)),
            row("Local, other end", paper.at_step(0), other_end=True),
            row("Unscaled", unscaled),
            row("Best on test", *chosen_on_test_people(task)),
            row("Early stopping", *chosen_on_training_people(task, EARLY_STOPS)),
            row("Tuned pull", *chosen_on_training_people(task, PULLS)),
        ]
        if dataset != "LFW":  # LFW's pairs are given, so there are no neighbours to choose.
            many = task.fit(MMLLMF(1, max_metrics=1, k2=100, **task.paper), task.train)
            rows.append(row("100 rivals", many))
            tuned = chosen_on_training_people(task, PULLS | {"k2": [100]})
            rows.append(row("100 rivals, tuned pull", *tuned))
        return [*rows, row("KISSME", task.fit(KISSME(), task.train))]


TASKS = [
    {"dataset": dataset, "split": split}
    for dataset in (*reidentification.DATASETS, "LFW")
    for split in range(5)
]


def depends(dataset, split):
    descriptors = faces.described_by("network") if dataset == "LFW" else reidentification.gog
    return descriptors, MMLLMF(), KISSME(), LAMBDA2, EARLY_STOPS, PULLS


STORED = [Stored("mmllmf_images", run, TASKS, depends, prepare=faces.prepare)]

if __name__ == "__main__":
    main(STORED)
