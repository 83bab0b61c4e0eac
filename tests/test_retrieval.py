"""The scores of a search, against a plain loop, trec_eval and pytorch-metric-learning."""

from enum import Enum

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse import csr_matrix
from scipy.spatial.distance import cdist
from sklearn.metrics import ndcg_score

from mmlbook.evaluation import retrieval_scores

NOISE, LABELS = np.random.default_rng(0).normal(size=(240, 16)), np.arange(240) % 12
METRICS = "cosine", "euclidean"


@given(
    st.integers(0, 999), st.sampled_from(["cosine", "euclidean"]), st.booleans(), st.integers(1, 50)
)
def test_retrieval_scores_are_those_of_a_plain_loop(seed, metric, own, k):
    rng = np.random.default_rng(seed)
    Q, labels = rng.normal(size=(30, 3)), rng.integers(9, size=30)
    G, known = (Q, labels) if own else (rng.normal(size=(40, 3)), rng.integers(7, size=40))
    rows = []
    for i, distances in enumerate(cdist(Q, G, metric)):
        hits = np.array([known[j] == labels[i] for j in np.argsort(distances) if not own or j != i])
        if R := hits.sum():
            average = sum(hits[: r + 1].mean() for r in range(R) if hits[r]) / R
            gain = ndcg_score([hits], [-np.arange(len(hits))], k=k)
            rows.append([hits[0], hits[:k].any(), hits[:R].mean(), average, gain])
    found = retrieval_scores(Q, labels, *([] if own else [G, known]), k=k, metric=metric)
    assert_allclose(list(found.values()), [*np.mean(rows, axis=0), len(rows)])


@pytest.mark.parametrize("metric", METRICS)
def test_a_gallery_that_is_screened_in_sets_gives_the_exact_results(metric):
    rng = np.random.default_rng(0)
    Q, G = rng.normal(size=(40, 4)), rng.normal(size=(9500, 4))
    G[[0, -1]] = Q[:2]
    nearest = cdist(Q, G, metric).argsort()
    for rank, success in (1, 1), (2, 0):
        found = retrieval_scores(
            Q, gallery=G, relevance=nearest[:, [rank]], k=2, metric=metric, query_rows=-1
        )
        assert found["success_at_k"] == success and found["precision_at_1"] == 0


def test_retrieval_scores_equal_those_of_pytorch_metric_learning():
    module = pytest.importorskip("pytorch_metric_learning.utils.accuracy_calculator")
    X, y = NOISE, LABELS
    names = "precision_at_1", "r_precision", "mean_average_precision_at_r"
    theirs = module.AccuracyCalculator(names, k="max_bin_count").get_accuracy(X, y)
    ours = retrieval_scores(X, y, metric="euclidean")
    assert_allclose([ours[n] for n in (*names[:2], "map_at_r")], [theirs[n] for n in names], 1e-5)


def test_retrieval_scores_name_bad_input():
    X, y = NOISE, LABELS
    assert retrieval_scores(X, y, X.copy(), y) == retrieval_scores(X, y)
    for arguments, message in [
        ((X, y, X), "both"),
        ((X, y, X[:, :2], y), "columns"),
        ((X, y[1:]), "inconsistent"),
        ((X * np.nan, y), "NaN"),
        ((X, y, X, y.astype(str)), "spelt"),
    ]:
        with pytest.raises(ValueError, match=message):
            retrieval_scores(*arguments)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16])
def test_a_query_never_finds_itself(metric, dtype):
    order = np.random.default_rng(1).permutation(240)
    arguments = NOISE[order].astype(dtype), LABELS[order], NOISE, LABELS
    expected = retrieval_scores(NOISE, LABELS, metric=metric)
    assert retrieval_scores(*arguments, metric=metric) == pytest.approx(expected, abs=0.002)
    assert retrieval_scores(*arguments, metric=metric, query_rows=-1)["precision_at_1"] == 1
    mixed = np.vstack([NOISE[:60], NOISE[:60] + 3]).astype(dtype), LABELS[:120], NOISE, LABELS
    assert retrieval_scores(*mixed, metric=metric)["precision_at_1"] < 0.2


