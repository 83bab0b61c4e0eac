"""Network features: on small random networks made here, and on the real default model.

Tests may not reach the network, so the real model is read from the folder that ``HF_HOME`` names.
Fetch it with ``HF_HOME=folder hf download facebook/dinov2-small``.
"""

import json
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.linalg import sqrtm
from sklearn.base import clone

from mmlbook.datasets import load_orl
from mmlbook.evaluation import evaluate_reidentification
from mmlbook.features import NetworkNormalizer, _network, network

IMAGES = list(np.random.default_rng(0).integers(256, size=(10, 56, 42, 3), dtype=np.uint8))
SMALL = {"layers": [1, 2], "shape": (56, 42)}


@pytest.fixture(scope="module")
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


def saved(model, folder):
    model.save_pretrained(folder)
    pixels = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.1, 0.2, 0.3]}
    (folder / "preprocessor_config.json").write_text(json.dumps(pixels))
    return folder


def small_dinov2(transformers, seed=0):
    transformers.set_seed(seed)
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": 56}
    return transformers.Dinov2Model(transformers.Dinov2Config(**sizes))


@pytest.fixture
def folder(transformers, tmp_path):
    return saved(small_dinov2(transformers), tmp_path / "model")


@pytest.fixture
def real(transformers, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    monkeypatch.setattr(hub.constants, "HF_HUB_OFFLINE", True)
    if not isinstance(hub.try_to_load_from_cache("facebook/dinov2-small", "config.json"), str):
        pytest.skip("facebook/dinov2-small is not in HF_HOME")
    return transformers.AutoModel.from_pretrained("facebook/dinov2-small")


def test_the_real_model_equals_its_tokens_pooled_by_hand(real):
    import torch

    pixels = (np.array(IMAGES[:2]) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    with torch.no_grad():
        states = real(torch.tensor(pixels).float().movedim(3, 1), output_hidden_states=True)
        tokens = np.stack([real.layernorm(states.hidden_states[k]) for k in (2, 4, 8, 12)], axis=1)
    tokens = tokens[:, :, 1:] / np.linalg.norm(tokens[:, :, 1:], axis=3, keepdims=True)
    expected = tokens.reshape(2, 4, 2, 2, 3, 384).mean(axis=3)  # 4 by 3 patches in 2 by 3 cells.
    found = network(IMAGES[:2], shape=(56, 42), grid=(2, 3))
    np.testing.assert_allclose(found, expected.reshape(2, -1), atol=1e-4)
    rough = network(IMAGES[:2], shape=(56, 42), grid=(2, 3), dtype="bfloat16")
    assert 0 < np.linalg.norm(rough - found) < 0.1 * np.linalg.norm(found)


def test_the_real_model_tells_faces_apart(real):
    orl = load_orl()
    used = np.isin(orl.shots, [1, 10])
    X = network(orl.images[used], shape=(84, 70), grid=(2, 1))
    result = evaluate_reidentification(None, X, orl.people[used])
    assert result.cmc[:, 0].mean() > 0.6  # Chance is 1 in 20.


def test_rows_do_not_depend_on_company_or_spelling(folder, capsys):
    rows = network(IMAGES, model=folder, verbose=True, **SMALL)
    assert rows.shape == (10, 16) and rows.dtype == np.float32
    assert "10/10" in capsys.readouterr().err
    alone = network([Image.fromarray(IMAGES[9]).convert("RGBA")], model=str(folder), **SMALL)
    np.testing.assert_allclose(alone[0], rows[9], atol=1e-5)
    assert not np.allclose(rows[8], rows[9], atol=1e-3)


def test_a_convolutional_network(transformers, tmp_path):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 12], depths=[1, 1])
    folder = saved(transformers.ResNetModel(config), tmp_path)
    rows = network(IMAGES, model=folder, grid=(2, 1), **SMALL)
    assert rows.shape == (10, 2 * (8 + 12))
    np.testing.assert_allclose(
        network(IMAGES[3:4], model=folder, grid=(2, 1), **SMALL)[0], rows[3], atol=1e-5
    )


def test_layers_count_from_the_first_stage_in_a_model_with_no_stem(transformers, tmp_path):
    sizes = {"hidden_sizes": [4, 8, 12, 16], "depths": [1] * 4, "num_attention_heads": [1] * 4}
    folder = saved(transformers.PvtV2Model(transformers.PvtV2Config(**sizes)), tmp_path)
    for layers, width in ([1], 4), ([2, 4], 24):
        assert network(IMAGES[:1], model=folder, layers=layers, shape=(64, 64)).shape == (1, width)


