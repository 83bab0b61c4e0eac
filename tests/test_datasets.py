import hashlib
import io
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import loadmat, savemat

from mmlbook.datasets import (
    DEVELOPMENT_SETS,
    EMBEDDED_SETS,
    PAPER_SETS,
    benchmarks,
    cameras,
    load_benchmark,
    make_regions,
)
from mmlbook.datasets._files import cache_folder, find_file

# Rows, features and classes, from section 4 of Guo et al. (2023).
PUBLISHED = {
    "auto": (205, 25, 6), "balance": (625, 4, 3), "breast": (699, 10, 2), "cars": (392, 8, 3),
    "chess": (3196, 36, 2), "cleve": (303, 13, 4), "glass": (214, 9, 6), "heart": (270, 13, 2),
    "ilpd": (583, 10, 2), "letter": (20000, 16, 26), "pima": (768, 8, 2), "segment": (2310, 19, 7),
    "solar": (323, 12, 6), "vote": (435, 16, 2), "wilt": (4839, 5, 2),
}  # fmt: skip
CONTENT = b"a few bytes" * 100
PAGE = b"\n<!DOCTYPE html><html><body>This page has moved.</body></html>"
HASH = hashlib.sha256(CONTENT).hexdigest()


@pytest.mark.parametrize(
    "name",
    [
        name if name in EMBEDDED_SETS else pytest.param(name, marks=pytest.mark.needs_data)
        for name in PAPER_SETS + DEVELOPMENT_SETS
    ],
)
def test_every_set_loads(name):
    X, y = load_benchmark(name.upper())
    assert X.dtype == np.float64 and np.nanmin(X) > -1000
    assert np.isnan(X).any() == (name in ("auto", "breast", "cleve", "crx"))
    assert y.shape == (len(X),) and np.bincount(y).all()
    if name in PAPER_SETS:
        assert (*X.shape, y.max() + 1) == PUBLISHED[name]


@pytest.mark.needs_data
@pytest.mark.parametrize("name", sorted(set(EMBEDDED_SETS) - {"wilt"}))
def test_embedded_sets_equal_the_authors_copies(name):
    cells = loadmat(Path(os.environ["MMLBOOK_DATA"]) / "dataset.mat")["dataset"]
    ((A, b),) = [(A.astype(float), b.ravel()) for A, b, key, _ in cells if key == f"{name}_uni"]
    X, y = load_benchmark(name)
    if name == "segment":
        X = (X - X.mean(0)) / np.maximum(X.std(0, ddof=1), 1e-12)
    if name in ("pima", "segment"):
        ours, theirs = np.lexsort(X.round(4).T[::-1]), np.lexsort(A.round(4).T[::-1])
        X, y, A, b = X[ours], y[ours], A[theirs], b[theirs]
    differing = np.flatnonzero(np.abs(X - A).max(1) > (1e-4 if name == "segment" else 0))
    assert differing.tolist() == ([34, 37] if name == "iris" else [])
    assert len(set(zip(y, b))) == len(set(y)) == len(set(b))


