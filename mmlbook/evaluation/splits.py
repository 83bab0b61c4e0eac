"""Repeated random splits, with missing values filled in from the training part."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GroupShuffleSplit, ShuffleSplit
from sklearn.utils import check_array

from mmlbook.datasets.benchmarks import load_benchmark
from mmlbook.inputs.labels import read_target
from mmlbook.inputs.reading import read_table

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

_WILT_TRAINING_ROWS = 4339


def repeated_splits(
    X: ArrayLike, y: ArrayLike, n_splits: int = 20, *, test_size: float = 0.3, random_state: int = 0
) -> Iterator[Split]:
    """Yield ``X_train, X_test, y_train, y_test`` for each of several random splits.

    This is the protocol of Guo et al. (2023), so the splits are not stratified. A NaN becomes
    the median of its column in the training part. Units are left as they are, since the learners
    standardise inside ``fit``.

    Parameters
    ----------
    X : array-like of shape (n, d)
    y : array-like of shape (n,)
    n_splits : int, default=20
    test_size : float, default=0.3
    random_state : int, default=0
        Split ``i`` is scikit-learn's ``train_test_split`` with the seed ``random_state + i``.
    """
    table = check_array(read_table(X), dtype=np.float64, ensure_all_finite="allow-nan")
    n = len(table)
    target = read_target(y, n)
    return (
        take_split(table, target, *random_split(n, random_state + i, None, test_size))
        for i in range(n_splits)
    )


def benchmark_split(name: str, seed: int = 0) -> Split:
    """Return ``X_train, X_test, y_train, y_test`` for one 70/30 split of a benchmark set.

    It is split number `seed` of `repeated_splits`. Wilt has one published split, of 4,339 and
    500 rows, which every seed gives.

    Examples
    --------
    >>> from mmlbook.evaluation import benchmark_split
    >>> X_train, X_test, y_train, y_test = benchmark_split("letter", 0)
    >>> X_train.shape
    (14000, 16)
    """
    X, y = load_benchmark(name)
    if name.lower() == "wilt":
        return take_split(X, y, *np.split(np.arange(len(y)), [_WILT_TRAINING_ROWS]))
    return next(repeated_splits(X, y, 1, random_state=seed))


def random_split(n: int, seed: int, groups: Any = None, test_size: float = 0.3) -> Any:
    """Return the training rows and the test rows; with `groups`, whole groups of them."""
    splitter = ShuffleSplit if groups is None else GroupShuffleSplit
    return next(splitter(1, test_size=test_size, random_state=seed).split(range(n), None, groups))


def take_split(X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Split:
    """Return ``X_train, X_test, y_train, y_test``, with gaps filled from the training rows."""
    X_train, X_test = X[train], X[test]
    if np.isnan(X).any():
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        imputer.set_output(transform="default")
        X_train = imputer.fit_transform(X_train)
        X_test = imputer.transform(X_test)
    return X_train, X_test, y[train], y[test]
