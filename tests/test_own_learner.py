"""A researcher's own loss, and its place in Table 1."""

import numpy as np
import pytest
from gradients import assert_gradient
from numpy.testing import assert_allclose
from scipy.optimize import minimize

import mmlbook
from mmlbook import GMML, Mahalanobis, PairLearner, compare_with_table1
from mmlbook.single.pair_learner import _logistic_loss

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 3))
X = (X - X.mean(axis=0)) / X.std(axis=0)
PAIRS = np.column_stack([np.arange(59), np.arange(1, 60)])
SAME = abs(np.diff(X[:, 0])) < 1


def springs(D, same):
    excess = D - np.where(same, 0.2, 3.0)
    return excess**2, 2 * excess


def test_the_default_loss_has_the_right_slopes():
    def total(D):
        losses, slopes = _logistic_loss(D, SAME)
        return losses.sum(), slopes

    assert_gradient(total, np.linspace(0, 6, len(SAME)))


def test_it_finds_the_minimum_that_finite_differences_find():
    V = X[PAIRS[:, 0]] - X[PAIRS[:, 1]]
    c = np.mean(np.sum(V**2, axis=1)) ** -0.5

    def plain(entries):
        A = entries.reshape(3, 3)
        D = np.sum((V @ (c * A).T) ** 2, axis=1)
        return springs(D, SAME)[0].mean() + 0.6 * np.sum((A - np.eye(3)) ** 2) / 3

    best = minimize(plain, np.eye(3).ravel())
    model = PairLearner(springs, pull=0.6, tol=1e-12).fit_pairs(X, PAIRS, SAME)
    assert_allclose(model.components_, c * best.x.reshape(3, 3), atol=1e-4)
    assert model.loss_history_[-1] == pytest.approx(best.fun)


@pytest.mark.parametrize(
    "loss",
    [lambda D, same: (D, 1.0), lambda D, same: (D, D[1:]), lambda D, same: (np.nan * D, D)],
)
def test_a_bad_loss_is_refused(loss):
    with pytest.raises(ValueError, match="59 finite slopes"):
        PairLearner(loss).fit_pairs(X, PAIRS, SAME)


def test_it_is_saved_without_its_loss(tmp_path):
    model = PairLearner(springs).fit_pairs(X, PAIRS, SAME)
    mmlbook.save(model, tmp_path / "model.npz")
    loaded = mmlbook.load(tmp_path / "model.npz")
    assert_allclose(loaded.transform(X), model.transform(X))
    assert_allclose(
        loaded.set_params(loss=springs).fit_pairs(X, PAIRS, SAME).components_, model.components_
    )


@pytest.mark.parametrize(
    ("label", "estimator", "grid"),
    [("Euclidean", Mahalanobis(), None), ("GMML", GMML(), {"t": [0.5, 0.3, 0.1]})],
)
def test_a_method_of_table_1_gets_its_stored_row(label, estimator, grid):
    table = compare_with_table1(estimator, ["Heart", "pima"], grid=grid, n_splits=3)
    assert_allclose(table.loc["yours"], table.loc[label], atol=0.005)
    assert table["mean"].is_monotonic_decreasing and len(table) > 20


@pytest.mark.parametrize("datasets", [["wine"], "iris", []])
def test_only_the_tables_sets_are_taken(datasets):
    with pytest.raises(ValueError, match="'balance'"):
        compare_with_table1(Mahalanobis(), datasets)
