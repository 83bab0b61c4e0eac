"""`EmbeddingAdapter` beside pytorch-metric-learning, its scores beside theirs, and FAISS.

    pip install torch pytorch-metric-learning faiss-cpu
    OMP_NUM_THREADS=1 python -m mmlbook.book.experiments.banking77_peers

Times are processor seconds on one thread, all taken in one run, after a warm-up.
"""

import time

import numpy as np
import pandas as pd

from mmlbook import EmbeddingAdapter
from mmlbook.book import RESULTS
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.datasets import load_banking77_embeddings
from mmlbook.deep.adapter.supervision import Classes
from mmlbook.deep.adapter.training import Trainer
from mmlbook.evaluation import retrieval_scores

PATH = RESULTS / "banking77_peers.csv"


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def supcon(X, y, width, epochs):
    """Train a linear layer from the identity, or from its default start if it is narrower."""
    import torch
    from pytorch_metric_learning.losses import SupConLoss

    torch.manual_seed(0)
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    layer, loss = torch.nn.Linear(X.shape[1], width, bias=False), SupConLoss(temperature=0.1)
    if width == X.shape[1]:
        torch.nn.init.eye_(layer.weight)
    optimiser = torch.optim.Adam(layer.parameters(), lr=3e-3)
    for _ in range(epochs):
        for batch in torch.randperm(len(X)).split(512):
            optimiser.zero_grad()
            loss(layer(X[batch]), y[batch]).backward()
            optimiser.step()
    weights = layer.weight.detach().numpy()
    return lambda rows: rows @ weights.T


def their_scores(Q, labels, G, known):
    """Score by `AccuracyCalculator`, which searches with FAISS."""
    from pytorch_metric_learning.utils.accuracy_calculator import AccuracyCalculator

    names = {"precision_at_1": "precision_at_1", "mean_average_precision_at_r": "map_at_r"}
    found = AccuracyCalculator(tuple(names), k="max_bin_count").get_accuracy(Q, labels, G, known)
    return {f"their_{ours}": found[theirs] for theirs, ours in names.items()}


def faiss_precision(Q, labels, G, known):
    """Return the precision at 1 of an exact and of an approximate index."""
    import faiss

    d, found = G.shape[1], {}
    graph = faiss.IndexHNSWFlat(d, 32, faiss.METRIC_INNER_PRODUCT)
    for name, index in {"faiss_flat": faiss.IndexFlatIP(d), "faiss_hnsw": graph}.items():
        index.add(G)
        found[name] = np.mean(known[index.search(Q, 1)[1][:, 0]] == labels)
    return found


def step_over_floor(X, y, steps=100):
    """Return the time of a training step, over that of its four matrix products alone."""
    rng = np.random.default_rng(0)
    classes = Classes.from_labels(y, rng)
    run = Trainer(X, np.eye(X.shape[1], dtype=np.float32), 128, 0.08, rng)
    F, L = X[classes.batch(0.08, rng)[0]], rng.random((X.shape[1], 128), np.float32)
    Ut = np.ascontiguousarray((F @ L).T)

    def products():
        for _ in range(steps):
            U = F @ L
            F.T @ ((U @ Ut) @ U)

    return timed(run.advance, classes, steps)[1] / timed(products)[1]


def run(seed):
    """Return a row for each method. They are one task, since their times are compared."""
    data = load_banking77_embeddings()
    X = data.X_train
    classes, y = np.unique(data.y_train, return_inverse=True)
    labels = np.searchsorted(classes, data.y_test)
    EmbeddingAdapter().fit(X[::20], y[::20])
    supcon(X[::20].copy(), y[::20].copy(), 384, 1)
    adapter = EmbeddingAdapter(random_state=seed, n_jobs=1)
    methods = {
        "EmbeddingAdapter": lambda: adapter.fit(X, y).transform,
        "SupCon, 30 epochs": lambda: supcon(X, y, 384, 30),
        "SupCon, 10 epochs": lambda: supcon(X, y, 384, 10),
    }
    rows = []
    for method, fit in methods.items():
        embed, seconds = timed(fit)
        search = embed(data.X_test), labels, embed(X), y
        rows.append({"method": method, "seconds": seconds} | retrieval_scores(*search))
        if method == "EmbeddingAdapter":
            rows[-1] |= their_scores(*search) | faiss_precision(*search)
            rows[-1]["step_over_floor"] = step_over_floor(X, y)
    return pd.DataFrame(rows).round(5).to_dict("records")


STORED = [Stored("banking77_peers", run, [{"seed": 0}], lambda seed: EmbeddingAdapter(), n_jobs=1)]

if __name__ == "__main__":
    main(STORED)
