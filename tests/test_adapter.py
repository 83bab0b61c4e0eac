"""What is particular to `EmbeddingAdapter`."""

import numpy as np
import pytest
from gradients import assert_gradient
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.datasets import load_digits

import mmlbook
from mmlbook import EmbeddingAdapter
from mmlbook.datasets import load_banking77, load_banking77_embeddings, load_housing
from mmlbook.deep.adapter.objectives import (
    comparison_loss,
    contrastive_loss,
    through_unit_rows,
    unit_rows,
)
from mmlbook.deep.adapter.supervision import Classes
from mmlbook.deep.adapter.validation import scorer
from mmlbook.evaluation import retrieval_scores


def topics(n_classes, size, seed=0):
    """Vectors whose class shows in 8 coordinates of 24, beside 16 of louder noise."""
    rng = np.random.default_rng(seed)
    y = np.tile(np.arange(n_classes), size)
    X = rng.normal(size=(len(y), 24)) * np.repeat([0.4, 1.5], [8, 16])
    X[:, :8] += rng.normal(size=(n_classes, 8))[y]
    return X, y


NEW = topics(20, 15, seed=1)


def score(model):
    return retrieval_scores(model.transform(NEW[0]), NEW[1])["map_at_r"]


@pytest.mark.parametrize("new_classes", [False, True])
@pytest.mark.parametrize("told", ["classes", "small classes", "matches", "pairs", "triplets"])
def test_every_kind_of_supervision_finds_the_useful_coordinates(told, new_classes):
    X, y = topics(30, 20) if told == "classes" else topics(400, 2)
    model, first = EmbeddingAdapter(new_classes=new_classes), np.arange(400)
    triplets = np.column_stack([first, first + 400, np.roll(first, 1)])
    if told == "matches":
        model.fit_pairs(X, triplets[:, :2])
    elif told == "pairs":
        model.fit_pairs(X, [*triplets[:, :2], *triplets[:, ::2]], np.repeat([1, 0], 400))
    elif told == "triplets":
        model.fit_triplets(X, triplets)
    else:
        model.fit(X, y)
    assert score(model) > retrieval_scores(*NEW)["map_at_r"] + 0.4


def test_relative_triplets_teach_the_judges_angles_in_any_order():
    rng = np.random.default_rng(0)
    X, rows = rng.normal(size=(200, 8)), rng.integers(200, size=(1500, 3))
    judged = cdist(X[:, :3], X[:, :3], "cosine")[rows[:, :1], rows[:, 1:]]
    triplets = np.where(judged[:, :1] < judged[:, 1:], rows, rows[:, [0, 2, 1]])
    model, held = EmbeddingAdapter().fit_triplets(X, triplets[:1000]), triplets[1000:]
    assert (
        np.mean(model.pair_distances(X, held[:, :2]) < model.pair_distances(X, held[:, ::2])) > 0.85
    )
    order = rng.permutation(200)
    again = EmbeddingAdapter().fit_triplets(X[order], np.argsort(order)[triplets[999::-1]])
    assert_allclose(again.map_, model.map_)
    with pytest.raises(ValueError, match="equal"):
        model.fit_triplets(X, [[0, 1, 0]])


def test_cosine_is_kept_when_it_cannot_be_beaten():
    rng = np.random.default_rng(0)
    y = np.tile(np.arange(20), 20)
    X = rng.normal(size=(20, 64))[y] + 1.5 * rng.normal(size=(400, 64))
    for model in (
        EmbeddingAdapter(new_classes=True).fit(X, y),
        EmbeddingAdapter().fit(X[:25], y[:25]),
    ):
        assert model.learned_share_ == 0
        assert_array_equal(model.map_, np.eye(64))
    with pytest.raises(ValueError, match="at least four"):
        EmbeddingAdapter(new_classes=True).fit(X, y % 3)


def test_the_map_alone_is_saved_and_gives_unit_float32_rows(tmp_path):
    X, y = topics(30, 20)
    model = EmbeddingAdapter(6).fit(X, y)
    mmlbook.save(model.without_gallery(), tmp_path / "map.npz")
    with np.load(tmp_path / "map.npz") as file:
        assert all(len(X) not in file[name].shape for name in file)
    U = mmlbook.load(tmp_path / "map.npz").transform(X.astype(np.float32))
    assert (U.dtype, U.shape, U.flags.c_contiguous) == (np.float32, (600, 6), True)
    E = X @ model.map_.T
    assert_allclose(U, E / np.linalg.norm(E, axis=1, keepdims=True), atol=1e-5)
    assert not model.transform(0 * X[:1]).any()


def test_a_copy_of_the_answer_in_each_pair_is_as_good_as_one():
    questions, y = topics(12, 40)
    answers = np.array([questions[y == c].mean(axis=0) for c in range(12)])
    n, rows = len(y), np.arange(len(y))
    once = EmbeddingAdapter().fit_pairs(np.vstack([questions, answers]), np.c_[rows, n + y])
    copied = np.vstack([questions, answers[y]])
    for model in (
        EmbeddingAdapter().fit_pairs(copied, np.c_[rows, n + rows]),
        EmbeddingAdapter().fit_triplets(copied, np.c_[rows, n + rows, n + np.roll(rows, 1)]),
    ):
        assert model.validation_scores_["adapted"] > once.validation_scores_["adapted"] - 0.03 > 0.9


