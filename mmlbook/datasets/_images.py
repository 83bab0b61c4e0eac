"""Reading images out of a folder, a zip file or a tar file."""

import io
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path, PurePath

import numpy as np
from PIL import Image, ImageOps

SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}


def read_files(root: Path, wanted: Callable[[PurePath], bool]) -> dict[PurePath, bytes]:
    """Return the contents of the `wanted` files under `root`, by their paths within it.

    Hidden files and folders, and macOS's ``__MACOSX`` folders, are never wanted.
    """

    def keep(name: str | PurePath) -> bool:
        path = PurePath(name)
        return not any(part.startswith((".", "__MACOSX")) for part in path.parts) and wanted(path)

    if not root.exists():
        raise FileNotFoundError(f"{root} does not exist.")
    if root.is_dir():
        walk = os.walk(root, followlinks=True)
        paths = [
            Path(folder, name).relative_to(root) for folder, _, files in walk for name in files
        ]
        return {path: (root / path).read_bytes() for path in filter(keep, paths)}
    try:
        if root.suffix.lower() == ".zip":
            with zipfile.ZipFile(root) as archive:
                names = [item.filename for item in archive.infolist() if not item.is_dir()]
                return {PurePath(name): archive.read(name) for name in filter(keep, names)}
        with tarfile.open(root) as tar:
            streams = ((item.name, tar.extractfile(item)) for item in tar if item.isfile())
            return {PurePath(name): s.read() for name, s in streams if s and keep(name)}
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError) as error:
        raise ValueError(
            f"{root} is damaged, incomplete or not a zip or tar file ({error}). "
            "Delete it and fetch it again."
        ) from error


def decode(content: bytes, path: Path, mode: str = "RGB") -> np.ndarray:
    """Return an upright uint8 image in Pillow's `mode`; `path` is for the error message."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.mode.startswith(("I", "F")):
                raise ValueError("it has more than 8 bits a channel")
            return np.asarray(ImageOps.exif_transpose(image).convert(mode))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{path} is damaged, incomplete or not an 8-bit image ({error}). Replace or remove it."
        ) from error
