"""Finding, and if need be downloading, the data files that the package may not ship."""

import os
from collections.abc import Sequence
from pathlib import Path

import pooch


def cache_folder() -> Path:
    """Return the user's cache folder for this package. It may not exist yet."""
    return Path(pooch.os_cache("mmlbook"))


def find_file(
    names: str | Sequence[str],
    *,
    source: str,
    url: str | None = None,
    sha256: str | None = None,
    download: bool = True,
) -> Path:
    """Look in the folder named by ``MMLBOOK_DATA``, then in the user's cache, then download.

    Parameters
    ----------
    names : str or sequence of str
        The files or folders that would do. A download is saved under the first name.
    source : str
        Where a person can get the file, for the error message.
    url : str, optional
        Where a program can get it.
    sha256 : str, optional
        The hash of the file with the first name. It is checked wherever that file is found.
    download : bool, default=True
        Whether `url` may be used.

    Raises
    ------
    FileNotFoundError
        If the file cannot be had. The message says which file to put where.
    ValueError
        If the file that was found has another hash.
    """
    names = [names] if isinstance(names, str) else names
    own = os.environ.get("MMLBOOK_DATA")
    folders = [Path(own).expanduser(), cache_folder()] if own else [cache_folder()]
    for path in (folder / name for folder in folders for name in names):
        if not path.exists():
            continue
        if sha256 and path.name == names[0] and pooch.file_hash(str(path)) != sha256:
            raise ValueError(
                f"{path} is damaged, incomplete or another version: its SHA-256 is not {sha256}. "
                f"Delete it, or replace it with the file from {source}"
            )
        return path

    advice = f"Get it from {source} and put it in {folders[0]}"
    advice += "." if own else ", or in a folder named by the environment variable MMLBOOK_DATA."
    if url is None or not download:
        raise FileNotFoundError(f"{names[0]} was not found. {advice}")
    try:
        return Path(pooch.retrieve(url, sha256, fname=names[0], path=cache_folder()))
    except (OSError, ValueError) as error:
        raise FileNotFoundError(
            f"{names[0]} was not found, and downloading it failed ({error}). {advice}"
        ) from error
