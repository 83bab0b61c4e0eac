"""House values in California's districts at the 1990 census."""

import numpy as np
from sklearn.utils import Bunch

from ._files import find_file

_URL = (
    "https://raw.githubusercontent.com/ageron/data/"
    "2ea73147454d2ff8c8a933913be4606f05b352ca/housing/housing.csv"
)
_SHA256 = "2364609dc48bec7df3ba9dbb7041478e704ecddcee70ef1827ec3fc49d22c0cc"


def load_housing(*, download: bool = True) -> Bunch:
    """Load the 20,640 districts of Pace and Barry (1997), in Aurélien Géron's copy.

    The loader looks for ``housing.csv`` in the folder named by ``MMLBOOK_DATA``, then in the
    user's cache, and otherwise downloads it.

    Parameters
    ----------
    download : bool, default=True
        If False, a missing file raises `FileNotFoundError` at once.

    Returns
    -------
    Bunch
        ``X``, of shape (20640, 8), and its ``feature_names``; ``y``, the median house value in
        dollars; and ``ocean_proximity``, a text column that this copy adds. The copy lacks 207
        values of ``total_bedrooms``, which are NaN.
    """
    path = find_file("housing.csv", url=_URL, known_hash=_SHA256, download=download)
    cells = np.loadtxt(path, dtype=str, delimiter=",")
    text = cells[1:, :9]
    numbers = np.where(text == "", "nan", text).astype(np.float64)
    X, y = numbers[:, :8], numbers[:, 8]
    names = cells[0, :8].tolist()
    return Bunch(X=X, y=y, feature_names=names, ocean_proximity=cells[1:, 9])
