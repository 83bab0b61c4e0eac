"""`compare` on groups, numeric targets and awkward tables, and what it reuses when resumed."""

import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    GroupShuffleSplit,
    LeaveOneGroupOut,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from mmlbook import GMML
from mmlbook.datasets import load_benchmark
from mmlbook.evaluation import compare

X, y = load_benchmark("wine")
KNN = {"3-NN": KNeighborsClassifier(3)}
GROUPS = np.arange(len(y)) % 12


class Strangers(KNeighborsClassifier):
    """Fails if it is asked about a group, given in the first column, that it was fitted to."""

    def fit(self, X, y):
        self.seen_ = set(X[:, 0])
        return super().fit(X, y)

    def predict(self, X):
        assert not self.seen_ & set(X[:, 0])
        return super().predict(X)


class TakesGroups(KNeighborsClassifier):
    def fit(self, X, y, *, groups):
        assert_array_equal(groups, X[:, 0])
        return super().fit(X, y)


@pytest.mark.parametrize("cv", [None, GroupKFold(3), LeaveOneGroupOut()])
def test_grouped_scores_equal_scikit_learns(cv):
    names = pd.Series([f"site {group:02}" for group in GROUPS])
    result = compare(KNN, X, y, cv=cv, groups=names, n_splits=1, random_state=3)
    splitter = cv or GroupShuffleSplit(1, test_size=0.3, random_state=3)
    truth = cross_val_score(KNN["3-NN"], X, y, cv=splitter, groups=GROUPS)
    assert_allclose(result.scores[:, 0], truth)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("cv", [None, 2, GroupKFold(2)])
def test_no_tuning_splits_a_group(cv, routing):
    grid = {"n_neighbors": [1, 5]}
    models = {
        "grid": Strangers(),
        "search": GridSearchCV(Strangers(), grid, cv=2, error_score="raise"),
        "piped": make_pipeline(
            "passthrough", GridSearchCV(Strangers(), grid, cv=GroupKFold(2), error_score="raise")
        ),
        "told": make_pipeline(TakesGroups()),
    }
    table = np.column_stack([GROUPS, X])
    with config_context(enable_metadata_routing=routing):
        result = compare(models, table, y, grids={"grid": grid}, cv=cv, groups=GROUPS, n_splits=2)
    assert result.methods == tuple(models)


def test_without_groups_the_tuning_does_split_them():
    splits = list(GroupKFold(2).split(X, y, GROUPS))
    with pytest.raises(AssertionError):
        compare({"a": Strangers()}, GROUPS[:, None], y, grids={"a": {"p": [1, 2]}}, cv=splits)


def test_regressors_are_scored_by_r2():
    result = compare({"ridge": Ridge()}, X[:, 1:], X[:, 0], cv=3)
    assert result.scoring == "r2"
    assert_allclose(result.scores[:, 0], cross_val_score(Ridge(), X[:, 1:], X[:, 0], cv=3))


def test_a_scorer_may_be_a_callable(tmp_path):
    scorer = make_scorer(balanced_accuracy_score)
    result = compare(KNN, X, y, n_splits=2, scoring=scorer, path=tmp_path / "a.csv")
    named = compare(KNN, X, y, n_splits=2, scoring="balanced_accuracy")
    assert_array_equal(result.scores, named.scores)


def test_pandas_output_changes_nothing():
    holes = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    models = {"a": make_pipeline(StandardScaler(), KNeighborsClassifier())}
    options = {"grids": {"a": {"kneighborsclassifier__n_neighbors": [1, 5]}}, "n_splits": 2}
    with config_context(transform_output="pandas"):
        result = compare(models, pd.DataFrame(holes).astype("Float64"), y, **options)
    assert_array_equal(result.scores, compare(models, holes, y, **options).scores)


@pytest.mark.parametrize(
    "labels",
    [pd.cut(y, 3), pd.to_datetime(y, unit="D"), pd.period_range("2020", periods=3, freq="M")[y]],
    ids=["intervals", "dates", "periods"],
)
def test_labels_of_any_type_give_the_same_scores(labels):
    result = compare(KNN, X, pd.Series(labels), n_splits=2)
    assert_array_equal(result.scores, compare(KNN, X, y, n_splits=2).scores)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": pd.DataFrame(X).assign(mass=[f"{i}kg" for i in range(178)])}, "'mass' is text"),
        ({"X": pd.DataFrame(X).assign(ratio=np.inf)}, "'ratio' contains infinity"),
        ({"cv": GroupKFold(2)}, "groups"),
        ({"cv": iter([])}, "no splits"),
        ({"groups": GROUPS[1:]}, "groups have inconsistent"),
        ({"groups": GROUPS * 0}, "one group"),
        ({"estimators": {"ridge": Ridge()}, "y": y.astype(str)}, "regressors"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"estimators": KNN, "X": X, "y": y} | change)


def test_a_failure_is_tried_again(tmp_path, monkeypatch):
    models, path = KNN | {"GMML": GMML()}, tmp_path / "a.csv"
    with monkeypatch.context() as patch, pytest.warns(FitFailedWarning, match="MMLBOOK_MAX_GB"):
        patch.setenv("MMLBOOK_MAX_GB", "1e-9")
        first = compare(models, X, y, n_splits=2, path=path)
    second = compare(models, X, y, n_splits=2, path=path)
    assert_array_equal(second.scores, compare(models, X, y, n_splits=2).scores)
    assert_array_equal(second.seconds[:, :1], first.seconds)


def test_a_lambda_is_known_by_what_it_does(tmp_path):
    def stored_rows(function):
        models = {"a": make_pipeline(FunctionTransformer(function), KNeighborsClassifier())}
        result = compare(models, X, y, n_splits=1, path=tmp_path / "a.csv")
        assert_array_equal(result.scores, compare(models, X, y, n_splits=1).scores)
        return len(pd.read_csv(tmp_path / "a.csv"))

    def first(k):
        lock = threading.Lock()
        return lambda X: lock and X[:, :k]

    functions = [lambda X: np.log(X), lambda X: np.sqrt(X), first(2), first(3), first(2)]
    functions.append(lambda X: np.log(X))
    assert [stored_rows(function) for function in functions] == [1, 2, 3, 4, 4, 4]


def test_other_groups_are_computed_again(tmp_path):
    for groups in (GROUPS, GROUPS // 2, GROUPS):
        compare(KNN, X, y, cv=[(GROUPS < 6, GROUPS >= 6)], groups=groups, path=tmp_path / "a.csv")
    assert len(pd.read_csv(tmp_path / "a.csv")) == 2


def test_a_scripts_code_has_one_digest_until_it_is_edited():
    script = """
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from mmlbook.evaluation._digest import digest
source = '''
def helper(X):
    return helper(X) if "a" in {"b", "c", "d"} else np.log(X + SHIFT)
class Step(TransformerMixin, BaseEstimator):
    def __init__(self, a=1):
        super().__init__()
        self.a = a
    def transform(self, X):
        return helper(X) * 2
SHIFT = 1
'''
for edit in [("", ""), ("def helper", "\\ndef helper"), ("* 2", "* 3"), ("T = 1", "T = 2")]:
    exec(source.replace(*edit))
    print(digest(Step()))
"""
    runs = [
        subprocess.check_output(
            [sys.executable, "-c", script], text=True, env=os.environ | {"PYTHONHASHSEED": seed}
        ).split()
        for seed in "12"
    ]
    assert runs[0] == runs[1]
    original, moved, *edited = runs[0]
    assert original == moved and len({original, *edited}) == 3
