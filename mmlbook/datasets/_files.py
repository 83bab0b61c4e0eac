"""Finding, and if need be downloading, the data files that the package may not ship."""

import codecs
import os
import tempfile
import zipfile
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
    url: str | Sequence[str] | None = None,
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
    url : str or sequence of str, optional
        Where a program can get it. Several addresses are tried in turn.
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
    pages = []
    for path in (folder / name for folder in folders for name in names):
        if not path.exists():
            continue
        if _is_web_page(path):
            pages.append(path)  # It must not hide a good copy under another name.
            continue
        if sha256 and path.name == names[0] and pooch.file_hash(str(path)) != sha256:
            raise ValueError(
                f"{path} is damaged, incomplete or another version: its SHA-256 is not {sha256}. "
                f"Delete it, or replace it with the file from {source}"
            )
        return path

    advice = f"Get it from {source} and put it in {folders[0]}"
    advice += "." if own else ", or in a folder named by the environment variable MMLBOOK_DATA."
    if pages:
        advice += f" {pages[0]} is a web page, and not that file."
    if url is None or not download:
        raise FileNotFoundError(f"{names[0]} was not found. {advice}")
    failures = []
    for address in [url] if isinstance(url, str) else url:
        try:
            return _download(address, names[0], sha256)
        except (OSError, ValueError) as error:
            failures.append(error)
    raise FileNotFoundError(
        f"{names[0]} was not found, and downloading it failed ({'; '.join(map(str, failures))}). "
        f"{advice}"
    ) from failures[-1]


def _download(url: str, name: str, sha256: str | None) -> Path:
    """Fetch a file into the cache, which it enters only if it is what its name and hash say."""
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:
        path = Path(pooch.retrieve(url, sha256, fname=name, path=folder))
        if _is_web_page(path):
            raise ValueError(f"{url} sent a web page")
        if path.suffix == ".zip" and not zipfile.is_zipfile(path):
            raise ValueError(f"{url} did not send a whole zip file")
        return path.replace(cache_folder() / name)


def _is_web_page(path: Path) -> bool:
    """Tell a server's error or login page from data. None of our files begins with a tag."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(1024).removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"<")
