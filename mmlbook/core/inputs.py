"""Reading what users pass: features, labels, weights and pairs."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from .types import Array


def _plain(X: Any) -> Any:
    """Spell every kind of gap as NaN, and name the first column that is not made of numbers."""
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    elif isinstance(X, list | tuple):
        X = np.asarray(X)
    if hasattr(X, "iloc") and X.ndim == 2:
        odd = [i for i, dtype in enumerate(X.dtypes) if dtype.kind not in "biufc"]
        columns = [(X.columns[i], X.iloc[:, i].dropna()) for i in odd]
        X = X.mask(X.isna(), np.nan) if any(len(kept) < len(X) for _, kept in columns) else X
    elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUSM":
        columns = list(enumerate(X.T))
    else:
        return X
    for name, column in columns:
        try:
            if column.dtype.kind in "Mm":
                raise ValueError("it holds dates or durations")
            np.asarray(column, dtype=float)
        except ValueError as error:
            raise ValueError(
                f"Column {name!r} is not numeric ({error}). Drop it, convert it to numbers, or "
                "encode it with sklearn.preprocessing.OneHotEncoder in a ColumnTransformer."
            ) from None
    return X


def _check_order(estimator: Any, X: Any, reset: bool) -> None:
    """Catch reordered columns whose names are not text, which scikit-learn does not record."""
    names = [str(name) for name in getattr(X, "columns", ()) if not isinstance(name, str)]
    if reset and names:
        estimator._column_names = names
    before = getattr(estimator, "_column_names", names)
    if names != before and sorted(names) == sorted(before):
        raise ValueError("The columns must be in the same order as they were in fit.")


def read_features(estimator: Any, X: Any, *, reset: bool) -> Array:
    """Return `X` as finite float64. Record its width and names if `reset`, else check them."""
    _check_order(estimator, X, reset)
    X = validate_data(
        estimator, _plain(X), reset=reset, dtype=np.float64, order="C", ensure_all_finite=False
    )
    if not np.isfinite(X).all():
        row, column = np.argwhere(~np.isfinite(X))[0].tolist()
        name = getattr(estimator, "feature_names_in_", range(X.shape[1]))[column]
        found = "NaN" if np.isnan(X[row, column]) else "infinity"
        raise ValueError(
            f"Column {name!r} contains {found}, first in row {row}. Drop such rows, or mark the "
            "values as NaN and impute them with sklearn.impute.SimpleImputer in a Pipeline."
        )
    return X


def read_target(y: Any, n: int | None = None, name: str = "y") -> Array:
    """Return `y` as one column without gaps, of `n` rows if that is given."""
    if y is None:
        raise ValueError(f"This learner requires {name} to be passed, but the target y is None.")
    if hasattr(y, "iloc"):
        y = y.to_numpy()  # Keeps nullable integers and booleans as they are.
    elif isinstance(y, list | tuple) and any(isinstance(label, str) for label in y):
        y = np.array(y, dtype=str if all(isinstance(label, str) for label in y) else object)
    y = column_or_1d(y, warn=True)
    if n is not None and len(y) != n:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples (lengths {n} and {len(y)})."
        )
    if y.dtype == object and not all(isinstance(label, str) for label in y):
        if not all(isinstance(label, int | float | np.number | np.bool_) for label in y):
            raise ValueError(
                f"{name} has missing values, or mixes text with other values. Drop the rows "
                "without a label, and give all labels one type."
            )
        y = np.array(y.tolist())
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError(f"{name} contains NaN or infinity. Drop the rows without a label.")
    return y


def read_labels(y: Any, n: int) -> tuple[Array, Array]:
    """Return the sorted classes, and each row's place among them."""
    y = read_target(y, n)
    if y.dtype.kind == "f" and (y != np.round(y)).any():
        raise ValueError(
            "Unknown label type: y is continuous, and this learner is a classifier. Bin y into "
            "classes, or use StochasticNCARegressor."
        )
    classes, codes = np.unique(y, return_inverse=True)
    if len(classes) < 2:
        raise ValueError(f"y has only one class ({classes.tolist()[0]!r}); two are needed.")
    return classes, codes


def read_weights(sample_weight: Any, n: int) -> Array:
    """Return a weight of at least 0 for each of `n` rows; 1 by default."""
    if sample_weight is None:
        return np.ones(n)
    if np.isscalar(sample_weight):
        sample_weight = np.full(n, sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, and X has {n} rows.")
    if weights.min() < 0:
        raise ValueError(f"sample_weight is negative in row {weights.argmin()}: it is a count.")
    if not weights.any():
        raise ValueError("Every sample weight is zero: at least one must be positive.")
    return weights


def read_rows(rows: Any, n: int, width: int, name: str) -> Array:
    """Return an (m, `width`) array of row numbers below `n`."""
    rows = np.asarray(rows)
    if rows.ndim != 2 or rows.shape[1] != width or not len(rows):
        raise ValueError(f"{name} must be row numbers of shape (m, {width}), not {rows.shape}.")
    if rows.dtype.kind not in "iuf" or (rows != np.round(rows)).any():
        raise ValueError(f"{name} must hold whole row numbers of X.")
    if rows.min() < 0 or rows.max() >= n:
        raise ValueError(f"{name} holds row numbers outside 0 to {n - 1}, the rows of X.")
    return rows.astype(np.int64)


def read_same(same: Any, m: int) -> Array:
    """Return as booleans `m` pair labels given as booleans, 0/1 or -1/+1."""
    same = np.asarray(same)
    if same.shape != (m,):
        raise ValueError(f"same has shape {same.shape}, and there are {m} pairs.")
    values = set(same.tolist())
    if not (values <= {0, 1} or values <= {-1, 1}):
        raise ValueError(f"same must hold booleans, 0/1 or -1/+1, not {list(values)[:4]}.")
    return same == 1


def row_keys(X: Array) -> Array:
    """Return one sortable value per row, which orders the rows by their first columns first."""
    bits = (np.ascontiguousarray(X, dtype=np.float64) + 0.0).view(np.int64)
    bits ^= (bits >> 63) | np.int64(-(2**63))
    return bits.astype(">i8").view(f"V{8 * X.shape[1]}").ravel()


def distinct_rows(X: Array) -> tuple[Array, Array]:
    """Return where each distinct row first occurs, in sorted order, and each row's number."""
    _, first, inverse = np.unique(row_keys(X), return_index=True, return_inverse=True)
    return first, inverse
