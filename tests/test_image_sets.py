"""The image loaders, on folders and archives made here and on the real sets."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmlbook import datasets


def write(path, value=0, size=(4, 6)):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, (value,) * 3).save(path)


def packed(folder, kind):
    if kind == "folder":
        return folder
    return Path(shutil.make_archive(str(folder), kind, folder))


@pytest.fixture
def site(tmp_path):
    root = tmp_path / "site 9" / "inner"
    for name, value in [("cam_a/010_45.bmp", 1), ("cam_a/2_0.bmp", 2), ("cam_a/7.PNG", 3)]:
        write(root / name, value)
    for name, value in [("cam_b/img_0002.png", 4), ("cam_b/img_0010.png", 5)]:
        write(root / name, value, (5, 9))
    for mask in ["cam_b/man_0002.png", "cam_b/auto_0010.png", "cam_a/7_mask.png", "cam_a/logo.png"]:
        write(root / mask, 99)
    for stray in ["cam_a/.DS_Store", "cam_a/._7.PNG", "cam_b/1.txt", "__MACOSX/cam_a/3.png"]:
        (root / stray).parent.mkdir(parents=True, exist_ok=True)
        (root / stray).write_text("not an image")
    return root


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar", "two folders"])
def test_camera_folders(site, kind):
    if kind == "two folders":
        data = datasets.load_cameras((site / "cam_a").rename(site / "door"), str(site / "cam_b"))
    else:
        data = datasets.load_cameras(packed(site.parent, kind))
    assert data.people.tolist() == [2, 7, 10, 2, 10]
    assert data.cameras.tolist() == [0, 0, 0, 1, 1]
    assert [image[0, 0, 0] for image in data.images] == [2, 3, 1, 4, 5]
    assert data.images[-1].shape == (9, 5, 3) and data.files[-1].endswith("img_0010.png")


def test_a_folder_for_each_of_three_cameras(site):
    write(site / "gate" / "7.png", 6)
    data = datasets.load_cameras(site / "cam_b", site / "gate", site / "cam_a")
    assert data.people.tolist() == [2, 10, 7, 2, 7, 10]
    assert data.cameras.tolist() == [0, 0, 1, 2, 2, 2]


@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_damaged_image_is_named(site, kept):
    file = site / "cam_b" / "img_0010.png"
    Image.effect_noise((50, 50), 40).save(file)
    file.write_bytes(file.read_bytes()[: int(kept * file.stat().st_size)])
    with pytest.raises(ValueError, match="img_0010.png is damaged"):
        datasets.load_cameras(site)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_half_downloaded_archive_is_named(site, kind):
    file = packed(site, kind)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(ValueError, match=f"{file.name} is damaged"):
        datasets.load_cameras(file)


def test_wrong_layouts_are_explained(site, tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere does not exist"):
        datasets.load_cameras(tmp_path / "nowhere")
    shutil.copytree(site, tmp_path / "copy")
    with pytest.raises(ValueError, match="several cam_a folders"):
        datasets.load_cameras(tmp_path)
    shutil.rmtree(site / "cam_b")
    with pytest.raises(FileNotFoundError, match="cam_b"):
        datasets.load_cameras(site)
    for name in ["a/day1_5.png", "b/day1_6.png"]:
        write(tmp_path / name)
    with pytest.raises(ValueError, match="first number"):
        datasets.load_cameras(tmp_path / "a", tmp_path / "b")


def test_sixteen_bit_images_are_not_clipped_silently(site):
    Image.fromarray(np.full((4, 4), 40000, np.uint16)).save(site / "cam_a" / "8.png")
    with pytest.raises(ValueError, match="8.png.*more than 8 bits"):
        datasets.load_cameras(site)


def test_absent_and_partial_benchmarks(site, tmp_path, monkeypatch):
    monkeypatch.setenv("MMLBOOK_DATA", str(tmp_path))
    with pytest.raises(FileNotFoundError, match="prid450s.zip was not found"):
        datasets.load_prid450s()
    for load in (datasets.load_viper, datasets.load_lfw, datasets.load_lfw_embeddings):
        with pytest.raises(FileNotFoundError, match="was not found. Get it from"):
            load(download=False)
    site.rename(tmp_path / "VIPeR")
    with pytest.raises(ValueError, match="7.PNG has no partner"):
        datasets.load_viper(download=False)
    (tmp_path / "VIPeR" / "cam_a" / "7.PNG").unlink()
    with pytest.raises(ValueError, match="4 images, not 1264"):
        datasets.load_viper(download=False)


@pytest.fixture
def lfw(tmp_path):
    root = tmp_path / "faces"
    for value, name in enumerate(
        ["Al_0001", "Al_0012", "Bo_0001", "Cy_0001", "Cy_0002", "Di_0003"]
    ):
        write(root / "lfw_funneled" / name[:2] / f"{name}.jpg", 40 * value, (250, 250))
    (tmp_path / "pairs.txt").write_text("2\t1\nAl\t1\t12\nAl\t1\tBo\t1\nCy\t1\t2\nDi\t3\tCy\t2\n")
    return root


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar"])
def test_lfw_layouts(lfw, kind):
    data = datasets.load_lfw(packed(lfw, kind), download=False)
    assert data.pairs.tolist() == [[0, 1], [0, 2], [3, 4], [5, 4]]
    assert data.same.tolist() == [True, False, True, False] and data.folds.tolist() == [0, 0, 1, 1]
    assert [image[0, 0] for image in data.images] == [0, 40, 80, 120, 160, 200]
    assert data.images[0].shape == (140, 90) and data.variant == "lfw_funneled"
    assert datasets.load_lfw(lfw, colour=True, download=False).images[0].shape == (140, 90, 3)
    assert datasets.load_lfw(lfw, crop=False, download=False).images[0].shape == (250, 250, 3)


def test_lfw_faults_are_named(lfw):
    (lfw / "lfw_funneled" / "Bo" / "Bo_0001.jpg").unlink()
    with pytest.raises(FileNotFoundError, match="lacks Bo_0001.jpg"):
        datasets.load_lfw(lfw, download=False)
    (lfw / "pairs.txt").write_text("2\t1\nAl\t1\t12\nAl")
    with pytest.raises(ValueError, match="pairs.txt is damaged or incomplete"):
        datasets.load_lfw(lfw, download=False)


def test_embeddings_are_lined_up_by_name(lfw, tmp_path):
    names, file = datasets.load_lfw(lfw, download=False).names, tmp_path / "net.npz"
    np.savez(file, X=np.arange(6)[::-1, None], names=names[::-1])
    assert datasets.load_lfw_embeddings(file, lfw, download=False).X.ravel().tolist() == [*range(6)]
    np.savez(file, X=np.zeros((5, 1)), names=names[1:])
    with pytest.raises(FileNotFoundError, match="net.npz lacks Al_0001"):
        datasets.load_lfw_embeddings(file, lfw, download=False)
    file.write_bytes(file.read_bytes()[:200])
    with pytest.raises(ValueError, match="net.npz is damaged"):
        datasets.load_lfw_embeddings(file, lfw, download=False)


def test_embeddings_need_the_pairs_and_no_images(lfw, tmp_path, monkeypatch):
    np.savez(tmp_path / "net.npz", X=np.eye(6), names=datasets.load_lfw(lfw, download=False).names)
    shutil.rmtree(lfw)
    monkeypatch.setenv("MMLBOOK_DATA", str(tmp_path))
    for path in (None, tmp_path, tmp_path / "pairs.txt"):
        data = datasets.load_lfw_embeddings(tmp_path / "net.npz", path, download=False)
        assert data.pairs.tolist() == [[0, 1], [0, 2], [3, 4], [5, 4]]


def test_orl():
    data = datasets.load_orl()
    assert data.images.shape == (398, 56, 46) and data.images.dtype == np.uint8
    assert len(set(zip(data.people, data.shots))) == 398 and len(set(data.people)) == 40


@pytest.mark.needs_data
@pytest.mark.parametrize(("load", "n"), [(datasets.load_viper, 632), (datasets.load_prid450s, 450)])
def test_real_camera_sets(load, n):
    data = load()
    assert len(set(data.people)) == n
    assert (data.people[data.cameras == 0] == data.people[data.cameras == 1]).all()


@pytest.mark.needs_data
def test_real_lfw_pairs():
    data = datasets.load_lfw_embeddings(download=False)
    people = np.array([name[:-5] for name in data.names])[data.pairs]
    assert data.X.shape == (7701, 128) and np.bincount(data.folds[data.same]).tolist() == [300] * 10
    assert ((people[:, 0] == people[:, 1]) == data.same).all()
    assert sum(len(np.unique(people[data.folds == f])) for f in range(10)) == len(np.unique(people))


def test_market_1501s_junk_and_distractors_are_nobody(tmp_path):
    for camera in 1, 2:
        (tmp_path / f"c{camera}").mkdir()
        for person in "-1", "0000", "0001", "0002":
            Image.new("RGB", (2, 2)).save(
                tmp_path / f"c{camera}/{person}_c{camera}s1_000151_01.jpg"
            )
    data = datasets.load_cameras(tmp_path / "c1", tmp_path / "c2")
    assert data.people.tolist() == [-1, 1, 2, -2, 1, 2]
