"""Reading what comes with each row: its label or numeric target, and its weight."""

import re
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from ..kernels.types import Array
from .categories import least_numeric
from .series import decode_dictionary


def _plain_objects(y: Array, name: str) -> Array:
    """Return Python objects as numbers if they are that; else check that they can be sorted."""
    labels = y.tolist()
    types = set(map(type, labels))
    if all(issubclass(own, (int, float, np.number, np.bool_)) for own in types):
        return np.array(labels)
    if len(types) == 1 and isinstance(labels[0], Enum):
        return y
    try:
        ordered = sorted(set(labels))
        if all(label is not None and label == label for label in ordered):
            return y
    except TypeError:
        pass
    raise ValueError(
        f"{name} has missing values, or labels that cannot be sorted. Drop the rows without a "
        "label, and give all labels one type, such as text."
    )


def read_target(y: Any, n: int | None = None, name: str = "y") -> Array:
    """Return `y` as one column with no missing values, of `n` rows if that is given."""
    if y is None:
        raise ValueError(f"This learner requires {name} to be passed, but the target y is None.")
    y = decode_dictionary(y)
    if hasattr(y, "to_numpy"):
        y = np.asarray(y)  # Keeps nullable integers and booleans as they are.
    elif isinstance(y, list | tuple):
        is_text = [isinstance(label, str) for label in y]
        if any(is_text):
            y = np.array(y, dtype=str if all(is_text) else object)
    if np.ma.is_masked(y):
        raise ValueError(f"{name} has missing values. Drop the rows without a label.")
    y = column_or_1d(y, warn=True)
    n_labels = len(y)
    if n not in (None, n_labels):
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples (lengths {n} and {n_labels})."
        )
    if y.dtype.kind in "OT":  # T is NumPy's StringDType.
        y = _plain_objects(y.astype(object), name)
    if y.dtype.kind in "fMm" and not np.isfinite(y).all():
        raise ValueError(f"{name} contains NaN or infinity. Drop the rows without a label.")
    return y


def _advice(y: Array) -> str:
    """Return a value of a target that is not numeric, and what to do about it."""
    if y.dtype.kind in "Mm":
        return ". Convert it to seconds"
    example = least_numeric(y)
    starts_as_number = [bool(re.match(r"\W*\d", str(value))) for value in y]
    if np.mean(starts_as_number) <= 0.5:
        return f": it holds text, such as {example!r}. A classifier takes classes"
    return (
        f": it holds text, such as {example!r}. If it is from a file, tell pandas.read_csv how "
        "numbers are written, as with thousands=',' or decimal=','. Or remove any units and "
        "separators, and convert it with pandas.to_numeric"
    )


def read_numbers(y: Any, n: int | None = None, name: str = "y") -> Array:
    """Return a numeric target as floats, whatever the type of its numbers."""
    title = getattr(y, "name", None)
    y = read_target(y, n, name)
    if y.dtype == object and all(isinstance(value, Number) for value in y):  # Such as Decimal.
        return read_target(y.astype(float), n, name)
    if y.dtype.kind not in "biuf":
        column = f"{name}, the column {title!r}," if title else name
        raise ValueError(f"This learner is a regressor, and {column} is not numeric{_advice(y)}.")
    return y.astype(float)


def distinct_labels(y: Array) -> tuple[Array, Array]:
    """Return the sorted labels of a checked target, and each row's place. An Enum has its order."""
    kind = type(y[0])
    if not issubclass(kind, Enum):
        return np.unique(y, return_inverse=True)
    place = {member: i for i, member in enumerate(kind)}
    _, first, codes = np.unique([place[v] for v in y], return_index=True, return_inverse=True)
    return y[first], codes


def read_labels(y: Any, n: int) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's place."""
    y = read_target(y, n)
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        raise ValueError(
            "Unknown label type: y is continuous, and this learner is a classifier. Bin y into "
            "classes, or use DeepNCARegressor, MLKR or StochasticNCARegressor."
        )
    classes, codes = distinct_labels(y)
    if len(classes) < 2:
        raise ValueError(f"y has only one class ({classes.item()!r}); two are needed.")
    return classes, codes


def read_weights(sample_weight: Any, n: int, name: str = "sample_weight") -> Array:
    """Return a weight of at least 0 for each of `n` rows; 1 by default."""
    if sample_weight is None:
        return np.ones(n)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n, sample_weight)
    sample_weight = decode_dictionary(sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name=name)
    if weights.shape != (n,):
        raise ValueError(f"{name} has shape {weights.shape}, and X has {n} rows.")
    if weights.min() < 0:
        raise ValueError(f"{name} is negative in row {weights.argmin()}.")
    if not weights.any():
        raise ValueError(f"{name} gives every row a weight of zero: one must be positive.")
    return weights
