"""Outliers, lopsided weights and unusual labels, on every learner."""

import datetime
import enum
from decimal import Decimal
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import X_NEW, X, learners, output, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier, is_regressor
from sklearn.datasets import load_digits
from sklearn.utils.validation import has_fit_parameter

import mmlbook
from mmlbook import KISSME, NCA, XQDA, FusedNCA, OutlierWarning
from mmlbook.datasets import load_benchmark

every = learners()
weighted = learners(lambda model: has_fit_parameter(model, "sample_weight"))
BASE = pd.DataFrame(np.random.default_rng(0).normal(size=(1300, 4)), columns=list("abcd"))
TRAIN, TEST = BASE[:300], BASE[300:]


def target(learner, rows):
    signal = (rows.a + rows.b).to_numpy()
    return signal if is_regressor(learner()) else signal > 0


def score(learner, train, **weights):
    model = learner(standardize=True).fit(train, target(learner, TRAIN), **weights)
    return model.score(TEST, target(learner, TEST))


@cache
def clean_score(learner):
    return score(learner, TRAIN)


@every
@pytest.mark.parametrize(("columns", "code"), [("a", -99999), ("abcd", -999), ("a", 1.79e308)])
def test_a_sentinel_is_named_and_does_little_harm(learner, columns, code):
    dirty = TRAIN.copy()
    dirty.loc[7, list(columns)] = code
    with pytest.warns(OutlierWarning, match="column 'a' has 1 "):
        assert score(learner, dirty) > clean_score(learner) - 0.03


# The others have rough losses, on which any rounding can lead to another minimum.
@learners(lambda model: hasattr(type(model), "components_") and not hasattr(model, "fit_counts"))
def test_rounding_noise_changes_nothing(learner):
    features, labels = (part[:150] for part in load_benchmark("heart"))
    noisy = features * (1 + 1e-15 * np.random.default_rng(0).normal(size=features.shape))
    found, expected = (learner().fit(v, labels).pairwise_distances(v) for v in (noisy, features))
    assert_allclose(found, expected, atol=0.02 * expected.mean())


@learners(is_regressor)
def test_a_sentinel_in_the_target_is_named(learner):
    with pytest.warns(OutlierWarning, match="target y has 1 "):
        learner().fit(X, np.r_[-999, X[1:, 0]])


@weighted
def test_one_heavy_row_does_not_drown_the_rest(learner):
    weights = np.r_[1e6, np.ones(len(TRAIN) - 1)]
    assert score(learner, TRAIN, sample_weight=weights) > clean_score(learner) - 0.1


@weighted
@settings(max_examples=3)
@given(st.integers(0, 2**31), st.booleans())
def test_a_row_of_weight_zero_is_a_row_left_out(learner, seed, whole_class):
    weights = np.random.default_rng(seed).integers(0, 4, len(X)) * ~(whole_class & (y == 2))
    kept = np.flatnonzero(weights)
    wild = np.where(weights[:, None] > 0, X, 1e3 * X)
    found = learner().fit(wild, y, sample_weight=weights)
    expected = learner().fit(X[kept], y[kept], sample_weight=weights[kept])
    assert_allclose(output(found), output(expected), atol=1e-9)
    assert_array_equal(found.predict(X_NEW), expected.predict(X_NEW))
    assert_array_equal(found.kneighbors(X_NEW)[1], kept[expected.kneighbors(X_NEW)[1]])
    assert_array_equal(found.kneighbors()[1], kept[expected.kneighbors()[1]])
    assert_allclose(found.pairwise_distances(X_NEW), expected.pairwise_distances(X_NEW))
    assert_allclose(found.kneighbors_graph().toarray(), expected.kneighbors_graph().toarray())
    assert_allclose(found.local_metrics(X_NEW), expected.local_metrics(X_NEW))


@pytest.mark.parametrize("n_neighbors", [None, 3])
def test_a_class_of_weight_zero_is_never_predicted(n_neighbors):
    model = FusedNCA(n_neighbors=n_neighbors, class_weight={2: 0}).fit(X, y)
    assert not model.predict_proba(X)[:, 2].any()
    assert 2 not in y[model.kneighbors(X)[1]]
    assert 2 not in np.concatenate([why.labels for why in model.explain(X)])


@learners(is_classifier)
def test_dates_and_intervals_as_labels(learner):
    days = np.array([datetime.date(2020, 1, day) for day in (1, 2, 3)])
    expected = learner().fit(X, y)
    for names in (days, pd.cut([0, 1, 2], 3)):
        model = learner().fit(X, names[y])
        assert list(model.predict(X_NEW)) == list(names[expected.predict(X_NEW)])
        assert model.score(X, names[y]) == expected.score(X, y)


@learners(is_classifier)
def test_an_enum_as_labels(learner):
    members = np.array(list(enum.Enum("Grade", "good fair bad")))
    model, expected = learner().fit(X, list(members[y])), learner().fit(X, y)
    assert list(model.classes_) == list(members)
    assert list(model.predict(X_NEW)) == list(members[expected.predict(X_NEW)])
    assert model.score(X, members[y]) == expected.score(X, y)


@learners(is_regressor)
def test_a_decimal_target(learner):
    prices = [Decimal(str(value)) for value in X[:, 0]]
    assert_allclose(output(learner().fit(X, prices)), output(learner().fit(X, X[:, 0])))


def test_a_sentinel_in_the_target_does_not_decide_the_metric():
    with pytest.warns(OutlierWarning):
        model = mmlbook.MLKR().fit(TRAIN, np.r_[1e6, TRAIN.a[1:]])
    assert model.with_gallery(TRAIN, TRAIN.a).score(TEST, TEST.a) > 0.95


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("learner", [KISSME, XQDA])
@pytest.mark.parametrize(
    "units", [[1e-3, 300, 300, 300], [1e-9, 1e6, 1, 1], [0.02, 1, 1, 1], [1, 1e5, 1, 1], 1e-4]
)
def test_no_column_is_drowned_by_the_ridge(learner, units):
    assert learner().fit(TRAIN * units, TRAIN.a > 0).score(TEST * units, TEST.a > 0) > 0.95


@pytest.mark.parametrize("learner", [KISSME, mmlbook.LFDA, mmlbook.RCA])
def test_few_rows_for_each_feature_are_no_worse_than_not_learning(learner):
    pixels, digits = load_digits(return_X_y=True)
    found, plain = (
        model.fit(pixels[::25], digits[::25]).score(pixels[1::4], digits[1::4])
        for model in (learner(), mmlbook.Mahalanobis())
    )
    assert found > plain - 0.03


@pytest.mark.parametrize("learner", [NCA, mmlbook.LMNN, mmlbook.ANML, mmlbook.MMLMNN])
def test_one_row_per_class_is_refused(learner):
    with pytest.raises(ValueError, match="Every class has one row"):
        learner().fit(X, np.arange(len(X)))
