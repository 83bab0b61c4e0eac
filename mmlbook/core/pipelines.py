"""Any estimator, alone or at the end of a pipeline, as a distance between rows."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing as take

from ..inputs.judgements import read_rows
from ..inputs.reading import read_table
from ..kernels.types import Array


def steps_of(model: Any) -> list[Any]:
    """Flatten nested pipelines. No step at all is [None], which is Euclidean distance."""
    if not isinstance(model, Pipeline):
        return [None if model == "passthrough" else model]
    steps = [inner for _, step in model.steps for inner in steps_of(step) if inner is not None]
    return steps or [None]


def fit_front(learner: Any, X: Any, y: Array) -> tuple[Any, Any, Any]:
    """Clone `learner`; fit all but a pipeline's last step; return it, its last step, and rows."""
    model = None if learner is None else clone(learner)
    *front, last = steps_of(model)
    if not (last is None or hasattr(last, "pairwise_distances") or hasattr(last, "transform")):
        raise TypeError(
            f"{type(last).__name__} gives no distance: it needs pairwise_distances or transform."
        )
    for step in front:
        X = step.fit_transform(X, y)
    return model, last, X


def embed(model: Any, X: Any) -> tuple[Any, Any]:
    """Pass `X` through a fitted model; return the rows and the function that compares them."""
    *front, last = steps_of(model)
    for step in front:
        X = step.transform(X)
    if hasattr(last, "pairwise_distances"):
        return X, last.pairwise_distances
    if last is not None:
        X = last.transform(X)
    return read_table(X).astype(float), cdist


def finite(distances: Any) -> Array:
    """Refuse distances that cannot be ranked."""
    distances = np.asarray(distances, dtype=np.float64)
    if not np.isfinite(distances).all():
        raise ValueError(
            "Some distances are NaN or infinite. Drop or impute the rows with such features."
        )
    return distances


def count_rows(X: Any) -> int:
    """Return the length of a list, an array, a sparse matrix or a data frame."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def rows_in(X: Any, pairs: Array) -> tuple[Any, Array]:
    """Return only the rows that pairs or comparisons name, and `pairs` as row numbers of those."""
    used, inverse = np.unique(pairs, return_inverse=True)
    return take(X, used), inverse.reshape(pairs.shape)


def pair_distances(model: Any, X: Any, pairs: Any) -> Array:
    """Return a fitted model's distance for each pair of row numbers of `X`.

    With local metrics, the distance from a to b need not be that from b to a. A pair has no
    order, so this is the mean of the two (:eq:`eq-faces-both-ends`). `model` may be a pipeline
    or a plain transformer, or None for Euclidean distance.
    """
    X, pairs = rows_in(X, read_rows(pairs, count_rows(X), 2, "pairs"))
    rows, measure = embed(model, X)
    last = steps_of(model)[-1]
    both_ways = np.vstack([pairs, pairs[:, ::-1]])

    def paired(block: Array) -> Array:
        first, second = block.T
        a, b = take(rows, first), take(rows, second)
        return np.linalg.norm(a - b, axis=1) if measure is cdist else np.diagonal(measure(a, b))

    if hasattr(last, "pair_distances"):
        distances = last.pair_distances(rows, both_ways)
    else:
        blocks = np.array_split(both_ways, 1 + len(pairs) // 64)
        distances = np.concatenate([paired(block) for block in blocks])
    return finite(distances).reshape(2, -1).mean(axis=0)
