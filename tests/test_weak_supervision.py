"""Learning from the user's own triplets and quadruplets."""

import numpy as np
import pytest
from learners import learners
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score

from mmlbook import ITML, NCA, SCML, Mahalanobis

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 6))


def judged(width, m):
    """Comparisons by a judge who looks at two of the six features."""
    rows = rng.integers(0, len(X), (m, width))
    a, b, c, d = (rows[:, [0, 1, 0, 2]] if width == 3 else rows).T
    wrong = np.linalg.norm(X[a, :2] - X[b, :2], axis=1) > np.linalg.norm(
        X[c, :2] - X[d, :2], axis=1
    )
    rows[wrong] = rows[wrong][:, [0, 2, 1] if width == 3 else [2, 3, 0, 1]]
    return rows


TRIPLETS, QUADRUPLETS, HELD_OUT = judged(3, 500), judged(4, 500), judged(4, 1000)


def agreement(model):
    near, far = (model.pair_distances(X, pairs) for pairs in np.hsplit(HELD_OUT, 2))
    return np.mean(near < far)


# No cosine can agree with a Euclidean judge. The adapter has a test of its own.
@learners(lambda model: hasattr(model, "fit_triplets") and not hasattr(model, "new_classes"))
def test_triplets_teach_the_judges_metric_in_any_order(learner):
    model = learner().fit_triplets(X, TRIPLETS)
    assert agreement(model) > agreement(Mahalanobis().fit(X)) + 0.1
    order = rng.permutation(len(X))
    again = learner().fit_triplets(X[order], np.argsort(order)[TRIPLETS[::-1]])
    assert_allclose(again.pairwise_distances(X, X), model.pairwise_distances(X, X), atol=1e-6)
    for rows, message in [
        (QUADRUPLETS, "shape"),
        (TRIPLETS + 1, "outside"),
        ([[0, 1, 0]], "equal"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit_triplets(X, rows)


@learners(lambda model: hasattr(model, "fit_quadruplets"))
def test_quadruplets_teach_the_judges_metric(learner):
    assert agreement(learner().fit_quadruplets(X, QUADRUPLETS)) > 0.85
    assert np.isfinite(learner().fit_quadruplets(X, QUADRUPLETS[:1]).pairwise_distances(X)).all()


@learners(lambda model: hasattr(model, "fit_pairs"))
def test_pairs_passed_to_fit_are_pointed_to_fit_pairs(learner):
    pairs, signs = QUADRUPLETS[:40].reshape(-1, 2), np.tile([1, -1], 40)
    for features, labels in [(pairs, signs), (X[pairs], signs), ([[0, 1], [2, 3]], [1, -1])]:
        with pytest.raises(ValueError, match=r"fit_pairs\(X, pairs, same\)"):
            learner().fit(features, labels)


def test_triplets_passed_to_fit_are_pointed_to_fit_triplets():
    for features in (TRIPLETS, X[TRIPLETS]):
        with pytest.raises(ValueError, match="fit_triplets"):
            SCML().fit(features)
    with pytest.raises(ValueError, match="fit_triplets.*as NCA does not"):
        NCA().fit(X[TRIPLETS])


def test_two_integer_features_are_still_features():
    counts = rng.integers(0, 6, (100, 2))
    signs = np.where(counts[:, 0] > 2, 1, -1)
    assert ITML().fit(counts, signs).score(counts, signs) > 0.95


def test_itml_learns_from_few_pairs():
    flowers, species = load_iris(return_X_y=True)
    pairs, held_out = np.vsplit(np.random.default_rng(0).integers(0, 150, (2060, 2)), [60])
    model = ITML().fit_pairs(flowers, pairs, np.equal(*species[pairs.T]))
    distances = model.pair_distances(flowers, held_out)
    assert roc_auc_score(np.equal(*species[held_out.T]), -distances) > 0.97
