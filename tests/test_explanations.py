"""The weights, cases, importances and familiarity of all five forecasters."""

import json
import pickle
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import FORECASTERS, REGRESSORS, output
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest
from sklearn.base import is_regressor
from sklearn.inspection import permutation_importance

from mmlbook import DeepNCA, DeepNCARegressor, StochasticNCA, StochasticNCARegressor
from mmlbook.datasets import load_ames
from mmlbook.forecast.comparables import confidence_interval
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
    found = permutation_importance(model, X, y, scoring=scoring, n_repeats=8, random_state=0)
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
    model = learner(**{"trend": 0} if learner in REGRESSORS else {}).fit(X[:n], y, **about)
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
    assert f"{len(why.rows) - 3} lighter ones" in " ".join(str(why).split())
    assert json.loads(json.dumps(why.to_dict()))["query"]["values"][MARKUP] == query[MARKUP].item()
    page = ElementTree.fromstring(why._repr_html_())
    assert {element.tag for element in page.iter()} == {"div", "p", "table", "tr", "th", "td"}
    ax = why.plot()
    ax.figure.canvas.draw()  # As mathematics, these names would not parse.
    drawn = [text.get_text() for text in ax.texts]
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
    model = learner(trend=0) if learner in REGRESSORS else learner()
    why = model.fit(X[:, :2], outcome(learner, X[:, 2])).explain(X[:1, :2])[0]
    assert why.weights.sum() < 0.5 and "overall distribution" in why.summary
    assert len(why.to_frame()) == 1 + len(why.cases) and why.plot().texts


@pytest.mark.parametrize("learner", REGRESSORS)
def test_a_censored_case_says_so(learner):
    frame, values = causes(60, 0)
    why = learner().fit(frame, values, censored=np.arange(60) % 2).explain(frame[1:2], 60)[0]
    assert why.to_frame()["censored"][1:].tolist() == (why.rows % 2 == 1).tolist()
    lines = [line for line in str(why).splitlines() if line.startswith("outcome ")]
    assert "".join(lines).count("over ") == np.sum(why.rows % 2)


@pytest.mark.parametrize("learner", REGRESSORS)
def test_a_censored_forecast_opens_with_its_median_and_a_chance(learner):
    frame, values = causes(300, 0)
    times = pd.Series(100 * np.exp(values / 3), name="days")
    model = learner(trend=0).fit(frame, times.clip(upper=200), censored=times > 200)
    for row in frame.loc[[times.idxmin()]], frame.loc[[times.idxmax()]]:
        why = model.explain(row)[0]
        found, first = why.to_dict(), why.summary.splitlines()[0]
        chance = 1 - model.predict_cdf(row, found["threshold"])[0]
        median = model.predict_quantiles(row, 0.5)[0]
        assert found["chance_over_threshold"] == pytest.approx(chance)
        assert first.startswith("Forecast of days: a median of ") and "chance" in first
        assert found["median"] == (median if median < np.inf else None)
        json.dumps(found, allow_nan=False)
    assert "a median of more than 200" in first


@pytest.mark.parametrize("learner", REGRESSORS)
@pytest.mark.parametrize("scale", [lambda y: y, lambda y: np.exp(y / 3)], ids=["sum", "product"])
def test_the_adjusted_outcomes_give_the_forecast(learner, scale):
    frame, values = causes(200, 0)
    model = learner(trend=1).fit(frame, scale(values))
    query = frame[:1].assign(strong=4.0)
    why = model.explain(query)[0]
    assert why.weights.sum() == pytest.approx(1)
    assert why.weights @ (why.labels + why.adjustments) == pytest.approx(model.predict(query)[0])
    assert_allclose(why.to_dict()["interval"], model.predict_quantiles(query, [0.05, 0.95])[0])
    assert_allclose(why.to_frame()["adjustment"][1:].astype(float), why.adjustments[:5])
    for case in why.to_dict()["cases"]:
        parts = case["adjustment_by_column"]
        assert max(parts, key=parts.get) == "strong"
        assert sum(parts.values()) == pytest.approx(case["adjustment"], rel=0.1)
        if values is scale(values):  # The true slope is 2.
            assert parts["strong"] == pytest.approx(2 * (4 - case["values"]["strong"]), rel=0.1)
    assert not model.set_params(trend=0).fit(frame, values).explain(query)[0].adjustments.any()


