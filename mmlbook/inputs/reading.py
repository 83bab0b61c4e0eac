"""Reading a table of numbers: an array, a sparse matrix or a data frame."""

import re
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from ..kernels.types import Array
from .series import batch_as_table, kinds_of, to_objects

_NOT_NUMBERS = {
    "date": "dates or durations",
    "time": "dates or durations",
    "duration": "dates or durations",
    "complex numbers": "complex numbers",
}
_FLOATS = np.float64, np.float32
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
    is_sparse = sparse.issparse(X)
    if is_sparse and not accept_sparse:
        raise TypeError(
            "Sparse input is taken only by NCA and LMNN with n_components. Reduce it with "
            "sklearn.decomposition.TruncatedSVD, or make it dense with X.toarray()."
        )
    X = check_array(X, accept_sparse="csr", dtype=_FLOATS, order="C", ensure_all_finite=False)
    return sparse.csr_array(X, dtype=float) if is_sparse else X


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
    is_frame = X is not table and nw.dependencies.is_into_dataframe(X)
    validate_data(estimator, X if is_frame else table, reset=reset, skip_check_array=True)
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
