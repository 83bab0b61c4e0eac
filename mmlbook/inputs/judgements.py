"""Reading judgements of similarity: pairs, triplets and quadruplets, given as row numbers."""

from typing import Any

import numpy as np

from ..kernels.types import Array
from .series import decode_dictionary

#: By the number of rows in a judgement, the method that learns from it and its arguments.
_METHODS = {
    2: ("fit_pairs", "X, pairs, same"),
    3: ("fit_triplets", "X, triplets"),
    4: ("fit_quadruplets", "X, quadruplets"),
}


def read_rows(rows: Any, n: int, width: int, name: str) -> Array:
    """Return an (m, `width`) array of row numbers below `n`."""
    rows = np.asarray(rows)
    if rows.shape[1:] != (width,) or not rows.size:
        raise ValueError(f"{name} must be row numbers of shape (m, {width}), not {rows.shape}.")
    if rows.dtype.kind not in "iuf" or (rows != np.round(rows)).any():
        raise ValueError(f"{name} must hold whole row numbers of X.")
    if rows.min() < 0 or rows.max() >= n:
        raise ValueError(f"{name} holds row numbers outside 0 to {n - 1}, the rows of X.")
    return rows.astype(np.int64)


def read_same(same: Any, m: int) -> Array:
    """Return as booleans `m` pair labels given as booleans, 0/1 or -1/+1."""
    if np.ma.is_masked(same):
        raise ValueError("same has missing values. Drop the pairs that were not judged.")
    same = np.asarray(decode_dictionary(same))
    if same.shape != (m,):
        raise ValueError(f"same has shape {same.shape}, and there are {m} pairs.")
    values = set(same.tolist())
    if not (values <= {0, 1} or values <= {-1, 1}):
        raise ValueError(f"same must hold booleans, 0/1 or -1/+1, not {list(values)[:4]}.")
    return same == 1


def _are_labelled_pairs(X: Array, y: Any) -> bool:
    """Say whether the labels are -1 and 1, and two columns of integers draw from one pool."""
    first, second = X.T
    smaller, largest = sorted(X.max(axis=0))
    has_signs = set(np.ravel(y).tolist()) == {-1, 1}
    share_a_range = smaller >= largest / 3
    n_equal = np.sum(first == second)
    seldom_equal = n_equal <= len(X) / min(20, 2 * largest + 2)
    return has_signs and share_a_range and seldom_equal


def refuse_judgements(model: Any, X: Any, y: Any) -> None:
    """Refuse pairs, triplets or quadruplets passed to `fit`, as metric-learn takes them."""
    if not isinstance(X, np.ndarray | list | tuple):
        return
    X = np.asarray(X)
    width = X.shape[1] if X.ndim > 1 else 0
    if width not in _METHODS or not X.size:
        return
    method, arguments = _METHODS[width]
    offered = hasattr(model, method)
    are_rows = offered and X.ndim == 2 and X.dtype.kind in "iu" and X.min() >= 0
    if are_rows and y is not None:
        are_rows = width == 2 and _are_labelled_pairs(X, y)
    if are_rows or X.ndim == 3:
        who = "" if offered else f", on a learner that has it, as {type(model).__name__} does not"
        features = " If these really are features, pass them as floats, with y." if are_rows else ""
        raise ValueError(
            f"fit takes a table of features and labels, and this looks like groups of {width} "
            f"rows. Call {method}({arguments}), with row numbers of X{who}.{features}"
        )
