"""Re-identification and verification: scores against independent truth, and no leaks."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.pipeline import make_pipeline

import mmlbook
from mmlbook.evaluation import (
    evaluate_reidentification,
    evaluate_verification,
    pair_distances,
    ranking_scores,
    reidentification_splits,
    verification_pairs,
)
from mmlbook.plotting import plot_cmc, plot_verification_roc

# Sixty people, four images each. Three features tell who it is; three are loud noise.
rng = np.random.default_rng(0)
PEOPLE, CAMERAS = np.arange(240) // 4, np.arange(240) % 2
X = rng.normal(size=(240, 6)) * [0.15, 0.15, 0.15, 2, 2, 2]
X[:, :3] += rng.normal(size=(60, 3))[PEOPLE]
PAIRS = verification_pairs(PEOPLE, 3, pairs_per_kind=60)
ROWS = np.arange(240.0)[:, None]
CLASSIFIERS = [
    name
    for name in mmlbook.__all__
    if hasattr(getattr(mmlbook, name), "kneighbors") and not name.startswith("Stochastic")
]


class Spy(BaseEstimator):
    """Records what it is fitted on."""

    seen = []

    def fit(self, X, y, cameras=None):
        self.seen.append((X[:, 0].astype(int), y, cameras))
        return self

    def transform(self, X):
        return X

    def fit_transform(self, X, y):
        return self.fit(X, y).transform(X)


@pytest.fixture
def seen():
    Spy.seen.clear()
    return Spy.seen


@given(st.integers(0, 999), st.integers(2, 8))
def test_ranking_scores_equal_a_sort_and_scikit_learn(seed, n_people):
    rng = np.random.default_rng(seed)
    gallery = rng.integers(n_people, size=12)
    probes = rng.choice(gallery, 5)
    D = rng.random((5, 12))
    cmc, precision = ranking_scores(np.vstack([D, D[0]]), [*probes, -1], gallery, 15)
    hits = gallery[D.argsort(axis=1)] == probes[:, None]
    assert cmc.tolist() == [hits[:, :k].any(axis=1).mean() for k in range(1, 16)]
    expected = [average_precision_score(gallery == p, -row) for p, row in zip(probes, D)]
    assert precision == pytest.approx(np.mean(expected))


def test_ties_count_against_the_match():
    cmc, precision = ranking_scores(np.zeros((3, 3)), list("abc"), list("abc"), 3)
    assert cmc.tolist() == [0, 0, 1] and precision == pytest.approx(1 / 3)


@given(st.integers(0, 999))
def test_splits_are_disjoint_and_single_shot(seed):
    kept = ~((PEOPLE < 6) & (CAMERAS == 0) | (PEOPLE >= 56) & (CAMERAS == 1))
    people, cameras = PEOPLE[kept], CAMERAS[kept]
    ((train, probes, gallery),) = reidentification_splits(people, cameras, 1, random_state=seed)
    assert len(probes) == len(set(people[probes])) == 25
    assert set(cameras[probes]) == {0} and set(cameras[gallery]) == {1}
    assert sorted(people[gallery]) == sorted(set(range(56)) - set(people[train]))
    assert set(people[probes]) == set(people[gallery]) - set(range(6))


@given(st.integers(0, 999), st.sampled_from([1, 3, 6]))
def test_splits_for_any_number_of_cameras(seed, n_cameras):
    people = np.r_[PEOPLE, 60:70]  # The last ten are seen once.
    cameras = np.random.default_rng(seed).integers(n_cameras, size=250)
    ((train, probes, gallery),) = reidentification_splits(people, cameras, 1, random_state=seed)
    assert sorted(people[gallery]) == sorted(set(people) - set(people[train]))
    view = cameras if n_cameras > 1 else np.arange(250)
    matchable = [p for p in people[gallery] if len(set(view[people == p])) > 1]
    assert people[probes].tolist() == matchable
    assert (view[probes] != view[gallery[np.isin(people[gallery], matchable)]]).all()


@pytest.mark.parametrize("cameras", [None, ["door"] * 240, np.arange(240) % 3])
def test_a_metric_is_learned_with_any_number_of_cameras(cameras):
    learned, plain = (
        evaluate_reidentification(learner, X, PEOPLE, cameras, splits=2).cmc[:, 0].mean()
        for learner in (mmlbook.XQDA(), None)
    )
    assert learned > 0.7 > 0.3 > plain


@pytest.mark.parametrize(
    ("cameras", "split", "rank1", "precision"),
    [
        ("aabbab", ([4, 5], [0], [1, 2, 3]), 0, 1 / 2),  # The probe's own camera is junk.
        ("aabbab", ([4, 5], [0], [0, 1, 2, 3]), 0, 1 / 2),
        ("aaabab", ([4, 5], [0], [1, 2, 3]), 0, 1 / 2),  # A stranger in that camera is not.
        ("aabbab", ([4, 5], [0], [1, 2, 3], [[False, True, False]]), 1, 1),
        (None, ([4, 5], [0], [0, 2, 3]), 0, 1 / 2),  # Nor does a probe match itself.
        (None, (np.arange(6) > 3, [0], np.arange(6) < 4), 1, 5 / 6),
    ],
)
def test_junk_counts_neither_way(cameras, split, rank1, precision):
    places, people = np.c_[[0, 0.1, 1, 2, 5, 6]], list("ppspxy")
    cameras = cameras and list(cameras)
    result = evaluate_reidentification(None, places, people, cameras, splits=[split])
    assert result.cmc[0, 0] == rank1
    assert result.mean_average_precision[0] == pytest.approx(precision)


@given(st.integers(0, 999))
def test_junk_is_the_same_as_a_smaller_gallery_for_each_probe(seed):
    rng = np.random.default_rng(seed)
    gallery, D, junk = np.arange(12) % 3, rng.random((3, 12)), rng.random((3, 12)) < 0.4
    junk[:, :3] = False
    each = [ranking_scores([D[p, ~junk[p]]], [p], gallery[~junk[p]]) for p in range(3)]
    cmc, precision = ranking_scores(D, range(3), gallery, junk=junk)
    np.testing.assert_allclose(cmc, np.mean([scores[0] for scores in each], axis=0))
    assert precision == pytest.approx(np.mean([scores[1] for scores in each]))


def test_reidentification_fits_on_training_people_only(seen):
    splits = reidentification_splits(PEOPLE, CAMERAS, 1)
    evaluate_reidentification(make_pipeline(Spy(), Spy()), ROWS, PEOPLE, CAMERAS, splits=splits)
    (front, _, _), (last, _, cameras) = seen
    assert front.tolist() == last.tolist() == splits[0][0].tolist()
    assert (cameras == CAMERAS[last]).all()


def test_verification_labels_are_chains_of_training_pairs(seen):
    pairs = [[0, 1], [2, 1], [3, 4], [0, 5], [6, 7], [7, 8]]
    same, folds = [1, 1, 1, 0, 1, 0], list("aaaabb")
    with pytest.warns(UserWarning, match="too few pairs"):
        evaluate_verification(make_pipeline(Spy(), Spy()), ROWS, pairs, same, folds, test_folds="b")
    (front, _, _), (last, labels, _), *refits = seen
    assert all(rows.max() <= 5 for rows, _, _ in refits)
    assert front.tolist() == [0, 1, 2, 3, 4, 5]
    assert last.tolist() == [0, 1, 2, 3, 4] and labels.tolist() == [0, 0, 0, 1, 1]


def test_verification_scores_equal_a_search_over_thresholds():
    pairs, same, folds = PAIRS
    result = evaluate_verification(None, X, *PAIRS)
    d = np.linalg.norm(X[pairs[:, 0]] - X[pairs[:, 1]], axis=1)
    for fold in range(3):
        test, cut = folds == fold, result.threshold[fold]
        right = (d[:, None] <= d) == same[:, None]
        assert ((d <= cut) == same)[~test].mean() == right[~test].mean(axis=0).max()
        assert result.accuracy[fold] == ((d <= cut) == same)[test].mean()
        assert result.auc[fold] == pytest.approx(roc_auc_score(same[test], -d[test]))
        for rate, allowed in [(0, 0), (0.1, 6), (0.11, 6)]:
            limit = np.sort(d[test & ~same])[allowed]
            assert result.true_accept_rate(rate)[fold] == np.mean(d[test & same] < limit)


@given(st.integers(0, 999), st.integers(2, 10))
def test_drawn_pairs_are_balanced_distinct_and_disjoint(seed, n_folds):
    people = np.r_[PEOPLE[::2], np.arange(100, 130)]
    pairs, same, folds = verification_pairs(people, n_folds, pairs_per_kind=20, random_state=seed)
    assert ((people[pairs[:, 0]] == people[pairs[:, 1]]) == same).all()
    assert (pairs[:, 0] < pairs[:, 1]).all() and len(np.unique(pairs, axis=0)) == len(pairs)
    assert [same[folds == f].mean() for f in range(n_folds)] == [0.5] * n_folds
    members = [np.unique(people[pairs[folds == f]]) for f in range(n_folds)]
    assert sum(map(len, members)) == len(np.unique(people[pairs]))


def test_the_two_ends_of_a_pair_are_averaged():
    class Lopsided:
        def pairwise_distances(self, A, B):
            return cdist(A, B) * B[:, 0]

    pairs = np.random.default_rng(0).integers(240, size=(300, 2))
    expected = abs(pairs[:, 0] - pairs[:, 1]) * pairs.mean(axis=1)
    np.testing.assert_allclose(pair_distances(Lopsided(), ROWS, pairs), expected)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_learner_beats_euclidean_distance_on_strangers(name):
    learner = getattr(mmlbook, name)()
    if "random_state" in learner.get_params():
        learner.set_params(random_state=0)
    ranked, verified = (
        [evaluate(model, X, *labels, **options) for model in (learner, None)]
        for evaluate, labels, options in [
            (evaluate_reidentification, (PEOPLE, CAMERAS), {"splits": 1}),
            (evaluate_verification, PAIRS, {"test_folds": [0]}),
        ]
    )
    assert ranked[0].mean_average_precision > ranked[1].mean_average_precision + 0.1
    assert verified[0].auc > verified[1].auc + 0.1


def test_spellings_and_containers_do_not_matter():
    learner = make_pipeline(PCA(5), mmlbook.KISSME())
    frame = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(240)[::-1])
    names = pd.Series([f"p{99 - person}" for person in PEOPLE], index=frame.index)
    clean = evaluate_reidentification(learner, X, PEOPLE, CAMERAS, splits=2)
    messy = evaluate_reidentification(learner, frame, names, ["a", "b"] * 120, splits=2)
    assert (clean.cmc == messy.cmc).all() and not hasattr(learner[0], "components_")
    pairs, same, folds = PAIRS
    clean = evaluate_verification(learner, X, *PAIRS)
    for rows in (frame, X.tolist()):
        messy = evaluate_verification(learner, rows, pairs[:, ::-1].tolist(), 2 * same - 1, folds)
        np.testing.assert_allclose(messy.auc, clean.auc)
    pixels = (X * 10 + 100).astype(np.uint8)
    assert (pair_distances(None, pixels, pairs) == pair_distances(None, pixels * 1.0, pairs)).all()


def test_xqda_needs_no_matrix_over_the_features():
    wide = np.random.default_rng(0).normal(size=(40, 27622))
    tracemalloc.start()
    evaluate_reidentification(mmlbook.XQDA(), wide, PEOPLE[:40], CAMERAS[:40], splits=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * wide.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reidentification_splits(np.arange(240)), "0 people have two images"),
        (lambda: ranking_scores([[1.0, 2.0]], [1], [1, 2], junk=[5, 7]), "junk must hold booleans"),
        (lambda: ranking_scores([[1.0, 2.0]], [1], [1, 2], junk=[True]), r"shape \(2,\)"),
        (
            lambda: evaluate_reidentification(None, X, PEOPLE, CAMERAS, splits=[([9], [0], [2])]),
            "Every match is junk",
        ),
        (lambda: reidentification_splits(PEOPLE, PEOPLE % 2), "0 people are seen by two"),
        (lambda: evaluate_reidentification(None, X[1:], PEOPLE, CAMERAS), "239 and 240"),
        (lambda: evaluate_reidentification(None, X * np.nan, PEOPLE, CAMERAS), "NaN"),
        (lambda: evaluate_reidentification(LogisticRegression(), X, PEOPLE, CAMERAS), "distance"),
        (
            lambda: evaluate_reidentification(None, X, PEOPLE, CAMERAS, splits=[([0], [1], [2])]),
            "same person",
        ),
        (lambda: ranking_scores([[1.0]], [1], [2]), "No probe"),
        (lambda: verification_pairs(PEOPLE[:40]), "10 people"),
        (lambda: evaluate_verification(None, X, *PAIRS[:2], np.arange(360) % 3), "two folds"),
        (lambda: evaluate_verification(None, X, *PAIRS, test_folds=[7]), "matched and mismatched"),
        (lambda: evaluate_verification(None, X[:9], *PAIRS), "outside 0 to 8"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_plots_show_mean_curves_and_names_as_typed():
    learners = {"_$\\bad$ <é>": None, "KISSME": mmlbook.KISSME()}
    ranked = {k: evaluate_reidentification(m, X, PEOPLE, CAMERAS) for k, m in learners.items()}
    verified = {k: evaluate_verification(m, X, *PAIRS) for k, m in learners.items()}
    for ax, curve in [
        (plot_cmc(ranked), ranked["KISSME"].cmc),
        (plot_verification_roc(verified), verified["KISSME"].true_accept_rates),
    ]:
        ax.figure.canvas.draw()
        np.testing.assert_allclose(ax.lines[1].get_ydata(), curve.mean(axis=0))
        assert [text.get_text()[7:] for text in ax.get_legend().get_texts()] == [*learners][::-1]
    assert plot_verification_roc(verified["KISSME"], log=True).lines[0].get_xdata().min() > 0


def test_masked_distances_are_junk():
    distances = np.ma.masked_invalid([[np.nan, 2, 1], [1, 2, 3]])
    distances[:, 2] = np.ma.masked
    cmc, precision = ranking_scores(distances, ["b", "b"], ["a", "b", "c"], 2)
    assert (cmc.tolist(), precision) == ([0.5, 1], 0.75)
