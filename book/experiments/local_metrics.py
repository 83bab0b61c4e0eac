"""Do local metrics beat their own global map, on larger data where regimes should exist?

The sets are the 18 raw tables, the KTH log and Letter. A numeric target is cut into thirds, and a
wait at KTH at one hour. A set has one split, and nothing is chosen on its test rows. Each gain is
in accuracy under 3-NN, with a standard error from 40 runs of consecutive test rows, which allows
for the likeness of a log's neighbouring rows.
"""

import zipfile

import numpy as np
import pandas as pd
from sklearn.feature_selection import SelectKBest, VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from mmlbook import MMLLMF
from mmlbook.book.experiments import real_queues
from mmlbook.book.experiments._fingerprint import Stored, main, quietly
from mmlbook.core.vote import vote
from mmlbook.datasets._files import find_file
from mmlbook.evaluation import benchmark_split
from mmlbook.kernels.search import Index

#: The tables on which, with the development sets, the stretch was designed.
DESIGN = [
    "abalone", "bike_sharing", "concrete", "cps1988", "credit_data", "diamonds", "hpc_jobs",
    "miami_housing", "qsar_biodeg", "sick", "wine_quality",
]  # fmt: skip
FRESH = [
    "adult", "anneal", "coupon", "cylinder_bands", "house_prices", "splice", "students_dropout",
    "kth", "letter",
]  # fmt: skip
TASKS = [{"dataset": name} for name in DESIGN + FRESH]
TRAINING_ROWS, TEST_ROWS, COLUMNS, RUNS = 3000, 4000, 50, 40
SHRINK, MANY_VOTERS = 0.3, 15
PAPER, VARIANT = MMLLMF(), MMLLMF(prior="auto", constraints="auto")


def table(name):
    """Return a random split of a raw table, one-hot, with the columns that training ranks best."""
    path = find_file("tables.zip", source="the sources that the chapter on tables lists")
    with zipfile.ZipFile(path) as archive:
        (member,) = (file for file in archive.namelist() if file.split("/")[-1] == f"{name}.csv")
        frame = pd.read_csv(archive.open(member)).sample(frac=1, random_state=1)
    y, cut = frame.pop("target"), min(TRAINING_ROWS, round(0.7 * len(frame)))
    y = np.digitize(y, y[:cut].quantile([1 / 3, 2 / 3])) if y.nunique() > 20 else y.factorize()[0]
    X = pd.get_dummies(frame).to_numpy(float)
    reduce = make_pipeline(SimpleImputer(strategy="median"), VarianceThreshold())
    if reduce.fit_transform(X[:cut]).shape[1] > COLUMNS:
        reduce = make_pipeline(reduce, SelectKBest(k=COLUMNS)).fit(X[:cut], y[:cut])
    X = reduce.transform(X)
    return X[:cut], X[cut:][:TEST_ROWS], y[:cut], y[cut:][:TEST_ROWS]


def split(dataset):
    """Return a set's training and test rows. KTH's test rows come after its training rows."""
    if dataset == "letter":
        return benchmark_split("letter")
    if dataset != "kth":
        return table(dataset)
    X, rows = real_queues.observations("KTH")
    X, y, later = X.to_numpy(float), (rows.wait > 1).to_numpy(int), rows.test.to_numpy()
    return X[~later], X[later], y[~later], y[later]


def shrunk_predictions(model, X_train, y_train, X_test):
    """Vote with the most metrics of the path, each bias shrunk toward zero."""
    maps, owner = model.at_step(0).local_components_, model.at_step(0).assign_metrics()
    maps = maps[0] + SHRINK * (maps - maps[0])
    index = Index(X_train, maps, owner)
    return vote(y_train[index.nearest(X_test, 3)[1]], y_train.max() + 1).argmax(axis=1)


def trial(dataset):
    """Return a row for each remedy: its gain over the global map of the same fit."""
    X_train, X_test, y_train, y_test = split(dataset)
    with quietly():
        paper, variant = (model.fit(X_train, y_train) for model in (PAPER, VARIANT))
    votes = sum(paper.at_step(s).predict_proba(X_test) for s in range(0, len(paper.path_), 2))
    wide = variant.at_step(-1).set_params(n_neighbors=MANY_VOTERS)
    remedies = {
        "paper": (paper, paper.predict(X_test)),
        "shrunk": (paper, shrunk_predictions(paper, X_train, y_train, X_test)),
        "averaged": (paper, paper.classes_[votes.argmax(axis=1)]),
        "stretch": (variant, variant.predict(X_test)),
        "more voters": (variant, wide.predict(X_test)),
    }
    rows = []
    for remedy, (model, predicted) in remedies.items():
        before = model.at_step(-1).predict(X_test) == y_test
        change = (predicted == y_test).astype(float) - before
        error = np.std([run.mean() for run in np.array_split(change, RUNS)], ddof=1) / RUNS**0.5
        scores = {"global_accuracy": before.mean(), "gain": change.mean(), "error": error}
        rows.append({"remedy": remedy} | {name: round(score, 5) for name, score in scores.items()})
    return rows


def depends(dataset):
    return PAPER, VARIANT, TRAINING_ROWS, TEST_ROWS, COLUMNS, RUNS, SHRINK, MANY_VOTERS


STORED = [Stored("local_metrics", trial, TASKS, depends)]

if __name__ == "__main__":
    main(STORED)
