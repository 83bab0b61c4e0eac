"""MML-LMF beyond the paper: priors, constraints that are chosen or given, and stretches."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone

import mmlbook
from mmlbook import GMML, KISSME, MMLLMF, NCA, DeepNCA
from mmlbook.evaluation import benchmark_split, evaluate_reidentification

X, X_NEW, y, Y_NEW = benchmark_split("wine")
AUTO = {"prior": "auto", "constraints": "auto"}


def shape(M):
    return M / np.trace(M)


def nearest_of_each_kind(Z, y):
    D = cdist(Z, Z) + np.diag(np.full(len(Z), np.inf))
    friend, rival = (np.where((y[:, None] == y) == same, D, np.inf).argmin(1) for same in (1, 0))
    return np.column_stack([np.arange(len(Z)), friend, rival])


def people(n, seed=0):
    """Two images each, which differ most along the directions in which people differ least."""
    rng = np.random.default_rng(seed)
    who = np.repeat(np.arange(n), 2)
    rows = rng.normal(size=(n, 12))[who] + rng.normal(size=(2 * n, 12)) * np.geomspace(0.2, 3, 12)
    return rows @ np.random.default_rng(1).normal(size=(12, 12)), who


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("learner", [GMML(), KISSME(), NCA(2)], ids=str)
def test_a_strong_pull_keeps_the_priors_metric(learner, standardize):
    padded = np.column_stack([np.ones(len(X)), X[:, :6]])
    M = clone(learner).fit(padded, y).get_mahalanobis_matrix()
    for prior in (learner, M):
        model = MMLLMF(1, prior=prior, pull=1e8, standardize=standardize).fit(padded, y)
        assert_allclose(shape(model.local_metrics(padded[:1])[0]), shape(M), atol=1e-4)
    assert not hasattr(learner, "n_features_in_")


def test_a_prior_is_the_papers_method_on_the_mapped_rows():
    P = np.random.default_rng(0).normal(size=(4, 4))
    A, B = X[:, :4] / X[:, :4].std(axis=0), X_NEW[:, :4] / X[:, :4].std(axis=0)
    model = MMLLMF(1, prior=7 * P.T @ P).fit(A, y)
    P /= np.sqrt((A @ P.T).var(axis=0).mean())
    plain = MMLLMF(1, standardize=False).fit(A @ P.T, y)
    assert_allclose(model.pairwise_distances(B), plain.pairwise_distances(B @ P.T), rtol=0.02)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (DeepNCA(), "linear learner"),
        ("kissme", "'identity' or 'auto'"),
        (np.eye(3), "shape"),
        (-np.eye(13), "positive semidefinite"),
        (np.zeros((13, 13)), "zero"),
    ],
)
def test_a_bad_prior_is_refused(prior, message):
    with pytest.raises(ValueError, match=message):
        MMLLMF(prior=prior).fit(X, y)


def test_a_learner_as_prior_never_sees_the_held_out_rows():
    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(120, 60)), np.arange(120) % 2
    leaky = NCA().fit(noise, labels).get_mahalanobis_matrix()
    given, refitted = (
        MMLLMF(prior=prior, biases="stretch").fit(noise, labels).path_.validation_scores[-1]
        for prior in (leaky, NCA())
    )
    assert refitted < 0.65 < 0.85 < given


def test_among_identities_auto_is_level_with_kissme():
    rows, who = people(400)
    paper, auto, kissme = (
        evaluate_reidentification(model, rows, who, splits=2).mean_average_precision.mean()
        for model in (MMLLMF(1), MMLLMF(**AUTO), KISSME())
    )
    assert auto > kissme - 0.02 and auto > paper + 0.05


@pytest.mark.parametrize("prior", ["auto", GMML()], ids=str)
def test_a_prior_learns_from_pairs_too(prior):
    rows, who = people(150)
    pairs = np.column_stack([np.arange(0, 298, 2).repeat(2), np.arange(1, 299)])
    same = who[pairs[:, 0]] == who[pairs[:, 1]]
    new, strangers = people(100, seed=2)
    model = MMLLMF(1, prior=prior, constraints="auto").fit_pairs(rows, pairs, same)
    found = [
        m.with_gallery(new[1::2]).kneighbors(new[::2], 1)[1]
        for m in (model, mmlbook.Mahalanobis().fit(rows))
    ]
    learned, plain = (np.mean(f[:, 0] == strangers[::2]) for f in found)
    assert learned > plain + 0.1


def test_auto_takes_triplets():
    triplets = nearest_of_each_kind(X[:, :1], y)
    model = MMLLMF(**AUTO).fit_triplets(X, triplets)
    near, far = (model.pair_distances(X, triplets[:, [0, end]]) for end in (1, 2))
    assert np.mean(near < far) > 0.9


@settings(max_examples=15, deadline=None)
@given(st.lists(st.integers(0, 11), min_size=3, max_size=14).filter(lambda v: len(set(v)) > 1))
@pytest.mark.filterwarnings("ignore")
def test_auto_takes_whatever_labels_the_default_does(labels):
    rows = X[: len(labels), :3]
    assert set(MMLLMF(**AUTO).fit(rows, labels).predict(rows)) <= set(labels)


def test_auto_ignores_units_order_and_threads():
    one = MMLLMF(**AUTO, n_jobs=1).fit(X, y)
    other = MMLLMF(**AUTO, n_jobs=2).fit(1024 * X[::-1], y[::-1])
    assert (
        one.chosen_ == other.chosen_ and one.get_params() == MMLLMF(**AUTO, n_jobs=1).get_params()
    )
    assert_allclose(one.pairwise_distances(X_NEW), other.pairwise_distances(1024 * X_NEW)[:, ::-1])


@pytest.mark.parametrize("n_metrics", [2, 5, 8])
def test_a_stretch_follows_the_share_of_rivals_that_reach_a_row(n_metrics):
    model = MMLLMF(n_metrics, biases="stretch").fit(X[:, :3], y)
    maps = model.local_components_
    voters = cdist(X[:, :3] @ maps[0].T, X[:, :3] @ maps[0].T).argsort(axis=1)[:, 1:21]
    for row, level in enumerate(model.assign_metrics()):
        reach = (voters == row).any(axis=1)
        assert level == n_metrics * np.sum(reach & (y != y[row])) // (reach.sum() + 1)
        assert_allclose(maps[level], np.exp(1.5 * level / n_metrics) * maps[0])


def test_stretches_quieten_mislabelled_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 4))
    truth = rows[:, 0] > 0
    model = MMLLMF(biases="stretch").fit(rows[:500], truth[:500] ^ (rng.random(500) < 0.2))
    scores = model.score_path(rows[500:], truth[500:])
    assert scores[model.path_.step] > scores[-1] + 0.04


@pytest.mark.parametrize(
    ("kind", "columns"),
    [("pairs", [0, 1, 0, 2]), ("triplets", [0, 1, 2]), ("triplets", [0, 1, 0, 2])],
)
def test_a_function_can_rebuild_our_constraints(kind, columns):
    calls = []

    def function(Z, labels):
        calls.append(len(Z))
        rows = nearest_of_each_kind(Z, labels)[:, columns]
        Z[:], labels[:] = 0, 0
        return rows.reshape(-1, 2) if kind == "pairs" else rows

    ours, theirs = (
        MMLLMF(constraints=c, k1=1, k2=1, n_rounds=2).fit(X[:, :3], y) for c in (kind, function)
    )
    assert len(calls) == 2 * (1 + 4) and calls.count(len(X)) == 2
    assert_array_equal(*(m.at_step(0).pairwise_distances(X_NEW[:, :3]) for m in (ours, theirs)))


@pytest.mark.parametrize(
    "rows", [[0, 1], [[0, 1, 2, 3, 4]], [[0, -1]], [[0, 999]], [[0, 0.5]], None]
)
def test_bad_rows_from_a_function_are_refused(rows):
    with pytest.raises(ValueError, match="constraints"):
        MMLLMF(constraints=lambda Z, y: rows).fit(X, y)


def test_a_function_may_find_nothing_to_mend():
    model = MMLLMF(constraints=lambda Z, y: np.empty((0, 3))).fit(X, y)
    assert_array_equal(model.predict(X_NEW), mmlbook.Mahalanobis().fit(X, y).predict(X_NEW))


@pytest.mark.parametrize("setting", [{"biases": "stretch"}, {"constraints": nearest_of_each_kind}])
def test_what_needs_labels_says_so(setting):
    with pytest.raises(ValueError, match="needs class labels"):
        MMLLMF(**setting).fit_triplets(X, [[0, 1, 2]])


@pytest.mark.parametrize("setting", [AUTO, {"prior": NCA(2)}, {"prior": np.eye(13)}], ids=str)
def test_a_saved_variant_opens_and_refits(setting, tmp_path):
    model = MMLLMF(**setting).fit(X, y)
    mmlbook.save(model, tmp_path / "model.npz")
    loaded = mmlbook.load(tmp_path / "model.npz")
    assert_array_equal(loaded.pairwise_distances(X_NEW), model.pairwise_distances(X_NEW))
    assert_array_equal(loaded.fit(X, y).pairwise_distances(X_NEW), model.pairwise_distances(X_NEW))


def test_a_saved_model_predicts_without_its_function_and_names_it(tmp_path):
    model = MMLLMF(constraints=nearest_of_each_kind).fit(X, y)
    mmlbook.save(model, tmp_path / "model.npz")
    loaded = mmlbook.load(tmp_path / "model.npz")
    with pytest.raises(ValueError, match="nearest_of_each_kind, which was not saved"):
        loaded.fit(X, y)
    assert_array_equal(loaded.predict_proba(X_NEW), model.predict_proba(X_NEW))


def test_a_fitted_prior_leaves_with_the_gallery():
    model = MMLLMF(1, prior=GMML().fit(X, y)).fit(X, y)
    assert not hasattr(model.without_gallery().prior, "_gallery")
    assert hasattr(model.prior, "_gallery")
