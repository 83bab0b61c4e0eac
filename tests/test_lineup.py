import re
from decimal import Decimal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_diabetes
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mmlbook
from mmlbook.book.experiments import table1
from mmlbook.datasets import load_benchmark
from mmlbook.lineup import _METHODS, _REGRESSORS

X, y = load_benchmark("heart")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_one_call_comparison_gives_table_1s_row_and_a_plot():
    result = mmlbook.compare(X, y, n_splits=1)
    stored = table1.stored().query("dataset == 'heart' and seed == 0").set_index("method")
    # Another CPU may round a test row or two the other way.
    gaps = abs(stored.accuracy[list(_METHODS)] - result.scores[0])
    assert (gaps < 2.5 / 81).all(), gaps
    assert {label.get_text() for label in plt.gca().get_yticklabels()} == set(result.methods)


def test_the_baseline_is_standardised_euclidean_3nn():
    extra = {"mine": make_pipeline(StandardScaler(), KNeighborsClassifier())}
    grids = {"mine": {"kneighborsclassifier__n_neighbors": [3]}}
    result = mmlbook.compare(X, y, "EUCLIDEAN", extra=extra, grids=grids, n_splits=3, plot=False)
    assert result.methods == ("Euclidean", "mine") and not plt.get_fignums()
    assert_array_equal(*result.scores.T)


def test_bad_names_are_refused():
    with pytest.raises(ValueError, match="'lmmn'.*lmnn"):
        mmlbook.compare(X, y, ["lmmn"])
    with pytest.raises(ValueError, match="Euclidean"):
        mmlbook.compare(X, y, extra={"Euclidean": KNeighborsClassifier()})


def test_a_numeric_target_gets_the_regressors():
    X, y = load_diabetes(return_X_y=True)
    options = {"n_splits": 1, "plot": False}
    result = mmlbook.compare(X[:200], y[:200], regression=True, **options)
    assert len(result.methods) == len(_REGRESSORS) and result.scoring == "r2"
    assert (result.scores > 0).all()
    halves = mmlbook.compare(X[:200], y[:200] / 2, "euclidean", **options)
    assert halves.scores[0, 0] == pytest.approx(result.scores[0, 0])
    with pytest.raises(ValueError, match="'lmnn'.*mlkr.*regressor"):
        mmlbook.compare(X, y / 2, ["lmnn"])


@pytest.mark.parametrize(("lead_in", "known"), [("all of", _METHODS), ("regression", _REGRESSORS)])
def test_the_docstring_lists_the_methods(lead_in, known):
    listed = re.search(rf"\w {lead_in}: (.*?)\.", mmlbook.compare.__doc__, re.DOTALL)[1]
    assert re.findall(r"\w+", listed.replace(" and ", " ")) == list(known)


def test_the_transcribed_table_gives_the_papers_summaries():
    means, printed = table1.published().drop("rank"), table1.published().loc["rank"]
    assert means.shape == (15, 11) and means.mmllmf.mean() == pytest.approx(0.851, abs=5e-4)
    assert np.allclose(means.rank(axis=1, ascending=False).mean(), printed, atol=0.2)


@pytest.mark.parametrize("values", [X[:, 4] * 100, X[:, 0], np.minimum(X[:, 4] - 126, 50) ** 2])
def test_whole_numbers_that_may_be_quantities_are_not_taken_for_classes(values):
    options = {"methods": "euclidean", "n_splits": 1, "plot": False}
    with pytest.raises(ValueError, match="regression=True"):
        mmlbook.compare(X, values.astype(int), **options)
    assert mmlbook.compare(X, values, regression=True, **options).scoring == "r2"
    for classes in np.arange(len(X)) % 40, pd.Series(values).astype("category"), 100 * y:
        assert mmlbook.compare(X, classes, **options).scoring == "accuracy"


def test_quantities_of_other_types_are_not_taken_for_classes():
    options = {"methods": "euclidean", "n_splits": 1, "plot": False}
    prices = [f"{value + row / 1000:.3f}" for row, value in enumerate(X[:, 4])]
    assert mmlbook.compare(X, list(map(Decimal, prices)), **options).scoring == "r2"
    for values, advice in (prices, "regression=True"), (pd.to_timedelta(X[:, 4], "h"), "seconds"):
        with pytest.raises(ValueError, match=advice):
            mmlbook.compare(X, values, **options)
