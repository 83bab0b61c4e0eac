import datetime
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learners import X_NEW, Y_NEW, X, fitted, learners, output, y
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline

import mmlbook
from mmlbook import GMML, MMLLMF
from mmlbook.saving import format2

#: Models as each format wrote them, fitted on `X, y`, and their outputs then. Never regenerate.
FORMAT_1 = Path(__file__).parent / "saved_models" / "format1"
FORMAT_2 = FORMAT_1.with_name("format2")
FORMAT_3 = FORMAT_1.with_name("format3")
FORMAT_4 = FORMAT_1.with_name("format4")
#: One query lies far from the training rows, and format 2's release wrongly shrank its forecast.
FAR, PULLED_TO_THE_MEAN = 20, ("DeepNCA", "StochasticNCA", "StochasticNCARegressor")
SAVED = [
    path
    for path in sorted(FORMAT_1.parent.glob("*/*.npz"))
    if path.stem not in ("outputs", "PairVerifier", "TableEncoder", "raw_frame", "later_rows")
]
RAW = pd.DataFrame(
    {
        "ash": np.where(np.arange(len(X)) % 7, X[:, 2], np.nan),
        "cask": [f"oak {3 * label + row % 3}" for row, label in enumerate(y)],
        "bottled": pd.date_range("2020-01-01", periods=len(X), freq="31h", tz="Europe/Rome"),
    },
    index=[f"wine {row}" for row in range(len(X))],
).iloc[np.argsort(X[:, 4], kind="stable")]


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_model_still_opens_whole(path):
    model = mmlbook.load(path)
    assert type(model) is getattr(mmlbook, path.stem)
    with np.load(path.with_name("outputs.npz")) as stored:
        found, expected = output(model), stored[path.stem]
        if path.parent == FORMAT_2 and path.stem in PULLED_TO_THE_MEAN:
            assert abs(found[FAR] - found.mean(0)).sum() > abs(expected[FAR] - found.mean(0)).sum()
            found[FAR] = expected[FAR]
        assert_allclose(found, expected, atol=1e-8 if path.parent < FORMAT_3 else 1e-6)
        distances = model.pairwise_distances(X_NEW[:5], X_NEW[5:10])
        assert_allclose(distances, stored[f"{path.stem}_distances"], rtol=1e-6)
    if hasattr(model, "path_"):
        assert model.score_path(X, y).shape == model.path_.n_metrics.shape


@learners()
def test_every_learner_has_a_file_of_the_current_format(learner):
    assert FORMAT_4 / f"{learner.__name__}.npz" in SAVED


@pytest.mark.parametrize("folder", [FORMAT_2, FORMAT_3, FORMAT_4], ids=lambda path: path.name)
def test_a_saved_verifier_still_opens_whole(folder):
    found = mmlbook.load(folder / "PairVerifier.npz").decision_function(X_NEW, [[0, 1], [0, 29]])
    with np.load(folder / "outputs.npz") as stored:
        assert_allclose(found, stored["PairVerifier"])


@pytest.mark.parametrize("folder", [FORMAT_3, FORMAT_4], ids=lambda path: path.name)
def test_saved_readers_of_a_raw_frame_still_open_whole(folder):
    model, encoder = (mmlbook.load(folder / f"{n}.npz") for n in ("raw_frame", "TableEncoder"))
    with np.load(folder / "outputs.npz") as stored:
        assert_allclose(model.predict(RAW), stored["raw_frame"], rtol=1e-6)
        assert_allclose(encoder.transform(RAW), stored["TableEncoder"], atol=1e-9)
    assert model.explain(RAW[:1])[0].index[0].startswith("wine")


def test_a_saved_trend_and_spread_still_give_their_quantiles():
    model, later = mmlbook.load(FORMAT_4 / "later_rows.npz"), RAW.assign(note="a dry red wine")
    later["bottled"] += pd.Timedelta(days=60)
    with np.load(FORMAT_4 / "outputs.npz") as stored:
        assert_allclose(model.predict_quantiles(later), stored["later_rows"], rtol=1e-6)
    assert (model.trend_, model.time_) == (0.5, "bottled")


@pytest.mark.parametrize("path", [p for p in SAVED if hasattr(getattr(mmlbook, p.stem), "explain")])
def test_a_migrated_forecaster_explains_learns_on_and_saves_again(path, tmp_path):
    model = mmlbook.load(path)
    targets = np.eye(3)[y] if hasattr(model, "classes_") else y
    W = model.neighbor_weights(X_NEW)
    expected = W @ targets + np.multiply.outer(1 - W.sum(axis=1), targets.mean(axis=0))
    if getattr(model, "trend_", 0):
        expected = expected + [why.weights @ why.adjustments for why in model.explain(X_NEW)]
    assert_allclose(output(model), expected, atol=1e-9)
    assert_allclose(model.explain(X_NEW[:1])[0].query, X_NEW[0])
    mmlbook.save(model.partial_fit(X_NEW[:5], Y_NEW[:5]), tmp_path / "again.npz")
    assert mmlbook.load(tmp_path / "again.npz").score(X_NEW, Y_NEW) > 0.6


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

    monkeypatch.setattr(np, "savez", disk_full)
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


