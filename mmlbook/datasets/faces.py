"""Faces: the embedded ORL set, and Labeled Faces in the Wild with its pairs."""

import os
import zipfile
from collections.abc import Container
from contextlib import suppress
from itertools import compress
from pathlib import Path

import numpy as np
from sklearn.utils import Bunch

from mmlbook.datasets._files import EMBEDDED, find_file
from mmlbook.datasets._images import decode, read_files

_LFW_NAMES = [
    "lfw-funneled.tgz",
    "lfw.zip",
    "lfw-deepfunneled.tgz",
    "lfw-deepfunneled.zip",
    "lfw.tgz",
    "lfw_home",
    "lfw-deepfunneled",
    "lfw_funneled",
    "lfw",
]
# scikit-learn's mirror.
_IMAGES_URL = "https://ndownloader.figshare.com/files/5976015"
_IMAGES_SHA256 = "b47c8422c8cded889dc5a13418c4bc2abbda121092b3533a83306f90d900100a"
_PAIRS_URL = "https://ndownloader.figshare.com/files/5976006"
_PAIRS_SHA256 = "ea42330c62c92989f9d7c03237ed5d591365e89b3e649747777b70e692dc1592"


def load_orl() -> Bunch:
    """Load the ORL faces (Samaria and Harter, 1994), which ship with the package.

    Forty people were photographed ten times each at the Olivetti Research Laboratory, Cambridge.

    Returns
    -------
    Bunch
        ``images`` (n, 56, 46), grey uint8 at half size; ``people``, 1 to 40; ``shots``, 1 to 10.
    """
    with np.load(EMBEDDED / "orl.npz") as arrays:
        return Bunch(**arrays)


def load_lfw(
    path: str | os.PathLike[str] | None = None,
    *,
    crop: bool = True,
    colour: bool = False,
    download: bool = True,
) -> Bunch:
    """Load the 6,000 pairs of Labeled Faces in the Wild (Huang et al., 2007) and their images.

    Parameters
    ----------
    path : path, optional
        A folder, zip file or tar file of images, with ``pairs.txt`` inside or beside it. By
        default ``lfw.zip`` and the owners' archives and folders are looked for in the folder
        named by ``MMLBOOK_DATA``, then in the user's cache.
    crop : bool, default=True
        Return grey 140-by-90 crops of the faces, as `mmlbook.features.lbp` wants them (100 MB),
        and not whole 250-by-250 colour images (1.4 GB).
    colour : bool, default=False
        Keep the crops in colour, for `mmlbook.features.network` (300 MB).
    download : bool, default=True
        Whether to download the funneled images (233 MB) and the pairs when they are not found.

    Returns
    -------
    Bunch
        ``images`` and their ``names``, such as ``Name_0001``, in sorted order; ``pairs`` (m, 2)
        of row numbers, ``same`` and ``folds`` (m,); and ``variant``, the name of the images'
        folder, which tells how they were aligned.
    """
    root = _find_lfw(path, download)
    data = _read_pairs(root, download)
    names = set(data.names)
    found = read_files(root, lambda name: name.suffix.lower() == ".jpg" and name.stem in names)
    variants = sorted({name.parent.parent.name or root.stem for name in found})
    if len(variants) > 1:
        raise ValueError(f"{root} holds several variants, {variants}. Give the path of one.")
    located = {name.stem: name for name in found}
    _require(data.names, located, root, ".jpg")
    data.variant = variants[0]
    data.images = []
    for stem in data.names:
        name = located[stem]
        file = root / name
        image = decode(found[name], file, "RGB" if colour or not crop else "L")
        if crop and image.shape[:2] != (250, 250):
            raise ValueError(f"{file} is {image.shape}, not 250 by 250. Use crop=False.")
        data.images.append(image[55:195, 80:170].copy() if crop else image)
    return data


