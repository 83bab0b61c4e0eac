"""The fitted normalisation of a network's pooled feature maps."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from mmlbook.core.linalg import matrix_power, within_groups
from mmlbook.features._describe import read_sides
from mmlbook.inputs.labels import distinct_labels, read_target
from mmlbook.inputs.parameters import COUNT, POSITIVE


@dataclass(eq=False, repr=False)
class NetworkNormalizer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Centre `network` rows, whiten each layer within people, and scale it to unit length.

    Whitening shrinks the mixtures of channels that vary between images of one person, as with
    lighting or pose. All the cells of a layer share one covariance, :eq:`eq-reid-whitening`, so
    there are far fewer numbers to estimate than for a metric on whole rows. Fit it on the
    training people only.

    Parameters
    ----------
    grid : (rows, columns), default=(1, 1)
        As given to `network`.
    channels : int or sequence of int, default=384
        The channels of every layer, or of each in turn. The default is DINOv2-small's.
    shrinkage : float, default=0.3
        Added to each covariance's diagonal, in units of its mean variance.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
    whitening_ : list of ndarray of shape (channels, channels)
        A symmetric matrix for each layer.

    Examples
    --------
    >>> import numpy as np
    >>> from mmlbook.features import NetworkNormalizer
    >>> X = np.random.default_rng(0).normal(size=(20, 24))  # 2 layers, 4 cells, 3 channels
    >>> Z = NetworkNormalizer((4, 1), channels=3).fit_transform(X, np.arange(20) // 2)
    >>> print((Z[0] ** 2).sum().round(6))
    2.0
    """

    grid: tuple[int, int] = (1, 1)
    _: KW_ONLY
    channels: int | Sequence[int] = 384
    shrinkage: float = 0.3

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the rows of `X` and each one's person `y`."""
        POSITIVE.check("shrinkage", self.shrinkage)
        rows = check_array(X, dtype=[np.float64, np.float32])
        n, d = rows.shape
        channels = self._layer_channels(d)
        _, person = distinct_labels(read_target(y, n, "y"))
        repeated = np.bincount(person)[person] > 1
        whitening = []
        for layer, width in zip(_layers(rows, channels), channels, strict=True):
            residuals = within_groups(layer.astype(float), person)[repeated].reshape(-1, width)
            scatter = residuals.T @ residuals
            if not scatter.any():
                raise ValueError("NetworkNormalizer needs two different images of some person.")
            covariance = scatter * width / np.trace(scatter) + self.shrinkage * np.eye(width)
            whitening.append(matrix_power(covariance, -0.5))
        validate_data(self, X, skip_check_array=True)
        self.mean_ = rows.mean(axis=0, dtype=np.float64)
        self.whitening_ = whitening
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the normalised rows, in float64. A row equal to the mean becomes zero."""
        check_is_fitted(self, "mean_")
        Z = validate_data(self, X, dtype=[np.float64, np.float32], reset=False) - self.mean_
        channels = [len(W) for W in self.whitening_]
        for layer, width, W in zip(_layers(Z, channels), channels, self.whitening_, strict=True):
            cells = layer.reshape(-1, width)
            layer[:] = normalize((cells @ W).reshape(layer.shape))
        return Z

    def _layer_channels(self, n_features: int) -> list[int]:
        n_rows, n_columns = read_sides(self.grid, "grid")
        n_cells = n_rows * n_columns
        channels: list[Any] = np.atleast_1d(self.channels).tolist()
        for width in channels:
            COUNT.check("channels", width)
        if np.ndim(self.channels) == 0:
            channels *= n_features // (n_cells * channels[0])
        if n_cells * sum(channels) != n_features:
            raise ValueError(
                f"X has {n_features} features, which are not whole layers of grid={self.grid} "
                f"with channels={self.channels}. Give those of the call to network."
            )
        return channels


def _layers(rows: np.ndarray, channels: list[int]) -> list[np.ndarray]:
    """Return a view of the columns that each layer fills."""
    n_cells = rows.shape[1] // sum(channels)
    return np.hsplit(rows, n_cells * np.cumsum(channels[:-1], dtype=int))
