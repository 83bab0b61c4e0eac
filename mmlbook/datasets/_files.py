"""Finding, and if need be downloading, the data files that the package may not ship."""

import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import pooch
from pooch.hashes import hash_matches

#: The data that come with the package.
EMBEDDED = Path(__file__).with_name("data")


def cache_folder() -> Path:
    """Return the user's cache folder for this package. It may not exist yet."""
    return pooch.os_cache("mmlbook")


def find_file(
    preferred: str,
    *others: str,
    source: str = "",
    url: str | Sequence[str] = (),
    known_hash: str | None = None,
    download: bool = True,
) -> Path:
    """Look in the folder named by ``MMLBOOK_DATA``, then in the user's cache, then download.

    Parameters
    ----------
    preferred, *others : str
        The names of the files or folders that would do. A download is saved under the first.
    source : str, optional
        Where a person can get the file, for the error message. By default at `url`.
    url : str or sequence of str, optional
        Where a program can get it. Several addresses are tried in turn.
    known_hash : str, optional
        The SHA-256, or ``"md5:"`` and the MD5, of the file with the first name. It is checked
        wherever that file is found.
    download : bool, default=True
        Whether `url` may be used.

    Raises
    ------
    FileNotFoundError
        If the file cannot be had. The message says which file to put where.
    ValueError
        If the file that was found has another hash.
    """
    urls = [url] if isinstance(url, str) else url
    source = source or " or ".join(urls)
    own = os.environ.get("MMLBOOK_DATA")
    cache = cache_folder()
    folders = [Path(own).expanduser(), cache] if own else [cache]
    for folder, name in product(folders, [preferred, *others]):
        path = folder / name
        if not path.exists():
            continue
        if name == preferred and not hash_matches(path, known_hash):  # None matches all.
            raise ValueError(
                f"{path} is damaged, incomplete or another version: its hash is not "
                f"{known_hash}. Delete it, or replace it with the file from {source}"
            )
        return path
    failures = ""
    for address in urls if download else ():
        try:
            return Path(pooch.retrieve(address, known_hash, preferred, cache))
        except (OSError, ValueError) as error:
            failures += f" Downloading it failed ({error})."
    raise FileNotFoundError(
        f"{preferred} was not found.{failures} Get it from {source} and put it in {folders[0]}, or "
        "in a folder named by the environment variable MMLBOOK_DATA."
    )
