import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from mmlbook.datasets import load_benchmark
from mmlbook.evaluation import benchmark_split, repeated_splits


def test_splits_are_disjoint_complete_and_different():
    rows = np.arange(100)
    tests = []
    for X_train, X_test, y_train, y_test in repeated_splits(rows[:, None], rows, 5):
        assert len(y_test) == 30 and sorted([*y_train, *y_test]) == rows.tolist()
        assert_array_equal(np.r_[X_train[:, 0], X_test[:, 0]], np.r_[y_train, y_test])
        tests.append(frozenset(y_test))
    assert len(set(tests)) == 5


def test_missing_values_come_from_the_training_part_only():
    rows = np.arange(60)
    X = np.column_stack([np.where(rows % 4, rows**2.0, np.nan), np.full(60, np.nan)])
    for X_train, X_test, train, test in repeated_splits(X, rows, 3):
        filled = np.r_[X_train[train % 4 == 0, 0], X_test[test % 4 == 0, 0]]
        assert_array_equal(filled, np.nanmedian(X[train, 0]))
        assert_array_equal(X_test[:, 1], 0)


def test_a_data_frame_with_nullable_columns_gives_the_same_split():
    frame = pd.DataFrame({"a": pd.array([1, None, 3, 4] * 5), "b": [True, False] * 10})
    plain = np.array([[1, 1], [np.nan, 0], [3, 1], [4, 0]] * 5)
    y = ["u", "v"] * 10
    for ours, theirs in zip(next(repeated_splits(frame, y)), next(repeated_splits(plain, y))):
        assert_array_equal(ours, theirs)
    with pytest.raises(ValueError, match="'town' is not numeric"):
        repeated_splits(frame.assign(town="Leeds"), y)


def test_a_benchmark_split_is_one_of_the_repeated_splits():
    *_, third = repeated_splits(*load_benchmark("glass"), 3)
    for ours, theirs in zip(benchmark_split("Glass", 2), third):
        assert_array_equal(ours, theirs)


@pytest.mark.parametrize("seed", [0, 7])
def test_wilt_gives_the_published_euclidean_score(seed):
    X_train, X_test, y_train, y_test = benchmark_split("Wilt", seed)
    model = make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(X_train, y_train)
    assert len(y_test) == 500 and model.score(X_test, y_test) == pytest.approx(0.696)


def test_dates_are_refused_by_name():
    frame = pd.DataFrame({"a": range(20), "day": pd.date_range("2020-01-01", periods=20)})
    with pytest.raises(ValueError, match="'day' is not numeric"):
        repeated_splits(frame, [0, 1] * 10)


def test_splits_are_arrays_whatever_scikit_learn_is_set_to_give():
    with config_context(transform_output="pandas"):
        split = next(repeated_splits([[1.0], [np.nan], [3.0], [4.0]] * 5, [0, 1] * 10))
    assert all(type(part) is np.ndarray for part in split)
