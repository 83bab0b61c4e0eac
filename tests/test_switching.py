"""Arguments and expectations that users bring from metric-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris

from mmlbook import ITML, LFDA, LMNN, LSML, MLKR, MMC, NCA, SCML, SDML
from mmlbook.equations import class_covariances

X, y = load_iris(return_X_y=True)


def separation(model):
    """Return the mean distance within a class over that to other classes, averaged."""
    Z = model.fit_transform(X, y)
    parts = [(Z[y == c], Z[y != c]) for c in range(3)]
    return np.mean([cdist(own, own).mean() / cdist(own, rest).mean() for own, rest in parts])


@pytest.mark.parametrize("standardize", [True, False])
def test_the_iris_bounds_of_metric_learn(standardize):
    assert separation(NCA(penalty=0, standardize=standardize)) < 0.15
    assert separation(NCA(2, penalty=0, standardize=standardize)) < 0.20
    assert separation(MLKR(penalty=0, standardize=standardize)) < 0.25


def test_the_converted_balance_meets_sdmls_iris_bound():
    matched, mismatched = class_covariances(X, y)
    balance = 5e-5 * 1500 * np.linalg.eigvalsh(mismatched - matched)[-1]
    assert separation(SDML(balance=balance, standardize=False)) < 0.22


@pytest.mark.parametrize(
    ("learner", "name"),
    [(NCA, "tol"), (MLKR, "tol"), (LMNN, "tol"), (LFDA, "k"), (ITML, "n_pairs"), (MMC, "n_pairs")]
    + [(LSML, "n_quadruplets"), (SCML, "n_bases")],
)
def test_none_means_the_default(learner, name):
    model = learner(**{name: None}).fit(X, y)
    assert model.get_params()[name] is None
    assert_allclose(model.components_, learner().fit(X, y).components_)


def test_itml_without_slack_meets_its_bounds():
    pairs, same = [[0, 1], [50, 51], [0, 50], [1, 100]], [True, True, False, False]
    model = ITML(gamma=np.inf, bounds=(0.05, 30), tol=1e-9).fit_pairs(X, pairs, same)
    squares = model.pair_distances(X, pairs) ** 2
    assert squares[:2].max() < 0.0501 and squares[2:].min() > 29.99
    assert np.isfinite(model.loss_history_).all()


def test_a_bound_of_zero_draws_a_matched_pair_together():
    model = ITML(bounds=(0, 30)).fit_pairs(X, [[0, 1], [0, 50]], [True, False])
    near, far = model.pair_distances(X, [[0, 1], [0, 50]])
    assert near < 1e-3 * far


def test_sdml_shows_its_progress(capsys):
    SDML(verbose=True).fit(X, y)
    assert "Iteration" in capsys.readouterr().out


def test_an_orthonormalized_lfda_is_orthonormal_in_the_users_units():
    L = LFDA(2, embedding="orthonormalized").fit(X * [1, 10, 100, 0.1], y).components_
    assert_allclose(L @ L.T, np.eye(2), atol=1e-12)
