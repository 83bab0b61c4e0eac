"""What is particular to `EmbeddingAdapter`, and the scores of a search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import ndcg_score

import mmlbook
from mmlbook import EmbeddingAdapter
from mmlbook.datasets import load_banking77, load_banking77_embeddings, load_housing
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


def test_retrieval_scores_equal_those_of_pytorch_metric_learning():
    module = pytest.importorskip("pytorch_metric_learning.utils.accuracy_calculator")
    X, y = topics(12, 20)
    names = "precision_at_1", "r_precision", "mean_average_precision_at_r"
    theirs = module.AccuracyCalculator(names, k="max_bin_count").get_accuracy(X, y)
    ours = retrieval_scores(X, y, metric="euclidean")
    assert_allclose([ours[n] for n in (*names[:2], "map_at_r")], [theirs[n] for n in names], 1e-5)


def test_retrieval_scores_name_bad_input():
    X, y = NEW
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
