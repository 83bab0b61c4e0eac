"""Images of people seen by several cameras: VIPeR, PRID450S, or folders of your own."""

import os
import re
from pathlib import Path, PurePath

import numpy as np
from sklearn.utils import Bunch

from mmlbook.datasets._files import find_file
from mmlbook.datasets._images import SUFFIXES, decode, read_files

_IGNORED = re.compile(r"^-\d|(?<![a-z])(masks?|seg|segmentation)(?![a-z])")
_DISTRACTOR = re.compile(r"0000_c\d+s\d")
# The owners' address has been reported dead, so the Internet Archive's copy of it comes next.
_VIPER_URL = "http://users.soe.ucsc.edu/~manduchi/VIPeR.v1.0.zip"
_VIPER_URLS = [_VIPER_URL, f"https://web.archive.org/web/2020id_/{_VIPER_URL}"]
_VIPER_HASH = "md5:1c2d9fc1cc800332567a0da25a1ce68c"  # As the open-reid project lists it.


def load_cameras(
    path: str | os.PathLike[str],
    second: str | os.PathLike[str] | None = None,
    *more: str | os.PathLike[str],
) -> Bunch:
    """Load the images of people seen by two cameras or more.

    The first number in a file's name is the person: ``007_45.bmp`` and ``img_0007.png`` are both
    person 7. A person may have several images, or be seen by one camera only.

    Hidden files, files that are not images and names with no number are ignored. So are masks:
    names with the word ``mask`` or ``seg``, and a person's other files beside ``img_<number>``.

    As in Market-1501, a name that begins with ``-1`` is junk, and is ignored; and each image named
    like ``0000_c1s1`` is a distractor, who matches nobody and gets a negative number of their own.

    Parameters
    ----------
    path : path
        A folder, zip file or tar file that holds ``cam_a`` and ``cam_b`` at any depth.
        With `second`, the folder of the first camera.
    second : path, optional
        The folder of the second camera.
    *more : path
        The folders of further cameras.

    Returns
    -------
    Bunch
        ``images``, a list of RGB uint8 arrays, and for each of them ``people`` (integers),
        ``cameras`` (numbered from 0) and ``files``. The order is by camera, person and name.

    Raises
    ------
    FileNotFoundError, ValueError
        Naming the folder that is missing, or the file that is damaged.
    """
    given = path, second, *more
    root, *others = (Path(folder).expanduser() for folder in given if folder is not None)
    if others:
        views = [_view(folder) for folder in (root, *others)]
    else:
        views = [_view(root, "cam_a"), _view(root, "cam_b")]
    rows = [(camera, *item) for camera, view in enumerate(views) for item in view]
    cameras, numbers, files, contents = zip(*rows, strict=True)
    distractor = np.array([_DISTRACTOR.match(file.name) for file in files], dtype=bool)
    people = np.where(distractor, -np.cumsum(distractor), numbers)
    if len(set(people)) < 2:
        raise ValueError(
            f"Every image in {root} is of person {people[0]}, as in {files[0].name}. "
            "The first number in a file's name must be the person."
        )
    images = list(map(decode, contents, files))
    names = [str(file) for file in files]
    return Bunch(images=images, people=people, cameras=np.array(cameras), files=names)


def load_viper(*, download: bool = True) -> Bunch:
    """Load VIPeR (Gray, Brennan and Tao, 2007): 632 people, each seen by two cameras.

    ``VIPeR.v1.0.zip``, ``viper.zip`` or a folder ``VIPeR`` is looked for in the folder named by
    ``MMLBOOK_DATA``, then in the user's cache. Otherwise, if `download` is true, it is downloaded
    from its owners or, failing that, from the Internet Archive. The first name's MD5 is checked.
    Returns what `load_cameras` does.
    """
    names = ["VIPeR.v1.0.zip", "viper.zip", "VIPeR", "viper"]
    path = find_file(*names, url=_VIPER_URLS, known_hash=_VIPER_HASH, download=download)
    return _complete(path, 632)


def load_prid450s() -> Bunch:
    """Load PRID450S (Roth et al., 2014): 450 people, each seen by two cameras.

    ``prid450s.zip``, ``prid_450s.zip`` or a folder so named is looked for in the folder named by
    ``MMLBOOK_DATA``, then in the user's cache. It has to be fetched by hand, and the error says
    from where. Returns what `load_cameras` does.
    """
    page = "https://www.tugraz.at/institute/icg/research/team-bischof/lrs/downloads/prid450s/"
    names = ["prid450s.zip", "prid_450s.zip", "prid450s", "prid_450s"]
    return _complete(find_file(*names, source=page), 450)


def _view(root: Path, camera: str = "") -> list[tuple[int, Path, bytes]]:
    """Return (person, file, content) for the images in the folder `camera`, or in `root` itself."""

    def wanted(name: PurePath) -> bool:
        in_folder = name.parent.name.lower() == camera
        is_image = name.suffix.lower() in SUFFIXES
        return in_folder and is_image and not _IGNORED.search(name.stem.lower())

    found = read_files(root, wanted)
    folders = sorted({str(name.parent) for name in found})
    if len(folders) > 1:
        raise ValueError(f"{root} holds several {camera} folders, {folders}. Give one set's path.")
    numbered = sorted(
        (int(number[0]), name) for name in found if (number := re.search(r"\d+", name.stem))
    )
    if not numbered:
        where = f"a folder {camera} within {root}" if camera else root
        raise FileNotFoundError(f"No image with a person's number in its name is in {where}.")
    photographed = {person for person, name in numbered if name.name.startswith("img_")}
    return [
        (person, root / name, found[name])
        for person, name in numbered
        if name.name.startswith("img_") or person not in photographed
    ]


def _complete(path: Path, n_people: int) -> Bunch:
    """Load a benchmark, refusing a partial copy, whose scores would not be comparable."""
    data = load_cameras(path)
    _, first, counts = np.unique(data.people, return_index=True, return_counts=True)
    seen_once = first[counts == 1]
    if len(seen_once):
        unmatched = data.files[seen_once[0]]
        raise ValueError(f"{path} is incomplete: {unmatched} has no partner in the other camera.")
    found, expected = len(data.people), 2 * n_people
    if found != expected:
        raise ValueError(
            f"{path} holds {found} images, not {expected}. "
            "Fetch it again, or read it as it is with load_cameras."
        )
    return data
