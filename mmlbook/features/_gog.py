"""The Gaussian of Gaussians descriptor and its fitted normalisation."""

from collections.abc import Iterable
from functools import cache as remember
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted, validate_data

from mmlbook.features._describe import Cache, describe
from mmlbook.kernels.blocks import threads
from mmlbook.kernels.gaussians import flatten_gaussians, patch_gaussians

#: The columns of `gog` that each colour space fills.
GOG_COLUMNS = {
    "RGB": slice(0, 7567),
    "Lab": slice(7567, 15134),
    "HSV": slice(15134, 22701),
    "nRnG": slice(22701, 27622),
}

_HEIGHT, _WIDTH, _FEATURES = 128, 48, 27622
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)  # sRGB
_RGB_TO_XYZ = np.array(
    [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
)


def gog(
    images: Iterable[Any], *, cache: Cache = False, n_jobs: int | None = None, verbose: bool = False
) -> np.ndarray:
    """Describe images of people by Gaussians of Gaussians (Matsukawa et al., 2016).

    Each image is resized to 128 by 48. Every 5-by-5 patch becomes a Gaussian over position,
    gradient and colour, flattened by :eq:`eq-gog-flatten`; each of seven horizontal strips
    becomes a Gaussian over those vectors, flattened again. Four colour spaces are concatenated.
    Follow it with `GOGNormalizer`.

    Parameters
    ----------
    images : sequence of uint8 arrays or Pillow images
        Grey, RGB or RGBA, of any sizes. Alpha is ignored.
    cache : bool or path, default=False
        Keep each row on disk, keyed by the image's pixels: in this folder, or for True in
        ``descriptors`` under the user's cache folder for mmlbook. It is safe to delete.
    n_jobs : int, optional
        Threads; by default as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False
        Show a progress bar.

    Returns
    -------
    ndarray of shape (n_images, 27622), float32
        `GOG_COLUMNS` says which columns belong to which colour space.

    Notes
    -----
    Time is linear in the images, and a row takes 110 kB. The values are not those of the
    authors' feature files: the resizing, the borders and the colour scaling are our own.
    """
    with threads(n_jobs):
        return describe(
            partial(map, _describe_one),
            images,
            name="gog-1",
            mode="RGB",
            shape=(_HEIGHT, _WIDTH),
            width=_FEATURES,
            cache=cache,
            verbose=verbose,
        )


class GOGNormalizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Subtract the training mean from `gog` rows, then scale each colour space to unit length.

    Most of a raw descriptor's length is common to all images, so scaling alone would change
    little (Matsukawa et al., 2016). Fit it on the training people only.

    Attributes
    ----------
    mean_ : ndarray of shape (27622,)

    Examples
    --------
    >>> import numpy as np
    >>> from mmlbook.features import GOGNormalizer
    >>> X = np.random.default_rng(0).random((3, 27622))  # In place of gog(images).
    >>> print((GOGNormalizer().fit_transform(X) ** 2).sum(axis=1).round(6))
    [4. 4. 4.]
    """

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Store the mean of the rows of `X`."""
        shape = np.shape(X)
        if shape[1:] != (_FEATURES,):
            raise ValueError(f"X has shape {shape}, but gog gives rows of {_FEATURES} features.")
        rows = validate_data(self, X, dtype=[np.float64, np.float32])
        self.mean_ = rows.mean(axis=0, dtype=np.float64)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the normalised rows, in float64. A row equal to the mean becomes zero."""
        check_is_fitted(self, "mean_")
        centred = validate_data(self, X, dtype=[np.float64, np.float32], reset=False) - self.mean_
        for columns in GOG_COLUMNS.values():
            centred[:, columns] = normalize(centred[:, columns])
        return centred


def _describe_one(pixels: np.ndarray) -> np.ndarray:
    root, cuts = _layout()
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    rgb = planes / 255
    shared = _position_and_gradient(rgb)
    regions = []
    for colour in _colour_spaces(rgb, _LINEAR[planes]):
        mean, covariance = patch_gaussians(np.concatenate([shared, colour]))
        ridge = 1e-3 * np.maximum(np.trace(covariance), 1e-2)
        patches = flatten_gaussians(mean, covariance, ridge)
        patches *= root
        regions.append(_strip_gaussians(patches, root, cuts))
    rows = []
    for alike in (regions[:3], regions[3:]):  # Of one size, so one call.
        mean, covariance = (np.concatenate(part).T.copy() for part in zip(*alike, strict=True))
        # The trace is positive even in a flat image, since row position varies within a strip.
        rows.append(flatten_gaussians(mean, covariance, 1e-3 * np.trace(covariance)).T.ravel())
    return np.concatenate(rows)


@remember
def _layout() -> tuple[np.ndarray, np.ndarray]:
    """Return the square root of each patch's weight, and the cuts between bands of 16 rows."""
    row, column = np.mgrid[2 : _HEIGHT - 2 : 2, 2 : _WIDTH - 2 : 2].reshape(2, -1)
    offset = column - (_WIDTH - 1) / 2
    weight = np.exp(-(offset**2) / (2 * (_WIDTH / 4) ** 2))
    return np.sqrt(weight), np.searchsorted(row, range(16, _HEIGHT, 16))


def _strip_gaussians(
    scaled: np.ndarray, root: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each strip's moments, from columns already multiplied by the `root` of their weights.

    A strip is two adjacent bands, so strips that overlap share a band's sums.
    """
    bands = zip(np.hsplit(scaled, cuts), np.split(root, cuts), strict=True)
    sums = zip(*((r @ r, v @ r, v @ v.T) for v, r in bands), strict=True)
    total, first, second = (each[:-1] + each[1:] for each in map(np.array, sums))
    mean = first / total[:, None]
    return mean, second / total[:, None, None] - mean[:, :, None] * mean[:, None]


def _position_and_gradient(rgb: np.ndarray) -> np.ndarray:
    """Row position, and the gradient's magnitude shared among four directions."""
    r, g, b = rgb
    grey = np.pad(0.299 * r + 0.587 * g + 0.114 * b, 1, mode="edge")
    dx = grey[1:-1, 2:] - grey[1:-1, :-2]
    dy = grey[2:, 1:-1] - grey[:-2, 1:-1]
    magnitude = np.sqrt(dx * dx + dy * dy)
    vertical = magnitude * np.arctan2(np.abs(dy), np.abs(dx)) * (2 / np.pi)
    horizontal = magnitude - vertical
    row, _ = np.indices(dx.shape) / _HEIGHT
    right, left = horizontal * (dx > 0), horizontal * (dx < 0)
    down, up = vertical * (dy > 0), vertical * (dy < 0)
    return np.array([row, right, down, left, up])


def _colour_spaces(rgb: np.ndarray, linear: np.ndarray) -> list[np.ndarray]:
    """RGB, Lab, HSV and nRnG, channels first, within [0, 1]. `linear` is `rgb` without gamma."""
    xyz = np.tensordot(_RGB_TO_XYZ / _RGB_TO_XYZ.sum(axis=1, keepdims=True), linear, 1)
    near_black = xyz * (29 / 6) ** 2 / 3 + 4 / 29
    x, y, z = np.where(xyz > (6 / 29) ** 3, np.cbrt(xyz), near_black)
    green_red = (500 * (x - y) + 128) / 255
    blue_yellow = (200 * (y - z) + 128) / 255
    lab = np.array([1.16 * y - 0.16, green_red, blue_yellow])

    r, g, b = rgb
    value = rgb.max(axis=0)
    chroma = value - rgb.min(axis=0)
    sixths = np.where(g == value, 2 * chroma + b - r, g - b)
    sixths = np.where(b == value, 4 * chroma + r - g, sixths)
    hue = sixths / (6 * np.maximum(chroma, 1e-12))
    hsv = np.array([hue % 1, chroma / np.maximum(value, 1e-12), value])
    return [rgb, lab, hsv, rgb[:2] / np.maximum(rgb.sum(axis=0), 1e-12)]