@learners()
def test_no_private_name_is_in_the_file(learner, tmp_path):
    mmlbook.save(fitted(learner), tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as arrays:
        assert arrays["format_version"] == 4 and arrays["release"] == mmlbook.__version__
        assert '"_' not in str(arrays["model"])


def labelled(values, convert=np.array):
    return st.lists(values, min_size=3, max_size=3, unique=True).map(convert)


DAYS = st.dates(datetime.date(1980, 1, 1), datetime.date(2100, 1, 1))
WORDS = st.text(st.characters(codec="utf-8", exclude_characters="\0"))
LABELS = st.one_of(
    labelled(st.integers(-(2**63), 2**63 - 1)),
    labelled(st.integers(2**64, 2**70)),
    labelled(st.integers(0, 255), lambda v: np.array(v, np.uint8)),
    labelled(st.integers(-9, 9), lambda v: np.array(v, np.longdouble)),
    labelled(st.decimals(-9, 9, places=1)),
    labelled(st.sampled_from([b"a", b"\xff", b"c"])),
    labelled(WORDS),
    labelled(WORDS, lambda v: np.array(v, np.dtypes.StringDType())),
    labelled(WORDS, pd.Categorical),
    labelled(DAYS),
    labelled(st.times()),
    labelled(st.timedeltas()),
    labelled(DAYS, lambda v: np.array(v, "datetime64[D]")),
    labelled(DAYS, lambda v: pd.DatetimeIndex(v).tz_localize("Asia/Tokyo")),
    labelled(DAYS, lambda v: pd.DatetimeIndex(v).tz_localize("UTC")),
    labelled(DAYS, lambda v: pd.PeriodIndex(v, freq="D")),
    labelled(DAYS, lambda v: pd.qcut(pd.DatetimeIndex(v), 3)),
    labelled(st.integers(0, 99), lambda v: pd.qcut(v, 3)),
)


@settings(max_examples=120)
@given(LABELS, st.sampled_from([list("abcdefg"), range(7), [(1, c) for c in "abcdefg"]]))
def test_whatever_save_accepts_load_opens_with_equal_answers(tmp_path_factory, names, columns):
    path, frame = tmp_path_factory.getbasetemp() / "any.npz", pd.DataFrame(X, columns=columns)
    model = GMML(t=np.float32(0.5), n_neighbors=np.int8(1)).fit(frame, names[y])
    mmlbook.save(model, path)
    copy = mmlbook.load(path)
    assert copy.get_params() == model.get_params()
    assert copy.classes_.dtype == model.classes_.dtype
    assert list(copy.predict(frame)) == list(model.predict(frame)) == list(names[y])


@settings(max_examples=150)
@given(st.data())
def test_a_flipped_bit_is_named_or_harmless(tmp_path_factory, data):
    whole, path = FORMAT_1 / "GMML.npz", tmp_path_factory.getbasetemp() / "flipped.npz"
    content = bytearray(whole.read_bytes())
    anywhere, directory = st.integers(0, len(content) - 1), st.integers(-900, -1)
    content[data.draw(anywhere | directory)] ^= 1 << data.draw(st.integers(0, 7))
    path.write_bytes(content)
    try:
        model = mmlbook.load(path)
    except ValueError as error:
        assert "flipped.npz" in str(error)
    else:
        assert_array_equal(output(model), output(mmlbook.load(whole)))


def test_an_array_that_claims_to_be_huge_is_named(tmp_path):
    path = tmp_path / "huge.npz"
    with zipfile.ZipFile(FORMAT_1 / "GMML.npz") as old, zipfile.ZipFile(path, "w") as new:
        for name in set(old.namelist()) - {"array0.npy"}:
            new.writestr(name, old.read(name))
        with new.open("array0.npy", "w") as member:
            header = {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
            np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(ValueError, match=r"huge\.npz is cut short, corrupt"):
        mmlbook.load(path)


def test_saving_keeps_a_files_mode_and_a_link(tmp_path):
    real, link = tmp_path / "real.npz", tmp_path / "link.npz"
    real.touch(0o600)
    link.symlink_to(real)
    mmlbook.save(fitted(GMML), link)
    assert link.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600
    assert_array_equal(output(mmlbook.load(real)), output(fitted(GMML)))


@pytest.mark.parametrize("kind", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_a_seed_of_any_generator_is_kept(kind, tmp_path):
    model = mmlbook.ITML(random_state=np.random.RandomState(getattr(np.random, kind)(1))).fit(X, y)
    mmlbook.save(model, tmp_path / "model.npz")
    loaded = mmlbook.load(tmp_path / "model.npz")
    assert loaded.random_state.normal() == model.random_state.normal()


def test_a_file_of_format_2_without_its_training_rows_forecasts_and_adds_rows(
    monkeypatch, tmp_path
):
    expected = output(mmlbook.load(FORMAT_2 / "DeepNCA.npz"))
    migrate = format2.migrate

    def without_rows(model, parts):
        parts["observations"].X = None
        migrate(model, parts)

    monkeypatch.setattr(format2, "migrate", without_rows)
    model = mmlbook.load(FORMAT_2 / "DeepNCA.npz")
    assert_allclose(output(model), expected, atol=1e-6)
    mmlbook.save(model.partial_fit(X_NEW[:5], Y_NEW[:5]), tmp_path / "again.npz")
    again = mmlbook.load(tmp_path / "again.npz")
    assert again.kneighbors(X_NEW[:5], 1)[1].ravel().tolist() == list(range(len(X), len(X) + 5))
    with pytest.raises(ValueError, match="did not hold its training rows"):
        again.explain(X_NEW[:1])
