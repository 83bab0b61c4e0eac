"""Brier scores on held-out replications of the wafer fab."""

from functools import cache

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

from mmlbook import StateCounts
from mmlbook.book.experiments import state_baselines as rivals
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.simulation import simulate_wafer_fab, wait_on_arrival

HOURS, RUNS, REPEATS = 2000, 8, range(5)
QUESTIONS = {
    "late": lambda hours: hours > 15,
    "on time": lambda hours: (hours > 11) & (hours <= 15),
}
TUNED = "tuned boosting"


@cache
def replication(seed):
    """Return the state that each lot of one run found, and the hours that it then took."""
    run = simulate_wafer_fab(HOURS, seed)
    return wait_on_arrival(run.times, run.states, run.arrivals, run.departures)


def observe(question, seeds):
    """Return the merged counts of some replications."""
    return sum(StateCounts(X, QUESTIONS[question](hours)) for X, hours in map(replication, seeds))


def seeds(repeat):
    """Return the seeds of the training replications, and of the test ones."""
    return np.arange(2 * RUNS).reshape(2, RUNS) + 100 * (repeat + 1)


def tuned_boosting(question, training):
    """Choose depth and number of trees on the last two training replications, then refit."""

    def fit(counts, depth, trees):
        model = HistGradientBoostingClassifier(
            learning_rate=0.05, max_depth=depth, max_iter=trees, early_stopping=False
        )
        return model.fit(*counts.to_rows())

    inner, (X, y, weights) = (
        observe(question, training[:-2]),
        observe(question, training[-2:]).to_rows(),
    )
    scores = {
        (depth, stage + 1): weights @ (p[:, 1] - y) ** 2
        for depth in (2, 3, 4, 6)
        for stage, p in enumerate(fit(inner, depth, 300).staged_predict_proba(X))
    }
    model = fit(observe(question, training), *min(scores, key=scores.get))
    return lambda X: model.predict_proba(X)[:, 1]


def compare(question, repeat, methods=(*rivals.METHODS, TUNED)):
    """Score each method on all test lots, and apart by how often their state was seen."""
    training, testing = seeds(repeat)
    train, (X, y, weights) = observe(question, training), observe(question, testing).to_rows()
    known = dict(zip(map(tuple, train.states), train.visits, strict=True))
    visits = np.array([known.get(tuple(x), 0) for x in X])
    parts = {"all": visits >= 0, "unseen": visits == 0, "common": visits >= 25}
    rows = []
    for method in methods:
        tuned = method == TUNED
        predict = tuned_boosting(question, training) if tuned else rivals.METHODS[method](train)
        error = (predict(X) - y) ** 2
        scores = {
            name: np.average(error[part], weights=weights[part]) for name, part in parts.items()
        }
        rows.append(
            {"method": method, **scores, "dimensions": getattr(predict, "dimensions", None)}
        )
    return rows


def trial(question, repeat, method):
    return compare(question, repeat, [method])


TASKS = [
    {"question": question, "repeat": repeat, "method": method}
    for repeat in REPEATS
    for question in QUESTIONS
    for method in (*rivals.METHODS, TUNED)
]
STORED = [
    Stored("wafer_fab", trial, TASKS, lambda method, **_: (HOURS, RUNS, rivals.learners(method)))
]

if __name__ == "__main__":
    main(STORED)
