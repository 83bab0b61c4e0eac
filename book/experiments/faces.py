"""Figure 6 of Guo et al. (2023): ROC curves on LFW's ten folds, at PCA 50.

Nothing is tuned on LFW. Learners have their defaults, with the paper's single target neighbour;
GMML has the t that re-identification prefers. To save time, NCA is stopped early, FusedNCA is
held to one metric, and neither is run on local binary patterns. The pretrained network's features
need the extra ``mmlbook[network]``. `RECIPE` is not held to 50 components.
"""

import warnings
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mmlbook
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.datasets import load_lfw
from mmlbook.evaluation import VerificationResult, evaluate_verification
from mmlbook.features import NetworkNormalizer, lbp, network

PATH = Path(__file__).parents[1] / "results" / "faces.csv"
VARIANT = "lfw-deepfunneled"  # Another alignment gives other scores.

# The curve is stored at these numbers of false accepts, out of a fold's 300 mismatched pairs.
FALSE_ACCEPTS = np.r_[0:6, 6:30:3, 30:90:10, 90:301:30]
CURVE = [f"fa{count}" for count in FALSE_ACCEPTS]

METHODS = {
    "Euclidean": None,
    "Whitened": StandardScaler(),
    "NCA": mmlbook.NCA(max_iter=20),
    "GMML": mmlbook.GMML(t=0.1),
    "ANML": mmlbook.ANML(),
    "SCML": mmlbook.SCML(n_targets=1),
    "Local SCML": mmlbook.LocalSCML(n_targets=1),
    "CMML": mmlbook.CMML(n_targets=1),
    "LIFT": mmlbook.LIFT(assign="neighbour"),
    "MML-LMF": mmlbook.MMLLMF(),
    "MML-LMF, 1 metric": mmlbook.MMLLMF(1),
    "MML-LMF (auto)": mmlbook.MMLLMF(prior="auto", constraints="auto"),
    "FusedNCA, 1 metric": mmlbook.FusedNCA(1),
    "KISSME": mmlbook.KISSME(),
}
NETWORK_ONLY = ["NCA", "FusedNCA, 1 metric", "Recipe"]
CELLS = {"shape": (140, 112), "grid": (3, 2), "dtype": "bfloat16"}
RECIPE = make_pipeline(NetworkNormalizer(CELLS["grid"]), PCA(200, random_state=0), mmlbook.KISSME())


@lru_cache(maxsize=1)
def load(features):
    """Return LFW's pairs with a row of `X` per image. It never downloads the images."""
    data = load_lfw(colour=features == "network", download=False)
    describe = partial(network, **CELLS) if features == "network" else lbp
    data.X = describe(data.pop("images"), cache=True)
    return data


def prepare():
    """Download LFW if need be, and fill the cache once."""
    data = load_lfw(colour=True)
    if data.variant != VARIANT:
        raise ValueError(f"The stored results are of {VARIANT}; these images are {data.variant}.")
    network(data.images, **CELLS, cache=True, verbose=True)


@lru_cache(maxsize=1)
def principal(features, fold):
    """Return 50 principal coordinates of every image, fitted on the other nine folds."""
    data = load(features)
    train = np.unique(data.pairs[data.folds != fold])
    pca = PCA(50, random_state=0, copy=False).fit(data.X[train])
    return pca.transform(data.X).astype(np.float64)


def run(features, fold, method):
    """Return one method's scores and ROC curve on one fold."""
    data = load(features)
    if method == "Recipe":
        learner, X = RECIPE, data.X
    else:
        learner, X = METHODS[method], principal(features, fold)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = evaluate_verification(
            learner, X, data.pairs, data.same, data.folds, test_folds=[fold]
        )
    curve = [result.true_accept_rate(count / 300)[0] for count in FALSE_ACCEPTS]
    scores = np.r_[result.auc, result.accuracy, result.threshold].round(5)
    return dict(zip(["auc", "accuracy", "threshold", *CURVE], [*scores, *np.round(curve, 4)]))


def as_results(rows):
    """Turn a DataFrame of stored rows into a dict of results, for `plot_verification_roc`."""
    return {
        method: VerificationResult(
            FALSE_ACCEPTS / 300,
            part[CURVE].to_numpy(),
            *part[["auc", "accuracy", "threshold"]].to_numpy().T,
        )
        for method, part in rows.groupby("method", sort=False)
    }


TASKS = [
    {"features": features, "fold": fold, "method": method}
    for features in ("lbp", "network")
    for fold in range(10)
    for method in [*METHODS, "Recipe"]
    if features == "network" or method not in NETWORK_ONLY
]


def described_by(features):
    """Return what decides the descriptors."""
    return VARIANT, (network, CELLS) if features == "network" else lbp


def depends(features, fold, method):
    return described_by(features), evaluate_verification, METHODS.get(method, RECIPE)


STORED = [Stored("faces", run, TASKS, depends, prepare=prepare)]

if __name__ == "__main__":
    main(STORED)
