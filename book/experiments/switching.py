"""Each learner beside its counterpart in metric-learn: distances, accuracy, time and memory.

Run ``python -m experiments.switching`` on Linux; from nothing it takes about 15 minutes, nearly
all of them the peer's. Both libraries keep their defaults and get the same standardised features,
and the same 3-NN vote scores both maps.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.linalg import eigh
from scipy.spatial.distance import cdist, pdist

import mmlbook
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.book.experiments.peer import PEER, peer_python
from mmlbook.book.experiments.switching_worker import fit
from mmlbook.datasets import DEVELOPMENT_SETS
from mmlbook.evaluation import benchmark_split

BOOK = Path(__file__).parents[1]
PEERS = {name: name for name in ["Covariance", "LFDA", "NCA", "LMNN", "MLKR"]} | {
    name: f"{name}_Supervised" for name in ["RCA", "SDML", "LSML", "MMC", "ITML", "SCML"]
}
LIBRARIES = ["metric_learn", "mmlbook"]
#: Splits of each development set: three, or fewer where one takes the peer minutes.
SPLITS = dict.fromkeys(PEERS, 3) | {"MMC": 1, "LMNN": 1}


def standardised(dataset, seed):
    """Return a split without constant columns, scaled as its training part asks."""
    X, X_test, y, y_test = benchmark_split(dataset, seed)
    keep = np.ptp(X, axis=0) > 0
    centre, scale = X[:, keep].mean(axis=0), X[:, keep].std(axis=0)
    return (X[:, keep] - centre) / scale, (X_test[:, keep] - centre) / scale, y, y_test


def fits(library, name, splits, **arguments):
    """Fit a class to the training part of each split, on one thread of a new process."""
    python = peer_python() if library == "metric_learn" else sys.executable
    environment = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/data.npz"
        np.savez(path, *(array for X, _, y, _ in splits for array in (X, y)))
        job = json.dumps([library, name, arguments, path])
        command = [python, Path(__file__).with_name("switching_worker.py"), job]
        return json.loads(subprocess.check_output(command, env=environment))


def vote(L, X, X_test, y, y_test):
    """Return the accuracy of 3-NN under the map `L`."""
    if L is None or not np.any(L):
        return None
    L = np.transpose(L) / abs(np.array(L)).max()
    return round(mmlbook.Mahalanobis(standardize=False).fit(X @ L, y).score(X_test @ L, y_test), 4)


def accuracy(library, method, seed):
    """Score one split of every development set. MLKR takes the class number as its target."""
    splits = [standardised(dataset, seed) for dataset in DEVELOPMENT_SETS]
    if library == "metric_learn":
        found = fits(library, PEERS[method], splits)
    else:
        found = [fit(getattr(mmlbook, method), {}, X, y) for X, _, y, _ in splits]
    return [
        {"dataset": dataset, "accuracy": vote(row["map"], *split), "failures": row["failures"]}
        for dataset, split, row in zip(DEVELOPMENT_SETS, splits, found)
    ]


def speed(method):
    """Time both libraries on Segment, after a fit that loads their code; and ours on Letter."""
    X, X_test, y, y_test = segment = standardised("segment", 0)
    warm_up = X[::12, :3], None, y[::12], None
    row = {}
    for library in LIBRARIES:
        quick = library == "mmlbook" or method in ("Covariance", "LFDA", "RCA", "SDML", "LSML")
        name = PEERS[method] if library == "metric_learn" else method
        found = fits(library, name, [warm_up, *[segment] * (1 + 4 * quick)])
        best = min(found[1:], key=lambda timed: timed["cpu"])
        row |= {
            f"{library}_cpu_seconds": round(best["cpu"], 4),
            f"{library}_iterations": best["iterations"],
            f"{library}_accuracy": vote(best["map"], X, X_test, y, y_test),
        }
    letter = fits("mmlbook", method, [standardised("letter", 0)])[0]
    return row | {"letter_cpu_seconds": round(letter["cpu"], 2), "letter_mb": letter["peak_mb"]}


def altered_lfda(X, y, k):
    """Return the map of Sugiyama's formulas after two changes that give metric-learn's result.

    The local scales are a column of the partly sorted distances, in place of each row's k-th
    smallest. And the local within-class scatter is added to the mixture, not subtracted.
    """
    within, mixture = 0, len(X) * np.cov(X.T, ddof=0)
    for rows in (X[y == c] for c in np.unique(y)):
        D = cdist(rows, rows, "sqeuclidean")
        scales = np.sqrt(np.partition(D, k, axis=0)[:, k])
        A = np.exp(-D / (np.outer(scales, scales) + 1e-200)) * (np.outer(scales, scales) > 0)
        local = (rows.T * A.sum(axis=1)) @ rows - rows.T @ A @ rows
        within += local / len(rows)
        mixture += (local - len(rows) ** 2 * np.cov(rows.T, ddof=0)) / len(X)
    values, vectors = eigh(mixture + within, within)
    return (vectors * np.sqrt(values)).T


def distances(dataset):
    """Compare closed forms by the largest relative gap between distances, after rescaling."""
    X, _, y, _ = split = standardised(dataset, 0)
    order = np.random.default_rng(0).permutation(len(y))

    def peer(name, split=split, **arguments):
        return np.array(fits("metric_learn", name, [split], **arguments)[0]["map"])

    def ours(name, **arguments):
        return getattr(mmlbook, name)(**arguments).fit(X, y).components_

    lfda, k = peer("LFDA"), min(7, X.shape[1] - 1)
    maps = {
        "Covariance": (peer("Covariance"), ours("Covariance")),
        "RCA": (peer("RCA"), ours("RCA")),
        "RCA, two components": (peer("RCA", n_components=2), ours("RCA", n_components=2)),
        "LFDA": (lfda, ours("LFDA", k=k)),
        "its LFDA on shuffled rows": (lfda, peer("LFDA", (X[order], None, y[order], None))),
        "LFDA with its two changes": (lfda, altered_lfda(X, y, k)),
    }
    rows, distinct = [], np.unique(X, axis=0)
    for case, (first, second) in maps.items():
        ratios = pdist(distinct @ first.T) / pdist(distinct @ second.T)
        rows.append(
            {"case": case, "gap": float(f"{abs(ratios / np.median(ratios) - 1).max():.2g}")}
        )
    return rows


def depends(method=None, library=None, **_):
    ours = [method] if method else ["Covariance", "RCA", "LFDA"]
    return PEER, [getattr(mmlbook, name)() for name in ours if library != "metric_learn"]


ACCURACY_TASKS = [
    {"library": library, "method": method, "seed": seed}
    for method in PEERS
    for seed in range(SPLITS[method])
    for library in LIBRARIES
]
SMALL_SETS = [{"dataset": name} for name in ("iris", "wine", "vehicle")]
STORED = [
    Stored("switching_distances", distances, SMALL_SETS, depends, n_jobs=1),
    Stored("switching_accuracy", accuracy, ACCURACY_TASKS, depends, n_jobs=1),
    Stored("switching_speed", speed, [{"method": method} for method in PEERS], depends, n_jobs=1),
]

if __name__ == "__main__":
    main(STORED)
