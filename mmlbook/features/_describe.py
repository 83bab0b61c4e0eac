"""Run a descriptor over many images: checking, resizing, threads, progress and the disk cache."""

import hashlib
import os
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pooch
from PIL import Image
from tqdm.auto import tqdm

from mmlbook.kernels.blocks import map_blocks, threads

Cache = bool | str | os.PathLike[str]


def describe(
    function: Callable[[np.ndarray], np.ndarray],
    images: Iterable[Any],
    *,
    name: str,
    mode: str,
    shape: tuple[int, int],
    width: int,
    cache: Cache,
    n_jobs: int | None,
    verbose: bool,
) -> np.ndarray:
    """Return a float32 row of `width` numbers per image, seen in Pillow's `mode` at `shape`.

    `name` holds every setting of `function`, and a revision to raise when its values change.
    """
    if isinstance(images, np.ndarray) and images.ndim == 3 and images.shape[2] in (3, 4):
        raise ValueError("images looks like one colour image. Give a sequence: [image].")
    checked = [_checked(image, number) for number, image in enumerate(images)]
    out = np.empty((len(checked), width), dtype=np.float32)
    folder = None
    if cache:
        folder = Path(pooch.os_cache("mmlbook") / "descriptors" if cache is True else cache)
        folder = folder.expanduser() / name
        folder.mkdir(parents=True, exist_ok=True)

    def fill(start: int, stop: int) -> int:
        for i in range(start, stop):
            image = Image.fromarray(checked[i]).convert(mode)
            pixels = np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR))
            out[i] = _cached(function, pixels, folder) if folder else function(pixels)
        return stop - start

    with threads(n_jobs), tqdm(total=len(out), unit="image", disable=not verbose) as bar:
        for done in map_blocks(fill, len(out), 8):
            bar.update(done)
    return out


def _checked(image: Any, number: int) -> np.ndarray:
    pixels = np.asarray(image.convert("RGB") if isinstance(image, Image.Image) else image)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if pixels.ndim < 2 or pixels.shape[2:] not in [(), (2,), (3,), (4,)] or not pixels.size:
        raise ValueError(
            f"Image {number} has shape {pixels.shape}. Give a sequence of pixel arrays, each "
            "(height, width) or (height, width, channels) with up to 4 channels and not empty."
        )
    if pixels.dtype != np.uint8 and (
        pixels.dtype.kind not in "iu" or pixels.min() < 0 or pixels.max() > 255
    ):
        raise ValueError(
            f"Image {number} holds {pixels.dtype} values, not integers from 0 to 255. Scale it "
            "to uint8: for floats in [0, 1], use (255 * image).round().astype('uint8')."
        )
    return pixels.astype(np.uint8, copy=False)


def _cached(
    function: Callable[[np.ndarray], np.ndarray], pixels: np.ndarray, folder: Path
) -> np.ndarray:
    """One file per image, named by its pixels, so that an interrupted run keeps its work."""
    path = folder / f"{hashlib.sha256(pixels.tobytes()).hexdigest()}.npy"
    try:
        return np.load(path)
    except (OSError, ValueError, EOFError):  # Absent or damaged: compute it afresh.
        row = function(pixels).astype(np.float32)
    partial = folder / f"{uuid.uuid4().hex}.partial.npy"
    np.save(partial, row)
    partial.replace(path)
    return row
