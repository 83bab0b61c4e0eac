import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mmlbook
from experiments import table1
from mmlbook.datasets import load_benchmark
from mmlbook.lineup import _METHODS

X, y = load_benchmark("heart")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_one_call_comparison_gives_table_1s_row_and_a_plot():
    result = mmlbook.compare(X, y, n_splits=1)
    stored = table1.stored().query("dataset == 'heart' and seed == 0").set_index("method")
    # Another CPU may round a test row or two the other way, and SCML's fit may end elsewhere.
    gaps = abs(stored.accuracy[list(_METHODS)] - result.scores[0])
    assert (gaps.drop("scml") < 2.5 / 81).all() and gaps["scml"] < 0.1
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


def test_the_docstring_lists_the_methods():
    listed = re.search(r"all of: (.*?)\.", mmlbook.compare.__doc__, re.DOTALL)[1]
    assert re.findall(r"\w+", listed.replace(" and ", " ")) == list(_METHODS)


@pytest.mark.parametrize("key", table1.RUNS)
def test_stored_results_are_complete_and_from_todays_settings(key):
    rows = pd.read_csv(table1.RESULTS / f"table1_{key}.csv").query("method == @key")
    assert rows[["dataset", "seed"]].to_dict("records") == table1.TASKS
    assert rows.settings.str.contains(table1.fingerprint(key)).all()


def test_the_transcribed_table_gives_the_papers_summaries():
    means = table1.published().pivot(index="dataset", columns="method", values="mean")
    assert means.shape == (15, 11) and means.mmllmf.mean() == pytest.approx(0.851, abs=5e-4)
    ranks = means.rank(axis=1, ascending=False).mean()
    assert np.allclose(ranks[["euclidean", "anml", "mmllmf"]], [10.0, 3.53, 1.8], atol=0.2)
