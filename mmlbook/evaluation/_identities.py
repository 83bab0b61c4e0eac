"""What re-identification and verification share: any estimator as a distance between strangers."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from mmlbook.inputs.reading import read_target


def take(X: Any, rows: Any) -> Any:
    """Return these rows of an array, a list or a DataFrame."""
    return _safe_indexing(X, rows)


def numbered(labels: Any, n: int | None, name: str) -> np.ndarray:
    """Number labels of any type from 0, by first appearance, so that spelling has no effect."""
    _, first, codes = np.unique(
        read_target(labels, n, name), return_index=True, return_inverse=True
    )
    return np.argsort(np.argsort(first))[codes]


def fit_front(learner: Any, X: Any, y: np.ndarray) -> tuple[Any, Any, Any]:
    """Clone `learner`; fit all but a pipeline's last step; return it, its last step, and rows."""
    model = None if learner is None else clone(learner)
    steps = _steps(model)
    last = steps[-1]
    if not (last is None or hasattr(last, "pairwise_distances") or hasattr(last, "transform")):
        raise TypeError(
            f"{type(last).__name__} gives no distance: it needs pairwise_distances or transform."
        )
    for step in steps[:-1]:
        X = step.fit_transform(X, y)
    return model, last, X


def embed(model: Any, X: Any) -> tuple[Any, Any]:
    """Pass `X` through a fitted model; return the rows and the function that compares them."""
    *front, last = _steps(model)
    for step in front:
        X = step.transform(X)
    if hasattr(last, "pairwise_distances"):
        return X, last.pairwise_distances
    return np.asarray(X if last is None else last.transform(X), dtype=np.float64), cdist


def finite(distances: Any) -> np.ndarray:
    """Refuse distances that cannot be ranked."""
    distances = np.asarray(distances, dtype=np.float64)
    if not np.isfinite(distances).all():
        raise ValueError(
            "Some distances are NaN or infinite. Drop or impute the rows with such features."
        )
    return distances


def _steps(model: Any) -> list[Any]:
    """Flatten nested pipelines. No step at all is [None], which is Euclidean distance."""
    if not isinstance(model, Pipeline):
        return [None if model == "passthrough" else model]
    return [inner for _, step in model.steps for inner in _steps(step) if inner is not None] or [
        None
    ]
