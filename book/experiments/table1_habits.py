"""MML-LMF, best on test, with the authors' tie rule and with missing-value codes left in.

Only the sets on which those two habits matter most are run.
"""

from mmlbook import MMLLMF
from mmlbook.book.experiments.paper_protocol import GRID
from mmlbook.book.experiments.table1 import RESULTS, authors_score, coded_split
from mmlbook.evaluation import run_experiment

TASKS = [
    {"dataset": name, "seed": seed} for seed in range(5) for name in ("auto", "cleve", "glass")
]


def trial(dataset, seed):
    """Return the best test accuracy over all settings and all steps of the fusion path."""
    X_train, X_test, y_train, y_test = coded_split(dataset, seed)
    scores = []
    for k1, k2, lambda2 in GRID:
        model = MMLLMF(1, k1=k1, k2=k2, lambda2=lambda2).fit(X_train, y_train)
        for step in map(model.at_step, range(len(model.path_))):
            scores.append(authors_score(step, y_train, X_test, y_test))
    return {"best_accuracy": max(scores)}


if __name__ == "__main__":
    run_experiment(trial, TASKS, RESULTS / "table1_habits.csv", n_jobs=-1, verbose=True)