def test_a_model_of_one_size_works_or_is_named(transformers, tmp_path):
    config = transformers.HieraConfig(embed_dim=4, depths=[1] * 4, num_heads=[1] * 4)
    folder = saved(transformers.HieraModel(config), tmp_path)
    assert network(IMAGES[:1], model=folder, layers=[1, 2]).shape == (1, 12)
    with pytest.raises(ValueError, match="Hiera.*shape"):
        network(IMAGES[:1], model=folder, **SMALL)


def test_the_models_own_scaling_of_pixels_is_heeded(folder):
    def rows(**settings):
        (folder / "preprocessor_config.json").write_text(json.dumps(settings))
        return network(IMAGES[:2], model=folder, **SMALL)

    plain = rows(image_mean=[0] * 3, image_std=[1] * 3)
    unused = {"image_mean": [0.5] * 3, "image_std": [0.1] * 3}
    np.testing.assert_allclose(rows(do_normalize=False, **unused), plain, atol=1e-5)
    np.testing.assert_allclose(
        rows(do_rescale=False, image_mean=[0] * 3, image_std=[255] * 3), plain, atol=1e-5
    )
    assert not np.allclose(rows(**unused), plain, atol=1e-3)


def test_the_cache_spares_the_model_and_follows_its_files(
    transformers, folder, tmp_path, monkeypatch
):
    options = {"model": folder, "cache": tmp_path / "cache", **SMALL}
    network(IMAGES[2:5], **options)
    rows = network(IMAGES, **options)
    np.testing.assert_allclose(rows, network(IMAGES, model=folder, **SMALL), atol=1e-5)
    with monkeypatch.context() as patch:
        patch.delattr(_network, "_open")
        assert (network(IMAGES, **options) == rows).all()
    assert network(IMAGES, grid=(2, 1), **options).shape == (10, 32)
    saved(small_dinov2(transformers, seed=1), folder)
    assert not np.allclose(network(IMAGES, **options), rows, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"shape": (50, 42)}, "multiples of 14"), ({"layers": [1, 3]}, "layers.*2 layers")],
)
def test_settings_that_the_model_cannot_meet_are_named(folder, options, message):
    with pytest.raises(ValueError, match=message):
        network(IMAGES, model=folder, **SMALL | options)


@pytest.mark.parametrize(
    "options",
    [
        {"layers": [4, 2]},
        {"layers": [0]},
        {"layers": []},
        {"grid": 2},
        {"dtype": "int8"},
        {"shape": (0, 1)},
    ],
)
def test_impossible_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        network(IMAGES, **options)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"mmlbook\[network\]"):
        network(IMAGES)


@given(st.integers(0, 999), st.sampled_from([3, (2, 4)]))
def test_the_normalizer_equals_plain_numpy(seed, channels):
    rng = np.random.default_rng(seed)
    X, people = rng.normal(size=(14, 24)), np.r_[0, 0, rng.integers(8, size=10)]
    found = NetworkNormalizer((2, 2), channels=channels).fit(X[:12], people).transform(X)
    first = 4 * np.ravel(channels)[0]
    for layer, result in zip(np.split(X, [first], 1), np.split(found, [first], 1), strict=True):
        cells = layer.reshape(14, 4, -1)
        own = np.array([cells[:12][people == person].mean(axis=0) for person in people])
        C = np.einsum("ica,icb->ab", cells[:12] - own, cells[:12] - own)
        C += 0.3 * np.diag(C).mean() * np.eye(len(C))
        white = ((cells - cells[:12].mean(axis=0)) @ np.linalg.inv(sqrtm(C))).reshape(14, -1)
        np.testing.assert_allclose(result, white / np.linalg.norm(white, axis=1)[:, None], 0, 1e-9)


def test_the_normalizer_names_what_is_wrong_and_keeps_its_fit():
    X, people = np.random.default_rng(0).normal(size=(8, 12)), list("aabbccdd")
    model = NetworkNormalizer((2, 1), channels=3).fit(X, people)
    Z = model.transform(X)
    np.testing.assert_allclose(clone(model).fit_transform(pd.DataFrame(1e-6 * X), people), Z)
    for rows, labels, message in [
        (X[:, :10], people, "not whole layers"),
        (X[:, :6], range(8), "two different images"),
        (X * np.nan, people, "NaN"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(rows, labels)
        assert (model.transform(X) == Z).all()