def load_lfw_embeddings(
    file: str | os.PathLike[str] | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    download: bool = True,
) -> Bunch:
    """Load a face network's embeddings of LFW, lined up with the pairs.

    Parameters
    ----------
    file : path, optional
        An ``.npz`` with ``X``, a row per image, and ``names`` such as ``Name_0001``, in any order.
        By default ``lfw_dlib128.npz`` in the folder named by ``MMLBOOK_DATA`` or the user's cache.
    path, download
        Where to find ``pairs.txt``, as for `load_lfw`; `path` may also be that file itself. The
        images are not needed, and are never downloaded.

    Returns
    -------
    Bunch
        ``X`` in float64, and ``names``, ``pairs``, ``same`` and ``folds`` as from `load_lfw`.
    """
    source = "any face network, as the chapter on faces shows,"
    location = Path(file).expanduser() if file else find_file("lfw_dlib128.npz", source=source)
    with location.open("rb") as stream:
        try:
            arrays = np.load(stream)
            X, names = arrays["X"].astype(np.float64), arrays["names"].astype(str)
            rows = dict(zip(names, X, strict=True))
        except (zipfile.BadZipFile, ValueError, EOFError, LookupError) as error:
            raise ValueError(
                f"{location} is damaged, or is not an .npz with X and as many names ({error})."
            ) from error
    root = None
    with suppress(FileNotFoundError):  # Without the images, pairs.txt is looked for by itself.
        root = _find_lfw(path, download=False)
    data = _read_pairs(root, download)
    _require(data.names, rows, location, "")
    data.X = np.array([rows[name] for name in data.names])
    return data


def _find_lfw(path: str | os.PathLike[str] | None, download: bool) -> Path:
    if path is not None:
        return Path(path).expanduser()
    return find_file(*_LFW_NAMES, url=_IMAGES_URL, known_hash=_IMAGES_SHA256, download=download)


def _find_pairs(root: Path | None, download: bool) -> tuple[Path, bytes]:
    """Return pairs.txt and its content: `root` itself, or in it, or beside it, or found alone."""
    if root is not None:
        if root.suffix.lower() == ".txt":
            return root, root.read_bytes()
        if inside := read_files(root, lambda name: name.name == "pairs.txt"):
            name, content = min(inside.items())
            return root / name, content
        beside = root.parent / "pairs.txt"
        if beside.exists():
            return beside, beside.read_bytes()
    names = ["lfw_pairs.txt", "pairs.txt"]  # A copy at hand may have other line ends than the hash.
    file = find_file(*names, url=_PAIRS_URL, known_hash=_PAIRS_SHA256, download=download)
    return file, file.read_bytes()


def _read_pairs(root: Path | None, download: bool) -> Bunch:
    file, content = _find_pairs(root, download)
    try:
        header, *lines = (line.split() for line in content.decode().strip().splitlines())
        n_folds, half = map(int, header)
        folds = np.arange(n_folds).repeat(2 * half)
        n_listed, n_promised = len(lines), len(folds)
        if n_listed != n_promised:
            raise ValueError(f"it lists {n_listed} pairs, not {n_promised}")
        same = np.array([len(line) == 3 for line in lines])
        for line in compress(lines, same):
            line.insert(2, line[0])  # A matched pair gives its name once: name, number, number.
        ends = [(f"{a}_{int(i):04d}", f"{b}_{int(j):04d}") for a, i, b, j in lines]
    except (ValueError, IndexError) as error:
        raise ValueError(f"{file} is damaged or incomplete ({error}). Fetch it again.") from error
    names, pairs = np.unique(ends, return_inverse=True)
    return Bunch(names=names, pairs=pairs.reshape(-1, 2), same=same, folds=folds)


def _require(names: np.ndarray, present: Container[str], path: Path, suffix: str) -> None:
    if missing := [name for name in names if name not in present]:
        raise FileNotFoundError(
            f"{path} lacks {missing[0]}{suffix}: {len(missing)} of the {len(names)} images "
            "that pairs.txt names are missing."
        )
