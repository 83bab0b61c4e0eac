"""GOG in plain NumPy: the oracle of the tests and the peer in the speed benchmark.

It is vectorised as far as NumPy goes: all patches of an image share one call to ``eigh``.
"""

import numpy as np
from matplotlib.colors import rgb_to_hsv
from numpy.lib.stride_tricks import sliding_window_view

from mmlbook.features import gog


def workload(n_images=40, seed=0):
    """Return synthetic 128-by-48 colour images: blocks of colour with noise."""
    rng = np.random.default_rng(seed)
    blocks = rng.uniform(0, 255, (n_images, 8, 4, 3)).repeat(16, axis=1).repeat(12, axis=2)
    return list((blocks + rng.normal(0, 8, blocks.shape)).clip(0, 255).astype(np.uint8))


def compiled(images):
    """Run the library on one thread."""
    return gog(images, n_jobs=1)


def reference(images):
    """Return a descriptor for each 128-by-48 RGB image."""
    return np.array([np.concatenate([strips(f) for f in pixel_features(i)]) for i in images])


def pixel_features(image):
    """Return a (128, 48, d) array for each of RGB, Lab, HSV and nRnG."""
    rgb = image / 255
    grey = np.pad(rgb @ [0.299, 0.587, 0.114], 1, mode="edge")
    dx, dy = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    quarters = np.arctan2(dy, dx)[..., None] / (np.pi / 2)
    away = np.abs((quarters - np.arange(4) + 2) % 4 - 2)
    gradient = np.hypot(dx, dy)[..., None] * np.maximum(1 - away, 0)

    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    primaries = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
    xyz = linear @ np.transpose(primaries) / np.sum(primaries, axis=1)
    f = np.where(xyz > 216 / 24389, np.cbrt(xyz), (24389 / 27 * xyz + 16) / 116)
    lab = f @ [[0, 500, 0], [116, -500, 200], [0, 0, -200]] + [-16, 128, 128]
    nrng = rgb[..., :2] / np.maximum(rgb.sum(axis=2, keepdims=True), 1e-12)
    row = np.indices(dx.shape)[0] / 128
    colours = [rgb, lab / [100, 255, 255], rgb_to_hsv(rgb), nrng]
    return [np.dstack([row, gradient, colour]) for colour in colours]


def flatten(mean, covariance):
    """Return the log-Euclidean vector of each Gaussian; leading axes run over the Gaussians."""
    d = mean.shape[-1]
    lifted = np.concatenate([mean, np.ones_like(mean[..., :1])], axis=-1)
    P = lifted[..., :, None] * lifted[..., None, :]
    P[..., :d, :d] += covariance
    values, vectors = np.linalg.eigh(P)
    logs = np.log(values) - np.log(values).mean(axis=-1, keepdims=True)
    logarithm = (vectors * logs[..., None, :]) @ vectors.swapaxes(-1, -2)
    p, q = np.triu_indices(d + 1)
    return logarithm[..., p, q] * np.where(p == q, 1, np.sqrt(2))


def patch_vectors(features):
    """Return the flattened Gaussians of the 62-by-22 patches."""
    d = features.shape[-1]
    patches = sliding_window_view(features, (5, 5), axis=(0, 1))[::2, ::2].reshape(62, 22, d, 25)
    mean = patches.mean(axis=-1)
    centred = patches - mean[..., None]
    covariance = centred @ centred.swapaxes(-1, -2) / 24
    ridge = 1e-3 * np.maximum(np.trace(covariance, axis1=-2, axis2=-1), 1e-2)
    return flatten(mean, covariance + ridge[..., None, None] * np.eye(d))


def strips(features):
    """Return the flattened Gaussians of the seven strips, end to end."""
    vectors = patch_vectors(features)
    row, column = 2 + 2 * np.indices((62, 22))
    weight = np.exp(-((column - 23.5) ** 2) / (2 * 12**2))
    parts = []
    for top in range(0, 97, 16):
        inside = (top <= row) & (row < top + 32)
        mean = np.average(vectors[inside], axis=0, weights=weight[inside])
        covariance = np.cov(vectors[inside].T, aweights=weight[inside], ddof=0)
        parts.append(flatten(mean, covariance + 1e-3 * np.trace(covariance) * np.eye(len(mean))))
    return np.concatenate(parts)