def test_changing_a_loaded_set_does_not_change_the_next():
    X, y = load_benchmark("glass")
    X[:], y[:] = 0, 0
    assert all(part.any() for part in load_benchmark("glass"))


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="'glas'.*glass"):
        load_benchmark("glas")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A server on loopback, an empty cache and no MMLBOOK_DATA."""
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache" / name)
    monkeypatch.delenv("MMLBOOK_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            http.requests.append(self.path)
            self.send_response(404 if self.path == "/gone" else 200)
            content = PAGE if self.path == "/page" else http.content
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:100] if self.path == "/cut" else content)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.requests, http.content, http.url = [], CONTENT, f"http://127.0.0.1:{http.server_port}"
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield http
        http.shutdown()


def test_a_file_is_downloaded_once(server):
    for _ in range(2):
        path = find_file("a.bin", source="its owner", url=server.url + "/a", known_hash=HASH)
        assert path.samefile(cache_folder() / "a.bin") and path.read_bytes() == CONTENT
    assert server.requests == ["/a"]


@pytest.mark.parametrize(
    ("page", "sha256"), [("/gone", HASH), ("/cut", HASH), ("/page", HASH), ("/a", "0" * 64)]
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, page, sha256):
    with pytest.raises(FileNotFoundError, match="(?s)a.bin.*its owner.*MMLBOOK_DATA") as error:
        find_file("a.bin", source="its owner", url=server.url + page, known_hash=sha256)
    assert str(cache_folder()) in str(error.value)
    assert not list(cache_folder().glob("*"))


def test_viper_falls_back_to_its_next_address(server, monkeypatch):
    addresses = [server.url + page for page in ("/gone", "/page", "/a")]
    monkeypatch.setattr(cameras, "_VIPER_URLS", addresses)
    with pytest.raises(FileNotFoundError, match="(?s)404.*MD5.*MD5.*Get it from"):
        cameras.load_viper()
    archive, image = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (1, 1)).save(image, "bmp")
    with zipfile.ZipFile(archive, "w") as packed:
        for camera, person in np.ndindex(2, 632):
            packed.writestr(f"VIPeR/cam_{'ab'[camera]}/{person:03d}_45.bmp", image.getvalue())
    server.content = archive.getvalue()
    monkeypatch.setattr(cameras, "_VIPER_HASH", "md5:" + hashlib.md5(server.content).hexdigest())
    assert len(cameras.load_viper().images) == 1264
    assert [path.name for path in cache_folder().iterdir()] == ["VIPeR.v1.0.zip"]


def test_the_users_folder_comes_first_and_is_checked(server, tmp_path, monkeypatch):
    find_file("a.bin", source="its owner", url=server.url)
    monkeypatch.setenv("MMLBOOK_DATA", str(tmp_path))
    (tmp_path / "unpacked").mkdir()
    assert find_file("a.bin", "unpacked", source="", known_hash=HASH) == tmp_path / "unpacked"
    (tmp_path / "a.bin").write_bytes(CONTENT[:-1])
    with pytest.raises(ValueError, match="a.bin is damaged"):
        find_file("a.bin", source="its owner", known_hash=HASH)


def test_an_outside_set_is_downloaded_only_if_allowed(server, tmp_path, monkeypatch):
    cells = np.empty((1, 4), dtype=object)
    cells[0] = [np.array([[1.0, -99999], [3, 4]]), np.array([[7], [2]]), "auto_uni", 2]
    savemat(tmp_path / "served.mat", {"dataset": cells})
    server.content = (tmp_path / "served.mat").read_bytes()
    monkeypatch.setattr(benchmarks, "_URL", server.url)
    monkeypatch.setattr(benchmarks, "_SHA256", hashlib.sha256(server.content).hexdigest())
    with pytest.raises(FileNotFoundError, match="dataset.mat"):
        load_benchmark("auto", download=False)
    assert not server.requests
    X, y = load_benchmark("auto")
    assert_array_equal(X, [[1, np.nan], [3, 4]])
    assert_array_equal(y, [1, 0])


@given(st.integers(1, 7), st.integers(2, 6), st.sampled_from([0, 0.5]), st.integers(0, 99))
def test_regions_are_balanced_seeded_and_do_not_overlap(n_regions, n_features, gap, seed):
    X, y, region = make_regions(140, n_regions, n_features, gap=gap, random_state=seed)
    assert X.shape == (140, n_features) and set(y) == {0, 1}
    assert np.ptp(np.bincount(region, minlength=n_regions)) <= 1
    cells = np.rint(X[:, :2] / (1 + gap))
    assert len(np.unique(np.column_stack([cells, region]), axis=0)) == n_regions
    assert len(np.unique(cells, axis=0)) == n_regions
    assert_allclose(make_regions(140, n_regions, n_features, gap=gap, random_state=seed)[0], X)


@pytest.mark.parametrize("n_features", [2, 5])
def test_each_region_has_its_own_direction(n_features):
    X, y, region = make_regions(900, 3, n_features, random_state=0)
    angles = np.pi * np.arange(3) / 3
    directions = np.c_[np.cos(angles), np.sin(angles)] if n_features == 2 else np.eye(3, 5)
    for g in range(3):
        for h, direction in enumerate(directions):
            changes = np.count_nonzero(
                np.diff(y[region == g][np.argsort(X[region == g] @ direction)])
            )
            assert changes <= 5 if g == h else changes > 100


@pytest.mark.parametrize("bad", [{"n_features": 1}, {"n_informative": 3}, {"gap": -1}])
def test_impossible_regions_are_refused(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        make_regions(**bad)
