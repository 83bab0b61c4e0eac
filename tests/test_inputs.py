"""The readers that all learners share, tried through one of them."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from learners import X_NEW, X, y
from numpy.testing import assert_array_equal

from mmlbook import GMML, MMLLMF, NCA, FusedNCA
from mmlbook.inputs.reading import read_table


@pytest.mark.parametrize(
    "features",
    [
        np.ma.masked_equal(X, X[5, 0]),
        pd.DataFrame(X).astype(object).mask(X[5, 0] == X, pd.NA),
        [[None if value == X[5, 0] else value for value in row] for row in X],
    ],
    ids=["masked", "pandas.NA", "None"],
)
def test_every_spelling_of_a_gap_is_named(features):
    with pytest.raises(ValueError, match="Column 0 contains NaN"):
        GMML().fit(features, y)


def test_text_in_a_list_is_named():
    with pytest.raises(ValueError, match="Column 1 is not numeric"):
        GMML().fit([[1, "a"], [2, "b"], [3, "c"]], [0, 1, 1])


def test_a_gap_among_text_labels_is_not_a_class():
    with pytest.raises(ValueError, match="missing values"):
        GMML().fit(X, [np.nan, *map(str, y[1:])])


@pytest.mark.parametrize(("dtype", "kind"), [("Int64", "i"), ("boolean", "b")])
def test_nullable_labels_keep_their_type(dtype, kind):
    assert GMML().fit(X, pd.Series(y == 1).astype(dtype)).predict(X).dtype.kind == kind


def test_reordered_columns_are_caught_when_their_names_are_numbers():
    frame = pd.DataFrame(X)
    model = GMML().fit(frame, y)
    assert_array_equal(model.predict(frame), model.predict(X))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])


@pytest.mark.parametrize("learner", [MMLLMF, FusedNCA])
@pytest.mark.parametrize("factor", [2.0**-32, 2.0**32])
def test_one_factor_on_all_features_is_harmless_without_standardising(learner, factor):
    fit, spread = learner(1, standardize=False).fit, X.std(axis=0)
    expected = fit(X / spread, y).predict(X_NEW / spread)
    assert_array_equal(fit(X / spread * factor, y).predict(X_NEW / spread * factor), expected)


def test_subpackages_need_no_import_of_their_own():
    script = "import mmlbook; mmlbook.features.gog, mmlbook.simulation, mmlbook.plotting"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_nca_keeps_its_metric_when_most_rows_are_repeats():
    rng = np.random.default_rng(0)
    states = rng.integers(0, 3, (900, 3))
    model = NCA().fit(states, rng.random(900) < 0.2 + 0.3 * states[:, 0])
    M = model.get_mahalanobis_matrix()
    assert M[0, 0] > 0.5
    assert M[0, 0] > 2 * max(M[1, 1], M[2, 2])


DAYS = pd.date_range("2020-01-01", periods=len(X))


@pytest.mark.parametrize(
    "features",
    [
        pl.DataFrame({"a": X[:, 0], "when": DAYS.date.tolist()}),
        pl.DataFrame({"a": X[:, 0], "when": DAYS.to_numpy()}),
        pl.DataFrame({"a": X[:, 0], "when": (DAYS - DAYS[0]).to_numpy()}),
        pd.DataFrame({"a": X[:, 0], "when": DAYS.date}),
        pd.DataFrame({"a": X[:, 0], "when": DAYS.tz_localize("UTC")}),
        pd.DataFrame({"a": X[:, 0], "when": DAYS.to_period("M")}),
        pd.DataFrame({"a": X[:, 0], "when": pd.Categorical(DAYS)}),
        pd.DataFrame({"a": X[:, 0], "when": pd.cut(X[:, 1], 3)}),
    ],
)
def test_dates_in_any_frame_are_refused_by_name(features):
    with pytest.raises(ValueError, match="Column 'when' is not numeric"):
        GMML().fit(features, y)


def test_a_polars_frame_equals_its_array():
    values = np.column_stack([X[:, :3], y == 1, X[:, 4].round()])
    types = dict(zip("abcde", [pl.Float64] * 3 + [pl.Boolean, pl.Int16]))
    frame = pl.DataFrame(values, schema=list(types)).cast(types)
    model = GMML().fit(frame, pl.Series(y.astype(str)))
    assert model.feature_names_in_.tolist() == list(types)
    assert_array_equal(model.transform(frame), GMML().fit(values, y).transform(values))
    with pytest.raises(ValueError, match="'e' contains NaN, first in row 0"):
        model.predict(frame.with_columns(pl.col("e").shift()))


def test_complex_columns_and_lazy_frames_are_explained():
    with pytest.raises(ValueError, match="'z'.*complex"):
        read_table(pd.DataFrame({"x": [1.0, 2.0], "z": [1j, 2]}))
    with pytest.raises(TypeError, match="collect"):
        read_table(pl.DataFrame({"x": [1.0, 2.0]}).lazy())
