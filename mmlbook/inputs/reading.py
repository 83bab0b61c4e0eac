"""Reading what users pass: features, labels, weights and pairs."""

import re
from enum import Enum
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from ..kernels.types import Array
from .categories import least_numeric
from .series import batch_as_table, decode_dictionary, kinds_of, to_objects

_NOT_NUMBERS = {
    "date": "dates or durations",
    "time": "dates or durations",
    "duration": "dates or durations",
    "complex numbers": "complex numbers",
}
_FLOATS = np.float64, np.float32
_JUDGEMENT_METHODS = {
    2: "fit_pairs(X, pairs, same)",
    3: "fit_triplets(X, triplets)",
    4: "fit_quadruplets(X, quadruplets)",
}
_PLAIN_NUMBER = re.compile(r"(U?Int|Float)(8|16|32|64)")


def _numbers(name: Any, column: Array, errors: Any = ValueError) -> Array:
    """Return a column as floats, or say why it is not made of numbers."""
    try:
        if refused := kinds_of(column) & _NOT_NUMBERS.keys():
            raise ValueError(f"it holds {_NOT_NUMBERS[min(refused)]}")
        return np.asarray(column, dtype=float)
    except errors as error:
        raise ValueError(
            f"Column {name!r} is not numeric ({error}). Drop it, convert it to numbers, or "
            "put mmlbook.TableEncoder before the learner, in a Pipeline."
        ) from None


def _frame_column(column: nw.Series) -> Array:
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy()
    values = np.where(column.is_null(), np.nan, to_objects(column.to_native()))
    return _numbers(column.name, values, (ValueError, TypeError))


def read_table(X: Any, accept_sparse: bool = False) -> Array:
    """Return any table as float64, or float32 if it is that, with NaN for every missing value.

    This is the one reader of data frames. Text and dates are refused by the column's name.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
        return np.ascontiguousarray(X)  # The checks below would take longer than a small fit.
    if nw.dependencies.is_polars_lazyframe(X):
        raise TypeError("X is a lazy frame: pass X.collect().")
    X = batch_as_table(X)
    if nw.dependencies.is_into_dataframe(X):
        frame = nw.from_native(X, eager_only=True)
        if not all(_PLAIN_NUMBER.fullmatch(str(dtype)) for dtype in frame.schema.values()):
            X = np.column_stack([_frame_column(column) for column in frame.iter_columns()])
    elif isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    elif isinstance(X, list | tuple):
        X = np.asarray(X)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUSTMm":
        X = np.column_stack([_numbers(name, column) for name, column in enumerate(X.T)])
    if sparse.issparse(X) and not accept_sparse:
        raise TypeError(
            "Sparse input is taken only by NCA and LMNN with n_components. Reduce it with "
            "sklearn.decomposition.TruncatedSVD, or make it dense with X.toarray()."
        )
    X = check_array(X, accept_sparse="csr", dtype=_FLOATS, order="C", ensure_all_finite=False)
    return sparse.csr_array(X, dtype=float) if sparse.issparse(X) else X


def column_names(estimator: Any) -> Any:
    """Return the names of the columns that `estimator` was fitted on, or else their numbers."""
    return getattr(estimator, "feature_names_in_", range(estimator.n_features_in_))


def _check_order(estimator: Any, X: Any, reset: bool) -> None:
    """Catch reordered columns whose names are not text, which scikit-learn does not record."""
    names = [str(name) for name in X.columns if not isinstance(name, str)]
    if reset and names:
        estimator._column_names = names
    before = getattr(estimator, "_column_names", names)
    if names != before and sorted(names) == sorted(before):
        raise ValueError("The columns must be in the same order as they were in fit.")


def read_features(estimator: Any, X: Any, *, reset: bool, accept_sparse: bool = False) -> Array:
    """Return `X` as finite floats. Record its width and names if `reset`, else check them."""
    X = batch_as_table(X)
    if nw.dependencies.is_pandas_like_dataframe(X):
        _check_order(estimator, X, reset)
    table = read_table(X, accept_sparse)
    named = X is not table and nw.dependencies.is_into_dataframe(X)
    validate_data(estimator, X if named else table, reset=reset, skip_check_array=True)
    if not np.isfinite([table.min(), table.max()]).all():
        cells = sparse.coo_array(table)
        first = np.argmin(np.isfinite(cells.data))
        name = column_names(estimator)[cells.col[first]]
        found = "NaN" if np.isnan(cells.data[first]) else "infinity"
        raise ValueError(
            f"Column {name!r} contains {found}, first in row {cells.row[first]}. Drop such rows, "
            "or mark the values as NaN and put mmlbook.TableEncoder first, in a Pipeline."
        )
    return table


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
    if isinstance(y, np.ndarray) and y.dtype.kind == "T":
        y = y.astype(object)
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    if n is not None and len(y) != n:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples (lengths {n} and {len(y)})."
        )
    if y.dtype == object:
        y = _plain_objects(y, name)
    if y.dtype.kind in "fMm" and not np.isfinite(y).all():
        raise ValueError(f"{name} contains NaN or infinity. Drop the rows without a label.")
    return y


def _advice(y: Array) -> str:
    """Return a value of a target that is not numeric, and what to do about it."""
    if y.dtype.kind in "Mm":
        return ". Convert it to seconds"
    example = least_numeric(y)
    n_numeric = sum(bool(re.match(r"\W*\d", str(value))) for value in y)
    if 2 * n_numeric <= len(y):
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
    if not isinstance(y[0], Enum):
        return np.unique(y, return_inverse=True)
    place = {member: i for i, member in enumerate(type(y[0]))}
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
        raise ValueError(f"y has only one class ({classes.tolist()[0]!r}); two are needed.")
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
    largest = X.max()
    has_signs = set(np.ravel(y).tolist()) == {-1, 1}
    share_a_range = X.max(axis=0).min() >= largest / 3
    n_equal = np.sum(X[:, 0] == X[:, 1])
    seldom_equal = n_equal <= len(X) / min(20, 2 * largest + 2)
    return has_signs and share_a_range and seldom_equal


def refuse_judgements(model: Any, X: Any, y: Any) -> None:
    """Refuse pairs, triplets or quadruplets passed to `fit`, as metric-learn takes them."""
    if not isinstance(X, np.ndarray | list | tuple):
        return
    X = np.asarray(X)
    method = _JUDGEMENT_METHODS.get(X.shape[1]) if X.ndim > 1 else None
    if method is None or not X.size:
        return
    offered = hasattr(model, method.partition("(")[0])
    rows = offered and X.ndim == 2 and X.dtype.kind in "iu" and X.min() >= 0
    if rows and y is not None:
        rows = X.shape[1] == 2 and _are_labelled_pairs(X, y)
    if rows or X.ndim == 3:
        who = "" if offered else f", on a learner that has it, as {type(model).__name__} does not"
        features = " If these really are features, pass them as floats, with y." if rows else ""
        raise ValueError(
            f"fit takes a table of features and labels, and this looks like groups of "
            f"{X.shape[1]} rows. Call {method}, with row numbers of X{who}.{features}"
        )
