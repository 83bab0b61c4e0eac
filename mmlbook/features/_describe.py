"""Run a descriptor over many images: checking, resizing, progress and the disk cache."""

import hashlib
import os
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pooch
from PIL import Image
from tqdm import tqdm

from mmlbook.core.files import replacing
from mmlbook.kernels.blocks import map_blocks

Cache = bool | str | os.PathLike[str]
Descriptor = Callable[[list[np.ndarray]], Iterable[np.ndarray]]


def describe(
    function: Descriptor,
    images: Iterable[Any],
    *,
    name: str,
    mode: str,
    shape: tuple[int, int],
    width: int = 0,
    cache: Cache,
    verbose: bool,
) -> np.ndarray:
    """Return a float32 row per image, seen in Pillow's `mode` at `shape`.

    `function` turns a few images into their rows, on the threads that the caller has opened.
    `name` holds its every setting, and a revision to raise when its values change. `width` is
    the number of columns to return for no images.
    """
    if isinstance(images, np.ndarray) and images.shape[2:] in [(3,), (4,)]:
        raise ValueError("images looks like one colour image. Give a sequence: [image].")
    checked = [_checked(image, number) for number, image in enumerate(images)]
    folder = None
    if cache:
        root = pooch.os_cache("mmlbook") / "descriptors" if cache is True else cache
        folder = Path(root, name).expanduser()
        folder.mkdir(parents=True, exist_ok=True)

    def block(start: int, stop: int) -> list[np.ndarray]:
        images = (Image.fromarray(pixels).convert(mode) for pixels in checked[start:stop])
        batch = [np.asarray(each.resize(shape[::-1], Image.Resampling.BILINEAR)) for each in images]
        return _cached(function, batch, folder) if folder else list(function(batch))

    n = len(checked)
    out = np.empty((0, width), dtype=np.float32)
    rows = chain.from_iterable(map_blocks(block, n, 8))
    for number, row in enumerate(tqdm(rows, total=n, unit="image", disable=not verbose)):
        if not number:
            out = np.empty((n, len(row)), dtype=np.float32)
        out[number] = row
    return out


def read_sides(sides: Any, name: str, multiple: int = 1) -> tuple[int, int]:
    """Return a (height, width) of positive integers that are multiples of `multiple`."""
    values = np.atleast_1d(sides)
    valid = [isinstance(side, np.integer) and side > 0 and side % multiple == 0 for side in values]
    if valid != [True, True]:
        kind = "integers" if multiple == 1 else f"multiples of {multiple}"
        raise ValueError(f"{name} must be two positive {kind}, not {sides!r}.")
    height, width = values.tolist()
    return height, width


def _checked(image: Any, number: int) -> np.ndarray:
    # Pillow's conversion would clip the modes of more than 8 bits, so they are judged as arrays.
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("RGB")
    pixels = np.asarray(image)
    channels = pixels.shape[2:]
    if channels == (1,):
        pixels = pixels[:, :, 0]
    if pixels.ndim < 2 or channels not in [(), (1,), (2,), (3,), (4,)] or not pixels.size:
        raise ValueError(
            f"Image {number} has shape {pixels.shape}. Give a sequence of pixel arrays, each "
            "(height, width) or (height, width, channels) with up to 4 channels and not empty."
        )
    is_integer = pixels.dtype.kind in "iu"
    if not is_integer or pixels.min() < 0 or pixels.max() > 255:
        raise ValueError(
            f"Image {number} holds {pixels.dtype} values, not integers from 0 to 255. Scale it "
            "to uint8: for floats in [0, 1], use (255 * image).round().astype('uint8')."
        )
    return pixels.astype(np.uint8, copy=False)


def _cached(function: Descriptor, batch: list[np.ndarray], folder: Path) -> list[np.ndarray]:
    """One file per image, named by its pixels, so that an interrupted run keeps its work."""
    paths = [folder / f"{hashlib.sha256(pixels.tobytes()).hexdigest()}.npy" for pixels in batch]
    rows, missing = {}, {}
    for path, pixels in zip(paths, batch, strict=True):
        try:
            rows[path] = np.load(path)
        except (OSError, ValueError, EOFError):  # Absent or damaged: compute it afresh.
            missing[path] = pixels
    if missing:
        for path, row in zip(missing, function(list(missing.values())), strict=True):
            stored = rows[path] = row.astype(np.float32)
            with replacing(path) as file:
                np.save(file, stored)
    return [rows[path] for path in paths]
