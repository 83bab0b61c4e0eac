"""The guide "Your own embeddings", on files that are not its sample."""

import api
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

import mmlbook


def run_guide(folder, kind):
    code = api.code_of("own_embeddings").replace("FOLDER = None", f"FOLDER = {str(folder)!r}")
    names = {}
    exec(code.replace('KIND = "judged"', f"KIND = {kind!r}"), names)
    return names


def write(folder, name, vectors, **columns):
    pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False)
    np.save(folder / name, vectors)


@pytest.fixture
def judged(tmp_path):
    """Queries that are their documents plus loud noise in four directions; each is asked twice."""
    rng = np.random.default_rng(0)
    documents, answers = rng.normal(size=(80, 16)), np.tile(rng.integers(80, size=200), 2)
    noise = np.tile(rng.normal(size=(200, 16)) * np.repeat([5, 0.3], [4, 12]), (2, 1))
    ids = np.array(["7", "007", "NA", *map(str, range(100, 177))])
    write(tmp_path, "documents", documents.astype(np.float16), id=ids)
    write(tmp_path, "queries", documents[answers] + noise, id=range(400))
    good = pd.DataFrame({"query": range(390), "document": ids[answers[:390]], "grade": 2})
    bad = good.assign(document=ids[answers[:390] - 1], grade=0)
    pd.concat([good, bad]).sample(frac=1, random_state=0).to_csv(tmp_path / "judgements.csv")
    return tmp_path, answers


def test_graded_judgements_are_held_out_by_query_and_scored_as_by_hand(judged):
    folder, answers = judged
    guide = run_guide(folder, "judged")
    is_test, found, documents = guide["is_test"], guide["found"], guide["D"]
    assert np.array_equal(is_test[:200], is_test[200:]) and is_test.sum() == 100
    cosines = guide["Q"] @ documents.T / np.linalg.norm(documents, axis=1)
    is_right = (cosines.argmax(axis=1) == answers)[:390][is_test[:390]]
    assert found.cosine.precision_at_1 == pytest.approx(is_right.mean())
    assert found.adapted.precision_at_1 > is_right.mean() + 0.3


def test_classes_with_unlabelled_documents(tmp_path):
    X, y = load_digits(return_X_y=True)
    write(tmp_path, "documents", X[:500], id=range(500), label=[*y[:400], *[""] * 100])
    guide = run_guide(tmp_path, "classes")
    assert guide["found"].adapted.map_at_r > guide["found"].cosine.map_at_r + 0.1
    saved = mmlbook.load(tmp_path / "adapter.npz")
    assert len(guide["Q"]) == 400
    assert np.allclose(saved.transform(X[:500]), guide["vectors"], atol=1e-5)


def test_labels_as_people_type_them_are_one_class(tmp_path):
    X, y = load_digits(n_class=2, return_X_y=True)
    spellings = [["café", "CAFÉ ", "cafe\u0301"], ["tea", "Tea", "\uff54\uff45\uff41"]]
    typed = [spellings[label][row % 3] for row, label in enumerate(y)]
    write(tmp_path, "documents", X, ID=range(len(y)), Label=typed)
    with (tmp_path / "documents.csv").open("a") as file:
        file.write(",\n,\n")
    assert list(run_guide(tmp_path, "classes")["labels"]) == [["café", "tea"][k] for k in y]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("judgements", "query,document,grade\n0,07,1\n", "unknown document: '07'"),
        ("judgements", "query,document,score\n0,7,0\n", "needs the columns"),
        ("judgements", "query;document;grade\n0;7;0\n", "divided by SEPARATOR"),
        ("judgements", "query,document,grade\n0,7,\n", "grade that is not a number.*'7'"),
        ("queries", "id\n0\n", "queries.csv has 1 rows, and queries.npy has 400"),
    ],
)
def test_files_that_do_not_fit_together_are_named(judged, file, text, message):
    (judged[0] / f"{file}.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        run_guide(judged[0], "judged")
