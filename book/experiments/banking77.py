"""`EmbeddingAdapter` on Banking77: by width, by number of labels, from pairs, and on new classes.

    python -m mmlbook.book.experiments.banking77

The owners' test rows are the queries, and their training rows are the gallery.
"""

from functools import cache

import numpy as np
from sklearn.decomposition import PCA

from mmlbook import EmbeddingAdapter
from mmlbook.book import RESULTS
from mmlbook.book.experiments._fingerprint import Stored, main
from mmlbook.datasets import load_banking77_embeddings
from mmlbook.evaluation import retrieval_scores

PATH = RESULTS / "banking77.csv"
load = cache(load_banking77_embeddings)


def fitted(study, method, size, seed):
    """Return a fitted map, or None for the vectors as given, and the classes to search among."""
    data, rng = load(), np.random.default_rng(seed)
    X, y, classes = data.X_train, data.y_train, np.unique(data.y_train)
    members = {label: np.flatnonzero(y == label) for label in classes}
    width = size if study == "width" else None
    model = EmbeddingAdapter(width, new_classes=method == "new_classes=True", random_state=seed)
    rows = np.arange(len(y))
    if study == "labels":
        rows = np.concatenate([rng.permutation(own)[:size] for own in members.values()])
    if study == "unseen":
        seen, classes = np.split(rng.permutation(classes), [size])
        rows = np.flatnonzero(np.isin(y, seen))
    if method == "cosine":
        return None, classes
    if method == "PCA":
        return PCA(size, random_state=seed).fit(X), classes
    if study == "judgements":
        anchors = rng.integers(len(y), size=size)
        mates = [rng.choice(members[label]) for label in y[anchors]]
        if method == "pairs":
            return model.fit_pairs(X, np.column_stack([anchors, mates])), classes
        others = [rng.choice(np.flatnonzero(y != label)) for label in y[anchors]]
        return model.fit_triplets(X, np.column_stack([anchors, mates, others])), classes
    return model.fit(X[rows], y[rows]), classes


def run(study, method, size, seed):
    data = load()
    model, classes = fitted(study, method, size, seed)
    arguments = []
    for X, y in [(data.X_test, data.y_test), (data.X_train, data.y_train)]:
        kept = np.isin(y, classes)
        arguments += [X[kept] if model is None else model.transform(X[kept]), y[kept]]
    scores = {name: round(value, 4) for name, value in retrieval_scores(*arguments).items()}
    return scores | {"learned_share": getattr(model, "learned_share_", None)}


CASES = [
    ("width", "cosine", 384, 0),
    *(("width", "adapter", width, seed) for width in (384, 32) for seed in range(3)),
    *(("width", "adapter", width, 0) for width in (8, 16, 64)),
    *(("width", "PCA", width, 0) for width in (8, 16, 32, 64, 384)),
    *(("labels", "adapter", size, 0) for size in (2, 5, 10, 20, 50)),
    ("judgements", "pairs", 200, 0),
    ("judgements", "pairs", 5000, 0),
    ("judgements", "triplets", 5000, 0),
    *(
        ("unseen", method, 38, seed)
        for seed in range(3)
        for method in ("cosine", "adapter", "new_classes=True")
    ),
]
TASKS = [dict(zip(("study", "method", "size", "seed"), case)) for case in CASES]


def depends(method, **_):
    return {"cosine": [], "PCA": [PCA()]}.get(method, [EmbeddingAdapter()])


STORED = [Stored("banking77", run, TASKS, depends)]

if __name__ == "__main__":
    main(STORED)
