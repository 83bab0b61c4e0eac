import json
from pathlib import Path

import numpy as np
import pytest
from learners import X_NEW, X, learners, output, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import mmlbook
from mmlbook import GMML, MMLLMF

#: Models as format 1 was released, fitted on `X, y`, and their outputs then. Never regenerate them.
FORMAT_1 = Path(__file__).parent / "saved_models" / "format1"


@learners(lambda model: type(model).__name__ in np.load(FORMAT_1 / "outputs.npz"))
def test_a_model_of_format_1_still_opens_whole(learner):
    model = mmlbook.load(FORMAT_1 / f"{learner.__name__}.npz")
    assert type(model) is learner
    with np.load(FORMAT_1 / "outputs.npz") as stored:
        assert_allclose(output(model), stored[learner.__name__], atol=1e-8)
        distances = model.pairwise_distances(X_NEW[:5], X_NEW[5:10])
        assert_allclose(distances, stored[f"{learner.__name__}_distances"], rtol=1e-6)
    if hasattr(model, "path_"):
        assert model.score_path(X, y).shape == model.path_.n_metrics.shape


def test_a_damaged_file_is_named(tmp_path):
    whole, path = (FORMAT_1 / "MMLLMF.npz").read_bytes(), tmp_path / "broken.npz"
    middle = len(whole) // 2
    for content in (
        b"",
        whole[:middle],
        whole[:-30],
        whole[:middle] + whole[middle + 9 :],
        b"text",
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"broken\.npz is cut short, corrupt"):
            mmlbook.load(path)
    np.savez(path, other=X)
    with pytest.raises(ValueError, match=r"broken\.npz.*not a model"):
        mmlbook.load(path)


def test_a_later_format_is_named(tmp_path):
    np.savez(tmp_path / "later.npz", format_version=99, model=json.dumps("new"))
    with pytest.raises(ValueError, match=r"later\.npz has format version 99.*Upgrade"):
        mmlbook.load(tmp_path / "later.npz")


def test_a_failed_save_keeps_the_earlier_file(tmp_path, monkeypatch):
    path, model = tmp_path / "model", GMML().fit(X, y)
    mmlbook.save(model, path)

    def disk_full(file, **arrays):
        file.write(b"half")
        raise OSError("No space left")

    monkeypatch.setattr(np, "savez_compressed", disk_full)
    with pytest.raises(OSError, match="No space"):
        mmlbook.save(model, path)
    assert list(tmp_path.iterdir()) == [path]
    assert_array_equal(mmlbook.load(path).predict(X_NEW), model.predict(X_NEW))


def test_only_fitted_learners_are_saved(tmp_path):
    with pytest.raises(NotFittedError):
        mmlbook.save(GMML(), tmp_path / "model.npz")
    with pytest.raises(TypeError, match="pickle a Pipeline"):
        mmlbook.save(make_pipeline(GMML()).fit(X, y), tmp_path / "model.npz")


def test_generators_output_settings_and_pair_models_survive(tmp_path):
    path = tmp_path / "model.npz"
    model = MMLLMF(random_state=np.random.RandomState(3)).fit(X, y)
    mmlbook.save(model, path)
    assert mmlbook.load(path).random_state.rand() == model.random_state.rand()
    model = GMML().set_output(transform="pandas").fit_pairs(X, [[0, 1], [0, 40]], [1, 0])
    mmlbook.save(model, path)
    assert mmlbook.load(path).transform(X).equals(model.transform(X))
