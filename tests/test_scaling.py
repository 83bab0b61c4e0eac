"""The order of rows, the scaling, and which values count as outliers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import StandardScaler

from mmlbook import KISSME, LMNN, MLKR, NCA, Mahalanobis, OutlierWarning
from mmlbook.datasets import EMBEDDED_SETS, load_benchmark
from mmlbook.inputs import parameters
from mmlbook.inputs.outliers import inlier_ranges, shorten_tails
from mmlbook.inputs.rows import distinct_rows
from mmlbook.inputs.scaling import fit_scaling

rng = np.random.default_rng(0)
NORMAL = rng.normal(size=500)


@given(arrays(float, (30, 11), elements=st.sampled_from([-1.5, -0.0, 0.0, 2.0])))
def test_distinct_rows_are_numpys(X):
    _, first, numbers = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(distinct_rows(X)[0], first)
    assert_array_equal(distinct_rows(X)[1], numbers)


@pytest.mark.parametrize("dtype", [float, np.float32, int])
@pytest.mark.parametrize("shape", [(20_000, 3), (9, 9001)])
def test_copies_are_found_in_long_and_wide_tables_and_beside_huge_values(dtype, shape):
    X = (1000 * np.random.default_rng(0).normal(size=shape)).astype(dtype)
    X[::2, 0] = 2**62  # It swamps the other columns in a row's hash.
    X = np.asfortranarray(np.vstack([X, X[::-1]]))
    first, numbers = distinct_rows(X)
    assert_array_equal(X[first][numbers], X)
    assert len(first) == len({row.tobytes() for row in X})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", EMBEDDED_SETS)
def test_clean_data_is_standardised_as_scikit_learn_does(name):
    X = load_benchmark(name)[0]
    found = Mahalanobis().fit(X).transform(X)
    assert_allclose(found - found.mean(axis=0), StandardScaler().fit_transform(X), atol=1e-9)


@pytest.mark.parametrize(
    ("clean", "dirt"),
    [
        (NORMAL, [-999]),
        (NORMAL, [1e300, -1e30]),
        (NORMAL, [-999] * 200),
        (170 + 10 * NORMAL, [0] * 4),
        (NORMAL, [99, 999, -9999]),
        (NORMAL + 5, 1000 * (NORMAL[:50] + 5)),
        (500 + 100 * NORMAL, [-999] * 50),
        (1.0 * (NORMAL > 0), [-999, -999]),
        (np.round(NORMAL), [99] * 10),
    ],
)
def test_outliers_are_found(clean, dirt):
    low, high = inlier_ranges(np.r_[dirt, clean][:, None])
    assert (low, high) == (clean.min(), clean.max())


@pytest.mark.parametrize(
    "column",
    [
        np.exp(NORMAL),
        1000.0 * (NORMAL > 2.5),
        np.where(NORMAL > 1, NORMAL + 1000, 0),
        np.where(NORMAL > 0.8, 10, 0) + rng.normal(size=500),
        np.digitize(NORMAL, [-9, 1, 2]) * (1 + 1e-15 * NORMAL[::-1]),
        (NORMAL > 1.5) + 1e-16 * NORMAL[::-1],
        1 / (1 + np.exp(10 - 8 * NORMAL)),
    ],
    ids=["long tail", "rare flag", "mostly zero", "far cluster", "noisy", "noisy 0", "chances"],
)
def test_tails_flags_and_clusters_are_no_outliers(column):
    assert inlier_ranges(column[:, None]) == (column.min(), column.max())


@given(st.lists(st.floats(-1e4, 1e4).map(lambda v: round(v, 2)), min_size=2, unique=True))
def test_shortened_tails_keep_their_order(values):
    values = np.sort(values)
    short = shorten_tails(values, -1.0, 2.0, 0.02)
    assert (np.diff(short) > 0).all() and abs(short).max() < 2.3
    assert_array_equal(short[abs(values) < 1], values[abs(values) < 1])


@pytest.mark.filterwarnings("ignore::mmlbook.OutlierWarning")
@pytest.mark.parametrize("standardize", [True, False])
def test_no_scaling_merges_values_that_differ(standardize):
    X = np.r_[NORMAL, -999, -998, 500, 501, 1e9, 1e12, 1e300][:, None]
    options = {"standardize": standardize, "unit_spread": False}
    training = fit_scaling(X, np.arange(1), None, ["x"], **options)[1]
    for Z in training.Z, training.unclipped:
        assert (np.diff(Z[np.argsort(X[training.rows, 0]), 0]) > 0).all()


@pytest.mark.filterwarnings("ignore::mmlbook.OutlierWarning")
def test_real_far_values_that_carry_the_signal_are_learned():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 8))
    X[:, 0] = rng.choice([5, 10, 100], 2000, p=[0.05, 0.65, 0.3])
    dear = X[:, 0] == 100
    y = dear + 0.1 * rng.normal(size=2000)
    assert MLKR().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.94
    for learner in KISSME, LMNN, NCA:
        assert learner().fit(X[:500], dear[:500]).score(X[1000:], dear[1000:]) > 0.99
    bulk = rng.random(2000) < 0.04
    X[:, 0] = np.where(bulk, rng.uniform(500, 1000, 2000), rng.normal(10, 3, 2000))
    y, new = X[:, 0] + rng.normal(size=2000), 1000 + np.flatnonzero(bulk[1000:])
    assert MLKR().fit(X[:1000], y[:1000]).score(X[new], y[new]) > 0.9


def test_outliers_stay_where_they_are_in_the_gallery():
    X = np.r_[NORMAL, -999][:, None]
    with pytest.warns(OutlierWarning) as caught:
        model = Mahalanobis().fit(X)
    assert caught[0].filename == __file__
    assert_allclose(model.pairwise_distances([[0]])[0], abs(X[:, 0]) / NORMAL.std())


@pytest.mark.filterwarnings("error")
def test_outliers_of_a_negligible_column_matter_only_if_it_is_scaled():
    X = np.c_[NORMAL, 1e-14 * np.r_[999, NORMAL[:0:-1]]]
    assert KISSME().fit(X, NORMAL > 0).score(X, NORMAL > 0) > 0.98
    with pytest.warns(OutlierWarning, match="column 1"):
        KISSME(standardize=True).fit(X, NORMAL > 0)


def test_integers_too_large_for_floats_are_named():
    with pytest.warns(UserWarning, match="Column 1 is so large"):
        Mahalanobis().fit(np.arange(50)[:, None] + np.array([0, 17 * 10**17]))


def test_the_default_limit_is_half_of_a_small_container(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("2000000000\n")
    monkeypatch.setattr(parameters, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    monkeypatch.setattr(parameters, "_default_limit", parameters._default_limit.__wrapped__)
    monkeypatch.delenv("MMLBOOK_MAX_GB", raising=False)
    with pytest.raises(ValueError, match="the limit is 1 GB"):
        parameters.require_memory(2e8, "This")


def test_the_estimate_counts_impostor_lists(monkeypatch):
    monkeypatch.setenv("MMLBOOK_MAX_GB", "0.2")
    with pytest.raises(ValueError, match="5,000 rows.*0.3 GB"):
        LMNN().fit(rng.normal(size=(5000, 8)), np.arange(5000) % 2000)


@pytest.mark.filterwarnings("error")
def test_float32_rows_are_scaled_without_a_warning():
    X = np.random.default_rng(0).normal(size=(5000, 3)).astype(np.float32)
    options = {"standardize": True, "unit_spread": False, "dtype": np.float32}
    training = fit_scaling(X, np.arange(3), None, "abc", **options)[1]
    assert_allclose(training.Z, StandardScaler().fit_transform(X)[training.rows], atol=1e-6)
