"""The weights, cases, importances and familiarity of all five forecasters."""

from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import FORECASTERS, REGRESSORS, output
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.inspection import permutation_importance

from mmlbook import DeepNCARegressor
from mmlbook.datasets import load_ames
from mmlbook.simulation import TandemQueue, wait_on_arrival

forecasters = pytest.mark.parametrize("learner", FORECASTERS)
MARKUP = "<b>$\\x$&"


def outcome(learner, values):
    return values if is_regressor(learner()) else 1 * (values > np.median(values))


def causes(n, seed):
    """Return five columns, of which two are idle, and their outcome."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 3)), columns=["strong", "weak", "idle"])
    frame = frame.assign(kind=rng.choice([*"abc"], n), shift=rng.choice([*"wxyz"], n))
    values = 2 * frame["strong"] + frame["weak"] + 3 * (frame["kind"] == "a")
    return frame, values.to_numpy() + rng.normal(0, 0.5, n)


@cache
def fitted(learner):
    frame, values = causes(500, 0)
    return learner().fit(frame, outcome(learner, values))


def permuted(model, X, y):
    """Return each column's share of the rise in squared error, by scikit-learn's shuffling."""
    scoring = "neg_mean_squared_error" if is_regressor(model) else "neg_brier_score"
    found = permutation_importance(model, X, y, scoring=scoring, n_repeats=2, random_state=0)
    return found.importances_mean / found.importances_mean.sum()


@forecasters
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), told=st.permutations(["sample_weight", "counts", "groups"]))
def test_the_weights_reproduce_the_forecast(learner, seed, told):
    rng, n = np.random.default_rng(seed), 60
    X = rng.integers(0, 3 + seed % 3, (n + 10, 2)) * 1.0
    y = (X[:n, 0] + rng.integers(0, 2, n)).clip(1, 3)
    X[rng.random(X.shape) < 0.04] = np.nan
    about = {"sample_weight": rng.exponential(size=n) * (rng.random(n) < 0.9)}
    about |= {"counts": rng.integers(0, 4, n), "groups": rng.integers(0, 6, n)}
    about = {name: about[name] for name in told[seed % 3 :]}
    model = learner().fit(X[:n], y, **about)
    mass = np.ones(n) * about.get("sample_weight", 1) * about.get("counts", 1)
    came = y if is_regressor(model) else y[:, None] == model.classes_
    W = model.neighbor_weights(X).toarray()
    assert W.min() >= 0 and W.sum(axis=1).max() <= 1 + 1e-9 and not W[:, mass == 0].any()
    whole = W + np.outer(1 - W.sum(axis=1), mass / mass.sum())
    assert_allclose(whole @ came, output(model, X), atol=1e-6)
    assert_allclose(model.predict(X), [why.prediction for why in model.explain(X)])
    for row, why in zip(W[-3:], model.explain(X[-3:])):
        assert_allclose(np.bincount(why.rows, why.weights, n), row, atol=1e-6)
        assert_array_equal(why.labels, y[why.rows])
        assert (np.diff(why.weights) <= 0).all()


@forecasters
def test_cases_are_shown_in_the_users_own_terms_and_text_stays_text(learner):
    frame, values = causes(80, 0)
    frame = frame.rename(columns={"strong": MARKUP, "weak": "weight"}).replace("a", "$a_$<i>")
    frame.index = pd.date_range("2024-01-01", periods=80, unit="ns")
    y = values if is_regressor(learner()) else np.where(values > 1, "</td>$^$", "_b")
    query = frame[frame["kind"] != "b"].sort_values("kind")[:1]
    why = learner().fit(frame, y).explain(query, n_cases=3)[0]
    table = why.to_frame()
    assert table.columns.is_unique and table["weight of case"][1:].tolist() == [*why.weights[:3]]
    assert table[frame.columns][1:].to_dict("index") == frame.iloc[why.rows[:3]].to_dict("index")
    assert table.loc["query", frame.columns].tolist() == query.iloc[0].tolist()
    assert f"hold {why.weights[:3].sum():.0%}" in str(why)
    page = ElementTree.fromstring(why._repr_html_().replace("<br>", "<br/>"))
    assert {element.tag for element in page.iter()} == {"div", "p", "br", "table", "tr", "th", "td"}
    ax = why.plot()
    ax.figure.canvas.draw()  # As mathematics, these names would not parse.
    drawn = [text.get_text() for text in (*ax.texts, *ax.get_yticklabels())]
    for shown in str(why), list(page.itertext()), drawn:
        assert all(text in shown for text in (MARKUP, "$a_$<i>", f"{table.index[1]:%Y-%m-%d}"))


@forecasters
def test_a_case_is_near_by_what_it_shares_and_far_by_what_it_does_not(learner):
    model, query = fitted(learner), causes(1, 1)[0]
    why = model.explain(query, n_cases=40)[0]
    for c, name in enumerate(query):
        swapped = pd.concat(query.assign(**{name: case[c]}) for case in why.cases)
        moves = model.pairwise_distances(swapped, query)[:, 0]
        assert_allclose(why.differences[:, c], moves, atol=1e-4)
    assert any(why.near_by) and any(why.far_by)
    for case, near, far in zip(why.cases, why.near_by, why.far_by):
        assert not {*near} & {*far}
        assert "kind" not in far or case[3] != why.query[3]
        assert "strong" not in near or abs(case[0] - why.query[0]) < 1.5


@forecasters
def test_a_forecast_from_noise_is_explained_as_the_overall_distribution(learner):
    X = np.random.default_rng(0).normal(size=(60, 3))
    why = learner().fit(X[:, :2], outcome(learner, X[:, 2])).explain(X[:1, :2])[0]
    assert why.weights.sum() < 0.5 and "overall distribution" in str(why)
    assert len(why.to_frame()) == 1 + len(why.cases) and why.plot().texts


@pytest.mark.parametrize("learner", REGRESSORS)
def test_a_censored_case_says_so(learner):
    frame, values = causes(60, 0)
    why = learner().fit(frame, values, censored=np.arange(60) % 2).explain(frame[1:2], 60)[0]
    assert why.to_frame()["censored"][1:].tolist() == (why.rows % 2 == 1).tolist()
    assert str(why).count("over ") == np.sum(why.rows % 2)


@forecasters
def test_importances_agree_with_permutation_on_known_causes(learner):
    model, (frame, values) = fitted(learner), causes(400, 1)
    shares = model.feature_importances_
    assert shares.sum() == pytest.approx(1) and shares[[2, 4]].max() < 0.02
    assert_allclose(shares, permuted(model, frame, outcome(learner, values)), atol=0.08)


@forecasters
def test_importances_agree_with_permutation_on_the_tandem_queue(learner):
    def arrivals(seed):
        run = TandemQueue().simulate(1500, random_state=seed)
        X, wait = wait_on_arrival(run.times, run.states, run.arrivals, run.departures)
        idle = np.random.default_rng(seed).integers(0, 2, len(X))
        return np.column_stack([X, idle]), outcome(learner, wait)

    X, y = arrivals(0)
    model = learner().fit(X, y, groups=np.arange(len(y)) // 100)
    expected = permuted(model, *arrivals(1))
    assert model.feature_importances_.argmax() == expected.argmax() == 0
    assert_allclose(model.feature_importances_, expected, atol=0.15)
    assert model.feature_importances_[-1] < 0.02


@forecasters
def test_familiarity_flags_its_share_and_one_impossible_value_among_five(learner):
    model, frame = fitted(learner), causes(1500, 1)[0]
    scores = model.familiarity(frame)
    assert 0.005 < np.mean(scores <= 0.02) < 0.04 and 0.44 < np.mean(scores <= 0.5) < 0.56
    for name, value in {"strong": -999, "idle": 9, "shift": None}.items():
        assert (model.familiarity(frame[:50].assign(**{name: value})) <= 0.02).all()


@forecasters
@pytest.mark.filterwarnings("ignore::mmlbook.OutlierWarning")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_familiarity_flags_its_share_and_one_impossible_value_among_79(learner):
    ames = load_ames().sample(frac=1, random_state=0)
    y = outcome(learner, np.log(ames.pop("Sale_Price").to_numpy()))
    ames[[*"abcdef"]] = np.random.default_rng(0).lognormal(size=(len(ames), 6))
    model = learner(max_iter=2).fit(ames[:60], y[:60]).with_gallery(ames[:1500], y[:1500])
    assert 0.005 < np.mean(model.familiarity(ames[1500:]) <= 0.02) < 0.04
    names = ames.select_dtypes("number").columns
    spoilt = pd.concat(ames[1500:1503].assign(**{name: [-999, -1, 1e7]}) for name in names)
    assert np.mean(model.familiarity(spoilt) <= 0.02) > 0.95


def test_likeness_makes_cases_alike_in_a_column_that_hardly_matters():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = X @ [1, 0.5] + rng.normal(0, 0.2, 400)

    def apart(likeness):
        model = DeepNCARegressor(likeness=likeness).fit(X[:300], y[:300])
        return np.mean([abs(X[why.rows[:5], 1] - why.query[1]) for why in model.explain(X[300:])])

    assert apart(0.5) < 0.8 * apart(0)