def test_a_changed_query_is_named_by_its_row():
    arguments = NOISE[::2] + 0.01, LABELS[::2], NOISE, LABELS
    assert retrieval_scores(*arguments)["precision_at_1"] == 1
    assert retrieval_scores(*arguments, query_rows=range(0, 240, 2))["precision_at_1"] < 0.2
    with pytest.raises(ValueError, match="query_rows"):
        retrieval_scores(*arguments, query_rows=240)


@given(st.integers(0, 999), st.sampled_from(METRICS))
def test_ties_count_against_a_score_in_any_order(seed, metric):
    rng = np.random.default_rng(seed)
    X, y = rng.integers(-1, 2, (60, 3)) * 0.1, rng.integers(3, size=60)
    order = rng.permutation(60)
    found = retrieval_scores(X, y, metric=metric)
    assert retrieval_scores(X[order], y[order], metric=metric) == pytest.approx(found)
    D = np.nan_to_num(cdist(X, X, metric), nan=1).round(9) + np.diag([np.inf] * 60)
    first = np.lexsort((y[:, None] == y, D))[:, 0]
    assert found["precision_at_1"] == pytest.approx(np.mean(y[first] == y))


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e9)])
def test_units_offsets_and_an_outlier_do_not_matter(scale, offset):
    X = np.vstack([NOISE, 1e7 * NOISE[:1]])
    first, second = (
        retrieval_scores(Z[:60], LABELS[:60], Z[60:], [*LABELS[60:], -1], metric="euclidean")
        for Z in (np.vstack([NOISE, 50 + NOISE[:1]]), X * scale + offset)
    )
    assert first == pytest.approx(second)


@pytest.mark.parametrize("top_grade", [1, 3])
def test_judgements_in_any_form_score_as_in_trec_eval(top_grade):
    rng, Q, G = np.random.default_rng(2), NOISE[:40], NOISE[40:]
    similarities = 1 - cdist(Q, G, "cosine")
    grades = rng.integers(top_grade + 1, size=(40, 200)) * (rng.random((40, 200)) < similarities)
    grades[3] = 0
    judged = [{row: int(one[row]) for row in np.flatnonzero(one)} for one in grades]
    qrels = {str(i): {str(j): g for j, g in one.items()} for i, one in enumerate(judged) if one}
    run = {str(i): {str(j): s for j, s in enumerate(one)} for i, one in enumerate(similarities)}
    names = {"precision_at_1": "P_1", "recall_at_k": "recall_10", "success_at_k": "success_10"}
    names |= {"r_precision": "Rprec", "ndcg_at_k": "ndcg_cut_10"}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, set(names.values())).evaluate(run).values()
    forms = [grades, grades.tolist(), csr_matrix(grades), judged, dict(enumerate(judged))]
    for form in forms + [[list(one) for one in judged]] * (top_grade == 1):
        ours = retrieval_scores(Q, gallery=G, relevance=form)
        assert ours["n_queries"] == len(theirs) == 39
        for our, their in names.items():
            assert ours[our] == pytest.approx(np.mean([one[their] for one in theirs]))


@pytest.mark.parametrize("relevance", [[[0]], [[240]] * 240, {240: [0]}, [{0: np.nan}] * 240])
def test_bad_judgements_are_named(relevance):
    with pytest.raises(ValueError, match="relevance"):
        retrieval_scores(NOISE, relevance=relevance)


def test_labels_may_be_members_of_an_enum():
    members = list(Enum("Kind", list("abcdefghijkl")))
    assert retrieval_scores(NOISE, [members[i] for i in LABELS]) == retrieval_scores(NOISE, LABELS)


def test_a_row_judged_relevant_is_never_taken_for_the_query():
    gallery, options = [[0.0], [1.0], [5.0], [9.0]], {"metric": "euclidean", "k": 1}
    relevant = retrieval_scores([[0.0]], gallery=gallery, relevance=[[0, 3]], **options)
    assert (relevant["precision_at_1"], relevant["recall_at_k"]) == (1, 0.5)
    unjudged = retrieval_scores([[0.0]], gallery=gallery, relevance=[[1, 3]], **options)
    assert (unjudged["precision_at_1"], unjudged["recall_at_k"]) == (1, 0.5)