def test_the_cohort_is_described_as_its_weights_say():
    frame, values = causes(500, 0)
    model, y = fitted(DeepNCA), outcome(DeepNCA, values)
    query = frame[:1].assign(strong=-1.5, weak=0.0, kind="b")
    why = model.explain(query)[0]
    cohort, weights = why.to_dict()["cohort"], why.weights / why.weights.sum()
    assert cohort["size"] == pytest.approx(model.effective_size(query)[0])
    assert cohort["share"] == pytest.approx(weights @ (y[why.rows] == why.prediction))
    assert "strong" in {each["column"] for each in cohort["in_common"]}
    for each in cohort["in_common"]:
        is_inside = frame[each["column"]].between(each["low"], each["high"])
        assert each["share"] == pytest.approx(weights @ is_inside[why.rows])
    assert why.summary.startswith("Forecast of the outcome: 0, with a probability of ")


@pytest.mark.parametrize("hits", [0, 12, 40])
def test_the_interval_of_a_share_is_the_exact_binomial_one(hits):
    expected = binomtest(hits, 40).proportion_ci(0.9)
    assert_allclose(confidence_interval(hits / 40, 40), expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*column:UserWarning")
def test_a_wide_table_with_long_names_fits_and_shows_all_that_it_cites():
    rng = np.random.default_rng(0)
    names = [f"{c}_a_very_long_name_of_a_measurement_in_the_table" for c in range(40)]
    frame = pd.DataFrame(rng.normal(size=(100, 40)), columns=names)
    frame["ward"] = rng.choice(["the long ward on the northern side", "south"], 100)
    frame["serial"] = [f"no-{i}" for i in range(100)]
    y = frame[names[:3]].sum(axis=1) + 3 * (frame["ward"] == "south")
    model = StochasticNCARegressor(trend=1).fit(frame, y)
    why = model.explain(frame[:1].assign(ward="new", serial="mine", **{names[-1]: 99.0}), 7)[0]
    found, text = why.to_dict(), str(why)
    assert max(map(len, text.splitlines())) <= 88
    assert {*why.unusual} == {names[-1], "ward"} and found["query"]["values"]["ward"] == "new"
    assert "serial = mine" in text and all(f"serial = no-{row}" in text for row in why.rows[:7])
    shown = found["query"]["values"].keys()
    assert shown >= {*why.unusual}.union(*why.near_by, *why.far_by)
    assert shown >= found["cases"][0]["adjustment_by_column"].keys()
    assert found["left_out"]["columns"] == 41 - len(shown) > 0
    ax = why.plot()
    assert ax.get_legend() and names[-1] in [text.get_text().replace("\n", "") for text in ax.texts]


def test_an_explanation_outlives_its_query_and_its_model():
    X = np.random.default_rng(0).normal(size=(80, 2))
    model, query = StochasticNCARegressor().fit(X, X[:, 0]), X[:1] + 0.1
    expected, why = str(model.explain(query)[0]), model.explain(query)[0]
    query[:] = 9
    model.partial_fit(X[:5], X[:5, 1]).fit(X[:40] * 2, X[:40, 1])
    stored = pickle.dumps(why)
    assert str(why) == str(pickle.loads(stored)) == expected
    assert len(pickle.loads(stored).to_frame()) == 6 and b"Observations" not in stored


def test_every_kind_of_value_goes_into_json_and_text_as_it_was_given():
    rng, n = np.random.default_rng(0), 60
    dates = pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(rng.permutation(n), "D")
    frame = pd.DataFrame({"x": rng.normal(size=n), "date": dates, "paid": rng.random(n) < 0.5})
    frame["took"] = pd.to_timedelta(rng.integers(1, 99, n), "min")
    frame["count"] = pd.array([None, *rng.integers(0, 9, n - 1)], "Int64")
    frame["note"] = [f"line one\nthen <b> \x1b[31m item {i} was sold today" for i in range(n)]
    why = StochasticNCARegressor().fit(frame, frame["x"]).explain(frame[:1])[0]
    found = json.loads(json.dumps(why.to_dict(), allow_nan=False))
    assert found["query"]["texts"] == {"note": frame["note"][0]}
    assert found["query"]["values"] == {
        "x": frame["x"][0],
        "date": str(dates[0]),
        "paid": frame["paid"][0],
        "took": str(frame["took"][0]),
        "count": None,
    }
    assert "\x1b" not in str(why) and "line one then <b>" in str(why)
    assert "<b>" not in why._repr_html_()


@pytest.mark.parametrize("n_rows", [1, 2, 3])
def test_a_gallery_of_very_few_rows_is_explained(n_rows):
    frame, values = causes(n_rows, 0)
    why = fitted(StochasticNCARegressor).with_gallery(frame, values).explain(frame[:1])[0]
    assert why.unusual == [] and "Forecast of the outcome" in str(why) and why.plot().texts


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
        spoilt = frame[:50].assign(**{name: value})
        assert (model.familiarity(spoilt) <= 0.02).all()
        why = model.explain(spoilt[:1])[0]
        assert why.unusual[0] == name and "Warning" in why.summary
    for score, why in zip(scores[:150], model.explain(frame[:150])):
        assert bool(why.unusual) == (score <= 0.02)
    assert "Warning" not in str(model.explain(frame[scores > 0.02][:1])[0])


def with_rows(frame, y, **settings):
    """Return a model that is quick to fit: familiarity depends on the rows, and not on the map."""
    model = StochasticNCARegressor(trend=0, **settings).fit(frame[:150], y[:150])
    return model.with_gallery(frame, y)


@pytest.mark.parametrize("share_at_random", [0, 0.3])
def test_an_action_is_flagged_only_if_the_log_never_tried_it(share_at_random):
    rng = np.random.default_rng(0)
    log = pd.DataFrame(rng.poisson(3, (3000, 2)), columns=["a", "b"])
    log["hour"] = rng.uniform(0, 24, 3000)
    rule = np.where(log["a"] <= log["b"], "A", "B")
    log["to"] = np.where(rng.random(3000) < share_at_random, rng.choice([*"AB"], 3000), rule)
    model, new = with_rows(log[:2000], log["a"][:2000] + rng.normal(size=2000)), log[2000:]
    opposite = new.assign(to=np.where(rule[2000:] == "A", "B", "A"))
    opposite = opposite[abs(new["a"] - new["b"]) >= 2]
    flagged = model.familiarity(opposite) <= 0.02
    assert 0.005 < np.mean(model.familiarity(new) <= 0.02) < 0.04
    assert flagged.mean() < 0.2 if share_at_random else flagged.mean() > 0.9
    if not share_at_random:
        why = model.explain(pd.DataFrame([{"a": 1, "b": 5, "hour": 12.0, "to": "B"}]))[0]
        assert "to" in why.unusual and "hour" not in why.unusual and "to = B" in why.summary


@pytest.mark.parametrize("days", [60, 800])
@pytest.mark.parametrize("as_number", [False, True])
def test_a_later_time_is_not_unusual_unless_it_is_very_far(days, as_number):
    frame, values = causes(2000, 0)
    elapsed = np.random.default_rng(0).uniform(size=2000) * np.repeat([days, 180], 1000)
    elapsed[1000:] += days

    def at(rows, elapsed):
        dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(elapsed, "D")
        return rows.assign(when=elapsed if as_number else dates)

    table = at(frame, elapsed)
    model = with_rows(table[:1000], values[:1000], time="when")
    assert 0.005 < np.mean(model.familiarity(table[1000:]) <= 0.02) < 0.04
    assert model.explain(at(frame[:1], -12 * days))[0].unusual[0] == "when"


@pytest.mark.parametrize("is_grouped", [False, True])
def test_familiarity_flags_its_share_in_a_table_too_long_to_search(is_grouped):
    rng = np.random.default_rng(0)
    X, groups = rng.lognormal(size=(36_000, 3)), np.arange(36_000) // 3
    if is_grouped:
        X[:, 0] = X[groups, 0]
    model = StochasticNCARegressor(trend=0).fit(X[:100], X[:100, 1])
    known = X[:30_000]
    model = model.with_gallery(known, known[:, 1], groups=groups[:30_000] if is_grouped else None)
    scores = model.familiarity(X[30_000:])
    assert 0.014 < np.mean(scores <= 0.02) < 0.026 and 0.44 < np.mean(scores <= 0.5) < 0.56


@pytest.mark.filterwarnings("ignore:Most of column")
def test_a_new_category_is_not_unusual_where_many_were_seen_only_once():
    frame, values = causes(600, 0)
    frame["maker"] = [f"m{i}" if i % 10 == 1 else f"m{i % 3}" for i in range(600)]
    model, rows = with_rows(frame, values), frame[:50]
    assert np.mean(model.familiarity(rows.assign(maker="new")) <= 0.02) < 0.1
    assert (model.familiarity(rows.assign(kind="new")) <= 0.02).all()
    assert model.explain(rows[:1].assign(maker="new", weak=6.0))[0].unusual == ["weak"]


def test_a_row_far_from_all_others_is_flagged_though_each_value_is_common():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3))
    X[:, 1] = X[:, 0] + 0.1 * X[:, 1]
    model = with_rows(X, X[:, 0])
    apart, together = model.explain(np.array([[1.5, -1.5, 0], [1.5, 1.5, 0]]))
    assert {*apart.unusual} <= {"0", "1"} and apart.unusual and not together.unusual


@pytest.mark.parametrize("learner", [DeepNCARegressor, StochasticNCA])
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
