"""Histograms of uniform local binary patterns."""

from collections.abc import Iterable
from functools import cache as remember
from functools import partial
from typing import Any

import numpy as np

from mmlbook.features._describe import Cache, describe, read_sides
from mmlbook.kernels.blocks import threads

_CELL, _BINS = 10, 59


def lbp(
    images: Iterable[Any],
    *,
    shape: tuple[int, int] = (140, 90),
    cache: Cache = False,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> np.ndarray:
    """Describe aligned faces by uniform local binary patterns (Ojala et al., 2002).

    Each pixel is compared with 8 interpolated points on a circle of radius 2, as in
    :eq:`eq-lbp-code`. The 58 patterns with at most two changes round the circle have a bin each,
    and the others share one. A row holds the square roots of the bins' shares in every cell of
    10 by 10 pixels, so that Euclidean distance between rows is a Hellinger distance.

    Parameters
    ----------
    images : sequence of uint8 arrays or Pillow images
        Grey, RGB or RGBA, of any sizes, cropped to the face. Colour and alpha are ignored.
    shape : (height, width), default=(140, 90)
        Images are resized to this. Both numbers are multiples of 10.
    cache, n_jobs, verbose
        As for `gog`.

    Returns
    -------
    ndarray of shape (n_images, 59 * height * width / 100), float32
        7,434 columns by default.
    """
    height, width = read_sides(shape, "shape", _CELL)
    with threads(n_jobs):
        return describe(
            partial(map, _describe_one),
            images,
            name=f"lbp-1-{height}x{width}",
            mode="L",
            shape=(height, width),
            width=_BINS * height * width // _CELL**2,
            cache=cache,
            verbose=verbose,
        )


def _describe_one(grey: np.ndarray) -> np.ndarray:
    height, width = grey.shape
    padded = np.pad(grey, 2, mode="edge").astype(np.float64)

    def at(down: int, right: int) -> np.ndarray:
        top, left = 2 + down, 2 + right
        return padded[top : top + height, left : left + width]

    level = grey - 1e-9  # A tie counts as brighter, whatever the rounding.
    far = np.sqrt(2) - 1  # A diagonal point lies between the pixels 1 and 2 steps away.
    near = 1 - far
    code = np.zeros(grey.shape, dtype=np.uint8)
    circle = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    for bit, (y, x) in enumerate(circle):
        far_y, far_x = 2 * y, 2 * x
        point = at(far_y, far_x)
        if x and y:
            beside = at(y, far_x) + at(far_y, x)
            point = far**2 * point + far * near * beside
            point += near**2 * at(y, x)
        code += (point >= level) * np.uint8(1 << bit)
    bins, first = _layout(height, width)
    counts = np.bincount((first + bins[code]).ravel(), minlength=first[-1, -1] + _BINS)
    return np.sqrt(counts) / _CELL


@remember
def _layout(height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each pattern's bin, and the first column of each pixel's cell."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    uniform = (bits != np.roll(bits, 1, axis=1)).sum(axis=1) <= 2
    row, column = np.indices((height, width)) // _CELL
    bins = np.where(uniform, uniform.cumsum() - 1, _BINS - 1)
    cell = row * width // _CELL + column
    return bins, _BINS * cell
