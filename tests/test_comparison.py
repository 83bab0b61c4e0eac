import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import friedmanchisquare
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import FitFailedWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import ShuffleSplit, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import ExtraTreeClassifier

from mmlbook.datasets import load_benchmark
from mmlbook.evaluation import compare, rank_methods
from mmlbook.plotting import plot_comparison, plot_critical_difference, plot_score_against_time

X, y = load_benchmark("wine")
MODELS = {"3-NN": KNeighborsClassifier(3), "tree": make_pipeline(ExtraTreeClassifier())}


class Spy(KNeighborsClassifier):
    """Records the first column of what it is fitted to and asked about."""

    calls = []

    def fit(self, X, y):
        Spy.calls.append(set(X[:, 0]))
        return super().fit(X, y)

    def predict(self, X):
        Spy.calls.append(set(X[:, 0]))
        return super().predict(X)


@pytest.mark.parametrize("cv", [None, StratifiedKFold(3)])
def test_scores_equal_scikit_learns_with_missing_values(cv):
    holes = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    result = compare(MODELS, holes, y, n_splits=3, cv=cv, scoring="f1_macro", random_state=4)
    splits = cv or [next(ShuffleSplit(test_size=0.3, random_state=s).split(X)) for s in (4, 5, 6)]
    model = make_pipeline(SimpleImputer(strategy="median"), KNeighborsClassifier(3))
    assert_allclose(
        result.scores[:, 0], cross_val_score(model, holes, y, cv=splits, scoring="f1_macro")
    )
    assert result.methods == ("3-NN", "tree") and result.seconds.shape == (3, 2)


def test_frames_and_label_names_give_the_same_seeded_result():
    named = pd.Series(np.array(["a", "b", "c"])[y], index=np.arange(len(y))[::-1])
    plain = compare(MODELS, X, y, n_splits=3)
    assert_array_equal(compare(MODELS, pd.DataFrame(X), named, n_splits=3).scores, plain.scores)
    assert MODELS["tree"][0].random_state is None and not hasattr(MODELS["3-NN"], "classes_")


def test_tuning_sees_a_sample_of_the_training_part_only():
    rows = np.arange(2000)
    Spy.calls.clear()
    grids = {"spy": {"n_neighbors": [600, 1]}}
    result = compare({"spy": Spy()}, rows[:, None], rows // 200 % 2, grids=grids, n_splits=1)
    kept, held, kept_again, held_again, train, test = Spy.calls
    assert (kept, held) == (kept_again, held_again) and (len(kept), len(held)) == (700, 300)
    assert kept | held < train and not kept & held and not train & test and len(train) == 1400
    assert result.rows[0]["chosen"] == "n_neighbors=1"


def test_a_resumed_comparison_computes_only_what_changed(tmp_path):
    def fits(model, n_splits):
        Spy.calls.clear()
        result = compare({"spy": model}, X, y, n_splits=n_splits, path=tmp_path / "a.csv")
        count = len(Spy.calls) // 2
        assert_array_equal(result.scores, compare({"spy": model}, X, y, n_splits=n_splits).scores)
        return count

    assert [fits(Spy(1), 2), fits(Spy(1), 3), fits(Spy(9), 2), fits(Spy(1), 3)] == [2, 1, 2, 0]
    with pytest.raises(ValueError, match="a.csv was made with the settings"):
        compare({"spy": Spy(1)}, X + 1, y, path=tmp_path / "a.csv")


def test_one_failing_method_does_not_lose_the_others():
    broken = {"too many": KNeighborsClassifier(1000)}
    with pytest.warns(FitFailedWarning, match="too many failed.*n_neighbors"):
        result = compare(broken | {"guess": DummyClassifier()} | MODELS, X, y, n_splits=2)
    lines = str(result).splitlines()
    assert [line.split()[0] for line in lines] == ["method", "tree", "3-NN", "guess", "too"]
    assert lines[3].split()[1:] == [f"{f(result.scores[:, 0]):.3f}" for f in (np.mean, np.std)] + [
        "3.0"
    ]
    with pytest.raises(ValueError, match="Every method failed"):
        compare(broken, X, y, n_splits=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"estimators": [KNeighborsClassifier()]}, "dict"),
        ({"grids": {"3NN": {}}}, "3NN"),
        ({"y": X[:, 0]}, "continuous"),
        ({"y": y * 0}, "one class"),
        ({"y": y[1:]}, "inconsistent"),
        ({"X": X + np.inf}, "infinity"),
        ({"n_splits": 0}, "n_splits"),
        ({"scoring": "acuracy"}, "acuracy"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"estimators": MODELS, "X": X, "y": y} | change)


@given(st.integers(0, 999), st.integers(3, 9))
def test_friedmans_test_equals_scipys_with_ties(seed, k):
    scores = np.random.default_rng(seed).integers(4, size=(12, k))
    ranking = rank_methods(scores)
    assert_allclose([ranking.statistic, ranking.p_value], friedmanchisquare(*scores.T), atol=1e-9)
    beaten = (scores[:, None] > scores[..., None]) + (scores[:, None] == scores[..., None]) / 2
    assert_allclose(ranking.ranks, beaten.sum(axis=2).mean(axis=0) + 0.5)


@pytest.mark.parametrize(
    ("k", "alpha", "q"), [(2, 0.05, 1.960), (4, 0.05, 2.569), (10, 0.1, 2.920)]
)
def test_the_critical_difference_equals_the_tabulated_one(k, alpha, q):
    ranking = rank_methods(np.ones((14, k)), alpha)
    assert ranking.critical_difference == pytest.approx(q * np.sqrt(k * (k + 1) / 84), abs=1e-3)
    assert ranking.p_value == 1


def test_the_diagram_joins_exactly_the_methods_that_do_not_differ():
    # Ranks 4, 3, 2, 1 on ten sets: the critical difference of 1.48 joins neighbours only.
    ax = plot_critical_difference(np.tile([1, 2, 3, 4], (10, 1)), "dcba")
    assert [label.get_text() for label in ax.get_yticklabels()] == list("abcd")
    bars = [np.rint(bar[:, 1]).tolist() for bar in ax.collections[-1].get_segments()]
    assert bars == [[0, 1], [1, 2], [2, 3]]


def test_the_time_plot_joins_the_methods_that_no_quicker_one_beats():
    ax = plot_score_against_time([0.9, 0.5, 0.7, 0.6], [10, 0, 1, 5], "abcd")
    assert_allclose(ax.lines[0].get_xydata(), [[1e-3, 0.5], [1, 0.7], [10, 0.9]])


def test_names_are_drawn_as_typed():
    names = [r"$\nope$", "_é <b>"]
    result = compare(dict(zip(names, MODELS.values())), X, y, n_splits=2)
    for ax in (
        plot_comparison(result),
        plot_critical_difference(result.scores, result.methods),
        plot_score_against_time(result.scores, result.seconds, result.methods),
    ):
        ax.figure.canvas.draw()
        assert set(names) <= {text.get_text() for text in ax.findobj(Text)}
