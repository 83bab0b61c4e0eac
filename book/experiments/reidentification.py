"""Figure 5 of Guo et al. (2023): CMC curves on VIPeR and PRID450S, over ten splits.

Each method's settings are chosen, split by split, on a held-out third of the training people.
"""

import warnings
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import ParameterGrid
from sklearn.preprocessing import StandardScaler

import mmlbook
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.datasets import load_prid450s, load_viper
from mmlbook.evaluation import (
    ReidentificationResult,
    evaluate_reidentification,
    reidentification_splits,
)
from mmlbook.features import GOGNormalizer, gog

RESULTS = Path(__file__).parents[1] / "results"
PATH = RESULTS / "reidentification.csv"
DATASETS = {"VIPeR": partial(load_viper, download=False), "PRID450S": load_prid450s}
RANKS = [f"rank{k}" for k in range(1, 31)]

STOP = {"max_iter": [3, 10, 50]}  # With two images a person, stopping early matters most.

# Features, then method, then the learner and its grid. "span" is every principal direction of
# the training images, which for KISSME is the same as every feature and is quicker to tune.
METHODS = {
    "pca50": {
        "Euclidean": (None, {}),
        "Whitened": (StandardScaler(), {}),
        "NCA": (mmlbook.NCA(), STOP),
        "LMNN": (mmlbook.LMNN(n_targets=1), STOP),
        "GMML": (mmlbook.GMML(), {"t": [0.5, 0.3, 0.1]}),
        "GNSML": (mmlbook.GNSML(), STOP),
        "ANML": (mmlbook.ANML(), STOP),
        "SCML": (mmlbook.SCML(n_targets=1), STOP),
        "Local SCML": (mmlbook.LocalSCML(n_targets=1), STOP),
        "CMML": (mmlbook.CMML(n_targets=1), STOP),
        "LIFT": (mmlbook.LIFT(), STOP),
        "MML-LMF": (mmlbook.MMLLMF(gamma=4, k1=1), STOP | {"n_metrics": [1, 8, 64]}),
        "MML-LMF (auto)": (mmlbook.MMLLMF(prior="auto", constraints="auto"), {}),
        "FusedNCA": (mmlbook.FusedNCA(), {}),
        "KISSME": (mmlbook.KISSME(), {}),
        "XQDA": (mmlbook.XQDA(), {}),
    },
    "span": {"KISSME": (mmlbook.KISSME(), {"ridge": [0.03, 0.3, 3]})},
    "all": {"Euclidean": (None, {}), "XQDA": (mmlbook.XQDA(), {})},
}


@lru_cache(maxsize=1)
def load(dataset):
    """Return descriptors, people, cameras and the ten splits."""
    data = DATASETS[dataset]()
    splits = reidentification_splits(data.people, data.cameras)
    return gog(data.images, cache=True), data.people, data.cameras, splits


def coordinates(gram, train):
    """Return principal coordinates, from every row's inner products with the training rows.

    This is PCA fitted on the training rows, at the cost of an n-by-n eigenproblem.
    """
    gram = gram - gram[train].mean(axis=0)
    gram -= gram.mean(axis=1, keepdims=True)
    values, vectors = np.linalg.eigh(gram[train])
    values, vectors = values[:0:-1], vectors[:, :0:-1]  # Centring makes the smallest zero.
    return gram @ (vectors / np.sqrt(values))


@lru_cache(maxsize=1)
def normalised(dataset, split):
    """Return all descriptors, normalised by the split's training people."""
    X, _, _, splits = load(dataset)
    return GOGNormalizer().fit(X[splits[split][0]]).transform(X)


@lru_cache(maxsize=1)
def principal(dataset, split):
    """Return the principal coordinates that all methods share."""
    Z, train = normalised(dataset, split), load(dataset)[3][split][0]
    return coordinates(Z @ Z[train].T, train)


def choose(learner, grid, X, people, cameras):
    """Return the setting with the best mean average precision on a third of these people."""
    inner = reidentification_splits(people, cameras, 1, test_size=1 / 3)

    def score(setting):
        model = clone(learner).set_params(**setting)
        result = evaluate_reidentification(model, X, people, cameras, splits=inner)
        return result.mean_average_precision[0]

    return max(ParameterGrid(grid), key=score)


def run(dataset, split, features, method):
    """Return one method's CMC curve and mean average precision on one split."""
    _, people, cameras, splits = load(dataset)
    X = normalised(dataset, split) if features == "all" else principal(dataset, split)
    X = X[:, :50] if features == "pca50" else X
    (learner, grid), train, setting = METHODS[features][method], splits[split][0], {}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        if grid:
            setting = choose(learner, grid, X[train], people[train], cameras[train])
            learner = clone(learner).set_params(**setting)
        result = evaluate_reidentification(learner, X, people, cameras, splits=[splits[split]])
    scores = np.r_[result.mean_average_precision, result.cmc[0]].round(4)
    chosen = " ".join(f"{name}={value}" for name, value in setting.items())
    return {"chosen": chosen or None} | dict(zip(["mAP", *RANKS], scores))


def as_results(rows):
    """Turn a DataFrame of stored rows into a dict of results, for `plot_cmc`."""
    return {
        method: ReidentificationResult(part[RANKS].to_numpy(), part["mAP"].to_numpy())
        for method, part in rows.groupby("method", sort=False)
    }


TASKS = [
    {"dataset": dataset, "split": split, "features": features, "method": method}
    for dataset in DATASETS
    for split in range(10)
    for features in METHODS
    for method in METHODS[features]
]


def depends(features, method, **_):
    return gog, GOGNormalizer(), METHODS[features][method]


STORED = [Stored("reidentification", run, TASKS, depends, prepare=load_viper)]

if __name__ == "__main__":
    main(STORED)