def test_a_few_classes_do_little_harm_to_new_ones():
    X, y = load_digits(return_X_y=True)
    model = EmbeddingAdapter().fit(X[y < 5][::2], y[y < 5][::2])
    for rows, gain in (np.flatnonzero(y < 5)[1::2], 0.12), (y >= 5, -0.06):
        before, after = (retrieval_scores(Z, y[rows]) for Z in (X[rows], model.transform(X[rows])))
        assert after["map_at_r"] > before["map_at_r"] + gain
    cosine = retrieval_scores(X[y >= 5], y[y >= 5])["map_at_r"]
    for seed in range(3):
        model = EmbeddingAdapter(new_classes=True, random_state=seed).fit(X[y < 5], y[y < 5])
        assert retrieval_scores(model.transform(X[y >= 5]), y[y >= 5])["map_at_r"] > cosine - 0.02


def test_banking77_is_read_from_the_owners_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MMLBOOK_DATA", str(tmp_path))
    for load in load_banking77, load_housing:
        with pytest.raises(FileNotFoundError, match="Get it from"):
            load(download=False)
    (tmp_path / "banking_data").mkdir()
    for part in "train", "test":
        text = f'text,category\n"Où, my\ncard?",{part}\n'
        (tmp_path / "banking_data" / f"{part}.csv").write_text(text, encoding="utf-8")
    data = load_banking77(download=False)
    assert (data.text_train[0], data.y_test[0]) == ("Où, my\ncard?", "test")


@pytest.mark.needs_data
def test_the_outside_sets_have_their_published_sizes():
    texts, vectors, housing = load_banking77(), load_banking77_embeddings(), load_housing()
    assert (len(texts.text_train), len(texts.text_test)) == (10_003, 3080)
    assert len(set(zip(texts.y_train, vectors.y_train))) == 77
    assert (vectors.X_test.shape, vectors.X_test.dtype) == ((3080, 384), np.float32)
    assert (housing.X.shape, np.isnan(housing.X).sum(), housing.y[0]) == ((20_640, 8), 207, 452_600)


def test_the_contrastive_loss_ignores_copies_and_rows_without_a_match():
    U = unit_rows(np.random.default_rng(1).normal(size=(21, 3)))[0]
    labels, rows = np.int32([9, *np.arange(20) % 4]), np.int32([*range(20), 4])
    P = softmax(np.where(rows[:, None] == rows, -np.inf, U @ U.T / 0.2), axis=1)
    expected = -np.log((P * (labels[:, None] == labels)).sum(axis=1)[1:]).mean()
    assert contrastive_loss(U, labels, rows, 0.2)[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["contrast", "comparison"])
def test_the_cosine_losses_gradients(kind):
    rows = np.arange(20, dtype=np.int32)

    def objective(E):
        U, factors = unit_rows(E)
        if kind == "contrast":
            loss, slopes = contrastive_loss(U, rows % 11, rows, 0.3)
        else:
            loss, slopes = comparison_loss(U, 0.3)
        return loss, through_unit_rows(slopes, U, factors)

    assert_gradient(objective, np.random.default_rng(2).normal(size=(20, 3)))


def test_classes_become_rings_of_pairs():
    y = np.array([0, 1, 1, 2, 1, 2, 1, 1])
    near = Classes.from_labels(y, np.random.default_rng(0)).near
    assert_array_equal(np.sort(near, axis=0).T, [np.arange(1, 8)] * 2)  # Row 0 has no match.
    assert_array_equal(*y[near.T])
    assert (near[:, 0] != near[:, 1]).all()


@pytest.mark.parametrize("new_classes", [False, True])
def test_a_held_out_query_is_in_no_pair_that_is_trained_on(new_classes):
    y, rng = np.arange(300) % 12, np.random.default_rng(0)
    kept, held = Classes.from_labels(y, rng).split(new_classes, rng)
    assert len(held.near) == (100 if new_classes else 60)
    assert len(kept.near) >= 180
    assert not np.isin(held.near[:, 0], kept.near).any()
    assert np.isin(y[held.near], y[kept.near]).any() != new_classes


@pytest.mark.parametrize("size", [2, 30])
def test_the_held_out_score_is_map_at_r_or_a_single_answers_reciprocal_rank(size):
    X, y = topics(120 // size, size)
    rng = np.random.default_rng(0)
    every = Classes.from_labels(y, rng)
    D = cdist(X, X, "cosine") + np.diag(np.full(len(y), np.inf))
    ranks = 1 + np.argmax(y[D.argsort(axis=1)] == y[:, None], axis=1)
    reciprocal = np.where(ranks <= 10, 1 / ranks, 0).mean()
    expected = reciprocal if size == 2 else retrieval_scores(X, y)["map_at_r"]
    assert scorer(X, every, every, rng)(np.eye(24)).mean() == pytest.approx(expected, abs=1e-4)
