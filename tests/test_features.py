"""GOG and LBP against plain NumPy, and their handling of images as people have them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.linalg import logm
from scipy.ndimage import map_coordinates
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from experiments import speed_gog
from mmlbook.features import GOG_COLUMNS, GOGNormalizer, _gog, gog, lbp
from mmlbook.kernels.gaussians import flatten_gaussians, patch_gaussians

IMAGES = speed_gog.workload(3)
both = pytest.mark.parametrize("describe", [gog, lbp])


def test_gog_equals_plain_numpy():
    rng = np.random.default_rng(0)
    images = [
        IMAGES[0],
        np.zeros_like(IMAGES[0]),
        np.full_like(IMAGES[0], 255),
        rng.choice(np.uint8([0, 255]), IMAGES[0].shape),
    ]
    rows = gog(images)
    assert rows.shape == (4, 27622)
    np.testing.assert_allclose(rows, speed_gog.reference(images), atol=2e-4, equal_nan=False)


@given(st.integers(1, 12), st.integers(1, 300), st.integers(-7, 0), st.integers(0, 99))
def test_flattening_equals_an_eigendecomposition(d, n, exponent, seed):
    rng = np.random.default_rng(seed)
    mean, factor = rng.normal(size=(n, d)), rng.normal(size=(n, d, rng.integers(d + 1)))
    covariance, ridge = factor @ factor.swapaxes(1, 2), 10.0**exponent
    found = flatten_gaussians(mean.T.copy(), covariance.T.copy(), np.full(n, ridge))
    expected = speed_gog.flatten(mean, covariance + ridge * np.eye(d))
    np.testing.assert_allclose(found.T, expected, atol=1e-4)


def test_the_reference_flattening_is_the_scaled_matrix_logarithm():
    P = np.array([[0.5 + 3**2, 3], [3, 1]])
    expected = logm(P / np.sqrt(np.linalg.det(P)))[np.triu_indices(2)] * [1, np.sqrt(2), 1]
    np.testing.assert_allclose(speed_gog.flatten(np.array([3.0]), np.array([[0.5]])), expected)


def test_patch_moments():
    values = np.random.default_rng(0).random((3, 9, 12))
    mean, covariance = patch_gaussians(values)
    patch = values[:, 2:7, 6:11].reshape(3, 25)
    assert mean.shape == (3, 3 * 4)
    np.testing.assert_allclose(mean[:, 7], patch.mean(axis=1))
    np.testing.assert_allclose(np.tril(covariance[..., 7]), np.tril(np.cov(patch)))


@pytest.mark.parametrize("levels", [3, 256])  # Three levels make many ties.
def test_lbp_equals_a_loop_over_pixels(levels):
    image = np.random.default_rng(0).integers(levels, size=(20, 30), dtype=np.uint8)
    words = [f"{code:08b}" for code in range(256)]
    uniform = [int(w, 2) for w in words if sum(w[i] != w[i - 1] for i in range(8)) <= 2]
    angles = np.arange(8) * np.pi / 4
    counts = np.zeros((2, 3, 59))
    for y, x in np.ndindex(image.shape):
        circle = [y - 2 * np.sin(angles), x + 2 * np.cos(angles)]
        points = map_coordinates(image.astype(float), circle, order=1, mode="nearest")
        code = (points.round(9) >= image[y, x]) @ 2 ** np.arange(8)
        counts[y // 10, x // 10, uniform.index(code) if code in uniform else 58] += 1
    np.testing.assert_allclose(lbp([image], shape=(20, 30))[0] ** 2, counts.ravel() / 100, 1e-6)


@both
def test_every_spelling_of_an_image_gives_the_same_row(describe):
    colour, grey = IMAGES[0], IMAGES[0][..., 0]
    alike = [np.dstack([colour, grey]), np.asfortranarray(colour), colour.tolist()]
    assert (describe([*alike, Image.fromarray(colour)]) == describe([colour])).all()
    alike = [grey[..., None], np.dstack([grey] * 3), np.dstack([grey] * 2), grey.astype(int)]
    assert (describe([*alike, Image.fromarray(grey).convert("P")]) == describe([grey])).all()


@both
@given(height=st.integers(1, 200), width=st.integers(1, 200), top=st.sampled_from([1, 2, 256]))
def test_any_size_is_finite(describe, height, width, top):
    image = np.random.default_rng(0).integers(top, size=(height, width, 3), dtype=np.uint8)
    assert np.isfinite(describe([image])).all()


@both
def test_threads_order_and_progress(describe, capsys):
    images = speed_gog.workload(18)
    serial = describe(images, n_jobs=1)
    assert capsys.readouterr().err == ""
    assert (describe(iter(images[::-1]), n_jobs=2, verbose=True)[::-1] == serial).all()
    assert "18/18" in capsys.readouterr().err
    assert describe([]).shape == (0, serial.shape[1])


@both
@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([IMAGES[0], IMAGES[0] / 255], "Image 1 holds float64"),
        ([IMAGES[0].astype(np.uint16) * 257], "0 to 255"),
        ([IMAGES[0].transpose(2, 0, 1)], r"shape \(3, 128, 48\)"),
        ([np.zeros((0, 5), np.uint8)], "not empty"),
        (IMAGES[0], "one colour image"),
        (IMAGES[0][..., 0], "sequence"),
        ([Image.fromarray(np.full((4, 4), 40000, np.uint16))], "Image 0 holds uint16"),
        ([Image.new("I;16B", (4, 4), 300)], "0 to 255"),
        ([Image.new("I", (4, 4), -1)], "0 to 255"),
        ([Image.new("F", (4, 4), 0.5)], "Image 0 holds float32"),
        (["photo.png"], "pixel arrays"),
    ],
)
def test_bad_images_are_named(describe, images, message):
    with pytest.raises(ValueError, match=message):
        describe(images)


@pytest.mark.parametrize("shape", [(25, 30), (0, 10), 50, (20.0, 30.0)])
def test_lbp_shape_is_checked(shape):
    with pytest.raises(ValueError, match="multiples of 10"):
        lbp(IMAGES, shape=shape)


def test_cache_is_keyed_by_content_and_heals(tmp_path, monkeypatch):
    expected, calls, compute = gog(IMAGES), [], _gog._describe_one
    monkeypatch.setattr(_gog, "_describe_one", lambda image: calls.append(1) or compute(image))
    gog(IMAGES[:2], cache=tmp_path)
    assert (gog([image.copy() for image in IMAGES[::-1]], cache=tmp_path) == expected[::-1]).all()
    assert len(calls) == 3
    for file, size in zip(sorted(tmp_path.rglob("*.npy")), [0, 50, 5000], strict=True):
        file.write_bytes(file.read_bytes()[:size])
    for _ in range(2):
        assert (gog(IMAGES, cache=str(tmp_path)) == expected).all()
        assert len(calls) == 6


def test_cache_is_keyed_by_settings(tmp_path):
    flat = [np.zeros((9, 9), np.uint8)]  # The same bytes at both shapes.
    lbp(flat, shape=(20, 30), cache=tmp_path)
    lbp(flat, shape=(30, 20), cache=tmp_path)
    assert len(list(tmp_path.rglob("*.npy"))) == 2


def test_normalizer():
    X = gog(IMAGES).astype(float)
    model = pickle.loads(pickle.dumps(clone(GOGNormalizer()).fit(X[:2])))
    Z = model.transform(X)
    for columns in GOG_COLUMNS.values():
        centred = X[2, columns] - X[:2, columns].mean(axis=0)
        np.testing.assert_allclose(Z[2, columns], centred / np.linalg.norm(centred))
    assert not GOGNormalizer().fit_transform(X[:1]).any()
    framed = GOGNormalizer().set_output(transform="pandas").fit_transform(pd.DataFrame(X[:2]))
    np.testing.assert_allclose(framed, Z[:2])

    with pytest.raises(NotFittedError):
        GOGNormalizer().transform(X)
    for bad, message in [(X[:, :50], "27622"), (X * np.nan, "NaN")]:
        with pytest.raises(ValueError, match=message):
            model.fit(bad)
        assert (model.transform(X) == Z).all()
